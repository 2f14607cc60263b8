"""From the trees' scores to one importance for each predictor."""

import numpy as np


def shares(scores: np.ndarray) -> np.ndarray:
    """Scale `scores` to sum to 1, unless they are all 0."""
    return scores / (scores.sum() or 1.0)


def weighted_scores(scores: np.ndarray, weights: np.ndarray, count_zeros: bool) -> np.ndarray:
    """Return the weighted sum over trees of `scores`, which has a row for each."""
    if not count_zeros and scores.any():
        # R drops the trees without a cut, and recycles the others to the length of the weights.
        scores = np.resize(scores[scores.any(axis=1)], scores.shape)
    return (weights[:, None] * scores).sum(axis=0)


def median_scores(scores: np.ndarray, columns: np.ndarray, count_zeros: bool) -> np.ndarray:
    """Return each predictor's median over the trees that had it, or as in R over those that cut on it."""
    counted = scores > 0
    if count_zeros:
        np.put_along_axis(counted, columns, True, axis=1)
    return np.ma.median(np.ma.masked_array(scores, ~counted), axis=0).filled(0.0)
