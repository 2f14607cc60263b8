"""The cutting phase, compiled: cut nodes in two for as long as the two sides differ.

The *gain* of a cut is ``1 - Lambda``. A node is *open* until it has been cut, or *closed* as a leaf. It owns
one *stretch* of `Space.order`, in which each of the tree's columns lists the node's rows by ascending value,
missing values last. Cuts keep that true, so nothing is ever sorted here.
"""

from typing import Any, NamedTuple

import numpy as np

from pyimp._runtime.kernels import inlined, lean_kernel, subroutine
from pyimp.stepwise._growth.search import (
    PERFECT,
    TIE,
    ZERO,
    can_part,
    coarse_search,
    full_search,
    missing_first,
    order_ties,
    scan,
)
from pyimp.stepwise._rules import TreeRules
from pyimp.trees.draws import mix, uniform
from pyimp.trees.table import LEAF

DEPENDENT = 1e-10  # A response is redundant if the others leave less than this share of its scatter.

NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("wilks", "f8"),
        ("signature", "u8"),  # A hash of the set of rows.
        ("slot", "i8"),  # The place among the merging phase's candidates, or -1.
        ("feature", "i4"),
        ("left", "i4"),
        ("right", "i4"),
        ("size", "i4"),  # Rows, each as often as it was drawn.
        ("start", "i4"),  # The node's stretch of `order`,
        ("count", "i4"),  # which lists each drawn row once.
        ("earlier", "i4"),  # The previous cut whose signature fell in the same bucket.
        ("shift", "i4"),  # How far a merge moves the node's rows.
        ("heir", "i4"),  # The node that ends up with them.
        ("missing_left", "?"),
    ],
    align=True,
)


class InBag(NamedTuple):
    """What one tree is given: see `Sample` for the first three."""

    values: np.ndarray
    presorted: np.ndarray
    Y: np.ndarray
    counts: np.ndarray  # How often each row was drawn.
    columns: np.ndarray  # The features that the tree may cut on.
    critical: np.ndarray  # [rank, size]: the least gain at which two groups differ.
    focus: np.ndarray  # Each row's share of the root in the importance; empty if all count alike.
    key: int  # Seeds the draws of the columns that each node tries.


class GrowingTree(NamedTuple):
    """A tree at the end of a table that holds the earlier trees too."""

    nodes: np.ndarray  # Of type NODE.
    means: np.ndarray  # (n_nodes, n_responses)
    scores: np.ndarray  # Each feature's credit for this tree's cuts.
    root: int


class Space(NamedTuple):
    """The lists that both phases keep up, and the scratch arrays of cutting."""

    order: np.ndarray  # (n_columns, n_rows + 1)
    home: np.ndarray  # Each row's leaf, or -1 if it was not drawn.
    place: np.ndarray  # Each row's position in its node's own list, which is in the order of the last cut.
    work: np.ndarray  # A stack of the nodes that this round has yet to visit.
    closed: np.ndarray  # The leaves, in the order of their visits.
    Z: np.ndarray  # (n_responses, n_rows): the node's responses, whitened.
    gains: np.ndarray  # Of the cut after each of the node's rows, in one column.
    offers: np.ndarray  # Each column's best gain in this node,
    at_root: np.ndarray  # and at the root.
    turns: np.ndarray  # The order in which the node tries the columns.
    turned: np.ndarray  # The node's rows in one column, with the missing values moved to the front.
    spare: np.ndarray  # Three rows of integers, which any step may overwrite.
    buckets: np.ndarray  # A hash table of the nodes that were cut, by signature.


@lean_kernel
def arrange(bag: InBag, nodes: np.ndarray, first_open: int, space: Space, cursor: np.ndarray) -> None:
    """Deal the rows of the nodes from `first_open` on into their stretches of `order`."""
    presorted, columns, home, order = bag.presorted, bag.columns, space.home, space.order
    for j in range(len(columns)):
        # All other rows land in the spare last cell, which saves a branch that cannot be predicted.
        cursor[0] = order.shape[1] - 1
        for node in range(first_open, len(nodes)):
            cursor[node - first_open + 1] = nodes[node]["start"]
        for k in range(len(home)):
            row = presorted[columns[j], k]
            lane = home[row] - first_open + 1 if home[row] >= first_open else 0
            order[j, cursor[lane]] = row
            cursor[lane] += lane > 0


@subroutine
def _remove_basis(Z: np.ndarray, rank: int, counts: np.ndarray, rows: np.ndarray, size: int) -> float:
    """Take from ``Z[rank]`` its mean and its overlap with the earlier rows. Return the scatter left."""
    rest = 0.0
    for basis in range(rank):
        overlap, total, rest = 0.0, 0.0, 0.0
        for k in range(len(rows)):
            total += counts[rows[k]] * Z[rank, rows[k]]
            overlap += counts[rows[k]] * Z[rank, rows[k]] * Z[basis, rows[k]]
        mean = total / size
        for k in range(len(rows)):
            Z[rank, rows[k]] -= mean + overlap * Z[basis, rows[k]]
            rest += counts[rows[k]] * Z[rank, rows[k]] * Z[rank, rows[k]]
    return rest


@inlined
def _whiten(bag: InBag, rows: np.ndarray, size: int, may_cut: bool, mean: np.ndarray, Z: np.ndarray) -> int:
    """Store a node's mean, and in `Z` an orthonormal basis of its centred responses. Return their rank.

    In that basis (by Gram-Schmidt) the total scatter is the identity, so Lambda needs no determinant.
    """
    Y, counts = bag.Y, bag.counts
    rank = 0
    for response in range(len(Y)):
        # Measured from one of its own values, a constant response is exactly zero.
        origin, shift, scatter = Y[response, rows[0]], 0.0, 0.0
        for k in range(len(rows)):
            shift += counts[rows[k]] * (Y[response, rows[k]] - origin)
        shift /= size
        mean[response] = origin + shift
        if not may_cut:
            continue
        for k in range(len(rows)):
            centred = Y[response, rows[k]] - origin - shift
            Z[rank, rows[k]] = centred
            scatter += counts[rows[k]] * centred * centred
        rest = scatter
        if rank and scatter > 0:
            rest = _remove_basis(Z, rank, counts, rows, size)
        if DEPENDENT * scatter < rest < 1e-4 * scatter:
            # So little is left that the rounding of the first pass would decide between tied cuts.
            rest = _remove_basis(Z, rank, counts, rows, size)
        if rest > DEPENDENT * scatter:
            scale = 1 / np.sqrt(rest)
            for k in range(len(rows)):
                Z[rank, rows[k]] *= scale
            rank += 1
    return rank


@inlined
def _divide(
    bag: InBag, space: Space, nodes: np.ndarray, node: int, child: int, rows: np.ndarray, last: int
) -> int:
    """Give a node two children, which part its `rows` after position `last`. Return the larger one's size."""
    this, left, right = nodes[node], nodes[child], nodes[child + 1]
    start, size = this["start"], 0
    for k in range(len(rows)):
        space.place[rows[k]] = start + k
        size += int(bag.counts[rows[k]]) if k <= last else 0
    this["left"], this["right"] = child, child + 1
    left["start"], left["count"], left["size"] = start, last + 1, size
    right["start"], right["count"] = start + last + 1, len(rows) - last - 1
    right["size"] = this["size"] - size
    return size if size > right["size"] else right["size"]


@subroutine
def _is_repeat(nodes: np.ndarray, node: int, root: int, rows: np.ndarray, buckets: np.ndarray) -> bool:
    """Tell whether this tree has cut the same set of rows before, and remember that it now has."""
    signature = np.uint64(0)
    for k in range(len(rows)):
        signature += np.uint64(mix(ZERO, ZERO + rows[k]))
    bucket = signature % np.uint64(len(buckets))
    other = buckets[bucket]
    nodes[node]["signature"], nodes[node]["earlier"], buckets[bucket] = signature, other, node
    while other >= root and nodes[other]["signature"] != signature:
        other = nodes[other]["earlier"]
    return other >= root


@subroutine
def _makes_cut(x: np.ndarray, rows: np.ndarray, place: np.ndarray, middle: int) -> bool:
    """Tell whether a column parts the rows placed before `middle` from the rest, either way round."""
    changes = 0
    for k in range(len(rows) - 1):
        if (place[rows[k]] < middle) != (place[rows[k + 1]] < middle):
            changes += 1 if can_part(x[rows[k]], x[rows[k + 1]]) else 2
    return changes == 1


@subroutine
def _partition(rows: np.ndarray, place: np.ndarray, middle: int, spare: np.ndarray) -> None:
    """Move the rows placed before `middle` to the front, both sides keeping their order."""
    left = 0
    for k in range(len(rows)):
        row = rows[k]
        rows[np.uint32(left)], spare[0, np.uint32(k - left)] = row, row
        left += place[row] < middle
    for k in range(len(rows) - left):
        rows[np.uint32(left + k)] = spare[0, k]


@inlined
def _offer(
    bag: InBag, rules: TreeRules, space: Space, this: Any, rank: int, j: int
) -> tuple[float, int, bool]:
    """Return column j's best gain, the last position on its left, and whether missing values go first."""
    start, size = this["start"], this["size"]
    x, rows = bag.values[bag.columns[j]], space.order[j][start : start + this["count"]]
    if rules.between_ties:
        order_ties(x, rows, space.place, start, space.spare)
    scan(space.Z, rank, bag.counts, rows, size, space.gains)
    if 0 < rules.resolution < size:
        gain, last = coarse_search(space.gains, len(rows) - 1, rules, space.spare)
    else:
        gain, last = full_search(space.gains, x, rows, rules)
    if np.isnan(x[rows[-1]]):
        missing_first(x, rows, space.turned)
        rows = space.turned[: len(rows)]
        scan(space.Z, rank, bag.counts, rows, size, space.gains)
        other, position = full_search(space.gains, x, rows, rules)
        if other > gain + TIE:
            return other, position, True
    return gain, last, False


@inlined
def _best_cut(
    bag: InBag, rules: TreeRules, space: Space, this: Any, rank: int, number: int
) -> tuple[float, int, int, bool]:
    """Return the best `_offer` in `this`, the tree's node `number`, with its column in second place.

    The node tries `rules.tried` random columns, and then more for as long as none has a cut that passes.
    """
    gain, winner, last, turned = 0.0, 0, ZERO, False
    offers, at_root, turns, n_columns = space.offers, space.at_root, space.turns, len(bag.columns)
    if rank < len(bag.Y) and not (rank and rules.singular_ok):
        return gain, winner, last, turned
    for j in range(n_columns):
        offers[j], turns[j], at_root[j] = 0.0, j, at_root[j] if number else 0.0
    for turn in range(n_columns):
        if 0 < rules.tried < n_columns:
            if turn >= rules.tried and gain >= bag.critical[rank, this["size"]]:
                break
            drawn = turn + int(uniform(bag.key, number * n_columns + turn) * (n_columns - turn))
            turns[turn], turns[drawn] = turns[drawn], turns[turn]
        j = turns[turn]
        offers[j], position, missing_first = _offer(bag, rules, space, this, rank, j)
        if number == 0:
            at_root[j] = offers[j]
        # A tie goes to the predictor that cut the root better, which no order of columns can change.
        stronger = rules.ignore_column_order and at_root[j] > at_root[winner] + TIE
        if offers[j] > (gain - TIE if stronger else gain + TIE):
            gain, winner, last, turned = offers[j], j, position, missing_first
    return gain, winner, last, turned


@inlined
def _threshold(low: float, high: float, midpoint: bool) -> float:
    """Return the threshold between two neighbours. If `high` is missing, every value goes left."""
    halfway = low / 2 + high / 2
    return np.inf if np.isnan(high) else halfway if midpoint and halfway < high else low


@inlined
def _credit(
    bag: InBag, rules: TreeRules, space: Space, tree: GrowingTree, this: Any, winner: int, gain: float
) -> None:
    """Share the score of the cut in the node `this` among the columns that make the same cut."""
    sharers, count, middle = space.spare[1], 0, tree.nodes[this["right"]]["start"]
    for j in range(len(bag.columns)):
        x, rows = bag.values[bag.columns[j]], space.order[j][this["start"] : this["start"] + this["count"]]
        tied = rules.ignore_column_order and space.offers[j] > gain - TIE
        if j == winner or (tied and _makes_cut(x, rows, space.place, middle)):
            sharers[count] = bag.columns[j]
            count += 1
    share = 0.0 if len(bag.focus) else this["size"] / tree.nodes[tree.root]["size"]
    for k in range(this["count"] if len(bag.focus) else 0):
        share += bag.focus[space.order[0, this["start"] + k]]
    for j in range(count):
        tree.scores[sharers[j]] += share * gain / count


@lean_kernel
def cut(
    bag: InBag,
    rules: TreeRules,
    space: Space,
    tree: GrowingTree,
    first_open: int,
    may_cut: bool,
    lengths: tuple[int, int, int],
    visits: int,
) -> tuple[int, int, int]:
    """Cut or close the nodes on the work list, last first. Those before `first_open` stay closed.

    `lengths` are those of the node table, the work list and the closed list. The new ones are returned
    after about `visits` cells have been read; while work is left, call again with them.
    """
    nodes, order, n_columns = tree.nodes, space.order, len(bag.columns)
    n_nodes, n_work, n_closed = lengths
    while n_work and visits > 0:
        n_work -= 1
        node = space.work[n_work]
        if node < first_open:
            space.closed[n_closed], n_closed = node, n_closed + 1
            continue
        this = nodes[node]
        start, stop, size = this["start"], this["start"] + this["count"], this["size"]
        rank = _whiten(
            bag, order[0][start:stop], size, may_cut and size > rules.small, tree.means[node], space.Z
        )
        visits -= (stop - start) * (rank + 1) * (n_columns + len(bag.Y))
        gain, winner, last, turned = _best_cut(bag, rules, space, this, rank, node - tree.root)
        if gain < bag.critical[rank, size] or (gain > PERFECT and not rules.singular_ok):
            this["feature"], this["left"], this["right"] = LEAF, LEAF, LEAF
            this["threshold"], this["wilks"], this["missing_left"] = 0.0, np.nan, False
            for k in range(start, stop):
                space.home[order[0, k]] = node
            space.closed[n_closed], n_closed = node, n_closed + 1
            continue

        x, rows = bag.values[bag.columns[winner]], order[winner][start:stop]
        has_missing = np.isnan(x[rows[-1]])
        if turned:
            missing_first(x, rows, space.turned)
            rows = space.turned[: len(rows)]
        this["threshold"] = _threshold(x[rows[last]], x[rows[last + 1]], rules.midpoint)
        this["feature"], this["wilks"] = bag.columns[winner], 1 - gain if gain <= PERFECT else 0.0
        larger = _divide(bag, space, nodes, node, n_nodes, rows, last)
        # Where training had no missing value to learn from, a new one follows most of the rows.
        this["missing_left"] = turned if has_missing else nodes[n_nodes]["size"] == larger
        space.work[n_work], space.work[n_work + 1] = n_nodes, n_nodes + 1
        n_nodes, n_work = n_nodes + 2, n_work + 2
        if not (rules.credit_once and _is_repeat(nodes, node, tree.root, rows, space.buckets)):
            _credit(bag, rules, space, tree, this, winner, gain)
        # Two small children need only one list of their rows.
        for j in range(n_columns if larger > rules.small else 1):
            if j != winner or turned:
                _partition(order[j][start:stop], space.place, start + last + 1, space.spare)
    return n_nodes, n_work, n_closed
