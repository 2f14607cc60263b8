"""The settings that decide how a tree grows, and the critical values of its F test."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev
from scipy.special import betainccinv

from pyimp._input.options import check_count, check_flag, check_number

_R_RESOLUTION = 1000
_EXACT_DF = 512


class TreeRules(NamedTuple):
    """An estimator's checked options.

    Attributes
    ----------
    min_samples : int
    small : int
        A node of at most this many rows is neither cut nor merged.
    alpha : float
    resolution : int
        A node of more rows is searched on R's coarse grid; 0 searches every position.
    between_ties : bool
        Whether a cut may part rows of equal value, which makes the order of the rows matter.
    singular_ok : bool
        Whether a Lambda of 0 counts as a difference, and constant or dependent responses are set aside.
    ignore_column_order : bool
        Whether ties between predictors are settled by their content, not by which comes first: the cut
        goes to the one that cut the root better, and the credit to all that make the same cut.
    credit_once : bool
        Whether rows that were cut, merged and cut again add to the importance only the first time.
    count_zeros : bool
        Whether a tree or predictor without a cut has a score of 0. R takes it to have none.
    midpoint : bool
        Whether a threshold lies halfway between the two sides, not at the left side's last value.
    tried : int
        How many of its tree's columns a node draws and tries; 0 for all.
    allow_missing : bool
        Whether predictors may be NaN.
    rank_weights : bool
        Whether a tree's weight is the rank of its out-of-bag score. R's follows the log odds of that score.
    random_cuts : bool
        Whether a node tries four evenly spaced cuts along a column, at a random offset, or every position.
    """

    min_samples: int
    small: int
    alpha: float
    resolution: int = 0
    between_ties: bool = False
    singular_ok: bool = True
    ignore_column_order: bool = True
    credit_once: bool = True
    count_zeros: bool = True
    midpoint: bool = False
    tried: int = 0
    allow_missing: bool = True
    rank_weights: bool = True
    random_cuts: bool = False


def check_rules(
    min_samples: Any, alpha: Any, resolution: Any, r_compatible: Any, n_responses: int
) -> TreeRules:
    """Turn an estimator's options into plain settings."""
    min_samples = check_count(min_samples, "min_samples")
    rules = TreeRules(min_samples, min_samples + n_responses, check_number(alpha, "alpha", 0, 1, ends="()"))
    resolution = _R_RESOLUTION if resolution is None else check_count(resolution, "resolution")
    if check_flag(r_compatible, "r_compatible"):
        rules = rules._replace(resolution=resolution, between_ties=True, singular_ok=False)
        rules = rules._replace(allow_missing=False, rank_weights=False)
        return rules._replace(ignore_column_order=False, credit_once=False, count_zeros=False)
    return rules


def _critical_row(rank: int, df: np.ndarray, alpha: float) -> np.ndarray:
    def scaled(inverse_df: np.ndarray) -> np.ndarray:
        return betainccinv(rank / 2, 0.5 / inverse_df, alpha) / inverse_df

    row = np.full(len(df), np.inf)
    near, far = (df >= 1) & (df <= _EXACT_DF), df > _EXACT_DF
    row[near] = betainccinv(rank / 2, df[near] / 2, alpha)
    if far.any():
        # A quantile for each size would cost more than the tree. This curve is nearly straight in 1 / df.
        row[far] = Chebyshev.interpolate(scaled, 8, domain=[0, 1 / _EXACT_DF])(1 / df[far]) / df[far]
    return row


@functools.lru_cache(maxsize=4)
def critical_gains(n_rows: int, n_responses: int, alpha: float) -> np.ndarray:
    """Return the least ``1 - Lambda`` at which two groups differ, indexed by [rank, rows in both].

    The F test of Lambda is the test of ``1 - Lambda`` against Beta(rank / 2, (rows - rank - 1) / 2).
    Groups with no varying response or no degree of freedom never differ. The table must not be changed.
    """
    sizes = np.arange(n_rows + 1)
    rows = [_critical_row(rank, sizes - rank - 1, alpha) for rank in range(1, n_responses + 1)]
    return np.array([np.full(len(sizes), np.inf), *rows])
