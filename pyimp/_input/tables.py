"""Users' tables, checked and turned into the plain matrices that the algorithms take."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted

from pyimp._input.labels import check_unique, locate
from pyimp._runtime.memory import check_memory
from pyimp._runtime.wording import either, position, term

DATES = ("date", "datetime", "datetime64")
DURATIONS = ("timedelta", "timedelta64")


def column_labels(table: Any) -> list[Any] | None:
    """Return the column labels of a pandas, polars, pyarrow or two-way xarray table; else None."""
    if isinstance(table, np.ndarray | pd.Series):
        return None
    if not isinstance(table, pd.DataFrame):
        if hasattr(table, "column_names"):
            return list(table.column_names)
        if hasattr(table, "dims") and len(table.dims) == 2 and table.dims[1] in table.indexes:
            return table.indexes[table.dims[1]].tolist()
    return list(table.columns) if hasattr(table, "columns") else None


def as_column(column: Any) -> pd.Series:
    """Return a polars or pyarrow column as a pandas one, categorical if it was."""
    if not hasattr(column, "dtype"):
        return column.to_pandas()
    values = pd.Series(column.to_numpy())
    if str(column.dtype).startswith("Enum"):
        return values.astype(pd.CategoricalDtype(list(column.dtype.categories), ordered=True))
    return values.astype("category") if str(column.dtype).startswith("Categorical") else values


def as_pandas(frame: Any) -> pd.DataFrame:
    """Return any table that has `column_labels` as a pandas frame."""
    if isinstance(frame, pd.DataFrame):
        return frame
    if hasattr(frame, "dims"):
        return frame.to_pandas()
    return pd.DataFrame({label: as_column(frame[label]) for label in column_labels(frame) or []})


def default_names(count: int, prefix: str = "x") -> list[str]:
    """Name unlabelled columns as scikit-learn does: x0, x1, and so on."""
    return [f"{prefix}{column}" for column in range(count)]


def _numeric_column(column: pd.Series, name: str, label: Any, dates: bool) -> np.ndarray:
    values = column.to_numpy()
    if values.dtype.kind in "biuf":
        return values.astype(np.float64, copy=False)
    try:
        kind = pd.api.types.infer_dtype(values)
        if kind in DATES + DURATIONS and not dates:
            raise ValueError(f"its type is {kind}")
        if kind in DATES:
            values = pd.to_datetime(values, utc=True).tz_localize(None).to_numpy() - np.datetime64(0, "s")
        if kind in DATES + DURATIONS:
            return pd.to_timedelta(values).to_numpy() / np.timedelta64(1, "D")
        if values.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        return np.where(pd.isna(values), np.nan, values).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} column {label!r} is not numeric ({error}). Drop it, or encode it as numbers."
        ) from None


def _needs_reading(table: Any) -> bool:
    """Say whether an unlabelled matrix holds text or dates, which are read column by column."""
    cells = np.asarray(table, dtype=object) if isinstance(table, list) else table
    if not isinstance(cells, np.ndarray) or cells.ndim != 2 or cells.dtype.kind not in "OUSmM":
        return False
    kinds = str | bytes | date | timedelta | np.datetime64 | np.timedelta64
    return any(isinstance(cell, kinds) or cell is pd.NA for cell in cells.flat)


def check_matrix(table: Any, name: str, *, allow_nan: bool = False, dates: bool = True) -> np.ndarray:
    """Return a table of numbers as a writable C-ordered float64 matrix, the one type that kernels take.

    With `dates`, durations become days and dates days since 1970. The result may be the caller's own
    array, so it must not be changed.
    """
    labels = column_labels(table)
    if labels is None and hasattr(table, "dims"):
        table = table.to_numpy()
    if labels is None and _needs_reading(table):
        table, labels = pd.DataFrame(table), list(range(np.shape(table)[1]))
    if labels:
        check_unique(labels, f"The column names of {name}")
        columns = as_pandas(table).items()
        table = np.column_stack([_numeric_column(column, name, label, dates) for label, column in columns])
    elif np.ma.isMaskedArray(table):
        table = np.ma.filled(table.astype(np.float64), np.nan)
    is_plain = type(table) is np.ndarray and table.ndim == 2 and table.size and table.dtype == np.float64
    if not is_plain:
        check_memory(
            9 * table.size if isinstance(table, np.ndarray) else 0,
            f"{name} as float64",
            "Use fewer rows or columns.",
        )
        table = check_array(table, dtype=np.float64, ensure_all_finite=False, input_name=name)
    bad = np.isinf(table) if allow_nan else ~np.isfinite(table)
    if bad.any():
        row, column = np.argwhere(bad)[0].tolist()
        raise ValueError(
            f"{term(name)} column {labels[column] if labels else position(column)!r} holds "
            f"{either('NaN (a missing value)', 'NA') if np.isnan(table[row, column]) else 'infinity'} "
            f"in row {position(row)}{either(', counting from 0', '')}. Drop such rows or fill them in."
        )
    check_memory(table.nbytes * (not table.flags.carray), f"A copy of {name}", "Use fewer rows or columns.")
    return np.require(table, requirements=["C", "W", "E"])


def select_columns(frame: Any, labels: Sequence[Any], name: str) -> Any:
    """Return the columns `labels` of a table, in that order."""
    needed = set(labels)
    present = [label for label in column_labels(frame) or [] if label in needed]
    locate(present, labels, name, "what the model was fitted on", "Add them.", noun="column")
    if hasattr(frame, "column_names"):
        return frame.select(list(labels))
    return frame.sel({frame.dims[1]: list(labels)}) if hasattr(frame, "dims") else frame[list(labels)]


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
