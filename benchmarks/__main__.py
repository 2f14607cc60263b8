"""Run every function named bench_* in this folder on one thread, and print a Markdown table."""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", TQDM_DISABLE="1")

import argparse
import importlib
import math
import pkgutil
import re
from pathlib import Path

from benchmarks.harness import Unavailable


def benchmarks():
    for info in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if info.name != "__main__":
            for name, function in vars(importlib.import_module(f"benchmarks.{info.name}")).items():
                if name.startswith("bench_"):
                    yield f"{info.name}.{name.removeprefix('bench_')}", function


def figure(value):
    return "" if math.isnan(value) else f"{value:.3g}" if value < 100 else f"{value:,.0f}"


def table_line(row):
    ratio = row.peer_seconds / row.seconds
    target = f"{row.target:g}{'' if ratio >= row.target else ' (missed)'}" if row.peer and row.target else ""
    cells = [
        row.job,
        figure(row.seconds),
        row.peer,
        figure(row.peer_seconds),
        figure(ratio),
        target,
        row.note,
    ]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for module.name")
    parser.add_argument("--list", action="store_true", help="print the names and run nothing")
    options = parser.parse_args()
    chosen = {name: function for name, function in benchmarks() if re.search(options.pattern, name)}
    if options.list:
        parser.exit(message="\n".join(chosen) + "\n")
    print("| job | pyimp (s) | peer | peer (s) | ratio | target | note |\n" + "| --- " * 7 + "|")
    for name, function in chosen.items():
        try:
            for row in function():
                print(table_line(row), flush=True)
        except Unavailable as reason:
            print(f"| {name} | | | | | | skipped: {reason} |", flush=True)
