"""Shrunken-centroid regularised discriminant analysis."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from pyimp._input.options import check_number
from pyimp.classifiers._base import CodedRows, Grid, GridClassifier, Parameter, softmax


@dataclass(kw_only=True, eq=False, repr=False)
class RDA(GridClassifier):
    """Shrunken-centroid regularised discriminant analysis (Guo, Hastie and Tibshirani, 2007).

    With S the pooled within-class scatter over n, and ``C = alpha S + (1 - alpha) I``, the coefficients
    b of a class are ``inv(C) (class mean - mean)``, each soft-thresholded by `delta`. The probabilities are
    the softmax of ``(x - mean) b - b C b / 2 + log(prior)``.

    Parameters
    ----------
    alpha : float in [0, 1), default 0.5
        0 gives the nearest centroid; values near 1 give linear discriminant analysis.
    delta : float, default 0
        Larger values set more coefficients to zero.
    class_weight : "balanced", mapping or None, default "balanced"
        A class's prior is proportional to its weight times its size, so "balanced" means equal priors.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    mean_ : ndarray of shape (n_features,)
    coef_ : ndarray of shape (n_classes, n_features)
    intercept_ : ndarray of shape (n_classes,)
        The scores of the classes at `mean_`.

    Notes
    -----
    R's rda gives the same probabilities, except NaN for a far outlier.

    Examples
    --------
    >>> RDA().fit([[-2], [-1], [1], [2]], ["a", "a", "b", "b"]).predict_proba([[0], [500]])
    array([[0.5, 0.5],
           [0. , 1. ]])
    """

    parameters: ClassVar = {
        "alpha": Parameter(
            partial(check_number, low=0, high=1, ends="[)"), (0.0, 0.1998, 0.3996, 0.5994, 0.7992, 0.999)
        ),
        "delta": Parameter(partial(check_number, low=0), (0.0, 0.1, 1.0, 2.0, 3.0, 4.0)),
    }
    follows_prior = is_costly = False

    alpha: float = 0.5
    delta: float = 0.0

    def _class_weights(self, classes: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Return whole classes' weights, so that every fold has the same priors whatever its class sizes."""
        return super()._class_weights(classes, codes) * np.bincount(codes)

    def _fit(self, train: CodedRows, settings: dict[str, Any]) -> None:
        self.mean_, coef, intercept = _discriminants(train, [settings["alpha"]], [settings["delta"]])
        self.coef_, self.intercept_ = coef[0], intercept[0]

    def _probabilities(self, X: np.ndarray) -> np.ndarray:
        return softmax(self.coef_ @ (X - self.mean_).T + self.intercept_[:, None])

    def _predict_grid(self, train: CodedRows, X: np.ndarray, grid: Grid, fold: int) -> np.ndarray:
        mean, coef, intercept = _discriminants(train, grid["alpha"], grid["delta"])
        return (coef @ (X - mean).T + intercept[..., None]).argmax(axis=1)


def _discriminants(
    train: CodedRows, alphas: Sequence[float], deltas: Sequence[float]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, and each grid point's coefficients and intercepts, from one decomposition."""
    mean, centred = train.centred()
    members = train.indicators
    centroids = members @ centred / members.sum(axis=1, keepdims=True)
    # Unlike the scatter's eigenvalues, the singular values survive features in very different units.
    _, singular, axes = np.linalg.svd(centred - centroids[train.y], full_matrices=False)
    scatter = singular**2 / len(centred)

    alpha = np.reshape(alphas, (-1, 1, 1))
    delta = np.reshape(deltas, (-1, 1, 1, 1))
    along = centroids @ axes.T
    unshrunk = (along / (alpha * scatter + (1 - alpha))) @ axes
    if len(axes) < len(mean):
        # With more features than rows, the remaining directions have no scatter.
        unshrunk += (centroids - along @ axes) / (1 - alpha)
    coef = unshrunk - np.minimum(np.maximum(unshrunk, -delta), delta)
    # Equal priors must tie exactly once every coefficient is zero.
    log_priors = np.log(train.class_weights / train.class_weights.max()).round(12)
    variance = ((coef @ axes.T) ** 2 * (alpha * scatter)).sum(axis=-1) + ((1 - alpha) * coef**2).sum(axis=-1)
    intercept = log_priors - variance / 2
    return mean, coef.reshape(-1, *centroids.shape), intercept.reshape(-1, train.n_classes)
