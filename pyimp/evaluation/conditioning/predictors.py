"""The columns of a table as the terms of a regression: lines, curves, steps, and products of two lines."""

import copy
import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

from pyimp._input.tables import DATES, DURATIONS, check_matrix
from pyimp._runtime.memory import check_memory
from pyimp.evaluation.models.data import Table

N_BINS = 128  # Of ranks.
MOST_LINES = 64  # With more, principal components stand for them all.
_N_COMPONENTS = 16
_MOST_SEARCHED, _N_RELATIVES = 512, 64  # Among more lines, only each line's relatives are searched.
_BLOCK = 128  # Lines whose relatives are found at once.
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
    folds, edges : list of slice, and the int ndarray of their limits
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
    n_passed_over : int
        The lines that were looked at and left out.
    """

    def __init__(self, tables: Sequence[Table], categorical: Collection[int], folds: np.ndarray) -> None:
        self.tables, self.categorical, self.n_rows = tables, categorical, len(folds)
        check_memory(10.0 * self.n_rows * tables[0].n_columns, "Conditioning", "Use fewer rows or columns.")
        self.order = np.argsort(folds, kind="stable")
        self.place, self.edges = np.argsort(self.order), np.bincount(folds + 1).cumsum()
        self.folds = [slice(*each) for each in itertools.pairwise(self.edges.tolist())]
        lines = [
            (column, line.astype(np.float32), bins)
            for column in range(tables[0].n_columns)
            for line, bins in _lines(self.values(column)[self.order])
        ]
        if len(tables) > 1:
            lines.append((-1, standardised(1.0 * (self.order < tables[0].n_rows)).astype(np.float32), None))
        self.origin, self.lines = (np.array([each[part] for each in lines]) for part in (0, 1))
        self._has_curve = np.array([bins is not None for _, _, bins in lines])
        self.curved = np.flatnonzero(self._has_curve)
        self.bins = np.array([lines[line][2] for line in self.curved], np.uint8).reshape(-1, self.n_rows)
        self.some = slice(None, None, math.ceil(self.n_rows / (32 * np.sqrt(max(self.n_rows, 1024)))))
        self.few = np.ascontiguousarray(self.lines[:, self.some])
        self.few_squares = self.few**2
        self.n_cosines = int(np.clip(0.8 * np.sqrt(self.n_rows), 4, 24))
        self.is_wide = len(lines) > MOST_LINES
        if self.is_wide:
            self.axes = randomized_svd(self.few, min(_N_COMPONENTS, self.n_rows), random_state=0)[0].T
            self.components = self.axes @ self.lines
        self.n_passed_over = 0
        self._relatives: dict[int, np.ndarray] = {}
        if len(lines) > _MOST_SEARCHED:
            self._shapes = _shapes(self.few)

    def other_than(self, columns: np.ndarray) -> np.ndarray:
        """Mark the lines that stand for none of these columns."""
        return (self.origin[:, None] != columns).all(axis=1)

    def components_of(self, allowed: np.ndarray) -> np.ndarray:
        """Return the principal components, less the part of the lines that are not `allowed`."""
        barred = np.flatnonzero(~allowed)
        return self.components - self.axes[:, barred] @ self.lines[barred]

    def around(self, columns: np.ndarray) -> Self:
        """Return the lines to search for what predicts some columns: all, or these and their relatives."""
        if len(self.lines) <= _MOST_SEARCHED:
            return self
        own = np.flatnonzero(~self.other_than(columns))
        kept = np.unique(np.concatenate([own, *map(self._relatives_of, own.tolist())]))
        near, is_curved = copy.copy(self), self._has_curve[kept]
        near.origin, near.lines, near.few, near.few_squares = (
            each[kept] for each in (self.origin, self.lines, self.few, self.few_squares)
        )
        near.curved, near.bins = (
            np.flatnonzero(is_curved),
            self.bins[self.curved.searchsorted(kept[is_curved])],
        )
        near.axes, near.n_passed_over = self.axes[:, kept], len(self.lines) - len(kept)
        return near

    def _relatives_of(self, line: int) -> np.ndarray:
        """Return the lines whose shapes go most with a line's value, or with its spread."""
        block, place = divmod(line, _BLOCK)
        if block not in self._relatives:
            value, spread = self._shapes[:2, block * _BLOCK : (block + 1) * _BLOCK]
            strength = sum((value @ each.T) ** 2 for each in self._shapes)
            strength += sum((spread @ each.T) ** 2 for each in self._shapes[:2])
            self._relatives[block] = np.argpartition(-strength, _N_RELATIVES)[:, :_N_RELATIVES].copy()
        return self._relatives[block][place]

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


def _shapes(lines: np.ndarray) -> np.ndarray:
    """Return each line's value, its distance from the middle, and a wave: centred, and of length 1 or 0."""
    shapes = np.array([lines.clip(-3.5, 3.5), np.abs(lines).clip(max=3.5), np.sin(2.5 * lines)])
    shapes -= shapes.mean(axis=2, keepdims=True)
    return shapes / np.maximum(np.linalg.norm(shapes, axis=2, keepdims=True), 1e-3)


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
