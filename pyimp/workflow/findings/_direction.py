"""Which way each level goes with the response, in the data as the models saw it."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from pyimp._input.cells import Values, take
from pyimp.workflow._result import CPFAResult
from pyimp.workflow.findings._evidence import is_numeric

_ONE_WAY = 0.75  # The agreement from which the cells of a level count as going one way.


def directions(result: CPFAResult, values: Values, axis: int, members: csr_array) -> dict[str, Any]:
    """Return the columns ``higher_in``, ``correlation`` and ``agreement`` for the blocks of a mode."""
    Y, sums = result.task.targets(result.y), np.zeros(())
    has_steps = result.replications[0].preprocessor.steps
    for each in result.replications if has_steps else result.replications[:1]:
        steps = each.preprocessor
        kept = steps.levels[axis] if axis < len(steps.levels) else None
        seen = values if kept is None or not has_steps else steps.transform(take(values, np.arange(len(Y))))
        own = members if kept is None or not len(kept) else members[:, np.flatnonzero(kept)]
        correlations, counts = _correlations(_cells(seen, by_row=axis == 0), Y)
        parts = np.array([np.ones_like(correlations), correlations, np.abs(correlations)]) * counts
        by_level = np.moveaxis(parts, axis + 2, 0).reshape(own.shape[1], 3 * Y.shape[1], -1).sum(axis=2)
        sums = sums + (own @ by_level).reshape(-1, 3, Y.shape[1])
    count, signed, size = np.moveaxis(sums, 1, 0)
    # Over a class's share of the spread, its correlation is its mean in standard deviations of the cell.
    means = signed if is_numeric(result) else signed * np.sqrt(1 / Y.mean(axis=0) - 1)
    rows, column = np.arange(len(count)), means.argmax(axis=1)
    with np.errstate(invalid="ignore"):
        correlation, net = (signed / count)[rows, column], (np.abs(signed) / size)[rows, column]
    higher = np.where(correlation > 0, "high y", "low y") if is_numeric(result) else result.classes[column]
    agreement = (1 + net) / 2
    sides = [
        side if share >= _ONE_WAY else None for side, share in zip(higher.tolist(), agreement, strict=True)
    ]
    # Beside a missing entry, pandas would turn classes that are whole numbers into floats.
    kind = None if isinstance(higher[0], str) else object
    return {"higher_in": pd.Series(sides, dtype=kind), "correlation": correlation, "agreement": agreement}


def _cells(values: Values, by_row: bool) -> np.ndarray:
    """Return the samples as one array. Ragged slices, whose rows do not correspond, give their mean row."""
    if isinstance(values, np.ndarray) or by_row:
        return np.asarray(values)
    with np.errstate(invalid="ignore"):
        return np.array([np.nansum(each, axis=0) / (each == each).sum(axis=0) for each in values])[:, None]


def _correlations(X: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's correlation with each column of `Y`, (K, *cells), and its number of samples."""
    table, Y = X.reshape(len(X), -1), Y - Y.mean(axis=0)
    observed = table == table
    counts = observed.sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        # Less one of its own values, a constant cell is exactly 0.
        centred = np.where(observed, table - np.fmax.reduce(table), 0)
        centred -= observed * (centred.sum(axis=0) / counts)
        of_y = (Y**2).T @ observed - (Y.T @ observed) ** 2 / counts
        correlations = Y.T @ centred / np.sqrt(of_y * np.einsum("ij,ij->j", centred, centred))
    varies = np.isfinite(correlations).all(axis=0) & (of_y > 1e-12 * (Y**2).sum(axis=0)[:, None]).all(axis=0)
    return np.where(varies, correlations, 0).reshape(-1, *X.shape[1:]), (counts * varies).reshape(X.shape[1:])
