"""The best of four random cuts along one column, compiled. Nothing here needs the rows in order.

Each value has a *spot* on a line. A cut is named by its *edge*: the spots up to it go left.
"""

import numpy as np

from pyimp._runtime.kernels import inlined, lean_kernel, pick, subroutine, vector_subroutine
from pyimp.stepwise._growth.state import TIE, Space

CUTS = 4  # As many as `_sum_below` has running sums.


@lean_kernel
def lay_out(values: np.ndarray, presorted: np.ndarray, spots: np.ndarray) -> None:
    """Give each value its spot: the sum of its size and its rank among distinct values, each from 0 to 1.

    By size alone, one outlier would squeeze all other rows between two cuts.
    """
    for j in range(len(values)):
        x, rows = values[j], presorted[j]
        low, high, steps = x[rows[0]], x[rows[0]], 0
        for k in range(len(rows)):
            if x[rows[k]] > high:
                high, steps = x[rows[k]], steps + 1
            spots[j, rows[k]] = steps
        for row in range(len(x)):
            size = (x[row] / 2 - low / 2) / max(high / 2 - low / 2, 5e-324)
            spots[j, row] = size + spots[j, row] / max(steps, 1)


@vector_subroutine
def _sum_below(x: np.ndarray, terms: np.ndarray, edges: np.ndarray, sums: np.ndarray) -> None:
    """Sum each row of `terms` up to each edge, and then over all whose spot `x` is not missing."""
    first, second, third, fourth = edges[0], edges[1], edges[2], edges[3]
    for i in range(len(sums)):
        a = b = c = d = present = 0.0
        for k in range(len(x)):
            term = terms[i, k]
            a += pick(x[k] <= first, term, 0.0)
            b += pick(x[k] <= second, term, 0.0)
            c += pick(x[k] <= third, term, 0.0)
            d += pick(x[k] <= fourth, term, 0.0)
            present += pick(x[k] == x[k], term, 0.0)
        sums[i, 0], sums[i, 1], sums[i, 2], sums[i, 3], sums[i, CUTS] = a, b, c, d, present


@inlined
def grid_search(
    spots: np.ndarray, rows: np.ndarray, offset: float, space: Space, rank: int, size: int
) -> tuple[float, float, bool]:
    """Return the best gain, its edge, and whether missing values go left.

    The edges are evenly spaced over the spots of the node's `rows`, the first at `offset` of a step.
    """
    x, sums = space.spots[: len(rows)], space.sums[: rank + 1]
    low, high = np.float32(np.inf), np.float32(-np.inf)
    for k in range(len(rows)):
        x[k] = spot = spots[rows[k]]
        low, high = spot if spot < low else low, spot if spot > high else high
    for cut in range(CUTS):
        space.edges[cut] = low + (offset + cut) * (high - low) / CUTS
    _sum_below(x, space.terms, space.edges, sums)
    best, where, missing = 0.0, 0, size - sums[0, CUTS]
    # With missing values there are five more cuts: they stand alone, or join the left side of each edge.
    for option in range(2 * CUTS + 1 if missing else CUTS):
        turned = option > CUTS
        cut, square = option - turned * (CUTS + 1), 0.0
        for i in range(1, len(sums)):
            square += (sums[i, cut] - turned * sums[i, CUTS]) ** 2  # All rows together sum to 0.
        left = sums[0, cut] + turned * missing
        gain = square * size / (left * (size - left))
        better = (gain > best + TIE) & (left > 0) & (left < size)
        best, where = pick(better, gain, best), pick(better, option, where)
    return best, np.float64(space.edges[where % (CUTS + 1)]), where > CUTS


@subroutine
def left_first(spots: np.ndarray, rows: np.ndarray, edge: float, turned: bool, parted: np.ndarray) -> int:
    """Fill `parted` with the rows on the left of a cut, and then the rest. Return how many go left."""
    left, right = 0, len(rows) - 1
    for k in range(len(rows)):
        spot = spots[rows[k]]
        goes_left = (spot <= edge) | (turned & (spot != spot))
        parted[np.uint32(left)] = parted[np.uint32(right)] = rows[k]
        left, right = left + goes_left, right - (not goes_left)
    return left
