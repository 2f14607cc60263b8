# What the results share.

show_result <- function(x, table, heading, most = 24) {
  writeLines(heading)
  numbers <- vapply(table, is.double, NA)
  table[numbers] <- lapply(table[numbers], zapsmall)
  print(utils::head(table, most), digits = 3, row.names = FALSE)
  if (nrow(table) > most) cat("... and", nrow(table) - most, "more rows\n")
  invisible(x)
}

ranked <- function(table) `rownames<-`(table[order(-table$importance), , drop = FALSE], NULL)

# R's partial matching would answer code written for the original packages with a different table, or NULL.
#' @export
`$.pyimp_result` <- function(x, name) {
  if (!name %in% names(x)) {
    refuse("A ", class(x)[1], " has no ", quoted(name), ". It has ", quoted(setdiff(names(x), "state")), ".")
  }
  x[[name]]
}

#' @export
as.data.frame.pyimp_result <- function(x, ...) x$importance

#' Test importances
#'
#' One-sided tests that each importance exceeds zero, with confidence intervals. For [pyimp_pficpfa()] the
#' test is over replications, with Nadeau and Bengio's correction for their overlap; twenty replications give
#' much more power than five. For [pyimp_permutation_importance()] it is over the evaluated rows, which must
#' be ones that the model was not fitted on.
#'
#' After a marginal shuffle a small p-value says that the model relies on the feature. After a conditional
#' one it says that the feature adds to the others.
#'
#' @param object A result of [pyimp_pficpfa()] or [pyimp_permutation_importance()].
#' @param metric For [pyimp_pficpfa()], the measure to test; by default accuracy.
#' @param level The coverage of the intervals.
#' @param correction `"holm"`, `"hochberg"`, `"hommel"`, `"bonferroni"`, `"BH"`, `"fdr"`, `"BY"` or `"none"`,
#'   as in [p.adjust()].
#' @return A data frame with `name`, `importance`, `se`, `lower`, `upper`, `t`, `df`, `p_value` and
#'   `p_adjusted`.
#' @examplesIf pyimp_available()
#' model <- lm(mpg ~ wt + qsec, mtcars[1:16, ])
#' pyimp_test(pyimp_permutation_importance(model, mtcars[17:32, ]), correction = "BH")
#' @export
pyimp_test <- function(object, metric = NULL, level = 0.95, correction = "holm") {
  check_class(object, "object", c("pyimp_pficpfa", "pyimp_permutation_importance"))
  if (!is.null(metric) && !inherits(object, "pyimp_pficpfa")) {
    refuse("metric applies to a result of pyimp_pficpfa(). Choose the loss when you compute the importance.")
  }
  check_choice(correction, "correction", stats::p.adjust.methods)
  table <- result_table(object, "test", list(metric = metric, level = level))
  family <- table[["loss"]] %||% character(nrow(table))
  table$p_adjusted <- stats::ave(table$p_value, family, FUN = function(p) stats::p.adjust(p, correction))
  table
}
