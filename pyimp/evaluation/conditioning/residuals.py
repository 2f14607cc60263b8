"""R's conditioning: a feature's expectation is fitted on the very rows, and its residuals are shuffled."""

import numpy as np

from pyimp.trees.forest import out_of_bag


def ridge_expectations(X: np.ndarray, penalty: float) -> np.ndarray:
    """Predict each column of `X` from the others by ridge regression, in an array shaped like `X`.

    The columns are centred but not scaled, and `penalty` is not multiplied by the number of rows. With P the
    inverse of the penalised scatter matrix, the residuals of column j are ``centred @ P[:, j] / P[j, j]``.
    """
    centred = X - X.mean(axis=0)
    matrix = centred.T @ centred + penalty * np.eye(X.shape[1])
    # Scaled and floored, the inverse holds whatever the columns' units and however collinear they are.
    scale = np.sqrt(np.where(np.diag(matrix) > 0, np.diag(matrix), 1))
    eigenvalues, vectors = np.linalg.eigh(matrix / scale / scale[:, None])
    vectors /= scale[:, None]
    inverse = vectors / np.maximum(eigenvalues, 1e-14) @ vectors.T
    return X - centred @ (inverse / np.diag(inverse))


def forest_expectations(X: np.ndarray, n_trees: int, node_size: int, seed: int) -> np.ndarray:
    """Predict each of two or more columns of `X` from the others, out of bag, in an array shaped like `X`."""
    pairs = ((np.delete(X, column, axis=1), X.take([column], axis=1)) for column in range(X.shape[1]))
    settings = {"n_trees": n_trees, "node_size": node_size, "seed": seed}
    return np.hstack([out_of_bag(np.ascontiguousarray(others), own, **settings) for others, own in pairs])
