#' Look into the component models
#'
#' `pyimp_diagnostics()` gives what it takes to choose `nfac`: the best method's accuracy, the fit (`r2`,
#' `gcv`), the core consistency, how well the least stable component of each mode repeats across
#' replications, and how many fits are degenerate or did not converge. `pyimp_congruence()` gives each
#' component's congruence with the target replication, and `pyimp_weights()` the aligned weights.
#'
#' @param object A result of [pyimp_cpfa()].
#' @param plot Whether to draw the diagnostics against `nfac` too.
#' @param nfac The number of components; by default that with the best accuracy.
#' @return A data frame.
#' @examplesIf pyimp_available()
#' data <- pyimp_simcpfa(c(6, 5, 60))
#' fit <- pyimp_cpfa(data$X, data$y, nfac = 1:2, method = "RDA")
#' pyimp_diagnostics(fit, plot = TRUE)
#' head(pyimp_weights(fit, nfac = 2))
#' @export
pyimp_diagnostics <- function(object, plot = FALSE) {
  check_class(object, "object", "pyimp_cpfa")
  if (isTRUE(plot)) draw_result(object, "plot_diagnostics")
  result_table(object, "diagnostics")
}

#' @rdname pyimp_diagnostics
#' @export
pyimp_congruence <- function(object) {
  check_class(object, "object", "pyimp_cpfa")
  result_table(object, "congruence")
}

#' @rdname pyimp_diagnostics
#' @export
pyimp_weights <- function(object, nfac = NULL) {
  check_class(object, "object", "pyimp_cpfa")
  result_table(object, "weights", list(nfac = nfac))
}

#' Draw the component weights
#'
#' Draws the weights of each mode that the samples share. Components are numbered as in [pyimp_pficpfa()].
#'
#' @inheritParams pyimp_diagnostics
#' @param cmeasure,meanvalue The measure that picks `nfac`, and whether by its mean or its median.
#' @param supNum Whether to leave the numbers out of the heat maps.
#' @param cmode,parallel,cl Accepted for calls written for the package cpfa. They have no effect.
#' @param scale.remode,newscales,scale.abmode Give the columns of one mode these root mean squares, while
#'   another mode, by default the samples, takes up the change.
#' @param sign.remode,newsigns,sign.abmode Likewise, give each column's sum this sign.
#' @param ... Settings of the fit, such as `nstart`, accepted for the same reason. Those of `object` are used.
#' @param x The data that `object` was fitted on, which it does not keep. With them the model is refitted on
#'   all samples, as in the package cpfa; without them the aligned replications are averaged.
#' @param kind `"heatmap"`, or `"lines"` for ordered levels such as times.
#' @return Invisibly, a list of the matrices drawn: `Aweights`, `Bweights` and so on.
#' @examplesIf pyimp_available()
#' data <- pyimp_simcpfa(c(6, 5, 60))
#' fit <- pyimp_cpfa(data$X, data$y, nfac = 2, method = "RDA")
#' weights <- pyimp_plotcpfa(fit, scale.remode = "A")
#' weights$Aweights
#' @export
pyimp_plotcpfa <- function(object, cmeasure = "acc", meanvalue = TRUE, supNum = FALSE, cmode = NULL,
                           parallel = FALSE, cl = NULL, scale.remode = NULL, newscales = 1,
                           scale.abmode = NULL, sign.remode = NULL, newsigns = 1, sign.abmode = NULL, ...,
                           x = NULL, nfac = NULL, kind = c("heatmap", "lines")) {
  check_class(object, "object", "pyimp_cpfa")
  for (name in ...names()) check_choice(name, "A further argument", c("nstart", "ctol", "maxit", "const", "verbose"))
  modes <- mget(c("scale.remode", "scale.abmode", "sign.remode", "sign.abmode"))
  options <- c(
    mget(c("cmeasure", "meanvalue", "supNum", "newscales", "newsigns", "nfac")),
    kind = check_choice(kind, "kind", c("heatmap", "lines")),
    Map(name_in_figure, modes, names(modes), list(object))
  )
  data <- list(result = state_of(object), x = if (!is.null(x)) read_new_samples(object, x, "x")$X)
  drawn <- NULL
  draw(function(inches) {
    drawn <<- call_python("workflow.plotcpfa", c(data, list(inches = inches)), options, workflow_names)
    drawn$pixels
  })
  weights <- lapply(drawn$weights, function(mode) `rownames<-`(mode$values, mode$levels))
  invisible(setNames(weights, paste0(LETTERS[seq_along(weights) + (object$model == "parafac2")], "weights")))
}

name_in_figure <- function(mode, argument, object) {
  if (is.null(mode)) return(NULL)
  names <- mode_names(object$layout$levels)
  if (object$model == "pca") names <- paste(names, collapse = " x ")
  letter <- mode_letter(mode, argument, setNames(as.list(names), names))
  if (letter == "samples") letter else names[match(letter, LETTERS)]
}
