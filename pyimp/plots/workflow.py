"""Figures of performance, diagnostics and importance over replications."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pyimp.plots.figure import colours, drawing, legend_beside, literals, panels


@drawing
def measure_boxes(measures: pd.DataFrame, majority: pd.Series) -> Figure:
    """Draw a panel for each measure in `majority`, with a box over replications for each method and nfac."""
    methods, counts = measures["method"].unique().tolist(), measures["nfac"].unique().tolist()
    width = 3.4 + len(methods) * max(0.35 * len(counts), 0.8)
    figure, axes = panels(len(majority), 1, width, 3.6)
    for ax, (metric, level) in zip(axes[:, 0], majority.items(), strict=True):
        handles = []
        for place, (nfac, colour) in enumerate(zip(counts, colours(len(counts)), strict=True)):
            rows = measures[measures["nfac"] == nfac]
            boxes = ax.boxplot(
                [rows.loc[rows["method"] == method, metric].dropna() for method in methods],
                positions=np.arange(len(methods)) + 0.8 * ((place + 0.5) / len(counts) - 0.5),
                widths=0.65 / max(len(counts), 1.5),
                patch_artist=True,
                boxprops={"facecolor": colour},
                medianprops={"color": "black"},
            )
            handles.append(boxes["boxes"][0])
        labels = [f"nfac = {nfac}" for nfac in counts]
        if not np.isnan(level):
            handles.append(ax.axhline(level, color="0.4", linestyle="--", linewidth=1))
            labels.append("majority class")
        ax.set_xticks(range(len(methods)), literals(methods, 11))
        ax.set(ylabel=f"test {metric}", ylim=(-0.02, 1.02))
        legend_beside(ax, handles, labels)
    return figure


@drawing
def diagnostic_lines(table: pd.DataFrame, degenerate: float) -> Figure:
    """Draw each diagnostic against nfac, with a dashed line where one has a customary limit."""
    table = table.set_index("nfac")
    contents = {
        "best test accuracy": (table[["acc"]], None),
        "R²": (table[["r2"]], None),
        "GCV": (table[["gcv"]], None),
        "core consistency (cut at 0)": (table[["core_consistency"]].clip(lower=0), None),
        "least congruence": (table.filter(regex="^congruence "), 0.9),
        "triple cosine": (table[["triple_cosine"]], degenerate),
    }
    figure, axes = panels(2, 3, 3.5, 2.8)
    for ax, (title, (columns, limit)) in zip(axes.flat, contents.items(), strict=True):
        lines = ax.plot(columns, marker="o")
        ax.set(
            title=title, xlabel="nfac", xticks=table.index, xlim=(table.index[0] - 0.3, table.index[-1] + 0.3)
        )
        if limit is not None:
            ax.axhline(limit, color="0.4", linestyle="--", linewidth=1)
        if columns.shape[1] > 1:
            legend_beside(ax, lines, columns.columns.str.removeprefix("congruence "))
    axes[0, 0].set_ylim(0, 1)  # Differences of a point or two are noise, and should look it.
    return figure
