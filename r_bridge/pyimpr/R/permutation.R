#' Permutation importance of any model
#'
#' Measures how much a fitted model's loss rises when a feature is shuffled among the rows. The model is
#' never refitted, and many shuffles go into each call of its `predict()`. Columns reach it in their own
#' types, so a factor moves as one feature and a formula's transformations are recomputed.
#'
#' @section What a model says about itself:
#' Models from stats, MASS, mgcv, lme4, nlme, glmnet, e1071, nnet, rpart, randomForest, ranger, gbm, xgboost and
#' survival are asked for their classes, link, offsets, training weights and own rule for labels, such as a
#' forest's `cutoff`. A transformed response is transformed as in training. Where the model does not say, the
#' error names the argument that does.
#'
#' @param model A stepwise model of this package; any R model with a `predict()` method; or a function of a
#'   table of rows that returns numbers, classes or class probabilities.
#' @param data A data frame, matrix or sparse matrix of rows to evaluate, best held out from training. A
#'   stepwise model uses its training rows if there is none.
#' @param y The responses, or the name(s) of their columns; for a survival model a `Surv` object, or time and
#'   event. A model with a formula needs none. Rows without a response are dropped. Like `sample_weight` and
#'   `groups`, `y` is matched to `data` by name where both have names.
#' @param ... Further arguments of `predict()`, such as `s = "lambda.min"`. For glmnet, `newoffset` names the
#'   offset's column.
#' @param classes The label in `y` of each of the model's classes, in its order. Needed only where the model
#'   does not record them, or knows them by other labels.
#' @param loss One or several of `"mse"` (the default for numbers), `"classifcost"` (the default for classes),
#'   `"concordance"` (the default for survival),
#'   `"classiferror"`, `"mincost"`, `"binodeviance"`, `"exponential"`, `"hinge"`, `"logit"`, `"quadratic"`, or
#'   a scorer of scikit-learn such as `"neg_log_loss"`, `"roc_auc"` or `"r2"`. Or a function that returns one
#'   number: `function(y, predicted, w)` for numbers or risks, and `function(C, S, w, cost)` for classes, where the
#'   matrices `C` and `S` hold each row's true class and its probabilities. The weights `w` add up to 1.
#' @param n_repeats The number of shuffles of each feature.
#' @param features The columns to shuffle singly: names, positions in `data`, or a logical vector. By default
#'   the model's predictors that are in no group.
#' @param feature_groups A named list of sets of columns that move together.
#' @param sample_weight,groups A weight for each row, and a label for rows that belong together, such as one
#'   patient's. Either may be the name of a column.
#' @param prior Each class's share of the weight, named or in the order of the levels; or `"empirical"` or
#'   `"uniform"`.
#' @param cost A matrix with the cost of answering the column's class when the truth is the row's.
#' @param prediction_for_missing What stands in where the model cannot predict a row with `NA`: the
#'   `"median"` or `"mean"` response, or a number; or the row is `"omitted"`.
#' @param conditional `"ridge"` or `"forest"`, to predict each feature from the others and shuffle only the
#'   residual. That measures what the feature adds to the others.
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
#' @examplesIf pyimp_available()
#' set.seed(1)
#' rows <- sample(nrow(infert), 150)
#' model <- glm(case ~ spontaneous + induced + education, binomial, infert[rows, ])
#' importance <- pyimp_permutation_importance(model, infert[-rows, ], loss = "neg_log_loss")
#' importance
#' plot(importance, by_class = TRUE)
#' @export
pyimp_permutation_importance <- function(model, data = NULL, y = NULL, ..., loss = NULL, n_repeats = 10,
                                         features = NULL, feature_groups = NULL, sample_weight = NULL,
                                         groups = NULL, classes = NULL, prior = NULL, cost = NULL,
                                         prediction_for_missing = "median", conditional = NULL,
                                         categorical_features = NULL, train = NULL, parallel = FALSE,
                                         verbose = TRUE) {
  state <- random_state()
  if (inherits(model, "pyimp_result") && !inherits(model, "pyimp_stepwise")) {
    refuse("model is a ", class(model)[1], ". For the components of multiway data, use pyimp_pficpfa().")
  }
  column <- function(x) if (is_column_name(x)) columns_of(data, x, "data")[[1]] else x
  beside <- unlist(Filter(is_column_name, list(sample_weight, groups)))
  rows <- match_given(data, list(y = y, sample_weight = sample_weight, groups = groups))
  task <- if (inherits(model, "pyimp_stepwise")) {
    if (is.null(classes)) check_no_dots(...) else check_no_dots(classes = classes)
    stepwise_task(model, data, rows$y, train)
  } else {
    r_model_task(model, data, rows$y, train, beside, list(...), classes)
  }
  classes <- levels(task$y)
  loss <- read_losses(loss, classes, task$held)
  uses_r <- !inherits(model, "pyimp_stepwise") || any(vapply(loss, is.list, NA))
  all <- if (is.null(data)) model$X else colnames(data) %||% task$columns
  chosen <- function(x, name) column_names(x, name, all)
  arguments <- list(
    loss = if (length(loss)) as_mapping(loss), cost = read_cost(cost, classes),
    sample_weight = if (!is.null(sample_weight)) as_numbers(column(rows$sample_weight), "sample_weight"),
    groups = as_given_labels(column(rows$groups), "groups"),
    random_state = state, parallel = if (uses_r) 1L else n_jobs(parallel)
  )
  options <- c(mget(c("n_repeats", "prediction_for_missing", "conditional", "verbose")), list(
    features = chosen(features, "features"),
    feature_groups = if (length(feature_groups)) lapply(feature_groups, chosen, "feature_groups"),
    categorical_features = chosen(categorical_features, "categorical_features"),
    prior = if (length(classes)) by_class(prior, "prior", classes) else prior
  ))
  renamed <- c(data = "X", train = "X_train", verbose = "progress", parallel = "n_jobs")
  permutation_result(call_python("permutation.importance", c(task$data, arguments), options, renamed), task$y)
}

permutation_result <- function(result, y) {
  result$baseline <- unlist(result$baseline)
  result$shuffles <- lapply(result$shuffles, `rownames<-`, unique(result$importance$name))
  if (is.factor(y) && !is.null(result$by_class)) result$by_class$class <- like(result$by_class$class, y)
  structure(result, class = c("pyimp_permutation_importance", "pyimp_result"))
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
  if (!all(dim(cost) == length(classes))) {
    refuse("cost needs a row and a column for each of the classes ", quoted(classes), ".")
  }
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

#' @rdname pyimp_permutation_importance
#' @param x A result of `pyimp_permutation_importance()`.
#' @param by_class Whether to split each bar by true class.
#' @param max_features How many of the most important features to draw.
#' @export
plot.pyimp_permutation_importance <- function(x, by_class = FALSE, max_features = 30, ...) {
  draw_result(x, "plot", list(by_class = by_class, max_features = max_features))
}

#' @export
summary.pyimp_permutation_importance <- function(object, ...) {
  table <- ranked(object$importance)
  if (length(object$baseline) == 1) return(table)
  `rownames<-`(table[order(match(table$loss, names(object$baseline))), ], NULL)
}

#' @export
print.pyimp_permutation_importance <- function(x, ...) {
  show_result(x, summary(x), c(
    sprintf("Permutation importance over %d shuffle(s)", ncol(x$shuffles[[1]])),
    paste("On the intact rows:", toString(paste(names(x$baseline), signif(x$baseline, 4)))),
    x$notes
  ))
}
