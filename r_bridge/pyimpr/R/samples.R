# Multiway data as R holds it: arrays, lists of slices and long tables.

#' Multiway data in a long table
#'
#' Says which columns of a table with one row for each cell are the sample, the modes and the value. Pass the
#' result as `x`; then `y`, `z` and `groups` name other columns, which are constant within a sample.
#'
#' Samples and levels are put in the order of a factor's levels, and otherwise sorted. Constraints that depend
#' on that order, such as `"smooth"`, need numbers, dates or levels that you have ordered. A cell with no row is
#' missing. For Parafac2 each sample has just those levels of the first mode that it has rows for.
#'
#' @param table A data frame.
#' @param sample The name of the column that identifies the samples.
#' @param modes The names of the columns of the other modes, in the order A, B, C.
#' @param value The name of the measurement's column. Several names make a last mode, `"variable"`.
#' @return An object for the argument `x` of [pyimp_cpfa()], [pyimp_parafac()] and their relatives, or for `newdata`.
#' @examplesIf pyimp_available()
#' chicks <- pyimp_long_table(ChickWeight, sample = "Chick", modes = "Time", value = "weight")
#' pyimp_cpfa(chicks, "Diet", model = "pca", nfac = 2, method = "RDA")
#' @export
pyimp_long_table <- function(table, sample, modes, value) {
  columns_of(table, c(sample, modes, value), "table")
  table <- as.data.frame(table)
  # A radix sort does not depend on the locale.
  ranks <- order(table[[sample]], method = "radix")
  roles <- list(sample = sample, modes = modes, value = value)
  roles$is_sorted <- !identical(unique(table[[sample]]), unique(table[[sample]][ranks]))
  structure(c(list(table = table[ranks, , drop = FALSE]), roles), class = "pyimp_long_table")
}

# Returns the `values`; the samples' `count`, `names` and `axis`; and the other modes' `levels`, by name.
# The first mode of `ragged` samples has no levels in common. `labels` and `numbers` name columns of a long table.
read_samples <- function(x, name, cmode = NULL, ragged = TRUE, labels = NULL, numbers = NULL) {
  if (inherits(x, "pyimp_long_table")) return(read_long_table(x, labels, numbers))
  counted <- is_counted(x)
  x <- as_array(x)
  if (is.list(x)) return(read_slices(x, name, ragged))
  if (length(dim(x)) < 2) refuse(name, " must be an array, a list of matrices or a pyimp_long_table().")
  cmode <- check_position(cmode %||% if (is.matrix(x)) 1 else length(dim(x)), "cmode", length(dim(x)))
  levels <- dimnames(x) %||% vector("list", length(dim(x)))
  shared <- levels[-cmode]
  if (ragged) shared[1] <- list(NULL)
  as_samples(
    values = as_numbers(x, name), count = dim(x)[cmode], names = levels[[cmode]], axis = cmode, is_counted = counted,
    levels = shared, sizes = dim(x)[-cmode]
  )
}

as_samples <- function(...) structure(list(...), class = "pyimp_samples")

as_array <- function(x) if (is.data.frame(x) || is_sparse(x)) as.matrix(x) else x

read_slices <- function(x, name, ragged) {
  if (!length(x)) refuse(name, " holds no samples.")
  slices <- lapply(x, as_array)
  levels <- dimnames(slices[[1]]) %||% vector("list", length(dim(slices[[1]])))
  for (mode in which(!lengths(levels))) {
    levels[mode] <- list(Find(length, lapply(slices, function(each) dimnames(each)[mode][[1]])))
  }
  if (ragged) levels[1] <- list(NULL)
  labels <- sprintf("Sample %d of %s", seq_along(x), name)
  as_samples(
    values = unname(Map(function(slice, label) as_numbers(in_order(slice, levels, label), label), slices, labels)),
    count = length(x), names = names(x), levels = levels, sizes = dim(slices[[1]])
  )
}

read_long_table <- function(x, labels, numbers) {
  if (!all(vapply(Filter(length, c(labels, list(numbers))), is.character, NA))) {
    refuse("With a long table, y, z and groups must be the names of its columns.")
  }
  keys <- c(x$sample, x$modes)
  columns <- function(names) columns_of(x$table, as.character(names), "The long table")
  numbers <- columns(union(x$value, setdiff(numbers, keys)))
  table <- as_frame(c(
    lapply(columns(keys), as_key),
    Map(as_numbers, numbers, sprintf("Column '%s'", names(numbers))),
    lapply(columns(setdiff(unlist(labels), c(keys, names(numbers)))), as_given_labels, "The long table")
  ))
  roles <- list(table = table, sample = x$sample, modes = as.list(x$modes), value = as.list(x$value))
  modes <- c(x$modes, if (length(x$value) > 1) "variable")
  samples <- unique(as.character(x$table[[x$sample]]))
  as_samples(
    values = tagged("object", "LongTable", as_mapping(roles)), count = length(samples), names = samples,
    levels = setNames(vector("list", length(modes)), modes), is_long = TRUE, is_sorted = x$is_sorted,
    sizes = c(lengths(lapply(x$table[x$modes], unique)), if (length(x$value) > 1) length(x$value))
  )
}

# Text stays text, so that pyimp sees that nobody chose its order. Numbers and dates have an order of their own.
as_key <- function(key) {
  if (is.character(key)) return(as_labels(key))
  kind <- if (is.factor(key) && !is.ordered(key)) "factor" else "ordered"
  key <- factor(key)
  as_codes(kind, as.integer(key), levels(key))
}

# What read_samples() returned, ready to cross. An array takes its samples' `names` along and, if `labelled`, those
# of its modes and levels, with positions from 1 where it has none.
samples_for_python <- function(samples, ragged, labelled = FALSE, names = samples$names) {
  if (isTRUE(samples$is_long)) return(samples$values)
  mode <- function(name, levels, size, is_ragged) {
    as_mapping(list(name = name, labels = if (!is_ragged) as.list(make.unique(paste(levels %||% seq_len(size))))))
  }
  modes <- if (labelled) {
    unname(
      Map(mode, mode_names(samples$levels), samples$levels, samples$sizes, ragged & seq_along(samples$levels) == 1)
    )
  }
  tagged("samples", samples$values, (samples$axis %||% 1L) - 1L, ragged, modes, as.list(paste(names)))
}

# What a result keeps in order to read new samples.
layout_of <- function(samples, ...) {
  cmode <- samples$axis %||% if (length(samples$levels) == 1) 1L else length(samples$levels) + 1L
  list(
    ..., levels = samples$levels, cmode = cmode, is_long = isTRUE(samples$is_long), is_named = !is.null(samples$names)
  )
}

# A long table's levels are known once Python has read it.
with_layout <- function(result, layout, ...) {
  if (layout$is_long) layout$levels[] <- result$levels
  result$levels <- NULL
  extended(result, ..., layout = layout)
}

mode_names <- function(levels) {
  names <- names(levels) %||% character(length(levels))
  make.unique(ifelse(is.na(names) | !nzchar(names), LETTERS[seq_along(levels)], names))
}

# In R the letter after that of the last mode means the samples.
mode_for_python <- function(mode, levels) {
  if (identical(mode, setdiff(LETTERS[length(levels) + 1], names(levels)))) "samples" else mode
}

# The data that a result of pyimp_cpfa() was fitted on, with that result, ready to cross.
fit_and_data <- function(object, x) {
  state <- state_of(object, "pyimp_cpfa")
  if (is.null(x)) return(list(state))
  samples <- read_new_samples(object, x, "x")
  names <- if (isTRUE(object$layout$is_named)) samples$names
  list(state, x = samples_for_python(samples, object$model == "parafac2", names = names))
}

# New samples, laid out as those that `object` was fitted on.
read_new_samples <- function(object, x, name) {
  layout <- object$layout
  if (inherits(x, "pyimp_long_table")) {
    covariates <- intersect(layout$covariates, names(x$table))
    return(read_samples(x, name, numbers = covariates))
  }
  variables <- if (length(layout$levels) == 1 && layout$cmode == 1) layout$levels[[1]]
  if (is.data.frame(x) && length(variables)) x <- columns_of(x, variables, name)
  x <- as_array(x)
  if (is.list(x)) {
    return(read_samples(lapply(lapply(x, as_array), in_order, layout$levels, name), name))
  }
  # R drops the samples' dimension from x[, , 1].
  if (length(dim(x) %||% 1) == length(layout$levels)) {
    return(read_samples(list(in_order(as.array(x), layout$levels, name)), name))
  }
  read_samples(in_order(x, append(layout$levels, list(NULL), layout$cmode - 1), name), name, layout$cmode)
}

read_covariates <- function(z, name) {
  if (is.null(z)) return(NULL)
  if (is.null(colnames(z))) return(as_numbers(as.matrix(z), name))
  as_numeric_frame(as.data.frame(z), name)
}
