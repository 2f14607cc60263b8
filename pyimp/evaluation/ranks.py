"""Concordance, of which the area under the ROC curve is a case, split into a part for each row."""

import numpy as np

from pyimp._runtime.kernels import kernel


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
    level = 2 * np.unique(time, return_inverse=True)[1] + ~event  # At one time, events come first.
    early, everyone = np.argsort(level), np.ones(len(level), dtype=bool)
    late, event, weights = early[::-1].copy(), event.copy(), weights.copy()
    values = np.empty(risk.shape)
    for each, own in zip(risk, values, strict=True):
        ranks, sums = np.unique(each, return_inverse=True)[1], np.zeros((2, len(level)))
        _add_pairs(late, level, ranks, everyone, event, weights, sums)
        _add_pairs(early, level, ranks.max() - ranks, event, everyone, weights, sums)
        pairs, agreeing = sums @ weights
        if not pairs:
            raise ValueError(
                "No two rows can be compared: the concordance needs an event while another row is at risk, "
                "and the AUC needs rows of every class."
            )
        own[:] = agreeing / pairs + 2 * (sums[1] - agreeing / pairs * sums[0]) / pairs
    return values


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
