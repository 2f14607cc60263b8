import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.svm import SVC, SVR

from pyimp.classifiers import SVM, SVMRegressor, _smo
from pyimp.classifiers._base import deal_folds
from pyimp.classifiers._svm import _couple
from tests.classifiers.support import blobs, recorded_inputs
from tests.support import recorded_cases


def decisions(model, X):
    return _smo.decisions(X, model.support_vectors_, model.gamma_, model.dual_coef_, model.intercept_).T


def fit_recorded(case):
    X, y, new = recorded_inputs("cpfa/svm", case)
    args = case["args"]
    weights = dict(enumerate(args["class_weights"]))
    return SVM(gamma=args["gamma"], cost=args["cost"], class_weight=weights, random_state=0).fit(X, y), new


# At gamma = 0 with balanced weights every intercept in [-1, 1] is optimal, and rounding chooses R's.
@pytest.mark.parametrize("case", [case for case in recorded_cases("cpfa/svm") if "gamma0_" not in case.id])
def test_decision_values_equal_e1071(case):
    model, new = fit_recorded(case)
    pairs = list(itertools.combinations(model.classes_, 2))

    values = decisions(model, new)

    for (first, second), expected in zip(
        case["outputs"]["pairs"], np.transpose(case["outputs"]["decision"]), strict=True
    ):
        column = pairs.index((min(first, second), max(first, second)))
        assert_allclose(np.sign(second - first) * values[:, column], expected, atol=2e-3)


@pytest.mark.parametrize("case", [case for case in recorded_cases("cpfa/svm") if "y3" in case.id])
def test_coupling_equals_e1071_given_its_sigmoids(case):
    recorded = case["outputs"]
    chances = 1 / (1 + np.exp(np.array(recorded["decision"]) * recorded["platt_A"] + recorded["platt_B"]))
    order = [*recorded["pairs"][0], recorded["pairs"][1][1]]
    expected = np.array(recorded["prob"])[:, order]

    def misfit(prob):
        return (((1 - chances) * prob[:, [0, 0, 1]] - chances * prob[:, [1, 2, 2]]) ** 2).sum(axis=1)

    # libsvm stops iterating a little short of the minimum.
    assert_allclose(_couple(chances.T, 3), expected, atol=0.005)
    assert (misfit(_couple(chances.T, 3)) <= misfit(expected) + 1e-15).all()


def test_coupling_recovers_consistent_probabilities():
    prob = np.random.default_rng(0).dirichlet(np.ones(5), size=20).T
    first, second = np.triu_indices(5, 1)

    assert_allclose(_couple(prob[first] / (prob[first] + prob[second]), 5), prob.T, atol=1e-12)


@given(
    seed=st.integers(0, 999),
    sizes=st.lists(st.integers(1, 30), min_size=3, max_size=4),
    gamma=st.sampled_from([0.01, 1, 1000]),
    cost=st.sampled_from([1, 64]),
)
def test_converged_machines_equal_libsvm(seed, sizes, gamma, cost):
    X, y = blobs(sizes, spread=0.7, seed=seed)
    X, y = np.vstack([X, X[:3]]), np.append(y, y[-3:])
    weights = dict(enumerate(np.random.default_rng(seed).uniform(0.5, 2, len(sizes))))
    peer = SVC(gamma=gamma, C=cost, class_weight=weights, tol=1e-8, decision_function_shape="ovo").fit(X, y)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_smo, "TOLERANCE", 1e-8)
        model = SVM(gamma=gamma, cost=cost, class_weight=weights, random_state=0).fit(X, y)

    # libsvm holds the kernel in single precision.
    assert_allclose(decisions(model, X), peer.decision_function(X), atol=5e-4)


@pytest.mark.parametrize("sizes", [(35, 20), (20, 12, 15, 10)])
def test_the_grid_scores_as_libsvm_fitted_at_each_point(sizes, monkeypatch):
    monkeypatch.setattr(_smo, "TOLERANCE", 1e-8)
    X, y = blobs(sizes, spread=0.7)
    folds, weights = deal_folds(y, 3), dict(enumerate([1.0, 1.7, 1.3, 2.1][: len(sizes)]))

    tuning = SVM(class_weight=weights).tune(X, y, folds, SVM.check_grid({}))

    peers = [SVC(gamma=at["gamma"], C=at["cost"], class_weight=weights, tol=1e-8) for at in tuning.points]
    scores = [cross_val_score(peer, X, y, cv=PredefinedSplit(folds)).mean() for peer in peers]
    assert_allclose(tuning.errors, 1 - np.array(scores), atol=1e-12)


def test_short_calls_change_nothing(monkeypatch):
    X, y = blobs([40, 30], spread=0.5)
    expected = SVM(gamma=1, cost=8, random_state=0).fit(X, y).predict_proba(X)

    monkeypatch.setattr(_smo, "OPERATIONS_PER_CALL", 1)

    assert_array_equal(SVM(gamma=1, cost=8, random_state=0).fit(X, y).predict_proba(X), expected)


@pytest.mark.parametrize("most_cached", [8, 64, 4096])
@pytest.mark.parametrize(("gamma", "cost"), [(0.05, 64), (1, 1), (20, 8)])
def test_rows_solved_a_part_at_a_time_give_libsvms_machines(gamma, cost, most_cached, monkeypatch):
    X, y = blobs([60, 45], spread=0.5)
    amount = np.sin(X[:, 0]) + y
    amount = (amount - amount.mean()) / amount.std()
    monkeypatch.setattr(_smo, "MOST_CACHED", most_cached)
    monkeypatch.setattr(_smo, "TOLERANCE", 1e-5 if most_cached > 8 else 1e-3)

    classes = SVM(gamma=gamma, cost=cost, class_weight=None, random_state=0).fit(X, y)
    numbers = SVMRegressor(gamma=gamma, cost=cost).fit(X, amount)

    settings, close = {"gamma": gamma, "C": cost, "tol": 1e-8}, 10 * _smo.TOLERANCE + 1e-3
    assert_allclose(-decisions(classes, X)[:, 0], SVC(**settings).fit(X, y).decision_function(X), atol=close)
    assert_allclose(numbers.predict(X), SVR(**settings).fit(X, amount).predict(X), atol=close)


def test_stopping_short_is_a_warning(monkeypatch):
    monkeypatch.setattr(_smo, "OPERATIONS_PER_CALL", 1)
    monkeypatch.setattr(_smo, "MAX_STEPS", 2)

    with pytest.warns(ConvergenceWarning, match="Lower the cost"):
        SVM(random_state=0).fit(*blobs([20, 20]))


@given(seed=st.integers(0, 999), sizes=st.lists(st.integers(1, 8), min_size=2, max_size=4))
def test_no_sigmoid_reverses_its_machine(seed, sizes):
    model = SVM(gamma=1, random_state=seed).fit(*blobs(sizes, spread=0.3, seed=seed))

    assert (model.sigmoids_[:, 1] > 0).all()


@pytest.mark.parametrize("gamma", [0.01, 0.1, 1, 1000])
@pytest.mark.parametrize("sizes", [(1, 1), (2, 2), (3, 4), (40, 2), (30, 1, 30), (30, 30, 3)])
def test_tiny_classes_that_stand_apart_are_predicted(sizes, gamma):
    X, y = blobs(sizes, spread=0)
    X = X / 10 + 3 * np.eye(3)[y]

    for seed in range(5):
        assert_array_equal(SVM(gamma=gamma, cost=8, random_state=seed).fit(X, y).predict(X), y)


def test_probabilities_approach_the_true_ones():
    X, y = blobs([300, 300, 300], spread=0)
    X += 1.2 * np.eye(3)[y]
    true = np.exp(1.2 * X) / np.exp(1.2 * X).sum(axis=1, keepdims=True)

    assert np.abs(SVM(gamma=0.01, random_state=0).fit(X, y).predict_proba(X) - true).mean() < 0.03


def test_a_gamma_of_zero_ignores_the_features():
    X, y = blobs([30, 15])

    assert_allclose(SVM(gamma=0, random_state=0).fit(X, y).predict_proba(X), 0.5, atol=0.05)
