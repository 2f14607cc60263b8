needs_python()
data <- multiway_data()
x <- `dimnames<-`(data$X, list(gene = odd_names, time = letters[5:1], sample = paste0("s", 1:60)))
seeded <- function(code) withr::with_seed(3, code)
wanted <- function(code, ...) in_python(code, X = aperm(data$X, c(3, 1, 2)), seed = drawn_seed(3), ...)

test_that("Parafac equals Python's, with either solver, and its parts give its error", {
  for (solver in c("auto", "tensorly")) {
    model <- seeded(pyimp_parafac(x, 2, nstart = 2, solver = solver))
    call <- "pyimp.Parafac(2, n_starts=2, solver=solver, random_state=seed).fit(X).weights_['samples']"
    expect_equal(c(t(model$scores)), wanted(call, solver = solver))
  }
  fitted <- apply(model$scores, 1, function(score) model$weights$gene %*% (score * t(model$weights$time)))
  expect_equal(sum((c(x) - fitted)^2), summary(model)$sse)
  expect_equal(predict(model, aperm(x[6:1, , ], 3:1)), predict(model), tolerance = 1e-3)
  expect_equal(c(predict(model, x[, , 7])), unname(predict(model, x)[7, ]))
  expect_identical(as.data.frame(model)$level[1:6], odd_names)
  for (kind in c("heatmap", "lines", "bars")) expect_drawn(plot(model, kind))
  expect_output(print(model), "Parafac of 60 samples")
})

test_that("constraints reach their mode, and errors use R's names", {
  model <- seeded(pyimp_parafac(x, 1, const = c(C = "nonneg"), Bfixed = cbind(setNames(1:5, letters[1:5]))))
  expect_gte(min(model$scores), 0)
  expect_equal(unname(model$weights$time[, 1] / model$weights$time["a", 1]), 5:1)
  expect_error(pyimp_parafac(x, nstart = 0), "^nstart must be")
  expect_error(pyimp_parafac(x, 99), "^nfac=99")
  expect_error(pyimp_parafac(x, const = "nonneg"), "^const")
  expect_warning(pyimp_parafac(x, 2, maxit = 1), "Raise maxit", class = "pyimp_warning")
})

test_that("Parafac2 gives each slice its own rows", {
  slices <- withr::with_seed(1, pyimp_simcpfa(c(5, 5, 20), "parafac2", smethod = "eigende"))$X
  model <- suppressWarnings(seeded(pyimp_parafac2(slices, 2, nstart = 2)))
  errors <- Map(
    function(slice, rows, k) slice - rows %*% (model$scores[k, ] * t(model$weights$B)), slices, model$rows, 1:20
  )
  expect_equal(sum(unlist(errors)^2), model$fit$sse)
  expect_identical(dim(predict(model, slices[1:3])), c(3L, 2L))
})

test_that("PCA equals prcomp", {
  model <- pyimp_pca(USArrests, 2)
  expect_equal(abs(model$scores), abs(prcomp(USArrests)$x[, 1:2]), ignore_attr = TRUE)
  expect_equal(predict(model, USArrests[3:1, 4:1]), model$scores[3:1, ])
})

test_that("N-PLS predicts classes as a factor, and numbers by its coefficients", {
  classes <- predict(pyimp_npls(x, data$y, 2), x)
  expect_identical(levels(classes), levels(data$y))
  expect_equal(unname(classes == "ill") + 0, wanted("pyimp.NPLS(2).fit(X, y).predict(X) == 'ill'", y = paste(data$y)))
  y <- `dimnames<-`(data$Cmat, list(dimnames(x)$sample, c("u", "v")))
  model <- pyimp_npls(x, y[60:1, ], 2)
  slopes <- c(model$coefficients[, , "v"])
  expect_equal(unname(predict(model, x)[, "v"]), c(scale(t(matrix(x, 30)), scale = FALSE) %*% slopes) + mean(y[, "v"]))
  expect_named(model$vip$gene, odd_names)
  expect_identical(dim(predict(model, x, "scores")), c(60L, 2L))
  long <- pyimp_long_table(
    cbind(as.data.frame.table(x), y = rep(data$y, each = 30)), "sample", c("gene", "time"), "Freq"
  )
  expect_identical(predict(pyimp_npls(long, "y", 2), long), classes)
})
