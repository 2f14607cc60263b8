"""Linear models under replaced columns: the sums move by the change in a column times its coefficient."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC, LinearSVR

from pyimp._runtime.memory import chunks
from pyimp.evaluation.models._statsmodels import linear_link
from pyimp.evaluation.models.data import Replacement, Table
from pyimp.evaluation.models.evaluators import UPDATE_CELLS, Evaluator, Head, Link, Output, Outputs

# The other classifiers' probabilities, where they have any, are no softmax of their scores.
_SOFTMAX = (linear_model.LogisticRegression, linear_model.LogisticRegressionCV, LinearDiscriminantAnalysis)
_GENERALISED = (linear_model.PoissonRegressor, linear_model.GammaRegressor, linear_model.TweedieRegressor)


class LinearEvaluator(Evaluator):
    """Evaluates ``head(X @ coef.T + intercept)``."""

    name = "linear"

    def __init__(self, coef: np.ndarray, intercept: np.ndarray, head: Head, table: Table) -> None:
        self.coef, self.head, self.table = coef, head, table
        self.capacity = max(512, UPDATE_CELLS // len(coef))
        # Outputs come first in memory, since NumPy is slow along a short last axis.
        self.totals = np.hstack([(table.numbers(rows) @ coef.T).T for rows in chunks(table.n_rows, 2**14)])
        self.totals += np.reshape(intercept, (-1, 1))

    def intact(self, rows: slice) -> Outputs:
        return self.head(self.totals[:, rows].T)

    def replaced(self, rows: slice, replacements: Iterable[Replacement]) -> Iterator[Outputs]:
        for each in replacements:
            totals = self.totals[:, None, rows]
            for column, values in zip(each.columns.tolist(), each.values, strict=True):
                change = (values - self.table.column(column, rows)) * self.coef[:, column, None, None]
                totals = np.add(change, totals, out=change)
            yield self.head(totals.transpose(1, 2, 0))


def linear_evaluator(model: Any, table: Table, wanted: Collection[Output]) -> LinearEvaluator | None:
    """Return the evaluator of a linear model, perhaps behind a ``StandardScaler``; None for any other."""
    if link := linear_link(model):
        return LinearEvaluator(
            np.array(model.params, dtype=float)[None], np.zeros(1), Head(link, wanted), table
        )
    mean, scale = np.zeros(table.n_columns), np.ones(table.n_columns)
    if type(model) is Pipeline and len(model) == 2 and type(scaler := model[0]) is StandardScaler:
        mean, scale = scaler.mean_ if scaler.with_mean else mean, scaler.scale_ if scaler.with_std else scale
        model = model[1]
    kind = type(model)
    is_known = kind in (getattr(linear_model, kind.__name__, None), LinearSVC, LinearSVR, *_SOFTMAX)
    if not is_known or not hasattr(model, "coef_") or ("probability" in wanted and kind not in _SOFTMAX):
        return None
    coef = np.atleast_2d(model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_) / scale
    return LinearEvaluator(coef, model.intercept_ - coef @ mean, Head(_link(model, len(coef)), wanted), table)


def _link(model: Any, n_outputs: int) -> Link:
    if hasattr(model, "classes_"):
        return "logistic" if n_outputs == 1 else "softmax"
    if not isinstance(model, _GENERALISED):
        return "identity"
    link = getattr(model, "link", "log")
    return "exp" if link == "log" or (link == "auto" and model.power > 0) else "identity"
