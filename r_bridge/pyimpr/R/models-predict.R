# The predictions of a model that models.R has described.

# Returns a matrix with a row for each row of `data`. Labels come as positions among the classes.
predict_model <- function(model, facts, data, wanted) {
  chosen <- facts$outputs[[wanted]]
  arguments <- c(facts$arguments, chosen$arguments[setdiff(names(chosen$arguments), names(facts$arguments))])
  if (is.character(offset <- arguments[["newoffset"]])) {
    arguments$newoffset <- as.matrix(data[, offset])
    data <- data[, setdiff(colnames(data), offset), drop = FALSE]
  }
  rows <- if (is.function(model)) data else as_trained(data, facts)
  # Passing the rows by name keeps them out of the text of any warning or error.
  call_model <- function(...) if (is.function(model)) model(rows, ...) else stats::predict(model, rows, ...)
  predicted <- as_rows((chosen$pick %||% identity)(do.call(call_model, arguments)), nrow(data))
  if (wanted == "label") return(matrix(match(as.character(predicted), facts$classes)))
  if (wanted == "probability") return(as_shares(predicted, facts$classes))
  if (isTRUE(facts$needs_names) && is.numeric(predicted) && (ncol(predicted) == 1 || is.null(colnames(predicted)))) {
    refuse(
      "This ", class(model)[1], " returns numbers, and does not say which classes they are for. List the classes ",
      "of its probabilities in classes=; of two, a single probability is that of the second."
    )
  }
  predicted
}

as_trained <- function(data, facts) {
  if (is.matrix(data) && length(facts$formula_y) && !isTRUE(facts$takes_matrix)) data <- as.data.frame(data)
  if (is.data.frame(data)) {
    for (name in intersect(setdiff(facts$coded, names(facts$levels)), names(Filter(is.factor, data)))) {
      refuse(
        "The formula reads the codes of the factor ", name, ", whose levels the model does not keep. Give that ",
        "column as the numbers that it had in training."
      )
    }
    for (name in intersect(names(facts$levels), names(data))) {
      data[[name]] <- with_levels(data[[name]], facts$levels[[name]], name)
    }
    for (name in intersect(names(facts$times), names(data))) data[[name]] <- as_time(data[[name]], facts$times[[name]])
    if (isTRUE(facts$takes_matrix)) data <- as.matrix(data)
    if (is.character(data)) refuse("The model was fitted on a matrix of numbers. Encode the other columns as then.")
  }
  if (is.matrix(data)) rownames(data) <- seq_len(nrow(data))
  data
}

# A factor gets the levels that the model knows, whatever their order or presence in the new rows.
with_levels <- function(column, known, name) {
  if (identical(levels(column), levels(known))) return(column)
  if (length(new <- setdiff(as.character(unique(column)), c(levels(known), NA)))) {
    refuse("The column ", name, " holds ", new[1], ", which is not among the model's levels.")
  }
  factor(as.character(column), levels(known), exclude = NULL, ordered = is.ordered(known) || is.ordered(column))
}

# A model sees only the number in a date, which counts days, or in a date-time, which counts seconds.
as_time <- function(column, known) {
  if (inherits(known, "difftime")) return(if (inherits(column, "difftime")) `units<-`(column, units(known)) else column)
  if (is.numeric(column) || (inherits(known, "Date") && inherits(column, "Date"))) return(column)
  zone <- attr(known, "tzone")[1] %||% ""
  if (inherits(known, "POSIXct") && inherits(column, "POSIXct")) return(`attr<-`(column, "tzone", zone))
  distinct <- unique(column)
  text <- if (is.factor(distinct)) as.character(distinct) else replace(format(distinct), is.na(distinct), NA)
  read <- if (inherits(known, "Date")) as.Date(text, "%Y-%m-%d") else as.POSIXct(text, zone)
  if (anyNA(read[!is.na(text)])) refuse(quoted(text[is.na(read) & !is.na(text)][1]), " is no date such as 2021-03-31.")
  read[match(column, distinct)]
}

as_rows <- function(predicted, n) {
  if (is.list(predicted) && !is.data.frame(predicted)) {
    predicted <- predicted[["posterior"]] %||% predicted[["predictions"]] %||%
      refuse("predict() returns a list. Pass the arguments, or a function, that make it a vector or a matrix.")
  }
  if (length(dim(predicted)) == 3) predicted <- matrix(predicted, nrow(predicted), dimnames = dimnames(predicted)[1:2])
  rows <- as.matrix(predicted)
  if (n == 1 && is.null(dim(predicted))) rows <- t(rows)
  # Some methods leave out the rows that hold NA.
  if (nrow(rows) < n && !is.null(rownames(rows))) rows[match(seq_len(n), rownames(rows)), , drop = FALSE] else rows
}

as_shares <- function(shares, classes) {
  if (!is.numeric(shares) || any(abs(shares - 0.5) > 0.5 + 1e-6, na.rm = TRUE)) {
    refuse("predict() returns no probabilities. Pass the type= that gives them, or leave classes= out.")
  }
  if (ncol(shares) == 1) return(cbind(1 - shares, shares))
  if (all(classes %in% colnames(shares))) shares[, match(classes, colnames(shares)), drop = FALSE] else shares
}
