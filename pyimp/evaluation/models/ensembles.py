"""Other libraries' tree ensembles as node tables. A converter returns None for what it does not know."""

import dataclasses
import json
import re
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import ensemble, tree

from pyimp.evaluation.models.data import Table
from pyimp.evaluation.models.evaluators import Head, Link, Output
from pyimp.evaluation.models.rewalk import Comparison, TreeEvaluator
from pyimp.trees.table import LEAF, NodeTable, TreeSum

# Reading one node from a text dump costs about as much as sending this many rows through its tree.
_ROWS_PER_DUMPED_NODE = 50

_XGBOOST_LINKS: dict[str, Link] = {
    **dict.fromkeys(["reg:squarederror", "reg:absoluteerror", "reg:pseudohubererror"], "identity"),
    **dict.fromkeys(["reg:quantileerror", "reg:squaredlogerror"], "identity"),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie"], "exp"),
    "binary:logistic": "logistic",
    "multi:softprob": "softmax",
}
_LIGHTGBM_LINKS: dict[str, Link] = {
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "quantile", "mape"], "identity"),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "exp"),
    "binary sigmoid:1": "logistic",
    "multiclass": "softmax",
}


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A converted model. Its constant is whatever makes it agree with `margin`, the model's own sums."""

    trees: TreeSum
    comparison: Comparison
    link: Link
    margin: Callable[[Any], Any] | None = None


def own_trees(model: Any) -> TreeSum | None:
    """Return the trees of a pyimp model. A subclass may predict differently, so inheriting does not count."""
    return model.tree_sum() if "tree_sum" in vars(type(model)) else None


def tree_evaluator(
    model: Any, table: Table, wanted: Collection[Output], n_predictions: int
) -> TreeEvaluator | None:
    """Return the evaluator of a known ensemble, if converting pays for this many predicted rows."""
    converted = _convert(model, table, n_predictions)
    if converted is None or converted.trees.nodes.feature.max(initial=0) >= table.n_columns:
        return None
    head = Head(converted.link, wanted, getattr(model, "class_order_", None))
    evaluator = TreeEvaluator(converted.trees, converted.comparison, head, table)
    if converted.margin is None:
        return evaluator
    first = slice(0, 1)
    offset = np.ravel(converted.margin(table.stack(first, 1, []))) - evaluator.walk(first, [])[0][0]
    return TreeEvaluator(
        dataclasses.replace(converted.trees, offset=offset), converted.comparison, head, table
    )


def _convert(model: Any, table: Table, n_predictions: int) -> Ensemble | None:
    kind = type(model)
    if trees := own_trees(model):
        return Ensemble(trees, Comparison(), trees.link)
    if kind in _SKLEARN:
        return _SKLEARN[kind](model, n_predictions)
    if _is_from(
        "xgboost", kind, ["XGBRegressor", "XGBClassifier", "XGBRFRegressor", "XGBRFClassifier", "Booster"]
    ):
        return _xgboost(model, n_predictions)
    if _is_from("lightgbm", kind, ["LGBMRegressor", "LGBMClassifier", "Booster"]):
        # LightGBM turns an array of integers into float32.
        is_rounded = isinstance(table.data, np.ndarray) and table.data.dtype.kind != "f"
        return _lightgbm(model, n_predictions, np.float32 if is_rounded else np.float64)
    return None


def _is_from(package: str, kind: type, names: Sequence[str]) -> bool:
    return any(kind is getattr(sys.modules.get(package), name, None) for name in names)


def _joined(sizes: Any, columns: Any, n_outputs: int, *arrays: np.ndarray) -> TreeSum:
    """Join feature, threshold, left, right and value of trees whose nodes each count from 0."""
    feature, threshold, left, right, value = arrays
    roots = np.cumsum([0, *sizes[:-1]])
    start, is_leaf = np.repeat(roots, sizes), left == LEAF
    feature, left, right = (np.where(is_leaf, LEAF, each) for each in (feature, left + start, right + start))
    value = np.where(is_leaf[:, None], value.reshape(len(left), -1), 0)
    return TreeSum(
        NodeTable(feature, threshold, left, right, value, roots), np.array(columns), np.zeros(n_outputs)
    )


def _cart(fitted: Sequence[Any], n_columns: int, scale: float) -> tuple[TreeSum, Comparison]:
    """Convert scikit-learn's trees, which add to `n_columns` outputs in turn."""
    trees = [each.tree_ for each in fitted]
    names = ["feature", "threshold", "children_left", "children_right", "value", "missing_go_to_left"]
    *arrays, value, missing_left = (np.concatenate([getattr(each, name) for each in trees]) for name in names)
    sizes, columns = [each.node_count for each in trees], np.arange(len(trees)) % n_columns
    joined = _joined(sizes, columns, n_columns * value[0].size, *arrays, value * scale)
    return joined, Comparison(np.float32, missing_left.astype(bool))


def _forest(model: Any, n_predictions: int) -> Ensemble | None:
    fitted = getattr(model, "estimators_", [model])
    if n_predictions < fitted[0].tree_.node_count:
        return None
    return Ensemble(*_cart(fitted, 1, 1 / len(fitted)), "identity")


def _link_and_margin(model: Any, n_outputs: int) -> tuple[Link, Callable[[Any], Any]]:
    if hasattr(model, "classes_"):
        return "logistic" if n_outputs == 1 else "softmax", model.decision_function
    if model.loss in ("poisson", "gamma"):
        return "exp", lambda data: np.log(model.predict(data))
    return "identity", model.predict


def _boosting(model: Any, n_predictions: int) -> Ensemble | None:
    if model.init not in (None, "zero") or n_predictions < model.estimators_[0, 0].tree_.node_count:
        return None
    n_outputs = model.estimators_.shape[1]
    converted = _cart(model.estimators_.ravel(), n_outputs, model.learning_rate)
    return Ensemble(*converted, *_link_and_margin(model, n_outputs))


def _histogram_boosting(model: Any, n_predictions: int) -> Ensemble | None:
    # These trees have no public view. If their layout changes, the plain path takes over: here, or when
    # the evaluator is compared with the model's own predictions.
    try:
        trees = [each.nodes for iteration in model._predictors for each in iteration]
        if model.is_categorical_ is not None or n_predictions < len(trees[0]):
            return None
        nodes, n_outputs = np.concatenate(trees, dtype=trees[0].dtype), model.n_trees_per_iteration_
        left = np.where(nodes["is_leaf"], LEAF, nodes["left"].astype(np.int64))
        arrays = nodes["feature_idx"], nodes["num_threshold"], left, nodes["right"], nodes["value"]
        joined = _joined([len(each) for each in trees], np.arange(len(trees)) % n_outputs, n_outputs, *arrays)
        comparison = Comparison(np.float64, nodes["missing_go_to_left"].astype(bool))
    except (AttributeError, IndexError, TypeError, ValueError):
        return None
    return Ensemble(joined, comparison, *_link_and_margin(model, n_outputs))


_SKLEARN: dict[type, Callable[[Any, int], Ensemble | None]] = {
    **dict.fromkeys([tree.DecisionTreeClassifier, tree.DecisionTreeRegressor], _forest),
    **dict.fromkeys([tree.ExtraTreeClassifier, tree.ExtraTreeRegressor], _forest),
    **dict.fromkeys([ensemble.RandomForestClassifier, ensemble.RandomForestRegressor], _forest),
    **dict.fromkeys([ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor], _forest),
    **dict.fromkeys([ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor], _boosting),
    ensemble.HistGradientBoostingClassifier: _histogram_boosting,
    ensemble.HistGradientBoostingRegressor: _histogram_boosting,
}


def _xgboost(model: Any, n_predictions: int) -> Ensemble | None:
    is_native = not hasattr(model, "get_booster")
    n_nodes = 2 ** (1 + min(getattr(model, "max_depth", None) or 6, 10))
    if n_predictions < _ROWS_PER_DUMPED_NODE * n_nodes or not np.isnan(getattr(model, "missing", np.nan)):
        return None
    booster = model if is_native else model.get_booster()
    learner = json.loads(booster.save_raw("json"))["learner"]
    link = _XGBOOST_LINKS.get(learner["objective"]["name"])
    if link is None or learner["gradient_booster"]["name"] != "gbtree":
        return None
    dump = learner["gradient_booster"]["model"]
    # After early stopping the estimators predict with the best round, but a booster with all rounds.
    rounds = 0 if is_native else getattr(model, "best_iteration", -1) + 1
    trees = dump["trees"][: dump["iteration_indptr"][rounds or -1]]
    is_plain = all(
        int(each["tree_param"]["size_leaf_vector"]) <= 1 and not any(each["split_type"]) for each in trees
    )
    if not trees or not is_plain or "weight_drop" in learner["gradient_booster"] | dump:
        return None
    feature, condition, left, right, missing_left = (
        np.array([value for each in trees for value in each[name]])
        for name in ["split_indices", "split_conditions", "left_children", "right_children", "default_left"]
    )
    condition = condition.astype(np.float32)  # A cut's threshold, or a leaf's value.
    below = np.nextafter(condition, -np.inf)  # XGBoost goes left when strictly below.
    sizes, columns = [len(each["left_children"]) for each in trees], dump["tree_info"][: len(trees)]
    return Ensemble(
        _joined(sizes, columns, max(columns) + 1, feature, below, left, right, condition),
        Comparison(np.float32, missing_left.astype(bool)),
        link,
        lambda data: booster.inplace_predict(data, iteration_range=(0, rounds), predict_type="margin"),
    )


def _lightgbm(model: Any, n_predictions: int, precision: type) -> Ensemble | None:
    booster = getattr(model, "booster_", model)
    n_nodes = 2 * (booster.params.get("num_leaves") or 31)
    if n_predictions < _ROWS_PER_DUMPED_NODE * n_nodes or booster.params.get("pred_early_stop"):
        return None
    text = booster.model_to_string().partition("\nend of trees")[0]  # Up to the best iteration.

    def field(name: str, dtype: type = np.int64) -> np.ndarray:
        return np.array(" ".join(re.findall(f"\n{name}=(.*)", text)).split(), dtype=dtype)

    link = _LIGHTGBM_LINKS.get(" ".join(field("objective", str)).partition(" num_class")[0])
    # The bits of a decision: 1 categorical, 2 missing goes left, 4 zero is missing, 8 NaN is missing.
    decision, n_leaves = field("decision_type"), field("num_leaves")
    if link is None or np.any(decision & 5) or field("is_linear").any():
        return None
    # A tree lists its cuts, then its leaves; the child ~k is leaf k.
    sizes, n_cuts = 2 * n_leaves - 1, n_leaves - 1
    is_cut = np.arange(sizes.sum()) < np.repeat(sizes.cumsum() - n_leaves, sizes)
    feature, left, right = np.full((3, len(is_cut)), LEAF)
    threshold, value = np.zeros((2, len(is_cut)))
    for children, child in [(left, field("left_child")), (right, field("right_child"))]:
        children[is_cut] = np.where(child < 0, np.repeat(n_cuts, n_cuts) + ~child, child)
    feature[is_cut], threshold[is_cut] = field("split_feature"), field("threshold", float)
    n_outputs = int(field("num_tree_per_iteration")[0])
    value[~is_cut] = field("leaf_value", float) * (
        n_outputs / len(sizes) if "\naverage_output\n" in text else 1
    )
    missing_left = threshold >= 0  # NaN counts as 0 at a cut that never met any.
    missing_left[is_cut] = np.where(decision & 8, decision & 2, missing_left[is_cut])
    joined = _joined(
        sizes, np.arange(len(sizes)) % n_outputs, n_outputs, feature, threshold, left, right, value
    )
    return Ensemble(joined, Comparison(precision, missing_left), link)
