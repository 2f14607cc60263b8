"""Boosters that cut on categories give, through their evaluators, what their own `predict` gives."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from pyimp.evaluation.models import oblivious
from pyimp.permutation import permutation_importance
from tests.permutation.support import assert_equals_plain, awkward, classification, regression

catboost, lightgbm, xgboost = map(pytest.importorskip, ["catboost", "lightgbm", "xgboost"])

XGB = {"n_estimators": 8, "max_depth": 4, "n_jobs": 1, "enable_categorical": True}
LGBM = {
    "n_estimators": 8,
    "num_leaves": 12,
    "verbose": -1,
    "n_jobs": 1,
    "min_data_per_group": 5,
    "cat_smooth": 1,
}
CAT = {"iterations": 40, "depth": 4, "verbose": 0, "thread_count": 1, "allow_writing_files": False}
BOOSTERS = [
    lightgbm.LGBMRegressor(**LGBM),
    lightgbm.LGBMClassifier(**LGBM),
    xgboost.XGBRegressor(**XGB),
    xgboost.XGBClassifier(**XGB),
    HistGradientBoostingRegressor(max_iter=8),
    HistGradientBoostingClassifier(max_iter=8),
]


def sample(model, seed, n_towns=70):
    """Return a number with ties, 70 towns, 3 sizes and an ordered grade. New rows have more gaps."""
    rng, n = np.random.default_rng(seed), 900
    dose, town, size, grade = rng.normal(size=n).round(1), *rng.integers([n_towns, 3, 5], size=(n, 3)).T
    y = dose * (size - 0.5) + 2 * np.sin(town**2) + grade % 2 + rng.normal(size=n) / 4
    frame = pd.DataFrame(
        {
            "dose": dose,
            "town": pd.Categorical([f"town {each}" for each in town]),
            "size": pd.Categorical(10 * size - 10),
            "grade": pd.Categorical.from_codes(grade, list("edcba"), ordered=True),
        }
    ).mask(rng.random((n, 4)) < (0.1, 0.1, 0, 0.1 * seed))
    if seed:
        frame["town"] = frame.town.cat.reorder_categories(frame.town.cat.categories[::-1])
    return frame, np.digitize(y, [-1, 1]) if is_classifier(model) else y


def check(model, X, y, **options):
    assert_equals_plain(model, X, y, "trees", atol=1e-5 if "XGB" in repr(model) else 1e-10, **options)


@pytest.mark.parametrize("behind_steps", [False, True])
@pytest.mark.parametrize("booster", BOOSTERS, ids=lambda value: type(value).__name__)
def test_pandas_categories_agree_in_another_order_with_gaps_and_new_ones(booster, behind_steps):
    model = clone(booster)
    if behind_steps:
        steps = make_column_transformer(("passthrough", ["size", "town"]), (StandardScaler(), ["dose"]))
        model = make_pipeline(steps.set_output(transform="pandas"), model)
    n_towns = 60 if isinstance(booster, xgboost.XGBModel) else 80  # XGBoost refuses new categories.
    check(model.fit(*sample(model, 0)), *sample(model, 1, n_towns), n_repeats=18)


@pytest.mark.parametrize("booster", BOOSTERS[::2], ids=lambda value: type(value).__name__)
def test_values_from_the_training_rows_agree(booster):
    (X_train, y_train), (X, y) = sample(booster, 0), sample(booster, 1)
    check(clone(booster).fit(X_train, y_train), X, y, conditional=True, X_train=X_train, n_repeats=3)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (lightgbm.LGBMRegressor(**LGBM), {"categorical_feature": [1, 2]}),
        (xgboost.XGBRegressor(**XGB, feature_types=["q", "c", "c", "q"]), {}),
        (HistGradientBoostingRegressor(max_iter=8, categorical_features=[1, 2]), {}),
    ],
)
def test_codes_in_an_array_agree_when_they_are_negative_or_new(model, options):
    frame, y = sample(model, 0)
    X = frame.apply(
        lambda each: each if each.name == "dose" else each.cat.codes.replace(-1, np.nan)
    ).to_numpy()
    model.fit(X, y, **options)
    new = X.copy()
    new[::9, 1], new[1::9, 1], new[2::9, 1], new[3::9, 2] = -2, 75, 1e6, np.nan
    check(model, new, y)


def test_xgboost_reads_what_a_sparse_encoding_leaves_out_as_missing():
    steps = make_column_transformer((OneHotEncoder(), ["town", "size"]), ("passthrough", ["dose"]))
    model = make_pipeline(steps, xgboost.XGBRegressor(**XGB))
    check(model.fit(*sample(model, 0)), *sample(model, 1))


def without_missing_categories(model, seed, n_towns=70):
    X, y = sample(model, seed, n_towns)
    X = X.assign(
        town=X.town.astype(object).fillna("unknown") + "é",
        size=X["size"].astype(int),
        grade=X.grade.fillna("a"),
    )
    return X.assign(wet=y > np.median(y) + X.dose), y


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"one_hot_max_size": 3, "nan_mode": "Max"},
        {
            "simple_ctr": ["Buckets:TargetBorderCount=2", "BinarizedTargetMeanValue"],
            "combinations_ctr": ["Borders:TargetBorderCount=3"],
        },
    ],
)
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_catboost_agrees_on_combined_categories_new_ones_and_gaps(n_classes, options):
    kind = catboost.CatBoostClassifier if n_classes else catboost.CatBoostRegressor
    options = {} if n_classes and "simple_ctr" in options else options
    model = kind(**CAT | {"iterations": 200}, **options, cat_features=["town", "size", "grade", "wet"])
    (X_train, y_train), (X, y) = (
        without_missing_categories(model, 0),
        without_missing_categories(model, 1, 80),
    )
    model.fit(X_train, y_train.clip(max=1) if n_classes == 2 else y_train)
    check(model, X, y.clip(max=1) if n_classes == 2 else y, n_repeats=3)


def test_catboost_agrees_with_more_shuffles_than_categories(monkeypatch):
    monkeypatch.setattr(oblivious, "_LEAST_STEPS", 1)
    model = catboost.CatBoostRegressor(**CAT | {"iterations": 200}, cat_features=["town", "size", "grade"])
    model.fit(*without_missing_categories(model, 0))
    check(model, *without_missing_categories(model, 1, 300), n_repeats=8)


def test_catboost_agrees_behind_steps_on_values_from_the_training_rows():
    steps = make_column_transformer((StandardScaler(), ["dose"]), ("passthrough", ["size", "town"]))
    model = make_pipeline(steps, catboost.CatBoostRegressor(**CAT, cat_features=[1, 2]))
    (X_train, y_train), (X, y) = (without_missing_categories(model, seed) for seed in (0, 1))
    check(model.fit(X_train, y_train), X, y, conditional=True, X_train=X_train, n_repeats=3)


@pytest.mark.parametrize(
    ("options", "evaluator"),
    [
        ({"loss_function": "Poisson"}, "trees"),
        ({"loss_function": "MultiRMSE", "depth": 9}, "trees"),
        ({"nan_mode": "Max", "boost_from_average": False}, "trees"),
        ({"grow_policy": "Depthwise"}, "stacked"),
    ],
)
@pytest.mark.parametrize("least_steps", [1, 10**6])
def test_catboost_agrees_on_numbers(options, evaluator, least_steps, monkeypatch):
    monkeypatch.setattr(oblivious, "_LEAST_STEPS", least_steps)
    model, (X, y) = catboost.CatBoostRegressor(**CAT | options), regression(400)
    y = np.column_stack([y, X[:, 3]]) if "depth" in options else np.exp(y / 5)
    assert_equals_plain(model.fit(awkward(X, 0), y), awkward(X, 1), y, evaluator, atol=1e-7)


def test_catboost_agrees_on_categories_that_are_empty_or_share_a_hash():
    model = catboost.CatBoostRegressor(**CAT, cat_features=["town", "size", "grade"])
    X, y = without_missing_categories(model, 0)
    X["town"] = X.town.replace(
        {"town 1é": "", "town 2é": "town 23645", "town 3é": "town 229740", "town 4é": 'a "b"\n'}
    )
    check(model.fit(X, y), X, y)


def test_worker_processes_get_the_same_result_from_catboost():
    model = catboost.CatBoostRegressor(**CAT, cat_features=["town", "size", "grade"])
    X, y = without_missing_categories(model.fit(*without_missing_categories(model, 0)), 1)
    X, y = pd.concat([X, X]), np.tile(y, 2)  # Enough for the workers to share the intact rows.
    with joblib.parallel_config(backend="loky", max_nbytes=100):
        one, two = (permutation_importance(model, X, y, random_state=0, n_jobs=count) for count in (1, 2))
    assert two.evaluator == "trees"
    assert np.array_equal(one.importances, two.importances)


def test_a_threshold_of_catboost_counts():
    X, y = classification(400)
    model = catboost.CatBoostClassifier(**CAT).fit(X, y)
    model.set_probability_threshold(0.501)
    assert_equals_plain(model, X, y, "stacked")
