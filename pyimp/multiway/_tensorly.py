"""Fits by TensorLy's solvers: from the start that the search found, or from their own."""

import copy
import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from pyimp._runtime.random import RandomSource
from pyimp.multiway._diagnostics import assess
from pyimp.multiway._observed import Incomplete
from pyimp.multiway._search import (
    DEGENERATE,
    LAP,
    RESTARTS,
    STALLED_GAIN,
    Problem,
    Settings,
    Starts,
    triple_cosine,
)
from pyimp.multiway._sliced.sweeps import Slices

_LARGEST = 2**23  # TensorLy copies the data several times, which a larger array cannot afford.
_LEAST_TOL = 1e-14  # TensorLy never stops at 0.
# New samples are placed by plain least squares, which would not agree with a fit under these options.
_UNSUPPORTED = ("l2_reg", "sparsity", "sparsity_coefficients", "mask", "fixed_modes")


def solver_kind(solver: Any) -> str | None:
    """Return "parafac" or "parafac2" for an instance of TensorLy's that fits that model; else None."""
    from tensorly.decomposition import CP, CP_NN, CP_NN_HALS, Parafac2

    if not isinstance(solver, CP | CP_NN | CP_NN_HALS | Parafac2):
        return None
    for name in _UNSUPPORTED:
        if np.any(getattr(solver, name, None)):
            raise ValueError(f"New samples cannot be placed under TensorLy's option {name}. Leave it out.")
    return "parafac2" if isinstance(solver, Parafac2) else "parafac"


def nonneg_axes(solver: Any, n_axes: int) -> list[int]:
    """Return the axes of the data whose weights an instance of TensorLy's keeps non-negative."""
    from tensorly.decomposition import CP_NN

    axes: Any = "all" if isinstance(solver, CP_NN) else getattr(solver, "nn_modes", None)
    return list(range(n_axes) if axes == "all" else axes or ())


def _lacks(problem: Any) -> str | None:
    """Name what TensorLy would need to express the problem."""
    is_sliced, fixed = isinstance(problem, Slices), [mode.fixed is not None for mode in problem.modes]
    is_shaped = any(fixed) or problem.stack.curves is not None if is_sliced else all(fixed)
    if is_shaped or not all(mode.plain for mode in problem.modes):
        return 'constraint but "nonneg"'
    return "4-way Parafac2" if is_sliced and len(fixed) > 3 else None


def _refusal(lack: str) -> ValueError:
    return ValueError(f'TensorLy has no {lack}. Leave that out, or use solver="auto".')


class _Handover:
    """A problem in TensorLy's terms. `order` says which of the problem's modes stands on each axis."""

    def __init__(self, problem: Any, given: Any) -> None:
        """Set up the solver `given`, or for a name a new one."""
        from tensorly.decomposition import CP, CP_NN_HALS, Parafac2

        modes, self.total, is_sliced = problem.modes, problem.total, isinstance(problem, Slices)
        # The samples go first, but after any fixed modes, since TensorLy always updates the last.
        axes = sorted(range(len(modes)), key=lambda axis: modes[axis - 1].fixed is None)
        self.order, rank = [(axis - 1) % len(modes) for axis in axes], modes[0].rank
        nonneg = [axis for axis, m in enumerate(self.order) if modes[m].nonneg]
        n_fixed = sum(mode.fixed is not None for mode in modes)
        solver = copy.copy(given)
        if is_sliced:
            self.data, gaps = problem.stack.values, problem.stack.gaps
            solver = Parafac2(rank, n_iter_parafac=1) if isinstance(given, str) else solver
            solver.nn_modes = nonneg or None
        else:
            self.data = problem.X.transpose(axes)
            gaps = np.isnan(self.data) if isinstance(problem, Incomplete) else None
            if isinstance(given, str):
                solver = CP_NN_HALS(rank, nn_modes=nonneg) if nonneg else CP(rank)
                solver.fixed_modes = list(range(n_fixed))
        self.solver = solver
        if gaps is not None:
            if not hasattr(solver, "mask"):
                raise _refusal("non-negative HALS with missing cells")
            solver.mask, self.data = 1.0 - gaps, np.nan_to_num(self.data)
        if is_sliced:
            self.data = problem.stack.split(self.data)
            solver.mask = None if gaps is None else problem.stack.split(solver.mask)

    def run(self, **options: Any) -> Starts | None:
        """Let a copy of the solver iterate until it stops. Return None if it breaks down."""
        solver = copy.copy(self.solver)
        vars(solver).update(options, return_errors=True)
        try:
            tensor = solver.fit_transform(self.data)
        except (np.linalg.LinAlgError, FloatingPointError):
            return None
        factors = [tensor.factors[axis].T for axis in np.argsort(self.order)]
        weights = np.hstack([*factors[:-1], factors[-1] * tensor.weights[:, None]])
        norms = np.r_[np.inf, np.inf, solver.errors_]  # Of the residuals, as shares of the data's.
        converged = len(norms) > 3 and abs(norms[-2] - norms[-1]) < solver.tol
        bases = np.concatenate(tensor.projections) if hasattr(tensor, "projections") else np.empty(0)
        state = weights, self.total * norms[-1] ** 2, len(norms) - 2 or solver.n_iter_max, converged, bases
        return Starts(*(np.array([each]) for each in state)) if np.isfinite(weights).all() else None


def finish(problem: Problem, start: Starts, settings: Settings) -> Starts | None:
    """Let TensorLy iterate from the search's best start to its own stopping rule, if it can."""
    left = settings.max_iter - start.sweeps[0]
    if left < 2 or problem.size > _LARGEST or _lacks(problem):
        return None
    # A mask would let TensorLy undo the damping around gaps. On the filled data it lowers the damped error.
    problem, before = problem.filled(start)
    handover, error = _Handover(problem, "auto"), before / problem.total
    factors, gain = problem.split(start.weights[0]), max(settings.tol, _LEAST_TOL)
    if settings.stop_degenerate and triple_cosine(factors) < DEGENERATE:
        gain = max(gain, STALLED_GAIN / LAP * error)
    init = np.ones(settings.rank), [factors[m].T for m in handover.order]
    with np.errstate(all="raise", under="ignore"):
        # TensorLy's tolerance applies to the root of the error.
        found = handover.run(init=init, tol=gain / (2 * np.sqrt(max(error, gain))), n_iter_max=left)
    if found is None or found.errors[0] > before + 1e-13 * problem.total:
        return None
    return replace(found, sweeps=found.sweeps + start.sweeps)


def fit_alone(problem: Any, solver: Any, settings: Settings, source: RandomSource) -> Starts:
    """Return the best of TensorLy's own starts. `solver` is "tensorly", or an instance."""
    if lack := _lacks(problem):
        raise _refusal(lack)
    if any(mode.fixed is not None or mode.start is not None for mode in problem.modes):
        raise _refusal("own starts beside fixed or starting weights")
    handover = _Handover(problem, solver)
    if solver == "tensorly":
        tol = max(settings.tol, _LEAST_TOL) / 2
        vars(handover.solver).update(init="random", tol=tol, n_iter_max=settings.max_iter)
    own_seed = copy.deepcopy(handover.solver.random_state)
    count = settings.n_starts if handover.solver.init == "random" and own_seed is None else 1
    seeds = map(source.seed, range(RESTARTS * count)) if own_seed is None else [own_seed]
    with np.errstate(all="ignore"):
        # A start in which a component dies breaks down, and another is drawn in its place.
        runs = (handover.run(rank=settings.rank, random_state=seed) for seed in seeds)
        fits = list(itertools.islice(filter(None, runs), count))
    if not fits:
        raise ValueError('TensorLy broke down in every start. Fit fewer components, or use solver="auto".')
    if isinstance(problem, Slices):
        return min(fits, key=lambda fit: problem.error(problem.split(fit.weights[0]), fit.bases[0]))
    return min(fits, key=lambda fit: assess(problem.X, problem.split(fit.weights[0]))[0])
