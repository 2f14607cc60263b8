"""Labels outrank positions: inputs that both carry labels are matched by them in `locate`, or refused."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyimp._runtime.wording import either, term


def check_unique(labels: Sequence[Any], what: str) -> None:
    """Refuse labels that occur twice."""
    if len(set(labels)) < len(labels):
        index = pd.Index(labels, tupleize_cols=False)
        raise ValueError(f"{what} must be distinct; {index[index.duplicated()].tolist()[0]!r} is repeated.")


def is_categorical(column: Any) -> bool:
    """Say whether a pandas, polars or pyarrow column, or a table's only one, declares its categories."""
    kinds = [getattr(column, "dtype", None), getattr(column, "type", None)]
    if getattr(column, "shape", ())[1:] == (1,):
        kinds += list(getattr(column, "dtypes", getattr(getattr(column, "schema", None), "types", ())))
    return any(str(kind).lower().startswith(("categor", "enum", "dictionary")) for kind in kinds)


def check_spelling(labels: Iterable[Any], name: str) -> None:
    """Refuse text labels that differ only in spaces or case. Callers exempt what `is_categorical`."""
    seen: dict[str, str] = {}
    for label in labels:
        if isinstance(label, str):
            first = seen.setdefault("".join(label.split()).casefold(), label)
            if first != label:
                raise ValueError(
                    f"{term(name)} holds both {str(first)!r} and {str(label)!r}, which differ only in "
                    "spaces or case. Spell them alike or, if they do differ, make "
                    + either("the column categorical.", "it a factor.")
                )


def locate(
    labels: Sequence[Any],
    wanted: Sequence[Any],
    name: str,
    among: str,
    advice: str = "Make them agree.",
    *,
    noun: str = "label",
    may_lack: bool = False,
    may_add: bool = False,
) -> np.ndarray:
    """Return where each of `wanted` stands in `labels`, or raise an error that shows those that differ.

    `name` is the owner of `labels`, and `among` describes `wanted`, as in "the classes". With `may_lack`
    an absent label stands at -1; with `may_add` there may be labels that are not wanted.
    """
    check_unique(labels, f"The labels of {name}")
    place, known = {label: position for position, label in enumerate(labels)}, set(wanted)
    absent = [label for label in wanted if label not in place]
    unknown = [label for label in labels if label not in known]
    if (absent and not may_lack) or (unknown and not may_add):
        found = {"lacks the": absent, "has the unknown": unknown}
        faults = [f"{verb} {noun}(s) {_some(each)}" for verb, each in found.items() if each]
        raise ValueError(f"{term(name)} does not match {among}: it {' and '.join(faults)}. {advice}")
    return np.array([place.get(label, -1) for label in wanted], dtype=np.intp)


def _some(labels: list[Any]) -> str:
    return f"{labels[:5]}" + (f" and {len(labels) - 5} more" if len(labels) > 5 else "")


def is_default(index: pd.Index) -> bool:
    """Say whether an index only counts its rows from 0, as pandas does where nobody labelled them."""
    return index.name is None and index.dtype.kind == "i" and index.equals(pd.RangeIndex(len(index)))


def row_index(values: Any) -> pd.Index | None:
    """Return the index of a pandas object, or of the first dimension of an xarray; else None."""
    if hasattr(values, "dims") and hasattr(values, "indexes"):
        return values.indexes.get(next(iter(values.dims), None))
    return values.index if isinstance(values, pd.Series | pd.DataFrame) else None


def row_labels(values: Any) -> pd.Index | None:
    """Return the `row_index`, unless it is a default one."""
    index = row_index(values)
    return None if index is None or is_default(index) else index


def keyed(values: Any) -> Any:
    """Return a mapping as a Series whose index is never taken for a default one, and all else unchanged."""
    if not isinstance(values, Mapping) or hasattr(values, "dims"):
        return values
    return pd.Series(list(values.values()), pd.Index(list(values), name="key", tupleize_cols=False))


def _count_rows(values: Any, name: str) -> int:
    shape = values.shape if hasattr(values, "shape") else np.asarray(values, dtype=object).shape
    if not shape:
        raise ValueError(f"{name} must hold one entry for each row; got {values!r:.80}.")
    return shape[0]


def match_rows(**named: Any) -> list[Any]:
    """Return the arguments with their rows in the order of the first labelled one. None stays None.

    Labels are a pandas index, an xarray's first coordinate or a mapping's keys; a mapping comes back as a
    Series. Rows without labels go by position, which is refused where the others disagree about the order.
    The first argument is never reordered.

    Examples
    --------
    >>> match_rows(X=pd.Series([1, 2], ["a", "b"]), y={"b": 20, "a": 10})[1].tolist()
    [10, 20]
    """
    given = {name: keyed(values) for name, values in named.items() if values is not None}
    labelled = {name: index for name, values in given.items() if (index := row_labels(values)) is not None}
    unlabelled = [name for name in given if name not in labelled]
    if labelled:
        (lead, wanted), *others = labelled.items()
        for name, index in others:
            if index.equals(wanted):
                continue
            check_unique(wanted.tolist(), f"To match {name} by them, the row labels of {lead}")
            unlabel = either(f"pass {name}.to_numpy()", f"drop the names of {term(name)}")
            advice = f"Give both the same labels, or {unlabel} to match rows by position."
            order = locate(index.tolist(), wanted.tolist(), name, f"the row labels of {lead}", advice)
            if unlabelled and (np.diff(order) < 0).any():
                raise ValueError(
                    f"{lead} and {name} have the same labels in different orders, and {unlabelled[0]} has "
                    f"none to say which it follows. Label {unlabelled[0]} too, or put all in one order."
                )
            given[name] = getattr(given[name], "iloc", given[name])[order]
        for name in unlabelled:
            _refuse_shuffled_default(row_index(given[name]), wanted, name, lead)
    sizes = [(name, _count_rows(values, name)) for name, values in given.items()]
    for name, size in sizes[1:]:
        if size != sizes[0][1]:
            raise ValueError(
                f"{term(sizes[0][0])} has {sizes[0][1]} rows but {term(name)} has {size}. "
                "Give one for each row."
            )
    return [given.get(name) for name in named]


def _refuse_shuffled_default(default: pd.Index | None, labels: pd.Index, name: str, lead: str) -> None:
    """Refuse 0, 1, 2, ... beside the same numbers shuffled: one was either reset or reordered since."""
    if default is None or labels.dtype.kind != "i" or labels.equals(default):
        return
    if labels.sort_values().equals(default):
        raise ValueError(
            f"{lead} and {name} have the same index labels in different orders, and those of {name} may "
            f"only count its rows. Pass {name}.loc[{lead}.index] to match rows by label, or "
            f"{name}.to_numpy() by position."
        )
