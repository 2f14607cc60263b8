"""Simple models beside the components."""

import pandas as pd
from matplotlib.figure import Figure

from pyimp.plots.figure import drawing, one_panel


@drawing
def differences(table: pd.DataFrame) -> Figure:
    """Draw each model's difference from the first, with its interval."""
    first, others = table.iloc[0], table.iloc[1:]
    figure, ax = one_panel(None, 7, 1.2 + 0.4 * len(others))
    ax.hlines(range(len(others)), others["lower"], others["upper"], color="C0")
    ax.plot(others["difference"], range(len(others)), "o")
    ax.axvline(0, color="0.4", linestyle="--", linewidth=1)
    ax.set_yticks(range(len(others)), [f"{row.model} ({row.mean:.3g})" for row in others.itertuples()])
    label = (
        f"test {first['metric']} less that of the {first['model']} ({first['mean']:.3g}), with 95% interval"
    )
    ax.set(xlabel=label, ylim=(len(others) - 0.5, -0.5))
    ax.spines[["top", "right"]].set_visible(False)
    return figure
