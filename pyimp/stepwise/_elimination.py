"""Recursive elimination of predictors by Wilks importance."""

from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.labels import match_rows
from pyimp._input.options import check_count, random_source
from pyimp._runtime.wording import term
from pyimp.evaluation.elimination import FeatureElimination, eliminated
from pyimp.stepwise._goodness import goodness_of_fit
from pyimp.stepwise._regressors import SCE


def rfe_sce(
    X: Any,
    y: Any,
    X_test: Any = None,
    y_test: Any = None,
    *,
    groups: Any = None,
    step: int = 1,
    n_estimators: int = 100,
    min_samples: int | None = None,
    alpha: float = 0.05,
    resolution: int | None = None,
    time_order: bool | None = None,
    r_compatible: bool = False,
    random_state: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> FeatureElimination:
    """Fit :class:`SCE` again and again, each time without the least important predictors.

    As in R, rounds go on while more than ``n_responses + 2`` predictors are left. Unused predictors go
    first, and ties go by name. Rounds are judged by ``1 - SSE / SST``. The out-of-bag rows steer the
    elimination, so their R2 flatters the later rounds; test rows are only reported. `eliminate`
    does the same for any learner, and judges each round on rows that did not steer it.

    Parameters
    ----------
    X : array or frame of shape (n_samples, n_features)
    y : array or frame of shape (n_samples,) or (n_samples, n_responses)
    X_test, y_test : optional
        Test rows with the same columns.
    groups : array of shape (n_samples,), optional
        Labels of the rows that belong together.
    step : int, default=1
        How many predictors to drop in each round, at most ``n_features - n_responses``.
    r_compatible : bool, default=False
        Follow R's draws and rules. R judges by the squared correlation, and cannot drop a predictor that no
        tree cut on.
    n_estimators, min_samples, alpha, resolution, time_order, random_state, n_jobs, progress
        As for :class:`SCE`.

    Returns
    -------
    FeatureElimination

    Examples
    --------
    >>> X = pd.DataFrame(np.random.default_rng(0).random((150, 8)), columns=list("abcdefgh"))
    >>> result = rfe_sce(X, X["c"] + X["f"], step=2, n_estimators=40, random_state=0)
    >>> result.to_frame()["n_features"].tolist(), {"c", "f"} <= set(result.selected)
    ([8, 6, 4], True)
    """
    model = SCE(
        n_estimators=n_estimators,
        min_samples=min_samples,
        alpha=alpha,
        resolution=resolution,
        time_order=time_order,
        r_compatible=r_compatible,
        n_jobs=n_jobs,
        progress=progress,
    )
    _, y, groups = match_rows(X=X, y=y, groups=groups)
    model._check_training(X, y, groups, 1)
    names, train, n_responses = np.array(model._feature_names()), model.X_train_, len(model.response_names_)
    test = None if X_test is None else model._new_rows(X_test)
    if (X_test is None) != (y_test is None):
        raise ValueError("X_test and y_test go together, but one of them is None. Give both or neither.")
    if test is not None:
        y_test = match_rows(X_test=X_test, y_test=y_test)[1]
    step = _check_step(step, len(names), n_responses)
    source = random_source(random_state, r_compatible=r_compatible)

    measures = []

    def one_round(number: int, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        model.set_params(random_state=source.branch(number)).fit(train[:, kept], y, groups)
        fit = goodness_of_fit(model, None if test is None else test[:, kept], y_test)
        measures.append(
            fit.measures.assign(round=number, n_features=len(kept))[["round", "n_features", *fit.measures]]
        )
        return model.feature_importances_, _weakest(model, names[kept], min(step, len(kept) - n_responses))

    ranks = eliminated(names.tolist(), n_responses + 3, one_round)
    return FeatureElimination(ranks, pd.concat(measures, ignore_index=True), "r2" if r_compatible else "nse")


def _check_step(step: Any, n_features: int, n_responses: int) -> int:
    if n_features <= n_responses + 2:
        raise ValueError(
            f"X has {n_features} predictor(s), but elimination needs more than n_responses + 2 = "
            f"{n_responses + 2}. Use {term('wilks_importance')} instead."
        )
    if check_count(step, "step") > n_features - n_responses:
        raise ValueError(
            f"step must be at most n_features - n_responses = {n_features - n_responses}; got {step!r}."
        )
    return int(step)


def _weakest(model: SCE, names: np.ndarray, count: int) -> np.ndarray:
    """Mark the `count` predictors to drop."""
    ranked = np.lexsort((names, model.feature_importances_.round(12)))
    used = model.trees_.scores.sum(axis=0) > 0
    if not model.rules_.count_zeros and used.any():
        ranked = ranked[used[ranked]]
    return np.isin(np.arange(len(names)), ranked[:count])
