import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from pyimp.classifiers import RDA
from tests.classifiers.support import blobs, recorded_inputs, recorded_models
from tests.support import recorded_cases


@pytest.mark.parametrize("case", recorded_cases("cpfa/rda"))
def test_posteriors_equal_r(case):
    X, y, new = recorded_inputs("cpfa/rda", case)

    model = RDA(alpha=case["args"]["alpha"], delta=case["args"]["delta"]).fit(X, y)

    assert_allclose(model.predict_proba(new), case["outputs"]["posterior"], atol=1e-10)
    assert_array_equal(model.predict(new), case["outputs"]["labels"])


@pytest.mark.parametrize("run", list(recorded_models()))
def test_tuning_equals_r_in_recorded_workflows(run):
    expected = run["RDA"]
    grid = RDA.check_grid({"alpha": run["grid"]["rda.alpha"], "delta": run["grid"]["delta"]})

    tuning = RDA().tune(run["X"], run["y"], run["folds"], grid)
    model = RDA(**tuning.points[tuning.best]).fit(run["X"], run["y"])

    assert_allclose(tuning.errors, expected["cv_grid"]["cv_error"], atol=1e-12)
    assert (model.alpha, model.delta) == (expected["alpha"], expected["delta"])
    assert_allclose(model.predict_proba(run["test_features"]), expected["test_prob"], atol=1e-10)


def test_without_weights_or_shrinkage_it_is_linear_discriminant_analysis():
    X, y = blobs([30, 10, 20])

    model = RDA(alpha=1 - 1e-12, class_weight=None).fit(X, y)

    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(X, y).predict_proba(X)
    assert_allclose(model.predict_proba(X), expected, atol=1e-9)


def test_more_features_than_rows_follow_the_formula():
    X, y = blobs([4, 5], 20, spread=0.2)
    centroids = np.array([X[y == code].mean(axis=0) for code in (0, 1)])
    covariance = 0.3 * np.cov((X - centroids[y]).T, bias=True) + 0.7 * np.eye(20)
    coef = np.linalg.solve(covariance, (centroids - X.mean(axis=0)).T)
    scores = (X - X.mean(axis=0)) @ coef - np.diag(coef.T @ covariance @ coef) / 2

    assert_allclose(RDA(alpha=0.3).fit(X, y).predict_proba(X), softmax(scores, axis=1), atol=1e-12)


def test_a_far_outlier_has_a_posterior():
    model = RDA(alpha=0.999).fit([[-1.1], [-0.9], [0.9], [1.1]], [0, 0, 1, 1])

    assert_array_equal(model.predict_proba([[500], [-500]]), [[0, 1], [1, 0]])


@pytest.mark.parametrize("sizes", [(7, 22, 11), (49, 3, 13), (5, 19, 23)])
def test_the_first_class_wins_when_every_coefficient_is_shrunk_away(sizes):
    X, y = blobs(sizes)

    assert_array_equal(RDA(delta=100).fit(X, y).predict_proba(X), 1 / 3)
