"""Each sample's scores on the components, and how well it fits them."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import chdtri

from pyimp._input.cells import Values
from pyimp._runtime.memory import chunks
from pyimp._runtime.wording import term
from pyimp.evaluation.significance.inference import describe

if TYPE_CHECKING:
    from pyimp.workflow._result import CPFAResult

_FILLS = 5  # Rounds of filling a Parafac2 slice's gaps from the model.
# An outlier's residual is this many times the median, and on a log scale this many robust sd above it.
_LEAST_RATIO, _LEAST_DISTANCE = 4, 3.5
_FALSE_LEVERAGE = 0.01  # The chance that any one of n normal samples passes the limit of leverage.


def mean_squared_residuals(model: Any, values: Values, weights: np.ndarray) -> np.ndarray:
    """Return the mean square, over each sample's observed cells, of what the components leave of it."""
    patterns, *others = (np.nan_to_num(model.weights_[mode].T) for mode in model.shared_modes_)
    for each in others:
        patterns = (patterns[:, :, None] * each[:, None]).reshape(len(patterns), -1)
    if model.ragged:
        pairs = zip(values, weights, strict=True)
        return np.array([_of_slice(each, model.weights_["G"] * own @ patterns) for each, own in pairs])
    mean, shape = getattr(model, "mean_", 0.0), values[0].shape
    if model.unfolded:  # Its cells are numbered with the first mode fastest.
        patterns = patterns.reshape(-1, *shape[::-1]).transpose(0, *range(len(shape), 0, -1))
        patterns, mean = patterns.reshape(len(patterns), -1), np.reshape(mean, shape, order="F")
    squares = []
    for rows in chunks(len(values), max(1, 2**16 // patterns.shape[1])):
        left = (weights[rows] @ patterns).reshape(-1, *shape) + mean - values[rows]
        squares.append(_mean_squares(left.reshape(len(left), -1)))
    return np.concatenate(squares)


def _mean_squares(rows: np.ndarray) -> np.ndarray:
    seen = ~np.isnan(rows)
    with np.errstate(invalid="ignore", over="ignore"):
        return np.square(rows).sum(axis=1, where=seen) / seen.sum(axis=1)


def _of_slice(piece: np.ndarray, profile: np.ndarray) -> float:
    """Return the residual of a slice from ``P @ profile``, for the orthonormal P that fits it best."""
    piece = piece.reshape(len(piece), -1)
    gaps, fitted = np.isnan(piece), np.zeros(piece.shape)
    for _ in range(_FILLS if gaps.any() else 1):
        left, _, right = np.linalg.svd(np.where(gaps, fitted, piece) @ profile.T, full_matrices=False)
        fitted = left @ right @ profile
    return float(_mean_squares((piece - fitted).reshape(1, -1))[0])


def _about(result: "CPFAResult") -> pd.DataFrame:
    count = len(result.y)
    names = pd.Series(result.layout.samples or range(count))
    return pd.DataFrame({"sample": range(count), "name": names, "truth": result.task.decode(result.y)})


def scores(result: "CPFAResult", nfac: int) -> pd.DataFrame:
    """Return the table of `CPFAResult.scores`."""
    count, alignment = len(result.y), result.alignment[nfac]
    values = np.full((len(result.replications), count, nfac), np.nan)
    for number, each in enumerate(result.replications):
        own = alignment.apply(number, "samples", each.sample_weights(nfac, count))
        spread = own[each.train].std(axis=0, ddof=1)
        # Components that were aimed at a sample's own response would set it apart even in noise.
        ids = each.test if each.is_supervised else np.r_[each.train, each.test]
        values[number, ids] = (own[ids] - own[each.train].mean(axis=0)) / np.where(spread > 0, spread, 1)
    summary, about = describe(values), _about(result)
    high = [result.task.high_side(result.y, each) for each in summary["mean"].reshape(count, nfac).T]
    return (
        about.loc[about.index.repeat(nfac)]
        .reset_index(drop=True)
        .assign(
            component=np.tile(np.arange(1, nfac + 1), count),
            score=summary["mean"],
            n=summary["nvalid"],
            high=high * count,
            flag=result.flags(nfac) * count,
        )
    )


def outliers(result: "CPFAResult", nfac: int) -> pd.DataFrame:
    """Return the table of `CPFAResult.outliers`."""
    residuals, distances = np.full((2, len(result.replications), len(result.y)), np.nan)
    for number, each in enumerate(result.replications):
        features, ids = each.features[nfac], np.r_[each.train, each.test]
        if features.residuals is None:
            raise ValueError(
                f"pyimp 0.1.0 saved this result without the samples' residuals. Run {term('cpfa')} again."
            )
        residuals[number, ids] = features.residuals
        weights = np.vstack([features.train, features.test])[:, :nfac]
        axes, sizes, _ = np.linalg.svd(weights - weights.mean(axis=0), full_matrices=False)
        distances[number, ids] = (axes[:, sizes > 1e-12 * sizes[0]] ** 2).sum(axis=1) * (len(ids) - 1)
    residual, distance = describe(residuals)["mean"], describe(distances)["mean"]
    # A model that fits exactly leaves only rounding, in which nothing stands out.
    exact = min(each.features[nfac].model.r2_ for each in result.replications) > 1 - 1e-9
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = residual / np.nanmedian(residual)
        spread = 1.4826 * np.nanmedian(np.abs(np.log(ratio)))
    misfit = (ratio > max(_LEAST_RATIO, np.exp(_LEAST_DISTANCE * spread))) & (not exact)
    extreme = distance > chdtri(nfac, _FALSE_LEVERAGE / len(distance))
    return _about(result).assign(
        leverage=1 / len(distance) + distance / (len(distance) - 1),
        residual=residual,
        residual_ratio=ratio,
        outlier=misfit | extreme,
        reason=np.array(["", "residual", "leverage", "residual, leverage"])[misfit + 2 * extreme],
    )
