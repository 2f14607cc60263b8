"""Permutation importance beside scikit-learn's and hidimstat's, at 10 shuffles on held-out rows."""

import importlib
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from sklearn import ensemble, inspection
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import SVC

from benchmarks.harness import Row, Unavailable, timed
from pyimp.permutation import permutation_importance


def peer(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        raise Unavailable(f"{name} is not installed") from None


def simulate(n_rows, n_features, n_classes=0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    X[:, 1] = 0.8 * X[:, 0] + 0.6 * X[:, 1]
    y = X[:, :5] @ [2, 0, -1, 1, 0.5] + X[:, 2] * X[:, 3] + rng.normal(size=n_rows)
    return X, np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes)) if n_classes else y


def agreement(ours, theirs):
    return f"means differ by at most {np.abs(ours - theirs).max() / np.abs(theirs).max():.1%} of the largest"


def beside_scikit_learn(name, model, n_rows, n_features, target, n_classes=2, prepare=np.asarray, loss=None):
    n_classes = n_classes if is_classifier(model) else 0
    (X_train, y_train), (X, y) = (simulate(n_rows, n_features, n_classes, seed) for seed in (1, 0))
    X = prepare(X)
    model.fit(prepare(X_train), y_train)
    options = {"n_repeats": 10, "random_state": 0}
    scoring = loss or ("accuracy" if n_classes else "neg_mean_squared_error")
    seconds, ours = timed(lambda: permutation_importance(model, X, y, loss=loss, **options))
    peer_seconds, theirs = timed(
        lambda: inspection.permutation_importance(model, X, y, scoring=scoring, **options), warm_up=False
    )
    note = f"{ours.evaluator}; {agreement(ours.importances.mean(axis=1), theirs.importances_mean)}"
    return Row(
        f"permutation, {name}, {n_rows} x {n_features}", seconds, "scikit-learn", peer_seconds, target, note
    )


def bench_forests():
    yield beside_scikit_learn(
        "regression forest", ensemble.RandomForestRegressor(max_features=0.3), 2000, 50, 10
    )
    yield beside_scikit_learn("forest, 5 classes", ensemble.RandomForestClassifier(), 2000, 50, 10, 5)
    yield beside_scikit_learn("forest, 2 classes", ensemble.RandomForestClassifier(), 200, 8, 10)


def bench_boosting():
    yield beside_scikit_learn("gradient boosting", ensemble.GradientBoostingClassifier(), 2000, 50, 10)
    yield beside_scikit_learn("histogram boosting", ensemble.HistGradientBoostingRegressor(), 2000, 50, 10)
    for shape in [(2000, 50), (200, 8)]:
        yield beside_scikit_learn("XGBoost", peer("xgboost").XGBRegressor(n_jobs=1), *shape, 10)
        yield beside_scikit_learn(
            "LightGBM", peer("lightgbm").LGBMClassifier(n_jobs=1, verbose=-1), *shape, 10
        )


def bench_linear():
    yield beside_scikit_learn("linear regression", LinearRegression(), 2000, 50, 20)
    yield beside_scikit_learn("logistic regression, 3 classes", LogisticRegression(), 2000, 50, 20, 3)
    yield beside_scikit_learn("linear regression", LinearRegression(), 100_000, 50, 20)


def with_categories(X):
    return pd.DataFrame(X).add_prefix("x").assign(x3=np.where(X[:, 3] > 0, "high", "low"))


def bench_pipelines():
    squares = make_pipeline(StandardScaler(), PolynomialFeatures(), Ridge())
    yield beside_scikit_learn("pipeline with squares", squares, 300, 8, 5)
    encode = make_column_transformer((OneHotEncoder(), ["x3"]), remainder=StandardScaler())
    mixed = make_pipeline(encode, LogisticRegression())
    yield beside_scikit_learn("pipeline on a mixed frame", mixed, 500, 10, 5, prepare=with_categories)
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    encode = make_column_transformer((OneHotEncoder(), ["x3"]), remainder=numbers)
    for name, final in [
        ("forest", ensemble.RandomForestClassifier()),
        ("histogram boosting", ensemble.HistGradientBoostingClassifier()),
    ]:
        job = f"{name} behind a ColumnTransformer"
        yield beside_scikit_learn(job, make_pipeline(encode, final), 2000, 15, 20, prepare=with_categories)


def bench_encoded():
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["x0", "x2", "x6"]), remainder=StandardScaler()
    )
    for name, final in [
        ("logistic regression", LogisticRegression()),
        ("forest", ensemble.RandomForestClassifier()),
        ("XGBoost", peer("xgboost").XGBClassifier(n_jobs=1)),
    ]:
        job, model = f"{name} behind 65 dummies", make_pipeline(encode, final)
        yield beside_scikit_learn(job, model, 2000, 15, 20, prepare=with_pandas_categories)
    model = make_pipeline(StandardScaler(), PCA(10), LogisticRegression())
    yield beside_scikit_learn("logistic regression behind PCA", model, 2000, 50, 20)


def with_pandas_categories(X):
    frame = pd.DataFrame(X).add_prefix("x")
    for column, count in [(0, 20), (2, 5), (6, 40)]:
        codes = np.digitize(X[:, column], np.linspace(-2, 2, count - 1)) * 7 % count
        frame[f"x{column}"] = pd.Categorical.from_codes(codes, [f"kind {each}" for each in range(count)])
    return frame


def bench_categories():
    scale = make_column_transformer((StandardScaler(), ["x1", "x3", "x4"]), remainder="passthrough")
    lightgbm = peer("lightgbm").LGBMClassifier(n_jobs=1, verbose=-1)
    for name, model in [
        ("LightGBM", lightgbm),
        (
            "LightGBM behind a ColumnTransformer",
            make_pipeline(scale.set_output(transform="pandas"), lightgbm),
        ),
        ("XGBoost", peer("xgboost").XGBRegressor(n_jobs=1, enable_categorical=True)),
        ("histogram boosting", ensemble.HistGradientBoostingRegressor()),
    ]:
        for shape in [(2000, 15), (300, 8)]:
            yield beside_scikit_learn(
                f"categories, {name}", model, *shape, 10, prepare=with_pandas_categories
            )


def bench_catboost():
    """CatBoost predicts on all cores whatever it was fitted on, so run this under ``taskset -c 0``."""
    catboost, quiet = peer("catboost"), {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    for name, kind in [
        ("regressor", catboost.CatBoostRegressor),
        ("classifier", catboost.CatBoostClassifier),
    ]:
        yield beside_scikit_learn(f"CatBoost {name}", kind(**quiet), 2000, 15, 10)
        model = kind(**quiet, cat_features=["x0", "x2", "x6"])
        yield beside_scikit_learn(
            f"categories, CatBoost {name}", model, 2000, 15, 10, prepare=with_pandas_categories
        )


def bench_wide_pipeline():
    model = make_pipeline(SimpleImputer(), StandardScaler(), ensemble.RandomForestClassifier())
    yield beside_scikit_learn("forest behind an imputer and a scaler", model, 300, 1500, 200)


def bench_auc():
    yield beside_scikit_learn(
        "AUC of a forest", ensemble.RandomForestClassifier(), 2000, 15, 20, loss="roc_auc"
    )
    yield beside_scikit_learn(
        "AUC of a logistic regression", LogisticRegression(), 2000, 15, 15, loss="roc_auc"
    )


def bench_opaque():
    for shape in [(1000, 20), (150, 5)]:
        yield beside_scikit_learn("SVM", SVC(), *shape, 15)
        yield beside_scikit_learn("k-NN", KNeighborsClassifier(), *shape, 4)
    weighted = make_pipeline(StandardScaler(), KNeighborsRegressor(10, weights="distance"))
    yield beside_scikit_learn("k-NN by distance behind a scaler", weighted, 3000, 12, 4)
    yield beside_scikit_learn(
        "neural network", MLPRegressor(early_stopping=True, random_state=0), 2000, 50, 3
    )


def beside_hidimstat(name, model, n_rows, n_features, n_repeats):
    hidimstat = peer("hidimstat")
    (X_train, y_train), (X, y) = (simulate(n_rows, n_features, seed=seed) for seed in (1, 0))
    model.fit(X_train, y_train)
    options = {
        "conditional": True,
        "X_train": X_train,
        "y_train": y_train,
        "n_repeats": n_repeats,
        "random_state": 0,
    }
    seconds, ours = timed(lambda: permutation_importance(model, X, y, **options).test())
    peer_seconds, theirs = timed(
        lambda: (
            hidimstat.CFI(model, n_permutations=n_repeats, random_state=0)
            .fit(X_train, y_train)
            .importance(X, y)
        ),
        warm_up=False,
    )
    job = f"conditional with its test, {name}, {n_rows} x {n_features}, {n_repeats} shuffles"
    return Row(job, seconds, "hidimstat", peer_seconds, 3, agreement(ours["importance"], theirs))


def bench_conditional():
    for n_repeats in (10, 50):  # pyimp's default, and hidimstat's.
        yield beside_hidimstat("linear regression", LinearRegression(), 2000, 50, n_repeats)
        yield beside_hidimstat("forest", ensemble.RandomForestRegressor(max_features=0.3), 500, 20, n_repeats)
        yield beside_hidimstat(
            "LightGBM", peer("lightgbm").LGBMRegressor(n_jobs=1, verbose=-1), 1000, 20, n_repeats
        )


def bench_wide_conditional(n_rows=500, n_columns=5000):
    rng = np.random.default_rng(0)
    noise, modules = rng.normal(size=(2 * n_rows, n_columns)), rng.normal(size=(2 * n_rows, n_columns // 25))
    for name, X in [("independent", noise), ("correlated", noise + modules.repeat(25, axis=1))]:
        y = X[:, :5].sum(axis=1) + rng.normal(size=len(X))
        model = LinearRegression().fit(X[n_rows:], y[n_rows:])
        job = partial(permutation_importance, model, X[:n_rows], y[:n_rows], conditional=True)
        job(features=[0])
        yield Row(
            f"conditional, all of {n_rows} x {n_columns:,} {name} columns", timed(job, warm_up=False)[0]
        )


def bench_workers(n_rows=10_000):
    model, (X, y) = (
        ensemble.RandomForestRegressor(max_features=0.3).fit(*simulate(2000, 50, seed=1)),
        simulate(n_rows, 50),
    )
    (one, serial), (two, spread) = (
        timed(lambda n_jobs=n_jobs: permutation_importance(model, X, y, random_state=0, n_jobs=n_jobs))
        for n_jobs in (1, 2)
    )
    note = "identical" if np.array_equal(serial.importances, spread.importances) else "NOT identical"
    yield Row(f"permutation, forest, {n_rows} x 50, n_jobs=2", two, "n_jobs=1", one, 1.7, note)


def bench_memory(n_rows=1_000_000):
    X, y = simulate(n_rows, 50)
    model = LinearRegression().fit(X[:1000], y[:1000])
    tracemalloc.start()
    seconds, _ = timed(lambda: permutation_importance(model, X, y).test(), warm_up=False, budget=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    note = f"extra memory {peak / X.nbytes:.2f} times the input; timed while tracing"
    yield Row(f"permutation and test, linear regression, {n_rows} x 50", seconds, note=note)
