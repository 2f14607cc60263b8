"""Least squares on the observed cells: Parafac sweeps around gaps, and the weights of new samples."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from pyimp._input.cells import KEPT_CELLS, blocks, sum_of_squares
from pyimp.multiway._constrained.modes import Mode, per_level
from pyimp.multiway._cp import (
    Blocks,
    Complete,
    compress,
    contract,
    current_weights,
    khatri_rao,
    product_without,
    times,
)
from pyimp.multiway._kernels import solve_levels
from pyimp.multiway._projection import Projection
from pyimp.multiway._search import MOST_FILLED, Problem, Starts

# Up to this share of missing cells, it is quicker to take them out of a sum than to add up the others.
FEW_GAPS = 0.02


def damping(rank: int, cells: int, unexplained: np.ndarray | float) -> np.ndarray:
    """Return the weight with which a sample's missing cells are drawn to those of the mean sample.

    R / cells times the noise's share is what a normal prior on the weights would give. Real residuals
    are not independent, so no sample counts as more than 100 cells a component.
    """
    return max(rank / cells, 0.01) * np.clip(unexplained, 1e-8, 1)


def spread(X: np.ndarray) -> tuple[np.ndarray, float]:
    """Return each cell's mean over the samples that have it (else 0), and the sum of squares about it."""
    sums, counts = np.zeros((2, math.prod(X.shape[1:])))
    for _, block in blocks(X):
        own = block.sum(axis=0)
        gaps = np.isnan(own)
        sums += np.where(gaps, 0, own)
        counts += len(block) * ~gaps
        if gaps.any():
            seen = ~np.isnan(part := block.compress(gaps, axis=1))
            sums[gaps] += np.where(seen, part, 0).sum(axis=0)
            counts[gaps] += seen.sum(axis=0)
    means = sums / np.maximum(counts, 1)
    return means, sum(sum_of_squares(block - means)[0] for _, block in blocks(X))


@functools.cache
def _pair_index(rank: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    first, second = np.triu_indices(rank)
    position = np.empty((rank, rank), dtype=np.intp)
    position[first, second] = position[second, first] = np.arange(len(first))
    return first, second, position


def _pairs(weights: np.ndarray) -> np.ndarray:
    """Return the product of each pair of components, as if it were a component."""
    first, second, _ = _pair_index(weights.shape[1])
    return weights.take(first, axis=1) * weights.take(second, axis=1)


def _unpair(sums: np.ndarray, rank: int) -> np.ndarray:
    """Turn sums for pairs (starts, pairs, levels) into matrices (starts, levels, R, R)."""
    return sums.mT.take(_pair_index(rank)[2], axis=2)


@dataclass(frozen=True)
class _AllBut:
    """A matrix of ones but for a few `gaps`, to multiply by from the left."""

    gaps: Any
    ndim = 2
    __array_ufunc__ = None

    @functools.cached_property
    def T(self) -> "_AllBut":
        return _AllBut(self.gaps.T)

    def __rmatmul__(self, left: np.ndarray) -> np.ndarray:
        return left.sum(axis=1, keepdims=True) - (self.T.gaps @ left.T).T


def separate(block: np.ndarray) -> tuple[np.ndarray, Any]:
    """Return the block with 0 in its gaps, and a matrix with 1 for each observed cell."""
    gaps = np.isnan(block)
    if np.count_nonzero(gaps) > FEW_GAPS * block.size:
        return np.where(gaps, 0, block), 1.0 - gaps
    cells = np.divmod(np.flatnonzero(gaps), block.shape[1])
    if len(cells[0]):
        block = block.copy()
        block[cells] = 0
    return block, _AllBut(csr_array((np.ones(len(cells[0])), cells), shape=block.shape))


def own_grams(patterns: np.ndarray, seen: Any) -> np.ndarray:
    """Return the products of `patterns` (starts, R, cells) over each sample's cells, (starts, n, R, R)."""
    return _unpair(times(_pairs(patterns), seen.T), patterns.shape[1])


def _damped(
    gram: np.ndarray, grams: np.ndarray, cross: np.ndarray, centre: np.ndarray, pull: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Add to each sample's equations the pull of its missing cells towards the weights `centre`."""
    gaps = pull[:, None, None, None] * (gram[:, None] - grams)
    return grams + gaps, cross + np.einsum("sirq,sq->sri", gaps, centre)


def projection(
    X: np.ndarray, patterns: np.ndarray, nonneg: bool, centre: np.ndarray, pull: float
) -> Projection:
    """Return the least-squares problem of each row of `X` on `patterns` (R, cells)."""
    rank, stacked = len(patterns), patterns[None]
    gram, cross = stacked @ stacked.mT, times(stacked, X.T)
    gapped, grams = np.flatnonzero(np.isnan(cross[0, 0])), gram[:, None]
    if len(gapped):
        values, observed = separate(X[gapped])
        own, grams = own_grams(stacked, observed), grams.repeat(len(X), axis=1)
        grams[:, gapped], cross[..., gapped] = _damped(
            gram, own, times(stacked, values.T), centre[None], np.array([pull])
        )

    def solve(sums: np.ndarray) -> np.ndarray:
        allowed = np.ones(sums.shape[1:], dtype=bool)
        return solve_levels(grams.repeat(len(sums), axis=0), np.ascontiguousarray(sums), allowed, nonneg)

    if nonneg:
        return Projection(patterns, lambda changes: solve(cross + changes))
    # Free weights are linear in the sums, so one solve for each sum serves all changes.
    intact, slopes = solve(cross), solve(np.eye(rank)[..., None].repeat(grams.shape[1], axis=2))
    if len(gapped):
        return Projection(patterns, lambda changes: intact + np.einsum("mqn,qrn->mrn", changes, slopes))
    return Projection(slopes[..., 0].T @ patterns, lambda changes: intact + changes)


class Incomplete(Problem):
    """An array with missing cells, whose other `cells` have the sum of squares `variation` about their means.

    Each level is solved on its own observed cells, which needs far fewer sweeps than filling the gaps.
    """

    def __init__(self, X: np.ndarray, modes: list[Mode], total: float, variation: float, cells: int) -> None:
        self.size, self.missing = X.size, 1 - cells / X.size
        self.X, self.modes, self.total, self.variation = X, modes, total, variation
        self.cells_per_start = modes[0].rank ** 2 * (X[0].size + 3 * len(X))
        self._kept: list[tuple[slice, np.ndarray, Any]] = []
        if X.size <= KEPT_CELLS:
            self._kept = list(self._read())

    def _read(self) -> Iterable[tuple[slice, np.ndarray, Any]]:
        return self._kept or ((rows, *separate(block)) for rows, block in blocks(self.X))

    def sweep(self, trial: np.ndarray, last: Starts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        factors, rank = self.split(trial), trial.shape[1]
        current, centre = current_weights(factors, last), factors[-1].mean(axis=2)
        pull = damping(rank, self.X[0].size, last.errors / self.variation)
        self._update_shared(
            factors, current, np.sqrt(pull)[:, None, None] * (factors[-1] - centre[..., None])
        )
        patterns = khatri_rao(factors[:-1])
        pairs, gram = _pairs(patterns), patterns @ patterns.mT
        sums = [(times(patterns, values.T), times(pairs, seen.T)) for _, values, seen in self._read()]
        cross, paired = (np.concatenate(each, axis=2) for each in zip(*sums, strict=True))
        grams = _unpair(paired, rank)
        pulled_grams, pulled_cross = _damped(gram, grams, cross, centre, pull)
        factors[-1] = weights = self.modes[-1].solve(gram, pulled_cross, current[-1], pulled_grams)
        errors = self.total + ((per_level(grams, weights) - 2 * cross) * weights).sum(axis=(1, 2))
        return np.concatenate(factors, axis=2), np.maximum(errors, 0), last.bases

    def _fill(self, fit: Starts) -> Iterator[tuple[slice, np.ndarray, float]]:
        """Yield each block filled by the damped model of `fit`, and the plain model's error in its gaps."""
        *shared, samples = self.split(fit.weights[0])
        patterns, pull = (
            khatri_rao(shared),
            damping(len(samples), self.X[0].size, fit.errors[0] / self.variation),
        )
        pulls = pull * (samples.mean(axis=1) - samples.T)
        for rows, block in blocks(self.X):
            block, gaps = block.copy(), np.isnan(block)
            gapped = gaps.any(axis=1)
            own = np.flatnonzero(gaps[gapped])
            plain, misfit = ((each[rows][gapped] @ patterns).take(own) for each in (samples.T, pulls))
            block.put(np.flatnonzero(gaps), plain + misfit)
            yield rows, block, misfit @ misfit

    def filled(self, fit: Starts) -> tuple[Problem, float]:
        _, parts, misfits = zip(*self._fill(fit), strict=True)
        X = (np.concatenate(parts) if parts[1:] else parts[0]).reshape(self.X.shape)
        return Complete(X, self.modes, sum_of_squares(X)[0], {}), fit.errors[0] + sum(misfits)

    def compressed(self, pilot: Callable[[], Starts]) -> Problem:
        squares = {}

        def read(_: np.ndarray) -> Blocks:
            for rows, block, _misfit in self._fill(pilot()):
                squares[rows.start] = float(np.vdot(block, block))
                yield rows, block

        if self.X.ndim < 3 or self.missing > MOST_FILLED:
            return self
        core, bases = compress(self.X, self.modes[0].rank, read=read)
        return Complete(core, self.modes, sum(squares.values()), bases) if bases else self

    def _update_shared(self, factors: list[np.ndarray], current: list[np.ndarray], away: np.ndarray) -> None:
        """Solve the shared modes in place. Observed cells count with the sample weights, gaps with `away`."""
        samples, shared = factors[-1], factors[:-1]
        pairs, partial, paired = _pairs(samples) - _pairs(away), np.zeros(1), np.zeros(1)
        for rows, values, seen in self._read():
            partial = partial + times(samples[..., rows], values)
            paired = paired + times(pairs[..., rows], seen)
        for m, mode in enumerate(self.modes[:-1]):
            others = product_without([each @ each.mT for each in shared] + [np.ones(1)], m)
            gaps = others * (away @ away.mT)
            grams = _unpair(contract(paired, list(map(_pairs, shared)), m), mode.rank) + gaps[:, None]
            bound = others * (samples @ samples.mT) + gaps
            factors[m] = shared[m] = mode.solve(bound, contract(partial, shared, m), current[m], grams)
