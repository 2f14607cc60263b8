"""Ridge regressions of any columns on all the others, from one eigendecomposition.

With P the inverse of the penalised scatter matrix, the residuals of the columns G are
``centred @ P[:, G] @ inv(P[G, G])``.
"""

import numpy as np

from pyimp._runtime.memory import chunks

_PENALTIES = np.logspace(-6, 2, 17)  # For each row, on standardised columns.


def penalised_inverse(scatter: np.ndarray, penalty: float) -> np.ndarray:
    """Return ``(scatter + penalty I)^-1``, whatever the columns' units and however collinear they are."""
    matrix = scatter + penalty * np.eye(len(scatter))
    scale = np.sqrt(np.where(np.diag(matrix) > 0, np.diag(matrix), 1))
    eigenvalues, vectors = np.linalg.eigh(matrix / scale / scale[:, None])
    vectors /= scale[:, None]
    return vectors / np.maximum(eigenvalues, 1e-14) @ vectors.T


class TunedRidge:
    """Ridge regressions among standardised columns, each penalised by generalised cross-validation."""

    def __init__(self, design: np.ndarray, rows: np.ndarray) -> None:
        self.n_rows, parts = len(rows), [rows[part] for part in chunks(len(rows), 2**14)]
        self.mean = np.sum([design[part].sum(axis=0) for part in parts], axis=0) / len(rows)
        scatter = sum(block.T @ block for block in (design[part] - self.mean for part in parts))
        eigenvalues, self.vectors = np.linalg.eigh(scatter)
        self.eigenvalues = np.maximum(eigenvalues, 0)

    def residual_weights(self, columns: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return W such that ``(design - mean) @ W`` are the residuals of ``columns[targets]``.

        None of `columns` serves as a predictor.
        """
        penalties = self.n_rows * _PENALTIES
        shrink = 1 / (self.eigenvalues + penalties[:, None])
        rows = self.vectors[columns] * shrink[:, None]  # P[G], in the basis of the eigenvectors.
        weights = np.linalg.solve(rows @ self.vectors[columns].T, rows)
        squares = (weights[:, targets] ** 2 @ self.eigenvalues).sum(axis=1)
        # The trace of the other columns' own penalised inverse gives their degrees of freedom.
        trace = shrink.sum(axis=1) - (weights * rows).sum(axis=(1, 2))
        free = self.n_rows - 1 - (len(self.mean) - len(columns) - penalties * trace)
        # With less than a degree of freedom to spare, the criterion is a ratio of roundings.
        criterion = np.where(free >= min(1, free.max()), squares / np.maximum(free, 1e-9) ** 2, np.inf)
        return self.vectors @ weights[criterion.argmin(), targets].T
