#' Look into a result of pyimp_cpfa()
#'
#' Tables of how well the models predict, of their components, and of the samples.
#'
#' * `pyimp_selected()`: the `nfac` and method that each replication chose by its training samples alone, and their
#'   test measures. These are the figures to report.
#' * `pyimp_confusion()` and `pyimp_roc()`: the counts of all test predictions, and the mean ROC curves.
#' * `pyimp_diagnostics()`: what it takes to choose `nfac`: the best method's accuracy or RMSE, the fit (`r2`, `gcv`),
#'   the core consistency, how well the least stable component repeats in disjoint halves of the samples
#'   (`split_half`), and how many fits are degenerate or did not converge.
#' * `pyimp_congruence()`: how alike each component is to that of the target replication, where 1 is the same.
#' * `pyimp_weights()`: the aligned weights of each replication. `pyimp_weight_intervals()` gives their means with
#'   intervals.
#' * `pyimp_scores()`: each sample's score on each component, in standard deviations.
#' * `pyimp_outliers()`: each sample's leverage and residual, whether it is an `outlier`, and why.
#'
#' A component's `flag` says whether it is degenerate (another largely cancels it) or unstable.
#'
#' @param object A result of [pyimp_cpfa()].
#' @param plot Whether to draw the diagnostics against `nfac` too.
#' @param x The data that `object` was fitted on. With them `split_half` is measured by refits, and not estimated.
#' @param nfac,method The model. In tables of predictions, what is left out is each replication's own choice. In
#'   tables of components the default is the best `nfac`.
#' @param level The coverage of the intervals; 0.95 by default.
#' @return A data frame; for `pyimp_confusion()`, a table with the truth in rows.
#' @seealso [plot.pyimp_cpfa()] and [pyimp_plotcpfa()], which draw these tables.
#' @examplesIf pyimp_available()
#' data <- pyimp_simcpfa(c(6, 5, 60), smethod = "eigende")
#' fit <- pyimp_cpfa(data$X, data$y, nfac = 1:2, method = "RDA")
#' pyimp_selected(fit)[c("nfac", "acc", "auc")]
#' pyimp_confusion(fit)
#' pyimp_diagnostics(fit, plot = TRUE)
#' head(pyimp_weight_intervals(fit, nfac = 2))
#' @export
pyimp_diagnostics <- function(object, plot = FALSE, x = NULL) {
  table <- result_table(fit_and_data(object, x), "diagnostics")
  if (isTRUE(plot)) draw_diagnostics(table, list())
  table
}

cpfa_table <- function(object, name, options = list()) {
  with_factors(result_table(fit_and_data(object, NULL), name, options), object)
}

#' @rdname pyimp_diagnostics
#' @export
pyimp_selected <- function(object) cpfa_table(object, "selected")

#' @rdname pyimp_diagnostics
#' @export
pyimp_confusion <- function(object, nfac = NULL, method = NULL) {
  counts <- as.matrix(result_table(fit_and_data(object, NULL), "confusion", options_but("object")))
  order <- match(classes <- object$layout$classes, colnames(counts))
  as.table(`dimnames<-`(counts[order, order], list(truth = classes, predicted = classes)))
}

#' @rdname pyimp_diagnostics
#' @export
pyimp_roc <- function(object, nfac = NULL, method = NULL) cpfa_table(object, "roc", options_but("object"))

#' @rdname pyimp_diagnostics
#' @export
pyimp_congruence <- function(object) cpfa_table(object, "congruence")

#' @rdname pyimp_diagnostics
#' @export
pyimp_weights <- function(object, nfac = NULL) cpfa_table(object, "weights", options_but("object"))

#' @rdname pyimp_diagnostics
#' @export
pyimp_weight_intervals <- function(object, nfac = NULL, level = NULL) {
  cpfa_table(object, "weight_intervals", options_but("object"))
}

#' @rdname pyimp_diagnostics
#' @export
pyimp_scores <- function(object, nfac = NULL) cpfa_table(object, "scores", options_but("object"))

#' @rdname pyimp_diagnostics
#' @export
pyimp_outliers <- function(object, nfac = NULL) cpfa_table(object, "outliers", options_but("object"))

#' Draw the component weights
#'
#' Draws the weights of each mode that the samples share. Components are numbered as in [pyimp_pficpfa()].
#'
#' @param object A result of [pyimp_cpfa()].
#' @param nfac The number of components; by default the best by `cmeasure`.
#' @param cmeasure,meanvalue The measure that picks `nfac`, by default accuracy or RMSE, and whether by its mean (the
#'   default) or its median.
#' @param supNum Whether to leave the numbers out of the heat maps.
#' @param cmode,parallel,cl Accepted for calls written for the package cpfa. They have no effect.
#' @param scale.remode,newscales,scale.abmode Give the columns of one mode these root mean squares, by default 1,
#'   while another mode, by default the samples, takes up the change.
#' @param sign.remode,newsigns,sign.abmode Likewise, give each column's sum this sign.
#' @param ... A style, as in [pyimp_figures]. Settings of the fit, such as `nstart`, are accepted for calls written for
#'   the package cpfa; those of `object` are used.
#' @param x The data that `object` was fitted on, which it does not keep. With them the model is refitted on
#'   all samples, as in the package cpfa; without them the aligned replications are averaged.
#' @param kind `"heatmap"`; `"lines"` for ordered levels such as times; or `"bars"` for each component's largest
#'   weights. Lines and bars show the 95% intervals of [pyimp_weight_intervals()].
#' @return Invisibly, a list of the matrices drawn: `Aweights`, `Bweights` and so on.
#' @examplesIf pyimp_available()
#' data <- pyimp_simcpfa(c(6, 5, 60), smethod = "eigende")
#' fit <- pyimp_cpfa(data$X, data$y, nfac = 2, method = "RDA")
#' weights <- pyimp_plotcpfa(fit, scale.remode = "A")
#' weights$Aweights
#' pyimp_plotcpfa(fit, kind = "bars")
#' @export
pyimp_plotcpfa <- function(object, cmeasure = NULL, meanvalue = NULL, supNum = FALSE, cmode = NULL,
                           parallel = NULL, cl = NULL, scale.remode = NULL, newscales = NULL,
                           scale.abmode = NULL, sign.remode = NULL, newsigns = NULL, sign.abmode = NULL, ...,
                           x = NULL, nfac = NULL, kind = c("heatmap", "lines", "bars")) {
  data <- fit_and_data(object, x)
  options <- options_but("object", "supNum", "cmode", "parallel", "cl", "x", "kind")
  modes <- c("scale.remode", "scale.abmode", "sign.remode", "sign.abmode")
  options[modes] <- lapply(options[modes], name_in_figure, object)
  shown <- call_python("figures.weights", data, options)
  tables <- lapply(shown[c("mean", "low", "high")], lapply, as_matrix)
  style <- list(...)[setdiff(...names(), c("nstart", "ctol", "maxit", "const", "verbose"))]
  draw_weights(kind, tables$mean, tables$low, tables$high, !supNum, shown$marks, style)
  letters <- LETTERS[seq_along(tables$mean) + (object$model == "parafac2")]
  invisible(setNames(lapply(tables$mean, `colnames<-`, NULL), paste0(letters, "weights")))
}

# The figure calls a mode by its name, and PCA's only mode by those of all.
name_in_figure <- function(mode, object) {
  names <- mode_names(object$layout$levels)
  if (object$model == "pca") names <- paste(names, collapse = " x ")
  if (length(mode) != 1 || mode %in% names) return(mode)
  known <- c(names, "samples")[match(mode, LETTERS)]
  if (is.na(known)) mode else known
}
