"""Ridge regressions of any columns on all the others, from one matrix inverse."""

import numpy as np


def penalised_inverse(scatter: np.ndarray, penalty: float) -> np.ndarray:
    """Return ``(scatter + penalty I)^-1``, whatever the columns' units and however collinear they are."""
    matrix = scatter + penalty * np.eye(len(scatter))
    scale = np.sqrt(np.where(np.diag(matrix) > 0, np.diag(matrix), 1))
    eigenvalues, vectors = np.linalg.eigh(matrix / scale / scale[:, None])
    vectors /= scale[:, None]
    return vectors / np.maximum(eigenvalues, 1e-14) @ vectors.T


def residual_weights(inverse: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return W such that ``centred @ W`` are the residuals of `columns` regressed on the other columns."""
    return np.linalg.solve(inverse[np.ix_(columns, columns)], inverse[columns]).T
