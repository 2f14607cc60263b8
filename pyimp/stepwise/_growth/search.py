"""The best of all cuts along one sorted column, compiled. The *gain* of a cut is ``1 - Lambda``.

`rows` lists a node's rows by ascending value of the column `x`, and a cut is named by the last position on
its left.
"""

from typing import Any

import numpy as np

from pyimp._runtime.kernels import inlined, subroutine
from pyimp.stepwise._growth.state import PERFECT, TIE, InBag, Space
from pyimp.stepwise._rules import TreeRules

_NO_GAIN = 1e-15
ZERO: Any = np.int64(0)  # For the literal, numba would compile a subroutine a second time.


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
            total += Z[basis, rows[k]]
            gains[k] = total * total + (gains[k] if basis > 1 else 0.0)
    total, left = 0.0, 0.0
    for k in range(len(rows) - 1):
        total += Z[0, rows[k]]
        left += counts[rows[k]]
        gains[k] = (total * total + (gains[k] if rank > 1 else 0.0)) * size / (left * (size - left))


@subroutine
def missing_first(x: np.ndarray, rows: np.ndarray, turned: np.ndarray) -> np.ndarray:
    """Return `rows` in `turned`, with those whose value is missing moved from the end to the front."""
    present = len(rows)
    while present and np.isnan(x[rows[present - 1]]):
        present -= 1
    for k in range(len(rows)):
        turned[k - present + (len(rows) if k < present else 0)] = rows[k]
    return turned


@subroutine
def _full_search(gains: np.ndarray, x: np.ndarray, rows: np.ndarray, rules: TreeRules) -> tuple[float, int]:
    """Return a column's best gain and the last position on its left, the first on a tie."""
    best, last, perfect = 0.0, 0, False
    for k in range(len(rows) - 1):
        # A cut can fall before a larger value, or before the first missing one.
        if gains[k] > best + TIE and (
            rules.between_ties or not (np.isnan(x[rows[k]]) or x[rows[k]] >= x[rows[k + 1]])
        ):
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
def sorted_search(
    bag: InBag, rules: TreeRules, space: Space, this: Any, rank: int, j: int
) -> tuple[float, float, bool]:
    """Return column j's best gain, the last position on its left, and whether missing values go first."""
    start, size = this["start"], this["size"]
    x, rows = bag.values[bag.columns[j]], space.order[j][start : start + this["count"]]
    if rules.between_ties:
        _order_ties(x, rows, space.place, start, space.spare)
    _scan(space.Z, rank, bag.counts, rows, size, space.gains)
    if 0 < rules.resolution < size:
        gain, last = _coarse_search(space.gains, len(rows) - 1, rules, space.spare)
    else:
        gain, last = _full_search(space.gains, x, rows, rules)
    if np.isnan(x[rows[-1]]):
        rows = missing_first(x, rows, space.parted[: len(rows)])
        _scan(space.Z, rank, bag.counts, rows, size, space.gains)
        other, position = _full_search(space.gains, x, rows, rules)
        if other > gain + TIE:
            return other, float(position), True
    return gain, float(last), False
