"""The `cv` option: rows to fit on and rows to evaluate."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

from pyimp._input.options import check_count
from pyimp._runtime.wording import position
from pyimp.evaluation.significance.serial import is_time_series
from pyimp.permutation._rows import Rows

Split = tuple[np.ndarray, np.ndarray]


def make_splits(cv: Any, rows: Rows, codes: np.ndarray | None, seed: int) -> tuple[list[Split], list[str]]:
    """Return the splits of the rows that have a response, and notes. `codes` number the classes, if any."""
    notes, known = [], np.flatnonzero(rows.known)
    pairs: Any
    if isinstance(cv, Real):
        count = check_count(cv, "cv", least=2)
        order = known if rows.times is None else known[np.argsort(rows.times[known], kind="stable")]
        if in_time := rows.times is not None or follows_time(rows, codes):
            notes.append("The rows follow each other in time, so each fold is a block of consecutive rows.")
        pairs = _folds(count, order, codes, rows.clusters, None if in_time else seed)
    elif hasattr(cv, "split") and not isinstance(cv, str):
        y = rows.y[:, 0] if codes is None else codes
        takes_groups = rows.clusters is not None and "Group" in type(cv).__name__
        pairs = cv.split(np.zeros((len(y), 1)), y, **{"groups": rows.clusters} if takes_groups else {})
    elif np.iterable(cv) and not isinstance(cv, str):
        pairs = cv
    else:
        raise ValueError(f'cv must be a number of folds, a splitter, a list of splits or "oob"; got {cv!r}.')
    if not (splits := [_checked(pair, number, rows, codes) for number, pair in enumerate(pairs)]):
        raise ValueError("cv holds no split. Give at least one pair of training and test rows.")
    return splits, notes


def follows_time(rows: Rows, codes: np.ndarray | None) -> bool:
    """Say whether the responses of neighbouring rows, or groups, are alike as in a time series."""
    first = rows.y[rows.known, -1 if rows.records is not None else 0]
    y = (
        pd.to_numeric(pd.Series(first), errors="coerce").fillna(0)
        if codes is None
        else pd.Series(codes[rows.known])
    )
    return is_time_series(
        (y if rows.clusters is None else y.groupby(rows.clusters[rows.known]).mean()).to_numpy(float)
    )


def _folds(
    count: int, order: np.ndarray, codes: np.ndarray | None, clusters: np.ndarray | None, seed: int | None
) -> list[Split]:
    """Cut the rows `order` into folds: at random, or without a `seed` into runs."""
    units = np.arange(len(order)) if clusters is None else pd.factorize(clusters[order])[0]
    if units.max() < count - 1:
        what = "rows" if clusters is None else "groups"
        raise ValueError(f"cv={count} needs as many {what}, but there are {units.max() + 1}. Lower cv.")
    if seed is None:
        fold = units * count // (units.max() + 1)
        return [(np.sort(order[fold != each]), order[fold == each]) for each in range(count)]
    is_stratified = codes is not None and np.bincount(codes[order]).max() >= count
    kinds = (KFold, StratifiedKFold) if clusters is None else (GroupKFold, StratifiedGroupKFold)
    splitter = kinds[int(is_stratified)](count, shuffle=True, random_state=seed)
    pairs = splitter.split(
        units, None if codes is None else codes[order], None if clusters is None else units
    )
    return [(order[train], order[test]) for train, test in pairs]


def _checked(pair: Any, number: int, rows: Rows, codes: np.ndarray | None) -> Split:
    name, everyone = f"Split {position(number)} of cv", np.arange(len(rows.known))
    try:
        train, test = (own[rows.known[own]] for own in (everyone[np.asarray(each)] for each in pair))
    except (IndexError, TypeError, ValueError):
        raise ValueError(
            f"{name} must be a pair of training and test positions among {len(everyone)} rows; got "
            f"{pair!r:.80}."
        ) from None
    if not len(train) or not len(test):
        raise ValueError(f"{name} has {len(train)} training and {len(test)} test rows. It needs both.")
    units = everyone if rows.clusters is None else rows.clusters
    if np.bincount(units[train], minlength=len(units))[units[test]].any():
        what = "rows" if rows.clusters is None else "rows of one group"
        raise ValueError(f"{name} has {what} on both sides, which would leak. Pass a number of folds as cv.")
    if codes is not None and len(absent := np.setdiff1d(codes[rows.known], codes[train])):
        row = np.argmax(codes == absent[0])
        raise ValueError(
            f"{name} has no training row of the class {rows.y[row].tolist()[0]!r}, of which there are "
            f"{np.sum(codes[rows.known] == absent[0])} in all. Merge or drop that class, or give other "
            "splits."
        )
    return train, test
