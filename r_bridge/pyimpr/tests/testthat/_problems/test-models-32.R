# Extracted from test-models.R:32

# setup ------------------------------------------------------------------------
library(testthat)
test_env <- simulate_test_env(package = "pyimpr", path = "..")
attach(test_env, warn.conflicts = FALSE)

# prequel ----------------------------------------------------------------------
needs_python()
withr::with_preserve_seed(sys.source(test_path("fixtures", "models.R"), environment()))
shuffle <- function(..., n_repeats = 2) withr::with_seed(5, pyimp_permutation_importance(..., n_repeats = n_repeats))
rises <- function(...) shuffle(...)$importance$importance
recoded <- transform(test, site = factor(site, c("a", "new", "z", "m")), two = as.character(two), three = factor(paste(three)))
for (name in names(cases)) test_that(paste(name, "is judged by its own predictions"), {
  case <- cases[[name]]
  skip_if_not_installed(case$package)
  withr::local_preserve_seed()
  model <- case$fit()
  expected <- own_loss(case, model, test)
  given <- if (case$takes == "matrix") list(as.matrix(test[inputs_of(case)]), case$y(model, recoded)) else list(recoded)
  result <- do.call(shuffle, c(list(model), given, case$arguments, list(loss = names(expected), features = "a")))
  expect_equal(result$baseline, expected, tolerance = 1e-6)

  # A function that returns the row numbers in place of `a` shows how the same seed shuffles them.
  seen <- NULL
  spy <- function(rows) (seen <<- c(seen, rows$a))[seq_len(nrow(rows))] * 0
  columns <- model_inputs(describe_model(model, case$arguments), test, NULL)
  shuffle(spy, transform(test, a = seq_along(a))[columns], test$y, features = "a")
  orders <- Filter(is.unsorted, unique(asplit(matrix(seen, nrow(test)), 2)))
  by_hand <- vapply(orders, function(order) own_loss(case, model, transform(test, a = a[order]))[[1]], 1)
  expect_equal(sort(abs(c(result$shuffles[[1]]))), sort(abs(by_hand - expected[[1]])), tolerance = 1e-6)
})

# test -------------------------------------------------------------------------
expect_error(shuffle(lm(train$y ~ train$a), test), "from the workspace.*data=")
expect_error(shuffle(lm(I(y - mean(y)) ~ a, train), test), "depends on the other rows")
expect_error(shuffle(lm(log(y) ~ a, train), test, "y"), "transforms y")
