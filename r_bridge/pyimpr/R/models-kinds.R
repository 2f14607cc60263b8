# What each package's models predict, for describe_model() in models.R.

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
  # Without these two arguments there was a formula, passed in a variable.
  if (!length(formula) && !any(c("y", "dependent.variable.name") %in% names(model$call)) && model$treetype == "Regression") {
    passed <- model$call[["formula"]] %||% model$call[[2]]
    formula <- if (is.name(passed)) get0(as.character(passed), globalenv()) else passed
    formula <- if (inherits(formula, "formula") || is.character(formula)) stats::as.formula(formula)
    if (!length(formula) || !all(model$dependent.variable.name %in% all.vars(formula[[2]]))) {
      refuse(
        "This ranger does not keep its formula, which may have transformed the response. Pass ",
        "function(rows) predict(model, rows)$predictions as the model, and y on the model's scale."
      )
    }
  }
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
