"""Tree ensembles under replaced columns: only the paths that change are walked again."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from pyimp._kernel import kernel, subroutine
from pyimp.permutation._data import Replacement, Table
from pyimp.permutation._evaluators import Evaluator, Head, Outputs
from pyimp.trees.table import LEAF, TreeSum

MAX_SHUFFLES = 32  # The shuffles of one walk are the bits of an integer.
_WALKS = 2**20  # Pairs of a row and a tree in one call of the kernel, so that Ctrl-C is heard.


@subroutine
def _goes_left(value: float, threshold: float, missing_left: bool) -> bool:
    return (value <= threshold) | ((value != value) & missing_left)


@kernel
def _rewalk(
    X: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    missing_left: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    value: np.ndarray,
    roots: np.ndarray,
    first_output: np.ndarray,
    owner: np.ndarray,
    slot: np.ndarray,
    replaced: np.ndarray,
    totals: np.ndarray,
    changes: np.ndarray,
    work: np.ndarray,
) -> None:
    """Add each tree's leaf to `totals`, and to `changes` what each replacement and shuffle alters.

    A replaced column has an `owner`, its replacement, and a `slot` in `replaced`; others have -1.
    Shuffles travel together as a set of bits, which divides only at a cut on a replaced column.
    """
    n_shuffles, n_owners = replaced.shape[2], changes.shape[1]
    pending = n_owners  # `work` holds each owner's shuffles still on the intact path, then a stack.
    for tree in range(len(roots)):
        for row in range(len(X)):
            leaf = roots[tree]
            while left[leaf] != LEAF:
                column = feature[leaf]
                work[owner[column], 0] = (1 << n_shuffles) - 1
                is_left = _goes_left(X[row, column], threshold[leaf], missing_left[leaf])
                leaf = left[leaf] if is_left else right[leaf]
            for output in range(value.shape[1]):
                totals[row, first_output[tree] + output] += value[leaf, output]
            path = roots[tree] if n_owners else leaf
            while path != leaf:
                fork, column = path, feature[path]
                is_left = _goes_left(X[row, column], threshold[fork], missing_left[fork])
                path = left[fork] if is_left else right[fork]
                who = owner[column]
                if who < 0 or left[fork] == right[fork]:
                    continue
                lefts = _left_bits(replaced, row, slot[column], threshold[fork], missing_left[fork])
                bits = work[who, 0] & (~lefts if is_left else lefts)
                work[who, 0] ^= bits
                node, top = left[fork] + right[fork] - path, pending
                while bits:
                    while left[node] != LEAF:
                        column = feature[node]
                        is_left = _goes_left(X[row, column], threshold[node], missing_left[node])
                        if owner[column] == who:
                            lefts = bits & _left_bits(
                                replaced, row, slot[column], threshold[node], missing_left[node]
                            )
                            is_left = lefts != 0
                            if is_left and lefts != bits:
                                work[top, 0], work[top, 1] = bits ^ lefts, right[node]
                                top, bits = top + 1, lefts
                        node = left[node] if is_left else right[node]
                    for output in range(value.shape[1]):
                        change = value[node, output] - value[leaf, output]
                        if change != 0:
                            target = first_output[tree] + output
                            for shuffle in range(n_shuffles):
                                changes[row, who, target, shuffle] += change * ((bits >> shuffle) & 1)
                    top -= 1
                    bits, node = (work[top, 0] if top >= pending else 0), work[top, 1]


@subroutine
def _left_bits(replaced: np.ndarray, row: int, slot: int, threshold: float, missing_left: bool) -> int:
    bits = 0
    for shuffle in range(replaced.shape[2]):
        bits |= _goes_left(replaced[row, slot, shuffle], threshold, missing_left) << shuffle
    return bits


class TreeEvaluator(Evaluator):
    """Evaluates a sum of trees, which compares features in `precision` and sends NaN by `missing_left`."""

    def __init__(
        self,
        trees: TreeSum,
        head: Head,
        table: Table,
        missing_left: np.ndarray | None = None,
        precision: type = np.float64,
    ) -> None:
        self.trees, self.head, self.table, self.precision = trees, head, table, precision
        nodes = trees.nodes
        self.missing_left = np.zeros(len(nodes.left), bool) if missing_left is None else missing_left
        # On this grid every sum is exact in any order, so tied votes and equal scores stay tied.
        bound = len(nodes.roots) * np.abs(nodes.value).max(initial=0) + np.abs(trees.offset).max()
        step = math.ldexp(1, math.frexp(bound)[1] - 52)
        self.value, self.offset = (np.rint(each / step) * step for each in (nodes.value, trees.offset))

    def intact(self, rows: slice) -> Outputs:
        return self.head(self._walk(rows, [])[0])

    def replaced(self, rows: slice, replacements: Iterable[Replacement]) -> Iterator[Outputs]:
        for disjoint in _disjoint_runs(replacements):
            totals, changes = self._walk(rows, disjoint)
            for change in changes.transpose(1, 2, 3, 0):
                yield self.head(np.add(change, totals.T[:, None], order="C").transpose(1, 2, 0))

    def _rounded(self, values: np.ndarray) -> np.ndarray:
        return np.array(values.astype(self.precision, copy=False), dtype=np.float64, order="C")

    def _walk(self, rows: slice, replacements: list[Replacement]) -> tuple[np.ndarray, np.ndarray]:
        X, nodes = self._rounded(self.table.numbers(rows)), self.trees.nodes
        owner, slot = np.full((2, X.shape[1]), -1)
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
        # The last row is scratch: it is where the owner -1 points.
        work = np.zeros((len(replacements) + MAX_SHUFFLES + 1, 2), dtype=np.int64)
        step = max(1, min(256, _WALKS // max(1, len(nodes.roots))))
        for start in range(0, len(X), step):
            part = slice(start, start + step)
            _rewalk(
                X[part],
                *(nodes.feature, nodes.threshold, self.missing_left, nodes.left, nodes.right, self.value),
                *(nodes.roots, self.trees.column, owner, slot),
                *(replaced[part], totals[part], changes[part], work),
            )
        return totals, changes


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
