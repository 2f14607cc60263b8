#' Permutation importance of any model
#'
#' Measures how much a fitted model's loss rises when a feature is shuffled among the rows. Give it rows that the
#' model has not seen or, if you have none to spare, all rows and `cv`. Columns reach the model in their own
#' types, so a factor moves as one feature and a formula's transformations are recomputed.
#'
#' @inheritSection pyimp_loco_importance How a model is refitted
#'
#' @section What a model says about itself:
#' Models from stats, MASS, mgcv, lme4, nlme, glmnet, e1071, nnet, rpart, randomForest, ranger, gbm, xgboost and
#' survival are asked for their classes, link, offsets, training weights and own rule for labels, such as a
#' forest's `cutoff`. A transformed response is transformed as in training. Where the model does not say, the
#' error names the argument that does.
#'
#' @param model A stepwise model of this package; any R model with a `predict()` method; or a function of a
#'   table of rows that returns numbers, classes or class probabilities. With folds, a function is one that
#'   fits a model to the rows that it is given.
#' @param data A data frame, matrix or sparse matrix of rows to evaluate, best held out from training. A
#'   stepwise model uses its training rows if there is none.
#' @param y The responses, or the name(s) of their columns; for a survival model a `Surv` object, or time and
#'   event. A model with a formula needs none. Rows without a response are dropped. Like `sample_weight` and
#'   `groups`, `y` is matched to `data` by name where both have names.
#' @param ... Further arguments of `predict()`, such as `s = "lambda.min"`. For glmnet, `newoffset` names the
#'   offset's column.
#' @param cv A number of folds, a fold label for each row, or a list of splits, each a list of the training and the
#'   test positions. The model is refitted for each. A number keeps the class shares, keeps `groups` whole, and
#'   cuts rows in time order into blocks. `"oob"` lets each tree judge the training rows that it did not draw: it
#'   takes [pyimp_SCE()], or a randomForest or ranger fitted with `keep.inbag = TRUE`.
#' @param classes The label in `y` of each of the model's classes, in its order. Needed only where the model
#'   does not record them, or knows them by other labels.
#' @param loss One or several of `"mse"` (the default for numbers), `"classifcost"` (the default for classes),
#'   `"concordance"` (the default for survival),
#'   `"classiferror"`, `"mincost"`, `"binodeviance"`, `"exponential"`, `"hinge"`, `"logit"`, `"quadratic"`, or
#'   a scorer of scikit-learn such as `"neg_log_loss"`, `"roc_auc"` or `"r2"`. Or a function that returns one
#'   number: `function(y, predicted, w)` for numbers or risks, and `function(C, S, w, cost)` for classes, where the
#'   matrices `C` and `S` hold each row's true class and its probabilities. The weights `w` add up to 1.
#'   With folds, the default for classes is `"neg_brier_score"` if the model has probabilities.
#' @param n_repeats The number of shuffles of each feature; 10 by default.
#' @param features The columns to shuffle singly: names, positions in `data`, or a logical vector. By default
#'   the model's predictors that are in no group.
#' @param feature_groups A named list of sets of columns that move together.
#' @param sample_weight,groups A weight for each row, and a label for rows that belong together, such as one
#'   patient's. Either may be the name of a column.
#' @param prior Each class's share of the weight, named or in the order of the levels; or `"empirical"` or
#'   `"uniform"`.
#' @param cost A matrix with the cost of answering the column's class when the truth is the row's.
#' @param prediction_for_missing What stands in where the model cannot predict a row with `NA`: the
#'   `"median"` (the default) or `"mean"` response, or a number; or the row is `"omitted"`.
#' @param conditional `TRUE` gives each row the feature's value from a row that is alike in the other features, to
#'   measure what the feature adds to them. `"ridge"` is the same, and `"forest"` also finds like rows by a forest.
#' @param categorical_features The numeric columns that `conditional` treats as categories.
#' @param train The training rows, laid out as `data`, for `conditional`, the prior and
#'   `prediction_for_missing`.
#' @param parallel `TRUE` for all cores, or a number of threads. R code always runs on one.
#' @param verbose Whether to show a progress bar once a run proves long.
#' @return A list of class `pyimp_permutation_importance`, with
#'   \item{importance}{Each feature's mean rise in loss, or fall in score, and its `sd` over shuffles. That is
#'     no standard error: see [pyimp_test()]. `summary()` returns this table in order of importance.}
#'   \item{by_class}{For a classifier, the part that is due to each true class.}
#'   \item{shuffles}{For each loss, a matrix of features by shuffles.}
#'   \item{baseline}{Each loss on the intact rows.}
#' @seealso [pyimp_test()], [pyimp_contributions()] and [plot.pyimp_importance()] to read the result;
#'   [pyimp_loco_importance()] and [pyimp_sage_importance()] for other questions.
#' @examplesIf pyimp_available()
#' set.seed(1)
#' rows <- sample(nrow(infert), 150)
#' model <- glm(case ~ spontaneous + induced + education, binomial, infert[rows, ])
#' importance <- pyimp_permutation_importance(model, infert[-rows, ], loss = "neg_log_loss")
#' importance
#' plot(importance, by_class = TRUE)
#'
#' pyimp_test(pyimp_permutation_importance(lm(mpg ~ wt + hp + qsec, mtcars), mtcars, cv = 4))
#' @export
pyimp_permutation_importance <- function(model, data = NULL, y = NULL, ..., cv = NULL, loss = NULL, n_repeats = NULL,
                                         features = NULL, feature_groups = NULL, sample_weight = NULL,
                                         groups = NULL, classes = NULL, prior = NULL, cost = NULL,
                                         prediction_for_missing = NULL, conditional = NULL,
                                         categorical_features = NULL, train = NULL, parallel = NULL,
                                         verbose = NULL) {
  way <- if (is.null(cv)) "predict" else if (identical(cv, "oob")) "trees" else "refit"
  judge_model("permutation_importance", way, options_but(), list(...), parent.frame())
}

#' Shapley values of the loss
#'
#' Shares a fitted model's gain over its mean prediction among the features (SAGE). The importances add up to that
#' gain, and features that carry the same information share the credit for it.
#'
#' @inheritParams pyimp_permutation_importance
#' @param loss A loss of each row's probabilities or numbers: by default `"neg_brier_score"` or `"mse"`.
#' @param train The training rows, so that [pyimp_test()] can refuse them.
#' @param tol,max_rounds Rounds go on until every Monte Carlo error is below the share `tol` of the largest
#'   importance: by default 0.02, in at most 200 rounds.
#' @return A list of class `pyimp_importance`. Its table `importance` has the Monte Carlo error in `mc_error`.
#' @examplesIf pyimp_available()
#' set.seed(1)
#' pyimp_sage_importance(lm(mpg ~ wt + hp + qsec, mtcars[1:16, ]), mtcars[17:32, ], tol = 0.05)
#' @export
pyimp_sage_importance <- function(model, data = NULL, y = NULL, ..., loss = NULL, feature_groups = NULL,
                                  sample_weight = NULL, groups = NULL, classes = NULL, prior = NULL,
                                  prediction_for_missing = NULL, train = NULL, tol = NULL, max_rounds = NULL,
                                  parallel = NULL, verbose = NULL) {
  judge_model("sage_importance", "predict", options_but(), list(...), parent.frame())
}

# Serves every function of pyimp's that takes a model and a table. `way` is how an R model is used, `given` holds the
# caller's arguments, `arguments` are for predict(), and `home` is where the user made the call.
judge_model <- function(name, way, given, arguments, home) {
  state <- random_state()
  model <- given$model
  data <- given$data
  is_stepwise <- inherits(model, "pyimp_stepwise")
  if (inherits(model, "pyimp_result") && !is_stepwise) {
    refuse("model is a ", class(model)[1], ". For multiway data, use pyimp_pficpfa() or pyimp_level_importance().")
  }
  # predict() would ignore these in silence.
  do.call(check_no_dots, arguments[names(arguments) %in% names(formals(pyimp_permutation_importance))])
  beside <- unlist(Filter(is_column_name, given[c("sample_weight", "groups")]))
  rows <- match_given(data, c(given[c("y", "sample_weight", "groups")], list(cv = if (is_by_row(given$cv)) given$cv)))
  task <- if (is_stepwise) {
    do.call(check_no_dots, c(arguments, Filter(length, given["classes"])))
    stepwise_task(model, data, rows$y, given[["train"]])
  } else if (way == "predict") {
    r_model_task(model, data, rows$y, given[["train"]], beside, arguments, given$classes)
  } else if (!is.null(given[["train"]])) {
    refuse("With cv, all rows go in data. Leave train out.")
  } else if (way == "trees") {
    forest_task(model, data, rows$y, beside, arguments, given$classes)
  } else {
    refit_task(model, data, rows$y, beside, arguments, given$classes, home, state, name != "permutation_importance")
  }
  if (name == "sage_importance") task$data$y_train <- NULL
  classes <- levels(task$y)
  loss <- read_losses(given$loss, classes, task$held)
  column <- function(x) if (is_column_name(x)) columns_of(data, x, "data")[[1]] else x
  crossing <- list(
    name, way = way, random_state = state, loss = if (length(loss)) as_mapping(loss),
    cost = read_cost(given$cost, classes),
    sample_weight = if (!is.null(rows$sample_weight)) as_numbers(column(rows$sample_weight), "sample_weight"),
    groups = as_given_labels(column(rows$groups), "groups"),
    cv = read_splits(
      if (is.null(rows$cv)) given$cv else fold_splits(rows$cv, NROW(data)), "cv", NROW(data), row_names(data)
    )
  )
  options <- given[setdiff(names(given), c(names(crossing), "model", "data", "y", "train", "classes"))]
  chosen <- function(x, name) column_names(x, name, if (is.null(data)) model$X else colnames(data) %||% task$columns)
  for (name in c("features", "categorical_features")) options[[name]] <- chosen(given[[name]], name)
  options$feature_groups <- if (length(given$feature_groups)) lapply(given$feature_groups, chosen, "feature_groups")
  options$prior <- by_class(given$prior, classes)
  # R runs on one thread.
  if (!is_stepwise || any(vapply(loss, is.list, NA))) options$parallel <- FALSE
  class <- switch(
    crossing[[1]], permutation_importance = "pyimp_permutation_importance", eliminate = "pyimp_elimination",
    "pyimp_importance"
  )
  result <- with_seed(state, call_python("permutation.importance", c(crossing, task$data), options, class = class))
  if (class == "pyimp_elimination") result else named_importance(result, task$y, row_names(data))
}

is_by_row <- function(cv) is.atomic(cv) && length(cv) > 1

fold_splits <- function(folds, count) {
  if (length(folds) != count || anyNA(folds)) {
    refuse("As fold labels, cv needs one for each of the ", count, " rows of data.")
  }
  lapply(split(seq_along(folds), folds, drop = TRUE), function(test) list(seq_along(folds)[-test], test))
}

named_importance <- function(result, y, row_names) {
  result$baseline <- unlist(result[["baseline"]])
  if (length(result[["shuffles"]])) {
    result$shuffles <- lapply(result$shuffles, `rownames<-`, unique(result$importance$name))
  }
  if (length(result[["by_class"]])) result$by_class$class <- like(result$by_class$class, y)
  extended(result, row_names = row_names)
}

# Columns named by text are in the order of `data` already.
match_given <- function(data, inputs) {
  values <- Filter(function(x) !is.null(x) && !is_column_names(x, data), inputs)
  inputs[names(values)] <- match_rows(c(list(data = data), values))[-1]
  inputs
}

is_column_names <- function(x, table) is.character(x) && length(x) != NROW(table)

is_column_name <- function(x) is.character(x) && length(x) == 1

column_names <- function(x, name, all) {
  if (is.null(x)) return(NULL)
  if (is.logical(x) && length(x) == length(all) && !anyNA(x)) x <- which(x[level_positions(names(x), all, name)])
  as.list(unname(if (is.character(x)) x else all[check_positions(x, name, length(all))]))
}

# `held` lists the classes in the order in which Python holds them.
read_losses <- function(loss, classes, held) {
  if (!length(loss)) return(NULL)
  losses <- if (is.function(loss)) list(loss) else as.list(loss)
  given <- names(losses) %||% character(length(losses))
  default <- vapply(losses, function(each) if (is.character(each)) each else "custom", "")
  names(losses) <- make.unique(ifelse(nzchar(given), given, default))
  lapply(losses, function(each) {
    if (is.character(each)) return(each)
    if (!is.function(each)) refuse("loss takes names such as 'mse', or functions; got a ", class(each)[1], ".")
    if (!length(classes)) return(list(as_callback(each, "The loss function"), "regression"))
    arranged <- function(table) in_class_order(`colnames<-`(table, held), classes)
    in_level_order <- function(C, S, w, cost) each(arranged(C), arranged(S), w, t(arranged(t(arranged(cost)))))
    list(as_callback(in_level_order, "The loss function"), "classification")
  })
}

# A cost matrix goes with its labels, since Python may hold the classes in another order.
read_cost <- function(cost, classes) {
  if (is.null(cost) || is.null(classes)) return(as_option(cost, "cost"))
  cost <- in_order(as.matrix(cost), list(classes, classes), "cost")
  if (!all(dim(cost) == length(classes))) return(as_option(cost, "cost"))
  tagged("square", as_numbers(cost, "cost"), as.list(classes))
}

stepwise_task <- function(model, data, y, train) {
  is_classifier <- model$model == "SCEClassifier"
  features <- function(table, name) if (!is.null(table)) numeric_columns(table, model$X, name)
  responses <- function(table, y, name) {
    if (is.null(table) && is.null(y)) return(NULL)
    values <- read_response(y %||% model$Y, table, name)
    if (is_classifier) as_given_labels(values, "y") else read_covariates(values, "y")
  }
  list(
    y = if (is_classifier) factor(character(), model$layout$classes),
    held = if (is_classifier) sort(model$layout$classes, method = "radix"),
    data = list(
      model = state_of(model), data = features(data, "data"), y = responses(data, y, "data"),
      train = features(train, "train")
    )
  )
}

read_response <- function(y, table, name) {
  if (!is_column_names(y, table)) return(y)
  columns <- columns_of(table, y, name)
  if (length(y) == 1) columns[[1]] else columns
}
