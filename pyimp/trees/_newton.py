"""The grower of boosted trees, which runs one setting of the parameters in each vector lane.

The lanes' trees are grown as one: a node exists if any lane has it, and each lane has its own feature
and cut there. Gradients are rounded to integers of a unit that lets their sum fill 30 bits. Sums are
then exact in any order, so equal splits tie exactly and no lane depends on its neighbours.
"""

from typing import Any, NamedTuple

import numpy as np

from pyimp._runtime.kernels import inlined, lean_kernel
from pyimp.trees._lanes import (
    WIDTH,
    Lanes,
    any_lane,
    bits_as_floats,
    first_lane,
    lane_array,
    load,
    spread,
    store,
    to_floats,
    truncate,
    where,
)
from pyimp.trees.table import LEAF

MAX_BINS = 256
_LEAST_GAIN = 1e-6
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.12194440e-4  # The first has few bits, so its multiples are exact.


class Binned(NamedTuple):
    """Binned training rows, followed by rows that are only predicted."""

    bins: np.ndarray  # uint8 (n_features, n_rows)
    n_bins: np.ndarray
    y: np.ndarray  # Training rows only, like the weights.
    weights: np.ndarray
    n_classes: int


class Splits(NamedTuple):
    """The first lane's trees. Bins up to `cut` go left, and a right child follows its left sibling."""

    feature: np.ndarray
    cut: np.ndarray
    left: np.ndarray
    value: np.ndarray
    roots: np.ndarray


class State(NamedTuple):
    """The settings, the scores so far and the working memory. A pair is a gradient and a hessian."""

    eta: np.ndarray
    max_depth: np.ndarray
    subsample: np.ndarray
    scores: np.ndarray  # Class by class, row by row. With two classes, the first keeps a score of 0.
    probabilities: np.ndarray
    exact_pairs: np.ndarray
    pairs: np.ndarray
    node: np.ndarray  # Where each row has got to,
    step: np.ndarray  # and that node's value.
    members: np.ndarray  # The rows, those that are in the current node in any lane first.
    sampled: np.ndarray  # Those of them that have a pair,
    sampled_pairs: np.ndarray  # which is 0 in the lanes where the row is elsewhere.
    histogram: np.ndarray
    features: np.ndarray
    pending: np.ndarray  # A stack of (node, depth, members of its parent),
    pending_pairs: np.ndarray  # and each node's sums.


def new_state(rows: Binned, settings: np.ndarray, offset: np.ndarray) -> State:
    """Return the state before the first round, given up to WIDTH rows of (eta, max_depth, subsample)."""
    n_features, n_rows = rows.bins.shape
    n_train = len(rows.y)
    lanes = lane_array(3, np.float32)
    lanes[:] = settings[np.arange(WIDTH) % len(settings)].T
    scores = lane_array(rows.n_classes * n_rows, np.float32)
    scores[:] = np.repeat(offset, n_rows)[:, None]
    stack = int(settings[:, 1].max()) + 2
    return State(
        eta=lanes[0:1],
        max_depth=lanes[1:2],
        subsample=lanes[2:3],
        scores=scores,
        probabilities=lane_array(rows.n_classes * n_train, np.float32),
        exact_pairs=lane_array(2 * n_train, np.float32),
        pairs=lane_array(2 * n_rows, np.int32),
        node=lane_array(n_rows, np.int32),
        step=lane_array(n_rows, np.float32),
        members=np.empty(n_rows, dtype=np.uint32),
        sampled=np.empty(n_rows, dtype=np.uint32),
        sampled_pairs=lane_array(2 * n_rows, np.int32),
        histogram=lane_array(2 * MAX_BINS, np.int32),
        features=np.empty(n_features, dtype=np.uint32),
        pending=np.empty((stack, 3), dtype=np.int64),
        pending_pairs=lane_array(2 * stack, np.int32),
    )


@inlined
def _larger(first: Lanes, second: Lanes) -> Lanes:
    return where(first > second, first, second)


@inlined
def _exp(x: Lanes) -> Lanes:
    """Return exp(x) for x <= 0. It stops falling at -50, short of the slow subnormal numbers."""
    x = _larger(x, spread(-50.0))
    power = truncate(x * 1.4426950408889634 - 0.5)
    r = x - to_floats(power) * _LN2_HIGH - to_floats(power) * _LN2_LOW
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * bits_as_floats((power + 127) * 2**23)


@inlined
def _softmax(scores: np.ndarray, probabilities: np.ndarray, n_classes: int) -> None:
    n_rows, n_train = len(scores) // n_classes, len(probabilities) // n_classes
    for row in range(n_train):
        top, total = load(scores, row), spread(0.0)
        for k in range(1, n_classes):
            top = _larger(top, load(scores, k * n_rows + row))
        for k in range(n_classes):
            term = _exp(load(scores, k * n_rows + row) - top)
            store(probabilities, k * n_train + row, term)
            total += term
        for k in range(n_classes):
            store(probabilities, k * n_train + row, load(probabilities, k * n_train + row) / total)


@inlined
def _set_pairs(rows: Binned, state: State, k: int, draws: np.ndarray) -> tuple[Lanes, Lanes, Lanes]:
    """Set the sampled rows' pairs for class `k`. Return their sums, and what 1 is in their unit."""
    n_train, subsample = len(rows.y), load(state.subsample, 0)
    curvature = 1.0 if rows.n_classes == 2 else 2.0
    size = spread(1.0)
    for row in range(n_train):
        weight = where(subsample > draws[row], spread(rows.weights[row]), 0.0)
        p = load(state.probabilities, k * n_train + row)
        gradient = (p - np.int32(rows.y[row] == k)) * weight
        hessian = p * (1 - p) * curvature * weight
        store(state.exact_pairs, 2 * row, gradient)
        store(state.exact_pairs, 2 * row + 1, hessian)
        size += _larger(_larger(gradient, 0 - gradient), hessian)
    one = 2.0**30 / size
    G = H = spread(0)
    for row in range(n_train):
        gradient = load(state.exact_pairs, 2 * row) * one
        g = truncate(gradient + where(gradient < 0, spread(-0.5), 0.5))
        h = truncate(load(state.exact_pairs, 2 * row + 1) * one + 0.5)
        store(state.pairs, 2 * row, g)
        store(state.pairs, 2 * row + 1, h)
        G += g
        H += h
    return G, H, one


@inlined
def _gather(state: State, node: int, n_candidates: int) -> tuple[int, int]:
    """Find a node's members and its sampled rows among those of its parent, and count both."""
    members, n_members, n_sampled = state.members, 0, 0
    for position in range(n_candidates):
        row = members[position]
        here = load(state.node, row) == node
        members[position] = members[np.uint32(n_members)]
        members[np.uint32(n_members)] = row
        n_members += any_lane(here)
        g, h = where(here, load(state.pairs, 2 * row), 0), where(here, load(state.pairs, 2 * row + 1), 0)
        state.sampled[np.uint32(n_sampled)] = row
        store(state.sampled_pairs, 2 * n_sampled, g)
        store(state.sampled_pairs, 2 * n_sampled + 1, h)
        n_sampled += any_lane((g | h) != 0)
    return n_members, n_sampled


@inlined
def _best_split(
    rows: Binned, state: State, n_sampled: int, G: Lanes, H: Lanes, one: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return the first best split as ``feature * MAX_BINS + cut``, its left sums and its gain.

    A side scores G^2 / (H + 1), and needs H >= 1.
    """
    histogram, pairs = state.histogram, state.sampled_pairs
    best = spread(0.0)
    choice = best_g = best_h = spread(0)
    for feature in range(len(rows.bins)):
        for position in range(n_sampled):
            at = 2 * rows.bins[feature, state.sampled[position]]
            store(histogram, at, load(histogram, at) + load(pairs, 2 * position))
            store(histogram, at + 1, load(histogram, at + 1) + load(pairs, 2 * position + 1))
        g = h = spread(0)
        for cut in range(rows.n_bins[feature]):
            g += load(histogram, 2 * cut)
            h += load(histogram, 2 * cut + 1)
            store(histogram, 2 * cut, 0)
            store(histogram, 2 * cut + 1, 0)
            g_left, g_right, h_left, h_right = to_floats(g), to_floats(G - g), to_floats(h), to_floats(H - h)
            allowed = (h_left >= one) & (h_right >= one)
            h_left, h_right = h_left + one, h_right + one
            score = (g_left * g_left * h_right + g_right * g_right * h_left) / (h_left * h_right)
            score = where(allowed, score, 0.0)
            better = score > best
            best, choice = where(better, score, best), where(better, feature * MAX_BINS + cut, choice)
            best_g, best_h = where(better, g, best_g), where(better, h, best_h)
    return choice, best_g, best_h, (best - to_floats(G) * to_floats(G) / (to_floats(H) + one)) / one


@inlined
def _send_down(
    rows: Binned, state: State, n_members: int, node: int, choice: Lanes, left: int, low: Lanes, high: Lanes
) -> None:
    """Move a node's rows to its children, of values `low` and `high`, in the lanes with a choice."""
    start, n_used = choice & -MAX_BINS, 0
    for feature in range(len(rows.bins)):
        state.features[n_used] = feature
        n_used += any_lane(start == feature * MAX_BINS)
    for position in range(n_members):
        row = state.members[position]
        code = spread(0)
        for used in range(n_used):
            feature = state.features[used]
            code = where(start == feature * MAX_BINS, rows.bins[feature, row], code)
        at = load(state.node, row)
        moves, goes_right = (at == node) & (choice >= 0), code > choice - start
        store(state.node, row, where(moves, where(goes_right, spread(left + 1), left), at))
        store(state.step, row, where(moves, where(goes_right, high, low), load(state.step, row)))


@inlined
def _add_leaf(nodes: Splits, node: int, G: Lanes, H: Lanes, one: Lanes, eta: Lanes) -> Lanes:
    """Record a leaf and return its value: the shrunken Newton step, or 0 if H < 1."""
    value = where(to_floats(H) >= one, eta * to_floats(0 - G) / (to_floats(H) + one), 0.0)
    nodes.feature[node] = nodes.left[node] = LEAF
    nodes.value[node] = first_lane(value)
    return value


@inlined
def _push(state: State, top: int, node: int, depth: int, n_rows: int, G: Lanes, H: Lanes, one: Lanes) -> int:
    """Stack a node if a lane might split it, and return the new height of the stack."""
    state.pending[top, 0], state.pending[top, 1], state.pending[top, 2] = node, depth, n_rows
    store(state.pending_pairs, 2 * top, G)
    store(state.pending_pairs, 2 * top + 1, H)
    return top + any_lane((load(state.max_depth, 0) > depth) & (to_floats(H) >= 2 * one))


@lean_kernel
def boost(rows: Binned, state: State, draws: np.ndarray, nodes: Splits) -> int:
    """Run some rounds, and return the number of nodes recorded.

    `draws` is uniform, of shape (n_trees, n_training_rows). A round has a tree for each class, or with
    two classes for the second alone.
    """
    n_rows, eta = len(state.members), load(state.eta, 0)
    per_round = 1 if rows.n_classes == 2 else rows.n_classes
    zero: Any = np.int64(0)  # A literal 0 would compile each subroutine a second time.
    count = zero
    for tree in range(len(draws)):
        if tree % per_round == 0:
            _softmax(state.scores, state.probabilities, rows.n_classes)
        k = rows.n_classes - per_round + tree % per_round
        G, H, one = _set_pairs(rows, state, k, draws[tree])
        value = _add_leaf(nodes, count, G, H, one, eta)
        for row in range(n_rows):
            state.members[row] = row
            store(state.node, row, count)
            store(state.step, row, value)
        top = _push(state, zero, count, zero, n_rows, G, H, one)
        nodes.roots[tree] = count
        count += 1
        while top:
            top -= 1
            node, depth = state.pending[top, 0], state.pending[top, 1]
            G, H = load(state.pending_pairs, 2 * top), load(state.pending_pairs, 2 * top + 1)
            n_members, n_sampled = _gather(state, node, state.pending[top, 2])
            choice, g, h, gain = _best_split(rows, state, n_sampled, G, H, one)
            splits = (gain > _LEAST_GAIN) & (load(state.max_depth, 0) > depth)
            if not any_lane(splits):
                continue
            low = _add_leaf(nodes, count, g, h, one, eta)
            high = _add_leaf(nodes, count + 1, G - g, H - h, one, eta)
            _send_down(rows, state, n_members, node, where(splits, choice, -1), count, low, high)
            nodes.feature[node], nodes.cut[node] = divmod(first_lane(choice), MAX_BINS)
            nodes.left[node] = count
            top = _push(state, top, count, depth + 1, n_members, g, where(splits, h, 0), one)
            top = _push(state, top, count + 1, depth + 1, n_members, G - g, where(splits, H - h, 0), one)
            count += 2
        for row in range(n_rows):
            store(
                state.scores, k * n_rows + row, load(state.scores, k * n_rows + row) + load(state.step, row)
            )
    return count
