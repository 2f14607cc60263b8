"""Random forests, with the rules of R's randomForest for features tried and node sizes."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from pyimp._runtime.kernels import lean_kernel, pick
from pyimp._runtime.memory import check_memory
from pyimp.trees._cart import Batch, Growth, grow_batches
from pyimp.trees.table import LEAF, NodeTable, TreeSum


def regression_forest(X: np.ndarray, y: np.ndarray, *, n_trees: int, node_size: int, seed: int) -> TreeSum:
    """Fit a regression forest that tries a third of the features at each node.

    Parameters
    ----------
    X : float64 ndarray of shape (n_rows, n_features)
    y : ndarray of shape (n_rows, n_outputs)
        Class indicators give class probabilities.
    n_trees : int
    node_size : int
        Below the root, a node of at most this many bootstrap draws is not split.
    seed : int
    """
    batches, exponent = _regression_batches(X, y, n_trees, node_size, seed)
    return _forest([_table(batch, np.ldexp(batch.mean / n_trees, exponent)) for batch in batches])


def out_of_bag(X: np.ndarray, y: np.ndarray, *, n_trees: int, node_size: int, seed: int) -> np.ndarray:
    """Predict each row by the trees of `regression_forest` that did not draw it; by the mean if all did.

    `X` may go on past the rows that have a `y`, and no tree draws those.
    """
    batches, exponent = _regression_batches(X[: len(y)], y, n_trees, node_size, seed)
    totals, counts = np.zeros((len(X), y.shape[1])), np.zeros(len(X))
    for batch in batches:
        _add_out_of_bag(batch, X, totals, counts, np.empty((2, len(X) + 1), np.uint32))
    if not counts.all():
        totals[counts == 0] = np.ldexp(y, -exponent, dtype=np.float64).mean(axis=0)
    return np.ldexp(totals / np.maximum(counts, 1)[:, None], exponent)


def _regression_batches(
    X: np.ndarray, y: np.ndarray, n_trees: int, node_size: int, seed: int
) -> tuple[Iterator[Batch], int]:
    """Return trees of `y` over a power of two, which is exact and keeps squares of any unit in range."""
    exponent = math.frexp(np.abs(y).max())[1]
    growth = Growth(max(X.shape[1] // 3, 1), node_size, True, seed)
    return grow_batches(
        X, np.ldexp(y, -exponent, dtype=np.float64), np.ones(len(y)), n_trees, growth
    ), exponent


def voting_forest(
    X: np.ndarray,
    y: np.ndarray,
    class_weights: np.ndarray,
    *,
    n_trees: int,
    node_size: int,
    seed: int,
    least_share: float = 0.0,
) -> TreeSum:
    """Fit a forest to class codes `y`. Its outputs are each class's share of the trees' votes.

    Below the root, a node of at most `node_size` distinct rows is not split. A leaf holds more than
    `least_share` of its tree's weight.
    """
    check_memory(100.0 * n_trees, f"A forest of {n_trees:,} trees", "Grow fewer trees.")
    shares = np.eye(len(class_weights)) / n_trees
    batches = _voting_batches(X, y, class_weights, n_trees, node_size, seed, least_share)
    return _forest([_table(batch, shares[batch.vote]) for batch in batches])


def forest_votes(
    X: np.ndarray,
    y: np.ndarray,
    class_weights: np.ndarray,
    X_new: np.ndarray,
    *,
    n_trees: Sequence[int],
    node_sizes: Sequence[int],
    seed: int,
    least_share: float = 0.0,
) -> np.ndarray:
    """Return the votes on `X_new` of `voting_forest` at every setting, from one set of trees.

    The shape is (len(node_sizes), len(n_trees), n_new_rows, n_classes).
    """
    counts, count_index = np.unique(n_trees, return_inverse=True)
    sizes, size_index = np.unique(node_sizes, return_inverse=True)
    check_memory(16.0 * counts[-1], f"A forest of {counts[-1]:,} trees", "Grow fewer trees.")
    stage = np.searchsorted(counts, np.arange(counts[-1]), side="right")
    votes = np.zeros((len(counts), len(X_new), len(sizes) + 1, len(class_weights)), dtype=np.int32)
    # For a node of each size, how many of the growth would split it.
    splitters = np.searchsorted(sizes, np.arange(len(X) + 1))
    for batch in _voting_batches(X, y, class_weights, int(counts[-1]), int(sizes[0]), seed, least_share):
        _add_votes(batch, X_new, splitters, stage, votes)
        stage = stage[len(batch.roots) :]
    return votes.cumsum(axis=0).cumsum(axis=2).transpose(2, 0, 1, 3)[np.ix_(size_index, count_index)]


def _voting_batches(
    X: np.ndarray,
    y: np.ndarray,
    class_weights: np.ndarray,
    n_trees: int,
    node_size: int,
    seed: int,
    least_share: float,
) -> Iterator[Batch]:
    # The second of two indicators would only double every gain.
    indicators = y[:, None] == np.arange(1 if len(class_weights) == 2 else len(class_weights))
    growth = Growth(math.isqrt(X.shape[1]), node_size, False, seed, least_share)
    return grow_batches(X, indicators, class_weights[y], n_trees, growth)


def _table(batch: Batch, value: np.ndarray) -> NodeTable:
    left = batch.left.copy()
    right = left + (left != LEAF)
    return NodeTable(batch.feature.copy(), batch.threshold.copy(), left, right, value, batch.roots.copy())


def _forest(tables: list[NodeTable]) -> TreeSum:
    nodes = NodeTable.concatenate(tables)
    return TreeSum(nodes, np.zeros(len(nodes.roots), dtype=np.int32), np.zeros(nodes.value.shape[1]))


@lean_kernel
def _add_out_of_bag(
    batch: Batch, X: np.ndarray, totals: np.ndarray, counts: np.ndarray, work: np.ndarray
) -> None:
    """Take the rows that a tree did not draw down it together, a level at a time, with no branch to guess."""
    rows, nodes, n_drawable = work[0], work[1], batch.draws.shape[1]
    for tree in range(len(batch.roots)):
        count, is_moving = 0, True
        for row in range(len(X)):
            rows[count], nodes[count] = row, batch.roots[tree]
            count += row >= n_drawable or batch.draws[tree, row] == 0
        while is_moving:
            is_moving = False
            for at in range(count):
                node = nodes[at]
                left, column = batch.left[node], np.uint32(max(batch.feature[node], 0))
                nodes[at] = pick(left == LEAF, node, left + (X[rows[at], column] > batch.threshold[node]))
                is_moving |= left != LEAF
        for at in range(count):
            counts[rows[at]] += 1
            for output in range(totals.shape[1]):
                totals[rows[at], output] += batch.mean[nodes[at], output]


@lean_kernel
def _add_votes(
    batch: Batch, X: np.ndarray, splitters: np.ndarray, stage: np.ndarray, votes: np.ndarray
) -> None:
    """Count each tree's votes at all node sizes, as differences from the next smaller node size.

    On a row's way down, each node decides for the sizes that split its parent but would not split it.
    A spare last size takes the ends of those ranges.
    """
    for tree in range(len(batch.roots)):
        for row in range(len(X)):
            tally = votes[stage[tree], row]
            node, undecided = np.uint32(batch.roots[tree]), len(tally) - 1
            while batch.left[node] != LEAF:
                goes_right = X[row, np.uint32(batch.feature[node])] > batch.threshold[node]
                node = np.uint32(batch.left[node] + goes_right)
                remaining = splitters[np.uint32(batch.size[node])]
                tally[remaining, batch.vote[node]] += 1
                tally[undecided, batch.vote[node]] -= 1
                undecided = remaining
            tally[0, batch.vote[node]] += 1
            tally[undecided, batch.vote[node]] -= 1
