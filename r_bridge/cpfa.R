# Runs of cpfa, in the layout of the recorded workflows: indices from 0, components before alignment.

TUNED <- list(
  PLR = c(alpha = "alpha", lambda = "lambda"),
  SVM = c(gamma = "gamma", cost = "cost"),
  RF = c(ntree = "ntree", nodesize = "nodesize"),
  NN = c(size = "size", decay = "decay"),
  RDA = c(alpha = "rda.alpha", delta = "delta"),
  GBM = c(eta = "eta", max_depth = "max.depth", subsample = "subsample", nrounds = "nrounds")
)

run_cpfa <- function(X, y, z, options, importance, seed) with_packages("cpfa", {
  fixed <- list(x = X, y = factor(y), z = z, type.out = "measures", verbose = FALSE)
  seed_default(1)
  elapsed <- seconds({
    out <- do.call(cpfa::cpfa, c(fixed, options))
    seed_default(seed)
    table <- if (!is.null(importance)) do.call(cpfa::pficpfa, c(list(out), importance))
  })
  record <- cpfa_record(out, options, function(model, train) {
    if (!is.null(model[["PLR"]]) && options$nfolds > 2) model$PLR$converged <- converged_plr(train, options)
    model
  })
  c(record, list(importance = importance_table(table), seconds = elapsed))
})

importance_table <- function(table) {
  if (is.null(table)) return(NULL)
  table$feature <- table$feature - 1L
  lapply(table, vec)
}

# `extend(model, train)` may add to each model's record. It is called where cpfa drew that model's starts.
cpfa_record <- function(out, options, extend) {
  aligned <- which(out$nfac > 1 & isTRUE(out$aligned))
  list(
    replications = lapply(seq_along(out$trainIDs), replication_record, out, options, extend),
    alignment = lapply(aligned, function(m) list(
      nfac = out$nfac[m],
      target = out$targetmod[m] - 1L,
      replications = vec(as.integer(out$changeorders[[m]][, 1] - 1)),
      changeorders = out$changeorders[[m]][, -1, drop = FALSE] - 1,
      tccb = out$tccb[[m]][, -1, drop = FALSE]
    ))
  )
}

replication_record <- function(i, out, options, extend) {
  ids <- out$trainIDs[[i]]
  y <- as.integer(out$y)[ids]
  # cpfa does not return its folds or class weights, so they are made again here. The tuning depends on both.
  seed_default(options$seeds[i])
  sample(length(out$y), length(ids))
  folds <- options$foldid[[i]] %||% sample(rep_len(seq_len(options$nfolds), length(ids)))
  shares <- options[["prior"]] %||% (tabulate(y) / length(y))
  weights <- mean(shares[y]) / shares
  train <- list(ids = ids, y = out$y[ids], folds = folds, weights = weights[y], family = out$family)
  list(
    seed = options$seeds[i], train_ids = vec(ids - 1L), test_ids = vec(out$testIDs[[i]] - 1L),
    fold_ids = vec(folds - 1L), class_weights = weights,
    models = lapply(seq_along(out$nfac), function(m) {
      model <- model_record(out, i, m, train)
      extend(model, c(train, list(features = model$train_features, test = model$test_features)))
    })
  )
}

model_record <- function(out, i, m, train) {
  nfac <- out$nfac[m]
  changes <- out$changeorders[[m]]
  back <- if (i %in% changes[, 1]) order(changes[changes[, 1] == i, -1]) else seq_len(nfac)
  unaligned <- function(x) if (!is.null(x)) unname(x[, c(back, seq_len(ncol(x))[-seq_len(nfac)]), drop = FALSE])
  part <- function(name) if (length(out$train.weights[[name]]) >= i) out$train.weights[[name]][[i]][m][[1]]
  model <- list(
    nfac = nfac,
    A = if (out$model != "parafac2") unaligned(part("Atrain.weights")),
    B = unaligned(part("Btrain.weights")),
    C = unaligned(part("Ctrain.weights")),
    Phi = if (out$model == "parafac2") as.matrix(part("Phitrain"))[back, back, drop = FALSE],
    train_features = unaligned(part("Classtrain.weights")),
    test_features = unaligned(out$predweights[[i]][[m]]),
    test_features_aligned = out$predweights[[i]][[m]]
  )
  for (method in out$method) {
    fit <- out$opt.model[[i]][[m]][[match(method, names(TUNED))]]
    tuned <- lapply(TUNED[[method]], function(name) out$opt.tune[[i]][m, name])
    prob <- probabilities(method, fit, model$test_features, model$train_features, train$y, tuned$lambda)
    labels <- max.col(prob, "first") - 1L
    level <- seq_len(nlevels(out$y)) - 1L
    truth <- as.integer(out$y)[out$testIDs[[i]]] - 1L
    model[[method]] <- c(tuned, list(
      test_prob = prob, test_pred = vec(labels),
      measures = as.list(out$measure[paste0("fac.", nfac, tolower(method)), , i]),
      stored_measures = as.list(cpfa::cpm(truth, labels, level = level)$class.eval)
    ))
    if (method == "PLR") model$PLR$coef <- plr_coefficients(fit, tuned$lambda)
  }
  Filter(Negate(is.null), model)
}

# glmnet needs two columns.
padded <- function(x) if (ncol(x) == 1) cbind(x, 0) else x

plr_coefficients <- function(fit, lambda) {
  coefficients <- stats::coef(fit, s = lambda)
  if (is.list(coefficients)) t(sapply(coefficients, as.numeric)) else as.numeric(coefficients)
}

probabilities <- function(method, fit, x, train, y, lambda) {
  predict <- stats::predict
  # Some of these draw to break ties, which must not move the stream that the starts come from.
  state <- get(".Random.seed", globalenv())
  on.exit(assign(".Random.seed", state, globalenv()))
  prob <- switch(method,
    PLR = predict(fit, padded(x), s = lambda, type = "response"),
    SVM = attr(predict(fit, x, probability = TRUE), "probabilities")[, levels(y)],
    RF = predict(fit, x, type = "prob"),
    NN = if (nlevels(y) == 2) predict(fit, x)[, 2] else proportions(predict(fit, x), 1),
    RDA = predict(fit, x = t(train), y = as.integer(y) - 1, xnew = t(x), type = "posterior"),
    GBM = predict(fit, xgboost::xgb.DMatrix(x))
  )
  prob <- matrix(prob, nrow(x))
  if (ncol(prob) == 1) cbind(1 - prob, prob) else prob
}

plr_paths <- function(train, options, precision = list(maxit = 1e6)) {
  # glmnet 5 moved these settings into one list.
  if (utils::packageVersion("glmnet") >= "5.0") precision <- list(control = precision)
  lapply(sort(options$parameters[["alpha"]] %||% seq(0, 1, 0.2)), function(alpha) {
    fit <- do.call(glmnet::cv.glmnet, c(precision, list(
      x = padded(train$features), y = train$y, family = train$family, weights = train$weights,
      foldid = train$folds, alpha = alpha, lambda = options$parameters[["lambda"]], type.measure = "class",
      standardize = FALSE
    )))
    list(alpha = alpha, fit = fit, cv_error = min(fit$cvm))
  })
}

# What PLR gives in R when glmnet does not stop early.
converged_plr <- function(train, options) {
  paths <- plr_paths(train, options, list(maxit = 1e7, thresh = 1e-14))
  best <- paths[[which.min(sapply(paths, `[[`, "cv_error"))]]
  prob <- probabilities("PLR", best$fit, train$test, train$features, train$y, best$fit$lambda.min)
  list(alpha = best$alpha, lambda = best$fit$lambda.min, test_prob = prob)
}
