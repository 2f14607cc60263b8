"""With many samples, a default grid is narrowed before it is cross-validated."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import pyimp
from benchmarks.narrowing import KINDS
from pyimp.classifiers import GBM, NN, RF, SVM, NNRegressor, SVMRegressor, Tuning, narrowed


def tuned(X, y, method, **options):
    fit = pyimp.tunecpfa(
        X, y, model="pca", nfac=X.shape[1], method=method, nfolds=4, random_state=0, **options
    )
    return fit.fit.classifiers[X.shape[1]][method]


class Recorder(SVM):
    """Notes the rows of each trial, by their first feature, and likes gamma 10 and cost 4."""

    def tune(self, X, y, folds, grid, by_fold, weights):
        self.trials.append((X[folds < 0, 0], X[folds == 0, 0]))
        points = [{"gamma": gamma, "cost": cost} for gamma in grid["gamma"] for cost in grid["cost"]]
        return Tuning(
            points, np.array([np.log(p["gamma"] / 10) ** 2 + np.log(p["cost"] / 4) ** 2 for p in points])
        )


def recorded(n_rows, by_fold=None):
    model, rows = Recorder(), np.arange(n_rows)
    model.trials = []
    return narrowed(
        model, 1.0 * rows[:, None], rows % 3, rows // 7 % 10, SVM.check_grid({}), by_fold, None
    ), model.trials


@pytest.mark.parametrize(
    ("n_rows", "n_trials", "sizes"),
    [(190, 0, [6, 7]), (300, 1, [3, 4]), (1000, 2, [2, 2]), (4200, 2, [1, 1])],
)
def test_more_rows_leave_fewer_values_and_the_best_among_them(n_rows, n_trials, sizes):
    grid, trials = recorded(n_rows)

    assert [len(each) for each in grid.values()] == sizes
    assert (10 in grid["gamma"], 4 in grid["cost"], len(trials)) == (True, True, n_trials)
    for fitted, judged in trials:
        assert not set(fitted // 7 % 10) & set(judged // 7 % 10)
        assert np.ptp(np.bincount(fitted.astype(int) % 3)) <= 3


def test_features_made_from_the_response_are_judged_on_the_fold_that_they_did_not_see():
    by_fold = np.arange(1400.0)[None, :, None] + 7000 * np.arange(1, 11)[:, None, None]

    [(fitted, judged)] = recorded(1400, by_fold)[1]

    assert set(judged // 7000) | set(fitted // 7000) == {1}
    assert set(judged // 7 % 10) == {0}


@pytest.mark.parametrize("model", [SVM(), RF(), NN(), GBM(), SVMRegressor(), NNRegressor()], ids=repr)
def test_a_trial_is_the_error_of_one_fit_on_the_rows_held_out(model):
    X, y = KINDS["five grades"](150, np.random.default_rng(0))
    model = clone(model).set_params(**{"random_state": 0} if "random_state" in model.get_params() else {})
    grid = {name: [each.default_grid[0]] for name, each in model.parameters.items()}
    folds = np.repeat([0, 1], [50, 100])

    first, second = (model.tune(X, y, -1 * (folds != fold), grid).errors for fold in (0, 1))

    if isinstance(model, SVMRegressor | NNRegressor):
        assert_allclose((first**2 + 2 * second**2) / 3, model.tune(X, y, folds, grid).errors ** 2)
    elif isinstance(model, SVM | NN):
        assert_allclose((first + second) / 2, model.tune(X, y, folds, grid).errors)
    else:  # Their draws follow the fold's number.
        fit = model.set_params(**{name: values[0] for name, values in grid.items()}).fit(X[50:], y[50:])
        assert first == pytest.approx(np.mean(fit.predict(X[:50]) != y[:50]), abs=0.15)


def test_a_fine_pattern_keeps_the_local_kernel_that_it_needs():
    X, y = KINDS["a chequerboard"](900, np.random.default_rng(0))

    narrow, whole = (tuned(X, y, "SVM", parameters=each) for each in (None, {"cost": 2 ** np.arange(7)}))

    assert (len(narrow.grid), len(whole.grid)) == (4, 42)
    assert narrow.estimator.gamma == whole.estimator.gamma == 10
    assert_allclose(*narrow.grid.merge(whole.grid, on=["gamma", "cost"]).iloc[:, 2:].T.to_numpy(), atol=0.005)


def test_r_compatible_searches_the_whole_grid():
    X, y = KINDS["a plane"](240, np.random.default_rng(0))
    assert [len(tuned(X, y, "SVM", r_compatible=each).grid) for each in (False, True)] == [12, 42]


def test_a_class_too_rare_for_a_trial_is_still_fitted():
    X, y = KINDS["a plane"](900, np.random.default_rng(0))
    X[:3], y[:3] = 8, 2
    assert [len(tuned(X, y, each).estimator.classes_) for each in ("SVM", "NN", "GBM")] == [3, 3, 3]


def test_the_report_says_that_the_grid_was_narrowed(tmp_path):
    X, y = KINDS["a plane"](300, np.random.default_rng(0))
    result = pyimp.cpfa(X, y, model="pca", nfac=2, method=["RDA", "SVM"], nrep=2, nfolds=2)

    pyimp.report(result, X, tmp_path / "page.html", n_permutations=0)

    assert "default grids of SVM were first narrowed" in (tmp_path / "page.html").read_text()
