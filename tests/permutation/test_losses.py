"""Losses, weights, priors and costs against values worked out by hand."""

from math import exp, log

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import inspection, metrics
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR

from pyimp.permutation import CustomLoss, permutation_importance
from tests.permutation.support import by_definition, classification, regression, shuffles

# The features are the probabilities. The true classes' are 0.5, 0.3 and 0.8, and the weights 1/4, 1/4, 1/2.
S = np.array([[0.5, 0.4, 0.1], [0.6, 0.3, 0.1], [0.1, 0.1, 0.8]])
COST = [[0, 2, 3], [5, 0, 1], [1, 1, 0]]


def mean(function):
    return function(0.5) / 4 + function(0.3) / 4 + function(0.8) / 2


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("binodeviance", mean(lambda m: log(1 + exp(-2 * m)))),
        ("exponential", mean(lambda m: exp(-m))),
        ("hinge", 0.5 / 4 + 0.7 / 4 + 0.2 / 2),
        ("logit", mean(lambda m: log(1 + exp(-m)))),
        ("quadratic", 0.25 / 4 + 0.49 / 4 + 0.04 / 2),
        ("classiferror", 1 / 4),
        ("classifcost", 5 / 4),
        (
            "mincost",
            2 / 4,
        ),  # Expected costs (2.1, 1.1, 1.9) and (1.6, 1.3, 2.1): both answer the second class.
    ],
)
def test_classification_losses_by_hand(loss, expected):
    options = {
        "loss": [loss] if "cost" in loss else [loss, "mincost"],
        "cost": COST,
        "sample_weight": [1, 1, 2],
    }
    assert permutation_importance(lambda X: X, S, list("abc"), **options).baseline == pytest.approx(expected)


def test_margins_of_a_binary_score_are_signed_by_the_class():
    result = permutation_importance(lambda X: X[:, 0], [[-2.0], [0.5], [3.0]], list("aab"), loss="hinge")
    assert result.baseline == pytest.approx((0 + 1.5 + 0) / 3)


def test_regression_losses_by_hand():
    X = np.array([[0.0], [1.0], [2.0]])
    model = SVR(epsilon=0.5).fit(X, [0, 1, 2])
    y = model.predict(X) + np.array([0.25, -1, 2])
    result = permutation_importance(model, X, y, loss=["mse", "epsiloninsensitive"], sample_weight=[2, 1, 1])
    assert result["mse"].baseline == pytest.approx(0.0625 / 2 + 1 / 4 + 4 / 4)
    assert result["epsiloninsensitive"].baseline == pytest.approx(0.5 / 4 + 1.5 / 4)


def test_a_linear_model_matches_its_closed_form():
    X, y = regression(500)
    model = LinearRegression().fit(X, y)
    result = permutation_importance(model, X, y, n_repeats=400, random_state=0)
    standard_error = result.to_frame().sd / np.sqrt(400)
    assert np.all(
        np.abs(result.importances.mean(axis=1) - 2 * model.coef_**2 * X.var(axis=0)) < 4 * standard_error
    )


def test_means_agree_with_scikit_learn_within_monte_carlo_error():
    X, y = classification(300, n_classes=3)
    model = RandomForestClassifier(5, random_state=0).fit(X[:150], y[:150])
    ours = permutation_importance(model, X[150:], y[150:], n_repeats=60, random_state=0).to_frame()
    theirs = inspection.permutation_importance(model, X[150:], y[150:], n_repeats=60, random_state=0)
    assert np.all(np.abs(ours.importance - theirs.importances_mean) < 4 * ours.sd * np.sqrt(2 / 60))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("n_classes", "scorer"),
    [
        *(
            (0, name)
            for name in ["r2", "neg_mean_squared_error", "neg_mean_absolute_error", "explained_variance"]
        ),
        *((2, name) for name in ["accuracy", "neg_log_loss", "neg_brier_score", "roc_auc", "f1_macro"]),
        *((3, name) for name in ["neg_log_loss", "roc_auc_ovr", "balanced_accuracy"]),
        (2, metrics.make_scorer(metrics.fbeta_score, beta=2, pos_label="b")),
        (
            2,
            metrics.make_scorer(
                metrics.average_precision_score, response_method="predict_proba", pos_label="b"
            ),
        ),
    ],
)
def test_scorers_fall_by_what_scikit_learn_computes(n_classes, scorer, weighted):
    X, y = classification(60, n_classes=n_classes) if n_classes else regression(60)
    if not n_classes:
        y = np.column_stack([y, 5 * X[:, 3] ** 2])
    elif scorer != "neg_brier_score":  # scikit-learn's takes no text.
        y = np.array(list("cba"))[y]
    model = (LogisticRegression() if n_classes else LinearRegression()).fit(X, y)
    weights = np.arange(60.0) if weighted else None

    def score(X):
        return metrics.get_scorer(scorer)(model, X, y, sample_weight=weights)

    result = permutation_importance(
        model, X, y, loss=scorer, n_repeats=2, sample_weight=weights, random_state=0
    )
    assert result.baseline == pytest.approx(score(X))
    assert_allclose(result.importances, -by_definition(score, X, 2), atol=1e-12)


def test_custom_losses_are_called_in_the_stated_form():
    X, y = classification(n_classes=3)
    losses = {
        "own": CustomLoss(lambda C, S, W, cost: W @ cost[C.argmax(1), S.argmax(1)], "classification"),
        "named": "classifcost",
        "scorer": CustomLoss(lambda model, X, y: model.score(X, y), "scorer"),
        "error": "classiferror",
    }
    result = permutation_importance(LogisticRegression().fit(X, y), X, y, loss=losses, cost=COST, n_repeats=3)
    assert_allclose(result["own"].importances, result["named"].importances, atol=1e-14)
    assert_allclose(result["scorer"].importances, result["error"].importances, atol=1e-14)
    assert result["own"].per_class is None
    assert result.test().loss.unique().tolist() == list(losses)

    squared = CustomLoss(lambda y, predicted, W: W @ (y - predicted) ** 2, "regression")
    result = permutation_importance(lambda X: X[:, 0], X, y, loss=[squared, "mse"], sample_weight=y + 1)
    assert_allclose(result.importances, result["mse"].importances, atol=1e-13)


def test_several_losses_need_no_further_predictions():
    X, y = classification()
    calls = []

    def probability(X):
        calls.append(len(X))
        return 1 / (1 + np.exp(-X[:, 0]))

    permutation_importance(probability, X, y, loss="hinge")
    alone = calls.copy()
    calls.clear()
    permutation_importance(probability, X, y, loss=["hinge", "classiferror", "roc_auc", "mincost"])
    assert calls == alone


def test_each_class_gets_its_prior_times_the_rise_in_its_own_error():
    X, y = classification(n_classes=3)
    model, weights = LogisticRegression().fit(X, y), np.arange(200) % 3 + 1.0
    result = permutation_importance(
        model, X, y, prior={2: 5, 0: 3, 1: 2}, sample_weight=weights, random_state=0
    )
    for code, share in enumerate([0.3, 0.2, 0.5]):
        own = weights * (y == code)
        rises = by_definition(lambda X, own=own: np.average(model.predict(X) != y, weights=own), X)
        assert_allclose(result.per_class[..., code], share * rises, atol=1e-14)
    assert_allclose(result.per_class.sum(axis=-1), result.importances, atol=1e-14)


@pytest.mark.parametrize(
    ("model", "options", "prior", "source"),
    [
        (make_pipeline(GaussianNB(priors=[0.9, 0.1])), {"y_train": [0, 1]}, [0.9, 0.1], "the model"),
        (LogisticRegression(), {"y_train": [0, 1, 1, 1, None]}, [0.25, 0.75], "the training rows"),
        (LogisticRegression(class_weight="balanced"), {}, [0.8, 0.2], "the evaluated rows"),
        (GaussianNB(priors=[0.9, 0.1]), {"prior": "empirical"}, [0.8, 0.2], "the evaluated rows"),
        (LogisticRegression(), {"prior": "uniform"}, [0.5, 0.5], "the prior argument"),
    ],
)
def test_the_result_says_where_the_prior_came_from(model, options, prior, source):
    X, y = regression(100)
    y = 1 * (y > np.quantile(y, 0.8))
    result = permutation_importance(model.fit(X, y), X, y, **options)
    assert_allclose(result.prior, prior)
    assert result.prior_source == source
    assert source in repr(result)
    errors = [np.mean(model.predict(X[y == code]) != code) for code in (0, 1)]
    assert result.baseline == pytest.approx(np.dot(prior, errors))


def test_a_class_absent_from_the_rows_gives_up_its_prior():
    X, y = classification(n_classes=3)
    model = GaussianNB(priors=[0.2, 0.2, 0.6]).fit(X, y)
    result = permutation_importance(model, X[y != 1], y[y != 1])
    assert_allclose(result.prior, [0.25, 0, 0.75])
    assert not result.per_class[..., 1].any()
    assert result.importances[0].min() > 0


def test_zero_weights_remove_a_features_importance():
    X, _ = regression()
    X[:, 2] = np.arange(200) < 100

    def model(X):
        return np.where(X[:, 2], X[:, 0], X[:, 1])

    assert permutation_importance(model, X, model(X)).importances[1].min() > 0.3
    result = permutation_importance(model, X, model(X), sample_weight=X[:, 2])
    assert not result.importances[1].any()
    assert result.test().df[0] == 99


def test_a_labelled_cost_matrix_is_matched_by_label():
    cost = pd.DataFrame(COST, list("abc"), list("abc")).loc[list("cab"), list("bca")]
    assert permutation_importance(lambda X: X, S, list("abc"), cost=cost).baseline == pytest.approx(5 / 3)


def test_label_losses_judge_the_models_own_threshold():
    X, y = classification()
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.9).fit(X, y)
    result = permutation_importance(model, X, y, loss=["classiferror", "mincost"])
    assert result.baseline == pytest.approx(1 - model.score(X, y))
    assert result["mincost"].baseline == pytest.approx(1 - model.estimator_.score(X, y))


def test_margins_are_scores_when_there_are_no_probabilities():
    X, y = classification()
    model = SVC().fit(X, y)
    expected = metrics.hinge_loss(y, model.decision_function(X))
    assert permutation_importance(model, X, y, loss="hinge", n_repeats=1).baseline == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rule", "filled"), [("median", 2.0), ("mean", 4.0), (-1.5, -1.5), ("omitted", np.nan)], ids=str
)
def test_rules_for_a_missing_predictor(rule, filled):
    X, y = regression(80)
    model, weights = LinearRegression().fit(X, y), np.arange(1.0, 81)
    X[::7, 0], X[::9, 1] = np.nan, np.nan

    def loss(X):
        predicted = np.nan_to_num(X @ model.coef_ + model.intercept_, nan=filled)
        kept = ~np.isnan(predicted)
        return np.average((predicted - y)[kept] ** 2, weights=weights[kept])

    options = {
        "prediction_for_missing": rule,
        "y_train": [1, 2, 9],
        "sample_weight": weights,
        "random_state": 0,
    }
    own = CustomLoss(lambda y, predicted, W: W @ (y - predicted) ** 2, "regression")
    for each in (model, lambda X: X @ model.coef_ + model.intercept_):
        result = permutation_importance(each, X, y, loss=["mse", own], **options)
        assert_allclose(result.importances, by_definition(loss, X), atol=1e-12)
        assert_allclose(result["<lambda>"].importances, result.importances, atol=1e-12)
        assert "missing predictor" in repr(result)


def test_a_classifier_that_refuses_gaps_answers_the_likeliest_class():
    X, y = classification()
    model = LogisticRegression().fit(X, y)
    expected = np.where(np.arange(200) < 50, 1, model.predict(X)) != y
    X[:50, 0] = np.nan
    result = permutation_importance(model, X, y, prior=[1, 3])
    assert result.baseline == pytest.approx(expected[y == 0].mean() / 4 + expected[y == 1].mean() * 3 / 4)


def test_the_rule_for_gaps_yields_to_a_model_that_takes_them():
    X, y = regression()
    X[::3, 3], X[::5, 0] = np.nan, np.nan
    result = permutation_importance(lambda X: X[:, 0], X, y, prediction_for_missing=0)
    assert result.baseline == pytest.approx(np.mean((np.nan_to_num(X[:, 0]) - y) ** 2))
    with pytest.warns(UserWarning, match="is not used"):
        permutation_importance(lambda X: X[:, 1], X, y, prediction_for_missing="omitted")


def test_rows_without_a_response_or_weight_are_dropped():
    X, y = regression(30)
    weights = np.r_[1, np.nan, np.ones(28)]
    result = permutation_importance(
        lambda X: X[:, 0], X, [None, *y[1:]], sample_weight=weights, random_state=0
    )
    expected = [np.mean((X[2:, 0][each] - y[2:]) ** 2 - (X[2:, 0] - y[2:]) ** 2) for each in shuffles(28)]
    assert_allclose(result.importances[0], expected)
    assert "2 row(s)" in repr(result)
