"""The one reader of multiway data: arrays, slices, frames, xarray arrays and long tables."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from pyimp._input.cells import Values, as_numbers, check_cells, mode_sizes
from pyimp._input.labels import (
    check_spelling,
    check_unique,
    is_categorical,
    is_default,
    row_index,
    row_labels,
)
from pyimp._input.long import LongTable, read_long
from pyimp._input.options import check_count
from pyimp._input.samples import LETTERS, Axis, Samples, conform, is_alphabetical
from pyimp._input.tables import as_pandas, check_matrix, column_labels


def read_samples(
    X: Any, sample_axis: Any = 0, *, ragged: bool, like: list[Axis] | None = None, unstack: bool = True
) -> Samples:
    """Read any supported input.

    With `like`, modes and levels are matched to those axes by label. Without `unstack`, a frame is a
    matrix even if its rows have a MultiIndex.
    """
    if isinstance(X, Samples):
        return X
    if isinstance(X, pd.Series | pd.DataFrame) and X.index.nlevels > 1 and (unstack or X.ndim == 1):
        X = _indexed_table(X, sample_axis)
    if isinstance(X, LongTable):
        samples = read_long(X, ragged)
    elif _is_xarray(X):
        samples = _read_xarray(X, sample_axis, like or [])
    elif column_labels(X) is not None:
        samples = _read_frame(as_pandas(X), sample_axis)
    elif _lists_samples(X):
        samples = _read_slices(X, ragged)
    else:
        is_array = isinstance(X, np.ndarray) and X.ndim > 1
        samples = Samples(
            np.moveaxis(X, _axis_number(sample_axis, [None] * X.ndim), 0) if is_array else X, []
        )
    values = check_cells(samples.values, ragged=ragged, labels=_listed(row_labels(samples.about)))
    samples = replace(samples, values=values, axes=samples.axes or [Axis() for _ in mode_sizes(values)])
    for axis in samples.axes:
        check_unique(axis.labels or [], f"The labels of the mode {axis.name!r} of X")
    if like is None:
        return samples
    if isinstance(values, list) and like and not _same_levels(samples.axes[0], like[0]):
        like = [Axis(like[0].name), *like[1:]]
    return conform(samples, like, may_lack=isinstance(X, LongTable))


def check_samples(X: Any, *, ragged: bool) -> Values:
    """Return `X` as a float64 array with samples first, or as a list of float64 slices.

    Parameters
    ----------
    X : array-like, sequence of array-like, or labelled data
        Missing cells are NaN, None, ``pandas.NA`` or masked.
    ragged : bool
        Whether samples may differ in their number of rows. A list is then returned as a list.

    Returns
    -------
    ndarray or list of ndarray
        A float64 array or memory map is not copied, so the result must not be changed.

    Examples
    --------
    >>> [each.shape for each in check_samples([[[1, 2]], [[3, 4], [5, None]]], ragged=True)]
    [(1, 2), (2, 2)]
    """
    return read_samples(X, ragged=ragged, unstack=False).values


def _is_xarray(X: Any) -> bool:
    return hasattr(X, "dims") and hasattr(X, "coords")


def _lists_samples(X: Any) -> bool:
    is_objects = getattr(X, "ndim", 0) == 1 and X.dtype == object
    return is_objects or (isinstance(X, Mapping | list | tuple) and not issparse(X))


def _listed(index: pd.Index | None) -> list[Any] | None:
    return None if index is None else index.tolist()


def _same_levels(one: Axis, other: Axis) -> bool:
    return set(one.labels or ()) == set(other.labels or ())


def _axis_number(sample_axis: Any, names: list[Any]) -> int:
    if isinstance(sample_axis, str) and sample_axis in names:
        return names.index(sample_axis)
    if isinstance(sample_axis, str) or not -len(names) <= check_count(
        sample_axis, "sample_axis", least=-64
    ) < len(names):
        named = f" or one of {names}" if any(names) else ""
        raise ValueError(
            f"sample_axis must be an axis of X, from 0 to {len(names) - 1}{named}; got {sample_axis!r}."
        )
    return int(sample_axis) % len(names)


def _check_labels(index: pd.Index | None, name: str) -> None:
    if index is not None and index.dtype.kind == "O" and not is_categorical(index):
        check_spelling(index, name)


def _alphabetical(indexes: list[pd.Index | None]) -> tuple[str, ...]:
    pairs = zip(LETTERS, indexes, strict=False)
    return tuple(letter for letter, index in pairs if index is not None and is_alphabetical(index))


def _read_frame(frame: pd.DataFrame, sample_axis: Any) -> Samples:
    if _axis_number(sample_axis, [frame.index.name, frame.columns.name]):
        frame = frame.T
    try:
        values = check_matrix(frame, "X", allow_nan=True, dates=False)
    except ValueError as error:
        raise ValueError(f"{error} If X is a long table, wrap it in pyimp.LongTable.") from None
    return Samples(
        values, [Axis(frame.columns.name, frame.columns.tolist())], pd.DataFrame(index=frame.index)
    )


def _read_xarray(X: Any, sample_axis: Any, like: list[Axis]) -> Samples:
    if hasattr(X, "data_vars"):
        raise ValueError("X is an xarray Dataset. Pass one of its variables, or use X.to_dataarray().")
    others = [dim for dim in X.dims if dim not in [axis.name for axis in like]]
    sample = others[0] if like and len(others) == 1 else X.dims[_axis_number(sample_axis, list(X.dims))]
    X = X.transpose(sample, ...)
    indexes = [X.indexes.get(dim) for dim in X.dims]
    for dim, index in zip(X.dims, indexes, strict=True):
        _check_labels(index, f"The coordinate {dim!r} of X")
    axes = [Axis(dim, _listed(index)) for dim, index in zip(X.dims[1:], indexes[1:], strict=True)]
    about = {name: coord.to_pandas().array for name, coord in X.coords.items() if coord.dims == (sample,)}
    frame = pd.DataFrame(about, index=X.indexes.get(sample, range(len(X))))
    return Samples(X.to_numpy(), axes, frame, alphabetical=_alphabetical(indexes[1:]))


def _indexed_table(X: pd.Series | pd.DataFrame, sample_axis: Any) -> LongTable:
    names = [f"level_{i}" if name is None else name for i, name in enumerate(X.index.names)]
    value = "value" if isinstance(X, pd.Series) else list(X.columns)
    table = (X.to_frame(value) if isinstance(X, pd.Series) else X).rename_axis(index=names).reset_index()
    sample = names.pop(_axis_number(sample_axis, names))
    return LongTable(table, sample=sample, modes=names, value=value)


def _read_slices(X: Any, ragged: bool) -> Samples:
    """Read one sample from each entry. Those with labels are put in the order of the first one's."""
    index = pd.Index(list(X), name="key", tupleize_cols=False) if isinstance(X, Mapping) else row_index(X)
    _check_labels(index, "X")
    about = None if index is None else pd.DataFrame(index=index)
    slices = list(X.values() if isinstance(X, Mapping) else X)
    read = {k: found for k, each in enumerate(slices) if (found := _read_slice(each, f"X[{k}]"))}
    if not read:
        return Samples(slices, [], about)
    lead = min(read)
    axes, rows = read[lead].axes, [each.axes[0] for each in read.values()]
    if not _share_rows(rows, ragged):
        axes = [Axis(axes[0].name), *axes[1:]]
    for k, each in read.items():
        among = f"X[{lead}], as it must but for the rows in Parafac2"
        slices[k] = conform(each, axes, f"X[{k}]", among).values[0]
    return Samples(slices, axes, about, alphabetical=read[lead].alphabetical)


def _read_slice(piece: Any, name: str) -> Samples | None:
    """Return a labelled slice as one sample, and None for a plain one."""
    if _is_xarray(piece) and piece.ndim:
        names, indexes = list(piece.dims), [piece.indexes.get(dim) for dim in piece.dims]
        values = as_numbers(piece, name)
    elif isinstance(piece, pd.Series):
        names, indexes, values = [piece.index.name], [piece.index], as_numbers(piece, name)
    elif column_labels(piece):
        indexes = (piece := as_pandas(piece)).axes
        names, values = (
            [each.name for each in indexes],
            check_matrix(piece, name, allow_nan=True, dates=False),
        )
    else:
        return None
    axes = [Axis(mode, _listed(index)) for mode, index in zip(names, indexes, strict=True)]
    return Samples(values[None], axes, alphabetical=_alphabetical(indexes))


def _share_rows(rows: list[Axis], ragged: bool) -> bool:
    """Say whether the slices' rows are levels to match. Row numbers left by sorting are not."""
    first = rows[0].labels or []
    if not all(_same_levels(each, rows[0]) for each in rows) or len(set(first)) < len(first):
        return not ragged
    index = pd.Index(first, name=rows[0].name)
    is_leftover = index.dtype.kind == "i" and is_default(index.sort_values())
    if is_leftover and not ragged and any(each.labels != first for each in rows):
        raise ValueError(
            "The frames in X have the row numbers 0, 1, 2, ... in different orders. Use sort_index() on "
            "each to match rows by them, or reset_index(drop=True) to match by position."
        )
    return not (ragged and is_leftover)
