"""Compiled projections on curves that rise up to a turn, and fall from the next level.

A fit's gain is its sum of squares, which is also what it takes off the error. Further constraints, of equal
ends or a basis, act as a shift of the targets. The plain fits of those shifted targets bound the gain of
every turn at once, so only a few turns are solved.
"""

import numpy as np

from pyimp._runtime.kernels import dot, kernel, subroutine, vector_subroutine

#: The weight of a level that is held at 0, against 1 for a free one.
HELD = 1e40


@subroutine
def _pool(totals: np.ndarray, weights: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the gain of every turn, and from each end the value and width of the block that ends at a level.

    One pass of pooling adjacent violators gives the isotonic fit of all prefixes (Stout 2008).
    """
    m = len(totals)
    gains, values, widths = np.zeros(m), np.empty((2, m)), np.empty((2, m), np.int64)
    sums, masses, gain = np.empty(m), np.empty(m), np.empty(m)
    for side in range(2):
        for i in range(m):
            level = m - 1 - i if side else i
            total, mass, width = totals[level], weights[level], 1
            while width <= i and sums[i - width] * mass >= total * masses[i - width]:
                total, mass = total + sums[i - width], mass + masses[i - width]
                width += widths[side, i - width]
            value = max(total / mass, floor) if mass < HELD else 0.0
            sums[i], masses[i], values[side, i], widths[side, i] = total, mass, value, width
            gain[i] = value * total + (gain[i - width] if width <= i else 0.0)
            if side == 0 or level > 0:
                gains[level - side] += gain[i]
    return gains, values, widths


@subroutine
def _best_turn(bounds: np.ndarray, gains: np.ndarray, low: int, high: int) -> int:
    """Tighten `bounds` by `gains`, and return the turn in low..high that may gain most."""
    turn = low
    for i in range(low, high + 1):
        bounds[i] = min(bounds[i], gains[i])
        turn = i if bounds[i] > bounds[turn] else turn
    return turn


@subroutine
def _tie(totals: np.ndarray, weights: np.ndarray, turn: int) -> float:
    """Return what must pass from the last target to the first for the ends of the fit to be equal.

    They take the least mean of a run from each end, which Dinkelbach's iteration finds.
    """
    m, least = len(totals), np.inf
    sums, masses = np.empty(2), np.empty(2)
    sums[0], sums[1], masses[0], masses[1] = totals[0], totals[-1], weights[0], weights[-1]
    while (sums[0] + sums[1]) / (masses[0] + masses[1]) < least:
        least = (sums[0] + sums[1]) / (masses[0] + masses[1])
        for side in range(2):
            total = mass = 0.0
            for i in range(m - 1 - turn if side else turn + 1):
                level = m - 1 - i if side else i
                total, mass = total + totals[level], mass + weights[level]
                if total - least * mass < sums[side] - least * masses[side]:
                    sums[side], masses[side] = total, mass
    return (sums[1] * masses[0] - sums[0] * masses[1]) / (masses[0] + masses[1])


@kernel
def fit_unimodal(
    rows: np.ndarray, weights: np.ndarray, low: int, high: int, floor: float, periodic: bool
) -> np.ndarray:
    """Fit each row by values >= `floor` with the best turn in low..high. Held levels must be 0 in `rows`."""
    count, m = rows.shape
    fits = np.empty((count, m))
    for k in range(count):
        shifted, bounds, shift = rows[k].copy(), np.full(m, np.inf), 0.0
        for _ in range(2 * m):
            gains, values, widths = _pool(shifted, weights, floor)
            turn, before = _best_turn(bounds, gains, low, high), shift
            shift = _tie(rows[k], weights, turn) if periodic else 0.0
            if shift == before:
                break
            shifted[0], shifted[-1] = rows[k, 0] + shift, rows[k, -1] - shift
        # Equal ends may still differ by rounding.
        lowest = floor
        for side in range(2):
            end, value = m - 2 - turn if side else turn, floor
            while end >= 0:
                value = values[side, end]
                for i in range(end - widths[side, end] + 1, end + 1):
                    fits[k, m - 1 - i if side else i] = value
                end -= widths[side, end]
            lowest = max(lowest, value)
        for i in range(m if periodic else 0):
            fits[k, i] = max(fits[k, i], lowest) if weights[i] < HELD else 0.0
    return fits


@vector_subroutine
def _combine(weights: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    out[:] = 0.0
    for j in range(len(weights)):
        for i in range(len(out)):
            out[i] += weights[j] * rows[j, i]


@subroutine
def _orthogonalise(axes: np.ndarray, triangle: np.ndarray, a: int, to_unit: bool) -> None:
    """Take the earlier axes out of axis `a`, twice over, and record its coordinates in `triangle`."""
    triangle[a] = 0.0
    for _ in range(2):
        for b in range(a):
            part = dot(axes[b], axes[a])
            triangle[a, b] += part
            for j in range(axes.shape[1]):
                axes[a, j] -= part * axes[b, j]
    if to_unit:
        triangle[a, a] = np.sqrt(dot(axes[a], axes[a])) + 1e-300
        for j in range(axes.shape[1]):
            axes[a, j] /= triangle[a, a]


@subroutine
def _in_cone(target: np.ndarray, normals: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the nearest point x with signs * (x @ normals) >= 0, and the multipliers of those constraints.

    By Moreau's decomposition the multipliers are a non-negative least-squares fit (Lawson and Hanson 1974).
    """
    d, count = normals.shape
    point, multipliers, slack = target.copy(), np.zeros(count), np.empty(count)
    active, trial, axes, triangle = (
        np.empty(d, np.int64),
        np.empty(d),
        np.empty((d + 1, d)),
        np.empty((d + 1, d)),
    )
    size, n = np.sqrt(dot(target, target)), 0
    for _ in range(50 * d + count):
        _combine(point, normals, slack)
        worst, least = -1, -1e-14 * size
        for i in range(count):
            if signs[i] * slack[i] < least and multipliers[i] == 0:
                worst, least = i, signs[i] * slack[i]
        if worst < 0 or n == d:
            break
        active[n], stale, n = worst, n, n + 1
        for _ in range(d + 1):
            # What the active normals leave of the target is the point.
            for a in range(stale, n + 1):
                for j in range(d):
                    axes[a, j] = signs[active[a]] * normals[j, active[a]] if a < n else target[j]
                _orthogonalise(axes, triangle, a, a < n)
            share, stale = 1.0, n
            for a in range(n - 1, -1, -1):
                trial[a] = -triangle[n, a]
                for b in range(a + 1, n):
                    trial[a] -= triangle[b, a] * trial[b]
                trial[a] /= triangle[a, a]
                now = multipliers[active[a]]
                if trial[a] < 0 and now <= share * (now - trial[a]):
                    share, stale = now / (now - trial[a]), a
            for a in range(n):
                multipliers[active[a]] += share * (trial[a] - multipliers[active[a]])
            if stale == n:
                break
            multipliers[active[stale]], n = 0.0, n - 1
            for a in range(stale, n):
                active[a] = active[a + 1]
        for j in range(d):
            point[j] = axes[n, j]
        if multipliers[worst] == 0:  # Only rounding had made it seem violated.
            break
    if dot(point, point) <= 1e-24 * size * size:
        point[:] = 0.0
    return point, multipliers


@kernel
def fit_on_basis(
    rows: np.ndarray, basis: np.ndarray, normals: np.ndarray, low: int, high: int, peak: int, floor: float
) -> np.ndarray:
    """Fit each row in the span of `basis` (d, levels), with the best turn in low..high.

    `normals` holds the basis's steps between levels, and then its values that must be >= 0. The curve falls
    from `peak` at the latest. With a `peak` of -1 it is not ordered, and there are no steps.
    """
    (count, m), signs = rows.shape, np.ones(normals.shape[1])
    fits, target, shifted, weights = np.empty((count, m)), np.empty(len(basis)), np.empty(m), np.ones(m)
    for k in range(count):
        for j in range(len(basis)):
            target[j] = dot(basis[j], rows[k])
        _combine(target, basis, shifted)
        bounds, best, turn = np.full(m, np.inf), -np.inf, low
        for _ in range(low, high + 1):
            if low < high:
                turn = _best_turn(bounds, _pool(shifted, weights, floor)[0], low, high)
                if bounds[turn] <= best * (1 + 1e-14):
                    break
            for i in range(m - 1 if peak >= 0 else 0):
                signs[i] = 1.0 if i < turn else -1.0 if i >= min(turn + 1, peak) else 0.0
            point, multipliers = _in_cone(target, normals, signs)
            _combine(point, basis, shifted)
            if dot(point, point) > best:
                best = dot(point, point)
                for i in range(m):
                    fits[k, i] = max(shifted[i], floor)
            bounds[turn] = -np.inf
            for i in range(len(signs) if low < high else 0):
                push = signs[i] * multipliers[i]
                if i < m - 1:
                    shifted[i], shifted[i + 1] = shifted[i] + push, shifted[i + 1] - push
                else:
                    shifted[m - 1 - i] -= push  # The first level, then the last.
    return fits
