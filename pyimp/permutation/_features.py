"""Which columns the model takes, and which of them are shuffled together."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.labels import check_unique
from pyimp._input.options import as_list
from pyimp._input.tables import column_labels, select_columns


def model_columns(X: Any, needed: Sequence[Any] | None, dropped: Sequence[Any], name: str) -> Any:
    """Return a frame's `needed` columns in that order or, if the model names none, all but the `dropped`."""
    labels = column_labels(X)
    if labels is None:
        return X
    check_unique(labels, f"The column names of {name}")
    if needed is None:
        needed = [label for label in labels if label not in dropped]
    else:
        # XGBoost keeps labels as text, and LightGBM turns their spaces into underscores.
        spelt = {text: label for label in labels for text in (str(label).replace(" ", "_"), str(label))}
        spelt |= {label: label for label in labels}
        needed = [spelt.get(label, label) for label in needed]
    return X if needed == labels else select_columns(X, needed, name)


def find_columns(selection: Any, labels: Sequence[Any], name: str) -> list[int]:
    """Return the positions meant by names, positions from 0 or a mask. A label wins over a position."""
    if (
        isinstance(selection, pd.Series)
        and selection.dtype.kind == "b"
        and selection.index.isin(labels).all()
    ):
        selection = selection.index[selection]
    position = {label: index for index, label in enumerate(labels)}
    entries = [selection] if isinstance(selection, tuple) and selection in position else as_list(selection)
    if entries and all(isinstance(entry, bool | np.bool_) for entry in entries):
        if len(entries) != len(labels):
            raise ValueError(
                f"As a mask, {name} needs {len(labels)} entries, one for each column; got {len(entries)}."
            )
        return np.flatnonzero(entries).tolist()
    if not any(isinstance(label, Real) for label in labels):
        position |= {index: index for index in range(len(labels))}
    if unknown := [entry for entry in entries if isinstance(entry, list | set) or entry not in position]:
        shown = ", ".join(map(repr, labels[:12])) + ", ..." * (len(labels) > 12)
        raise ValueError(f"{name} holds {unknown}, which the model's {len(labels)} columns do not: {shown}.")
    found = [position[entry] for entry in entries]
    check_unique([labels[index] for index in found], f"The columns in {name}")
    return found


def choose_features(
    features: Any, feature_groups: Any, labels: Sequence[Any], fixed: Sequence[Any]
) -> dict[Any, np.ndarray]:
    """Return the columns of each group, then of each single feature, by name."""
    if feature_groups is None or isinstance(feature_groups, Mapping):
        named = list((feature_groups or {}).items())
    else:
        named = [(None, members) for members in as_list(feature_groups)]
    chosen = []
    for name, members in named:
        columns = find_columns(members, labels, "feature_groups")
        if not columns:
            raise ValueError(f"feature_groups has an empty group, {name!r}. Give it a column, or drop it.")
        chosen.append((" + ".join(str(labels[each]) for each in columns) if name is None else name, columns))
    if features is None:
        grouped = {column for _, columns in chosen for column in columns}
        singles = [index for index, label in enumerate(labels) if index not in grouped and label not in fixed]
    else:
        singles = find_columns(features, labels, "features")
    chosen += [(labels[column], [column]) for column in singles]
    if not chosen:
        raise ValueError("No feature is left to shuffle. Name at least one in features or feature_groups.")
    names = [name.item() if isinstance(name, np.number | np.str_) else name for name, _ in chosen]
    check_unique(names, "The names of the features and their groups")
    return {name: np.array(columns) for name, (_, columns) in zip(names, chosen, strict=True)}
