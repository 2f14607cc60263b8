"""The weights of new samples, as a function of a few sums over their cells."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Projection:
    """How the weights of some samples follow a change in their observed cells, the gaps staying as they are.

    Attributes
    ----------
    patterns : ndarray of shape (n_sums, n_cells)
        The weights depend on a sample only through its cells summed with each row. Cells are in C order.
    weights : callable
        Takes changes in those sums, (n_changes, n_sums, n_samples), and returns the samples' weights after
        each, (n_changes, n_components, n_samples).
    """

    patterns: np.ndarray
    weights: Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class SliceProjection:
    """The same for slices whose rows do not correspond, where each row has its own sums.

    The rows of all slices lie one below the other. Both functions return weights, (n_changes, n_components,
    n_samples).

    Attributes
    ----------
    intact : ndarray of shape (n_samples, n_components)
    patterns : ndarray of shape (n_sums, n_columns)
    by_columns : callable
        Takes changes in the sums, (n_rows, n_sums, n_changes).
    by_rows : callable or None
        For slices of one length. Takes one change in the sums, (n_rows, n_sums), and a sparse matrix that
        says which rows of each slice take part in each change, (n_changes, rows of a slice).
    """

    intact: np.ndarray
    patterns: np.ndarray
    by_columns: Callable[[np.ndarray], np.ndarray]
    by_rows: Callable[[np.ndarray, csr_array], np.ndarray] | None
