"""Conditional samplers, and stand-ins for the response that take out what a sampler's error would add."""

import dataclasses
import math
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import rankdata

from pyimp._runtime.random import RandomSource
from pyimp._runtime.wording import either, term
from pyimp.evaluation.conditioning.cells import draw_in_cells, typical_rows
from pyimp.evaluation.conditioning.learners import Learner
from pyimp.evaluation.conditioning.predictors import Predictors, indicators, standardised
from pyimp.evaluation.conditioning.regression import Basis, blend, regress
from pyimp.evaluation.models.data import SparseTable, Table, is_whole
from pyimp.evaluation.response import Truth
from pyimp.evaluation.samplers import Sampler, StandIn

_N_FOLDS = 8
_FEW_VALUES = 10  # Whole numbers with at most this many distinct values are predicted as categories.
_FAR = 5  # Standard deviations, beyond which a feature's value does not pull on its regression.


class Conditioner:
    """Makes the conditional sampler of any columns.

    Parameters
    ----------
    tables : list of Table
        The evaluated rows, then any training rows. All are learnt from, and all can be donors.
    y_train : ndarray or None
        The training rows' responses in the form of ``truth.y``, as floats, NaN where unknown.
    categorical : list of int, optional
        The numeric columns that hold categories.
    """

    def __init__(
        self,
        tables: Sequence[Table],
        truth: Truth,
        y_train: np.ndarray | None,
        learner: Learner,
        n_repeats: int,
        source: RandomSource,
        *,
        categorical: Collection[int] | None = None,
        clusters: np.ndarray | None = None,
    ) -> None:
        if any(isinstance(table, SparseTable) for table in tables):
            raise ValueError(
                f"Conditioning needs dense data, so {term('X')} and {term('X_train')} cannot be sparse. "
                f"Pass {either('X.toarray()', 'as.matrix(data)')}."
            )
        self.table, self.truth, self.learner, self.guesses = tables[0], truth, learner, categorical is None
        self.shape, count = (n_repeats, self.table.n_rows), sum(table.n_rows for table in tables)
        own = np.arange(self.table.n_rows) if clusters is None else clusters
        self.units = np.concatenate([own, own.max() + 1 + np.arange(count - len(own))])
        self.order, self.is_grouped = source.permutations(count, 1)[0], clusters is not None
        folds = source.permutations(self.units.max() + 1, 1)[0][self.units] % _N_FOLDS
        self.predictors = Predictors(tables, categorical or (), folds)
        self.basis = Basis.of(self.predictors, np.ones(count, dtype=bool))
        self._learn_response(y_train)

    def _learn_response(self, y_train: np.ndarray | None) -> None:
        truth, others = self.truth, self.predictors.n_rows - self.table.n_rows
        y = truth.y.reshape(len(truth.y), -1).astype(float)
        y[truth.weights == 0] = np.nan
        y = np.vstack(
            [y, np.full((others, y.shape[1]), np.nan) if y_train is None else y_train.reshape(others, -1)]
        )
        y = y[self.predictors.order]
        self.has_y = ~np.isnan(y).any(axis=1)
        if truth.task == "survival":
            y[self.has_y, 0] = rankdata(y[self.has_y, 0])
        targets = 1.0 * (np.arange(truth.n_classes)[:, None] == y.T) if truth.task == "classes" else y.T
        self.centre = targets[:, self.has_y].mean(axis=1, keepdims=True)
        centred = np.where(self.has_y, targets - self.centre, 0)
        extent = np.abs(centred).max(axis=1, keepdims=True)
        self.scale = np.where((extent > 0) & (truth.task != "classes"), extent, 1)
        self.y = centred / self.scale
        anything = np.ones(len(self.predictors.origin), dtype=bool)
        basis = self.basis.on(self.has_y)
        self.y_terms = regress(basis, self.y, anything)[1]
        self.y_basis = basis.extended(self.y_terms)

    def __call__(self, columns: np.ndarray) -> Sampler:
        whole = dataclasses.replace(self.basis, predictors=self.predictors.around(columns))
        allowed, n_rows = whole.predictors.other_than(columns), self.table.n_rows
        points, owns, errors = zip(
            *(self._column(column, allowed, whole) for column in columns.tolist()), strict=True
        )
        given = np.array([self._donations(column) for column in columns.tolist()])
        pool = np.flatnonzero(np.r_[np.ones(n_rows, dtype=bool), ~np.isneginf(given[:, n_rows:]).any(axis=0)])
        order = self.order if len(pool) == len(self.order) else self.order[pool].argsort()
        places = self.predictors.place[pool]
        cell, donors = draw_in_cells(
            np.vstack(points).take(places, axis=1), self.units[pool], order, self.shape
        )
        typical = typical_rows(cell, np.vstack(owns).take(places, axis=1))[cell[:n_rows]]
        left, total = np.sum(errors, axis=0)
        stand_in = self.stand_in(columns, typical)
        explained = max(0.0, 1 - left / total) if total else np.nan
        return Sampler(columns, given.take(pool, axis=1), donors, stand_in=stand_in, explained=explained)

    def stand_in(self, columns: np.ndarray, typical: np.ndarray) -> StandIn:
        """Return a stand-in for the response that is predicted without some columns."""
        expected = self._expected(self.predictors.other_than(columns))
        return StandIn(self.truth, expected, typical[None], self.units, self.order, self.shape[0])

    def _column(
        self, column: int, allowed: np.ndarray, whole: Basis
    ) -> tuple[np.ndarray, np.ndarray, tuple[float, float]]:
        """Return what is predicted of a column, its values as numbers, and the shares left and in all."""
        values = self.predictors.values(column)[self.predictors.order]
        is_category = self._is_category(values)
        basis = whole if is_category else whole.on(np.isfinite(values))
        own = indicators(values) if is_category else standardised(values).clip(-_FAR, _FAR)[None]
        mean, left = self._predicted(own, allowed, basis, self.learner)
        error, total = (
            np.vdot(each, each) / max(1, basis.known.sum()) for each in (left, left + mean * basis.known)
        )
        points = [mean] if is_category else [mean, self._predicted(np.abs(left), allowed, basis, None)[0]]
        points = [each / (np.sqrt(error + 1e-6 * total) or 1) for each in points]
        if basis is not whole:
            gaps, missed = self._predicted(1.0 * basis.known[None], allowed, whole, self.learner)
            points.append(gaps / (missed.std() + 1e-3))
            own = np.vstack([own, 4.0 * basis.known])
        return np.vstack(points), own, (error / (total or 1), float(total > 0))

    def _is_category(self, values: np.ndarray) -> bool:
        return values.dtype == object or (self.guesses and _has_few_values(values))

    def _predicted(
        self, targets: np.ndarray, allowed: np.ndarray, basis: Basis, learner: Learner | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return centred predictions, and the residuals. Without a `learner`, no product is sought."""
        known = basis.known
        centre = (targets * known).sum(axis=1, keepdims=True) / max(1, known.sum())
        centred = (targets - centre) * known
        ridge = regress(basis, centred, allowed, products=learner is not None)[0]
        candidates = [np.zeros(ridge.shape), ridge]
        if learner and learner.name != "ridge" and allowed.any() and centred.any():
            X, folds = (
                np.ascontiguousarray(basis.predictors.lines[allowed].T, dtype=float),
                self.predictors.folds,
            )
            other = learner.predict(X, targets.T, (ridge + centre).T, known, folds, not self.is_grouped)
            candidates.append(other.T - centre)
        predicted = blend(candidates, centred, known) if any(each.any() for each in candidates) else ridge
        return predicted, (centred - predicted) * known

    def _donations(self, column: int) -> np.ndarray:
        """Return each row's value in the terms of `Table.column`; -inf if a training row cannot give."""
        own, values = self.table.column(column), self.predictors.values(column)
        if len(values) == len(own):
            return own
        if not self._is_category(values) and self.table.numeric[column]:
            theirs = values[len(own) :]
            # The model is known to take only what is like the evaluated values.
            is_like = np.isfinite(theirs) | (np.isnan(theirs) & np.isnan(own).any())
            return np.concatenate([own, np.where(is_like, theirs, -np.inf)])
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        by_code = np.full(codes.max() + 1, -np.inf)
        by_code[codes[: len(own)]] = own
        return np.concatenate([own, by_code[codes[len(own) :]]])

    def _expected(self, allowed: np.ndarray) -> np.ndarray:
        """Predict the evaluated rows' responses or probabilities, with a column for each row."""
        fitted = regress(self.y_basis, self.y, allowed, self.y_terms)[0]
        candidates = [np.zeros(fitted.shape), fitted]
        if self.truth.task == "classes":
            # A straight fit to indicators points the right way, but has to be bent to give probabilities.
            shares, straight = np.maximum(self.centre, 1e-9), np.maximum(self.centre + fitted, 1e-9)
            bent = softmax(np.multiply.outer([1, 2, 4], fitted / shares) + np.log(shares), axis=1)
            candidates[1:] = np.array([straight / straight.sum(axis=0), *bent]) - self.centre
        return (blend(candidates, self.y, self.has_y) * self.scale + self.centre)[
            :, self.predictors.place[: self.table.n_rows]
        ]


def _has_few_values(values: np.ndarray) -> bool:
    if len({each for each in values[:20].tolist() if math.isfinite(each)}) > _FEW_VALUES:
        return False
    distinct = np.unique(values[~np.isnan(values)])
    return len(distinct) <= (_FEW_VALUES if is_whole(distinct) else 2)
