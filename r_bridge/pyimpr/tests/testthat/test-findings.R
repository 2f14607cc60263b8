needs_python()
data <- multiway_data()
x <- `dimnames<-`(data$X, list(gene = odd_names, time = c(1, 2, 5, 10, 20), sample = paste0("s", 1:60)))
fit <- quick_cpfa(x, data$y, nfac = 1:2)
amounts <- data$Cmat[, 1] + sin(1:60) / 5
seeded <- function(code) withr::with_seed(3, code)

# `r` is the same fit, made in Python.
wanted <- function(code, y = as.character(data$y), options = "nfac=[1, 2], method='RDA', positive='ill'") {
  call <- sprintf("(lambda r: %s)(pyimp.cpfa(X, y, sample_axis=-1, nfolds=3, nstart=2, nrep=2, %s))", code, options)
  in_python(call, X = data$X, y = y, seed = drawn_seed(3))
}

test_that("no default of Python's is repeated in R", {
  for (name in getNamespaceExports("pyimpr")) {
    defaults <- Filter(function(each) is.numeric(each), as.list(formals(name)))
    expect_length(setdiff(names(defaults), c("tree", "pch", "lwd", "cex")), 0)
  }
  left_out <- pyimp_cpfa(data$X, data$y, method = "RDA", nfolds = 3, nstart = 2, nrep = 2)
  expect_equal(left_out$measures$nfac, wanted("r.measures.nfac", options = "method='RDA'"))
  expect_gt(max(left_out$measures$nfac), 1)
})

test_that("the tables of a result equal Python's, with R's positions, names and levels", {
  expect_equal(pyimp_selected(fit)$auc, wanted("r.selected.auc"))
  expect_identical(pyimp_selected(fit)$replication, 1:2)
  expect_equal(pyimp_weight_intervals(fit, 2, level = 0.8)$upper, wanted("r.weight_intervals(2, level=0.8).upper"))
  expect_equal(pyimp_roc(fit)$tpr, wanted("r.roc().tpr"))
  expect_equal(pyimp_diagnostics(fit, x = x)$split_half, wanted("r.diagnostics(X).split_half"))
  scores <- pyimp_scores(fit, 2)
  expect_equal(scores$score, wanted("r.scores(2).score"))
  expect_identical(scores$truth, data$y[scores$sample])
  expect_identical(pyimp_outliers(fit)$name, dimnames(x)$sample)
  expect_identical(pyimp_outliers(quick_cpfa(data$X, data$y))$name, paste(1:60))
  own <- fit$predictions[fit$predictions$nfac == 2, ]
  expect_equal(pyimp_confusion(fit, 2), table(own[c("truth", "predicted")]))
  expect_identical(own$predicted == "ill", own$`probability ill` > 0.5)
})

test_that("findings equal Python's, and match the data by name", {
  turned <- aperm(x[6:1, , 60:1], 3:1)
  genes <- seeded(pyimp_level_importance(fit, turned, "gene"))
  expect_identical(genes$importance$name, odd_names)
  expect_equal(pyimp_test(genes)$p_value, wanted("pyimp.level_importance(r, X, 'A', random_state=seed).test().p_value"))
  effects <- pyimp_cell_effects(fit, turned)
  expect_equal(c(t(effects$effects[, , "ill"])), wanted("pyimp.cell_effects(r, X).effects"))
  expect_identical(dimnames(effects$effects)[1:2], dimnames(x)[1:2])
  expect_equal(
    c(t(seeded(pyimp_chance_test(fit, x, 4))$null)),
    wanted("pyimp.chance_test(r, X, n_permutations=4, random_state=seed).null")
  )
  simple <- seeded(pyimp_baselines(fit, x))
  expect_equal(
    as.data.frame(simple, metric = "auc")$mean,
    wanted("pyimp.baselines(r, X, random_state=seed).to_frame('auc')['mean']")
  )
  for (result in list(genes, effects, simple)) {
    expect_true(is_plain(result))
    expect_output(print(result), "component")
    expect_drawn(plot(result))
  }
  expect_error(pyimp_level_importance(fit, x + 1, "gene"), "^x is not the data that pyimp_cpfa\\(\\) was given")
  expect_error(pyimp_level_importance(fit, x, "day"), "mode must be one of 'gene', 'time'")
})

test_that("blocks are a width, a name for each level, or a list of levels", {
  blocks <- function(blocks) seeded(pyimp_level_importance(fit, x, "time", blocks = blocks))$importance
  expect_identical(blocks(2)$name, c("1 to 2", "5 to 10", "20"))
  expected <- blocks(list(early = c(1, 2), late = 20))
  expect_equal(expected$importance, blocks(2)$importance[-2])
  expect_equal(blocks(c("early", "early", NA, NA, "late")), expected)
  expect_equal(blocks(c(`20` = "late", `1` = "early", `2` = "early")), expected)
})

test_that("the report is written with the user's labels as text", {
  path <- withr::local_tempfile(fileext = ".html")
  pyimp_report(fit, x, path, title = "<b>", nfac = 1, n_permutations = 0, blocks = list(time = list(early = 1:2)))
  page <- paste(readLines(path, warn = FALSE), collapse = "")
  expect_match(page, "&lt;b&gt;.*Which levels of gene.*Which blocks of time")
})

test_that("numbers are a response, for N-PLS too", {
  numeric <- quick_cpfa(x, amounts, model = "npls", method = "PLR")
  expect_equal(numeric$measures$rmse, wanted("r.measures.rmse", amounts, "nfac=2, method='PLR', model='npls'"))
  expect_equal(numeric$predictions$truth, amounts[numeric$predictions$sample])
  expect_identical(colnames(numeric$descriptive$mean), c("rmse", "mae", "r2"))
  for (type in c("measures", "predictions", "scores", "diagnostics")) expect_drawn(plot(numeric, type = type))
  counts <- round(10 * amounts - min(10 * amounts))
  expect_error(quick_cpfa(x, counts), 'say family="gaussian"')
  in_time <- quick_cpfa(x, counts, family = "gaussian", method = "PLR", splits = "time")
  expect_gt(min(in_time$testIDs[[1]]), max(in_time$trainIDs[[1]]))
  long <- cbind(as.data.frame.table(x), y = rep(amounts, each = 30))
  long <- pyimp_long_table(long, "sample", c("gene", "time"), "Freq")
  from_long <- quick_cpfa(long, "y", model = "npls", method = "PLR")
  expect_equal(from_long$measures, numeric$measures)
  expect_equal(pyimp_cell_effects(from_long, long)$effects, pyimp_cell_effects(numeric, x)$effects)
  tuned <- quick_tune(x, amounts, method = "PLR", foldid = "blocks")
  expect_equal(predict(tuned, best = TRUE), setNames(predict(tuned)$fac.2plr, dimnames(x)$sample))
  expect_gt(cor(predict(tuned, best = TRUE), amounts), 0.8)
})

test_that("every figure is drawn with the user's text, and takes a style", {
  for (type in c("measures", "predictions", "roc", "scores", "outliers", "diagnostics")) {
    expect_contains(expect_drawn(plot(fit, type = type, main = "`x^2`", cex = 0.7)), "`x^2`")
  }
  for (kind in c("heatmap", "bars")) expect_contains(
    expect_drawn(pyimp_plotcpfa(fit, kind = kind, nfac = 1)), odd_names
  )
  expect_contains(expect_drawn(pyimp_plotcpfa(fit, kind = "lines", nfac = 1, col = "orchid")), "orchid")
  expect_error(plot(fit, colour = "red"), "Unknown argument\\(s\\): 'colour'")
  expect_error(plot(fit, type = "pie"), "type must be one of 'measures'")
  withr::local_pdf(NULL)
  graphics::par(mfrow = 1:2)
  plot(fit, type = "roc")
  plot(fit)
  expect_identical(graphics::par("mfg"), c(1L, 2L, 1L, 2L))
})
