"""Sweeps of the Parafac2 model: rotate every slice, then give the rotated stack one Parafac sweep."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pyimp._input.cells import BLOCK_CELLS
from pyimp._runtime.memory import chunks
from pyimp.multiway._constrained.modes import Mode, divide, keep_best_component
from pyimp.multiway._cp import Total, compress, khatri_rao, on_bases, sweep_complete
from pyimp.multiway._observed import damping
from pyimp.multiway._search import MOST_FILLED, Problem, Starts
from pyimp.multiway._sliced.stack import Stack, add_changes


def lift(weights: np.ndarray, axis: int) -> np.ndarray:
    """Raise zeros a little, so that a projection turns to where the component would fit best."""
    if weights.all():
        return weights
    sizes = np.abs(weights).max(axis=axis, keepdims=True)
    return np.where(weights == 0, 1e-7 * np.where(sizes > 0, sizes, 1), weights)


def _slice_models(factors: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Return G diag(c_k) B' as (samples, starts, R, columns), with the sample weights `weights`."""
    starts, rank, count = weights.shape
    patterns = khatri_rao(factors[:-1])
    models = np.empty((count, starts, patterns.shape[2]))
    np.matmul(weights.mT, patterns, out=models.swapaxes(0, 1))
    return models.reshape(count, starts, rank, -1)


def disjoint_bases(stack: Stack, cross: np.ndarray, patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the best non-negative projections, and their sample weights (samples, starts, R).

    `cross` holds the products of the rows with `patterns` (starts, R, columns).
    """
    sizes = (patterns * patterns).sum(axis=2, keepdims=True)
    scaled = keep_best_component(cross.transpose(1, 2, 0), sizes).transpose(2, 0, 1)
    weights = np.sqrt(np.add.reduceat(scaled * scaled, stack.edges[:-1]))
    return np.ascontiguousarray(divide(scaled, weights.repeat(stack.lengths, axis=0))), weights


class Slices(Problem):
    """Parafac2 on a stack. The modes are G, B, (C) and samples; bases are (starts, rows, R).

    All starts share the stack, and each adds only what its own filling changes in the gaps.
    """

    def __init__(
        self, stack: Stack, full: Stack, modes: list[Mode], total: float, spans: dict[int, np.ndarray]
    ) -> None:
        """`stack` stands for `full`. `spans` holds a basis for each of B and C that is compressed in it."""
        self.stack, self.full, self.modes, self.total, self.spans = stack, full, modes, total, spans
        self.lossless = not spans and (stack.gaps is None) == (full.gaps is None)
        self.cells = int(full.lengths.max()) * full.values.shape[1]
        self.size = stack.values.size
        (rows, columns), self._guess = stack.values.shape, stack.values[*stack.missing[1:], None]
        self.missing = len(self._guess) / full.values.size
        self.cells_per_start = 2 * (modes[0].rank * (rows + len(stack) * columns) + len(self._guess))

    def sweep(self, trial: np.ndarray, last: Starts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        stack, factors = self.stack, self.split(trial)
        total: Total = self.total
        if self.modes[-1].nonneg:
            factors[-1] = np.maximum(factors[-1], 0)
        if stack.disjoint:
            patterns = khatri_rao(factors[1:-1])
            models = np.tile(patterns, (len(stack), 1, 1, 1))
        else:
            models = _slice_models(on_bases(factors, self.spans), lift(factors[-1], axis=2))
        bases = stack.times(models)
        if stack.gaps is not None:
            filling = self._filling(factors, last)
            add_changes(stack.missing, changes := filling - self._guess, bases, models, True)
            total = total + np.einsum("gs,gs->s", filling, filling)
        if stack.disjoint:
            bases, sizes = disjoint_bases(stack, bases, patterns)
            factors[-1] = sizes.transpose(1, 2, 0) if self.modes[-1].fixed is None else factors[-1]
        else:
            bases = stack.nearest_bases(bases)
        rotated = stack.turned(bases)
        if stack.gaps is not None:
            add_changes(stack.missing, changes, bases, rotated, False)
        data = rotated.reshape(*rotated.shape[:2], -1).swapaxes(0, 1)
        weights, errors = sweep_complete([(slice(None), data)], total, self.modes, factors, last, self.spans)
        if stack.gaps is not None:
            factors = self.split(weights)
            filling -= stack.at_gaps(bases, _slice_models(factors, factors[-1]))
            errors = np.maximum(errors - np.einsum("gs,gs->s", filling, filling), 0)
        return weights, errors, bases.swapaxes(0, 1)

    def _filling(self, factors: list[np.ndarray], last: Starts) -> np.ndarray:
        """Return the model's missing cells, (gaps, starts), drawn a little towards the mean sample's."""
        weights = factors[-1]
        if not last.bases.size:
            return self._guess.repeat(len(weights), axis=1)
        pull = damping(weights.shape[1], self.cells, last.errors / self.total)[:, None, None]
        models = _slice_models(factors, weights + pull * (weights.mean(axis=2, keepdims=True) - weights))
        return self.stack.at_gaps(last.bases.swapaxes(0, 1), models)

    def error(self, factors: list[np.ndarray], bases: np.ndarray) -> float:
        """Return the squared error over the observed cells, from the factors and bases of a single fit."""
        stack, patterns, error = self.stack, khatri_rao(factors[1:-1]), 0.0
        scores = bases @ factors[0].T * factors[-1].T.repeat(stack.lengths, axis=0)
        for rows in chunks(len(scores), max(BLOCK_CELLS // patterns.shape[1], 1)):
            residuals = scores[rows] @ patterns
            residuals -= stack.values[rows]
            if stack.gaps is not None:
                residuals[stack.gaps[rows]] = 0
            error += float(np.vdot(residuals, residuals))
        if stack.curves is not None:  # Shortening left out what no spline can fit.
            error += max(self.total - np.vdot(stack.values, stack.values) + (self._guess**2).sum(), 0)
        return float(error)

    def rotated(self, factors: list[np.ndarray], bases: np.ndarray) -> np.ndarray:
        """Return the stack of P_k'X_k, gaps filled, from the factors and bases of a single fit."""
        stack, bases = self.stack, np.ascontiguousarray(bases)[:, None]
        rotated = stack.turned(bases)
        if stack.gaps is not None:
            filling = stack.at_gaps(bases, _slice_models([each[None] for each in factors], factors[-1][None]))
            add_changes(stack.missing, filling - self._guess, bases, rotated, False)
        return rotated.reshape(len(stack), *(mode.size for mode in self.modes[:-1]))

    def filled(self, fit: Starts) -> tuple["Slices", float]:
        if self.stack.gaps is None:
            return self, fit.errors[0]
        factors, stack = (
            self.split(fit.weights),
            replace(self.stack, values=self.stack.values.copy(), gaps=None),
        )
        stack.values[self.stack.gaps] = filling = self._filling(factors, fit)[:, 0]
        problem = Slices(stack, self.full, self.modes, self.total + float(filling @ filling), {})
        misfit = (
            filling - self.stack.at_gaps(fit.bases.swapaxes(0, 1), _slice_models(factors, factors[-1]))[:, 0]
        )
        return problem, fit.errors[0] + misfit @ misfit

    def compressed(self, pilot: Callable[[], Starts]) -> Problem:
        """Fill the gaps, and compress the columns, then the rows."""
        if self.stack.disjoint or self.missing > MOST_FILLED:
            return self
        whole = self.filled(pilot())[0] if self.missing else self
        stack, values, total = whole.stack, whole.stack.values, whole.total
        array = values.reshape(-1, *(mode.size for mode in self.modes[1:-1]))
        core, spans = compress(array, self.modes[0].rank, uses=10)
        small = Stack(core.reshape(len(core), -1), stack.edges)
        if stack.curves is not None:
            edges = np.arange(len(stack) + 1) * stack.width
            small = Stack(small.turned(stack.curves).reshape(edges[-1], -1), edges)
        if (small := small.shortened()).values.size > 0.7 * values.size and stack.curves is None:
            return self
        return Slices(small, self.full, self.modes, total, {m + 1: each for m, each in spans.items()})
