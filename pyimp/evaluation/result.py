"""The result of `permutation_importance`."""

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyimp._input.options import check_choice, check_count, check_flag
from pyimp._runtime.display import Report
from pyimp._runtime.wording import either
from pyimp.evaluation.inference import t_test

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class LossRise:
    """How one loss rose, or one score fell.

    Attributes
    ----------
    baseline : float
        The loss or score on the intact rows.
    importances : ndarray of shape (n_features, n_repeats)
    per_class : ndarray of shape (n_features, n_repeats, n_classes) or None
    se : ndarray of shape (n_features,) or None
        The standard error of each mean, over samples of rows. None unless the loss is a mean over rows.
    """

    is_score: bool
    baseline: float
    importances: np.ndarray
    per_class: np.ndarray | None
    se: np.ndarray | None


def _mean_and_sd(values: np.ndarray) -> dict[str, np.ndarray]:
    """Summarise over axis 1, the shuffles."""
    mean = values.mean(axis=1).ravel()
    return {
        "importance": mean,
        "sd": values.std(axis=1, ddof=1).ravel() if values.shape[1] > 1 else mean * np.nan,
    }


@dataclass(frozen=True, eq=False, repr=False)
class PermutationImportance(Report):
    """The rise in loss when each feature is shuffled. Larger is more important, for scores too.

    With several losses the tables hold all of them, in a further column ``loss``. The arrays and the
    plot are the first loss's, and ``result[name]`` is the result for another.

    Attributes
    ----------
    features : tuple
        The names of the features and groups.
    losses : dict of str to LossRise
    classes : ndarray of shape (n_classes,) or None
    prior : ndarray of shape (n_classes,) or None
        The classes in the model's order, and the share of the weight that each was given.
    prior_source : str or None
        "the model", "the training rows", "the evaluated rows" or "the prior argument".
    conditional : str or None
        The model that predicted each feature from the others.
    n_rows, n_units : int
        The rows evaluated, and the independent rows or groups among them that have any weight.
    in_sample : bool
        Whether the rows are known to be those that the model was fitted on.
    evaluator : str
        How predictions were made: "linear", "trees", "stacked", or "copies" (one shuffle at a time).
    notes : tuple of str
        What was done about missing values.
    """

    features: tuple[Any, ...]
    losses: dict[str, LossRise]
    classes: np.ndarray | None
    prior: np.ndarray | None
    prior_source: str | None
    conditional: str | None
    n_rows: int
    n_units: int
    in_sample: bool
    evaluator: str
    notes: tuple[str, ...]

    def __getitem__(self, loss: str) -> "PermutationImportance":
        return dataclasses.replace(
            self, losses={loss: self.losses[check_choice(loss, "The loss", self.losses)]}
        )

    @property
    def loss(self) -> str:
        """The name of the first loss."""
        return next(iter(self.losses))

    @property
    def baseline(self) -> float:
        """The loss or score on the intact rows."""
        return self.losses[self.loss].baseline

    @property
    def importances(self) -> np.ndarray:
        """The rise in each shuffle, of shape (n_features, n_repeats). It can be negative."""
        return self.losses[self.loss].importances

    @property
    def per_class(self) -> np.ndarray | None:
        """The part of `importances` due to each true class, of shape (n_features, n_repeats, n_classes).

        The parts add up to the total. None for a regression, and for a loss that is no mean over rows.
        """
        return self.losses[self.loss].per_class

    def to_frame(self, *, by_class: bool = False) -> pd.DataFrame:
        """Return each feature's name, mean importance and sd over shuffles, which is no standard error.

        With `by_class` there is a row for each feature and true class.
        """
        if not check_flag(by_class, "by_class"):
            return self._table({name: _mean_and_sd(each.importances) for name, each in self.losses.items()})
        tables = {
            name: {
                "class": np.tile(np.asarray(self.classes), len(self.features)),
                **_mean_and_sd(each.per_class),
            }
            for name, each in self.losses.items()
            if each.per_class is not None
        }
        if not tables:
            raise ValueError("Importance by class needs a classifier and a loss that is a mean over rows.")
        return self._table(tables)

    def test(self, *, level: float = 0.95, correction: str | None = "holm") -> pd.DataFrame:
        """Test, one-sided and over the evaluated rows, that each feature's importance exceeds 0.

        After a marginal shuffle a small p-value says that the model relies on the feature. After a
        conditional one it says that the feature tells something which the others do not. Both hold for
        this fitted model, and need rows that it was not fitted on.

        Parameters
        ----------
        level : float, default=0.95
            Coverage of the two-sided intervals, which are not adjusted for multiple testing.
        correction : str or None, default="holm"
            A method of statsmodels' ``multipletests``, such as "bonferroni", "fdr_bh" or "fdr_by".
            The family is the features of one loss.

        Returns
        -------
        DataFrame
            name, importance, se, lower, upper, t, df, p_value (1 if no row's loss varies) and p_adjusted.
            Losses that are no mean over rows are left out.
        """
        if self.in_sample:
            raise ValueError(
                "These are the rows that the model was fitted on, where noise looks important too. "
                f"To test, pass held-out rows as {either('X and y', 'data')}."
            )
        df = np.full(len(self.features), self.n_units - 1)
        tables = {
            name: t_test(each.importances.mean(axis=1), each.se, df, level, correction)
            for name, each in self.losses.items()
            if each.se is not None
        }
        if not tables:
            raise ValueError(
                f"The test needs a loss that is a mean over rows, which {self.loss!r} is not known to be. "
                "Use one of MATLAB's ten, accuracy, neg_log_loss, neg_brier_score, neg_mean_squared_error, "
                "neg_mean_absolute_error or r2."
            )
        return self._table(tables)

    def plot(self, *, by_class: bool = False, max_features: int = 30, ax: "Axes | None" = None) -> "Figure":
        """Draw the largest importances as bars with their sd over shuffles, or stacked `by_class`."""
        from pyimp.plots.importance import importance_bars, stacked_bars

        first = self[self.loss]
        table = first.to_frame().set_index("name")
        top = np.argsort(-table.importance.to_numpy(), kind="stable")[
            : check_count(max_features, "max_features")
        ]
        xlabel = self._quantity().replace("$", r"\$")
        if len(top) < len(table):
            xlabel += f" (top {len(top)} of {len(table)})"
        if not check_flag(by_class, "by_class"):
            return importance_bars(table.iloc[top, [0]], table.iloc[top, [1]], xlabel=xlabel, ax=ax)
        parts = first.to_frame(by_class=True).importance.to_numpy().reshape(len(table), -1)
        frame = pd.DataFrame(parts, table.index, pd.Index(self.classes, name="true class"))
        return stacked_bars(frame.iloc[top], xlabel=xlabel, ax=ax)

    def _table(self, tables: dict[str, Any]) -> pd.DataFrame:
        frames = [pd.DataFrame(columns) for columns in tables.values()]
        for loss, frame in zip(tables, frames, strict=True):
            if len(self.losses) > 1:
                frame.insert(0, "loss", loss)
            frame.insert(0, "name", pd.Index(self.features).repeat(len(frame) // len(self.features)))
        return pd.concat(frames, ignore_index=True)

    def _quantity(self) -> str:
        return f"{'Fall' if self.losses[self.loss].is_score else 'Rise'} in {self.loss}"

    def _report(self) -> tuple[str, pd.DataFrame]:
        kind = (
            f"Conditional permutation importance ({self.conditional})"
            if self.conditional
            else "Permutation importance"
        )
        rows = f"{self.n_rows:,} {'training ' * self.in_sample}rows"
        lines = [
            f"{kind}: {self.importances.shape[1]} shuffle(s) of {rows}",
            f"{self._quantity()}, from {self.baseline:.4g} on the intact rows",
        ]
        if len(self.losses) > 1:
            lines.append(f"Also measured: {', '.join(list(self.losses)[1:])}")
        if self.prior_source:
            lines.append(f"Class priors are from {self.prior_source}.")
        table = self[self.loss].to_frame().sort_values("importance", ascending=False, kind="stable")
        return "\n".join([*lines, *self.notes]), table
