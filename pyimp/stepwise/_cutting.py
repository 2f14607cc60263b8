"""The cutting phase, compiled: cut nodes in two for as long as the two sides differ.

The *gain* of a cut is ``1 - Lambda``. A node is *open* until it has been cut, or *closed* as a leaf. It owns
one *stretch* of `Space.order`, in which each of the tree's columns lists the node's rows by ascending value.
Cuts keep that true, so nothing is ever sorted here.
"""

from typing import Any, NamedTuple

import numpy as np

from pyimp._runtime.kernels import inlined, lean_kernel, subroutine
from pyimp.stepwise._rules import TreeRules
from pyimp.trees.table import LEAF

TIE = 1e-12
PERFECT = 1 - 1e-12  # A larger gain means that Lambda is 0.
DEPENDENT = 1e-10  # A response is redundant if the others leave less than this share of its scatter.
_NO_GAIN = 1e-15
_ZERO: Any = np.int64(0)  # For the literal, numba would compile a subroutine a second time.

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
    ],
    align=True,
)


class Bag(NamedTuple):
    """What one tree is given: see `Sample` for the first three."""

    values: np.ndarray
    presorted: np.ndarray
    Y: np.ndarray
    counts: np.ndarray  # How often each row was drawn.
    columns: np.ndarray  # The features that the tree may cut on.
    critical: np.ndarray  # [rank, size]: the least gain at which two groups differ.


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
    spare: np.ndarray  # Three rows of integers, which any step may overwrite.
    buckets: np.ndarray  # A hash table of the nodes that were cut, by signature.


@lean_kernel
def arrange(bag: Bag, nodes: np.ndarray, first_open: int, space: Space, cursor: np.ndarray) -> None:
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


@inlined
def _whiten(bag: Bag, rows: np.ndarray, size: int, may_cut: bool, mean: np.ndarray, Z: np.ndarray) -> int:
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
        for basis in range(rank if scatter > 0 else 0):
            overlap, rest = 0.0, 0.0
            for k in range(len(rows)):
                overlap += counts[rows[k]] * Z[rank, rows[k]] * Z[basis, rows[k]]
            for k in range(len(rows)):
                Z[rank, rows[k]] -= overlap * Z[basis, rows[k]]
                rest += counts[rows[k]] * Z[rank, rows[k]] * Z[rank, rows[k]]
        if rest > DEPENDENT * scatter:
            scale = 1 / np.sqrt(rest)
            for k in range(len(rows)):
                Z[rank, rows[k]] *= scale
            rank += 1
    return rank


@subroutine
def _order_ties(x: np.ndarray, rows: np.ndarray, place: np.ndarray, start: int, spare: np.ndarray) -> None:
    """Put rows of equal value in the order of the node's own list, as a stable sort of that list would."""
    own_list, run_of, next_free, run = spare[0], spare[1], spare[2], 0
    for k in range(len(rows)):
        if x[rows[k]] != x[rows[run]]:
            run = k
        own_list[place[rows[k]] - start], run_of[place[rows[k]] - start], next_free[k] = rows[k], run, k
    for k in range(len(rows)):
        rows[next_free[run_of[k]]] = own_list[k]
        next_free[run_of[k]] += 1


@subroutine
def _scan(
    Z: np.ndarray, rank: int, counts: np.ndarray, rows: np.ndarray, size: int, gains: np.ndarray
) -> None:
    """Store the gain of the cut after each row: ``size / (left * right) * |sum of Z on the left|**2``."""
    for basis in range(1, rank):
        total = 0.0
        for k in range(len(rows) - 1):
            total += counts[rows[k]] * Z[basis, rows[k]]
            gains[k] = total * total + (gains[k] if basis > 1 else 0.0)
    total, left = 0.0, 0.0
    for k in range(len(rows) - 1):
        total += counts[rows[k]] * Z[0, rows[k]]
        left += counts[rows[k]]
        gains[k] = (total * total + (gains[k] if rank > 1 else 0.0)) * size / (left * (size - left))


@subroutine
def _full_search(gains: np.ndarray, x: np.ndarray, rows: np.ndarray, rules: TreeRules) -> tuple[float, int]:
    """Return a column's best gain and the last position on its left, the first on a tie."""
    best, last, perfect = 0.0, 0, False
    for k in range(len(rows) - 1):
        if gains[k] > best + TIE and (rules.between_ties or x[rows[k]] < x[rows[k + 1]]):
            if rules.singular_ok or gains[k] <= PERFECT:
                best, last = gains[k], k
            else:
                perfect = True
    return 1.0 if perfect and best == 0 else best, last


@subroutine
def _survey(gains: np.ndarray, positions: np.ndarray) -> tuple[float, int, int, float, float]:
    """Over the usable `positions`: the best gain, its position and rank, the mean, and the bar for "good"."""
    best, where, rank, usable, mean, scatter = 0.0, 0, 0, 0, 0.0, 0.0
    for i in range(len(positions)):
        gain = gains[positions[i]]
        if _NO_GAIN <= gain <= PERFECT:
            if usable == 0 or gain > best + TIE:
                best, where, rank = gain, positions[i], usable
            usable += 1
            step = gain - mean
            mean += step / usable
            scatter += step * (gain - mean)
    return best, where, rank, mean, mean + np.sqrt(scatter / (usable - 1)) / 2 if usable > 1 else np.inf


@subroutine
def _mark_spans(gains: np.ndarray, grid: np.ndarray, bar: float, marked: np.ndarray) -> None:
    """Mark the positions that lie between the neighbours of each good grid point."""
    below, point = -1, -1
    for i in range(len(grid) + 1):
        if i < len(grid) and not bar < gains[grid[i]] <= PERFECT:
            continue
        if point >= 0:
            above = i if i < len(grid) else point + (point + 1 < len(grid))
            low, high = grid[below] + 1, grid[above] - 1
            for k in range(low if low < high else high, (high if low < high else low) + 1):
                marked[k] = 1
        below, point = point if point >= 0 else i - (i > 0), i


@subroutine
def _coarse_search(gains: np.ndarray, length: int, rules: TreeRules, spare: np.ndarray) -> tuple[float, int]:
    """Narrow `length` positions down on ever finer grids, as R does. A gain of 1 blocks the node.

    Each pass keeps the positions around the grid points whose gain is half an SD above the grid's mean.
    """
    resolution = rules.resolution
    candidates, grid, marked = spare[0], spare[1][:resolution], spare[2]
    positions, incumbent, last, previous, stalls = length, 0.0, 0, -np.inf, 0
    for k in range(length):
        candidates[k] = k
    while length > resolution and length > rules.min_samples:
        step = (length - 1) / (resolution - 1) if resolution > 1 else 0.0
        for i in range(resolution):
            grid[i] = candidates[int(np.rint(1 + i * step)) - 1]
        best, _, rank, mean, bar = _survey(gains, grid)
        if best == 0:
            return 1.0, 0
        stalls = stalls + 1 if mean - previous < 0.01 * (1 - previous) else 0
        if best <= bar or stalls == 20:
            break
        if best > incumbent + TIE:
            # R looks up the rank among the usable points in the whole grid.
            incumbent, last = best, grid[rank]
        for k in range(positions):
            marked[k] = 0
        _mark_spans(gains, grid, bar, marked)
        kept = 0
        for k in range(positions):
            if marked[k]:
                marked[kept] = k
                kept += 1
        if kept >= length:
            break
        candidates, marked, length, previous = marked, candidates, kept, mean
    best, where, _, _, _ = _survey(gains, candidates[:length])
    if best == 0:
        return 1.0, 0
    return (best, where) if best > incumbent + TIE else (incumbent, last)


@inlined
def _divide(
    bag: Bag, space: Space, nodes: np.ndarray, node: int, child: int, rows: np.ndarray, last: int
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
        mixed = np.uint64(rows[k] + 1) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
        signature += mixed ^ (mixed >> np.uint64(29))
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
            changes += 1 if x[rows[k]] < x[rows[k + 1]] else 2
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
def _best_cut(
    bag: Bag, rules: TreeRules, space: Space, this: Any, rank: int, is_root: bool
) -> tuple[float, int, int]:
    """Return the best gain in the node `this`, its column, and the last position on its left."""
    start, stop, size = this["start"], this["start"] + this["count"], this["size"]
    gain, winner, last, offers, at_root = 0.0, 0, _ZERO, space.offers, space.at_root
    for j in range(len(bag.columns) if rank == len(bag.Y) or (rank and rules.singular_ok) else 0):
        x, rows = bag.values[bag.columns[j]], space.order[j][start:stop]
        if rules.between_ties:
            _order_ties(x, rows, space.place, start, space.spare)
        _scan(space.Z, rank, bag.counts, rows, size, space.gains)
        if 0 < rules.resolution < size:
            offers[j], position = _coarse_search(space.gains, len(rows) - 1, rules, space.spare)
        else:
            offers[j], position = _full_search(space.gains, x, rows, rules)
        if is_root:
            at_root[j] = offers[j]
        # A tie goes to the predictor that cut the root better, which no order of columns can change.
        stronger = rules.ignore_column_order and at_root[j] > at_root[winner] + TIE
        if offers[j] > (gain - TIE if stronger else gain + TIE):
            gain, winner, last = offers[j], j, position
    return gain, winner, last


@inlined
def _credit(
    bag: Bag, rules: TreeRules, space: Space, tree: GrowingTree, this: Any, winner: int, gain: float
) -> None:
    """Share the score of the cut in the node `this` among the columns that make the same cut."""
    sharers, count, middle = space.spare[1], 0, tree.nodes[this["right"]]["start"]
    for j in range(len(bag.columns)):
        x, rows = bag.values[bag.columns[j]], space.order[j][this["start"] : this["start"] + this["count"]]
        tied = rules.ignore_column_order and space.offers[j] > gain - TIE
        if j == winner or (tied and _makes_cut(x, rows, space.place, middle)):
            sharers[count] = bag.columns[j]
            count += 1
    for j in range(count):
        tree.scores[sharers[j]] += this["size"] / tree.nodes[tree.root]["size"] * gain / count


@lean_kernel
def cut(
    bag: Bag,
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
        gain, winner, last = _best_cut(bag, rules, space, this, rank, node == tree.root)
        if gain < bag.critical[rank, size] or (gain > PERFECT and not rules.singular_ok):
            this["feature"], this["left"], this["right"] = LEAF, LEAF, LEAF
            this["threshold"], this["wilks"] = 0.0, np.nan
            for k in range(start, stop):
                space.home[order[0, k]] = node
            space.closed[n_closed], n_closed = node, n_closed + 1
            continue

        x, rows = bag.values[bag.columns[winner]], order[winner][start:stop]
        halfway = x[rows[last]] / 2 + x[rows[last + 1]] / 2
        this["threshold"] = halfway if rules.midpoint and halfway < x[rows[last + 1]] else x[rows[last]]
        this["feature"], this["wilks"] = bag.columns[winner], 1 - gain if gain <= PERFECT else 0.0
        larger = _divide(bag, space, nodes, node, n_nodes, rows, last)
        space.work[n_work], space.work[n_work + 1] = n_nodes, n_nodes + 1
        n_nodes, n_work = n_nodes + 2, n_work + 2
        if not (rules.credit_once and _is_repeat(nodes, node, tree.root, rows, space.buckets)):
            _credit(bag, rules, space, tree, this, winner, gain)
        # Two small children need only one list of their rows.
        for j in range(n_columns if larger > rules.small else 1):
            if j != winner:
                _partition(order[j][start:stop], space.place, start + last + 1, space.spare)
    return n_nodes, n_work, n_closed
