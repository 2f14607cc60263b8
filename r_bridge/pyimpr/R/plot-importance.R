#' Draw importances
#'
#' Draws the largest importances as bars. Their lines show the sd over shuffles or replications or, where the axis
#' says so, 95% intervals. Methods stand side by side, and each `nfac` has a panel. Levels of a mode are coloured by
#' the class in which they are highest, and are pale unless significant at 5% after Holm's correction. Wilks importance
#' with `n_permutations` shows what noise reaches.
#'
#' @inheritParams pyimp_test
#' @param x A result that [pyimp_test()] takes.
#' @param by_class Whether to split each bar by true class.
#' @param max_features How many of the most important features to draw.
#' @param ... A style, as in [pyimp_figures].
#' @return `x`, invisibly.
#' @examplesIf pyimp_available()
#' plot(pyimp_loco_importance(lm(mpg ~ wt + hp + qsec, mtcars), mtcars))
#' @export
plot.pyimp_importance <- function(x, metric = NULL, by_class = FALSE, max_features = 30, ...) {
  shown <- call_python("figures.importance", list(state_of(x)), options_but("x"))
  style <- list(...)
  table <- shown$table
  table$label <- flagged(table$name, table[["flag"]])
  has_interval <- !all(is.na(table[["lower"]]))
  if (!has_interval) {
    table[c("lower", "upper")] <- table$importance + outer(table[["sd"]] %||% rep(NA, nrow(table)), c(-1, 1))
  }
  quantity <- paste0(
    shown$quantity, if (has_interval) ", with 95% interval" else if (length(x[["shuffles"]])) ", with sd over shuffles"
  )
  if ("higher_in" %in% names(table)) {
    figure(style, draw_levels(table, quantity, shown$most, style))
  } else if (by_class) {
    figure(style, draw_by_class(table, shown$parts, quantity, shown$most, style))
  } else {
    tables <- split(table, table[["nfac"]] %||% 0)
    figure(style, count = length(tables), across = 1 + (length(tables) > 2), for (each in tables) {
      draw_importance(each, span(c(0, table[c("importance", "lower", "upper")])), quantity, shown$most, style)
    })
  }
  invisible(x)
}

#' @rdname plot.pyimp_importance
#' @export
plot.pyimp_pficpfa <- plot.pyimp_importance

#' @rdname plot.pyimp_importance
#' @export
plot.pyimp_permutation_importance <- function(x, by_class = FALSE, max_features = 30, ..., metric = NULL) {
  plot.pyimp_importance(x, metric, by_class, max_features, ...)
}

largest <- function(values, most) utils::head(order(-values), most)

draw_importance <- function(table, xlim, quantity, most, style) {
  methods <- unique(table[["method"]]) %||% ""
  places <- matrix(seq_len(nrow(table)), ncol = length(methods), byrow = TRUE)
  top <- largest(apply(places, 1, function(own) max(-Inf, table$importance[own], na.rm = TRUE)), most)
  shown <- places[if ("feature" %in% names(table)) sort(top) else top, , drop = FALSE]
  col <- colours_of(style, length(methods))
  noise <- table[["null_bound"]][shown[, 1]]
  key <- if (length(methods) > 1) list(legend = methods, fill = col, border = NA)
  if (length(noise)) key <- list(legend = "95% of noise", pch = "|")
  panel(
    style, if (length(noise)) c(xlim[1], 1.25 * max(xlim, noise, na.rm = TRUE)) else xlim,
    rows = table$label[shown[, 1]], key = key,
    xlab = paste0(quantity, top_of(nrow(shown), nrow(places))),
    main = if ("nfac" %in% names(table)) paste("nfac =", table$nfac[1])
  )
  own <- table[shown, ]
  at <- c(row(shown) + 0.8 * ((col(shown) - 0.5) / length(methods) - 0.5))
  bars(at, own$importance, col[col(shown)], own$lower, own$upper, 0.8 / length(methods))
  if (length(noise)) {
    labels <- ifelse(is.na(own$p_value), "", paste("p =", signif(own$p_value, 2)))
    graphics::segments(noise, at - 0.4, noise, at + 0.4, lwd = 2)
    graphics::text(pmax(own$importance, noise, own$upper, na.rm = TRUE), at, labels, pos = 4, cex = 0.8)
  }
}

# Negative parts stack to the left of zero.
draw_by_class <- function(table, parts, quantity, most, style) {
  classes <- unique(parts$class)
  top <- largest(table$importance, most)
  values <- matrix(parts$importance, length(classes))[, top, drop = FALSE]
  ends <- ifelse(values >= 0, apply(pmax(values, 0), 2, cumsum), apply(pmin(values, 0), 2, cumsum))
  col <- colours_of(style, length(classes))
  key <- list(legend = classes, fill = col, border = NA, title = "true class")
  panel(
    style, c(0, ends), rows = table$label[top],
    xlab = paste0(sub(", with.*", "", quantity), top_of(length(top), nrow(table))), key = key
  )
  bars(col(values), ends, col, from = ends - values)
}

# Along the mode if it is long and ordered, and otherwise the top levels.
draw_levels <- function(table, quantity, most, style) {
  sides <- sort(unique(table$higher_in[!is.na(table$higher_in)]), method = "radix")
  palette <- c(colours_of(style, length(sides)), "grey50")
  side <- match(table$higher_in, sides, length(palette))
  col <- ifelse(table$p_adjusted < 0.05 & !is.na(table$p_adjusted), palette[side], pale(palette[side], 0.35))
  used <- sort(unique(side))
  key <- list(
    legend = c(c(sides, "mixed")[used], "pale: p > 0.05"), fill = c(palette[used], NA), border = NA, title = "higher in"
  )
  if (nrow(table) > most && shown_levels(cbind(table$importance))$ordered) {
    at <- seq_len(nrow(table))
    panel(
      style, ylim = c(0, table$importance, table$lower, table$upper), columns = table$label,
      ylab = sub(", ", ",\n", quantity), key = key
    )
    graphics::rect(at - 0.5, 0, at + 0.5, table$importance, col = col, border = NA)
    graphics::segments(at, table$lower, at, table$upper, col = "grey20", lwd = min(1, 50 / nrow(table)))
    graphics::abline(h = 0, col = "grey20")
  } else {
    own <- table[top <- largest(table$importance, most), ]
    panel(
      style, c(0, own$importance, own$lower, own$upper), rows = own$label,
      xlab = paste0(quantity, top_of(length(top), nrow(table))), key = key
    )
    bars(seq_along(top), own$importance, col[top], own$lower, own$upper)
  }
}

#' @rdname pyimp_compare_importance
#' @param max_features How many features to draw, in the order of their mean rank.
#' @export
plot.pyimp_comparison <- function(x, max_features = 30, ...) {
  style <- list(...)
  names <- utils::head(unique(x$table$name), max_features)
  tables <- split(x$table, factor(x$table$result, unique(x$table$result)))
  col <- colours_of(style, length(tables))
  figure(style, count = length(tables), for (k in seq_along(tables)) {
    own <- tables[[k]][match(names, tables[[k]]$name), ]
    panel(
      style, c(0, own$importance, own$lower, own$upper), rows = names, main = names(tables)[k],
      xlab = tables[[k]]$quantity[1]
    )
    bars(seq_along(names), own$importance, col[k], own$lower, own$upper)
  })
  invisible(x)
}

#' @export
plot.pyimp_elimination <- function(x, ...) {
  style <- list(...)
  rounds <- x$summary
  loss <- rounds[[3]]
  col <- colours_of(style, 1)
  figure(style, {
    own <- utils::modifyList(list(xlim = rev(range(rounds$n_features))), style)
    key <- list(
      legend = c("held-out", "se of gap to best", "selected"), pch = c(16, 124, NA), lty = c(1, NA, 3),
      col = c(col, col, GUIDE)
    )
    panel(
      own, ylim = c(loss, loss - rounds$se, loss + rounds$se), xlab = "Number of features", ylab = names(rounds)[3],
      xticks = rounds$n_features, key = key
    )
    graphics::segments(rounds$n_features, loss - rounds$se, y1 = loss + rounds$se, col = col)
    graphics::lines(rounds$n_features, loss, type = "o", pch = 16, col = col)
    graphics::abline(v = length(x$selected), lty = 3, col = GUIDE)
  })
  invisible(x)
}

#' @rdname pyimp_chance_test
#' @export
plot.pyimp_baselines <- function(x, metric = NULL, ...) {
  style <- list(...)
  table <- as.data.frame(x, metric = metric)
  others <- table[-1, ]
  at <- seq_len(nrow(others))
  figure(style, {
    panel(
      style, c(0, others$difference, others$lower, others$upper),
      rows = sprintf("%s (%.3g)", others$model, others$mean),
      xlab = sprintf("Test %s less the components' %.3g, with 95%% interval", table$metric[1], table$mean[1])
    )
    graphics::abline(v = 0, lty = 2, col = GUIDE)
    graphics::segments(others$lower, at, others$upper, col = colours_of(style, 1))
    graphics::points(others$difference, at, pch = 16, col = colours_of(style, 1))
  })
  invisible(x)
}
