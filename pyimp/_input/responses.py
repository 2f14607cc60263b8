"""Responses, class labels and other values given for each row, from any container."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from pyimp._input.labels import check_spelling, is_categorical, keyed, match_rows
from pyimp._input.tables import (
    as_column,
    as_pandas,
    check_matrix,
    column_labels,
    default_names,
    select_columns,
)
from pyimp._runtime.wording import either, position, term


def read_responses(y: Any, name: str, *, allow_missing: bool = False) -> np.ndarray:
    """Return labels or numbers as a plain vector, or as a matrix if they came as a table.

    None, NaN, NaT, ``pandas.NA`` and masked entries are missing; ``pandas.isna`` finds them in the result.
    """
    given = keyed(y)
    if column_labels(given):
        given = as_pandas(given)
    elif np.ma.is_masked(given):
        given = np.where(given.mask, None, given.data.astype(object))
    elif isinstance(given, list | tuple):
        # NumPy would turn the list [1, "a"] into text, and a list of tuples into a matrix.
        is_nested = any(isinstance(each, list | np.ndarray) for each in given)
        given = np.array(given, dtype=object) if is_nested else pd.Series(given)
    elif hasattr(given, "null_count"):
        given = as_column(given)
    values = np.asarray(given)
    if values.ndim not in (1, 2):
        raise ValueError(f"{name} must hold one entry, or one row of them, for each sample; got {y!r:.80}.")
    if not allow_missing and (missing := pd.isna(values)).any():
        raise ValueError(
            f"{term(name)} is missing ({term('NaN')}) at position {position(np.argwhere(missing)[0, 0])}"
            f"{either(', counting from 0', '')}. Drop such samples."
        )
    return values


def label_vector(labels: Any, name: str, *, allow_missing: bool = False) -> np.ndarray:
    """Return labels of any type, in any one-dimensional container or single column, as a plain vector."""
    values = read_responses(labels, name, allow_missing=allow_missing)
    if values.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must hold one label for each sample; got the shape {values.shape}.")
    values = values.ravel()
    return pd.Series(values).infer_objects().to_numpy() if values.dtype == object else values


def encode_labels(labels: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct labels, and each sample's position among them. Misspellings are refused."""
    values = label_vector(labels, name)
    codes, classes = pd.factorize(values, sort=True)
    if not is_categorical(labels):
        check_spelling(classes, name)
    return classes.astype(values.dtype), codes.astype(np.int64)


def numeric_responses(y: Any, name: str, *, allow_missing: bool = False) -> tuple[np.ndarray, list[str]]:
    """Return numbers as a float vector or matrix, whichever they came as, and the names of the columns."""
    is_rows = isinstance(y, list | tuple) and all(isinstance(each, tuple) for each in y)
    values = read_responses([list(each) for each in y] if is_rows else y, name, allow_missing=True)
    if values.ndim == 1:
        labels = ["y" if getattr(y, "name", None) in (None, "") else y.name]
    else:
        labels = column_labels(y) or default_names(values.shape[1], "y")
    matrix = check_matrix(pd.DataFrame(values, columns=labels), name, allow_nan=allow_missing)
    return matrix.reshape(values.shape), [str(label) for label in labels]


def match_responses(table: Any, name: str, responses: list[str], *, by_name: bool) -> np.ndarray:
    """Return the numbers of `table` in the order of `responses`, NaN where missing."""
    labels = column_labels(table)
    if by_name and labels and len(labels) > 1:
        label_of = {str(label): label for label in labels}
        table = select_columns(table, [label_of.get(response, response) for response in responses], name)
    values, found = numeric_responses(table, name, allow_missing=True)
    if len(found) != len(responses):
        raise ValueError(
            f"{term(name)} has {len(found)} column(s); give one for each of the responses {responses}."
        )
    return values


def fit_labels(estimator: BaseEstimator, X: Any, y: Any) -> np.ndarray:
    """Check a classifier's training labels, record its `classes_`, and return their codes."""
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    y = match_rows(X=X, y=y)[1]
    if getattr(y, "ndim", 1) == 2:
        column_or_1d(y, warn=True)
    classes, codes = encode_labels(y, "y")
    if classes.dtype.kind in "fc":
        check_classification_targets(classes[codes])
    if len(classes) < 2:
        raise ValueError(f"y holds one class only, {classes.tolist()[0]!r}; at least two are needed.")
    estimator.classes_ = classes
    return codes


class ScoresByLabel:
    """Makes a classifier's `score` match its arguments by their labels. List it before `ClassifierMixin`."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of the rows, weighted if asked, whose class is predicted rightly."""
        _, y, sample_weight = match_rows(X=X, y=y, sample_weight=sample_weight)
        return super().score(X, read_responses(y, "y"), sample_weight)  # type: ignore[misc]
