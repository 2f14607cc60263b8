"""Compiled loops over the thousands of tiny problems in one sweep, each too small to pay for a call."""

import numpy as np

from pyimp._runtime.kernels import inlined, kernel, vector_kernel, vector_subroutine

LANES = 64


@inlined
def _substitute(lower: np.ndarray, cross: np.ndarray, out: np.ndarray) -> None:
    """Solve for all levels at once by one Cholesky factor, which has reciprocals on its diagonal."""
    rank, levels = out.shape
    for turn in range(2 * rank):  # Down the factor, and then up its transpose.
        r = turn if turn < rank else 2 * rank - 1 - turn
        for i in range(levels if turn < rank else 0):
            out[r, i] = cross[r, i]
        for q in range(0 if turn < rank else r + 1, r if turn < rank else rank):
            factor = lower[max(r, q), min(r, q)]
            for i in range(levels):
                out[r, i] -= factor * out[q, i]
        for i in range(levels):
            out[r, i] *= lower[r, r]


@kernel
def solve_levels(gram: np.ndarray, cross: np.ndarray, allowed: np.ndarray, nonneg: bool) -> np.ndarray:
    """Minimise b'Gb - 2b'c for every start and level, by block principal pivoting if b must be >= 0.

    `gram` is (starts, 1 or levels, R, R). `cross` and the result are (starts, R, levels). Weights
    where `allowed` (R, levels) is false stay at 0.
    """
    starts, rank, levels = cross.shape
    out = np.empty((starts, rank, levels))
    lower, b = np.empty((rank, rank)), np.empty(rank)
    free, factored = np.empty(rank, np.bool_), np.empty(rank, np.bool_)
    is_shared = gram.shape[1] == 1 and not nonneg and allowed.all()
    for s in range(starts):
        for i in range(1 if is_shared else levels):
            g = i if gram.shape[1] > 1 else 0
            stale = g == i
            for r in range(rank):
                free[r] = allowed[r, i] and gram[s, g, r, r] > 0
            for attempt in range(10 * rank + 10):
                for r in range(rank):
                    stale |= free[r] != factored[r]
                    factored[r] = free[r]
                for r in range(rank if stale else 0):
                    # Cholesky with reciprocals on the diagonal; the floor carries it past a singular G.
                    pivot = gram[s, g, r, r]
                    for q in range(r):
                        value = gram[s, g, r, q]
                        for p in range(q):
                            value -= lower[r, p] * lower[q, p]
                        lower[r, q] = value * lower[q, q]
                        pivot -= lower[r, q] * lower[r, q]
                    lower[r, r] = 1 / np.sqrt(max(pivot, 1e-13 * gram[s, g, r, r])) if free[r] else 0.0
                stale = False
                for r in range(rank):
                    value = cross[s, r, i]
                    for q in range(r):
                        value -= lower[r, q] * b[q]
                    b[r] = value * lower[r, r]
                for r in range(rank - 1, -1, -1):
                    value = b[r]
                    for q in range(r + 1, rank):
                        value -= lower[q, r] * b[q]
                    b[r] = value * lower[r, r]
                moved = False
                for r in range(rank if nonneg else 0):
                    wrong = b[r] < 0
                    if allowed[r, i] and not free[r] and gram[s, g, r, r] > 0:
                        slope = cross[s, r, i]
                        for q in range(rank):
                            slope -= gram[s, g, r, q] * b[q]
                        wrong = slope > 1e-13 * abs(cross[s, r, i])
                    # Moving every wrong weight at once can cycle; moving only the first cannot.
                    if wrong and (attempt < 3 or not moved):
                        free[r], moved = not free[r], True
                if not moved:
                    break
            for r in range(rank):
                out[s, r, i] = 0.0 if nonneg and b[r] < 0 else b[r]
        if is_shared:
            _substitute(lower, cross[s], out[s])
    return out


@vector_subroutine
def rotate(
    work: np.ndarray, n: int, lanes: int, first: np.ndarray, second: np.ndarray, inner: np.ndarray
) -> None:
    """Turn the columns of a matrix in each lane by Jacobi rotations, until its top `n` rows are orthogonal.

    `work` is (columns, rows, lanes), and the last three arguments are room for a number in each lane.
    """
    for _ in range(40):
        unsettled = 0
        for r in range(len(work)):
            for q in range(r):
                for k in range(lanes):
                    first[k] = second[k] = inner[k] = 0.0
                for i in range(n):
                    for k in range(lanes):
                        x, y = work[q, i, k], work[r, i, k]
                        first[k] += x * x
                        second[k] += y * y
                        inner[k] += x * y
                for k in range(lanes):
                    total = first[k] + second[k] + 1e-300
                    a, b, c = first[k] / total, second[k] / total, inner[k] / total
                    unsettled += c * c > 1e-18 * a * b + 1e-58
                    root = np.sqrt((b - a) * (b - a) + 4 * c * c + 1e-200)
                    tangent = 2 * c / (b - a + (root if b >= a else -root))
                    first[k] = 1 / np.sqrt(1 + tangent * tangent)
                    second[k] = first[k] * tangent
                for i in range(work.shape[1]):
                    for k in range(lanes):
                        x, y = work[q, i, k], work[r, i, k]
                        work[q, i, k] = first[k] * x - second[k] * y
                        work[r, i, k] = second[k] * x + first[k] * y
        if unsettled == 0:
            break


@vector_kernel
def orthonormalise(stack: np.ndarray, edges: np.ndarray, order: np.ndarray) -> None:
    """Replace each matrix USV' of `stack` (rows, starts, R) by UV', leaving out singular values that are 0.

    The matrices lie between `edges`, and `order` lists them from the tallest. One-sided Jacobi rotations
    work on matrices of like height together, one in each vector lane. The R extra rows collect V.
    """
    _, count, rank = stack.shape
    first, second, inner = np.empty(LANES), np.empty(LANES), np.empty(LANES)
    tops, heights, starts = np.empty(LANES, np.int64), np.empty(LANES, np.int64), np.empty(LANES, np.int64)

    def settle(n: int, used: int, lanes: int) -> None:
        work = np.zeros((rank + 1, n + rank, lanes))
        for k in range(used):
            own = stack[tops[k] : tops[k] + heights[k], starts[k]]
            for r in range(rank):
                for i in range(len(own)):
                    work[r, i, k] = own[i, r]
                work[r, n + r, k] = 1.0
        rotate(work[:rank], n, lanes, first, second, inner)
        for k in range(lanes):
            second[k] = 0.0
        for r in range(rank):
            for i in range(n):
                for k in range(lanes):
                    second[k] += work[r, i, k] * work[r, i, k]
        for r in range(rank):
            for k in range(lanes):
                first[k] = 0.0
            for i in range(n):
                for k in range(lanes):
                    first[k] += work[r, i, k] * work[r, i, k]
            for q in range(rank):
                for k in range(lanes):
                    work[r, n + q, k] *= 1 / np.sqrt(first[k]) if first[k] > 1e-28 * second[k] else 0.0
        for i in range(n):
            for q in range(rank):
                for k in range(lanes):
                    work[rank, q, k] = 0.0
                for r in range(rank):
                    for k in range(lanes):
                        work[rank, q, k] += work[r, n + q, k] * work[r, i, k]
            for q in range(rank):
                for k in range(lanes):
                    work[q, i, k] = work[rank, q, k]
        for k in range(used):
            own = stack[tops[k] : tops[k] + heights[k], starts[k]]
            for r in range(rank):
                for i in range(len(own)):
                    own[i, r] = work[r, i, k]

    place = start = 0
    while place < len(order):
        lanes, n = 0, edges[order[place] + 1] - edges[order[place]]
        while lanes < LANES and place < len(order):
            tops[lanes], starts[lanes] = edges[order[place]], start
            heights[lanes] = edges[order[place] + 1] - tops[lanes]
            if 2 * heights[lanes] + 16 < n:
                break
            lanes += 1
            place, start = (place, start + 1) if start + 1 < count else (place + 1, 0)
        # A constant width compiles to much faster loops.
        if lanes > LANES // 4:
            settle(n, lanes, LANES)
        else:
            settle(n, lanes, lanes)
