# What every call from Python goes through. These functions see base R only.

`%||%` <- function(value, otherwise) if (is.null(value)) otherwise else value

refuse <- function(...) stop(..., call. = FALSE)

quoted <- function(x) paste0("'", x, "'", collapse = ", ")

# A vector that stays one in Python when its length is 1.
vec <- function(x) array(as.vector(x))

# Returns the value, any error message and the warnings, and puts the random state back.
guarded <- function(name, arguments) {
  seed <- get0(".Random.seed", globalenv(), inherits = FALSE)
  kinds <- RNGkind()
  on.exit({
    suppressWarnings(do.call(RNGkind, as.list(kinds)))
    if (is.null(seed)) rm(".Random.seed", envir = globalenv()) else assign(".Random.seed", seed, globalenv())
  })
  warned <- character()
  note <- function(w) {
    warned <<- union(warned, conditionMessage(w))
    tryInvokeRestart("muffleWarning")
  }
  outcome <- tryCatch(
    list(withCallingHandlers(do.call(name, as.list(arguments), quote = TRUE), warning = note), character()),
    error = function(e) list(NULL, conditionMessage(e))
  )
  c(outcome, list(warned))
}

evaluate <- function(code, data) {
  eval(parse(text = code, encoding = "UTF-8"), list2env(data, parent = globalenv()))
}

read_object <- function(path) readRDS(path)

versions <- function(...) {
  packages <- unlist(list(...))
  version <- function(name) {
    if (suppressMessages(requireNamespace(name, quietly = TRUE))) utils::packageDescription(name)$Version
  }
  c(list(R = as.character(getRversion())), sapply(packages, version, simplify = FALSE))
}

# Seeds R's default generator, whichever the user has chosen.
seed_default <- function(seed) set.seed(seed, "Mersenne-Twister", "Inversion", "Rejection")

# Evaluates `code` quietly with packages attached, and then detaches what was not attached before.
with_packages <- function(packages, code) {
  before <- search()
  on.exit(for (name in setdiff(search(), before)) detach(name, character.only = TRUE))
  for (name in packages) suppressMessages(library(name, character.only = TRUE, warn.conflicts = FALSE))
  suppressWarnings(suppressMessages(code))
}

seconds <- function(code) system.time(code, gcFirst = FALSE)[["elapsed"]]

pack <- function(model) rawToChar(serialize(model, NULL, ascii = NA))

unpack <- function(text) unserialize(charToRaw(text))

facts_of <- function(facts) lapply(plain_facts(facts), vec)

predict_named <- function(model, facts, data, wanted) {
  if (isS4(data) && ncol(data) == length(facts$columns)) colnames(data) <- facts$columns
  values <- predict_model(model, facts, data, wanted)
  list(values, if (!is.null(colnames(values))) vec(colnames(values)))
}

packages_of <- function(model) vec(as.character(model_packages(model)))
