"""The levels of a mode, or blocks of them, as the user names them."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from pyimp._input.labels import keyed, locate, row_labels
from pyimp._input.options import as_list, check_choice, check_count
from pyimp._input.responses import label_vector
from pyimp._input.samples import LETTERS, Axis, mode_letter
from pyimp._runtime.wording import position, term


def mode_number(mode: Any, axes: list[Axis]) -> int:
    """Return which of the modes A, B, C is meant by a letter or an axis's name."""
    letters = list(LETTERS[: len(axes)])
    names = [axis.name for axis in axes if axis.name is not None]
    return letters.index(mode_letter(check_choice(mode, "mode", [*names, *letters]), axes))


def mode_title(number: int, axes: list[Axis]) -> Any:
    """Return the name of a mode's axis, or else its letter."""
    return LETTERS[number] if axes[number].name is None else axes[number].name


def level_labels(axis: Axis, size: int) -> list[Any]:
    """Return the labels of a mode's levels, or else their positions."""
    return axis.labels or [position(level) for level in range(size)]


def read_blocks(blocks: Any, levels: list[Any]) -> tuple[list[Any], csr_array]:
    """Return the names of the blocks, and which levels each holds, as a matrix of blocks by levels."""
    if blocks is None:
        names, members = levels, [[level] for level in range(len(levels))]
    elif isinstance(blocks, Real):
        width = check_count(blocks, "blocks")
        members = [list(range(len(levels))[start : start + width]) for start in range(0, len(levels), width)]
        names = [_span(levels[each[0]], levels[each[-1]]) for each in members]
    elif isinstance(blocks, Mapping) and any(_lists_levels(each) for each in blocks.values()):
        names, members = list(blocks), [_members(each, name, levels) for name, each in blocks.items()]
    else:
        names, members = _by_level(blocks, levels)
    rows = np.repeat(np.arange(len(members)), [len(each) for each in members])
    return names, csr_array((np.ones(len(rows)), (rows, np.concatenate(members))), (len(names), len(levels)))


def _span(first: Any, last: Any) -> str:
    ends = [f"{each:.10g}" if isinstance(each, float) else str(each) for each in dict.fromkeys([first, last])]
    return " to ".join(ends)


def _lists_levels(entry: Any) -> bool:
    return isinstance(entry, slice) or pd.api.types.is_list_like(entry)


def _members(entry: Any, name: Any, levels: list[Any]) -> list[int]:
    where, index = f"{term('blocks')}[{name!r}]", pd.Index(levels, tupleize_cols=False)
    if isinstance(entry, slice):
        try:
            found = np.arange(len(levels))[index.slice_indexer(entry.start, entry.stop, entry.step)]
        except (KeyError, TypeError):
            raise ValueError(f"{where} is {entry}, whose ends are not among the mode's levels.") from None
    else:
        wanted = list(dict.fromkeys(list(entry) if isinstance(entry, set) else as_list(entry)))
        advice = "List labels of the mode's levels, or positions if it has no labels."
        found = locate(levels, wanted, "The mode", where, advice, noun="level", may_add=True)
    if not len(found):
        raise ValueError(f"{where} holds no level. The mode runs from {levels[0]!r} to {levels[-1]!r}.")
    return found.tolist()


def _by_level(blocks: Any, levels: list[Any]) -> tuple[list[Any], list[list[int]]]:
    """Read the name of a block for each level. A level whose entry is missing or empty is in none."""
    entries, labels = label_vector(blocks, "blocks", allow_missing=True), row_labels(keyed(blocks))
    if labels is not None:
        leeway: dict[str, Any] = {
            "may_lack": set(labels) <= set(levels),
            "may_add": set(levels) <= set(labels),
        }
        order = locate(labels.tolist(), levels, "blocks", "the mode's levels", noun="level", **leeway)
        entries = np.where(order < 0, np.array(None), entries.astype(object)[order])
    if len(entries) != len(levels):
        raise ValueError(
            f"{term('blocks')} has {len(entries)} entries for {len(levels)} levels. Give the name of a block "
            "for each level, a mapping from each block's name to its levels, or a width."
        )
    codes, names = pd.factorize(pd.Series(entries, dtype=object).replace("", None))
    if not len(names):
        raise ValueError(f"{term('blocks')} puts no level in a block: every entry is missing or empty.")
    return names.tolist(), [np.flatnonzero(codes == code).tolist() for code in range(len(names))]
