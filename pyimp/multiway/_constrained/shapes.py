"""The curve nearest to one component that is smooth, periodic, monotone, unimodal or a mix of these."""

import numpy as np

from pyimp.multiway._constrained.codes import INGREDIENTS, Constraint
from pyimp.multiway._kernels import fit_unimodal


def curve_basis(constraint: Constraint, allowed: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of curves that are 0 if not allowed, and smooth or periodic as asked."""
    from scipy.interpolate import BSpline
    from scipy.linalg import null_space, orth

    parts, levels = INGREDIENTS[constraint.code], np.flatnonzero(allowed)
    if "S" in parts and len(levels) > 1:
        degree, skipped = constraint.degree, int(not constraint.intercept)
        df = round(min(constraint.df, len(allowed) - 1) * allowed.mean()) + (parts == "OSP")
        breaks = np.quantile(levels, np.linspace(0, 1, max(df - degree + skipped + 1, 2)))
        splines = BSpline.design_matrix(levels, np.pad(breaks, degree, mode="edge"), degree)
        spanned = orth(splines.toarray()[:, skipped:])
    else:
        spanned = np.eye(len(levels))
    basis = np.zeros((len(allowed), spanned.shape[1]))
    basis[levels] = spanned
    if "P" in parts and np.abs(basis[0] - basis[-1]).max() > 1e-12:
        return basis @ null_space(basis[:1] - basis[-1:])
    return basis


class Shape:
    """The curves that one component may take.

    They form one convex cone for each place where the curve may turn, inside the span of `basis`.
    Without a basis, isotonic regression solves the problem alone.
    """

    def __init__(self, constraint: Constraint, allowed: np.ndarray, peaks: tuple[int, int]) -> None:
        self.parts, last = INGREDIENTS[constraint.code], len(allowed) - 1
        self.floor = 0.0 if "N" in self.parts else -np.inf
        self.ordered = "M" in self.parts or "U" in self.parts
        self.low, self.high = (last, last) if "M" in self.parts else peaks
        # The turn after level i lets the peak lie at i or i + 1, so a lone peak is only part of a turn.
        self.last_turn = max(self.high - 1, self.low)
        isotonic = not set(self.parts) & set("SP") and allowed.all() and not self.low == self.high < last
        self.basis = None if isotonic else curve_basis(constraint, allowed)
        self._cones: dict[int, np.ndarray] = {}

    def project(self, targets: np.ndarray) -> np.ndarray:
        """Return the nearest allowed curve to each row of `targets`."""
        if self.basis is None:
            return fit_unimodal(np.ascontiguousarray(targets), self.low, self.last_turn, self.floor)[0]
        curves = targets @ self.basis @ self.basis.T
        if self.ordered:
            bounds = fit_unimodal(curves, self.low, self.last_turn, self.floor)[1]
            curves = np.array([self._best_turn(*each) for each in zip(curves, bounds, strict=True)])
        elif "S" in self.parts:
            for k in np.flatnonzero(curves.min(axis=1) < self.floor):
                curves[k] = self._in_cone(curves[k], 0)
        return np.maximum(curves, self.floor)

    def _best_turn(self, values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """Try turns in order of `bounds`, their errors without the basis, until none left can win."""
        best, least = values, np.inf
        for turn in (self.low + bounds[self.low : self.last_turn + 1].argsort()).tolist():
            if bounds[turn] >= least * (1 - 1e-12) - 1e-15 * (values @ values):
                break
            curve = self._in_cone(values, turn)
            if (error := (curve - values) @ (curve - values)) < least:
                best, least = curve, error
        return best

    def _cone(self, turn: int) -> np.ndarray:
        """Return the matrix whose columns have products >= 0 with an allowed curve's coefficients."""
        assert self.basis is not None
        if turn not in self._cones:
            steps, sides = np.diff(self.basis, axis=0), []
            if self.ordered:
                sides += [steps[:turn], -steps[min(turn + 1, self.high) :]]
            if "N" in self.parts:
                sides.append(self.basis[[0, -1]] if self.ordered else self.basis)
            # A zero row gives the solver a column even when nothing binds.
            rows = np.vstack([*sides, np.zeros(self.basis.shape[1])])
            self._cones[turn] = np.where(np.abs(rows) > 1e-14, rows, 0).T.copy()
        return self._cones[turn]

    def _in_cone(self, values: np.ndarray, turn: int) -> np.ndarray:
        """Project on a cone by Moreau's decomposition: the part in its polar cone is an NNLS fit."""
        from scipy.optimize import nnls

        cone, coefficients = self._cone(turn), values @ self.basis
        size = np.sqrt(coefficients @ coefficients)
        if size == 0:
            return values
        multipliers, distance = nnls(cone, coefficients / -size, maxiter=30 * cone.shape[1])
        return self.basis @ (coefficients + size * (cone @ multipliers)) * (distance > 1e-12)

    def freedom(self, values: np.ndarray) -> int:
        """Count the coefficients of a fitted curve, less the constraints that bind it."""
        close = 1e-9 * np.abs(values).max()
        if self.basis is None:
            return int(np.count_nonzero(np.unique(values)))
        flat = np.diff(self.basis, axis=0)[(np.abs(np.diff(values)) <= close) & self.ordered]
        binding = np.vstack([flat, self.basis[values <= self.floor + close]])
        return self.basis.shape[1] - int(np.linalg.matrix_rank(binding, tol=1e-10) if binding.size else 0)
