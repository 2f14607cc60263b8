"""Arrays, slices, frames, xarray arrays and long tables, read as samples with labelled axes."""

from collections.abc import Hashable, Mapping, Sized
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.labels import check_unique
from pyimp._input.options import as_list, check_count
from pyimp._input.tables import as_pandas, check_matrix, select_columns
from pyimp._runtime.memory import check_memory
from pyimp.multiway import check_samples

Values = np.ndarray | list[np.ndarray]
LETTERS = "ABC"


@dataclass(frozen=True, eq=False)
class LongTable:
    """A table with one row for each cell, and the roles of its columns. Pass it as ``X``.

    Samples and levels are put in sorted order, or in a categorical column's own order. A cell with no
    row is missing; for Parafac2 each sample has just the levels of the first mode that it has rows for.
    ``y``, ``z`` and ``groups`` may name other columns of the table that are constant within a sample.

    Parameters
    ----------
    table : pandas or polars DataFrame
    sample : column name
        Says which sample a row belongs to.
    modes : column name, or list of them
        The other modes, in the order A, B, C.
    value : column name, or list of them
        The measurement. Several columns make a last mode, named "variable".

    Examples
    --------
    >>> import pandas as pd, pyimp
    >>> table = pd.DataFrame({"id": [1, 1, 2], "day": [0, 7, 0], "il6": [2, 3, 1], "crp": [5, 4, 6]})
    >>> X = pyimp.LongTable(table, sample="id", modes="day", value=["il6", "crp"])
    """

    table: Any = field(repr=False)
    _: KW_ONLY
    sample: Hashable
    modes: Any
    value: Any


@dataclass(frozen=True, eq=False)
class Axis:
    """A mode's name, and its levels' labels. Either may be unknown."""

    name: Hashable | None = None
    labels: list[Any] | None = None


@dataclass(frozen=True, eq=False)
class Samples:
    """Checked samples, first axis first.

    Attributes
    ----------
    values : ndarray, or list of ragged slices
    axes : list of Axis
        One for each mode but the samples'.
    about : DataFrame or None
        Indexed by the samples' labels, with whatever else the input says about each sample.
    in_given_order : bool
        Whether the samples stand in the order in which the input first shows them.
    alphabetical : tuple of str
        The letters of the modes whose levels are text in no order but the alphabet's.
    """

    values: Values
    axes: list[Axis]
    about: pd.DataFrame | None = None
    in_given_order: bool = True
    alphabetical: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.values)

    @property
    def nbytes(self) -> int:
        return (
            self.values.nbytes
            if isinstance(self.values, np.ndarray)
            else sum(each.nbytes for each in self.values)
        )

    def beside(self, given: Any, name: str) -> Any:
        """Return what an argument such as `y` holds for each sample, in the samples' order."""
        if given is None:
            return None
        known = [] if self.about is None else list(self.about.columns)
        is_names = (
            isinstance(given, list)
            and 0 < len(given) <= len(known)
            and all(isinstance(each, Hashable) and each in known for each in given)
        )
        if isinstance(given, str) and given not in known:
            raise ValueError(
                f"{name}={given!r} names no column or coordinate of X that has one value for each sample; "
                f"those are {known}."
            )
        if self.about is not None and (is_names or isinstance(given, str)):
            return self.about[given]
        if self.about is not None and not self.in_given_order:
            return self._by_label(given, name, self.about.index)
        if not isinstance(given, Sized):
            raise ValueError(f"{name} must hold one entry for each sample; got {given!r}.")
        if len(given) != len(self):
            raise ValueError(f"X has {len(self)} samples but {name} has {len(given)}. {self._hint(given)}")
        return given

    def _by_label(self, given: Any, name: str, samples: pd.Index) -> Any:
        index = given.index if isinstance(given, pd.Series | pd.DataFrame) else None
        if index is None or not index.is_unique or not samples.isin(index).all():
            raise ValueError(
                f"The long table is not sorted by sample, so the order of {name} is ambiguous. Give "
                f"{name} as the name of a column, or as a pandas object indexed by the samples' labels."
            )
        return given.loc[samples]

    def _hint(self, given: Any) -> str:
        if isinstance(self.values, np.ndarray) and len(given) in self.values.shape[1:]:
            return (
                f"Another axis of X has {len(given)} levels: name it with sample_axis "
                "(R keeps samples last, which is sample_axis=-1)."
            )
        return "Give one for each sample."


def take(values: Values, ids: np.ndarray) -> Values:
    """Return a copy of some samples, which a user's transformer is free to change."""
    return np.asarray(values[ids]) if isinstance(values, np.ndarray) else [values[i].copy() for i in ids]


def mode_sizes(values: Values) -> list[int]:
    """Return the size of each mode but the samples'; a ragged mode has the size 0."""
    return list(values.shape[1:]) if isinstance(values, np.ndarray) else [0, *values[0].shape[1:]]


def mode_letter(mode: Any, axes: list[Axis]) -> Any:
    """Return the letter of a mode given by its axis's name, and anything else unchanged."""
    names = [axis.name for axis in axes]
    return LETTERS[names.index(mode)] if mode is not None and mode in names else mode


def read_samples(X: Any, sample_axis: Any, *, ragged: bool, like: list[Axis] | None = None) -> Samples:
    """Read any supported input. With `like`, modes and levels are matched to those axes by label."""
    if isinstance(X, pd.Series | pd.DataFrame) and X.index.nlevels > 1:
        X = _indexed_table(X, sample_axis)
    if isinstance(X, LongTable):
        samples = _read_long(X, ragged)
    elif hasattr(X, "dims") and hasattr(X, "coords"):
        samples = _read_xarray(X, sample_axis)
    elif hasattr(X, "columns"):
        samples = _read_frame(as_pandas(X), sample_axis)
    else:
        samples = _read_plain(X, sample_axis, ragged)
    if like is not None:
        samples = _conform(samples, like, may_lack_levels=isinstance(X, LongTable))
    values = check_samples(samples.values, ragged=ragged)
    axes = samples.axes or [Axis() for _ in mode_sizes(values)]
    return replace(samples, values=values, axes=axes)


def _axis_number(sample_axis: Any, names: list[Any]) -> int:
    if isinstance(sample_axis, str) and sample_axis in names:
        return names.index(sample_axis)
    if isinstance(sample_axis, str) or not -len(names) <= check_count(
        sample_axis, "sample_axis", least=-4
    ) < len(names):
        named = f" or one of {names}" if any(names) else ""
        raise ValueError(
            f"sample_axis must be an axis of X, from 0 to {len(names) - 1}{named}; got {sample_axis!r}."
        )
    return int(sample_axis) % len(names)


def _read_plain(X: Any, sample_axis: Any, ragged: bool) -> Samples:
    if isinstance(X, Mapping):
        return replace(_read_plain(list(X.values()), 0, ragged), about=pd.DataFrame(index=list(X)))
    if isinstance(X, list | tuple) and len(X) and all(hasattr(each, "columns") for each in X):
        frames = [as_pandas(each) for each in X]
        labels = list(dict.fromkeys(label for frame in frames for label in frame.columns))
        rows = frames[0].index
        if not ragged and not all(frame.index.equals(rows) for frame in frames):
            raise ValueError(
                'The frames in X differ in their row labels. Align them, or use model="parafac2".'
            )
        slices = [
            check_matrix(select_columns(frame, labels, f"X[{i}]"), f"X[{i}]", allow_nan=True)
            for i, frame in enumerate(frames)
        ]
        axes = [Axis() if ragged else Axis(rows.name, rows.tolist()), Axis(frames[0].columns.name, labels)]
        return Samples(slices, axes)
    # A list is always a list of samples, as in R.
    if isinstance(X, np.ndarray) and X.ndim > 1:
        X = np.moveaxis(X, _axis_number(sample_axis, [None] * X.ndim), 0)
    return Samples(X, [])


def _read_frame(frame: pd.DataFrame, sample_axis: Any) -> Samples:
    if _axis_number(sample_axis, [frame.index.name, frame.columns.name]):
        frame = frame.T
    axis = Axis(frame.columns.name, frame.columns.tolist())
    advice = "If X is a long table, wrap it in pyimp.LongTable."
    try:
        return Samples(check_matrix(frame, "X", allow_nan=True), [axis], pd.DataFrame(index=frame.index))
    except ValueError as error:
        raise ValueError(f"{error} {advice}") from None


def _read_xarray(X: Any, sample_axis: Any) -> Samples:
    sample = X.dims[_axis_number(sample_axis, list(X.dims))]
    X = X.transpose(sample, ...)
    axes = [Axis(dim, X.indexes[dim].tolist() if dim in X.indexes else None) for dim in X.dims[1:]]
    about = {name: coord.to_numpy() for name, coord in X.coords.items() if coord.dims == (sample,)}
    return Samples(X.to_numpy(), axes, pd.DataFrame(about, index=X.indexes.get(sample, range(len(X)))))


def _indexed_table(X: pd.Series | pd.DataFrame, sample_axis: Any) -> LongTable:
    names = [f"level_{i}" if name is None else name for i, name in enumerate(X.index.names)]
    value = "value" if isinstance(X, pd.Series) else list(X.columns)
    table = (X.to_frame(value) if isinstance(X, pd.Series) else X).rename_axis(index=names).reset_index()
    sample = names.pop(_axis_number(sample_axis, names))
    return LongTable(table, sample=sample, modes=names, value=value)


def _read_long(long: LongTable, ragged: bool) -> Samples:
    table, keys, measured = as_pandas(long.table), [long.sample, *as_list(long.modes)], as_list(long.value)
    check_unique(keys + measured, "The columns named by sample, modes and value")
    if absent := [name for name in keys + measured if name not in table.columns]:
        raise ValueError(f"The long table has no column {absent[0]!r}; it has {list(table.columns)}.")
    if (gaps := table[keys].isna().any()).any():
        raise ValueError(f"Column {gaps.idxmax()!r} of the long table has missing labels. Drop those rows.")
    if (repeated := table.duplicated(keys).to_numpy()).any():
        cells = table.loc[repeated, keys].drop_duplicates()
        raise ValueError(
            f"The long table has more than one row for {len(cells)} cell(s), such as "
            f"{cells.head(3).to_dict('records')}. "
            "Average or drop the repeats, or add the mode that tells them apart."
        )
    numbers = check_matrix(table[measured], "The long table's", allow_nan=True)
    codes, levels = zip(*(pd.factorize(table[key], sort=True) for key in keys), strict=True)
    axes = [Axis(key, each.tolist()) for key, each in zip(keys[1:], levels[1:], strict=True)]
    if len(measured) > 1:
        axes.append(Axis("variable", measured))
    if ragged:
        axes[0] = Axis(axes[0].name)
    values = _fill_cells(numbers if len(measured) > 1 else numbers[:, 0], list(codes), ragged)
    by_sample = table.drop(columns=keys[1:] + measured).groupby(codes[0])
    about = by_sample.first().loc[:, by_sample.nunique(dropna=False).max() == 1]
    in_order = bool(np.all(np.diff(pd.unique(codes[0])) > 0))
    texts = [
        letter for letter, each in zip(LETTERS, levels[1:], strict=False) if each.inferred_type == "string"
    ]
    return Samples(values, axes, about.set_axis(levels[0].tolist()), in_order, tuple(texts))


def _fill_cells(numbers: np.ndarray, codes: list[np.ndarray], ragged: bool) -> Values:
    """Put each row's numbers in the cell that its codes name."""
    if ragged:
        pairs, rows = np.unique(np.column_stack(codes[:2]), axis=0, return_inverse=True)
        stacked = _fill_cells(numbers, [rows, *codes[2:]], ragged=False)
        return np.split(np.asarray(stacked), np.flatnonzero(np.diff(pairs[:, 0])) + 1)
    shape = [int(each.max()) + 1 for each in codes] + list(numbers.shape[1:])
    advice = 'If each sample has levels of its own in the first mode, use model="parafac2".'
    check_memory(8 * np.prod(shape, dtype=float), f"The long table, as an array of shape {shape},", advice)
    cells = np.full(shape, np.nan)
    cells[tuple(codes)] = numbers
    return cells


def _conform(samples: Samples, like: list[Axis], *, may_lack_levels: bool) -> Samples:
    """Put the modes and levels of new samples in the order of the training data."""
    names, wanted = [axis.name for axis in samples.axes], [axis.name for axis in like]
    if len(names) != len(wanted):
        return samples
    order = list(range(len(names)))
    if None not in names + wanted:
        if set(names) != set(wanted):
            raise ValueError(f"X has the modes {names}, but the model was fitted on {wanted}. Rename them.")
        order = [names.index(name) for name in wanted]
    pickers = [_picker(samples.axes[i], axis, may_lack_levels) for i, axis in zip(order, like, strict=True)]

    def arrange(sample: np.ndarray) -> np.ndarray:
        sample = sample.transpose(order)
        for mode, picker in enumerate(pickers):
            if picker is not None:
                sample = sample.take(picker, axis=mode).astype(np.float64)
                np.moveaxis(sample, mode, 0)[picker < 0] = np.nan
        return sample

    return replace(samples, values=[arrange(sample) for sample in samples.values], axes=like)


def _picker(new: Axis, trained: Axis, may_lack_levels: bool) -> np.ndarray | None:
    """Return where each training level stands among the new ones (-1 if nowhere), or None to keep them."""
    if new.labels is None or trained.labels is None or new.labels == trained.labels:
        return None
    check_unique(new.labels, "The labels of a mode of X")
    picker = pd.Index(new.labels).get_indexer(trained.labels)
    if picker.max() < 0 or (picker.min() < 0 and not may_lack_levels):
        absent = [label for label, place in zip(trained.labels, picker, strict=True) if place < 0]
        raise ValueError(
            f"X lacks the level(s) {absent[:10]}, which the model was fitted on. Add them, as NaN if unknown."
        )
    return picker
