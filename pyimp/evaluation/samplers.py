"""What takes the place of a feature's values in a shuffle."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pyimp.evaluation.models.data import Replacement, Table


@dataclass(frozen=True, eq=False)
class Categories:
    """A feature's categorical columns, whose values are drawn together.

    Attributes
    ----------
    cumulative : ndarray of shape (n_categories - 1, n_rows)
        Each row's probability of the categories up to each one.
    jitter : ndarray of shape (n_rows,)
        Uniform draws. A donor's number plus this is uniform on (0, n_rows), and evenly spread over the rows.
    values : ndarray of shape (n_columns, n_categories)
        What a category adds to each of the feature's columns.
    """

    cumulative: np.ndarray
    jitter: np.ndarray
    values: np.ndarray

    def draw(self, donors: np.ndarray, rows: slice) -> np.ndarray:
        """Return values of shape (n_columns, n_shuffles, n_rows)."""
        uniform = (donors + self.jitter[rows]) / len(self.jitter)
        drawn = np.zeros(donors.shape, dtype=np.int64)
        for bound in self.cumulative[:, rows]:
            drawn += uniform >= bound
        return self.values.take(drawn, axis=1)


@dataclass(frozen=True, eq=False)
class Sampler:
    """Replaces columns by the sum of what a row keeps, what its donor gives, and what a drawn category adds.

    `given` and `kept` have the shape (n_columns, n_rows). A marginal shuffle gives the values themselves;
    a conditional one keeps their expectation and gives the residual.
    """

    columns: np.ndarray
    given: np.ndarray
    kept: np.ndarray | None = None
    categories: Categories | None = None

    @classmethod
    def marginal(cls, table: Table, columns: np.ndarray) -> Self:
        """Return the sampler that shuffles `columns` as they are."""
        return cls(columns, np.array([table.column(column) for column in columns.tolist()]))

    @property
    def has_donors(self) -> bool:
        return self.categories is None or bool(self.given.any())

    def replacement(self, donors: np.ndarray, rows: slice) -> Replacement:
        """Return the values for `rows`, whose `donors` have the shape (n_shuffles, n_rows)."""
        values = self.given.take(donors, axis=1)
        if self.kept is not None:
            values += self.kept[:, None, rows]
        if self.categories is not None:
            values += self.categories.draw(donors, rows)
        return Replacement(self.columns, values)
