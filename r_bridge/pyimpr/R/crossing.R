# Values on their way to Python and back. inst/python/pyimpr_glue/crossing.py is the other half.

tagged <- function(kind, ...) list(kind = kind, parts = list(...))

as_mapping <- function(x) tagged("mapping", as.list(names(x)), unname(as.list(x)))

# The Python object in a result. `...` says which classes of result will do, as for check_class().
state_of <- function(x, ..., name = "object") {
  if (...length()) check_class(x, name, ...)
  tagged("state", x$state)
}

# An option as Python would write it: whole numbers as integers, one value alone, names as a mapping.
as_option <- function(x, name) {
  if (is.null(x)) return(NULL)
  if (inherits(x, "pyimp_object")) {
    return(tagged("object", x$name, as_mapping(Map(as_option, x$arguments, names(x$arguments)))))
  }
  if (!is.atomic(x) && !is.list(x)) refuse(name, " cannot be a ", class(x)[1], ". Give numbers or text.")
  if (is.atomic(x) && anyNA(x)) refuse(name, " holds NA. Give a value, or leave ", name, " out.")
  if (is.matrix(x)) return(as_numbers(x, name))
  if (is.factor(x)) x <- setNames(as.character(x), names(x))
  if (is.atomic(x) && length(x) == 1 && is.null(names(x))) return(as_scalar(as.vector(x)))
  values <- lapply(as.list(x), as_option, name)
  if (is.null(names(x))) return(values)
  if (!all(nzchar(names(x))) || anyDuplicated(names(x))) {
    refuse("The entries of ", name, " need distinct names, or none; got ", deparse1(names(x)), ".")
  }
  as_mapping(values)
}

is_whole <- function(x) is.numeric(x) && !anyNA(x) && all(x == round(x) & abs(x) <= .Machine$integer.max)

as_scalar <- function(x) if (is_whole(x)) as.integer(x) else x

# A double array, with NaN for every NA: R's own NA is a signalling NaN, or for integers a huge number.
as_numbers <- function(x, name) {
  if (is_sparse(x)) x <- as.matrix(x)
  if (!is.numeric(x) && !is.logical(x)) {
    refuse(name, " must hold numbers; got ", if (is.array(x)) typeof(x) else class(x)[1], ".")
  }
  if (!is.double(x) || is.object(x) || !is.array(x)) x <- array(as.double(x), dim(x) %||% length(x))
  if (anyNA(x)) x[is.na(x)] <- NaN
  x
}

as_codes <- function(kind, codes, levels) {
  tagged(kind, as.array(replace(codes, is.na(codes), 0L) - 1L), as.list(levels))
}

# Labels of any type as text, with None for NA. If they are `declared` by a factor, near duplicates are meant.
as_labels <- function(x, declared = FALSE) {
  x <- factor(x)
  if (declared) x <- factor(x, sort(enc2utf8(levels(x)), method = "radix"))
  as_codes(if (declared) "factor" else "text", as.integer(x), levels(x))
}

is_declared <- function(x) is.factor(if (is.data.frame(x)) x[[1]] else x)

as_given_labels <- function(x, name) if (!is.null(x)) as_labels(as_classes(x, name), is_declared(x))

is_sparse <- function(x) isS4(x) && methods::is(x, "sparseMatrix")

as_frame <- function(columns) tagged("frame", as.list(names(columns)), unname(columns))

as_numeric_frame <- function(table, name) {
  as_frame(Map(as_numbers, table, sprintf("Column '%s' of %s", names(table), name)))
}

# An R function for Python to call. An error crosses as data, so that its message comes back unchanged.
as_callback <- function(f, what) {
  tagged("callback", function(...) {
    tryCatch(
      list(value = do.call(f, lapply(list(...), from_python))),
      error = function(error) list(error = paste0(what, " failed: ", conditionMessage(error)))
    )
  })
}

from_python <- function(x) {
  if (!is.list(x)) return(x)
  switch(x$kind,
    array = x$values,
    vector = nan_as_na(as.vector(x$values)),
    text = c(NA, as.character(x$levels))[as.vector(x$codes) + 2L],
    list = setNames(lapply(x$values, from_python), unlist(x$names)),
    frame = list2DF(setNames(lapply(x$values, from_python), unlist(x$names)))
  )
}

as_matrix <- function(parts) `dimnames<-`(parts$values, list(parts$rows, parts$names))

nan_as_na <- function(x) if (anyNA(x)) replace(x, is.na(x), NA) else x
