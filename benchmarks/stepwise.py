"""Stepwise clustered ensembles, against R's SCE package and scikit-learn's random forest."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import clone

from benchmarks.harness import Row, shared_file, timed, timed_in_r
from pyimp.stepwise import SCA, SCE, SCEClassifier, rfe_sce, wilks_importance

R_FIT = """
set.seed(1)
model <- SCE(train, X = names(train)[-ncol(train)], Y = "y", mfeature = ncol(X) %/% 2, Nmin = 5,
             Ntree = trees, parallel = FALSE)
sapply(model$trees, function(tree) tree$OOB_error)
"""


def friedman(n, d=22, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, d))
    signal = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4]
    return X, signal + rng.normal(size=n)


def fit(model, X, y, **options):
    return timed(lambda: model.fit(X, y), **options)


def against_r(name, X, y, r_trees=6):
    setup = "train <- data.frame(X, y = y)"
    r_seconds, r_scores = timed_in_r(["SCE"], R_FIT, setup=setup, X=X, y=y, trees=np.array([r_trees]))
    same = SCE(n_estimators=r_trees, r_compatible=True, random_state=1).fit(X, y)
    for options in ({}, {"max_features": 0.5, "min_samples": 5}, {"r_compatible": True}):
        seconds, model = fit(SCE(**options, random_state=1), X, y)
        note = (
            f"R grew {r_trees} trees; mean out-of-bag R2 of a tree {np.mean(r_scores):.3f} in R, "
            f"{same.oob_scores_.mean():.3f} on R's draws, {model.oob_scores_.mean():.3f} over these 100"
        )
        target = 1000 if model.r_compatible else 2000
        yield Row(
            f"{SCE(**options)} per tree, {name}", seconds / 100, "R SCE", r_seconds / r_trees, target, note
        )


def bench_r_simulated():
    yield from against_r("300 x 22", *friedman(300))


def bench_r_streamflow():
    table = pd.read_csv(shared_file("data/sce/Streamflow_training_22var.csv"))
    yield from against_r(
        "Streamflow 300 x 22", table.drop(columns="Flow").to_numpy(), table["Flow"].to_numpy()
    )


def bench_forest(sizes=((300, 100), (30_000, 20))):
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    jobs = [
        (SCE(), RandomForestRegressor(), lambda y: y, "R2"),
        (SCEClassifier(), RandomForestClassifier(), lambda y: np.digitize(y, [12, 17]), "accuracy"),
    ]
    X_test, y_test = friedman(2000, seed=1)
    for n, trees in sizes:
        X, y = friedman(n)
        for ours, peer, target, measure in jobs:
            model, forest = (
                clone(each).set_params(n_estimators=trees, random_state=0) for each in (ours, peer)
            )
            seconds, _ = fit(model, X, target(y))
            peer_seconds, _ = fit(forest, X, target(y), warm_up=False)
            scores = [each.score(X_test, target(y_test)) for each in (model, forest)]
            note = f"test {measure} {scores[0]:.3f} against {scores[1]:.3f}"
            yield Row(f"{ours}, {trees} trees, {n:,} x 22", seconds, str(peer), peer_seconds, 3, note)


def growth(name, model, data, sizes):
    model.fit(*data(100))
    for n in sizes:
        X, y = data(n)
        seconds, _ = fit(model, X, y, warm_up=False)
        tracemalloc.start()
        model.fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        note = (
            f"{1e6 * seconds / n:.2f} microseconds and {peak / n:,.0f} bytes a row; "
            f"peak {peak / 1e6:,.1f} MB, "
            f"of which trees {model.trees_.nbytes / 1e6:,.1f}; "
            f"{model.trees_.counts()['merges'].sum():,} merges"
        )
        yield Row(f"{name}, {n:,} rows", seconds, note=note)


def bench_growth(sizes=(3_000, 30_000, 300_000)):
    yield from growth("SCE, 10 trees, 22 predictors", SCE(n_estimators=10, random_state=0), friedman, sizes)
    yield from growth("SCA with many merges, 5 predictors", SCA(alpha=0.01), lambda n: friedman(n, 5), sizes)


def bench_two_workers(n=30_000):
    X, y = friedman(n)
    (one, serial), (two, parallel) = (
        fit(SCE(n_estimators=60, random_state=0, n_jobs=jobs), X, y) for jobs in (1, 2)
    )
    same = np.array_equal(serial.predict(X[:100]), parallel.predict(X[:100]))
    yield Row(f"SCE, 60 trees, {n:,} x 22, n_jobs=2", two, "n_jobs=1", one, 1.7, f"identical: {same}")


def bench_p_values(sizes=(300, 3_000), refits=99):
    for n in sizes:
        seconds_to_fit, model = fit(SCE(random_state=0), *friedman(n))
        job = partial(wilks_importance, model, n_permutations=refits, random_state=0)
        seconds, result = timed(job, warm_up=False)
        note = f"p <= 0.05 for columns {np.flatnonzero(result.p_values <= 0.05).tolist()}; 0 to 4 matter"
        name = f"Wilks p-values, {refits} refits of 100 trees, {n:,} x 22"
        yield Row(name, seconds, f"{refits} fits", refits * seconds_to_fit, None, note)


def bench_analyses(sizes=(300, 3_000)):
    for n in sizes:
        (X, y), (X_new, _) = friedman(n), friedman(n, seed=1)
        seconds_to_fit, model = fit(SCE(random_state=0), X, y)
        importance = partial(wilks_importance, model, random_state=0)
        jobs = {
            "predict_interval for as many new rows": partial(model.predict_interval, X_new),
            "Wilks importance of the upper quarter": partial(
                importance, response_range=(np.quantile(y, 0.75), None)
            ),
            "Wilks importance with intervals from 30 halves": partial(importance, n_resamples=30),
            "rfe_sce, 19 rounds": partial(rfe_sce, X, y, random_state=0),
        }
        for name, job in jobs.items():
            yield Row(f"{name}, {n:,} x 22", timed(job, warm_up=False)[0], "one fit", seconds_to_fit, None)
