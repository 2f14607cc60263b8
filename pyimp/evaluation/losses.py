"""Losses: MATLAB's ten, scikit-learn's scorers, and the user's own."""

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.svm import SVR, LinearSVR

from pyimp._input.labels import check_unique
from pyimp._input.options import check_choice
from pyimp.evaluation.models.evaluators import Output, first_largest
from pyimp.evaluation.models.model import Model, Task, last_step
from pyimp.evaluation.ranks import by_fold
from pyimp.evaluation.response import Truth, squeezed
from pyimp.evaluation.scorers import call_on_folds, replayed_scorer


@dataclass(frozen=True)
class CustomLoss:
    """A function of the user's as a loss. Its `form` says how it is called, and is never guessed.

    Parameters
    ----------
    function : callable
        Returns one number.
    form : {"classification", "regression", "scorer"}
        - "classification": ``function(C, S, W, cost)``, as in MATLAB. C marks each row's true class and S
          holds the probabilities (or scores), both of shape (n_rows, n_classes).
        - "regression": ``function(y, predicted, W)``, as in MATLAB.
        - "scorer": ``function(model, X, y)``, as in scikit-learn, where larger is better. It is also given
          ``sample_weight`` if the weights differ.

        The weights W add up to 1.

    Examples
    --------
    >>> CustomLoss(lambda y, predicted, W: W @ abs(y - predicted), "regression").form
    'regression'
    """

    function: Callable[..., float]
    form: Literal["classification", "regression", "scorer"]

    def __post_init__(self) -> None:
        check_choice(self.form, "form", ["classification", "regression", "scorer"])
        if not callable(self.function):
            raise ValueError(f"function must be callable; got {self.function!r}.")


@dataclass(frozen=True, eq=False)
class RowLoss:
    """A weighted mean of ``function(predicted, y)`` over rows. A score is a loss times its `sign` of -1."""

    output: Output
    function: Callable[[np.ndarray, np.ndarray], np.ndarray]
    sign: int = 1
    is_quadratic: bool = False


@dataclass(frozen=True, eq=False)
class SampleLoss:
    """``sign * function(predicted, truth)`` of all rows at once; without an `output`, of the data itself.

    If it `is_table`, the function takes several shuffles, and returns a row of measures for each. If it
    `pools`, it does not grow with the number of rows, so that shuffles can be resampled in one call.
    """

    output: Output | None
    function: Callable[[Any, Truth], Any]
    sign: int = 1
    is_table: bool = False
    pools: bool = False


@dataclass(frozen=True, eq=False)
class RankLoss:
    """Minus a score of pairs of rows. ``function(predicted, truth)`` adds each row's influence to it."""

    output: Output
    function: Callable[[np.ndarray, Truth], np.ndarray]
    sign: int = -1


Loss = RowLoss | RankLoss | SampleLoss
DEFAULT_LOSS = {
    "numbers": "mse",
    "classes": "classifcost",
    "labels": "classiferror",
    "survival": "concordance",
}

_OF_MARGIN: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "binodeviance": lambda margin: np.logaddexp(0, -2 * margin),
    "exponential": lambda margin: np.exp(-margin),
    "hinge": lambda margin: np.maximum(0, 1 - margin),
    "logit": lambda margin: np.logaddexp(0, -margin),
    "quadratic": lambda margin: (1 - margin) ** 2,
}
_CLASSIFYING = [
    "classifcost",
    "classiferror",
    "mincost",
    *_OF_MARGIN,
    "accuracy",
    "neg_log_loss",
    "neg_brier_score",
]
_REGRESSING = ["mse", "epsiloninsensitive", "neg_mean_squared_error", "neg_mean_absolute_error", "r2"]
_NAMES = [*_CLASSIFYING, *_REGRESSING, "concordance"]
# The rest of scikit-learn's scorers are for classes.
_OF_NUMBERS = re.compile(r"neg_(mean|median|root|max)_|max_error|explained_variance|d2_absolute")
_NEEDS = {
    "risk": "risks from a survival model",
    "label": "class labels",
    "probability": "class probabilities (predict_proba)",
    "score": "class probabilities or scores (predict_proba or decision_function)",
    "value": "numeric predictions from a regression model",
}


def named_losses(loss: Any) -> dict[str, Any]:
    """Return one loss, a list or a mapping of them as a mapping; None gives an empty one."""
    if loss is None:
        return {}
    losses = list(loss.values() if isinstance(loss, Mapping) else np.atleast_1d(np.array(loss, dtype=object)))
    if not losses:
        raise ValueError("loss is empty. Name at least one, or leave it out.")
    for each in losses:
        if isinstance(each, str) and each not in (*_NAMES, *get_scorer_names()):
            raise ValueError(
                f"loss {each!r} is unknown. Use one of {_CLASSIFYING[:8] + _REGRESSING[:2]}, 'concordance', "
                "or one of sklearn.metrics.get_scorer_names()."
            )
        if not isinstance(each, str | CustomLoss | type(get_scorer("r2"))):
            raise ValueError(
                f"loss must be a name, a scorer from make_scorer, or a CustomLoss; got {each!r}. Say how a "
                'function is called: CustomLoss(function, "classification"), "regression" or "scorer".'
            )
    names = [str(name) for name in loss] if isinstance(loss, Mapping) else [_name(each) for each in losses]
    check_unique(names, "The losses' names (a mapping gives them others)")
    return dict(zip(names, losses, strict=True))


def _name(loss: Any) -> str:
    return getattr(loss.function, "__name__", "custom") if isinstance(loss, CustomLoss) else str(loss)


def demanded_task(losses: Mapping[str, Any]) -> Task | None:
    """Return the task that the losses are for, if they tell."""
    for each in losses.values():
        kind = each.form if isinstance(each, CustomLoss) else each
        if isinstance(kind, str) and kind != "scorer":
            is_number = kind in ("regression", *_REGRESSING) or _OF_NUMBERS.match(kind)
            return "numbers" if is_number else "survival" if kind == "concordance" else "classes"
    return None


def build_loss(name: str, loss: Any, model: Model, truth: Truth) -> Loss:
    """Bind a checked loss to the model's outputs, or refuse one that the model cannot serve."""
    scores: Output = "probability" if "probability" in model.outputs else "score"
    built: Loss
    if isinstance(loss, CustomLoss):
        built = _custom(loss, model, scores)
    elif loss in _REGRESSING:
        built = _regression_loss(loss, model, truth)
    elif loss == "concordance":
        built = RankLoss("risk", _discordance)
    elif truth.task == "labels" and loss in _CLASSIFYING:
        built = _labelling_loss(loss)
    elif truth.task == "classes" and (loss == "roc_auc_ovr" or (loss == "roc_auc" and truth.n_classes == 2)):
        # As in scikit-learn, scores come first: probabilities near 0 and 1 tie by rounding.
        built = RankLoss(
            "score" if loss == "roc_auc" and "score" in model.outputs else "probability", _minus_auc
        )
    elif loss in _CLASSIFYING:
        built = _classification_loss(loss, scores, truth)
    else:
        built = SampleLoss(*replayed_scorer(name, get_scorer(loss), model, truth), -1, pools=True)
    if built.output and built.output not in model.outputs:
        raise ValueError(f"The loss {name!r} needs {_NEEDS[built.output]}, which this model does not give.")
    return built


def _of_true_class(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    return scores[..., np.arange(len(y)), y]


def _classification_loss(name: str, scores: Output, truth: Truth) -> RowLoss:
    cost = truth.costs
    if name in _OF_MARGIN:
        return RowLoss(scores, lambda S, y: _OF_MARGIN[name](_of_true_class(S, y)))
    if name == "mincost":
        return RowLoss("probability", lambda S, y: cost.take(y * len(cost) + first_largest(S @ -cost)))
    if name == "classifcost" and truth.cost is not None:
        return RowLoss("label", lambda label, y: cost.take(y * len(cost) + label))
    if name == "accuracy":
        return RowLoss("label", lambda label, y: -1.0 * (label == y), -1)
    if name == "neg_log_loss":
        tiny = np.finfo(float).eps
        return RowLoss("probability", lambda S, y: -np.log(_of_true_class(S, y).clip(tiny, 1 - tiny)), -1)
    if name == "neg_brier_score":
        identity, half = np.eye(len(cost)), 0.5 if len(cost) == 2 else 1
        return RowLoss("probability", lambda S, y: half * np.square(S - identity[y]).sum(axis=-1), -1)
    return RowLoss("label", np.not_equal)


def _labelling_loss(name: str) -> RowLoss:
    """Return a loss averaged over several labels. Accuracy alone needs all of them to be right."""
    if name == "accuracy":
        return RowLoss("label", lambda label, y: -1.0 * (label == y).all(axis=-1), -1)
    if name == "neg_log_loss":
        tiny = np.finfo(float).eps
        return RowLoss("probability", lambda S, y: -np.log(abs(1 - y - S).clip(tiny)).mean(axis=-1), -1)
    if name == "neg_brier_score":
        return RowLoss("probability", lambda S, y: np.square(S - y).mean(axis=-1), -1)
    if name not in ("classiferror", "classifcost"):
        raise ValueError(
            f"The loss {name!r} needs one class for each row. For several labels, use 'classiferror'."
        )
    return RowLoss("label", lambda label, y: (label != y).mean(axis=-1))


def _discordance(risk: np.ndarray, truth: Truth) -> np.ndarray:
    if risk.shape[-1] != 1:
        raise ValueError(f"The concordance needs one risk for each row; the model gives {risk.shape[-1]}.")
    return -by_fold(risk[..., 0], truth.y[:, 0], truth.y[:, 1] > 0, truth.weights, truth.folds)


def _minus_auc(scores: np.ndarray, truth: Truth) -> np.ndarray:
    """Average the AUC of each class against the rest. With two classes, both are the same."""
    codes, at_once = range(truth.n_classes == 2, truth.n_classes), np.zeros(len(truth.y))
    return -np.mean(
        [by_fold(scores[..., k], at_once, truth.y == k, truth.weights, truth.folds) for k in codes], axis=0
    )


def _over_responses(losses: np.ndarray) -> np.ndarray:
    return losses[..., 0] if losses.shape[-1] == 1 else losses.mean(axis=-1)


def _squared(errors: np.ndarray) -> np.ndarray:
    return np.square(errors, out=errors)


def _regression_loss(name: str, model: Model, truth: Truth) -> RowLoss:
    if name == "epsiloninsensitive":
        final = last_step(model.source)
        if not isinstance(final, SVR | LinearSVR) and getattr(final, "loss", None) != "epsilon_insensitive":
            raise ValueError(
                "The loss 'epsiloninsensitive' takes its epsilon from a support vector regression, which "
                "this model is not. Use a CustomLoss."
            )
        return RowLoss("value", lambda f, y: _over_responses(np.maximum(0, np.abs(f - y) - final.epsilon)))
    if name == "neg_mean_absolute_error":
        return RowLoss("value", lambda f, y: _over_responses(np.abs(f - y)), -1)
    if name == "r2" and truth.classes is None:
        if not np.ptp(truth.y[truth.weights > 0], axis=0).all():
            raise ValueError("The score 'r2' is undefined, since y is constant. Use 'mse'.")
        variance = truth.weights @ (truth.y - truth.weights @ truth.y) ** 2
        return RowLoss("value", lambda f, y: _over_responses((f - y) ** 2 / variance) - 1, -1, True)
    return RowLoss("value", lambda f, y: _over_responses(_squared(f - y)), 1 if name == "mse" else -1, True)


def _custom(loss: CustomLoss, model: Model, scores: Output) -> SampleLoss:
    def classification(S: np.ndarray, truth: Truth) -> float:
        is_true = truth.y[:, None] == np.arange(S.shape[1])
        return loss.function(is_true, S.copy(), truth.weights.copy(), truth.costs.copy())

    if loss.form == "classification":
        return SampleLoss(scores, classification)
    if loss.form == "regression":
        return SampleLoss(
            "risk" if model.task == "survival" else "value",
            lambda f, truth: loss.function(truth.given, squeezed(f), truth.weights.copy()),
        )
    return SampleLoss(
        None,
        functools.partial(call_on_folds, model.guarded(loss.function), model.peers or [model.source]),
        -1,
    )
