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
#' @param Training_data A data frame, or a matrix with column names. Or a formula of plain columns, such as
#'   `flow ~ .` or `cbind(u, v) ~ a + b`, followed by the table.
#' @param X,Y The names of the predictors, which must be numeric, and of the responses.
#' @param data The table for a formula.
#' @param mfeature How many predictors each tree is given: by default all, or half with `r_compatible`.
#' @param Nmin The least size of a node: by default 3 in an ensemble, 2 for classes, and 5 with `r_compatible`.
#' @param Ntree The number of trees; 100 by default.
#' @param alpha The level of the F test for cutting and merging; 0.05 by default.
#' @param resolution With `r_compatible`, nodes of more rows are searched on a coarse grid. Otherwise it
#'   plays no part.
#' @param node_features How many of its tree's predictors a node tries: by default two thirds, or for classes the
#'   square root of their number.
#' @param groups A label for the rows that belong together, such as one gauge's, or the name of its column. They are
#'   drawn and shuffled together.
#' @param time_order Whether the rows are a time series, to be drawn in blocks. By default they are if a response
#'   and a predictor are both serially correlated.
#' @param parallel `TRUE` for all cores, as in the package SCE; `FALSE`; or a number of threads.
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
#' pyimp_SCE(Ozone ~ Solar.R + Wind + Temp, air, Ntree = 40)
#' pyimp_SCE_classifier(Species ~ ., iris, Ntree = 20)
#' @export
pyimp_SCE <- function(Training_data, X = NULL, Y = NULL, mfeature = NULL, Nmin = NULL, Ntree = NULL, alpha = NULL,
                      resolution = NULL, verbose = NULL, parallel = TRUE, r_compatible = NULL, node_features = NULL,
                      groups = NULL, time_order = NULL, data = NULL) {
  fit_stepwise("SCE", options_but(), random_state(r_compatible))
}

#' @rdname pyimp_SCE
#' @export
pyimp_SCA <- function(Training_data, X = NULL, Y = NULL, Nmin = NULL, alpha = NULL, resolution = NULL, verbose = NULL,
                      r_compatible = NULL, groups = NULL, time_order = NULL, data = NULL) {
  fit_stepwise("SCA", options_but("verbose"))
}

#' @rdname pyimp_SCE
#' @export
pyimp_SCE_classifier <- function(Training_data, X = NULL, Y = NULL, mfeature = NULL, Nmin = NULL, Ntree = NULL,
                                 alpha = NULL, class_weight = NULL, verbose = NULL, parallel = TRUE,
                                 node_features = NULL, groups = NULL, time_order = NULL, data = NULL) {
  fit_stepwise("SCEClassifier", options_but(), random_state())
}

fit_stepwise <- function(estimator, given, random_state = NULL) {
  roles <- read_roles(given$Training_data, given$X, given$Y, given$data, given$groups)
  options <- given[setdiff(names(given), c("Training_data", "X", "Y", "data", "groups"))]
  layout <- NULL
  if (estimator == "SCEClassifier") {
    labels <- columns_of(roles$table, roles$Y, "Training_data")
    y <- as_classes(labels, "Y")
    layout <- list(y = no_samples(y), classes = levels(droplevels(y)))
    options$class_weight <- by_class(options$class_weight, layout$classes)
  }
  data <- list(
    estimator, X = numeric_columns(roles$table, roles$X, "Training_data"), groups = roles$groups,
    Y = if (is.null(layout)) numeric_columns(roles$table, roles$Y, "Training_data") else as_given_labels(labels, "Y"),
    random_state = random_state
  )
  result <- call_python("stepwise.fit", data, options, class = "pyimp_stepwise")
  extended(result, model = estimator, X = roles$X, Y = roles$Y, layout = layout)
}

# The `table`, the names `X` and `Y` of its predictors and responses, and the `groups` ready to cross.
read_roles <- function(table, X, Y, data, groups) {
  if (inherits(formula <- table, "formula")) {
    table <- data %||% X
    others <- setdiff(colnames(table), if (is_column_name(groups)) groups)
    terms <- stats::terms(formula, data = columns_of(table, others, "data"))
    response <- if (attr(terms, "response")) formula[[2]]
    responses <- if (is.call(response) && identical(response[[1]], quote(cbind))) {
      as.list(response)[-1]
    } else {
      list(response)
    }
    predictors <- lapply(attr(terms, "term.labels"), str2lang)
    if (!all(vapply(c(responses, predictors), is.name, NA)) || length(attr(terms, "offset"))) {
      refuse(
        "The formula must name plain columns, as in y ~ a + b; got ", deparse1(formula),
        ". Transform them in the table."
      )
    }
    X <- vapply(predictors, as.character, "")
    Y <- unname(vapply(responses, as.character, ""))
  }
  if (!is.character(X) || !is.character(Y) || !length(X) || !length(Y)) {
    refuse("Give the predictors and the responses as the names of their columns, or as a formula.")
  }
  if (any(Y %in% X)) refuse(quoted(intersect(X, Y)), " cannot be both a predictor and a response.")
  groups <- read_response(match_given(table, list(groups = groups))$groups, table, "Training_data")
  list(table = table, X = X, Y = Y, groups = as_given_labels(groups, "groups"))
}

numeric_columns <- function(table, columns, name) as_numeric_frame(columns_of(table, columns, name), name)

regression_data <- function(table, X, Y, name) {
  if (!is.null(table)) list(numeric_columns(table, X, name), numeric_columns(table, Y, name))
}

STEPWISE <- c("pyimp_SCA", "pyimp_SCE", "pyimp_SCE_classifier")

#' Predict with, draw and list stepwise cluster trees
#'
#' @param object,x A result of [pyimp_SCA()], [pyimp_SCE()] or [pyimp_SCE_classifier()].
#' @param newdata A table that holds the predictors, in any order.
#' @param type For a classifier, `"response"` for classes or `"prob"` for their probabilities.
#' @param interval,level `"prediction"` gives an ensemble's intervals for new rows, which cover the share `level` of
#'   rows like the training rows, by default 0.9.
#' @param tree The number of a tree.
#' @param max_depth How many levels of cuts to draw; `NULL` for all.
#' @param ... For `plot()`, a style as in [pyimp_figures].
#' @return `predict()` returns, for one tree, a data frame with a column for each response. For an ensemble it
#'   returns a list of three: `Testing` for `newdata`, and `Training` and `Validation` for the training rows
#'   in and out of bag. For a classifier it returns a factor, or a matrix of probabilities.
#'   With `interval` it returns a data frame of `response`, `fit`, `lwr` and `upr`.
#'
#'   `pyimp_nodes()` returns a data frame of a tree's nodes. Rows at or below a cut's `threshold` go `left`.
#' @examplesIf pyimp_available()
#' tree <- pyimp_SCA(mtcars, c("wt", "hp"), "mpg")
#' predict(tree, data.frame(hp = c(90, 200), wt = c(2, 4)))
#' pyimp_nodes(tree)
#' @export
predict.pyimp_stepwise <- function(object, newdata, type = "response", ..., interval = "none", level = NULL) {
  check_no_dots(...)
  is_classifier <- object$model == "SCEClassifier"
  type <- check_choice(type, "type", c("response", if (is_classifier) "prob"))
  interval <- check_choice(
    interval, paste0("interval, for an ", object$model, ","), c("none", if (object$model == "SCE") "prediction")
  )
  data <- list(state_of(object), newdata = numeric_columns(newdata, object$X, "newdata"))
  if (interval == "prediction") return(call_python("stepwise.interval", data, list(level = level)))
  if (!is.null(level)) refuse('level needs interval = "prediction".')
  result <- call_python("stepwise.predict", data)
  if (!is_classifier) return(result)
  if (type == "response") return(like(result$class, object$layout$y))
  in_class_order(as.matrix(result$prob), object$layout$classes)
}

#' @rdname predict.pyimp_stepwise
#' @export
plot.pyimp_stepwise <- function(x, tree = 1, max_depth = 4, ...) {
  draw_tree(call_python("figures.tree", one_tree(x, tree), list(max_depth = max_depth)), list(...))
  invisible(x)
}

#' @rdname predict.pyimp_stepwise
#' @export
pyimp_nodes <- function(object, tree = 1) {
  nodes <- call_python("stepwise.nodes", one_tree(object, tree))
  nodes[nodes$left == 0, c("left", "right")] <- NA
  nodes
}

one_tree <- function(object, tree) {
  list(state_of(object, "pyimp_stepwise", STEPWISE), check_position(tree, "tree", nrow(object$trees)))
}
