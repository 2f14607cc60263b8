"""R's names, matched by pyimp's input layer. Positions leave here counted from 1."""

from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.labels import check_unique, locate, match_rows
from pyimp._input.options import check_choice


def rows(rows: dict[str, Any]) -> dict[str, np.ndarray]:
    """Return the order in which to take each input's rows, given their names or else their number."""
    positions = {
        name: np.arange(each) if isinstance(each, int) else pd.Series(range(len(each)), each)
        for name, each in rows.items()
    }
    matched = match_rows(**positions)
    return {name: np.asarray(each) + 1 for name, each in zip(rows, matched, strict=True)}


def levels(own: np.ndarray, wanted: np.ndarray, name: str) -> np.ndarray:
    """Return where each of the `wanted` levels of a mode stands among its `own`."""
    check_unique(wanted.tolist(), f"To match {name} by them, the levels")
    advice = "Give it the same levels, with NA where a value is unknown."
    return locate(own.tolist(), wanted.tolist(), name, "the levels that it needs", advice, noun="level") + 1


def choice(value: Any, name: str, choices: list[str]) -> str:
    """Check an option that only R has."""
    return check_choice(value, name, choices)
