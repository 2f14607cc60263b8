# Figures over the levels of the modes. `mean`, `low` and `high` hold a matrix of levels by components for each.

draw_weights <- function(kind, mean, low, high, numbers, caption, style) {
  kind <- check_choice(kind, "kind", c("heatmap", "lines", "bars"))
  shown <- lapply(mean, shown_levels)
  nfac <- ncol(mean[[1]])
  # Beyond a dozen levels, a line needs an order that means something.
  as_bars <- kind == "bars" | (kind == "lines" & vapply(mean, nrow, 0) > 12 & !vapply(shown, `[[`, NA, "ordered"))
  count <- sum(ifelse(as_bars, nfac, 1))
  across <- if (any(as_bars) && nfac > 1) min(nfac, 4) else if (kind == "lines") 1 else length(mean)
  figure(style, count = count, across = across, caption = caption, for (mode in order(!as_bars)) {
    name <- names(mean)[mode]
    if (as_bars[mode]) {
      draw_weight_bars(name, mean[[mode]], low[[mode]], high[[mode]], style)
    } else if (kind == "lines") {
      draw_weight_lines(name, mean[[mode]], low[[mode]], high[[mode]], style)
    } else {
      values <- mean[[mode]][shown[[mode]]$rows, , drop = FALSE]
      main <- paste0(name, top_of(nrow(values), nrow(mean[[mode]])))
      heat_map(
        style, values, around_zero(values), BLUE_TO_RED, if (numbers) sprintf("%.2f", values), main = main,
        xlab = "component"
      )
    }
  })
}

draw_weight_lines <- function(name, mean, low, high, style) {
  at <- suppressWarnings(as.numeric(rownames(mean)))
  is_scale <- !anyNA(at) && abs(sum(sign(diff(at)))) == length(at) - 1
  if (!is_scale) at <- seq_len(nrow(mean))
  col <- colours_of(style, ncol(mean))
  key <- list(legend = colnames(mean), col = col, lwd = 2, title = "component")
  panel(
    style, at, c(0, mean, low, high), xlab = name, ylab = "weight", columns = if (!is_scale) rownames(mean), key = key
  )
  graphics::abline(h = 0, col = "grey60")
  for (k in seq_along(col)) {
    graphics::polygon(c(at, rev(at)), c(low[, k], rev(high[, k])), col = pale(col[k], 0.2), border = NA)
    graphics::lines(at, mean[, k], type = if (length(at) < 60) "o" else "l", pch = 20, col = col[k], lwd = 1.5)
  }
}

draw_weight_bars <- function(name, mean, low, high, style) {
  for (k in seq_len(ncol(mean))) {
    top <- largest(abs(mean[, k]), 15)
    top <- top[order(-mean[top, k])]
    panel(
      style, c(0, mean[top, k], low[top, k], high[top, k]), rows = rownames(mean)[top],
      main = paste("component", colnames(mean)[k]), xlab = paste0("weight of ", name, top_of(length(top), nrow(mean)))
    )
    bars(seq_along(top), mean[top, k], colours_of(style, ncol(mean))[k], low[top, k], high[top, k])
  }
}

#' @rdname pyimp_cell_effects
#' @param ... A style, as in [pyimp_figures].
#' @export
plot.pyimp_cell_effects <- function(x, ...) {
  style <- list(...)
  modes <- dimnames(x$effects)
  # The longest mode goes down and the others across. With one mode, a single map has room for all the responses.
  down <- which.max(utils::head(lengths(modes), -1))
  others <- if (length(modes) == 2) 2 else setdiff(seq_len(length(modes) - 1), down)
  across <- do.call(paste, c(unname(expand.grid(modes[others])), sep = ", "))
  titles <- if (length(modes) > 2) modes[[length(modes)]]
  maps <- array(
    aperm(x$effects, union(c(down, others), length(modes))),
    c(length(modes[[down]]), length(across), max(1, length(titles)))
  )
  rows <- shown_levels(matrix(maps, nrow(maps)), most = 25, each_column = FALSE)$rows
  turned <- matrix(aperm(maps[rows, , , drop = FALSE], c(2, 1, 3)), ncol(maps))
  columns <- shown_levels(turned, most = 16, each_column = FALSE)$rows
  figure(style, count = dim(maps)[3], for (k in seq_len(dim(maps)[3])) {
    heat_map(
      style, matrix(maps[rows, columns, k], length(rows), dimnames = list(modes[[down]][rows], across[columns])),
      around_zero(maps), BLUE_TO_RED, title = "per sd",
      main = if (dim(maps)[3] > 1) titles[k] else paste0(x$quantity, sprintf(" (%s)", setdiff(titles, "y"))),
      xlab = paste0(toString(names(modes)[others]), top_of(length(columns), ncol(maps))),
      ylab = paste0(names(modes)[down], top_of(length(rows), nrow(maps)))
    )
  })
  invisible(x)
}
