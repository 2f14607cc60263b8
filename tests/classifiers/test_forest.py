import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from pyimp.classifiers._forest import RF
from tests.classifiers.support import blobs
from tests.trees.support import assert_grid_equals_separate_fits


def assert_equal_within_sampling_error(ours, peer):
    """Compare the shares of 3000 and of 600 independent votes: a squared z-score averages 1."""
    pooled = (5 * ours + peer) / 6
    variance = pooled * (1 - pooled) * (1 / 3000 + 1 / 600)
    assert ((ours - peer) ** 2).sum() / variance.sum() < 1.5


@parametrize_with_checks([RF(ntree=20)])
def test_estimator_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("sizes", [(60, 30), (40, 30, 20)])
def test_the_grid_predicts_as_each_point_fitted_alone(sizes):
    assert_grid_equals_separate_fits(RF, {"ntree": [2, 11, 40]}, *blobs(sizes, spread=0.7))


def test_votes_are_those_of_scikit_learns_forest_in_distribution():
    X, y = blobs((150, 150, 150), 4, spread=0.8)
    ours = RF(ntree=3000, class_weight=None, random_state=0).fit(X[:150], y[:150])
    peer = RandomForestClassifier(600, random_state=0).fit(X[:150], y[:150])

    assert_equal_within_sampling_error(ours.predict_proba(X[150:]), peer.predict_proba(X[150:]))


def test_weights_and_node_size_act_as_in_weighted_trees_on_plain_bootstraps():
    X, y = blobs((240, 60), 4, spread=0.6)
    X, y, new = X[:150], y[:150], X[150:]
    rng = np.random.default_rng(0)
    votes = [
        DecisionTreeClassifier(max_features=2, min_samples_split=17, random_state=seed)
        .fit(X, y, sample_weight=rng.multinomial(150, np.full(150, 1 / 150)) / np.bincount(y)[y])
        .predict(new)
        for seed in range(600)
    ]
    ours = RF(ntree=3000, nodesize=16, random_state=0).fit(X, y).predict_proba(new)

    assert_equal_within_sampling_error(ours[:, 1], np.mean(votes, axis=0))


def test_probabilities_are_whole_votes_and_the_output_of_the_trees():
    X, y = blobs((30, 30), spread=0.3)
    model = RF(ntree=100, nodesize=16, random_state=0).fit(X, y)

    assert np.isin(model.predict_proba(X), np.arange(101) / 100).all()
    assert_allclose(model.tree_sum().predict(X), model.predict_proba(X), atol=1e-14)
    with pytest.raises(NotFittedError):
        RF().tree_sum()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_tied_leaves_favour_no_class(n_classes):
    y = np.arange(2 * n_classes) % n_classes
    model = RF(ntree=20_000, random_state=0).fit(np.ones((len(y), 2)), y)

    assert_allclose(model.predict_proba([[1, 1]]), 1 / n_classes, atol=0.012)


def test_constant_columns_do_not_stunt_the_trees():
    X, y = blobs((30, 30), 1, spread=0.3)
    padded = np.hstack([np.zeros((60, 8)), X])

    assert_array_equal(
        RF(ntree=50, random_state=0).fit(padded, y).predict_proba(padded),
        RF(ntree=50, random_state=0).fit(X, y).predict_proba(X),
    )


def test_a_class_of_one_row_is_predicted_at_that_row():
    X, y = blobs((20, 20, 1))

    assert_array_equal(RF(random_state=0).fit(X, y).predict(X), y)


def test_the_seed_decides_the_forest():
    X, y = blobs((30, 30), spread=0.3)
    first, again, other = (RF(random_state=seed).fit(X, y).predict_proba(X) for seed in (1, 1, 2))

    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    "option", [{"ntree": 0}, {"ntree": 2.5}, {"nodesize": 0}, {"min_weight_fraction_leaf": 0.6}]
)
def test_bad_options_are_refused_by_name(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        RF(**option).fit(*blobs((5, 5)))
