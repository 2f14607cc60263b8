"""Keep the benchmarks' rows, and write the tables and the chart of docs/performance.md from them."""

import dataclasses
import math
import re
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

RESULTS = Path(__file__).parent / "results"
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
HEADER = "| job | pyimp (s) | peer | peer (s) | ratio | note |\n" + "| --- " * 6 + "|"
# In the page, this comment heads the table of the rows in whose "module.name: job" the pattern is found.
TABLE = re.compile(r"(<!-- rows: (.+) -->\n\n)(?:(?:\|.*\n)+\n)?")
# The lines of the chart: a pattern as above, and one for the peer.
FAMILIES = {
    "cpfa workflow, beside R": (r"^workflow\.(default|many|four)", "^R "),
    "pficpfa, beside R": (r"^workflow\.importance", "^R "),
    "Parafac and Parafac2, beside R": ("^multiway", "^R "),
    "Parafac and Parafac2, beside TensorLy": ("^multiway", "TensorLy"),
    "SCE, beside R": ("^stepwise", "^R "),
    "SCE, beside scikit-learn's forest": ("^stepwise", "Forest"),
    "shuffles, beside scikit-learn": ("^permutation", "scikit-learn"),
    "conditional shuffles, beside hidimstat": ("conditional", "hidimstat"),
    "refits, beside hidimstat": ("LOCO", "hidimstat"),
    "Shapley values, beside sage-importance": ("SAGE", "sage"),
}


def record(benchmark, rows):
    module, name = benchmark.split(".")
    file, new = RESULTS / f"{module}.csv", pd.DataFrame(map(dataclasses.asdict, rows))
    new.insert(0, "name", name)
    old = pd.read_csv(file).query("name != @name") if file.exists() else None
    pd.concat([old, new]).sort_values("name", kind="stable").to_csv(file, index=False, float_format="%.3g")


def recorded():
    table = pd.concat(
        pd.read_csv(file).assign(module=file.stem) for file in sorted(RESULTS.glob("*.csv"))
    ).fillna({"peer": "", "note": ""})
    return table.set_index(table["module"] + "." + table["name"] + ": " + table["job"])


def number(value):
    return "" if math.isnan(value) else f"{value:.3g}" if value < 99.95 else f"{float(f'{value:.3g}'):,.0f}"


def table_line(row):
    ratio = number(row.peer_seconds / row.seconds)
    cells = [row.job, number(row.seconds), row.peer, number(row.peer_seconds), ratio, row.note]
    return f"| {' | '.join(cells)} |"


def with_tables(page, results):
    def table(match):
        rows = results.filter(regex=match[2], axis=0)
        if rows.empty:
            raise ValueError(f"No recorded row matches {match[2]!r}.")
        lines = [HEADER, *map(table_line, rows.itertuples())]
        cells = np.array([line.split("|")[1:-1] for line in "\n".join(lines).split("\n")])
        has_text = (np.char.strip(cells[2:]) != "").any(axis=0)
        return match[1] + "".join(f"|{'|'.join(line)}|\n" for line in cells[:, has_text]) + "\n"

    return TABLE.sub(table, page)


def chart(results):
    figure = Figure(figsize=(8, 1 + 0.33 * len(FAMILIES)), layout="constrained")
    ax = figure.subplots()
    for place, (jobs, peer) in enumerate(FAMILIES.values()):
        rows = results[results["peer"].str.contains(peer)].filter(regex=jobs, axis=0)
        ax.plot(rows["peer_seconds"] / rows["seconds"], [place] * len(rows), "o", color="C0", alpha=0.5)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xscale="log", xlabel="Times faster than the peer; a dot for each job")
    ax.set_yticks(range(len(FAMILIES)), FAMILIES)
    ax.xaxis.set_major_formatter("{x:,g}")
    ax.invert_yaxis()
    ax.grid(axis="x", alpha=0.3)
    return figure


if __name__ == "__main__":
    PAGE.write_text(with_tables(PAGE.read_text(), recorded()))
    chart(recorded()).savefig(PAGE.with_suffix(".png"), dpi=110)
