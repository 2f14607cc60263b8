library(testthat)
library(pyimpr)

test_check("pyimpr")
