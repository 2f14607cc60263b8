needs_python()
table <- table_data()
shuffle <- function(...) withr::with_seed(5, pyimp_permutation_importance(...))
rises <- function(...) shuffle(...)$importance$importance

test_that("an lm equals the same function in Python, marginally and conditionally", {
  model <- lm(y ~ a + b + c, table)
  wanted <- function(options) {
    in_python(
      sprintf("pyimp.permutation_importance(lambda X: b[0] + X @ b[1:], X, y, random_state=seed%s).importances", options),
      X = as.matrix(table[1:3]), y = table$y, b = as.array(coef(model)), seed = drawn_seed(5)
    )
  }
  expect_equal(c(t(shuffle(model, table)$shuffles$mse)), wanted(""))
  expect_equal(c(t(shuffle(model, table, conditional = "ridge")$shuffles$mse)), wanted(", conditional='ridge'"))
  expect_equal(shuffle(model, table)$baseline, c(mse = mean(residuals(model)^2)))
})

test_that("a stepwise model equals a function that predicts with it", {
  tree <- pyimp_SCA(table, c("a", "b"), "y")
  expect_equal(rises(tree, table), rises(function(rows) predict(tree, rows)$y, table[c("a", "b", "y")], "y"))
  expect_equal(rises(tree), rises(tree, table))
})

test_that("columns reach the model in their own types, with their NA", {
  rows <- data.frame(
    factor(rep(c("z", "a", NA), 40), c("z", "unused", "a"), ordered = TRUE), rep(c("NA", NA, "\u00e9"), 40),
    rep(c(TRUE, NA, FALSE), 40), as.Date("2020-01-01") + 1:120, c(NA, 2:120), table$a
  )
  names(rows) <- odd_names
  seen <- list()
  result <- shuffle(function(rows) (seen[[length(seen) + 1]] <<- rows)[[6]], rows, table$a)
  expect_identical(result$importance$name, odd_names)
  expect_identical(result$importance$importance > 0, 1:6 == 6)
  last <- seen[[length(seen)]]
  expect_identical(last[0, 1:4], rows[0, 1:4])
  for (name in odd_names) expect_setequal(last[[name]], rows[[name]])
})

test_that("a formula's transformations are recomputed, and its offset stays with its row", {
  table$`odd name` <- table$b
  model <- lm(log(y) ~ poly(a, 2) + `odd name` + class + offset(c), table)
  result <- shuffle(model, table, groups = rep(1:60, 2))
  expect_identical(result$importance$name, c("a", "odd name", "class"))
  plain <- lm(I(log(y) - c) ~ poly(a, 2) + `odd name` + class, table)
  expect_equal(result$importance$importance, rises(plain, table))
  expect_error(shuffle(model, table[-1]), "data lacks the predictor\\(s\\) 'a'")
})

test_that("a binomial glm predicts its own second level, however the rows are coded", {
  model <- glm(class ~ a + b, binomial, table)
  result <- shuffle(model, table, loss = c("classiferror", "neg_log_loss"))
  expect_equal(unname(result$baseline), c(mean((fitted(model) > 0.5) != (table$class == "high")), logLik(model) / 120))
  expect_identical(levels(result$by_class$class), c("low", "high"))
  expect_equal(rises(model, transform(table, class = as.character(class))), rises(model, table))
  coded <- transform(table, class = as.integer(class) - 1)
  expect_equal(rises(glm(class ~ a + b, binomial, coded), coded), rises(model, table))
})

test_that("a binomial glm of counts is judged on proportions", {
  model <- glm(cbind(ncases, ncontrols) ~ agegp + alcgp, binomial, esoph)
  expect_equal(shuffle(model, esoph)$baseline, c(mse = mean(residuals(model, "response")^2)))
})

test_that("a random forest serves labels or probabilities", {
  skip_if_not_installed("randomForest")
  flowers <- transform(iris, Species = factor(Species, rev(levels(Species))))
  forest <- withr::with_seed(1, randomForest::randomForest(Species ~ ., flowers, ntree = 25))
  expect_match(summary(shuffle(forest, flowers))$name[1], "Petal")
  shares <- predict(forest, flowers, type = "prob")
  result <- shuffle(forest, iris, type = "prob", loss = "quadratic")
  expect_equal(unname(result$baseline), mean((1 - shares[cbind(1:150, flowers$Species)])^2))
  expect_drawn(plot(result, by_class = TRUE))
})

test_that("a matrix reaches the model as a matrix, and features go by name, position or mask", {
  x <- unname(as.matrix(table[1:3]))
  model <- function(rows) rows %*% c(3, 1, 0)
  expect_identical(shuffle(model, x, table$y, features = 1)$importance$name, "V1")
  expect_identical(rises(model, x, table$y, features = 2), rises(model, x, table$y, features = c(FALSE, TRUE, FALSE)))
  expect_identical(shuffle(model, x, table$y, feature_groups = list(both = 1:2))$importance$name, c("both", "V3"))
  expect_error(shuffle(model, x, table$y, features = 0), "from 1 to 3")
  expect_error(shuffle(identity, x, table$y), "returns 3 columns")
})

test_that("losses written in R, costs and priors follow the levels", {
  model <- lm(y ~ a, table)
  squared <- function(y, predicted, w) sum(w * (y - predicted)^2)
  expect_equal(rises(model, table, loss = squared, sample_weight = "b"), rises(model, table, sample_weight = table$b))
  classifier <- pyimp_SCE_classifier(table, c("a", "b", "c"), "class", Ntree = 5)
  cost <- rbind(c(0, 1), c(5, 0))
  wrong <- predict(classifier, table) != table$class
  expect_equal(
    unname(shuffle(classifier, table, cost = cost, prior = c(0.2, 0.8))$baseline),
    sum(c(0.2, 0.8) * c(1, 5) * tapply(wrong, table$class, mean))
  )
  second <- shuffle(classifier, table, loss = function(C, S, w, cost) mean(S[, 2]) + cost[2, 1], cost = cost)
  expect_equal(unname(second$baseline), mean(predict(classifier, table, type = "prob")[, "high"]) + 5)
})

test_that("rows that the model cannot predict get the training median", {
  model <- lm(y ~ a + b, table[1:60, ])
  test <- transform(table[61:120, ], a = replace(a, 1, NA))
  predicted <- replace(predict(model, test), 1, median(table$y[1:60]))
  expect_equal(unname(shuffle(model, test, train = table[1:60, ])$baseline), mean((test$y - predicted)^2))
})

test_that("the model's own errors and warnings reach the caller", {
  expect_error(shuffle(function(rows) if (nrow(rows) > 120) stop("X is None") else rows$a, table, "y"), "X is None")
  noisy <- function(rows) {
    if (nrow(rows) > 120) warning("stacked")
    rows$a
  }
  expect_match(capture_warnings(shuffle(noisy, table, "y")), "stacked")
})

test_that("tests are adjusted as p.adjust does, and results print and draw", {
  result <- shuffle(lm(y ~ a + b + c, table[1:60, ]), table[61:120, ], parallel = TRUE)
  tests <- pyimp_test(result, correction = "BY")
  for (method in p.adjust.methods) {
    expect_equal(pyimp_test(result, correction = method)$p_adjusted, p.adjust(tests$p_value, method))
  }
  expect_identical(tests$p_adjusted < 0.01, c(TRUE, TRUE, FALSE))
  expect_output(print(result), "Rise in mse")
  expect_drawn(plot(result))
})

test_that("the shortcut for linear models gives what their predict() does", {
  table$day <- as.Date("2020-01-01") + round(50 * table$e)
  table$count <- round(table$y)
  evaluator <- function(result) reticulate::import("pyimpr_glue.crossing")$from_r(state_of(result))$evaluator
  models <- list(
    linear = lm(y ~ a + poly(b, 2) + class + day + offset(c), table), stacked = lm(y ~ a * b, table),
    linear = glm(count ~ log(a) + b + I(b^2), poisson, table), linear = glm(class ~ a + b, binomial, table),
    stacked = glm(class ~ a + b, binomial("probit"), table)
  )
  for (k in seq_along(models)) {
    # An argument of predict() turns the shortcut off.
    both <- function(f, ...) lapply(list(NULL, list(se.fit = FALSE)), function(own) {
      withr::with_seed(1, do.call(f, c(list(models[[k]], table[61:120, ], ...), own)))
    })
    results <- both(pyimp_permutation_importance)
    expect_identical(vapply(results, evaluator, ""), c(names(models)[k], "stacked"))
    expect_equal(results[[1]]$shuffles, results[[2]]$shuffles)
    results <- both(pyimp_permutation_importance, conditional = TRUE, train = table[1:60, ])
    expect_equal(results[[1]]$shuffles, results[[2]]$shuffles)
    results <- both(pyimp_sage_importance, tol = 1)
    expect_equal(results[[1]]$importance, results[[2]]$importance)
  }
})

test_that("a test of the rows that a model keeps is refused", {
  models <- list(lm(log(y) ~ poly(a, 2) + class, table[1:80, ]), glm(class ~ a + b, binomial, table[1:80, ]))
  for (model in models) {
    expect_error(pyimp_test(shuffle(model, table[120:41, ])), "rows that the model was fitted on")
    expect_s3_class(pyimp_test(shuffle(model, table[81:120, ])), "data.frame")
  }
  # The same design with new responses is new data.
  expect_s3_class(pyimp_test(shuffle(lm(y ~ a, table), transform(table, y = y + e))), "data.frame")
})

test_that("Shapley values equal Python's", {
  model <- lm(y ~ a + b + c, table_data(50))
  wanted <- in_python(
    "pyimp.sage_importance(lambda X: b[0] + X @ b[1:], X, y, random_state=seed).test().se",
    X = as.matrix(table[1:3]), y = table$y, b = as.array(coef(model)), seed = drawn_seed(5)
  )
  expect_equal(pyimp_test(withr::with_seed(5, pyimp_sage_importance(model, table)))$se, wanted)
})

test_that("ratios, rows' contributions and comparisons follow from the importances", {
  rows <- `rownames<-`(transform(table, y = replace(y, 2, NA)), paste0("r", 1:120))
  result <- shuffle(lm(y ~ a + b, table), rows)
  expect_equal(as.data.frame(result, ratio = TRUE)$ratio, 1 + result$importance$importance / result$baseline[[1]])
  parts <- pyimp_contributions(result)
  expect_identical(dimnames(parts), list(rownames(rows)[-2], c("a", "b")))
  expect_equal(unname(colSums(parts)), result$importance$importance, tolerance = 1e-5)
  both <- pyimp_compare_importance(`$x^2$` = result, other = shuffle(lm(y ~ b + c, table), table))
  ranks <- as.data.frame(both, value = "rank")
  expect_equal(ranks[match(c("a", "b", "c"), ranks$name), "$x^2$"], c(1, 2, NA))
  expect_contains(expect_drawn(plot(both)), "$x^2$")
  expect_error(pyimp_compare_importance(result, result), "a name of its own")
})
