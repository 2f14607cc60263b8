"""Users' tables and labels, checked and turned into the plain arrays that the algorithms take."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from pyimp._input.options import check_choice, check_number


def column_labels(table: Any) -> list[Any] | None:
    """Return the column labels of a pandas or polars frame, or None for anything else."""
    return list(table.columns) if hasattr(table, "columns") else None


def default_names(count: int, prefix: str = "x") -> list[str]:
    """Name unlabelled columns as scikit-learn does: x0, x1, and so on."""
    return [f"{prefix}{column}" for column in range(count)]


def _numeric_column(column: Any, name: str, label: Any) -> np.ndarray:
    values = column.to_numpy() if hasattr(column, "to_numpy") else column
    try:
        if values.dtype.kind in "cmM":
            raise ValueError(f"its type is {values.dtype}")
        return np.where(pd.isna(values), np.nan, values).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} column {label!r} is not numeric ({error}). Drop it, or encode it as numbers."
        ) from None


def _holds_text(table: Any) -> bool:
    cells = np.asarray(table, dtype=object) if isinstance(table, list) else table
    if not isinstance(cells, np.ndarray) or cells.ndim != 2 or cells.dtype.kind not in "OUS":
        return False
    return any(isinstance(cell, str | bytes) or cell is pd.NA for cell in cells.flat)


def check_matrix(table: Any, name: str, *, allow_nan: bool = False) -> np.ndarray:
    """Return a table of numbers as a writable C-ordered float64 matrix, the one type that kernels take.

    The result may be the caller's own array, so it must not be changed.
    """
    labels = column_labels(table)
    if labels is None and _holds_text(table):
        table, labels = pd.DataFrame(table), list(range(len(table[0])))
    if labels:
        check_unique(labels, f"The column names of {name}")
        table = np.column_stack([_numeric_column(table[label], name, label) for label in labels])
    elif np.ma.isMaskedArray(table):
        table = np.ma.filled(table.astype(np.float64), np.nan)
    is_plain = type(table) is np.ndarray and table.ndim == 2 and table.size and table.dtype == np.float64
    if not is_plain:
        table = check_array(table, dtype=np.float64, ensure_all_finite=False, input_name=name)
    bad = np.isinf(table) if allow_nan else ~np.isfinite(table)
    if bad.any():
        row, column = np.argwhere(bad)[0].tolist()
        raise ValueError(
            f"{name} column {labels[column] if labels else column!r} holds "
            f"{'NaN (a missing value)' if np.isnan(table[row, column]) else 'infinity'} "
            f"in row {row}, counting from 0. Drop such rows or fill them in."
        )
    return np.require(table, requirements=["C", "W", "E"])


def check_unique(labels: Sequence[Any], what: str) -> None:
    """Refuse labels that occur twice."""
    if len(set(labels)) < len(labels):
        index = pd.Index(labels)
        raise ValueError(f"{what} must be distinct; {index[index.duplicated()].tolist()[0]!r} is repeated.")


def select_columns(frame: Any, labels: Sequence[Any], name: str) -> Any:
    """Return the columns `labels` of a pandas or polars frame, in that order."""
    present = set(frame.columns)
    if absent := [label for label in labels if label not in present]:
        raise ValueError(f"{name} lacks the column(s) {absent}, which the model was fitted on. Add them.")
    return frame[list(labels)]


def fit_features(estimator: BaseEstimator, X: Any, *, allow_nan: bool = False) -> np.ndarray:
    """Check training features, and record their number and names on `estimator`."""
    matrix = check_matrix(X, "X", allow_nan=allow_nan)
    labels = column_labels(X)
    estimator.n_features_in_ = matrix.shape[1]
    estimator.column_labels_ = labels
    vars(estimator).pop("feature_names_in_", None)
    if labels and all(isinstance(label, str) for label in labels):
        estimator.feature_names_in_ = np.array(labels, dtype=object)
    return matrix


def new_features(estimator: BaseEstimator, X: Any, *, allow_nan: bool = False) -> np.ndarray:
    """Check features for a fitted `estimator`. A frame's columns are matched by name, in any order."""
    check_is_fitted(estimator)
    if estimator.column_labels_ and column_labels(X):
        X = select_columns(X, estimator.column_labels_, "X")
    matrix = check_matrix(X, "X", allow_nan=allow_nan)
    if matrix.shape[1] != estimator.n_features_in_:
        raise ValueError(
            f"X has {matrix.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )
    return matrix


def check_same_rows(**tables: Any) -> None:
    """Refuse arguments that differ in length, or whose pandas indexes list the same rows in other orders."""
    (first, table), *others = [(name, table) for name, table in tables.items() if table is not None]
    for name, other in others:
        sizes = [
            each.shape[0] if hasattr(each, "shape") else len(np.asarray(each, object))
            for each in (table, other)
        ]
        if sizes[0] != sizes[1]:
            raise ValueError(f"{first} has {sizes[0]} rows but {name} has {sizes[1]}. Give one for each row.")
        if isinstance(table, pd.Series | pd.DataFrame) and isinstance(other, pd.Series | pd.DataFrame):
            index = table.index
            if not index.equals(other.index) and index.is_unique and index.isin(other.index).all():
                raise ValueError(
                    f"{first} and {name} have the same index labels in different orders. Pass "
                    f"{name}.loc[{first}.index] to match rows by label, or {name}.to_numpy() by position."
                )


def label_vector(labels: Any, name: str) -> np.ndarray:
    """Return labels of any type, in any one-dimensional container or single column, as a plain vector."""
    # NumPy would turn the list [1, "a"] into text, and a list of tuples into a matrix.
    is_flat_list = isinstance(labels, list | tuple) and not any(isinstance(each, list) for each in labels)
    values = np.asarray(pd.Series(labels) if is_flat_list else labels)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"{name} must hold one label for each sample; got the shape {values.shape}.")
    missing = pd.isna(values)
    if missing.any():
        raise ValueError(
            f"{name} is missing (NaN) at position {missing.argmax()}, counting from 0. Drop such samples."
        )
    return pd.Series(values).infer_objects().to_numpy() if values.dtype == object else values


def encode_labels(labels: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct labels, and each sample's position among them."""
    values = label_vector(labels, name)
    codes, classes = pd.factorize(values, sort=True)
    return classes.astype(values.dtype), codes.astype(np.int64)


def fit_labels(estimator: BaseEstimator, X: Any, y: Any) -> np.ndarray:
    """Check a classifier's training labels, record its `classes_`, and return their codes."""
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    if getattr(y, "ndim", 1) == 2:
        y = column_or_1d(y, warn=True)
    classes, codes = encode_labels(y, "y")
    if classes.dtype.kind in "fc":
        check_classification_targets(classes[codes])
    check_same_rows(X=X, y=y)
    if len(classes) < 2:
        raise ValueError(f"y holds one class only, {classes.tolist()[0]!r}; at least two are needed.")
    estimator.classes_ = classes
    return codes


def as_pandas(frame: Any) -> pd.DataFrame:
    """Return a pandas frame as it is, and a polars frame as a pandas one."""
    if isinstance(frame, pd.DataFrame):
        return frame
    return pd.DataFrame({label: frame[label].to_numpy() for label in frame.columns})


def weights_by_class(class_weight: Mapping[Any, Any], classes: np.ndarray) -> np.ndarray:
    """Return the weight of each class; one that the mapping leaves out weighs 1."""
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown}, but the classes are {labels}.")
    return np.array(
        [
            check_number(class_weight.get(label, 1), f"class_weight[{label!r}]", 0, ends="()")
            for label in labels
        ]
    )


def class_weights(class_weight: Any, classes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the weight of each class under a classifier's `class_weight`: a mapping, "balanced" or None."""
    if isinstance(class_weight, Mapping):
        return weights_by_class(class_weight, classes)
    if check_choice(class_weight, "class_weight, unless it is a mapping,", ["balanced", None]):
        return len(codes) / len(classes) / np.bincount(codes)
    return np.ones(len(classes))
