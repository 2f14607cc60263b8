#' Tune classifiers on all samples, and classify new ones
#'
#' Fits the component models to all the samples and tunes each method on their weights. The cross-validated
#' errors serve to choose parameters; for the error on new samples use [pyimp_cpfa()].
#'
#' @inheritParams pyimp_cpfa
#' @param foldid The fold of each sample.
#' @param method Any of `"PLR"`, `"SVM"`, `"RF"`, `"NN"`, `"RDA"`, `"GBM"` and `"SCE"`. In `predict()`, by
#'   default all that were fitted.
#' @return A list of class `pyimp_tunecpfa`. Its table `tuning`, which `summary()` returns, holds the tuned
#'   parameters and their cross-validated error; `plot()` draws that error. It also keeps `x` and `z`.
#'
#'   `predict()` returns, for each `nfac` and method under names such as `fac.2plr`: a data frame of factors
#'   for `type = "response"`; or a list for `"prob"`, with the second class's probability if there are two
#'   and otherwise a matrix. For `"classify.weights"` it returns a list with the features for each `nfac`.
#' @examplesIf pyimp_available()
#' set.seed(1)
#' data <- pyimp_simcpfa(c(6, 5, 80), corresp = c(0.7, 0.1), smethod = "eigende")
#' tuned <- pyimp_tunecpfa(data$X[, , 1:70], data$y[1:70], nfac = 2, method = c("PLR", "RDA"))
#' tuned
#' predict(tuned, data$X[, , 71:80])
#' @export
pyimp_tunecpfa <- function(x, y, z = NULL, model = c("parafac", "parafac2", "pca"), nfac = 1, nfolds = 10,
                           method = c("PLR", "SVM", "RF", "NN", "RDA", "GBM"), family = NULL,
                           parameters = list(), foldid = NULL, prior = NULL, cmode = NULL, parallel = FALSE,
                           cl = NULL, verbose = TRUE, compscale = TRUE, pcarot = c("unrotated", "varimax"),
                           ..., const = NULL, nstart = 10, ctol = NULL, maxit = NULL, class_weight = NULL,
                           groups = NULL, preprocess = NULL, r_compatible = FALSE) {
  study <- read_study(environment(), list(...))
  data <- c(study$data, list(random_state = random_state(r_compatible)))
  result <- call_python("workflow.tunecpfa", data, study$options, workflow_names)
  workflow_result(result, study, "pyimp_tunecpfa", training = list(x = x, z = study$z))
}

#' @rdname pyimp_tunecpfa
#' @param object A result of `pyimp_tunecpfa()`.
#' @param newdata,newdata.z New samples and their covariates, laid out as `x` and `z` were; by default those.
#'   Samples, modes, levels and covariates that have names are matched by name.
#' @param type What to predict.
#' @param threshold With two classes, the probability that the second must exceed; by default 0.5.
#' @export
predict.pyimp_tunecpfa <- function(object, newdata = NULL, newdata.z = NULL, method = NULL,
                                   type = c("response", "prob", "classify.weights"), threshold = NULL, ...) {
  check_no_dots(...)
  type <- check_choice(type, "type", c("response", "prob", "classify.weights"))
  if (is.null(newdata)) newdata.z <- newdata.z %||% object$training$z
  samples <- read_new_samples(object, newdata %||% object$training$x, "newdata")
  newdata.z <- match_rows(list(newdata = samples, newdata.z = newdata.z))$newdata.z
  data <- list(tuned = state_of(object), newdata = samples$X, newdata.z = read_covariates(newdata.z, "newdata.z"))
  matrices <- function(task, ...) {
    tables <- call_python(task, c(data, list(...)), renamed = c(newdata = "X", newdata.z = "z"))
    lapply(tables, function(table) `rownames<-`(as.matrix(table), samples$names))
  }
  nfac <- unique(object$tuning$nfac)
  if (type == "classify.weights") {
    return(setNames(matrices("workflow.features", nfac = as.list(nfac)), paste0(nfac, "-component(s)")))
  }
  fitted <- unique(object$tuning$method)
  method <- ifelse(method %in% fitted, method, toupper(method))
  models <- expand.grid(method = if (length(method)) method else fitted, nfac = nfac, stringsAsFactors = FALSE)
  shares <- matrices("workflow.probabilities", models = Map(list, models$nfac, models$method))
  names(shares) <- paste0("fac.", models$nfac, tolower(models$method))
  classes <- object$layout$classes
  if (type == "prob") {
    shares <- lapply(shares, in_class_order, classes)
    return(if (length(classes) == 2) lapply(shares, function(p) setNames(p[, 2], rownames(p))) else shares)
  }
  labels <- list2DF(lapply(shares, function(p) like(likeliest(p, classes, threshold), object$layout$y)))
  `rownames<-`(labels, if (!anyDuplicated(samples$names) && !anyNA(samples$names)) samples$names)
}

likeliest <- function(shares, classes, threshold) {
  if (is.null(threshold)) return(colnames(shares)[max.col(shares, "first")])
  if (length(classes) > 2 || !is.numeric(threshold) || !isTRUE(threshold >= 0 & threshold <= 1)) {
    refuse("threshold must be one number from 0 to 1, and applies to two classes; got ", deparse1(threshold), ".")
  }
  shares <- in_class_order(shares, classes)
  # Comparing the two classes keeps a tie a tie, where either alone may miss 0.5 by rounding.
  classes[1 + (shares[, 2] * (1 - threshold) > shares[, 1] * threshold)]
}

#' @export
summary.pyimp_tunecpfa <- function(object, ...) object$tuning

#' @export
as.data.frame.pyimp_tunecpfa <- function(x, ...) x$tuning

#' @export
print.pyimp_tunecpfa <- function(x, ...) {
  show_result(x, x$tuning, sprintf("tunecpfa with %s; classes: %s", x$model, toString(x$layout$classes, 70)))
}

#' @export
plot.pyimp_tunecpfa <- function(x, ...) {
  errors <- tapply(x$tuning$cv_error, list(x$tuning$method, paste("nfac =", format(x$tuning$nfac))), identity)
  graphics::dotchart(errors, xlab = "Cross-validated error", ...)
  invisible(x)
}
