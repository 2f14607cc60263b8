"""Recorded R outputs, and the data sets that are not part of the repository."""

import functools
import json
import os
from pathlib import Path

import pytest

REFERENCE = Path(__file__).parent / "reference"


@functools.cache
def reference(name):
    """Return a recorded file such as "cpfa/rda"."""
    return json.loads((REFERENCE / f"{name}.json").read_text())


def recorded_cases(name):
    """Return the cases of a recorded cpfa file as pytest parameters, less those that show a fault in R."""
    return [
        pytest.param(case, id=case["id"]) for case in reference(name)["cases"] if "r_is_wrong" not in case
    ]


def shared_file(path):
    """Return a file such as "data/sce/Streamflow_testing_10var.csv", or skip the test."""
    if "PYIMP_DATA" not in os.environ:
        pytest.skip("PYIMP_DATA does not point to the external data sets")
    return Path(os.environ["PYIMP_DATA"]) / path
