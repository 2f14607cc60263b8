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
#' @param n_resamples The refits on halves of the rows behind each interval.
#' @param response_range `c(low, high)`, to count only the training rows whose response lies there, such as the floods.
#'   `-Inf` or `Inf` leaves an end open. With several responses, a named list of ranges.
#' @param ... For a result of [pyimp_cpfa()]: `safealign` and its settings, as in [pyimp_pficpfa()].
#' @return A list of class `pyimp_importance`, with `print()`, `summary()` and `plot()` methods. Its table
#'   `importance`, which `as.data.frame()` returns, lists every predictor, with 0 for those never cut on.
#'   After refits, [pyimp_test()] gives the p-values and intervals.
#' @examplesIf pyimp_available()
#' set.seed(1)
#' model <- pyimp_SCE(mpg ~ wt + hp + qsec + drat, mtcars, Ntree = 30)
#' importance <- pyimp_importance(model, n_permutations = 19)
#' importance
#' plot(importance)
#' pyimp_importance(model, response_range = c(25, Inf))
#' @export
pyimp_importance <- function(object, OOB_weight = NULL, ..., n_permutations = NULL, n_resamples = NULL,
                             response_range = NULL, parallel = NULL, verbose = NULL) {
  state <- state_of(object, c("pyimp_stepwise", "pyimp_cpfa"), c(STEPWISE, "pyimp_cpfa"))
  if (sum(...names() %in% c("method", "safealign", "safealign.stat", "safealign.threshold")) < ...length()) {
    check_no_dots(...)
  }
  data <- list(state, random_state = if (any(c(n_permutations, n_resamples) != 0, na.rm = TRUE)) random_state())
  if (is.numeric(response_range)) response_range <- unname(response_range)
  if (is.list(response_range)) response_range <- lapply(response_range, unname)
  call_python("wilks_importance", data, c(options_but("object"), list(...)), class = "pyimp_importance")
}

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
    data <- list(read_covariates(object, "object"), read_covariates(Testing_data, "Testing_data"))
  } else {
    state <- state_of(object, "pyimp_stepwise", STEPWISE)
    if (object$model == "SCEClassifier") refuse("object predicts classes. Use pyimp_cpm() on its predictions.")
    data <- c(list(state), regression_data(Testing_data, object$X, object$Y, "Testing_data"))
  }
  table <- call_python("stepwise.evaluate", data, renamed = c(Y = "y"))
  if (!is.null(digits)) table[-(1:3)] <- signif(table[-(1:3)], digits)
  table
}

#' Eliminate predictors by Wilks importance
#'
#' Fits [pyimp_SCE()] again and again, each time without the least important predictors, while more than two
#' beyond the number of responses are left. Test rows are reported, and steer nothing. [pyimp_eliminate()] does the
#' same for any model.
#'
#' @inheritParams pyimp_SCE
#' @param Training_data A data frame, or a matrix with column names.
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
pyimp_RFE_SCE <- function(Training_data, Testing_data = NULL, Predictors, Predictant, Nmin = NULL, Ntree = NULL,
                          alpha = NULL, resolution = NULL, step = NULL, verbose = NULL, parallel = TRUE,
                          r_compatible = NULL, groups = NULL, time_order = NULL) {
  roles <- read_roles(Training_data, Predictors, Predictant, NULL, groups)
  data <- c(
    regression_data(Training_data, Predictors, Predictant, "Training_data"),
    regression_data(Testing_data, Predictors, Predictant, "Testing_data"),
    list(groups = roles$groups, random_state = random_state(r_compatible))
  )
  options <- options_but("Training_data", "Testing_data", "Predictors", "Predictant", "groups")
  call_python("rfe_sce", data, options, c(Predictant = "y"), class = "pyimp_RFE_SCE")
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
