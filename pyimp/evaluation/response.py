"""Responses, weights, priors and costs, checked and put in the model's terms."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pyimp._input.classes import per_class
from pyimp._input.options import check_choice
from pyimp._input.responses import numeric_responses, read_responses
from pyimp._runtime.wording import position, term
from pyimp.evaluation.models.model import Model, Task, Training, class_codes, response_codes


@dataclass(frozen=True, eq=False)
class Truth:
    """What predictions are judged against.

    Attributes
    ----------
    y : ndarray
        Class codes of shape (n_rows,). Or, with a column for each: responses, the codes of several labels,
        or the time and the event.
    weights : ndarray of shape (n_rows,)
        They add up to 1.
    classes : ndarray of shape (n_classes,) or None
    cost : ndarray of shape (n_classes, n_classes) or None
        The cost of answering the column's class when the truth is the row's; None for 1 - identity.
    held : ndarray or None
        The responses as the user holds them, where `y` and `classes` cannot tell.
    known : bool ndarray of shape (n_rows,) or None
        Given if some rows are there only for the model to see. They have no weight, and another row's `y`.
    folds : int ndarray of shape (n_rows,) or None
        Which of several fitted models predicts each row.
    expected : ndarray of shape (n_rows, n_columns) or None
        Given if `y` is only a draw: its mean, or the probability of each class.
    """

    task: Task
    y: np.ndarray
    weights: np.ndarray
    classes: np.ndarray | None = None
    cost: np.ndarray | None = None
    held: np.ndarray | None = None
    known: np.ndarray | None = None
    folds: np.ndarray | None = None
    expected: np.ndarray | None = None

    @property
    def n_classes(self) -> int:
        """The number of classes; any other task counts as one."""
        return 1 if self.classes is None else len(self.classes)

    @property
    def costs(self) -> np.ndarray:
        return 1 - np.eye(self.n_classes) if self.cost is None else self.cost

    @property
    def given(self) -> np.ndarray:
        """A copy of the responses as the user holds them."""
        if self.held is not None:
            return self.held.copy()
        return squeezed(self.y) if self.classes is None else self.classes[self.y]

    def take(self, rows: np.ndarray) -> Self:
        """Return the truth of some rows, with weights that add up to 1 again."""
        held, known, folds = (
            None if each is None else each[rows] for each in (self.held, self.known, self.folds)
        )
        weights = self.weights[rows] / self.weights[rows].sum()
        return dataclasses.replace(self, y=self.y[rows], weights=weights, held=held, known=known, folds=folds)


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


def has_fields(y: Any) -> bool:
    """Say whether `y` is a record array, as scikit-survival holds events and times."""
    return isinstance(y, np.ndarray) and y.dtype.names is not None


def response_matrix(y: Any, name: str) -> np.ndarray:
    """Return labels or numbers in any container as a matrix with a row for each sample."""
    if isinstance(y, list | tuple) and any(isinstance(each, tuple) for each in y):
        y = [list(each) for each in y]
    y = pd.DataFrame(y) if has_fields(y) else y.toarray() if hasattr(y, "toarray") else y
    values = read_responses(y, name, allow_missing=True)
    if not values.size:
        raise ValueError(f"{name} must hold a response for each row; got {y!r:.80}.")
    return values.reshape(len(values), -1)


def check_weights(weights: Any) -> np.ndarray:
    """Return non-negative weights as floats, NaN where one is missing."""
    values = numeric_responses(weights, "sample_weight", allow_missing=True)[0]
    if values.size != len(values):
        raise ValueError(f"sample_weight must hold one number for each row; got the shape {values.shape}.")
    if np.any(values < 0):
        row = int(np.argmax(values < 0))
        raise ValueError(
            f"sample_weight is negative, {values.flat[row]:g}, in row {position(row)}. "
            "Weights must be at least 0."
        )
    return values.ravel()


def encoded(y: np.ndarray, model: Model, name: str) -> np.ndarray:
    """Return a `response_matrix` without gaps in the form of `Truth.y`."""
    if model.label_sets:
        return response_codes(y, model.label_sets, f"{name} holds")
    if model.classes is None:
        is_clean = y.dtype.kind == "f" and np.isfinite(y).all()
        numbers = y.astype(np.float64) if is_clean else numeric_responses(y, name)[0]
        return _times_and_events(numbers, name) if model.task == "survival" else numbers
    if y.shape[1] == 1:
        return class_codes(y[:, 0], model.classes, f"{name} holds")
    if y.shape[1] == len(model.classes) and np.isin(y, [0, 1]).all() and np.all(y.sum(axis=1) == 1):
        return y.astype(bool).argmax(axis=1)
    raise ValueError(
        f"{name} must hold a class label for each row, or mark one of the {len(model.classes)} classes by a "
        f"1 among zeros; got the shape {y.shape}."
    )


def _times_and_events(y: np.ndarray, name: str) -> np.ndarray:
    if y.shape[1] == 1 and y.min() < 0:  # Boosters mark a censored time by its sign.
        return np.hstack([np.abs(y), y > 0])
    is_flag = [np.isin(column, [0, 1]).all() for column in y.T]
    if y.shape[1] != 2 or not any(is_flag):
        raise ValueError(
            f"For a survival model {name} needs two columns: the time, and whether the event happened (1 or "
            f"{term('True')}) or not (0 or {term('False')}). Got {y.shape[1]} column(s), "
            f"starting with {y[0].tolist()}."
        )
    return y if is_flag[1] else y[:, ::-1]


def describe_response(
    model: Model, y: np.ndarray, weights: np.ndarray, training: Training | None, prior: Any, cost: Any
) -> Response:
    """Check complete responses against the model, and scale the weights: within classes, to the prior."""
    if not weights.any():
        raise ValueError("sample_weight is 0 for every row. Give some row a positive weight.")
    weights, codes = weights / weights.max(), encoded(y, model, "y")
    reference = codes if training is None else encoded(training.y, model, "y_train")
    origin = "the evaluated rows" if training is None else "the training rows"
    if model.classes is None:
        if prior is not None or cost is not None:
            raise ValueError(
                "prior and cost apply to a model that gives each row one class, which this one does not. "
                "Leave them out."
            )
        return Response(Truth(model.task, codes, weights / weights.sum()), reference, origin)
    totals = np.bincount(codes, weights, len(model.classes))
    if prior is not None:
        shares, origin = _check_prior(prior, model.classes, totals)
    elif model.prior is not None:
        shares, origin = np.asarray(model.prior, dtype=float), "the model"
    else:
        shares = totals if training is None else np.bincount(reference, training.weights, len(totals))
    shares = shares * (totals > 0)
    if not shares.any():
        raise ValueError(f"The prior from {origin} is 0 for every class in y. Pass another prior.")
    shares = shares / shares.sum()
    weights = weights * (shares / np.where(totals > 0, totals, 1))[codes]
    cost = None if cost is None else per_class(cost, model.classes, "cost", ndim=2)
    return Response(Truth("classes", codes, weights, model.classes, cost), reference, origin, shares)


def _check_prior(prior: Any, classes: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, str]:
    if isinstance(prior, str):
        if check_choice(prior, "prior, unless it holds numbers,", ["empirical", "uniform"]) == "empirical":
            return totals, "the evaluated rows"
        return np.ones(len(classes)), "the prior argument"
    shares = per_class(prior, classes, "prior")
    if np.any(shares < 0):
        raise ValueError(f"prior must not be negative; got {prior!r}.")
    return shares, "the prior argument"
