"""Fits by TensorLy's solvers: from the start that the search found, or from their own."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyimp.multiway._search import Starts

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


@dataclass(frozen=True, eq=False)
class Handover:
    """A problem in TensorLy's terms. `modes` says which of the problem's modes stands on each axis."""

    solver: Any
    data: Any
    modes: list[int]

    def run(self, total: float, **options: Any) -> Starts | None:
        """Let a copy of the solver iterate until it stops. Return None if it breaks down."""
        solver = copy.copy(self.solver)
        vars(solver).update(options, return_errors=True)
        try:
            tensor = solver.fit_transform(self.data)
        except (np.linalg.LinAlgError, FloatingPointError):
            return None
        factors = [tensor.factors[axis].T for axis in np.argsort(self.modes)]
        weights = np.hstack([*factors[:-1], factors[-1] * tensor.weights[:, None]])
        norms = np.r_[np.inf, np.inf, solver.errors_]  # Of the residuals, as shares of the data's.
        converged = len(norms) > 3 and abs(norms[-2] - norms[-1]) < solver.tol
        bases = np.array(tensor.projections).mT if hasattr(tensor, "projections") else np.empty(0)
        state = weights, total * norms[-1] ** 2, len(norms) - 2 or solver.n_iter_max, converged, bases
        return Starts(*(np.array([each]) for each in state)) if np.isfinite(weights).all() else None
