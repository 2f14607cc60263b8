"""Concordance, of which the area under the ROC curve is a case, split into a part for each row."""

import numpy as np

from pyimp._runtime.kernels import kernel, pick


@kernel
def _add_pairs(
    order: np.ndarray,
    level: np.ndarray,
    ranks: np.ndarray,
    waits: np.ndarray,
    asks: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Pair each row that `asks` with those that `wait` at an earlier `level` of `order`.

    Adds to its `sums` their weight, and the weight of those of a lower rank, ties counting half. A Fenwick
    tree holds the waiting weight by rank.
    """
    tree, total, added = np.zeros(len(order) + 1), 0.0, 0
    at_rank = np.zeros(len(order) + 1)
    for row in order:
        while level[order[added]] != level[row]:
            other = order[added]
            added += 1
            if waits[other]:
                total += weights[other]
                at_rank[ranks[other]] += weights[other]
                node = ranks[other] + 1
                while node < len(tree):
                    tree[node] += weights[other]
                    node += node & -node
        if asks[row]:
            node, lower = ranks[row], at_rank[ranks[row]] / 2
            while node > 0:
                lower += tree[node]
                node -= node & -node
            sums[0, row] += total
            sums[1, row] += lower


@kernel
def _agreeing_at_once(
    risk: np.ndarray, order: np.ndarray, event: np.ndarray, weights: np.ndarray, of_events: np.ndarray
) -> np.ndarray:
    """Return the weight of the other class that each row is ranked rightly against, in one pass over ties."""
    agreeing, all_events = np.empty(risk.shape), of_events.sum()
    for each in range(len(risk)):
        own, rows, start, events, others = risk[each], order[each], 0, all_events, 0.0
        while start < len(rows):
            stop, tied_events, tied_others = start, 0.0, 0.0
            while stop == start or (stop < len(rows) and own[rows[stop]] == own[rows[start]]):
                tied_events += of_events[rows[stop]]
                tied_others += weights[rows[stop]] - of_events[rows[stop]]
                stop += 1
            for place in range(start, stop):
                row = rows[place]
                agreeing[each, row] = pick(event[row], others + tied_others / 2, events - tied_events / 2)
            start, events, others = stop, events - tied_events, others + tied_others
    return agreeing


def rows_below(values: np.ndarray) -> np.ndarray:
    """Count the other values on the last axis that are lower, ties counting half. NaN stays NaN."""
    sets, ones = np.ascontiguousarray(values).reshape(-1, values.shape[-1]), np.ones(values.shape[-1])
    below = _agreeing_at_once(sets, sets.argsort(axis=1), ones > 0, ones, 0 * ones) - 0.5
    return (below + 0 * sets).reshape(values.shape)


def _pairs(
    risk: np.ndarray, time: np.ndarray, event: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weight of the rows that each row compares with and, in each set, agrees with."""
    if not np.ptp(time):
        risk = np.array(risk, dtype=np.float64, order="C")
        compared = np.where(event, weights @ ~event, weights @ event)
        return compared, _agreeing_at_once(risk, risk.argsort(axis=1), event, weights, weights * event)
    level = 2 * np.unique(time, return_inverse=True)[1] + ~event  # At one time, events come first.
    early, everyone = np.argsort(level), np.ones(len(level), dtype=bool)
    late, sums = early[::-1].copy(), np.zeros((len(risk), 2, len(level)))
    for each, own in zip(risk, sums, strict=True):
        ranks = np.unique(each, return_inverse=True)[1]
        _add_pairs(late, level, ranks, everyone, event, weights, own)
        _add_pairs(early, level, ranks.max() - ranks, event, everyone, weights, own)
    return sums[0, 0], sums[:, 1]


def concordance(risk: np.ndarray, time: np.ndarray, event: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return Harrell's concordance plus each row's influence on it, whose weighted mean is 0.

    Two rows compare if one had its event while the other was still at risk, and agree with the model if
    that one has the larger `risk`. With equal times, this is the area under the ROC curve of `event`.

    Parameters
    ----------
    risk : ndarray of shape (n_sets, n_rows)
    time, event, weights : ndarray of shape (n_rows,)

    Examples
    --------
    >>> event, weights = np.array([False, False, True, True]), np.full(4, 0.25)
    >>> concordance(np.array([[0.1, 0.4, 0.35, 0.8]]), np.zeros(4), event, weights) @ weights
    array([0.75])
    """
    compared, agreeing = _pairs(risk, time, event.copy(), weights.copy())
    if not (pairs := compared @ weights):
        raise ValueError(
            "No two rows can be compared: the concordance needs an event while another row is at risk, "
            "and the AUC needs rows of every class."
        )
    index = (agreeing * weights).sum(axis=1, keepdims=True) / pairs  # BLAS may round equal sets unequally.
    return index + (agreeing - index * compared) * (2 / pairs)


def _has_pairs(time: np.ndarray, event: np.ndarray) -> bool:
    first = time[event].min(initial=np.inf)
    return bool(np.any((time > first) | ((time == first) & ~event)))


def by_fold(
    risk: np.ndarray, time: np.ndarray, event: np.ndarray, weights: np.ndarray, folds: np.ndarray | None
) -> np.ndarray:
    """Return the `concordance` within each fold, since two models' scores need not be on one scale.

    If a fold is too small to have a pair to compare, all are pooled.
    """
    parts = [] if folds is None else [np.flatnonzero(folds == each) for each in np.unique(folds)]
    counted = [rows[weights[rows] > 0] for rows in parts]
    if not parts or not all(_has_pairs(time[rows], event[rows]) for rows in counted):
        return concordance(risk, time, event, weights)
    values = np.empty(risk.shape)
    for rows in parts:
        values[:, rows] = concordance(
            risk[:, rows], time[rows], event[rows], weights[rows] / weights[rows].sum()
        )
    return values
