# What a fitted model says about itself, and its predictions.
#
# The Python package r_bridge runs this file too. It may use base R, `%||%`, `refuse` and `quoted`, and
# anything else only through `::`. r_bridge/adapter.py turns the description into a model of pyimp's.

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
  c(facts, list(prior = weighted_prior(model, facts$classes), levels = known_levels(model)))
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

# ---- What each kind of model predicts ----

# `pick` takes the predictions out of what predict() returns.
output <- function(..., pick = NULL) list(arguments = list(...), pick = pick)

regressor <- function(...) list(role = "numbers", outputs = list(value = output(...)))

# A larger risk means an earlier event.
survival_model <- function(...) list(role = "survival", outputs = list(risk = output(...)))

# `label` is given only where the model's answer need not be its likeliest class.
classifier <- function(classes, ...) {
  list(role = "classes", classes = as.character(classes), outputs = Filter(length, list(...)))
}

two_classes <- function(classes) {
  classifier(classes, probability = output(type = "response"), score = output(type = "link"))
}

describe_other <- function(model, classes) {
  family <- or_null(stats::family(model))
  if (inherits(family, "family")) return(describe_family(model, family$family))
  if (inherits(model, c("lme", "gls", "loess", "ppr"))) return(regressor())
  if (length(classes)) return(classifier(classes, probability = output()))
  response <- attr(model_terms(model), "dataClasses")[1]
  list(outputs = list(value = output()), needs_names = any(response %in% c("factor", "ordered", "character")))
}

describe_family <- function(model, family) {
  if (!grepl("^(quasi)?binomial$", family)) return(regressor(type = "response"))
  y <- training_response(model)
  coded <- if (is.null(y)) field(model, "y") else y
  is_share <- is.numeric(coded) && !all(coded %in% 0:1)
  if (is_share || NCOL(y) == 2) return(c(regressor(type = "response"), list(is_share = TRUE)))
  two_classes(if (is.logical(y)) c(FALSE, TRUE) else if (is.numeric(y)) 0:1 else if (nlevels(y) == 2) levels(y))
}

describe_gam <- function(model, arguments) {
  check_offset(model, in_formula = TRUE)
  family <- model$family$family
  shares <- output(type = "response")
  if (family == "multinom") return(classifier(0:model$family$nlp, probability = shares))
  if (startsWith(family, "Ordered Cat")) {
    return(classifier(seq_len(length(model$family$getTheta()) + 2), probability = shares))
  }
  # The events of this family are its weights, so the formula does not hold the whole response.
  if (family == "Cox PH") return(c(survival_model(type = "link"), list(response = NULL, formula_y = NULL)))
  describe_family(model, family)
}

describe_glmnet <- function(model, arguments) {
  path <- field(model, "glmnet.fit") %||% model
  if (length(arguments[["s"]] %||% if (inherits(model, "glmnet")) model$lambda else 1) != 1) {
    refuse("The glmnet model holds a path. Choose one lambda with s=, or use cv.glmnet.")
  }
  facts <- if (inherits(path, "coxnet")) {
    survival_model(type = "link")
  } else if (inherits(path, "multnet")) {
    classifier(path$classnames, probability = output(type = "response"))
  } else if (inherits(path, "lognet") || any(grepl("^(quasi)?binomial$", field(path, "family")$family))) {
    two_classes(field(path, "classnames"))
  } else {
    regressor(type = "response")
  }
  columns <- given_names(rownames(if (is.list(path$beta)) path$beta[[1]] else path$beta))
  offset <- arguments[["newoffset"]]
  if (isTRUE(path$offset) && !(is.character(offset) && length(columns))) {
    refuse(
      "The glmnet model has an offset, which must stay with its row. Fit it on named columns, add the ",
      "offset to the data, and give the name of its column as newoffset=."
    )
  }
  if (inherits(path, "mrelnet")) facts$response <- given_names(names(path$beta), "y")
  c(facts, list(columns = c(columns, offset), fixed = offset, takes_matrix = TRUE))
}

describe_svm <- function(model, arguments) {
  shares <- output(probability = TRUE, pick = function(predicted) attr(predicted, "probabilities"))
  # A positive decision value stands for the class that came first in the training rows.
  sign <- if (isTRUE(model$labels[1] > model$labels[2])) 1 else -1
  score <- output(decision.values = TRUE, pick = function(predicted) sign * attr(predicted, "decision.values"))
  facts <- if (model$type > 2) {
    regressor()
  } else if (model$type == 2) {
    classifier(c(FALSE, TRUE), label = output())
  } else {
    classifier(
      model$levels[sort(model$labels)],
      label = output(), probability = if (isTRUE(model$compprob)) shares, score = if (model$nclasses == 2) score
    )
  }
  c(facts, without_formula(model, colnames(model$SV)))
}

describe_forest <- function(model, arguments) {
  columns <- if (is.null(model_terms(model))) list(columns = given_names(rownames(model$importance)))
  if (model$type == "regression") return(c(regressor(), columns))
  cutoff <- arguments[["cutoff"]] %||% model$forest$cutoff
  if (!is.null(names(cutoff))) cutoff <- cutoff[model$classes]
  # R's own rule, but a tie goes to the first class and not to a random one.
  vote <- function(shares) {
    stats::setNames(model$classes[max.col(sweep(shares, 2, cutoff, "/"), "first")], rownames(shares))
  }
  outputs <- list(label = output(type = "prob", pick = vote), probability = output(type = "prob"))
  c(do.call(classifier, c(list(model$classes), outputs)), columns)
}

describe_ranger <- function(model, arguments) {
  forest <- model$forest
  classes <- if (is.null(forest$levels)) sort(forest$class.values) else forest$levels[sort(forest$class.values)]
  # Without a seed, each call would draw one from the session's stream.
  own <- function(pick = function(predicted) predicted$predictions) output(seed = 1, verbose = FALSE, pick = pick)
  shares <- function(predicted) {
    values <- predicted$predictions
    `colnames<-`(values, colnames(values) %||% forest$class.values)
  }
  facts <- switch(model$treetype,
    Classification = classifier(classes, label = own()),
    `Probability estimation` = classifier(classes, probability = own(shares)),
    Regression = list(role = "numbers", outputs = list(value = own())),
    Survival = list(role = "survival", outputs = list(risk = own(function(predicted) rowSums(rbind(predicted$chf)))))
  )
  # ranger keeps its formula only in its call.
  formula <- Find(function(each) is.call(each) && identical(each[[1]], quote(`~`)), as.list(model$call))
  home <- if (model$treetype == "Survival") asNamespace("survival") else globalenv()
  roles <- if (length(formula)) response_roles(formula[[2]], home)
  c(facts, roles, list(columns = forest$independent.variable.names))
}

describe_nnet <- function(model, arguments) {
  is_multinom <- inherits(model, "multinom")
  if (is_multinom) check_offset(model)
  classes <- field(model, "lev") %||% field(model, "lab")
  if (is.null(classes) && isTRUE(model$softmax)) classes <- colnames(model$fitted.values) %||% character()
  if (is.null(classes) && isTRUE(model$entropy) && NCOL(model$fitted.values) == 1) classes <- 0:1
  shares <- output(type = if (is_multinom) "probs" else "raw")
  c(if (is.null(classes)) regressor() else classifier(classes, probability = shares), without_formula(model))
}

describe_rpart <- function(model, arguments) {
  check_offset(model)
  switch(model$method,
    class = classifier(attr(model, "ylevels"), label = output(type = "class"), probability = output(type = "prob")),
    exp = survival_model(),
    poisson = c(regressor(), list(is_rate = TRUE)),
    regressor()
  )
}

describe_discriminant <- function(model, arguments) {
  shares <- output(pick = function(predicted) predicted$posterior)
  c(classifier(names(model$prior), probability = shares), without_formula(model, colnames(model$means)))
}

describe_coxph <- function(model, arguments) {
  if (length(attr(model$terms, "specials")$strata) && is.null(arguments[["reference"]])) {
    refuse(
      "The coxph model has strata, whose risks are on scales of their own. Evaluate one stratum at a time, or ",
      'compare the linear predictors of all rows; either way, say so with reference="sample".'
    )
  }
  survival_model(type = "lp")
}

describe_gbm <- function(model, arguments) {
  check_offset(model)
  facts <- switch(model$distribution$name,
    bernoulli = , adaboost = two_classes(0:1),
    huberized = classifier(0:1, score = output(type = "link")),
    multinomial = classifier(model$classes, probability = output(type = "response")),
    coxph = survival_model(type = "link"),
    regressor(type = "response")
  )
  # Without a number of trees, gbm works out the best one in every call.
  trees <- arguments[["n.trees"]] %||% if (model$train.fraction < 1 || length(model$cv.error)) {
    gbm::gbm.perf(model, plot.it = FALSE)
  }
  for (name in names(facts$outputs)) facts$outputs[[name]]$arguments$n.trees <- trees %||% model$n.trees
  c(facts, if (is.null(model_terms(model))) list(columns = given_names(model$var.names, "X")))
}

describe_xgboost <- function(model, arguments) {
  if (any(xgboost::getinfo(model, "feature_type") == "c")) {
    refuse(
      "This xgboost model knows its factors by their codes alone, so other levels would go unnoticed. As ",
      "model, pass a function that gives them the levels of the training rows and then predicts."
    )
  }
  objective <- xgboost::xgb.config(model)$learner$objective
  classes <- attr(model, "metadata")$y_levels
  numbered <- function() seq_len(as.integer(objective$softmax_multiclass_param$num_class)) - 1
  facts <- switch(objective$name,
    `binary:logistic` = classifier(classes %||% 0:1, probability = output()),
    `binary:logitraw` = classifier(classes %||% 0:1, score = output()),
    `binary:hinge` = classifier(classes %||% 0:1, label = output(pick = function(codes) (classes %||% 0:1)[codes + 1])),
    `multi:softprob` = classifier(classes %||% numbered(), probability = output()),
    `multi:softmax` = classifier(numbered(), label = output()),
    `survival:cox` = survival_model(),
    `survival:aft` = survival_model(pick = `-`),
    regressor()
  )
  c(facts, list(columns = stats::variable.names(model), takes_matrix = !inherits(model, "xgboost")))
}

describe_nls <- function(model, arguments) {
  formula <- stats::formula(model)
  roles <- if (length(all.vars(formula[[2]]))) response_roles(formula[[2]], environment(formula))
  c(regressor(), roles, list(columns = names(model$dataClasses)))
}

KINDS <- list(
  gam = describe_gam, glmnet = describe_glmnet, cv.glmnet = describe_glmnet, svm = describe_svm,
  randomForest = describe_forest, ranger = describe_ranger, nnet = describe_nnet, rpart = describe_rpart,
  lda = describe_discriminant, qda = describe_discriminant, coxph = describe_coxph, gbm = describe_gbm,
  xgb.Booster = describe_xgboost, nls = describe_nls,
  survreg = function(model, arguments) {
    check_offset(model)
    survival_model(type = "lp", pick = `-`)
  },
  polr = function(model, arguments) {
    check_offset(model)
    classifier(model$lev, probability = output(type = "probs"))
  },
  naiveBayes = function(model, arguments) {
    c(classifier(model$levels, probability = output(type = "raw")), list(columns = names(model$tables)))
  },
  merMod = function(model, arguments) {
    check_offset(model, in_formula = TRUE)
    describe_family(model, stats::family(model)$family)
  }
)

without_formula <- function(model, columns = NULL) {
  if (is.null(model_terms(model))) list(columns = given_names(columns), takes_matrix = TRUE)
}

# Packages number the columns of a matrix that has no names.
given_names <- function(names, prefix = "[VX]?") {
  if (!identical(sub(paste0("^", prefix), "", names), as.character(seq_along(names)))) names
}

# Several predict methods leave out the offset, unless perhaps it is `in_formula`.
check_offset <- function(model, in_formula = FALSE) {
  if (length(model_call(model)[["offset"]]) || (!in_formula && length(attr(model_terms(model), "offset")))) {
    refuse(
      "predict() leaves out the offset of this ", class(model)[1], ". ",
      if (in_formula) "Refit it with offset() in its formula." else "As model, pass a function that adds it."
    )
  }
}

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

# ---- Its predictions ----

# Returns a matrix with a row for each row of `data`. Labels come as positions among the classes.
predict_model <- function(model, facts, data, wanted) {
  chosen <- facts$outputs[[wanted]]
  arguments <- c(facts$arguments, chosen$arguments[setdiff(names(chosen$arguments), names(facts$arguments))])
  if (is.character(offset <- arguments[["newoffset"]])) {
    arguments$newoffset <- as.matrix(data[, offset])
    data <- data[, setdiff(colnames(data), offset), drop = FALSE]
  }
  rows <- if (is.function(model)) data else as_trained(data, facts)
  # Passing the rows by name keeps them out of the text of any warning or error.
  call_model <- function(...) if (is.function(model)) model(rows, ...) else stats::predict(model, rows, ...)
  predicted <- as_rows((chosen$pick %||% identity)(do.call(call_model, arguments)), nrow(data))
  if (wanted == "label") return(matrix(match(as.character(predicted), facts$classes)))
  if (wanted == "probability") return(as_shares(predicted, facts$classes))
  if (isTRUE(facts$needs_names) && is.numeric(predicted) && (ncol(predicted) == 1 || is.null(colnames(predicted)))) {
    refuse(
      "This ", class(model)[1], " returns numbers, and does not say which classes they are for. List the classes ",
      "of its probabilities in classes=; of two, a single probability is that of the second."
    )
  }
  predicted
}

as_trained <- function(data, facts) {
  if (is.matrix(data) && length(facts$formula_y) && !isTRUE(facts$takes_matrix)) data <- as.data.frame(data)
  if (is.data.frame(data)) {
    for (name in intersect(names(facts$levels), names(data))) {
      data[[name]] <- with_levels(data[[name]], facts$levels[[name]], name)
    }
    for (name in intersect(names(facts$times), names(data))) data[[name]] <- as_time(data[[name]], facts$times[[name]])
    if (isTRUE(facts$takes_matrix)) data <- as.matrix(data)
    if (is.character(data)) refuse("The model was fitted on a matrix of numbers. Encode the other columns as then.")
  }
  if (is.matrix(data)) rownames(data) <- seq_len(nrow(data))
  data
}

# A factor gets the levels that the model knows, whatever their order or presence in the new rows.
with_levels <- function(column, known, name) {
  if (identical(levels(column), levels(known))) return(column)
  if (length(new <- setdiff(as.character(unique(column)), c(levels(known), NA)))) {
    refuse("The column ", name, " holds ", new[1], ", which is not among the model's levels.")
  }
  factor(as.character(column), levels(known), exclude = NULL, ordered = is.ordered(known) || is.ordered(column))
}

# A model sees only the number in a date, which counts days, or in a date-time, which counts seconds.
as_time <- function(column, known) {
  if (inherits(known, "difftime")) return(if (inherits(column, "difftime")) `units<-`(column, units(known)) else column)
  if (is.numeric(column) || (inherits(known, "Date") && inherits(column, "Date"))) return(column)
  zone <- attr(known, "tzone")[1] %||% ""
  if (inherits(known, "POSIXct") && inherits(column, "POSIXct")) return(`attr<-`(column, "tzone", zone))
  distinct <- unique(column)
  text <- if (is.factor(distinct)) as.character(distinct) else replace(format(distinct), is.na(distinct), NA)
  read <- if (inherits(known, "Date")) as.Date(text, "%Y-%m-%d") else as.POSIXct(text, zone)
  if (anyNA(read[!is.na(text)])) refuse(quoted(text[is.na(read) & !is.na(text)][1]), " is no date such as 2021-03-31.")
  read[match(column, distinct)]
}

as_rows <- function(predicted, n) {
  if (is.list(predicted) && !is.data.frame(predicted)) {
    predicted <- predicted[["posterior"]] %||% predicted[["predictions"]] %||%
      refuse("predict() returns a list. Pass the arguments, or a function, that make it a vector or a matrix.")
  }
  if (length(dim(predicted)) == 3) predicted <- matrix(predicted, nrow(predicted), dimnames = dimnames(predicted)[1:2])
  rows <- as.matrix(predicted)
  if (n == 1 && is.null(dim(predicted))) rows <- t(rows)
  # Some methods leave out the rows that hold NA.
  if (nrow(rows) < n && !is.null(rownames(rows))) rows[match(seq_len(n), rownames(rows)), , drop = FALSE] else rows
}

as_shares <- function(shares, classes) {
  if (!is.numeric(shares) || any(abs(shares - 0.5) > 0.5 + 1e-6, na.rm = TRUE)) {
    refuse("predict() returns no probabilities. Pass the type= that gives them, or leave classes= out.")
  }
  if (ncol(shares) == 1) return(cbind(1 - shares, shares))
  if (all(classes %in% colnames(shares))) shares[, match(classes, colnames(shares)), drop = FALSE] else shares
}
