# Finding, installing and calling Python.

default_environment <- "r-pyimp"
session <- new.env(parent = emptyenv())

.onLoad <- function(libname, pkgname) {
  if (reticulate::virtualenv_exists(default_environment)) {
    reticulate::use_virtualenv(default_environment, required = FALSE)
  }
}

#' Set up Python for pyimpr
#'
#' `pyimp_install()` puts pyimp and all that it needs in a virtual environment. Later R sessions find the
#' default environment by themselves. To use another Python that has pyimp, set the environment variable
#' `RETICULATE_PYTHON` to it before the first call.
#'
#' pyimp is not on PyPI, where that name belongs to an unrelated project, so a bare name is refused.
#'
#' @param source The folder of a pyimp checkout, a wheel file, or the URL of its git repository.
#' @param envname The name or path of the virtual environment, which is created if need be.
#' @param python The Python, 3.11 or later, to create it with. By default reticulate looks for one.
#' @return `pyimp_install()` returns the path of the environment's Python, invisibly. `pyimp_available()`
#'   starts Python and says whether it has pyimp.
#' @examples
#' \dontrun{
#' pyimp_install("~/src/pyimp")
#' }
#' pyimp_available()
#' @export
pyimp_install <- function(source, envname = "r-pyimp", python = NULL) {
  requirement <- pip_requirement(source)
  if (!reticulate::virtualenv_exists(envname)) {
    python <- python %||% reticulate::virtualenv_starter(">=3.11") %||%
      refuse("Python 3.11 or later was not found. Run reticulate::install_python(), or give its path as python.")
    reticulate::virtualenv_create(envname, python, packages = FALSE)
  }
  reticulate::virtualenv_install(envname, requirement)
  if (reticulate::py_available()) {
    message("Python is already running. Restart R to use the new installation.")
  } else {
    reticulate::use_virtualenv(envname, required = FALSE)
  }
  invisible(reticulate::virtualenv_python(envname))
}

pip_requirement <- function(source) {
  if (is.character(source) && length(source) == 1) {
    if (file.exists(source)) return(normalizePath(source))
    if (grepl("^(git\\+)?(https?|ssh|file)://", source)) {
      return(paste0("pyimp-stats @ git+", sub("^git\\+", "", source)))
    }
  }
  refuse(
    "source must be an existing folder or wheel file, or a git URL; got ", deparse1(source),
    ". pyimp is not on PyPI."
  )
}

#' @rdname pyimp_install
#' @export
pyimp_available <- function() {
  tryCatch(!is.null(glue()), pyimp_error = function(error) FALSE)
}

glue <- function() {
  if (is.null(session$glue)) {
    # Otherwise reticulate downloads a Python of its own, which would lack pyimp.
    if (!nzchar(Sys.getenv("RETICULATE_USE_MANAGED_VENV"))) {
      Sys.setenv(RETICULATE_USE_MANAGED_VENV = "no")
      on.exit(Sys.unsetenv("RETICULATE_USE_MANAGED_VENV"))
    }
    session$glue <- tryCatch(import_glue(), error = function(error) {
      refuse(
        "pyimp could not be loaded in Python (", sub("\n.*", "", conditionMessage(error)), "). ",
        "Run pyimp_install() with the path or git URL of pyimp, or set RETICULATE_PYTHON to a Python ",
        "that has it. Then restart R."
      )
    })
  }
  session$glue
}

import_glue <- function() {
  # Asking for the distribution first keeps the unrelated `pyimp` of PyPI from being imported.
  reticulate::import("importlib.metadata")$version("pyimp-stats")
  reticulate::import_from_path("pyimpr_glue", system.file("python", package = "pyimpr"))
}

condition <- function(kind, message, type = NULL) {
  classes <- c(paste0("pyimp_", kind), kind, "condition")
  structure(list(message = message, call = NULL, type = type), class = classes)
}

refuse <- function(...) stop(condition("error", paste0(...)))

# Python's name for each argument whose R name differs by more than dots for underscores.
PYTHON_NAMES <- c(
  x = "X", data = "X", newdata = "X", newdata.z = "z", train = "X_train", verbose = "progress", parallel = "n_jobs",
  Y = "y", Nmin = "min_samples", Ntree = "n_estimators", mfeature = "max_features", OOB_weight = "oob_weight"
)

# The calling function's arguments, but for those named. One that is NULL is left to Python's default.
options_but <- function(...) mget(setdiff(names(formals(sys.function(sys.parent()))), c("...", ...)), parent.frame())

# Runs a function of pyimp, or of inst/python. `data` is ready to cross, and goes by position where it has no
# name. `options` are as the user gave them. `renamed` adds to PYTHON_NAMES, and a result gets the `class`.
call_python <- function(task, data = list(), options = list(), renamed = character(), class = NULL) {
  if (isTRUE(options[["parallel"]])) options$parallel <- if (is.null(options[["cl"]])) -1 else length(options$cl)
  if (isFALSE(options[["parallel"]])) options$parallel <- 1
  options$cl <- NULL
  arguments <- c(data, Map(as_option, options, names(options)))
  own <- names(arguments) %||% character(length(arguments))
  renamed <- c(renamed, PYTHON_NAMES[setdiff(intersect(own, names(PYTHON_NAMES)), names(renamed))])
  dotted <- setdiff(grep(".", own, fixed = TRUE, value = TRUE), names(renamed))
  renamed <- c(renamed, setNames(chartr(".", "_", dotted), dotted))
  named <- setNames(arguments, ifelse(own %in% names(renamed), renamed[own], own))[nzchar(own)]

  r_names <- setNames(as.list(names(renamed)), renamed)
  answer <- warning_once(
    glue()$run(task, unname(arguments[!nzchar(own)]), as_mapping(Filter(Negate(is.null), named)), as_mapping(r_names))
  )
  if (!is.null(answer$stream)) {
    assign(".Random.seed", c(twister, as.integer(answer$stream)), envir = globalenv())
  }
  for (each in answer$warnings) warning(condition("warning", each$message, each$type))
  if (!is.null(answer$error)) stop(condition("error", answer$error$message, answer$error$type))
  value <- from_python(answer$value)
  if (is.null(class)) value else structure(value, class = c(class, "pyimp_result"))
}

# An R model may be called hundreds of times, and give the same warning in each.
warning_once <- function(code) {
  seen <- character()
  withCallingHandlers(code, warning = function(warning) {
    if (conditionMessage(warning) %in% seen) tryInvokeRestart("muffleWarning")
    seen <<- c(seen, conditionMessage(warning))
  })
}

# The first entry of .Random.seed under R's default kinds of generator, which pyimp can continue.
twister <- 10403L

random_state <- function(r_compatible = FALSE) {
  if (!isTRUE(r_compatible)) return(sample.int(.Machine$integer.max, 1))
  if (!exists(".Random.seed", globalenv())) stats::runif(1)
  state <- get(".Random.seed", globalenv())
  if (state[1] != twister) {
    refuse('r_compatible = TRUE needs R\'s default generator. Call RNGkind("default", "default", "default").')
  }
  tagged("stream", as.array(state[-1]))
}

# Runs `code` from a seed, and leaves the session's stream where it was.
with_seed <- function(seed, code) {
  state <- get(".Random.seed", globalenv())
  on.exit(assign(".Random.seed", state, envir = globalenv()))
  set.seed(seed)
  code
}
