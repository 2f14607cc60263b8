"""The rows to evaluate on, gathered from the arguments or from the model, and checked."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.labels import match_rows
from pyimp._input.responses import encode_labels
from pyimp._input.tables import column_labels, default_names
from pyimp.evaluation.models.data import Table, as_table
from pyimp.evaluation.models.model import Model
from pyimp.evaluation.response import check_weights, response_matrix
from pyimp.permutation._features import model_columns


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows that have a response and a weight.

    Attributes
    ----------
    labels : list
        The labels of the table's columns, made up unless `has_labels`.
    y : ndarray of shape (n_rows, n_responses)
    clusters : int ndarray of shape (n_rows,) or None
    n_dropped : int
        The rows that lacked either.
    """

    table: Table
    labels: list[Any]
    has_labels: bool
    y: np.ndarray
    weights: np.ndarray
    clusters: np.ndarray | None
    n_dropped: int


def named_columns(X: Any, value: Any, name: str) -> tuple[Any, list[Any]]:
    """Return the values of an argument that may name columns of `X`, and the columns that it names."""
    labels = column_labels(X) or []
    if isinstance(value, str | int | np.integer):
        if value not in labels:
            raise ValueError(
                f"{name} is {value!r}, which is no column of the data. Pass a column's name, or values."
            )
        return X[value], [value]
    is_short_list = isinstance(value, list) and labels and 0 < len(value) != X.shape[0]
    if is_short_list and all(isinstance(each, str) and each in labels for each in value):
        return X[value], value
    return value, []


def gather_rows(model: Model, X: Any, y: Any, sample_weight: Any, groups: Any) -> Rows:
    """Split the data into the model's columns and the rest, and drop the rows that cannot be judged."""
    y, responses = named_columns(X, _response_or_its_name(model, y), "y")
    sample_weight, weight_label = named_columns(X, sample_weight, "sample_weight")
    groups, group_label = named_columns(X, groups, "groups")
    table = _feature_table(model, X, responses + weight_label + group_label, "X")
    _, y, sample_weight, groups = match_rows(
        X=X if hasattr(X, "shape") else table.data, y=y, sample_weight=sample_weight, groups=groups
    )
    matrix = response_matrix(_in_model_order(model, y), "y")
    weights = np.ones(table.n_rows) if sample_weight is None else check_weights(sample_weight)
    labels = column_labels(table.data) if column_labels(X) else model.columns
    kept = np.flatnonzero(~(pd.isna(matrix).any(axis=1) | np.isnan(weights)))
    if len(kept) < 2:
        raise ValueError(f"Shuffling needs at least 2 rows with a response and a weight; got {len(kept)}.")
    clusters = None if groups is None else pd.factorize(encode_labels(groups, "groups")[1][kept])[0]
    if n_dropped := table.n_rows - len(kept):
        table, matrix, weights = table.subset(kept), matrix[kept], weights[kept]
    return Rows(
        table, labels or default_names(table.n_columns), bool(labels), matrix, weights, clusters, n_dropped
    )


def training_table(rows: Rows, X_train: Any) -> Table:
    """Return the columns of `X_train` that match those of the evaluated rows."""
    table = as_table(
        model_columns(X_train, rows.labels if rows.has_labels else None, [], "X_train"), "X_train"
    )
    if table.n_columns != rows.table.n_columns:
        raise ValueError(f"X_train has {table.n_columns} columns, but X has {rows.table.n_columns}.")
    return table


def _feature_table(model: Model, X: Any, dropped: list[Any], name: str) -> Table:
    """Return the columns of `X` that the model takes."""
    table = as_table(model_columns(X, model.columns, dropped, name), name)
    width = model.training.X.shape[1] if model.training else getattr(model.source, "n_features_in_", None)
    if width not in (None, table.n_columns):
        raise ValueError(
            f"{name} has {table.n_columns} feature columns, but the model was fitted on {width}."
        )
    return table


def _response_or_its_name(model: Model, y: Any) -> Any:
    if y is None and model.response and not model.transforms_response:
        return list(model.response) if len(model.response) > 1 else model.response[0]
    if model.transforms_response and (y is None or (isinstance(y, str) and y in model.response)):
        raise ValueError(
            f"The model's formula transforms {', '.join(model.response)}. Pass the transformed values as y."
        )
    if y is None:
        raise ValueError("y is needed with X: pass the responses, or the name of their column.")
    return y


def _in_model_order(model: Model, y: Any) -> Any:
    """Match several responses by name, where the model knows theirs."""
    labels = {str(label): label for label in column_labels(y) or []}
    return (
        y[[labels[name] for name in model.response]] if labels and set(labels) == set(model.response) else y
    )
