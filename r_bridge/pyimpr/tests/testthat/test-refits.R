needs_python()
withr::with_preserve_seed(sys.source(test_path("fixtures", "models.R"), environment()))
table <- table_data()[1:6]
halves <- rep(1:2, 60)
seeded <- function(f) function(...) withr::with_seed(5, f(..., verbose = FALSE))
loco <- seeded(pyimp_loco_importance)
shuffle <- seeded(pyimp_permutation_importance)
eliminate <- seeded(pyimp_eliminate)

from_python <- function(code) {
  call <- sprintf(code, "linear.LinearRegression(), pd.DataFrame(X, columns=list('abcde')), y, random_state=seed")
  in_python(
    call, X = as.matrix(table[1:5]), y = table$y, seed = drawn_seed(5),
    linear = reticulate::import("sklearn.linear_model")
  )
}

test_that("refits of an lm equal scikit-learn's least squares", {
  model <- lm(y ~ ., table)
  expect_equal(
    c(t(shuffle(model, table, cv = 3)$shuffles$mse)), from_python("pyimp.permutation_importance(%s, cv=3).importances")
  )
  expect_equal(pyimp_test(loco(model, table))$p_value, from_python("pyimp.loco_importance(%s).test().p_value"))
  for (kind in c("permutation", "loco", "sage")) {
    rounds <- eliminate(model, table, cv = 2, step = 3, importance = kind)
    expect_equal(
      rounds$summary$mse, from_python(paste0("pyimp.eliminate(%s, cv=2, step=3, importance='", kind, "').measures.mse"))
    )
  }
  expect_identical(rounds$selected, c("a", "b"))
  expect_drawn(plot(rounds))
})

test_that("leaving a feature out drops each of its terms, and keeps weights and offsets", {
  model <- glm(count ~ poly(a, 2) + b * site, poisson, train, weights = exposure, offset = log(exposure))
  folds <- rep(1:2, 125)
  by_hand <- function(formula) {
    mean(unlist(lapply(1:2, function(k) {
      refit <- glm(formula, poisson, train[folds != k, ], weights = exposure, offset = log(exposure))
      (train$count[folds == k] - predict(refit, train[folds == k, ], type = "response"))^2
    })))
  }
  without <- c(a = count ~ b * site, b = count ~ poly(a, 2) + site, site = count ~ poly(a, 2) + b)
  found <- loco(model, train, cv = folds)$importance
  expect_equal(setNames(found$importance, found$name), sapply(without, by_hand) - by_hand(formula(model)))
  expect_identical(
    deparse1(terms_without(quote(0 + a + s(b) + (a + b | id) + offset(u)), "a")), "0 + s(b) + (b | id) + offset(u)"
  )
  only <- loco(lm(y ~ a, table), table, cv = halves)
  expect_equal(
    only$importance$importance + only$baseline[[1]], mean((table$y - rev(tapply(table$y, halves, mean))[halves])^2)
  )
})

# No call can be run again for these.
needs_function <- c("nls", "naiveBayes", "xgboost", "xgb.train", "lm of a scaled response")

for (name in names(cases)) test_that(paste(name, "is refitted as its own call would be, or refused"), {
  case <- cases[[name]]
  skip_if_not_installed(case$package)
  withr::local_preserve_seed()
  model <- case$fit()
  given <- if (case$takes == "matrix") list(as.matrix(train[inputs_of(case)]), case$y(model, train)) else list(train)
  split <- list(list(train = 1:170, test = 171:250))
  run <- function(f, ...) {
    suppressMessages(suppressWarnings(do.call(f, c(list(model), given, case$arguments, list(cv = split, ...)))))
  }
  if (name %in% needs_function) {
    return(expect_error(run(shuffle), "cannot be refitted|scale of its own", class = "pyimp_error"))
  }
  loss <- names(own_loss(case, model, test))[1]
  result <- run(shuffle, loss = loss, n_repeats = 1, features = "a")
  # These are deterministic, and their call has no subset.
  if (
    !case$package %in% c("randomForest", "ranger", "gbm") && !name %in% c(
      "nnet", "glmnet of 0 and 1", "glm without its frame"
    )
  ) {
    home <- environment(case$fit)$home
    withr::defer(assign("train", everyone[1:250, ], home))
    assign("train", everyone[1:170, ], home)
    expect_equal(result$baseline, own_loss(case, case$fit(), everyone[171:250, ])[1], tolerance = 1e-4)
    assign("train", everyone[1:250, ], home)
  }
  # glmnet needs two columns.
  if (case$package != "glmnet") result <- run(loco, features = "a")
  expect_gt(result$importance$importance, 0)
})

test_that("no refit sees a row that it is judged on, nor a feature that is left out", {
  rows <- cbind(table, id = 1:120, pair = rep(1:60, each = 2))
  overlaps <- absent <- c()
  spy <- function(train) {
    expect_lt(nrow(train), 120)
    absent <<- union(absent, setdiff(names(rows), names(train)))
    model <- lm(y ~ . - id - pair, train)
    function(new) {
      overlaps <<- c(overlaps, sum(new$pair %in% train$pair))
      predict(model, new)
    }
  }
  loco(spy, rows, "y", cv = 2, groups = "pair", features = c("a", "b"))
  # The first call shows what kind of model it makes.
  expect_identical(unique(overlaps[-1]), 0L)
  expect_setequal(absent, c("a", "b"))
})

test_that("what would let a refit learn from other rows is refused", {
  expect_error(loco(function(rows) lm(y ~ ., table), table), "has learnt from others")
  outside <- table$c
  expect_error(loco(lm(y ~ a + b, table, weights = outside), table), "weights = outside, which is no column of data")
  expect_error(loco(function(rows) lm(y ~ a + b, rows), table), "lacked 'a'")
  expect_error(loco(function(rows) rows$a, table, "y"), "must fit a model")
  expect_error(loco(lm(y ~ a, table), table, cv = list(list(1:70, 61:120))), "Split 1 of cv has rows on both sides")
  expect_error(shuffle(lm(y ~ a, table), table, cv = 2, train = table), "Leave train out")
  expect_error(loco(lm(y ~ a + b, table), transform(table, a = replace(a, 3, NA))), "na.omit")
  rare <- cbind(table, site = c("x", rep(c("u", "v"), length.out = 119)))
  expect_error(loco(lm(y ~ a + site, rare), rare), "level 'x' of site. Merge")
  expect_error(loco(lm(y ~ a, table), table, n_repeats = 2), "Unknown argument\\(s\\): 'n_repeats'")
  expect_equal(
    loco(lm(y ~ a + b, table, weights = table$c, subset = 1:60), table)$importance,
    loco(lm(y ~ a + b, table, weights = c), table)$importance
  )
})

test_that("a model is refitted after its data are gone, from one seed, and leaves the stream alone", {
  skip_if_not_installed("randomForest")
  model <- local({
    gone <- table
    size <- 15
    model <- randomForest::randomForest(y ~ a + b + c, gone, ntree = size, mtry = 3)
    rm(gone)
    unserialize(serialize(model, NULL))
  })
  expect_identical(loco(model, table, cv = 2, parallel = 2)$importance, loco(model, table, cv = 2)$importance)
  after <- function(code) withr::with_seed(1, c(length(code) * 0 + runif(1)))
  expect_identical(after(pyimp_loco_importance(model, table, cv = 2)), after(sample.int(.Machine$integer.max, 1)))
  rm("size", envir = environment(model$terms))
  expect_error(loco(model, table), "ntree = size, which is no longer found")
})

test_that("a fitting function equals the model that it makes, whatever it returns", {
  rows <- table_data()[c("a", "b", "class")]
  fit <- function(rows) glm(class ~ ., binomial, rows)
  expected <- loco(fit(rows), rows)
  expect_named(expected$baseline, "neg_brier_score")
  expect_equal(loco(fit, rows)$importance, expected$importance)
  predictor <- function(rows) (function(model) function(new) predict(model, new, type = "response"))(force(fit(rows)))
  expect_equal(loco(predictor, rows, "class")$importance, expected$importance)
  expect_length(capture_warnings(loco(function(rows) if (nzchar(warning("again"))) fit(rows), rows)), 2)
})

test_that("a stepwise model is refitted in Python", {
  model <- withr::with_seed(1, pyimp_SCE(y ~ ., table, Ntree = 10))
  expect_identical(summary(shuffle(model, cv = "oob"))$name[1], "a")
  expect_identical(summary(loco(model, table, cv = 2))$name[1], "a")
  expect_contains(eliminate(model, table, cv = 2, importance = "wilks")$selected, "a")
})

test_that("each tree of an R forest judges the rows that it did not draw", {
  skip_if_not_installed("randomForest")
  skip_if_not_installed("ranger")
  withr::local_seed(1)
  forests <- list(
    randomForest::randomForest(y ~ a + b + site, train, ntree = 8, keep.inbag = TRUE),
    randomForest::randomForest(three ~ a + b + site, train, ntree = 8, keep.inbag = TRUE),
    ranger::ranger(y ~ a + b + site, train, num.trees = 8, keep.inbag = TRUE),
    ranger::ranger(three ~ a + b + site, train, num.trees = 8, keep.inbag = TRUE),
    ranger::ranger(three ~ a + b + site, train, num.trees = 8, keep.inbag = TRUE, probability = TRUE)
  )
  for (forest in forests) {
    expect_lt(pyimp_test(shuffle(forest, train, cv = "oob", n_repeats = 2))$p_value[1], 0.01)
    expect_error(shuffle(forest, train[250:1, ], cv = "oob"), "in their order")
  }
  errors <- (predict(forests[[1]], train, predict.all = TRUE)$individual - train$y)^2
  errors[forests[[1]]$inbag > 0] <- NA
  expect_equal(
    shuffle(forests[[1]], train, cv = "oob")$baseline[[1]], mean(rowMeans(errors, na.rm = TRUE), na.rm = TRUE)
  )
  expect_error(shuffle(lm(y ~ a, train), train, cv = "oob"), "keep.inbag = TRUE")
})
