needs_python()
data <- multiway_data()
fit <- quick_cpfa(data$X, data$y)

test_that("whole doubles are counts, and one value is as good as a vector", {
  expect_identical(quick_cpfa(data$X, data$y, nfac = 2L)$measures, fit$measures)
  expect_equal(unique(quick_cpfa(data$X, data$y, nfac = c(1, 2))$measures$nfac), 1:2)
  one <- pyimp_SCE(table_data(), c("a", "b", "c"), "y", mfeature = 1, Ntree = 4)
  for (tree in 1:4) expect_lte(length(unique(na.omit(pyimp_nodes(one, tree)$feature))), 1)
  expect_error(pyimp_SCE(table_data(), c("a", "b"), "y", mfeature = 3), "mfeature", class = "pyimp_error")
})

test_that("arrays are left as they were, in any type and with samples in any mode", {
  x <- data$X + 0
  quick_cpfa(x, data$y, preprocess = pyimp_center())
  expect_identical(x, data$X)
  expect_equal(quick_cpfa(aperm(x, c(1, 3, 2)), data$y, cmode = 2)$measures, fit$measures)
  expect_equal(quick_cpfa(lapply(1:60, function(i) x[, , i]), data$y)$measures, fit$measures)
})

test_that("dimnames label what comes back, whatever characters they hold", {
  x <- data$X
  dimnames(x) <- list(`gene $` = odd_names, NULL, paste0("s", 1:60))
  named <- quick_cpfa(x, data$y, z = setNames(data.frame(sin(1:60)), odd_names[3]))
  weights <- pyimp_weights(named)
  expect_identical(unique(weights$level), c(odd_names, as.character(1:5)))
  expect_identical(unique(weights$mode), c("gene $", "B"))
  expect_identical(named$predictions$name, paste0("s", named$predictions$sample))
  expect_identical(unique(pyimp_pficpfa(named)$importance$name)[3], odd_names[3])
  expect_drawn(expect_identical(rownames(pyimp_plotcpfa(named)$Aweights), odd_names))
})

test_that("a factor keeps its levels, and the second is positive", {
  expect_identical(levels(fit$predictions$predicted), c("well", "ill"))
  expect_identical(fit$predictions$truth, data$y[fit$predictions$sample])
  first <- fit$predictions[fit$predictions$replication == 1, ]
  expect_equal(fit$measures$tpr[1], mean(first$predicted[first$truth == "ill"] == "ill"))
  expect_equal(quick_cpfa(data$X, data$y, positive = "well")$measures$tpr, fit$measures$tnr)
  spare <- factor(data$y, c("none", "well", "ill"), ordered = TRUE)
  expect_identical(quick_cpfa(data$X, spare)$predictions$truth, spare[fit$predictions$sample])
})

test_that("a missing label of any type is refused by its position, and the text NA is a label", {
  codes <- as.integer(data$y)
  for (y in list(data$y, codes, codes + 0, codes == 2, as.character(data$y))) {
    expect_error(quick_cpfa(data$X, replace(y, 7, NA)), "y is missing \\(NA\\) at position 7\\.", class = "pyimp_error")
  }
  expect_equal(quick_cpfa(data$X, c("B", "NA")[codes])$measures$acc, fit$measures$acc)
})

test_that("integer, logical and double NA are all missing cells", {
  for (x in list(round(10 * data$X), data$X > 0)) {
    x[c(3, 100, 777)] <- NA
    wanted <- quick_cpfa(replace(x + 0, is.na(x), NaN), data$y, nfac = 1)
    if (is.double(x)) expect_identical(expect_silent(quick_cpfa(x, data$y, nfac = 1))$state, wanted$state)
    if (is.double(x)) storage.mode(x) <- "integer"
    expect_identical(quick_cpfa(x, data$y, nfac = 1)$state, wanted$state)
  }
  for (column in list(1:120, rep(c(TRUE, FALSE), 60))) {
    table <- transform(table_data(), b = replace(column, 4, NA))
    expect_error(pyimp_SCA(table, c("a", "b"), "y", r_compatible = TRUE), "column 'b' holds NA in row 4\\.")
    expect_false(anyNA(predict(pyimp_SCA(table, c("a", "b"), "y"), table)))
  }
  expect_error(quick_cpfa(data$X, data$y, nfac = NA_integer_), "nfac holds NA")
  expect_error(quick_cpfa(data$X, data$y, compscale = NA), "compscale holds NA")
  expect_error(quick_cpfa(data$X, data$y, method = NA_character_), "method holds NA")
})

test_that("a named list of slices is a list of samples, even if names repeat", {
  ragged <- withr::with_seed(1, pyimp_simcpfa(c(5, 5, 40), "parafac2", smethod = "eigende"))
  run <- function(x) suppressWarnings(quick_cpfa(x, ragged$y, model = "parafac2"))
  named <- run(setNames(ragged$X, rep(c("z", "a"), 20)))
  expect_identical(named$measures, run(ragged$X)$measures)
  expect_identical(named$predictions$name, rep(c("z", "a"), 20)[named$predictions$sample])
})

test_that("a named vector is matched by name, and a bare one by the levels", {
  run <- function(prior) quick_cpfa(data$X, data$y, method = "PLR", prior = prior)$predictions$predicted
  expect_identical(run(c(ill = 0.05, well = 0.95)), run(c(0.95, 0.05)))
  expect_gt(mean(run(c(0.95, 0.05)) == "ill"), mean(run(c(0.05, 0.95)) == "ill"))
})

test_that("positions count from 1 in both directions", {
  expect_setequal(c(fit$trainIDs[[1]], fit$testIDs[[1]]), 1:60)
  expect_identical(fit$measures$replication, 1:2)
  expect_identical(unique(pyimp_congruence(fit)$replication), 1:2)
  given <- quick_cpfa(data$X, data$y, splits = list(list(11:60, 1:10), list(test = 51:60, train = 1:50)))
  expect_identical(given$testIDs, list(1:10, 51:60))
  expect_error(quick_cpfa(data$X, data$y, splits = list(list(0:40, 41:60))), "from 1 to 60")
  expect_error(
    quick_cpfa(data$X, data$y, splits = list(list(1:50, 51:60), list(1:50, 50:60))),
    "splits[[2]] has sample 50 in both", fixed = TRUE
  )
})

test_that("text, categories and row labels arrive as plain columns", {
  results <- list(fit, pyimp_weights(fit), pyimp_pficpfa(fit), pyimp_SCA(table_data(), "a", "y"))
  expect_true(is_plain(results))
  expect_identical(fit$measures$method, c("RDA", "RDA"))
  expect_s3_class(fit$measures, "data.frame", exact = TRUE)
  # pandas holds the classes of a confusion matrix in its index, and these keys in a MultiIndex.
  expect_identical(rownames(pyimp_cpm(data$y, data$y)$cm), c("well", "ill"))
  rounds <- pyimp_RFE_SCE(table_data(), NULL, letters[1:5], "y", Ntree = 10)$summary
  expect_identical(rounds[c("round", "n_features")], data.frame(round = 1:2, n_features = 5:4))
})

test_that("results work in a new process after saveRDS, one without pyarrow", {
  table <- table_data()
  saved <- list(
    fit = fit, tuned = quick_tune(data$X, data$y), table = table, x = data$X,
    model = pyimp_SCE(table, c("a", "b"), "y", Ntree = 5, r_compatible = TRUE),
    shuffled = pyimp_permutation_importance(lm(y ~ a, table[1:60, ]), table[61:120, ]),
    refitted = pyimp_loco_importance(lm(y ~ a + b, table), table),
    rounds = pyimp_eliminate(lm(y ~ a + b, table), table, cv = 2),
    genes = pyimp_level_importance(fit, data$X, "A"), simple = pyimp_baselines(fit, data$X),
    parafac = pyimp_parafac(data$X, 2, r_compatible = TRUE), npls = pyimp_npls(data$X, data$y, 2)
  )
  expect_true(is_plain(saved))
  uses <- quote(list(
    {
      set.seed(1)
      summary(pyimp_pficpfa(fit))
    },
    predict(tuned, x, type = "prob"), predict(model, table), pyimp_test(shuffled), pyimp_weights(fit),
    pyimp_test(refitted), pyimp_contributions(refitted), capture.output(rounds), pyimp_test(genes), pyimp_scores(fit),
    as.data.frame(simple, metric = "auc"), predict(parafac, x), predict(npls, x), pyimp_cell_effects(fit, x)$effects
  ))
  file <- withr::local_tempfile()
  saveRDS(list(saved, uses, eval(uses, saved)), file)
  output <- in_new_process(c(
    "reticulate::py_run_string('import sys; sys.modules[\"pyarrow\"] = None')",
    sprintf("saved <- readRDS(%s)", deparse(file)),
    "cat(identical(eval(saved[[2]], saved[[1]]), saved[[3]]), '')",
    "cat(reticulate::py_eval('getattr(__import__(\"pandas\").Series([\"a\"]).dtype, \"storage\", \"python\")'))"
  ))
  expect_identical(utils::tail(output, 1), "TRUE python")
})

test_that("a Python warning is an R warning, every time", {
  for (time in 1:2) {
    warning <- expect_warning(quick_cpfa(data$X, data$y, maxit = 1), "did not converge", class = "pyimp_warning")
    expect_identical(warning$type, "FitWarning")
  }
})

test_that("errors use R's names and leave the user's own text alone", {
  table <- table_data()
  expect_error(pyimp_SCE(table, "a", "y", Ntree = 0), "^Ntree must be .*; got 0\\.$", class = "pyimp_error")
  expect_error(pyimp_pficpfa(fit, ridge.lambda = -1), "ridge.lambda must be a finite number in [0, inf]", fixed = TRUE)
  expect_error(quick_cpfa(data$X, data$y, compscale = "yes"), "must be TRUE or FALSE")
  expect_error(quick_cpfa(data$X, data$y[1:6]), "^x has 60 samples but y has 6\\..* name it with cmode\\.$")
  expect_error(quick_cpfa(data$X, c("True X [0] row 3", as.character(data$y[-1]))), "'True X [0] row 3'", fixed = TRUE)
  expect_error(quick_cpfa(replace(data$X, 61:90, NA), data$y), "^Sample 3 of x is wholly missing \\(NA\\)")
  expect_error(quick_cpfa(replace(data$X, 61, Inf), data$y), "^Sample 3 of x holds infinity.* by NA if")
  expect_error(quick_cpfa(data$X, data$y, nfac = 99), "^nfac=99 is more than")
  expect_error(quick_cpfa(data$X, data$y, nfold_count = 3), "Unknown argument: 'nfold_count'")
})
