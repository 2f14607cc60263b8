"""Models that live in the R session that called. R/model-task.R and R/refits.R are the other half."""

import functools
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from pyimp.evaluation import Model
from pyimp.evaluation.models.data import Replacement, Table
from pyimp.evaluation.models.evaluators import UPDATE_CELLS, Head, Insider, Output, Outputs, StackedEvaluator
from pyimp.evaluation.models.memory import keeps_rows
from r_bridge.adapter import described_model


def _numbers(X: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return the columns as one matrix of numbers, with their names: R codes its categories so."""
    return {"values": X.to_numpy(np.float64, na_value=np.nan), "names": X.columns.to_numpy(object)}


@dataclass(frozen=True)
class RModel:
    """A fitted model, with its description of itself."""

    callback: Callable[..., Any]
    facts: dict[str, list[Any]]
    labels: list[str] | None

    def as_pyimp_model(self) -> Model:
        """Return the model as `pyimp.permutation_importance` sees it."""
        model = described_model(self, self.facts, self.ask, self.labels)
        return model.but(
            insider=functools.partial(self._by_terms, model) if "link" in self.facts else None,
            recognises=(lambda _: keeps_rows(*self.callback("frames")))
            if "has_frame" in self.facts
            else None,
        )

    def ask(self, output: str, X: Any) -> Any:
        """Return one of the model's outputs."""
        if not sparse.issparse(X):
            return self.callback(output, _numbers(X))
        X = X.tocsc()
        return self.callback(output, {"i": X.indices, "p": X.indptr, "x": X.data, "dims": np.array(X.shape)})

    def _by_terms(self, model: Model, table: Table, wanted: Collection[Output], _: int) -> Insider | None:
        if sparse.issparse(table.data) or not (terms := self.ask("terms", table.data)):
            return None
        return AdditiveEvaluator(model, table, Head(self.facts["link"][0], wanted), **terms)


class _Refitted(RModel):
    """One refit. R looks up by their labels whatever else it needs of the rows, such as an offset."""

    def ask(self, output: str, X: Any) -> Any:
        return self.callback(output, _numbers(X), X.index.to_numpy() + 1)


@dataclass(eq=False, repr=False)
class RLearner(BaseEstimator):
    """Has R fit a model to some rows and columns. The rows' labels are their positions in R's table."""

    callback: Callable[..., Any]
    facts: dict[str, list[Any]]
    labels: list[str] | None
    random_state: int | None = None
    takes_any_columns = True

    def fit(self, X: pd.DataFrame, y: Any) -> Self:
        """Fit to the rows of `X`, whose responses R has already."""
        # With every feature left out, pyimp makes them all constant.
        columns = [] if all(each.nunique(dropna=False) == 1 for _, each in X.items()) else list(X.columns)
        predict = self.callback(X.index.to_numpy() + 1, np.array(columns, dtype=object), self.random_state)
        self.model_ = _Refitted(predict, self.facts, self.labels)
        return self

    def as_pyimp_model(self) -> Model:
        """Return the refit."""
        return self.model_.as_pyimp_model()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier" if self.labels else "regressor"
        return tags


class RForest(RModel):
    """A random forest, laid out as scikit-learn's bagged models are, so that each tree can be asked."""

    @functools.cached_property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each tree drew."""
        return [np.flatnonzero(counts) for counts in self.callback("inbag").T]

    @property
    def estimators_features_(self) -> list[slice]:
        """Each tree is given all columns."""
        return [slice(None)] * len(self.estimators_samples_)

    @property
    def estimators_(self) -> list["_Tree"]:
        """The trees."""
        return [_Tree(self, number + 1) for number in range(len(self.estimators_samples_))]


@dataclass(frozen=True)
class _Tree:
    forest: RForest
    number: int

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return numbers, or the probability of each class."""
        return self.forest.callback("tree", X.astype(np.float64), self.number)


class AdditiveEvaluator(Insider):
    """Evaluates a model whose linear predictor is a sum of one part for each column, without calling R.

    Parameters
    ----------
    totals : ndarray of shape (n_rows,)
    parts : ndarray of shape (n_rows, n_columns)
    slopes : ndarray of shape (n_columns,)
        NaN where a column's part is no straight line, so that it is known only at the table's own values.
    """

    name, spread, capacity = "linear", "cache", UPDATE_CELLS

    def __init__(
        self,
        model: Model,
        table: Table,
        head: Head,
        totals: np.ndarray,
        parts: np.ndarray,
        slopes: np.ndarray,
    ) -> None:
        self.table, self.head, self.totals, self.parts, self.slopes = table, head, totals, parts.T, slopes
        self.columns = [table.column(column) for column in range(table.n_columns)]
        self.sorted = functools.cache(lambda column: np.unique(self.columns[column], return_index=True))
        self.plain = StackedEvaluator(lambda data: model.predict(data, self.head.wanted), table)

    def intact(self, rows: slice) -> Outputs:
        """Return the outputs for unchanged rows."""
        return self.head(self.totals[rows, None])

    def replaced(self, rows: slice, replacements: Iterable[Replacement]) -> Iterator[Outputs]:
        """Yield the outputs under each replacement."""
        for each in replacements:
            pairs = zip(each.columns.tolist(), each.values, strict=True)
            totals = sum((self._change(column, values, rows) for column, values in pairs), self.totals[rows])
            yield (
                next(self.plain.replaced(rows, [each]))
                if np.isnan(totals).any()
                else self.head(totals[..., None])
            )

    def _change(self, column: int, values: np.ndarray, rows: slice) -> np.ndarray:
        """Return how far a column's part moves; NaN at a value that the table lacks."""
        if not np.isnan(self.slopes[column]):
            return (values - self.columns[column][rows]) * self.slopes[column]
        known, first = self.sorted(column)
        at = np.searchsorted(known, values).clip(max=len(known) - 1)
        return np.where(known[at] == values, self.parts[column][first[at]], np.nan) - self.parts[column][rows]
