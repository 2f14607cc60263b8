"""Train and test splits, and the folds within a training set."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.labels import keyed, locate, row_labels
from pyimp._input.responses import encode_labels
from pyimp._input.samples import Samples
from pyimp._runtime.random import RandomSource
from pyimp._runtime.wording import position

_TRIES = 100


@dataclass(frozen=True, eq=False)
class Splitter:
    """Draws splits and folds that keep groups whole.

    Attributes
    ----------
    y, groups : int ndarray of shape (n_samples,)
        Codes of the strata, such as classes, and of the groups; without groups, each sample is its own.
    stratify : bool
        False draws as R does, with no regard to classes.
    in_order : bool
        Whether folds are blocks of neighbouring samples.
    """

    y: np.ndarray
    groups: np.ndarray
    stratify: bool = True
    in_order: bool = False

    def split(self, ratio: float, source: RandomSource) -> tuple[np.ndarray, np.ndarray]:
        """Draw training and test ids."""
        everyone = np.arange(len(self.y))
        if not self.stratify:
            train = source.sample(len(everyone), math.ceil(len(everyone) * ratio))
            return train, np.setdiff1d(everyone, train)
        # Groups of mixed classes can leave a class on one side only; another draw usually does not.
        for _ in range(_TRIES):
            units, strata = self._shuffled_units(everyone, source)
            sizes = np.bincount(strata)
            rank = pd.Series(strata).groupby(strata).cumcount().to_numpy()
            is_test = (rank < _test_counts(sizes, ratio)[strata])[units]
            if set(self.y[is_test]) == set(self.y[~is_test]):
                break
        return everyone[~is_test], everyone[is_test]

    def ordered_splits(self, kind: str, ratio: float, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return splits that each test one block of neighbours. Groups follow their first samples.

        The "blocks" are evenly spaced, and all else trains. In "time", each split cuts a stretch from the
        start at `ratio`, and the stretches grow from half of the samples to all.
        """
        place = pd.factorize(self.groups)[0]
        total = place.max() + 1
        if kind == "time":
            ends = np.linspace(total, total / 2, count).round()[::-1]
            starts = np.minimum(np.ceil((ends * ratio).round(9)), ends - 1)
        else:
            size = max(total - math.ceil(round(total * ratio, 9)), 1)
            # Blocks that nearly tile the samples are made to, so that each sample is tested once.
            tile = abs(count * size - total) < count and count > 1
            ends = np.linspace(total, total / count if tile else size, count).round()[::-1]
            starts = np.r_[0, ends[:-1]] if tile else ends - size
        if len(set(ends)) < count or (kind == "time" and starts[0] < 2):
            raise ValueError(f'These samples are too few for {count} different splits="{kind}". Lower nrep.')
        return [
            (
                np.flatnonzero((place < start) | ((place >= end) & (kind == "blocks"))),
                np.flatnonzero((place >= start) & (place < end)),
            )
            for start, end in zip(starts, ends, strict=True)
        ]

    def folds(self, train: np.ndarray, nfolds: int, source: RandomSource) -> np.ndarray:
        """Draw a fold code for each training id."""
        available = len(np.unique(self.groups[train]))
        if nfolds > available:
            what = "samples" if available == len(train) else "groups"
            raise ValueError(f"nfolds={nfolds} exceeds the {available} training {what}. Lower nfolds.")
        if self.in_order:
            return (
                np.unique(pd.factorize(self.groups)[0][train], return_inverse=True)[1] * nfolds // available
            )
        if not self.stratify:
            return source.sample(len(train), len(train)) % nfolds
        units, strata = self._shuffled_units(train, source)
        # Dealing stratum after stratum spreads even a rare class over different folds.
        return np.argsort(np.argsort(strata, kind="stable"))[units] % nfolds

    def _shuffled_units(self, ids: np.ndarray, source: RandomSource) -> tuple[np.ndarray, np.ndarray]:
        """Give the groups of `ids` random numbers; return each id's number and each number's stratum.

        A group's stratum is its rarest class. Everything is numbered by first appearance, so that no
        draw depends on what the classes and groups are called.
        """
        units, y = pd.factorize(self.groups[ids])[0], pd.factorize(self.y[ids])[0]
        units = source.sample(units.max() + 1, units.max() + 1)[units]
        rarity = np.argsort(np.argsort(np.bincount(y), kind="stable"))[y]
        rarest = np.full(units.max() + 1, rarity.max())
        np.minimum.at(rarest, units, rarity)
        return units, pd.factorize(rarest)[0]

    def check_split(self, pair: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return a user's split as two arrays of ids, refusing one that would leak."""
        if len(pair) != 2:
            raise ValueError(f"{name} must be a pair (train_ids, test_ids); it has {len(pair)} entries.")
        train, test = (self._check_ids(ids, name) for ids in pair)
        if len(shared := np.intersect1d(train, test)):
            raise ValueError(
                f"{name} has sample {position(shared[0])} in both its training and its test ids."
            )
        if (leaks := np.isin(self.groups[test], self.groups[train])).any():
            raise ValueError(
                f"{name} tests sample {position(test[leaks][0])} and trains on others of its group. "
                "Keep groups whole."
            )
        return train, test

    def _check_ids(self, given: Any, name: str) -> np.ndarray:
        ids, n = np.atleast_1d(given), len(self.y)
        if ids.ndim != 1 or ids.dtype.kind not in "iuf" or not np.isin(ids, np.arange(n)).all():
            raise ValueError(f"{name} must hold positions from 0 to {n - 1}; got {ids!r}.")
        if len(np.unique(ids)) < len(ids):
            raise ValueError(f"{name} lists a sample twice, which would put it in two folds. List each once.")
        return ids.astype(np.int64)

    def check_folds(self, given: np.ndarray, train: np.ndarray) -> np.ndarray:
        """Return the folds of the training ids, from what `read_folds` gave."""
        folds = given[train] if len(train) < len(given) == len(self.y) else given
        if len(folds) != len(train) or folds.min() < 0:
            raise ValueError(
                f"foldid has {np.sum(folds >= 0)} entries; give one for each of the {len(train)} "
                "training samples."
            )
        labels, folds = np.unique(folds, return_inverse=True)
        if len(labels) < 2:
            raise ValueError("foldid names one fold only; cross-validation needs at least two.")
        if pd.Series(folds).groupby(self.groups[train]).nunique().max() > 1:
            raise ValueError("foldid puts samples of one group in different folds. Keep groups whole.")
        return folds


def read_folds(foldid: Any, samples: Samples) -> np.ndarray | None:
    """Return fold codes for the training samples or, in their order, for all; -1 where there is none."""
    if foldid is None:
        return None
    if isinstance(foldid, str) or len(foldid) == len(samples):
        return encode_labels(samples.match(foldid=foldid)[0], "foldid")[1]
    codes, labels = encode_labels(foldid, "foldid")[1], row_labels(keyed(foldid))
    if labels is None or samples.labels is None:
        return codes
    return np.r_[codes, -1][locate(labels.tolist(), samples.labels, "foldid", "the samples", may_lack=True)]


def _test_counts(sizes: np.ndarray, ratio: float) -> np.ndarray:
    """Share the test set among strata by largest remainder, each giving one and keeping two if it can."""
    total = sizes.sum() - math.ceil(round(sizes.sum() * ratio, 9))
    if total == 0:
        return np.zeros_like(sizes)
    wanted, most = sizes * total / sizes.sum(), np.maximum(sizes - 2, 0)
    counts = np.minimum(np.maximum(wanted.astype(int), 1), most)
    while counts.sum() < min(total, most.sum()):
        counts[np.argmax(np.where(counts < most, wanted - counts, -np.inf))] += 1
    while counts.sum() > total and counts.max() > 1:
        counts[np.argmin(np.where(counts > 1, wanted - counts, np.inf))] -= 1
    return counts
