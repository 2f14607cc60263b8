"""The node table that holds every kind of tree, and its traversal."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit, softmax

from pyimp._kernel import kernel

LEAF = -1
_BLOCK = 256  # Rows walked through one tree at a time, so that both stay in the cache.


@kernel
def _find_leaves(
    X: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    roots: np.ndarray,
    leaves: np.ndarray,
) -> None:
    for tree in range(len(roots)):
        for row in range(len(X)):
            node = roots[tree]
            while left[node] != LEAF:
                node = left[node] if X[row, feature[node]] <= threshold[node] else right[node]
            leaves[tree, row] = node


@dataclass(frozen=True, eq=False)
class NodeTable:
    """The nodes of any number of trees, one after another.

    A row goes to `left` when its `feature` is at most `threshold`, else to `right`. Both are positions
    in the whole table, later than the node itself. A leaf has -1 in all three. A merge link has
    `feature` -1 and ``left == right``, so a "tree" may be any acyclic graph.

    Attributes
    ----------
    feature, left, right : int32 ndarray of shape (n_nodes,)
    threshold : float64 ndarray of shape (n_nodes,)
    value : float64 ndarray of shape (n_nodes, width)
        What a leaf predicts.
    roots : int32 ndarray of shape (n_trees,)
        Each tree's first node, ascending.
    """

    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    value: np.ndarray
    roots: np.ndarray

    def leaves(self, X: np.ndarray) -> np.ndarray:
        """Return the leaf that each row reaches in each tree, of shape (n_trees, n_rows)."""
        leaves = np.empty((len(self.roots), len(X)), dtype=np.int32)
        _find_leaves(X, self.feature, self.threshold, self.left, self.right, self.roots, leaves)
        return leaves


@dataclass(frozen=True, eq=False)
class TreeSum:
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

    def totals(self, X: np.ndarray) -> np.ndarray:
        """Return the sums before the link, of shape (n_rows, n_outputs)."""
        totals = np.tile(self.offset, (len(X), 1))
        for start in range(0, len(X), _BLOCK):
            rows = slice(start, start + _BLOCK)
            _add_leaves(self.nodes.leaves(X[rows]), self.nodes.value, self.column, totals[rows])
        return totals

    def apply_link(self, totals: np.ndarray) -> np.ndarray:
        """Turn sums, with the outputs on the last axis, into predictions."""
        if self.link == "logistic":
            return expit(totals * np.array([-1.0, 1.0]))
        return softmax(totals, axis=-1) if self.link == "softmax" else totals

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the model's output for a checked matrix."""
        return self.apply_link(self.totals(X))


@kernel
def _add_leaves(leaves: np.ndarray, value: np.ndarray, column: np.ndarray, totals: np.ndarray) -> None:
    for tree in range(len(leaves)):
        for row in range(len(totals)):
            for output in range(value.shape[1]):
                totals[row, column[tree] + output] += value[leaves[tree, row], output]
