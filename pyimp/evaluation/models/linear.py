"""Linear models under replaced columns: the sums move by the change in a column times its coefficient."""

from collections.abc import Iterable, Iterator

import numpy as np

from pyimp._runtime.kernels import lean_kernel
from pyimp._runtime.memory import chunks
from pyimp.evaluation.models.data import Replacement, Table
from pyimp.evaluation.models.evaluators import UPDATE_CELLS, Head, Insider, Outputs, writable


@lean_kernel
def _move(before: np.ndarray, old: np.ndarray, new: np.ndarray, coef: np.ndarray, totals: np.ndarray) -> None:
    """Write the sums by output, shuffle and row. Those `before` may be the same for all shuffles."""
    for output in range(len(totals)):
        for shuffle in range(len(new)):
            start, own = before[output, min(shuffle, before.shape[1] - 1)], totals[output, shuffle]
            values, slope = new[shuffle], coef[output]
            for row in range(len(old)):
                own[row] = start[row] + (values[row] - old[row]) * slope


class LinearEvaluator(Insider):
    """Evaluates ``head(X @ coef.T + intercept)``."""

    name, spread = "linear", "cache"

    def __init__(self, coef: np.ndarray, intercept: np.ndarray, head: Head, table: Table) -> None:
        self.coef, self.head, self.table = np.asarray(coef, dtype=np.float64), head, table
        self.intercept, self.capacity = intercept, max(512, UPDATE_CELLS // len(coef))
        # Outputs come first in memory, since NumPy is slow along a short last axis.
        self.totals = np.hstack([(table.numbers(rows) @ coef.T).T for rows in chunks(table.n_rows, 2**14)])
        self.totals += np.reshape(intercept, (-1, 1))

    def intact(self, rows: slice) -> Outputs:
        return self.head(self.totals[:, rows].T)

    def replaced(self, rows: slice, replacements: Iterable[Replacement]) -> Iterator[Outputs]:
        intact = np.array(self.totals[:, None, rows], order="C")
        for each in replacements:
            totals = intact
            for column, values in zip(each.columns.tolist(), each.values, strict=True):
                before, totals = totals, np.empty((len(intact), *values.shape))
                old, new, coef = writable(self.table.column(column, rows), values, self.coef[:, column])
                _move(before, old, new, coef, totals)
            yield self.head(totals.transpose(1, 2, 0))
