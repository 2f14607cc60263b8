"""Recording the tests' references again, each from its own inputs and calls."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from r_bridge._session import fetch, require

# The R function that records each kind of file, its packages, and the tolerance that the tests allow it.
_KINDS = {
    "parafac": ("record_parafac", ["multiway"], 1e-9),
    "parafac2": ("record_parafac", ["multiway"], 1e-9),
    "cmls": ("record_cmls", ["CMLS"], 1e-8),
    "corcondia": ("record_corcondia", ["multiway"], 1e-9),
    "pca": ("record_pca", ["cpfa"], 1e-9),
    "glmnet": ("record_glmnet", ["glmnet"], 1e-5),
    "svm": ("record_svm", ["e1071"], 2e-3),
    "rda": ("record_rda", ["rda"], 1e-10),
    "cpm": ("record_cpm", ["cpfa"], 1e-10),
    "workflow": ("record_workflow", ["cpfa", "multiway", "glmnet", "rda"], 1e-6),
    "sca": ("record_sca", ["SCE"], 1e-9),
    "sce": ("record_sce", ["SCE"], 1e-9),
    "rfe": ("record_rfe", ["SCE"], 1e-9),
    "rng": ("record_rng", [], 1e-14),
}
# Remarks on a record, which R does not give.
_REMARKS = {"rounding_ties"}


def rerecord(source: Path, target: Path) -> Iterator[tuple[str, list[str]]]:
    """Write each file of `source` anew in `target`; yield its name and what moved beyond its tolerance."""
    for path in sorted(source.glob("*/*.json")):
        name = path.relative_to(source)
        new, changes = record_again(json.loads(path.read_text()), path.stem)
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_text(json.dumps(new, separators=(",", ":"), allow_nan=False) + "\n")
        yield name.as_posix(), changes


def record_again(old: dict[str, Any], name: str) -> tuple[dict[str, Any], list[str]]:
    """Run the R calls in a file, which must be trusted; return its new content and what moved."""
    function, packages, tolerance = _KINDS[name.partition("_")[0]]
    versions = require(*packages)
    inputs = _arrays(old.get("inputs") or {})
    if "cases" in old:
        cases = [{"call": each["call"], "args": _arrays(each["args"])} for each in old["cases"]]
        outputs = fetch("record_cases", function, packages, inputs, cases)
        pairs = zip(old["cases"], outputs, strict=True)
        new = old | {"cases": [case | {"outputs": _laid_out(each, case["outputs"])} for case, each in pairs]}
    else:
        given = _tables(inputs) if inputs else old["outputs"]
        new = old | {
            "outputs": _laid_out(fetch("record_file", function, packages, given, old["call"]), old["outputs"])
        }
    changes = list(_changes(old, new, tolerance, name))
    return new | {"versions": versions}, changes


def _arrays(values: dict[str, Any]) -> dict[str, Any]:
    """Turn nested lists into arrays, and ragged ones into lists of arrays."""

    def array(value: list[Any]) -> Any:
        is_ragged = len({np.shape(each) for each in value}) > 1
        return [np.array(each) for each in value] if is_ragged else np.array(value)

    return {key: array(value) if isinstance(value, list) else value for key, value in values.items()}


def _tables(inputs: dict[str, Any]) -> dict[str, Any]:
    names = {key: inputs[key] for key in ("x_names", "y_names")}
    columns = np.concatenate(list(names.values()))
    return names | {
        part: pd.DataFrame(
            np.hstack([inputs[f"x_{part}"], inputs[f"y_{part}"]]), columns=columns, dtype=float
        )
        for part in ("train", "test")
    }


def _laid_out(new: Any, old: Any) -> Any:
    """Return R's values as JSON's, with the fields that the old record has."""
    if isinstance(old, dict):
        return {key: old[key] if key in _REMARKS else _laid_out(new[key], old[key]) for key in old}
    if isinstance(old, list) and new is not None:
        entries = new.tolist() if isinstance(new, np.ndarray) else new if isinstance(new, list) else [new]
        return [_laid_out(each, old[min(i, len(old) - 1)] if old else None) for i, each in enumerate(entries)]
    if isinstance(new, float):
        return None if not np.isfinite(new) else int(new) if new.is_integer() and abs(new) < 2**53 else new
    return new


def _changes(old: Any, new: Any, tolerance: float, place: str) -> Iterator[str]:
    if isinstance(old, dict):
        for key in old:
            yield from _changes(old[key], new[key], tolerance, f"{place}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True)):
            yield from _changes(pair[0], pair[1], tolerance, f"{place}[{number}]")
    elif old != new:
        are_floats = {type(old), type(new)} in ({float}, {float, int})
        if not (are_floats and abs(old - new) <= tolerance * max(abs(old), 1)):
            yield f"{place}: {old!r:.40} became {new!r:.40}"
