import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import ElasticNet, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import parametrize_with_checks

from pyimp._input.options import random_source
from pyimp.classifiers import GBMRegressor, NNRegressor, PLRRegressor, RFRegressor, SVMRegressor

GRIDS = {
    PLRRegressor(): {"alpha": [0, 1], "lambda_": [0.5, 0.01]},
    SVMRegressor(): {"gamma": [0.1, 1], "cost": 4},
    RFRegressor(ntree=20, random_state=0): {"ntree": 20, "nodesize": [2, 9]},
    NNRegressor(size=3, random_state=0): {"size": [1, 3], "decay": 0.1},
    GBMRegressor(nrounds=30, random_state=0): {"max_depth": [1, 2], "nrounds": [3, 8]},
}
each_model = pytest.mark.parametrize("model", GRIDS, ids=lambda model: type(model).__name__)
RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 3)) @ [[1, 0.9, 0], [0, 0.4, 0], [0, 0, 1]]
Y = 50 + 4 * X[:, 0] + 2 * np.abs(X[:, 2]) + RNG.normal(size=90)
STANDARD = (Y - Y.mean()) / Y.std()


def fitted(model, y=Y, **settings):
    return type(model)(**model.get_params() | settings).fit(X, y)


@parametrize_with_checks(list(GRIDS))
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (PLRRegressor(alpha=0.5, lambda_=0.1), ElasticNet(0.1, l1_ratio=0.5, tol=1e-12)),
        (PLRRegressor(alpha=1, lambda_=0.02), ElasticNet(0.02, l1_ratio=1, tol=1e-12)),
        (PLRRegressor(alpha=0, lambda_=0.1), Ridge(9)),
        (SVMRegressor(gamma=0.3, cost=2), SVR(gamma=0.3, C=2, tol=1e-9)),
        (
            GBMRegressor(nrounds=9, random_state=1),
            GradientBoostingRegressor(n_estimators=9, random_state=random_source(1).seed()),
        ),
    ],
)
def test_predictions_equal_scikit_learns(ours, theirs):
    expected = Y.mean() + Y.std() * theirs.fit(X, STANDARD).predict(X)

    # libsvm stops at a gap of 1e-3, in standard deviations of y.
    assert_allclose(
        ours.fit(X, Y).predict(X), expected, atol=2e-3 * Y.std() if isinstance(theirs, SVR) else 1e-6
    )


@each_model
def test_tuning_errors_are_those_of_fits_to_each_fold(model):
    folds = np.arange(90) % 3
    tuning = model.tune(X, Y, folds, model.check_grid(GRIDS[model]))

    for point, error in zip(tuning.points, tuning.errors, strict=True):
        plain = cross_val_predict(fitted(model, **point), X, Y, cv=PredefinedSplit(folds))
        assert error == pytest.approx(np.sqrt(np.mean((plain - Y) ** 2)), rel=1e-6)


@each_model
@pytest.mark.parametrize("unit", [2.0**-600, 2.0**600])
def test_the_unit_of_the_response_does_not_matter(model, unit):
    assert fitted(model).score(X, Y) > 0.8
    assert_allclose(fitted(model, Y * unit).predict(X) / unit, fitted(model).predict(X), rtol=1e-3)


def test_the_network_follows_a_curve():
    x = np.linspace(-2, 2, 80)[:, None]

    assert NNRegressor(size=4, decay=0.01, random_state=0).fit(x, x[:, 0] ** 2).score(x, x[:, 0] ** 2) > 0.99
