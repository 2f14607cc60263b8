"""Matching the components of different replications by Tucker congruence."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

Weights = dict[str, np.ndarray]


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

    def apply(self, replication: int, mode: str, weights: np.ndarray) -> np.ndarray:
        """Return one mode's weights in the target's order and direction."""
        signs = self.signs[mode][replication] if mode in self.signs else 1
        return weights[:, self.order[replication]] * signs


def _unit_columns(weights: np.ndarray) -> np.ndarray:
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
    units = {mode: _unit_columns(np.array([fit[mode] for fit in fits])) for mode in {*modes, "samples"}}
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
