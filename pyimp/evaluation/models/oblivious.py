"""Oblivious trees, which ask one question on each level: only those that can change are asked again."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pyimp._runtime.kernels import inlined, lean_kernel, pick
from pyimp.evaluation.models.data import Replacement, Table
from pyimp.evaluation.models.evaluators import Head, Insider, Outputs, exact_step, writable

_ROWS = 256  # Rows whose sums stay in the cache.
_CELLS = 2**25  # Of the leaves and derived features of the rows in hand.


class Derived(NamedTuple):
    """So many features, which `write` computes from the values of some columns into its second argument."""

    columns: Sequence[int]
    size: int
    write: Callable[[Mapping[int, np.ndarray], np.ndarray], object]


class Levels(NamedTuple):
    """A tree's level k sets bit k of the leaf if its derived `feature` exceeds its `border`."""

    feature: np.ndarray
    border: np.ndarray
    first_level: np.ndarray  # Of each tree, and one past the last.
    first_leaf: np.ndarray
    value: np.ndarray  # (n_outputs, n_leaves)


@inlined
def _answer(values: np.ndarray, border: float, bit: int, leaves: np.ndarray) -> None:
    mask, others = np.uint16(1 << bit), np.uint16(~(1 << bit))
    for row in range(len(leaves)):
        leaves[row] = leaves[row] & others | (mask if values[row] > border else np.uint16(0))


@lean_kernel
def _descend(levels: Levels, features: np.ndarray, leaves: np.ndarray, sums: np.ndarray) -> None:
    """Find each tree's `leaves`, and add their values to the `sums` by output and row."""
    for tree in range(len(leaves)):
        own = leaves[tree]
        for bit, level in enumerate(range(levels.first_level[tree], levels.first_level[tree + 1])):
            _answer(features[levels.feature[level]], levels.border[level], bit, own)
        for output in range(len(sums)):
            value, total = levels.value[output, levels.first_leaf[tree] :], sums[output]
            for row in range(len(own)):
                total[row] += value[own[row]]


@lean_kernel
def _add_changes(
    levels: Levels,
    trees: np.ndarray,
    slots: np.ndarray,
    features: np.ndarray,
    leaves: np.ndarray,
    sums: np.ndarray,
    work: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Add to the `sums`, by output, shuffle and row, what other `features` change in some `trees`.

    A level's `slots` entry is the place of its feature among those, or -1. Most trees have one such level, so
    that all shuffles of a row choose between two leaves.
    """
    moved, low, high = work
    for start in range(0, leaves.shape[1], _ROWS):
        stop = min(start + _ROWS, leaves.shape[1])
        for tree in trees:
            first, own, count, last = levels.first_level[tree], leaves[tree, start:stop], 0, 0
            for level in range(first, levels.first_level[tree + 1]):
                if slots[level] >= 0:
                    count, last = count + 1, level
            for output in range(len(sums)):
                value, bit = levels.value[output, levels.first_leaf[tree] :], np.uint16(1 << (last - first))
                for row in range(len(own)):
                    low[row] = value[own[row]]
                if count == 1:
                    for row in range(len(own)):
                        change = value[own[row] ^ bit] - low[row]
                        low[row], high[row] = change * (own[row] & bit != 0), change * (own[row] & bit == 0)
                for shuffle in range(sums.shape[1]):
                    total = sums[output, shuffle, start:stop]
                    if count == 1:
                        values, border = features[slots[last], shuffle, start:stop], levels.border[last]
                        for row in range(len(own)):
                            total[row] += pick(values[row] > border, high[row], low[row])
                        continue
                    for row in range(len(own)):
                        moved[row] = own[row]
                    for level in range(first, last + 1):
                        if slots[level] >= 0:
                            values = features[slots[level], shuffle, start:stop]
                            _answer(values, levels.border[level], level - first, moved[: len(own)])
                    for row in range(len(own)):
                        total[row] += value[moved[row]] - low[row]


class ObliviousEvaluator(Insider):
    """Evaluates a sum of oblivious trees, on features that are `derived` from the table's columns."""

    name = "trees"

    def __init__(
        self, levels: Levels, offset: np.ndarray, derived: Sequence[Derived], head: Head, table: Table
    ) -> None:
        self.derived, self.head, self.table = derived, head, table
        self.n_trees, self.sizes = len(levels.first_leaf), np.array([each.size for each in derived])
        peak = np.abs(levels.value).max(axis=1)
        step = exact_step(2 * self.n_trees * peak + np.abs(offset))[:, None]
        self.levels, self.offset = (
            levels._replace(value=np.rint(levels.value / step) * step),
            np.rint(offset[:, None] / step) * step,
        )
        self.tree = np.repeat(np.arange(self.n_trees), np.diff(levels.first_level))
        self.reads = np.zeros((table.n_columns, len(derived)), dtype=bool)
        for at, each in enumerate(derived):
            self.reads[each.columns, at] = True
        self.capacity = max(512, min(2**16, _CELLS // (self.n_trees + int(self.sizes.sum()))))

    def _features(
        self, is_wanted: np.ndarray, columns: Mapping[int, np.ndarray], shape: tuple[int, ...]
    ) -> np.ndarray:
        features, start = np.empty((self.sizes @ is_wanted, *shape), dtype=np.float32), 0
        for each in itertools.compress(self.derived, is_wanted):
            each.write(columns, features[start : start + each.size])
            start += each.size
        return features

    def _intact(self, rows: slice) -> tuple[dict[int, np.ndarray], np.ndarray, np.ndarray]:
        X = self.table.numbers(rows)
        columns = dict(enumerate(np.ascontiguousarray(X.T)[:, None]))
        features = self._features(np.ones(len(self.derived), dtype=bool), columns, (1, len(X)))
        leaves, sums = (
            np.zeros((self.n_trees, len(X)), dtype=np.uint16),
            np.repeat(self.offset, len(X), axis=1),
        )
        _descend(Levels(*writable(*self.levels)), features.reshape(-1, len(X)), leaves, sums)
        return columns, leaves, sums

    def intact(self, rows: slice) -> Outputs:
        return self.head(self._intact(rows)[2].T)

    def replaced(self, rows: slice, replacements: Iterable[Replacement]) -> Iterator[Outputs]:
        (columns, leaves, intact), levels = self._intact(rows), Levels(*writable(*self.levels))
        work = np.empty(_ROWS, np.uint16), np.empty(_ROWS), np.empty(_ROWS)
        for each in replacements:
            is_changed, shape = self.reads[each.columns].any(axis=0), each.values.shape[1:]
            features = self._features(
                is_changed, columns | dict(zip(each.columns.tolist(), each.values, strict=True)), shape
            )
            is_changed = is_changed.repeat(self.sizes)
            slots = np.where(is_changed, is_changed.cumsum() - 1, -1)[levels.feature]
            sums = np.repeat(intact[:, None], shape[0], axis=1)
            _add_changes(
                levels,
                np.flatnonzero(np.bincount(self.tree[slots >= 0])),
                slots,
                features,
                leaves,
                sums,
                work,
            )
            yield self.head(sums.transpose(1, 2, 0))
