"""Oblivious trees, which ask one question on each level: only those that can change are asked again."""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from pyimp._runtime.kernels import inlined, lean_kernel, pick
from pyimp.evaluation.models.data import ALL, Replacement, Table
from pyimp.evaluation.models.evaluators import Head, Insider, Outputs, exact_step, writable

_ROWS = 256  # Rows whose sums stay in the cache.
_LEAST_STEPS, _MOST_LEAVES = 32, 2**10  # Fewer levels, or larger trees, do not repay a staircase.
_CELLS = 2**25  # Of the leaves and derived features of the rows in hand.


class Derived(Protocol):
    """The features that the trees ask about, each computed from some of the table's columns."""

    def reads(self, n_columns: int) -> np.ndarray:
        """Mark the columns of each feature, in an array of shape (n_columns, n_features)."""

    def derive(
        self, wanted: np.ndarray, X: np.ndarray, columns: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """Return the `wanted` features by shuffle and row, when some `columns` of X' take other `values`."""


class Levels(NamedTuple):
    """A tree's level k sets bit k of the leaf if its derived `feature` exceeds its `border`."""

    feature: np.ndarray
    border: np.ndarray
    first_level: np.ndarray  # Of each tree, and one past the last.
    first_leaf: np.ndarray
    value: np.ndarray  # (n_outputs, n_leaves)


class Steps(NamedTuple):
    """The levels that ask about one feature, by their `borders`; those of each border stop at its `ends`.

    As the feature passes a level's border, the bits of the leaf that are not `kept` go from `low` to `high`.
    """

    borders: np.ndarray
    ends: np.ndarray
    tree: np.ndarray
    kept: np.ndarray
    low: np.ndarray
    high: np.ndarray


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


@inlined
def _add_choices(
    first: np.ndarray,
    second: np.ndarray,
    borders: tuple[float, float],
    changes: np.ndarray,
    total: np.ndarray,
) -> None:
    """Add to each row one of its four `changes`, by whether two features exceed their borders."""
    for row in range(len(total)):
        exceeds = first[row] > borders[0]
        low, high = (
            pick(exceeds, changes[1, row], changes[0, row]),
            pick(exceeds, changes[3, row], changes[2, row]),
        )
        total[row] += pick(second[row] > borders[1], high, low)


@lean_kernel
def _add_changes(
    levels: Levels,
    trees: np.ndarray,
    slots: np.ndarray,
    features: np.ndarray,
    leaves: np.ndarray,
    sums: np.ndarray,
    work: tuple[np.ndarray, np.ndarray],
) -> None:
    """Add to the `sums`, by output, shuffle and row, what other `features` change in some `trees`.

    A level's `slots` entry is the place of its feature among those, or -1. Most trees have one or two such
    levels, so that all shuffles of a row choose among a few leaves.
    """
    moved, changes = work
    for start in range(0, leaves.shape[1], _ROWS):
        stop = min(start + _ROWS, leaves.shape[1])
        for tree in trees:
            top, own, count, first, last = levels.first_level[tree], leaves[tree, start:stop], 0, 0, 0
            for level in range(top, levels.first_level[tree + 1]):
                if slots[level] >= 0:
                    count, first, last = count + 1, first if count else level, level
            one, two = np.uint16(1 << (first - top)), np.uint16(1 << (last - top))
            for output in range(len(sums)):
                value, kept = levels.value[output, levels.first_leaf[tree] :], np.uint16(~(one | two))
                for row in range(len(own)):
                    before, rest = value[own[row]], own[row] & kept
                    if count > 2:
                        changes[0, row] = before
                        continue
                    changes[0, row], changes[3, row] = value[rest] - before, value[rest | one | two] - before
                    if count == 2:
                        changes[1, row], changes[2, row] = (
                            value[rest | one] - before,
                            value[rest | two] - before,
                        )
                for shuffle in range(sums.shape[1]):
                    total, values = (
                        sums[output, shuffle, start:stop],
                        features[slots[last], shuffle, start:stop],
                    )
                    border = levels.border[last]
                    if count == 1:
                        for row in range(len(own)):
                            total[row] += pick(values[row] > border, changes[3, row], changes[0, row])
                    elif count == 2:
                        others = features[slots[first], shuffle, start:stop]
                        _add_choices(others, values, (levels.border[first], border), changes, total)
                    else:
                        for row in range(len(own)):
                            moved[row] = own[row]
                        for level in range(first, last + 1):
                            if slots[level] >= 0:
                                values = features[slots[level], shuffle, start:stop]
                                _answer(values, levels.border[level], level - top, moved[: len(own)])
                        for row in range(len(own)):
                            total[row] += value[moved[row]] - changes[0, row]


@inlined
def _count_below(borders: np.ndarray, values: np.ndarray, counts: np.ndarray) -> None:
    """Count the `borders` that each value exceeds. In vector lanes, this beats a binary search."""
    for row in range(len(values)):
        counts[row] = 0
    for border in borders:
        for row in range(len(values)):
            counts[row] += np.uint32(values[row] > border)


@inlined
def _climb(
    steps: Steps, rises: np.ndarray, leaves: np.ndarray, start: int, stop: int, stairs: np.ndarray
) -> None:
    """Fill `stairs` with what some rows' sums have risen by above each border, given each step's by leaf."""
    for place in range(len(steps.ends)):
        total, below = stairs[place + 1], stairs[place]
        for row in range(stop - start):
            total[row] = below[row]
        for at in range(steps.ends[place - 1] if place else 0, steps.ends[place]):
            rise, own = rises[at], leaves[steps.tree[at], start:stop]
            for row in range(len(own)):
                total[row] += rise[own[row]]


@lean_kernel
def _add_steps(
    levels: Levels,
    steps: Steps,
    before: np.ndarray,
    after: np.ndarray,
    leaves: np.ndarray,
    sums: np.ndarray,
    work: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Add to the `sums` what trees change when one feature goes from `before` to `after`, (shuffles, rows).

    A row's sum is a staircase in that feature. It is built once, and serves any number of shuffles.
    """
    stairs, rises, counts = work
    for output in range(len(sums)):
        for at, tree in enumerate(steps.tree):
            value, kept = levels.value[output, levels.first_leaf[tree] :], steps.kept[at]
            for leaf in range(1 << (levels.first_level[tree + 1] - levels.first_level[tree])):
                rest = np.uint16(leaf) & kept
                rises[at, leaf] = value[rest | steps.high[at]] - value[rest | steps.low[at]]
        for start in range(0, leaves.shape[1], _ROWS):
            stop = min(start + _ROWS, leaves.shape[1])
            _climb(steps, rises, leaves, start, stop, stairs)
            _count_below(steps.borders, before[start:stop], counts[0])
            for shuffle in range(len(after)):
                _count_below(steps.borders, after[shuffle, start:stop], counts[1])
                total = sums[output, shuffle, start:stop]
                for row in range(len(total)):
                    total[row] += stairs[counts[1, row], row] - stairs[counts[0, row], row]


class ObliviousEvaluator(Insider):
    """Evaluates a sum of oblivious trees, on features that are `derived` from the table's columns."""

    name = "trees"

    def __init__(
        self, levels: Levels, offset: np.ndarray, derived: Derived, head: Head, table: Table
    ) -> None:
        self.derived, self.head, self.table = derived, head, table
        self.n_trees = len(levels.first_leaf)
        peak = np.abs(levels.value).max(axis=1)
        step = exact_step(2 * self.n_trees * peak + np.abs(offset))[:, None]
        self.levels, self.offset = (
            levels._replace(value=np.rint(levels.value / step) * step),
            np.rint(offset[:, None] / step) * step,
        )
        self.tree = np.repeat(np.arange(self.n_trees), np.diff(levels.first_level))
        self.most_leaves = 2 ** int(np.diff(levels.first_level).max(initial=0))
        self.reads = derived.reads(table.n_columns)
        self.capacity = max(512, min(2**16, _CELLS // (self.n_trees + self.reads.shape[1])))

    def _descended(self, rows: slice) -> list[np.ndarray]:
        """Return the columns, derived features, leaves and sums, each with the rows on its last axis."""
        X = np.ascontiguousarray(self.table.numbers(rows).T)
        wanted, count = np.arange(self.reads.shape[1]), X.shape[1]
        features = self.derived.derive(wanted, X, wanted[:0], np.empty((0, 1, count))).reshape(-1, count)
        leaves, sums = np.zeros((self.n_trees, count), dtype=np.uint16), np.repeat(self.offset, count, axis=1)
        _descend(Levels(*writable(*self.levels)), features, leaves, sums)
        return [X, features, leaves, sums]

    @functools.cached_property
    def _whole(self) -> list[np.ndarray]:
        return self._descended(ALL)

    def _intact(self, rows: slice) -> list[np.ndarray]:
        if self.table.n_rows > self.capacity:
            return self._descended(rows)
        return [each[:, rows] for each in self._whole]

    def intact(self, rows: slice) -> Outputs:
        return self.head(self._intact(rows)[3].T.copy())

    def _steps(self, chosen: np.ndarray) -> Steps:
        """Return the steps of the `chosen` levels, which are all that their trees ask about one feature."""
        chosen = chosen[np.lexsort((self.levels.border[chosen], self.tree[chosen]))]
        tree, border = self.tree[chosen], self.levels.border[chosen]
        bit = 1 << (chosen - self.levels.first_level[tree])
        high = bit.cumsum() - (bit.cumsum() - bit)[tree.searchsorted(tree)]
        masks = np.array([~high[tree.searchsorted(tree, "right") - 1], high - bit, high]).astype(np.uint16)
        borders, counts = np.unique(border, return_counts=True)
        order = border.argsort()
        return Steps(borders, counts.cumsum(), tree[order], *masks.take(order, axis=1))

    def replaced(self, rows: slice, replacements: Iterable[Replacement]) -> Iterator[Outputs]:
        intact = writable(*self._intact(rows))
        for each in replacements:
            _, n_shuffles, n_rows = each.values.shape
            if len(each.columns) == 1 and len(np.unique(each.values[0, 0, :100])) < n_shuffles:
                codes, values = pd.factorize(each.values.ravel(), use_na_sentinel=False)
                if len(values) < n_shuffles:  # Each value is then tried once on all rows.
                    sums = self._sums(intact, each.columns, values[None, :, None].repeat(n_rows, axis=2))
                    yield self.head(sums.transpose(1, 2, 0)[codes.reshape(-1, n_rows), np.arange(n_rows)])
                    continue
            yield self.head(self._sums(intact, each.columns, each.values).transpose(1, 2, 0))

    def _sums(self, intact: list[np.ndarray], columns: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the sums by output, shuffle and row, when some `columns` take other `values`."""
        (X, before, leaves, sums), levels = intact, Levels(*writable(*self.levels))
        is_changed = self.reads[columns].any(axis=0)
        after = self.derived.derive(np.flatnonzero(is_changed), X, columns, values)
        slots = np.where(is_changed, is_changed.cumsum() - 1, -1)[levels.feature]
        sums, asked = np.repeat(sums[:, None], values.shape[1], axis=1), np.flatnonzero(slots >= 0)
        feature, tree = levels.feature[asked], self.tree[asked]
        is_alone = np.bincount(tree, feature != feature[tree.searchsorted(tree)])[tree] == 0
        climbed = np.bincount(feature[is_alone], minlength=len(before)) >= _LEAST_STEPS
        climbed &= self.most_leaves <= _MOST_LEAVES
        for each in np.flatnonzero(climbed):
            steps = self._steps(own := asked[is_alone & (feature == each)])
            stairs, rises = np.zeros((len(steps.ends) + 1, _ROWS)), np.empty((len(own), self.most_leaves))
            room = stairs, rises, np.empty((2, _ROWS), np.uint32)
            _add_steps(levels, steps, before[each], after[slots[own[0]]], leaves, sums, room)
        others = np.flatnonzero(np.bincount(tree[~(is_alone & climbed[feature])]))
        work = np.empty(_ROWS, np.uint16), np.empty((4, _ROWS))
        _add_changes(levels, others, slots, after, leaves, sums, work)
        return sums
