"""Gradient boosting for classes, with xgboost's objectives and defaults."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pyimp._input.options import random_source
from pyimp.trees._lanes import WIDTH
from pyimp.trees._newton import MAX_BINS, Binned, Splits, boost, new_state
from pyimp.trees.table import LEAF, NodeTable, TreeSum

# Updates of a histogram that one call of the kernel takes on, at most.
_BATCH_UPDATES = 2**24
_MOST_WEIGHT = 1e30  # Gradients are summed in single precision.


class Setting(NamedTuple):
    """The learning rate, the depth of a tree, and each row's chance of being in a tree's sample."""

    eta: float
    max_depth: int
    subsample: float


def boosted_trees(
    X: np.ndarray, y: np.ndarray, class_weights: np.ndarray, setting: Setting, *, n_rounds: int, seed: int
) -> TreeSum:
    """Fit boosted trees to class codes `y`. The outputs are the classes' probabilities."""
    rows, thresholds = _bin_rows(X, y, class_weights, X[:0])
    n_outputs = _trees_per_round(rows)
    offset = _start_scores(rows)[-n_outputs:].astype(np.float64)
    tables, columns = [], []
    for _, _, nodes in _run(rows, [setting], [n_rounds], seed):
        column = np.arange(len(nodes.roots)) % n_outputs
        # Once the rows are fitted, most trees are a lone leaf, which the offset can stand in for.
        lone = nodes.left[nodes.roots] == LEAF
        lone[0] = False  # A table is never empty.
        offset += np.bincount(column[lone], nodes.value[nodes.roots[lone]], n_outputs)
        tables.append(_table(nodes, lone, thresholds))
        columns.append(column[~lone])
    table = NodeTable.concatenate(tables)
    return TreeSum(table, np.concatenate(columns), offset, "logistic" if n_outputs == 1 else "softmax")


def boosted_classes(
    X: np.ndarray,
    y: np.ndarray,
    class_weights: np.ndarray,
    X_new: np.ndarray,
    settings: Sequence[Setting],
    *,
    n_rounds: Sequence[int],
    seed: int,
) -> np.ndarray:
    """Return the classes that `boosted_trees` would predict for `X_new`, keeping no trees.

    The shape is (len(n_rounds), len(settings), n_new_rows).
    """
    rows, _ = _bin_rows(X, y, class_weights, X_new)
    classes = np.empty((len(n_rounds), len(settings), len(X_new)), dtype=np.int64)
    # Lanes take as long as the deepest of their trees, and those of a high eta stop splitting sooner.
    order = sorted(range(len(settings)), key=lambda each: (-settings[each].max_depth, settings[each].eta))
    for first in range(0, len(order), WIDTH):
        lanes = order[first : first + WIDTH]
        for done, scores, _ in _run(rows, [settings[each] for each in lanes], n_rounds, seed):
            if done in n_rounds:
                best = scores[:, len(X) :, : len(lanes)].argmax(axis=0)
                classes[np.ix_(np.equal(n_rounds, done), np.array(lanes))] = best.T
    return classes


def _run(
    rows: Binned, settings: Sequence[Setting], stops: Sequence[int], seed: int
) -> Iterator[tuple[int, np.ndarray, Splits]]:
    """Yield the rounds done, the scores and the newest trees, now and then and at each of `stops`.

    All settings share their random draws, so that each gets the same trees as it would alone.
    """
    n_train, per_round = len(rows.y), _trees_per_round(rows)
    depths = [min(each.max_depth, n_train) for each in settings]
    lanes = np.array([each._replace(max_depth=depth) for each, depth in zip(settings, depths, strict=True)])
    state = new_state(rows, lanes, _start_scores(rows))
    scores = state.scores.reshape(rows.n_classes, -1, WIDTH)
    most_nodes = min(2 ** (max(depths) + 1), 2 * n_train * len(settings))
    updates = per_round * most_nodes * (rows.bins.size + int(rows.n_bins.sum()))
    step = min(max(1, _BATCH_UPDATES // updates), max(stops))
    feature, cut, left = np.zeros((3, step * per_round * most_nodes), dtype=np.int32)
    value = np.empty(len(left), dtype=np.float32)
    source, done = random_source(seed), 0
    for stop in sorted({*stops, *range(step, max(stops), step)}):
        draws = source.uniform(((stop - done) * per_round, n_train))
        roots = np.empty(len(draws), dtype=np.int32)
        count = boost(rows, state, draws, Splits(feature, cut, left, value, roots))
        done = stop
        yield done, scores, Splits(feature[:count], cut[:count], left[:count], value[:count], roots)


def _trees_per_round(rows: Binned) -> int:
    return 1 if rows.n_classes == 2 else rows.n_classes


def _start_scores(rows: Binned) -> np.ndarray:
    """Return the log of each class's total weight over the first's."""
    totals = np.log(np.bincount(rows.y, rows.weights))
    # Balanced classes differ by rounding alone, which must not decide their tie.
    return (totals - totals[0]).round(9).astype(np.float32)


def _bin_rows(
    X: np.ndarray, y: np.ndarray, class_weights: np.ndarray, X_new: np.ndarray
) -> tuple[Binned, np.ndarray]:
    """Return the binned rows, and the upper limit of each feature's bins."""
    if class_weights.max() > _MOST_WEIGHT / len(y):
        raise ValueError(
            f"class_weight is too large to boost with; got {class_weights.max():g}. Scale it down."
        )
    weights = class_weights[y]
    thresholds = np.zeros((X.shape[1], MAX_BINS))
    bins = np.empty((X.shape[1], len(X) + len(X_new)), dtype=np.uint8)
    n_bins = np.empty(X.shape[1], dtype=np.int64)
    for feature in range(X.shape[1]):
        limits = _bin_limits(X[:, feature], weights)
        thresholds[feature, : len(limits)] = limits
        bins[feature] = np.searchsorted(limits, np.concatenate([X[:, feature], X_new[:, feature]]))
        n_bins[feature] = len(limits) + 1
    return Binned(bins, n_bins, y.astype(np.int64), weights, len(class_weights)), thresholds


def _bin_limits(column: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Cut between all distinct values or, if they are too many, at weighted quantiles."""
    values, codes = np.unique(column, return_inverse=True)
    middle = values[:-1] / 2 + values[1:] / 2
    limits = np.where(middle < values[1:], middle, values[:-1])
    if len(values) <= MAX_BINS:
        return limits
    mass = np.bincount(codes, weights)
    # Placing a value by the middle of its weight gives a very common one a bin of its own.
    quantile = np.minimum((mass.cumsum() - mass / 2) / mass.sum() * MAX_BINS // 1, MAX_BINS - 1)
    return limits[quantile[1:] > quantile[:-1]]


def _table(nodes: Splits, dropped: np.ndarray, thresholds: np.ndarray) -> NodeTable:
    """Return the trees as a table, less the lone leaves marked in `dropped`."""
    kept = np.ones(len(nodes.left), dtype=bool)
    kept[nodes.roots[dropped]] = False
    position = kept.cumsum() - 1
    feature, cut, left = nodes.feature[kept], nodes.cut[kept], nodes.left[kept]
    is_split = left != LEAF
    left = np.where(is_split, position[left], LEAF)
    threshold = np.where(is_split, thresholds[feature, cut], LEAF)
    roots = position[nodes.roots[~dropped]]
    return NodeTable(feature, threshold, left, left + is_split, nodes.value[kept, None], roots)
