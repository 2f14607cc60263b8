"""Tree ensembles under replaced columns: only the paths that change are walked again."""

import functools
import math
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from pyimp._runtime.kernels import inlined, instruction, lean_kernel, pick
from pyimp._runtime.memory import chunks
from pyimp._runtime.parallel import for_each
from pyimp.evaluation.models.data import Replacement, Table
from pyimp.evaluation.models.evaluators import UPDATE_CELLS, Head, Insider, Outputs, exact_step, writable
from pyimp.trees.table import TreeSum

MAX_SHUFFLES = 32  # The shuffles of one walk are the bits of an integer.
_ROWS = 128, 1024  # Rows walked together: few stay in the cache, and many repay bringing in a large tree.
_WALKS = 2**20  # Pairs of a row and a tree in one call of the kernel, so that Ctrl-C is heard.
_NONE = 2**32 - 1  # The -1 of a node table, once unsigned. Unsigned indices need no check of their sign.
_LANES = 16  # Shuffles in one vector instruction. It may reach past a row's last, so arrays end in a margin.
_VECTOR = ir.VectorType(ir.DoubleType(), _LANES)


def _lanes_at(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), _VECTOR.as_pointer())


def _spread(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), _LANES)(None))


@instruction
def _left_lanes(typing: Any, array: Any, start: Any, threshold: Any, missing_left: Any) -> Any:
    """Return a bit for each of the values from the flat position `start` on: whether it goes left."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        own = builder.load(_lanes_at(context, builder, array, *values[:2]), align=8)
        cut = _spread(builder, values[2])
        sides = builder.fcmp_unordered("<=", own, cut), builder.fcmp_ordered("<=", own, cut)
        bits = builder.select(values[3], *(builder.bitcast(each, ir.IntType(_LANES)) for each in sides))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(array, types.intp, types.float64, types.boolean), lower


@instruction
def _add_to_lanes(typing: Any, array: Any, start: Any, change: Any, bits: Any) -> Any:
    """Add `change` to those values from the flat position `start` on whose bit is set."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place, bits = (
            _lanes_at(context, builder, array, *values[:2]),
            builder.trunc(values[3], ir.IntType(_LANES)),
        )
        flags = builder.bitcast(bits, ir.VectorType(ir.IntType(1), _LANES))
        added = builder.select(flags, _spread(builder, values[2]), _VECTOR(None))
        builder.store(builder.fadd(builder.load(place, align=8), added), place, align=8)

    return types.void(array, types.intp, types.float64, types.int64), lower


def _with_margin(*shape: int) -> np.ndarray:
    return np.zeros(math.prod(shape) + _LANES)[:-_LANES].reshape(shape)


class Sets(NamedTuple):
    """Cuts on categories: the code k goes left if ``members[start + k]``. Other nodes have the `size` 0."""

    start: np.ndarray
    size: np.ndarray
    members: np.ndarray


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
def _side(nodes: _Nodes, sets: Sets | None, node: int, value: float) -> np.uint32:
    is_left = (value <= nodes.threshold[node]) | ((value != value) & nodes.missing_left[node])
    if sets is not None:
        is_code = (value >= 0) & (value < sets.size[node])
        is_left |= is_code & sets.members[np.uint64(sets.start[node] + np.int64(pick(is_code, value, 0.0)))]
    return np.uint32(is_left ^ True)


@inlined
def _left_shuffles(
    nodes: _Nodes, sets: Sets | None, node: int, replaced: np.ndarray, row: int, slot: int
) -> int:
    """Return the shuffles that go left. Bits beyond the last shuffle mean nothing."""
    count = replaced.shape[2]
    if sets is not None and sets.size[node]:
        bits = 0
        for shuffle in range(count):
            bits |= (_side(nodes, sets, node, replaced[row, slot, shuffle]) == 0) << shuffle
        return bits
    start, threshold = (row * replaced.shape[1] + slot) * count, nodes.threshold[node]
    bits = _left_lanes(replaced, start, threshold, nodes.missing_left[node])
    if count > _LANES:
        bits |= _left_lanes(replaced, start + _LANES, threshold, nodes.missing_left[node]) << _LANES
    return bits


@inlined
def _walk_intact(
    nodes: _Nodes, sets: Sets | None, root: int, X: np.ndarray, replaced: np.ndarray, work: _Work
) -> int:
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
            side = _side(nodes, sets, node, X[at, nodes.feature[node]])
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
            lefts = _left_shuffles(nodes, sets, node, replaced, at, slot[nodes.feature[node]])
            bits = on_path[at, mine] & (lefts ^ (np.int64(side) - 1))
            on_path[at, mine] ^= bits
            detours[new, 0], detours[new, 1] = at, children[node, np.uint32(side == 0)]
            detours[new, 2], detours[new, 3] = mine, bits
            n_detours += bits != 0
    return n_detours


@inlined
def _walk_detours(
    nodes: _Nodes, sets: Sets | None, X: np.ndarray, replaced: np.ndarray, work: _Work, n_detours: int
) -> int:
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
            side = _side(nodes, sets, node, X[row, column])
            if work.owner[column] == who:
                bits, new = detours[detour, 3], np.uint32(n_detours)
                lefts = bits & _left_shuffles(nodes, sets, node, replaced, row, work.slot[column])
                detours[new, 0], detours[new, 1] = row, children[node, 1]
                detours[new, 2], detours[new, 3] = who, bits ^ lefts
                n_detours += (lefts != 0) & (lefts != bits)
                side, detours[detour, 3] = np.uint32(lefts == 0), lefts + bits * (lefts == 0)
            detours[detour, 1], walking[np.uint32(count)] = children[node, side], detour
            count += children[children[node, side], 0] != _NONE
    return n_detours


@inlined
def _rewalk(
    nodes: _Nodes,
    sets: Sets | None,
    X: np.ndarray,
    replaced: np.ndarray,
    totals: np.ndarray,
    changes: np.ndarray,
    work: _Work,
) -> None:
    """Add each tree's leaf to `totals`, and to `changes` what each replacement and shuffle alters.

    All walks advance one level at a time, and lists grow by adding 0 or 1 to their length. No step then
    waits for the last or branches on the data, so the processor overlaps many of them.
    """
    value, leaf, detours = nodes.value, work.leaf, work.detours
    _, n_owners, n_outputs, count = changes.shape
    for tree in range(len(nodes.roots)):
        n_detours = _walk_intact(nodes, sets, nodes.roots[tree], X, replaced, work)
        n_detours = _walk_detours(nodes, sets, X, replaced, work, n_detours)
        for output in range(value.shape[1]):
            target = np.uint32(nodes.first_output[tree] + output)
            for row in range(len(X)):
                totals[row, target] += value[leaf[row], output]
            for detour in range(n_detours):
                at, who, bits = detours[detour, 0], detours[detour, 2], np.int64(detours[detour, 3])
                change = value[detours[detour, 1], output] - value[leaf[at], output]
                start = ((at * n_owners + who) * n_outputs + target) * count
                _add_to_lanes(changes, start, change, bits)
                if count > _LANES:
                    _add_to_lanes(changes, start + _LANES, change, bits >> _LANES)


@lean_kernel
def _rewalk_numbers(
    nodes: _Nodes, X: np.ndarray, replaced: np.ndarray, totals: np.ndarray, changes: np.ndarray, work: _Work
) -> None:
    _rewalk(nodes, None, X, replaced, totals, changes, work)


@lean_kernel
def _rewalk_sets(
    sets: Sets,
    nodes: _Nodes,
    X: np.ndarray,
    replaced: np.ndarray,
    totals: np.ndarray,
    changes: np.ndarray,
    work: _Work,
) -> None:
    _rewalk(nodes, sets, X, replaced, totals, changes, work)


@dataclass(frozen=True, eq=False)
class Arithmetic:
    """How a library's trees compute.

    Attributes
    ----------
    precision : type
        What a feature is rounded to.
    divisor : int
        What the sum of the leaves is divided by.
    sets : Sets or None
        The cuts on categories, whose thresholds are not read.
    """

    precision: type = np.float64
    divisor: int = 1
    sets: Sets | None = None


class TreeEvaluator(Insider):
    """Evaluates a sum of trees."""

    name = "trees"

    def __init__(self, trees: TreeSum, arithmetic: Arithmetic, head: Head, table: Table) -> None:
        self.head, self.table, self.arithmetic, self.leaves = head, table, arithmetic, trees.nodes.value
        self.capacity = max(512, UPDATE_CELLS // len(trees.offset))
        nodes = trees.nodes
        # Responses may differ in their units, so each has a grid of its own.
        axis = 0 if "value" in head.wanted and nodes.value.shape[1] > 1 else None
        peak = np.abs(nodes.value).max(axis, initial=0)
        step = exact_step(len(nodes.roots) * peak + np.abs(trees.offset).max())
        self.offset = np.rint(trees.offset / step) * step
        self.nodes = _Nodes(
            np.maximum(nodes.feature, 0).astype(np.uint32),
            nodes.threshold
            if arithmetic.sets is None
            else np.where(arithmetic.sets.size, np.nan, nodes.threshold),
            nodes.missing_left,
            np.column_stack([nodes.left, nodes.right]).astype(np.uint32),
            np.rint(nodes.value / step) * step,
            nodes.roots.astype(np.uint32),
            trees.column.astype(np.uint32),
        )
        n_trees = max(1, len(nodes.roots))
        self.block = max(1, min(int(np.clip(len(nodes.left) // n_trees // 4, *_ROWS)), _WALKS // n_trees))
        # Workers that share the features each walk the intact rows, which takes long in deep trees.
        self.shared_rows = self.block if self.block > _ROWS[0] else 0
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
            changed = self._walk(self.nodes, self.table.numbers(rows), disjoint)[1]
            for each, sums in zip(disjoint, changed, strict=True):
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
        """Return the intact sums, and the changed ones by replacement, output, shuffle and row."""
        X = np.array(X.astype(self.arithmetic.precision, copy=False), dtype=np.float64, order="C")
        owner, slot = np.full((2, X.shape[1]), len(replacements), dtype=np.uint32)
        ends = np.cumsum([0, *(len(each.columns) for each in replacements)])
        replaced = _with_margin(len(X), ends[-1], replacements[0].values.shape[1] if replacements else 0)
        for who, (each, start, stop) in enumerate(zip(replacements, ends, ends[1:], strict=False)):
            owner[each.columns], slot[each.columns] = who, range(start, stop)
            replaced[:, start:stop] = each.values.astype(self.arithmetic.precision, copy=False).transpose(
                2, 0, 1
            )
        totals = np.tile(self.offset, (len(X), 1))
        changed = np.empty((len(replacements), len(self.offset), replaced.shape[2], len(X)))
        # A row has at most one detour for each replacement and shuffle. Lists are written one past their end.
        size = min(self.block, len(X))
        most = size * max(1, len(replacements) * replaced.shape[2]) + 1
        shapes = [size, (size, len(replacements)), (size + 1, 3), (most, 4), most]
        nodes, sets = _Nodes(*writable(*nodes)), self.arithmetic.sets
        walk = functools.partial(_rewalk_sets, Sets(*writable(*sets))) if sets else _rewalk_numbers

        @functools.cache
        def work_of(thread: int) -> _Work:
            return _Work(owner, slot, *(np.empty(shape, dtype=np.uint32) for shape in shapes))

        def walk_rows(part: slice) -> None:
            changes = _with_margin(part.stop - part.start, *changed.shape[:3])
            walk(nodes, X[part], replaced[part], totals[part], changes, work_of(threading.get_ident()))
            np.add(changes.transpose(1, 2, 3, 0), totals[part].T[:, None], out=changed[..., part])

        for_each(walk_rows, chunks(len(X), size))
        return totals, changed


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
