#' Tune on all samples, and predict new ones
#'
#' Fits the component models to all the samples and tunes each method on their weights. The cross-validated
#' errors serve to choose parameters; for the error on new samples use [pyimp_cpfa()].
#'
#' @inheritParams pyimp_cpfa
#' @param foldid The fold of each sample, or `"blocks"` to make each fold a run of neighbouring samples.
#' @param nfac,method As in [pyimp_cpfa()]. In `predict()`, by default all that were fitted.
#' @return A list of class `pyimp_tunecpfa`. Its table `tuning`, which `summary()` returns, holds the tuned
#'   parameters and their cross-validated error; `plot()` draws that error, and `best` names the `nfac` and
#'   method that it favours. The result also keeps `x` and `z`.
#'
#'   `predict()` returns, for each `nfac` and method under names such as `fac.2plr`: a data frame of factors
#'   or numbers for `type = "response"`; or a list for `"prob"`, with the second class's probability if there are two
#'   and otherwise a matrix. For `"classify.weights"` it returns a list with the features for each `nfac`.
#'   With `best = TRUE` it returns the one vector or matrix.
#' @examplesIf pyimp_available()
#' set.seed(1)
#' data <- pyimp_simcpfa(c(6, 5, 80), corresp = c(0.7, 0.1), smethod = "eigende")
#' tuned <- pyimp_tunecpfa(data$X[, , 1:70], data$y[1:70], nfac = 2, method = c("PLR", "RDA"))
#' tuned
#' predict(tuned, data$X[, , 71:80])
#' @export
pyimp_tunecpfa <- function(x, y, z = NULL, model = NULL, nfac = NULL, nfolds = NULL, method = NULL, family = NULL,
                           parameters = list(), foldid = NULL, prior = NULL, cmode = NULL, parallel = NULL,
                           cl = NULL, verbose = NULL, compscale = NULL, pcarot = NULL, ..., const = NULL,
                           nstart = NULL, ctol = NULL, maxit = NULL, solver = NULL, class_weight = NULL,
                           groups = NULL, preprocess = NULL, r_compatible = NULL) {
  study <- read_study(options_but(), list(...))
  fit_study("tunecpfa", study, list(random_state = random_state(r_compatible)), training = list(x = x, z = study$z))
}

#' @rdname pyimp_tunecpfa
#' @param object A result of `pyimp_tunecpfa()`.
#' @param newdata,newdata.z New samples and their covariates, laid out as `x` and `z` were; by default those.
#'   Samples, modes, levels and covariates that have names are matched by name.
#' @param type What to predict.
#' @param threshold With two classes, the probability that the second must exceed; by default 0.5.
#' @param best Whether to predict with one model only: of those asked for, the one that cross-validation favours.
#' @export
predict.pyimp_tunecpfa <- function(object, newdata = NULL, newdata.z = NULL, method = NULL,
                                   type = c("response", "prob", "classify.weights"), threshold = NULL, ...,
                                   nfac = NULL, best = FALSE) {
  check_no_dots(...)
  classes <- object$layout$classes
  types <- c("response", "prob", "classify.weights")
  type <- check_choice(
    check_choice(type, "type", types), "type, for this y,", setdiff(types, if (!length(classes)) "prob")
  )
  if (is.null(newdata)) newdata.z <- newdata.z %||% object$training$z
  samples <- read_new_samples(object, newdata %||% object$training$x, "newdata")
  newdata.z <- match_rows(list(newdata = samples, newdata.z = newdata.z))$newdata.z
  fitted <- unique(object$tuning$method)
  if (length(method)) method <- ifelse(method %in% fitted, method, toupper(method))
  if (!best) {
    models <- expand.grid(
      method = method %||% fitted, nfac = nfac %||% unique(object$tuning$nfac), stringsAsFactors = FALSE
    )
  }
  data <- list(
    state_of(object), newdata = samples_for_python(samples, object$model == "parafac2", names = NULL), kind = type,
    newdata.z = read_covariates(newdata.z, "newdata.z"), second = if (length(classes) == 2) classes[2]
  )
  wanted <- if (best) list(list(nfac, method)) else Map(list, models$nfac, models$method)
  found <- call_python("workflow.predict", data, list(models = wanted, threshold = threshold))
  found <- lapply(found, function(each) {
    if (type == "response") return(like(each, object$layout$y))
    each <- `rownames<-`(as.matrix(each), samples$names)
    if (type == "prob") each <- in_class_order(each, classes)
    if (type == "prob" && length(classes) == 2) setNames(each[, 2], samples$names) else each
  })
  if (best) return(if (type == "response") setNames(found[[1]], samples$names) else found[[1]])
  if (type == "classify.weights") return(setNames(found, paste0(unique(models$nfac), "-component(s)")))
  names(found) <- paste0("fac.", models$nfac, tolower(models$method))
  if (type == "prob") return(found)
  `rownames<-`(list2DF(found), if (!anyDuplicated(samples$names) && !anyNA(samples$names)) samples$names)
}
