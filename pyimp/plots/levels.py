"""Figures over the levels of a mode, in which the levels that matter most are always named."""

from collections.abc import Iterable
from datetime import date
from numbers import Real
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Patch

from pyimp.plots.figure import colours, drawing, legend_beside, literal, literals, one_panel, panels

MOST_ROWS, MOST_COLUMNS = 40, 16  # Labels that fit down a panel, and across one.


def in_line(labels: Iterable[Any], width: int = 48) -> list[str]:
    """Return labels as `literals` does, but each on one line, so that rows of them never collide."""
    texts = [f"{each:.10g}" if isinstance(each, float) else each for each in labels]
    return [each.replace("\n", " ") for each in literals(texts, width // 2)]


def room_for(labels: Iterable[Any]) -> float:
    """Return the inches that the longest of these labels takes."""
    return 0.08 * max(map(len, in_line(labels)))


def scale_of(levels: pd.Index) -> np.ndarray | None:
    """Return the levels as numbers, if they are numbers that rise or fall throughout."""
    is_sorted = all(isinstance(each, Real) for each in levels) and (
        levels.is_monotonic_increasing or levels.is_monotonic_decreasing
    )
    return levels.to_numpy(dtype=float) if is_sorted else None


def is_ordered(table: pd.DataFrame) -> bool:
    """Say whether the order of the rows means something, as it does for dates and measured numbers.

    Text and whole numbers may be mere names, so they count only if neighbouring rows hold like values.
    """
    scale = scale_of(table.index)
    if all(isinstance(each, date) for each in table.index) or (scale is not None and (scale % 1).any()):
        return True
    centred = (table - table.mean()).fillna(0).to_numpy()
    return bool((centred[1:] * centred[:-1]).sum() > 0.6 * (centred**2).sum())


def _sizes(table: pd.DataFrame, each_column: bool) -> np.ndarray:
    sizes = table.abs().fillna(0)
    return (sizes / sizes.max().replace(0, 1) if each_column else sizes).to_numpy()


def strongest(table: pd.DataFrame, most: int = MOST_ROWS, *, each_column: bool = True) -> pd.DataFrame:
    """Return the `most` strongest of many unordered rows, sorted by their strongest column and its value."""
    if len(table) <= most or is_ordered(table):
        return table
    sizes = _sizes(table, each_column)
    top = np.argsort(-sizes.max(axis=1), kind="stable")[:most]
    columns = sizes[top].argmax(axis=1)
    return table.iloc[top[np.lexsort((-table.to_numpy()[top, columns], columns * each_column))]]


def name_levels(ax: Axes, table: pd.DataFrame, *, across: bool = False) -> None:
    """Label the rows, or the columns. Where not all fit, the peaks go first and the rest fill the gaps."""
    table, most = (table.T, MOST_COLUMNS) if across else (table, MOST_ROWS)
    step, places = -(-len(table) // most), list[int]()
    sizes = _sizes(table, each_column=False)
    peaks = sizes.argmax(axis=0)[np.argsort(-sizes.max(axis=0), kind="stable")][:8]
    for place in [*peaks, *range(0, len(table), step)]:
        if all(abs(place - other) >= step for other in places):
            places.append(place)
    places.sort()
    names = in_line(table.index[places], 32 if across else 48)
    if across:
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(places, names, **slant if len(names) * max(map(len, names)) > 24 else {})
    else:
        ax.set_yticks(places, names)


def shade(ax: Axes, table: pd.DataFrame, limit: float) -> AxesImage:
    """Draw a table as colours on a scale symmetric about 0, grey where it has no value, and name its rows."""
    colour_map = mpl.colormaps["RdBu_r"].with_extremes(bad="0.75")
    image = ax.imshow(
        table.to_numpy(), cmap=colour_map, vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest"
    )
    name_levels(ax, table)
    return image


@drawing
def effect_maps(maps: dict[Any, pd.DataFrame], quantity: str) -> Figure:
    """Draw tables with the same rows and columns side by side, on one scale."""
    first = next(iter(maps.values()))
    rows = strongest(pd.concat(maps, axis=1), 25, each_column=False).index
    columns = strongest(
        pd.concat([each.loc[rows].T for each in maps.values()], axis=1), MOST_COLUMNS, each_column=False
    ).index
    limit = max(np.nan_to_num(each.abs().max(axis=None)) for each in maps.values()) or 1
    across, down = min(len(maps), 3), -(-len(maps) // 3)
    width = (1.4 + room_for(rows)) / across + max(0.24 * min(len(columns), MOST_COLUMNS), 2.6 / across + 0.8)
    figure, axes = panels(down, across, width, 1.8 + 0.22 * min(len(rows), MOST_ROWS), sharey=True)
    for ax, (title, table) in zip(axes.flat, maps.items(), strict=False):
        image = shade(ax, table.loc[rows, columns], limit)
        name_levels(ax, table.loc[rows, columns], across=True)
        ax.set(title=literal(title), xlabel=_cut(first.columns, len(columns)))
    for ax in axes[:, 0]:
        ax.set_ylabel(_cut(first.index, len(rows)))
    for ax in axes.flat[len(maps) :]:
        ax.remove()
    figure.colorbar(image, ax=figure.axes, label=quantity, shrink=min(1, 1.4 / down))
    return figure


def _cut(levels: pd.Index, shown: int) -> str:
    return literal(levels.name) + (f" (top {shown} of {len(levels)})" if shown < len(levels) else "")


@drawing
def level_figure(tests: pd.DataFrame, quantity: str, most: int, ax: Axes | None) -> Figure:
    """Draw the tests of levels, coloured by direction: along the mode if it is ordered, else the top ones."""
    sides = sorted(tests["higher_in"].dropna().unique().tolist())
    palette = dict(zip(sides, colours(len(sides)), strict=True))
    tests = tests.assign(
        colour=[
            (*palette.get(side, (0.5,) * 3)[:3], 1 if p < 0.05 else 0.35)
            for side, p in zip(tests["higher_in"], tests["p_adjusted"], strict=True)
        ]
    )
    profile = tests.set_index("name")[["importance"]]
    if len(tests) > most and is_ordered(profile):
        figure, ax = one_panel(ax, 8, 3.6)
        places = np.arange(len(tests))
        ax.bar(places, tests["importance"], width=1, color=tests["colour"])
        ax.vlines(places, tests["lower"], tests["upper"], color="0.25", linewidth=min(0.8, 50 / len(tests)))
        name_levels(ax, profile.T, across=True)
        ax.axhline(0, color="0.2", linewidth=0.8)
        ax.set_ylabel(f"{quantity},\nwith 95% interval")
    else:
        top = tests.nlargest(most, "importance")
        names, places = in_line(top["name"]), np.arange(len(top))
        figure, ax = one_panel(ax, 6.5 + room_for(top["name"]), max(1.1 + 0.24 * len(top), 2.4))
        ax.barh(places, top["importance"], color=top["colour"])
        ax.hlines(places, top["lower"], top["upper"], color="0.25", linewidth=1)
        ax.set_yticks(places, names)
        ax.axvline(0, color="0.2", linewidth=0.8)
        cut = f" (top {len(top)} of {len(tests)})" if len(top) < len(tests) else ""
        ax.set(xlabel=f"{quantity}, with 95% interval{cut}", ylim=(len(top) - 0.4, -0.6))
    if (tests["higher_in"].isna() & (tests["importance"] > 0)).any():
        palette["depends on the cell"] = np.full(3, 0.5)
    handles = [Patch(color=colour) for colour in palette.values()] + [Patch(color="0.8")]
    legend_beside(ax, handles, [*palette, "pale: not significant (Holm, 5%)"], "higher in")
    ax.spines[["top", "right"]].set_visible(False)
    return figure
