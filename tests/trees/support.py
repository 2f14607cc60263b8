"""A check that both tree classifiers must pass."""

import numpy as np
from numpy.testing import assert_array_equal

from pyimp._input.options import random_source
from pyimp.classifiers._base import CodedRows, grid_points


def assert_grid_equals_separate_fits(method, grid, X, y, fold=3):
    grid = method.check_grid(grid)
    weights = np.linspace(1, 2, y.max() + 1)
    X, y, new = X[:-25], y[:-25], X[-25:]
    together = method(random_state=7)._predict_grid(CodedRows(X, y, weights), new, grid, fold)

    shared = {"class_weight": dict(enumerate(weights)), "random_state": random_source(7).branch(fold)}
    alone = [method(**point, **shared).fit(X, y).predict(new) for point in grid_points(grid)]
    assert_array_equal(together, alone)
    assert len(np.unique(together, axis=0)) > 5
