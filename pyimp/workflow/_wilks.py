"""Wilks' Lambda importance of the components of a `cpfa` result that was run with ``method="SCE"``."""

from typing import Any

import numpy as np

from pyimp._input.options import check_choice
from pyimp.evaluation.result import Importance, LossRise
from pyimp.stepwise import SCE, SCEClassifier, of_replications, wilks_importance
from pyimp.workflow._result import CPFAResult
from pyimp.workflow._screening import feature_keys, screen


@of_replications.register
def of_result(
    result: CPFAResult, oob_weight: bool, n_permutations: int, method: str | None, screening: dict[str, Any]
) -> Importance:
    """Return each aligned feature's share in each replication."""
    untestable = "Wilks importance over replications has no test, since noise gets a share too. Use pficpfa."
    if n_permutations:
        raise ValueError(f"n_permutations is {n_permutations}, but {untestable}")
    fitted = result.replications[0].classifiers[result.nfac[0]]
    ensembles = [name for name, each in fitted.items() if isinstance(each.estimator, SCE | SCEClassifier)]
    if not ensembles:
        raise ValueError(f'This result has the methods {result.methods}. Run cpfa with "SCE" among them.')
    method = (
        ensembles[0] if method is None and len(ensembles) == 1 else check_choice(method, "method", ensembles)
    )
    kept, notes = screen(result, **screening)

    def shares(number: int, nfac: int) -> np.ndarray:
        model = result.replications[number].classifiers[nfac][method].estimator
        return wilks_importance(model, oob_weight=oob_weight).importances[result.feature_order(number, nfac)]

    values = [
        np.where(mask, [shares(number, nfac) for number in range(len(mask))], np.nan)
        for nfac, mask in kept.items()
    ]
    return Importance(
        feature_keys(result),
        {"wilks": LossRise(np.hstack(values).T, "Share of Wilks importance")},
        title="Wilks' Lambda importance over n replications",
        draws="replications",
        notes=tuple(notes),
        untestable=untestable,
    )
