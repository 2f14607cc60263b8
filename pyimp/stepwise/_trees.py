"""Grown trees: their node table, with what the tests of Lambda found at each node."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pyimp._runtime.kernels import lean_kernel
from pyimp.trees.table import LEAF, NodeTable, TreeSum


@dataclass(frozen=True, eq=False)
class ClusterTrees:
    """Stepwise cluster trees, one after another, each with its nodes in order of creation.

    Attributes
    ----------
    nodes : NodeTable
        ``feature`` counts among all the model's columns. ``value`` holds every node's mean responses, or a
        classifier's weighted class shares.
    size : int32 ndarray of shape (n_nodes,)
        The rows in each node, each as often as it was drawn.
    wilks : float64 ndarray of shape (n_nodes,)
        Lambda of each cut; NaN at leaves and merge links.
    scores : float64 ndarray of shape (n_trees, n_features)
        The sum of ``size / size of the root * (1 - wilks)`` over the cuts credited to each predictor.
    """

    nodes: NodeTable
    size: np.ndarray
    wilks: np.ndarray
    scores: np.ndarray

    @staticmethod
    def concatenate(parts: Sequence["ClusterTrees"]) -> "ClusterTrees":
        """Return the trees of all `parts` in one table."""
        arrays = [
            np.concatenate([getattr(part, name) for part in parts]) for name in ("size", "wilks", "scores")
        ]
        return ClusterTrees(NodeTable.concatenate([part.nodes for part in parts]), *arrays)

    @property
    def nbytes(self) -> int:
        """The memory that the trees take."""
        return sum(array.nbytes for array in (*vars(self.nodes).values(), self.size, self.wilks, self.scores))

    def direct(self, value: np.ndarray | None = None) -> NodeTable:
        """Return the trees without their long chains of merge links, and optionally with another `value`."""
        left, right = self.nodes.left.copy(), self.nodes.right.copy()
        _skip_links(left, right)
        return dataclasses.replace(
            self.nodes, left=left, right=right, value=self.nodes.value if value is None else value
        )

    def weighted_sum(self, weights: np.ndarray, value: np.ndarray | None = None) -> TreeSum:
        """Return the model that adds up the trees' predictions, or another `value` of their leaves."""
        roots, value = self.nodes.roots, self.nodes.value if value is None else value
        nodes = self.direct(value * np.repeat(weights, np.diff(roots, append=len(value)))[:, None])
        return TreeSum(nodes, np.zeros_like(roots), np.zeros(value.shape[1]))

    def select(self, first: int, stop: int) -> "ClusterTrees":
        """Return the trees from `first` up to but not including `stop`, their nodes numbered from 0."""
        span = slice(*np.append(self.nodes.roots, len(self.size))[[first, stop]])
        table = NodeTable.concatenate([self.nodes.tree(number) for number in range(first, stop)])
        return ClusterTrees(table, self.size[span], self.wilks[span], self.scores[first:stop])

    def counts(self) -> pd.DataFrame:
        """Return the number of nodes, leaves, cuts and merges of each tree."""
        cut, leaf = self.nodes.feature != LEAF, self.nodes.left == LEAF
        cuts, leaves, links = (
            np.add.reduceat(kind, self.nodes.roots, dtype=np.int64) for kind in (cut, leaf, ~cut & ~leaf)
        )
        return pd.DataFrame(
            {"nodes": cuts + leaves + links, "leaves": leaves, "cuts": cuts, "merges": links // 2}
        )

    def to_frame(self, features: Sequence[str], outputs: Sequence[str]) -> pd.DataFrame:
        """Return one row for each node, with a column for each of the `outputs` that a node predicts."""
        nodes, cut = self.nodes, self.nodes.feature != LEAF
        table = {
            "node": np.arange(len(cut)),
            "kind": np.select([cut, nodes.left == LEAF], ["cut", "leaf"], "merge"),
            "rows": self.size,
            "feature": np.array([*features, None])[nodes.feature],
            "threshold": np.where(cut, nodes.threshold, np.nan),
            "wilks": self.wilks,
            "left": nodes.left,
            "right": nodes.right,
            "missing_left": nodes.missing_left,
        }
        values = pd.DataFrame(nodes.value, columns=[f"mean {name}" for name in outputs])
        return pd.DataFrame(table).join(values)


@lean_kernel
def _skip_links(left: np.ndarray, right: np.ndarray) -> None:
    for node in range(len(left) - 1, -1, -1):
        if left[node] == right[node] != LEAF:
            onward = left[left[node]]
            if onward == right[left[node]] != LEAF:
                left[node] = right[node] = onward
