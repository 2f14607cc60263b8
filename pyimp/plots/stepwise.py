"""Figures of stepwise cluster trees: their importance, their nodes, and feature elimination."""

from collections import defaultdict

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from pyimp.plots.figure import drawing, legend_beside, literal, one_panel

_FILLS = {"cut": "#dbe9f6", "leaf": "#dff0d8", "merge": "#fde5cc", "continues": "#eeeeee"}
_MERGE_COLOUR = "#d9690a"
_MAX_OUTPUTS = 3
_MAX_INCHES = 120


@drawing
def elimination_curves(r2: pd.DataFrame, selected: int, label: str, *, ax: Axes | None = None) -> Figure:
    """Draw each column of `r2` against the number of predictors in its index, falling from left to right."""
    figure, ax = one_panel(ax, 7, 4)
    lines = [ax.plot(r2.index, r2[name], marker="o")[0] for name in r2]
    lines.append(ax.axvline(selected, color="0.4", linestyle=":"))
    ax.set(xlabel="Number of predictors", ylabel=label, xlim=(r2.index.max() + 0.5, r2.index.min() - 0.5))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.spines[["top", "right"]].set_visible(False)
    legend_beside(ax, lines, [*r2, "selected"])
    return figure


def _visible(nodes: pd.DataFrame, max_depth: float) -> pd.DataFrame:
    """Return the nodes within `max_depth` cuts of the root, with their `level`, `parents` and `children`."""
    cuts, parents = (nodes["kind"] == "cut").tolist(), defaultdict(list)
    for node, left, right in nodes[["node", "left", "right"]].itertuples(index=False):
        for child in {left, right} - {-1}:
            parents[child].append(node)
    depth, level = {0: 0.0}, {0: 0}
    children: dict[int, list[int]] = {0: []}
    for node in range(1, len(nodes)):
        below = max(depth.get(parent, np.inf) + cuts[parent] for parent in parents[node])
        if below <= max_depth:
            depth[node], children[node] = below, []
            level[node] = 1 + max(level[parent] for parent in parents[node])
            for parent in parents[node]:
                children[parent].append(node)
    shown = nodes.loc[list(level)]
    return shown.assign(level=level, children=children, parents=[parents[node] for node in level])


def _spread(nodes: pd.DataFrame) -> dict[int, float]:
    """Place the nodes sideways: the ends of branches side by side, and each cut amid its children."""
    x: dict[int, float] = {}
    seen, stack = set(), [0]
    # A new node hangs below the second of its parts to be reached, which keeps branches from overlapping.
    while stack:
        seen.add(node := stack.pop())
        below = [child for child in nodes.at[node, "children"] if seen.issuperset(nodes.at[child, "parents"])]
        stack.extend(below[::-1])
        if not below:
            x[node] = len(x)
    for node in nodes.index.difference(list(x))[::-1]:
        x[node] = float(np.mean([x[child] for child in nodes.at[node, "children"]]))
    return x


def tree_layout(nodes: pd.DataFrame, max_depth: float) -> pd.DataFrame:
    """Return the visible nodes with their place, `x` and `level`, and whether the tree `continues` below."""
    nodes = _visible(nodes, max_depth)
    return nodes.assign(
        x=_spread(nodes), continues=(nodes["kind"] != "leaf") & (nodes["children"].map(len) == 0)
    )


def _caption(node: pd.Series, outputs: list[str]) -> str:
    lines = [f"n = {node['rows']}"]
    if node["kind"] == "cut":
        question = [literal(node["feature"], 14), f"\N{LESS-THAN OR EQUAL TO} {node['threshold']:.5g}"]
        question += ["or missing"] * node["missing_left"]
        return "\n".join([*question, f"\N{GREEK CAPITAL LETTER LAMDA} = {node['wilks']:.2f}", *lines])
    if len(outputs) == 1:
        return "\n".join([f"{node[outputs[0]]:.4g}", *lines])
    shown = (
        node[outputs].astype(float).nlargest(_MAX_OUTPUTS) if len(outputs) > _MAX_OUTPUTS else node[outputs]
    )
    means = [f"{literal(name.removeprefix('mean '), 10)}: {value:.3g}" for name, value in shown.items()]
    return "\n".join([*means, *["..."] * (len(outputs) > _MAX_OUTPUTS), *lines])


def _arrow(ax: Axes, start: Text, end: Text, is_merge: bool) -> None:
    style = {"color": _MERGE_COLOUR, "linestyle": "--"} if is_merge else {"color": "0.35"}
    boxes = {"patchA": start.get_bbox_patch(), "patchB": end.get_bbox_patch()}
    ax.annotate(
        "",
        end.get_position(),
        start.get_position(),
        arrowprops={"arrowstyle": "->", **style, **boxes},
        zorder=2,
    )


@drawing
def tree_drawing(nodes: pd.DataFrame, max_depth: float, *, ax: Axes | None = None) -> Figure:
    """Draw an estimator's ``node_table`` from the root down, to `max_depth` cuts."""
    outputs = [name for name in nodes if name.startswith("mean ")]
    nodes = tree_layout(nodes, max_depth)
    x = nodes["x"]
    captions = {number: _caption(node, outputs) for number, node in nodes.iterrows()}
    lines = [caption.split("\n") for caption in captions.values()]
    columns, levels = x.max() + 1, nodes["level"].max() + 1
    width = 0.25 + 0.07 * max(len(line) for caption in lines for line in caption)
    size = np.array([max(columns * width, 7), levels * (0.45 + 0.14 * max(map(len, lines))) + 0.5])
    shrink = min(1, _MAX_INCHES / size.max())
    figure, ax = one_panel(ax, *(shrink * size))
    ax.set(xlim=(-0.6, columns - 0.4), ylim=(levels - 0.5, -0.5))
    ax.set_axis_off()

    kinds = nodes["kind"].mask(nodes["continues"], "continues")
    boxes = {}
    for node, caption in captions.items():
        box = {"boxstyle": "round", "facecolor": _FILLS[kinds[node]], "edgecolor": "0.5"}
        boxes[node] = ax.text(
            x[node], nodes.at[node, "level"], caption, ha="center", va="center", size=8 * shrink, bbox=box
        )
    for node, children in nodes["children"].items():
        for child in children:
            _arrow(ax, boxes[node], boxes[child], kinds[node] == "merge")

    key = {
        kind: Patch(facecolor=fill, edgecolor="0.5") for kind, fill in _FILLS.items() if (kinds == kind).any()
    }
    ax.legend(
        key.values(),
        key,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=len(key),
        frameon=False,
        fontsize=9,
        title="Rows that meet a condition go left",
    )
    return figure
