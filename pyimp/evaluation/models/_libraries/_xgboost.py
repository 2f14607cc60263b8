"""XGBoost's boosters and estimators."""

import functools
import itertools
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
    categorical_columns,
    category_coder,
    category_sets,
    is_exactly,
    joined_trees,
    tree_evaluator,
)
from pyimp.evaluation.models.evaluators import Link
from pyimp.evaluation.models.memory import fills_leaves
from pyimp.evaluation.models.model import Model, final_input, tuned
from pyimp.evaluation.models.rewalk import Arithmetic
from pyimp.trees.table import LEAF

_CLASSES = ["XGBRegressor", "XGBClassifier", "XGBRFRegressor", "XGBRFClassifier", "Booster"]
_TYPES = {b"d": ">f4", b"U": "u1", b"i": "i1", b"I": ">i2", b"l": ">i4", b"L": ">i8"}
_FIELDS = [
    *["left_children", "right_children", "split_indices", "split_conditions", "default_left"],
    *["split_type", "categories", "categories_sizes"],
]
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
    if is_exactly(source := tuned(model.source), "xgboost", _CLASSES) and not is_linear:
        model = model.but(insider=functools.partial(tree_evaluator, _convert, source))
        model = model.but(
            ignores=functools.partial(_ignores, final, learner) if model.source is final else None
        )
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
    return model.but(absent=np.nan, recognises=recognises, thread_safe=model.thread_safe and not is_linear)


def _ignores(final: Any, learner: dict[str, Any]) -> np.ndarray:
    """Mark the columns that no tree cuts, unless columns were drawn at random or cuts were pruned."""
    settings = json.dumps(learner["gradient_booster"])
    is_fixed = set(re.findall(r'"colsample_by\w+": "(.*?)"', settings)) == {"1"} and '"prune"' not in settings
    return (final.feature_importances_ == 0) & is_fixed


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
    # JSON is slow to write and to read, so it serves only for what the first round tells.
    learner = json.loads(booster[:1].save_raw("json"))["learner"]
    link, kind = _LINKS.get(learner["objective"]["name"]), learner["gradient_booster"]
    if link is None or kind["name"] != "gbtree" or "weight_drop" in kind | kind["model"]:
        return None
    first, dump = kind["model"], bytes(booster.save_raw("ubj"))
    categories = _categories(dump, table)
    if categories is None or int(first["trees"][0]["tree_param"]["size_leaf_vector"]) > 1:
        return None
    # After early stopping the estimators predict with the best round, but a booster with all rounds.
    rounds = 0 if is_native else getattr(model, "best_iteration", -1) + 1
    fields = [_arrays(dump, name)[: rounds * len(first["trees"]) or None] for name in _FIELDS]
    left, right, feature, condition, missing_left, is_set, codes, counts = map(np.concatenate, fields)
    sizes = list(map(len, fields[0]))
    is_set = (is_set > 0) & (left != LEAF)
    # XGBoost goes left when strictly below the `condition`, which in a leaf is its value, or not in a set.
    below, sides = np.nextafter(condition, -np.inf), np.where(is_set, [right, left], [left, right])
    widths = np.maximum.reduceat(codes, counts.cumsum() - counts) + 1
    members = np.zeros(widths.sum(), dtype=bool)
    members[np.repeat(widths.cumsum() - widths, counts) + codes] = True
    if len(widths) != is_set.sum():
        return None
    columns = np.resize(first["tree_info"], len(sizes))
    return Ensemble(
        joined_trees(
            sizes, columns, columns.max() + 1, feature, below, *sides, condition, missing_left ^ is_set
        ),
        Arithmetic(np.float32, sets=category_sets(is_set, widths, members)),
        link,
        lambda data: booster.inplace_predict(data, iteration_range=(0, rounds), predict_type="margin"),
        category_coder(categories),
    )


def _key(name: str) -> bytes:
    return b"L%b%b" % (len(name).to_bytes(8), name.encode())


def _arrays(dump: bytes, name: str) -> list[np.ndarray]:
    """Return the arrays of that name in binary JSON: a type, a length in 8 bytes, and the numbers."""
    parts = dump.split(_key(name) + b"[$")[1:]
    return [np.frombuffer(each, _TYPES[each[:1]], int.from_bytes(each[3:11]), 11) for each in parts]


def _categories(dump: bytes, table: Table) -> dict[int, Any] | None:
    """Return the categories that it numbers each categorical column by; None if the table has others."""
    # A column's entry has its values as text, cut at some offsets, or as integers.
    stored = re.split(
        b"{(?=%b|%b)" % (_key("offsets"), _key("type")), dump.partition(_key("feature_segments"))[0]
    )[1:]
    categories = {}
    for column in categorical_columns(table):
        categories[column] = own = table.data.iloc[:, column].cat.categories
        if stored:  # Else it takes the frame's own codes.
            [values], ends = _arrays(stored[column], "values"), _arrays(stored[column], "offsets")
            known = values.tolist()
            if ends:
                known = [
                    values[a:b].tobytes().decode(errors="replace") for a, b in itertools.pairwise(ends[0])
                ]
            if not own.isin(known).all() or len(set(known)) < len(known):
                return None
            categories[column] = known
    return categories
