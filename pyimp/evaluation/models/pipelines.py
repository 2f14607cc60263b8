"""Steps that treat each column apart run once, and a shuffle moves a block of their output."""

import functools
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.preprocessing import Normalizer, PolynomialFeatures

from pyimp._runtime.memory import chunks
from pyimp.evaluation.models.data import ALL, Replacement, SparseTable, Table, as_table
from pyimp.evaluation.models.evaluators import Head, Insider, Output, Outputs
from pyimp.evaluation.models.linear import LinearEvaluator
from pyimp.evaluation.models.model import Model, transformed, tuned

_MIXING = (PCA, Normalizer, PolynomialFeatures)  # No need to probe these.
_PROBED_ROWS = 256
_MOST_CELLS = 2**25  # Of a sparse output that is made dense.


class PipelineEvaluator(Insider):
    """Hands the last step's evaluator the `blocks` of its columns that stand for the replaced ones."""

    def __init__(
        self,
        inner: Insider,
        prepare: Callable[[Any], np.ndarray],
        table: Table,
        output: np.ndarray,
        blocks: list[np.ndarray],
    ) -> None:
        self.inner, self.prepare, self.table, self.output, self.blocks = inner, prepare, table, output, blocks
        self.constant = np.setdiff1d(np.arange(output.shape[1]), np.concatenate(blocks))
        self.name, self.capacity, self.spread = inner.name, inner.capacity, inner.spread
        self.shared_rows = inner.shared_rows

    @property
    def head(self) -> Head:
        return self.inner.head

    @head.setter
    def head(self, head: Head) -> None:
        self.inner.head = head

    def intact(self, rows: slice) -> Outputs:
        return self.inner.intact(rows)

    def replaced(self, rows: slice, replacements: Iterable[Replacement]) -> Iterator[Outputs]:
        pairs = [(each.values.shape[1], self._moved(rows, each)) for each in replacements]
        moved = [each for _, each in pairs if each]
        outputs, intact = (
            self.inner.replaced(rows, moved),
            self.intact(rows) if len(moved) < len(pairs) else {},
        )
        for count, each in pairs:
            yield (
                next(outputs)
                if each
                else {name: np.repeat(array[None], count, axis=0) for name, array in intact.items()}
            )

    def _moved(self, rows: slice, replacement: Replacement) -> Replacement | None:
        blocks = [self.blocks[column] for column in replacement.columns.tolist()]
        columns, donors = np.concatenate(blocks), replacement.donors
        if donors is None:
            return self._prepared(rows, replacement, columns)
        if not len(columns):
            return None
        if len(donors) == 1 and 8 * donors.size >= len(self.output):  # Then copying whole columns repays.
            return Replacement(columns, self.output.T[columns].take(donors[0], axis=1), donors)
        if len(donors) > 1:
            donors = donors.repeat([len(each) for each in blocks], axis=0)
        return Replacement(columns, self.output[donors, columns[:, None, None]], donors)

    def _prepared(self, rows: slice, replacement: Replacement, columns: np.ndarray) -> Replacement | None:
        """Run the steps on values from elsewhere. These may also move an output that the table never does."""
        (_, count, n_rows), either = replacement.values.shape, np.concatenate([columns, self.constant])
        parts = chunks(count, max(1, _MOST_CELLS // (n_rows * self.output.shape[1])))
        stacks = (self.table.stack(rows, each.stop - each.start, [replacement[each, :]]) for each in parts)
        values = np.hstack(
            [self.prepare(each).reshape(n_rows, -1, self.output.shape[1])[..., either] for each in stacks]
        )
        moves = _differs(values, self.output[rows, None][..., either]).any(axis=(0, 1))
        return Replacement(either[moves], values[..., moves].T) if moves.any() else None


def behind_encoding(
    encode: Callable[[Any], np.ndarray] | None, table: Table, evaluator: Callable[[Table], Insider]
) -> Insider | None:
    """Return the evaluator of a model that may itself `encode` each column as one column of numbers."""
    numbers = table if encode is None else as_table(encode(table.stack(ALL, 1, [])), "X")
    if not numbers.is_plain():
        return None
    if encode is None:
        return evaluator(table)
    blocks = list(np.arange(table.n_columns)[:, None])
    return PipelineEvaluator(evaluator(numbers), encode, table, numbers.data, blocks)


def pipeline_evaluator(
    source: Any, final: Model, table: Table, wanted: Collection[Output], n_predictions: int
) -> Insider | None:
    """Return the evaluator of a pipeline whose steps are seen to treat each column, and each row, apart."""
    if isinstance(table, SparseTable) or table.n_rows < 3 or not final.insider:
        return None
    if any(type(step) in _MIXING for step in tuned(source)):
        return None
    steps = functools.partial(_dense_output, source, final.absent)
    encode: Callable[[Any], np.ndarray] = _floats
    try:
        given = steps(table.stack(ALL, 1, []))
        inner = final.insider(as_table(given, "X"), wanted, n_predictions)
        if isinstance(inner, PipelineEvaluator):
            encode, inner = inner.prepare, inner.inner
        prepare, output = lambda data: encode(steps(data)), encode(given)
        origin = _origins(prepare, table, output) if inner else None
    except Exception:  # A step may need all rows, or give text. Other faults recur on the plain way.
        return None
    if inner is None or origin is None:
        return None
    if isinstance(inner, LinearEvaluator) and len(origin) > 2 * len(inner.coef) * table.n_columns:
        return _summed(inner, prepare, table, output, origin)
    order, ends = (
        np.argsort(origin, kind="stable"),
        np.searchsorted(np.sort(origin), np.arange(table.n_columns + 1)),
    )
    return PipelineEvaluator(inner, prepare, table, output, np.split(order, ends)[1:-1])


def _summed(
    inner: LinearEvaluator,
    prepare: Callable[[Any], np.ndarray],
    table: Table,
    output: np.ndarray,
    origin: np.ndarray,
) -> Insider:
    """Let a shuffle move only each column's part of a linear model's sums, however many dummies it has."""
    count = len(inner.coef)
    blocks = np.arange((table.n_columns + 1) * count).reshape(-1, count)  # The last is for the constants.
    places = np.arange(len(origin)).repeat(count), blocks[origin].ravel()
    weights = sparse.csr_array((inner.coef.T.ravel(), places), shape=(len(origin), blocks.size))
    parts, coef = output @ weights, np.tile(np.eye(count), len(blocks))
    evaluator = LinearEvaluator(coef, inner.intercept, inner.head, as_table(parts, "X"))
    return PipelineEvaluator(evaluator, lambda data: prepare(data) @ weights, table, parts, list(blocks[:-1]))


def _dense_output(source: Any, absent: float, data: Any) -> Any:
    output = transformed(source, data)
    if not sparse.issparse(output):
        return output
    if np.prod(output.shape) > _MOST_CELLS:
        raise MemoryError("The output of these steps is too large to be made dense.")
    dense, stored = np.full(output.shape, absent), output.tocoo()
    dense[stored.row, stored.col] = stored.data
    return dense


def _floats(data: Any) -> np.ndarray:
    return np.asarray(data, dtype=np.float64)


def _differs(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return (one != other) & ~(np.isnan(one) & np.isnan(other))


def _origins(prepare: Callable[[Any], np.ndarray], table: Table, output: np.ndarray) -> np.ndarray | None:
    """Return the column that each output column comes from, -1 for a constant; None unless each has one.

    For each binary digit of the columns' numbers, those with a 1 are shuffled, and then those with a 0. An
    output has to follow its donor in exactly one of the two, which spells out its origin.
    """
    varies = _differs(output, output[0])
    rows = np.union1d(np.arange(0, table.n_rows, -(-table.n_rows // _PROBED_ROWS)), varies.argmax(axis=0))
    few, own, cycle = table.subset(rows), output[rows], np.random.default_rng(0).permutation(len(rows))
    donors = np.empty_like(cycle)
    donors[cycle] = np.roll(cycle, 1)  # One cycle, so that every column that varies changes.
    values = np.array([few.column(column)[donors] for column in range(few.n_columns)])[:, None]
    digits = np.arange(max(1, (few.n_columns - 1).bit_length()))
    halves = [
        np.flatnonzero(np.arange(few.n_columns) >> digit & 1 == bit) for digit in digits for bit in (0, 1)
    ]
    found = prepare(few.stack(ALL, len(halves), [Replacement(half, values[half]) for half in halves]))
    found = found.reshape(len(rows), len(digits), 2, -1)
    stays, moves = np.array(
        [~_differs(found, each[:, None, None]).any(axis=0) for each in (own, own[donors])]
    )
    if not np.all((stays[:, 0] & moves[:, 1]) | (moves[:, 0] & stays[:, 1])):
        return None
    return np.where(varies.any(axis=0), 2**digits @ moves[:, 1], -1)
