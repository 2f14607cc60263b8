"""Timing of pyimp and its peers, in Python and in R."""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np


class Unavailable(Exception):
    """A peer or a data set is not on this machine."""


@dataclass
class Row:
    job: str
    seconds: float = float("nan")
    peer: str = ""
    peer_seconds: float = float("nan")
    target: float | None = 1.0  # The wanted ratio of peer_seconds to seconds.
    note: str = ""  # Evidence that both did the same job, such as the fit or the accuracy.


def timed(function, *, warm_up=True, budget=1.0):
    """Return the median seconds of as many calls as fit in `budget` (1 to 7), and the last result."""
    if warm_up:
        function()
    times = []
    while not times or (sum(times) < budget and len(times) < 7):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def timed_in_r(packages, code, *, setup="", **data):
    """Return the seconds that `code` takes in a new R process, and its value (through JSON).

    Each keyword becomes an R variable: an array of the same shape, or a list of arrays.
    """
    if not shutil.which("Rscript"):
        raise Unavailable("Rscript is not on PATH")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        counter = iter(range(10**9))

        def expression(value):
            if isinstance(value, list):
                return f"list({', '.join(map(expression, value))})"
            array, file = np.asarray(value, dtype=float), f"{next(counter)}.bin"
            array.ravel(order="F").tofile(folder / file)
            values = f'readBin("{file}", "double", {array.size})'
            return f"array({values}, c{array.shape})" if array.ndim > 1 else values

        lines = [
            *(f"if (!require({package}, quietly = TRUE)) quit(status = 3)" for package in packages),
            *(f"{variable} <- {expression(value)}" for variable, value in data.items()),
            setup,
            f".seconds <- system.time(.value <- {{\n{code}\n}})[['elapsed']]",
            "jsonlite::write_json(list(.seconds, .value), 'out.json', auto_unbox = TRUE, digits = NA)",
        ]
        (folder / "job.R").write_text("\n".join(lines))
        done = subprocess.run(["Rscript", "job.R"], cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode == 3:
            raise Unavailable(f"R lacks one of {packages}")
        if done.returncode:
            raise RuntimeError(done.stderr)
        return tuple(json.loads((folder / "out.json").read_text()))


def shared_file(path):
    if "PYIMP_DATA" not in os.environ:
        raise Unavailable("PYIMP_DATA does not point to the external data sets")
    return Path(os.environ["PYIMP_DATA"]) / path


def print_rates(description, parts, runs):
    """Run the simulations named on the command line, and print the tables of rates that they yield."""
    parts = {each.__name__: each for each in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--runs", type=int, default=runs)
    parser.add_argument("--first-seed", type=int, default=10_000, help="Defaults were chosen on lower seeds.")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.parts:
        for table in parts[name](arguments.runs, arguments.first_seed):
            print(table.to_string(float_format="{:.1%}".format), end="\n\n", flush=True)
