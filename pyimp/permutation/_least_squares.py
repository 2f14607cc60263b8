"""The refits of least squares and ridge regression, by algebra."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from pyimp.evaluation.models.data import ALL, SparseTable
from pyimp.permutation._refits import Refitter
from pyimp.permutation._splits import Split

_MOST_COLUMNS = 2000
_MOST_INFLATION = 1e9  # The sum of the columns' variance inflation factors.


def closed_form(
    refitter: Refitter, splits: Sequence[Split], features: Sequence[np.ndarray]
) -> np.ndarray | None:
    """Return the predictions of the tested rows with all features, and then without each.

    None for any other learner, and for columns that are all but collinear.
    """
    learner, table = refitter.learner, refitter.rows.table
    *before, final = list(learner) if type(learner) is Pipeline else [learner]
    is_plain = type(final) in (LinearRegression, Ridge) and final.fit_intercept and not final.positive
    alpha = getattr(final, "alpha", 0.0)
    if (
        not is_plain
        or not isinstance(alpha, int | float)
        or list(map(type, before)) not in ([], [StandardScaler])
    ):
        return None
    if isinstance(table, SparseTable) or table.n_columns > _MOST_COLUMNS or not table.is_plain():
        return None
    X, Y, parts = table.numbers(ALL), np.reshape(refitter.y, (table.n_rows, -1)), []
    if Y.dtype.kind not in "biuf":
        return None
    is_weighted = np.ptp(refitter.rows.weights) > 0
    for train, test in splits:
        own, weights = X.take(train, axis=0), refitter.rows.weights[train]
        weights = weights if is_weighted and np.ptp(weights) else np.ones(len(train))
        total, responses = weights.sum(), Y[train]
        centre, level = weights @ own / total, weights @ responses / total
        penalty = alpha * own.var(axis=0) if before else np.full(len(centre), alpha)
        own -= centre
        weighted = own.T * weights if is_weighted else own.T
        inverse = _inverse(weighted @ own + np.diag(penalty), 1e-24 * total * centre**2)
        if inverse is None:
            return None
        coef = inverse @ (weighted @ (responses - level))
        parts.append(_left_out(X[test] - centre, inverse, coef, features) + level)
    return np.concatenate(parts, axis=1)


def _inverse(scatter: np.ndarray, rounding: np.ndarray) -> np.ndarray | None:
    """Return the inverse, unless a column's scatter is mere `rounding`, or the matrix is near singular."""
    if not np.all(scatter.diagonal() > rounding):
        return None
    root, failed = dpotrf(scatter, lower=1, clean=1)
    if failed:
        return None
    root = dtrtri(root, lower=1)[0]
    inverse = root.T @ root
    return inverse if inverse.diagonal() @ scatter.diagonal() < _MOST_INFLATION else None


def _left_out(
    X: np.ndarray, inverse: np.ndarray, coef: np.ndarray, features: Sequence[np.ndarray]
) -> np.ndarray:
    """With P the `inverse`, leaving out the set S takes ``P[:, S] @ inv(P[S, S]) @ coef[S]`` from `coef`."""
    first, taken = [own[0] for own in features], np.zeros((1 + len(features), *coef.shape))
    taken[1:] = (inverse / inverse.diagonal()).T[first, :, None] * coef[first, None]
    for at, own in enumerate(features, 1):
        if len(own) > 1:
            taken[at] = inverse[:, own] @ np.linalg.solve(inverse[np.ix_(own, own)], coef[own])
    return ((coef - taken).mT.reshape(-1, len(coef)) @ X.T).reshape(len(taken), -1, len(X)).mT
