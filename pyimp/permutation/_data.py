"""The evaluated rows: read as numbers, and handed to the model in the type that the user gave."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Replacement:
    """Other values for some columns, in several shuffles.

    Attributes
    ----------
    columns : int ndarray of shape (n_columns,)
    values : float64 ndarray of shape (n_columns, n_shuffles, n_rows)
    """

    columns: np.ndarray
    values: np.ndarray

    @property
    def n_shuffles(self) -> int:
        return self.values.shape[1]


def placements(replacements: Sequence[Replacement]) -> Iterator[tuple[int, slice, np.ndarray]]:
    """Yield each replaced column, the copies of a row that it applies to, and its values by row."""
    start = 0
    for each in replacements:
        for column, values in zip(each.columns.tolist(), each.values, strict=True):
            yield column, slice(start, start + each.n_shuffles), values.T
        start += each.n_shuffles


class Table(ABC):
    """Rows of features."""

    def __init__(self, data: Any) -> None:
        self.data = data
        self.n_rows, self.n_columns = data.shape

    @property
    def row_cells(self) -> int:
        """The numbers that one row takes in memory."""
        return self.n_columns

    @abstractmethod
    def column(self, column: int) -> np.ndarray:
        """Return a column as floats, NaN where it is missing."""

    @abstractmethod
    def numbers(self, rows: slice) -> Any:
        """Return some rows as a matrix of floats."""

    @abstractmethod
    def stack(self, rows: slice, copies: int, replacements: Sequence[Replacement]) -> Any:
        """Return new data holding each row `copies` times running, one copy for each shuffle."""


class ArrayTable(Table):
    """A NumPy matrix of numbers."""

    def column(self, column: int) -> np.ndarray:
        return self.data[:, column].astype(np.float64)

    def numbers(self, rows: slice) -> np.ndarray:
        return np.asarray(self.data[rows], dtype=np.float64)

    def stack(self, rows: slice, copies: int, replacements: Sequence[Replacement]) -> np.ndarray:
        stack = np.repeat(self.data[rows, None], copies, axis=1)
        for column, where, values in placements(replacements):
            stack[:, where, column] = values
        return stack.reshape(-1, self.n_columns)
