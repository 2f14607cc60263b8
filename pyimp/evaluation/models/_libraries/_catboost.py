"""CatBoost's models."""

import functools
from typing import Any

import numpy as np

from pyimp.evaluation.models._libraries._catboost_trees import convert
from pyimp.evaluation.models.data import Table
from pyimp.evaluation.models.ensembles import is_exactly
from pyimp.evaluation.models.evaluators import Link
from pyimp.evaluation.models.memory import MOST_TREES, fills_leaves
from pyimp.evaluation.models.model import Model, final_input, tuned

_CLASSES = ["CatBoostRegressor", "CatBoostClassifier", "CatBoost"]
_CLASSIFYING = ("Logloss", "CrossEntropy", "Focal", "MultiClass", "MultiClassOneVsAll")
_LABELLING = ("MultiLogloss", "MultiCrossEntropy")
_RANKING = ("Pair", "Yeti", "Query", "Lambda", "Stochastic", "Group")
_FEW_ROWS = 256


def _recognises(source: Any, final: Any, table: Table) -> bool:
    if len(final.get_leaf_values()) > final.get_tree_leaf_counts().sum():  # Several outputs: no weights then.
        return False
    count = min(MOST_TREES, final.tree_count_)
    if (data := final_input(source, table)) is None:
        return False
    ends = np.cumsum([0, *final.get_tree_leaf_counts()[:count].tolist()])
    weights = final.get_leaf_weights()[: ends[-1]]

    def leaves(rows: Any) -> np.ndarray:
        return final.calc_leaf_indexes(rows, ntree_end=count, thread_count=1).astype(np.int64)

    # CatBoost is slow to read a table. Among new rows, a few will often reach a leaf that was empty.
    if np.any(weights % 1) or not weights[ends[:-1] + leaves(getattr(data, "iloc", data)[:_FEW_ROWS])].all():
        return False
    return fills_leaves(zip(leaves(data).T, np.split(weights.astype(np.int64), ends[1:]), strict=False))


def _link(final: Any, objective: str) -> Link | None:
    if objective in ("Logloss", "CrossEntropy", "Focal"):
        return (
            "logistic"
            if float(final.get_metadata().get("binclass_probability_threshold", 0.5)) == 0.5
            else None
        )
    if objective in ("MultiClassOneVsAll", "RMSEWithUncertainty"):
        return None
    return (
        "softmax"
        if objective == "MultiClass"
        else "exp"
        if objective in ("Poisson", "Tweedie")
        else "identity"
    )


def describe(model: Model, final: Any) -> Model:
    """Amend a description by the loss function of `final`, the CatBoost model that ends the model."""
    if not final.is_fitted():
        raise ValueError(f"This {type(final).__name__} is not fitted. Call its fit() first.")
    objective = str(final.get_all_params().get("loss_function")).partition(":")[0]
    names, predict = final.feature_names_, model.source.predict
    if tuned(model.source) is final:  # It numbers the columns of an array.
        model = model.but(columns=None if names == [str(j) for j in range(len(names))] else names)

    model = model.but(recognises=functools.partial(_recognises, model.source, final))
    if is_exactly(tuned(model.source), "catboost", _CLASSES) and (link := _link(final, objective)):
        model = model.but(insider=functools.partial(convert, final, link))

    def asking(kind: str) -> Any:
        return functools.partial(predict, prediction_type=kind)

    if objective in _CLASSIFYING + _LABELLING:
        methods = {
            "label": asking("Class"),
            "probability": asking("Probability"),
            "score": asking("RawFormulaVal"),
        }
        classes = np.asarray(final.classes_) if len(final.classes_) else np.arange(2)
        if objective in _LABELLING:
            return model.but(methods=methods, classes=None, label_sets=[np.arange(2)] * len(classes))
        return model.but(methods=methods, classes=classes)
    if objective in ("Cox", "SurvivalAft"):
        sign = 1 if objective == "Cox" else -1
        return model.but(methods={"risk": lambda data: sign * predict(data)}, is_regressor=False)
    if objective.startswith(_RANKING):
        return model.but(is_regressor=False, doubt="ranks rows, by scores that are not in the units of y")
    value = {
        **dict.fromkeys(["Poisson", "Tweedie"], asking("Exponent")),
        "RMSEWithUncertainty": lambda data: predict(data)[:, 0],
    }.get(objective, predict)
    return model.but(methods={"value": value}, is_regressor=True)
