#' Measures of classification performance
#'
#' The confusion matrix and eleven measures. Of two classes the second is positive. With more, each rate is
#' taken for one class against the rest and averaged.
#'
#' @param x,y The true and the predicted labels.
#' @param level All the classes, in order. By default those that occur, in the order of the levels.
#' @param fbeta How many times more the F-score values recall than precision; by default 1.
#' @param prior With three or more classes, the weight of each in the averages.
#' @return A list of `cm`, the confusion matrix with the truth in rows, and `class.eval`, a data frame of
#'   one row: error (`err`), accuracy (`acc`), the true and false positive and negative rates (`tpr`, `fpr`,
#'   `tnr`, `fnr`), the predictive values (`ppv`, `npv`), their complements (`fdr`, `fom`) and the F-score
#'   (`fs`). An undefined measure is `NA`.
#' @examplesIf pyimp_available()
#' pyimp_cpm(c("no", "no", "yes", "yes"), c("no", "yes", "yes", "yes"))
#' @export
pyimp_cpm <- function(x, y, level = NULL, fbeta = NULL, prior = NULL) {
  y <- match_rows(list(x = x, y = y))$y
  both <- c(as_classes(x, "x"), as_classes(y, "y"))
  # Without a factor's order to follow, a class that only `y` holds must be sorted in among the others.
  if (!is.factor(x) && !is.factor(y)) both <- factor(c(unlist(x), unlist(y)))
  level <- as.character(level %||% levels(if (nlevels(droplevels(both)) > 1) droplevels(both) else both))
  result <- call_python(
    "results.cpm", list(x = as_given_labels(x, "x"), y = as_given_labels(y, "y")),
    list(level = level, fbeta = fbeta, prior = prior), c(x = "truth", y = "predicted")
  )
  dimnames(result$cm) <- list(truth = level, predicted = level)
  result
}
