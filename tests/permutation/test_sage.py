"""Shapley values of the loss."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.svm import SVC

from pyimp import sage_importance
from tests.permutation.support import classification, regression, total


def test_a_linear_model_gets_its_closed_form():
    """With a = coef * x, feature j is owed ``2 cov(y, a_j) - cov(prediction, a_j)``."""
    X, y = regression(500)
    X[:, 1] += X[:, 0]
    model = LinearRegression().fit(X[::2], y[::2])
    parts = model.coef_ * (X - X.mean(axis=0))
    result = sage_importance(model, X, y, tol=0.002, random_state=0)
    table = result.to_frame()
    assert np.all(np.abs(table.importance - (2 * y - model.predict(X)) @ parts / 500) < 4 * table.mc_error)
    assert table.mc_error.max() <= 0.002 * table.importance.max() * 1.01
    assert table.importance.sum() == pytest.approx(
        np.mean((y - model.predict(X).mean()) ** 2) - result.baseline
    )
    assert_allclose(result.by_row().sum(), table.importance, atol=1e-6)


@pytest.mark.parametrize(
    "model", [LogisticRegression(), RandomForestClassifier(5, min_samples_leaf=9, random_state=0)]
)
def test_the_log_loss_equals_the_mean_over_all_orders_and_donors(model):
    X, y = classification(60, 3, 3)
    model.fit(*classification(200, 3, 3, seed=1))

    def loss(revealed):
        rows = np.where(np.isin(range(3), revealed), X[:, None], X[None]).reshape(-1, 3)
        return log_loss(y, model.predict_proba(rows).reshape(60, 60, 3).mean(axis=1))

    expected = np.zeros(3)
    for order in itertools.permutations(range(3)):
        expected[list(order)] -= np.diff([loss(order[:step]) for step in range(4)]) / 6
    result = sage_importance(model, X, y, loss="neg_log_loss", tol=0.004, random_state=0)
    assert_allclose(result.importances.mean(axis=1), expected, atol=0.02 * expected.max())
    assert_allclose(result.per_class.sum(axis=-1), result.importances)


def test_copies_share_groups_are_one_player_and_an_unused_feature_gets_nothing():
    X = regression(1000)[0]
    frame = pd.DataFrame(
        {"a": X[:, 0], "twin": X[:, 0], "kind": np.where(X[:, 1] > 0, "u", "v"), "unused": X[:, 2]}
    )

    def model(rows):
        return (rows.a + rows.twin) / 2 + 2 * (rows.kind == "u")

    singly = sage_importance(model, frame, model(frame), random_state=0).to_frame()
    assert_allclose(singly.importance, [0.5, 0.5, 1, 0], atol=0.08)
    assert singly.importance[3] == pytest.approx(0, abs=1e-12)
    grouped = sage_importance(
        model, frame, model(frame), feature_groups={"both": ["a", "twin"]}, random_state=0
    )
    assert_allclose(grouped.to_frame().importance, [1, 1, 0], atol=0.08)


def test_the_result_does_not_depend_on_workers_and_says_if_it_stopped_early():
    X, y = classification()
    model = SVC().fit(*classification(seed=1))
    one, two = (
        sage_importance(model, X, y, tol=1e-4, max_rounds=3, random_state=0, n_jobs=n) for n in (1, 2)
    )
    assert one.test().equals(two.test())
    assert one.importances.shape == (4, 3)
    assert "Raise max_rounds" in one.notes[0]


def test_a_model_that_reads_across_rows_sees_whole_tables():
    X = regression(300, 3)[0]

    def model(X):
        return 2 * np.roll(X[:, 0], 1)

    result = sage_importance(model, X[:, :1], model(X), random_state=0)
    assert result.evaluator == "copies"
    assert result.importances.mean() == pytest.approx(model(X).var())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "neg_median_absolute_error"}, "averaged prediction"),
        ({"loss": ["mse", "r2"]}, "one loss"),
        ({"feature_groups": [[0, 1], [1, 2]]}, "overlap"),
        ({"tol": 0}, "tol"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        sage_importance(total, *regression(), **options)
