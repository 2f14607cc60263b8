"""Stepwise cluster trees through pyimp and through R's SCE package."""

import copy
import functools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from pyimp._input.options import check_count, check_flag
from pyimp._input.tables import default_names, new_features
from pyimp.stepwise import SCA, SCE, ClusterTrees, tree_weights, wilks_importance
from pyimp.trees.table import LEAF
from r_bridge._defaults import each_stepwise_default, shifts, stepwise_answer
from r_bridge._report import DIFFERENT, KNOWN, Check, Comparison, largest_gap, with_pyimp, within
from r_bridge._session import fetch, require
from r_bridge._stepwise import adopt_trees, node_rows

TOLERANCE = 1e-9
_TIE = "R's rounding chose another cut with the same Lambda, and the trees part from there"
_SINGULAR = "a Lambda is 0 or 0/0, and R's rounding made it a usable number"
_FOLLOWS = "follows from the trees: given R's trees, pyimp gives R's numbers"


def compare_sce(X: Any, Y: Any, *, X_test: Any = None, ensemble: bool = True, **keywords: Any) -> Comparison:
    """Fit `SCE` with ``r_compatible=True`` and R's SCE to the same data, and compare them stage by stage.

    The stages are the draws of columns and rows, the trees, the predictions and the Wilks importance.

    Parameters
    ----------
    X : array or frame of shape (n_samples, n_features)
    Y : array or frame of shape (n_samples,) or (n_samples, n_responses)
    X_test : array or frame, optional
        Rows to predict; by default `X`.
    ensemble : bool
        False compares a single tree, `SCA`.
    **keywords
        The options of `SCE` or `SCA`. `random_state` is R's seed, 1 by default.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> compare_sce(X, y, n_estimators=20, min_samples=10).agrees  # doctest: +SKIP
    True
    """
    if "r_compatible" in keywords:
        raise ValueError("compare_sce runs pyimp both with and without r_compatible. Leave it out.")
    model: SCA | SCE
    if check_flag(ensemble, "ensemble"):
        seed = check_count(keywords.pop("random_state", 1), "random_state, R's seed,", least=1 - 2**31)
        model = SCE(**keywords, random_state=seed, r_compatible=True)
    else:
        seed, model = None, SCA(**keywords, r_compatible=True)
    versions = require("SCE")
    start = time.perf_counter()
    test = new_features(model.fit(X, Y), X if X_test is None else X_test)
    _predictions(model, test)
    seconds = time.perf_counter() - start
    record = _run_in_r(model, test, seed)
    default = clone(model).set_params(r_compatible=False)
    default = (default if seed is None else default.set_params(random_state=seed % 2**32)).fit(X, Y)
    return Comparison(
        f"{type(model).__name__} on {len(model.X_train_)} rows and {model.n_features_in_} predictors",
        check_stepwise(model, test, record),
        {"pyimp": seconds, "R": record["seconds"]},
        with_pyimp(versions),
        shifts(stepwise_answer(model), stepwise_answer(default)),
        ["The defaults also draw other rows and columns, so part of that is chance."] if ensemble else [],
        functools.partial(each_stepwise_default, default, X, Y),
    )


def _run_in_r(model: SCA | SCE, test: np.ndarray, seed: int | None) -> dict[str, Any]:
    # Columns go by position, so nothing that the user called them can clash or be read as code.
    x_names, y_names = default_names(test.shape[1]), default_names(len(model.response_names_), "y")
    train = pd.DataFrame(np.column_stack([model.X_train_, model.y_train_]), columns=x_names + y_names)
    rules = model.rules_
    options = {"X": x_names, "Y": y_names, "Nmin": rules.min_samples, "alpha": rules.alpha}
    options["resolution"] = rules.resolution
    if isinstance(model, SCE):
        options |= dict(zip(["Ntree", "mfeature"], model.tree_features_.shape, strict=True), parallel=False)
    record = fetch("run_sce", train, pd.DataFrame(test, columns=x_names), options, seed)
    return record | {"x_names": x_names}


def check_stepwise(model: SCA | SCE, test: np.ndarray, record: dict[str, Any]) -> list[Check]:
    """Compare a fitted model with a record from R, to which the predictors' `x_names` are added."""
    replay = copy.copy(model)
    adopt_trees(replay, record)
    checks = []
    if isinstance(model, SCE):
        for part, name in (("columns", "columns"), ("bootstrap rows", "rows")):
            gap = largest_gap(getattr(model.draws_, name), getattr(replay.draws_, name))
            checks.append(within("draws", part, gap, 0))
    checks += [_check_tree(model, replay, number) for number in range(len(model.trees_.scores))]
    verdicts = {each.verdict for each in checks}
    is_explained = KNOWN in verdicts and DIFFERENT not in verdicts
    if isinstance(replay, SCE):
        replay.oob_scores_ = _oob_scores(replay)
        replay.weights_ = tree_weights(replay.oob_scores_)
    for own, replayed in zip(_outputs(model, test, record), _outputs(replay, test, record), strict=True):
        checks.append(own.unless(is_explained and replayed.verdict != DIFFERENT, _FOLLOWS))
    return checks


def _oob_scores(model: SCE) -> np.ndarray:
    Y, scores = model.y_train_.reshape(len(model.X_train_), -1), []
    for number in range(len(model.weights_)):
        rows = np.setdiff1d(np.arange(len(Y)), model.bootstrap(number))
        nodes = model.trees_.select(number, number + 1).nodes
        if len(rows) and np.ptp(Y[rows], axis=0).all():
            errors = Y[rows] - nodes.value[nodes.leaves(model.X_train_[rows])[0]]
            scores.append(np.mean(1 - np.mean(errors**2, axis=0) / Y[rows].var(axis=0)))
        else:
            scores.append(np.nan)
    return np.array(scores)


def _predictions(model: SCA | SCE, test: np.ndarray) -> dict[str, np.ndarray]:
    """Return each of R's tables, by its name in a record."""
    if isinstance(model, SCE):
        own = {"training": model.training_prediction_, "validation": model.oob_prediction_}
        return own | {"testing": model.predict(test)}
    return {"train": model.training_prediction_, "test": model.predict(test)}


def _outputs(model: SCA | SCE, test: np.ndarray, record: dict[str, Any]) -> Iterator[Check]:
    if isinstance(model, SCE):
        weights = [each["weight"] for each in record["trees"]]
        yield within("trees", "weights", largest_gap(model.weights_, weights), TOLERANCE)
    unit = _units(model)
    for name, values in _predictions(model, test).items():
        ours = values.reshape(len(values), -1)[record.get(f"{name}_rows", slice(None))]
        theirs = np.asarray(record[f"predict_{name}"], dtype=float)
        yield within("predictions", name, largest_gap(ours / unit, theirs / unit), TOLERANCE)
    tables = {"importance_weighted": True, "importance_median": False}
    for name, weighted in (tables if isinstance(model, SCE) else {"importance": True}).items():
        table = record[name] or {"value": [], "predictor": []}
        theirs = pd.Series(table["value"], table["predictor"], float).reindex(record["x_names"], fill_value=0)
        gap = largest_gap(wilks_importance(model, oob_weight=weighted).importances, theirs)
        yield within("Wilks importance", name.removeprefix("importance_"), gap, TOLERANCE)


def _units(model: SCA | SCE) -> np.ndarray:
    """Return each response's largest size, in which its gaps are measured."""
    largest = np.abs(model.y_train_).max(axis=0)
    return np.where(largest > 0, largest, 1)


def _step(tree: ClusterTrees, node: int) -> tuple[Any, ...]:
    """Return what was done to a node, whatever its children's numbers."""
    nodes = tree.nodes
    if nodes.feature[node] == LEAF:
        return ()
    return (
        nodes.feature[node],
        nodes.threshold[node],
        tree.size[nodes.left[node]],
        tree.size[nodes.right[node]],
    )


def _history(tree: ClusterTrees) -> list[tuple[Any, ...]]:
    """Return the cuts and merges in the order in which they were made."""
    left = tree.nodes.left
    return sorted((left[node], node, _step(tree, node)) for node in np.flatnonzero(left != LEAF).tolist())


def _disputes(ours: ClusterTrees, theirs: ClusterTrees) -> tuple[set[tuple[int, int]], float]:
    """Return the pairs of nodes that have the same rows but not the same fate, and Lambda's gap elsewhere.

    They are those met on the way down from the root, and the first in the order of growth.
    """
    disputed, gap, pairs = set(), 0.0, [(0, 0)]
    while pairs:
        a, b = pairs.pop()
        if _step(ours, a) != _step(theirs, b):
            disputed.add((a, b))
        elif _step(ours, a):
            gap = max(gap, abs(ours.wilks[a] - theirs.wilks[b]))
            pairs += [
                (ours.nodes.left[a], theirs.nodes.left[b]),
                (ours.nodes.right[a], theirs.nodes.right[b]),
            ]
    histories = [set(_history(tree)) for tree in (ours, theirs)]
    if unshared := histories[0] ^ histories[1]:
        first = min(each[0] for each in unshared)
        nodes = [each[1] for each in unshared if each[0] == first]
        # If one tree passed a node over, the two cut different nodes next, and the later-made came first.
        disputed.add((max(nodes),) * 2)
    return disputed, gap


def _lambda(Y: np.ndarray, n_left: int) -> float:
    """Return Wilks' Lambda of the first rows against the rest, from its definition; 0 for 0/0."""
    if not np.ptp(Y, axis=0).all():
        return 0.0
    total = (Y - Y.mean(axis=0)) / Y.std(axis=0)
    if np.linalg.matrix_rank(total, tol=1e-7) < Y.shape[1]:
        return 0.0
    inside = np.vstack([side - side.mean(axis=0) for side in np.split(total, [n_left])])
    return np.linalg.det(inside.T @ inside) / np.linalg.det(total.T @ total)


def _cause(model: SCA | SCE, rows: np.ndarray, theirs: ClusterTrees, node: int, our_lambda: float) -> str:
    """Work out R's cut of a disputed node from the data, and return why it is as good as ours, if it is."""
    if not (step := _step(theirs, node)):
        return ""
    feature, threshold, n_left, _ = step
    for flip in (False, True):
        own = node_rows(theirs, model.X_train_, rows, flip=flip)[node]
        own = own[np.argsort(model.X_train_[own, feature], kind="stable")]
        if not 0 < n_left < len(own) or model.X_train_[own[n_left - 1], feature] != threshold:
            continue
        value = _lambda(model.y_train_[own].reshape(len(own), -1), n_left)
        if abs(value) < 1e-12 and len(model.response_names_) > 1:
            return _SINGULAR
        if abs(value - theirs.wilks[node]) <= TOLERANCE:
            if abs(value) < 1e-12:
                return _SINGULAR
            if abs(value - our_lambda) <= 1e-11:
                return _TIE
    return ""


def _check_tree(model: SCA | SCE, replay: SCA | SCE, number: int) -> Check:
    ours, theirs = (each.trees_.select(number, number + 1) for each in (model, replay))
    disputed, gap = _disputes(ours, theirs)
    if not disputed:
        leaves = ours.nodes.left == LEAF
        values = [each.nodes.value[leaves] / _units(model) for each in (ours, theirs)]
        return within(
            "trees", "nodes", max(largest_gap(ours.wilks, theirs.wilks), largest_gap(*values)), TOLERANCE
        )
    rows = model.bootstrap(number) if isinstance(model, SCE) else np.arange(len(model.X_train_))
    causes = sorted({_cause(model, rows, theirs, b, ours.wilks[a]) for a, b in disputed})
    check = within("trees", "nodes cut otherwise", len(disputed), 0)
    return check.unless(all(causes) and gap <= TOLERANCE, "; ".join(causes))
