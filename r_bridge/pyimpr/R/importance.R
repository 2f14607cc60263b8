# What can be asked of every kind of importance.

IMPORTANCES <- c("pyimp_importance", "pyimp_pficpfa", "pyimp_permutation_importance")

importance_state <- function(x, name = "object") {
  state_of(x, IMPORTANCES, c(IMPORTANCES, paste0("pyimp_", c("level", "loco", "sage"), "_importance")), name = name)
}

#' Test importances, and look into them
#'
#' `pyimp_test()` gives one-sided tests that each importance is more than chance gives, with confidence intervals.
#' For [pyimp_pficpfa()] the test is over replications, with Nadeau and Bengio's correction for their overlap;
#' twenty replications give much more power than five. For a model and a table it is over the evaluated rows, which
#' must be ones that the model was not fitted on. Wilks importance needs `n_permutations` or `n_resamples`.
#'
#' After a marginal shuffle a small p-value says that the model relies on the feature. After a conditional
#' one it says that the feature adds to the others.
#'
#' `pyimp_contributions()` says which rows an importance comes from.
#'
#' @param object,x A result of [pyimp_pficpfa()], [pyimp_level_importance()], [pyimp_importance()],
#'   [pyimp_permutation_importance()], [pyimp_loco_importance()] or [pyimp_sage_importance()].
#' @param metric One of the result's measures or losses. For [pyimp_pficpfa()] the default is accuracy, or RMSE.
#' @param level The coverage of the intervals; 0.95 by default.
#' @param correction `"holm"` (the default), `"hochberg"`, `"hommel"`, `"bonferroni"`, `"BH"`, `"fdr"`, `"BY"` or
#'   `"none"`, as in [p.adjust()].
#' @return `pyimp_test()` returns a data frame with `name`, `importance`, `se`, `lower`, `upper`, `t`, `df`, `p_value`
#'   and `p_adjusted`. `pyimp_contributions()` returns a matrix of rows by features, whose columns add up to the
#'   importances.
#' @examplesIf pyimp_available()
#' importance <- pyimp_permutation_importance(lm(mpg ~ wt + qsec, mtcars[1:16, ]), mtcars[17:32, ])
#' pyimp_test(importance, correction = "BH")
#' as.data.frame(importance, ratio = TRUE)
#' head(pyimp_contributions(importance))
#' @export
pyimp_test <- function(object, metric = NULL, level = NULL, correction = NULL) {
  result_table(list(importance_state(object)), "test", options_but("object"))
}

#' @rdname pyimp_test
#' @export
pyimp_contributions <- function(object, metric = NULL) {
  parts <- call_python("results.contributions", list(importance_state(object)), options_but("object"))
  parts$rows <- object[["row_names"]][parts$rows] %||% parts$rows
  as_matrix(parts)
}

#' @rdname pyimp_test
#' @param ratio Whether to add the loss without each feature over the loss with it: 1.5 means 50% worse.
#' @param ... Not used.
#' @export
as.data.frame.pyimp_importance <- function(x, ..., ratio = FALSE) {
  if (isFALSE(ratio)) x$importance else result_table(list(state_of(x)), "to_frame", list(ratio = ratio))
}

#' @export
as.data.frame.pyimp_permutation_importance <- as.data.frame.pyimp_importance

#' @export
as.data.frame.pyimp_pficpfa <- as.data.frame.pyimp_importance

#' @export
summary.pyimp_importance <- function(object, ...) {
  table <- object$importance
  losses <- match(table[["loss"]] %||% character(nrow(table)), names(object[["baseline"]]))
  `rownames<-`(table[order(losses, -table$importance), , drop = FALSE], NULL)
}

#' @export
summary.pyimp_permutation_importance <- summary.pyimp_importance

#' Set importances side by side
#'
#' Matches the features of several results by name, to show where models or kinds of importance agree.
#'
#' @inheritParams pyimp_test
#' @param ... Named results that measure importance, or one named list of them. For `plot()`, a style as in
#'   [pyimp_figures]; for `as.data.frame()`, not used.
#' @param x A result of `pyimp_compare_importance()`.
#' @return A list of class `pyimp_comparison`. Its `table` has a row for each `result` and `name`, with the
#'   `importance`, its `rank`, and the `lower`, `upper` and `p_adjusted` of its test.
#' @examplesIf pyimp_available()
#' set.seed(1)
#' model <- lm(mpg ~ wt + hp + qsec, mtcars)
#' both <- pyimp_compare_importance(
#'   shuffled = pyimp_permutation_importance(model, mtcars, cv = 4),
#'   refitted = pyimp_loco_importance(model, mtcars, cv = 4)
#' )
#' as.data.frame(both, value = "rank")
#' plot(both)
#' @export
pyimp_compare_importance <- function(..., level = NULL, correction = NULL) {
  results <- if (...length() == 1 && !inherits(..1, "pyimp_result")) ..1 else list(...)
  if (!all(nzchar(names(results) %||% "")) || anyDuplicated(names(results))) {
    refuse("Give each result a name of its own, as in pyimp_compare_importance(forest = a, linear = b).")
  }
  states <- as_mapping(Map(importance_state, results, names(results)))
  call_python("results.compare", list(states), options_but(), class = "pyimp_comparison")
}

#' @rdname pyimp_compare_importance
#' @param value A column such as `"rank"`, to get it with a column for each result.
#' @export
as.data.frame.pyimp_comparison <- function(x, ..., value = NULL) {
  if (is.null(value)) x$table else result_table(list(state_of(x)), "to_frame", list(value = value))
}
