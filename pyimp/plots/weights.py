"""Heat maps and line plots of component weights."""

from numbers import Real
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pyimp.plots.figure import colours, drawing, legend_beside, literal, literals, panels

_MOST_ROWS, _MOST_COLUMNS = 60, 30  # Labels that fit down a heat map, and across a line plot.

Modes = dict[Any, pd.DataFrame]


def _ticks(levels: pd.Index, most: int = _MOST_ROWS) -> tuple[np.ndarray, list[str]]:
    places = np.arange(0, len(levels), -(-len(levels) // most))
    return places, literals(levels[places], 26)


@drawing
def weight_heatmaps(modes: Modes, *, numbers: bool) -> Figure:
    """Draw levels by components for each mode, on a scale symmetric about 0."""
    labels = [label for table in modes.values() for label in _ticks(table.index)[1]]
    rows = min(max(map(len, modes.values())), _MOST_ROWS)
    nfac = next(iter(modes.values())).shape[1]
    width = 1.7 + 0.62 * nfac + 0.08 * min(max(map(len, labels)), 26)
    figure, axes = panels(
        1, len(modes), width, 1.6 + rows * (0.36 if any("\n" in each for each in labels) else 0.26)
    )
    for ax, (mode, table) in zip(axes[0], modes.items(), strict=True):
        values = table.to_numpy()
        limit = np.abs(values).max() or 1
        image = ax.imshow(
            values,
            cmap=mpl.colormaps["RdBu_r"],
            vmin=-limit,
            vmax=limit,
            aspect="auto",
            interpolation="nearest",
        )
        ax.set(title=literal(mode), xlabel="component")
        ax.set_xticks(range(nfac), table.columns)
        ax.set_yticks(*_ticks(table.index))
        figure.colorbar(image, ax=ax)
        if numbers and len(table) <= _MOST_ROWS:
            for (row, column), value in np.ndenumerate(values):
                colour = "white" if abs(value) > 0.6 * limit else "black"
                ax.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour, fontsize=9)
    return figure


@drawing
def weight_lines(modes: Modes, low: Modes, high: Modes) -> Figure:
    """Draw each component as a line over each mode's levels, in a band from `low` to `high`."""
    figure, axes = panels(len(modes), 1, 8, 3.4)
    for ax, (mode, table) in zip(axes[:, 0], modes.items(), strict=True):
        is_scale = (
            all(isinstance(level, Real) for level in table.index) and table.index.is_monotonic_increasing
        )
        places = table.index.to_numpy(dtype=float) if is_scale else np.arange(len(table))
        lines = []
        for component, colour in zip(table, colours(table.shape[1]), strict=True):
            lines += ax.plot(
                places, table[component], color=colour, marker=".", markersize=7 if len(table) < 60 else 2
            )
            ax.fill_between(
                places, low[mode][component], high[mode][component], color=colour, alpha=0.2, lw=0
            )
        if not is_scale:
            ax.set_xticks(
                *_ticks(table.index, _MOST_COLUMNS), rotation=45, ha="right", rotation_mode="anchor"
            )
        ax.axhline(0, color="0.6", linewidth=0.8)
        ax.set(xlabel=literal(mode), ylabel="weight")
        legend_beside(ax, lines, table.columns, "component")
    return figure
