# Names outrank positions. pyimp matches them or refuses; R only says which names there are, and reorders.

take_rows <- function(x, rows) if (length(dim(x)) < 2) x[rows] else x[rows, , drop = FALSE]

# A data frame's automatic row names only count its rows.
is_counted <- function(x) is.data.frame(x) && .row_names_info(x) < 0

is_numbered <- function(x) is.data.frame(x) && is.integer(attr(x, "row.names"))

row_names <- function(x) if (length(dim(x)) < 2) names(x) else if (!is_counted(x)) rownames(x)

# Returns the list `inputs` with the rows of each in the order of the first that has names. The first input
# never moves. It may be what read_samples() returns.
match_rows <- function(inputs) {
  given <- Filter(Negate(is.null), inputs)
  labels <- lapply(given, function(x) if (inherits(x, "pyimp_samples")) x$names else row_names(x))
  # The row numbers that a data frame keeps when it is subset say nothing about names that are no numbers.
  has_words <- vapply(labels, function(names) length(names) && !any(grepl("^[0-9.]+$", names)), NA)
  if (any(has_words)) labels[vapply(given, is_numbered, NA)] <- list(NULL)
  check_unnamed(given, labels)
  if (length(unique(Filter(length, labels))) < 2) return(inputs)
  counts <- lapply(given, function(x) if (inherits(x, "pyimp_samples")) x$count else NROW(x))
  rows <- Map(function(names, count) if (is.null(names)) count else as_labels(names), labels, counts)
  orders <- call_python("labels.rows", list(rows = as_mapping(rows)))
  for (name in names(given)[-1]) inputs[[name]] <- take_rows(given[[name]], orders[[name]])
  inputs
}

# Rows without names go by position, unless what only R can see says that this is a guess.
check_unnamed <- function(given, labels) {
  unnamed <- names(given)[vapply(labels, is.null, NA)]
  if (length(unnamed) && inherits(given[[1]], "pyimp_samples") && isTRUE(given[[1]]$is_sorted)) {
    refuse(
      unnamed[1], " has no names, and the long table's samples were sorted, so their order is unclear. ",
      "Name its rows after the samples, or make it a column of the table."
    )
  }
  counted <- names(Filter(function(x) is_counted(x) || (inherits(x, "pyimp_samples") && isTRUE(x$is_counted)), given))
  is_shuffled <- function(names) setequal(names, seq_along(names)) && any(names != seq_along(names))
  if (length(counted) && length(shuffled <- names(Filter(is_shuffled, labels)))) {
    refuse(
      shuffled[1], " is named by the row numbers of ", counted[1], " in another order, but those may only count ",
      "its rows. Put both in one order, and drop the names of ", shuffled[1], " to match rows by position."
    )
  }
}

# Puts an array's modes and levels in the order of `levels`, wherever both have names.
in_order <- function(x, levels, name) {
  own <- dimnames(x)
  if (length(own) != length(levels)) return(x)
  modes <- match(names(levels), names(own), incomparables = "")
  # The samples' mode has no name in `levels`, and takes the place that is left.
  if (sum(is.na(modes)) == 1) modes[is.na(modes)] <- setdiff(seq_along(own), modes)[1]
  if (length(modes) && !anyNA(modes) && !anyDuplicated(modes)) {
    if (is.unsorted(modes)) x <- aperm(x, modes)
  } else if (any(modes != seq_along(modes), na.rm = TRUE)) {
    refuse(name, " has the modes ", quoted(names(own)), ", which do not match ", quoted(names(levels)), ".")
  }
  picks <- Map(level_positions, dimnames(x), levels, name)
  if (all(vapply(picks, isTRUE, NA))) x else do.call(`[`, c(list(x), unname(picks), drop = FALSE))
}

level_positions <- function(own, wanted, name) {
  if (is.null(own) || is.null(wanted) || identical(own, wanted)) return(TRUE)
  call_python("labels.levels", list(own = as_labels(own), wanted = as_labels(wanted), name = name))
}
