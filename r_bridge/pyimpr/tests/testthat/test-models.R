needs_python()
withr::with_preserve_seed(sys.source(test_path("fixtures", "models.R"), environment()))
shuffle <- function(..., n_repeats = 2) withr::with_seed(5, pyimp_permutation_importance(..., n_repeats = n_repeats))
rises <- function(...) shuffle(...)$importance$importance

# Other levels in another order, and classes as text, must make no difference.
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

test_that("what a model does not say is refused, with the way out", {
  expect_error(shuffle(lm(train$y ~ train$a), test), "from the workspace.*data=")
  expect_error(shuffle(lm(I(y - mean(y)) ~ a, train), test), "depends on the other rows")
  expect_error(shuffle(lm(log(y) ~ a, train), test, "y"), "predicts log\\(y\\). Leave y out")
  expect_error(shuffle(lm(log(y) ~ a, train), test, test$y), "predicts log")
  expect_error(shuffle(lm(y ~ site, train), transform(test, site = "q")), "holds q, which is not among")
  expect_error(shuffle(lm(y ~ a, train), test, classes = 0:1), "predicts numbers")
  expect_error(shuffle(glm(two ~ a, binomial, train), test, type = "terms"), "type='terms'")
  merged <- glm(three ~ a, binomial, train)
  expect_error(shuffle(merged, test), "classes=")
  expect_equal(
    shuffle(merged, test, ifelse(test$three == "low", "low", "above"), classes = c("low", "above"))$baseline[[1]],
    mean((predict(merged, test) > 0) != (test$three != "low"))
  )
})

test_that("a model whose own predict() would mislead is refused", {
  expect_error(shuffle(lm(y ~ a + as.numeric(site), train), test), "codes of the factor site")
  skip_if_not_installed("ranger")
  fit <- function(unseen) ranger::ranger(unseen, train, num.trees = 2, seed = 1)
  expect_error(shuffle(fit(log(y) ~ a), test, "y"), "does not keep its formula")
  skip_if_not_installed("mgcv")
  expect_error(shuffle(mgcv::gam(count ~ a, poisson, train, offset = log(exposure)), test), "leaves out the offset")
  skip_if_not_installed("survival")
  strata <- survival::strata
  expect_error(shuffle(survival::coxph(Surv(time, event) ~ a + strata(site), train), test), 'reference="sample"')
  skip_if_not_installed("xgboost")
  coded <- xgboost::xgboost(train[c("a", "site")], train$y, nrounds = 2, nthreads = 1)
  expect_error(shuffle(coded, test, "y"), "codes alone")
})

test_that("a survival model takes its response in any form, and a loss written in R", {
  skip_if_not_installed("survival")
  model <- survival::coxph(Surv(time, event) ~ a + b, train)
  expected <- rises(model, test)
  expect_gt(expected[1], 0.05)
  expect_equal(rises(model, test, c("time", "event")), expected)
  expect_equal(rises(model, test[c("a", "b")], Surv(test$time, test$event + 1)), expected)
  discordance <- function(y, risk, w) 1 - survival::concordance(Surv(y[, 1], y[, 2]) ~ c(risk), reverse = TRUE)$concordance
  expect_equal(rises(model, test, loss = discordance), expected)
  expect_equal(shuffle(model, test, loss = discordance)$baseline[[1]], 1 - shuffle(model, test)$baseline[[1]])
  expect_error(shuffle(model, test, "time"), "event")
  expect_error(shuffle(model, test, loss = list("mse", discordance)), "'mse' needs")
  expect_error(shuffle(model, test, sample_weight = c(1, -1, rep(1, 148))), "in row 2\\.")
  expect_error(shuffle(model, test, Surv(test$time / 2, test$time, test$event)), "right-censored")
})

test_that("training weights give the prior that repeated rows would", {
  weighted <- transform(train, w = ifelse(two == "ill", 3, 1))
  wrong <- second(predict(model <- glm(two ~ a, binomial, weighted, w), test, type = "response")) != test$two
  prior <- proportions(tapply(weighted$w, weighted$two, sum))
  expect_equal(shuffle(model, test)$baseline[[1]], sum(prior * tapply(wrong, test$two, mean)))
})

test_that("dates reach a model in the unit of its training", {
  rows <- transform(test, day = as.Date("2021-03-01") + seq_along(a), span = as.difftime(exposure, units = "days"))
  model <- lm(y ~ day + span + a, rows)
  expected <- rises(lm(y ~ day + span + a, plain <- transform(rows, day = c(unclass(day)), span = exposure)), plain)
  expect_equal(rises(model, rows), expected)
  expect_equal(rises(model, transform(rows, day = format(day), span = `units<-`(span, "hours"))), expected)
  expect_equal(rises(model, transform(rows, day = as.POSIXct(format(day), "Asia/Tokyo"))), expected)
  expect_error(shuffle(model, transform(rows, day = format(day, "%d/%m/%Y"))), "no date such as")
})

test_that("a sparse matrix stays sparse, and gives what the dense one does", {
  skip_if_not_installed("glmnet")
  dense <- ab(test) * (abs(ab(test)) > 0.7)
  sparse <- Matrix::Matrix(dense, sparse = TRUE)
  model <- glmnet::glmnet(sparse, test$y, lambda = 0.01)
  expect_equal(rises(model, sparse[, 2:1], test$y), rises(model, dense, test$y))
  only_sparse <- function(rows) if (is_sparse(rows)) as.vector(predict(model, rows)) else stop("dense")
  expect_equal(rises(only_sparse, methods::as(sparse, "TsparseMatrix"), test$y), rises(model, dense, test$y))
})
