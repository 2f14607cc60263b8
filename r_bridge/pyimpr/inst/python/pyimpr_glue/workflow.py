"""The cpfa workflow. Positions leave here counted from 1."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

import pyimp
from pyimp._input.samples import LETTERS, Axis, Samples, is_alphabetical
from pyimp.multiway import match_constraints
from pyimp.workflow import CPFAResult, TunedCPFA
from pyimpr_glue.crossing import packed, text
from pyimpr_glue.figures import pixels

Fitted = TypeVar("Fitted", CPFAResult, TunedCPFA)


def _from_one(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(**{name: table[name] + 1 for name in ("replication", "sample") if name in table})


def _labelled(result: Fitted, modes: list[dict[str, Any]] | None) -> Fitted:
    """Name an array's modes and levels by its dimnames. A long table brings its own."""
    if modes is None:
        return result
    axes = [replace(axis, **mode) for axis, mode in zip(result.layout.axes, modes, strict=True)]
    return replace(result, layout=replace(result.layout, axes=axes))


def _check_order(modes: list[dict[str, Any]] | None, const: Any) -> None:
    """Refuse an order constraint on sorted dimnames, which do not cross with their array."""
    if modes and const:
        axes = [Axis(**mode) for mode in modes]
        labelled = [(letter, axis.labels) for letter, axis in zip(LETTERS, axes, strict=False) if axis.labels]
        in_doubt = tuple(letter for letter, labels in labelled if is_alphabetical(pd.Index(labels)))
        match_constraints(const, Samples([], axes, alphabetical=in_doubt), ragged=False)


def _common(result: CPFAResult | TunedCPFA) -> dict[str, Any]:
    levels = [None if axis.labels is None else text(axis.labels) for axis in result.layout.axes]
    return {"tuning": _from_one(result.tuning), "levels": levels, "state": packed(result)}


def cpfa(modes: list[dict[str, Any]] | None = None, **options: Any) -> dict[str, Any]:
    """Run `pyimp.cpfa`. Tables that few calls need are left to `table`."""
    _check_order(modes, options.get("const"))
    result = _labelled(pyimp.cpfa(**options), modes)
    return {
        "measures": _from_one(result.measures),
        "descriptives": result.summary(),
        "predictions": _from_one(result.predictions.drop(columns="name")),
        "trainIDs": [train + 1 for train, _ in result.splits],
        "testIDs": [test + 1 for _, test in result.splits],
    } | _common(result)


def table(result: Any, name: str, **options: Any) -> pd.DataFrame:
    """Return the table that is, or comes from, one of a result's attributes."""
    found = getattr(result, name)
    return _from_one(found(**options) if callable(found) else found)


def tunecpfa(modes: list[dict[str, Any]] | None = None, **options: Any) -> dict[str, Any]:
    """Run `pyimp.tunecpfa`."""
    _check_order(modes, options.get("const"))
    return _common(_labelled(pyimp.tunecpfa(**options), modes))


def features(tuned: TunedCPFA, X: Any, nfac: list[int], z: Any = None) -> list[pd.DataFrame]:
    """Return the features of new samples for each nfac."""
    return [
        pd.DataFrame(tuned.transform(X, z, nfac=each), columns=tuned.layout.feature_names(each))
        for each in nfac
    ]


def probabilities(tuned: TunedCPFA, X: Any, models: list[list[Any]], z: Any = None) -> list[pd.DataFrame]:
    """Return class probabilities for each pair of nfac and method, projecting once for each nfac."""
    chosen = [tuned.best(nfac, method) for nfac, method in models]
    projected = {nfac: tuned.transform(X, z, nfac=nfac) for nfac in dict(chosen)}
    return [
        pd.DataFrame(
            tuned.fit.classifiers[nfac][method].predict_proba(projected[nfac]), columns=tuned.classes
        )
        for nfac, method in chosen
    ]


def pficpfa(**options: Any) -> dict[str, Any]:
    """Run `pyimp.pficpfa`."""
    result = pyimp.pficpfa(**options)
    return {
        "importance": result.to_frame(),
        "type": f"conditional, {result.conditional}" if result.conditional else "marginal",
        "notes": text(result.notes),
        "state": packed(result),
    }


def cpm(**options: Any) -> dict[str, Any]:
    """Run `pyimp.cpm`."""
    result = pyimp.cpm(**options)
    return {"cm": result.cm.to_numpy(np.int32), "class.eval": result.to_frame()}


def plotcpfa(inches: list[float], **options: Any) -> dict[str, Any]:
    """Run `pyimp.plotcpfa`."""
    drawn = pyimp.plotcpfa(**options)
    weights = [{"values": each.to_numpy(), "levels": text(each.index)} for each in drawn.weights.values()]
    return {"pixels": pixels(drawn.figure, inches), "weights": weights}


def simcpfa(model: str, Emat: Any = None, **options: Any) -> dict[str, Any]:
    """Run `pyimp.simcpfa`, with the samples of arrays last and weights under R's names."""

    def moved(values: Any, source: int, destination: int) -> Any:
        return np.moveaxis(values, source, destination) if getattr(values, "ndim", 0) > 2 else values

    data = pyimp.simcpfa(model=model, Emat=moved(Emat, -1, 0), **options)
    shared = [mode for mode in "ABC" if mode in data.weights]
    letters = dict(zip([*shared, "samples"], "ABCD", strict=False)) | {"G": "G"}
    weights = {f"{letter}mat": data.weights[mode] for mode, letter in letters.items() if mode in data.weights}
    return {
        "X": moved(data.X, 0, -1),
        "y": data.y,
        "model": model,
        **weights,
        "Emat": moved(data.noise, 0, -1),
    }
