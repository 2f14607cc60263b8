"""Tree ensembles under replaced columns: only the paths that change are walked again."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyimp._runtime.kernels import inlined, lean_kernel
from pyimp._runtime.memory import chunks
from pyimp.evaluation.models.data import Replacement, Table
from pyimp.evaluation.models.evaluators import UPDATE_CELLS, Head, Insider, Outputs
from pyimp.trees.table import TreeSum

MAX_SHUFFLES = 32  # The shuffles of one walk are the bits of an integer.
_ROWS = 1024  # Rows walked together: enough to repay bringing a deep tree into the cache.
_WALKS = 2**20  # Pairs of a row and a tree in one call of the kernel, so that Ctrl-C is heard.
_NONE = 2**32 - 1  # The -1 of a node table, once unsigned. Unsigned indices need no check of their sign.


class _Nodes(NamedTuple):
    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    children: np.ndarray  # (n_nodes, 2)
    value: np.ndarray
    roots: np.ndarray
    first_output: np.ndarray


class _Work(NamedTuple):
    """A replaced column has an `owner`, its replacement, and a `slot` in the replaced values.

    Shuffles travel together as a set of bits. A detour is such a set that has left a row's intact path.
    """

    owner: np.ndarray  # One past the last owner for a column that stays.
    slot: np.ndarray
    leaf: np.ndarray  # How far each intact row has come.
    on_path: np.ndarray  # (n_rows, n_owners): the shuffles that have not left it.
    forks: np.ndarray  # Row, node and side of one level's cuts on replaced columns.
    detours: np.ndarray  # Row, node, owner and shuffles.
    walking: np.ndarray  # The rows or detours that have not reached a leaf.


@inlined
def _side(nodes: _Nodes, node: int, value: float) -> np.uint32:
    is_left = (value <= nodes.threshold[node]) | ((value != value) & nodes.missing_left[node])
    return np.uint32(is_left ^ True)


@inlined
def _left_shuffles(nodes: _Nodes, node: int, replaced: np.ndarray, row: int, slot: int) -> int:
    bits, threshold, missing_left = 0, nodes.threshold[node], nodes.missing_left[node]
    for shuffle in range(replaced.shape[2]):
        value = replaced[row, slot, shuffle]
        bits |= ((value <= threshold) | ((value != value) & missing_left)) << shuffle
    return bits


@inlined
def _walk_intact(nodes: _Nodes, root: int, X: np.ndarray, replaced: np.ndarray, work: _Work) -> int:
    """Take the rows to their leaves, starting a detour wherever shuffles part from them; count those."""
    owner, slot, leaf, on_path, forks, detours, walking = work
    children, n_owners, n_detours = nodes.children, on_path.shape[1], 0
    for row in range(len(X)):
        leaf[row], walking[row] = root, row
        for who in range(n_owners):
            on_path[row, who] = (1 << replaced.shape[2]) - 1
    count = len(X) if children[root, 0] != _NONE else 0
    while count:
        n_walking, count, n_forks = count, 0, 0
        for position in range(n_walking):
            at, fork = walking[position], np.uint32(n_forks)
            node = leaf[at]
            side = _side(nodes, node, X[at, nodes.feature[node]])
            leaf[at], walking[np.uint32(count)] = children[node, side], at
            count += children[children[node, side], 0] != _NONE
            forks[fork, 0], forks[fork, 1], forks[fork, 2] = at, node, side
            n_forks += (owner[nodes.feature[node]] < n_owners) & (children[node, 0] != children[node, 1])
        for position in range(n_forks):
            at, node, side, new = (
                forks[position, 0],
                forks[position, 1],
                forks[position, 2],
                np.uint32(n_detours),
            )
            mine = owner[nodes.feature[node]]
            # With side 0 the shuffles that part are the complement of those going left.
            lefts = _left_shuffles(nodes, node, replaced, at, slot[nodes.feature[node]])
            bits = on_path[at, mine] & (lefts ^ (np.int64(side) - 1))
            on_path[at, mine] ^= bits
            detours[new, 0], detours[new, 1] = at, children[node, np.uint32(side == 0)]
            detours[new, 2], detours[new, 3] = mine, bits
            n_detours += bits != 0
    return n_detours


@inlined
def _walk_detours(nodes: _Nodes, X: np.ndarray, replaced: np.ndarray, work: _Work, n_detours: int) -> int:
    """Take the detours to their leaves, dividing them at cuts on their own columns; count them again."""
    children, detours, walking, started, count = nodes.children, work.detours, work.walking, 0, 0
    while count or started < n_detours:
        for position in range(started, n_detours):
            walking[np.uint32(count)] = position
            count += children[detours[position, 1], 0] != _NONE
        n_walking, count, started = count, 0, n_detours
        for position in range(n_walking):
            detour = walking[position]
            row, node, who = detours[detour, 0], detours[detour, 1], detours[detour, 2]
            column = nodes.feature[node]
            side = _side(nodes, node, X[row, column])
            if work.owner[column] == who:
                bits, new = detours[detour, 3], np.uint32(n_detours)
                lefts = bits & _left_shuffles(nodes, node, replaced, row, work.slot[column])
                detours[new, 0], detours[new, 1] = row, children[node, 1]
                detours[new, 2], detours[new, 3] = who, bits ^ lefts
                n_detours += (lefts != 0) & (lefts != bits)
                side, detours[detour, 3] = np.uint32(lefts == 0), lefts + bits * (lefts == 0)
            detours[detour, 1], walking[np.uint32(count)] = children[node, side], detour
            count += children[children[node, side], 0] != _NONE
    return n_detours


@lean_kernel
def _rewalk(
    nodes: _Nodes, X: np.ndarray, replaced: np.ndarray, totals: np.ndarray, changes: np.ndarray, work: _Work
) -> None:
    """Add each tree's leaf to `totals`, and to `changes` what each replacement and shuffle alters.

    All walks advance one level at a time, and lists grow by adding 0 or 1 to their length. No step then
    waits for the last or branches on the data, so the processor overlaps many of them.
    """
    value, leaf, detours = nodes.value, work.leaf, work.detours
    for tree in range(len(nodes.roots)):
        n_detours = _walk_intact(nodes, nodes.roots[tree], X, replaced, work)
        n_detours = _walk_detours(nodes, X, replaced, work, n_detours)
        for output in range(value.shape[1]):
            target = np.uint32(nodes.first_output[tree] + output)
            for row in range(len(X)):
                totals[row, target] += value[leaf[row], output]
            for detour in range(n_detours):
                at, who, bits = detours[detour, 0], detours[detour, 2], np.int64(detours[detour, 3])
                change = value[detours[detour, 1], output] - value[leaf[at], output]
                for shuffle in range(replaced.shape[2]):
                    changes[at, who, target, shuffle] += change * ((bits >> shuffle) & 1)


@dataclass(frozen=True, eq=False)
class Arithmetic:
    """How a library's trees compute.

    Attributes
    ----------
    precision : type
        What a feature is rounded to.
    divisor : int
        What the sum of the leaves is divided by.
    """

    precision: type = np.float64
    divisor: int = 1


class TreeEvaluator(Insider):
    """Evaluates a sum of trees."""

    name = "trees"

    def __init__(self, trees: TreeSum, arithmetic: Arithmetic, head: Head, table: Table) -> None:
        self.head, self.table, self.arithmetic, self.leaves = head, table, arithmetic, trees.nodes.value
        self.capacity = max(512, UPDATE_CELLS // len(trees.offset))
        nodes = trees.nodes
        # On this grid every sum is exact in any order, so tied votes and equal scores stay tied.
        # Responses may differ in their units, so each has a grid of its own.
        axis = 0 if "value" in head.wanted and nodes.value.shape[1] > 1 else None
        peak = np.abs(nodes.value).max(axis, initial=0)
        bound = len(nodes.roots) * peak + np.abs(trees.offset).max()
        step = np.ldexp(1.0, np.maximum(np.frexp(bound)[1] - 52, -1074))
        self.offset = np.rint(trees.offset / step) * step
        self.nodes = _Nodes(
            np.maximum(nodes.feature, 0).astype(np.uint32),
            nodes.threshold,
            nodes.missing_left,
            np.column_stack([nodes.left, nodes.right]).astype(np.uint32),
            np.rint(nodes.value / step) * step,
            nodes.roots.astype(np.uint32),
            trees.column.astype(np.uint32),
        )
        self.block = max(1, min(_ROWS, _WALKS // max(1, len(nodes.roots))))
        # Leaves that share a vote among classes can tie in ways that the grid does not keep: 3 x 1/3 and 1.
        is_vote = head.link == "identity" and "value" not in head.wanted
        shares_votes = is_vote and np.any((nodes.value != 0) & (nodes.value != peak))
        self.tie = 2 * len(nodes.roots) * step / arithmetic.divisor if shares_votes else 0.0

    def intact(self, rows: slice) -> Outputs:
        return self.head(self._settled(self.sums(rows).T[:, None], rows, None)[0])

    def sums(self, rows: slice) -> np.ndarray:
        """Return the sums of intact rows, of shape (n_rows, n_outputs)."""
        return self._walk(self.nodes, self.table.numbers(rows), [])[0] / self.arithmetic.divisor

    def replaced(self, rows: slice, replacements: Iterable[Replacement]) -> Iterator[Outputs]:
        for disjoint in _disjoint_runs(replacements):
            totals, changes = self._walk(self.nodes, self.table.numbers(rows), disjoint)
            for each, change in zip(disjoint, changes.transpose(1, 2, 3, 0), strict=True):
                sums = np.add(change, totals.T[:, None], order="C")
                if self.arithmetic.divisor != 1:
                    sums /= self.arithmetic.divisor
                yield self.head(self._settled(sums, rows, each))

    def _settled(self, sums: np.ndarray, rows: slice, replacement: Replacement | None) -> np.ndarray:
        """Put the outputs last. Rows whose best classes all but tie are summed just as the model would."""
        if self.tie:
            shuffle, row = np.nonzero(np.count_nonzero(sums >= sums.max(axis=0) - self.tie, axis=0) > 1)
            if len(row):
                X = self.table.numbers(rows)[row]
                if replacement:
                    X[:, replacement.columns] = replacement.values[:, shuffle, row].T
                exact = self._walk(self.nodes._replace(value=self.leaves), X, [])[0]
                sums[:, shuffle, row] = exact.T / self.arithmetic.divisor
        return sums.transpose(1, 2, 0)

    def _walk(
        self, nodes: _Nodes, X: np.ndarray, replacements: list[Replacement]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the intact sums, and their changes by row, replacement, output and shuffle."""
        X = self._rounded(X)
        owner, slot = np.full((2, X.shape[1]), len(replacements), dtype=np.uint32)
        replaced = np.empty((len(X), 0, 0))
        if replacements:
            columns = np.concatenate([each.columns for each in replacements])
            owner[columns] = [who for who, each in enumerate(replacements) for _ in each.columns]
            slot[columns] = np.arange(len(columns))
            replaced = self._rounded(
                np.concatenate([each.values for each in replacements]).transpose(2, 0, 1)
            )
        totals = np.tile(self.offset, (len(X), 1))
        changes = np.zeros((len(X), len(replacements), len(self.offset), replaced.shape[2]))
        # A row has at most one detour for each replacement and shuffle. Lists are written one past their end.
        size = min(self.block, len(X))
        most = size * max(1, len(replacements) * replaced.shape[2]) + 1
        shapes = [size, (size, len(replacements)), (size + 1, 3), (most, 4), most]
        work = _Work(owner, slot, *(np.empty(shape, dtype=np.uint32) for shape in shapes))
        # Worker processes receive read-only arrays, for which the kernel would be compiled again.
        nodes = _Nodes(*(np.require(each, requirements=["C", "W", "E"]) for each in nodes))
        for part in chunks(len(X), size):
            _rewalk(nodes, X[part], replaced[part], totals[part], changes[part], work)
        return totals, changes

    def _rounded(self, values: np.ndarray) -> np.ndarray:
        return np.array(values.astype(self.arithmetic.precision, copy=False), dtype=np.float64, order="C")


def _disjoint_runs(replacements: Iterable[Replacement]) -> Iterator[list[Replacement]]:
    """Cut the replacements into runs within which no column is replaced twice."""
    run: list[Replacement] = []
    taken: set[int] = set()
    for each in replacements:
        if not taken.isdisjoint(each.columns.tolist()):
            yield run
            run, taken = [], set()
        run.append(each)
        taken.update(each.columns.tolist())
    yield run
