"""Data, and the definition of permutation importance written out as a plain loop."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from pyimp._input.options import random_source
from pyimp.permutation import permutation_importance

GROUPS = {"pair": [0, 1], "overlap": [1, 2]}


def regression(n=200, p=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, 2 * X[:, 0] - X[:, 1] + X[:, 0] * X[:, 2] + 0.3 * rng.normal(size=n)


def classification(n=200, p=4, n_classes=2, seed=0):
    X, y = regression(n, p, seed)
    return X, np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))


def total(X):
    return np.asarray(X, dtype=float).sum(axis=1)


def holds_level(rate, n_runs, level=0.05):
    """Say whether so few runs are consistent with the level. The benchmarks measure it closely."""
    return rate * n_runs <= stats.binom.ppf(0.995, n_runs, level) + 1e-9


def shuffles(n_rows, n_repeats=10):
    """Return the permutations behind ``random_state=0``."""
    return random_source(0).permutations(n_rows, n_repeats)


def by_definition(loss, X, n_repeats=10, groups=None):
    """Return ``loss(shuffled) - loss(X)`` for each column (or group) and shuffle."""
    groups = groups or [[column] for column in range(X.shape[1])]
    rises, intact = np.empty((len(groups), n_repeats)), loss(X.copy())
    for index, columns in enumerate(groups):
        for repeat, permutation in enumerate(shuffles(len(X), n_repeats)):
            changed = X.copy()
            for column in columns:
                if isinstance(X, np.ndarray):
                    changed[:, column] = X[permutation, column]
                else:
                    changed.isetitem(column, X.iloc[permutation, column].array)
            rises[index, repeat] = loss(changed) - intact
    return rises


class Opaque:
    """Hides everything but a model's predictions."""

    def __init__(self, model):
        for name in ("predict", "predict_proba", "decision_function", "classes_", "priors_"):
            if hasattr(model, name):
                setattr(self, name, getattr(model, name))


def assert_equals_plain(model, X, y, evaluator, loss=None, atol=1e-10, **options):
    if loss is None:
        loss = ["classiferror", "quadratic"] if len(getattr(model, "classes_", [])) else "mse"
    options = {"loss": loss, "random_state": 0, "feature_groups": GROUPS, "features": range(4)} | options
    fast, plain = (permutation_importance(each, X, y, **options) for each in (model, Opaque(model)))
    assert (fast.evaluator, plain.evaluator) == (evaluator, "stacked")
    for name in fast.losses:
        assert np.abs(plain[name].importances).max() > 1e-3
        assert_allclose(fast[name].importances, plain[name].importances, atol=atol)
        assert_allclose(fast[name].baseline, plain[name].baseline, atol=atol)


def awkward(X, seed):
    """Return values that fall exactly on cuts, differ only beyond float32, or are missing."""
    rng = np.random.default_rng(seed)
    X = np.round(X * 4) / (4, 40, 12, 4) + rng.choice([0, 0.125, 1e-9], size=X.shape) * seed
    X[rng.random(X.shape) < (0.1, 0.1 * seed, 0, 0)] = np.nan  # Column 1 has gaps in new rows only.
    return X
