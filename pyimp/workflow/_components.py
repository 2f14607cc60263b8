"""The components of different fits: matched by Tucker congruence, and put on the user's levels."""

import functools
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from pyimp._input.samples import LETTERS
from pyimp.workflow._preprocess import Preprocessor
from pyimp.workflow._study import Layout

Fit = tuple[Preprocessor, Any]
Weights = dict[str, np.ndarray]
#: The congruence from which two columns count as one component.
SAME_COMPONENT = 0.9


@dataclass(frozen=True, eq=False)
class Alignment:
    """How each replication's components map onto the target's.

    Attributes
    ----------
    target : int
        The replication closest to all the others.
    order : int ndarray of shape (n_replications, nfac)
        Aligned component ``a`` of replication ``r`` is its fitted component ``order[r, a]``.
    signs : dict of ndarray of shape (n_replications, nfac)
        For each compared mode and for "samples", the factor that gives it the target's direction.
    congruence : dict of ndarray of shape (n_replications, nfac)
        For each compared mode, the cosine between the aligned column and the target's.
    """

    target: int
    order: np.ndarray
    signs: Weights
    congruence: Weights

    @property
    def least_congruence(self) -> np.ndarray:
        """Each replication's and component's lowest congruence over the modes."""
        return np.min(list(self.congruence.values()), axis=0)

    def apply(self, replication: int, mode: str, weights: np.ndarray) -> np.ndarray:
        """Return one mode's weights in the target's order and direction."""
        signs = self.signs[mode][replication] if mode in self.signs else 1
        return weights[:, self.order[replication]] * signs


def unit_columns(weights: np.ndarray) -> np.ndarray:
    """Return the columns at length 1."""
    # A level that a replication screened out counts as a weight of zero.
    weights = np.nan_to_num(weights)
    norms = np.linalg.norm(weights, axis=-2, keepdims=True)
    return weights / np.where(norms > 0, norms, 1)


def align_components(
    fits: list[Weights], modes: list[str], *, signs_multiply: bool, reorder: bool, target: int | None = None
) -> Alignment:
    """Match components so that the product of their absolute cosines over `modes` is largest in sum.

    `signs_multiply` says that `modes` are all the model has besides the samples, whose sign is then the
    product of theirs. Otherwise it follows the samples' own weights.
    """
    units = {mode: unit_columns(np.array([fit[mode] for fit in fits])) for mode in {*modes, "samples"}}
    components = np.arange(units["samples"].shape[2])

    def cosines(mode: str, against: int) -> np.ndarray:
        return units[mode][against].T @ units[mode]

    def match(against: int) -> tuple[np.ndarray, float]:
        agreement = np.prod([np.abs(cosines(mode, against)) for mode in modes], axis=0)
        order = np.array(
            [linear_sum_assignment(each, maximize=True)[1] if reorder else components for each in agreement]
        )
        order[against] = components
        return order, np.take_along_axis(agreement, order[..., None], axis=2).sum()

    if target is None:
        target = int(np.argmax(np.round([match(each)[1] for each in range(len(fits))], 12)))
    order = match(target)[0]
    matched = {
        mode: np.take_along_axis(cosines(mode, target), order[..., None], axis=2)[..., 0] for mode in units
    }
    signs = {mode: np.where(reorder & (matched[mode] < 0), -1.0, 1.0) for mode in [*modes, "samples"]}
    if signs_multiply:
        signs["samples"] = np.prod([signs[mode] for mode in modes], axis=0)
    return Alignment(
        target, order, signs, {mode: np.minimum(matched[mode] * signs[mode], 1) for mode in modes}
    )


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
