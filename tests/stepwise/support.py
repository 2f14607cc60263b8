"""Data for the tests of stepwise cluster trees."""

import json

import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal

from pyimp.stepwise import SCA, SCE
from tests.support import reference, shared_file

OPTIONS = {"Nmin": "min_samples", "Ntree": "n_estimators", "mfeature": "max_features", "seed": "random_state"}


class Case:
    """A recorded call of R's SCE package."""

    def __init__(self, name):
        if "streamflow" in name:
            record = json.loads(shared_file(f"reference/sce/{name}.json").read_text())
        else:
            record = reference(f"sce/{name}")
        self.kind, self.outputs = record["kind"], record["outputs"]
        self.options = {OPTIONS.get(key, key): value for key, value in record["params"].items()}
        (self.X, self.y), (self.X_test, self.y_test) = (
            _rows(record["inputs"], part) for part in ("train", "test")
        )

    def fit(self, r_compatible=True, **options):
        model = {"sca": SCA, "sce": SCE}[self.kind](**self.options | options, r_compatible=r_compatible)
        return model.fit(self.X, self.y)


def _rows(inputs, part):
    if f"{part}_csv" in inputs:
        table = pd.read_csv(shared_file(inputs[f"{part}_csv"]), dtype=str)
        # Python reads 17 digits exactly, which the fast parser of older pandas does not.
        return tuple(table[inputs[f"{side}_names"]].map(float) for side in "xy")
    return tuple(pd.DataFrame(inputs[f"{side}_{part}"], columns=inputs[f"{side}_names"]) for side in "xy")


def simulated(n=120, d=4, seed=0):
    """Return uniform predictors and a response that depends on the first two."""
    rng = np.random.default_rng(seed)
    X = rng.random((n, d))
    return X, 5 + 4 * X[:, 0] + 2 * (X[:, 1] > 0.5) + rng.normal(0, 0.4, n)


def assert_same_cuts(first, second):
    for name in ("feature", "threshold", "left", "right"):
        assert_array_equal(getattr(first.trees_.nodes, name), getattr(second.trees_.nodes, name))
