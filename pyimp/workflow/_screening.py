"""Which replications found the same components as the target, and so may be pooled with it."""

import itertools
import warnings
from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.options import check_choice, check_number
from pyimp._runtime.wording import position
from pyimp.evaluation.result import named
from pyimp.workflow._result import CPFAResult

_STATISTICS: dict[str, Any] = {"min": np.min, "mean": np.mean, "median": np.median}


def feature_keys(result: CPFAResult, **inner: Any) -> pd.DataFrame:
    """Return a row for each nfac, aligned feature and `inner` level, with the feature's name and flag."""
    flags = {nfac: result.flags(nfac) + [""] * len(result.layout.covariates) for nfac in result.nfac}
    nfac, feature, *levels, names, marks = zip(
        *(
            (nfac, place + 1, *levels, name, flags[nfac][place])
            for nfac in result.nfac
            for place, name in enumerate(result.layout.feature_names(nfac))
            for levels in itertools.product(*inner.values())
        ),
        strict=True,
    )
    keys = {"nfac": nfac, "feature": feature, **dict(zip(inner, levels, strict=True))}
    return named(names, **keys, flag=marks)[[*keys, "name", "flag"]]


def screen(
    result: CPFAResult, safealign: Any, statistic: str, threshold: float
) -> tuple[dict[int, np.ndarray], list[str]]:
    """Return, by nfac, a mask of shape (n_replications, n_features) to keep; and notes on what it drops."""
    safealign = check_choice(safealign, "safealign", [False, True, "component"])
    summarise = _STATISTICS[check_choice(statistic, "safealign_stat", _STATISTICS)]
    threshold = check_number(threshold, "safealign_threshold", 0, 1)
    result.check_aligned()
    masks, notes = {}, []
    for nfac, alignment in result.alignment.items():
        modes = alignment.congruence
        if not result.rules.screen_all_modes and "B" in modes:
            modes = {"B": modes["B"]}
        congruence = np.min(list(modes.values()), axis=0)
        keep = np.ones((len(congruence), nfac + len(result.layout.covariates)), dtype=bool)
        if safealign == "component" and nfac > 1:
            keep[:, :nfac] = congruence > threshold
        elif safealign and nfac > 1:
            keep[:] = summarise(congruence, axis=1, keepdims=True) > threshold
        keep[alignment.target] = True
        masks[nfac] = keep
        notes += _notes(keep, nfac, threshold, by_component=safealign == "component")
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return masks, notes


def _notes(keep: np.ndarray, nfac: int, threshold: float, *, by_component: bool) -> list[str]:
    return [
        f"nfac={nfac}{f', component {column + 1}' * by_component}: safealign dropped replication(s) "
        f"{[position(k) for k in np.flatnonzero(~kept).tolist()]} of {len(kept)}, whose congruence is "
        f"at most {threshold:g}."
        + " Only the target is left, so there is no spread and no test."
        * bool(kept.sum() == 1)
        for column, kept in enumerate(keep.T[: nfac if by_component else 1])
        if not kept.all()
    ]
