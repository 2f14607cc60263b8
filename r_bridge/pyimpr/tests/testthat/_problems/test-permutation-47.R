# Extracted from test-permutation.R:47

# setup ------------------------------------------------------------------------
library(testthat)
test_env <- simulate_test_env(package = "pyimpr", path = "..")
attach(test_env, warn.conflicts = FALSE)

# prequel ----------------------------------------------------------------------
needs_python()
table <- table_data()
shuffle <- function(...) withr::with_seed(5, pyimp_permutation_importance(...))
rises <- function(...) shuffle(...)$importance$importance

# test -------------------------------------------------------------------------
table$`odd name` <- table$b
model <- lm(log(y) ~ poly(a, 2) + `odd name` + class + offset(c), table)
result <- shuffle(model, table, groups = rep(1:60, 2))
expect_identical(result$importance$name, c("a", "odd name", "class"))
plain <- lm(I(log(y) - c) ~ poly(a, 2) + `odd name` + class, table)
expect_equal(result$importance$importance, rises(plain, table))
expect_error(shuffle(model, table[-1]), "data lacks the predictor poly\\(a, 2\\)")
