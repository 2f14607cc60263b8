test_that("every exported name has the prefix, and so masks nothing", {
  expect_match(getNamespaceExports("pyimpr"), "^pyimp_")
})

test_that("pyimp is installed from a path or a git URL, never by a name on PyPI", {
  expect_error(pyimp_install("pyimp"), "not on PyPI", class = "pyimp_error")
  expect_identical(pip_requirement(tempdir()), normalizePath(tempdir()))
  expect_identical(pip_requirement("https://example.org/p.git"), "pyimp-stats @ git+https://example.org/p.git")
})

test_that("a Python without pyimp gets a message that says what to do", {
  needs_python()
  bare <- withr::local_tempdir()
  system2(reticulate::py_exe(), c("-m", "venv", "--without-pip", shQuote(bare)))
  output <- in_new_process(
    c("cat(pyimp_available(), '')", "cat(tryCatch(pyimp_cpm(0:1, 0:1), pyimp_error = conditionMessage))"),
    c(RETICULATE_PYTHON = reticulate::virtualenv_python(bare), PYTHONPATH = NA)
  )
  expect_match(paste(output, collapse = " "), "^FALSE .*pyimp could not be loaded.*Run pyimp_install")
})
