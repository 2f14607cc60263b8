#' Predict classes or numbers from samples' component weights
#'
#' Each replication splits the samples, fits a component model for each `nfac` to the training set, tunes
#' the methods on its sample weights, and scores them on the test set. The components of all
#' replications are then aligned for [pyimp_pficpfa()].
#'
#' An argument that is left at `NULL` takes pyimp's default.
#'
#' @section Differences from the package cpfa:
#' By default `nfac` is chosen from the data, splits and folds are stratified, fits converge more tightly,
#' Parafac2's sample weights are non-negative, and components are aligned. `r_compatible = TRUE` follows cpfa's
#' splits, folds, starts and stopping rule, which reproduces its results with PLR and RDA; the other four agree in
#' distribution. Labels may be of any type, and `x` may hold `NA`.
#'
#' @param x An array of three or four modes, samples last; for Parafac2 also a list of slices, one for each
#'   sample; for PCA and N-PLS also a matrix with samples in rows; or a [pyimp_long_table()]. Its dimnames label the
#'   tables and figures, and `NA` marks a missing cell.
#' @param y Each sample's class, with at least three samples to a class, or its number.
#'   Like `z`, `groups` and `foldid`, it is
#'   matched to `x` by name where both name the samples.
#' @param z Numeric covariates, a row for each sample, to use beside the components.
#' @param model `"parafac"` (the default), `"parafac2"`, `"pca"` or `"npls"`; see [pyimp_parafac()].
#' @param nfac Numbers of components. Each is a model of its own. By default 1 to 4, or to 8 for N-PLS, as far as
#'   the data can carry them; and 1 with `r_compatible`.
#' @param nrep The number of replications: 5, or as many as there are `seeds` or `splits`.
#' @param ratio The share of the samples that trains; 0.8 by default.
#' @param nfolds The number of folds for tuning; 10 by default.
#' @param align Whether to match the order and signs of components across replications.
#' @param method Any of `"PLR"`, `"SVM"`, `"RF"`, `"NN"`, `"RDA"`, `"GBM"` and `"SCE"`; by default all but the last.
#'   For numbers `"PLR"` is the elastic net, and there is no `"RDA"`.
#' @param family `"gaussian"` says that `y` holds amounts, such as counts, and `"binomial"` or `"multinomial"` that it
#'   holds classes. By default numbers that are not whole and are mostly distinct are amounts.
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
#' @param plot.out,plot.measures Whether to draw box plots, and of which measures besides the first.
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
#' @param solver `"tensorly"` leaves all of a Parafac or Parafac2 fit to TensorLy. By default pyimp finds its start.
#' @param class_weight The weight of each class's samples, named or in the order of the levels; or
#'   `"balanced"` (the default) or `"none"`.
#' @param positive Which of two classes the measures count as positive. By default the second level.
#' @param groups A label for each sample. Samples of one group stay together in splits and folds.
#' @param splits A list with, for each replication, a list of the training and the test positions. For samples that
#'   follow each other, `"blocks"` tests runs of neighbours, and `"time"` also trains only on what came before.
#'   `"blocks"` is the default for serially correlated numbers, and `"random"` otherwise.
#' @param preprocess A list of [pyimp_steps].
#' @param r_compatible Whether to follow the R package's draws and rules, to reproduce its numbers.
#' @return A list of class `pyimp_cpfa`, with
#'   \item{measures}{The test measures by replication, `nfac` and method: those of [pyimp_cpm()], balanced
#'     accuracy, AUC and log loss; or `rmse`, `mae` and `r2`. The best of them is optimistic: report [pyimp_selected()].}
#'   \item{descriptives}{Their mean, median and sd, and what a constant answer scores.
#'     `summary()` returns this table.}
#'   \item{predictions}{Each test sample's truth and prediction, and the probability of each class.}
#'   \item{tuning}{The tuned parameters and their cross-validated error.}
#'   \item{trainIDs, testIDs}{The samples' positions, for each replication.}
#'
#'   `$descriptive` and `$measure` give the tables in the shape that the package cpfa does.
#' @seealso [plot.pyimp_cpfa()], [pyimp_diagnostics()] and [pyimp_plotcpfa()] to look into the result;
#'   [pyimp_level_importance()] and [pyimp_report()] for findings; [pyimp_tunecpfa()] to predict new samples.
#' @examplesIf pyimp_available()
#' set.seed(1)
#' data <- pyimp_simcpfa(c(6, 5, 80), corresp = c(0.7, 0.1), smethod = "eigende")
#' fit <- pyimp_cpfa(data$X, data$y, nfac = 1:2, method = c("PLR", "RDA"))
#' fit
#' plot(fit)
#' @export
pyimp_cpfa <- function(x, y, z = NULL, model = NULL, nfac = NULL, nrep = NULL, ratio = NULL, nfolds = NULL,
                       align = NULL, method = NULL, family = NULL, parameters = list(),
                       type.out = c("measures", "descriptives"), foldid = NULL, prior = NULL, cmode = NULL,
                       seeds = NULL, plot.out = FALSE, plot.measures = NULL, parallel = NULL, cl = NULL,
                       verbose = NULL, compscale = NULL, pcarot = NULL, ..., const = NULL, nstart = NULL,
                       ctol = NULL, maxit = NULL, solver = NULL, class_weight = NULL, positive = NULL,
                       groups = NULL, splits = NULL, preprocess = NULL, r_compatible = NULL) {
  type.out <- check_choice(type.out, "type.out", c("measures", "descriptives"))
  study <- read_study(options_but("type.out", "plot.out", "plot.measures", "splits", "positive"), list(...))
  classes <- study$layout$classes
  positive <- if (is.null(positive)) (if (length(classes) == 2) classes[2]) else as.character(positive)
  splits <- read_splits(splits, "splits", study$samples$count, study$samples$names)
  result <- fit_study(
    "cpfa", study, list(splits = splits, positive = positive), type.out = type.out, positive = positive
  )
  result$predictions <- with_factors(result$predictions, result)
  if (isTRUE(plot.out)) plot(result, union(if (length(classes)) "acc" else "rmse", plot.measures))
  result
}

# Reads the arguments that pyimp_cpfa() and pyimp_tunecpfa() share.
read_study <- function(given, extras) {
  ragged <- identical(tolower(given$model), "parafac2")
  if (is.list(folds <- given$foldid) && any(lengths(lapply(folds, names)))) {
    refuse(
      "The entries of foldid as a list go by position among the training samples. Drop their names, or give one vector."
    )
  }
  # Text names a column or a rule, and a list goes by replication.
  by_sample <- c(given[c("y", "z", "groups")], list(foldid = if (!is.list(folds) && !is_column_name(folds)) folds))
  about <- read_about(given$x, by_sample, given$cmode, ragged, given$family, if (is_column_name(folds)) folds)
  samples <- about$samples
  classes <- if (!is.null(about$y)) levels(droplevels(about$y))
  folds <- if (is.list(folds)) lapply(unname(folds), as_folds) else as_folds(about$foldid) %||% folds
  options <- utils::modifyList(given[setdiff(names(given), c("x", "cmode", names(by_sample)))], list(
    nfac = unname(given$nfac), seeds = unname(given$seeds), prior = by_class(given$prior, classes),
    class_weight = by_class(given$class_weight, classes), const = NULL, parameters = NULL, preprocess = NULL
  ))
  options <- c(options, list(
    parameters = if (length(grids <- lapply(Filter(Negate(is.null), given$parameters), unname))) grids,
    const = read_const(given$const, samples$levels), settings = read_settings(extras, samples),
    preprocess = read_steps(given$preprocess, samples$levels)
  ))
  list(
    data = c(
      list(x = samples_for_python(samples, ragged, labelled = TRUE), ragged = ragged, foldid = folds), about$data
    ),
    options = options, samples = samples, z = about$z,
    layout = layout_of(samples, y = no_samples(about$y), classes = classes, covariates = about$covariates)
  )
}

fit_study <- function(name, study, data, ...) {
  result <- call_python("workflow.fit", c(list(name), study$data, data), study$options, class = paste0("pyimp_", name))
  model <- tolower(study$options[["model"]] %||% "parafac")
  with_layout(result, study$layout, model = model, r_compatible = isTRUE(study$options$r_compatible), ...)
}

# The `samples`, and what is `given` about each, ready to cross as `data`. `y` comes as a factor unless it holds amounts.
read_about <- function(x, given, cmode, ragged, family, fold_column) {
  is_amount <- function(y) {
    is.numeric(y) && call_python("workflow.is_amount", list(as_numbers(c(y), "y")), list(family = family))
  }
  if (inherits(x, "pyimp_long_table")) {
    y <- if (is_column_name(given$y)) x$table[!duplicated(x$table[[x$sample]]), ][[given$y]]
    amounts <- is_amount(y)
    labels <- list(if (!amounts) given$y, given$groups, intersect(fold_column, names(x$table)))
    samples <- read_long_table(x, labels, c(given$z, if (amounts) given$y))
    data <- list(y = given$y, z = if (length(given$z)) as.list(given$z), groups = given$groups)
    foldid <- match_rows(list(x = samples, foldid = given$foldid))$foldid
    return(
      list(samples = samples, y = if (!amounts) as_classes(y, "y"), covariates = given$z, data = data, foldid = foldid)
    )
  }
  samples <- read_samples(x, "x", cmode, ragged)
  given <- match_rows(c(list(x = samples), given))
  y <- if (is.data.frame(given$y) && ncol(given$y) == 1) given$y[[1]] else given$y
  amounts <- NCOL(y) == 1 && is_amount(y)
  z <- given$z
  if (!is.null(z) && is.null(colnames(z))) z <- setNames(as.data.frame(z), paste0("z", seq_len(NCOL(z))))
  data <- list(
    y = if (amounts) as_numbers(c(y), "y") else as_given_labels(y, "y"),
    groups = as_given_labels(given$groups, "groups"), z = read_covariates(z, "z")
  )
  y <- if (!amounts) as_classes(y, "y")
  list(samples = samples, y = y, covariates = colnames(z), data = data, z = given$z, foldid = given$foldid)
}

as_folds <- function(folds) if (!is.null(folds)) as_numbers(as.integer(factor(folds)), "foldid")

# Pairs of training and test positions among `count` rows, counted from 0. Anything but a list is Python's to read.
read_splits <- function(splits, name, count, names) {
  if (!is.list(splits)) return(as_option(splits, name))
  lapply(unname(splits), function(pair) {
    if (!is.list(pair) || length(pair) != 2) {
      refuse("Each element of ", name, " must be a list of the training and the test positions.")
    }
    if (setequal(names(pair), c("train", "test"))) pair <- pair[c("train", "test")]
    lapply(unname(pair), function(ids) {
      if (is.logical(ids) && length(ids) == count && !anyNA(ids)) {
        ids <- which(ids[level_positions(names(ids), names, name)])
      }
      as.array(check_positions(ids, name, count) - 1L)
    })
  })
}

# A table's columns of classes as factors, with the levels of the response that `object` was fitted to.
with_factors <- function(table, object) {
  columns <- intersect(c("truth", "predicted", "class", "high"), names(table))
  table[columns] <- lapply(table[columns], like, object$layout$y)
  table
}

#' @export
`$.pyimp_cpfa` <- function(x, name) {
  if (!name %in% c("measure", "descriptive")) return(NextMethod())
  table <- x[["measures"]]
  models <- paste0("fac.", table$nfac, tolower(table$method))
  # The package cpfa has the first eleven.
  metrics <- utils::head(names(table)[-(1:3)], 11)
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
