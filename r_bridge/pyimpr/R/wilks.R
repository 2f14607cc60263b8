#' Wilks' Lambda importance
#'
#' Each predictor's share of the scatter that the cuts explain. A cut scores the share of the rows in its node
#' times `1 - Lambda`.
#'
#' @inheritParams pyimp_cpfa
#' @param object A stepwise model from [pyimp_SCE()] or its relatives, or a result of [pyimp_cpfa()] with
#'   `method = "SCE"`.
#' @param OOB_weight Whether trees count by their out-of-bag weights, or the median over trees is taken.
#' @param n_permutations The refits with shuffled predictors behind each p-value: noise gets a share too.
#' @param ... For a result of [pyimp_cpfa()]: `safealign` and its settings, as in [pyimp_pficpfa()].
#' @return A list of class `pyimp_importance`, with `print()`, `summary()` and `plot()` methods. Its table
#'   `importance`, which `as.data.frame()` returns, lists every predictor, with 0 for those never cut on.
#' @examplesIf pyimp_available()
#' set.seed(1)
#' model <- pyimp_SCE(mtcars, c("wt", "hp", "qsec", "drat"), "mpg", Ntree = 30)
#' importance <- pyimp_importance(model, n_permutations = 19)
#' importance
#' plot(importance)
#' @export
pyimp_importance <- function(object, OOB_weight = TRUE, ..., n_permutations = 0, parallel = FALSE,
                             verbose = TRUE) {
  if (!inherits(object, "pyimp_cpfa")) check_stepwise(object)
  known <- c("method", "safealign", "safealign.stat", "safealign.threshold")
  if (!inherits(object, "pyimp_cpfa") || sum(...names() %in% known) < ...length()) check_no_dots(...)
  data <- list(model = state_of(object))
  options <- list(OOB_weight = OOB_weight, ...)
  if (!isTRUE(n_permutations == 0)) {
    check_stepwise(object)
    data <- c(data, list(random_state = random_state(), parallel = n_jobs(parallel)))
    options <- c(options, list(n_permutations = n_permutations, verbose = verbose))
  }
  result <- call_python("stepwise.importance", data, options, stepwise_names)
  structure(result, class = c("pyimp_importance", "pyimp_result"))
}

#' @export
summary.pyimp_importance <- function(object, ...) ranked(object$importance)

#' @export
print.pyimp_importance <- function(x, ...) show_result(x, summary(x), "Wilks' Lambda importance")

#' @export
plot.pyimp_importance <- function(x, ...) draw_result(x, "plot", list(...))

#' Goodness of fit
#'
#' Six measures of how well a stepwise model predicts its training rows, its out-of-bag rows and test rows.
#' Pairs with an `NA` are left out. Values of zero or less stand as they are, and make only `log_nse` undefined.
#'
#' @param object A result of [pyimp_SCA()] or [pyimp_SCE()]; or observed values, as a vector or a table.
#' @param Testing_data A table of test rows with the predictors and the responses; or, after observed values,
#'   any model's predictions of them.
#' @param Training_data Accepted for calls written for the package SCE. The model keeps its training rows.
#' @param digits The significant digits to round to. By default nothing is rounded.
#' @return A data frame of `response`, `rows`, `n`, the mean absolute error `mae`, its root mean square `rmse`,
#'   the Nash-Sutcliffe efficiency `nse` and that of the logarithms `log_nse`, the squared correlation `r2`,
#'   and the Kling-Gupta efficiency `kge`.
#' @examplesIf pyimp_available()
#' set.seed(1)
#' model <- pyimp_SCE(mtcars[1:24, ], c("wt", "hp", "qsec"), "mpg", mfeature = 2, Ntree = 30)
#' pyimp_evaluate(model, mtcars[25:32, ], digits = 3)
#' pyimp_evaluate(mtcars$mpg, fitted(lm(mpg ~ wt, mtcars)))
#' @export
pyimp_evaluate <- function(object, Testing_data = NULL, Training_data = NULL, digits = NULL) {
  if (is.numeric(object) || is.data.frame(object)) {
    Testing_data <- match_rows(list(object = object, Testing_data = Testing_data))$Testing_data
    data <- list(model = read_covariates(object, "object"), X = read_covariates(Testing_data, "Testing_data"))
  } else {
    check_stepwise(object)
    if (object$model == "SCEClassifier") refuse("object predicts classes. Use pyimp_cpm() on its predictions.")
    test <- if (!is.null(Testing_data)) regression_data(Testing_data, object$X, object$Y, "Testing_data")
    data <- c(list(model = state_of(object)), test)
  }
  table <- call_python("stepwise.evaluate", data, renamed = stepwise_names)
  if (!is.null(digits)) table[-(1:3)] <- signif(table[-(1:3)], digits)
  table
}

#' Eliminate predictors by Wilks importance
#'
#' Fits [pyimp_SCE()] again and again, each time without the least important predictors, while more than two
#' beyond the number of responses are left. Test rows are reported, and steer nothing.
#'
#' @inheritParams pyimp_SCE
#' @param Testing_data A table of test rows, or `NULL`.
#' @param Predictors,Predictant The names of the predictors and of the responses.
#' @param step How many predictors to drop in each round.
#' @return A list of class `pyimp_RFE_SCE`, with
#'   \item{summary}{Each round's out-of-bag and test R2, and what it dropped. R2 is `1 - SSE/SST`, or with
#'     `r_compatible` the squared correlation, named `pearson_r2`.}
#'   \item{selected}{The smallest set of predictors whose out-of-bag R2 is within 0.01 of the best.}
#'   \item{importances, measures}{Each round's importances and goodness of fit.}
#'   `plot()` and `pyimp_Plot_RFE()` draw R2 against the number of predictors.
#' @examplesIf pyimp_available()
#' set.seed(1)
#' rounds <- pyimp_RFE_SCE(mtcars[1:24, ], mtcars[25:32, ], names(mtcars)[2:8], "mpg", Ntree = 30)
#' rounds
#' plot(rounds)
#' @export
pyimp_RFE_SCE <- function(Training_data, Testing_data = NULL, Predictors, Predictant, Nmin = NULL, Ntree = 100,
                          alpha = 0.05, resolution = 1000, step = 1, verbose = TRUE, parallel = TRUE,
                          r_compatible = FALSE) {
  test <- if (!is.null(Testing_data)) regression_data(Testing_data, Predictors, Predictant, "Testing_data")
  data <- c(
    regression_data(Training_data, Predictors, Predictant, "Training_data"),
    list(X_test = test$X, y_test = test$Y, random_state = random_state(r_compatible), parallel = n_jobs(parallel))
  )
  options <- mget(c("Nmin", "Ntree", "alpha", "resolution", "step", "verbose", "r_compatible"))
  result <- call_python("stepwise.eliminate", data, options, stepwise_names)
  structure(result, class = c("pyimp_RFE_SCE", "pyimp_result"))
}

#' @rdname pyimp_RFE_SCE
#' @param rfe_result A result of `pyimp_RFE_SCE()`.
#' @param main,col_validation,col_testing,pch,lwd,cex,legend_pos The title, the colours of the two curves,
#'   their symbol, width and symbol size, and the place of the legend.
#' @param ... Further arguments of [matplot()].
#' @export
pyimp_Plot_RFE <- function(rfe_result, main = "Fit as predictors are dropped", col_validation = "blue",
                           col_testing = "red", pch = 16, lwd = 2, cex = 1.2, legend_pos = "bottomleft", ...) {
  check_class(rfe_result, "rfe_result", "pyimp_RFE_SCE")
  rounds <- rfe_result$summary
  curves <- as.matrix(rounds[endsWith(names(rounds), "_r2")])
  colnames(curves) <- c("out-of-bag", "test")[seq_len(ncol(curves))]
  colours <- c(col_validation, col_testing)
  settings <- list(
    x = rounds$n_features, y = curves, type = "b", lty = 1, col = colours, pch = pch, lwd = lwd, cex = cex,
    xlim = rev(range(rounds$n_features)), main = main, xlab = "Predictors", ylab = "R2", xaxt = "n",
    # The legend needs room below the curves.
    ylim = grDevices::extendrange(curves, f = c(0.3, 0))
  )
  do.call(graphics::matplot, utils::modifyList(settings, list(...)))
  graphics::axis(1, rounds$n_features)
  graphics::abline(v = length(rfe_result$selected), lty = 3)
  graphics::legend(legend_pos, legend = colnames(curves), col = colours, pch = pch, lwd = lwd, bty = "n")
  invisible(rfe_result)
}

#' @export
plot.pyimp_RFE_SCE <- function(x, ...) pyimp_Plot_RFE(x, ...)

#' @export
summary.pyimp_RFE_SCE <- function(object, ...) object$summary

#' @export
as.data.frame.pyimp_RFE_SCE <- function(x, ...) x$summary

#' @export
print.pyimp_RFE_SCE <- function(x, ...) {
  show_result(x, x$summary, paste("Recursive feature elimination selected:", toString(x$selected, 200)))
}
