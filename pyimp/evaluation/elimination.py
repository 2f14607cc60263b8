"""Recursive elimination of features: the rounds, and their result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyimp._runtime.display import Report
from pyimp.evaluation.result import named

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

HELD_OUT = "held-out"
_NEAR_BEST = 0.01  # A smaller lead in R2 is well within what another seed would change.


def eliminated(
    names: Sequence[Any], least: int, one_round: Callable[[int, np.ndarray], tuple[np.ndarray, np.ndarray]]
) -> pd.DataFrame:
    """Play rounds while at least `least` features are left; return `FeatureElimination.importances`.

    ``one_round(number, kept)`` returns the importance of the features kept, and marks those to drop.
    """
    kept = np.arange(len(names))
    tables: list[pd.DataFrame] = []
    while len(kept) >= least:
        importance, dropped = one_round(len(tables) + 1, kept)
        tables.append(named((names[each] for each in kept.tolist()), importance=importance, dropped=dropped))
        kept = kept[~dropped] if dropped.any() else kept[:0]
    return (
        pd.concat(tables, keys=range(1, len(tables) + 1), names=["round"])
        .reset_index(0)
        .reset_index(drop=True)
    )


@dataclass(frozen=True, eq=False, repr=False)
class FeatureElimination(Report):
    """The rounds of a recursive feature elimination, numbered from 1.

    Attributes
    ----------
    importances : DataFrame
        `round`, `name`, `importance` and `dropped`, for each feature in each round that it took part in.
    measures : DataFrame
        `round`, `n_features`, `rows`, and how well those rows were predicted. From `eliminate`: the loss, by
        how much it is `worse` than the best round's, and the `se` of that. From `rfe_sce`: the columns of
        :class:`GoodnessOfFit`.
    criterion : str
        The column of `measures` that judges a round. For `rfe_sce` it is "nse", ``1 - SSE / SST``. With
        ``r_compatible=True`` it is R's "r2", the squared correlation, which is blind to bias and scale.
    """

    importances: pd.DataFrame
    measures: pd.DataFrame
    criterion: str

    @property
    def _is_nested(self) -> bool:
        return bool((self.measures["rows"] == HELD_OUT).all())

    @property
    def selected(self) -> list[Any]:
        """The smallest set within two standard errors of the best or, for `rfe_sce`, 0.01 of its R2."""
        if self._is_nested:
            best = self.measures["round"][self.measures["worse"] <= 2 * self.measures["se"].fillna(0)].max()
        else:
            r2 = self._curves().droplevel("n_features")["out-of-bag"].fillna(0)
            best = r2.index[r2 >= r2.max() - _NEAR_BEST][-1]
        return self.importances["name"][self.importances["round"] == best].tolist()

    def to_frame(self) -> pd.DataFrame:
        """Return each `round`, its `n_features`, its figures, and what was `dropped` after it.

        The figures of `rfe_sce` are `oob_r2` and, if there were test rows, `test_r2`: the mean over the
        responses. R's squared correlation is named `oob_pearson_r2` and `test_pearson_r2`.
        """
        if self._is_nested:
            rounds = self.measures.drop(columns="rows")
        else:
            suffix = "pearson_r2" if self.criterion == "r2" else "r2"
            rounds = (
                self._curves()
                .rename(columns={"out-of-bag": f"oob_{suffix}", "test": f"test_{suffix}"})
                .reset_index()
            )
        dropped = self.importances[self.importances["dropped"]].groupby("round")["name"]
        return rounds.assign(
            dropped=rounds["round"].map(dropped.agg(lambda names: ", ".join(map(str, names)))).fillna("")
        )

    def plot(self, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the criterion against the number of features, and mark the selected set."""
        from pyimp.plots.figure import literal
        from pyimp.plots.stepwise import elimination_curves

        label = (
            literal(self.criterion)
            if self._is_nested
            else "Squared correlation"
            if self.criterion == "r2"
            else "$R^2$"
        )
        return elimination_curves(self._curves().droplevel("round"), len(self.selected), label, ax=ax)

    def _curves(self) -> pd.DataFrame:
        means = self.measures.groupby(["round", "n_features", "rows"])[self.criterion].mean()
        return means.unstack().rename_axis(columns=None).drop(columns="training", errors="ignore")

    def _report(self) -> tuple[str, pd.DataFrame]:
        shown = ", ".join(map(str, self.selected[:12])) + ", ..." * (len(self.selected) > 12)
        return (
            f"Recursive feature elimination: {len(self.selected)} predictors selected ({shown})",
            self.to_frame(),
        )
