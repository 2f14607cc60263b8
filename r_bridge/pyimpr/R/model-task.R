# R's own models, as functions that Python can call on shuffled rows. models.R says what they are.

# Returns what Python needs as `data`; the classes, as a factor `y` and in the order in which they are `held`; and the
# model's `columns`.
r_model_task <- function(model, data, y, train, beside, arguments, classes) {
  seen <- read_model(model, data, y, train, beside, arguments, classes)
  facts <- seen$facts
  frames <- frames_to_compare(model, facts, data)
  predict_stack <- function(wanted, stack) {
    if (wanted == "frames") return(frames)
    rows <- seen$rows$rebuild(stack)
    if (wanted == "terms") {
      additive_terms(model, facts, rows, seen$columns)
    } else {
      seen$predict(model, facts, rows, wanted)
    }
  }
  plain <- c(plain_facts(facts), link = additive_link(model, facts), has_frame = if (length(frames)) TRUE)
  task <- as_task(seen, as_callback(predict_stack, "predict()"), plain)
  has_train_response <- !is.null(train) && (is.null(y) || !is.null(seen$named))
  task$data$train <- seen$rows$train
  task$data$y_train <- if (has_train_response) seen$as_response(model_response(facts, y, train, "train"))
  task
}

# What a model says of itself, and what it means for these rows.
read_model <- function(model, data, y, train, beside, arguments, classes, columns = NULL) {
  check_table(data)
  facts <- describe_model(model, arguments, classes, colnames(data))
  named <- if (is_column_names(y, data)) y
  observed <- model_response(facts, y, data, "data")
  columns <- if (is.null(columns)) {
    model_inputs(facts, data, c(named, beside))
  } else {
    setdiff(columns, c(named, facts$response))
  }
  facts$needs_names <- !is.function(model) && is.null(facts$role) && (facts$needs_names || !is.numeric(observed))
  rows <- if (is_sparse(data)) sparse_rows(data, train, columns) else table_rows(data, train, columns, facts)
  labels <- as.character(classes %||% facts$classes)
  first <- if (is.null(facts$role)) function() predict_model(model, facts, rows$intact, "value")
  if (is.null(facts$role) && !length(labels)) labels <- guess_classes(first(), observed)
  list(
    facts = facts, named = named, observed = observed, columns = columns, rows = rows, labels = labels, first = first,
    as_response = function(values) if (length(labels)) as_class_labels(values, labels) else as_responses(values),
    predict = function(model, facts, rows, wanted) {
      predicted <- predict_model(model, facts, rows, wanted)
      as_prediction(predicted, if (is.null(facts$role)) if (length(labels)) labels else colnames(observed))
    }
  )
}

# The frame that a model keeps of its training rows, and the same of `data`, as numbers. From them pyimp tells whether
# a test would be of training rows.
frames_to_compare <- function(model, facts, data) {
  if (is.function(model) || is.null(kept <- training_frame(model)) || !is.data.frame(data)) return(NULL)
  terms <- model_terms(model)
  if (!all(facts$response %in% names(data))) terms <- stats::delete.response(terms)
  own <- or_null(stats::model.frame(terms, as_trained(data, facts), na.action = stats::na.omit))
  if (!NROW(own) || !all(names(own) %in% names(kept))) return(NULL)
  coded <- function(column, known) {
    if (is.numeric(known)) unclass(column) else match(paste(column), unique(paste(known)), 0)
  }
  as_table <- function(frame) as_numbers(do.call(cbind, Map(coded, frame, kept[names(own)])), "data")
  or_null(list(as_table(kept[names(own)]), as_table(own)))
}

check_table <- function(data) {
  if (!is.data.frame(data) && !is.matrix(data) && !is_sparse(data)) {
    refuse("data must be a data frame or a matrix of the rows to evaluate; got a ", class(data)[1], ".")
  }
}

as_task <- function(seen, callback, facts, table = seen$rows$data, columns = seen$columns) {
  labels <- seen$labels
  facts$columns <- columns
  list(
    y = if (length(labels)) factor(character(), labels), held = labels, columns = seen$columns,
    data = list(
      model = callback, data = table, facts = as_mapping(lapply(facts, as.list)),
      y = seen$as_response(seen$observed), classes = if (length(labels)) as.list(labels)
    )
  )
}

model_inputs <- function(facts, data, beside) {
  columns <- facts$columns
  if (is.null(colnames(data)) && length(columns) == ncol(data)) return(columns)
  names <- colnames(data) %||% paste0("V", seq_len(ncol(data)))
  # Without this check R would take a variable of that name from the workspace, which has other rows.
  if (length(absent <- setdiff(columns, names))) refuse("data lacks the predictor(s) ", quoted(absent), ".")
  if (is.null(columns) && is.null(facts$formula_y)) columns <- setdiff(names, beside)
  if (!length(setdiff(columns, facts$fixed))) refuse("model has no predictor in data to shuffle.")
  columns
}

# ---- Linear models, whose shuffles Python can work out from one part for each column ----

# The inverse link, as pyimp names it, of an lm or glm that is asked for nothing special.
additive_link <- function(model, facts) {
  if (!class(model)[1] %in% c("lm", "glm", "negbin") || length(facts$arguments)) return(NULL)
  known <- if (length(facts$classes)) c(logit = "logistic") else c(identity = "identity", log = "exp")
  if ((link <- stats::family(model)$link) %in% names(known)) known[[link]]
}

# The linear predictor, each column's part of it, and the slope of a part that is straight. NULL if columns interact.
additive_terms <- function(model, facts, rows, columns) {
  terms <- lapply(attr(stats::terms(model), "term.labels"), str2lang)
  owners <- lapply(terms, function(term) intersect(all.vars(term), columns))
  offsets <- c(
    as.list(attr(stats::terms(model), "variables"))[-1][attr(stats::terms(model), "offset")], model$call$offset
  )
  in_offset <- intersect(unlist(lapply(offsets, all.vars)), columns)
  is_additive <- length(terms) && all(lengths(owners) == 1) && !any(in_offset %in% unlist(owners))
  if (!is_additive || anyNA(stats::coef(model))) return(NULL)
  rows <- as_trained(rows, facts)
  owned <- outer(unlist(owners), columns, "==")
  parts <- stats::predict(model, rows, type = "terms") %*% owned
  slope <- function(own, column) {
    is_straight <- sum(own) == 1 && is.name(terms[[which(own)]]) && is_plain_number(rows[[column]])
    if (is_straight) stats::coef(model)[attr(stats::terms(model), "term.labels")[own]] else NA
  }
  slopes <- vapply(seq_along(columns), function(j) as.double(slope(owned[, j], columns[j])), 0)
  # An offset is no term. If it is shuffled all the same, the model itself has to predict.
  parts[, columns %in% in_offset] <- NA
  as_mapping(
    lapply(list(totals = c(stats::predict(model, rows)), parts = parts, slopes = slopes), as_numbers, "A term")
  )
}

# ---- The response ----

model_response <- function(facts, y, table, name) {
  values <- if (is.null(y)) formula_response(facts, table, name) else read_response(y, table, name)
  if (!is.null(y) && isTRUE(facts$transforms)) check_transformed(values, facts, table, name)
  if (inherits(values, "Surv")) {
    if (attr(values, "type") != "right") {
      refuse("Concordance needs right-censored times, one row to a subject. As y, give Surv(time, event).")
    }
    return(unname(unclass(values)[, 1:2, drop = FALSE]))
  }
  if (NCOL(values) == 2 && isTRUE(facts$is_share)) return(values[, 1] / rowSums(values))
  if (NCOL(values) == 2 && isTRUE(facts$is_rate)) return(values[, 2] / values[, 1])
  values
}

# The raw column of log(y) is on another scale than the predictions.
check_transformed <- function(values, facts, table, name) {
  if (!all(facts$response %in% colnames(table))) return()
  raw <- columns_of(table, facts$response, name)
  is_raw <- function(x) isTRUE(all.equal(c(as.matrix(x)), c(as.matrix(raw)), check.attributes = FALSE))
  if (is_raw(values) && !is_raw(eval(facts$formula_y$call, raw, facts$formula_y$home))) {
    refuse(
      "y holds ", toString(facts$response), ", but the model predicts ", deparse1(facts$formula_y$call),
      ". Leave y out, or give the transformed values."
    )
  }
}

formula_response <- function(facts, table, name) {
  response <- facts$formula_y
  if (is.null(response)) {
    refuse("model has no formula that names the response. Give y or, if it is a function that fits a model, cv.")
  }
  if (!all(facts$response %in% colnames(table))) {
    refuse(name, " lacks the response, ", deparse1(response$call), ". Add its column, or give y.")
  }
  table <- columns_of(table, facts$response, name)
  on_rows <- function(rows) eval(response$call, table[rows, , drop = FALSE], response$home)
  values <- on_rows(seq_len(nrow(table)))
  # y - mean(y) has another meaning on other rows. Surv() reads its coding of events from all rows.
  if (facts$transforms && !inherits(values, "Surv")) {
    for (half in split(order(table[[1]]), seq_len(nrow(table)) > nrow(table) / 2)) {
      if (!isTRUE(all.equal(c(as.matrix(on_rows(half))), c(as.matrix(take_rows(values, half)))))) {
        refuse(
          "The response ", deparse1(response$call), " depends on the other rows, and the model does not ",
          "record how. As y, give the responses transformed as in training."
        )
      }
    }
  }
  values
}

as_responses <- function(values) {
  if (NCOL(values) == 1) as_numbers(unlist(values, use.names = FALSE), "y") else read_covariates(values, "y")
}

# R takes TRUE for 1, and so does a model.
as_class_labels <- function(values, classes) {
  if (is.data.frame(values) && ncol(values) == 1) values <- values[[1]]
  if (is.logical(values) && setequal(classes, 0:1)) values <- as.integer(values)
  if (is.numeric(values) && setequal(classes, c(FALSE, TRUE)) && all(values %in% c(0, 1, NA))) values <- values == 1
  as_labels(as_classes(values, "y"), declared = TRUE)
}

# For a function, or a model that does not say: the classes in the order of the response's levels, if any.
guess_classes <- function(predicted, observed) {
  if (NCOL(observed) > 1 || (is.numeric(observed) && is.numeric(predicted) && ncol(predicted) == 1)) return(NULL)
  observed <- as_classes(observed, "y")
  present <- levels(droplevels(observed))
  known <- if (is.numeric(predicted)) colnames(predicted) else levels(as.factor(predicted))
  if (is.numeric(predicted) && !all(present %in% known)) known <- NULL
  if (!length(known) && length(present) == 1) return(levels(observed))
  classes <- union(intersect(levels(observed), c(present, known)), known)
  if (!ncol(predicted) %in% c(1, length(classes))) {
    refuse(
      "predict() returns ", ncol(predicted), " columns, but needs to return one, or one for each class. ",
      "Add the arguments that choose a single fit, or list the columns' classes in classes."
    )
  }
  classes
}

as_prediction <- function(predicted, columns) {
  if (!is.numeric(predicted)) return(as_labels(c(predicted)))
  if (length(columns) && all(columns %in% colnames(predicted))) predicted <- in_class_order(predicted, columns)
  as_numbers(predicted, "The prediction")
}

# ---- The rows: `data` and `train` ready to cross, and how to `rebuild` a stack that comes back ----

table_rows <- function(data, train, columns, facts) {
  pick <- function(table, name) {
    if (is.null(colnames(table)) && NCOL(table) == length(columns)) colnames(table) <- columns
    columns_of(table, columns, name)
  }
  own <- pick(data, "data")
  pool <- if (is.null(train)) own else rbind(own, pick(train, "train"))
  coders <- lapply(pool, column_coder)
  coded <- function(ids) lapply(coders, function(coder) coder(ids))
  as_given <- function(values) {
    rows <- structure(values, class = "data.frame", row.names = c(NA, -NROW(values[[1]])))
    if (!is.matrix(data)) return(rows)
    `colnames<-`(as.matrix(rows), if (length(c(colnames(data), facts$columns))) names(values))
  }
  list(
    data = as_frame(coded(seq_len(nrow(own)))), some = function(names) as_frame(coded(seq_len(nrow(own)))[names]),
    train = if (!is.null(train)) as_frame(coded(-seq_len(nrow(own)))),
    intact = as_given(as.list(own)),
    # Columns that are `wanted` and not in the stack are those of the rows `ids`.
    rebuild = function(stack, wanted = columns, ids = NULL) {
      column <- function(name) {
        if (is.na(at <- match(name, stack$names))) {
          take_rows(own[[name]], ids)
        } else {
          from_codes(pool[[name]], nan_as_na(stack$values[, at]))
        }
      }
      as_given(sapply(wanted, column, simplify = FALSE))
    }
  )
}

sparse_rows <- function(data, train, columns) {
  pick <- function(x) if (is.null(colnames(x))) x else x[, columns, drop = FALSE]
  cross <- function(x) {
    # Symmetric, triangular and pattern matrices store only part of what they hold.
    x <- Reduce(methods::as, c("CsparseMatrix", "generalMatrix", "dMatrix"), pick(x))
    tagged("sparse", as_numbers(x@x, "data"), as.array(x@i), as.array(x@p), as.list(dim(x)))
  }
  rebuild <- function(stack) {
    Matrix::sparseMatrix(
      stack$i, p = stack$p, x = stack$x, dims = stack$dims, dimnames = list(NULL, columns), index1 = FALSE
    )
  }
  list(data = cross(data), train = if (!is.null(train)) cross(train), intact = pick(data), rebuild = rebuild)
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
