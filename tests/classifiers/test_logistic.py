import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from pyimp.classifiers import PLR, _elastic_net
from tests.classifiers.support import blobs, recorded_inputs, recorded_models
from tests.support import recorded_cases, reference

# The other cases stop at glmnet's default tolerance, short of the minimum.
TIGHT = [case for case in recorded_cases("cpfa/glmnet") if case.id.endswith("tight")]


def recorded_weights(case, y):
    return dict(zip(y.tolist(), reference("cpfa/glmnet")["inputs"][case["args"]["weights"]], strict=True))


def all_coefficients(model):
    return np.column_stack([model.intercept_, model.coef_]).squeeze()


@pytest.mark.parametrize("case", TIGHT)
def test_path_errors_and_choice_equal_glmnet(case):
    X, y, _ = recorded_inputs("cpfa/glmnet", case)
    folds, expected = np.array(reference("cpfa/glmnet")["inputs"]["foldid"]), case["outputs"]

    model = PLR(class_weight=recorded_weights(case, y))
    tuning = model.tune(X, y, folds, PLR.check_grid({"alpha": case["args"]["alpha"]}))

    assert_allclose([point["lambda_"] for point in tuning.points], expected["lambda"], rtol=1e-12)
    assert_allclose(tuning.errors, expected["cvm"], atol=1e-12)
    assert tuning.best == expected["index_min"]


@pytest.mark.parametrize("case", TIGHT)
def test_coefficients_equal_glmnet(case):
    X, y, new = recorded_inputs("cpfa/glmnet", case)
    model = PLR(alpha=case["args"]["alpha"], class_weight=recorded_weights(case, y))
    expected = case["outputs"]

    # glmnet reports no slopes at the first penalty, even for ridge regression.
    for penalty, coef in zip(expected["lambda"][1:], expected["coef"][1:], strict=True):
        assert_allclose(all_coefficients(model.set_params(lambda_=penalty).fit(X, y)), coef, atol=1e-5)
    prob = model.set_params(lambda_=expected["lambda_min"]).fit(X, y).predict_proba(new)
    assert_allclose(prob if y.max() > 1 else prob[:, 1], expected["prob_new"], atol=1e-6)


@pytest.mark.parametrize("run", list(recorded_models()))
def test_tuning_equals_r_in_recorded_workflows(run):
    model, expected = PLR(class_weight=run["class_weight"]), run["PLR"]

    tuning = model.tune(run["X"], run["y"], run["folds"], PLR.check_grid({"alpha": run["grid"]["alpha"]}))
    model.set_params(**tuning.points[tuning.best]).fit(run["X"], run["y"])

    for path in expected["cv_by_alpha"]:
        errors = tuning.errors[[point["alpha"] == path["alpha"] for point in tuning.points]]
        # Two of these paths have 69 points at glmnet's default tolerance, and 68 when it converges.
        assert len(errors) == path["path_length"] or (len(errors), path["path_length"]) == (68, 69)
        assert errors.min() == pytest.approx(path["cv_error"], abs=1e-12)
    assert (model.alpha, model.lambda_) == pytest.approx((expected["alpha"], expected["lambda"]), rel=1e-10)
    assert_allclose(model.predict_proba(run["test_features"]), expected["test_prob"], atol=1e-3)
    assert_array_equal(model.predict(run["test_features"]), expected["test_pred"])


@given(
    seed=st.integers(0, 999),
    sizes=st.lists(st.integers(1, 15), min_size=2, max_size=5),
    n_features=st.sampled_from([1, 3, 30]),
    alpha=st.sampled_from([0, 0.3, 1]),
    penalty=st.sampled_from([0, 1e-8, 1e-5, 1e-2, 0.3]),
)
def test_the_fit_meets_the_conditions_for_a_minimum(seed, sizes, n_features, alpha, penalty):
    X, y = blobs(sizes, n_features, seed=seed)
    X = np.column_stack([X, X[:, 0]])

    model = PLR(alpha=alpha, lambda_=penalty, class_weight=None).fit(X, y)

    residuals = (np.eye(len(sizes))[y] - model.predict_proba(X)).T[-len(model.coef_) :] / len(y)
    pull = residuals @ X - penalty * (1 - alpha) * model.coef_
    limit = penalty * alpha
    assert_allclose(residuals.sum(axis=1), 0, atol=1e-7)
    assert_allclose(
        pull, np.where(model.coef_, limit * np.sign(model.coef_), pull.clip(-limit, limit)), atol=1e-7
    )


@pytest.mark.parametrize("sizes", [(40, 20), (30, 20, 25)])
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_without_a_penalty_it_is_plain_logistic_regression_in_any_unit(sizes, unit):
    X, y = blobs(sizes, spread=0.5)
    expected = LogisticRegression(C=1e12, class_weight="balanced", tol=1e-10).fit(X, y).predict_proba(X)
    X = unit * (X + 1000)

    assert_allclose(PLR(lambda_=0).fit(X, y).predict_proba(X), expected, atol=1e-6)


@pytest.mark.parametrize("n_folds", [2, 4])
def test_given_penalties_are_the_ones_scored(n_folds):
    X, y = blobs([25, 14, 20], spread=0.7)
    folds, weights = np.arange(59) % n_folds, np.array([1.0, 3.0, 2.0])
    model = PLR(class_weight=dict(enumerate(weights)))

    tuning = model.tune(X, y, folds, PLR.check_grid({"alpha": [1, 0], "lambda_": [0.0005, 0.1, 0.001]}))

    assert [tuple(point.values()) for point in tuning.points] == [
        (alpha, penalty) for alpha in (0, 1) for penalty in (0.1, 0.001, 0.0005)
    ]
    shares = weights[y] if n_folds > 2 else 1 / np.bincount(folds)[folds]
    for point, error in zip(tuning.points, tuning.errors, strict=True):
        predicted = cross_val_predict(model.set_params(**point), X, y, cv=PredefinedSplit(folds))
        assert error == pytest.approx(np.average(predicted != y, weights=shares))


def test_a_path_fitted_in_pieces_is_the_same(monkeypatch):
    X, y = blobs([25, 14, 20], spread=0.7)
    whole = PLR().fit(X, y)

    monkeypatch.setattr(_elastic_net, "OPERATIONS_PER_CALL", 1)

    assert_array_equal(PLR().fit(X, y).coef_, whole.coef_)


def test_the_default_chooses_a_penalty_that_predicts_well():
    X, y = blobs([300, 300, 300], 10, spread=0.6)

    model = PLR().fit(X[:150], y[:150])

    assert model.penalty_ > 0
    plain = LogisticRegression().fit(X[:150], y[:150])
    assert model.score(X[150:], y[150:]) > plain.score(X[150:], y[150:]) - 0.03


@pytest.mark.parametrize("sizes", [(1, 1), (2, 2), (1, 1, 1), (30, 1), (30, 30), (20, 2, 20)])
def test_the_default_is_sure_of_classes_that_stand_apart(sizes):
    X, y = blobs(sizes, spread=0)
    X = X / 10 + np.eye(3)[y]

    assert PLR().fit(X, y).predict_proba(X)[np.arange(len(y)), y].min() > 0.9


def test_the_path_and_numbers_cannot_be_mixed():
    with pytest.raises(ValueError, match="None alone"):
        PLR.check_grid({"lambda_": [None, 0.1]})
