"""Clones of a learner, fitted on some of the rows and some of the features."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import has_fit_parameter

from pyimp._input.responses import label_vector
from pyimp._input.tables import column_labels
from pyimp._runtime.estimators import seeded
from pyimp.evaluation.models.data import ALL, Replacement, Table
from pyimp.evaluation.models.describe import as_model
from pyimp.evaluation.models.haste import hastened
from pyimp.evaluation.models.model import Model, last_step
from pyimp.permutation._features import model_columns
from pyimp.permutation._rows import Rows

NOTHING = np.empty(0, dtype=np.int64)
_LISTS = ("steps", "estimators", "hidden_layer_sizes", "alphas", "Cs", "l1_ratios")  # Of no columns.
_LIBRARIES = ("sklearn", "pyimp", "lightgbm", "xgboost", "catboost", "sksurv")
_COUNTS = ("n_components", "k", "max_features", "mfeature", "monotone_constraints")  # Of columns.


@dataclass(frozen=True, eq=False)
class Refitter:
    """Fits clones of a learner, all with one seed, so that two fits differ by their data alone.

    Attributes
    ----------
    codes : int ndarray of shape (n_rows,) or None
        Each row's class, if the learner gives one class to each row.
    drops : bool
        Whether a feature can be left out. If the learner may pick columns by name or position, a feature
        is made constant instead.
    """

    learner: Any
    rows: Rows
    y: np.ndarray
    codes: np.ndarray | None
    drops: bool

    @classmethod
    def of(cls, learner: Any, rows: Rows, seed: int) -> Self:
        """Check the learner."""
        if not hasattr(learner, "fit") or not hasattr(learner, "get_params") or isinstance(learner, type):
            raise ValueError(
                f"Refitting needs a learner that can be cloned, with scikit-learn's fit and get_params; got "
                f"{learner!r:.60}. Wrap it in an estimator, or pass a fitted model and held-out rows "
                "without cv."
            )
        try:
            copy = seeded(learner, seed)
        except (RuntimeError, TypeError) as error:
            raise ValueError(
                f"This {type(learner).__name__} cannot be cloned, so it cannot be refitted: {error}"
            ) from None
        y = rows.records
        if y is None:
            y = (
                label_vector(rows.y, "y")
                if rows.y.shape[1] == 1
                else pd.DataFrame(rows.y).infer_objects().to_numpy()
            )
        classifies = isinstance(learner, BaseEstimator) and is_classifier(learner)
        classifies = (
            y.ndim == 1 and rows.records is None and (classifies or hasattr(learner, "predict_proba"))
        )
        codes = pd.factorize(y)[0] if classifies else None
        drops = _takes_any_columns(learner) and rows.table.n_features == rows.table.n_columns
        return cls(copy, rows, y, codes, drops)

    def data(self, table: Table, without: np.ndarray, train: np.ndarray) -> Any:
        """Return a table in the user's type, less some columns. Constants come from the rows `train`."""
        if not len(without):
            return table.stack(ALL, 1, [])
        if self.drops and len(without) < table.n_columns:
            data, kept = table.stack(ALL, 1, []), np.delete(np.arange(table.n_columns), without)
            labels = column_labels(data)
            return model_columns(data, [labels[each] for each in kept], [], "X") if labels else data[:, kept]
        usual = [_usual(self.rows.table, column, train) for column in without.tolist()]
        return table.stack(
            ALL, 1, [Replacement(without, np.tile(np.reshape(usual, (-1, 1, 1)), table.n_rows))]
        )

    def fit(self, train: np.ndarray, without: np.ndarray = NOTHING) -> Model:
        """Return a clone fitted on the rows `train`, without some columns."""
        learner, weights = clone(self.learner), self.rows.weights[train]
        options = dict.fromkeys(_weight_parameter(learner), weights) if np.ptp(weights) else {}
        if self.rows.clusters is not None and has_fit_parameter(learner, "groups"):
            options["groups"] = self.rows.clusters[train]
        with hastened(last_step(learner)):
            learner.fit(self.take(without, train, train), self.y[train], **options)
        # The folds' class shares differ, and all folds are judged alike.
        return as_model(learner).but(prior=None, training=None, recognises=None)

    def take(self, without: np.ndarray, rows: np.ndarray, train: np.ndarray) -> Any:
        """Return some rows as the clone fitted on `train` takes them."""
        table = self.rows.table
        if self.drops or not len(without):
            return self.data(table.subset(rows), without, train)
        return table.take(self.data(table, without, train), rows)

    @property
    def notes(self) -> list[str]:
        """What the reader should know of the fits."""
        if not np.ptp(self.rows.weights[self.rows.known]) or _weight_parameter(self.learner):
            return []
        return ["The learner takes no sample_weight, so the weights count in the loss alone."]


def _weight_parameter(learner: Any) -> list[str]:
    if isinstance(learner, Pipeline):
        return [f"{learner.steps[-1][0]}__{name}" for name in _weight_parameter(learner[-1])]
    return ["sample_weight"] * has_fit_parameter(learner, "sample_weight")


def _takes_any_columns(learner: Any) -> bool:
    """Say whether no part or setting of a learner can refer to a column, or to how many there are."""
    if getattr(learner, "takes_any_columns", False):
        return True
    for name, value in {"": learner, **learner.get_params()}.items():
        name = name.rpartition("__")[2]
        if hasattr(value, "get_params"):
            is_known = type(value).__module__.partition(".")[0] in _LIBRARIES
            if not is_known or isinstance(value, ColumnTransformer | FunctionTransformer):
                return False
        elif (
            name not in _LISTS and (callable(value) or (np.iterable(value) and not isinstance(value, str)))
        ) or (name in _COUNTS and type(value) in (int, str) and value not in ("sqrt", "log2", "all")):
            return False
    return True


def _usual(table: Table, column: int, train: np.ndarray) -> float:
    """Return a column's commonest category or middle number, in the terms of `Table.column`."""
    values, known = table.column(column)[train], ~pd.isna(table.raw(column)[train])
    if not known.any():
        return values[0]
    if table.numeric[column]:
        return np.sort(values[known])[known.sum() // 2]
    codes = pd.factorize(table.raw(column)[train][known])[0]
    return values[known][np.argmax(codes == np.bincount(codes).argmax())]
