"""The evaluated rows: read as numbers, and handed to the model in the type that the user gave."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pyimp._runtime.memory import check_memory, chunks

ALL = slice(None)
_EXACT = 2**53  # Larger integers do not survive a trip through floats.


@dataclass(frozen=True, eq=False)
class Replacement:
    """Other values for some columns, in several shuffles.

    Attributes
    ----------
    columns : int ndarray of shape (n_columns,)
    values : float64 ndarray of shape (n_columns, n_shuffles, n_rows)
        In the terms of `Table.column`.
    donors : int ndarray of shape (1 or n_columns, n_shuffles, n_rows), optional
        The rows of the table that the values are from, if they all are.
    """

    columns: np.ndarray
    values: np.ndarray
    donors: np.ndarray | None = None

    def __getitem__(self, part: tuple[slice, slice]) -> "Replacement":
        """Return some shuffles of some rows."""
        return Replacement(
            self.columns, self.values[:, *part], None if self.donors is None else self.donors[:, *part]
        )


def _placements(replacements: Sequence[Replacement]) -> Iterator[tuple[int, slice, np.ndarray]]:
    """Yield each replaced column, the copies of a row that it applies to, and its values by row."""
    start = 0
    for each in replacements:
        copies = slice(start, start + each.values.shape[1])
        for column, values in zip(each.columns.tolist(), each.values, strict=True):
            yield column, copies, values.T
        start = copies.stop


def is_whole(values: np.ndarray) -> bool:
    """Say whether all values but NaN are whole numbers."""
    return not np.any(np.floor(values) < values)


def _fits_floats(values: np.ndarray) -> bool:
    return not (np.any(values >= _EXACT) or np.any(values <= -_EXACT))


class Table(ABC):
    """Rows of features.

    Attributes
    ----------
    data : array, frame or sparse matrix
    numeric : bool ndarray of shape (n_columns,)
    n_features : int
        As the user counts them. A feature is one column, unless it is a sequence.
    row_cells : int
        How many values one row takes in memory.
    """

    def __init__(self, data: Any) -> None:
        self.data = data
        self.n_rows, self.n_columns = data.shape
        self.numeric = np.ones(self.n_columns, dtype=bool)
        self.row_cells = self.n_features = self.n_columns

    def columns_of(self, features: np.ndarray) -> np.ndarray:
        """Return the columns that hold some features."""
        return np.add.outer(np.arange(0, self.n_columns, self.n_features), features).ravel()

    @abstractmethod
    def column(self, column: int, rows: slice = ALL) -> np.ndarray:
        """Return a numeric column as floats. In any other, a row's number stands for its value."""

    def raw(self, column: int) -> np.ndarray:
        """Return a column's values, whatever their type."""
        return self.column(column)

    def numbers(self, rows: slice) -> Any:
        """Return rows of a numeric table as a matrix of floats."""
        return np.column_stack([self.column(column, rows) for column in range(self.n_columns)])

    def is_plain(self) -> bool:
        """Say whether the table holds only numbers, none of them infinite."""
        return self.numeric.all().item() and not any(
            np.isinf(self.numbers(rows)).any() for rows in chunks(self.n_rows, 2**14)
        )

    @abstractmethod
    def gaps(self, data: Any) -> Any:
        """Mark the missing cells of `data`, which is this table's own or one of its stacks."""

    def take(self, data: Any, rows: np.ndarray) -> Any:
        """Return a copy of the rows with these numbers, from the table's own `data` or from a stack."""
        return data[rows]

    def equals(self, other: "Table") -> bool:
        """Say whether a table with the same columns holds the same rows."""
        return self.n_rows == other.n_rows and all(
            pd.Series(self.raw(column)).equals(pd.Series(other.raw(column)))
            for column in range(self.n_columns)
        )

    def subset(self, rows: np.ndarray) -> "Table":
        """Return the table of the rows with these numbers."""
        check_memory(
            8 * len(rows) * self.row_cells, f"A copy of {len(rows):,} rows", "Use fewer rows or columns."
        )
        return type(self)(self.take(self.data, rows))

    @abstractmethod
    def stack(self, rows: slice, copies: int, replacements: Sequence[Replacement]) -> Any:
        """Return new data holding each row `copies` times running, one copy for each shuffle."""

    def _repeated(self, rows: slice, copies: int) -> Any:
        return self.take(self.data, np.repeat(np.arange(*rows.indices(self.n_rows)), copies))


class ArrayTable(Table):
    """A NumPy matrix of numbers."""

    def column(self, column: int, rows: slice = ALL) -> np.ndarray:
        return self.data[rows, column].astype(np.float64)

    def numbers(self, rows: slice) -> np.ndarray:
        check_memory(8 * self.data[rows].size * (self.data.dtype != float), "X as float64", "Use fewer rows.")
        return np.asarray(self.data[rows], dtype=np.float64)

    def gaps(self, data: np.ndarray) -> np.ndarray:
        return np.isnan(data)

    def stack(self, rows: slice, copies: int, replacements: Sequence[Replacement]) -> np.ndarray:
        fits = self.data.dtype.kind == "f" or all(is_whole(each.values) for each in replacements)
        check_memory(copies * self.data[rows].nbytes, "A copy of X", "Use fewer rows or columns.")
        stack = np.repeat((self.data[rows] if fits else self.numbers(rows))[:, None], copies, axis=1)
        for column, where, values in _placements(replacements):
            stack[:, where, column] = values
        return stack.reshape(-1, self.n_columns)


class SequenceTable(ArrayTable):
    """An array of samples by steps by channels, with any number of middle axes. A channel is one feature."""

    def __init__(self, data: np.ndarray) -> None:
        super().__init__(data.reshape(len(data), -1))
        self.sample_shape, self.n_features = data.shape[1:], data.shape[-1]

    def gaps(self, data: np.ndarray) -> np.ndarray:
        return np.isnan(data).reshape(len(data), -1)

    def subset(self, rows: np.ndarray) -> Table:
        return SequenceTable(self.data[rows].reshape(-1, *self.sample_shape))

    def stack(self, rows: slice, copies: int, replacements: Sequence[Replacement]) -> np.ndarray:
        return super().stack(rows, copies, replacements).reshape(-1, *self.sample_shape)


class SparseTable(Table):
    """A SciPy sparse matrix, which reaches the model in CSR format.

    Some models read an absent cell as missing and a stored 0 as a number, so the latter travels as -0.0.
    """

    def __init__(self, data: Any) -> None:
        super().__init__(data.tocsr())
        self.by_column = data.tocsc(copy=True)
        self.by_column.sum_duplicates()
        self.row_cells = 2 + data.nnz // self.n_rows

    def column(self, column: int, rows: slice = ALL) -> np.ndarray:
        start, stop, step = rows.indices(self.n_rows)
        entries = slice(*self.by_column.indptr[column : column + 2])
        stored = self.by_column.indices[entries]
        wanted = slice(*np.searchsorted(stored, [start, stop]))
        values = np.zeros(stop - start)
        kept = self.by_column.data[entries][wanted]
        values[stored[wanted] - start] = np.where(kept == 0, -0.0, kept)
        return values[::step]

    def numbers(self, rows: slice) -> Any:
        return self.data[rows].astype(np.float64)

    def is_plain(self) -> bool:
        return not np.isinf(self.data.data).any()

    def gaps(self, data: Any) -> Any:
        return sparse.csr_array((np.isnan(data.data), data.indices, data.indptr), shape=data.shape)

    def stack(self, rows: slice, copies: int, replacements: Sequence[Replacement]) -> Any:
        old = self._repeated(rows, copies).tocoo()
        kept, parts, start = np.ones(old.nnz, dtype=bool), [], 0
        copy = old.row % copies
        for each in replacements:
            stop = start + each.values.shape[1]
            kept &= ~np.isin(old.col, each.columns) | (copy < start) | (copy >= stop)
            column, shuffle, row = np.nonzero((each.values != 0) | np.signbit(each.values))
            values = each.values[column, shuffle, row] + 0.0
            parts.append((values, row * copies + start + shuffle, each.columns[column]))
            start = stop
        entries, *places = map(
            np.concatenate, zip((old.data[kept], old.row[kept], old.col[kept]), *parts, strict=True)
        )
        # Many models refuse 64-bit indices.
        row, col = (place.astype(old.row.dtype) for place in places)
        return type(self.data)((entries.astype(old.dtype), (row, col)), shape=old.shape)


class FrameTable(Table):
    """A data frame, whose columns keep their types."""

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self.numeric = np.array([self._is_numeric(column) for column in range(self.n_columns)])

    def column(self, column: int, rows: slice = ALL) -> np.ndarray:
        if self.numeric[column]:
            return self._floats(column, rows)
        return np.arange(*rows.indices(self.n_rows), dtype=np.float64)

    def stack(self, rows: slice, copies: int, replacements: Sequence[Replacement]) -> Any:
        changed: dict[int, np.ndarray] = {}
        for column, where, values in _placements(replacements):
            if column not in changed:
                changed[column] = np.repeat(self.column(column, rows)[:, None], copies, axis=1)
            changed[column][:, where] = values
        stack = self._repeated(rows, copies)
        for column, values in changed.items():
            self._put(stack, column, values.ravel())
        return stack

    @abstractmethod
    def _is_numeric(self, column: int) -> bool:
        """Say whether floats can hold a column's values."""

    @abstractmethod
    def _floats(self, column: int, rows: slice) -> np.ndarray:
        """Return rows of a numeric column."""

    @abstractmethod
    def _put(self, stack: Any, column: int, values: np.ndarray) -> None:
        """Set a column of `stack`, in its own type unless that cannot hold the fractions in `values`."""


class PandasTable(FrameTable):
    """A pandas frame. Each copy of a row keeps the row's index label."""

    def __init__(self, data: pd.DataFrame) -> None:
        self.dtypes = data.dtypes.tolist()
        super().__init__(data)

    def raw(self, column: int) -> np.ndarray:
        return self.column(column) if self.numeric[column] else self.data.iloc[:, column].to_numpy(object)

    def numbers(self, rows: slice) -> np.ndarray:
        return self.data.iloc[rows].to_numpy(np.float64, na_value=np.nan)

    def gaps(self, data: Any) -> np.ndarray:
        return np.asarray(pd.isna(data))

    def take(self, data: Any, rows: np.ndarray) -> Any:
        return data.take(rows, axis=0)

    def _is_numeric(self, column: int) -> bool:
        kind = self.dtypes[column].kind
        return kind in "fb" or (kind in "iu" and _fits_floats(self._floats(column, ALL)))

    def _floats(self, column: int, rows: slice) -> np.ndarray:
        return self.data.iloc[rows, column].to_numpy(np.float64, na_value=np.nan)

    def _put(self, stack: pd.DataFrame, column: int, values: np.ndarray) -> None:
        if (dtype := self.dtypes[column]) == np.float64:
            stack.isetitem(column, values)
            return
        series = pd.Series(values, stack.index)
        if not self.numeric[column]:
            series = self.data.iloc[values.astype(np.int64), column].set_axis(stack.index)
        elif dtype.kind == "f" or is_whole(values):
            series = series.astype(dtype)
        stack.isetitem(column, series.to_frame())


class MixedArrayTable(PandasTable):
    """A NumPy matrix of text, objects or huge integers, held as a frame."""

    def __init__(self, data: np.ndarray) -> None:
        super().__init__(pd.DataFrame(data).infer_objects())
        self.array = data

    def subset(self, rows: np.ndarray) -> Table:
        return MixedArrayTable(self.array[rows])

    def stack(self, rows: slice, copies: int, replacements: Sequence[Replacement]) -> np.ndarray:
        return super().stack(rows, copies, replacements).to_numpy(object).astype(self.array.dtype)


class ArrowTable(PandasTable):
    """A pyarrow table, held as a frame of the same types."""

    def __init__(self, data: Any) -> None:
        super().__init__(data.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True))
        self.arrow = data

    def gaps(self, data: Any) -> np.ndarray:
        columns = (self.arrow if data is self.data else data).columns
        return np.column_stack([np.asarray(each.is_null(nan_is_null=True)) for each in columns])

    def take(self, data: Any, rows: np.ndarray) -> Any:
        return data.take(rows)

    def subset(self, rows: np.ndarray) -> Table:
        return ArrowTable(self.arrow.take(rows))

    def stack(self, rows: slice, copies: int, replacements: Sequence[Replacement]) -> Any:
        return self.arrow.from_pandas(super().stack(rows, copies, replacements), preserve_index=False)


class PolarsTable(FrameTable):
    """A polars frame."""

    def raw(self, column: int) -> np.ndarray:
        return self.column(column) if self.numeric[column] else self.data.to_series(column).to_numpy()

    def gaps(self, data: Any) -> np.ndarray:
        return np.column_stack(
            [(each.fill_nan(None) if each.dtype.is_float() else each).is_null().to_numpy() for each in data]
        )

    def _is_numeric(self, column: int) -> bool:
        dtype = self.data.to_series(column).dtype
        return dtype.to_python() in (float, bool) or (
            dtype.is_integer() and _fits_floats(self._floats(column, ALL))
        )

    def _floats(self, column: int, rows: slice) -> np.ndarray:
        return self.data.to_series(column)[rows].cast(float).to_numpy()

    def _put(self, stack: Any, column: int, values: np.ndarray) -> None:
        original = self.data.to_series(column)
        if self.numeric[column]:
            series = type(original)(original.name, values, nan_to_null=original.has_nulls())
            series = series.cast(original.dtype) if original.dtype.is_float() or is_whole(values) else series
        else:
            series = original.gather(values.astype(np.int64))
        stack.replace_column(column, series)


def as_table(X: Any, name: str) -> Table:
    """Wrap a frame, a sparse matrix or anything that NumPy reads as an array, without copying it."""
    is_frame = hasattr(X, "columns")
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    elif not is_frame and not sparse.issparse(X):
        array = np.asarray(X)
        # NumPy turns a list of rows such as [1.5, "a"] into text.
        X = np.asarray(X, dtype=object) if isinstance(X, list) and array.dtype.kind == "U" else array
    shape = getattr(X, "shape", ())
    if len(shape) < 2 or 0 in shape:
        raise ValueError(f"{name} must be a table with a row for each sample; got the shape {shape}.")
    if sparse.issparse(X):
        return SparseTable(X)
    if is_frame:
        kind = (
            PandasTable
            if isinstance(X, pd.DataFrame)
            else ArrowTable
            if hasattr(X, "column_names")
            else PolarsTable
        )
        return kind(X)
    is_exact = X.dtype.kind in "fb" or (X.dtype.kind in "iu" and _fits_floats(X))
    if len(shape) > 2 and not is_exact:
        raise ValueError(f"{name} has the shape {shape}, so it must hold numbers; got {X.dtype}.")
    return SequenceTable(X) if len(shape) > 2 else ArrayTable(X) if is_exact else MixedArrayTable(X)
