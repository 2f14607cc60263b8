"""Tree ensembles under replaced columns: only the paths that change are walked again."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from pyimp._kernel import kernel, subroutine
from pyimp.permutation._data import Replacement, Table, blocks
from pyimp.permutation._evaluators import UPDATE_CELLS, Evaluator, Head, Outputs
from pyimp.trees.table import TreeSum

MAX_SHUFFLES = 32  # The shuffles of one walk are the bits of an integer.
_WALKS = 2**20  # Pairs of a row and a tree in one call of the kernel, so that Ctrl-C is heard.
_NONE = 2**32 - 1  # The -1 of a node table, once unsigned. Unsigned indices need no check of their sign.


@subroutine
def _side(value: float, threshold: float, missing_left: bool) -> np.uint32:
    return np.uint32(not ((value <= threshold) | ((value != value) & missing_left)))


@subroutine
def _left_bits(replaced: np.ndarray, row: int, slot: int, threshold: float, missing_left: bool) -> int:
    """Return the shuffles that go left, the first as the highest bit."""
    bits = 0
    if missing_left:
        for shuffle in range(replaced.shape[2]):
            bits = 2 * bits + (not replaced[row, slot, shuffle] > threshold)
    else:
        for shuffle in range(replaced.shape[2]):
            bits = 2 * bits + (replaced[row, slot, shuffle] <= threshold)
    return bits


@kernel
def _rewalk(
    X: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    missing_left: np.ndarray,
    children: np.ndarray,
    value: np.ndarray,
    roots: np.ndarray,
    first_output: np.ndarray,
    owner: np.ndarray,
    slot: np.ndarray,
    replaced: np.ndarray,
    totals: np.ndarray,
    changes: np.ndarray,
    path: np.ndarray,
    following: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Add each tree's leaf to `totals`, and to `changes` what each replacement and shuffle alters.

    A replaced column has an `owner`, its replacement, and a `slot` in `replaced`. The owner of the others
    is one past the last. Shuffles travel together as a set of bits: `following` holds each owner's that
    are still on the intact `path`, and a set that has left it divides only at cuts on its own columns.
    """
    n_shuffles, n_owners = replaced.shape[2], changes.shape[1]
    for tree in range(len(roots)):
        for row in range(len(X)):
            leaf, depth = roots[tree], 0
            while children[leaf, 0] != _NONE:
                who = owner[feature[leaf]]
                side = _side(X[row, feature[leaf]], threshold[leaf], missing_left[leaf])
                path[depth, 0], path[depth, 1], following[who] = leaf, side, (1 << n_shuffles) - 1
                depth += (who < n_owners) & (children[leaf, 0] != children[leaf, 1])
                leaf = children[leaf, side]
            for output in range(value.shape[1]):
                totals[row, first_output[tree] + output] += value[leaf, output]
            for step in range(depth):
                fork, side = path[step, 0], path[step, 1]
                who = owner[feature[fork]]
                lefts = _left_bits(replaced, row, slot[feature[fork]], threshold[fork], missing_left[fork])
                bits = following[who] & (lefts if side else ~lefts)
                following[who] ^= bits
                node, top = children[fork, np.uint32(side == 0)], 0
                while bits:
                    while children[node, 0] != _NONE:
                        column = feature[node]
                        side = _side(X[row, column], threshold[node], missing_left[node])
                        if owner[column] == who:
                            lefts = bits & _left_bits(replaced, row, slot[column], threshold[node], missing_left[node])
                            side = np.uint32(lefts == 0)
                            stack[top, 0], stack[top, 1] = bits ^ lefts, children[node, 1]
                            top += (lefts != 0) & (lefts != bits)
                            bits = lefts if lefts else bits
                        node = children[node, side]
                    for output in range(value.shape[1]):
                        change, target = value[node, output] - value[leaf, output], first_output[tree] + output
                        if change != 0:
                            for shuffle in range(n_shuffles):
                                is_in = (bits >> (n_shuffles - 1 - shuffle)) & 1
                                changes[row, who, target, shuffle] += change * is_in
                    if top == 0:
                        break
                    top -= 1
                    bits, node = stack[top, 0], np.uint32(stack[top, 1])


@dataclass(frozen=True, eq=False)
class Comparison:
    """How a library's trees read a feature: the type it is rounded to, and the nodes that send NaN left."""

    precision: type = np.float64
    missing_left: np.ndarray | None = None


class TreeEvaluator(Evaluator):
    """Evaluates a sum of trees."""

    name = "trees"

    def __init__(self, trees: TreeSum, comparison: Comparison, head: Head, table: Table) -> None:
        self.head, self.table, self.precision = head, table, comparison.precision
        self.capacity = max(512, UPDATE_CELLS // len(trees.offset))
        nodes, missing_left = trees.nodes, comparison.missing_left
        # On this grid every sum is exact in any order, so tied votes and equal scores stay tied.
        bound = len(nodes.roots) * np.abs(nodes.value).max(initial=0) + np.abs(trees.offset).max()
        step = math.ldexp(1, max(math.frexp(bound)[1] - 52, -1074))
        self.offset = np.rint(trees.offset / step) * step
        self.nodes = (
            np.maximum(nodes.feature, 0).astype(np.uint32),
            nodes.threshold,
            np.zeros(len(nodes.left), dtype=bool) if missing_left is None else missing_left,
            np.column_stack([nodes.left, nodes.right]).astype(np.uint32),
            np.ascontiguousarray(np.rint(nodes.value / step) * step),
            nodes.roots.astype(np.uint32),
            trees.column.astype(np.uint32),
        )
        self.longest_path = np.diff(nodes.roots, append=len(nodes.left)).max(initial=1)
        self.block = max(1, min(256, _WALKS // max(1, len(nodes.roots))))

    def intact(self, rows: slice) -> Outputs:
        return self.head(self.walk(rows, [])[0])

    def replaced(self, rows: slice, replacements: Iterable[Replacement]) -> Iterator[Outputs]:
        for disjoint in _disjoint_runs(replacements):
            totals, changes = self.walk(rows, disjoint)
            for change in changes.transpose(1, 2, 3, 0):
                yield self.head(np.add(change, totals.T[:, None], order="C").transpose(1, 2, 0))

    def walk(self, rows: slice, replacements: list[Replacement]) -> tuple[np.ndarray, np.ndarray]:
        """Return the intact sums, and their changes by row, replacement, output and shuffle."""
        X = self._rounded(self.table.numbers(rows))
        owner, slot = np.full((2, X.shape[1]), len(replacements), dtype=np.uint32)
        replaced = np.empty((len(X), 0, 0))
        if replacements:
            columns = np.concatenate([each.columns for each in replacements])
            owner[columns] = [who for who, each in enumerate(replacements) for _ in each.columns]
            slot[columns] = np.arange(len(columns))
            replaced = self._rounded(np.concatenate([each.values for each in replacements]).transpose(2, 0, 1))
        totals = np.tile(self.offset, (len(X), 1))
        changes = np.zeros((len(X), len(replacements), len(self.offset), replaced.shape[2]))
        scratch = (
            np.empty((self.longest_path, 2), dtype=np.uint32),
            np.empty(len(replacements) + 1, dtype=np.int64),
            np.empty((MAX_SHUFFLES, 2), dtype=np.int64),
        )
        for part in blocks(len(X), self.block):
            _rewalk(X[part], *self.nodes, owner, slot, replaced[part], totals[part], changes[part], *scratch)
        return totals, changes

    def _rounded(self, values: np.ndarray) -> np.ndarray:
        return np.array(values.astype(self.precision, copy=False), dtype=np.float64, order="C")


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
