#' Classify samples by their component weights
#'
#' Each replication splits the samples, fits a component model for each `nfac` to the training set, tunes
#' the classifiers on its sample weights, and scores them on the test set. The components of all
#' replications are then aligned for [pyimp_pficpfa()].
#'
#' @section Differences from the package cpfa:
#' By default splits and folds are stratified, fits converge more tightly, Parafac2's sample weights are
#' non-negative, and components are aligned. `r_compatible = TRUE` follows cpfa's splits, folds, starts and
#' stopping rule, which reproduces its results with PLR and RDA; the other four methods agree in
#' distribution. Labels may be of any type, and `x` may hold `NA`.
#'
#' @param x An array of three or four modes, samples last; for Parafac2 also a list of slices, one for each
#'   sample; for PCA also a matrix with samples in rows; or a [pyimp_long_table()]. Its dimnames label the
#'   tables and figures, and `NA` marks a missing cell.
#' @param y The class of each sample, at least three samples to a class. Like `z`, `groups` and `foldid`, it is
#'   matched to `x` by name where both name the samples.
#' @param z Numeric covariates, a row for each sample, to use beside the components.
#' @param model `"parafac"`, `"parafac2"` or `"pca"`.
#' @param nfac Numbers of components. Each is a model of its own.
#' @param nrep The number of replications: 5, or as many as there are `seeds` or `splits`.
#' @param ratio The share of the samples that trains.
#' @param nfolds The number of folds for tuning.
#' @param align Whether to match the order and signs of components across replications.
#' @param method Any of `"PLR"`, `"SVM"`, `"RF"`, `"NN"`, `"RDA"`, `"GBM"` and `"SCE"`.
#' @param family `"binomial"` or `"multinomial"`. It follows from `y`, and is only checked.
#' @param parameters A named list of tuning grids: `alpha`, `lambda` (PLR); `gamma`, `cost` (SVM); `ntree`,
#'   `nodesize` (RF); `size`, `decay` (NN); `rda.alpha`, `delta` (RDA); `eta`, `max.depth`, `subsample`,
#'   `nrounds` (GBM).
#' @param type.out Whether `as.data.frame()` gives the `"measures"` or their `"descriptives"`. The result
#'   holds both.
#' @param foldid The fold of each sample; or a list with, for each replication, the fold of each training
#'   sample.
#' @param prior Class shares, named or in the order of the levels. A larger share gives a class *less* weight.
#' @param cmode The mode of an array that lists the samples.
#' @param seeds One for each replication. The default is 1, 2 and so on, so a run repeats without
#'   [set.seed()]; give other seeds for other splits.
#' @param plot.out,plot.measures Whether to draw box plots, and of which measures besides accuracy.
#' @param parallel `TRUE` for all cores, or a number of threads. The result does not depend on it.
#' @param cl A cluster. Only its size is used, as the number of threads.
#' @param verbose Whether to show a progress bar once a run proves long.
#' @param compscale Whether to standardise the features on the training set.
#' @param pcarot `"unrotated"` or `"varimax"`, for PCA.
#' @param ... Settings of one mode, named as in the package multiway: `Afixed`, `Bstart`, `Cstruc`,
#'   `Bmodes` and so on, and `control`, a list of `df`, `degree` and `intercept` with an entry for each mode.
#'   `backfit` and `output` are accepted and have no effect.
#' @param const Constraint codes such as `"nonneg"`, `"orthog"`, `"smooth"` or `"unimod"`: one for each mode
#'   with the samples last, or named by mode, as in `c(B = "nonneg")`.
#' @param nstart,ctol,maxit The number of random starts, the convergence tolerance and the most iterations.
#' @param class_weight The weight of each class's samples, named or in the order of the levels; or
#'   `"balanced"` (the default) or `"none"`.
#' @param positive Which of two classes the measures count as positive. By default the second level.
#' @param groups A label for each sample. Samples of one group stay together in splits and folds.
#' @param splits A list with, for each replication, a list of the training and the test positions.
#' @param preprocess A list of [pyimp_steps].
#' @param r_compatible Whether to follow the R package's draws and rules, to reproduce its numbers.
#' @return A list of class `pyimp_cpfa`, with
#'   \item{measures}{The eleven test measures of [pyimp_cpm()], by replication, `nfac` and method.}
#'   \item{descriptives}{Their mean, median and sd, and what always answering the commonest class scores.
#'     `summary()` returns this table.}
#'   \item{predictions}{The true and the predicted class of each test sample.}
#'   \item{tuning}{The tuned parameters and their cross-validated error.}
#'   \item{trainIDs, testIDs}{The samples' positions, for each replication.}
#'
#'   `$descriptive` and `$measure` give the tables in the shape that the package cpfa does.
#' @seealso [pyimp_diagnostics()] to choose `nfac`, [pyimp_plotcpfa()] to see the components, and
#'   [pyimp_tunecpfa()] to classify new samples.
#' @examplesIf pyimp_available()
#' set.seed(1)
#' data <- pyimp_simcpfa(c(6, 5, 80), corresp = c(0.7, 0.1), smethod = "eigende")
#' fit <- pyimp_cpfa(data$X, data$y, nfac = 1:2, method = c("PLR", "RDA"))
#' fit
#' plot(fit)
#' @export
pyimp_cpfa <- function(x, y, z = NULL, model = c("parafac", "parafac2", "pca"), nfac = 1, nrep = NULL,
                       ratio = 0.8, nfolds = 10, align = TRUE,
                       method = c("PLR", "SVM", "RF", "NN", "RDA", "GBM"), family = NULL,
                       parameters = list(), type.out = c("measures", "descriptives"), foldid = NULL,
                       prior = NULL, cmode = NULL, seeds = NULL, plot.out = FALSE, plot.measures = NULL,
                       parallel = FALSE, cl = NULL, verbose = TRUE, compscale = TRUE,
                       pcarot = c("unrotated", "varimax"), ..., const = NULL, nstart = 10, ctol = NULL,
                       maxit = NULL, class_weight = NULL, positive = NULL, groups = NULL, splits = NULL,
                       preprocess = NULL, r_compatible = FALSE) {
  type.out <- check_choice(type.out, "type.out", c("measures", "descriptives"))
  study <- read_study(environment(), list(...))
  classes <- study$layout$classes
  positive <- if (is.null(positive)) (if (length(classes) == 2) classes[2]) else as.character(positive)
  result <- call_python(
    "workflow.cpfa",
    c(study$data, list(splits = read_splits(splits, study$samples))),
    c(study$options, list(nrep = nrep, ratio = ratio, align = align, seeds = unname(seeds), positive = positive)),
    workflow_names
  )
  result$predictions <- name_predictions(result$predictions, study$layout$y, study$samples$names)
  result <- workflow_result(result, study, "pyimp_cpfa", type.out = type.out, positive = positive)
  if (isTRUE(plot.out)) plot(result, union("acc", plot.measures))
  result
}

workflow_names <- c(x = "X", cmode = "sample_axis", verbose = "progress", parallel = "n_jobs")

# Reads the arguments that pyimp_cpfa() and pyimp_tunecpfa() share, from the caller's environment.
read_study <- function(given, extras) {
  if (length(extras) && !all(nzchar(names(extras) %||% ""))) refuse("Arguments after pcarot need names.")
  model <- check_choice(tolower(given$model), "model", c("parafac", "parafac2", "pca"))
  samples <- read_samples(given$x, "x", given$cmode, model == "parafac2", list(given$y, given$groups), given$z)
  folds <- given$foldid
  if (is.list(folds) && length(samples$names) && length(unlist(lapply(folds, names)))) {
    refuse("The folds in a list go by position among the training samples. Drop their names, or give one vector.")
  }
  by_sample <- c(if (!isTRUE(samples$is_long)) mget(c("y", "z", "groups"), given), list(foldid = if (!is.list(folds)) folds))
  by_sample <- match_rows(c(list(x = samples), by_sample))
  about <- if (isTRUE(samples$is_long)) columns_about(given) else vectors_about(by_sample)
  classes <- levels(droplevels(about$y))
  if (length(given$family) == 1) {
    check_choice(given$family, "family, for this y,", if (length(classes) > 2) "multinomial" else "binomial")
  }
  cmode <- samples$axis %||% if (length(samples$levels) == 1) 1L else length(samples$levels) + 1L
  data <- list(
    x = samples$X, modes = mode_labels(samples, model), cmode = cmode - 1L,
    foldid = if (is.list(folds)) lapply(unname(folds), as_folds) else as_folds(by_sample$foldid),
    parallel = n_jobs(given$parallel, given$cl)
  )
  options <- list(
    model = model, nfac = unname(given$nfac), parameters = read_grids(given$parameters),
    pcarot = check_choice(given$pcarot, "pcarot", c("unrotated", "varimax")),
    prior = by_class(given$prior, "prior", classes),
    class_weight = by_class(given$class_weight, "class_weight", classes),
    const = read_constraints(given$const, extras, samples, model),
    preprocess = read_steps(given$preprocess, samples$levels)
  )
  as_given <- c("nfolds", "method", "verbose", "compscale", "nstart", "ctol", "maxit", "r_compatible")
  layout <- list(
    y = no_samples(about$y), classes = classes, levels = samples$levels, cmode = cmode,
    covariates = about$covariates, is_long = isTRUE(samples$is_long)
  )
  options <- c(options, mget(as_given, given))
  list(data = c(data, about$data), options = options, samples = samples, layout = layout, z = by_sample$z)
}

columns_about <- function(given) {
  data <- list(y = given$y, z = if (length(given$z)) as.list(given$z), groups = given$groups)
  list(y = as_classes(given$x$table[given$y], "y"), covariates = given$z, data = data)
}

vectors_about <- function(given) {
  y <- as_classes(given$y, "y")
  z <- given$z
  if (!is.null(z) && is.null(colnames(z))) {
    z <- as.data.frame(z)
    names(z) <- paste0("z", seq_along(z))
  }
  labels <- Map(as_given_labels, given[c("y", "groups")], c("y", "groups"))
  list(y = y, covariates = colnames(z), data = c(labels, list(z = read_covariates(z, "z"))))
}

read_grids <- function(parameters) {
  if (length(parameters) && is.null(names(parameters))) {
    refuse("parameters must be a named list, such as list(alpha = c(0, 1)).")
  }
  grids <- lapply(Filter(Negate(is.null), parameters), unname)
  if (length(grids)) grids
}

as_folds <- function(folds) if (!is.null(folds)) as_numbers(as.integer(factor(folds)), "foldid")

read_splits <- function(splits, samples) {
  count <- samples$count
  if (is.null(splits)) return(NULL)
  lapply(unname(splits), function(pair) {
    if (!is.list(pair) || length(pair) != 2) {
      refuse("Each element of splits must be a list of the training and the test positions.")
    }
    if (setequal(names(pair), c("train", "test"))) pair <- pair[c("train", "test")]
    lapply(unname(pair), function(ids) {
      if (is.logical(ids) && length(ids) == count && !anyNA(ids)) {
        ids <- which(ids[level_positions(names(ids), samples$names, "splits")])
      }
      as.array(check_positions(ids, "splits", count) - 1L)
    })
  })
}

name_predictions <- function(table, y, names) {
  table[c("truth", "predicted")] <- lapply(table[c("truth", "predicted")], like, y)
  table$name <- names[table$sample]
  table
}

workflow_result <- function(result, study, class, ...) {
  layout <- study$layout
  if (layout$is_long) layout$levels[] <- result$levels
  result$levels <- NULL
  settings <- list(model = study$options$model, r_compatible = study$options$r_compatible, ..., layout = layout)
  structure(c(result, settings), class = c(class, "pyimp_result"))
}

#' @rdname pyimp_cpfa
#' @param metric The measures to draw.
#' @export
plot.pyimp_cpfa <- function(x, metric = "acc", ...) draw_result(x, "plot", list(metric = metric))

#' @export
`$.pyimp_cpfa` <- function(x, name) {
  if (!name %in% c("measure", "descriptive")) return(NextMethod())
  table <- x[["measures"]]
  models <- paste0("fac.", table$nfac, tolower(table$method))
  metrics <- c("err", "acc", "tpr", "fpr", "tnr", "fnr", "ppv", "npv", "fdr", "fom", "fs")
  cells <- list(factor(models, unique(models)), table$replication)
  values <- unlist(lapply(table[metrics], tapply, cells, identity))
  measure <- aperm(array(values, c(lengths(lapply(cells, unique)), length(metrics))), c(1, 3, 2))
  dimnames(measure) <- list(unique(models), metrics, NULL)
  if (name == "measure") return(measure)
  lapply(list(mean = mean, median = stats::median, sd = stats::sd), function(f) apply(measure, 1:2, f, na.rm = TRUE))
}

#' @export
summary.pyimp_cpfa <- function(object, ...) object$descriptives

#' @export
as.data.frame.pyimp_cpfa <- function(x, ...) x[[x$type.out]]

#' @export
print.pyimp_cpfa <- function(x, ...) {
  table <- x$descriptives[x$descriptives$metric == "acc", c("nfac", "method", "mean", "sd", "majority")]
  rows <- x$predictions
  recall <- tapply(rows$truth == rows$predicted, rows[c("nfac", "method", "truth")], mean)
  table$balanced <- rowMeans(recall, na.rm = TRUE, dims = 2)[cbind(as.character(table$nfac), table$method)]
  table[-(1:2)] <- round(table[-(1:2)], 3)
  show_result(x, table[order(-table$mean), ], c(
    sprintf(
      "cpfa with %s: %d replication(s), %d training and %d test samples",
      x$model, length(x$trainIDs), length(x$trainIDs[[1]]), length(x$testIDs[[1]])
    ),
    paste0("Classes: ", toString(x$layout$classes, 70), sprintf("; %s is positive", x$positive)),
    "Test accuracy, that of always answering the commonest class, and the mean over classes:"
  ))
}
