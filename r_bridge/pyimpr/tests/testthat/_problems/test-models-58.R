# Extracted from test-models.R:58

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

  columns <- model_inputs(describe_model(model, case$arguments), test, NULL)
  is_class <- names(expected)[1] == "classiferror"
  as_plain <- if (is_class) as.character else identity
  plain <- function(rows) as_plain(case$own(model, rows))
  y <- as_plain(case$y(model, test))
  wanted <- shuffle(plain, test[columns], y, loss = names(expected)[1], features = "a")
  expect_equal(result$shuffles[1], wanted$shuffles, tolerance = 1e-6)
})

# test -------------------------------------------------------------------------
skip_if_not_installed("survival")
model <- survival::coxph(Surv(time, event) ~ a + b, train)
expected <- rises(model, test)
