"""The grower of random-forest trees, for regression and classification alike.

A split minimises the weighted squared error of the targets. For class indicators, that is Gini's index.
Each feature's rows are sorted once; a split then partitions every sorted list and keeps its order.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pyimp._runtime.kernels import inlined, lean_kernel, pick
from pyimp.trees.draws import mix, uniform
from pyimp.trees.table import LEAF

# Cells of the training matrix, summed over trees, that one call of the kernel takes on.
_BATCH_CELLS = 2**20
_TIE = 1e-9


class Growth(NamedTuple):
    """How trees grow. Below the root, a node of at most `node_size` rows is not split."""

    mtry: int
    node_size: int
    count_repeats: bool  # Whether a row that was drawn twice adds two to the size of its node.
    seed: int
    least_share: float = 0.0  # Of the tree's weight: a leaf holds more than this.


class Batch(NamedTuple):
    """Some trees, node by node. A right child follows its left sibling."""

    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    size: np.ndarray
    mean: np.ndarray  # (n_nodes, n_targets)
    vote: np.ndarray
    roots: np.ndarray
    draws: np.ndarray  # (n_trees, n_rows): how often each row is in each tree's sample.


class _Data(NamedTuple):
    columns: np.ndarray  # (n_features, n_rows)
    order: np.ndarray  # (n_features, n_rows): the rows by ascending value.
    targets: np.ndarray  # (n_targets, n_rows)
    weights: np.ndarray


class _Room(NamedTuple):
    lists: np.ndarray  # (2 * n_features, n_rows + 1): nodes at odd depths use the second half.
    mass: np.ndarray  # Weight times draws.
    size: np.ndarray
    goes_right: np.ndarray
    squares: np.ndarray
    features: np.ndarray
    pending: np.ndarray  # A stack of (node, first list, start, stop, key).


@inlined
def _draw_sample(
    rows: _Data, work: _Room, draws: np.ndarray, count_repeats: bool, key: int
) -> tuple[int, float]:
    """Draw a bootstrap sample, list its distinct rows by each feature, and return their number and mass."""
    n_rows = len(draws)
    for row in range(n_rows):
        draws[row] = 0
    for draw in range(n_rows):
        draws[np.uint32(uniform(key, draw) * n_rows)] += 1
    mass = 0.0
    for row in range(n_rows):
        work.mass[row] = draws[row] * rows.weights[row]
        mass += work.mass[row]
        work.size[row] = draws[row] if count_repeats else 1
    count = 0
    for feature in range(len(rows.order)):
        count = 0
        for position in range(n_rows):
            row = rows.order[feature, position]
            work.lists[feature, np.uint32(count)] = row
            count += draws[row] > 0
    return count, mass


@inlined
def _add_leaf(rows: _Data, work: _Room, batch: Batch, node: int, members: np.ndarray, key: int) -> bool:
    """Record a leaf of the rows `members`, and return whether their targets differ.

    Its vote is the target with the largest mean, ties at random. One more candidate has what the means
    lack of 1, so that two classes need only one indicator.
    """
    differ, size, vote, most, rest = False, 0, 0, -1.0, 1.0
    for target in range(len(rows.targets)):
        first = rows.targets[target, members[0]]
        total, mass, size = 0.0, 0.0, 0
        for position in range(len(members)):
            row = members[position]
            total += work.mass[row] * rows.targets[target, row]
            mass += work.mass[row]
            size += work.size[row]
            differ |= rows.targets[target, row] != first
        batch.mean[node, target] = mean = total / mass
        rest -= mean
        share = mean + _TIE * (uniform(key, -2 - target) - 0.5)
        vote = pick(share > most, target, vote)
        most = share if share > most else most
    batch.feature[node] = batch.left[node] = batch.threshold[node] = LEAF
    batch.size[node] = size
    batch.vote[node] = pick(rest > most, len(rows.targets), vote)
    return differ


@inlined
def _best_cut(
    rows: _Data, work: _Room, members: np.ndarray, feature: int, mean: np.ndarray, mass: float, least: float
) -> tuple[float, int]:
    """Return the gain of the best cut of rows sorted by `feature`, and the number of rows on its left.

    The gain is proportional to the squared sum of centred targets on the left, over both sides' masses,
    each of which must exceed `least`.
    """
    values = rows.columns[feature]
    for target in range(1, len(mean)):
        total, centre = 0.0, mean[target]
        for position in range(len(members) - 1):
            row = members[position]
            total += work.mass[row] * (rows.targets[target, row] - centre)
            work.squares[position] += total * total
    best, cut, total, left, centre = -1.0, 0, 0.0, 0.0, mean[0]
    for position in range(len(members) - 1):
        row = members[position]
        total += work.mass[row] * (rows.targets[0, row] - centre)
        left += work.mass[row]
        gain = (work.squares[position] + total * total) / (left * (mass - left))
        work.squares[position] = 0.0
        allowed = (values[row] < values[members[position + 1]]) & (left > least) & (mass - left > least)
        gain = pick(allowed, gain, -1.0)
        cut = pick(gain > best, position + 1, cut)
        best = gain if gain > best else best
    return best, cut


@inlined
def _best_split(
    rows: _Data, work: _Room, mean: np.ndarray, task: tuple[int, int, int, int], mtry: int, least: float
) -> tuple[int, int]:
    """Return the best of `mtry` random features and its cut. More are drawn while none has a cut."""
    first, start, stop, key = task
    n_features, mass = len(work.features), 0.0
    for position in range(start, stop):
        mass += work.mass[work.lists[first, np.uint32(position)]]
    for feature in range(n_features):
        work.features[feature] = feature
    best, best_feature, best_cut = -1.0, LEAF, 0
    for tried in range(n_features):
        if tried >= mtry and best_cut > 0:
            break
        drawn = tried + int(uniform(key, 2 + tried) * (n_features - tried))
        feature = work.features[drawn]
        work.features[drawn] = work.features[tried]
        members = work.lists[first + feature, start:stop]
        gain, cut = _best_cut(rows, work, members, feature, mean, mass, least)
        if gain > best:
            best, best_feature, best_cut = gain, feature, cut
    return best_feature, start + best_cut


@inlined
def _partition(work: _Room, feature: int, first: int, start: int, cut: int, stop: int) -> None:
    """Copy a node's sorted lists to the other half of `work.lists`, the left child's rows first."""
    n_features = len(work.features)
    for position in range(start, stop):
        work.goes_right[work.lists[first + feature, np.uint32(position)]] = position >= cut
    for each in range(n_features):
        source, copy = work.lists[first + each, start:stop], work.lists[n_features - first + each]
        left, right = start, cut
        for position in range(len(source)):
            row = source[position]
            side = work.goes_right[row]
            copy[np.uint32(pick(side > 0, right, left))] = row
            left += 1 - side
            right += side


@inlined
def _push(pending: np.ndarray, top: int, node: int, first: int, start: int, stop: int, key: int) -> None:
    pending[top, 0], pending[top, 1], pending[top, 2] = node, first, start
    pending[top, 3], pending[top, 4] = stop, key


@lean_kernel
def _grow(rows: _Data, work: _Room, growth: Growth, first_tree: int, batch: Batch) -> int:
    """Fill `batch` with trees, and return the number of nodes.

    A node's random key depends on its path alone, so a larger node size gives a pruning of the same tree.
    """
    zero: Any = np.int64(0)  # A literal 0 would compile each subroutine a second time.
    count, pending = zero, work.pending
    for tree in range(len(batch.roots)):
        key = mix(growth.seed, first_tree + tree)
        stop, mass = _draw_sample(rows, work, batch.draws[tree], growth.count_repeats, key)
        key, least = mix(key, zero - 1), growth.least_share * mass
        batch.roots[tree] = count
        _push(pending, zero, count, zero, zero, stop, key)
        top = zero + _add_leaf(rows, work, batch, count, work.lists[0, :stop], key)
        count += 1
        while top:
            top -= 1
            node = pending[top, 0]
            task = pending[top, 1], pending[top, 2], pending[top, 3], pending[top, 4]
            first, start, stop, key = task
            feature, cut = _best_split(rows, work, batch.mean[node], task, growth.mtry, least)
            if feature == LEAF:
                continue
            members = work.lists[first + feature]
            low, high = rows.columns[feature, members[cut - 1]], rows.columns[feature, members[cut]]
            middle = low / 2 + high / 2
            batch.threshold[node] = middle if low <= middle < high else low
            batch.feature[node], batch.left[node] = feature, count
            waiting = top
            for side in range(2):
                begin, end = (cut, stop) if side else (start, cut)
                child_key = mix(key, side)
                differ = _add_leaf(rows, work, batch, count, members[begin:end], child_key)
                _push(pending, top, count, len(work.features) - first, begin, end, child_key)
                top += differ & (batch.size[count] > growth.node_size)
                count += 1
            if top > waiting:
                _partition(work, feature, first, start, cut, stop)
    return count


def grow_batches(
    X: np.ndarray, targets: np.ndarray, weights: np.ndarray, n_trees: int, growth: Growth
) -> Iterator[Batch]:
    """Yield the trees of a forest some at a time. Each batch overwrites the one before.

    `targets` has the shape (n_rows, n_targets), and values of about unit size.
    """
    n_rows, n_features = X.shape
    columns = np.array(X.T, order="C")
    rows = _Data(
        columns,
        np.argsort(columns, axis=1, kind="stable").astype(np.uint32),
        np.array(targets.T, dtype=np.float64, order="C"),
        weights / weights.max(),
    )
    work = _Room(
        lists=np.empty((2 * n_features, n_rows + 1), dtype=np.uint32),
        mass=np.empty(n_rows),
        size=np.empty(n_rows, dtype=np.uint32),
        goes_right=np.empty(n_rows, dtype=np.uint8),
        squares=np.zeros(n_rows),
        features=np.empty(n_features, dtype=np.int64),
        pending=np.empty((n_rows + 1, 5), dtype=np.int64),
    )
    step = min(n_trees, max(1, _BATCH_CELLS // (n_rows * max(16, n_features + targets.shape[1]))))
    room = 2 * n_rows * step
    feature, left, size, vote = np.empty((4, room), dtype=np.int32)
    nodes = feature, np.empty(room), left, size, np.empty((room, targets.shape[1])), vote
    roots, draws = np.empty(step, dtype=np.int32), np.empty((step, n_rows), dtype=np.uint32)
    for first in range(0, n_trees, step):
        trees = roots[: n_trees - first], draws[: n_trees - first]
        count = _grow(rows, work, growth, first, Batch(*nodes, *trees))
        yield Batch._make([*(field[:count] for field in nodes), *trees])
