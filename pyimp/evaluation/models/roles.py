"""What a model predicts where it does not say: read from the loss asked for, from y, and from its output."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata

from pyimp._input.responses import encode_labels, label_vector
from pyimp.evaluation.models.data import is_whole
from pyimp.evaluation.models.evaluators import Output
from pyimp.evaluation.models.model import Model, Task, class_codes

_MOST_INFERRED_CLASSES = 20
_SETTLE = 'Say which with loss=, such as "mse" or "classiferror", or list its classes in classes=.'


@dataclass(frozen=True, eq=False)
class Evidence:
    """What may tell a model's role.

    Attributes
    ----------
    y : ndarray of shape (n_known, n_responses)
        The evaluated responses, followed by any training responses.
    returns : function
        Given a method of the model, what it returns for the evaluated rows.
    classes : ndarray or None
        The user's.
    task : str or None
        What the losses or the type of y demand.
    has_loss : bool
        Whether the user chose a loss.
    """

    y: np.ndarray
    returns: Callable[[Callable[[Any], Any]], Any]
    classes: np.ndarray | None
    task: Task | None
    has_loss: bool


def settled(model: Model, evidence: Evidence) -> Model:
    """Return the model with its task and outputs known, or refuse where they cannot be."""
    if model.doubt and not evidence.has_loss and evidence.classes is None:
        raise ValueError(f"This model {model.doubt}. Choose what judges it with loss=.")
    task = "classes" if evidence.classes is not None else evidence.task
    if model.plain and evidence.classes is not None and model.classes is not None:
        return _renamed(model, evidence.classes)
    if model.plain and task not in (None, "classes" if model.task == "labels" else model.task):
        model = model.but(methods={"value": model.plain}, is_regressor=False, classes=None, label_sets=None)
    if model.is_regressor or model.task != "numbers":
        if evidence.classes is not None:
            raise ValueError(
                "classes is for plain functions; this model knows what it predicts. Leave it out."
            )
        # One-vs-rest and some other classifiers of several labels list these as if they were classes.
        if model.task == "classes" and evidence.y.shape[1] > 1 and "label" in model.methods:
            predicted = evidence.returns(model.methods["label"])
            if np.shape(predicted)[1:] == evidence.y.shape[1:]:
                return model.but(classes=None, prior=None, label_sets=[np.arange(2)] * evidence.y.shape[1])
        return model
    if task == "numbers":
        return model
    if task == "survival":
        return model.but(methods={"risk": model.methods["value"]}, doubt="may predict a time, not a risk")
    if evidence.y.shape[1] > 1:
        return _of_indicators(model, evidence, task == "classes")
    return _of_one_response(model, evidence, task == "classes")


def _renamed(model: Model, classes: np.ndarray) -> Model:
    """Give the user's labels to a model that knows its classes by number."""
    own = np.asarray(model.classes)
    if len(classes) != len(own):
        raise ValueError(
            f"classes must name the model's classes {own.tolist()}, in order; got {classes.tolist()}."
        )
    methods = dict(model.methods)
    if label := methods.get("label"):
        methods["label"] = lambda data: classes[class_codes(np.ravel(label(data)), own, "The model predicts")]
    return model.but(methods=methods, classes=classes)


def _are_shares(values: np.ndarray) -> bool:
    return values.min(initial=0) >= 0 and values.max(initial=0) <= 1


def _of_indicators(model: Model, evidence: Evidence, must_classify: bool) -> Model:
    """Read a function whose y has several columns: numbers, one class coded by 0 and 1, or several."""
    y, function = evidence.y, model.methods["value"]
    if not np.isin(y, [0, 1]).all():
        return model
    predicted = np.asarray(evidence.returns(function))
    is_one_hot = bool(np.all(y.sum(axis=1) == 1))
    if is_one_hot and predicted.size == len(predicted):  # It names the class.
        classes = np.arange(y.shape[1]) if evidence.classes is None else evidence.classes
        return model.but(methods={"label": function}, classes=classes)
    predicted = predicted[~pd.isna(predicted).any(axis=1)].astype(float)
    kind: Output = "label" if is_whole(predicted) else "probability"
    if not _are_shares(predicted):
        if not must_classify:
            raise ValueError(f"y holds only 0 and 1, but the model returns numbers or scores. {_SETTLE}")
        kind = "score"
    if is_one_hot and (kind == "score" or np.allclose(predicted.sum(axis=1), 1, atol=1e-4)):
        classes = np.arange(y.shape[1]) if evidence.classes is None else evidence.classes
        return model.but(methods={"score" if kind == "score" else "probability": function}, classes=classes)
    return model.but(methods={kind: function}, label_sets=[np.arange(2)] * y.shape[1])


def _of_one_response(model: Model, evidence: Evidence, must_classify: bool) -> Model:
    observed, classes = label_vector(pd.unique(evidence.y[:, 0]), "y"), evidence.classes
    must_classify |= observed.dtype.kind not in "iuf"
    if not must_classify and not is_whole(observed):
        return model
    observed, returned = encode_labels(observed, "y")[0], evidence.returns(model.methods["value"])
    predicted = np.asarray(returned)
    must_classify |= predicted.ndim == 2 and predicted.shape[1] > 1
    if predicted.ndim not in (1, 2) or (not must_classify and len(observed) > _MOST_INFERRED_CLASSES):
        return model
    predicted = predicted.reshape(len(predicted), -1)
    kind = _kind(predicted, observed if classes is None else classes, must_classify)
    if kind == "value":
        return model
    if classes is None and kind != "label":
        if set(observed.tolist()) <= set(getattr(returned, "columns", [])):
            classes = np.array(list(returned.columns))
        else:
            _check_order(
                predicted, class_codes(evidence.y[: len(predicted), 0], observed, "y holds"), observed
            )
    return model.but(methods={kind: model.methods["value"]}, classes=observed if classes is None else classes)


def _kind(predicted: np.ndarray, classes: np.ndarray, must_classify: bool) -> Output:
    if predicted.dtype.kind not in "iuf" and predicted.shape[1] == 1:
        return "label"
    values = predicted[~np.isnan(predicted).any(axis=1)]
    if values.shape[1] > 1:
        return (
            "probability"
            if _are_shares(values) and np.allclose(values.sum(axis=1), 1, atol=1e-4)
            else "score"
        )
    are_classes = np.isin(values, classes).all()
    is_pair = len(classes) == 2 and (must_classify or classes.tolist() == [0, 1]) and values.dtype.kind == "f"
    if is_pair and _are_shares(values) and (classes.tolist() == [0, 1] or not are_classes):
        return "probability"
    if are_classes or (must_classify and is_whole(values)):
        return "label"
    if must_classify:
        return "score"
    if len(classes) == 2 or (is_whole(values) and len(np.unique(values)) <= len(classes)):
        raise ValueError(
            f"y holds {classes.tolist()}, but the model returns values from {values.min():.3g} to "
            f"{values.max():.3g}, which may be numbers, scores or other labels. {_SETTLE}"
        )
    return "value"


def _check_order(scores: np.ndarray, y: np.ndarray, classes: np.ndarray) -> None:
    """Refuse unlabelled columns that fit the classes far better in another order than the sorted one."""
    known = ~np.isnan(scores).any(axis=1)
    scores, y = np.hstack([-scores, scores])[known] if scores.shape[1] == 1 else scores[known], y[known]
    if scores.shape[1] != len(classes) or len(y) < 2:
        return
    ranks = rankdata(scores, axis=0) - (len(y) + 1) / 2
    best = linear_sum_assignment(np.eye(len(classes))[y].T @ ranks, maximize=True)[1]
    gains = ranks[np.arange(len(y)), best[y]] - ranks[np.arange(len(y)), y]
    # The best of all orders gains something by chance, and more with more classes.
    if gains.sum() > (2 + np.sqrt(2 * len(classes))) * np.linalg.norm(gains):
        raise ValueError(
            f"The model's columns fit the classes in the order {classes[best.argsort()].tolist()}, not in "
            "the sorted one. State their order with classes=; a single column is the second class's."
        )
