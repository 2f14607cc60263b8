"""LightGBM's boosters and estimators."""

import collections
import functools
import re
from typing import Any

import numpy as np

from pyimp.evaluation.models.data import Table
from pyimp.evaluation.models.ensembles import (
    ROWS_PER_DUMPED_NODE,
    Ensemble,
    categorical_columns,
    category_coder,
    category_sets,
    is_exactly,
    joined_trees,
    tree_evaluator,
)
from pyimp.evaluation.models.evaluators import Link
from pyimp.evaluation.models.memory import MOST_TREES, fills_leaves
from pyimp.evaluation.models.model import Model, final_input, tuned
from pyimp.evaluation.models.rewalk import Arithmetic
from pyimp.trees.table import LEAF

_LINKS: dict[str, Link] = {
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "quantile", "mape"], "identity"),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "exp"),
    "binary sigmoid:1": "logistic",
    "multiclass": "softmax",
}
_DOUBTS = {
    **dict.fromkeys(["lambdarank", "rank_xendcg"], "ranks rows, by scores that are not in the units of y"),
    "cross_entropy_lambda": "predicts an intensity, which is not in the units of y",
    "custom": "has an objective of your own, so it predicts raw scores",
}


def describe(model: Model, final: Any) -> Model:
    """Amend a description by the objective of `final`, the booster or estimator that ends the model."""
    booster, source = getattr(final, "booster_", final), tuned(model.source)
    model = model.but(recognises=functools.partial(_recognises, model.source, booster))
    if source is final:
        names = booster.feature_name()  # It makes some up for the columns of an array.
        model = model.but(columns=None if names == [f"Column_{j}" for j in range(len(names))] else names)
    if is_exactly(source, "lightgbm", ["LGBMRegressor", "LGBMClassifier", "Booster"]):
        model = model.but(insider=functools.partial(tree_evaluator, _convert, source))
        model = model.but(ignores=functools.partial(_ignores, booster) if model.source is final else None)
    if final is not booster and not type(final).__name__.endswith("Ranker"):
        return model
    found = re.search(r"^objective=(\w+)", booster.model_to_string(num_iteration=1), re.MULTILINE)
    objective, predict = found[1] if found else "custom", model.methods["value"]
    if objective in ("binary", "multiclass", "multiclassova"):
        classes = np.arange(max(2, booster.num_model_per_iteration()))
        return model.but(methods={"probability": predict}, classes=classes, plain=predict)
    # Cross-entropy takes shares as well as classes, so y has to tell.
    is_regressor = objective not in (*_DOUBTS, "cross_entropy")
    return model.but(is_regressor=is_regressor, doubt=_DOUBTS.get(objective), plain=predict)


def _ignores(booster: Any) -> np.ndarray:
    """Mark the columns that no tree cuts, unless the columns' number steered any random draw."""
    text, settings = (
        booster.model_to_string(num_iteration=1),
        ["feature_fraction: 1", "feature_fraction_bynode: 1", "extra_trees: 0"],
    )
    return (booster.feature_importance(iteration=0) == 0) & all(f"[{each}]" in text for each in settings)


def _recognises(source: Any, booster: Any, table: Table) -> bool:
    if (data := final_input(source, table)) is None:
        return False
    counts = re.findall("\nleaf_count=(.+)", booster.model_to_string(num_iteration=MOST_TREES // 2))
    leaves = booster.predict(data, pred_leaf=True, num_iteration=MOST_TREES // 2).T
    return len(counts) == len(leaves) and fills_leaves(
        (own, np.array(each.split(), dtype=np.int64)) for own, each in zip(leaves, counts, strict=True)
    )


def _convert(model: Any, table: Table, n_predictions: int) -> Ensemble | None:
    booster = getattr(model, "booster_", model)
    n_nodes = 2 * (booster.params.get("num_leaves") or 31)
    if n_predictions < ROWS_PER_DUMPED_NODE * n_nodes or booster.params.get("pred_early_stop"):
        return None
    text = booster.model_to_string().partition("\nend of trees")[0]  # Up to the best iteration.

    lines = collections.defaultdict(list)
    for name, _, values in (line.partition("=") for line in text.split("\n")):
        lines[name].append(values)

    def field(name: str, dtype: type = np.int64) -> np.ndarray:
        return np.fromstring(" ".join(lines[name]).strip(), dtype, sep=" ")

    link = _LINKS.get(" ".join(lines["objective"]).partition(" num_class")[0])
    # The bits of a decision: 1 categorical, 2 missing goes left, 4 zero is missing, 8 NaN is missing.
    decision, n_leaves = field("decision_type"), field("num_leaves")
    columns, categories = categorical_columns(table), booster.pandas_categorical or []
    if (
        link is None
        or np.any(decision & 4)
        or field("is_linear").any()
        or len(columns) not in (0, len(categories))
    ):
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
    is_set = is_cut.copy()
    is_set[is_cut] = decision & 1
    missing_left[is_set] = False
    widths = np.diff(field("cat_boundaries"))  # Each tree's start again from 0.
    sets = category_sets(is_set, widths[widths > 0], field("cat_threshold"))
    joined = joined_trees(
        sizes,
        np.arange(len(sizes)) % n_outputs,
        n_outputs,
        feature,
        threshold,
        left,
        right,
        value,
        missing_left,
    )
    # LightGBM turns an array of integers into float32.
    is_rounded = isinstance(table.data, np.ndarray) and table.data.dtype.kind != "f"
    arithmetic = Arithmetic(np.float32 if is_rounded else np.float64, sets=sets)
    return Ensemble(
        joined, arithmetic, link, encode=category_coder(dict(zip(columns, categories, strict=False)))
    )
