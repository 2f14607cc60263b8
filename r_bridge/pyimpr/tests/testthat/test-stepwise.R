needs_python()
table <- table_data()
predictors <- letters[1:5]

test_that("an ensemble equals the same call from Python", {
  model <- withr::with_seed(4, pyimp_SCE(table, predictors, "y", mfeature = 3, Nmin = 4, Ntree = 12))
  call <- "pyimp.SCE(n_estimators=12, max_features=3, min_samples=4, random_state=seed).fit(pd.DataFrame(X, columns=list('abcde')), y)"
  wanted <- function(code) in_python(sprintf(code, call), X = as.matrix(table[predictors]), y = table$y, seed = drawn_seed(4))
  predicted <- predict(model, rev(table))
  expect_identical(predicted$Testing$y, wanted("%s.predict(X)"))
  expect_equal(predicted$Validation$y, wanted("%s.oob_prediction_"))
  expect_identical(as.data.frame(pyimp_importance(model))$importance, wanted("%s.feature_importances_"))
  expect_identical(pyimp_evaluate(model, table)$nse, wanted("pyimp.goodness_of_fit(%s, X, y).measures.nse"))
})

test_that("set.seed repeats a fit on any number of threads, and the stream moves on", {
  fit <- function(...) pyimp_SCE(table, predictors, "y", Ntree = 8, ...)
  expect_identical(withr::with_seed(1, fit(parallel = FALSE)$trees), withr::with_seed(1, fit(parallel = 2)$trees))
  for (compatible in c(FALSE, TRUE)) {
    expect_false(identical(fit(r_compatible = compatible)$trees, fit(r_compatible = compatible)$trees))
  }
})

test_that("nodes count from 1 and lead to the prediction", {
  tree <- pyimp_SCA(table, predictors, "y")
  nodes <- pyimp_nodes(tree)
  at <- 1
  while (nodes$kind[at] != "leaf") {
    goes_left <- nodes$kind[at] == "merge" || table[1, nodes$feature[at]] <= nodes$threshold[at]
    at <- nodes[at, if (goes_left) "left" else "right"]
  }
  expect_equal(predict(tree, table[1, ]), data.frame(y = nodes$`mean y`[at]))
  expect_identical(nodes$left[at], NA_integer_)
  expect_error(pyimp_nodes(tree, 0), "from 1 to 1")
})

test_that("odd column names stay data", {
  odd <- setNames(table[1:6], odd_names)
  model <- pyimp_SCE(odd, odd_names[1:4], odd_names[5:6], Ntree = 5)
  expect_identical(pyimp_importance(model)$importance$name, odd_names[1:4])
  expect_named(predict(model, odd)$Testing, odd_names[5:6])
  expect_drawn(plot(model, tree = 5))
})

test_that("a classifier answers in the order of the levels", {
  model <- pyimp_SCE_classifier(table, predictors, "class", Ntree = 10, class_weight = c(1, 2))
  shares <- predict(model, table, type = "prob")
  expect_identical(colnames(shares), c("low", "high"))
  expect_identical(predict(model, table), factor(colnames(shares)[max.col(shares)], c("low", "high")))
  expect_gt(mean(predict(model, table) == table$class), 0.7)
})

test_that("unusable columns are named", {
  expect_error(pyimp_SCA(table, c("a", "class"), "y"), "Column 'class' of Training_data must hold numbers; got factor")
  expect_error(pyimp_SCA(table, c("a", "z"), "y"), "Training_data lacks the column\\(s\\) 'z'")
  expect_error(pyimp_SCA(table, c("a", "y"), "y"), "both a predictor and a response")
})

test_that("any predictions can be evaluated", {
  scores <- pyimp_evaluate(c(-3, -2, -1, 1, 2, NA), c(-1, -2, -3, 1, 2, 5))
  expect_identical(scores[c("n", "mae", "log_nse")], data.frame(n = 5L, mae = 0.8, log_nse = NA_real_))
})

test_that("every result prints, summarises and draws", {
  model <- pyimp_SCE(table, predictors, "y", Ntree = 10)
  tested <- pyimp_importance(model, n_permutations = 4)
  expect_true(all(tested$importance$p_value %in% (1:5 / 5)))
  for (result in list(model, tested, pyimp_RFE_SCE(table[1:80, ], table[81:120, ], predictors, "y", Ntree = 10))) {
    expect_output(print(result), "importance|elimination")
    expect_s3_class(summary(result), "data.frame", exact = TRUE)
    expect_drawn(plot(result))
  }
})

test_that("a formula names the columns, and groups go by name or by value", {
  fit <- function(...) withr::with_seed(1, pyimp_SCE(..., Ntree = 5))$trees
  expect_identical(fit(cbind(y, e) ~ . - class, table), fit(table, letters[1:4], c("y", "e")))
  grouped <- cbind(table[1:6], site = rep(1:20, 6))
  expect_identical(fit(y ~ ., data = grouped, groups = "site"), fit(table, predictors, "y", groups = grouped$site))
  expect_false(identical(fit(table, predictors, "y", groups = grouped$site), fit(table, predictors, "y")))
  expect_error(fit(log(y) ~ a, table), "plain columns")
})

test_that("intervals, ranges and missing predictors equal Python's, with its defaults", {
  table$b[1:9] <- NA
  model <- withr::with_seed(4, pyimp_SCE(table, predictors, "y"))
  call <- "pyimp.SCE(random_state=seed).fit(pd.DataFrame(X, columns=list('abcde')), y)"
  X <- as_numbers(as.matrix(table[predictors]))
  wanted <- function(code) in_python(sprintf(code, call), X = X, y = table$y, seed = drawn_seed(4))
  ends <- predict(model, table, interval = "prediction", level = 0.8)
  expect_equal(c(ends$lwr, ends$upr), wanted("%s.predict_interval(X, 0.8)"))
  high <- withr::with_seed(4, pyimp_importance(model, response_range = c(3, Inf), n_resamples = 3))
  expect_equal(
    pyimp_test(high)$upper,
    wanted("pyimp.wilks_importance(%s, response_range=(3, None), n_resamples=3, random_state=seed).test().upper")
  )
  expect_match(expect_drawn(plot(high)), "95% interval", all = FALSE)
  expect_error(predict(pyimp_SCA(y ~ a, table), table, interval = "prediction"), "interval, for an SCA, must be")
})
