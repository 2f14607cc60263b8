# Where Python is meant to be there, its absence must fail the tests and not skip them.
needs_python <- function() {
  skip_if(!nzchar(Sys.getenv("RETICULATE_PYTHON")) && !pyimp_available(), "pyimp is not installed")
}

needs_original <- function(package) {
  skip_if_not(nzchar(system.file(package = package)), paste("the R package", package, "is not installed"))
}

# The numbers from an expression written as a Python user would write it.
in_python <- function(expression, ...) {
  values <- c(list(...), lapply(c(pyimp = "pyimp", np = "numpy", pd = "pandas"), reticulate::import))
  code <- sprintf("np.asarray(%s, dtype=float).ravel()", expression)
  as.vector(reticulate::import_builtins()$eval(code, values))
}

odd_names <- c("a b", "it's \"x\"", "`stop('run')`", "$5 or $6_", "gr\u00f6\u00dfe", "True")

# Levels that are not in alphabetical order.
multiway_data <- function(nclass = 2) {
  data <- withr::with_seed(1, pyimp_simcpfa(c(6, 5, 60), nclass = nclass, corresp = c(0.7, 0.1), smethod = "eigende"))
  levels(data$y) <- c("well", "ill", "other")[seq_len(nclass)]
  data
}

quick_cpfa <- function(x, y, ..., nfac = 2, method = "RDA") {
  pyimp_cpfa(x, y, ..., nfac = nfac, method = method, nfolds = 3, nstart = 2, seeds = 1:2)
}

quick_tune <- function(x, y, ..., method = "RDA") {
  withr::with_seed(1, pyimp_tunecpfa(x, y, ..., nfac = 2, method = method, nfolds = 3, nstart = 2))
}

table_data <- function(n = 120) {
  withr::with_seed(2, {
    table <- data.frame(a = runif(n), b = runif(n), c = runif(n), d = runif(n), e = runif(n))
    table$y <- 1 + 3 * table$a + table$b + rnorm(n, sd = 0.1)
    table$class <- factor(ifelse(table$a + rnorm(n, sd = 0.2) > 0.5, "high", "low"), c("low", "high"))
    table
  })
}

# The seed that a call draws after set.seed(seed).
drawn_seed <- function(seed) withr::with_seed(seed, sample.int(.Machine$integer.max, 1))

expect_drawn <- function(code) {
  withr::local_pdf(NULL)
  grDevices::dev.control("enable")
  margins <- graphics::par("mar")
  force(code)
  drawn <- lapply(grDevices::recordPlot()[[1]], function(step) as.list(step[[2]]))
  expect_gt(length(drawn), 2)
  expect_false("C_raster" %in% unlist(lapply(drawn, function(step) if (is.list(step[[1]])) step[[1]]$name)))
  expect_equal(graphics::par(c("mar", "mfrow", "cex")), list(mar = margins, mfrow = c(1, 1), cex = 1))
  # The text and the colours in the figure.
  invisible(unlist(lapply(drawn, function(step) Filter(is.character, step))))
}

is_plain <- function(x) if (is.list(x)) all(vapply(x, is_plain, NA)) else is.null(x) || is.atomic(x)

# What a new R process prints.
in_new_process <- function(lines, variables = character()) {
  script <- withr::local_tempfile(fileext = ".R")
  writeLines(c("library(pyimpr)", lines), script)
  withr::local_envvar(c(R_LIBS = paste(.libPaths(), collapse = .Platform$path.sep), R_TESTS = "", variables))
  system2(file.path(R.home("bin"), "Rscript"), shQuote(script), stdout = TRUE, stderr = TRUE)
}
