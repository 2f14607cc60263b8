#' pyimp from R
#'
#' Asks which features a prediction rests on, computed by the Python package pyimp.
#' Run [pyimp_install()] once, then start from
#'
#' * [pyimp_cpfa()] and [pyimp_pficpfa()] for the components of multiway data, and [pyimp_report()] for the findings,
#' * [pyimp_parafac()] for a decomposition on its own,
#' * [pyimp_SCE()] and [pyimp_importance()] for stepwise cluster trees,
#' * [pyimp_permutation_importance()] and [pyimp_loco_importance()] for any fitted model.
#'
#' @section Defaults:
#' An argument that is left at `NULL` takes pyimp's default, so R and Python give the same answer.
#'
#' @section Results:
#' A result is a list of data frames. `as.data.frame()` gives the main one. Its element `state` is a raw
#' vector that holds the fitted Python object, so a result survives [saveRDS()] and the end of the session.
#' Positions count from 1, and a factor keeps its levels. `plot()` draws [pyimp_figures].
#'
#' @section Random numbers:
#' [set.seed()] before a call makes it repeatable, whatever `parallel` is. With `r_compatible = TRUE` the
#' draws are those that the packages cpfa and SCE would make from the same seed.
#'
#' @section Conditions:
#' Errors have the class `pyimp_error` and warnings `pyimp_warning`. Their field `type` names the Python
#' class, such as `"FitWarning"`.
#'
#' @importFrom stats predict setNames
#' @keywords internal
"_PACKAGE"
