# A stepwise cluster tree, from the table of its visible nodes and their places.

draw_tree <- function(nodes, style) {
  fills <- c(cut = "#dbe9f6", leaf = "#dff0d8", merge = "#fde5cc", continues = "#eeeeee")
  fills[] <- style[["col"]] %||% fills
  kinds <- ifelse(nodes$continues, "continues", nodes$kind)
  captions <- vapply(split(nodes, seq_len(nrow(nodes))), node_caption, "")
  figure(style, {
    if (is.null(style[["mar"]])) graphics::par(mar = c(0.2, 0.2, 2.2 + 1.5 * length(style[["main"]]), 0.2))
    graphics::plot.new()
    graphics::plot.window(c(-0.5, max(nodes$x) + 0.5), c(max(nodes$level) + 0.5, -0.5), xaxs = "i", yaxs = "i")
    cex <- min(0.85, 0.82 / max(graphics::strwidth(captions)), 0.62 / max(abs(graphics::strheight(captions))))
    width <- graphics::strwidth(captions, cex = cex) / 2 + graphics::strwidth("i", cex = cex)
    height <- abs(graphics::strheight(captions, cex = cex)) / 2 + abs(graphics::strheight("0", cex = cex)) / 2
    from <- rep(seq_len(nrow(nodes)), 2)
    to <- match(c(nodes$left, nodes$right), nodes$node)
    is_merge <- nodes$kind[from] == "merge"
    graphics::segments(
      nodes$x[from], nodes$level[from] + height[from], nodes$x[to], nodes$level[to] - height[to],
      col = ifelse(is_merge, "#d9690a", GUIDE), lty = 1 + is_merge
    )
    graphics::rect(
      nodes$x - width, nodes$level - height, nodes$x + width, nodes$level + height, col = fills[kinds],
      border = "grey50"
    )
    graphics::text(nodes$x, nodes$level, captions, cex = cex)
    used <- fills[names(fills) %in% kinds]
    graphics::legend(
      max(nodes$x) / 2, -0.5, names(used), fill = used, border = "grey50", horiz = TRUE, bty = "n", xjust = 0.5,
      yjust = 0, xpd = NA, cex = 0.8, title = "Rows that meet a condition go left"
    )
    graphics::title(style[["main"]], line = 2.4)
  })
}

node_caption <- function(node) {
  lines <- if (node$kind == "cut") {
    c(
      shortened(node$feature, 1.1, 1), paste("<=", signif(node$threshold, 5)), if (node$missing_left) "or missing",
      sprintf("Wilks %.2f", node$wilks)
    )
  } else {
    means <- unlist(node[startsWith(names(node), "mean ")])
    shown <- means[sort(largest(means, 3))]
    if (length(means) == 1) {
      paste(signif(means, 4))
    } else {
      c(paste0(shortened(substring(names(shown), 6), 0.8, 1), ": ", signif(shown, 3)), if (length(means) > 3) "...")
    }
  }
  paste(c(lines, paste("n =", node$rows)), collapse = "\n")
}
