"""The node table that holds every kind of tree, and its traversal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from scipy.special import expit, softmax

from pyimp._runtime.kernels import lean_kernel, pick
from pyimp._runtime.memory import chunks

LEAF = -1
_ROWS = 1024  # Rows walked through a tree together.
_WALKS = 2**17  # Pairs of a tree and a row in one call of a kernel: their leaves stay in the cache.


class _Checked:
    """A dataclass that is checked again when unpickled: joblib hands its workers read-only arrays."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(vars(self).values())


@dataclass(frozen=True, eq=False)
class NodeTable(_Checked):
    """The nodes of any number of trees, one after another.

    A row goes to `left` when its `feature` is at most `threshold`, else to `right`. Both are positions
    in the whole table, later in the same tree. A leaf has -1 in all three. A merge link has
    `feature` -1 and ``left == right``, so a "tree" may be any acyclic graph.

    Attributes
    ----------
    feature, left, right : int32 ndarray of shape (n_nodes,)
    threshold : float64 ndarray of shape (n_nodes,)
    value : float64 ndarray of shape (n_nodes, width)
        What a leaf predicts.
    roots : int32 ndarray of shape (n_trees,)
        Each tree's first node, ascending.
    missing_left : bool ndarray of shape (n_nodes,)
        Where a row whose `feature` is NaN goes left. By default it goes right everywhere.
    """

    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    value: np.ndarray
    roots: np.ndarray
    missing_left: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=bool))

    def __post_init__(self) -> None:
        # Kernels check no bounds, and a table may come from a damaged file.
        for name in ("feature", "left", "right", "roots"):
            _set_array(self, name, np.int32, 1)
        _set_array(self, "threshold", np.float64, 1)
        _set_array(self, "value", np.float64, 2)
        feature, left, right, n_nodes = self.feature, self.left, self.right, len(self.value)
        if not np.size(self.missing_left):
            object.__setattr__(self, "missing_left", np.zeros(n_nodes, dtype=bool))
        _set_array(self, "missing_left", np.bool_, 1)
        _require(
            len(feature)
            == len(left)
            == len(right)
            == len(self.threshold)
            == len(self.missing_left)
            == n_nodes,
            "the node arrays differ in length",
        )
        edges = np.concatenate([[0], self.roots, [n_nodes]])
        sizes = edges[1:] - edges[:-1]
        _require(sizes[0] >= 0 and (sizes[1:] > 0).all(), "the roots are not ascending nodes")
        inside = np.minimum(left, right) > np.arange(n_nodes, dtype=np.int32)
        inside &= np.maximum(left, right) < np.repeat(edges[1:].astype(np.int32), sizes)
        unsplit = (feature == LEAF) & (left == right)
        _require(
            ((inside & (feature >= 0)) | (unsplit & (inside | (left == LEAF)))).all(),
            "a node is neither a leaf nor a split or link to later nodes of its tree",
        )

    @staticmethod
    def concatenate(tables: Sequence["NodeTable"]) -> "NodeTable":
        """Return one table with the trees of all `tables`, in order."""
        if len(tables) == 1:
            return tables[0]
        starts = np.cumsum([0] + [len(table.left) for table in tables[:-1]], dtype=np.int32)

        def join(name: str) -> np.ndarray:
            parts = [getattr(table, name) for table in tables]
            if name in ("left", "right", "roots"):
                parts = [part + start * (part != LEAF) for part, start in zip(parts, starts, strict=True)]
            return np.concatenate(parts)

        return NodeTable(*map(join, vars(tables[0])))

    def tree(self, number: int) -> "NodeTable":
        """Return the table of one tree."""
        start, *stop = self.roots[number : number + 2]
        parts = {name: array[slice(start, *stop or [None])] for name, array in vars(self).items()}
        shifted = {name: parts[name] - start * (parts[name] != LEAF) for name in ("left", "right")}
        return NodeTable(**parts | shifted | {"roots": np.zeros(1, dtype=np.int32)})

    def leaves(self, X: np.ndarray) -> np.ndarray:
        """Return the leaf that each row reaches in each tree, of shape (n_trees, n_rows)."""
        leaves = np.empty((len(self.roots), len(X)), dtype=np.int32)
        for trees, rows, block in self._leaf_blocks(X):
            leaves[trees, rows] = block
        return leaves

    def _leaf_blocks(self, X: np.ndarray) -> Iterator[tuple[slice, slice, np.ndarray]]:
        """Yield some trees, some rows and their leaves, until all pairs are covered."""
        needed = int(self.feature.max(initial=0)) + 1
        if X.shape[1] < needed:
            raise ValueError(f"X has {X.shape[1]} features, but the trees use {needed}.")
        walking = np.empty(_ROWS, dtype=np.uint32)
        cuts = (self.feature, self.threshold, self.missing_left, self.left, self.right)
        step = _WALKS // min(max(len(X), 1), _ROWS)
        for trees in chunks(len(self.roots), step):
            for rows in chunks(len(X), _ROWS):
                roots, part = self.roots[trees], X[rows]
                block = np.empty((len(roots), len(part)), dtype=np.int32)
                _find_leaves(part, *cuts, roots, walking, block)
                yield trees, rows, block


@dataclass(frozen=True, eq=False)
class TreeSum(_Checked):
    """A model whose output is ``link(offset + the sum of its trees' leaf values)``.

    A pyimp estimator that is such a model returns one from its ``tree_sum()``, and its output is then
    what ``predict`` (regressors, as columns) or ``predict_proba`` (classifiers) gives.

    Attributes
    ----------
    nodes : NodeTable
    column : int32 ndarray of shape (n_trees,)
        The first of the ``width`` outputs that each tree adds to.
    offset : float64 ndarray of shape (n_outputs,)
    link : {"identity", "logistic", "softmax"}
        "logistic" turns one output into the probabilities of two classes.
    """

    nodes: NodeTable
    column: np.ndarray
    offset: np.ndarray
    link: Literal["identity", "logistic", "softmax"] = "identity"

    def __post_init__(self) -> None:
        _set_array(self, "column", np.int32, 1)
        _set_array(self, "offset", np.float64, 1)
        _require(isinstance(self.nodes, NodeTable), "the nodes are not a NodeTable")
        _require(len(self.column) == len(self.nodes.roots), "the trees and their columns differ in number")
        last = len(self.offset) - self.nodes.value.shape[1]
        _require(((self.column >= 0) & (self.column <= last)).all(), "a tree adds to a missing output")
        _require(self.link in ("identity", "logistic", "softmax"), f"the link {self.link!r} is unknown")
        _require(self.link != "logistic" or len(self.offset) == 1, "a logistic link needs one output")

    def totals(self, X: np.ndarray) -> np.ndarray:
        """Return the sums before the link, of shape (n_rows, n_outputs)."""
        totals = np.tile(self.offset, (len(X), 1))
        for trees, rows, leaves in self.nodes._leaf_blocks(X):
            _add_leaves(leaves, self.nodes.value, self.column[trees], totals[rows])
        return totals

    def apply_link(self, totals: np.ndarray) -> np.ndarray:
        """Turn sums, with the outputs on the last axis, into predictions."""
        if self.link == "logistic":
            return expit(totals * np.array([-1.0, 1.0]))
        return softmax(totals, axis=-1) if self.link == "softmax" else totals

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the model's output for a checked matrix."""
        return self.apply_link(self.totals(X))


def _require(holds: bool | np.bool_, fault: str) -> None:
    if not holds:
        raise ValueError(f"These trees are damaged: {fault}. Fit the model again.")


def _set_array(owner: object, name: str, dtype: type, ndim: int) -> None:
    """Give a field of a frozen dataclass the one array type that the kernels take."""
    array = np.asarray(getattr(owner, name))
    fits = array.ndim == ndim and np.can_cast(array.dtype, dtype, "same_kind")
    _require(fits, f"{name} is a {array.ndim}-dimensional array of {array.dtype}")
    object.__setattr__(owner, name, np.require(array, dtype, ["C", "W", "A"]))


@lean_kernel
def _find_leaves(
    X: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    missing_left: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    roots: np.ndarray,
    walking: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Take all rows down a tree one level at a time, keeping a list of those that are still walking.

    No step waits for another or branches on the data, so the processor overlaps many of them. Unsigned
    indices spare the test for counting from the end.
    """
    for tree in range(len(roots)):
        root = roots[tree]
        column, cut, low, high = max(feature[root], 0), threshold[root], left[root], right[root]
        low, high = max(low, root), max(high, root)  # Rows stay at a root that is a leaf.
        count = 0
        for row in range(len(X)):
            x = X[row, column]
            leaves[tree, row] = child = pick(x <= cut if x == x else missing_left[root], low, high)
            walking[np.uint32(count)] = row
            count += left[np.uint32(child)] != LEAF
        while count:
            n_walking, count = count, 0
            for position in range(n_walking):
                row = walking[position]
                node = np.uint32(leaves[tree, row])
                x = X[row, max(feature[node], 0)]
                goes_left = x <= threshold[node] if x == x else missing_left[node]
                leaves[tree, row] = child = pick(goes_left, left[node], right[node])
                walking[np.uint32(count)] = row
                count += left[np.uint32(child)] != LEAF


@lean_kernel
def _add_leaves(leaves: np.ndarray, value: np.ndarray, column: np.ndarray, totals: np.ndarray) -> None:
    for tree in range(len(leaves)):
        for output in range(value.shape[1]):
            place = column[tree] + output
            for row in range(len(totals)):
                totals[row, place] += value[np.uint32(leaves[tree, row]), output]
