# R's own models, as functions that Python can call on shuffled rows.

r_model_task <- function(model, data, y, train, beside, arguments) {
  if (!is.data.frame(data) && !is.matrix(data)) {
    refuse("data must be a data frame or a matrix of the rows to evaluate; got a ", class(data)[1], ".")
  }
  table <- as.data.frame(data)
  terms <- tryCatch(stats::terms(model), error = function(error) NULL)
  response <- function(table, name) {
    values <- if (is.null(y)) formula_response(terms, table, name) else read_response(y, table, name)
    # Counts of successes and failures are predicted as a proportion.
    if (is_binomial(model) && NCOL(values) == 2) values[, 1] / rowSums(values) else values
  }
  observed <- response(table, "data")
  named <- if (is_column_names(y, table)) y
  features <- if (is.null(terms)) setdiff(names(table), c(named, beside)) else predictors(terms, names(table))
  if (!length(features)) refuse("model has no predictor in data to shuffle.")
  # A formula may need other columns, such as an offset. They stay with their rows, and are never shuffled.
  others <- if (!is.null(terms)) table[setdiff(names(table), features)]
  own <- columns_of(table, features, "data")
  pool <- if (is.null(train)) own else rbind(own, columns_of(train, features, "train"))

  predict_rows <- row_predictor(model, data, arguments)
  classes <- model_classes(model, predict_rows(c(own, others)), observed)
  predict_stack <- function(rows, stack) {
    as_prediction(predict_rows(c(Map(from_codes, pool, stack), lapply(others, take_rows, rows))), classes)
  }
  coders <- lapply(pool, column_coder)
  coded <- function(ids) as_frame(lapply(coders, function(coder) coder(ids)))
  as_response <- function(values) if (is.null(classes)) read_covariates(values, "y") else as_labels(values)
  has_train_response <- !is.null(train) && (is.null(y) || !is.null(named))
  list(
    y = if (!is.null(classes)) factor(character(), classes), held = classes,
    loss = if (is.null(classes) && !is.function(model)) "mse",
    data = list(
      model = as_callback(predict_stack, "predict()"), data = coded(seq_len(nrow(own))),
      y = as_response(observed), classes = if (!is.null(classes)) as.list(classes),
      train = if (!is.null(train)) coded(-seq_len(nrow(own))),
      y_train = if (has_train_response) as_response(response(as.data.frame(train), "train"))
    )
  )
}

is_binomial <- function(model) inherits(model, "glm") && grepl("binomial$", model$family$family)

formula_response <- function(terms, table, name) {
  if (!isTRUE(attr(terms, "response") == 1)) refuse("model has no formula that names the response. Give y.")
  response <- attr(terms, "variables")[[2]]
  if (!any(all.vars(response) %in% names(table))) {
    refuse(name, " lacks the response, ", deparse1(response), ". Add its column, or give y.")
  }
  eval(response, table, environment(terms))
}

predictors <- function(terms, names) {
  variables <- as.list(attr(terms, "variables"))[-1]
  roles <- attr(terms, "factors")
  used <- variables[if (length(roles)) rowSums(roles) > 0 else FALSE]
  # Without this check R would take a variable of that name from the workspace, which has other rows.
  for (variable in used) {
    if (!any(all.vars(variable) %in% names)) refuse("data lacks the predictor ", deparse1(variable), ".")
  }
  intersect(unlist(lapply(used, all.vars)), names)
}

# Numbers cross as they are. Any other value crosses as the number of the first row that holds it, so that it
# comes back with its class, its levels and its encoding.
is_plain_number <- function(column) is.numeric(column) && !is.object(column) && is.null(dim(column))

column_coder <- function(column) {
  if (is_plain_number(column)) return(function(ids) as_numbers(column[ids], "data"))
  first <- if (is.null(dim(column))) replace(match(column, column), is.na(column), NA) else seq_len(nrow(column))
  rows <- factor(first)
  function(ids) as_codes("factor", as.integer(rows)[ids], as.integer(levels(rows)))
}

from_codes <- function(column, values) if (is_plain_number(column)) values else take_rows(column, values)

take_rows <- function(column, rows) if (is.null(dim(column))) column[rows] else column[rows, , drop = FALSE]

# Returns a function from a list of columns to the model's predictions, as a vector or a matrix.
row_predictor <- function(model, data, arguments) {
  if (inherits(model, "glm")) arguments$type <- arguments[["type"]] %||% "response"
  # Passing the rows by name keeps them out of the text of any warning or error.
  call_model <- function(rows, ...) if (is.function(model)) model(rows, ...) else predict(model, rows, ...)
  function(columns) {
    rows <- structure(columns, class = "data.frame", row.names = c(NA, -NROW(columns[[1]])))
    if (is.matrix(data)) rows <- `colnames<-`(as.matrix(rows), if (!is.null(colnames(data))) names(rows))
    predicted <- do.call(call_model, c(list(quote(rows)), arguments))
    if (is.list(predicted) && !is.data.frame(predicted)) {
      predicted <- predicted[["posterior"]] %||% predicted[["predictions"]] %||%
        refuse("predict() returns a list. As model, pass a function of the rows that picks the predictions.")
    }
    if (length(dim(predicted)) == 3) predicted <- predicted[, , 1]
    if (NCOL(predicted) > 1) as.matrix(predicted) else if (is.list(predicted)) predicted[[1]] else c(predicted)
  }
}

# The classes in the order of the response's levels, or NULL if numbers are predicted.
model_classes <- function(model, predicted, observed) {
  if (NCOL(observed) > 1) return(NULL)
  if (is_binomial(model)) {
    # The prediction is the probability of the second level of the training data, whatever the order here.
    if (is.factor(trained <- model[["model"]][[1]])) return(levels(trained))
    if (is.numeric(observed) && all(observed %in% c(0, 1, NA))) return(c("0", "1"))
  }
  if (is.numeric(observed) && is.numeric(predicted) && !is.matrix(predicted)) return(NULL)
  observed <- as_classes(observed, "y")
  present <- levels(droplevels(observed))
  known <- if (is.numeric(predicted)) colnames(predicted) else levels(as.factor(predicted))
  if (is.numeric(predicted) && !all(present %in% known)) known <- NULL
  if (!length(known) && length(present) == 1) return(levels(observed))
  classes <- union(intersect(levels(observed), c(present, known)), known)
  if (!NCOL(predicted) %in% c(1, length(classes))) {
    refuse(
      "predict() returns ", ncol(predicted), " columns, but needs to return one, or one for each class. ",
      "Add the arguments that choose a single fit, such as s for glmnet."
    )
  }
  classes
}

as_prediction <- function(predicted, classes) {
  if (!is.numeric(predicted)) return(as_labels(predicted))
  if (length(classes) && all(classes %in% colnames(predicted))) predicted <- in_class_order(predicted, classes)
  as_numbers(predicted, "The prediction")
}
