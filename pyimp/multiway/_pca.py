"""The PCA estimator."""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from pyimp._input.cells import KEPT_CELLS, blocks, sum_of_squares
from pyimp._input.options import check_choice
from pyimp._input.samples import Samples
from pyimp._runtime.memory import check_memory
from pyimp._runtime.random import NumpySource
from pyimp.multiway._base import MAX_ITER, TOL, Decomposition, centred_limit, leading_signs
from pyimp.multiway._constrained.codes import Constraint
from pyimp.multiway._constrained.modes import Mode, divide, polar
from pyimp.multiway._diagnostics import generalised_cv
from pyimp.multiway._kernels import solve_levels
from pyimp.multiway._observed import Incomplete, damping, projection, spread
from pyimp.multiway._projection import Projection
from pyimp.multiway._search import Settings, search, triple_cosine

# Up to this many cells the SVD is cheap. Beyond it, cross-products are decomposed, by Lanczos iteration
# if there are too many samples and variables.
LARGEST_SVD, LARGEST_EIGH = 100_000, 1500


@dataclass(eq=False, repr=False)
class PCA(Decomposition):
    """Principal components of a matrix, or of an array unfolded to one row for each sample.

    The model is ``X ~ mean_ + samples @ A.T``. Variables are centred but not scaled. An array is unfolded
    as in R, with its earliest axis after the samples running fastest. Missing cells are NaN; means,
    loadings and scores are then fitted together to the observed cells.

    Parameters
    ----------
    n_components : int, default 3
    rotation : {"unrotated", "varimax"}, default "unrotated"
        Varimax rotates the loadings as R's ``varimax`` does, with Kaiser's normalisation.

    Attributes
    ----------
    weights_ : dict of ndarray
        The orthonormal loadings "A", (n_variables, n_components), each with a positive largest entry,
        and the scores "samples", (n_samples, n_components).
    mean_ : ndarray of shape (n_variables,)
    r2_ : float
        Share of the sum of squares about the means that the components explain.
    axes_, sample_labels_, shared_modes_
        As in `Parafac`.
    sse_, edf_, gcv_, triple_cosine_, converged_, n_iter_
        As in `Parafac`.
    core_consistency_ : float
        NaN, since every model of a matrix has a consistent core.

    Examples
    --------
    >>> X = [[0, 0], [3, 4], [6, 8], [9, None]]
    >>> PCA(1).fit(X).weights_["A"].round(3).tolist()
    [[0.6], [0.8]]
    """

    unfolded = True
    n_components: int = 3
    _: KW_ONLY
    rotation: str = "unrotated"

    def _check(self, samples: Samples) -> dict[str, int]:
        X = samples.values
        check_choice(self.rotation, "rotation", ("unrotated", "varimax"))
        return centred_limit(X)

    def _fit(self, samples: Samples, y: Any) -> None:
        X = np.asarray(samples.values)
        rank, order = int(self.n_components), _r_order(X.shape[1:])
        (mean, total), cells = spread(X), sum_of_squares(X)[1]
        # Gaps take a centred copy, and a product for each pair of components.
        each = 6 * rank + 20 + (cells < X.size) * 4 * (rank + 1) ** 2
        size = each * (len(X) + len(mean)) + (X.size * (cells < X.size)) + 2 * X.size * (X.size <= KEPT_CELLS)
        check_memory(8.0 * size, f"PCA with {rank} component(s)", "Use fewer components, samples or levels.")
        loadings = _leading_directions(X, mean, rank)
        scores = np.vstack([_centred(block, mean) @ loadings.T for _, block in blocks(X)])
        self.sse_, self.converged_, self.n_iter_ = max(total - float(np.vdot(scores, scores)), 0.0), True, 1
        if cells < X.size:
            mean, loadings, scores = self._fit_observed(X, mean, loadings, scores, total, cells)
        if self.rotation == "varimax":
            turn = varimax(loadings.T)
            loadings, scores = turn.T @ loadings, scores @ turn
        signs = leading_signs(loadings)
        self.weights_ = {"A": (loadings * signs).T[order], "samples": scores * signs.T}
        self.shared_modes_, self.mean_, self.r2_ = ("A",), mean[order], 1 - self.sse_ / total
        self.edf_ = {"A": len(mean) * (rank + 1) - rank * rank, "samples": (len(X) - 1) * rank}
        self.gcv_ = generalised_cv(self.sse_, cells, sum(self.edf_.values()))
        self.core_consistency_ = math.nan
        self.triple_cosine_ = float(triple_cosine([loadings, scores.T]))
        self.damping_ = float(damping(rank + 1, len(mean), self.sse_ / total))

    def _fit_observed(
        self,
        X: np.ndarray,
        mean: np.ndarray,
        loadings: np.ndarray,
        scores: np.ndarray,
        total: float,
        cells: int,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Fit a two-way Parafac model, whose last component is a correction of the means."""
        rank = len(loadings) + 1
        modes = [Mode("A", Constraint(), len(mean), rank), _Scores("samples", Constraint(), len(X), rank)]
        problem = Incomplete(X.reshape(len(X), -1) - mean, modes, total, total, cells)
        first = np.ones((1, rank, len(mean) + len(X)))
        first[0, :-1, len(mean) :] = scores.T
        best = search(problem, first, Settings(rank, 1, TOL, MAX_ITER), NumpySource(0))
        self.sse_, self.converged_ = float(best.errors[0]), bool(best.converged[0])
        self.n_iter_ = int(best.sweeps[0])
        patterns, weights = problem.split(best.weights[0])
        centre = weights.mean(axis=1)
        basis, triangle = np.linalg.qr(patterns[:-1].T)
        left, values, right = np.linalg.svd((weights.T - centre)[:, :-1] @ triangle.T, full_matrices=False)
        return mean + centre @ patterns, right @ basis.T, left * values

    def _forget(self, samples: Samples, unseen: np.ndarray) -> None:
        self.weights_["A"][unseen.ravel(order="F")] = self.mean_[unseen.ravel(order="F")] = np.nan

    def projection(self, X: np.ndarray) -> Projection:
        order, origin = _r_order(self.sample_shape_).argsort(), np.zeros(self._n_features_out)
        loadings, mean = np.nan_to_num(self.weights_["A"][order].T), np.nan_to_num(self.mean_[order])
        return projection(X - mean, loadings, False, origin, self.damping_)


class _Scores(Mode):
    """Sample weights whose last component is 1 throughout."""

    def solve(
        self, gram: np.ndarray, cross: np.ndarray, current: np.ndarray, grams: np.ndarray | None = None
    ) -> np.ndarray:
        assert grams is not None
        free = solve_levels(
            grams[..., :-1, :-1].copy(), (cross - grams[..., -1].mT)[:, :-1].copy(), self.allowed[:-1], False
        )
        return np.pad(free, [(0, 0), (0, 1), (0, 0)], constant_values=1)


def _r_order(shape: tuple[int, ...]) -> np.ndarray:
    """Return the positions in a flattened sample of the variables, in R's order."""
    return np.arange(math.prod(shape)).reshape(shape).ravel(order="F")


def _centred(block: np.ndarray, mean: np.ndarray) -> np.ndarray:
    centred = block - mean
    return np.where(centred == centred, centred, 0) if np.isnan(centred.min()) else centred


def _leading_directions(X: np.ndarray, mean: np.ndarray, rank: int) -> np.ndarray:
    """Return the first right singular vectors, as rows, of the centred matrix with 0 in its gaps."""
    from scipy.linalg import eigh
    from scipy.sparse.linalg import LinearOperator, eigsh

    size = len(mean)
    kept = [_centred(X.reshape(len(X), -1), mean)] if X.size <= KEPT_CELLS else []

    def parts() -> Iterable[np.ndarray]:
        return kept or (_centred(block, mean) for _, block in blocks(X))

    def leading(scatter: Any) -> np.ndarray:
        return eigh(scatter, subset_by_index=(len(scatter) - rank, len(scatter) - 1))[1][:, ::-1]

    if X.size <= LARGEST_SVD:
        return np.linalg.svd(kept[0], full_matrices=False)[2][:rank]
    if kept and len(X) <= min(size, LARGEST_EIGH):
        return np.linalg.qr(kept[0].T @ leading(kept[0] @ kept[0].T))[0].T
    if size <= max(LARGEST_EIGH, 2 * rank):
        return leading(sum(part.T @ part for part in parts())).T
    operator = LinearOperator(
        (size, size), lambda v: sum(part.T @ (part @ v) for part in parts()), dtype=float
    )
    return eigsh(operator, rank, v0=NumpySource(0).normal(size), tol=1e-12)[1][:, ::-1].T


def varimax(loadings: np.ndarray) -> np.ndarray:
    """Return the rotation that maximises the variance of the squared, row-normalised loadings."""
    lengths = np.linalg.norm(loadings, axis=1, keepdims=True)
    # A constant variable has loadings of pure rounding, which must not be scaled up.
    rows = divide(loadings, lengths * (lengths > 1e-12))
    turn, criterion = np.eye(loadings.shape[1]), 0.0
    for _ in range(1000 if len(turn) > 1 else 0):
        turned = rows @ turn
        slope = rows.T @ (turned**3 - turned * (turned**2).mean(axis=0))
        turn, before = polar(slope), criterion
        criterion = float(np.vdot(turn, slope))
        if criterion <= before * (1 + 1e-5):
            break
    return turn
