#' Stepwise cluster trees and their ensembles
#'
#' `pyimp_SCA()` grows one tree, cutting nodes where Wilks' Lambda is least and merging leaves that do not
#' differ. `pyimp_SCE()` grows many on bootstrap samples and weights them by their out-of-bag skill.
#' `pyimp_SCE_classifier()` does that for classes.
#'
#' @section Differences from the package SCE:
#' By default cuts fall only between distinct values, perfect cuts are taken, and predictors that make the same
#' cut share its credit. `r_compatible = TRUE` follows that package's rules and, after the same [set.seed()],
#' its draws. Predictors may be `NA`, except with `r_compatible`; no row is ever dropped in silence.
#'
#' @inheritParams pyimp_cpfa
#' @param Training_data A data frame, or a matrix with column names.
#' @param X,Y The names of the predictors, which must be numeric, and of the responses.
#' @param mfeature How many predictors each tree is given: by default all, or half with `r_compatible`.
#' @param Nmin The least size of a node: by default 3 in an ensemble, 2 for classes, and 5 with `r_compatible`.
#' @param Ntree The number of trees.
#' @param alpha The level of the F test for cutting and merging.
#' @param resolution With `r_compatible`, nodes of more rows are searched on a coarse grid. Otherwise every
#'   position is tried.
#' @param class_weight A weight for each class, named or in the order of the levels, or `"balanced"`.
#' @return A list of class `pyimp_stepwise`, with the tables `importance` and `trees`: each tree's size and,
#'   in an ensemble, its out-of-bag score and weight. `summary()` returns `trees`.
#' @seealso [predict.pyimp_stepwise()], [pyimp_importance()], [pyimp_evaluate()], [pyimp_RFE_SCE()].
#' @examplesIf pyimp_available()
#' air <- na.omit(airquality)
#' tree <- pyimp_SCA(air, c("Solar.R", "Wind", "Temp"), "Ozone", Nmin = 10)
#' plot(tree)
#'
#' set.seed(1)
#' pyimp_SCE(air, c("Solar.R", "Wind", "Temp", "Day"), "Ozone", mfeature = 2, Nmin = 5, Ntree = 40)
#' pyimp_SCE_classifier(iris, names(iris)[1:4], "Species", Ntree = 20)
#' @export
pyimp_SCE <- function(Training_data, X, Y, mfeature = NULL, Nmin = NULL, Ntree = 100, alpha = 0.05,
                      resolution = 1000, verbose = FALSE, parallel = TRUE, r_compatible = FALSE) {
  data <- c(
    regression_data(Training_data, X, Y, "Training_data"),
    list(random_state = random_state(r_compatible), parallel = n_jobs(parallel))
  )
  options <- mget(c("Nmin", "Ntree", "alpha", "resolution", "verbose", "r_compatible"))
  fit_stepwise("SCE", data, c(options, mfeature = check_mfeature(mfeature, X)), X, Y)
}

#' @rdname pyimp_SCE
#' @export
pyimp_SCA <- function(Training_data, X, Y, Nmin = 5, alpha = 0.05, resolution = 1000, verbose = FALSE,
                      r_compatible = FALSE) {
  options <- mget(c("Nmin", "alpha", "resolution", "r_compatible"))
  fit_stepwise("SCA", regression_data(Training_data, X, Y, "Training_data"), options, X, Y)
}

#' @rdname pyimp_SCE
#' @export
pyimp_SCE_classifier <- function(Training_data, X, Y, mfeature = NULL, Nmin = NULL, Ntree = 100, alpha = 0.05,
                                 class_weight = NULL, verbose = FALSE, parallel = TRUE) {
  check_roles(X, Y)
  labels <- columns_of(Training_data, Y, "Training_data")
  y <- as_classes(labels, "Y")
  classes <- levels(droplevels(y))
  data <- list(
    X = numeric_columns(Training_data, X, "Training_data"), Y = as_given_labels(labels, "Y"),
    random_state = random_state(), parallel = n_jobs(parallel)
  )
  class_weight <- by_class(class_weight, "class_weight", classes)
  options <- c(mget(c("Nmin", "Ntree", "alpha", "class_weight", "verbose")), mfeature = check_mfeature(mfeature, X))
  fit_stepwise("SCEClassifier", data, options, X, Y, layout = list(y = no_samples(y), classes = classes))
}

stepwise_names <- c(
  Y = "y", Nmin = "min_samples", Ntree = "n_estimators", mfeature = "max_features",
  OOB_weight = "oob_weight", verbose = "progress", parallel = "n_jobs"
)

fit_stepwise <- function(estimator, data, options, X, Y, ...) {
  result <- call_python("stepwise.fit", c(data, estimator = estimator), options, stepwise_names)
  structure(c(result, list(model = estimator, X = X, Y = Y, ...)), class = c("pyimp_stepwise", "pyimp_result"))
}

check_roles <- function(X, Y) {
  if (!is.character(X) || !is.character(Y) || !length(X) || !length(Y)) {
    refuse("Give the predictors and the responses as the names of their columns.")
  }
  if (any(Y %in% X)) refuse(quoted(intersect(X, Y)), " cannot be both a predictor and a response.")
}

# Always a count: Python would read 0.5 as a share of the predictors.
check_mfeature <- function(mfeature, X) if (!is.null(mfeature)) check_position(mfeature, "mfeature", length(X))

numeric_columns <- function(table, columns, name) as_numeric_frame(columns_of(table, columns, name), name)

regression_data <- function(table, X, Y, name) {
  check_roles(X, Y)
  list(X = numeric_columns(table, X, name), Y = numeric_columns(table, Y, name))
}

check_stepwise <- function(object) {
  if (!inherits(object, "pyimp_stepwise")) {
    refuse("object must come from pyimp_SCA(), pyimp_SCE() or pyimp_SCE_classifier(); got a ", class(object)[1], ".")
  }
}

#' Predict with, draw and list stepwise cluster trees
#'
#' @param object,x A result of [pyimp_SCA()], [pyimp_SCE()] or [pyimp_SCE_classifier()].
#' @param newdata A table that holds the predictors, in any order.
#' @param type For a classifier, `"response"` for classes or `"prob"` for their probabilities.
#' @param tree The number of a tree.
#' @param max_depth How many levels of cuts to draw; `NULL` for all.
#' @param ... Not used.
#' @return `predict()` returns, for one tree, a data frame with a column for each response. For an ensemble it
#'   returns a list of three: `Testing` for `newdata`, and `Training` and `Validation` for the training rows
#'   in and out of bag. For a classifier it returns a factor, or a matrix of probabilities.
#'
#'   `pyimp_nodes()` returns a data frame of a tree's nodes. Rows at or below a cut's `threshold` go `left`.
#' @examplesIf pyimp_available()
#' tree <- pyimp_SCA(mtcars, c("wt", "hp"), "mpg")
#' predict(tree, data.frame(hp = c(90, 200), wt = c(2, 4)))
#' pyimp_nodes(tree)
#' @export
predict.pyimp_stepwise <- function(object, newdata, type = "response", ...) {
  check_no_dots(...)
  is_classifier <- object$model == "SCEClassifier"
  type <- check_choice(type, "type", c("response", if (is_classifier) "prob"))
  data <- list(model = state_of(object), newdata = numeric_columns(newdata, object$X, "newdata"))
  result <- call_python("stepwise.predict", data, renamed = c(newdata = "X"))
  if (!is_classifier) return(result)
  if (type == "response") return(like(result$class, object$layout$y))
  in_class_order(as.matrix(result$prob), object$layout$classes)
}

#' @rdname predict.pyimp_stepwise
#' @export
plot.pyimp_stepwise <- function(x, tree = 1, max_depth = 4, ...) {
  data <- list(model = state_of(x), tree = check_position(tree, "tree", nrow(x$trees)))
  draw(function(inches) {
    call_python("stepwise.draw_tree", c(data, list(inches = inches)), list(max_depth = max_depth))
  })
  invisible(x)
}

#' @rdname predict.pyimp_stepwise
#' @export
pyimp_nodes <- function(object, tree = 1) {
  check_stepwise(object)
  data <- list(model = state_of(object), tree = check_position(tree, "tree", nrow(object$trees)))
  nodes <- call_python("stepwise.nodes", data)
  nodes[nodes$left == 0, c("left", "right")] <- NA
  nodes
}

#' @export
summary.pyimp_stepwise <- function(object, ...) object$trees

#' @export
print.pyimp_stepwise <- function(x, ...) {
  show_result(x, x$importance, sprintf(
    "%s of %s on %d predictor(s): %d tree(s) with %.3g leaves on average",
    x$model, toString(x$Y), length(x$X), nrow(x$trees), mean(x$trees$leaves)
  ))
}
