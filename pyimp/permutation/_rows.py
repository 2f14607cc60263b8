"""The rows to evaluate on, gathered from the arguments or from the model, and checked."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_outlier_detector

from pyimp._input.labels import check_unique, match_rows, row_index
from pyimp._input.responses import encode_labels, label_vector
from pyimp._input.tables import column_labels, default_names
from pyimp._runtime.wording import either, term
from pyimp.evaluation.gaps import patched
from pyimp.evaluation.models.data import ALL, Table, as_table
from pyimp.evaluation.models.model import Model, Task, Training, last_step
from pyimp.evaluation.models.roles import Evidence, settled
from pyimp.evaluation.response import check_weights, has_fields, response_matrix
from pyimp.permutation._features import model_columns


@dataclass(frozen=True, eq=False)
class Rows:
    """The model's columns, and what else is known of each row.

    Attributes
    ----------
    labels : list
        The labels of the table's features, made up unless `has_labels`.
    response : list
        The columns that `y` was taken from, if any.
    y : ndarray of shape (n_rows, n_responses)
    records : ndarray of shape (n_rows,) or None
        The same, if the user holds it as a record array.
    clusters : int ndarray of shape (n_rows,) or None
    times : ndarray of shape (n_rows,) or None
        What sorts the rows by time, if their index does.
    index : Index or None
    positions : int ndarray of shape (n_rows,)
        The labels of all the user's rows, and where these rows stood among them.
    known : bool ndarray of shape (n_rows,)
        Whether a row has a response and a weight. If not, it has another row's response and the weight 0.
    """

    table: Table
    labels: list[Any]
    has_labels: bool
    response: list[Any]
    y: np.ndarray
    records: np.ndarray | None
    weights: np.ndarray
    clusters: np.ndarray | None
    times: np.ndarray | None
    index: pd.Index | None
    positions: np.ndarray
    known: np.ndarray

    @property
    def count(self) -> int:
        """How many of the user's rows are here with a response and a weight; some may be here twice."""
        return int(np.count_nonzero(np.bincount(self.positions[self.known])))

    def take(self, rows: np.ndarray) -> Self:
        """Return the rows with these numbers."""
        fields = {name: each[rows] for name, each in vars(self).items() if isinstance(each, np.ndarray)}
        if self.clusters is not None:
            fields["clusters"] = pd.factorize(fields["clusters"])[0]
        return dataclasses.replace(self, table=self.table.subset(rows), **fields)


def named_columns(X: Any, value: Any, name: str) -> tuple[Any, list[Any]]:
    """Return the values of an argument that may name columns of `X`, and the columns that it names."""
    labels = column_labels(X) or []
    if isinstance(value, str | int | np.integer):
        if value not in labels:
            raise ValueError(
                f"{name} is {value!r}, which is no column of the data. Pass a column's name, or values."
            )
        return X[value], [value]
    is_short_list = isinstance(value, list | tuple) and labels and 0 < len(value) != X.shape[0]
    if is_short_list and all(isinstance(each, str) and each in labels for each in value):
        return model_columns(X, list(value), [], "X"), list(value)
    return value, []


def stored_rows(model: Model, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    """Return the features, responses and weights that the model keeps."""
    if model.training is None or model.training.X is None:
        fault = (
            "does not keep its training rows"
            if model.training is None
            else "was fitted on a frame that has changed since"
        )
        raise ValueError(f"This {type(model.source).__name__} {fault}. Pass X and y.")
    if y is not None or sample_weight is not None:
        raise ValueError(
            f"y and sample_weight need {term('X')}. Without it, the model's own training rows are used."
        )
    return model.training.X, model.training.y, model.training.weights


def judges_itself(model: Model, y: Any) -> bool:
    """Say whether this is an outlier detector without labels, to be judged by its own intact scores."""
    final = last_step(model.source)
    return y is None and isinstance(final, BaseEstimator) and is_outlier_detector(final)


def gather_rows(model: Model, X: Any, y: Any, sample_weight: Any, groups: Any) -> Rows:
    """Split the data into the model's columns and the rest."""
    X = X.to_pandas() if hasattr(X, "dims") and column_labels(X) else X
    is_own = judges_itself(model, y)
    y, responses = (None, []) if is_own else named_columns(X, _response_or_its_name(model, y), "y")
    sample_weight, weight_label = named_columns(X, sample_weight, "sample_weight")
    groups, group_label = named_columns(X, groups, "groups")
    table = _feature_table(model, X, responses + weight_label + group_label)
    if is_own:
        y = model.source.decision_function(table.stack(ALL, 1, []))
    _, y, sample_weight, groups = match_rows(
        X=X if hasattr(X, "shape") else table.data, y=y, sample_weight=sample_weight, groups=groups
    )
    matrix = response_matrix(in_model_order(model, y), "y")
    _refuse_untransformed(model, X, matrix)
    weights = np.ones(table.n_rows) if sample_weight is None else check_weights(sample_weight)
    known = ~(pd.isna(matrix).any(axis=1) | np.isnan(weights))
    if known.sum() < 2:
        raise ValueError(f"Shuffling needs at least 2 rows with a response and a weight; got {known.sum()}.")
    filled = np.where(known, np.arange(len(known)), known.argmax())
    labels = column_labels(table.data) if column_labels(X) else model.columns
    return Rows(
        table,
        labels or default_names(table.n_features),
        bool(labels),
        responses,
        matrix[filled],
        y[filled] if has_fields(y) else None,
        np.where(known, weights, 0),
        None if groups is None else pd.factorize(encode_labels(groups, "groups")[1])[0],
        index.asi8 if isinstance(index := row_index(X), pd.DatetimeIndex | pd.PeriodIndex) else None,
        index,
        np.arange(len(known)),
        known,
    )


def with_role(
    model: Model, rows: Rows, training: Training | None, classes: Any, task: Task | None, has_loss: bool
) -> Model:
    """Settle what the model predicts, by the user's `classes`, the `task` of the losses, and the rows."""
    if classes is not None:
        classes = label_vector(classes, "classes")
        check_unique(classes.tolist(), "classes")
    task = task if rows.records is None else "survival"
    if task == "survival" and model.is_regressor:
        raise ValueError(
            "This model predicts numbers, and the concordance needs risks. Pass a function of X that is "
            "larger for an earlier event, such as "
            + either("lambda X: -model.predict(X).", "function(rows) -predict(model, rows).")
        )
    if model.is_regressor and not model.plain and classes is None:
        return model
    table = rows.table
    complete = table.gaps(table.data).sum(axis=1) == 0
    complete = complete if (complete & rows.known).any() else rows.known
    usable = np.flatnonzero(complete & rows.known)

    def returns(method: Callable[[Any], Any]) -> Any:
        returned = method(patched(table, table.stack(ALL, 1, []), complete))
        returned = returned.toarray() if hasattr(returned, "toarray") else returned
        if np.shape(returned)[:1] != (table.n_rows,):
            return returned
        return returned.iloc[usable] if isinstance(returned, pd.DataFrame) else np.asarray(returned)[usable]

    others = [] if training is None or training.y.shape[1] != rows.y.shape[1] else [training.y]
    y = np.vstack([rows.y[usable], rows.y[rows.known & ~complete], *others])
    return settled(model, Evidence(y, returns, classes, task, has_loss))


def _feature_table(model: Model, X: Any, dropped: list[Any]) -> Table:
    """Return the columns of `X` that the model takes."""
    table = as_table(model_columns(X, model.columns, dropped, "X"), "X")
    kept = model.training.X if model.training else None
    width = getattr(model.source, "n_features_in_", None) if kept is None else np.shape(kept)[1]
    if width and width != table.n_columns and table.n_features == table.n_columns:
        raise ValueError(f"X has {table.n_columns} feature columns, but the model was fitted on {width}.")
    return table


def _response_or_its_name(model: Model, y: Any) -> Any:
    if y is None and model.response and not model.transforms_response:
        return list(model.response) if len(model.response) > 1 else model.response[0]
    if y is None and not model.transforms_response:
        raise ValueError("y is needed with X: pass the responses, or the name of their column.")
    if y is None:
        raise _transformed(model)
    return y


def _refuse_untransformed(model: Model, X: Any, y: np.ndarray) -> None:
    """Refuse, as the response, a column that the model's formula only starts from."""
    for label in set(model.response) & set(column_labels(X) or []) if model.transforms_response else []:
        if pd.DataFrame(y).infer_objects().equals(pd.DataFrame(response_matrix(X[label], "X"))):
            raise _transformed(model)


def _transformed(model: Model) -> ValueError:
    return ValueError(
        f"The model's formula transforms {', '.join(model.response)}. Pass the transformed values as y."
    )


def in_model_order(model: Model, y: Any) -> Any:
    """Match several responses, or columns that mark the classes, by name where the model knows theirs."""
    labels = {str(label): label for label in column_labels(y) or []}
    for own in (model.response, () if model.classes is None else model.classes.tolist()):
        if len(labels) > 1 and set(labels) == set(map(str, own)):
            return model_columns(y, [labels[str(name)] for name in own], [], "y")
    return y
