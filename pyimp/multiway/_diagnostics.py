"""Figures that say whether a fitted model can be trusted."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from pyimp._input.cells import blocks
from pyimp._input.containers import read_samples
from pyimp._input.labels import row_labels
from pyimp._input.options import check_choice
from pyimp._input.samples import LETTERS
from pyimp._runtime.memory import check_memory
from pyimp.multiway._cp import khatri_rao


class FitWarning(UserWarning):
    """A decomposition did not converge, is degenerate, or has a component that fits nothing."""


def generalised_cv(error: float, cells: int, freedom: int) -> float:
    """Return the GCV criterion, which is infinite once the parameters are as many as the cells."""
    return error / cells / (1 - freedom / cells) ** 2 if freedom < cells else math.inf


def assess(X: np.ndarray, factors: list[np.ndarray]) -> tuple[float, np.ndarray]:
    """Return the squared error over observed cells, and the least-squares core with the gaps filled in.

    `factors` are (R, levels), the sample mode last.
    """
    check_memory(
        16.0 * (rank := len(factors[0])) * max(X[0].size, rank ** (X.ndim - 1)),
        "The core array",
        "Use fewer components.",
    )
    patterns, inverses = khatri_rao(factors[:-1]), [np.linalg.pinv(each.T) for each in factors]
    error, core = 0.0, np.zeros(patterns.shape)
    for rows, block in blocks(X):
        model = factors[-1][:, rows].T @ patterns
        filled = np.where(block == block, block, model) if np.isnan(block.min()) else block
        core += inverses[-1][:, rows] @ filled
        model -= filled
        error += float(np.vdot(model, model))
    core = core.reshape(len(patterns), *X.shape[1:])
    for inverse in inverses[:-1]:
        core = np.tensordot(core, inverse, (1, 1))
    return error, core


def consistency(core: np.ndarray, divisor: str = "nfac") -> float:
    """Return how near `core` is to the unit superdiagonal array, in percent."""
    excess = core.copy()
    excess[np.diag_indices(len(core), core.ndim)] -= 1
    return float(100 * (1 - (excess**2).sum() / (len(core) if divisor == "nfac" else (core**2).sum())))


def core_consistency(
    X: Any, weights: Mapping[str, Any] | Sequence[Any], *, divisor: str = "nfac", projections: Any = None
) -> float:
    """Return the core consistency (CORCONDIA) of Parafac or Parafac2 weights.

    The core K is `X` multiplied along each mode by the pseudo-inverse of that mode's weights. The value
    is ``100 (1 - |K - I|^2 / d)``, with I the unit superdiagonal array. It is near 100 if the components
    do not interact, as the model assumes, and falls sharply once there are too many.

    Parameters
    ----------
    X : array-like of shape (n_samples, I, J[, L]), or a list of slices for Parafac2
        The fitted samples. Missing cells are filled from the model.
    weights : mapping or sequence of arrays of shape (levels, n_components)
        A model's ``weights_``, or the matrices in that order, samples last.
    divisor : {"nfac", "core"}, default "nfac"
        d is the number of components, or the core's sum of squares.
    projections : list of ndarray, optional
        For Parafac2, the model's ``projections_``.

    Returns
    -------
    float

    Examples
    --------
    >>> A, B, C = np.random.default_rng(0).random((3, 5, 2))
    >>> round(core_consistency(np.einsum("ir,jr,kr->kij", A, B, C), [A, B, C]), 6)
    100.0
    """
    divisor = check_choice(divisor, "divisor", ("nfac", "core"))
    if isinstance(weights, Mapping):
        if "G" in weights and projections is None:
            raise ValueError("Parafac2 weights need projections=model.projections_.")
        weights = [weights[name] for name in ("G", "A", "B", "C", "samples") if name in weights]
    read = read_samples(X, ragged=projections is not None)
    modes: list[str | None] = [*LETTERS[: len(read.axes)], "samples"]
    if projections is not None:
        modes[0] = None  # The rows of G are components.
    weights = [
        each if row_labels(each) is None or mode is None else read.match_levels(mode, each, "weights")
        for each, mode in zip(weights, chain(modes, repeat(None)), strict=False)
    ]
    samples, factors = read.values, [np.nan_to_num(np.asarray(each, dtype=np.float64).T) for each in weights]
    if projections is not None:
        samples = _rotate(samples, projections, factors)
    array, wanted = np.asarray(samples), [each.shape[-1] for each in factors]
    if [*array.shape[1:], len(array)] != wanted or len({each.shape[:-1] for each in factors}) > 1:
        raise ValueError(
            f"weights of the shapes {[each.T.shape for each in factors]} do not suit X of shape "
            f"{array.shape}. Give one matrix of levels by components for each mode, samples last."
        )
    return consistency(assess(array, factors)[1], divisor)


def _rotate(samples: Any, projections: Any, factors: list[np.ndarray]) -> np.ndarray:
    """Return the stack of P_k'X_k, with the gaps filled from the model."""
    if [len(each) for each in samples] != [len(each) for each in projections]:
        raise ValueError("projections must match the slices of X in number and rows. Pass the fitted X.")
    patterns, rotated = khatri_rao(factors[1:-1]), []
    for each, basis, weights in zip(samples, projections, factors[-1].T, strict=True):
        model = ((basis @ factors[0].T * weights) @ patterns).reshape(each.shape)
        rotated.append(np.tensordot(basis, np.where(each == each, each, model), (0, 0)))
    return np.array(rotated)
