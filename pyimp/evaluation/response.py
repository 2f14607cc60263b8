"""Responses, weights, priors and costs, checked and put in the model's terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.options import check_choice
from pyimp._input.tables import check_matrix
from pyimp.evaluation.models.model import Model, class_codes


@dataclass(frozen=True, eq=False)
class Truth:
    """What predictions are judged against.

    Attributes
    ----------
    y : ndarray
        Class codes of shape (n_rows,), or responses of shape (n_rows, n_responses).
    weights : ndarray of shape (n_rows,)
        They add up to 1.
    classes : ndarray of shape (n_classes,) or None
    cost : ndarray of shape (n_classes, n_classes) or None
        The cost of answering the column's class when the truth is the row's; None for 1 - identity.
    """

    y: np.ndarray
    weights: np.ndarray
    classes: np.ndarray | None = None
    cost: np.ndarray | None = None

    @property
    def n_classes(self) -> int:
        """The number of classes; a regression counts as one."""
        return 1 if self.classes is None else len(self.classes)

    @property
    def costs(self) -> np.ndarray:
        return 1 - np.eye(self.n_classes) if self.cost is None else self.cost

    @property
    def given(self) -> np.ndarray:
        """The responses as the user holds them: labels, a vector or a matrix."""
        return squeezed(self.y) if self.classes is None else self.classes[self.y]


def squeezed(values: np.ndarray) -> np.ndarray:
    """Return a copy for the user's function to keep or change, as a vector if it has one column."""
    return (values[:, 0] if values.shape[1] == 1 else values).copy()


@dataclass(frozen=True, eq=False)
class Response:
    """The truth, and what was learnt of the response's distribution from `origin`.

    Attributes
    ----------
    reference : ndarray
        The training responses if they are known, else the evaluated ones, in the form of ``truth.y``.
    prior : ndarray of shape (n_classes,) or None
        As used: classes without evaluated rows have none.
    """

    truth: Truth
    reference: np.ndarray
    origin: str
    prior: np.ndarray | None = None


def response_matrix(y: Any, name: str) -> np.ndarray:
    """Return labels or numbers in any container as a matrix with a row for each sample."""
    if np.ma.isMaskedArray(y):
        y = y.tolist()  # Masked entries become None.
    # NumPy would turn the list [1, "a"] into text.
    values = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if values.ndim not in (1, 2) or not values.size:
        raise ValueError(
            f"{name} must hold a response for each row, or name a column of a frame; got {y!r:.80}."
        )
    return values.reshape(len(values), -1)


def check_weights(weights: Any) -> np.ndarray:
    """Return non-negative weights as floats, NaN where one is missing."""
    values = response_matrix(weights, "sample_weight")
    if values.shape[1] != 1:
        raise ValueError(f"sample_weight must hold one number for each row; got the shape {values.shape}.")
    values = _numbers(values, "sample_weight")[:, 0]
    if np.any(values < 0):
        row = int(np.argmax(values < 0))
        raise ValueError(
            f"sample_weight is negative, {values[row]:g}, in row {row}. Weights must be at least 0."
        )
    return values


def _numbers(values: np.ndarray, name: str) -> np.ndarray:
    return check_matrix(values if values.dtype.kind in "biuf" else pd.DataFrame(values), name, allow_nan=True)


def _encoded(y: np.ndarray, model: Model, name: str) -> np.ndarray:
    if model.classes is None:
        return _numbers(y, name)
    if y.shape[1] > 1:
        raise ValueError(f"{name} must hold one class label for each row; got the shape {y.shape}.")
    return class_codes(y[:, 0], model.classes, f"{name} holds")


def describe_response(
    model: Model, y: np.ndarray, weights: np.ndarray, y_train: np.ndarray | None, prior: Any, cost: Any
) -> Response:
    """Check complete responses against the model, and scale the weights: within classes, to the prior."""
    if not weights.any():
        raise ValueError("sample_weight is 0 for every row. Give some row a positive weight.")
    weights = weights / weights.max()
    encoded = _encoded(y, model, "y")
    reference = encoded if y_train is None else _encoded(y_train, model, "y_train")
    origin = "the evaluated rows" if y_train is None else "the training rows"
    if model.classes is None:
        if prior is not None or cost is not None:
            raise ValueError(
                "prior and cost apply to classifiers, and this model predicts numbers. Leave them out."
            )
        return Response(Truth(encoded, weights / weights.sum()), reference, origin)
    totals = np.bincount(encoded, weights, len(model.classes))
    if prior is not None:
        shares, origin = _check_prior(prior, model.classes, totals)
    elif model.prior is not None:
        shares, origin = np.asarray(model.prior, dtype=float), "the model"
    else:
        shares = totals if y_train is None else np.bincount(reference, minlength=len(totals))
    shares = shares * (totals > 0)
    if not shares.any():
        raise ValueError(f"The prior from {origin} is 0 for every class in y. Pass another prior.")
    shares = shares / shares.sum()
    weights = weights * (shares / np.where(totals > 0, totals, 1))[encoded]
    return Response(
        Truth(encoded, weights, model.classes, _check_cost(cost, model.classes)), reference, origin, shares
    )


def _by_class(values: Any, classes: np.ndarray, name: str, ndim: int) -> np.ndarray:
    """Return finite numbers in the order of the classes, matching any labels that they carry."""
    if isinstance(values, Mapping) and ndim == 1:
        values = pd.Series(values)
    array = np.asarray(values)
    if (
        array.shape != (len(classes),) * ndim
        or array.dtype.kind not in "biuf"
        or not np.isfinite(array).all()
    ):
        each = "class" if ndim == 1 else "true class (rows) and answer (columns)"
        raise ValueError(
            f"{name} must hold a finite number for each {each} of {classes.tolist()}; got {values!r}."
        )
    for axis, labels in enumerate(getattr(values, "axes", [])):
        codes = class_codes(labels.to_numpy(), classes, f"{name} has")
        if len(set(codes.tolist()) - {-1}) < len(classes):
            raise ValueError(f"{name} must name each of {classes.tolist()} once; got {labels.tolist()}.")
        array = array.take(np.argsort(codes), axis=axis)
    return array.astype(np.float64)


def _check_prior(prior: Any, classes: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, str]:
    if isinstance(prior, str):
        if check_choice(prior, "prior, unless it holds numbers,", ["empirical", "uniform"]) == "empirical":
            return totals, "the evaluated rows"
        return np.ones(len(classes)), "the prior argument"
    shares = _by_class(prior, classes, "prior", 1)
    if np.any(shares < 0):
        raise ValueError(f"prior must not be negative; got {prior!r}.")
    return shares, "the prior argument"


def _check_cost(cost: Any, classes: np.ndarray) -> np.ndarray | None:
    return None if cost is None else _by_class(cost, classes, "cost", 2)
