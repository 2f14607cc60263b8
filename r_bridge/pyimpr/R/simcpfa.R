#' Simulate multiway data with class labels
#'
#' Draws a component model plus noise, and labels that correlate with the sample weights. The draws follow
#' [set.seed()], but are not those of the package cpfa.
#'
#' @param arraydim The sizes of the modes, samples last: `c(10, 10, 100)` by default. For PCA, samples by
#'   variables.
#' @param model `"parafac"` (the default), `"parafac2"` or `"pca"`.
#' @param nfac,nclass The numbers of components and of classes; two of each by default.
#' @param smethod `"logistic"`, the default, draws labels from a logistic model;
#'   `"eigende"` cuts a correlated normal variable.
#' @param nreps,onreps For `"logistic"`, the draws of labels for each set of weights, and the number of sets.
#' @param props The class shares; equal by default.
#' @param corresp Each component's target correlation with the class codes; 0.5 by default.
#' @param meanpred The mean of each component's sample weights: 0 by default, or 3 for Parafac2.
#' @param modes The number of modes, needed only without `arraydim`.
#' @param corrpred The correlation, or correlation matrix, of the sample weights; 0.2 by default.
#' @param pf2num The number of rows of each Parafac2 slice.
#' @param Amat,Bmat,Cmat,Dmat,Gmat,Emat Weights and noise to use instead of drawn ones.
#' @param technical Distributions other than the standard normal, named `distA`, `distB`, `distC`, `distG` or
#'   `distE`, such as `list(distE = list(dname = "normal", sd = 0.1))`.
#' @return A list of the data `X`, the factor `y` with levels 0, 1 and so on, `model`, the true weights
#'   `Amat`, `Bmat` and so on, and the noise `Emat`.
#' @examplesIf pyimp_available()
#' set.seed(1)
#' str(pyimp_simcpfa(c(6, 5, 40)))
#' @export
pyimp_simcpfa <- function(arraydim = NULL, model = NULL, nfac = NULL, nclass = NULL, smethod = NULL,
                          nreps = NULL, onreps = NULL, props = NULL, corresp = NULL, meanpred = NULL, modes = NULL,
                          corrpred = NULL, pf2num = NULL, Amat = NULL, Bmat = NULL, Cmat = NULL, Dmat = NULL,
                          Gmat = NULL, Emat = NULL, technical = list()) {
  options <- Filter(length, options_but("Emat"))
  if (is.list(Amat)) options$Amat <- unname(Amat)
  noise <- if (length(Emat)) read_samples(Emat, "Emat")$values
  result <- call_python("workflow.simcpfa", list(Emat = noise, random_state = random_state()), options)
  result$y <- factor(result$y, seq_len(nclass %||% (max(result$y) + 1)) - 1L)
  result
}
