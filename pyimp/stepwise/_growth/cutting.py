"""The cutting phase, compiled: cut nodes in two for as long as the two sides differ.

The *gain* of a cut is ``1 - Lambda``. A node is *open* until it has been cut, or *closed* as a leaf. It owns
one *stretch* of `Space.order`. For a search of every position, each of the tree's columns lists the node's
rows there by ascending value, missing values last. Cuts keep that true, so nothing is ever sorted here.
Random cuts need only one list.
"""

from typing import Any

import numpy as np

from pyimp._runtime.kernels import inlined, lean_kernel, subroutine
from pyimp.stepwise._growth.grid import grid_search, left_first
from pyimp.stepwise._growth.search import ZERO, missing_first, sorted_search
from pyimp.stepwise._growth.state import DEPENDENT, PERFECT, TIE, GrowingTree, InBag, Space
from pyimp.stepwise._rules import TreeRules
from pyimp.trees.draws import mix, uniform
from pyimp.trees.table import LEAF


@lean_kernel
def arrange(bag: InBag, space: Space, nodes: np.ndarray, first_open: int) -> None:
    """Deal the rows of the nodes from `first_open` on into their stretches of `order`."""
    presorted, columns, home, order, cursor = (
        bag.presorted,
        bag.columns,
        space.home,
        space.order,
        space.spare[0],
    )
    for j in range(len(order)):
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
def _remove_basis(z: np.ndarray, basis: np.ndarray, counts: np.ndarray, size: int) -> float:
    """Take from `z` its mean and its overlap with each row of `basis`. Return the scatter left."""
    rest = 0.0
    for i in range(len(basis)):
        overlap, total, rest = 0.0, 0.0, 0.0
        for k in range(len(z)):
            total += counts[k] * z[k]
            overlap += counts[k] * z[k] * basis[i, k]
        mean = total / size
        for k in range(len(z)):
            z[k] -= mean + overlap * basis[i, k]
            rest += counts[k] * z[k] * z[k]
    return rest


@inlined
def _whiten(
    bag: InBag, rows: np.ndarray, size: int, may_cut: bool, mean: np.ndarray, terms: np.ndarray
) -> int:
    """Store a node's mean, fill `Space.terms`, and return the rank of its responses.

    In an orthonormal basis (by Gram-Schmidt) the total scatter is the identity: Lambda needs no determinant.
    """
    Y, counts, rank = bag.Y, terms[0], 0
    for k in range(len(rows)):
        counts[k] = bag.counts[rows[k]]
    for response in range(len(Y)):
        # Measured from one of its own values, a constant response is exactly zero.
        z, origin, shift, scatter = terms[rank + 1][: len(rows)], Y[response, rows[0]], 0.0, 0.0
        for k in range(len(z)):
            z[k] = Y[response, rows[k]] - origin
            shift += counts[k] * z[k]
        shift /= size
        mean[response] = origin + shift
        if not may_cut:
            continue
        for k in range(len(z)):
            z[k] -= shift
            scatter += counts[k] * z[k] * z[k]
        rest = _remove_basis(z, terms[1 : rank + 1], counts, size) if rank and scatter > 0 else scatter
        if DEPENDENT * scatter < rest < 1e-4 * scatter:
            # So little is left that the rounding of the first pass would decide between tied cuts.
            rest = _remove_basis(z, terms[1 : rank + 1], counts, size)
        if rest > DEPENDENT * scatter:
            scale, rank = 1 / np.sqrt(rest), rank + 1
            for k in range(len(z)):
                z[k] *= scale
    for i in range(1, rank + 1):
        for k in range(len(rows)):
            terms[i, k] *= counts[k]
    return rank


@inlined
def _best_cut(
    bag: InBag, rules: TreeRules, space: Space, this: Any, rank: int, number: int
) -> tuple[float, int, float, bool]:
    """Return the best gain in the tree's node `number`, its column, its place, and if missing values go left.

    The node tries `rules.tried` random columns, and then more for as long as none has a cut that passes.
    """
    gain, winner, where, turned = 0.0, 0, 0.0, False
    offers, at_root, turns, n_columns = space.offers, space.at_root, space.turns, len(bag.columns)
    if rank < len(bag.Y) and not (rank and rules.singular_ok):
        return gain, winner, where, turned
    rows = space.order[0][this["start"] : this["start"] + this["count"]]
    for i in range(0 if rules.random_cuts else rank):
        for k in range(len(rows)):
            space.Z[i, rows[k]] = space.terms[i + 1, k]
    for j in range(n_columns):
        offers[j], turns[j], at_root[j] = 0.0, j, at_root[j] if number else 0.0
    for turn in range(n_columns):
        # The whole part of a draw picks the column, and its fraction places the cuts.
        draw = uniform(bag.key, number * n_columns + turn) * (n_columns - turn)
        if rules.tried:
            if turn >= rules.tried and gain >= bag.critical[rank, this["size"]]:
                break
            turns[turn], turns[turn + int(draw)] = turns[turn + int(draw)], turns[turn]
        j = turns[turn]
        if rules.random_cuts:
            offer = grid_search(bag.spots[bag.columns[j]], rows, draw - int(draw), space, rank, this["size"])
        else:
            offer = sorted_search(bag, rules, space, this, rank, j)
        offers[j], at_root[j] = offer[0], at_root[j] if number else offer[0]
        # A tie goes to the predictor that cut the root better, which no order of columns can change.
        stronger = rules.ignore_column_order and at_root[j] > at_root[winner] + TIE
        if offers[j] > (gain - TIE if stronger else gain + TIE):
            winner, (gain, where, turned) = j, offer
    return gain, winner, where, turned


@subroutine
def _ends(x: np.ndarray, rows: np.ndarray) -> tuple[float, float, bool]:
    """Return the least and the greatest value of `rows`, and whether any is missing."""
    low, high, missing = np.inf, -np.inf, False
    for k in range(len(rows)):
        value = x[rows[k]]
        low, high = value if value < low else low, value if value > high else high
        missing |= value != value
    return low, high, missing


@inlined
def _divide(
    bag: InBag,
    space: Space,
    nodes: np.ndarray,
    node: int,
    child: int,
    rows: np.ndarray,
    count: int,
    midpoint: bool,
) -> None:
    """Give a node its threshold and two children, the left one with the first `count` of its `rows`."""
    this, left, right = nodes[node], nodes[child], nodes[child + 1]
    start, size, x = this["start"], 0, bag.values[this["feature"]]
    for k in range(len(rows)):
        space.place[rows[k]] = start + k
    for k in range(count):
        size += int(bag.counts[rows[k]])
    this["left"], this["right"] = child, child + 1
    left["start"], left["count"], left["size"] = start, count, size
    right["start"], right["count"], right["size"] = start + count, len(rows) - count, this["size"] - size
    (_, low, gaps_left), (high, _, gaps_right) = _ends(x, rows[:count]), _ends(x, rows[count:])
    halfway = low / 2 + high / 2
    this["threshold"] = high if high == np.inf else halfway if midpoint and halfway < high else low
    # Where training had no missing value to learn from, a new one follows most of the rows.
    this["missing_left"] = gaps_left or (not gaps_right and size >= right["size"])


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
def _makes_cut(x: np.ndarray, rows: np.ndarray, count: int) -> bool:
    """Tell whether a column parts the first `count` of `rows` from the rest, either way round."""
    left, right = _ends(x, rows[:count]), _ends(x, rows[count:])
    return (left[1] < right[0] or right[1] < left[0]) and not (left[2] and right[2])


@inlined
def _credit(
    bag: InBag, rules: TreeRules, space: Space, tree: GrowingTree, this: Any, rows: np.ndarray, winner: int
) -> None:
    """Share the score of the cut in the node `this` among the columns that make the same cut."""
    sharers, count, gain = space.spare[1], 0, space.offers[winner]
    for j in range(len(bag.columns)):
        tied = rules.ignore_column_order and space.offers[j] > gain - TIE
        if j == winner or (
            tied and _makes_cut(bag.values[bag.columns[j]], rows, tree.nodes[this["left"]]["count"])
        ):
            sharers[count] = bag.columns[j]
            count += 1
    share = 0.0 if len(bag.focus) else this["size"] / tree.nodes[tree.root]["size"]
    for k in range(len(rows) if len(bag.focus) else 0):
        share += bag.focus[rows[k]]
    for j in range(count):
        tree.scores[sharers[j]] += share * gain / count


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
    nodes, order = tree.nodes, space.order
    n_nodes, n_work, n_closed = lengths
    while n_work and visits > 0:
        n_work -= 1
        node = space.work[n_work]
        if node < first_open:
            space.closed[n_closed], n_closed = node, n_closed + 1
            continue
        this = nodes[node]
        start, stop, size = this["start"], this["start"] + this["count"], this["size"]
        rows = order[0][start:stop]
        rank = _whiten(bag, rows, size, may_cut and size > rules.small, tree.means[node], space.terms)
        visits -= len(rows) * (rank + 1) * (len(bag.columns) + len(bag.Y))
        gain, winner, where, turned = _best_cut(bag, rules, space, this, rank, node - tree.root)
        if gain < bag.critical[rank, size] or (gain > PERFECT and not rules.singular_ok):
            this["feature"], this["left"], this["right"] = LEAF, LEAF, LEAF
            this["threshold"], this["wilks"], this["missing_left"] = 0.0, np.nan, False
            for k in range(len(rows)):
                space.home[rows[k]] = node
            space.closed[n_closed], n_closed = node, n_closed + 1
            continue

        feature, parted = bag.columns[winner], space.parted[: len(rows)]
        this["feature"], this["wilks"] = feature, 1 - gain if gain <= PERFECT else 0.0
        if rules.random_cuts:
            count = left_first(bag.spots[feature], rows, where, turned, parted)
        else:
            count, rows = int(where) + 1, order[winner][start:stop]
            parted = missing_first(bag.values[feature], rows, parted) if turned else rows
        _divide(bag, space, nodes, node, n_nodes, parted, count, rules.midpoint)
        if not (rules.credit_once and _is_repeat(nodes, node, tree.root, parted, space.buckets)):
            _credit(bag, rules, space, tree, this, parted, winner)
        # Two small children need only one list of their rows.
        for j in range(
            len(order) if max(nodes[n_nodes]["size"], nodes[n_nodes + 1]["size"]) > rules.small else 1
        ):
            _partition(order[j][start:stop], space.place, start + count, space.spare)
        space.work[n_work], space.work[n_work + 1] = n_nodes, n_nodes + 1
        n_nodes, n_work = n_nodes + 2, n_work + 2
    return n_nodes, n_work, n_closed
