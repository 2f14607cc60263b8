"""The dual of a support vector machine, solved by sequential minimal optimisation.

Pairs of rows are chosen by the second-order rule of Fan, Chen and Lin (2005), as in libsvm. Coefficients
are signed and divided by the cost, so their bounds are the same at every cost. A row whose bounds are 0 takes
no part, so that all folds can share one kernel matrix.
"""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from pyimp._runtime.kernels import vector_kernel, vector_subroutine
from pyimp._runtime.memory import chunks
from pyimp.classifiers._exponential import exp_fraction

TOLERANCE = 1e-3
MOST_CACHED = 4096  # Rows whose whole kernel matrix is kept. More are solved a part at a time.
OPERATIONS_PER_CALL = 10**9
MAX_STEPS, MAX_PARTS = 10**7, 10**4
# Much below this, products with the exponential are subnormal, and arithmetic on them is slow.
LEAST_EXPONENT = -500.0
ROW_MASK = 2**26 - 1
NO_KEY = -(2**63)


class Problem(NamedTuple):
    """Each row's target and the bounds of its coefficient. Errors within the `margin` cost nothing."""

    targets: np.ndarray
    low: np.ndarray
    high: np.ndarray
    margin: float = 0.0

    @classmethod
    def of_classes(cls, signs: np.ndarray, weights: np.ndarray) -> "Problem":
        """Return the problem of parting the rows whose sign is 1 from those whose sign is -1."""
        return cls(signs, np.minimum(signs * weights, 0), np.maximum(signs * weights, 0))


class Dual:
    """Rows, of shape (n_rows, n_features), and the kernel values that all their folds and costs share."""

    def __init__(self, X: np.ndarray, gamma: float) -> None:
        self.X, self.columns, self.gamma, self.is_cached = X, X.T.copy(), gamma, len(X) <= MOST_CACHED
        size = len(X) * self.is_cached
        self.kernel, self.is_filled = np.empty((size, size)), np.zeros(size, dtype=bool)

    def solve(self, problem: Problem, costs: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients, of shape (n_costs, n_rows), and the intercepts at ascending costs."""
        coef, fitted = np.zeros((2, len(self.X)))
        path, intercepts = np.empty((len(costs), len(self.X))), np.empty(len(costs))
        descend = self._descend if self.is_cached and not problem.margin else self._descend_in_parts
        for place, cost in enumerate(costs):
            _warm_start(problem.targets, cost, costs[max(place - 1, 0)] / cost, coef, fitted)
            intercepts[place], gap = descend(problem, cost, coef, fitted, TOLERANCE)
            if gap >= TOLERANCE:
                message = f"SVM did not converge at gamma={self.gamma:g}, cost={cost:g}. Lower the cost."
                warnings.warn(message, ConvergenceWarning, stacklevel=2)
            path[place] = cost * coef
        return path, intercepts

    def _descend(
        self,
        problem: Problem,
        cost: float,
        coef: np.ndarray,
        fitted: np.ndarray,
        tolerance: float,
    ) -> tuple[float, float]:
        """Improve `coef` and ``fitted = kernel @ coef``. Return the intercept and the gap from optimality."""
        # At worst, each step computes two rows of the kernel.
        steps = max(OPERATIONS_PER_CALL // (self.X.size + 16 * len(coef)), 1)
        for _ in range(MAX_STEPS // steps + 1):
            intercept, gap = _optimise(
                self.columns, self.gamma, self.kernel, self.is_filled, *problem[:3],
                cost, tolerance, steps, coef, fitted,
            )  # fmt: skip
            if gap < tolerance:
                break
        return intercept, gap

    def _descend_in_parts(
        self, problem: Problem, cost: float, coef: np.ndarray, fitted: np.ndarray, tolerance: float
    ) -> tuple[float, float]:
        """Do the same for the rows furthest from optimal, each kept to one side of 0, and repeat."""
        targets, low, high, margin = problem
        rows, eighth = np.arange(len(coef) * self.is_cached), MOST_CACHED // 8
        for _ in range(MAX_PARTS):
            residual = targets - cost * fitted
            up = np.where(coef < high, residual - np.where(coef >= 0, margin, -margin), -np.inf)
            down = np.where(coef > low, residual + np.where(coef <= 0, margin, -margin), np.inf)
            intercept, gap = (up.max() + down.min()) / 2, up.max() - down.min()
            if gap < tolerance:
                break
            if not self.is_cached:
                # Rows that the last part left between their bounds will have to move again.
                free = rows[(coef[rows] > low[rows]) & (coef[rows] < high[rows]) & (coef[rows] != 0)]
                worst = (np.argpartition(each, eighth)[:eighth] for each in (-up, down))
                rows = np.unique(np.concatenate([free[: 4 * eighth], *worst]))
            own, sums = coef[rows], fitted[rows]
            is_up = np.where(own == 0, residual[rows] > intercept, own > 0)
            part = Problem(
                targets[rows] - np.where(is_up, margin, -margin), low[rows] * ~is_up, high[rows] * is_up
            )
            dual = self if self.is_cached else Dual(self.X[rows], self.gamma)
            dual._descend(part, cost, own, sums, max(gap / 10, tolerance / 2))
            change, coef[rows] = own - coef[rows], own
            fitted[:] = (
                sums
                if self.is_cached
                else fitted + decisions(self.X, dual.X, self.gamma, change[None], np.zeros(1))[0]
            )
        return intercept, gap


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
def _ensure_row(
    columns: np.ndarray, gamma: float, kernel: np.ndarray, is_filled: np.ndarray, row: int
) -> None:
    if not is_filled[row]:
        is_filled[row] = True
        _fill_kernel(columns, columns[:, row].copy(), gamma, kernel[row])


@vector_kernel
def _warm_start(targets: np.ndarray, cost: float, ratio: float, coef: np.ndarray, fitted: np.ndarray) -> None:
    """Keep the last cost's solution, or let it grow with the cost, whichever has the better objective."""
    linear = quadratic = 0.0
    for t in range(len(coef)):
        linear += targets[t] * coef[t]
        quadratic += coef[t] * fitted[t]
    if linear < cost * quadratic * (1 + ratio) / 2:
        for t in range(len(coef)):
            coef[t] *= ratio
            fitted[t] *= ratio


@vector_kernel
def _optimise(
    columns: np.ndarray,
    gamma: float,
    kernel: np.ndarray,
    is_filled: np.ndarray,
    targets: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    cost: float,
    tolerance: float,
    steps: int,
    coef: np.ndarray,
    fitted: np.ndarray,
) -> tuple[float, float]:
    """Take up to so many `steps`, each moving the pair of coefficients that promises most."""
    top = bottom = 0.0
    for _ in range(steps):
        rising = falling = NO_KEY
        for t in range(len(coef)):
            residual = targets[t] - cost * fitted[t]
            up, down = _key(residual, t), _key(-residual, t)
            rising = max(rising, up if coef[t] < high[t] else NO_KEY)
            falling = max(falling, down if coef[t] > low[t] else NO_KEY)
        i, j = rising & ROW_MASK, falling & ROW_MASK
        top, bottom = targets[i] - cost * fitted[i], targets[j] - cost * fitted[j]
        if top - bottom < tolerance:
            break
        _ensure_row(columns, gamma, kernel, is_filled, i)
        best = NO_KEY
        for t in range(len(coef)):
            excess = top - targets[t] + cost * fitted[t]
            gain = _key(excess * abs(excess) / (1 - kernel[i, t] + 1e-12), t)
            best = max(best, gain if coef[t] > low[t] else NO_KEY)
        j = best & ROW_MASK
        _ensure_row(columns, gamma, kernel, is_filled, j)
        step = (top - targets[j] + cost * fitted[j]) / (2 * cost * (1 - kernel[i, j] + 1e-12))
        step = min(step, high[i] - coef[i], coef[j] - low[j])
        # A coefficient that rounding leaves beside its bound would count as free, and fix the intercept.
        reach = step * (1 + 1e-10)
        coef[i] = coef[i] + step if coef[i] + reach < high[i] else high[i]
        coef[j] = coef[j] - step if coef[j] - reach > low[j] else low[j]
        for t in range(len(coef)):
            fitted[t] += step * (kernel[i, t] - kernel[j, t])
    return (top + bottom) / 2, top - bottom
