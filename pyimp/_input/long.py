"""Long tables, which have one row for each cell of a multiway array."""

from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.cells import Values
from pyimp._input.labels import check_spelling, check_unique, is_categorical
from pyimp._input.options import as_list
from pyimp._input.samples import LETTERS, Axis, Samples, is_alphabetical
from pyimp._input.tables import as_pandas, check_matrix
from pyimp._runtime.memory import check_memory


@dataclass(frozen=True, eq=False)
class LongTable:
    """A table with one row for each cell, and the roles of its columns. Pass it as ``X``.

    Samples and levels are put in sorted order, or in a categorical column's own order. A cell with no
    row is missing; for Parafac2 each sample has just the levels of the first mode that it has rows for.
    ``y``, ``z`` and ``groups`` may name other columns of the table that are constant within a sample.

    Parameters
    ----------
    table : pandas or polars DataFrame, or pyarrow Table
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


def read_long(long: LongTable, ragged: bool) -> Samples:
    """Return the samples of a long table, sorted by their labels."""
    table, keys, measured = as_pandas(long.table), [long.sample, *as_list(long.modes)], as_list(long.value)
    _check_table(table, keys, measured)
    numbers = check_matrix(table[measured], "The long table's", allow_nan=True, dates=False)
    codes, levels = zip(*(pd.factorize(table[key], sort=True) for key in keys), strict=True)
    for key, each in zip(keys, levels, strict=True):
        if not is_categorical(each):
            check_spelling(each, f"Column {key!r} of the long table")
    axes = [Axis(key, each.tolist()) for key, each in zip(keys[1:], levels[1:], strict=True)]
    if len(measured) > 1:
        axes.append(Axis("variable", measured))
    if ragged:
        axes[0] = Axis(axes[0].name)
    values = _fill_cells(numbers if len(measured) > 1 else numbers[:, 0], list(codes), ragged)
    about, varying = _about(table.drop(columns=keys[1:] + measured), codes[0], levels[0].rename(long.sample))
    in_order = bool(np.all(np.diff(pd.unique(codes[0])) > 0))
    texts = tuple(
        letter
        for letter, each in zip(LETTERS, levels[1:], strict=False)
        if each.inferred_type == "string" or is_alphabetical(each)
    )
    return Samples(values, axes, about, in_order, texts, varying)


def _check_table(table: pd.DataFrame, keys: list[Any], measured: list[Any]) -> None:
    check_unique(keys + measured, "The columns named by sample, modes and value")
    if absent := [name for name in keys + measured if name not in table.columns]:
        raise ValueError(f"The long table has no column {absent[0]!r}; it has {list(table.columns)}.")
    if table.empty:
        raise ValueError("The long table is empty. Check the filter or join that made it.")
    if (gaps := table[keys].isna().any()).any():
        raise ValueError(f"Column {gaps.idxmax()!r} of the long table has missing labels. Drop those rows.")
    if (repeated := table.duplicated(keys).to_numpy()).any():
        cells = table.loc[repeated, keys].drop_duplicates()
        raise ValueError(
            f"The long table has more than one row for {len(cells)} cell(s), such as "
            f"{cells.head(3).to_dict('records')}. "
            "Average or drop the repeats, or add the mode that tells them apart."
        )


def _about(table: pd.DataFrame, samples: np.ndarray, labels: pd.Index) -> tuple[pd.DataFrame, dict[Any, Any]]:
    """Return the columns that are constant within samples, and for the others a sample where they vary."""
    first, constant, varying = np.unique(samples, return_index=True)[1], [], {}
    for name, column in table.items():
        try:
            codes = pd.factorize(column)[0]
        except TypeError:  # Lists and the like can be neither labels nor covariates.
            continue
        if (differs := codes != codes[first][samples]).any():
            varying[name] = labels.tolist()[samples[differs.argmax()]]
        else:
            constant.append(name)
    return table[constant].iloc[first].set_axis(labels), varying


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
