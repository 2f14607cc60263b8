"""Stepwise cluster trees that R grew, as pyimp models."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.responses import numeric_responses
from pyimp._input.tables import check_matrix, column_labels, fit_features, select_columns
from pyimp.stepwise import SCA, SCE, ClusterTrees, Draws, check_rules
from pyimp.trees.table import LEAF, NodeTable
from r_bridge._session import fetch, r_object


def read_tree(record: dict[str, Any], columns: Any, n_features: int, n_rows: int) -> ClusterTrees:
    """Return a tree from R, whose features count among `columns`. Only its leaves have values."""
    feature, left, right, n_left, n_right = (
        np.asarray(record[name], dtype=np.int32) for name in ("feature", "left", "right", "n_left", "n_right")
    )
    feature, cut, inner = np.append(columns, LEAF)[feature], feature != LEAF, left != LEAF
    size = np.empty(len(left), dtype=np.int32)
    size[0] = n_left[0] + n_right[0] if cut[0] else n_rows
    size[left[inner]], size[right[inner]] = n_left[inner], n_right[inner]
    wilks = np.where(cut, record["wilks"], np.nan)
    scores = np.bincount(feature[cut], size[cut] / size[0] * (1 - wilks[cut]), minlength=n_features)
    value = np.where(inner[:, None], np.nan, np.asarray(record["value"], dtype=float))
    threshold, roots = np.asarray(record["threshold"], dtype=float), np.zeros(1, np.int32)
    nodes = NodeTable(feature, threshold, left, right, value, roots, cut & (n_left >= n_right))
    return ClusterTrees(nodes, size, wilks, scores[None].astype(np.float64))


def node_rows(tree: ClusterTrees, X: np.ndarray, rows: np.ndarray, *, flip: bool = False) -> list[np.ndarray]:
    """Return the training rows of each node, in R's order.

    R does not say which of two merged nodes came first, which `flip` chooses. It matters only where a later
    cut parts equal values.
    """
    nodes, members = tree.nodes, [rows] + [rows[:0]] * (len(tree.size) - 1)
    for node, (feature, left, right) in enumerate(zip(nodes.feature, nodes.left, nodes.right, strict=True)):
        own = members[node]
        if feature != LEAF:
            ranked = own[np.argsort(X[own, feature], kind="stable")]
            members[left], members[right] = np.split(ranked, [tree.size[left]])
        elif left != LEAF:
            members[left] = np.concatenate([own, members[left]] if flip else [members[left], own])
    return members


def _with_means(tree: ClusterTrees, X: np.ndarray, Y: np.ndarray, rows: np.ndarray) -> ClusterTrees:
    means = [Y[each].sum(axis=0) / max(len(each), 1) for each in node_rows(tree, X, rows)]
    value = np.where(np.isnan(tree.nodes.value), means, tree.nodes.value)
    return dataclasses.replace(tree, nodes=dataclasses.replace(tree.nodes, value=value))


def adopt_trees(model: SCA | SCE, record: dict[str, Any]) -> None:
    """Give a model that holds its training data the trees of a record from R, in place of its own."""
    X, (n_rows, n_features) = model.X_train_, model.X_train_.shape
    Y = model.y_train_.reshape(n_rows, len(model.response_names_))
    whole = {"tree": record.get("tree"), "features": np.arange(n_features), "bootstrap": np.arange(n_rows)}
    members, trees = record.get("trees", [whole]), []
    for each in members:
        tree = read_tree(each["tree"], each["features"], n_features, n_rows)
        trees.append(_with_means(tree, X, Y, np.asarray(each["bootstrap"])) if n_rows else tree)
    model.trees_ = ClusterTrees.concatenate(trees)
    if isinstance(model, SCE):
        columns, rows, scores, weights = (
            [each[name] for each in members] for name in ("features", "bootstrap", "oob_r2", "weight")
        )
        model.draws_ = Draws(np.array(columns, np.int64), n_rows, rows=np.array(rows, np.int32))
        model.block_length_ = 0
        model.oob_scores_, model.weights_ = np.array(scores, dtype=float), np.array(weights, dtype=float)


def stepwise_from_r(model: Any, X: Any = None, y: Any = None, **options: Any) -> SCA | SCE:
    """Turn an SCA or SCE that was fitted in R into a fitted pyimp model with the same trees.

    The result needs no R, and reading it does not need R's SCE package. It has ``r_compatible=True``.

    Parameters
    ----------
    model : rpy2 object, or the path of an .rds file
    X, y : optional
        The training data, for `summary`, measures of fit and p-values. R's SCE holds them already, except
        for a predictor that no tree was given, which then reads as 0. R's SCA holds none.
    **options
        `min_samples`, `alpha` or `resolution`, needed only if the call of an SCA gave it as a variable.

    Returns
    -------
    SCA or SCE

    Examples
    --------
    >>> model = stepwise_from_r("streamflow.rds")  # doctest: +SKIP
    >>> pyimp.wilks_importance(model).plot()  # doctest: +SKIP
    """
    parts = fetch("stepwise_parts", r_object(model))
    if parts["kind"] not in ("SCA", "SCE"):
        raise TypeError(f"model must be R's SCA or SCE; got a {parts['kind']!r}. For others, use wrap_model.")
    if unknown := set(options) - set(parts["options"]):
        raise TypeError(f"Unknown option(s) {sorted(unknown)}; there are {list(parts['options'])}.")
    options = parts["options"] | options
    if unset := [name for name, value in options.items() if value is None]:
        raise ValueError(f"R's model does not hold the value of {unset[0]}. Pass it as {unset[0]}=.")
    x_names, y_names = list(parts["x_names"]), list(parts["y_names"])
    rules = check_rules(**options, r_compatible=True, n_responses=len(y_names))
    options = {"min_samples": rules.min_samples, "alpha": rules.alpha, "resolution": rules.resolution}
    result: SCA | SCE = SCA(**options, r_compatible=True)
    if parts["kind"] == "SCE":
        n_trees, n_columns = len(parts["trees"]), len(parts["trees"][0]["features"])
        result = SCE(**options, n_estimators=n_trees, max_features=n_columns, r_compatible=True)
    fit_features(result, pd.DataFrame(0.0, index=[0], columns=x_names))
    result.X_train_, Y = np.hsplit(_training_data(parts, X, y), [len(x_names)])
    result.X_train_, result.y_train_ = result.X_train_.copy(), (Y[:, 0] if len(y_names) == 1 else Y).copy()
    result.rules_, result.response_names_, result.named_responses_ = rules, y_names, len(y_names) > 1
    result.groups_ = None
    adopt_trees(result, parts)
    if not len(Y):
        del result.X_train_
    return result


def _training_data(parts: dict[str, Any], X: Any, y: Any) -> np.ndarray:
    """Return the predictors and then the responses, in R's order of columns."""
    x_names, y_names = list(parts["x_names"]), list(parts["y_names"])
    if X is None and y is None:
        return parts.get("data", np.empty((0, len(x_names) + len(y_names))))
    if X is None or y is None:
        raise ValueError("Give both X and y, or neither.")
    X = check_matrix(select_columns(X, x_names, "X") if column_labels(X) else X, "X")
    Y = numeric_responses(select_columns(y, y_names, "y") if column_labels(y) else y, "y")[0]
    tree = parts["trees"][0]["tree"] if "trees" in parts else parts["tree"]
    n_rows = int(tree["n_left"][0] + tree["n_right"][0]) if tree["n_cuts"] else len(X)
    if X.shape != (n_rows, len(x_names)) or Y.size != n_rows * len(y_names):
        raise ValueError(
            f"R's model was fitted on {n_rows} rows of {x_names} and {y_names}, but X and y have the shapes "
            f"{X.shape} and {Y.shape}. Give the training data."
        )
    return np.column_stack([X, Y])
