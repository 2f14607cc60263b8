"""Linear models under replaced columns: the sums move by the change in a column times its coefficient."""

from collections.abc import Iterable, Iterator

import numpy as np

from pyimp._runtime.memory import chunks
from pyimp.evaluation.models.data import Replacement, Table
from pyimp.evaluation.models.evaluators import UPDATE_CELLS, Head, Insider, Outputs


class LinearEvaluator(Insider):
    """Evaluates ``head(X @ coef.T + intercept)``."""

    name, spread = "linear", "cache"

    def __init__(self, coef: np.ndarray, intercept: np.ndarray, head: Head, table: Table) -> None:
        self.coef, self.head, self.table = coef, head, table
        self.capacity = max(512, UPDATE_CELLS // len(coef))
        # Outputs come first in memory, since NumPy is slow along a short last axis.
        self.totals = np.hstack([(table.numbers(rows) @ coef.T).T for rows in chunks(table.n_rows, 2**14)])
        self.totals += np.reshape(intercept, (-1, 1))

    def intact(self, rows: slice) -> Outputs:
        return self.head(self.totals[:, rows].T)

    def replaced(self, rows: slice, replacements: Iterable[Replacement]) -> Iterator[Outputs]:
        for each in replacements:
            totals = self.totals[:, None, rows]
            for column, values in zip(each.columns.tolist(), each.values, strict=True):
                change = (values - self.table.column(column, rows)) * self.coef[:, column, None, None]
                totals = np.add(change, totals, out=change)
            yield self.head(totals.transpose(1, 2, 0))
