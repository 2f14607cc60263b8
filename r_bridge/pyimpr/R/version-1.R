# pyimpr 0.1.0 saved its results without a printout.

printout_of_version_1 <- function(x) {
  table <- if (inherits(x, c("pyimp_pficpfa", "pyimp_stepwise"))) x$importance else summary(x)
  heading <- switch(class(x)[1],
    pyimp_cpfa = sprintf(
      "cpfa with %s: %d replication(s), %d training and %d test samples\nClasses: %s",
      x$model, length(x$trainIDs), length(x$trainIDs[[1]]), length(x$testIDs[[1]]), toString(x$layout$classes, 70)
    ),
    pyimp_tunecpfa = sprintf("tunecpfa with %s; classes: %s", x$model, toString(x$layout$classes, 70)),
    pyimp_pficpfa = sprintf("Mean drop in test accuracy when a feature is shuffled (%s), over n replications", x$type),
    pyimp_stepwise = sprintf(
      "%s of %s on %d predictor(s): %d tree(s) with %.3g leaves on average",
      x$model, toString(x$Y), length(x$X), nrow(x$trees), mean(x$trees$leaves)
    ),
    pyimp_importance = "Wilks' Lambda importance",
    pyimp_RFE_SCE = paste("Recursive feature elimination selected:", toString(x$selected, 200)),
    pyimp_permutation_importance = sprintf(
      "Permutation importance over %d shuffle(s)\nOn the intact rows: %s",
      ncol(x$shuffles[[1]]), toString(paste(names(x$baseline), signif(x$baseline, 4)))
    )
  )
  if (inherits(x, "pyimp_pficpfa")) {
    table <- table[table$metric == "acc", c("nfac", "name", "method", "importance", "sd", "n")]
  }
  if (inherits(x, "pyimp_cpfa")) {
    table <- table[table$metric == "acc", c("nfac", "method", "mean", "sd", "majority")]
    recall <- tapply(x$predictions$truth == x$predictions$predicted, x$predictions[c("nfac", "method", "truth")], mean)
    table$balanced <- rowMeans(recall, na.rm = TRUE, dims = 2)[cbind(as.character(table$nfac), table$method)]
    table[-(1:2)] <- round(table[-(1:2)], 3)
    table <- table[order(-table$mean), ]
  }
  list(heading = paste(c(heading, x[["notes"]]), collapse = "\n"), table = table, rows = nrow(table), digits = 7)
}
