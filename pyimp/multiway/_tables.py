"""A fitted model's weights under the names of the modes and the labels of their levels."""

import itertools
from collections.abc import Mapping
from typing import Any

import pandas as pd

from pyimp._input.options import as_list
from pyimp._input.samples import LETTERS, Axis
from pyimp._runtime.wording import position


def weight_tables(model: Any, modes: Mapping[Any, Any] | None) -> dict[Any, pd.DataFrame]:
    """Return a frame for each shared mode. An unfolded model has one, with a row for each cell."""
    axes = model.axes_
    if modes is not None:
        if not isinstance(modes, Mapping) or len(modes) != len(axes):
            raise ValueError(
                f"modes must map a name for each of the {len(axes)} modes to its labels or None; "
                f"got {modes!r:.80}."
            )
        axes = [Axis(name, None if labels is None else as_list(labels)) for name, labels in modes.items()]
    levels = {}
    for letter, axis, size in zip(
        LETTERS[model.ragged :], axes[model.ragged :], model.sample_shape_, strict=False
    ):
        labels = list(map(position, range(size))) if axis.labels is None else axis.labels
        if len(labels) != size:
            raise ValueError(
                f"modes[{axis.name!r}] has {len(labels)} labels, but mode {letter} has {size} levels."
            )
        levels[letter if axis.name is None else axis.name] = labels
    if model.unfolded and len(levels) > 1:
        cells = itertools.product(*list(levels.values())[::-1])
        levels = {" x ".join(map(str, levels)): [", ".join(map(str, cell[::-1])) for cell in cells]}
    components = pd.RangeIndex(1, model.weights_["samples"].shape[1] + 1, name="component")
    return {
        name: pd.DataFrame(
            model.weights_[mode], pd.Index(labels, name=name, tupleize_cols=False), components, copy=True
        )
        for mode, (name, labels) in zip(model.shared_modes_, levels.items(), strict=True)
    }
