"""Figures of performance, diagnostics and samples over replications."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pyimp.plots.figure import colours, drawing, legend_beside, literal, literals, one_panel, panels

_UNBOUNDED = ("log_loss", "rmse", "mae", "r2")
_MOST_NAMED = 10
_GUIDE: dict[str, Any] = {"color": "0.4", "linestyle": "--", "linewidth": 1}


def _flagged(name: str, flags: list[str]) -> str:
    words = sorted({word for flag in flags if flag for word in flag.split(", ")})
    return f"{name} ({', '.join(words)})" if words else name


@drawing
def measure_boxes(measures: pd.DataFrame, majority: pd.Series, flags: dict[int, list[str]]) -> Figure:
    """Draw a panel for each measure in `majority`, with a box over replications for each method and nfac.

    `majority` holds what a constant answer scores, and is named after it.
    """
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
        labels = [_flagged(f"nfac = {nfac}", flags[nfac]) for nfac in counts]
        if not np.isnan(level):
            handles.append(ax.axhline(level, **_GUIDE))
            labels.append(str(majority.name))
        ax.set_xticks(range(len(methods)), literals(methods, 11))
        ax.set(ylabel=f"test {metric}", ylim=None if metric in _UNBOUNDED else (-0.02, 1.02))
        legend_beside(ax, handles, labels)
    return figure


@drawing
def diagnostic_lines(table: pd.DataFrame, lead: str, degenerate: float, stable: float) -> Figure:
    """Draw each diagnostic against nfac, with a dashed line where one has a customary limit."""
    table = table.set_index("nfac")
    contents = {
        f"best test {lead}": (table.iloc[:, :1], None),
        "R² of the array": (table.filter(regex="^r2"), None),
        "GCV": (table[["gcv"]], None),
        "core consistency (cut at 0)": (table[["core_consistency"]].clip(lower=0), None),
        "split-half congruence": (table[["split_half"]], stable),
        "triple cosine": (table[["triple_cosine"]], degenerate),
    }
    figure, axes = panels(2, 3, 3.5, 2.8)
    for ax, (title, (columns, limit)) in zip(axes.flat, contents.items(), strict=True):
        ax.plot(columns, marker="o")
        ax.set(
            title=title, xlabel="nfac", xticks=table.index, xlim=(table.index[0] - 0.3, table.index[-1] + 0.3)
        )
        if limit is not None:
            ax.axhline(limit, **_GUIDE)
    # Differences of a point or two are noise, and should look it.
    axes[0, 0].set_ylim(0, 1 if "acc" in table else 1.1 * table.iloc[:, 0].max() or 1)
    axes[1, 1].set_ylim(0, 1.05)
    return figure


@drawing
def roc_curves(table: pd.DataFrame) -> Figure:
    """Draw a curve for each class, with its area in the legend."""
    figure, ax = one_panel(None, 6.6, 4.2)
    curves, lines = list(table.groupby("class", sort=False)), []
    for (_, rows), colour in zip(curves, colours(len(curves)), strict=True):
        lines += ax.plot(rows["fpr"], rows["tpr"], color=colour)
    ax.plot([0, 1], [0, 1], **_GUIDE)
    ax.set(xlabel="false positive rate", ylabel="true positive rate", aspect="equal")
    legend_beside(
        ax, lines, [f"{label} ({rows['auc'].iloc[0]:.2f})" for label, rows in curves], "class (AUC)"
    )
    return figure


@drawing
def confusion_map(counts: pd.DataFrame) -> Figure:
    """Draw the counts, shaded by their share of the true class."""
    size, values = len(counts), counts.to_numpy()
    figure, ax = one_panel(None, 4 + 0.5 * size, 2.8 + 0.5 * size)
    shares = values / np.maximum(values.sum(axis=1, keepdims=True), 1)
    figure.colorbar(ax.imshow(shares, cmap="Blues", vmin=0, vmax=1), ax=ax, label="share of the true class")
    for (row, column), count in np.ndenumerate(values):
        colour = "white" if shares[row, column] > 0.6 else "black"
        ax.text(column, row, str(count), ha="center", va="center", color=colour)
    ax.set_xticks(range(size), literals(counts.columns, 16), rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(size), literals(counts.index, 16))
    ax.set(xlabel="predicted", ylabel="true class")
    return figure


@drawing
def predicted_against_observed(observed: np.ndarray, predicted: np.ndarray) -> Figure:
    """Draw a point for each test prediction, and the line on which a perfect one lies."""
    figure, ax = one_panel(None, 4.6, 4.4)
    ax.scatter(observed, predicted, s=14, alpha=0.6, linewidths=0)
    ends = [min(observed.min(), predicted.min()), max(observed.max(), predicted.max())]
    ax.plot(ends, ends, **_GUIDE)
    ax.set(xlabel="observed", ylabel="predicted while held out", aspect="equal")
    return figure


@drawing
def score_panels(table: pd.DataFrame, *, by_class: bool) -> Figure:
    """Draw a panel for each component: its scores in a box for each class, or against the response."""
    components = list(table.dropna(subset="score").groupby("component"))
    codes, labels = pd.factorize(table["truth"], sort=True)
    columns = min(len(components), 3)
    width = max(3.4, 0.8 * len(labels)) if by_class else 3.4
    figure, axes = panels(-(-len(components) // columns), columns, width, 3.3)
    for ax, (component, rows) in zip(axes.flat, components, strict=False):
        if by_class:
            own = codes[rows.index]
            boxes = [rows["score"][own == code] for code in range(len(labels))]
            ax.boxplot(
                boxes, positions=range(len(labels)), showfliers=False, widths=0.6, medianprops={"color": "k"}
            )
            spread = (np.arange(len(rows)) * 0.618 % 1 - 0.5) * 0.4
            ax.scatter(
                own + spread, rows["score"], c=colours(len(labels))[own], s=10, alpha=0.6, linewidths=0
            )
            ax.set_xticks(range(len(labels)), literals(labels, 11))
        else:
            ax.scatter(rows["truth"], rows["score"], s=10, alpha=0.6, linewidths=0)
            ax.set(xlabel="observed")
        name = _flagged(f"component {component}", rows["flag"].tolist())
        ax.set(ylabel="score (sd)", title=f"{name}\nhighest in {literal(rows['high'].iloc[0], 20)}")
    for ax in axes.flat[len(components) :]:
        ax.set_visible(False)
    return figure


@drawing
def influence(table: pd.DataFrame) -> Figure:
    """Draw residuals against leverage, naming the worst outliers."""
    figure, ax = one_panel(None, 6, 4.2)
    ax.scatter(table["leverage"], table["residual_ratio"], c=np.where(table["outlier"], "C3", "C0"), s=16)
    marked = table[table["outlier"]]
    excess = np.fmax(marked["residual_ratio"], marked["leverage"] / table["leverage"].median())
    worst = marked.loc[excess.nlargest(_MOST_NAMED).index]
    for name, *point in zip(literals(worst["name"]), worst["leverage"], worst["residual_ratio"], strict=True):
        ax.annotate(name, (point[0], point[1]), xytext=(4, 3), textcoords="offset points")
    ax.margins(0.1)
    ax.set(xlabel="leverage", ylabel="residual over the median sample's")
    return figure
