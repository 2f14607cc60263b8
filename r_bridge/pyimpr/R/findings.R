# From a result of pyimp_cpfa() to a paper.

finding <- function(task, object, x, options, class, data = list(random_state = random_state())) {
  call_python(task, c(fit_and_data(object, x), data), options, class = class)
}

#' Importance of the levels of a mode
#'
#' Measures how much the predictions rest on each level of a mode, such as a taxon or a wavelength. In each
#' replication the test samples exchange their values of one level, and are predicted again. The importance is the
#' rise in log loss, or for numbers in mean squared error. Nothing is refitted.
#'
#' @inheritParams pyimp_cpfa
#' @param object A result of [pyimp_cpfa()].
#' @param x The data that `object` was fitted on, which it does not keep.
#' @param mode A name from `names(dimnames(x))`, or a letter: `"A"` for the first mode besides the samples.
#' @param nfac,method The model. By default each replication uses the one that did best on its training samples.
#' @param blocks Levels to shuffle together: the width of consecutive bands; the name of a block for each level, with
#'   `NA` for none; or a named list with the levels of each block.
#' @param n_repeats The shuffles in each replication; 10 by default.
#' @return A list of class `pyimp_importance`, for [pyimp_test()] and [plot.pyimp_importance()]. In its table,
#'   `higher_in` is the class in which the level is highest, or `"high y"` or `"low y"`; it is `NA` where the level's
#'   cells disagree.
#' @examplesIf pyimp_available()
#' set.seed(1)
#' x <- array(rnorm(6 * 4 * 60), c(6, 4, 60), list(gene = letters[1:6], day = 1:4, NULL))
#' y <- gl(2, 30, labels = c("well", "ill"))
#' x["c", , y == "ill"] <- x["c", , y == "ill"] + 2
#' fit <- pyimp_cpfa(x, y, nfac = 1, method = "RDA")
#' genes <- pyimp_level_importance(fit, x, "gene")
#' pyimp_test(genes)
#' plot(genes)
#' @export
pyimp_level_importance <- function(object, x, mode, nfac = NULL, method = NULL, blocks = NULL, n_repeats = NULL,
                                   parallel = NULL, verbose = NULL) {
  data <- list(blocks = read_blocks(blocks), random_state = random_state())
  finding("level_importance", object, x, options_but("object", "x", "blocks"), "pyimp_importance", data)
}

# Levels cross as text, as dimnames hold them.
read_blocks <- function(blocks) {
  if (length(blocks) <= 1 && !is.list(blocks)) return(as_option(blocks, "blocks"))
  entries <- if (is.list(blocks)) {
    lapply(blocks, function(levels) as.list(as.character(levels)))
  } else {
    as.list(setNames(ifelse(is.na(blocks), "", as.character(blocks)), names(blocks)))
  }
  if (is.list(blocks) && is.null(names(blocks))) names(entries) <- seq_along(entries)
  if (is.null(names(entries))) entries else as_mapping(entries)
}

#' The effect of each cell
#'
#' Maps how the prediction moves when one cell rises by its standard deviation and the others stay: the slope of a
#' class's probability, or of the predicted number, through the components.
#'
#' @inheritParams pyimp_level_importance
#' @param x The data that `object` was fitted on; for `plot()`, a result of `pyimp_cell_effects()`.
#' @return A list of class `pyimp_cell_effects`, with the array `effects`, whose last mode is the response, and the
#'   same as a long `table`. Of two classes it holds the positive one.
#' @examplesIf pyimp_available()
#' data <- pyimp_simcpfa(c(6, 5, 60), smethod = "eigende")
#' plot(pyimp_cell_effects(pyimp_cpfa(data$X, data$y, nfac = 2, method = "RDA"), data$X))
#' @export
pyimp_cell_effects <- function(object, x, nfac = NULL, method = NULL) {
  result <- finding("cell_effects", object, x, options_but("object", "x"), "pyimp_cell_effects", NULL)
  levels <- dimnames(result$effects) <- unlist(result$dimnames, recursive = FALSE)
  if (length(object$layout$classes) > 2) levels[[length(levels)]] <- object$layout$classes
  result$effects <- in_order(result$effects, levels, "effects")
  result$dimnames <- NULL
  result
}

#' Is it more than chance, and more than a simple model gives?
#'
#' `pyimp_chance_test()` repeats the whole analysis with the response shuffled, and counts how often that does as
#' well. `pyimp_baselines()` compares the components, on the same splits, with a penalised regression, PLS and a
#' forest that take every cell as a feature of its own.
#'
#' @inheritParams pyimp_level_importance
#' @param x The data that `object` was fitted on; for `plot()` and `as.data.frame()`, a result of `pyimp_baselines()`.
#' @param n_permutations The number of shuffles, 99 by default. The least p-value is `1 / (n_permutations + 1)`.
#' @param stop_early Whether to give up shuffles that are far from the result, and to stop once p is sure to exceed
#'   0.1, as is the default.
#' @return `pyimp_chance_test()` returns a list with the `p_value`, a `table` of one row, and the matrix `null` of each
#'   shuffle's score in each replication that it needed. `pyimp_baselines()` returns one with the `measures` of each
#'   replication and model, and a `table` of each model's `difference` from the components, with its interval.
#' @examplesIf pyimp_available()
#' set.seed(1)
#' data <- pyimp_simcpfa(c(6, 5, 60), corresp = c(0.7, 0.1), smethod = "eigende")
#' fit <- pyimp_cpfa(data$X, data$y, nfac = 2, nrep = 3, method = "RDA")
#' pyimp_chance_test(fit, data$X, n_permutations = 19)
#' plot(pyimp_baselines(fit, data$X))
#' @export
pyimp_chance_test <- function(object, x, n_permutations = NULL, stop_early = NULL, parallel = NULL, verbose = NULL) {
  finding("chance_test", object, x, options_but("object", "x"), "pyimp_chance_test")
}

#' @rdname pyimp_chance_test
#' @export
pyimp_baselines <- function(object, x, parallel = NULL, verbose = NULL) {
  finding("baselines", object, x, options_but("object", "x"), "pyimp_baselines")
}

#' @rdname pyimp_chance_test
#' @param metric,level The measure to compare, by default accuracy or RMSE, and the coverage of the intervals.
#' @param ... For `plot()`, a style as in [pyimp_figures].
#' @export
as.data.frame.pyimp_baselines <- function(x, ..., metric = NULL, level = NULL) {
  if (is.null(metric) && is.null(level)) x$table else result_table(list(state_of(x)), "to_frame", options_but("x"))
}

#' Write the findings as one page
#'
#' Writes a self-contained HTML page that says in plain sentences what a run found: the test performance,
#' [pyimp_chance_test()], [pyimp_baselines()], [pyimp_level_importance()] of each mode, [pyimp_cell_effects()], the
#' components, the outliers, and a methods paragraph.
#'
#' @inheritParams pyimp_level_importance
#' @param path The file to write, or to replace.
#' @param title The page's title.
#' @param nfac The model whose components are shown; by default that most often in [pyimp_selected()].
#' @param blocks A list, named by mode, of `blocks` as [pyimp_level_importance()] takes them. A long mode of
#'   neighbouring numbers, such as wavelengths, is cut into about 20 bands unless it has an entry here, which may be
#'   `NULL`.
#' @param n_permutations For the chance test, 99 by default; 0 leaves it out.
#' @return The path, invisibly.
#' @examplesIf pyimp_available()
#' \donttest{
#' data <- pyimp_simcpfa(c(6, 5, 60), smethod = "eigende")
#' fit <- pyimp_cpfa(data$X, data$y, nfac = 2, method = "RDA")
#' pyimp_report(fit, data$X, tempfile(fileext = ".html"))
#' }
#' @export
pyimp_report <- function(object, x, path, title = NULL, nfac = NULL, blocks = NULL, n_permutations = NULL,
                         parallel = NULL, verbose = NULL) {
  blocks <- if (length(names(blocks))) as_mapping(lapply(blocks, read_blocks)) else as_option(blocks, "blocks")
  path <- path.expand(path)
  data <- list(blocks = blocks, random_state = random_state())
  invisible(finding("workflow.report", object, x, options_but("object", "x", "blocks"), NULL, data))
}
