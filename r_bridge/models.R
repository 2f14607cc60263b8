# Any fitted model's columns, classes and predictions.

# A model read from a file needs its package loaded, or `predict` finds no method.
PACKAGES <- c(
  glmnet = "glmnet", cv.glmnet = "glmnet", svm = "e1071", naiveBayes = "e1071", randomForest = "randomForest",
  nnet = "nnet", rpart = "rpart", lda = "MASS", qda = "MASS", gam = "mgcv"
)

model_packages <- function(model) vec(unique(PACKAGES[intersect(class(model), names(PACKAGES))]))

path_of <- function(model) if (inherits(model, "cv.glmnet")) model$glmnet.fit else model

field <- function(model, name) if (is.list(model)) unclass(model)[[name]]

model_classes <- function(model) {
  if (inherits(path_of(model), "glmnet")) return(path_of(model)$classnames)
  if (inherits(model, "svm")) return(if (model$type < 2) model$levels)
  if (inherits(model, "randomForest")) return(field(model, "classes"))
  if (inherits(model, "nnet")) return(field(model, "lev"))
  if (inherits(model, "glm") && model$family$family %in% c("binomial", "quasibinomial")) {
    y <- stats::model.response(stats::model.frame(model))
    if (is.logical(y)) return(c("FALSE", "TRUE"))
    if (nlevels(y) == 2) return(levels(y))
    if (is.numeric(y) && is.null(dim(y)) && all(y %in% 0:1)) return(c("0", "1"))
  }
  NULL
}

model_columns <- function(model) {
  if (!is.null(terms <- field(model, "terms"))) {
    terms <- stats::delete.response(terms)
    names <- union(all.vars(terms), all.vars(field(model, "call")[["offset"]]))
    bare <- as.character(Filter(is.name, as.list(attr(terms, "variables"))[-1]))
    # In poly(x, k) or sin(pi * x), k and pi are constants and not columns.
    is_constant <- function(name) length(get0(name, environment(terms) %||% baseenv(), mode = "numeric")) == 1
    return(names[names %in% bare | !vapply(names, is_constant, TRUE)])
  }
  names <- if (inherits(path_of(model), "glmnet")) {
    beta <- path_of(model)$beta
    rownames(if (is.list(beta)) beta[[1]] else beta)
  } else if (inherits(model, "randomForest")) {
    rownames(model$importance)
  }
  # These packages number the columns of a matrix that has no names.
  if (!identical(sub("^V", "", names), as.character(seq_along(names)))) names
}

describe_model <- function(model, arguments) {
  if (is.null(Find(function(name) !is.null(utils::getS3method("predict", name, TRUE, asNamespace("stats"))), class(model))) && !isS4(model)) {
    stop("there is no predict method for the class ", class(model)[1], ". Load the package that made the model.")
  }
  if (inherits(model, "glmnet") && length(arguments[["s"]] %||% model$lambda) != 1) {
    stop("the glmnet model holds a path. Choose one lambda with s=, or use cv.glmnet.")
  }
  optional <- function(x) if (length(x)) vec(x)
  list(
    columns = optional(model_columns(model)), classes = optional(model_classes(model)),
    has_probabilities = !inherits(model, "svm") || isTRUE(model$compprob)
  )
}

# Factors get the levels that the model knows, whatever their order or presence in the new rows.
with_levels <- function(model, data) {
  known <- field(model, "xlevels") %||% field(field(model, "forest"), "xlevels")
  for (name in names(data)) {
    column <- data[[name]]
    if (is.character(levels <- known[[name]])) {
      if (length(new <- setdiff(as.character(column), c(levels, NA)))) {
        stop("column ", name, " holds ", new[1], ", which is not among the model's levels.")
      }
      was_ordered <- identical(unname(attr(field(model, "terms"), "dataClasses")[name]), "ordered")
      data[[name]] <- factor(as.character(column), levels, ordered = was_ordered || is.ordered(column))
    } else if (is.character(column)) {
      data[[name]] <- factor(column)
    }
  }
  data
}

# With `classify`, a column of probabilities for each class, or the labels of an SVM without them.
predict_model <- function(model, data, arguments, classify, labels) {
  data <- with_levels(model, data)
  is_glmnet <- inherits(path_of(model), "glmnet")
  if (is_glmnet || (inherits(model, c("svm", "nnet")) && is.null(field(model, "terms")))) data <- as.matrix(data)
  rownames(data) <- seq_len(nrow(data))
  defaults <- if (is_glmnet || inherits(model, "glm")) {
    list(type = "response")
  } else if (classify && inherits(model, "svm")) {
    list(probability = !labels)
  } else if (classify && inherits(model, c("randomForest", "multinom"))) {
    list(type = "prob")
  }
  arguments <- c(arguments, defaults[setdiff(names(defaults), names(arguments))])
  predicted <- do.call(function(...) stats::predict(model, data, ...), arguments)
  if (classify && !labels && inherits(model, "svm")) {
    predicted <- attr(predicted, "probabilities")[, model$levels, drop = FALSE]
  }
  as_rows(predicted, nrow(data))
}

as_rows <- function(predicted, n) {
  if (is.list(predicted) && !is.data.frame(predicted)) {
    stop("predict returns a list. Pass the arguments that make it return a vector or a matrix.")
  }
  if (length(dim(predicted)) == 3) predicted <- matrix(predicted, n)
  rows <- if (n == 1 && is.null(dim(predicted))) t(as.vector(predicted)) else as.matrix(predicted)
  # Some methods leave out the rows that hold NA.
  if (nrow(rows) < n && !is.null(rownames(rows))) rows[match(seq_len(n), rownames(rows)), , drop = FALSE] else rows
}

pack <- function(model) rawToChar(serialize(model, NULL, ascii = NA))

unpack <- function(text) unserialize(charToRaw(text))
