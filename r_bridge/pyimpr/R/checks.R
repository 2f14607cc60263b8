# Checks of what only R can see. pyimp checks the rest.

`%||%` <- function(x, otherwise) if (is.null(x)) otherwise else x

quoted <- function(x) paste0("'", x, "'", collapse = ", ")

check_positions <- function(x, name, most) {
  if (!is_whole(x) || any(x < 1 | x > most)) {
    refuse(name, " must hold whole numbers from 1 to ", most, "; got ", deparse1(utils::head(x, 8)), ".")
  }
  as.integer(x)
}

check_position <- function(x, name, most) {
  if (length(x) != 1) refuse(name, " must be one number; got ", length(x), ".")
  check_positions(x, name, most)
}

# For an option that only R has. As in match.arg(), all the choices stand for the first.
check_choice <- function(x, name, choices) {
  if (identical(x, choices)) return(choices[1])
  if (length(x) == 1 && x %in% choices) return(x)
  call_python("labels.choice", list(as_option(x, name), name, as.list(choices)))
}

check_class <- function(x, name, classes, makers = classes) {
  if (!inherits(x, classes)) {
    refuse(name, " must come from ", paste0(makers, "()", collapse = " or "), "; got a ", class(x)[1], ".")
  }
}

check_no_dots <- function(...) {
  if (...length()) refuse("Unknown argument(s): ", quoted(...names() %||% "unnamed"), ".")
}

# The named columns of a table, which may hold others, as a plain data frame.
columns_of <- function(table, columns, name) {
  if (is_sparse(table)) table <- as.matrix(table[, colnames(table) %in% columns, drop = FALSE])
  if (!is.data.frame(table) && !is.matrix(table)) {
    refuse(name, " must be a data frame or a matrix; got a ", class(table)[1], ".")
  }
  table <- as.data.frame(table)
  if (length(absent <- setdiff(columns, names(table)))) {
    refuse(name, " lacks the column(s) ", quoted(absent), ".")
  }
  repeated <- c(columns[duplicated(columns)], intersect(names(table)[duplicated(names(table))], columns))
  if (length(repeated)) refuse("The column name ", quoted(repeated[1]), " occurs twice for ", name, ".")
  table[columns]
}

# Class labels as a factor. Levels that no sample has are kept, for comparing with predictions.
as_classes <- function(y, name) {
  if (is.data.frame(y) && ncol(y) == 1) y <- y[[1]]
  if (!is.atomic(y) || is.null(y) || NCOL(y) > 1) refuse(name, " must be a vector or a factor of class labels.")
  if (is.factor(y)) y else factor(replace(y, is.na(y), NA))
}

# A factor of no length, to stand for the levels of `y` and whether they are ordered.
no_samples <- function(y) unname(y[0])

# Labels as a factor like `classes`. Without classes they are numbers, and stay so.
like <- function(labels, classes) {
  if (is.null(classes)) labels else factor(labels, levels(classes), ordered = is.ordered(classes))
}

# Values given in the order of the classes get their names, since Python sorts the classes.
by_class <- function(x, classes) {
  if (is.numeric(x) && is.null(names(x)) && length(x) == length(classes)) setNames(x, classes) else x
}

in_class_order <- function(shares, classes) shares[, match(classes, colnames(shares)), drop = FALSE]
