"""The ensembles' defaults beside a random forest, and their prediction intervals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from benchmarks.stepwise_accuracy import CLASSES, LATER, REGRESSION, later_coverage
from pyimp.stepwise import SCE, SCEClassifier
from pyimp.stepwise._ensemble import rank_weights
from pyimp.stepwise._intervals import _independent_rows, overreach
from tests.stepwise.support import simulated


@pytest.mark.parametrize(
    ("ours", "theirs", "draw"),
    [
        (SCE, RandomForestRegressor, REGRESSION["moderate signal*"]),
        (SCE, RandomForestRegressor, REGRESSION["Friedman 1, a fifth missing"]),
        (SCEClassifier, RandomForestClassifier, CLASSES["moderate signal*"]),
        (SCEClassifier, RandomForestClassifier, CLASSES["nested spheres"]),
    ],
)
def test_defaults_predict_as_well_as_a_forest(ours, theirs, draw):
    scores = [
        [kind(random_state=0).fit(X, y).score(X_test, y_test) for kind in (ours, theirs)]
        for X, y, X_test, y_test in map(draw, range(3))
    ]
    own, forest = np.mean(scores, axis=0)

    assert own >= forest - 0.02


def test_weights_are_the_ranks_of_the_scores():
    assert_allclose(15 * rank_weights(np.array([-0.5, 0.3, np.nan, 0.3 + 1e-15, -2])), [3, 4.5, 1, 4.5, 2])


def test_a_node_draws_its_columns_evenly_and_goes_on_until_one_has_a_cut():
    x = np.arange(40.0)
    X = np.column_stack([x, x**2, x**3, np.zeros(40), np.ones(40)])
    nodes = SCE(n_estimators=300, node_features=1, random_state=0).fit(X, x > 19).trees_.nodes

    assert_allclose(np.bincount(nodes.feature[nodes.roots]), 100, atol=30)


@pytest.mark.parametrize("level", [0.5, 0.9])
@pytest.mark.parametrize("name", ["moderate signal*", "skewed, with growing noise"])
def test_intervals_cover_their_share_of_new_rows(name, level):
    covered = []
    for seed in range(8):
        X, y, X_test, y_test = REGRESSION[name](seed)
        lower, upper = SCE(random_state=seed).fit(X, y).predict_interval(X_test, level)
        covered.append((lower <= y_test) & (y_test <= upper))

    assert np.mean(covered) == pytest.approx(level, abs=0.03)


@pytest.mark.parametrize("name", ["AR(0.9)", "random walk", "a step in the noise"])
def test_intervals_cover_the_later_rows_of_a_series(name):
    assert np.mean(later_coverage(LATER[name], 40)) == pytest.approx(0.9, abs=0.04)


def test_errors_that_repeat_within_groups_count_once():
    errors, groups = np.random.default_rng(0).normal(size=20), np.arange(200) // 10

    assert _independent_rows(errors[groups], groups, serial=False) == pytest.approx(19)


def test_only_values_beyond_the_training_range_of_a_used_predictor_overreach():
    seen = np.array([[-1, 0, 5], [1, 1, 5], [np.nan, 2, np.nan]])
    new = np.array([[0.5, 99, 7], [np.nan, 1, 5], [4, 1, 5], [-2, 1, 5]])

    assert_allclose(overreach(seen, new, np.array([0.5, 0, 0.5])), [0, 0, 3, 1])


def test_intervals_widen_with_the_noise_and_keep_flows_positive():
    X, y, X_test, _ = REGRESSION["skewed, with growing noise"](0)
    lower, upper = SCE(random_state=0).fit(X, y).predict_interval(X_test, 0.99)
    high = X_test[:, 0] > 0

    assert (upper - lower)[high].mean() > 1.5 * (upper - lower)[~high].mean()
    assert lower.min() >= 0


def test_each_response_has_its_own_interval_in_its_own_units():
    X, y = simulated()
    one = SCE(n_estimators=30, random_state=0).fit(X, y).predict_interval(X)
    both = SCE(n_estimators=30, min_samples=2, random_state=0).fit(X, np.column_stack([y, np.full(120, 3)]))
    lower, upper = both.predict_interval(X)

    assert_allclose([lower[:, 0], upper[:, 0]], one, rtol=1e-6)
    assert_array_equal([lower[:, 1], upper[:, 1]], 3)


@pytest.mark.parametrize(("level", "message"), [(0.999, "needs 1999 training rows"), (90, "level.*got 90")])
def test_a_level_that_cannot_be_met_is_refused(level, message):
    X, y = simulated()

    with pytest.raises(ValueError, match=message):
        SCE(n_estimators=10, random_state=0).fit(X, y).predict_interval(X, level)
