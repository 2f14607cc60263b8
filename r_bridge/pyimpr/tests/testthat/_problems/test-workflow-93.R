# Extracted from test-workflow.R:93

# setup ------------------------------------------------------------------------
library(testthat)
test_env <- simulate_test_env(package = "pyimpr", path = "..")
attach(test_env, warn.conflicts = FALSE)

# prequel ----------------------------------------------------------------------
needs_python()
data <- multiway_data()
labels <- as.character(data$y)
python_fit <- "pyimp.cpfa(X, y, sample_axis=-1, nfac=2, method=%s, nfolds=3, nstart=2, nrep=2, positive='ill'%s)"

# test -------------------------------------------------------------------------
x <- data$X
dimnames(x) <- list(gene = odd_names, time = letters[1:5], id = NULL)
z <- data.frame(u = sin(1:60), v = cos(1:60))
tuned <- quick_tune(x, data$y, z = z)
wanted <- predict(tuned, type = "prob")
expect_equal(predict(tuned, aperm(x[6:1, , ], 3:1), z[2:1], type = "prob"), wanted)
expect_equal(predict(tuned, lapply(1:60, function(i) x[(1:6 + i) %% 6 + 1, 5:1, i]), z, type = "prob"), wanted)
expect_error(predict(tuned, x[-1, , ], z), "newdata lacks the level\\(s\\) 'a b'")
