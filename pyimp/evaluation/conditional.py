"""Conditional shuffles: models of each feature given the others, never fitted on the rows they predict."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyimp._runtime.memory import check_memory
from pyimp._runtime.random import RandomSource
from pyimp._runtime.wording import either, term
from pyimp.evaluation.learners import Learner
from pyimp.evaluation.models.data import SparseTable, Table, is_whole
from pyimp.evaluation.ridge import TunedRidge
from pyimp.evaluation.samplers import Categories, Sampler

N_FOLDS = 5
_FEW_VALUES = 10  # Whole numbers with at most this many distinct values are taken as categories.
_MOST_CATEGORIES = 100
_MOST_INDICATORS = 50  # As a predictor, a column tells apart only this many of its commonest categories.


class Conditioner:
    """Makes the conditional sampler of any columns.

    The evaluated rows and any training rows are stacked in `design`: standardised numbers, with
    indicators for categories and for gaps. `origin` says which column each of its columns stands for.
    """

    def __init__(
        self,
        tables: Sequence[Table],
        labels: Sequence[Any],
        learner: Learner,
        categorical: Collection[int] | None,
        clusters: np.ndarray | None,
        source: RandomSource,
    ) -> None:
        if any(isinstance(table, SparseTable) for table in tables):
            raise ValueError(
                f"Conditional values are dense, so {term('X')} and {term('X_train')} cannot be sparse. "
                f"Pass {either('X.toarray()', 'as.matrix(data)')}."
            )
        self.tables, self.table, self.labels, self.learner = tables, tables[0], labels, learner
        self.categorical = np.array(
            [self._is_categorical(column, categorical) for column in range(self.table.n_columns)]
        )
        self._build_design()
        self.splits = _splits(self.table.n_rows, len(self.design), clusters, source)
        self.ridges = (
            [TunedRidge(self.design, train) for train, _ in self.splits] if learner.starts_linear else []
        )
        self.jitter = source.uniform(self.table.n_rows)

    def _raw(self, column: int) -> np.ndarray:
        return np.concatenate([table.raw(column) for table in self.tables])

    def _is_categorical(self, column: int, declared: Collection[int] | None) -> bool:
        if not all(table.numeric[column] for table in self.tables):
            return True
        if declared is not None:
            return column in declared
        if len(pd.unique(self.table.column(column, slice(0, 100)))) > _FEW_VALUES + 1:
            return False
        distinct = pd.unique(self._raw(column))
        distinct = distinct[~np.isnan(distinct)]
        return len(distinct) <= (_FEW_VALUES if is_whole(distinct) else 2)

    def _predictors(self, column: int) -> Iterator[np.ndarray]:
        """Yield a column as predictors; for a numeric one, its values come first."""
        values = self._raw(column)
        if self.categorical[column]:
            codes = pd.factorize(values, use_na_sentinel=False)[0]
            counts = np.bincount(codes)
            # The second of two indicators says nothing new, and a constant column needs none.
            n_indicators = len(counts) - 1 if len(counts) <= 2 else _MOST_INDICATORS
            yield from (1.0 * (codes == code) for code in np.argsort(-counts, kind="stable")[:n_indicators])
            return
        is_gap = ~np.isfinite(values)
        yield np.where(is_gap, np.mean(values[~is_gap]) if not is_gap.all() else 0, values)
        if is_gap.any():
            yield 1.0 * is_gap

    def _build_design(self) -> None:
        widths = [sum(1 for _ in self._predictors(column)) for column in range(self.table.n_columns)]
        n_rows, width = sum(table.n_rows for table in self.tables), sum(widths)
        check_memory(
            8.0 * width * (n_rows + (N_FOLDS + 3) * width), "Conditioning", "Use fewer rows or columns."
        )
        self.origin = np.repeat(np.arange(len(widths)), widths)
        self.design = np.zeros((n_rows, width), order="F")
        self.centre, self.scale = np.zeros((2, width))
        predictors = (each for column in range(len(widths)) for each in self._predictors(column))
        for index, values in enumerate(predictors):
            self.centre[index] = values[0]
            if extent := np.ptp(values):
                # Dividing first keeps the squares of any unit in range.
                self.centre[index], self.scale[index] = values.mean(), extent * np.std(values / extent)
                self.design[:, index] = (values - self.centre[index]) / self.scale[index]

    def __call__(self, columns: np.ndarray) -> Sampler:
        is_own, is_number = np.isin(self.origin, columns), ~self.categorical[columns]
        marginal = Sampler.marginal(self.table, columns)
        if is_own.all() or not is_own.any():
            return marginal
        residuals, kept = np.zeros((2, *marginal.given.shape))
        if is_number.any():
            kept[is_number] = self._expectations(columns[is_number], is_own)
            residuals[is_number] = marginal.given[is_number] - kept[is_number]
        if is_number.all():
            return Sampler(columns, residuals, kept)
        codes, probabilities = self._category_probabilities(columns[~is_number], is_own)
        values = marginal.given[:, np.unique(codes, return_index=True)[1]]
        if is_number.any():
            # The part of a number's residual that goes with the category must follow the drawn category.
            surprise = np.eye(probabilities.shape[1])[codes] - probabilities
            effects = np.linalg.lstsq(surprise, np.nan_to_num(residuals[is_number].T, posinf=0, neginf=0))[
                0
            ].T
            residuals[is_number] -= effects @ surprise.T
            kept[is_number] -= effects @ probabilities.T
            values[is_number] = effects
        cumulative = np.cumsum(probabilities.T, axis=0)[:-1]
        return Sampler(columns, residuals, kept, Categories(cumulative, self.jitter, values))

    def _others(self, rows: np.ndarray, is_own: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self.design[np.ix_(rows, ~is_own)])

    def _expectations(self, columns: np.ndarray, is_own: np.ndarray) -> np.ndarray:
        """Predict numeric columns for the evaluated rows, learning from the rows that have them all."""
        places, own = np.searchsorted(self.origin, columns), np.flatnonzero(is_own)
        is_known = np.logical_and.reduce([np.isfinite(self._raw(column)) for column in columns.tolist()])
        targets = self.design[:, places]
        expected = np.empty((self.table.n_rows, len(columns)))
        for fold, (train, test) in enumerate(self.splits):
            train, left = self._usable(train, is_known, columns), targets
            if self.learner.starts_linear:
                ridge = self.ridges[fold] if is_known.all() else TunedRidge(self.design, train)
                weights = ridge.residual_weights(own, np.searchsorted(own, places))
                left = self.design @ weights - ridge.mean @ weights
            expected[test] = targets[test] - left[test]
            if self.learner.fits_numbers:
                expected[test] += self.learner.numbers(
                    self._others(train, is_own), left[train], self._others(test, is_own)
                )
        return (expected * self.scale[places] + self.centre[places]).T

    def _category_probabilities(
        self, columns: np.ndarray, is_own: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each evaluated row's joint category, and its probabilities of all that occur among them."""
        codes = np.zeros(len(self.design), dtype=np.int64)
        for column in columns.tolist():
            codes = pd.factorize(
                codes * len(codes) + pd.factorize(self._raw(column), use_na_sentinel=False)[0]
            )[0]
        count = codes[: self.table.n_rows].max() + 1  # Codes follow the order of appearance.
        if count > _MOST_CATEGORIES:
            raise ValueError(
                f"{self._named(columns)} has {count} categories, and a conditional shuffle can model "
                f"{_MOST_CATEGORIES}. Merge some, or leave it out with features=."
            )
        probabilities = np.zeros((self.table.n_rows, count))
        for train, test in self.splits:
            train = self._usable(train, codes < count, columns)
            present, y = np.unique(codes[train], return_inverse=True)
            probabilities[np.ix_(test, present)] = (
                self.learner.probabilities(self._others(train, is_own), y, self._others(test, is_own))
                if len(present) > 1
                else 1
            )
        return codes[: self.table.n_rows], probabilities

    def _usable(self, train: np.ndarray, is_usable: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if not is_usable[train].any():
            raise ValueError(
                f"No row to learn {self._named(columns)} from has a value like the evaluated rows'. "
                f"Check {term('X_train')}, or leave it out with features=."
            )
        return train[is_usable[train]]

    def _named(self, columns: np.ndarray) -> str:
        return " with ".join(repr(self.labels[column]) for column in columns.tolist())


def _splits(
    n_rows: int, n_all: int, clusters: np.ndarray | None, source: RandomSource
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return rows to fit on and rows to predict: the training rows if there are any, else by folds."""
    if n_all > n_rows:
        return [(np.arange(n_rows, n_all), np.arange(n_rows))]
    units = np.arange(n_rows) if clusters is None else clusters
    if units.max() == 0:
        raise ValueError(
            f"groups holds one group, so nothing is left to fit the conditioning on. Pass {term('X_train')}."
        )
    fold = source.permutations(units.max() + 1, 1)[0][units] % N_FOLDS
    return [(np.flatnonzero(fold != each), np.flatnonzero(fold == each)) for each in range(fold.max() + 1)]
