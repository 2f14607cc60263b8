"""The weights of fitted component models, on the levels and with the labels of the user's data."""

import functools
import itertools
from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.samples import LETTERS
from pyimp.workflow._alignment import Alignment, Weights, align_components
from pyimp.workflow._preprocess import Preprocessor
from pyimp.workflow._study import Layout

Fit = tuple[Preprocessor, Any]


def _kept_levels(fit: Fit, mode: str) -> np.ndarray | None:
    """Return the mask of the input's levels that a mode of the model holds, or None if that is unknown."""
    preprocessor, model = fit
    if not model.unfolded:
        return preprocessor.levels[LETTERS.index(mode)]
    masks = [mask for mask in preprocessor.levels if mask is not None]
    if len(masks) < len(preprocessor.levels):
        return None
    return functools.reduce(np.multiply.outer, masks).ravel(order="F")


def shared_weights(fit: Fit) -> Weights:
    """Return the shared modes' weights, with NaN on the levels that preprocessing dropped."""
    weights = {mode: fit[1].weights_[mode] for mode in fit[1].shared_modes_}
    for mode, fitted in weights.items():
        if (kept := _kept_levels(fit, mode)) is not None:
            weights[mode] = np.full((len(kept), fitted.shape[1]), np.nan)
            weights[mode][kept] = fitted
    return weights


def align_fits(
    fits: list[Fit], scores: list[np.ndarray], *, reorder: bool, target: int | None = None
) -> Alignment:
    """Align fits by their shared modes. `scores` holds each fit's weights of all the samples.

    A mode that preprocessing changed in an unknown way has no levels to compare, so the samples stand in.
    """
    shared, all_modes = fits[0][1].shared_modes_, fits[0][1].weights_
    modes = [mode for mode in shared if all(_kept_levels(fit, mode) is not None for fit in fits)]
    return align_components(
        [shared_weights(fit) | {"samples": each} for fit, each in zip(fits, scores, strict=True)],
        modes if len(modes) == len(shared) else [*modes, "samples"],
        signs_multiply={*modes, "samples"} == set(all_modes),
        reorder=reorder,
        target=target,
    )


def mode_name(mode: str, layout: Layout) -> Any:
    """Return the name of a mode's axis, or else its letter."""
    if mode == "samples":
        return mode
    names = [axis.name for axis in (layout.axes if layout.unfolded else [layout.axes[LETTERS.index(mode)]])]
    if None in names:
        return mode
    return names[0] if len(names) == 1 else " x ".join(map(str, names))


def _level_labels(fit: Fit, mode: str, layout: Layout, count: int) -> list[Any]:
    if _kept_levels(fit, mode) is None:
        return list(range(count))
    labels = [
        axis.labels or list(range(0 if kept is None else len(kept)))
        for axis, kept in zip(layout.axes, fit[0].levels, strict=False)
    ]
    if not layout.unfolded or len(labels) == 1:
        return labels[LETTERS.index(mode)]
    return [", ".join(map(str, cell[::-1])) for cell in itertools.product(*labels[::-1])]


def weights_frame(fits: list[Fit], alignment: Alignment, layout: Layout) -> pd.DataFrame:
    """Return the aligned shared weights of each fit as a long table."""
    frames = []
    for number, fit in enumerate(fits):
        for mode, weights in shared_weights(fit).items():
            levels, nfac = weights.shape
            table = {
                "replication": number,
                "mode": mode_name(mode, layout),
                "level": pd.Series(_level_labels(fit, mode, layout, levels), dtype=object)
                .repeat(nfac)
                .to_numpy(),
                "component": np.tile(np.arange(1, nfac + 1), levels),
                "weight": alignment.apply(number, mode, weights).ravel(),
            }
            frames.append(pd.DataFrame(table))
    return pd.concat(frames, ignore_index=True)
