"""How far the components can be trusted: whether they cancel, recur, and how sure their weights are.

An estimate from the samples S is, to first order, a mean over them. So those from S and T have the
covariance ``v |S & T| / (|S| |T|)``, with one v for all pairs. The differences between replications give v,
and v gives what any other pair of sets would show: this is the delete-d jackknife.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from pyimp._input.options import random_source
from pyimp._runtime.parallel import one_thread
from pyimp._runtime.wording import term
from pyimp.multiway import DEGENERATE
from pyimp.workflow._components import SAME_COMPONENT, align_fits, mode_name, unit_columns
from pyimp.workflow._replication import Draw, decompose
from pyimp.workflow._splits import Splitter

if TYPE_CHECKING:
    from pyimp.workflow._result import CPFAResult

_MOST_COMPARED = 10  # Replications that are each compared with all the others.
_HALVINGS = 10


def _covariances(result: "CPFAResult") -> tuple[np.ndarray, np.ndarray]:
    """Return each pair of replications' covariance, and the variance of their difference, over v."""
    means = np.zeros((len(result.replications), len(result.y)))
    for row, (train, _) in zip(means, result.splits, strict=True):
        row[train] = 1 / len(train)
    shared = means @ means.T
    apart = np.add.outer(shared.diagonal(), shared.diagonal()) - 2 * shared
    return shared, np.where(apart > 1e-9 * shared.max(), apart, 0)


def estimated_split_half(result: "CPFAResult", nfac: int) -> np.ndarray:
    """Return the congruence that each component would show between disjoint halves, in its worst mode.

    Independent errors of relative variance e give the congruence 1 / (1 + e). That of each pair of
    replications gives e, which is scaled from their overlap to none. NaN if no two training sets differ.
    """
    fits, apart = result.fits(nfac), _covariances(result)[1]
    weights = [each.sample_weights(nfac, len(result.y)) for each in result.replications]
    pairs = []
    for target in np.flatnonzero(apart.any(axis=1))[:_MOST_COMPARED].tolist():
        others = apart[target] > 0
        found = align_fits(fits, weights, reorder=True, target=target).least_congruence
        found = found[others][:, result.alignment[nfac].order[target]].clip(0)
        growth = 4 / len(result.y) / apart[target, others, None]
        pairs.append(found / (found + (1 - found) * growth))
    return np.vstack(pairs).mean(axis=0) if pairs else np.full(nfac, np.nan)


def measured_split_half(result: "CPFAResult", X: Any) -> dict[int, float]:
    """Fit disjoint halves of the samples, and return each nfac's least stable component's mean congruence."""
    study, options = result.study(X)
    splitter, count = Splitter(study.strata, study.groups), len(study.y)
    found: dict[int, list[np.ndarray]] = {nfac: [] for nfac in result.nfac}
    with one_thread:
        for number in range(_HALVINGS):
            source = random_source(number)
            folds = splitter.folds(np.arange(count), 2, source)
            halves = [np.flatnonzero(folds == each) for each in (0, 1)]
            parts = [
                decompose(study, options, Draw(own, other, folds[own], source.branch(side)))
                for side, (own, other) in enumerate([halves, halves[::-1]])
            ]
            for nfac, rows in found.items():
                fits = [(steps, features[nfac].model) for steps, features, _ in parts]
                weights = [
                    features[nfac].sample_weights(nfac, np.concatenate(ids), count)
                    for (_, features, _), ids in zip(parts, [halves, halves[::-1]], strict=True)
                ]
                rows.append(align_fits(fits, weights, reorder=True, target=0).least_congruence[1].min())
    return {nfac: float(np.mean(rows)) for nfac, rows in found.items()}


def degenerate_components(model: Any) -> np.ndarray:
    """Return the mask of a fit's components that another largely cancels."""
    if not model.triple_cosine_ < DEGENERATE:
        return np.zeros(model.weights_["samples"].shape[1], dtype=bool)
    units = [unit_columns(each) for each in model.weights_.values()]
    return np.prod([each.T @ each for each in units], axis=0).min(axis=0) < DEGENERATE


def flags(result: "CPFAResult", nfac: int, split_half: np.ndarray) -> list[str]:
    """Return what is wrong with each aligned component; an empty string if nothing is."""
    orders, models = result.alignment[nfac].order, [model for _, model in result.fits(nfac)]
    cancelled = [degenerate_components(model)[order] for model, order in zip(models, orders, strict=True)]
    words = np.array(["", "degenerate", "unstable", "degenerate, unstable"])
    return words[np.any(cancelled, axis=0) + 2 * (split_half < SAME_COMPONENT)].tolist()


def diagnose(result: "CPFAResult", nfac: int) -> dict[str, Any]:
    """Return the columns of `CPFAResult.diagnostics` that the fits of one nfac hold."""
    alignment, models = result.alignment[nfac], [model for _, model in result.fits(nfac)]
    # For numbers, r2 alone would read as that of the response.
    names = {"r2": "r2_X" if "r2" in result.task.measures else "r2"}
    row = {
        names.get(key, key): np.median([getattr(model, f"{key}_") for model in models])
        for key in ("r2", "gcv", "core_consistency")
    }
    for mode, values in alignment.congruence.items():
        others = pd.DataFrame(values).drop(alignment.target)
        row[f"congruence {mode_name(mode, result.layout)}"] = others.mean().min()
    cosines = np.array([model.triple_cosine_ for model in models])
    return row | {
        "triple_cosine": cosines.min(),
        "degenerate": np.count_nonzero(cosines < DEGENERATE),
        "unconverged": sum(not model.converged_ for model in models),
    }


def weight_intervals(result: "CPFAResult", nfac: int, level: float) -> pd.DataFrame:
    """Return the table of `CPFAResult.weight_intervals`."""
    shared, apart = _covariances(result)
    if not apart.any():
        raise ValueError(
            f"Intervals need replications with different training samples. Run {term('cpfa')} with nrep=20."
        )
    result.check_aligned()
    table, count = result.weights(nfac), len(shared)
    values = table["weight"].to_numpy().reshape(count, -1)
    # A level that only some replications screened out has the weight 0 there.
    values = np.where(np.isnan(values).all(axis=0), np.nan, np.nan_to_num(values))
    variance = 2 * values.var(axis=0, ddof=1) / (apart.sum() / count / (count - 1))
    mean, se = values.mean(axis=0), np.sqrt(variance * shared.mean())
    # However many replications there are, the samples limit what is known of v.
    margin = stdtrit(1 / (1 / (count - 1) + 1 / result.units.max()), (1 + level) / 2) * se
    keys = table[: len(mean)]
    return keys[["mode", "level", "component"]].assign(
        weight=mean, se=se, lower=mean - margin, upper=mean + margin, flag=keys["flag"]
    )
