"""Prediction intervals: quantiles of the out-of-bag errors, widened where new rows may be unlike those."""

import math

import numpy as np
from scipy.special import ndtri, stdtrit
from scipy.stats import rankdata

_FLOOR = 0.5  # Of the mean disagreement: noise is there even where the trees agree.
_HALF_LIFE = 0.25  # Of an error's weight, as a share of the series.
_LEAST_ROWS, _MOST_PERSISTENCE = 3, 0.9
_REACH = 2  # Standard deviations of the response, for each that its predictors lie beyond their range.


def calibrated_ends(
    Y: np.ndarray, own: np.ndarray, new: np.ndarray, level: float, clusters: np.ndarray | None, serial: bool
) -> np.ndarray:
    """Return the lower and upper ends for new rows, of shape (2, n_new, n_responses).

    `own` and `new` hold the trees' mean predictions and then their mean squares: out of bag for the training
    rows, whose responses are `Y`, and over all trees for the new rows. `serial` clusters follow in time.
    """
    known = ~np.isnan(own[:, 0])
    beyond = int((known.sum() + 1) * (1 - level) / 2 + 1e-9)
    if not beyond:
        raise ValueError(
            f"level={level:g} needs {math.ceil(2 / (1 - level) - 1 - 1e-9)} training rows with an "
            f"out-of-bag prediction; this model has {known.sum()}. Lower level, or add rows or trees."
        )
    mean, spread = _mean_and_spread(own[known])
    floor = _FLOOR * spread.mean(axis=0) + 1e-6
    ratios = (Y[known] - mean) / (spread + floor)
    ends = np.sort(ratios, axis=0)[[beyond - 1, -beyond]]
    if serial:
        recent = np.column_stack([_recent_ends(each, level) for each in ratios.T])
        ends = np.array([np.minimum(ends[0], recent[0]), np.maximum(ends[1], recent[1])])
    if clusters is not None:
        worth = np.array([_independent_rows(each, clusters[known], serial) for each in ratios.T])
        wider = _half_width(worth, level) / _half_width(max(len(ratios), _LEAST_ROWS), level)
        ends += (wider - 1) * (ends - np.median(ratios, axis=0))
    mean, spread = _mean_and_spread(new)
    return mean + ends[:, None] * (spread + floor)


def _mean_and_spread(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean, square = np.hsplit(moments, 2)
    return mean, np.sqrt(np.maximum(square - mean**2, 0))


def _recent_ends(errors: np.ndarray, level: float) -> np.ndarray:
    """Return the quantiles of a series in which late errors count most: a shift in them is likely to last."""
    order = errors.argsort()
    weights = 2 ** (order / (_HALF_LIFE * len(errors)))
    below = (weights.cumsum() - weights / 2) / weights.sum()
    return np.interp([(1 - level) / 2, (1 + level) / 2], below, errors[order])


def _independent_rows(errors: np.ndarray, clusters: np.ndarray, serial: bool) -> float:
    """Return how many independent errors would tell as much about their mean as these do."""
    scores = ndtri(rankdata(errors) / (len(errors) + 1))
    scores -= scores.mean()
    totals = np.bincount(np.unique(clusters, return_inverse=True)[1], scores)
    count, between = len(totals), totals @ totals + 1e-12
    worth = len(errors) * (scores @ scores) / between * (count - 1) / count
    if serial:
        # The lag-1 correlation of independent blocks averages -1 / count.
        persistence = np.clip(totals[1:] @ totals[:-1] / between + 1 / count, 0, _MOST_PERSISTENCE)
        worth *= (1 - persistence) / (1 + persistence)
    return max(min(worth, len(errors)), _LEAST_ROWS)


def _half_width(rows: np.ndarray | int, level: float) -> np.ndarray:
    """Return Student's prediction interval from so many normal rows, in their root mean square deviations."""
    return stdtrit(rows - 1, (1 + level) / 2) * np.sqrt((rows + 1) / (rows - 1))


def overreach(X_train: np.ndarray, X: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """Return how far each row's response may lie beyond the trees' reach, in its standard deviations.

    Trees predict no further change once a predictor leaves its training range, as a drifting series does.
    """
    distance = np.zeros(len(X))
    for j in np.flatnonzero(importance):
        seen = X_train[~np.isnan(X_train[:, j]), j]
        if (span := np.ptp(seen)) > 0:
            outside = np.nan_to_num(np.abs(X[:, j] - np.clip(X[:, j], seen.min(), seen.max())))
            distance += importance[j] * outside / span / np.std(seen / span)
    return _REACH * distance
