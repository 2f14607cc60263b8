"""Cells of rows that are alike in what is predicted of them, and donors drawn within each cell."""

import numpy as np

from pyimp._runtime.kernels import kernel

_LEAST = 8  # Rows, or groups of rows, in a cell.
_WIDE = 0.1  # A variance within a cell, in units of the errors'.


@kernel
def _split(points: np.ndarray, order: np.ndarray, least: int, tolerance: float) -> np.ndarray:
    """Return each row's cell. Cells are cut in two along their widest axis until they are small or tight."""
    cell, count = np.empty(len(order), dtype=np.int64), 0
    order = order.copy()
    waiting = [(0, len(order), -1)]
    while waiting:
        start, stop, sorted_by = waiting.pop()
        rows, size = order[start:stop], stop - start
        axis, widest, mean = -1, tolerance * tolerance, 0.0
        for each in range(len(points) if size >= least // 2 else 0):
            total, squares = 0.0, 0.0
            for row in rows:
                total += points[each, row]
                squares += points[each, row] ** 2
            variance = squares / size - (total / size) ** 2
            if variance > widest:
                axis, widest, mean = each, variance, total / size
        # A wide cell mixes rows that differ more than their errors do, so it may be cut smaller.
        fewest = least if widest < _WIDE else least // 2 if widest < 4 * _WIDE else least // 4
        if axis < 0 or size < 2 * fewest:
            cell[rows] = count
            count += 1
            continue
        if axis != sorted_by:
            rows[:] = rows[np.argsort(points[axis][rows], kind="mergesort")]
        # The cut that parts the two means most, as in a regression tree. It falls between clumps.
        cut, best, below = fewest, -1.0, 0.0
        for left in range(1, size - fewest + 1):
            below += points[axis, rows[left - 1]] - mean
            if left >= fewest and below**2 / (left * (size - left)) > best:
                cut, best = left, below**2 / (left * (size - left))
        waiting.append((start, start + cut, axis))
        waiting.append((start + cut, stop, axis))
    return cell


@kernel
def _pass_on(cell: np.ndarray, order: np.ndarray, units: np.ndarray, donors: np.ndarray) -> None:
    """Seat each cell's rows in a ring in `order`, and give each the next ones of another unit."""
    ends = np.cumsum(np.bincount(cell))
    starts, ring = ends.copy(), np.empty(len(cell), dtype=np.int64)
    for row in order:
        starts[cell[row]] -= 1
        ring[starts[cell[row]]] = row
    for own in range(len(ends)):
        start, stop = starts[own], ends[own]
        for seat in range(start, stop):
            row, other = ring[seat], seat
            for shuffle in range(len(donors) if row < donors.shape[1] else 0):
                for _ in range(stop - start):
                    other = other + 1 if other + 1 < stop else start
                    if units[ring[other]] != units[row]:
                        break
                donors[shuffle, row] = ring[other]


def draw_in_cells(
    points: np.ndarray, units: np.ndarray, order: np.ndarray, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's cell, and donors of the given shape (n_shuffles, n_receivers) for the first rows.

    Parameters
    ----------
    points : ndarray of shape (n_axes, n_rows)
        Predictions, in units of their errors.
    units : int ndarray of shape (n_rows,)
        Rows of one unit do not give to each other.
    order : int ndarray of shape (n_rows,)
        A random permutation.
    """
    sizes = np.bincount(units)
    least = max(_LEAST, min(int(_LEAST * np.mean(sizes[units[: shape[1]]])), len(units) // 4))
    cell = _split(np.ascontiguousarray(points, dtype=float), order, least, 0.4 * len(units) ** -0.25)
    donors = np.empty(shape, dtype=np.uint32)
    _pass_on(cell, order, units, donors)
    return cell, donors


@kernel
def typical_rows(cell: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return for each cell the row whose `values`, of shape (n_axes, n_rows), are nearest to its mean."""
    sizes, distance = np.bincount(cell), np.zeros(len(cell))
    for axis in values:
        distance += (axis - (np.bincount(cell, axis) / sizes)[cell]) ** 2
    nearest = np.full(len(sizes), -1)
    for row in range(len(cell)):
        if nearest[cell[row]] < 0 or distance[row] < (1 - 1e-9) * distance[nearest[cell[row]]]:
            nearest[cell[row]] = row
    return nearest
