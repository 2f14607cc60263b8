"""scikit-learn's scorers, made to judge predictions that are already at hand."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import _safe_indexing  # Public, despite its name.
from sklearn.utils.metaestimators import available_if

from pyimp.evaluation.models.evaluators import Output, Outputs
from pyimp.evaluation.models.model import Model
from pyimp.evaluation.response import Truth, squeezed


def call_scorer(scorer: Callable[..., float], estimator: Any, X: Any, truth: Truth) -> float:
    """Call a scorer, passing weights only if they differ, since not every scorer takes them."""
    weights = truth.weights * len(truth.weights)
    is_uniform = np.allclose(weights, 1, rtol=1e-12, atol=0)
    return scorer(estimator, X, truth.given, **({} if is_uniform else {"sample_weight": weights}))


def call_on_folds(scorer: Callable[..., float], estimators: Sequence[Any], X: Any, truth: Truth) -> float:
    """Call a scorer with each fold's model on that fold's rows, and return the weighted mean."""
    if truth.folds is None:
        return call_scorer(scorer, estimators[0], X, truth)
    parts = {fold: np.flatnonzero(truth.folds == fold) for fold in np.unique(truth.folds[truth.weights > 0])}
    return sum(
        truth.weights[rows].sum()
        * call_scorer(scorer, estimators[fold], _safe_indexing(X, rows), truth.take(rows))
        for fold, rows in parts.items()
    )


class _Asked(Exception):
    """A scorer called for an output that was not recorded."""


def _recorded(name: Output, outputs: Outputs) -> np.ndarray:
    if name not in outputs:
        raise _Asked(name)
    return outputs[name]


class _RegressorReplay(RegressorMixin, BaseEstimator):
    """Stands in for the model before a scorer: its "X" is a dict of the outputs already predicted."""

    def __init__(self, output: Output) -> None:
        self.output = output

    def predict(self, outputs: Outputs) -> np.ndarray:
        return squeezed(_recorded(self.output, outputs))


class _ClassifierReplay(ClassifierMixin, BaseEstimator):
    """The same for a classifier. Scorers assume that the classes are sorted, which a model's need not be."""

    def __init__(self, classes: np.ndarray, served: set[Output]) -> None:
        self.classes, self.served, self.order = classes, served, np.argsort(classes)
        self.classes_ = classes[self.order]

    def predict(self, outputs: Outputs) -> np.ndarray:
        return self.classes[_recorded("label", outputs)]

    @available_if(lambda self: "probability" in self.served)
    def predict_proba(self, outputs: Outputs) -> np.ndarray:
        return _recorded("probability", outputs)[:, self.order]

    @available_if(lambda self: "score" in self.served)
    def decision_function(self, outputs: Outputs) -> np.ndarray:
        return _recorded("score", outputs)[:, self.order[1] if len(self.order) == 2 else self.order]


class _LabellerReplay(ClassifierMixin, BaseEstimator):
    """The same for a classifier of several labels."""

    def __init__(self, label_sets: list[np.ndarray], served: set[Output]) -> None:
        self.label_sets, self.served, self.classes_ = label_sets, served, label_sets

    def predict(self, outputs: Outputs) -> np.ndarray:
        codes = _recorded("label", outputs).T
        return np.column_stack([classes[own] for classes, own in zip(self.label_sets, codes, strict=True)])

    @available_if(lambda self: "probability" in self.served)
    def predict_proba(self, outputs: Outputs) -> list[np.ndarray]:
        return [np.column_stack([1 - each, each]) for each in _recorded("probability", outputs).T]

    @available_if(lambda self: "score" in self.served)
    def decision_function(self, outputs: Outputs) -> np.ndarray:
        return _recorded("score", outputs)


def replayed_scorer(
    name: str, scorer: Callable[..., float], model: Model, truth: Truth
) -> tuple[Output, Callable[[np.ndarray, Truth], float]]:
    """Return the output that a scorer asks for in a dry run, and the score as a function of that output."""
    replay = _RegressorReplay("risk" if model.task == "survival" else "value")
    if model.classes is not None:
        replay = _ClassifierReplay(model.classes, model.outputs)
    elif model.label_sets:
        replay = _LabellerReplay(model.label_sets, model.outputs)
    try:
        scorer(replay, {}, truth.given)
    except _Asked as asked:
        [output] = asked.args
    except (AttributeError, ValueError) as error:
        raise ValueError(
            f"The scorer {name!r} needs class probabilities or scores, which this model does not give."
        ) from error

    def score(predicted: np.ndarray, truth: Truth) -> float:
        try:
            return call_scorer(scorer, replay, {output: predicted}, truth)
        except ValueError as error:
            raise ValueError(f"The scorer {name!r} cannot judge this model's {output}s: {error}") from error

    return output, score
