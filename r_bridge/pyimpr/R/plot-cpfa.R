#' Draw a result of pyimp_cpfa()
#'
#' @param x A result of [pyimp_cpfa()].
#' @param metric For `"measures"`, those to draw; by default accuracy, or RMSE.
#' @param ... A style, as in [pyimp_figures].
#' @param type What to draw:
#'   * `"measures"`: boxes over replications for each method and `nfac`, beside what a constant answer scores;
#'   * `"predictions"`: the confusion matrix, or predicted against observed numbers;
#'   * `"roc"`: the mean ROC curves;
#'   * `"scores"`: each component's scores, by class or against the response;
#'   * `"outliers"`: the samples' residuals against their leverage, with the outliers coloured and named;
#'   * `"diagnostics"`: what it takes to choose `nfac`.
#' @inheritParams pyimp_diagnostics
#' @return `x`, invisibly.
#' @seealso [pyimp_diagnostics()] for the tables, and [pyimp_plotcpfa()] for the weights.
#' @examplesIf pyimp_available()
#' data <- pyimp_simcpfa(c(6, 5, 60), smethod = "eigende")
#' fit <- pyimp_cpfa(data$X, data$y, nfac = 1:2, method = "RDA")
#' plot(fit, c("acc", "auc"))
#' plot(fit, type = "roc")
#' plot(fit, type = "scores", nfac = 2)
#' @export
plot.pyimp_cpfa <- function(x, metric = NULL, ..., nfac = NULL, method = NULL,
                            type = c("measures", "predictions", "roc", "scores", "outliers", "diagnostics")) {
  style <- list(...)
  switch(check_choice(type, "type", eval(formals()$type)),
    measures = draw_measures(call_python("figures.measures", list(state_of(x)), list(metric = metric)), style),
    predictions = if (length(x$layout$classes)) {
      draw_confusion(pyimp_confusion(x, nfac, method), style)
    } else {
      draw_predicted(call_python("figures.predictions", list(state_of(x)), list(nfac = nfac, method = method)), style)
    },
    roc = draw_roc(pyimp_roc(x, nfac, method), style),
    scores = draw_scores(pyimp_scores(x, nfac), style),
    outliers = draw_outliers(pyimp_outliers(x, nfac), style),
    diagnostics = draw_diagnostics(pyimp_diagnostics(x), style)
  )
  invisible(x)
}

boxes <- function(values, at, width, col, ...) {
  graphics::boxplot(values, at = at, boxwex = width, col = col, add = TRUE, axes = FALSE, lty = 1, medlwd = 2, ...)
}

draw_measures <- function(shown, style) {
  table <- shown$table
  methods <- unique(table$method)
  counts <- unique(table$nfac)
  col <- colours_of(style, length(counts))
  labels <- flagged(paste("nfac =", counts), vapply(shown$flags, any_flag, ""))
  at <- outer(0.8 * ((seq_along(counts) - 0.5) / length(counts) - 0.5), seq_along(methods), "+")
  metrics <- names(shown$constant)
  figure(style, count = length(metrics), across = 1 + (length(metrics) > 3), for (metric in metrics) {
    constant <- shown$constant[[metric]]
    key <- list(legend = labels, pch = rep(15, length(col)), pt.cex = 1.6, col = col, lty = rep(0, length(col)))
    if (!is.na(constant)) key <- Map(c, key, list(shown$reference, NA, NULL, GUIDE, 2))
    is_share <- !metric %in% c("log_loss", "rmse", "mae", "r2")
    panel(
      style, ylim = c(if (is_share) 0:1, table[[metric]], constant), columns = methods, ylab = paste("test", metric),
      key = key
    )
    graphics::abline(h = constant, lty = 2, col = GUIDE)
    boxes(
      split(table[[metric]], list(table$nfac, factor(table$method, methods))), c(at), 0.65 / max(length(counts), 1.5),
      col
    )
  })
}

draw_confusion <- function(counts, style) {
  figure(style, heat_map(
    style, counts / pmax(rowSums(counts), 1), 0:1, c("#F7FBFF", "#6BAED6", "#08306B"), paste(counts), "share of row",
    xlab = "predicted", ylab = "true class"
  ))
}

draw_predicted <- function(table, style) {
  figure(style, {
    ends <- c(table$truth, table$predicted)
    panel(style, ends, ends, xlab = "observed", ylab = "predicted while held out")
    graphics::abline(0, 1, lty = 2, col = GUIDE)
    graphics::points(table$truth, table$predicted, pch = 16, col = pale(colours_of(style, 1), 0.6))
  })
}

draw_roc <- function(table, style) {
  curves <- split(table, table$class, drop = TRUE)
  col <- colours_of(style, length(curves))
  areas <- vapply(curves, function(curve) curve$auc[1], 0)
  figure(style, {
    key <- list(legend = sprintf("%s (%.2f)", names(curves), areas), col = col, lwd = 2, title = "class (AUC)")
    panel(style, 0:1, 0:1, xlab = "false positive rate", ylab = "true positive rate", key = key)
    graphics::abline(0, 1, lty = 2, col = GUIDE)
    for (k in seq_along(curves)) graphics::lines(curves[[k]]$fpr, curves[[k]]$tpr, col = col[k], lwd = 2)
  })
}

draw_scores <- function(table, style) {
  table <- table[!is.na(table$score), ]
  figure(style, count = length(unique(table$component)), for (own in split(table, table$component)) {
    main <- paste0("component ", own$component[1], "\nhighest in ", own$high[1], "\n", own$flag[1], " ")
    if (is.factor(own$truth)) {
      class <- droplevels(own$truth)
      panel(style, ylim = own$score, columns = levels(class), main = main, ylab = "score (sd)")
      # A fixed spread, since jitter() would draw from the session's stream.
      at <- as.integer(class) + ((seq_along(class) * 0.618) %% 1 - 0.5) * 0.4
      graphics::points(at, own$score, pch = 16, cex = 0.7, col = pale(colours_of(style, nlevels(class)), 0.6)[class])
      boxes(split(own$score, class), seq_len(nlevels(class)), 0.6, NA, outline = FALSE)
    } else {
      panel(style, own$truth, own$score, main, "observed", "score (sd)")
      graphics::points(own$truth, own$score, pch = 16, cex = 0.7, col = pale(colours_of(style, 1), 0.6))
    }
  })
}

draw_outliers <- function(table, style) {
  excess <- pmax(table$residual_ratio, table$leverage / stats::median(table$leverage, na.rm = TRUE), na.rm = TRUE)
  worst <- table[utils::head(intersect(order(-excess), which(table$outlier)), 10), ]
  col <- colours_of(style, 2)
  figure(style, {
    ylim <- grDevices::extendrange(span(table$residual_ratio), f = c(0, 0.06))
    panel(style, table$leverage, ylim, xlab = "leverage", ylab = "residual over the median sample's")
    graphics::points(table$leverage, table$residual_ratio, pch = 16, col = col[1 + table$outlier])
    if (nrow(worst)) {
      graphics::text(
        worst$leverage, worst$residual_ratio, shortened(worst$name, 1.5, 0.8), pos = 3, cex = 0.8, xpd = NA
      )
    }
  })
}

draw_diagnostics <- function(table, style) {
  limits <- call_python("figures.limits")
  lead <- names(table)[2]
  table$core_consistency <- pmax(table$core_consistency, 0)
  titles <- c(
    paste("best test", lead), "R2 of the array", "GCV", "core consistency (cut at 0)", "split-half congruence",
    "triple cosine"
  )
  names(titles) <- c(
    lead, grep("^r2", names(table), value = TRUE), "gcv", "core_consistency", "split_half", "triple_cosine"
  )
  titles <- titles[colSums(is.finite(as.matrix(table[names(titles)]))) > 0]
  # Differences of a point or two are noise, and should look it.
  ends <- list(acc = 0:1, rmse = 0, split_half = 0:1, core_consistency = c(0, 100))
  figure(style, count = length(titles), for (name in names(titles)) {
    panel(
      style, range(table$nfac) + c(-0.3, 0.3), c(table[[name]], limits[[name]], ends[[name]]), titles[[name]], "nfac",
      xticks = table$nfac
    )
    graphics::abline(h = limits[[name]], lty = 2, col = GUIDE)
    graphics::lines(table$nfac, table[[name]], type = "o", pch = 16, col = colours_of(style, 1))
  })
}

#' @export
plot.pyimp_tunecpfa <- function(x, ...) {
  errors <- tapply(x$tuning$cv_error, list(x$tuning$method, paste("nfac =", format(x$tuning$nfac))), identity)
  graphics::dotchart(errors, xlab = "Cross-validated error", ...)
  invisible(x)
}
