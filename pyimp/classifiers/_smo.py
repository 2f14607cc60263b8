"""The dual of a two-class support vector machine, solved by sequential minimal optimisation.

Pairs of rows are chosen by the second-order rule of Fan, Chen and Lin (2005), as in libsvm. Coefficients
are signed and divided by the cost, so their bounds are the same at every cost. A row whose bound is 0 takes
no part, so that all folds can share one kernel matrix.
"""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from pyimp._runtime.kernels import vector_kernel, vector_subroutine
from pyimp._runtime.memory import chunks
from pyimp.classifiers._exponential import exp_fraction

TOLERANCE = 1e-3
CACHE_BYTES = 2**27
OPERATIONS_PER_CALL = 10**9
MAX_STEPS = 10**7
# Much below this, products with the exponential are subnormal, and arithmetic on them is slow.
LEAST_EXPONENT = -500.0
ROW_MASK = 2**26 - 1
NO_KEY = -(2**63)


class Dual:
    """The rows of two classes, and the kernel values that all their folds and costs share.

    Parameters
    ----------
    X : ndarray of shape (n_rows, n_features)
    signs : ndarray of shape (n_rows,)
        1 or -1, by class.
    gamma : float
    """

    def __init__(self, X: np.ndarray, signs: np.ndarray, gamma: float) -> None:
        self.X, self.columns, self.signs, self.gamma = X, X.T.copy(), signs, gamma
        n_slots = min(len(X), max(CACHE_BYTES // (8 * len(X)), 1)) + 1
        self.cache, self.owners = np.empty((n_slots, len(X))), np.full(n_slots, -1, dtype=np.int64)

    def solve(self, weights: np.ndarray, costs: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients, of shape (n_costs, n_rows), and the intercepts at ascending costs."""
        bounds = self.signs * weights
        low, high = np.minimum(bounds, 0), np.maximum(bounds, 0)
        coef, fitted = np.zeros(len(bounds)), np.zeros(len(bounds))
        path, intercepts = np.empty((len(costs), len(bounds))), np.empty(len(costs))
        # At worst, each step computes two rows of the kernel.
        steps = max(OPERATIONS_PER_CALL // (self.X.size + 16 * len(bounds)), 1)
        previous = costs[0]
        for place, cost in enumerate(costs):
            for _ in range(MAX_STEPS // steps + 1):
                intercepts[place], gap = _optimise(
                    self.columns, self.gamma, self.cache, self.owners, self.signs, low, high,
                    cost, previous / cost, TOLERANCE, steps, coef, fitted,
                )  # fmt: skip
                previous = cost
                if gap < TOLERANCE:
                    break
            else:
                message = f"SVM did not converge at gamma={self.gamma:g}, cost={cost:g}. Lower the cost."
                warnings.warn(message, ConvergenceWarning, stacklevel=2)
            path[place] = cost * coef
        return path, intercepts


def decisions(
    X: np.ndarray, vectors: np.ndarray, gamma: float, coef: np.ndarray, intercepts: np.ndarray
) -> np.ndarray:
    """Return the decision values of machines that share `vectors`, of shape (n_machines, n_rows)."""
    used, values = coef.any(axis=0), np.empty((len(X), len(coef)))
    columns, coef = np.array(vectors[used].T, order="C"), coef.compress(used, axis=1)
    for rows in chunks(len(X), max(OPERATIONS_PER_CALL // (columns.size + 16 * coef.size + 1), 1)):
        _decide(np.array(X[rows], order="C"), columns, float(gamma), coef, values[rows])
    return (values + intercepts).T


@vector_subroutine
def _fill_kernel(columns: np.ndarray, point: np.ndarray, gamma: float, kernel: np.ndarray) -> None:
    """Set `kernel` to its value between `point` and each row, the rows being held as `columns`."""
    for t in range(len(kernel)):
        kernel[t] = 0.0
    for feature in range(len(columns)):
        centre = point[feature]
        for t in range(len(kernel)):
            difference = columns[feature, t] - centre
            kernel[t] -= gamma * difference * difference
    for t in range(len(kernel)):
        scale, above, below = exp_fraction(kernel[t] if kernel[t] > LEAST_EXPONENT else LEAST_EXPONENT)
        kernel[t] = scale * above / below


@vector_kernel
def _decide(X: np.ndarray, columns: np.ndarray, gamma: float, coef: np.ndarray, values: np.ndarray) -> None:
    kernel = np.empty(columns.shape[1])
    for row in range(len(X)):
        _fill_kernel(columns, X[row], gamma, kernel)
        for machine in range(len(coef)):
            total = 0.0
            for t in range(len(kernel)):
                total += coef[machine, t] * kernel[t]
            values[row, machine] = total


@vector_subroutine
def _key(value: float, row: int) -> int:
    """Return an integer that sorts as `value` does and ends in `row`: only integer maxima vectorise."""
    bits = np.float64(value).view(np.int64)
    return ((bits ^ ((bits >> 63) & ~NO_KEY)) & ~ROW_MASK) | row  # type: ignore[return-value]


@vector_subroutine
def _cached_row(
    columns: np.ndarray, gamma: float, cache: np.ndarray, owners: np.ndarray, row: int, in_use: int | np.int64
) -> int:
    """Return the slot of `cache` that holds a row of the kernel, sparing the slot `in_use`."""
    spare = len(cache) - 1
    slot = row if row < spare else row % spare
    slot = spare if slot == in_use else slot
    if owners[slot] != row:
        owners[slot] = row
        _fill_kernel(columns, columns[:, row].copy(), gamma, cache[slot])
    return slot


@vector_subroutine
def _warm_start(signs: np.ndarray, cost: float, ratio: float, coef: np.ndarray, fitted: np.ndarray) -> None:
    """Keep the last cost's solution, or let it grow with the cost, whichever has the better objective."""
    linear = quadratic = 0.0
    for t in range(len(coef)):
        linear += signs[t] * coef[t]
        quadratic += coef[t] * fitted[t]
    if linear < cost * quadratic * (1 + ratio) / 2:
        for t in range(len(coef)):
            coef[t] *= ratio
            fitted[t] *= ratio


@vector_kernel
def _optimise(
    columns: np.ndarray,
    gamma: float,
    cache: np.ndarray,
    owners: np.ndarray,
    signs: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    cost: float,
    ratio: float,
    tolerance: float,
    steps: int,
    coef: np.ndarray,
    fitted: np.ndarray,
) -> tuple[float, float]:
    """Improve `coef` and ``fitted = kernel @ coef``. Return the intercept and the gap from optimality."""
    _warm_start(signs, cost, ratio, coef, fitted)
    top = bottom = 0.0
    for _ in range(steps):
        rising = falling = NO_KEY
        for t in range(len(coef)):
            residual = signs[t] - cost * fitted[t]
            up, down = _key(residual, t), _key(-residual, t)
            rising = max(rising, up if coef[t] < high[t] else NO_KEY)
            falling = max(falling, down if coef[t] > low[t] else NO_KEY)
        i, j = rising & ROW_MASK, falling & ROW_MASK
        top, bottom = signs[i] - cost * fitted[i], signs[j] - cost * fitted[j]
        if top - bottom < tolerance:
            break
        first = _cached_row(columns, gamma, cache, owners, i, np.int64(-1))
        best = NO_KEY
        for t in range(len(coef)):
            excess = top - signs[t] + cost * fitted[t]
            gain = _key(excess * abs(excess) / (1 - cache[first, t] + 1e-12), t)
            best = max(best, gain if coef[t] > low[t] else NO_KEY)
        j = best & ROW_MASK
        second = _cached_row(columns, gamma, cache, owners, j, first)
        step = (top - signs[j] + cost * fitted[j]) / (2 * cost * (1 - cache[first, j] + 1e-12))
        step = min(step, high[i] - coef[i], coef[j] - low[j])
        # A coefficient that rounding leaves beside its bound would count as free, and fix the intercept.
        reach = step * (1 + 1e-10)
        coef[i] = coef[i] + step if coef[i] + reach < high[i] else high[i]
        coef[j] = coef[j] - step if coef[j] - reach > low[j] else low[j]
        for t in range(len(coef)):
            fitted[t] += step * (cache[first, t] - cache[second, t])
    return (top + bottom) / 2, top - bottom
