# Models of the SCE package, in the layout of the recorded cases: indices from 0.

tree_record <- function(tree) {
  nodes <- tree$Tree
  link <- function(name) vec(pmax(nodes[, name] - 1, -1))
  list(
    feature = link("xCol"), threshold = vec(nodes[, "xVal"]), left = link("lfNID"), right = link("rtNID"),
    n_left = vec(nodes[, "lfMat"]), n_right = vec(nodes[, "rtMat"]), wilks = vec(nodes[, "wilk_min"]),
    value = as.matrix(tree$Map), n_nodes = tree$totalNodes, n_leaves = tree$leafNodes,
    n_cuts = tree$cuttingActions, n_merges = tree$mergingActions
  )
}

member_records <- function(model) {
  lapply(unname(model$trees), function(tree) list(
    features = vec(match(tree$XName, model$predictors) - 1L), bootstrap = vec(tree$Sample - 1L),
    oob_r2 = unname(tree$OOB_error), weight = unname(tree$weight), tree = tree_record(tree)
  ))
}

importance_record <- function(table) {
  list(predictor = vec(table$Predictor), value = vec(table$Relative_Importance))
}

sca_record <- function(model, train, test) {
  list(
    tree = tree_record(model),
    predict_train = as.matrix(stats::predict(model, train)),
    predict_test = as.matrix(stats::predict(model, test)),
    importance = if (model$cuttingActions > 0) importance_record(SCE::importance(model))
  )
}

sce_record <- function(model, train, test) {
  predicted <- lapply(stats::predict(model, test), as.matrix)
  rows <- seq_len(nrow(train))
  drawn <- lapply(model$trees, `[[`, "Sample")
  # R has no importance for an ensemble without a cut.
  importance <- function(...) {
    if (any(sapply(model$trees, `[[`, "cuttingActions") > 0)) importance_record(SCE::importance(model, ...))
  }
  list(
    trees = member_records(model),
    training_rows = vec(sort(unique(unlist(drawn))) - 1L),
    validation_rows = vec(setdiff(rows, Reduce(intersect, drawn)) - 1L),
    predict_training = predicted$Training, predict_validation = predicted$Validation,
    predict_testing = predicted$Testing,
    importance_weighted = importance(), importance_median = importance(OOB_weight = FALSE)
  )
}

# `seed` is NULL for a single tree.
run_sce <- function(train, test, options, seed) with_packages("SCE", {
  if (!is.null(seed)) seed_default(seed)
  elapsed <- seconds({
    model <- do.call(if (is.null(seed)) SCE::SCA else SCE::SCE, c(list(train), options))
    record <- (if (is.null(seed)) sca_record else sce_record)(model, train, test)
  })
  c(record, seconds = elapsed)
})

# All that a fitted SCA or SCE holds. An argument is known only if the call spelt out its value.
stepwise_parts <- function(model) {
  if (!inherits(model, c("SCA", "SCE"))) return(list(kind = class(model)[1]))
  given <- c(model$parameters, as.list(model$call))
  setting <- function(name, default) {
    value <- given[[name]] %||% default
    if (is.numeric(value)) value
  }
  options <- list(
    min_samples = setting("Nmin", NULL), alpha = setting("alpha", 0.05), resolution = setting("resolution", 1000)
  )
  if (!inherits(model, "SCE")) {
    return(list(
      kind = "SCA", options = options, x_names = vec(model$XName), y_names = vec(model$YName),
      tree = tree_record(model)
    ))
  }
  # Each tree holds every row, drawn or not, of its own columns.
  names <- c(model$predictors, model$predictants)
  data <- matrix(0, length(model$trees[[1]]$Sample), length(names), dimnames = list(NULL, names))
  for (tree in model$trees) {
    columns <- c(tree$XName, tree$YName)
    data[tree$Sample, columns] <- as.matrix(tree$Training_data[columns])
    unseen <- tree$Tree_Info
    data[unseen$OOB_Indices, columns] <- cbind(as.matrix(unseen$OOB_XData), as.matrix(unseen$OOB_YData))
  }
  list(
    kind = "SCE", options = options, x_names = vec(model$predictors), y_names = vec(model$predictants),
    trees = member_records(model), data = data
  )
}
