"""Bar charts of importance."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pyimp.plots.figure import colours, drawing, legend_beside, literals, one_panel


def bars_height(n_features: int, bars_each: int) -> float:
    """Return the inches that a bar chart needs."""
    return 1.6 + n_features * (0.22 + 0.12 * bars_each)


def _feature_axes(names: pd.Index, xlabel: str, ax: Axes | None, bars_each: int = 1) -> tuple[Figure, Axes]:
    figure, ax = one_panel(ax, 7, bars_height(len(names), bars_each))
    ax.set_yticks(np.arange(len(names)), literals(names))
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.set_xlabel(xlabel)
    ax.axvline(0, color="0.2", linewidth=0.8)
    ax.spines[["top", "right"]].set_visible(False)
    return figure, ax


@drawing
def importance_bars(
    values: pd.DataFrame, spread: pd.DataFrame | None = None, *, xlabel: str, ax: Axes | None = None
) -> Figure:
    """Draw each row of `values` as bars, top to bottom, one for each column, with `spread` as whiskers."""
    count = values.shape[1]
    figure, ax = _feature_axes(values.index, xlabel, ax, count)
    bars = [
        ax.barh(
            np.arange(len(values)) + 0.8 * ((column + 0.5) / count - 0.5),
            values.iloc[:, column],
            height=0.8 / count,
            xerr=None if spread is None else spread.iloc[:, column].fillna(0),
            color=colour,
            error_kw={"ecolor": "0.25", "elinewidth": 1},
        )
        for column, colour in enumerate(colours(count))
    ]
    if count > 1:
        legend_beside(ax, bars, values.columns, values.columns.name)
    return figure


@drawing
def stacked_bars(values: pd.DataFrame, *, xlabel: str, ax: Axes | None = None) -> Figure:
    """Draw each row of `values` as one bar of its columns, negative parts stacking left of zero."""
    figure, ax = _feature_axes(values.index, xlabel, ax)
    parts = values.to_numpy()
    ends = np.where(parts >= 0, parts.clip(min=0).cumsum(axis=1), parts.clip(max=0).cumsum(axis=1))
    bars = [
        ax.barh(np.arange(len(values)), part, left=end - part, color=colour)
        for part, end, colour in zip(parts.T, ends.T, colours(parts.shape[1]), strict=True)
    ]
    ax.use_sticky_edges = False
    legend_beside(ax, bars, values.columns, values.columns.name)
    return figure
