# The outputs of the tests' reference files. `run(...)` evaluates a file's own call among its inputs.

runner <- function(call, scope) {
  function(which = TRUE) eval(parse(text = call)[which], scope)
}

record_cases <- function(recorder, packages, inputs, cases) with_packages(unlist(packages), {
  # One scope for the file, since later calls use the results of earlier ones.
  scope <- list2env(inputs, parent = parent.env(globalenv()))
  lapply(cases, function(case) {
    seed_default(1)
    get(recorder)(runner(case$call, scope), scope, case$args)
  })
})

record_file <- function(recorder, packages, inputs, call) with_packages(unlist(packages), {
  scope <- list2env(inputs, parent = parent.env(globalenv()))
  seed_default(1)
  get(recorder)(runner(call, scope), scope)
})

record_parafac <- function(run, scope, args) {
  fit <- run()
  kept <- c("A", "B", "C", "D", "Phi", "SSE", "Rsq", "GCV", "edf", "iter", "cflag")
  c(unclass(fit)[intersect(kept, names(fit))], corcondia = multiway::corcondia(scope$X, fit))
}

record_cmls <- function(run, scope, args) {
  B <- run()
  list(B = B, df = attr(B, "df"), SSE = sum((scope$Y - scope$X %*% B)^2))
}

record_corcondia <- function(run, scope, args) {
  scope$fit <- structure(args, class = "parafac")
  list(nfac = run(1), core = run(2))
}

record_cpm <- function(run, scope, args) {
  list2env(list(fbeta = NULL, prior = NULL), scope)
  list2env(lapply(args, as.numeric), scope)
  result <- run()
  list(cm = unclass(as.matrix(result$cm)), measures = as.list(result$class.eval))
}

record_pca <- function(run, scope, args) {
  scope$y <- factor(scope$y)
  test <- run()[[1]]
  fit <- scope$fit
  list(
    center = unlist(fit$pcacenter), loadings = unclass(fit$Aweights[[1]]),
    train_features = fit$train.weights[[1]], test_features = test
  )
}

record_glmnet <- function(run, scope, args) {
  fit <- run()
  list(
    lambda = fit$lambda, coef = lapply(fit$lambda, plr_coefficients, fit = fit),
    dev_ratio = fit$glmnet.fit$dev.ratio, cvm = fit$cvm, cvsd = fit$cvsd, lambda_min = fit$lambda.min,
    index_min = fit$index[1] - 1,
    prob_new = drop(stats::predict(fit, scope$Xnew, s = "lambda.min", type = "response"))
  )
}

record_svm <- function(run, scope, args) {
  levels <- as.character(seq_along(args$class_weights) - 1)
  scope$class_weights <- stats::setNames(args$class_weights, levels)
  labels <- run()
  fit <- scope$fit
  decision <- attr(labels, "decision.values")
  list(
    labels = as.integer(labels) - 1, pairs = lapply(strsplit(colnames(decision), "/"), as.integer),
    decision = decision, support = sort(fit$index) - 1, platt_A = fit$probA, platt_B = fit$probB,
    prob = attr(stats::predict(fit, scope$Xnew, probability = TRUE), "probabilities")[, levels]
  )
}

record_rda <- function(run, scope, args) {
  posterior <- run()
  list(posterior = posterior, labels = max.col(posterior, "first") - 1)
}

record_workflow <- function(run, scope, args) {
  if (!is.null(args$nshuffles)) return(record_shuffles(run, scope$out, args))
  out <- run()
  cpfa_record(out, args, function(model, train) {
    # cpfa keeps neither its component fits nor its CV errors, so the same calls are made again.
    x <- if (is.list(out$X)) out$X[train$ids] else out$X[, , train$ids]
    settings <- args[intersect(c("const", "nstart", "ctol", "maxit"), names(args))]
    fit <- do.call(getExportedValue("multiway", out$model), c(list(x, model$nfac, verbose = FALSE), settings))
    model$PLR <- c(model$PLR, plr_errors(train, args))
    model$RDA <- c(model$RDA, rda_errors(train, args))
    scaling <- list(feature_center = colMeans(fit$C), feature_scale = apply(fit$C, 2, stats::sd))
    c(model, unclass(fit)[c("C", "SSE", "Rsq", "cflag")], scaling)
  })
}

plr_errors <- function(train, options) {
  by_alpha <- lapply(plr_paths(train, options), function(path) list(
    alpha = path$alpha, cv_error = path$cv_error, lambda_min = path$fit$lambda.min,
    index_min = path$fit$index[1] - 1, path_length = length(path$fit$lambda)
  ))
  list(cv_error = min(sapply(by_alpha, `[[`, "cv_error")), cv_by_alpha = by_alpha)
}

rda_errors <- function(train, options) {
  grid <- expand.grid(alpha = options$parameters$rda.alpha, delta = options$parameters$delta)
  y <- as.integer(train$y) - 1
  fold_error <- function(fold, alpha, delta) {
    out <- train$folds == fold
    x <- t(train$features[!out, ])
    fit <- rda::rda(x, y[!out], prior = proportions(rep(1, max(y) + 1)), alpha = alpha, delta = delta)
    posterior <- stats::predict(fit, x = x, y = y[!out], xnew = t(train$features[out, ]), type = "posterior")
    mean(max.col(posterior, "first") - 1 != y[out])
  }
  point_error <- function(...) mean(sapply(seq_len(max(train$folds)), fold_error, ...))
  grid$cv_error <- mapply(point_error, grid$alpha, grid$delta)
  list(cv_error = min(grid$cv_error), cv_grid = as.list(grid))
}

record_shuffles <- function(run, out, args) {
  table <- importance_table(run())
  # Seeded again, the stream gives the permutations that the table came from.
  run(1)
  draws <- list()
  for (i in seq_along(out$testIDs)) for (m in seq_along(out$nfac)) {
    if (!out$nfac[m] %in% table$nfac || !is_kept(out$tccb[[m]], i, args)) next
    for (feature in seq_len(out$nfac[m])) {
      permutations <- t(replicate(args$nshuffles, sample(length(out$testIDs[[i]])))) - 1
      draw <- list(replication = i - 1, nfac = out$nfac[m], feature = feature - 1, permutations = permutations)
      draws <- c(draws, list(draw))
    }
  }
  list(draws = draws, table = table)
}

is_kept <- function(tccb, i, args) {
  if (!isTRUE(args[["safealign"]]) || !i %in% tccb[, 1]) return(TRUE)
  statistic <- switch(args$safealign.stat, min = min, mean = mean, median = stats::median)
  statistic(tccb[tccb[, 1] == i, -1]) > args$safealign.threshold
}

# R returns its measures as padded text, in one table or in one for each response.
evaluation_record <- function(tables, responses, convert) {
  if (is.data.frame(tables)) tables <- list(tables)
  stats::setNames(lapply(tables, function(table) {
    measures <- sub(".", "_", rownames(table), fixed = TRUE)
    lapply(table, function(column) stats::setNames(as.list(convert(column)), measures))
  }), responses)
}

evaluations <- function(model, scope) {
  evaluate <- function(...) SCE::evaluate(model, Testing_data = scope$test, Training_data = scope$train, ...)
  list(
    evaluate = evaluation_record(evaluate(digits = 17), scope$y_names, as.numeric),
    evaluate_text = evaluation_record(evaluate(), scope$y_names, as.character)
  )
}

record_sca <- function(run, scope) {
  model <- run()
  c(sca_record(model, scope$train, scope$test), if (length(scope$y_names) == 1) evaluations(model, scope))
}

record_sce <- function(run, scope) {
  model <- run()
  c(next_runif = stats::runif(1), sce_record(model, scope$train, scope$test), evaluations(model, scope))
}

record_rfe <- function(run, scope) {
  result <- run()
  list(next_runif = stats::runif(1), rounds = lapply(seq_along(result$performances), function(i) {
    text <- evaluation_record(result$performances[[i]], scope$y_names, as.character)
    list(
      predictors = strsplit(result$summary$predictors[i], ", *")[[1]], evaluate_text = text,
      validation_r2 = as.numeric(text[[1]]$Validation$R2), testing_r2 = as.numeric(text[[1]]$Testing$R2),
      importance_weighted = importance_record(result$importance_scores[[i]])
    )
  }))
}

record_rng <- function(run, scope) {
  list(streams = lapply(scope$streams, function(stream) {
    seed_default(stream$seed)
    stream$state_head <- get(".Random.seed", globalenv())[3:6] %% 2^32
    stream$draws <- lapply(stream$draws, function(draw) {
      draw$values <- runner(draw$call, scope)() - (draw$fn == "sample")
      draw
    })
    stream
  }))
}
