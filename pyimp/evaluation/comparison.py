"""Several importance results side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from pyimp._input.options import check_choice, check_count
from pyimp._runtime.display import Report
from pyimp.evaluation.result import Importance

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIGURES = ["importance", "rank", "lower", "upper", "p_adjusted"]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Report):
    """What `compare_importance` returns.

    Attributes
    ----------
    table : DataFrame
        `result`, `quantity`, `name`, `importance`, its `rank` from 1 within the result, and the `lower`,
        `upper` and `p_adjusted` of its test, if it has one. Names come in the order of their mean rank.
    """

    table: pd.DataFrame

    def to_frame(self, value: str | None = None) -> pd.DataFrame:
        """Return `table` or, given one of its columns such as "rank", that with a column for each result."""
        if value is None:
            return self.table.copy()
        (row, names), (column, results) = (pd.factorize(self.table[key]) for key in ("name", "result"))
        cells = self.table[check_choice(value, "value", _FIGURES)].set_axis([row, column]).unstack()
        return (
            cells.set_axis(names.rename("name")).set_axis(results, axis=1).reset_index(allow_duplicates=True)
        )

    def plot(self, *, max_features: int = 30) -> "Figure":
        """Draw a panel of bars and intervals for each result, since their units may differ."""
        from pyimp.plots.importance import comparison_figure

        return comparison_figure(self.table, check_count(max_features, "max_features"))

    def _report(self) -> tuple[str, pd.DataFrame]:
        units = self.table.drop_duplicates("result")
        lines = [
            f"{result}: {quantity}"
            for result, quantity in zip(units["result"], units["quantity"], strict=True)
        ]
        return "\n".join(lines), self.to_frame("importance")


def compare_importance(
    results: Mapping[Any, Importance], *, level: float = 0.95, correction: str | None = "holm"
) -> Comparison:
    """Set several results side by side, matching their features by name.

    Parameters
    ----------
    results : mapping of labels to Importance
        Each gives its leading loss. One with several methods or nfac gives a column for each.
    level, correction
        As in `Importance.test`.

    Examples
    --------
    >>> import numpy as np, pyimp
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> models = {"first": lambda X: X[:, 0], "second": lambda X: X[:, 1]}
    >>> results = {name: pyimp.permutation_importance(f, X, X.sum(axis=1)) for name, f in models.items()}
    >>> compare_importance(results).to_frame("rank")
      name  first  second
    0   x0      1       2
    1   x1      2       1
    """
    if (
        not isinstance(results, Mapping)
        or not results
        or not all(isinstance(each, Importance) for each in results.values())
    ):
        raise ValueError(
            f'results must map labels to importance results, as in {{"forest": result}}; got {results!r:.80}.'
        )
    tables = []
    for label, result in results.items():
        own = result[result.loss]
        table = own.to_frame() if own.untestable else own.test(level=level, correction=correction)
        parts = [key for key in ("nfac", "method") if key in table and table[key].nunique() > 1]
        for _, part in table.groupby(parts, sort=False) if parts else [(None, table)]:
            title = ", ".join([str(label), *(f"{key} {part[key].iloc[0]}" for key in parts)])
            rank = part["importance"].rank(ascending=False, method="min", na_option="bottom").astype(int)
            flagged = [
                f"{name} ({flag})" if flag else name
                for name, flag in zip(part["name"], part.get("flag", [""] * len(part)), strict=True)
            ]
            tables.append(
                part.assign(result=title, quantity=own.losses[own.loss].quantity, rank=rank, name=flagged)
            )
    table = pd.concat(tables, ignore_index=True).reindex(columns=["result", "quantity", "name", *_FIGURES])
    mean_rank = table["rank"].groupby(pd.factorize(table["name"])[0]).transform("mean")
    order = pd.DataFrame({"result": pd.factorize(table["result"])[0], "rank": mean_rank}).sort_values(
        ["result", "rank"], kind="stable"
    )
    return Comparison(table.loc[order.index].reset_index(drop=True))
