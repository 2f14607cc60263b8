"""The compiled arithmetic of ridge regression by folds, which are runs of rows between `edges`."""

import numpy as np

from pyimp._runtime.cholesky import factorise, forward, solve
from pyimp._runtime.kernels import dot, vector_kernel, vector_subroutine

_UPDATES = 3
_CONSTANT_PENALTY = 1e-3


@vector_kernel
def moments_by_fold(functions: np.ndarray, targets: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the functions times the targets within each fold, of shape (n_folds, n_functions, n_targets)."""
    moments = np.empty((len(edges) - 1, len(functions), len(targets)))
    for fold in range(len(moments)):
        for j in range(len(functions)):
            for target in range(len(targets)):
                own, other = functions[j, edges[fold] : edges[fold + 1]], targets[target, edges[fold] :]
                total = np.float32(0)
                for row in range(len(own)):
                    total += own[row] * other[row]
                moments[fold, j, target] = total
    return moments


@vector_kernel
def add_predictions(
    functions: np.ndarray, coef: np.ndarray, first: int, edges: np.ndarray, predicted: np.ndarray
) -> None:
    """Add each fold's functions times its coefficients, of which theirs begin at `first`."""
    for fold in range(len(coef)):
        for target in range(len(predicted)):
            for j in range(len(functions)):
                own, total = functions[j, edges[fold] : edges[fold + 1]], predicted[target, edges[fold] :]
                weight = coef[fold, first + j, target]
                for row in range(len(own) if weight else 0):
                    total[row] += weight * own[row]


@vector_kernel
def coefficients(grams: np.ndarray, moments: np.ndarray, total: float, block: np.ndarray) -> np.ndarray:
    """Return the coefficients that leave out each fold, shaped like `moments`.

    Each function is in a `block`: -1 for those left out, 0 for the constant, and 1 for the lines in common.
    `total` is the targets' sum of squares.
    """
    used, sizes, size = np.empty(len(block), np.int64), np.zeros(len(block) + 2), np.int64(0)
    for j in range(len(block)):
        used[size] = j
        sizes[block[j]] += block[j] >= 0
        size += block[j] >= 0
    gram, moment, penalties = np.zeros((size, size)), np.zeros((moments.shape[2], size)), np.empty(size)
    for j in range(size):
        own = block[used[j]]
        penalties[j] = sizes[own] * (4 if own == 1 else 1 if own else _CONSTANT_PENALTY)
        for fold in range(len(grams)):
            for i in range(j + 1):
                gram[j, i] += grams[fold, used[j], used[i]]
            for target in range(len(moment)):
                moment[target, j] += moments[fold, used[j], target]
    lower, vector, coef = np.empty((size, size)), np.empty(size), np.zeros(moments.shape)
    for fold in range(-_UPDATES, len(grams)):  # The first turns leave out no fold, and learn the penalties.
        for j in range(size):
            for i in range(j + 1):
                lower[j, i] = gram[j, i] - (grams[fold, used[j], used[i]] if fold >= 0 else 0.0)
            lower[j, j] += penalties[j]
        factorise(lower, size, 0.0)
        if fold < 0:
            _update_penalties(penalties, block, used, lower, moment, total, gram[0, 0])
        for target in range(len(moment) if fold >= 0 else 0):
            for j in range(size):
                vector[j] = moment[target, j] - moments[fold, used[j], target]
            solve(lower, vector, size)
            for j in range(size):
                coef[fold, used[j], target] = vector[j]
    return coef


@vector_subroutine
def _update_penalties(
    penalties: np.ndarray,
    block: np.ndarray,
    used: np.ndarray,
    lower: np.ndarray,
    moments: np.ndarray,
    left: float,
    count: float,
) -> None:
    """Set each block's penalty to the noise's variance over that of the block's coefficients.

    Both are sums of squares over degrees of freedom. `lower` factorises the penalised Gram matrix.
    """
    size, spare = np.int64(len(penalties)), count - 1
    freedom, squares, vector = np.zeros(len(block) + 2), np.zeros(len(block) + 2), np.empty(size)
    for j in range(size):
        for i in range(size):
            vector[i] = i == j
        forward(lower, vector, np.int64(j), size)
        share = 1 - penalties[j] * dot(vector, vector)
        freedom[block[used[j]]] += share
        spare -= share
    for moment in moments:
        for j in range(size):
            vector[j] = moment[j]
        solve(lower, vector, size)
        for j in range(size):
            squares[block[used[j]]] += vector[j] ** 2
            left -= vector[j] * (moment[j] + penalties[j] * vector[j])
    noise = max(left, 0.0) / max(spare, 1.0)
    for j in range(1, size):
        own = block[used[j]]
        wanted = noise * freedom[own] / (squares[own] + 1e-300) if freedom[own] > 1e-9 else np.inf
        penalties[j] = min(max(wanted, 1e-6 * count), 1e6 * count)
