# Random forests whose trees each judge the rows that they did not draw.

# As r_model_task(), for cv = "oob".
forest_task <- function(model, data, y, beside, arguments, classes) {
  inbag <- if (inherits(model, "randomForest")) model$inbag
  if (inherits(model, "ranger")) inbag <- do.call(cbind, as.list(model$inbag.counts))
  if (is.null(inbag) || identical(field(model, "treetype"), "Survival") || is_sparse(data)) {
    refuse(
      'cv = "oob" needs pyimp_SCE(), or a randomForest or ranger of classes or numbers that was fitted with ',
      "keep.inbag = TRUE, and a dense table. Otherwise give a number of folds."
    )
  }
  seen <- read_model(model, data, y, NULL, beside, arguments, classes)
  facts <- seen$facts
  by_tree <- function(rows, tree) {
    output <- if (!length(facts$classes)) "value" else if (length(facts$outputs$probability)) "probability" else "label"
    predicted <- predict_model(tree_of(model, tree), facts, rows, output)
    if (output == "label") diag(length(facts$classes))[predicted, , drop = FALSE] else predicted
  }
  check_out_of_bag(model, facts, inbag, seen$rows$intact, by_tree)
  serve <- function(wanted, stack, tree) {
    if (wanted == "inbag") return(as_numbers(inbag, "inbag"))
    rows <- seen$rows$rebuild(list(values = stack, names = seen$columns))
    as_numbers(by_tree(rows, tree), "The prediction")
  }
  as_task(seen, as_callback(serve, "predict()"), plain_facts(facts))
}

# A forest of one of the trees.
tree_of <- function(model, tree) {
  forest <- model$forest
  if (inherits(model, "ranger")) {
    by_tree <- names(forest) %in% c("child.nodeIDs", "split.varIDs", "split.values", "terminal.class.counts")
    forest[by_tree] <- lapply(forest[by_tree], `[`, tree)
    model$num.trees <- forest$num.trees <- 1
  } else {
    by_tree <- names(forest) %in% c("nodestatus", "bestvar", "nodepred", "xbestsplit", "leftDaughter", "rightDaughter")
    forest[by_tree] <- lapply(forest[by_tree], function(each) each[, tree, drop = FALSE])
    if (length(forest$treemap)) forest$treemap <- forest$treemap[, , tree, drop = FALSE]
    forest$ndbigtree <- forest$ndbigtree[tree]
    model$ntree <- forest$ntree <- 1
  }
  model$forest <- forest
  model
}

# The forest's own out-of-bag predictions show whether these are its training rows, in their order.
check_out_of_bag <- function(model, facts, inbag, rows, by_tree) {
  is_same <- nrow(rows) == nrow(inbag)
  if (is_same) {
    some <- which(rowSums(inbag == 0) > 0)
    some <- some[unique(round(seq(1, length(some), length.out = 200)))]
    own <- take_rows(rows, some)
    is_out <- inbag[some, , drop = FALSE] == 0
    sums <- Reduce(`+`, lapply(seq_len(ncol(inbag)), function(tree) by_tree(own, tree) * is_out[, tree]))
    means <- sums / rowSums(is_out)
    kept <- take_rows(field(model, "votes") %||% field(model, "predicted") %||% model$predictions, some)
    is_same <- if (!is.matrix(kept) && length(facts$classes)) {
      all(means[cbind(seq_along(kept), match(kept, facts$classes))] == apply(means, 1, max))
    } else {
      if (is.matrix(kept)) kept <- as_shares(proportions(unclass(kept), 1), facts$classes)
      isTRUE(all.equal(c(means), c(unname(kept)), 1e-6))
    }
  }
  if (!isTRUE(is_same)) {
    refuse(
      "The forest's out-of-bag predictions are not those of data. Give the rows that it was fitted on, in their order."
    )
  }
}
