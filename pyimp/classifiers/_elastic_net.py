"""Elastic-net logistic regression along a path of penalties, by proximal Newton steps.

Coefficients are one flat vector: for each scored class its intercept, then its slopes. With two classes
only the second is scored, and the first has the score 0.
"""

import numpy as np

from pyimp._runtime.cholesky import factorise, solve
from pyimp._runtime.kernels import vector_kernel, vector_subroutine
from pyimp._runtime.memory import check_memory
from pyimp.classifiers._base import with_ones

# A Newton step that promises less than this share of the null loss is the last.
TOLERANCE = 1e-9
MAX_STEPS = 200
# The loss is flat where all classes' coefficients move together, and along collinear features.
DAMPING = 1e-10
# Rows whose probabilities round to 0 or 1 would leave a Newton step unbounded.
LEAST_CURVATURE = 1e-12
# glmnet's ends of an automatic path: the share of deviance explained, and its growth.
SATURATED, STALLED, SHORTEST_PATH = 0.999, 1e-5, 5
OPERATIONS_PER_CALL = 10**9


class LogisticProblem:
    """Weighted rows, ready for any number of paths.

    Parameters
    ----------
    X : ndarray of shape (n_rows, n_features)
    targets : ndarray of shape (n_classes, n_rows)
        Each row's class, as probabilities.
    weights : ndarray of shape (n_rows,)
    """

    def __init__(self, X: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> None:
        self.weights = weights / weights.sum()
        self.design = with_ones(X)
        shares = targets @ self.weights
        self.null_loss = -shares @ np.log(shares)
        self.steepest = np.abs((targets - shares[:, None]) * self.weights @ X).max()
        binary = len(targets) == 2
        self.targets = np.array(targets[1:] if binary else targets, dtype=np.float64, order="C")
        self.null_intercepts = np.log(shares[1:] / shares[0] if binary else shares)

    def automatic_path(self, alpha: float) -> tuple[np.ndarray, np.ndarray]:
        """Return glmnet's decreasing penalties, the first with no slopes, and the coefficients at each."""
        n_terms, n_rows = self.design.shape
        span = 0.01 if n_rows < n_terms - 1 else 1e-4
        lambdas = self.steepest / max(alpha, 1e-3) * span ** (np.arange(100) / 99)
        coef = self._follow(alpha, lambdas, automatic=True)
        return lambdas[: len(coef)], coef

    def solve(self, alpha: float, lambdas: np.ndarray) -> np.ndarray:
        """Return coefficients of shape (n_lambdas, n_scored_classes, 1 + n_features), lambda decreasing."""
        # Newton's method is quick only from nearby, so a weak penalty is approached in stages.
        stages = self.steepest * 0.25 ** np.arange(10)
        stages = stages[stages > lambdas[0]]
        return self._follow(alpha, np.concatenate([stages, lambdas]), automatic=False)[len(stages) :]

    def _follow(self, alpha: float, lambdas: np.ndarray, *, automatic: bool) -> np.ndarray:
        coef = np.zeros((len(lambdas), len(self.targets), len(self.design)))
        coef[0, :, 0] = self.null_intercepts
        losses = np.full(len(lambdas), self.null_loss)
        size = coef[0].size
        check_memory(16 * size**2, f"PLR with {size} coefficients", "Use fewer features.")
        batch = max(OPERATIONS_PER_CALL // (size**2 * (size + len(self.weights))), 1)
        for start in range(int(automatic), len(lambdas), batch):
            end = _follow_path(
                self.design, self.targets, self.weights, alpha, lambdas, automatic, self.null_loss,
                coef.reshape(len(coef), size), losses, start, min(start + batch, len(lambdas)),
            )  # fmt: skip
            if end:
                return coef[:end]
        return coef


@vector_subroutine
def _evaluate(
    design: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    coef: np.ndarray,
    prob: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """Return the weighted log loss, and fill in the probabilities and the gradient."""
    n_terms, n_rows = design.shape
    n_scored = len(targets)
    for k in range(n_scored):
        for i in range(n_rows):
            prob[k, i] = 0.0
        for j in range(n_terms):
            slope = coef[k * n_terms + j]
            for i in range(n_rows):
                prob[k, i] += slope * design[j, i]
    loss = 0.0
    for i in range(n_rows):
        top = 0.0 if n_scored == 1 else -np.inf
        for k in range(n_scored):
            top = prob[k, i] if prob[k, i] > top else top
        total = 0.0 if n_scored > 1 else np.exp(-top) if top > 0 else 1.0
        row_loss = top
        for k in range(n_scored):
            row_loss -= targets[k, i] * prob[k, i]
            prob[k, i] = np.exp(prob[k, i] - top) if prob[k, i] < top else 1.0
            total += prob[k, i]
        for k in range(n_scored):
            prob[k, i] /= total
        loss += weights[i] * (row_loss + np.log(total))
    for k in range(n_scored):
        for j in range(n_terms):
            total = 0.0
            for i in range(n_rows):
                total += weights[i] * (prob[k, i] - targets[k, i]) * design[j, i]
            gradient[k * n_terms + j] = total
    return loss


@vector_subroutine
def _fill_hessian(design: np.ndarray, weights: np.ndarray, prob: np.ndarray, hessian: np.ndarray) -> None:
    n_terms, n_rows = design.shape
    curvature = np.empty(n_rows)
    for k in range(len(prob)):
        for other in range(k + 1):
            same = 1.0 if k == other else 0.0
            for i in range(n_rows):
                curvature[i] = weights[i] * (prob[k, i] * (same - prob[other, i]) + same * LEAST_CURVATURE)
            top, left = k * n_terms, other * n_terms
            for a in range(n_terms):
                for b in range(a + 1):
                    total = 0.0
                    for i in range(n_rows):
                        total += curvature[i] * design[a, i] * design[b, i]
                    hessian[top + a, left + b] = hessian[top + b, left + a] = total
                    hessian[left + b, top + a] = hessian[left + a, top + b] = total


@vector_kernel
def minimise_quadratic(
    hessian: np.ndarray, slope: np.ndarray, lasso: np.ndarray, ridge: np.ndarray, coef: np.ndarray
) -> None:
    """Move `coef` to the minimum of the penalised quadratic whose gradient there is `slope`.

    Coordinate descent alone crawls when the classes nearly separate, so it only proposes the signs. An
    exact solve follows, cut short where a coefficient reaches 0.
    """
    size = len(coef)
    active, step, system = np.empty(size, np.int64), np.empty(size), np.empty((size, size))
    reach = 1.0
    for attempt in range(10 * size):
        if reach == 1:
            settled = attempt > 0
            for a in range(size):
                pull = hessian[a, a] * coef[a] - slope[a]
                new = 0.0
                if abs(pull) > lasso[a] * (1 + 1e-9) and hessian[a, a] + ridge[a] > 0:
                    new = (pull - lasso[a] if pull > 0 else pull + lasso[a]) / (hessian[a, a] + ridge[a])
                    settled &= lasso[a] == 0 or new * coef[a] > 0
                change, coef[a] = new - coef[a], new
                for b in range(size):
                    slope[b] += hessian[a, b] * change
            if settled:
                return
        count = np.int64(0)  # A literal 0 would compile the solver a second time.
        for a in range(size):
            if coef[a] != 0 and hessian[a, a] + ridge[a] > 0:
                active[count] = a
                step[count] = -slope[a] - ridge[a] * coef[a] - (lasso[a] if coef[a] > 0 else -lasso[a])
                for b in range(count + 1):
                    system[count, b] = hessian[a, active[b]]
                system[count, count] += ridge[a]
                count += 1
        factorise(system, count, DAMPING)
        solve(system, step, count)
        reach, blocked = 1.0, -1
        for place in range(count):
            a = active[place]
            if lasso[a] > 0 and 0 < -coef[a] / step[place] < reach:
                reach, blocked = -coef[a] / step[place], a
        for place in range(count):
            a = active[place]
            change = -coef[a] if a == blocked else reach * step[place]
            coef[a] += change
            for b in range(size):
                slope[b] += hessian[a, b] * change


@vector_subroutine
def _penalty(lasso: np.ndarray, ridge: np.ndarray, coef: np.ndarray) -> float:
    total = 0.0
    for a in range(len(coef)):
        total += lasso[a] * abs(coef[a]) + ridge[a] * coef[a] * coef[a] / 2
    return total


@vector_subroutine
def _minimise(
    design: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    lasso: np.ndarray,
    ridge: np.ndarray,
    tolerance: float,
    coef: np.ndarray,
) -> float:
    """Move `coef` to the minimum of the penalised loss, and return the loss without the penalty."""
    size = len(coef)
    gradient, slope, trial = np.empty(size), np.empty(size), np.empty(size)
    prob, hessian = np.empty(targets.shape), np.empty((size, size))
    loss = _evaluate(design, targets, weights, coef, prob, gradient)
    for iteration in range(MAX_STEPS):
        # From a warm start the second step only confirms the first, and can use the same curvature.
        if iteration != 1:
            _fill_hessian(design, weights, prob, hessian)
        for a in range(size):
            slope[a], trial[a] = gradient[a], coef[a]
        minimise_quadratic(hessian, slope, lasso, ridge, trial)
        objective = loss + _penalty(lasso, ridge, coef)
        for a in range(size):
            loss += gradient[a] * (trial[a] - coef[a])
        converged = objective - loss - _penalty(lasso, ridge, trial) <= tolerance
        for _ in range(0 if converged else MAX_STEPS):
            loss = _evaluate(design, targets, weights, trial, prob, gradient)
            if loss + _penalty(lasso, ridge, trial) <= objective:
                break
            for a in range(size):
                trial[a] = (trial[a] + coef[a]) / 2
        for a in range(size):
            coef[a] = trial[a]
        if converged:
            break
    return loss


@vector_kernel
def _follow_path(
    design: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    alpha: float,
    lambdas: np.ndarray,
    automatic: bool,
    null_loss: float,
    path: np.ndarray,
    losses: np.ndarray,
    start: int,
    stop: int,
) -> int:
    """Fill in `path` and `losses` from `start` to `stop`. Return the path's length if it ends, or else 0."""
    size = path.shape[1]
    lasso, ridge = np.empty(size), np.empty(size)
    for t in range(start, stop):
        for a in range(size):
            strength = lambdas[t] if a % len(design) else 0.0
            lasso[a], ridge[a] = strength * alpha, strength * (1 - alpha)
            last = path[t - 1 if t else 0, a]
            # Automatic penalties fall in small equal ratios, so the coefficients' trend is a good guess.
            guess = 2 * last - path[t - 2, a] if automatic and t > 2 else last
            path[t, a] = guess if guess * last > 0 else 0.0
        losses[t] = _minimise(design, targets, weights, lasso, ridge, TOLERANCE * null_loss, path[t])
        ended = losses[t] < (1 - SATURATED) * null_loss or losses[t - 1] - losses[t] < STALLED * null_loss
        if automatic and ended and t + 1 >= SHORTEST_PATH:
            return t + 1
    return 0
