"""The columns of a table as the terms of a regression: lines, curves, steps, and products of two lines."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

from pyimp._input.tables import DATES, DURATIONS, check_matrix
from pyimp._runtime.memory import check_memory
from pyimp.evaluation.models.data import Table

N_BINS = 128  # Of ranks.
MOST_LINES = 64  # With more, principal components stand for them all.
_N_COMPONENTS = 16
_MOST_INDICATORS = 50  # A column tells apart only this many of its commonest categories.

# Positions of lines: one is a line, and two are their product. With CURVE second, a curve in the first.
# With CURVE - k second, a step up at its bin k.
Term = tuple[int, ...]
CURVE = -1


def standardised(values: np.ndarray) -> np.ndarray:
    """Return a vector with mean 0 and variance 1, or all 0. What is not finite becomes 0."""
    is_known = np.isfinite(values)
    if not is_known.all():
        result = np.zeros(len(values))
        result[is_known] = standardised(values[is_known])
        return result
    if not len(values) or not (extent := np.ptp(values)):
        return np.zeros(len(values))
    centred = (values - values.mean()) / extent  # Dividing first keeps the squares of any unit in range.
    return centred / np.sqrt(centred @ centred / len(values))


def indicators(values: np.ndarray) -> np.ndarray:
    """Mark the commonest categories, a gap being one, in an array of shape (n_categories, n_rows)."""
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    return 1.0 * (codes == np.argsort(-np.bincount(codes), kind="stable")[:_MOST_INDICATORS, None])


class Predictors:
    """The rows of some tables, one after another and then sorted by their `folds`.

    Attributes
    ----------
    order, place : int ndarray of shape (n_rows,)
        Where each row here was in the tables, and the reverse.
    folds : list of slice
    lines : float32 ndarray of shape (n_lines, n_rows)
        Standardised numbers, with indicators for categories, for gaps, and for the table that a row is from.
    origin : int ndarray of shape (n_lines,)
        The column that each line stands for, or -1.
    curved : int ndarray
        The lines with more than two values.
    bins : uint8 ndarray of shape (len(curved), n_rows)
        Their ranks, cut into `N_BINS`. A gap is in one more bin.
    few, few_squares : float32 ndarray
        The lines of the rows `some`, which are enough for a first look at products.
    """

    def __init__(self, tables: Sequence[Table], categorical: Collection[int], folds: np.ndarray) -> None:
        self.tables, self.categorical, self.n_rows = tables, categorical, len(folds)
        check_memory(10.0 * self.n_rows * tables[0].n_columns, "Conditioning", "Use fewer rows or columns.")
        self.order = np.argsort(folds, kind="stable")
        self.place, ends = np.argsort(self.order), np.bincount(folds).cumsum().tolist()
        self.folds = [slice(*each) for each in itertools.pairwise([0, *ends])]
        lines = [
            (column, line.astype(np.float32), bins)
            for column in range(tables[0].n_columns)
            for line, bins in _lines(self.values(column)[self.order])
        ]
        if len(tables) > 1:
            lines.append((-1, standardised(1.0 * (self.order < tables[0].n_rows)).astype(np.float32), None))
        self.origin, self.lines = (np.array([each[part] for each in lines]) for part in (0, 1))
        self.curved = np.flatnonzero([bins is not None for _, _, bins in lines])
        self.bins = np.array([lines[line][2] for line in self.curved], np.uint8).reshape(-1, self.n_rows)
        self.some = slice(None, None, math.ceil(self.n_rows / (32 * np.sqrt(max(self.n_rows, 1024)))))
        self.few = np.ascontiguousarray(self.lines[:, self.some])
        self.few_squares = self.few**2
        self.n_cosines = int(np.clip(0.8 * np.sqrt(self.n_rows), 4, 24))
        self.is_wide = len(lines) > MOST_LINES
        if self.is_wide:
            self.axes = randomized_svd(self.few, min(_N_COMPONENTS, self.n_rows), random_state=0)[0].T
            self.components = self.axes @ self.lines

    def values(self, column: int) -> np.ndarray:
        """Return a column in the order of the tables: floats for numbers and dates, else objects."""
        values = np.concatenate([table.raw(column) for table in self.tables])
        if column in self.categorical:
            return values.astype(object)
        if all(table.numeric[column] for table in self.tables):
            return values
        is_date = pd.api.types.infer_dtype(values) in DATES + DURATIONS
        return (
            check_matrix(pd.DataFrame(values), "X", allow_nan=True)[:, 0]
            if is_date
            else values.astype(object)
        )

    def expand(self, term: Term) -> np.ndarray:
        """Return a term's functions of each row, of shape (n_functions, n_rows)."""
        if term[-1] < CURVE:
            bins = self.bins[self.curved.searchsorted(term[0])][None]
            return np.where(bins < N_BINS, np.sign(bins + 0.5 - (CURVE - term[-1])), 0).astype(np.float32)
        if term[-1] != CURVE:
            return (
                self.lines[list(term)]
                .prod(axis=0, keepdims=True)
                .clip(*(-12, 12) if len(term) > 1 else (-1e9, 1e9))
            )
        # Cosines that fade with their frequency, along a scale halfway between values and ranks.
        near, bins = self.lines[term[0]].clip(-3.5, 3.5), self.bins[self.curved.searchsorted(term[0])]
        ranks = (bins + np.float32(0.5)) / N_BINS
        angle = np.float32(np.pi / 2) * (ranks + (near - near.min()) / (np.ptp(near) or np.float32(1)))
        frequencies = np.arange(1, self.n_cosines + 1, dtype=np.float32)[:, None]
        curve = frequencies * angle
        np.cos(curve, out=curve)
        curve[:, bins == N_BINS] = 0
        return np.divide(curve, np.maximum(frequencies / 3, 1), out=curve)


def _lines(values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """Yield a column's lines, each with the bins of its ranks if it can have a curve."""
    if values.dtype == object:
        marks = indicators(values)
        # The second of two indicators says nothing new.
        yield from ((standardised(each), None) for each in marks[: 1 if len(marks) == 2 else None])
        return
    is_known = np.isfinite(values)
    _, codes, counts = np.unique(values[is_known], return_inverse=True, return_counts=True)
    bins = np.full(len(values), N_BINS, dtype=np.uint8)
    bins[is_known] = (N_BINS * (counts.cumsum() - counts / 2) / max(1, len(codes)))[codes]
    yield standardised(values), bins if len(counts) > 2 else None
    if not is_known.all():
        yield standardised(1.0 * is_known), None
