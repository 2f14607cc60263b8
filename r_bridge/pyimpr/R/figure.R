#' Figures
#'
#' Every figure is drawn with base graphics on the current device, so [pdf()] and [svg()] give vector files with real
#' text. Your labels are drawn as they are, and never read as formulas.
#'
#' The `...` of each `plot()` method is its style:
#'
#' * `main`, `xlab`, `ylab`, `xlim` and `ylim` replace those of each panel;
#' * `col` gives the colours of the series or, for a heat map, a ramp from low to high;
#' * anything else goes to [par()] while the figure is drawn, such as `cex`, `family` or `mar`.
#'
#' A figure of one panel takes the next place of `par(mfrow)`, and can be added to with [abline()] and the like. One of
#' several panels takes a page. To draw it another way, start from its table, as with [pyimp_test()] or [pyimp_roc()].
#'
#' @examplesIf pyimp_available()
#' importance <- pyimp_permutation_importance(lm(mpg ~ wt + qsec, mtcars[1:16, ]), mtcars[17:32, ])
#' plot(importance, col = "grey60", main = "What predicts mileage?", family = "serif")
#' @name pyimp_figures
NULL

PANEL_STYLE <- c("main", "xlab", "ylab", "xlim", "ylim", "col")
GUIDE <- "grey40"

# Runs `code`, which draws `count` panels, under the user's `style`.
figure <- function(style, code, count = 1, across = min(count, 3), caption = NULL) {
  if (length(style) && !all(nzchar(names(style) %||% ""))) refuse("A figure's style needs names, as in col = \"grey\".")
  settings <- style[setdiff(names(style), PANEL_STYLE)]
  if (length(unknown <- setdiff(names(settings), names(graphics::par(no.readonly = TRUE))))) {
    refuse("Unknown argument(s): ", quoted(unknown), ". See ?pyimp_figures.")
  }
  own <- c(
    if (count > 1) list(mfrow = c(ceiling(count / across), across), cex = if (count > 2) 0.75 else 0.9),
    if (length(caption)) list(oma = c(0, 0, length(caption), 0)), list(mgp = c(2.1, 0.6, 0), tcl = -0.3, las = 1)
  )
  settings <- c(own[setdiff(names(own), names(settings))], settings)
  # Setting mfrow resets cex, so it goes first both ways.
  settings <- settings[order(names(settings) != "mfrow")]
  old <- graphics::par(union(names(settings), "mar"))
  on.exit(graphics::par(old))
  graphics::par(settings)
  force(code)
  if (length(caption)) {
    graphics::mtext(rev(caption), line = seq_along(caption) - 1, outer = TRUE, col = "firebrick", cex = 0.8)
  }
  invisible()
}

# Opens a panel with room for its labels. `rows` name the places 1, 2, ... from the top, and `columns` from the left.
# `key` holds arguments of legend(), which stands to the right.
panel <- function(style, xlim = NULL, ylim = NULL, main = NULL, xlab = NULL, ylab = NULL, rows = NULL, columns = NULL,
                  key = NULL, xticks = NULL) {
  line <- graphics::par("cin")[2] * graphics::par("cex")
  size <- graphics::par("fin")
  main <- style[["main"]] %||% main
  xlab <- style[["xlab"]] %||% xlab
  ylab <- style[["ylab"]] %||% ylab
  # Of many rows, evenly spaced ones are named.
  room <- max(size[2] / line - 5, 2)
  named <- seq(1, max(length(rows), 1), by = if (length(rows) > 40) ceiling(length(rows) / room) else 1)
  row_cex <- max(0.5, min(1, room / length(named)))
  ylim <- style[["ylim"]] %||% if (length(rows)) c(length(rows) + 0.5, 0.5) else span(ylim)
  rows <- shortened(rows, 0.4 * size[1], row_cex)
  if (length(key)) key$legend <- shortened(key$legend, 0.36 * size[1], 0.85)
  right <- if (length(key)) {
    (2.2 + any(c("lty", "lwd") %in% names(key))) * line + width_of(c(key$legend, key$title), 0.85)
  } else {
    line
  }
  left <- width_of(rows %||% format(pretty(ylim)), row_cex) + line
  is_upright <- length(columns) * (width_of(columns, 0.9) + line / 2) > size[1] - left - right - line
  if (is_upright) columns <- shortened(columns, 0.25 * size[2], 0.8)
  below <- if (is_upright) width_of(columns, 0.8) + line else 1.9 * line
  margins <- c(
    below + 1.4 * line * length(xlab), left + 1.3 * line * count_lines(ylab), (0.8 + 1.3 * count_lines(main)) * line,
    right
  )
  if (!any(c("mar", "mai") %in% names(style))) graphics::par(mai = pmin(margins, 0.47 * size[c(2, 1)]))
  graphics::plot.new()
  graphics::plot.window(
    style[["xlim"]] %||% if (length(columns)) c(0.5, length(columns) + 0.5) else span(xlim),
    ylim,
    xaxs = if (length(columns)) "i" else "r", yaxs = if (length(rows)) "i" else "r"
  )
  if (length(rows)) {
    graphics::axis(2, named, rows[named], tick = FALSE, line = -0.3, cex.axis = row_cex, gap.axis = 0)
  } else {
    graphics::axis(2)
  }
  if (length(columns)) {
    graphics::axis(
      1, seq_along(columns), columns, tick = FALSE, las = 1 + is_upright, cex.axis = 0.9 - 0.1 * is_upright, line = -0.3
    )
  } else {
    graphics::axis(1, xticks)
  }
  if (!length(rows) && !length(columns)) graphics::box(bty = style[["bty"]] %||% "l")
  graphics::title(main, cex.main = min(1, 0.8 * (graphics::par("pin")[1] + 2 * right) / width_of(main, 1)))
  graphics::title(xlab = xlab, line = below / line + 0.1)
  graphics::title(ylab = ylab, line = left / line + 0.1)
  corner <- graphics::par("usr")[c(2, 4)]
  if (length(key)) {
    do.call(graphics::legend, c(list(corner[1], corner[2], bty = "n", xpd = NA, cex = 0.85, title.adj = 0.2), key))
  }
}

count_lines <- function(text) if (is.character(text)) length(unlist(strsplit(text, "\n"))) else length(text)

span <- function(values) {
  values <- unlist(values)
  if (any(is.finite(values))) range(values, finite = TRUE) else 0:1
}

width_of <- function(text, cex) max(0, graphics::strwidth(text, "inches", cex))

# Labels on one line. Those wider than `inches` lose their middle, unless that would make two alike.
shortened <- function(labels, inches, cex) {
  if (!length(labels)) return(NULL)
  labels <- gsub("\n", " ", paste(labels), fixed = TRUE)
  widths <- graphics::strwidth(labels, "inches", cex)
  half <- pmax(2, floor(nchar(labels) * inches / pmax(widths, inches) / 2) - 1)
  short <- ifelse(
    widths > inches, paste0(substring(labels, 1, half), "..", substring(labels, nchar(labels) - half + 1)), labels
  )
  ifelse(short %in% short[duplicated(short)], labels, short)
}

# Okabe and Ito's colours, which colour-blind readers can tell apart.
colours_of <- function(style, count) {
  own <- if (count > 7) {
    grDevices::hcl.colors(count, "Dark 3")
  } else {
    grDevices::palette.colors(8, "Okabe-Ito")[c(6, 2, 4, 7, 8, 3, 5)]
  }
  rep_len(unname(style[["col"]] %||% own), count)
}

pale <- function(colours, alpha) grDevices::adjustcolor(colours, alpha)

flagged <- function(names, flags) {
  if (is.null(flags)) names else ifelse(nzchar(flags), paste0(names, " (", flags, ")"), names)
}

any_flag <- function(flags) toString(sort(unique(unlist(strsplit(flags, ", ")))))

top_of <- function(shown, all) if (shown < all) sprintf(" (top %d of %d)", shown, all)

# Horizontal bars at the places `at`, with a line from `lower` to `upper` on each.
bars <- function(at, values, col, lower = NULL, upper = NULL, height = 0.8, from = 0) {
  graphics::rect(from, at - height / 2, values, at + height / 2, col = col, border = NA)
  if (length(lower)) graphics::segments(lower, at, upper, at, col = "grey20")
  graphics::abline(v = 0, col = "grey20")
}

# A matrix as colours between `limits`, grey where it has no value, with `text` in the cells if there is room.
heat_map <- function(style, values, limits, ramp, text = NULL, title = NULL, ...) {
  shade <- function(x) {
    parts <- grDevices::colorRamp(style[["col"]] %||% ramp, space = "Lab")(
      (replace(x, is.na(x), limits[1]) - limits[1]) / diff(limits)
    )
    list(
      fill = replace(grDevices::rgb(parts, maxColorValue = 255), is.na(x), "grey75"),
      is_dark = parts %*% c(0.3, 0.6, 0.1) < 130
    )
  }
  marks <- rev(pretty(limits))
  marks <- marks[marks >= limits[1] & marks <= limits[2]]
  key <- list(legend = format(marks), fill = shade(marks)$fill, border = "grey60", title = title)
  panel(style, rows = rownames(values), columns = colnames(values), key = key, ...)
  cells <- shade(c(values))
  graphics::rect(
    col(values) - 0.5, row(values) - 0.5, col(values) + 0.5, row(values) + 0.5, col = cells$fill, border = cells$fill
  )
  cex <- if (length(text)) min(0.85, 0.85 / max(graphics::strwidth(text)), 0.7 / abs(graphics::strheight("0")))
  if (isTRUE(cex > 0.5)) {
    graphics::text(col(values), row(values), text, cex = cex, col = ifelse(cells$is_dark, "white", "black"))
  }
}

BLUE_TO_RED <- c("#2166AC", "#92C5DE", "#F7F7F7", "#F4A582", "#B2182B")

around_zero <- function(values) c(-1, 1) * if (any(values != 0, na.rm = TRUE)) max(abs(values), na.rm = TRUE) else 1

# The `rows` of a matrix of levels that there is room for, and whether their order means something.
shown_levels <- function(values, ...) call_python("figures.levels", list(as_numbers(values, "values")), list(...))
