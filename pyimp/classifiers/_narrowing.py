"""Narrowing a large grid on parts of the rows, so that only its promising values are cross-validated."""

import math

import numpy as np

from pyimp.classifiers._base import Grid, GridModel, Tuning

_LEAST_ROWS = 100  # On each side of a trial.
_DECISIVE_ROWS = 2000  # A last trial that is judged on so many leaves one point.
# A trial fits on every so-manyth row of one half, and is judged on every so-manyth of the other.
_STRIDES = ((4, 2), (1, 1))


def narrowed(
    model: GridModel,
    X: np.ndarray,
    y: np.ndarray,
    folds: np.ndarray,
    grid: Grid,
    by_fold: np.ndarray | None,
    weights: np.ndarray | None,
) -> Grid:
    """Return what is left of a grid after up to two trials, each of which halves every parameter's values.

    The sides of a trial are whole folds, so they part whatever the folds do.
    """
    # Features that are made from the response are fair to one fold at a time.
    X, n_held_out = (X, (folds.max() + 1) // 2) if by_fold is None else (by_fold[0], 1)
    # In order of response, rows at a regular stride are a stratified sample.
    order = np.argsort(y, kind="stable")
    train, test = order[folds[order] >= n_held_out], order[folds[order] < n_held_out]
    for fitted, judged in _STRIDES:
        own, others = train[::fitted], test[::judged]
        # Rows of unequal weights tell as much as fewer rows of equal ones.
        worth = len(others) if weights is None else weights[others].sum() ** 2 / (weights[others] ** 2).sum()
        if len(own) < _LEAST_ROWS or (worth < _LEAST_ROWS and len(others) < _DECISIVE_ROWS):
            continue
        grid = {
            name: values if (settled := model.parameters[name].settled) is None else [settled]
            for name, values in grid.items()
        }
        rows, sides = np.r_[own, others], np.repeat([-1, 0], [len(own), len(others)])
        trial = model.tune(X[rows], y[rows], sides, grid, None, None if weights is None else weights[rows])
        grid = _best_values(grid, trial, only_one=judged == 1 and worth >= _DECISIVE_ROWS)
    return grid


def _best_values(grid: Grid, trial: Tuning, only_one: bool) -> Grid:
    """Keep the half of each parameter's values that do best.

    A value is judged by the best quarter of its points: one point is too noisy, and the worst are no guide.
    """
    kept = {}
    for name, values in grid.items():
        errors = np.sort([trial.errors[[point[name] == each for point in trial.points]] for each in values])
        best = np.argsort(errors[:, : math.ceil(errors.shape[1] / 4)].mean(axis=1), kind="stable")
        kept[name] = [values[each] for each in sorted(best[: 1 if only_one else math.ceil(len(values) / 2)])]
    return kept
