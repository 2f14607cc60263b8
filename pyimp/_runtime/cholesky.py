"""Cholesky's method within kernels, for systems that are too small to repay a call of LAPACK.

A matrix is read in the lower triangle of its leading `size` rows.
"""

import numpy as np

from pyimp._runtime.kernels import vector_subroutine


@vector_subroutine
def factorise(matrix: np.ndarray, size: np.int64, damping: float) -> None:
    """Replace the matrix, its diagonal raised by the share `damping`, by the L of LL'."""
    for a in range(size):
        for b in range(a + 1):
            rest = matrix[a, b]
            for c in range(b):
                rest -= matrix[a, c] * matrix[b, c]
            matrix[a, b] = rest / matrix[b, b] if b < a else np.sqrt(rest + damping * matrix[a, a])


@vector_subroutine
def forward(lower: np.ndarray, vector: np.ndarray, first: np.int64, size: np.int64) -> None:
    """Multiply `vector`, which is 0 before `first`, by the inverse of L."""
    for a in range(first, size):
        rest, row, known = vector[a], lower[a, first:], vector[first:a]
        for b in range(len(known)):
            rest -= row[b] * known[b]
        vector[a] = rest / lower[a, a]


@vector_subroutine
def solve(lower: np.ndarray, vector: np.ndarray, size: np.int64) -> None:
    """Multiply `vector` by the inverse of LL'."""
    forward(lower, vector, size - size, size)
    for a in range(size - 1, -1, -1):
        vector[a] = value = vector[a] / lower[a, a]
        for b in range(a):
            vector[b] -= lower[a, b] * value
