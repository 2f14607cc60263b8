# A fitted model's call, made ready to run on some rows and features, and on nothing else.

# Returns a function of the rows' positions and of the features to keep.
refitter <- function(model, seen, data, features, home) {
  call <- model_call(model)
  if (!is.call(call)) cannot_refit(model, "does not keep its call")
  formula <- model_formula(model, seen$facts)
  # ranger's own formula has lost its environment.
  home <- environment(model_terms(model)) %||% home
  maker <- model_maker(model, call[[1]], home)
  if (!all(nzchar((names(call) %||% character(length(call)))[-(1:2)]))) call <- match.call(maker, call)
  given <- as.list(call)[-1]
  names(given) <- names(given) %||% ""
  lead <- c(stats::na.omit(match(c("formula", "fixed", "model", "x"), names(given))), 1)[1]
  takes_table <- !is.null(formula) || "dependent.variable.name" %in% names(given)
  response <- if (!takes_table) intersect(c("y", "grouping"), names(given))
  if (!takes_table && length(response) != 1) cannot_refit(model, "has neither a formula nor x and y in its call")
  if (!is.null(formula) && !all(seen$facts$response %in% colnames(data))) {
    refuse("Refitting needs the response, ", deparse1(formula[[2]]), ", in data.")
  }
  # These would choose other rows than the fold's, or were learnt from all.
  of_rows <- c(response, "data", "subset", "xtest", "ytest", "init.theta")
  replaced <- c(if (!is.null(formula) || !takes_table) lead, which(names(given) %in% of_rows))
  table <- as.data.frame(data)
  others <- given[setdiff(seq_along(given), replaced)]
  settings <- Map(call_argument, others, names(others), list(model), list(table), list(home))

  function(ids, kept) {
    rows <- table[ids, , drop = FALSE]
    by_row <- unlist(lapply(Filter(function(each) each$by_row, settings), function(each) all.vars(each$value)))
    place <- list2env(rows[intersect(by_row, names(rows))], parent = home)
    place$.maker <- maker
    if (identical(seen$facts$role, "survival")) place$Surv <- survival::Surv
    arguments <- lapply(settings, `[[`, "value")
    if (is.numeric(arguments[["mtry"]])) arguments$mtry <- min(arguments$mtry, length(kept))
    if (takes_table) {
      place$.rows <- if (is.null(formula)) rows[c(kept, seen$named)] else rows
      first <- if (!is.null(formula)) list(formula_without(formula, setdiff(features, kept), place))
      arguments$data <- quote(.rows)
    } else {
      place$.x <- if (is.matrix(data) || isTRUE(seen$facts$takes_matrix)) as.matrix(rows[kept]) else rows[kept]
      place$.y <- as_trained_response(seen, ids)
      first <- list(quote(.x))
      arguments[[response]] <- quote(.y)
    }
    if (length(first)) names(first) <- names(given)[lead]
    eval(as.call(c(quote(.maker), first, arguments)), place)
  }
}

cannot_refit <- function(model, reason) {
  refuse(
    "This ", class(model)[1], " ", reason, ", so it cannot be refitted. As model, pass a function that fits it to ",
    "the rows that it is given, such as function(rows) lm(y ~ ., rows)."
  )
}

# A model read from a file needs no package attached. Some record the name of a method that is not exported.
model_maker <- function(model, name, home) {
  for (package in if (is.name(name)) model_packages(model)) {
    if (!is.null(maker <- get0(as.character(name), asNamespace(package), "function", inherits = FALSE))) return(maker)
  }
  maker <- if (is.name(name)) get0(as.character(name), home, "function") else or_null(eval(name, home))
  maker %||% cannot_refit(model, paste0("was made by ", deparse1(name), "(), which is not found"))
}

model_formula <- function(model, facts) {
  if (inherits(model, c("gam", "merMod", "glmmTMB", "nls"))) {
    formula <- stats::formula(model)
    if (!inherits(formula, "formula") || inherits(model, "nls")) cannot_refit(model, "has no formula of terms")
    return(formula)
  }
  if (!is.null(terms <- model_terms(model))) return(stats::formula(terms))
  if (length(facts$formula_y)) call("~", facts$formula_y$call, sum_of(lapply(facts$columns, as.name)))
}

sum_of <- function(terms) Reduce(function(left, right) call("+", left, right), terms)

formula_without <- function(formula, absent, place) {
  stats::as.formula(call("~", without_tables(formula[[2]]), terms_without(formula[[3]], absent)), place)
}

# The right side of a formula, less each term that holds an `absent` column. (x | id) becomes (1 | id).
terms_without <- function(side, absent) {
  terms <- stats::terms(stats::as.formula(call("~", side)))
  kept <- lapply(lapply(attr(terms, "term.labels"), str2lang), function(term) {
    is_random <- is.call(term) && deparse1(term[[1]]) %in% c("|", "||")
    if (is_random) term[[2]] <- terms_without(term[[2]], absent)
    if (!any(all.vars(term) %in% absent)) if (is_random) call("(", term) else term
  })
  kept <- c(Filter(Negate(is.null), kept), as.list(attr(terms, "variables"))[-1][attr(terms, "offset")])
  sum_of(c(if (!attr(terms, "intercept")) 0 else if (!length(kept)) 1, kept))
}

# An argument of the call as its `value` or, if it is `by_row`, as an expression in the columns of `table`.
call_argument <- function(given, name, model, table, home) {
  value <- if (inherits(model, c("glm", "merMod")) && name == "family") {
    list(stats::family(model))
  } else {
    or_null(list(eval(given, home)))
  }
  own <- without_tables(given)
  follows_rows <- function(n) {
    found <- or_null(suppressWarnings(eval(own, utils::head(table, n), home)))
    is.atomic(found) && NROW(found) == n
  }
  # A short value from the workspace is a setting, even if a column has its name.
  is_setting <- length(value) && NROW(value[[1]]) <= 10 && !name %in% c("weights", "offset")
  if (!is_setting && any(all.vars(own) %in% names(table)) && follows_rows(2) && follows_rows(3)) {
    return(list(value = own, by_row = TRUE))
  }
  shown <- paste0(name, " = ", strtrim(deparse1(given), 40))
  if (!length(value)) cannot_refit(model, paste0("was fitted with ", shown, ", which is no longer found"))
  value <- value[[1]]
  is_by_row <- is.atomic(value) && (NROW(value) == nrow(table) || (name %in% c("weights", "offset") && length(value)))
  if (is.data.frame(value) || is_by_row) {
    cannot_refit(model, paste0("was fitted with ", shown, ", which is no column of data"))
  }
  # A link such as log is read by its name.
  list(value = if (is.function(value) && is.name(given)) given else value, by_row = FALSE)
}

# The responses of some rows for a call with x and y, which tells classes by their type.
as_trained_response <- function(seen, ids) {
  y <- take_rows(seen$observed, ids)
  if (identical(seen$facts$role, "survival")) return(survival::Surv(y[, 1], y[, 2]))
  if (length(seen$labels)) {
    factor(seen$facts$classes[match(y, seen$labels)], seen$facts$classes)
  } else if (NCOL(y) > 1) {
    as.matrix(y)
  } else {
    y
  }
}
