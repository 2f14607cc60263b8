"""Several labels, one-hot responses, outliers, survival, sequences, and functions of an unclear kind."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from statsmodels.duration.hazard_regression import PHReg

from pyimp import CustomLoss
from pyimp.evaluation.ranks import concordance
from pyimp.permutation import permutation_importance
from tests.permutation.support import by_definition, classification, regression

X, Y = regression(200, 3)
LABELS = 1 * np.column_stack([Y > 0, X[:, 1] > 0.5, X[:, 0] + X[:, 2] > 0])
TIME = np.random.default_rng(1).exponential(np.exp(-Y / 2)).round(1) + 0.1
EVENT = np.random.default_rng(2).random(200) < 0.7


def importances(*arguments, **options):
    return permutation_importance(*arguments, n_repeats=2, random_state=0, **options).importances


@pytest.mark.parametrize("loss", [None, "accuracy", "f1_macro", "roc_auc", "average_precision"])
@pytest.mark.parametrize(
    "model",
    [
        MultiOutputClassifier(LogisticRegression()),
        OneVsRestClassifier(LogisticRegression()),
        RandomForestClassifier(5, random_state=0),
    ],
)
def test_several_labels(model, loss):
    model.fit(X[::2], LABELS[::2])

    def by_hand(X):
        return -get_scorer(loss)(model, X, LABELS) if loss else np.mean(model.predict(X) != LABELS)

    assert_allclose(importances(model, X, LABELS, loss=loss), by_definition(by_hand, X, 2), atol=1e-12)


def test_a_function_of_several_labels_equals_its_model():
    model = OneVsRestClassifier(LogisticRegression()).fit(X, LABELS)
    for function in (model.predict, model.predict_proba):
        assert_allclose(importances(function, X, LABELS), importances(model, X, LABELS))


def test_one_hot_responses_equal_their_labels():
    data, codes = classification(n_classes=3)
    y = np.array(["b", "c", "a"])[codes]
    model, marked = LogisticRegression().fit(data, y), pd.get_dummies(y)
    expected = importances(model, data, y, loss="neg_log_loss")
    for each, own in [(model, marked[["c", "a", "b"]]), (model.predict_proba, marked.to_numpy(float))]:
        assert_allclose(importances(each, data, own, loss="neg_log_loss"), expected)


def test_an_outlier_detector_is_judged_by_labels_or_by_its_own_scores():
    model, odd = IsolationForest(n_estimators=10, random_state=0).fit(X), np.abs(X[:, 0]) > 1.5
    expected = by_definition(lambda X: -roc_auc_score(odd, -model.decision_function(X)), X, 2)
    assert_allclose(importances(model, X, 1 - 2 * odd, loss="roc_auc"), expected, atol=1e-12)
    assert_allclose(importances(model, X, odd, loss="roc_auc", classes=[True, False]), expected, atol=1e-12)
    own = by_definition(
        lambda rows: np.mean((model.decision_function(rows) - model.decision_function(X)) ** 2), X, 2
    )
    assert_allclose(importances(model, X), own)
    with pytest.raises(ValueError, match=r"unknown label\(s\) \[0\].*classes="):
        importances(model, X, 1 * odd)


def harrell(risk, time=TIME, event=EVENT, weights=None):
    weights = np.ones(len(time)) if weights is None else weights
    pairs = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))
    pairs = pairs * np.outer(weights, weights)
    return np.sum(pairs * (np.sign(risk[:, None] - risk) + 1) / 2) / pairs.sum()


@given(st.integers(0, 1000), st.integers(4, 40))
def test_concordance_counts_pairs_and_its_parts_are_the_derivatives(seed, n):
    rng = np.random.default_rng(seed)
    risk, time, weights = rng.integers(5, size=n) / 2, rng.integers(4, size=n), rng.dirichlet(np.full(n, 5))
    event = np.r_[True, False, rng.random(n - 2) < 0.5]
    time[1] = 9
    parts, index = concordance(risk[None], time, event, weights)[0], harrell(risk, time, event, weights)
    slopes = [(harrell(risk, time, event, weights + 1e-7 * each) - index) / 1e-7 for each in np.eye(n)]
    assert_allclose(parts @ weights, index, atol=1e-12)
    assert_allclose(parts - index, slopes, atol=1e-4)


@pytest.mark.parametrize(
    ("y", "loss"),
    [
        (np.rec.fromarrays([EVENT, TIME], names=["dead", "days"]), None),
        (np.column_stack([TIME, EVENT]), "concordance"),
        (pd.DataFrame({"dead": EVENT, "days": TIME}), "concordance"),
        (np.where(EVENT, TIME, -TIME), "concordance"),
    ],
)
def test_survival_is_judged_by_concordance(y, loss):
    expected = by_definition(lambda X: -harrell(X @ [2, -1, 0]), X, 2)
    assert_allclose(importances(lambda X: X @ [2, -1, 0], X, y, loss=loss), expected, atol=1e-12)
    with pytest.raises(ValueError, match="grow with the time"):
        importances(lambda X: X @ [-2, 1, 0], X, y, loss=loss)


def test_survival_models_say_which_way_they_point():
    xgboost = pytest.importorskip("xgboost")
    y, cox = np.column_stack([TIME, EVENT]), PHReg(TIME, X, EVENT).fit()
    assert_allclose(importances(cox), by_definition(lambda X: -harrell(X @ cox.params), X, 2), atol=1e-12)
    bounds = {"label_lower_bound": TIME, "label_upper_bound": np.where(EVENT, TIME, np.inf)}
    times = xgboost.train({"objective": "survival:aft", "nthread": 1}, xgboost.DMatrix(X, **bounds), 5)
    expected = by_definition(lambda X: -harrell(-times.inplace_predict(X)), X, 2)
    assert_allclose(importances(times, X, y), expected, atol=1e-12)
    with pytest.raises(ValueError, match="has strata"):
        importances(PHReg(TIME, X, EVENT, strata=np.arange(200) % 2).fit())
    with pytest.raises(ValueError, match="needs risks"):
        importances(Ridge().fit(X, TIME), X, y, loss="concordance")


def test_a_scorer_gets_the_records_that_the_user_gave():
    y = np.rec.fromarrays([EVENT, TIME], names=["dead", "days"])
    loss = CustomLoss(lambda model, X, y: harrell(model(X), y["days"], y["dead"]), "scorer")
    assert_allclose(*(importances(lambda X: X[:, 0], X, y, loss=each) for each in (loss, None)), atol=1e-12)


@pytest.mark.parametrize(("loss", "n_classes"), [("roc_auc", 2), ("roc_auc_ovr", 3)])
def test_the_weighted_auc_equals_scikit_learns(loss, n_classes):
    data, y = classification(n_classes=n_classes)
    model, weights = RandomForestClassifier(5, random_state=0).fit(data[::2], y[::2]), np.exp(data[:, 3])
    expected = by_definition(lambda X: -get_scorer(loss)(model, X, y, sample_weight=weights), data, 2)
    assert_allclose(importances(model, data, y, loss=loss, sample_weight=weights), expected, atol=1e-12)


def test_a_channels_whole_sequence_moves_to_another_sample():
    sequences = np.random.default_rng(0).normal(size=(100, 6, 3))

    def predict(sequences):
        return np.diff(sequences, axis=1).max(axis=1) @ [3, 1, 0]

    y, channels = predict(sequences), [list(range(channel, 18, 3)) for channel in range(3)]
    expected = by_definition(
        lambda flat: np.mean((predict(flat.reshape(-1, 6, 3)) - y) ** 2),
        sequences.reshape(100, -1),
        2,
        channels,
    )
    assert_allclose(importances(predict, sequences, y), expected)


@pytest.mark.parametrize(
    ("function", "y", "message"),
    [
        (lambda X: np.where(X[:, 0] > 0, "Yes", "No"), np.where(Y > 0, "yes", "no"), "unknown label"),
        (lambda X: 1 + (X[:, 0] > 0), 1 * (Y > 0), "Say which with loss="),
        (lambda X: X[:, 0], 1 * (Y > 0), "Say which with loss="),
        (lambda X: expit(-X[:, 0]), 1 * (Y > 0), r"order \[1, 0\].*classes="),
    ],
)
def test_what_cannot_be_known_of_a_function_is_asked(function, y, message):
    with pytest.raises(ValueError, match=message):
        importances(function, X, y)
