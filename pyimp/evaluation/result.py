"""The one result of every kind of importance."""

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from pyimp._input.options import check_choice, check_count, check_flag
from pyimp._runtime.display import Report
from pyimp._runtime.wording import term
from pyimp.evaluation.significance.inference import describe, permutation_p_values, verdicts

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

IN_SAMPLE = (
    "These include rows that the model was fitted on, where noise looks important too. To test, pass "
    "held-out rows."
)


@dataclass(frozen=True, eq=False)
class LossRise:
    """The importance of each key by one loss, and what tests it.

    Attributes
    ----------
    importances : ndarray of shape (n_keys, n_draws) or (n_keys,)
        Larger is more important. NaN marks a draw that does not count.
    quantity : str
        What they measure, such as "Rise in mse".
    baseline : float
        The loss, or the score if `is_score`, on the intact rows.
    per_class : ndarray of shape (n_keys, n_draws, n_classes) or None
    se, df : ndarray of shape (n_keys,) or None
        The standard error of each mean, and its degrees of freedom.
    null : ndarray of shape (n_keys, n_permutations) or None
        The importances where nothing matters. They give the p-values, unless `p_values` does.
    by_row : float32 ndarray of shape (n_keys, n_rows) or None
        The part of each mean that is due to each row.
    skew : ndarray of shape (n_keys,) or None
        The skewness of each mean.
    """

    importances: np.ndarray
    quantity: str
    is_score: bool = True
    baseline: float = np.nan
    per_class: np.ndarray | None = None
    se: Any = None
    df: np.ndarray | None = None
    null: np.ndarray | None = None
    p_values: Any = None
    by_row: np.ndarray | None = None
    skew: np.ndarray | None = None

    def summary(self) -> dict[str, np.ndarray]:
        """Return each key's mean, median, sd and count of draws."""
        return describe(self.importances.reshape(len(self.importances), -1).T)

    def permuted_p_values(self) -> np.ndarray | None:
        if self.p_values is not None:
            return np.asarray(self.p_values)
        return (
            None
            if self.null is None or not self.null.size
            else permutation_p_values(self.summary()["mean"], self.null)
        )


@dataclass(frozen=True, eq=False, repr=False)
class Importance(Report):
    """How much each feature matters, with the raw draws and a test. Larger is more important.

    With several losses the arrays and the plot are those of `loss`, and ``result[name]`` is the result for
    another.

    Attributes
    ----------
    keys : DataFrame
        What was measured, a row for each row of `importances`. There is always ``name``. Results of `cpfa`
        add ``nfac``, ``method`` and the like.
    losses : dict of str to LossRise
    draws : {"shuffles", "replications", None}
        What the columns of `importances` are; None if there is one value for each key.
    title, notes : str, tuple of str
        What was done, and what the reader should know.
    untestable : str or None
        Why `test` refuses.
    lead : str or None
        The loss to show and test by default, where the user did not choose the losses.
    classes, prior : ndarray of shape (n_classes,) or None
        The classes in the model's order, and the share of the weight that each was given.
    prior_source : str or None
        "the model", "the training rows", "the evaluated rows" or "the prior argument".
    conditional : str or None
        The model that predicted each feature from the others.
    n_rows, n_units : int or None
        The rows evaluated, and the rows or groups among them that have any weight.
    in_sample : bool
        Whether rows that the model was fitted on are known to be among them.
    evaluator : str or None
        How predictions were made: "linear", "trees", "kernel", "network", "stacked", "copies" (one shuffle
        at a time), "members" (out of bag) or "refits".
    row_labels : Index or None
        Those of the evaluated rows, or their positions.
    """

    keys: pd.DataFrame
    losses: dict[str, LossRise]
    title: str
    draws: Literal["shuffles", "replications"] | None = None
    notes: tuple[str, ...] = ()
    untestable: str | None = None
    lead: str | None = None
    classes: np.ndarray | None = None
    prior: np.ndarray | None = None
    prior_source: str | None = None
    conditional: str | None = None
    n_rows: int | None = None
    n_units: int | None = None
    in_sample: bool = False
    evaluator: str | None = None
    row_labels: pd.Index | None = None

    def __getitem__(self, loss: str) -> Self:
        own = self.losses[check_choice(loss, term("metric"), self.losses)]
        return dataclasses.replace(self, losses={loss: own}, lead=None)

    @property
    def loss(self) -> str:
        """The name of the leading loss."""
        return self.lead or next(iter(self.losses))

    @property
    def features(self) -> tuple[Any, ...]:
        """The name of each key."""
        return tuple(self.keys["name"].tolist())

    @property
    def baseline(self) -> float:
        """The loss or score on the intact rows."""
        return self.losses[self.loss].baseline

    @property
    def importances(self) -> np.ndarray:
        """Each key's value in each of the `draws`. It can be negative."""
        return self.losses[self.loss].importances

    @property
    def per_class(self) -> np.ndarray | None:
        """The parts of `importances` due to each true class, on a last axis; they add up to the total."""
        return self.losses[self.loss].per_class

    def by_row(self) -> pd.DataFrame:
        """Return each row's contribution to each feature. A column adds up to the importance."""
        if (parts := self.losses[self.loss].by_row) is None:
            raise ValueError(
                f"This result keeps no contributions of rows to {self.loss!r}. They need a loss that is a "
                "mean "
                "over rows, and at most 4 million rows times features."
            )
        return pd.DataFrame(
            parts.T.astype(float), self.row_labels, pd.Index(self.keys["name"], tupleize_cols=False)
        )

    @property
    def null_importances(self) -> np.ndarray | None:
        """Each key's value in each refit on shuffled data."""
        return self.losses[self.loss].null

    @property
    def p_values(self) -> np.ndarray | None:
        """The p-values from those refits."""
        return self.losses[self.loss].permuted_p_values()

    @property
    def names(self) -> dict[int, list[Any]]:
        """By nfac: the names of the features of a `cpfa` result."""
        once = self.keys.drop_duplicates(["nfac", "feature"])
        return {nfac: own.tolist() for nfac, own in once.groupby("nfac", sort=False)["name"]}

    @property
    def values(self) -> dict[int, np.ndarray]:
        """By nfac: the draws with R's sign, by replication and feature, then any measure and method."""
        falls = np.array([each.importances * (1 if each.is_score else -1) for each in self.losses.values()])
        by_nfac = {
            nfac: falls[:, self.keys["nfac"] == nfac].reshape(len(falls), len(names), -1, falls.shape[-1])
            for nfac, names in self.names.items()
        }
        by_method = slice(None) if "method" in self.keys else 0
        return {
            nfac: each.transpose(3, 1, 0, 2)[:, :, by_method, by_method] for nfac, each in by_nfac.items()
        }

    @property
    def kept(self) -> dict[int, np.ndarray]:
        """By nfac: whether ``safealign`` kept each replication and feature."""
        return {
            nfac: ~np.isnan(each).all(axis=tuple(range(2, each.ndim))) for nfac, each in self.values.items()
        }

    def to_frame(self, *, by_class: bool = False, ratio: bool = False) -> pd.DataFrame:
        """Return the keys, their mean ``importance``, and its ``sd`` over the draws (no standard error).

        For `pficpfa` there are also R's columns. ``mean`` and ``median`` keep R's sign, by which a useful
        feature is negative for err, fpr, fnr, fdr and fom. ``n`` counts the replications kept, and ``nvalid``
        those where the measure is defined. With `by_class` there is a row for each key and true class.
        With `ratio` a column holds the loss without the feature over that with it; a score's loss is what it
        lacks of 1, or for a name that starts with ``neg_`` its negative.
        """
        if check_flag(by_class, "by_class"):
            return self._by_class()
        columns = {name: self._columns(each) for name, each in self.losses.items()}
        for name, own in columns.items() if check_flag(ratio, "ratio") else []:
            own["ratio"] = 1 + own["importance"] / self._intact_loss(name)
        table = self._beside_keys(columns)
        if "metric" in table:
            front: list[str] = [name for name in ("nfac", "feature", "method") if name in table]
            front += ["metric", "mean", "median", "sd", "n", "nvalid", "name", "importance"]
            rows = np.lexsort((table["feature"], table["nfac"])) if "feature" in table else slice(None)
            table = {name: table[name][rows] for name in [*front, *table]}
        return pd.DataFrame(table, copy=False)

    def _intact_loss(self, name: str) -> float:
        """Return the baseline as a loss that is 0 for a perfect model."""
        own = self.losses[name]
        loss = (
            own.baseline
            if not own.is_score
            else -own.baseline
            if name.startswith("neg_")
            else 1 - own.baseline
        )
        if not loss > 0:
            raise ValueError(
                f"A ratio needs a positive loss on the intact rows; that of {name!r} is {loss:g}."
            )
        return loss

    def _columns(self, own: LossRise) -> dict[str, Any]:
        summary = own.summary()
        columns: dict[str, Any] = {"importance": summary["mean"]}
        if self.draws:
            columns["sd"] = summary["sd"]
        if self.draws == "replications":
            columns["n"] = np.sum(~np.isnan(self.importances), axis=1)
        if self.lead:
            sign = 1 if own.is_score else -1
            columns |= {
                "mean": sign * summary["mean"],
                "median": sign * summary["median"],
                "nvalid": summary["nvalid"],
            }
        if own.null is not None and own.null.size:
            columns |= {"null_mean": own.null.mean(axis=1), "p_value": own.permuted_p_values()}
        return columns

    def _by_class(self) -> pd.DataFrame:
        parts = {name: each.per_class for name, each in self.losses.items() if each.per_class is not None}
        if not parts:
            raise ValueError("Importance by class needs a classifier and a loss that is a mean over rows.")
        classes = np.tile(np.asarray(self.classes), len(self.keys))
        summaries = {name: describe(each.swapaxes(0, 1)) for name, each in parts.items()}
        tables = {
            name: {"class": classes, "importance": each["mean"], "sd": each["sd"]}
            for name, each in summaries.items()
        }
        return pd.DataFrame(self._beside_keys(tables))

    def test(
        self, metric: str | None = None, *, level: float = 0.95, correction: str | None = "holm"
    ) -> pd.DataFrame:
        """Test, one-sided, that each importance is more than chance gives.

        After a marginal shuffle a small p-value says that the model relies on the feature. After a
        conditional one it says that the feature tells something which the others do not.

        Parameters
        ----------
        metric : str, optional
            One of `losses`. By default accuracy for a `cpfa` result, and otherwise all that were asked for.
        level : float, default=0.95
            Coverage of the two-sided intervals, which are not adjusted for multiple testing.
        correction : str or None, default="holm"
            A method of statsmodels' ``multipletests``, such as "bonferroni", "fdr_bh" or "fdr_by".
            The family is all keys of one loss.

        Returns
        -------
        DataFrame
            The keys, importance, se, lower, upper, t, df, p_value (1 if nothing varies) and p_adjusted; NaN
            where the method has no such figure.
        """
        if self.untestable:
            raise ValueError(self.untestable)
        chosen = self[metric or self.loss] if metric or self.lead else self
        tables = {
            name: verdicts(
                each.summary()["mean"],
                each.se,
                each.df,
                each.permuted_p_values(),
                level,
                correction,
                each.skew,
            )
            for name, each in chosen.losses.items()
            if each.df is not None or each.null is not None or each.p_values is not None
        }
        return pd.DataFrame(chosen._beside_keys(tables))

    def plot(
        self,
        metric: str | None = None,
        *,
        by_class: bool = False,
        max_features: int = 30,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw the largest importances as bars, with their sd over the draws, or stacked `by_class`.

        Methods stand side by side, and each nfac has a panel. Refits on shuffled data show as the
        importance that noise reaches. Levels of a mode show their direction and their intervals.
        """
        from pyimp.plots.importance import importance_figure
        from pyimp.plots.levels import level_figure

        chosen = self[metric or self.loss]
        own, table = chosen.losses[chosen.loss], chosen.to_frame()
        if "higher_in" in table and not by_class:
            return level_figure(chosen.test(), own.quantity, check_count(max_features, "max_features"), ax)
        if own.null is not None and own.null.size:
            table["null_bound"] = np.quantile(own.null, 0.95, axis=1, method="higher")
        parts = None
        if check_flag(by_class, "by_class"):
            means = chosen._by_class()["importance"].to_numpy().reshape(len(table), -1)
            parts = pd.DataFrame(means, columns=pd.Index(self.classes, name="true class"))
        return importance_figure(table, parts, own.quantity, check_count(max_features, "max_features"), ax)

    def _beside_keys(self, tables: dict[str, Any]) -> dict[str, Any]:
        """Return the columns that set the figures of each loss, one below the other, beside their keys."""
        first = next(iter(tables.values()))
        figures = {column: np.concatenate([each[column] for each in tables.values()]) for column in first}
        size = len(first["importance"])
        if len(self.losses) > 1:
            figures = {"metric" if self.lead else "loss": pd.Index(list(tables)).repeat(size)} | figures
        rows = np.tile(np.arange(len(self.keys)).repeat(size // len(self.keys)), len(tables))
        keys = [(name, column.array.take(rows)) for name, column in self.keys.items()]
        # Whatever follows the name describes the key, and comes after the figures.
        cut = self.keys.columns.get_loc("name") + 1
        return dict(keys[:cut]) | figures | dict(keys[cut:])

    def _report(self) -> tuple[str, pd.DataFrame]:
        own, table = self.losses[self.loss], self[self.loss].to_frame()
        lines = [self.title]
        if not np.isnan(own.baseline):
            lines.append(f"{own.quantity}, from {own.baseline:.4g} on the intact rows")
        if len(self.losses) > 1 and not self.lead:
            lines.append(f"Also measured: {', '.join(list(self.losses)[1:])}")
        if self.prior_source:
            lines.append(f"Class priors are from {self.prior_source}.")
        table = table.drop(columns=["mean", "median", "nvalid"], errors="ignore")
        if "flag" in table and not table["flag"].any():
            table = table.drop(columns="flag")
        if "feature" not in table:
            table = table.sort_values("importance", ascending=False, kind="stable")
        elif "method" in table:
            methods = table["method"].unique()
            wide = pd.DataFrame(table["importance"].to_numpy().reshape(-1, len(methods)), columns=methods)
            table = table[:: len(methods)].drop(columns=["feature", "method", "importance", "sd"])
            table = pd.concat([table.reset_index(drop=True), wide.round(3) + 0.0], axis=1)
        return "\n".join([*lines, *self.notes]), table


def named(names: Any, **more: Any) -> pd.DataFrame:
    """Return the keys of features with these names, which keep their type."""
    return pd.DataFrame({"name": pd.Index(list(names), tupleize_cols=False), **more}, copy=False)
