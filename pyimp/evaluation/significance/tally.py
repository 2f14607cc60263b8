"""Running sums of the rises in a loss: enough for the importance, its split by class, and its test."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyimp._runtime.kernels import dot, kernel, vector_kernel
from pyimp.evaluation.models.data import ALL
from pyimp.evaluation.models.evaluators import writable
from pyimp.evaluation.response import Truth
from pyimp.evaluation.significance.serial import is_time_series, long_run_variance, memory

_BLOCKS = 20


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


@vector_kernel
def _spread(
    sums: np.ndarray,
    squares: float,
    n_repeats: int,
    weights: np.ndarray,
    gave: np.ndarray,
    units: np.ndarray,
    parts: np.ndarray,
) -> tuple[float, float, float]:
    """Return the variance of the mean rise, the part due to the receiving units alone, and their skewness.

    `sums` holds what each row received and donated. `parts` gets the first, centred, and any second row both.
    """
    mean, counted = sums[0].sum() / n_repeats, 0.0
    by_unit = np.zeros((2, units.max() + 1))
    for row in range(len(weights)):
        parts[0, row] = sums[0, row] / n_repeats - mean * weights[row]
        counted += weights[row] * (sums[0, row] / n_repeats + parts[0, row])
        by_unit[0, units[row]] += parts[0, row]
        if len(parts) > 1:
            parts[1, row] = parts[0, row] + sums[1, row] / n_repeats - mean * gave[row]
            by_unit[1, units[row]] += parts[1, row]
    spread, skew = dot(by_unit[0], by_unit[0]), 0.0
    for each in by_unit[0]:
        skew += (each / np.sqrt(spread)) ** 3 if spread else 0.0
    with_donors = dot(by_unit[1], by_unit[1]) - (squares - n_repeats * mean * counted) / n_repeats**2
    return max(spread, with_donors) if len(parts) > 1 else spread, spread, skew


@dataclass(frozen=True, eq=False)
class Design:
    """Who gives to whom, and which rows may depend on each other.

    Attributes
    ----------
    donors : ndarray of shape (n_repeats, n_rows)
    clusters : int ndarray of shape (n_rows,) or None
        Rows of one cluster may depend on each other. A unit is a cluster, or else a row.
    times : ndarray of shape (n_rows,) or None
        What sorts the rows by time. Without it, they may be in time order as they stand.
    is_crossed : bool
        Whether the rows take turns at fitting and at judging.
    """

    donors: np.ndarray
    truth: Truth
    clusters: np.ndarray | None = None
    times: np.ndarray | None = None
    is_crossed: bool = False

    @property
    def inflation(self) -> float:
        """What the variance over rows is multiplied by.

        If each of two rows helps to fit the model that the other judges, their rises are correlated. For a
        feature without effect that can double the variance, but it also skews the statistic to the left.
        Half as much again held the level for every learner simulated, from ridge to a single deep tree.
        """
        return 1.5 if self.is_crossed else 1.0

    @functools.cached_property
    def donor_weights(self) -> np.ndarray:
        """The mean weight of the rows that each row gives to."""
        return np.asarray(sum(np.bincount(each, self.truth.weights) for each in self.donors)) / len(
            self.donors
        )

    @functools.cached_property
    def strata(self) -> np.ndarray:
        """Each row's true class, or 0."""
        return self.truth.y if self.truth.task == "classes" else np.zeros(len(self.truth.y), dtype=np.int64)

    @functools.cached_property
    def units(self) -> np.ndarray:
        """Each row's unit."""
        return np.arange(len(self.strata)) if self.clusters is None else self.clusters.astype(np.int64)

    @functools.cached_property
    def sequence(self) -> np.ndarray | slice:
        """The units that have any weight, in time order."""
        rows = np.flatnonzero(self.truth.weights)
        rows = rows if self.times is None else rows[np.argsort(self.times[rows], kind="stable")]
        if self.clusters is not None:
            return pd.unique(self.clusters[rows])
        return ALL if self.times is None and len(rows) == len(self.strata) else rows

    @functools.cached_property
    def n_units(self) -> int:
        return len(self.strata) if isinstance(self.sequence, slice) else len(self.sequence)

    @functools.cached_property
    def is_sorted(self) -> bool:
        """Whether each class makes one run, so that neighbours are alike for that reason alone."""
        changes = int(np.count_nonzero(np.diff(self.strata[self.sequence])))
        return self.clusters is None and 0 < changes < self.truth.n_classes

    @functools.cached_property
    def n_events(self) -> int:
        """The units of the rarest class, or with an event. A score of pairs rests mostly on these."""
        truth = self.truth
        kinds = (
            [truth.y[:, 1] > 0]
            if truth.task == "survival"
            else [truth.y == k for k in range(truth.n_classes)]
        )
        return int(min(np.count_nonzero(self.by_unit(each * truth.weights)) for each in kinds))

    def by_unit(self, by_row: np.ndarray) -> np.ndarray:
        """Add up values within units."""
        return by_row if self.clusters is None else np.bincount(self.clusters, by_row)

    def series(self, by_row: np.ndarray) -> np.ndarray:
        """Return weighted values by unit in time order, less what sorting by class explains."""
        if self.is_sorted:
            weights = self.truth.weights
            means = np.bincount(self.strata, by_row) / np.maximum(np.bincount(self.strata, weights), 1e-300)
            by_row = by_row - weights * means[self.strata]
        return self.by_unit(by_row)[self.sequence]

    @functools.cached_property
    def is_serial(self) -> bool:
        """Whether the response is correlated with that of earlier units."""
        y, counts = self.truth.y.reshape(len(self.strata), -1)[:, 0], 1.0 * (self.truth.weights > 0)
        return is_time_series(self.by_unit(y * counts)[self.sequence] / self.by_unit(counts)[self.sequence])

    @functools.cached_property
    def blocks(self) -> np.ndarray:
        """Each row's block, a run of units in time order; -1 for rows without weight.

        Single rows are cut into runs class by class, so that no block takes a whole class with it.
        """
        units = np.arange(len(self.by_unit(self.truth.weights)))
        ordered, block = units[self.sequence], np.full(len(units), -1)
        strata = pd.Series(self.strata[ordered] if self.clusters is None else 0 * ordered)
        place = (strata.groupby(strata).cumcount() + 0.5) / strata.map(strata.value_counts())
        count = min(len(ordered), _BLOCKS // 2 if self.is_serial else _BLOCKS)
        block[ordered[np.argsort(place.to_numpy(), kind="stable")]] = (
            np.arange(len(ordered)) * count // len(ordered)
        )
        return block if self.clusters is None else block[self.clusters]


class Rise(NamedTuple):
    """One feature's rise in one loss, by shuffle and true class, and the standard error of its mean."""

    by_class: np.ndarray
    se: Any = np.nan
    df: int = 0
    is_serial: bool = False
    by_row: np.ndarray | None = None
    skew: float = 0.0


class Tally:
    """The sums for one feature and one loss, whose value for each intact row is in `intact`."""

    def __init__(self, design: Design, intact: np.ndarray) -> None:
        self.design, self.intact, self.squares = design, intact, 0.0
        self.by_class = np.zeros((len(design.donors), design.truth.n_classes))
        self.received, self.donated = self.sums = np.zeros((2, intact.size))

    def add_rows(self, losses: np.ndarray, donors: np.ndarray, shuffles: slice, rows: slice) -> None:
        """Add losses of shape (n_shuffles, n_rows)."""
        intact, weights, strata = writable(
            self.intact[rows], self.design.truth.weights[rows], self.design.strata[rows]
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

    def rise(self, has_donors: bool, keeps: bool, of_pairs: bool = False) -> Rise:
        """Return the outcome, with the variance of the mean rise over new samples of rows.

        A rise depends on its row and on its donor, so any two rises that share a row are correlated. Summing
        by row counts all those products, and each square twice. The rows' own variance is the floor, and is
        all of it where a stand-in for the response has cancelled the donors' part.
        """
        design, n_repeats, weights = self.design, len(self.by_class), self.design.truth.weights
        by_row = (self.received * (1 / n_repeats)).astype(np.float32) if keeps else None
        if design.n_units < 2:
            return Rise(self.by_class, by_row=by_row)
        parts = np.empty((1 + has_donors, len(weights)))
        weights, gave, units = writable(
            weights, design.donor_weights if has_donors else weights, design.units
        )
        variance, spread, skew = _spread(self.sums, self.squares, n_repeats, weights, gave, units, parts)
        count = max(2, design.n_events) if of_pairs else design.n_units
        variance, df, excess = variance * count / (count - 1), count - 1, 0.0
        # The same row can be predicted with other rounding in another stack, which is no evidence.
        if math.sqrt(variance) <= 1e-14 * abs(weights @ self.intact):
            return Rise(self.by_class, 0.0, df, by_row=by_row)
        correlation = memory(design.series(parts[0] * (1 / math.sqrt(variance))))
        if is_serial := correlation > 0 or design.is_serial:
            for series in map(design.series, parts):
                slow, cosines = long_run_variance(series, correlation)
                excess, df = max(excess, slow - series @ series), min(df, cosines)
        se = math.sqrt(variance + excess + (design.inflation - 1) * (spread + excess))
        return Rise(self.by_class, se, df, is_serial, by_row, skew)
