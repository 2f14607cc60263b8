#' Permutation importance of components
#'
#' Measures how much test performance falls when each component or covariate is shuffled. Nothing is refitted.
#'
#' @inheritParams pyimp_cpfa
#' @param object A result of [pyimp_cpfa()].
#' @param nshuffles The number of shuffles of each feature in each replication; 10 by default.
#' @param type `"marginal"`, the default, shuffles the feature. `"conditional"` takes its values from samples that are
#'   alike in the other features, and so asks what it adds to them. Naming a `conditional.model` implies it.
#' @param conditional.model `"ridge"` or `"rf"`: what predicts a feature from the others.
#' @param ridge.lambda The ridge penalty for a result with `r_compatible = TRUE`. Otherwise it is learnt.
#' @param ntree,nodesize The size of the forest, and of the nodes that it leaves unsplit. Unless the
#'   result has `r_compatible = TRUE`, they are 100 and 20 when left out.
#' @param safealign `TRUE` pools only the replications whose components match the target's; `"component"`
#'   decides that for each component.
#' @param safealign.stat,safealign.threshold How a replication's congruences are summarised (`"min"`, the
#'   default, `"mean"` or `"median"`), and the value that this must exceed, by default 0.9.
#' @return A list of class `pyimp_pficpfa`. Its table `importance`, which `as.data.frame()` returns, has the
#'   `mean`, `median` and `sd` over replications of the intact measure minus the shuffled one, for each `nfac`,
#'   `feature`, `method` and `metric`. In its column `importance` larger always means more important, for
#'   error rates too. `summary()` returns the tests of [pyimp_test()], and takes its arguments.
#' @seealso [plot.pyimp_importance()].
#' @examplesIf pyimp_available()
#' set.seed(1)
#' data <- pyimp_simcpfa(c(6, 5, 80), corresp = c(0.7, 0.1), smethod = "eigende")
#' importance <- pyimp_pficpfa(pyimp_cpfa(data$X, data$y, nfac = 2, method = "RDA"))
#' summary(importance)
#' plot(importance)
#' @export
pyimp_pficpfa <- function(object, nshuffles = NULL, type = NULL, conditional.model = NULL, ridge.lambda = NULL,
                          ntree = NULL, nodesize = NULL, safealign = NULL, safealign.stat = NULL,
                          safealign.threshold = NULL, parallel = NULL, cl = NULL, verbose = NULL) {
  data <- list(state_of(object, "pyimp_cpfa"), random_state = random_state(object$r_compatible))
  call_python("pficpfa", data, options_but("object"), class = "pyimp_pficpfa")
}

#' @export
summary.pyimp_pficpfa <- function(object, ...) pyimp_test(object, ...)
