"""Alternating least squares from many starts at once, for any model that can make one sweep."""

import copy
import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pyimp._runtime.kernels import kernel
from pyimp._runtime.random import NumpySource, RandomSource
from pyimp.multiway._constrained.modes import Mode, divide

#: A triple cosine below this marks two components that largely cancel each other.
DEGENERATE = -0.85

# Starts are first compared once a sweep gains less than this share of the error, or after so many sweeps.
ROUGH_GAIN, ROUGH_SWEEPS = 1e-6, 300
# Every LAP sweeps a start is dropped if, at its pace, it needs over PATIENCE laps to catch the leader.
LAP, PATIENCE = 10, 30
# A degenerate start has stalled once a lap gains less than this share of its error.
STALLED_GAIN = 1e-4
FEW_RESTARTS, RESTARTS = 2, 20
UNSHAPED_STARTS, UNSHAPED_GAIN = 3, 1e-5
# The best few distinct fits of compressed data, if nearly as good as the best, go on to the full data.
FINALISTS, FINALIST_MARGIN = 3, 0.05
WORKING_CELLS = 2**23
# Up to this share of missing cells, starts are compared on data filled by so many sweeps of one start.
MOST_FILLED, PILOT_SWEEPS = 0.25, 10
# What the filling may get wrong, as a share of the error.
FILLING_ERROR = 0.02


@dataclass(frozen=True)
class Settings:
    """How a model is fitted."""

    rank: int
    n_starts: int
    tol: float
    max_iter: int
    staged: bool = True  # Compare the starts roughly, on compressed data, before refining the best.
    extrapolate: bool = True  # Begin each sweep a step further along the path of the last two.
    drop_hopeless: bool = True  # End a start that cannot catch the leader.
    stop_degenerate: bool = False  # End a degenerate start once it stalls.
    exact_shapes: bool = False  # Solve shaped modes to convergence in every sweep.
    hand_over: bool = True  # Let TensorLy iterate from the best start.
    standardise: bool = True  # Fix signs, and scales even beside a fixed mode.


AS_IN_R = {"exact_shapes": True} | dict.fromkeys(
    ["staged", "extrapolate", "drop_hopeless", "hand_over", "standardise"], False
)


@dataclass
class Starts:
    """The state of several starts; each array has them along its first axis."""

    weights: np.ndarray  # (starts, R, levels of all modes side by side)
    errors: np.ndarray  # Squared error over the observed cells.
    sweeps: np.ndarray
    converged: np.ndarray
    bases: np.ndarray  # Parafac2's projections; empty in Parafac and before the first sweep.

    @classmethod
    def at(cls, weights: np.ndarray, sweeps: np.ndarray | int = 0) -> "Starts":
        """Return starts whose error is not yet known."""
        count = len(weights)
        made = np.zeros(count, dtype=int) + sweeps
        return cls(weights, np.full(count, np.inf), made, np.zeros(count, dtype=bool), np.empty((count, 0)))

    def __getitem__(self, index: np.ndarray) -> "Starts":
        return Starts(*(values[index] for values in vars(self).values()))


class Problem(ABC):
    """Data and modes, the sample mode last."""

    modes: list[Mode]
    total: float  # Sum of squares of the observed cells.
    size: int  # The number of cells.
    cells_per_start: int  # Roughly, the size of the largest array that a sweep makes for one start.
    missing = 0.0  # The share of missing cells.
    lossless = True  # Whether errors here are those on the full data.

    @functools.cached_property
    def edges(self) -> list[int]:
        """Where each mode's levels begin in a start's weights, and where the last one's end."""
        return [0, *itertools.accumulate(mode.size for mode in self.modes)]

    @property
    def holds_shapes(self) -> bool:
        """Whether the first sweep holds the signed shapes, which would waste a start that the user gave."""
        if any(mode.start is not None for mode in self.modes):
            return False
        return any(mode.leads for mode in self.modes) and any(mode.sign_free for mode in self.modes)

    def split(self, weights: np.ndarray) -> list[np.ndarray]:
        """Return each mode's part of `weights`, as views."""
        return [weights[..., begin:end] for begin, end in itertools.pairwise(self.edges)]

    @abstractmethod
    def sweep(self, trial: np.ndarray, last: Starts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Update every mode once from the weights `trial`; return the weights, errors and bases."""

    def filled(self, fit: Starts) -> tuple["Problem", float]:
        """Return the problem with its gaps filled by the damped model of `fit`, and its error there."""
        return self, fit.errors[0]

    def compressed(self, pilot: Callable[[], Starts]) -> "Problem":
        """Return a smaller problem with nearly the same solutions, or this one. `pilot` fits it roughly."""
        return self


def triple_cosine(factors: list[np.ndarray]) -> np.ndarray:
    """Return the lowest product over modes of the cosines between two components; NaN if there is one."""
    units = [divide(each, np.linalg.norm(each, axis=-1, keepdims=True)) for each in factors]
    products = np.prod([each @ each.mT for each in units], axis=0)
    others = np.where(np.eye(products.shape[-1], dtype=bool), np.nan, products)
    return np.fmin.reduce(others, axis=(-2, -1))


def search(problem: Problem, first: np.ndarray, settings: Settings, source: RandomSource) -> Starts:
    """Return the best fit, as one start, from the starting weights `first`."""
    # Restarts have their own stream, so that `source` stays where R's would be.
    spare = NumpySource(source.seed(0))
    if not settings.staged:
        return _leaders(problem, Starts.at(first), settings, spare, 0.0, 1)
    brief = replace(settings, max_iter=PILOT_SWEEPS)
    pilot = functools.cache(lambda: _leaders(problem, Starts.at(first[:1]), brief, spare, ROUGH_GAIN, 1))
    small = problem.compressed(pilot)
    best = _in_stages(problem, small, first, settings, spare)
    filler = pilot() if problem.missing and small is not problem else best
    # A poor filling hides weak components, so the search is repeated with a much better one.
    least = settings.tol * problem.total
    while problem.missing * (filler.errors[0] - best.errors[0]) > FILLING_ERROR * best.errors[0] + least:
        filler = best
        again = _in_stages(
            problem, problem.compressed(functools.partial(copy.copy, filler)), first, settings, spare
        )
        best = min(best, again, key=lambda each: each.errors[0])
    return best


def _in_stages(
    problem: Problem, small: Problem, first: np.ndarray, settings: Settings, spare: RandomSource
) -> Starts:
    # The full data always gets a sweep of its own.
    most = max(settings.max_iter - (small is not problem), 1)
    rough = replace(settings, max_iter=min(most, ROUGH_SWEEPS))
    if problem.holds_shapes:
        first = _around_shapes(small, first)
    if len(first) > 1 and any(mode.traps_starts for mode in problem.modes):
        first = np.concatenate([first, _shaped_start(small, first[:UNSHAPED_STARTS], rough, spare)])
    best = _leaders(small, Starts.at(first), rough, spare, ROUGH_GAIN, 1 if small.lossless else FINALISTS)
    if best.sweeps.max() < most:
        best = _leaders(small, best, replace(settings, max_iter=most), spare, 0.0, len(best.errors))
    if small is not problem:
        best = best[best.errors <= (1 + FINALIST_MARGIN) * best.errors[0]]
        best = _leaders(problem, Starts.at(best.weights, best.sweeps), settings, spare, 0.0, 1)
    return best


def _around_shapes(problem: Problem, first: np.ndarray) -> np.ndarray:
    """Sweep once with the shapes held, so that the other modes take signs under which no shape dies."""
    held = copy.copy(problem)
    held.modes = [copy.copy(mode) for mode in problem.modes]
    for mode, part in zip(held.modes, problem.split(first), strict=True):
        mode.fixed = part if mode.leads else mode.fixed
    return held.sweep(first, Starts.at(first))[0]


def _shaped_start(problem: Problem, first: np.ndarray, settings: Settings, spare: RandomSource) -> np.ndarray:
    """Return the fit without shapes, its components turned and ordered to suit them.

    A random start often has a component upside down, or on the wrong levels, and cannot get out of that.
    """
    from scipy.optimize import linear_sum_assignment

    relaxed = copy.copy(problem)
    relaxed.modes = [
        mode.relaxed() if mode.signed_shape or mode.traps_starts else mode for mode in problem.modes
    ]
    weights = _leaders(relaxed, Starts.at(first), settings, spare, UNSHAPED_GAIN, 1).weights
    pairs = list(zip(problem.modes, problem.split(weights[0]), strict=True))
    misfits = [mode.misfits(part).min(axis=0) for mode, part in pairs if mode.signed_shape]
    if misfits and not any(mode.labelled for mode in relaxed.modes):
        weights[0] = weights[0, linear_sum_assignment(sum(misfits))[1]]
    absorbing = [part for mode, part in pairs if mode.sign_free][:1]
    for mode, part in pairs:
        if mode.signed_shape:
            upright, turned = mode.misfits(part).diagonal(axis1=1, axis2=2)
            for each in (part, *absorbing):
                each[turned < upright] *= -1
    return weights


def _leaders(
    problem: Problem, starts: Starts, settings: Settings, spare: RandomSource, share: float, count: int
) -> Starts:
    """Run `starts` in batches that fit in memory, and return the best `count` with distinct errors."""
    size, ended = max(WORKING_CELLS // problem.cells_per_start, 1), []
    for batch in np.split(np.arange(len(starts.errors)), range(size, len(starts.errors), size)):
        ended += _Run(problem, starts[batch], settings, spare, share).finish()
        ended.sort(key=lambda each: each.errors[0])
        steps = np.diff([each.errors[0] for each in ended], prepend=-np.inf)
        ended = list(itertools.compress(ended, steps >= 1e-4 * ended[0].errors[0]))[:count]
    return Starts(*map(np.concatenate, zip(*(vars(each).values() for each in ended), strict=True)))


@kernel
def _advance(
    weights: np.ndarray,
    errors: np.ndarray,
    old_weights: np.ndarray,
    old_errors: np.ndarray,
    least: np.ndarray,
    streak: np.ndarray,
    extrapolate: bool,
    edges: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Undo the sweeps that raised the error, and count those that gained over `least`, all in place.

    Returns the next trial, which starts were undone, which have converged, and which components live.
    """
    count, rank, _ = weights.shape
    trial, alive = np.empty(weights.shape), np.ones((count, rank), np.bool_)
    worse, converged = np.empty(count, np.bool_), np.empty(count, np.bool_)
    for s in range(count):
        gained = old_errors[s] - errors[s] > least[s]
        worse[s], converged[s] = not errors[s] <= old_errors[s], not gained and streak[s] <= 1
        errors[s] = old_errors[s] if worse[s] else errors[s]
        streak[s] = streak[s] + 1 if gained and extrapolate else 0
        pace = max(streak[s] - 1, 0) / (streak[s] + 2)
        for r in range(rank):
            for m in range(len(edges) - 1):
                used = False
                for i in range(edges[m], edges[m + 1]):
                    value = weights[s, r, i] = old_weights[s, r, i] if worse[s] else weights[s, r, i]
                    trial[s, r, i] = value + pace * (value - old_weights[s, r, i])
                    used |= value != 0
                alive[s, r] &= used
    return trial, worse, converged, alive


class _Run:
    """Sweeps of a batch of starts, each until it gains less than tol * total + share * error.

    A sweep begins from Nesterov's extrapolation of the last two. It is kept only if it lowers the
    error, and only a sweep without extrapolation can end a start.
    """

    def __init__(
        self, problem: Problem, starts: Starts, settings: Settings, spare: RandomSource, share: float
    ) -> None:
        self.problem, self.settings, self.spare, self.share = problem, settings, spare, share
        self.now, self.trial, self.lap_errors = starts, starts.weights, starts.errors
        self.streak = np.zeros(len(starts.errors))  # Sweeps in a row that gained.
        self.restarts = np.zeros(len(starts.errors))
        self.edges = np.array(problem.edges)
        self.ended: list[Starts] = []

    def finish(self) -> list[Starts]:
        """Sweep until every start has ended, and return each by itself."""
        for sweep in itertools.count(1):
            self._step()
            over = self.now.sweeps >= self.settings.max_iter
            if sweep % LAP == 0:
                over |= self._end_lap()
            over |= self.now.converged
            if over.any():
                self.ended += [self.now[k] for k in np.argwhere(over)]
                if over.all():
                    break
                for name in ("now", "trial", "lap_errors", "streak", "restarts"):
                    setattr(self, name, getattr(self, name)[~over])
        return self.ended

    def _step(self) -> None:
        last = self.now
        weights, errors, bases = self.problem.sweep(self.trial, last)
        weights = np.ascontiguousarray(weights)
        least = self.settings.tol * self.problem.total + self.share * errors
        self.trial, worse, converged, alive = _advance(
            weights,
            errors,
            last.weights,
            last.errors,
            least,
            self.streak,
            self.settings.extrapolate,
            self.edges,
        )
        if bases.size and worse.any():
            bases[worse] = last.bases[worse]
        self.now = Starts(weights, errors, last.sweeps + 1, converged, bases)
        if not alive.all():
            # A start that keeps dying behind a whole one is not worth the full number of tries.
            behind = errors > errors.min(where=alive.all(axis=1), initial=np.inf)
            self._restart(~alive & (self.restarts < np.where(behind, FEW_RESTARTS, RESTARTS))[:, None])

    def _restart(self, dead: np.ndarray) -> None:
        """Redraw dead components, so small that the fit does not suffer while they find their place.

        Each try is more peaked: what is left for a non-negative component may lie in a few cells only.
        """
        for s in np.flatnonzero(dead.any(axis=1)):
            self.trial[s] = self.now.weights[s]
            for mode, part in zip(self.problem.modes, self.problem.split(self.trial[s]), strict=True):
                if mode.fixed is None:
                    size = (np.abs(part).mean() or 1.0) * (1e-3 if mode is self.problem.modes[-1] else 1)
                    rows = mode.draw(self.spare)[dead[s]]
                    rows /= np.abs(rows).max(axis=1, keepdims=True)
                    part[dead[s]] = size * rows * np.abs(rows) ** (4 * self.restarts[s])
            self.restarts[s] += 1
            self.streak[s], self.now.converged[s] = 0, False

    def _end_lap(self) -> np.ndarray:
        """Mark stalled degenerate starts as converged, and return which starts are hopeless.

        A degenerate path has no optimum at its end. Following it gains next to nothing, and makes the
        sample weights ever more collinear, and so useless as features.
        """
        errors = self.now.errors
        leader = min([errors.min(), *(each.errors[0] for each in self.ended)])
        pace, self.lap_errors = self.lap_errors - errors, errors
        if self.settings.stop_degenerate:
            degenerate = triple_cosine(self.problem.split(self.now.weights)) < DEGENERATE
            self.now.converged |= degenerate & (pace < STALLED_GAIN * errors)
        return self.settings.drop_hopeless & (errors - leader > PATIENCE * pace)
