"""What narrowing the default grids costs in accuracy: `python -m benchmarks.narrowing`."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.datasets import make_classification

import pyimp
from benchmarks.harness import print_rates
from pyimp.classifiers import GBM, NN, RF, SVM

METHODS = {"SVM": SVM, "RF": RF, "NN": NN, "GBM": GBM}
N_TEST = 5000


def by_log_odds(n_features, log_odds):
    def draw(n, rng):
        X = rng.normal(size=(n, n_features))
        return X, (rng.random(n) < expit(log_odds(*X.T))).astype(int)

    return draw


def five_grades(n, rng):
    X = rng.normal(size=(n, 3))
    return X, np.digitize(X @ [1, 0.6, 0.2] + rng.normal(size=n), [-1.3, -0.4, 0.4, 1.3])


def clusters(n, rng):
    sizes = {"n_features": 4, "n_informative": 4, "n_redundant": 0, "n_clusters_per_class": 4}
    return make_classification(n, **sizes, n_classes=3, flip_y=0.05, random_state=rng.integers(2**31))


KINDS = {
    "a plane": by_log_odds(3, lambda a, b, c: 1.5 * a + b),
    "a rare class": by_log_odds(3, lambda a, b, c: 1.5 * a + b * b - 4),
    "a ring": by_log_odds(3, lambda a, b, c: 4 - 8 * np.abs(np.hypot(a, b) - 1.2)),
    "a product": by_log_odds(4, lambda a, b, c, d: 3 * a * b + c),
    "a chequerboard": by_log_odds(2, lambda a, b: 6 * np.sin(4 * a) * np.sin(4 * b)),
    "five grades": five_grades,
    "twelve clusters": clusters,
}


def gain(kind, n_train, seed, nfolds):
    """Return each method's balanced test accuracy with the narrowed grid, less that with the whole grid."""
    X, y = KINDS[kind](n_train + max(n_train, N_TEST), np.random.default_rng(seed))
    split = np.arange(n_train), np.arange(n_train, len(y))
    options = {"model": "pca", "nfac": X.shape[1], "splits": [split], "seeds": [seed], "nfolds": nfolds}
    # A grid that is given is searched in full.
    grids = {name: each.default_grid for model in METHODS.values() for name, each in model.parameters.items()}
    narrow, whole = (
        pyimp.cpfa(X, y, method=list(METHODS), parameters=each, **options).measures.set_index("method")[
            "balanced_accuracy"
        ]
        for each in (None, grids)
    )
    return narrow - whole


def gains(sizes, runs, first_seed, kinds=KINDS, nfolds=10):
    keys = [(n, kind, seed) for n in sizes for kind in kinds for seed in range(first_seed, first_seed + runs)]
    table = pd.DataFrame(
        [gain(kind, n, seed, nfolds) for n, kind, seed in keys], pd.MultiIndex.from_tuples(keys)
    )
    table["mean"] = table.mean(axis=1)
    yield table.groupby(level=1).mean()
    yield table.groupby(level=0).mean().assign(se=table["mean"].groupby(level=0).sem())


def small(runs, first_seed):
    yield from gains([800], runs, first_seed)


def medium(runs, first_seed):
    yield from gains([1600], runs, first_seed)


def large(runs, first_seed):
    """Even in two folds, the whole grids take minutes for each run."""
    yield from gains([16_000], max(1, runs // 2), first_seed, ["a ring", "a chequerboard", "five grades"], 2)


if __name__ == "__main__":
    print_rates(__doc__, [small, medium, large], runs=2)
