# Preprocessing steps and constraints, held in R as a description of the Python object.

pyimp_object <- function(name, ...) {
  structure(list(name = name, arguments = Filter(Negate(is.null), list(...))), class = "pyimp_object")
}

#' Preprocessing steps
#'
#' Steps for the argument `preprocess` of [pyimp_cpfa()] and [pyimp_tunecpfa()]. Each is fitted on the
#' training samples alone, so nothing about the test samples leaks into the model.
#'
#' * `pyimp_center()` subtracts the mean across a mode.
#' * `pyimp_scale()` divides each level of a mode by its root mean square.
#' * `pyimp_log_ratio()` takes the centred log-ratio of counts over a mode.
#' * `pyimp_screen()` keeps the levels of a mode that are common, and that differ most between the classes.
#'
#' @param mode `"samples"`, one of the other modes' letters `"A"`, `"B"`, `"C"`, or a name from
#'   `names(dimnames(x))`.
#' @param pseudocount Added before taking logarithms.
#' @param prevalence The least share of a level's cells that must differ from zero.
#' @param keep How many levels to keep, by the F statistic of a one-way analysis of variance.
#' @return A step.
#' @examplesIf pyimp_available()
#' data <- pyimp_simcpfa(c(6, 5, 60))
#' pyimp_cpfa(data$X, data$y, nfac = 2, method = "RDA", preprocess = list(pyimp_center(), pyimp_scale("B")))
#' @name pyimp_steps
NULL

#' @rdname pyimp_steps
#' @export
pyimp_center <- function(mode = "samples") pyimp_object("Center", mode = mode)

#' @rdname pyimp_steps
#' @export
pyimp_scale <- function(mode = "B") pyimp_object("Scale", mode = mode)

#' @rdname pyimp_steps
#' @export
pyimp_log_ratio <- function(mode = "A", pseudocount = 1) {
  pyimp_object("LogRatio", mode = mode, pseudocount = pseudocount)
}

#' @rdname pyimp_steps
#' @export
pyimp_screen <- function(mode = "A", prevalence = 0, keep = NULL) {
  pyimp_object("Screen", mode = mode, prevalence = prevalence, keep = keep)
}

read_steps <- function(steps, levels) {
  if (is.null(steps)) return(NULL)
  if (inherits(steps, "pyimp_object") || !is.list(steps)) steps <- list(steps)
  lapply(unname(steps), function(step) {
    if (!inherits(step, "pyimp_object")) {
      refuse("preprocess takes steps such as pyimp_center(); got a ", class(step)[1], ".")
    }
    step$arguments$mode <- mode_letter(step$arguments$mode, "The mode of a step", levels)
    step
  })
}

# Joins `const`, `control` and arguments such as Bfixed into one constraint for each mode that has any.
read_constraints <- function(const, extras, samples, model) {
  if (model == "pca" && length(const)) refuse('const does not apply to model = "pca". Leave it out.')
  levels <- samples$levels
  letters <- c(LETTERS[seq_along(levels)], "samples")
  if (length(const) && is.null(names(const))) {
    if (length(const) != length(letters)) {
      refuse("const needs a code for each of the ", length(letters), " modes, or names; got ", length(const), ".")
    }
    names(const) <- letters
  } else if (length(const)) {
    names(const) <- vapply(names(const), mode_letter, "", "A name in const", levels)
  }
  modes <- lapply(const, function(code) list(code = code))
  for (setting in c("df", "degree", "intercept")) {
    values <- extras[["control"]][[setting]]
    for (mode in which(!is.na(values))) modes[[letters[mode]]][[setting]] <- values[[mode]]
  }
  settings <- c(fixed = "fixed", start = "start", struc = "structure", modes = "peak_range")
  for (name in setdiff(names(extras), c("control", "backfit", "output"))) {
    mode <- letters[match(sub("G", "A", substr(name, 1, 1)), LETTERS)]
    setting <- settings[substring(name, 2)]
    if (is.na(mode) || is.na(setting)) refuse("Unknown argument: ", quoted(name), ".")
    value <- extras[[name]]
    if (setting == "peak_range" && !is.null(value)) {
      value[] <- check_positions(value, name, c(samples$sizes, samples$count)[match(mode, letters)]) - 1L
    }
    if (setting != "peak_range") {
      value <- in_order(value, list(c(levels, list(samples$names))[[match(mode, letters)]], NULL), name)
    }
    modes[[mode]][[setting]] <- value
  }
  modes <- Filter(length, modes)
  if (length(modes)) lapply(modes, function(arguments) do.call(pyimp_object, c("Constraint", arguments)))
}
