# What the results share.

extended <- function(result, ...) structure(c(unclass(result), list(...)), class = class(result))

# The table that is, or comes from, one of the attributes of a result's Python object.
result_table <- function(state, name, options = list()) call_python("results.view", c(state, name = name), options)

# R's partial matching would answer code written for the original packages with a different table, or NULL.
#' @export
`$.pyimp_result` <- function(x, name) {
  if (!name %in% names(x)) {
    refuse(
      "A ", class(x)[1], " has no ", quoted(name), ". It has ", quoted(setdiff(names(x), c("state", "printout"))), "."
    )
  }
  x[[name]]
}

#' @export
print.pyimp_result <- function(x, ...) {
  shown <- x[["printout"]] %||% printout_of_version_1(x)
  writeLines(unlist(lapply(strsplit(shown$heading, "\n")[[1]], strwrap, getOption("width"), exdent = 2)))
  table <- shown$table
  numbers <- vapply(table, is.double, NA) & !startsWith(names(table), "p_")
  table[numbers] <- lapply(table[numbers], zapsmall, shown$digits %||% 4)
  print(table, digits = 3, row.names = FALSE)
  if (shown$rows > nrow(table)) cat("... and", shown$rows - nrow(table), "more rows\n")
  invisible(x)
}

#' @export
summary.pyimp_result <- function(object, ...) object[[1]]

#' @export
as.data.frame.pyimp_result <- function(x, ...) x[["importance"]] %||% x[[1]]

#' @export
plot.pyimp_result <- function(x, ...) refuse("A ", class(x)[1], " has no figure. Print it, or use as.data.frame().")
