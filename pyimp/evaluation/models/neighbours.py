"""Nearest neighbours under replaced columns: one term of each squared distance is exchanged."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pyimp._runtime.kernels import inlined, lean_kernel, pick
from pyimp.evaluation.models.data import Replacement, Table
from pyimp.evaluation.models.evaluators import Head, Insider, Outputs, writable

_CELLS = 2**23  # Of a matrix of distances.
_MOST_COLUMNS = 32  # With more replaced at once, the model's own matrix product is faster.


class _Work(NamedTuple):
    rest: np.ndarray  # The squared distances without the replaced columns.
    squares: np.ndarray  # With their new values.
    least: np.ndarray  # The least of these in each group. Point i is in group i modulo their number.
    found: np.ndarray
    nearest: np.ndarray  # One more than the neighbours, the nearest first.


@inlined
def _add_term(squares: np.ndarray, before: np.ndarray, value: float, points: np.ndarray, sign: float) -> None:
    for point in range(len(points)):
        squares[point] = before[point] + sign * (value - points[point]) ** 2


@inlined
def _find_nearest(work: _Work) -> None:
    """Fill `nearest`. The k-th smallest of the groups' minima is a bound that few points are within."""
    _, squares, least, found, nearest = work
    for group in range(len(least)):
        least[group] = squares[group]
    for start in range(len(least), len(squares), len(least)):
        run = squares[start : start + len(least)]
        for group in range(len(least)):
            least[group] = run[group] if run[group] < least[group] else least[group]
    bound, count = -np.inf, 0
    for group in range(len(least)):
        below = 0
        for other in range(len(least)):
            below += least[other] < least[group]
        bound = max(bound, pick(below < len(nearest), least[group], -np.inf))
    for group in range(len(least)):
        if least[group] <= bound:
            for point in range(group, len(squares), len(least)):
                found[np.uint32(count)] = point
                count += squares[np.uint32(point)] <= bound
    for place in range(count):
        rank = 0
        for other in range(count):
            own, theirs = squares[found[place]], squares[found[other]]
            rank += (theirs < own) | ((theirs == own) & (other < place))
        if rank < len(nearest):
            nearest[rank] = found[place]


@lean_kernel
def _vote(
    whole: np.ndarray,
    points: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    targets: np.ndarray,
    by_distance: bool,
    sums: np.ndarray,
    gaps: np.ndarray,
    work: _Work,
) -> None:
    """Add up the neighbours' weighted `targets` by shuffle and row, and note the least gap that matters."""
    rest, squares, _, _, nearest = work
    for row in range(len(whole)):
        for column in range(len(points)):
            _add_term(rest, rest if column else whole[row], old[column, row], points[column], -1.0)
        for shuffle in range(new.shape[1]):
            for column in range(len(points)):
                _add_term(
                    squares, squares if column else rest, new[column, shuffle, row], points[column], 1.0
                )
            _find_nearest(work)
            last = 0.0
            for rank in range(len(nearest)):
                square = squares[nearest[rank]]
                if by_distance or rank == len(nearest) - 1:
                    gaps[shuffle, row] = min(gaps[shuffle, row], square - last)
                last, weight = square, 1 / np.sqrt(square) if by_distance else 1.0
                for output in range(targets.shape[1] if rank < len(nearest) - 1 else 0):
                    sums[shuffle, row, output] += weight * targets[nearest[rank], output]


class NeighbourEvaluator(Insider):
    """Averages the `targets` of the k nearest `points`, perhaps weighted by their inverse distance.

    Which of two equally distant points counts is up to the model, so `predict` is asked about such rows.
    """

    name = "neighbours"

    def __init__(
        self,
        points: np.ndarray,
        targets: np.ndarray,
        k: int,
        by_distance: bool,
        predict: Callable[[Any], Any],
        head: Head,
        table: Table,
    ) -> None:
        self.k, self.by_distance, self.predict, self.head, self.table = k, by_distance, predict, head, table
        self.targets = np.column_stack([targets, np.ones(len(points))])  # The last sums the weights.
        self.n_groups = 32 * math.ceil(max(2 * (k + 1), math.sqrt(k * len(points)) / 3) / 32)
        # Points at an infinite distance fill up the groups.
        self.points = np.zeros((points.shape[1], self.n_groups * math.ceil(len(points) / self.n_groups)))
        self.points[:, : len(points)] = points.T
        self.norms = np.square(self.points).sum(axis=0)
        self.reach, self.norms[len(points) :] = self.norms.max(), np.inf
        self.rounding = 1e-6 if points.dtype == np.float32 else 1e-11
        self.capacity = max(32, _CELLS // len(points))

    @property
    def pays(self) -> bool:
        """Whether enough of the first rows have neighbours that no tie leaves in doubt."""
        first = slice(0, min(32, self.table.n_rows))
        return next(self._means(first, [self._unchanged(first)]))[2].mean() > 0.3

    def _unchanged(self, rows: slice) -> Replacement:
        return Replacement(np.zeros(1, dtype=np.int64), self.table.column(0, rows)[None, None])

    def intact(self, rows: slice) -> Outputs:
        return {name: array[0] for name, array in next(self.replaced(rows, [self._unchanged(rows)])).items()}

    def replaced(self, rows: slice, replacements: Iterable[Replacement]) -> Iterator[Outputs]:
        for each, means, is_clear in self._means(rows, replacements):
            shuffle, row = np.nonzero(~is_clear)
            if len(row):
                tied = self.table.take(self.table.stack(rows, len(means), [each]), row * len(means) + shuffle)
                means[shuffle, row] = np.reshape(self.predict(tied), (len(row), -1))
            yield self.head(means)

    def _means(
        self, rows: slice, replacements: Iterable[Replacement]
    ) -> Iterator[tuple[Replacement, np.ndarray, np.ndarray]]:
        """Yield each replacement, its means by shuffle and row, and which of those no rounding can change."""
        X = self.table.numbers(rows)
        norms, whole = np.square(X).sum(axis=1), -2 * X @ self.points
        whole += self.norms
        whole += norms[:, None]
        rest, squares = np.empty((2, len(self.norms)))
        found, nearest = np.empty(len(rest) + 1, np.uint32), np.zeros(self.k + 1, np.uint32)
        work, [targets] = (
            _Work(rest, squares, np.empty(self.n_groups), found, nearest),
            writable(self.targets),
        )
        for each in replacements:
            shape = each.values.shape[1:]
            sums, gaps = np.zeros((*shape, self.targets.shape[1])), np.zeros(shape)
            if len(each.columns) <= _MOST_COLUMNS:
                gaps += np.inf
                points, old, new = writable(self.points[each.columns], X.T[each.columns], each.values)
                _vote(whole, points, old, new, targets, self.by_distance, sums, gaps, work)
            is_clear = gaps > self.rounding * (self.reach + norms + np.square(each.values).sum(axis=0))
            yield (
                each,
                np.divide(sums[..., :-1], sums[..., -1:], out=sums[..., :-1], where=is_clear[..., None]),
                is_clear,
            )
