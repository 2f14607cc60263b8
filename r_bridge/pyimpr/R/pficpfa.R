#' Permutation importance of components
#'
#' Measures how much test performance falls when each component or covariate is shuffled. Nothing is refitted.
#'
#' @inheritParams pyimp_cpfa
#' @param object A result of [pyimp_cpfa()]; for `summary()`, of `pyimp_pficpfa()`.
#' @param nshuffles The number of shuffles of each feature in each replication.
#' @param type `"marginal"` shuffles the feature. `"conditional"` takes its values from samples that are
#'   alike in the other features, and so asks what it adds to them. Naming a `conditional.model` implies it.
#' @param conditional.model `"ridge"` or `"rf"`: what predicts a feature from the others.
#' @param ridge.lambda The ridge penalty for a result with `r_compatible = TRUE`. Otherwise it is learnt.
#' @param ntree,nodesize The size of the forest, and of the nodes that it leaves unsplit. Unless the
#'   result has `r_compatible = TRUE`, they are 100 and 20 when left out.
#' @param safealign `TRUE` pools only the replications whose components match the target's; `"component"`
#'   decides that for each component.
#' @param safealign.stat,safealign.threshold How a replication's congruences are summarised, and the value
#'   that this must exceed.
#' @param x A result of `pyimp_pficpfa()`.
#' @param metric The measure to draw.
#' @param ... For `summary()`, arguments of [pyimp_test()].
#' @return A list of class `pyimp_pficpfa`. Its table `importance`, which `as.data.frame()` returns, has the
#'   `mean`, `median` and `sd` over replications of the intact measure minus the shuffled one, for each `nfac`,
#'   `feature`, `method` and `metric`. In its column `importance` larger always means more important, for
#'   error rates too. `summary()` returns the tests of [pyimp_test()].
#' @examplesIf pyimp_available()
#' set.seed(1)
#' data <- pyimp_simcpfa(c(6, 5, 80), corresp = c(0.7, 0.1), smethod = "eigende")
#' importance <- pyimp_pficpfa(pyimp_cpfa(data$X, data$y, nfac = 2, method = "RDA"))
#' summary(importance)
#' plot(importance)
#' @export
pyimp_pficpfa <- function(object, nshuffles = 10, type = c("marginal", "conditional"),
                          conditional.model = c("ridge", "rf"), ridge.lambda = 1e-4, ntree = 500, nodesize = 5,
                          safealign = FALSE, safealign.stat = c("min", "mean", "median"),
                          safealign.threshold = 0.9, parallel = FALSE, cl = NULL, verbose = TRUE) {
  check_class(object, "object", "pyimp_cpfa")
  type <- check_choice(type, "type", c("marginal", "conditional"))
  conditional.model <- check_choice(conditional.model, "conditional.model", c("ridge", "rf"))
  safealign.stat <- check_choice(safealign.stat, "safealign.stat", c("min", "mean", "median"))
  data <- list(
    result = state_of(object), random_state = random_state(object$r_compatible), parallel = n_jobs(parallel, cl)
  )
  # What was left out is for Python to settle: a conditional.model implies a conditional shuffle.
  unset <- setdiff(c("type", "conditional.model", "ridge.lambda", "ntree", "nodesize"), names(match.call()))
  options <- mget(setdiff(names(formals()), c("object", "parallel", "cl", unset)))
  result <- call_python("workflow.pficpfa", data, options, workflow_names)
  structure(result, class = c("pyimp_pficpfa", "pyimp_result"))
}

#' @rdname pyimp_pficpfa
#' @export
plot.pyimp_pficpfa <- function(x, metric = "acc", ...) draw_result(x, "plot", list(metric = metric))

#' @rdname pyimp_pficpfa
#' @export
summary.pyimp_pficpfa <- function(object, ...) pyimp_test(object, ...)

#' @export
print.pyimp_pficpfa <- function(x, ...) {
  table <- x$importance[x$importance$metric == "acc", c("nfac", "name", "method", "importance", "sd", "n")]
  heading <- sprintf("Mean drop in test accuracy when a feature is shuffled (%s), over n replications", x$type)
  show_result(x, table, c(heading, x$notes))
}
