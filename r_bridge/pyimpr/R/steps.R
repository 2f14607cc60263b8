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
#' * `pyimp_screen()` keeps the levels of a mode that are common, and that differ most with the response.
#'
#' @param mode `"samples"`, one of the other modes' letters `"A"`, `"B"`, `"C"`, or a name from
#'   `names(dimnames(x))`. By default the samples are centred, B is scaled, and the other two steps take A.
#' @param pseudocount Added before taking logarithms; 1 by default.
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
pyimp_center <- function(mode = NULL) pyimp_object("Center", mode = mode)

#' @rdname pyimp_steps
#' @export
pyimp_scale <- function(mode = NULL) pyimp_object("Scale", mode = mode)

#' @rdname pyimp_steps
#' @export
pyimp_log_ratio <- function(mode = NULL, pseudocount = NULL) {
  pyimp_object("LogRatio", mode = mode, pseudocount = pseudocount)
}

#' @rdname pyimp_steps
#' @export
pyimp_screen <- function(mode = NULL, prevalence = NULL, keep = NULL) {
  pyimp_object("Screen", mode = mode, prevalence = prevalence, keep = keep)
}

read_steps <- function(steps, levels) {
  if (is.null(steps)) return(NULL)
  if (inherits(steps, "pyimp_object") || !is.list(steps)) steps <- list(steps)
  lapply(unname(steps), function(step) {
    if (!inherits(step, "pyimp_object")) {
      refuse("preprocess takes steps such as pyimp_center(); got a ", class(step)[1], ".")
    }
    step$arguments$mode <- mode_for_python(step$arguments$mode, levels)
    step
  })
}

read_const <- function(const, levels) {
  if (length(names(const))) names(const) <- vapply(names(const), mode_for_python, "", levels)
  const
}

# What `control` and arguments such as Bfixed say of each mode, by its letter.
read_settings <- function(extras, samples) {
  if (length(extras) && !all(nzchar(names(extras) %||% ""))) refuse("Further arguments need names.")
  letters <- c(LETTERS[seq_along(samples$levels)], "samples")
  modes <- list()
  add <- function(mode, setting, value) {
    modes[[letters[mode]]] <<- c(modes[[letters[mode]]], setNames(list(value), setting))
  }
  for (setting in c("df", "degree", "intercept")) {
    values <- extras[["control"]][[setting]]
    for (mode in which(!is.na(values))) add(mode, setting, values[[mode]])
  }
  settings <- c(fixed = "fixed", start = "start", struc = "structure", modes = "peak_range")
  for (name in setdiff(names(extras), c("control", "backfit", "output"))) {
    mode <- match(sub("G", "A", substr(name, 1, 1)), LETTERS[seq_along(letters)])
    setting <- settings[substring(name, 2)]
    if (is.na(mode) || is.na(setting)) refuse("Unknown argument: ", quoted(name), ".")
    if (is.null(value <- extras[[name]])) next
    if (setting == "peak_range") {
      value[] <- check_positions(value, name, c(samples$sizes, samples$count)[mode]) - 1L
    } else {
      value <- in_order(value, list(c(samples$levels, list(samples$names))[[mode]], NULL), name)
    }
    add(mode, setting, value)
  }
  if (length(modes)) modes
}
