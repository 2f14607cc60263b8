"""Importance over folds, by refits and by Shapley values, beside hidimstat and sage-importance."""

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold

import pyimp
from benchmarks.harness import Row, timed
from benchmarks.permutation import agreement, peer, simulate

FOLDS = KFold(5, shuffle=True, random_state=0)


def learners():
    yield "LightGBM", peer("lightgbm").LGBMRegressor(n_jobs=1, verbose=-1)
    yield "forest", RandomForestRegressor(max_features=0.3, min_samples_leaf=5)


def beside(job, ours, theirs, X, y, target, warm_up):
    times = []
    for _ in range(3):  # In turns, since some of these differ by less than the machine's speed drifts.
        seconds, own = timed(ours, warm_up=warm_up)
        peer_seconds, other = timed(lambda: theirs.fit(X, y).importance(X, y), warm_up=False)
        times.append((seconds, peer_seconds))
    seconds, peer_seconds = np.median(times, axis=0)
    note = agreement(own["importance"], np.reshape(other, (X.shape[1], -1)).mean(axis=1))
    return Row(f"{job}, {len(X)} x {X.shape[1]}", seconds, "hidimstat", peer_seconds, target, note)


def bench_conditional():
    X, y = simulate(1000, 20)
    for name, learner in learners():
        theirs = peer("hidimstat").CFICV(learner, FOLDS, random_state=0)

        def ours(learner=learner):
            return pyimp.permutation_importance(
                learner, X, y, cv=FOLDS, conditional=True, random_state=0
            ).test()

        yield beside(f"conditional over 5 folds, each at its defaults, {name}", ours, theirs, X, y, 5, True)


def bench_loco():
    X, y = simulate(1000, 20)
    for name, learner in [("linear regression", LinearRegression()), *learners()]:
        is_linear = isinstance(learner, LinearRegression)

        def ours(learner=learner):
            return pyimp.loco_importance(learner, X, y, cv=FOLDS, random_state=0).to_frame()

        yield beside(
            f"LOCO over 5 folds, {name}",
            ours,
            peer("hidimstat").LOCOCV(learner, FOLDS),
            X,
            y,
            20 if is_linear else 1,
            is_linear,
        )


def bench_sage():
    sage, (X, y) = peer("sage"), simulate(1000, 20)
    for name, model in learners():
        model.fit(*simulate(1000, 20, seed=1))
        estimator = sage.PermutationEstimator(sage.MarginalImputer(model, X[:128]), "mse", random_state=0)
        peer_seconds, theirs = timed(
            lambda estimator=estimator: estimator(X, y, bar=False), warm_up=False, budget=0
        )
        tol = theirs.std.max() / theirs.values.max()
        seconds, ours = timed(
            lambda model=model, tol=tol: pyimp.sage_importance(
                model, X, y, tol=tol, random_state=0
            ).to_frame()
        )
        note = f"largest error {ours['mc_error'].max():.3f} against {theirs.std.max():.3f}; "
        yield Row(
            f"SAGE, {name}, 1000 x 20",
            seconds,
            "sage-importance",
            peer_seconds,
            5,
            note + agreement(ours["importance"], theirs.values),
        )
