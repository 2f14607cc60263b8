"""Bar charts of importance."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pyimp.plots.figure import colours, drawing, legend_beside, literal, literals, one_panel, panels


@drawing
def importance_figure(
    table: pd.DataFrame, parts: pd.DataFrame | None, quantity: str, most: int, ax: Axes | None
) -> Figure:
    """Draw the `most` important names of an importance frame: a panel for each nfac, a bar for each method.

    With `parts`, a column for each class, the bars are stacked instead.
    """
    tables = dict(list(table.groupby("nfac", sort=False))) if "nfac" in table else {None: table}
    if ax is not None and len(tables) > 1:
        raise ValueError(f"ax is one panel, but nfac {list(tables)} need one each. Leave it out.")
    count = table["method"].nunique() if "method" in table else 1
    heights = [1.6 + min(most, len(each) // count) * (0.22 + 0.12 * count) for each in tables.values()]
    if len(tables) == 1:
        figure, *axes = one_panel(ax, 7, heights[0])
    else:
        figure, grid = panels(
            len(tables), 1, 7.5, sum(heights) / len(heights), height_ratios=heights, sharex=True
        )
        axes = list(grid[:, 0])
    for own, (nfac, each) in zip(axes, tables.items(), strict=True):
        rows = each.index.to_numpy().reshape(-1, count)
        top = np.argsort(
            -each["importance"].fillna(-np.inf).to_numpy().reshape(-1, count).max(axis=1), kind="stable"
        )
        shown = rows[np.sort(top[:most]) if "feature" in table else top[:most]]
        cut = f" (top {len(shown)} of {len(rows)})" if len(shown) < len(rows) else ""
        _name_rows(own, table.loc[shown[:, 0]])
        own.set_xlabel(quantity.replace("$", r"\$") + cut if cut or own is axes[-1] else "")
        if nfac is not None:
            own.set_title(f"nfac = {nfac}")
        if parts is None:
            _side_by_side(own, [table.loc[column] for column in shown.T])
        else:
            _stacked(own, parts.loc[shown[:, 0]])
        if "null_bound" in table:
            _against_noise(own, table.loc[shown[:, 0]])
    return figure


def _name_rows(ax: Axes, table: pd.DataFrame) -> None:
    flags = table["flag"] if "flag" in table else [""] * len(table)
    names = [
        f"{name} ({flag})" if flag else name
        for name, flag in zip(literals(table["name"]), flags, strict=True)
    ]
    ax.set_yticks(np.arange(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.axvline(0, color="0.2", linewidth=0.8)
    ax.spines[["top", "right"]].set_visible(False)


def _side_by_side(ax: Axes, series: list[pd.DataFrame]) -> None:
    bars = [
        ax.barh(
            np.arange(len(table)) + 0.8 * ((place + 0.5) / len(series) - 0.5),
            table["importance"],
            height=0.8 / len(series),
            xerr=table["sd"].fillna(0) if "sd" in table else None,
            color=colour,
            error_kw={"ecolor": "0.25", "elinewidth": 1},
        )
        for place, (table, colour) in enumerate(zip(series, colours(len(series)), strict=True))
    ]
    if len(series) > 1:
        legend_beside(ax, bars, [table["method"].iloc[0] for table in series])


def _stacked(ax: Axes, values: pd.DataFrame) -> None:
    """Draw each row as one bar of its columns, negative parts stacking left of zero."""
    parts = values.to_numpy()
    ends = np.where(parts >= 0, parts.clip(min=0).cumsum(axis=1), parts.clip(max=0).cumsum(axis=1))
    bars = [
        ax.barh(np.arange(len(values)), part, left=end - part, color=colour)
        for part, end, colour in zip(parts.T, ends.T, colours(parts.shape[1]), strict=True)
    ]
    ax.use_sticky_edges = False
    legend_beside(ax, bars, values.columns, values.columns.name)


def _against_noise(ax: Axes, table: pd.DataFrame) -> None:
    rows, ends = np.arange(len(table)), table[["importance", "null_bound"]].max(axis=1)
    bound = ax.vlines(table["null_bound"], rows - 0.4, rows + 0.4, color="0.1", linewidth=2)
    for row, end, p in zip(rows, ends, table["p_value"], strict=True):
        ax.annotate(f"p = {p:.2g}", (end, row), (5, 0), textcoords="offset points", va="center", size=9)
    ax.set_xlim(0, 1.2 * ends.max() or 1)
    label = "95th percentile by chance"
    ax.legend([bound], [label], loc="lower right", bbox_to_anchor=(1, 1), frameon=False)


@drawing
def comparison_figure(table: pd.DataFrame, most: int) -> Figure:
    """Draw the `most` first names in a panel for each result, with bars from `lower` to `upper`."""
    row, names = pd.factorize(table["name"])
    results = list(table.assign(row=row)[row < most].groupby("result", sort=False))
    figure, axes = panels(1, len(results), 3.4, 1.6 + 0.3 * min(most, len(names)), sharey=True)
    for ax, colour, (result, own) in zip(axes[0], colours(len(results)), results, strict=True):
        _name_rows(ax, pd.DataFrame({"name": names[:most]}))
        ax.barh(own["row"], own["importance"], color=colour)
        ax.hlines(own["row"], own["lower"], own["upper"], color="0.25", linewidth=1)
        ax.set(title=literal(result), xlabel=literal(own["quantity"].iloc[0]))
    return figure
