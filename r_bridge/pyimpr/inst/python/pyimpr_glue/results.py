"""pyimp's results as the lists that R keeps, and the tables that R asks them for. Positions count from 1."""

import functools
from typing import Any

import numpy as np
import pandas as pd

import pyimp
from pyimp._input.options import check_choice
from pyimp._runtime.display import MAX_ROWS, Report
from pyimp.evaluation import Comparison, Importance
from pyimp.stepwise import FeatureElimination
from pyimp.workflow import CPFAResult, Performance, TunedCPFA
from pyimp.workflow.findings import Baselines, CellEffects, ChanceTest
from pyimpr_glue.crossing import packed, text

# The methods of R's p.adjust.
_CORRECTIONS = {
    "holm": "holm",
    "hochberg": "simes-hochberg",
    "hommel": "hommel",
    "bonferroni": "bonferroni",
    "BH": "fdr_bh",
    "fdr": "fdr_bh",
    "BY": "fdr_by",
    "none": None,
}


def printout(heading: str, table: pd.DataFrame) -> dict[str, Any]:
    """Return what a result prints, so that R can show it without Python."""
    return {"heading": heading, "table": table.head(MAX_ROWS), "rows": len(table)}


def described(value: Any) -> Any:
    """Return a result as its tables, its printout and its state, and anything else unchanged."""
    if not isinstance(value, Report):
        return value
    return _tables(value) | {"printout": printout(*value._report()), "state": packed(value)}


def _from_one(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(**{name: table[name] + 1 for name in ("replication", "sample") if name in table})


def levels(axes: list[Any]) -> list[np.ndarray | None]:
    """Return the labels of each mode's levels."""
    return [None if axis.labels is None else text(axis.labels) for axis in axes]


@functools.singledispatch
def _tables(result: Any) -> dict[str, Any]:
    """Return the elements of a result's list in R, the main table first."""
    return {"table": result.to_frame()}


@_tables.register
def _(result: Importance) -> dict[str, Any]:
    tables: dict[str, Any] = {"importance": result.to_frame(), "notes": text(result.notes)}
    if result.lead:
        return tables | {"type": f"conditional, {result.conditional}" if result.conditional else "marginal"}
    if np.isnan(result.baseline):
        return tables
    losses = result.losses.items()
    by_class = any(each.per_class is not None for _, each in losses)
    tables["by_class"] = result.to_frame(by_class=True) if by_class else None
    if result.draws == "shuffles":
        tables["shuffles"] = {name: each.importances for name, each in losses}
    return tables | {"baseline": {name: each.baseline for name, each in losses}}


@_tables.register
def _(result: CPFAResult) -> dict[str, Any]:
    return {
        "measures": view(result, "measures"),
        "descriptives": result.summary(),
        "predictions": view(result, "predictions"),
        "trainIDs": [train + 1 for train, _ in result.splits],
        "testIDs": [test + 1 for _, test in result.splits],
        "tuning": view(result, "tuning"),
        "levels": levels(result.layout.axes),
    }


@_tables.register
def _(result: TunedCPFA) -> dict[str, Any]:
    best = dict(zip(("nfac", "method"), result.best(), strict=True))
    return {"tuning": result.tuning, "best": best, "levels": levels(result.layout.axes)}


@_tables.register
def _(result: FeatureElimination) -> dict[str, Any]:
    return {
        "summary": result.to_frame(),
        "selected": text(result.selected),
        "importances": result.importances,
        "measures": result.measures,
    }


@_tables.register
def _(result: ChanceTest) -> dict[str, Any]:
    return {"table": result.to_frame(), "p_value": result.p_value, "null": result.null}


@_tables.register
def _(result: Baselines) -> dict[str, Any]:
    return {"table": result.to_frame(), "measures": _from_one(result.measures)}


@_tables.register
def _(result: CellEffects) -> dict[str, Any]:
    labels = {axis.name: text(axis.labels) for axis in result.axes}
    return {
        "table": result.to_frame(),
        "effects": np.moveaxis(result.effects, 0, -1),
        "dimnames": [labels, {"response": text(result.responses)}],
        "quantity": result.quantity,
    }


def _corrected(options: dict[str, Any]) -> dict[str, Any]:
    if "correction" not in options:
        return options
    return options | {
        "correction": _CORRECTIONS[check_choice(options["correction"], "correction", _CORRECTIONS)]
    }


def view(result: Any, name: str, **options: Any) -> Any:
    """Return the table that is, or comes from, one of a result's attributes."""
    found = getattr(result, name)
    table = found(**_corrected(options)) if callable(found) else found
    if not isinstance(result, CPFAResult):
        return table
    table = _from_one(table)
    # Samples without names are called by their positions.
    return (
        table.assign(name=text(table["sample"])) if "name" in table and not result.layout.samples else table
    )


def contributions(result: Importance, metric: str | None = None) -> dict[str, Any]:
    """Return each row's part in each feature's importance."""
    table = result[metric or result.loss].by_row()
    return {"values": table.to_numpy(), "rows": table.index.to_numpy() + 1, "names": text(table.columns)}


def compare(results: dict[str, Importance], **options: Any) -> Comparison:
    """Run `pyimp.compare_importance`."""
    return pyimp.compare_importance(results, **_corrected(options))


def cpm(**options: Any) -> dict[str, Any]:
    """Run `pyimp.cpm`."""
    result: Performance = pyimp.cpm(**options)
    return {"cm": result.cm.to_numpy(np.int32), "class.eval": result.to_frame()}
