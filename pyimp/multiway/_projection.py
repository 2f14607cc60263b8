"""The weights of new samples, as a function of a few sums over their cells."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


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
