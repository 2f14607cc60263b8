"""Wilks' Lambda importance of the components of a `cpfa` result that was run with ``method="SCE"``."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyimp._input.options import check_choice
from pyimp._runtime.display import Report
from pyimp.stepwise import SCEClassifier, wilks_importance
from pyimp.workflow._measures import describe
from pyimp.workflow._result import CPFAResult
from pyimp.workflow._screening import screen

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class ComponentWilksImportance(Report):
    """What `wilks_importance` returns for a `cpfa` result.

    Attributes
    ----------
    values : dict of ndarray of shape (n_replications, n_features)
        By nfac: each aligned feature's share. NaN where ``safealign`` dropped it.
    names : dict of list
        By nfac: the features' names.
    """

    values: dict[int, np.ndarray]
    names: dict[int, list[Any]]
    notes: list[str]

    def to_frame(self) -> pd.DataFrame:
        """Return nfac, feature (from 1), name, and ``importance``, ``sd`` and ``n`` over replications."""
        frames = [
            pd.DataFrame(
                {"nfac": nfac, "feature": np.arange(len(names)) + 1, "name": names}
                | describe(self.values[nfac])
            )
            for nfac, names in self.names.items()
        ]
        table = pd.concat(frames, ignore_index=True).drop(columns="median")
        return table.rename(columns={"mean": "importance", "nvalid": "n"})

    def plot(self) -> "Figure":
        """Draw each feature's share, with its sd over replications; one panel for each nfac."""
        from pyimp.plots.workflow import importance_panels

        tables = dict(list(self.to_frame().set_index("name").groupby("nfac")))
        means, spreads = (
            {nfac: rows[[key]] for nfac, rows in tables.items()} for key in ("importance", "sd")
        )
        return importance_panels(means, spreads, "Wilks' Lambda importance, mean and sd")

    def _report(self) -> tuple[str, pd.DataFrame]:
        return "\n".join(["Wilks' Lambda importance over n replications", *self.notes]), self.to_frame()


@wilks_importance.register
def _of_result(
    result: CPFAResult,
    /,
    *,
    oob_weight: bool = True,
    method: str | None = None,
    safealign: bool | str = False,
    safealign_stat: str = "min",
    safealign_threshold: float = 0.9,
) -> ComponentWilksImportance:
    fitted = result.replications[0].classifiers[result.nfac[0]]
    ensembles = [name for name, each in fitted.items() if isinstance(each.estimator, SCEClassifier)]
    if not ensembles:
        raise ValueError(f'This result has the methods {result.methods}. Run cpfa with "SCE" among them.')
    method = (
        ensembles[0] if method is None and len(ensembles) == 1 else check_choice(method, "method", ensembles)
    )
    kept, notes = screen(result, safealign, safealign_stat, safealign_threshold)

    def shares(number: int, nfac: int) -> np.ndarray:
        model = result.replications[number].classifiers[nfac][method].estimator
        return wilks_importance(model, oob_weight=oob_weight).importances[result.feature_order(number, nfac)]

    values = {
        nfac: np.where(mask, [shares(number, nfac) for number in range(len(mask))], np.nan)
        for nfac, mask in kept.items()
    }
    return ComponentWilksImportance(values, {nfac: result.layout.feature_names(nfac) for nfac in kept}, notes)
