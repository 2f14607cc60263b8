needs_python()
data <- multiway_data()
ids <- paste0("s", 1:60)
X <- `dimnames<-`(data$X, list(letter = letters[6:1], dose = c(1, 2, 5, 10, 20), sample = ids))
y <- setNames(data$y, ids)
z <- withr::with_seed(1, data.frame(age = as.integer(y) + rnorm(60), height = rnorm(60), row.names = ids))
groups <- setNames(rep(1:30, each = 2), ids)
folds <- setNames(rep(1:3, 20), ids)
table <- `rownames<-`(table_data(60), ids)
long <- as.data.frame.table(X, stringsAsFactors = FALSE)
long$y <- y[long$sample]
as_long <- function(table) pyimp_long_table(table, "sample", c("letter", "dose"), "Freq")
tuned <- quick_tune(X, y, z)
named <- function(column) setNames(table[[column]], ids)

# Each call, with those of its inputs that may come in any order.
calls <- list(
  cpfa = list(function(...) quick_cpfa(X, ...)$predictions, y = y, z = z, groups = groups),
  tunecpfa = list(function(...) predict(quick_tune(X, ...), type = "prob"), y = y, z = as.matrix(z), foldid = folds),
  predict = list(
    function(...) predict(tuned, ..., type = "prob")[[1]][ids],
    newdata = X, newdata.z = z
  ),
  cpm = list(function(...) pyimp_cpm(y, ...), y = setNames(rev(data$y), ids)),
  evaluate = list(function(...) pyimp_evaluate(named("y"), ...), Testing_data = named("a")),
  permutation = list(
    function(...) {
      withr::with_seed(
        1, pyimp_test(pyimp_permutation_importance(glm(class ~ a + b, binomial, table_data()), table[1:2], ...))
      )
    },
    y = named("class"), sample_weight = named("c"), groups = groups, prior = c(low = 0.2, high = 0.8),
    cost = matrix(c(0, 5, 1, 0), 2, dimnames = rep(list(c("low", "high")), 2))
  )
)

reordered <- function(x) {
  if (is.null(dim(x))) return(x[sample(length(x))])
  x <- do.call(`[`, c(list(x), lapply(dim(x), sample), drop = FALSE))
  if (length(dim(x)) > 2) aperm(x, sample(length(dim(x)))) else x
}

for (name in names(calls)) test_that(paste("reordering a labelled input of", name, "changes nothing"), {
  run <- calls[[name]][[1]]
  inputs <- calls[[name]][-1]
  expected <- do.call(run, inputs)
  withr::local_seed(1)
  for (moved in c(as.list(names(inputs)), list(names(inputs)))) {
    changed <- replace(inputs, moved, lapply(inputs[moved], reordered))
    # The columns of z in training are features, whose order is the user's to choose.
    if (!is.null(inputs$z)) changed$z <- changed$z[, colnames(z)]
    expect_equal(do.call(run, changed), expected, label = toString(moved))
  }
})

test_that("a long table's rows may come in any order, and meet covariates by name", {
  shuffled <- as_long(long[withr::with_seed(1, sample(nrow(long))), ])
  expect_equal(predict(tuned, shuffled, z, type = "prob")[[1]][ids], predict(tuned, X, z, type = "prob")[[1]])
  expect_error(predict(tuned, shuffled, `rownames<-`(z, NULL)), "newdata.z has no names")
})

test_that("names that match only in part are refused, and shown", {
  expect_error(quick_cpfa(X, setNames(y, replace(ids, 3, "S3 "))), "S3 ")
  expect_error(quick_cpfa(X, y, z[-7, ]), "s7")
  expect_error(quick_cpfa(X, y, groups = setNames(groups, replace(ids, 2, "s1"))), "s1|s2")
  expect_error(predict(tuned, `dimnames<-`(X, replace(dimnames(X), 1, list(letters[2:7]))), z), "'a'")
  expect_error(quick_cpfa(X, replace(paste(y), 1:9, "Well")), "Well")
  counted <- `rownames<-`(table, NULL)
  expect_error(pyimp_permutation_importance(lm(y ~ a, table), counted, setNames(table$y, 1:60)[60:1]), "row numbers")
})

test_that("an order constraint needs an order that somebody chose", {
  levels_of <- function(dose) {
    long$dose <- dose
    quick_cpfa(as_long(long), "y", const = list(dose = "moninc"))$layout$levels$dose
  }
  expect_error(levels_of(long$dose), "depends on the order")
  expect_error(levels_of(factor(long$dose)), "depends on the order")
  expect_identical(levels_of(as.numeric(long$dose)), dimnames(X)$dose)
  expect_identical(levels_of(factor(long$dose, dimnames(X)$dose)), dimnames(X)$dose)
  sorted <- tapply(long$Freq, long[c("letter", "dose", "sample")], identity)
  expect_error(quick_cpfa(sorted, y, const = list(dose = "moninc")), "depends on the order")
})

test_that("code written for cpfa's results gets cpfa's tables or an error", {
  fit <- quick_cpfa(X, y, nfac = 1:2, method = c("RDA", "PLR"))
  own <- fit$measures[fit$measures$nfac == 2 & fit$measures$method == "PLR", ]
  expect_equal(fit$measure["fac.2plr", "tpr", ], own$tpr)
  expect_equal(fit$descriptive$mean["fac.2plr", "acc"], mean(own$acc))
  expect_error(fit$mean.opt.tune, "has no 'mean.opt.tune'")
  expect_error(fit$pred, "has no 'pred'")
})
