import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from pyimp.classifiers._boosting import GBM
from tests.classifiers.support import blobs
from tests.trees.support import assert_grid_equals_separate_fits


def xgboost_twin(model, X, y, weights):
    # Earlier versions start multiclass scores from a constant.
    xgboost = pytest.importorskip("xgboost", minversion="3.1")
    return xgboost.XGBClassifier(
        n_estimators=model.nrounds,
        learning_rate=model.eta,
        max_depth=model.max_depth,
        subsample=model.subsample,
        random_state=model.random_state,
        n_jobs=1,
    ).fit(X, y, sample_weight=weights[y])


@parametrize_with_checks([GBM(nrounds=20)])
def test_estimator_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("sizes", [(130, 70), (90, 60, 30), (50, 40, 60, 30, 1)])
@pytest.mark.parametrize(("eta", "max_depth"), [(0.1, 1), (0.9, 2), (0.3, 4), (0.5, 12)])
@pytest.mark.parametrize("decimals", [0, 4])
def test_probabilities_are_xgboosts(sizes, eta, max_depth, decimals):
    X, y = blobs(sizes, 4, spread=0.6)
    X, weights = X.round(decimals), np.linspace(0.7, 2.1, len(sizes))
    model = GBM(eta=eta, max_depth=max_depth, nrounds=30, class_weight=dict(enumerate(weights))).fit(X, y)
    # New rows made of training values, on which both ways to place a cut agree.
    rows = np.vstack([X, np.random.default_rng(0).permuted(X, axis=0)])

    assert_allclose(
        model.predict_proba(rows), xgboost_twin(model, X, y, weights).predict_proba(rows), atol=1e-5
    )


def test_with_subsampling_and_quantile_bins_it_is_xgboost_in_distribution():
    X, y = blobs((1500, 900, 600), spread=0.7)
    X, y, new, truth = X[:1000], y[:1000], X[1000:], y[1000:]
    models = [
        GBM(eta=0.1, max_depth=3, subsample=0.6, nrounds=50, class_weight=None, random_state=seed).fit(X, y)
        for seed in range(8)
    ]
    ours = np.array([model.predict_proba(new) for model in models])
    theirs = np.array([xgboost_twin(model, X, y, np.ones(3)).predict_proba(new) for model in models])

    assert np.abs(ours.mean(axis=0) - theirs.mean(axis=0)).mean() < 0.015
    assert_allclose(ours.std(axis=0).mean(), theirs.std(axis=0).mean(), rtol=0.1)
    assert_allclose(log_loss(truth, ours.mean(axis=0)), log_loss(truth, theirs.mean(axis=0)), rtol=0.01)


@pytest.mark.parametrize("sizes", [(60, 30), (40, 30, 20)])
def test_the_grid_predicts_as_each_point_fitted_alone(sizes):
    grid = {"subsample": [0.9, 0.5, 1.0], "nrounds": [60, 3, 20]}

    assert_grid_equals_separate_fits(GBM, grid, *blobs(sizes, spread=0.7))


@pytest.mark.parametrize("sizes", [(30, 10), (20, 15, 5)])
def test_constant_features_give_the_weighted_class_shares(sizes):
    X, y = blobs(sizes)

    assert_allclose(GBM().fit(0 * X, y).predict_proba(X), 1 / len(sizes), atol=1e-6)
    assert_allclose(GBM(class_weight=None).fit(0 * X, y).predict_proba(X)[0], np.divide(sizes, 40), atol=1e-6)


def test_probabilities_are_the_output_of_the_trees():
    X, y = blobs((30, 30, 30))
    model = GBM().fit(X, y)

    assert_array_equal(model.tree_sum().predict(X), model.predict_proba(X))
    with pytest.raises(NotFittedError):
        GBM().tree_sum()


@pytest.mark.parametrize("weight", [1e-300, 1e-6, 1e6, 1e25])
def test_extreme_weights_give_probabilities(weight):
    X, y = blobs((30, 30, 30))
    probabilities = GBM(eta=1, class_weight={0: weight}).fit(X, y).predict_proba(X)

    assert_allclose(probabilities.sum(axis=1), 1)
    assert (probabilities[y == 0, 0].mean() > 0.5) == (weight > 1)


def test_a_depth_beyond_the_data_changes_nothing():
    X, y = blobs((30, 30), spread=0.3)

    assert_array_equal(*(GBM(max_depth=depth).fit(X, y).predict_proba(X) for depth in (30, 10**12)))


def test_the_seed_decides_the_samples():
    X, y = blobs((30, 30), spread=0.3)
    first, again, other = (
        GBM(subsample=0.7, random_state=seed).fit(X, y).predict_proba(X) for seed in (1, 1, 2)
    )

    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    "option",
    [{"eta": 0}, {"max_depth": 0}, {"subsample": 1.5}, {"nrounds": 2.5}, {"class_weight": {0: 1e40}}],
)
def test_bad_options_are_refused_by_name(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        GBM(**option).fit(*blobs((5, 5)))
