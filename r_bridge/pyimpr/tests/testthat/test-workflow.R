needs_python()
data <- multiway_data()
labels <- as.character(data$y)
python_fit <- "pyimp.cpfa(X, y, sample_axis=-1, nfac=2, method=%s, nfolds=3, nstart=2, nrep=2, positive='ill'%s)"

test_that("all six methods, and their importance, equal the same call from Python", {
  grids <- list(
    alpha = 1, gamma = 0.1, cost = c(1, 2), ntree = 20, nodesize = 1, size = 1, decay = 1, rda.alpha = 0.5,
    eta = 0.3, max.depth = 2, subsample = 0.9, nrounds = 10
  )
  fit <- quick_cpfa(data$X, data$y, method = c("PLR", "SVM", "RF", "NN", "RDA", "GBM"), parameters = grids)
  call <- sprintf(python_fit, "['PLR', 'SVM', 'RF', 'NN', 'RDA', 'GBM']", ", parameters=grids")
  wanted <- function(code) in_python(sprintf(code, call), X = data$X, y = labels, grids = grids, seed = drawn_seed(3))
  expect_equal(c(t(fit$measures[-(1:3)])), wanted("%s.measures.iloc[:, 3:]"), tolerance = 0)
  importance <- withr::with_seed(3, pyimp_pficpfa(fit, type = "conditional", parallel = 2))
  expect_equal(
    summary(importance)$p_adjusted, wanted("pyimp.pficpfa(%s, type='conditional', random_state=seed).test().p_adjusted")
  )
})

test_that("constraints and preprocessing reach the modes that they name", {
  x <- data$X
  dimnames(x) <- list(gene = NULL, time = NULL, NULL)
  steps <- list(pyimp_center(), pyimp_scale("time"), pyimp_screen("gene", keep = 5))
  fit <- quick_cpfa(x, data$y, const = c(time = "orthog"), preprocess = steps)
  call <- sprintf(python_fit, "'RDA'", paste(
    ", const={'B': 'orthog'}, preprocess=[pyimp.Center(), pyimp.Scale('B'), pyimp.Screen('A', keep=5)]"
  ))
  expect_equal(pyimp_weights(fit)$weight, in_python(paste0(call, ".weights().weight"), X = x, y = labels))
  in_order <- quick_cpfa(x, data$y, const = c("uncons", "orthog", "uncons"), preprocess = steps)
  expect_identical(pyimp_weights(in_order), pyimp_weights(fit))
  expect_s3_class(quick_cpfa(abs(x), data$y, nfac = 1, preprocess = pyimp_log_ratio("gene")), "pyimp_cpfa")
})

test_that("multiway's settings of one mode apply, with peaks counted from 1", {
  weights <- function(...) {
    table <- pyimp_weights(suppressWarnings(quick_cpfa(data$X, data$y, nfac = 1, ...)))
    table$weight[table$mode == "B" & table$replication == 1]
  }
  expect_equal(abs(cor(weights(Bfixed = matrix(1:5)), 1:5)), 1)
  expect_identical(weights(Bstruc = matrix(c(TRUE, FALSE, TRUE, TRUE, TRUE)))[2], 0)
  expect_identical(which.max(weights(const = c(B = "uninon"), Bmodes = matrix(c(5, 5)))), 5L)
  expect_error(weights(const = c(B = "uninon"), Bmodes = matrix(c(1, 6))), "Bmodes must hold whole numbers from 1 to 5")
  line <- weights(const = c(B = "smooth"), control = list(df = c(NA, 2, NA), degree = c(NA, 1, NA)))
  expect_equal(diff(line, differences = 2), rep(0, 3))
})

test_that("a long table in any row order equals the array", {
  long <- expand.grid(gene = 1:6, time = 1:5, id = sprintf("s%02d", 1:60), stringsAsFactors = FALSE)
  long <- cbind(long, `the value` = c(data$X), y = rep(data$y, each = 30), age = rep(sin(1:60), each = 30))
  x <- pyimp_long_table(long[order(long$`the value`), ], "id", c("gene", "time"), "the value")
  fit <- quick_cpfa(x, "y", z = "age")
  expect_equal(fit$measures, quick_cpfa(data$X, data$y, z = sin(1:60))$measures)
  expect_identical(fit$predictions$name, sprintf("s%02d", fit$predictions$sample))
  tuned <- quick_tune(x, "y", z = "age")
  expect_equal(unname(predict(tuned, x, type = "prob")[[1]]), predict(tuned, data$X, sin(1:60), type = "prob")[[1]])
  expect_error(quick_cpfa(x, data$y), "must be the names of its columns")
})

test_that("groups stay together and given folds are used", {
  groups <- rep(1:20, 3)
  fit <- quick_cpfa(data$X, data$y, groups = groups)
  expect_length(intersect(groups[fit$trainIDs[[1]]], groups[fit$testIDs[[1]]]), 0)
  folds <- rep(1:2, 24)
  call <- sprintf(python_fit, "'RDA'", ", foldid=[f, f]")
  expect_equal(
    quick_cpfa(data$X, data$y, foldid = list(folds, folds))$tuning$cv_error,
    in_python(paste0(call, ".tuning.cv_error"), X = data$X, y = labels, f = folds)
  )
})

test_that("predictions equal Python's, for the second level and past a threshold", {
  tuned <- quick_tune(data$X, data$y, method = c("PLR", "RDA"))
  ill <- predict(tuned, data$X, type = "prob")$fac.2rda
  call <- "pyimp.tunecpfa(X, y, sample_axis=-1, nfac=2, method=['PLR', 'RDA'], nfolds=3, nstart=2, random_state=seed)"
  expect_equal(ill, in_python(paste0(call, ".predict_proba(X, method='RDA')[:, 0]"), X = data$X, y = labels, seed = drawn_seed(1)))
  expect_identical(predict(tuned)$fac.2rda, factor(ifelse(ill > 0.5, "ill", "well"), c("well", "ill")))
  expect_identical(predict(tuned, method = "rda", threshold = 0.8)[[1]] == "ill", ill > 0.8)
  expect_equal(predict(tuned, data$X[, , 4], type = "prob")$fac.2rda, ill[4])
  expect_identical(dim(predict(tuned, type = "classify.weights")[["2-component(s)"]]), c(60L, 2L))
  three <- multiway_data(3)
  expect_identical(colnames(predict(quick_tune(three$X, three$y), type = "prob")[[1]]), levels(three$y))
})

test_that("new samples are matched by the names of their modes, levels and covariates", {
  x <- data$X
  dimnames(x) <- list(gene = odd_names, time = letters[1:5], id = NULL)
  z <- data.frame(u = sin(1:60), v = cos(1:60))
  tuned <- quick_tune(x, data$y, z = z)
  wanted <- predict(tuned, type = "prob")
  expect_equal(predict(tuned, aperm(x[6:1, , ], 3:1), z[2:1], type = "prob"), wanted)
  expect_equal(predict(tuned, lapply(1:60, function(i) x[(1:6 + i) %% 6 + 1, 5:1, i]), z, type = "prob"), wanted)
  expect_error(predict(tuned, x[-1, , ], z), "newdata .* lacks the level\\(s\\) \\['a b'\\]")
  expect_error(predict(tuned, x), "newdata.z has 0 column")
})

test_that("the slices of a list are matched by their names", {
  slices <- lapply(1:60, function(i) `dimnames<-`(data$X[, , i], list(odd_names, letters[1:5])))
  turned <- replace(slices, 2, list(slices[[2]][6:1, 5:1]))
  expect_identical(pyimp_weights(quick_cpfa(turned, data$y)), pyimp_weights(quick_cpfa(slices, data$y)))
})

test_that("PCA takes samples in rows, or in columns", {
  flat <- t(matrix(data$X, 30))
  fit <- quick_cpfa(as.data.frame(flat), data$y, model = "pca")
  expect_equal(quick_cpfa(t(flat), data$y, model = "pca", cmode = 2)$measures, fit$measures)
  expect_equal(quick_cpfa(data$X, data$y, model = "pca")$measures, fit$measures)
  tuned <- quick_tune(iris[1:4], iris$Species, model = "pca")
  expect_identical(predict(tuned, iris[5:1]), predict(tuned))
})

test_that("simulated data are in R's layout and follow set.seed", {
  expect_identical(multiway_data(), data)
  expect_equal(data$X[, , 9] - data$Emat[, , 9], data$Amat %*% diag(data$Cmat[9, ]) %*% t(data$Bmat))
  noise <- array(1:240, c(2, 3, 2, 20))
  expect_equal(pyimp_simcpfa(dim(noise), Emat = noise, smethod = "eigende")$Emat, noise)
  expect_identical(dim(pyimp_simcpfa(c(30, 4), "pca", smethod = "eigende")$X), c(30L, 4L))
})

test_that("cpm counts by hand", {
  truth <- factor(c("b", "b", "a", "a"), c("b", "a"))
  scores <- pyimp_cpm(truth, c("b", "a", "a", "a"))
  expect_identical(c(scores$cm), c(1L, 0L, 1L, 2L))
  expect_equal(unlist(scores$class.eval[c("acc", "tpr", "fpr")]), c(acc = 0.75, tpr = 1, fpr = 0.5))
  expect_identical(pyimp_cpm(c(1, 1), c(1, 0))$class.eval[c("tpr", "fpr")], data.frame(tpr = 0.5, fpr = NA_real_))
})

test_that("every result prints, summarises and draws on the current device", {
  fit <- quick_cpfa(data$X, data$y, nfac = 1:2, method = c("RDA", "SCE"))
  for (result in list(fit, pyimp_pficpfa(fit), pyimp_importance(fit), quick_tune(data$X, data$y))) {
    expect_output(print(result), "nfac")
    expect_s3_class(summary(result), "data.frame", exact = TRUE)
    expect_s3_class(as.data.frame(result), "data.frame", exact = TRUE)
    expect_drawn(plot(result))
  }
  expect_drawn(expect_identical(pyimp_diagnostics(fit, plot = TRUE)$nfac, 1:2))
  expect_drawn(weights <- pyimp_plotcpfa(fit, x = data$X, nfac = 2, scale.remode = "A", newscales = 3, scale.abmode = "C"))
  expect_equal(sqrt(colMeans(weights$Aweights^2)), c(3, 3))
})
