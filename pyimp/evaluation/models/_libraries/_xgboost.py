"""XGBoost's boosters and estimators."""

import functools
import json
import re
import sys
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from pyimp.evaluation.models.data import Table
from pyimp.evaluation.models.ensembles import (
    ROWS_PER_DUMPED_NODE,
    Ensemble,
    is_exactly,
    joined_trees,
    tree_evaluator,
)
from pyimp.evaluation.models.evaluators import Link
from pyimp.evaluation.models.memory import fills_leaves
from pyimp.evaluation.models.model import Model, final_input, tuned
from pyimp.evaluation.models.rewalk import Arithmetic

_CLASSES = ["XGBRegressor", "XGBClassifier", "XGBRFRegressor", "XGBRFClassifier", "Booster"]
_LINKS: dict[str, Link] = {
    **dict.fromkeys(["reg:squarederror", "reg:absoluteerror", "reg:pseudohubererror"], "identity"),
    **dict.fromkeys(["reg:quantileerror", "reg:squaredlogerror"], "identity"),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie"], "exp"),
    "binary:logistic": "logistic",
    "multi:softprob": "softmax",
}


def describe(model: Model, final: Any) -> Model:
    """Amend a description by the objective of `final`, the booster or estimator that ends the model."""
    booster = final.get_booster() if hasattr(final, "get_booster") else final
    learner = json.loads(booster.save_config())["learner"]
    objective, is_linear = learner["objective"]["name"], learner["gradient_booster"]["name"] == "gblinear"
    predict = model.source.predict
    if final is booster:
        predict = functools.partial(_predict, booster, is_linear)
        model = _native(model.but(columns=booster.feature_names, plain=predict), predict, learner)
    if is_exactly(source := tuned(model.source), "xgboost", _CLASSES):
        model = model.but(insider=functools.partial(tree_evaluator, _convert, source))
    if objective == "binary:logitraw":  # XGBoost passes these scores off as probabilities.
        raw = functools.partial(predict, output_margin=True)
        model = model.but(
            methods=model.methods | {"probability": lambda data: expit(raw(data)), "score": raw}
        )
    elif objective.startswith("survival:"):
        sign = 1 if objective == "survival:cox" else -1
        model = model.but(methods={"risk": lambda data: sign * predict(data)}, is_regressor=False)
    elif objective.startswith("rank:"):
        model = model.but(is_regressor=False, doubt="ranks rows, by scores that are not in the units of y")
    recognises = None if is_linear else functools.partial(_recognises, model.source, booster)
    return model.but(recognises=recognises, thread_safe=model.thread_safe and not is_linear)


def _recognises(source: Any, booster: Any, table: Table) -> bool:
    """Compare with the first round, whose trees count each row by the same second derivative of the loss."""
    if (data := final_input(source, table)) is None:
        return False
    first = booster[:1]
    matrix = sys.modules["xgboost"].DMatrix(data, enable_categorical=True, nthread=1)
    leaves = (
        first.predict(matrix, pred_leaf=True, validate_features=False)
        .reshape(table.n_rows, -1)
        .astype(np.int64)
    )
    trees = []
    for own, text in zip(leaves.T, first.get_dump(with_stats=True), strict=False):
        node, cover = np.array(re.findall(r"(\d+):leaf=.*cover=(\S+)", text), dtype=float).T
        counts = cover * table.n_rows / cover.sum() if np.any(cover % 1) else cover
        if not np.allclose(counts, counts.round(), rtol=1e-4, atol=0.01):
            return False
        trees.append((own, np.bincount(node.astype(np.int64), counts.round()).astype(np.int64)))
    return fills_leaves(trees)


def _predict(booster: Any, is_linear: bool, data: Any, output_margin: bool = False) -> np.ndarray:
    if is_linear:
        return booster.predict(sys.modules["xgboost"].DMatrix(data), output_margin=output_margin)
    return booster.inplace_predict(data, predict_type="margin" if output_margin else "value")


def _native(model: Model, predict: Any, learner: dict[str, Any]) -> Model:
    objective, sizes = learner["objective"]["name"], learner["learner_model_param"]
    if not objective.startswith(("binary:", "multi:")):
        return model.but(methods={"value": predict}, is_regressor=True)
    methods = {
        "binary:hinge": {"label": predict},
        "binary:logitraw": {"score": predict},
        "multi:softmax": {
            "label": predict,
            "probability": lambda data: softmax(predict(data, output_margin=True).astype(float), axis=1),
        },
    }.get(objective, {"probability": predict})
    classes, n_targets = np.arange(max(2, int(sizes["num_class"]))), int(sizes["num_target"])
    if n_targets > 1:
        return model.but(methods=methods, label_sets=[classes] * n_targets)
    return model.but(methods=methods, classes=classes)


def _convert(model: Any, table: Table, n_predictions: int) -> Ensemble | None:
    is_native = not hasattr(model, "get_booster")
    n_nodes = 2 ** (1 + min(getattr(model, "max_depth", None) or 6, 10))
    if n_predictions < ROWS_PER_DUMPED_NODE * n_nodes or not np.isnan(getattr(model, "missing", np.nan)):
        return None
    booster = model if is_native else model.get_booster()
    learner = json.loads(booster.save_raw("json"))["learner"]
    link = _LINKS.get(learner["objective"]["name"])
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
        joined_trees(sizes, columns, max(columns) + 1, feature, below, left, right, condition, missing_left),
        Arithmetic(np.float32),
        link,
        lambda data: booster.inplace_predict(data, iteration_range=(0, rounds), predict_type="margin"),
    )
