"""Telling whether rows include those that a model was fitted on."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import gammaln

from pyimp.evaluation.models.data import Table, as_table

MOST_TREES = 8
_MOST_COLUMNS = 64
_CERTAIN = 12  # A log likelihood ratio that new rows reach about once in 160,000 times.


def _fingerprints(table: Table) -> np.ndarray:
    """Return a number for each row that is the same for equal rows, in single precision."""
    if sparse.issparse(table.data):
        return table.data.astype(np.float32).astype(float) @ np.random.default_rng(0).random(table.n_columns)
    total, count = np.zeros(table.n_rows, dtype=np.uint64), min(table.n_columns, _MOST_COLUMNS)
    for column in np.linspace(0, table.n_columns - 1, count).round().astype(int).tolist():
        values = table.raw(column)
        if table.numeric[column]:
            with np.errstate(over="ignore"):
                codes = np.fmin(values.astype(np.float32) + np.float32(0), np.inf).view(np.uint32)
        else:
            codes = pd.util.hash_array(values.astype(str).astype(object))
        total = (total ^ (total >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15) + codes
    return total


def count_shared(table: Table, training: Table) -> int:
    """Return how many rows are also training rows, or 0 if chance or a stray duplicate explains them.

    Rows of few possible values coincide by chance, about as often as they do within the training set.
    """
    if (
        sparse.issparse(table.data) != sparse.issparse(training.data)
        and table.numeric.all()
        and training.numeric.all()
    ):
        table, training = (
            as_table(sparse.csr_array(each.numbers(slice(None))), "X") for each in (table, training)
        )
    own, known = _fingerprints(table), _fingerprints(training)
    distinct, counts = np.unique(known, return_counts=True)
    if len(own) == len(known) and np.array_equal(own, known):
        return len(own)
    shared = np.count_nonzero(distinct.take(distinct.searchsorted(own), mode="clip") == own)
    chance = 1 - np.sum(counts == 1) / len(known)
    spread = len(own) * np.sqrt(chance * (1 - chance) * (1 / len(own) + 2 / len(known)))
    return (
        int(shared)
        if shared - chance * len(own) > max(4 * spread, min(2, len(own) - 1), np.sqrt(len(own)) / 4)
        else 0
    )


def keeps_rows(kept: Any, data: Any) -> bool:
    """Say whether `data` overlaps the rows that a model keeps."""
    own, theirs = as_table(data, "X"), as_table(kept, "X")
    return own.n_columns == theirs.n_columns and count_shared(own, theirs) > 0


def fills_leaves(trees: Iterable[tuple[np.ndarray, np.ndarray]]) -> bool:
    """Say whether rows fall into the leaves of some trees as only the training rows would.

    Each tree comes as the leaf of each row and the training rows counted in each leaf. Rows that include
    those fill every leaf at least as full, and some of them fill none fuller; new rows seldom do either.
    """
    evidence, exact = [0.0], {}
    for leaves, trained in trees:
        found = np.bincount(leaves, minlength=len(trained))[trained > 0]
        trained, n, total = trained[trained > 0], len(leaves), trained.sum()
        rest = found - trained if n >= total else trained - found
        if rest.min(initial=0) < 0 or found.sum() < n:
            return False
        # How much likelier the counts are if one set is part of the other, than in a new sample.
        within = (
            _log_chance(rest, trained)
            if n >= total
            else _log_ways(trained, found).sum() - _log_ways(total, n)
        )
        evidence.append(within - _log_chance(found, trained))
        if n == total:
            exact[tuple(np.sort(found))] = evidence[-1]
    return max(*evidence, sum(exact.values())) > _CERTAIN


def _log_chance(counts: np.ndarray, trained: np.ndarray) -> float:
    """Return the Dirichlet-multinomial log probability of new counts, given the training counts."""
    n = counts.sum()
    return _log_ways(counts + trained - 1, counts).sum() - _log_ways(n + trained.sum() - 1, n)


def _log_ways(n: Any, k: Any) -> Any:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
