"""The cutting phase, compiled.

A node owns one stretch of `order`, in which each of the tree's columns lists the node's rows in sorted
order. Cuts keep that true, so nothing is ever sorted here. The gain of a cut is ``1 - Lambda``.
"""

from typing import Any

import numpy as np

from pyimp._runtime.kernels import lean_kernel, subroutine
from pyimp.trees.table import LEAF

TIE = 1e-12
PERFECT = 1 - 1e-12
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
        ("start", "i4"),  # The node's stretch of `order`.
        ("count", "i4"),
        ("earlier", "i4"),  # The previous cut whose signature fell in the same bucket.
        ("shift", "i4"),  # How far a merge moves the node's rows.
        ("heir", "i4"),  # The node that ends up with them.
    ],
    align=True,
)


@lean_kernel
def arrange(
    presorted: np.ndarray,
    columns: np.ndarray,
    home: np.ndarray,
    nodes: np.ndarray,
    first_open: int,
    order: np.ndarray,
    cursor: np.ndarray,
) -> None:
    """Deal the rows of the nodes from `first_open` on into their stretches of `order`."""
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
def _whiten(
    Y: np.ndarray,
    counts: np.ndarray,
    rows: np.ndarray,
    size: int,
    may_cut: bool,
    mean: np.ndarray,
    Z: np.ndarray,
) -> int:
    """Store a node's mean, and in `Z` an orthonormal basis of its centred responses. Return their rank."""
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
    run = 0
    for k in range(len(rows)):
        if x[rows[k]] != x[rows[run]]:
            run = k
        spare[0, place[rows[k]] - start] = rows[k]
        spare[1, place[rows[k]] - start] = run
        spare[2, k] = k
    for k in range(len(rows)):
        rows[spare[2, spare[1, k]]] = spare[0, k]
        spare[2, spare[1, k]] += 1


@subroutine
def _scan(
    Z: np.ndarray, rank: int, counts: np.ndarray, rows: np.ndarray, size: int, gains: np.ndarray
) -> None:
    """Store the gain of the cut after each row, from one running sum for each response."""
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
def _full_search(
    gains: np.ndarray, x: np.ndarray, rows: np.ndarray, between_ties: bool, singular_ok: bool
) -> tuple[float, int]:
    """Return a column's best gain and the last position on its left, the first on a tie."""
    best, last, perfect = 0.0, 0, False
    for k in range(len(rows) - 1):
        if gains[k] > best + TIE and (between_ties or x[rows[k]] < x[rows[k + 1]]):
            if singular_ok or gains[k] <= PERFECT:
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
def _coarse_search(
    gains: np.ndarray, length: int, resolution: int, min_samples: int, spare: np.ndarray
) -> tuple[float, int]:
    """Narrow `length` positions down on ever finer grids, as R does. A gain of 1 blocks the node."""
    candidates, grid, marked = spare[0], spare[1][:resolution], spare[2]
    positions, incumbent, last, previous, stalls = length, 0.0, 0, -np.inf, 0
    for k in range(length):
        candidates[k] = k
    while length > resolution and length > min_samples:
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


@subroutine
def _divide(
    nodes: np.ndarray,
    node: int,
    child: int,
    x: np.ndarray,
    rows: np.ndarray,
    last: int,
    midpoint: bool,
    counts: np.ndarray,
    place: np.ndarray,
) -> int:
    """Give a node its threshold after position `last`, and two children. Return the larger one's size."""
    this, left, right = nodes[node], nodes[child], nodes[child + 1]
    start, size = this["start"], 0
    for k in range(len(rows)):
        place[rows[k]] = start + k
        size += int(counts[rows[k]]) if k <= last else 0
    halfway = x[rows[last]] / 2 + x[rows[last + 1]] / 2
    this["threshold"] = halfway if midpoint and halfway < x[rows[last + 1]] else x[rows[last]]
    this["left"], this["right"] = child, child + 1
    left["start"], left["count"], left["size"] = start, last + 1, size
    right["start"], right["count"], right["size"] = (
        start + last + 1,
        len(rows) - last - 1,
        this["size"] - size,
    )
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


@lean_kernel
def cut(
    sample: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    rules: tuple[int, int, int, bool, bool, bool, bool, bool],
    space: tuple[np.ndarray, ...],
    nodes: np.ndarray,
    means: np.ndarray,
    scores: np.ndarray,
    root: int,
    first_open: int,
    last_round: bool,
    lengths: tuple[int, int, int],
    visits: int,
) -> tuple[int, int, int]:
    """Cut or close the nodes on the work list, last first, and add each cut's credit to `scores`.

    `lengths` are those of the node table, the work list and the closed list. The new ones are returned
    after about `visits` cells have been read; while work is left, call again with them.
    """
    values, Y, counts, columns, critical = sample
    min_samples, small, resolution, between_ties, singular_ok, midpoint, ignore_column_order, credit_once = (
        rules
    )
    order, home, place, work, closed, Z, gains, offers, at_root, spare, buckets = space
    n_nodes, n_work, n_closed = lengths
    while n_work and visits > 0:
        n_work -= 1
        node = work[n_work]
        closed[n_closed] = node
        if node < first_open:
            n_closed += 1
            continue
        this = nodes[node]
        start, stop, size = this["start"], this["start"] + this["count"], this["size"]
        rank = _whiten(Y, counts, order[0][start:stop], size, size > small and not last_round, means[node], Z)
        visits -= (stop - start) * (rank + 1) * (len(columns) + len(Y))

        gain, winner, last = 0.0, 0, _ZERO
        for j in range(len(columns) if rank == len(Y) or (rank and singular_ok) else 0):
            x, rows = values[columns[j]], order[j][start:stop]
            if between_ties:
                _order_ties(x, rows, place, start, spare)
            _scan(Z, rank, counts, rows, size, gains)
            if 0 < resolution < size:
                offers[j], position = _coarse_search(gains, len(rows) - 1, resolution, min_samples, spare)
            else:
                offers[j], position = _full_search(gains, x, rows, between_ties, singular_ok)
            if node == root:
                at_root[j] = offers[j]
            # A tie goes to the predictor that cut the root better, which no order of columns can change.
            stronger = ignore_column_order and at_root[j] > at_root[winner] + TIE
            if offers[j] > (gain - TIE if stronger else gain + TIE):
                gain, winner, last = offers[j], j, position

        x, rows = values[columns[winner]], order[winner][start:stop]
        if gain < critical[rank, size] or (gain > PERFECT and not singular_ok):
            this["feature"], this["left"], this["right"] = LEAF, LEAF, LEAF
            this["threshold"], this["wilks"] = 0.0, np.nan
            for k in range(start, stop):
                home[order[0, k]] = node
            n_closed += 1
            continue

        this["feature"], this["wilks"] = columns[winner], 1 - gain if gain <= PERFECT else 0.0
        larger = _divide(nodes, node, n_nodes, x, rows, last, midpoint, counts, place)
        middle = start + last + 1
        work[n_work], work[n_work + 1] = n_nodes, n_nodes + 1
        n_nodes, n_work = n_nodes + 2, n_work + 2

        if not (credit_once and _is_repeat(nodes, node, root, rows, buckets)):
            sharers = 0
            for j in range(len(columns)):
                x, rows = values[columns[j]], order[j][start:stop]
                tied = ignore_column_order and offers[j] > gain - TIE
                if j == winner or (tied and _makes_cut(x, rows, place, middle)):
                    spare[1, sharers] = columns[j]
                    sharers += 1
            for j in range(sharers):
                scores[spare[1, j]] += size / nodes[root]["size"] * gain / sharers

        # Two small children need only one list of their rows.
        for j in range(len(columns) if larger > small else 1):
            if j != winner:
                _partition(order[j][start:stop], place, middle, spare)
    return n_nodes, n_work, n_closed
