# What a fitted model says about itself.
#
# The Python package r_bridge runs the files models*.R too. They may use base R, `%||%`, `refuse` and `quoted`,
# and anything else only through `::`. r_bridge/adapter.py turns the description into a model of pyimp's.

# Returns the `columns` that the model needs, the `fixed` ones among them that are no features, its `response`
# columns, whether it `transforms` them, its `classes` and `prior`, and its `outputs`. Each output lists the
# arguments of predict() that give it. A model that does not say what it predicts has no `role`.
describe_model <- function(model, arguments = list(), classes = NULL, available = NULL) {
  if (is.function(model)) return(list(outputs = list(value = list()), arguments = arguments))
  check_predicts(model)
  kind <- Find(function(name) inherits(model, name), names(KINDS))
  facts <- if (is.null(kind)) describe_other(model, classes) else KINDS[[kind]](model, arguments)
  facts <- with_classes(with_arguments(facts, arguments), classes)
  roles <- formula_roles(model, c(available, names(training_data(model))))
  facts <- c(facts, roles[setdiff(names(roles), names(facts))])
  # A share or a rate is one number, made of two columns.
  if (length(facts[["response"]]) > 1 && length(c(facts$is_share, facts$is_rate))) facts$transforms <- TRUE
  facts$times <- Filter(Negate(is.null), lapply(c(training_frame(model), training_data(model)), time_type))
  c(facts, list(prior = weighted_prior(model, facts$classes), levels = known_levels(model), coded = coded_in(model)))
}

# What r_bridge/adapter.py reads of a description.
plain_facts <- function(facts) {
  plain <- facts[names(facts) %in% c("role", "columns", "fixed", "response", "transforms", "classes", "prior")]
  Filter(length, c(plain, list(outputs = names(facts$outputs), times = names(facts$times))))
}

# A model read from a file needs its package loaded, or predict() finds no method.
PACKAGES <- c(
  glmnet = "glmnet", cv.glmnet = "glmnet", svm = "e1071", naiveBayes = "e1071", randomForest = "randomForest",
  nnet = "nnet", rpart = "rpart", lda = "MASS", qda = "MASS", polr = "MASS", gam = "mgcv", ranger = "ranger",
  coxph = "survival", survreg = "survival", lme = "nlme", gls = "nlme", gbm = "gbm", xgb.Booster = "xgboost"
)

model_packages <- function(model) {
  unique(c(unname(PACKAGES[intersect(class(model), names(PACKAGES))]), attr(class(model), "package")))
}

check_predicts <- function(model) {
  for (package in model_packages(model)) requireNamespace(package, quietly = TRUE)
  has_method <- function(name) !is.null(utils::getS3method("predict", name, TRUE, asNamespace("stats")))
  if (!isS4(model) && !any(vapply(class(model), has_method, NA))) {
    refuse("There is no predict method for the class ", class(model)[1], ". Load the package that made the model.")
  }
}

field <- function(model, name) if (is.list(model)) unclass(model)[[name]]

or_null <- function(value) tryCatch(value, error = function(error) NULL)

# The user's arguments of predict(). A type that the model's own outputs cover has nothing left to choose.
with_arguments <- function(facts, arguments) {
  type <- arguments[["type"]]
  if (identical(facts$role, "classes") && !is.null(type)) {
    if (identical(type, facts$outputs$score$arguments$type)) {
      facts$outputs <- facts$outputs["score"]
    } else if (!type %in% c("response", "class", "prob", "probs", "raw")) {
      refuse("This classifier's type of prediction is chosen for you; got type=", quoted(type), ". Leave it out.")
    }
    arguments$type <- NULL
  } else if (identical(facts$role, "survival") && !is.null(type) && !type %in% c("lp", "link", "risk", "response")) {
    refuse("A survival model is judged by its risks; got type=", quoted(type), ". Leave it out.")
  }
  c(facts, list(arguments = arguments))
}

# `classes` are the user's labels for the model's own, and stand in where it has none.
with_classes <- function(facts, classes) {
  if (!identical(facts$role, "classes")) {
    if (length(classes)) refuse("classes is for classifiers, and this model predicts numbers. Leave it out.")
    return(facts)
  }
  if (!length(facts$classes) && !length(classes)) {
    refuse(
      "The model does not record which classes its probabilities are of. List them in classes=, in the ",
      "order of the training response's levels: for two, the failure and then the success."
    )
  }
  if (!length(facts$classes)) facts$classes <- as.character(classes)
  if (length(classes) && length(classes) != length(facts$classes)) {
    refuse("classes has ", length(classes), " labels, but the model has the levels ", quoted(facts$classes), ".")
  }
  facts
}

# ---- What it keeps of its training ----

model_call <- function(model) or_null(stats::getCall(model))

model_terms <- function(model) field(model, "Terms") %||% or_null(stats::terms(model))

training_frame <- function(model) {
  frame <- if (inherits(model, "merMod")) model@frame else field(model, "model") %||% field(model, "frame")
  if (is.data.frame(frame) && !is.null(attr(frame, "terms"))) frame
}

# The table named in the call may have changed since the fit, so only its columns' names and types are used.
training_data <- function(model) {
  name <- model_call(model)[["data"]]
  home <- environment(model_terms(model))
  Find(is.data.frame, list(field(model, "data"), if (is.name(name) && !is.null(home)) get0(as.character(name), home)))
}

training_response <- function(model) {
  if (!is.null(frame <- training_frame(model))) return(frame[[1]])
  terms <- model_terms(model)
  if (isTRUE(attr(terms, "dataClasses")[1] == "logical")) return(c(FALSE, TRUE))
  if (isTRUE(attr(terms, "dataClasses")[1] == "numeric")) return(field(model, "y"))
  # glm(model = FALSE) still holds its table.
  if (is.data.frame(data <- field(model, "data"))) {
    y <- or_null(eval(terms[[2]], data, environment(terms)))
    if (is.factor(y)) droplevels(y[match(names(model$fitted.values), rownames(data))]) else y
  }
}

# Rows of unequal weight, such as counts of like cases, say how common each class is.
weighted_prior <- function(model, classes) {
  weights <- field(model, "prior.weights") %||% training_frame(model)[["(weights)"]]
  if (!length(classes) || length(unique(weights)) < 2) return(NULL)
  y <- if (inherits(model, "glm") && length(classes) == 2) classes[model$y + 1] else training_response(model)
  if (length(y) != length(weights) || !all(y %in% classes)) return(NULL)
  as.vector(tapply(weights, factor(y, classes), sum, default = 0)) / sum(weights)
}

known_levels <- function(model) {
  levels <- field(model, "xlevels") %||% attr(model, "xlevels") %||% field(field(model, "forest"), "xlevels")
  if (inherits(model, "gbm")) levels <- stats::setNames(model$var.levels, model$var.names)
  levels <- Filter(is.character, levels %||% field(field(model, "forest"), "covariate.levels"))
  types <- attr(model_terms(model), "dataClasses")
  known <- function(each, name) factor(character(), each, exclude = NULL, ordered = isTRUE(types[name] == "ordered"))
  Map(known, levels, names(levels))
}

# The columns of which the formula reads the codes, as in as.numeric(site).
coded_in <- function(model, part = attr(model_terms(model), "variables")) {
  if (!is.call(part)) return(NULL)
  reads_codes <- deparse1(part[[1]]) %in% c("as.numeric", "as.integer", "as.double", "unclass") && is.name(part[[2]])
  if (reads_codes) as.character(part[[2]]) else unlist(lapply(Filter(is.call, as.list(part)[-1]), coded_in, model = model))
}

time_type <- function(column) if (inherits(column, c("Date", "POSIXct", "difftime"))) column[0]

# ---- Its formula ----

formula_roles <- function(model, available) {
  terms <- model_terms(model)
  if (is.null(terms)) return(list())
  home <- environment(terms) %||% globalenv()
  variables <- as.list(attr(terms, "variables"))[-1]
  used <- if (length(attr(terms, "factors"))) rowSums(attr(terms, "factors")) > 0 else logical(length(variables))
  rows <- NROW(field(model, "residuals") %||% training_frame(model))
  columns <- function(parts) unique(unlist(lapply(parts, columns_in, home, available, rows)))
  features <- columns(variables[used])
  has_response <- isTRUE(attr(terms, "response") == 1)
  # Offsets, and the groups of a mixed model, stay with their rows.
  groups <- if (inherits(model, c("merMod", "glmmTMB"))) list(stats::formula(model)[[3]])
  if (inherits(model, "lme")) groups <- stats::formula(model$modelStruct$reStruct)
  others <- c(variables[!used & seq_along(used) > has_response], model_call(model)[["offset"]], groups)
  fixed <- setdiff(c(columns(others), if (inherits(model, "lme")) names(model$groups)), features)
  # These calls hold what was learnt in training, such as the centre of scale(y).
  learnt <- attr(terms, "predvars") %||% attr(terms, "variables")
  c(list(columns = c(features, fixed), fixed = fixed), if (has_response) response_roles(learnt[[2]], home, available))
}

# In poly(x, k) or sin(pi * x), k and pi are constants and not columns.
columns_in <- function(part, home, available, rows = 0) {
  if (any(c("$", "[[") %in% setdiff(all.names(part), all.vars(part)))) {
    refuse(
      "The model's formula takes ", deparse1(part), " from the workspace, so predict() ignores new rows. ",
      "Refit it with plain column names and data=, as in lm(y ~ a, data = D)."
    )
  }
  is_constant <- function(name) {
    value <- get0(name, home)
    !name %in% available && !is.null(value) && !is.function(value) && NROW(value) < max(rows, 2)
  }
  names <- all.vars(part)
  constant <- vapply(names, is_constant, NA)
  if (all(constant)) names else names[!constant]
}

response_roles <- function(response, home, available = NULL) {
  response <- without_tables(response)
  wrappers <- c("factor", "as.factor", "ordered", "cbind", "Surv", "survival::Surv")
  parts <- if (is.call(response) && deparse1(response[[1]]) %in% wrappers) as.list(response)[-1] else list(response)
  list(
    response = columns_in(response, home, available), transforms = !all(vapply(parts, is.name, NA)),
    formula_y = list(call = response, home = home)
  )
}

# D$y is the column y.
without_tables <- function(part) {
  if (!is.call(part)) return(part)
  if (identical(part[[1]], quote(`$`))) return(as.name(part[[3]]))
  for (i in seq_along(part)[-1]) if (is.call(part[[i]])) part[[i]] <- without_tables(part[[i]])
  part
}
