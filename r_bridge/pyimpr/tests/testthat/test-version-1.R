# pyimpr 0.1.0 wrote version-1.rds: each result, with the answers that it gave then. Never write it anew.
source(test_path("fixtures", "questions.R"), local = TRUE)
saved <- readRDS(test_path("fixtures", "version-1.rds"))

# Tables may have gained columns and measures since. The majority rate of 0.1.0 could fall below chance.
as_recorded <- function(found, recorded) {
  if (!is.data.frame(recorded)) return(found)
  if ("metric" %in% names(recorded)) found <- `rownames<-`(found[found$metric %in% recorded$metric, ], NULL)
  found[setdiff(names(recorded), "majority")]
}

# The wording of a printed result is free; its numbers are not.
numbers_in <- function(lines) as.numeric(unlist(regmatches(lines, gregexpr("-?\\d+(\\.\\d+)?(e[-+]\\d+)?", lines))))

for (name in names(saved)) {
  test_that(paste("a result saved by pyimpr 0.1.0 gives its numbers:", name), {
    needs_python()
    result <- saved[[name]]$result
    recorded <- saved[[name]]$answers
    found <- answers(result, saved[[name]]$new)

    for (question in setdiff(names(recorded), "print")) {
      expected <- recorded[[question]]
      expect_equal(as_recorded(found[[question]], expected), as_recorded(expected, expected), tolerance = 1e-6, label = question)
    }
    expect_length(setdiff(numbers_in(recorded$print), numbers_in(found$print)), 0)
    expect_drawn(plot(result))
  })
}
