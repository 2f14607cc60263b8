"""What is known of the rows that a model was fitted on, from the arguments or from the model."""

from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.labels import match_rows
from pyimp._input.tables import column_labels
from pyimp.evaluation.models.data import Table, as_table
from pyimp.evaluation.models.memory import count_shared
from pyimp.evaluation.models.model import Model, Training
from pyimp.evaluation.response import encoded, response_matrix
from pyimp.permutation._features import model_columns
from pyimp.permutation._rows import Rows, in_model_order, named_columns


def training_responses(model: Model, X_train: Any, y_train: Any) -> Training | None:
    """Return the training responses, as a matrix without gaps, with their weights."""
    if y_train is None and model.training is None:
        return None
    given = model.training if y_train is None and model.training else Training(X_train, y_train)
    matrix = _responses(model, named_columns(given.X, given.y, "y_train")[0])
    known = ~pd.isna(matrix).any(axis=1)
    if not known.any():
        raise ValueError("y_train holds only missing values. Leave it out.")
    return Training(None, matrix[known], None if given.weights is None else np.asarray(given.weights)[known])


def _responses(model: Model, y: Any) -> np.ndarray:
    return response_matrix(in_model_order(model, y), "y_train")


def _table(rows: Rows, X_train: Any) -> Table:
    """Return the columns of `X_train` that match those of the evaluated rows."""
    table = as_table(
        model_columns(X_train, rows.labels if rows.has_labels else None, [], "X_train"), "X_train"
    )
    if table.n_columns != rows.table.n_columns:
        raise ValueError(f"X_train has {table.n_columns} columns, but X has {rows.table.n_columns}.")
    return table


def is_in_sample(model: Model, rows: Rows, X_train: Any) -> bool:
    """Say whether the rows are known to include training rows."""
    known = [each for each in (X_train, model.training and model.training.X) if each is not None]
    if any(count_shared(rows.table, _table(rows, each)) for each in known):
        return True
    return bool(model.recognises and model.recognises(rows.table))


def learning_rows(
    model: Model, rows: Rows, X_train: Any, y_train: Any
) -> tuple[list[Table], np.ndarray | None]:
    """Return the training table, if there is one, and its responses as the `Conditioner` takes them."""
    if X_train is None and model.training and model.training.X is not None:
        X_train, y_train = model.training.X, model.training.y
    if X_train is None:
        return [], None
    table = _table(rows, X_train)
    if y_train is None and rows.response and set(rows.response) <= set(column_labels(X_train) or []):
        y_train = rows.response
    if y_train is None:
        return [table], None
    y_train = named_columns(X_train, y_train, "y_train")[0]
    matrix = _responses(
        model, match_rows(X_train=X_train if hasattr(X_train, "shape") else table.data, y_train=y_train)[1]
    )
    known = ~pd.isna(matrix).any(axis=1)
    codes = encoded(matrix[known], model, "y_train").reshape(known.sum(), -1)
    y = np.full((len(matrix), codes.shape[1]), np.nan)
    y[known] = codes
    return [table], y
