"""Run the functions named bench_* in this folder on one thread, and print a Markdown table."""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", TQDM_DISABLE="1")

import argparse
import importlib
import pkgutil
import re
import sys
from pathlib import Path

from benchmarks.harness import Unavailable
from benchmarks.publish import HEADER, record, table_line


def benchmarks():
    for info in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if info.name != "__main__":
            for name, function in vars(importlib.import_module(f"benchmarks.{info.name}")).items():
                if name.startswith("bench_"):
                    yield f"{info.name}.{name.removeprefix('bench_')}", function


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for module.name")
    parser.add_argument("--list", action="store_true", help="print the names and run nothing")
    parser.add_argument("--record", action="store_true", help="replace these rows in benchmarks/results")
    options = parser.parse_args()
    chosen = {name: function for name, function in benchmarks() if re.search(options.pattern, name)}
    if options.list:
        parser.exit(message="\n".join(chosen) + "\n")
    print(HEADER)
    for name, function in chosen.items():
        rows = []
        try:
            for row in function():
                print(table_line(row), flush=True)
                rows.append(row)
        except Unavailable as reason:
            print(f"{name} was skipped: {reason}", file=sys.stderr)
        else:
            if options.record:
                record(name, rows)
