"""Importance over folds, out of bag, and by refitting without a feature."""

import os

import joblib
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import (
    BaggingClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    RepeatedKFold,
    TimeSeriesSplit,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

import pyimp
from benchmarks.permutation_level import dependent, series
from benchmarks.refits_level import pbc_verdicts, rates
from pyimp import CustomLoss, loco_importance, permutation_importance
from pyimp.permutation._refits import Refitter
from pyimp.permutation._setups import Given
from tests.permutation.support import by_definition, classification, holds_level, regression

X, Y = regression()
CODES = classification(n_classes=3)[1]
FRAME = pd.DataFrame(X, np.arange(200)[::-1], list("abcd")).assign(kind=np.where(X[:, 1] > 0, "u", "v"))
SPLITS = list(KFold(4, shuffle=True, random_state=0).split(X))
ORDER = np.concatenate([test for _, test in SPLITS])


def by_name(final):
    return make_pipeline(
        make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore"), ["kind"]), (StandardScaler(), list("abcd"))
        ),
        final,
    )


class Spy(RegressorMixin, BaseEstimator):
    """Notes the first column of the rows that each clone is fitted on."""

    seen: list = []  # noqa: RUF012

    def fit(self, X, y):
        self.seen.append(np.asarray(X)[:, 0])
        self.mean_ = np.mean(y)
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)


def left_out(rows, y, **options):
    Spy.seen.clear()
    result = permutation_importance(Spy(), rows, y, cv=4, n_repeats=1, random_state=0, **options)
    return [np.setdiff1d(np.arange(len(y)), each) for each in Spy.seen], result


@pytest.mark.parametrize(
    ("learner", "data"), [(Ridge(), X), (DecisionTreeRegressor(random_state=0), X), (by_name(Ridge()), FRAME)]
)
def test_each_row_is_predicted_by_the_clone_that_did_not_see_it(learner, data):
    def take(rows, positions):
        return getattr(rows, "iloc", rows)[positions]

    models = [clone(learner).fit(take(data, train), Y[train]) for train, _ in SPLITS]

    def loss(rows):
        predicted = [model.predict(take(rows, slice(50 * k, 50 * k + 50))) for k, model in enumerate(models)]
        return np.mean((np.concatenate(predicted) - Y[ORDER]) ** 2)

    losses = ["mse", CustomLoss(lambda model, X, y: -np.mean((model.predict(X) - y) ** 2), "scorer")]
    result = permutation_importance(learner, data, Y, cv=SPLITS, loss=losses, n_repeats=3, random_state=0)
    for name in result.losses:
        assert_allclose(result[name].importances, by_definition(loss, take(data, ORDER), 3), atol=1e-10)
    assert not hasattr(learner, "n_features_in_")


def test_classes_default_to_the_brier_score_and_are_split_by_class():
    result = permutation_importance(
        LogisticRegression(), X, np.array(list("cab"))[CODES], cv=3, random_state=0
    )
    assert (result.loss, result.classes.tolist(), result.n_rows) == ("neg_brier_score", list("abc"), 200)
    assert_allclose(result.per_class.sum(axis=-1), result.importances)
    assert permutation_importance(SVC(), X, CODES, cv=3).loss == "classifcost"


def test_the_auc_compares_rows_within_a_fold():
    result = permutation_importance(LogisticRegression(), X, CODES > 0, cv=SPLITS, loss="roc_auc")
    assert result.baseline == pytest.approx(
        cross_val_score(LogisticRegression(), X, CODES > 0, cv=SPLITS, scoring="roc_auc").mean()
    )


def test_folds_keep_groups_whole_and_time_in_blocks():
    rng, rows = np.random.default_rng(0), np.arange(200.0)[:, None]
    assert all(
        len(set(each // 5)) * 5 == len(each) for each in left_out(rows, Y, groups=np.arange(200) // 5)[0]
    )
    blocks, result = left_out(rows, series(rng, 0.8, 200))
    assert_array_equal(blocks, np.arange(200).reshape(4, 50))
    assert "consecutive" in result.notes[0]
    dated = pd.DataFrame(rows, pd.date_range("2020", periods=200)).sample(frac=1, random_state=0)
    assert_array_equal(left_out(dated, Y)[0], blocks)
    for y in (Y, np.sort(Y), Y[np.argsort(X[:, 0])]):  # Sorted rows are no series.
        assert np.ptp(left_out(rows, y)[0][0]) > 150


@pytest.mark.parametrize(
    ("cv", "n_rows"),
    [(RepeatedKFold(n_splits=2, n_repeats=3, random_state=0), 200), (TimeSeriesSplit(3), 150)],
)
def test_a_row_counts_once_however_often_it_is_tested(cv, n_rows):
    result = permutation_importance(by_name(Ridge()), FRAME, Y, cv=cv, conditional=True, random_state=0)
    assert result.n_rows == result.n_units == n_rows
    assert result.by_row().index.equals(FRAME.index[-n_rows:])
    assert_allclose(result.by_row().sum(), result.importances.mean(axis=1), atol=1e-6)


def test_rows_without_a_response_are_neither_fitted_nor_judged():
    holed = np.where(np.arange(200) % 4, Y, np.nan)
    for function in (permutation_importance, loco_importance):
        found, clean = (
            function(Ridge(), *each, cv=3, random_state=0)
            for each in [(X, holed), (X[holed == Y], Y[holed == Y])]
        )
        assert_allclose(found.importances, clean.importances)


@pytest.mark.parametrize("function", [permutation_importance, loco_importance])
def test_workers_and_the_global_random_state_play_no_part(function):
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    one, two = (
        function(RandomForestRegressor(3), X, Y, cv=2, random_state=0, n_jobs=n).test() for n in (1, 2)
    )
    assert one.equals(two)
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_refits_run_on_a_dask_cluster():
    distributed, joblib = pytest.importorskip("distributed"), pytest.importorskip("joblib")
    options = {"cv": 2, "random_state": 0, "features": [0, 1]}
    with (
        distributed.Client(processes=False, n_workers=1, dashboard_address=None),
        joblib.parallel_config(backend="dask"),
    ):
        spread = loco_importance(DecisionTreeRegressor(), X, Y, n_jobs=2, **options)
    assert_array_equal(
        spread.importances, loco_importance(DecisionTreeRegressor(), X, Y, **options).importances
    )


@pytest.mark.parametrize(
    ("learner", "y", "options", "message"),
    [
        (lambda X: X[:, 0], Y, {"cv": 3}, "can be cloned"),
        (Ridge(), Y, {"cv": "loo"}, "cv must be"),
        (Ridge(), Y, {"cv": 1}, "at least 2"),
        (Ridge(), Y, {"cv": [(range(120), range(100, 200))]}, "both sides"),
        (Ridge(), Y, {"cv": [(range(100), range(100, 201))]}, "among 200 rows"),
        (Ridge(), Y, {"cv": KFold(3), "groups": np.arange(200) % 7}, "one group on both sides"),
        (Ridge(), Y, {"cv": 5, "groups": np.arange(200) % 3}, "needs as many groups"),
        (Ridge(), Y, {"cv": 3, "X_train": X}, "all rows go in X"),
        (LogisticRegression(), np.sort(CODES), {"cv": KFold(3)}, "no training row of the class 0"),
        (Ridge().fit(X, Y), Y, {"cv": "oob"}, "needs a random forest"),
        (ExtraTreesRegressor(2), Y, {"cv": "oob"}, "bootstrap=True"),
        (RandomForestRegressor(2).fit(X[::-1], Y[::-1]), Y, {"cv": "oob"}, "same order"),
        (pyimp.SCE(n_estimators=2).fit(X[::-1], Y[::-1]), Y, {"cv": "oob"}, "same order"),
        (RandomForestRegressor(2), Y, {"cv": "oob", "groups": np.arange(200) // 4}, "both sides"),
        (RandomForestClassifier(2), Y > 0, {"cv": "oob", "loss": "roc_auc"}, "row by row"),
    ],
)
def test_what_cannot_be_refitted_is_named(learner, y, options, message):
    with pytest.raises(ValueError, match=message):
        permutation_importance(learner, X, y, **options)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (RandomForestRegressor(20, random_state=0), Y),
        (RandomForestClassifier(20, random_state=0), CODES),
        (BaggingClassifier(LogisticRegression(), 20, max_features=3, random_state=0), CODES),
    ],
)
def test_out_of_bag_a_rows_loss_is_its_mean_over_the_members_that_did_not_draw_it(model, y):
    fitted = clone(model).fit(X, y)
    is_out = np.array([np.bincount(each, minlength=200) == 0 for each in fitted.estimators_samples_])
    columns = getattr(fitted, "estimators_features_", [slice(None)] * 20)

    def loss(rows):
        predicted = np.array(
            [each.predict(rows[:, own]) for each, own in zip(fitted.estimators_, columns, strict=True)]
        )
        errors, counts = (predicted - y) ** 2 if y is Y else predicted != y, is_out.sum(axis=0)
        return np.mean((errors * is_out).sum(axis=0)[counts > 0] / counts[counts > 0])

    expected = by_definition(loss, X, 2)
    for each in (fitted, model):
        assert_allclose(
            permutation_importance(each, X, y, cv="oob", n_repeats=2, random_state=0).importances,
            expected,
            atol=1e-12,
        )


@pytest.mark.parametrize("conditional", [False, True])
def test_sce_is_tested_out_of_bag_on_the_rows_that_it_keeps(conditional):
    model = pyimp.SCE(n_estimators=30, random_state=0).fit(X, Y)
    table = permutation_importance(model, cv="oob", conditional=conditional, random_state=0).test()
    assert (table.p_adjusted < 0.01).tolist() == [True, True, table.p_adjusted[2] < 0.01, False]


def test_a_forest_of_rows_in_time_order_is_not_tested_out_of_bag():
    y = series(np.random.default_rng(0), 0.9, 200)
    with pytest.raises(ValueError, match="follow each other in time"):
        permutation_importance(RandomForestRegressor(5), X, y, cv="oob").test()


@pytest.mark.parametrize(
    ("learner", "evaluator"),
    [
        (LinearRegression(), "linear"),
        (Ridge(30), "linear"),
        (make_pipeline(StandardScaler(), Ridge(30)), "linear"),
        (Ridge(fit_intercept=False), "refits"),
        (DecisionTreeRegressor(max_depth=2, random_state=0), "refits"),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_loco_equals_refitting_by_hand(learner, evaluator, weighted):
    data, weights = X * [1, 10, 0.1, 1] + 3, np.exp(X[:, 3] / 2) if weighted else np.ones(200)
    key = "ridge__sample_weight" if hasattr(learner, "steps") else "sample_weight"

    def loss(without):
        predicted = cross_val_predict(
            learner, np.delete(data, without, 1), Y, cv=SPLITS, params={key: weights}
        )
        return np.average((predicted - Y) ** 2, weights=weights)

    result = loco_importance(learner, data, Y, cv=SPLITS, feature_groups=[[0, 2]], sample_weight=weights)
    assert result.evaluator == evaluator
    assert_allclose(result.importances, [loss(each) - loss([]) for each in ([0, 2], [1], [3])], atol=1e-9)


@pytest.mark.parametrize(
    ("library", "name", "options", "saves"),
    [
        ("lightgbm", "LGBMRegressor", {"verbose": -1}, True),
        ("lightgbm", "LGBMRegressor", {"verbose": -1, "colsample_bytree": 0.6}, False),
        ("lightgbm", "LGBMRegressor", {"verbose": -1, "extra_trees": True}, False),
        ("xgboost", "XGBRegressor", {}, True),
        ("xgboost", "XGBRegressor", {"colsample_bynode": 0.6}, False),
        ("xgboost", "XGBRegressor", {"tree_method": "exact"}, False),
    ],
)
def test_loco_spares_the_refits_without_a_feature_that_a_booster_ignored(
    library, name, options, saves, monkeypatch
):
    kind, fits = getattr(pytest.importorskip(library), name), []
    learner, fit = kind(n_estimators=2, max_depth=2, n_jobs=1, random_state=0, **options), Refitter.fit
    data = np.hstack([X, np.random.default_rng(1).normal(size=(200, 3))])

    def loss(without):
        return np.mean((cross_val_predict(learner, np.delete(data, without, 1), Y, cv=SPLITS) - Y) ** 2)

    monkeypatch.setattr(Refitter, "fit", lambda *arguments: fits.append(1) or fit(*arguments))
    result = loco_importance(learner, data, Y, cv=SPLITS, feature_groups=[[0, 6]])
    assert len(fits) < 5 * len(SPLITS) if saves else len(fits) == 7 * len(SPLITS)
    assert_allclose(
        result.importances, [loss(each) - loss([]) for each in ([0, 6], 1, 2, 3, 4, 5)], atol=1e-6
    )


def test_loco_refits_least_squares_with_a_constant_column():
    result = loco_importance(LinearRegression(), np.column_stack([X, np.full(200, 0.1)]), Y, cv=SPLITS)
    assert result.evaluator == "refits"
    assert_allclose(result.importances[:4], loco_importance(LinearRegression(), X, Y, cv=SPLITS).importances)


def test_loco_of_a_linear_model_is_the_squared_coefficient_times_the_unexplained_variance():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(20_000, 3))
    data[:, 1] = 0.8 * data[:, 0] + 0.6 * data[:, 1]
    table = loco_importance(
        LinearRegression(), data, data @ [2, 1, 1] + rng.normal(size=20_000), random_state=0
    ).test()
    assert_allclose(table.importance, [4 * 0.36, 0.36, 1], rtol=0.06)


def test_loco_serves_pipelines_that_pick_columns_by_name_and_learners_that_refuse_constants():
    result, coded = loco_importance(by_name(LinearRegression()), FRAME, Y, cv=SPLITS), np.c_[X, X[:, 1] > 0]
    assert result.features == tuple(FRAME)
    assert_allclose(
        result.importances, loco_importance(LinearRegression(), coded, Y, cv=SPLITS).importances, atol=1e-9
    )
    assert "cannot express" in repr(result)
    assert (
        loco_importance(
            QuadraticDiscriminantAnalysis(),
            X,
            CODES,
            loss="f1_macro",
            cv=GroupKFold(3),
            groups=np.arange(200) % 9,
        ).importances.argmax()
        == 0
    )


@pytest.mark.parametrize("test", ["conditional", "LOCO"])
def test_the_tests_hold_their_level_with_more_power_than_nadeau_and_bengios(test):
    own, theirs = rates(test, "linear", False, 400, 60)
    assert holds_level(own[:2].mean(), 120)
    assert own[2] > theirs[2]


def test_a_feature_that_only_helps_a_learner_over_its_own_limits_is_not_significant():
    tables = []
    for seed in range(20):
        data, signal = dependent("square", rng := np.random.default_rng(seed), 400, 4)
        tables.append(
            loco_importance(
                Ridge(), data, signal + rng.normal(size=400), features=[1], random_state=seed
            ).test()
        )
    table = pd.concat(tables)
    assert (table.lower > 0).mean() > 0.8
    assert holds_level((table.p_value < 0.05).mean(), 20)


@pytest.mark.skipif("PYIMP_DATA" not in os.environ, reason="PYIMP_DATA is not set")
def test_bilirubin_is_found_in_the_pbc_trial():
    table = pbc_verdicts(0)
    assert table.importance.idxmax() == "bili"
    assert (table.p_adjusted[["bili", "noise", "kind"]] < 0.05).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("loss", "intact"),
    [("mse", lambda b: b), ("neg_mean_absolute_error", lambda b: -b), ("r2", lambda b: 1 - b)],
)
def test_a_ratio_compares_losses(loss, intact):
    result = permutation_importance(Ridge(), X, Y, cv=3, loss=loss)
    table = result.to_frame(ratio=True)
    assert_allclose(table.ratio, (intact(result.baseline) + table.importance) / intact(result.baseline))


@pytest.mark.parametrize("options", [{}, {"bootstrap": True, "oob_score": True}])
@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesRegressor])
def test_a_refitted_forest_is_the_one_that_its_own_fit_gives(kind, options):
    X = np.random.default_rng(0).normal(size=(60, 3))
    y, learner = (X[:, 0] > 0).astype(int), kind(30, max_depth=3, random_state=0, **options)
    refitter, _ = Given(X, y).for_refits(learner, 0)

    refitted, plain = refitter.fit(np.arange(60)).source, clone(learner).fit(X, y)

    assert getattr(refitted, "oob_score_", None) == getattr(plain, "oob_score_", None)
    assert type(refitted.estimator) is type(plain.estimator)
    for ours, theirs in zip(refitted.estimators_, plain.estimators_, strict=True):
        assert (type(ours), ours.get_params()) == (type(theirs), theirs.get_params())
        assert_array_equal(ours.tree_.threshold, theirs.tree_.threshold)


@pytest.mark.parametrize("options", [{}, {"force_col_wise": True}, {"subsample": 0.7, "subsample_freq": 1}])
def test_refitted_lightgbm_predicts_as_its_own_fit_does(options):
    X = np.random.default_rng(0).normal(size=(300, 4))
    y, learner = (
        X[:, 0] * X[:, 1],
        LGBMRegressor(n_estimators=20, n_jobs=1, verbose=-1, random_state=0, **options),
    )
    refitter, _ = Given(X, y).for_refits(learner, 0)

    refitted = refitter.fit(np.arange(300)).source

    assert_allclose(refitted.predict(X), clone(learner).fit(X, y).predict(X), atol=1e-12)
    assert not hasattr(learner, "force_row_wise")


def test_a_forest_may_grow_its_own_trees_in_other_processes():
    X = np.random.default_rng(0).normal(size=(60, 2))
    options = {"cv": 2, "random_state": 0}
    alone = pyimp.loco_importance(RandomForestRegressor(4), X, X[:, 0], **options)

    with joblib.parallel_config(backend="loky"):
        spread = pyimp.loco_importance(RandomForestRegressor(4, n_jobs=2), X, X[:, 0], **options)

    assert_allclose(spread.importances, alone.importances)
