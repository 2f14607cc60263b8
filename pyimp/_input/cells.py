"""The numbers of multiway samples: checked once, and read in blocks so that no large copy is made."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from pyimp._runtime.memory import check_memory, chunks
from pyimp._runtime.wording import either, position, term

Values = np.ndarray | list[np.ndarray]

BLOCK_CELLS = 2**21
# An array of up to this many cells may be kept in a second, more convenient form.
KEPT_CELLS = 2**24
# Beyond these sizes the sums of squares leave the range of float64.
SMALLEST, LARGEST = 1e-60, 1e60


class NotNumbersError(ValueError, TypeError):
    """Samples hold something other than real numbers; scikit-learn's callers expect either type."""


def check_cells(X: Any, *, ragged: bool, labels: Sequence[Any] | None = None) -> Values:
    """Return an array or list as a float64 array, or if `ragged` a list as a list of float64 slices.

    A float64 array or memory map is not copied. `labels` name the samples in errors.
    """
    is_list = isinstance(X, list | tuple)
    samples = _slices(X, ragged) if is_list else as_numbers(X, "X")
    if is_list and not ragged:
        check_memory(len(samples) * samples[0].nbytes, "Stacking the samples", "Pass a memory map.")
        samples = np.array(samples)
    if isinstance(samples, np.ndarray) and not samples.size:
        raise ValueError(
            f"{term('X')} is empty: 0 feature(s) (shape={samples.shape}) while a minimum of 1 is required."
        )
    if isinstance(samples, np.ndarray) and samples.ndim < 2:
        raise ValueError(
            f"X must hold samples along its first axis and values along the others; got the shape "
            f"{samples.shape}. Reshape your data: a single sample is X[None]."
        )
    parts = blocks(samples) if isinstance(samples, np.ndarray) else _one_by_one(samples)
    for rows, block in parts:
        peaks = np.fmax(np.fmax.reduce(block, axis=1), -np.fmin.reduce(block, axis=1))
        if not peaks.max() <= LARGEST:
            _refuse_values(peaks, rows.start, labels)
    return samples


def _one_by_one(slices: Values) -> Iterator[tuple[slice, np.ndarray]]:
    return ((slice(k, k + 1), each.reshape(1, -1)) for k, each in enumerate(slices))


def counted_sample(index: int) -> str:
    """Return how a message opens about a sample without a label."""
    return f"Sample {position(index)} of {term('X')}" + either(", counting from 0,", "")


def _refuse_values(peaks: np.ndarray, offset: int, labels: Sequence[Any] | None) -> None:
    k = int(np.argmin(peaks <= LARGEST))
    where = counted_sample(offset + k) if labels is None else f"Sample {labels[offset + k]!r} of {term('X')}"
    if np.isnan(peaks[k]):
        raise ValueError(f"{where} is wholly missing ({term('NaN')}). Drop it.")
    if np.isinf(peaks[k]):
        raise ValueError(
            f"{where} holds infinity. Replace it by a number, or by {term('NaN')} if it is missing."
        )
    raise ValueError(f"{where} holds a value of size {peaks[k]:.3g}, above {LARGEST:g}. Rescale {term('X')}.")


def as_numbers(values: Any, name: str) -> np.ndarray:
    """Return a float64 array in which None, ``pandas.NA`` and masked cells are NaN."""
    try:
        if issparse(values):
            raise TypeError("it is sparse; use toarray()")
        array = np.asarray(values)
        if array.dtype.kind not in "fiubO":
            raise TypeError("Complex data not supported" if array.dtype.kind == "c" else f"got {array.dtype}")
        if array.dtype == object:
            array = np.where(pd.isna(array), np.nan, array)
        check_memory(8 * array.size * (array.dtype != float), f"{name} as float64", "Pass a part of it.")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise NotNumbersError(f"{name} must be an array of real numbers ({error}).") from None
    return np.where(np.ma.getmaskarray(values), np.nan, array) if np.ma.isMaskedArray(values) else array


def _slices(X: Any, ragged: bool) -> Values:
    if not len(X):
        raise ValueError("X holds no samples.")
    slices = [as_numbers(each, f"Sample {k} of X") for k, each in enumerate(X)]
    shape, free = slices[0].shape, int(ragged)
    for k, each in enumerate(slices):
        if each.shape[free:] != shape[free:] or each.ndim != len(shape):
            raise ValueError(
                f"Sample {position(k)} of {term('X')} has the shape {each.shape} but sample {position(0)} "
                f"has {shape}. Only the number of rows may differ, and only in Parafac2; fill absent cells "
                f"with {term('NaN')}."
            )
        if not each.size:
            raise ValueError(f"{counted_sample(k)} is empty. Drop it.")
    return slices


def take(values: Values, ids: np.ndarray) -> Values:
    """Return a copy of some samples, which a user's transformer is free to change."""
    check_memory(sum(values[i].nbytes for i in ids), "Copying the samples", "Use fewer samples or levels.")
    return np.asarray(values[ids]) if isinstance(values, np.ndarray) else [values[i].copy() for i in ids]


def mode_sizes(values: Values) -> list[int]:
    """Return the size of each mode but the samples'; a ragged mode has the size 0."""
    return list(values.shape[1:]) if isinstance(values, np.ndarray) else [0, *values[0].shape[1:]]


def blocks(X: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield runs of samples, each as a C-ordered matrix with one sample to a row."""
    cells = math.prod(X.shape[1:])
    for rows in chunks(len(X), max(BLOCK_CELLS // cells, 1)):
        yield rows, np.ascontiguousarray(X[rows]).reshape(-1, cells)


def sum_of_squares(X: np.ndarray) -> tuple[float, int]:
    """Return the sum of squares and the number of the observed cells."""
    total, count = 0.0, 0
    for _, block in blocks(X):
        values = block.ravel()
        squares = values @ values
        if np.isnan(squares):
            values = values[~np.isnan(values)]
            squares = values @ values
        total, count = total + float(squares), count + values.size
    return total, count


def check_signal(samples: Values) -> None:
    """Refuse samples that hold nothing to decompose."""
    if not any((np.abs(each) >= SMALLEST).any() for each in samples):
        raise ValueError(
            f"Every value of {term('X')} is 0, or smaller than {SMALLEST:g}. Check or rescale it."
        )
