# The same arguments go to the original function and to the prefixed one.
needs_python()

test_that("r_compatible gives the numbers of cpfa", {
  needs_original("cpfa")
  data <- withr::with_seed(1, pyimp_simcpfa(c(6, 5, 60), corresp = c(0.7, 0.1), smethod = "eigende"))
  arguments <- list(
    x = data$X, y = data$y, model = "parafac", nfac = 2, nrep = 3, nfolds = 3, method = c("PLR", "RDA"),
    family = "binomial", parameters = list(alpha = c(0, 1), rda.alpha = 0.5, delta = c(0, 0.1)),
    type.out = "measures", align = TRUE, verbose = FALSE, nstart = 3, const = rep("uncons", 3)
  )
  theirs <- do.call(cpfa::cpfa, arguments)
  ours <- do.call(pyimp_cpfa, c(arguments, r_compatible = TRUE))
  expect_equal(ours$trainIDs, theirs$trainIDs)
  expect_equal(c(t(ours$measures[4:14])), c(aperm(theirs$measure, c(2, 1, 3))))

  expect_equal(ours$measure, theirs$measure)
  described <- do.call(cpfa::cpfa, replace(arguments, "type.out", "descriptives"))
  expect_equal(ours$descriptive, described$descriptive)

  accuracy <- function(table) table$mean[table$metric == "acc"]
  expect_equal(
    accuracy(withr::with_seed(7, pyimp_pficpfa(ours, nshuffles = 4))$importance),
    accuracy(withr::with_seed(7, cpfa::pficpfa(theirs, nshuffles = 4, type = "marginal")))
  )

  arguments[c("nrep", "type.out", "align")] <- NULL
  theirs <- withr::with_seed(2, do.call(cpfa::tunecpfa, arguments))
  ours <- withr::with_seed(2, do.call(pyimp_tunecpfa, c(arguments, r_compatible = TRUE)))
  expect_equal(predict(ours, data$X, type = "prob")$fac.2rda, predict(theirs, data$X, type = "prob")$fac.2rda, tolerance = 1e-6)
  expect_equal(pyimp_cpm(data$y, rev(data$y))$class.eval, cpfa::cpm(data$y, rev(data$y))$class.eval)
})

test_that("r_compatible gives the numbers of SCE, and leaves R's stream where SCE does", {
  needs_original("SCE")
  table <- table_data(60)[1:6]
  arguments <- list(Training_data = table, X = letters[1:5], Y = "y", Nmin = 8, alpha = 0.05, resolution = 100)
  theirs <- do.call(SCE::SCA, arguments)
  ours <- do.call(pyimp_SCA, c(arguments, r_compatible = TRUE))
  expect_equal(predict(ours, table), stats::predict(theirs, table), ignore_attr = TRUE)

  arguments <- c(arguments, mfeature = 2, Ntree = 6, parallel = FALSE)
  theirs <- withr::with_seed(3, list(do.call(SCE::SCE, arguments), runif(1)))
  ours <- withr::with_seed(3, list(do.call(pyimp_SCE, c(arguments, r_compatible = TRUE)), runif(1)))
  expect_identical(ours[[2]], theirs[[2]])
  expect_equal(predict(ours[[1]], table)$Testing, stats::predict(theirs[[1]], table)$Testing, ignore_attr = TRUE)
  wanted <- SCE::importance(theirs[[1]])
  found <- pyimp_importance(ours[[1]])$importance
  expect_equal(found$importance[match(wanted[[1]], found$name)], wanted[[2]])
})

test_that("r_compatible eliminates the predictors that SCE does", {
  needs_original("SCE")
  table <- table_data(70)[1:6]
  arguments <- list(table[1:50, ], table[51:70, ], letters[1:5], "y", 8, 24, verbose = FALSE, parallel = FALSE)
  theirs <- withr::with_seed(3, do.call(SCE::RFE_SCE, arguments))$importance_scores[[2]]
  ours <- withr::with_seed(3, do.call(pyimp_RFE_SCE, c(arguments, r_compatible = TRUE)))$importances
  last <- ours[ours$round == 2, ]
  expect_setequal(last$name, theirs[[1]])
  expect_equal(last$importance[match(theirs[[1]], last$name)], theirs[[2]])
})

test_that("every argument of the originals is accepted, in its place", {
  originals <- list(
    cpfa = c("cpfa", "tunecpfa", "pficpfa", "cpm", "simcpfa", "plotcpfa"),
    SCE = c("SCA", "SCE", "RFE_SCE", "Plot_RFE")
  )
  for (package in names(originals)) {
    needs_original(package)
    for (name in originals[[package]]) {
      theirs <- names(formals(getExportedValue(package, name)))
      expect_identical(names(formals(paste0("pyimp_", name)))[seq_along(theirs)], theirs)
    }
  }
})
