"""Heat maps, lines and sorted bars of component weights."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from pyimp.plots.figure import colours, drawing, legend_beside, literal, panels
from pyimp.plots.levels import (
    MOST_ROWS,
    in_line,
    is_ordered,
    name_levels,
    room_for,
    scale_of,
    shade,
    strongest,
)

KINDS = ("heatmap", "lines", "bars")
_MOST_ON_A_LINE = 12  # Beyond this many levels, a line needs an order that means something.
_MOST_BARS = 15

Modes = dict[Any, pd.DataFrame]


@drawing
def weights_figure(kind: str, modes: Modes, low: Modes, high: Modes, *, numbers: bool = True) -> Figure:
    """Draw each mode's levels by components as a "heatmap", or as "lines" or "bars" from `low` to `high`."""
    if kind == "heatmap":
        return _heatmaps(modes, numbers)
    as_bars = {
        mode: kind == "bars" or (len(table) > _MOST_ON_A_LINE and not is_ordered(table))
        for mode, table in modes.items()
    }
    nfac = next(iter(modes.values())).shape[1]
    columns, rows = min(nfac, 3), -(-nfac // 3)
    heights = [
        rows * (1.1 + 0.22 * min(len(table), _MOST_BARS)) if as_bars[mode] else 3.4
        for mode, table in modes.items()
    ]
    widths = [columns * (2.8 + room_for(table.index)) for mode, table in modes.items() if as_bars[mode]]
    figure, axes = panels(1, 1, max([8, *widths]), sum(heights))
    axes[0, 0].remove()
    parts = figure.subfigures(len(modes), 1, height_ratios=heights, squeeze=False)[:, 0]
    for part, (mode, table) in zip(parts, modes.items(), strict=True):
        if as_bars[mode]:
            _bars(part, (rows, columns), mode, table, low[mode], high[mode])
        else:
            _lines(part.subplots(), mode, table, low[mode], high[mode])
    return figure


def _heatmaps(modes: Modes, numbers: bool) -> Figure:
    shown = {mode: strongest(table) for mode, table in modes.items()}
    rows = min(max(map(len, shown.values())), MOST_ROWS)
    nfac = next(iter(modes.values())).shape[1]
    width = 1.7 + 0.62 * nfac + float(np.mean([room_for(table.index) for table in shown.values()]))
    figure, axes = panels(1, len(modes), width, 1.6 + 0.26 * rows)
    for ax, (mode, table) in zip(axes[0], shown.items(), strict=True):
        values = table.to_numpy()
        limit = np.abs(values).max() or 1
        share = min(max(2 * len(table), 6) / rows, 1)  # Of the height, so that a short mode is not stretched.
        if share < 1:
            ax.set(box_aspect=share * 0.26 * rows / (0.62 * nfac), anchor="N")
        figure.colorbar(shade(ax, table, limit), ax=ax, shrink=min(share, 0.6), anchor=(0, 1), panchor=False)
        cut = f"\ntop {len(table)} of {len(modes[mode])}" if len(table) < len(modes[mode]) else ""
        ax.set(title=literal(mode) + cut, xlabel="component")
        ax.set_xticks(range(nfac), table.columns)
        if numbers and len(table) <= MOST_ROWS:
            for (row, column), value in np.ndenumerate(values):
                colour = "white" if abs(value) > 0.6 * limit else "black"
                ax.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour, fontsize=9)
    return figure


def _lines(ax: Axes, mode: Any, table: pd.DataFrame, low: pd.DataFrame, high: pd.DataFrame) -> None:
    scale = scale_of(table.index)
    places, lines = np.arange(len(table)) if scale is None else scale, []
    for component, colour in zip(table, colours(table.shape[1]), strict=True):
        lines += ax.plot(
            places, table[component], color=colour, marker=".", markersize=7 if len(table) < 60 else 2
        )
        ax.fill_between(places, low[component], high[component], color=colour, alpha=0.2, lw=0)
    if scale is None:
        name_levels(ax, table.T, across=True)
    ax.axhline(0, color="0.6", linewidth=0.8)
    ax.set(xlabel=literal(mode), ylabel="weight")
    legend_beside(ax, lines, table.columns, "component")


def _bars(
    part: SubFigure,
    grid: tuple[int, int],
    mode: Any,
    table: pd.DataFrame,
    low: pd.DataFrame,
    high: pd.DataFrame,
) -> None:
    """Draw a panel for each component, with its largest weights sorted by value."""
    for place, (component, colour) in enumerate(zip(table, colours(table.shape[1]), strict=True)):
        ax, weights = part.add_subplot(*grid, place + 1), table[component].to_numpy()
        top = np.argsort(-np.abs(weights), kind="stable")[:_MOST_BARS]
        top, rows = top[np.argsort(weights[top], kind="stable")], np.arange(len(top))
        ax.barh(rows, weights[top], color=colour)
        ax.hlines(rows, low[component].iloc[top], high[component].iloc[top], color="0.2", linewidth=1)
        ax.set_yticks(rows, in_line(table.index[top]), fontsize=9)
        ax.axvline(0, color="0.2", linewidth=0.8)
        cut = f", top {len(top)} of {len(table)}" if len(top) < len(table) else ""
        ax.set(title=f"component {component}", xlabel=f"weight ({literal(mode)}{cut})")
