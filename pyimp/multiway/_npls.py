"""The N-PLS estimator."""

import contextlib
import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import solve_triangular
from sklearn.utils import Tags

from pyimp._input.labels import is_categorical
from pyimp._input.options import check_choice
from pyimp._input.responses import encode_labels, numeric_responses, read_responses
from pyimp._input.samples import LETTERS, Samples
from pyimp._runtime.memory import check_memory
from pyimp._runtime.wording import term
from pyimp.multiway._base import Decomposition, centred_limit, leading_signs
from pyimp.multiway._constrained.modes import divide
from pyimp.multiway._cp import khatri_rao
from pyimp.multiway._filling import fill, filling_grams, learn_filling
from pyimp.multiway._observed import spread
from pyimp.multiway._projection import Projection
from pyimp.multiway._search import triple_cosine

# With data and response scaled to length 1, a covariance below this is rounding.
NO_COVARIANCE = 1e-13


@dataclass(eq=False, repr=False)
class NPLS(Decomposition):
    """Multilinear partial least squares: components that covary most with a response.

    Each component has one vector of weights for each mode, and a sample's score is its centred cells
    summed with the product of those weights, once the earlier components are taken out. The response is
    then regressed on the scores. On a matrix this is ordinary PLS. `X` and `y` are centred but not scaled,
    and `X` may have NaN in missing cells. The first components do not depend on how many follow.

    Parameters
    ----------
    n_components : int, default 3
    family : {"gaussian", "multinomial"}, optional
        Whether `y` holds numbers or classes. By default text, categories and a vector of whole numbers
        are classes. Classes are fitted as one column of 0 and 1 each.

    Attributes
    ----------
    weights_ : dict of ndarray of shape (levels, n_components)
        For "A", ("B", "C") columns of length 1 with a positive largest entry, and the scores "samples".
    vip_ : dict of ndarray
        Variable importance in projection of the levels of "A", ("B", "C") and of the "cells", with mean
        square 1: the squared weights, averaged in proportion to what each component explains of `y`.
    coef_ : ndarray of shape (n_responses, levels of A, ...)
        The change in each response, or class indicator, for a unit rise in each cell.
    mean_ : ndarray of the shape of a sample
    y_mean_, y_loadings_ : ndarray of shape (n_responses,) and (n_responses, n_components)
        The response is ``y_mean_ + scores @ y_loadings_.T``.
    classes_ : ndarray or None
    r2_ : float
        Share of the sum of squares of `X`, about its means, that the components take out.
    y_r2_ : ndarray of shape (n_components,)
        Share of that of `y` which the first 1, 2, ... components explain in the training samples.
    axes_, sample_labels_, shared_modes_, sse_, triple_cosine_
        As in `Parafac`.
    core_consistency_, gcv_ : float
        NaN, since the components are not a least-squares model of `X`.

    Notes
    -----
    TensorLy's ``CP_PLSR`` finds the weights, except that 3-way data with one response or two classes have
    a closed form. A missing cell is first predicted from the sample's other cells,
    by principal components that never see `y`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 4, 3))
    >>> model = NPLS(3).fit(X, 2 * X[:, 1, 2])
    >>> int(model.vip_["A"].argmax()), round(float(model.coef_[0, 1, 2]), 1)
    (1, 2.0)
    """

    supervised = nested = True
    n_components: int = 3
    _: KW_ONLY
    family: str | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the model to `X`, with samples on axis 0, and to class labels or one or more numbers."""
        samples = self._read(X)
        if y is None:
            raise ValueError("NPLS requires y to be passed, but the target y is None.")
        classes, response = self._response(samples.match(y=y)[0])
        super().fit(samples, response)
        self.classes_: np.ndarray | None = classes
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the numbers predicted for new samples, or the class whose indicator is predicted highest."""
        fitted = self._scores_of(X) @ self.y_loadings_.T + self.y_mean_
        if self.classes_ is not None:
            return self.classes_[fitted.argmax(axis=1)]
        return fitted[:, 0] if fitted.shape[1] == 1 else fitted

    def _response(self, y: Any) -> tuple[np.ndarray | None, Any]:
        """Return the classes and their indicators, or None and the numbers."""
        family = check_choice(self.family, "family", ["gaussian", "multinomial", None])
        values = read_responses(y, "y")
        if family == "gaussian" or (family is None and values.size > len(values)):
            return None, values
        classes, codes = encode_labels(y, "y")
        if family is None and classes.dtype.kind in "iuf" and not is_categorical(y):
            if (classes % 1).any():
                return None, values
            if len(classes) > max(len(codes) / 2, 2):
                raise ValueError(
                    f"y holds {len(classes)} different whole numbers in {len(codes)} samples. Say "
                    'family="gaussian" if they are amounts, or family="multinomial" if they are classes.'
                )
        return classes, np.eye(len(classes))[codes]

    def _check(self, samples: Samples) -> dict[str, int]:
        X = samples.values
        if len(samples.axes) > 3:
            raise ValueError(f"NPLS takes 2- to 4-way data; got samples of shape {X[0].shape}.")
        return centred_limit(X)

    def _fit(self, samples: Samples, y: Any) -> None:
        X, Y = np.asarray(samples.values), numeric_responses(y, "y")[0].reshape(len(samples), -1)
        if not np.ptp(Y, axis=0).any():
            raise ValueError(f"{term('y')} is the same for every sample, so there is nothing to predict.")
        shape, rank = X.shape[1:], int(self.n_components)
        check_memory(5 * X.nbytes + 32.0 * (rank + 15) * X[0].size, "N-PLS", "Use fewer samples or levels.")
        self.mean_, self.y_mean_ = spread(X)[0].reshape(shape), Y.mean(axis=0)
        centred, Y = (X - self.mean_).reshape(len(X), -1), Y - self.y_mean_
        unseen = np.isnan(centred).all(axis=0)
        centred[:, unseen] = 0
        self.fill_patterns_ = learn_filling(centred)
        centred = fill(centred, self.fill_patterns_)
        factors = _weights(centred.reshape(X.shape), Y, rank)
        self.shared_modes_ = tuple(LETTERS[: len(shape)])
        self.weights_ = {mode: each.T.copy() for mode, each in zip(self.shared_modes_, factors, strict=True)}
        rotation = self._rotation()
        self.weights_["samples"] = scores = centred @ rotation.T
        self._regress(scores, Y, factors)
        self.coef_ = (self.y_loadings_ @ rotation * ~unseen).reshape(-1, *shape)
        total = float(np.vdot(centred, centred))
        self.sse_ = max(total - float(np.vdot(scores, scores)), 0.0)
        self.r2_, self.gcv_, self.core_consistency_ = 1 - self.sse_ / total, math.nan, math.nan
        self.triple_cosine_ = float(triple_cosine([*factors, scores.T]))
        # Each component is a valid projection however far it was iterated.
        self.converged_, self.n_iter_, self.classes_ = True, 1, None

    def _regress(self, scores: np.ndarray, Y: np.ndarray, factors: list[np.ndarray]) -> None:
        sizes = np.linalg.norm(scores, axis=0)
        self.y_loadings_ = divide(np.linalg.lstsq(divide(scores, sizes), Y)[0].T, sizes)
        gains = ((np.linalg.qr(scores)[0].T @ Y) ** 2).sum(axis=1) * (sizes > 0)
        self.y_r2_ = gains.cumsum() / np.vdot(Y, Y)
        shares = divide(gains, gains.sum(keepdims=True))
        weights = dict(zip(self.shared_modes_, factors, strict=True)) | {"cells": khatri_rao(factors)}
        self.vip_ = {mode: np.sqrt(each.shape[1] * shares @ each**2) for mode, each in weights.items()}
        self.vip_["cells"] = self.vip_["cells"].reshape(self.mean_.shape)

    def _rotation(self) -> np.ndarray:
        """Return the map from centred cells to scores, (R, cells), which holds the deflation."""
        patterns = np.nan_to_num(khatri_rao([self.weights_[mode].T for mode in self.shared_modes_]))
        return solve_triangular(patterns @ patterns.T, patterns, lower=True, unit_diagonal=True)

    def _forget(self, samples: Samples, unseen: np.ndarray) -> None:
        self.mean_[unseen] = self.vip_["cells"][unseen] = np.nan
        for axis, mode in enumerate(self.shared_modes_):
            absent = np.moveaxis(unseen, axis, 0).reshape(unseen.shape[axis], -1).all(axis=1)
            self.weights_[mode][absent] = self.vip_[mode][absent] = np.nan

    def projection(self, X: np.ndarray) -> Projection:
        seen, fillers, rank = ~np.isnan(self.mean_).ravel(), self.fill_patterns_, self._n_features_out
        centred, rotation = np.where(seen, X - self.mean_.ravel(), 0), self._rotation() * seen
        scores, gaps = rotation @ fill(centred, fillers).T, np.isnan(centred)
        if not len(gapped := np.flatnonzero(gaps.any(axis=1))) or not len(fillers):
            return Projection(rotation, lambda changes: scores + changes)

        # A changed cell also moves what is filled into the gaps.
        filled = np.array([gaps[gapped] @ (each * fillers).T for each in rotation]).transpose(1, 2, 0)
        through = np.linalg.solve(filling_grams(1.0 - gaps[gapped], fillers), filled)

        def weights(changes: np.ndarray) -> np.ndarray:
            changes = np.broadcast_to(changes, (*changes.shape[:2], len(X)))
            moved = scores + changes[:, :rank]
            moved[..., gapped] += np.einsum("mqn,nqr->mrn", changes[:, rank:, gapped], through)
            return moved

        return Projection(np.vstack([rotation, fillers]), weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _weights(X: np.ndarray, Y: np.ndarray, rank: int) -> list[np.ndarray]:
    """Return each mode's weights, (R, levels), for centred data. Components with nothing left are 0."""
    from tensorly.regression import CP_PLSR

    X, Y = X / np.linalg.norm(X), Y / np.abs(Y).max()
    # TensorLy starts from the first response. On these axes no start depends on the order of the classes.
    left, sizes, _ = np.linalg.svd(Y, full_matrices=False)
    Y = (left * sizes / np.linalg.norm(sizes))[:, sizes > 1e-10 * sizes[0]]
    if Y.shape[1] == 1 and X.ndim == 3:
        return _weights_of_one_response(X, Y[:, 0], rank)
    cross = X.reshape(len(X), -1).T @ Y
    Y = Y @ np.linalg.eigh(cross.T @ cross)[1][:, ::-1]
    model = CP_PLSR(rank, n_iter_max=500)
    # TensorLy divides by a covariance of exactly 0, and keeps the components that it had found by then.
    with np.errstate(divide="raise", invalid="raise"), contextlib.suppress(FloatingPointError):
        model.fit(X, Y)
    covariances = np.abs((model.X_factors[0] * model.Y_factors[0]).sum(axis=0))
    alive = np.logical_and.accumulate(covariances > NO_COVARIANCE)[:, None]
    return [each.T * leading_signs(each.T) * alive for each in model.X_factors[1:]]


def _weights_of_one_response(X: np.ndarray, y: np.ndarray, rank: int) -> list[np.ndarray]:
    """Take each component from the first singular vectors of the cells' covariances with what is left of y.

    That remainder is orthogonal to the earlier scores, so X itself need not be deflated.
    """
    cells, (basis, rows, columns) = X.reshape(len(X), -1), (np.zeros((rank, size)) for size in X.shape)
    for component in range(rank):
        left, sizes, right = np.linalg.svd((y @ cells).reshape(X.shape[1:]), full_matrices=False)
        if sizes[0] <= NO_COVARIANCE:
            break
        rows[component], columns[component] = left[:, 0], right[0]
        score = cells @ np.outer(left[:, 0], right[0]).ravel()
        score -= basis @ score @ basis
        basis[component] = score / np.linalg.norm(score)
        y = y - basis @ y @ basis
    return [each * leading_signs(each) for each in (rows, columns)]
