"""Running sums of the rises in a loss: enough for the importance, its split by class, and its test."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from pyimp._runtime.kernels import kernel
from pyimp.evaluation.response import Truth


@kernel
def _add_rises(
    losses: np.ndarray,
    intact: np.ndarray,
    weights: np.ndarray,
    strata: np.ndarray,
    donors: np.ndarray,
    by_class: np.ndarray,
    received: np.ndarray,
    donated: np.ndarray,
) -> float:
    """Add the weighted rises to their class, their row and their donor, and return their sum of squares."""
    squares = 0.0
    # With shuffles innermost, no sum in memory has to wait for the one before.
    for row in range(len(intact)):
        weight, before, stratum = weights[row], intact[row], np.uint32(strata[row])
        total = own_squares = 0.0
        for shuffle in range(len(losses)):
            rise = weight * (losses[shuffle, row] - before)
            by_class[shuffle, stratum] += rise
            donated[np.uint32(donors[shuffle, row])] += rise
            total += rise
            own_squares += rise * rise
        received[row] += total
        squares += own_squares
    return squares


@dataclass(frozen=True, eq=False)
class Design:
    """Who gives to whom, with what weight.

    Attributes
    ----------
    donors : ndarray of shape (n_repeats, n_rows)
    weights, donor_weights : ndarray of shape (n_rows,)
        A row's own weight, and the mean weight of the rows that it gives to.
    strata : int64 ndarray of shape (n_rows,)
        The true class, or 0 in a regression.
    clusters : int ndarray of shape (n_rows,) or None
        Rows of one cluster may depend on each other.
    n_units : int
        The independent rows or clusters that have any weight.
    """

    donors: np.ndarray
    weights: np.ndarray
    donor_weights: np.ndarray
    strata: np.ndarray
    n_strata: int
    clusters: np.ndarray | None
    n_units: int

    @classmethod
    def of(cls, donors: np.ndarray, truth: Truth, clusters: np.ndarray | None) -> Self:
        """Work out the rest from the shuffles, the responses and the clusters."""
        weights = truth.weights
        donor_weights = np.asarray(sum(np.bincount(each, weights) for each in donors)) / len(donors)
        strata = np.zeros(len(weights), dtype=np.int64) if truth.classes is None else truth.y
        n_units = np.count_nonzero(weights if clusters is None else np.bincount(clusters, weights))
        return cls(donors, weights, donor_weights, strata, truth.n_classes, clusters, int(n_units))


class Rise(NamedTuple):
    """One feature's rise in one loss, by shuffle and true class, and the standard error of its mean."""

    by_class: np.ndarray
    se: float


class Tally:
    """The sums for one feature and one loss. `intact` holds each row's loss, or the one loss of all rows."""

    def __init__(self, design: Design, intact: np.ndarray) -> None:
        self.design, self.intact, self.squares = design, intact, 0.0
        self.by_class = np.zeros((len(design.donors), design.n_strata))
        self.received, self.donated = np.zeros((2, intact.size))

    def add_totals(self, losses: list[float], shuffles: slice) -> None:
        """Record a loss that has no value for each row, and so no split by class."""
        self.by_class[shuffles, 0] = np.array(losses) - self.intact

    def add_rows(self, losses: np.ndarray, donors: np.ndarray, shuffles: slice, rows: slice) -> None:
        """Add losses of shape (n_shuffles, n_rows)."""
        # Copies, because worker processes receive read-only arrays, for which the kernel would compile again.
        intact, weights, strata = (
            np.array(each[rows]) for each in (self.intact, self.design.weights, self.design.strata)
        )
        self.squares += _add_rises(
            losses,
            intact,
            weights,
            strata,
            donors,
            self.by_class[shuffles],
            self.received[rows],
            self.donated,
        )

    def rise(self, has_donors: bool) -> Rise:
        """Return the outcome. Drawn categories, unlike shuffled values, owe nothing to a donor's data."""
        if self.intact.ndim == 0 or self.design.n_units < 2:
            return Rise(self.by_class, np.nan)
        se = np.sqrt(self._variance(has_donors) * self.design.n_units / (self.design.n_units - 1))
        # The same row can be predicted with other rounding in another stack, which is no evidence.
        return Rise(self.by_class, 0.0 if se < 1e-14 * abs(self.design.weights @ self.intact) else se)

    def _variance(self, has_donors: bool) -> float:
        """Return the variance of the mean rise over new samples of rows.

        A rise depends on two rows, so any two rises that share a row are correlated. Summing by row counts
        all those products, and each square twice. The rows' own variance is the floor.
        """
        design, n_repeats = self.design, len(self.by_class)
        mean = self.by_class.sum() / n_repeats
        own = self.received / n_repeats - mean * design.weights
        if not has_donors:
            return self._sum_of_squares(own)
        shared = own + self.donated / n_repeats - mean * design.donor_weights
        squares = self.squares - mean * (
            design.weights @ (2 * self.received - n_repeats * mean * design.weights)
        )
        return max(self._sum_of_squares(own), self._sum_of_squares(shared) - squares / n_repeats**2)

    def _sum_of_squares(self, by_row: np.ndarray) -> float:
        by_unit = by_row if self.design.clusters is None else np.bincount(self.design.clusters, by_row)
        return float(by_unit @ by_unit)
