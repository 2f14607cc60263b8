#' Importance by refitting without each feature
#'
#' `pyimp_loco_importance()` (leave one covariate out) measures how much the cross-validated loss rises when the model
#' is refitted without each feature. Features that can stand in for each other all score about 0, so put those in one
#' of `feature_groups`.
#'
#' `pyimp_eliminate()` refits the model again and again, each time without its least important features. The whole
#' elimination is repeated on the training rows of each split and judged on its test rows, so the loss of each round
#' is not flattered by the choice. The features named are those of one more elimination, on all rows.
#'
#' @section How a model is refitted:
#' A fitted model's call is run again, as by [update()], on the training rows of `data`. Those replace the call's
#' `data` and `subset`, so its own table need not exist any more. Without a feature, the formula loses every term
#' that holds it. Weights and offsets must come from columns of `data`. The call's other arguments are evaluated
#' once, where its formula was written, and so have the values of today.
#'
#' Where that will not do, or where a step such as scaling or screening has to be learnt in each fold, pass a function
#' of the training rows, such as `function(rows) lm(y ~ ., rows)`. It returns a model, or a function that predicts
#' new rows. It gets every column of `data` but those left out, and all are features except the response,
#' `sample_weight` and `groups`. It is first called on a random part of the rows, to learn what kind of model it makes.
#'
#' All refits start from one seed, which follows [set.seed()], and run on one thread.
#'
#' @inheritParams pyimp_permutation_importance
#' @param model A stepwise model of this package, a fitted R model that keeps its call, or a function that fits one.
#' @param data A data frame or matrix of all rows.
#' @param cv The folds, 5 by default: their number, a label for each row, or a list of splits.
#' @param loss As in [pyimp_permutation_importance()]: by default `"mse"`, or `"neg_brier_score"` for a classifier with
#'   probabilities.
#' @param features The columns to leave out singly. By default the model's predictors that are in no group.
#' @param sample_weight,groups A weight for each row's loss, and a label for rows that stay on one side of every split,
#'   such as one patient's. Either may be the name of a column.
#' @return `pyimp_loco_importance()` returns a list of class `pyimp_importance`, for [pyimp_test()].
#'   `pyimp_eliminate()` returns one of class `pyimp_elimination`, with
#'   \item{summary}{Each round's loss, by how much it is `worse` than the best round's, the `se` of that, and what it
#'     dropped. `plot()` draws it.}
#'   \item{selected}{The smallest set of features within two standard errors of the best.}
#'   \item{importances}{Each round's importances.}
#' @examplesIf pyimp_available()
#' set.seed(1)
#' model <- lm(mpg ~ wt + hp + qsec + drat, mtcars)
#' pyimp_test(pyimp_loco_importance(model, mtcars))
#'
#' rounds <- pyimp_eliminate(function(rows) lm(mpg ~ ., rows), mtcars[c("mpg", "wt", "hp", "drat")], cv = 3)
#' rounds
#' plot(rounds)
#' @export
pyimp_loco_importance <- function(model, data, y = NULL, ..., cv = NULL, loss = NULL, features = NULL,
                                  feature_groups = NULL, sample_weight = NULL, groups = NULL, classes = NULL,
                                  prior = NULL, cost = NULL, parallel = NULL, verbose = NULL) {
  judge_model("loco_importance", "refit", options_but(), list(...), parent.frame())
}

#' @rdname pyimp_loco_importance
#' @param importance What ranks the features: `"permutation"` (the default), `"conditional"`, `"loco"`, `"sage"` or,
#'   for a stepwise model, `"wilks"`.
#' @param step How many features to drop in each round or, if below 1, what share of those left; 0.2 by default.
#' @param min_features The features of the last round; 1 by default.
#' @export
pyimp_eliminate <- function(model, data, y = NULL, ..., importance = NULL, cv = NULL, step = NULL, min_features = NULL,
                            loss = NULL, feature_groups = NULL, sample_weight = NULL, groups = NULL, classes = NULL,
                            parallel = NULL, verbose = NULL) {
  judge_model("eliminate", "refit", options_but(), list(...), parent.frame())
}

# As r_model_task(), for a model that Python has refitted. Python names the rows and features of each refit, and R
# takes them from `data`. Nothing stands in for a prediction that is missing if `needs_all`.
refit_task <- function(model, data, y, beside, arguments, classes, home, seed, needs_all) {
  check_table(data)
  if (is_sparse(data)) refuse("Refitting needs data as a data frame or a dense matrix. Use as.matrix(data).")
  is_fitter <- is.function(model)
  if (is.null(colnames(data))) {
    known <- if (!is_fitter) describe_model(model, arguments, classes)$columns
    colnames(data) <- known %||% paste0("V", seq_len(ncol(data)))
  }
  example <- if (is_fitter) with_seed(seed, fit_by(model, take_rows(data, most_rows(data)))) else model
  seen <- read_model(example, data, y, NULL, beside, arguments, classes, if (is_fitter) colnames(data))
  if (is_fitter && !is.null(y) && is.null(seen$named)) {
    refuse("A function that fits a model finds the response in its rows. Make y a column of data, and give its name.")
  }
  features <- setdiff(seen$columns, c(seen$facts$fixed, if (is_fitter) beside))
  check_response_is_fixed(example, seen$facts)
  fit <- if (is_fitter) {
    function(ids, kept) {
      absent <- setdiff(features, kept)
      fit_by(model, data[ids, !colnames(data) %in% absent, drop = FALSE], absent)
    }
  } else {
    refitter(model, seen, data, features, home)
  }
  settled <- role_of_predictions(seen)
  link <- additive_link(example, seen$facts)
  refit <- function(ids, kept, seed) {
    set.seed(seed)
    fitted <- fit(ids, kept)
    facts <- settled(describe_model(fitted, arguments, classes, colnames(data)))
    check_refit(fitted, facts, settled(seen$facts), length(ids), setdiff(features, kept))
    wanted <- facts$columns %||% setdiff(seen$columns, setdiff(features, kept))
    as_callback(what = "predict() of a refit", function(output, stack, ids) {
      rows <- seen$rows$rebuild(stack, if (length(wanted)) wanted else stack$names, ids)
      check_fold_levels(rows, facts$levels)
      if (output == "terms") {
        return(if (identical(additive_link(fitted, facts), link)) additive_terms(fitted, facts, rows, stack$names))
      }
      predicted <- seen$predict(fitted, facts, rows, output)
      if (needs_all && anyNA(predicted) && anyNA(rows)) {
        refuse("It gives NA for rows with a missing predictor. Fill the gaps, or drop those rows with na.omit().")
      }
      predicted
    })
  }
  facts <- plain_facts(settled(seen$facts))
  facts <- c(facts[intersect(names(facts), c("role", "classes", "outputs"))], link = link)
  as_task(seen, as_callback(refit, "Refitting"), facts, seen$rows$some(features), NULL)
}

# About four fifths of the rows, among them one of each level.
most_rows <- function(data) {
  firsts <- lapply(
    Filter(function(column) is.factor(column) || is.logical(column), as.data.frame(data)), Negate(duplicated)
  )
  which(Reduce(`|`, firsts, sample(nrow(data)) <= 0.8 * nrow(data)))
}

fit_by <- function(fitter, rows, absent = NULL) {
  fitted <- tryCatch(fitter(rows), error = function(error) {
    refuse(
      "The function that fits the model stopped: ", conditionMessage(error),
      if (length(absent)) {
        paste0(". Its rows lacked ", quoted(absent), ", so let it use the columns that it gets, as y ~ . does.")
      }
    )
  })
  if (is.atomic(fitted) && is.null(attr(fitted, "class")) || is.factor(fitted)) {
    refuse(
      "For refitting, a function must fit a model to its rows and return it, as function(rows) lm(y ~ ., rows) does."
    )
  }
  fitted
}

# Python learns from one fitted model what a function predicts, but has to be told what every refit does.
role_of_predictions <- function(seen) {
  kind <- if (is.null(seen$facts$role) && length(seen$labels)) if (is.numeric(seen$first())) "probability" else "label"
  function(facts) {
    if (is.null(kind)) return(facts)
    c(
      list(role = "classes", classes = seen$labels, outputs = setNames(list(output()), kind)),
      facts[names(facts) != "outputs"]
    )
  }
}

check_fold_levels <- function(rows, known) {
  for (name in intersect(names(known), names(rows))) {
    if (length(rare <- setdiff(as.character(unique(rows[[name]])), c(levels(known[[name]]), NA)))) {
      refuse(
        "No training row of one fold has the level ", quoted(rare[1]), " of ", name,
        ". Merge rare levels, or drop their rows."
      )
    }
  }
}

check_response_is_fixed <- function(model, facts) {
  terms <- if (!is.function(model)) model_terms(model)
  if (!isTRUE(attr(terms, "response") == 1)) return()
  if (!identical(facts$formula_y$call, without_tables(attr(terms, "variables")[[2]]))) {
    refuse("Each refit would put ", deparse1(terms[[2]]), " on a scale of its own. Transform the response in data.")
  }
}

check_refit <- function(fitted, facts, first, count, absent) {
  sizes <- c(
    vapply(c("residuals", "predicted", "where"), function(name) NROW(field(fitted, name)), 0),
    field(fitted, "num.samples")
  )
  used <- intersect(absent, if (!length(facts$formula_y)) facts$columns else setdiff(facts$columns, facts$fixed))
  if (max(sizes) > count || length(used)) {
    refuse(
      "The model was given ", count, " rows", if (length(used)) paste(" without", quoted(used)),
      ", but has learnt from others. Fit it to the rows that it is given, and to nothing from the workspace."
    )
  }
  if (!identical(facts$classes, first$classes)) {
    refuse(
      "One refit has the classes ", quoted(facts$classes), ", and the model ", quoted(first$classes),
      ". Give data the model's levels."
    )
  }
}
