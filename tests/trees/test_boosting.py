import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pyimp._input.options import random_source
from pyimp.trees import boosting
from pyimp.trees.boosting import Setting, boosted_trees
from pyimp.trees.table import LEAF


def problem(n_rows, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3))
    return X, (X @ rng.normal(size=(3, n_classes)) + rng.gumbel(size=(n_rows, n_classes))).argmax(axis=1)


def test_each_leaf_is_a_newton_step_on_the_sampled_rows():
    x, y, weights = np.arange(200) % 2, problem(200, 2)[1], np.array([1.0, 2.5])
    y = y | (x & (np.arange(200) < 120))
    model = boosted_trees(x[:, None] * 1.0, y, weights, Setting(0.4, 1, 0.6), n_rounds=2, seed=5)

    w = weights[y]
    scores = np.full(2, np.log(w[y == 1].sum() / w[y == 0].sum()))
    for sampled in random_source(5).uniform((2, 200)) < 0.6:
        p = 1 / (1 + np.exp(-scores[x]))
        scores -= (
            0.4 * np.bincount(x, sampled * w * (p - y)) / (np.bincount(x, sampled * w * p * (1 - p)) + 1)
        )
    assert_allclose(model.totals(np.array([[0.0], [1.0]]))[:, 0], scores, atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_batches_do_not_change_the_model(n_classes, monkeypatch):
    X, y = problem(40, n_classes)

    def probabilities():
        return boosted_trees(X, y, np.ones(n_classes), Setting(0.9, 3, 0.6), n_rounds=80, seed=0).predict(X)

    whole = probabilities()
    monkeypatch.setattr(boosting, "_BATCH_UPDATES", 1)
    assert_allclose(probabilities(), whole, atol=1e-12)


def test_lone_leaves_are_not_kept():
    X, y = problem(30, 2)
    table = boosted_trees(X, y, np.ones(2), Setting(0.9, 4, 0.6), n_rounds=500, seed=0).nodes

    assert len(table.roots) < 500
    assert (table.left[table.roots[1:]] != LEAF).all()


def test_many_values_fall_into_bins_of_equal_weight():
    values = np.random.default_rng(0).lognormal(size=25_600)
    weights = np.where(values > 1, 3.0, 1.0)
    bins = np.searchsorted(boosting._bin_limits(values, weights), values)

    assert_allclose(np.bincount(bins, weights), np.full(256, weights.sum() / 256), atol=3)


def test_a_very_common_value_has_a_bin_of_its_own():
    values = np.concatenate([np.zeros(5000), np.linspace(-1, 1, 400)])
    bins = np.searchsorted(boosting._bin_limits(values, np.ones(5400)), values)

    assert_array_equal(bins == bins[0], values == 0)
