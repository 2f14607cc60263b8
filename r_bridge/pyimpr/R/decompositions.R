#' Decompose multiway data
#'
#' Each model sums up the data in a few components. A component has a weight for every level of each mode, and a
#' score for every sample.
#'
#' * `pyimp_parafac()` takes all samples to share the same profiles. It neither centres nor scales.
#' * `pyimp_parafac2()` lets the first mode differ between samples, in length too, as times in a recording do.
#' * `pyimp_pca()` centres the cells, and takes each as a variable of its own.
#' * `pyimp_npls()` finds the components that covary most with a response, and predicts it.
#'
#' To learn how well components predict new samples, use [pyimp_cpfa()].
#'
#' @inheritParams pyimp_cpfa
#' @param x As in [pyimp_cpfa()]; for `plot()`, a result.
#' @param nfac The number of components; 3 by default.
#' @param y Classes, numbers, or a matrix of several numeric responses; for a long table, the names of their columns.
#' @param family `"gaussian"` or `"multinomial"`. By default text, factors and whole numbers are classes.
#' @param ... Settings of one mode, such as `Bfixed`, as in [pyimp_cpfa()]. For `plot()`, a style as in
#'   [pyimp_figures].
#' @param r_compatible Whether to use the starts and the stopping rule of the package multiway.
#' @return A list of class `pyimp_decomposition`, with
#'   \item{fit}{One row, which `summary()` returns: the share `r2` of the sum of squares that is explained, the core
#'     consistency, and whether the fit converged.}
#'   \item{weights}{For each mode that the samples share, a matrix of levels by components. `as.data.frame()` gives
#'     them as one long table.}
#'   \item{scores}{A matrix of samples by components.}
#'   \item{rows}{For Parafac2, each sample's own weights on the first mode.}
#'   \item{vip, coefficients, y_r2}{For N-PLS: each level's variable importance in projection, the change in each
#'     response for a unit rise in each cell, and the share of `y` that the first 1, 2, ... components explain.}
#'
#'   `predict()` returns the scores of new samples or, for N-PLS, by default their responses.
#' @examplesIf pyimp_available()
#' set.seed(1)
#' data <- pyimp_simcpfa(c(6, 5, 60), corresp = c(0.7, 0.1), smethod = "eigende")
#' model <- pyimp_parafac(data$X[, , 1:55], nfac = 2)
#' model
#' plot(model, kind = "lines")
#' predict(model, data$X[, , 56:60])
#'
#' predict(pyimp_npls(data$X[, , 1:55], data$y[1:55], nfac = 2), data$X[, , 56:60])
#' @export
pyimp_parafac <- function(x, nfac = NULL, ..., const = NULL, nstart = NULL, ctol = NULL, maxit = NULL, solver = NULL,
                          cmode = NULL, r_compatible = NULL) {
  decompose("Parafac", options_but(), list(...), list(random_state = random_state(r_compatible)))
}

#' @rdname pyimp_parafac
#' @export
pyimp_parafac2 <- function(x, nfac = NULL, ..., const = NULL, nstart = NULL, ctol = NULL, maxit = NULL, solver = NULL,
                           cmode = NULL, r_compatible = NULL) {
  decompose("Parafac2", options_but(), list(...), list(random_state = random_state(r_compatible)))
}

#' @rdname pyimp_parafac
#' @export
pyimp_pca <- function(x, nfac = NULL, pcarot = NULL, cmode = NULL) decompose("PCA", options_but())

#' @rdname pyimp_parafac
#' @export
pyimp_npls <- function(x, y, nfac = NULL, family = NULL, cmode = NULL) decompose("NPLS", options_but())

decompose <- function(estimator, given, extras = list(), data = list()) {
  ragged <- estimator == "Parafac2"
  y <- given[["y"]]
  is_long <- inherits(given$x, "pyimp_long_table")
  # Python tells whole numbers that are classes from amounts, so only other types cross as labels.
  values <- if (is_long && is.character(y)) columns_of(given$x$table, y, "The long table") else y
  has_numbers <- is.numeric(values) || (is.data.frame(values) && all(vapply(values, is.numeric, NA)))
  samples <- read_samples(given$x, "x", given$cmode, ragged, list(if (!has_numbers) y), if (has_numbers) y)
  if (!is_long) values <- match_rows(list(x = samples, y = y))$y
  data$y <- if (is_long) as_option(y, "y") else if (has_numbers) as_responses(values) else as_given_labels(values, "y")
  options <- given[setdiff(names(given), c("x", "y", "cmode"))]
  options$const <- read_const(options[["const"]], samples$levels)
  options$settings <- read_settings(extras, samples)
  renamed <- c(
    nfac = "n_components", const = "constraints", nstart = "n_starts", ctol = "tol", maxit = "max_iter",
    pcarot = "rotation"
  )
  data <- c(list(estimator, x = samples_for_python(samples, ragged, labelled = TRUE)), data)
  result <- call_python("workflow.decompose", data, options, renamed, "pyimp_decomposition")
  if (length(result[["classes"]])) values <- as_classes(values, "y")
  layout <- layout_of(
    samples, y = if (is.factor(values)) no_samples(values), responses = result[["classes"]] %||% colnames(values)
  )
  labelled(with_layout(result, layout, model = tolower(estimator)), samples$names)
}

labelled <- function(result, names) {
  result$weights <- lapply(result$weights, as_matrix)
  dimnames(result$scores) <- list(names, colnames(result$weights[[1]]))
  if (result$model == "parafac2") names(result$rows) <- names
  if (result$model != "npls") return(result)
  levels <- lapply(result$weights, rownames)
  result$vip <- setNames(Map(setNames, result$vip, levels), names(levels))
  dimnames(result$coefficients) <- c(levels, list(response = result$layout$responses))
  result$classes <- NULL
  result
}

#' @rdname pyimp_parafac
#' @param object A result of one of these functions.
#' @param newdata New samples, laid out as `x` was. Modes and levels that have names are matched by name.
#' @param type `"scores"` or, for N-PLS, `"response"`.
#' @export
predict.pyimp_decomposition <- function(object, newdata, type = NULL, ...) {
  check_no_dots(...)
  types <- c(if (object$model == "npls") "response", "scores")
  type <- check_choice(type %||% types, "type", types)
  if (missing(newdata)) {
    if (type == "scores") return(object$scores)
    refuse("The model does not keep its samples. Give them as newdata.")
  }
  samples <- read_new_samples(object, newdata, "newdata")
  newdata <- samples_for_python(samples, object$model == "parafac2", names = NULL)
  found <- result_table(list(state_of(object), newdata = newdata), if (type == "scores") "transform" else "predict")
  if (!is.matrix(found)) return(setNames(like(found, object$layout$y), samples$names))
  `dimnames<-`(found, list(samples$names, if (type == "scores") colnames(object$scores) else object$layout$responses))
}

#' @rdname pyimp_parafac
#' @param kind As in [pyimp_plotcpfa()].
#' @export
plot.pyimp_decomposition <- function(x, kind = c("heatmap", "lines", "bars"), ...) {
  weights <- lapply(x$weights, function(each) each[stats::complete.cases(each), , drop = FALSE])
  draw_weights(kind, weights, weights, weights, TRUE, NULL, list(...))
  invisible(x)
}

#' @export
as.data.frame.pyimp_decomposition <- function(x, ...) {
  long <- function(mode, each) data.frame(mode, level = rownames(each), component = c(col(each)), weight = c(each))
  do.call(rbind, unname(Map(long, names(x$weights), x$weights)))
}
