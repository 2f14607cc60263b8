"""The curve nearest to one component that is smooth, periodic, monotone, unimodal or a mix of these."""

import numpy as np

from pyimp.multiway._constraints import INGREDIENTS, Constraint
from pyimp.multiway._kernels import fit_unimodal


def curve_basis(constraint: Constraint, allowed: np.ndarray) -> np.ndarray | None:
    """Return an orthonormal basis, on the allowed levels, of the smooth or periodic curves; None if all are."""
    parts, levels = INGREDIENTS[constraint.code], np.flatnonzero(allowed)
    if "S" not in parts and "P" not in parts:
        return None
    from scipy.interpolate import BSpline
    from scipy.linalg import null_space, orth

    basis = np.eye(len(levels))
    if "S" in parts and len(levels) > 1:
        degree, skipped = constraint.degree, int(not constraint.intercept)
        df = round(min(constraint.df, len(allowed) - 1) * allowed.mean()) + (parts == "OSP")
        breaks = np.quantile(levels, np.linspace(0, 1, max(df - degree + skipped + 1, 2)))
        splines = BSpline.design_matrix(levels, np.pad(breaks, degree, mode="edge"), degree)
        basis = orth(splines.toarray()[:, skipped:])
    if "P" in parts:
        gap = basis[0] * allowed[0] - basis[-1] * allowed[-1]
        basis = basis @ null_space(gap[None]) if np.abs(gap).max() > 1e-12 else basis
    return basis


class Shape:
    """The curves that one component may take on its allowed levels.

    They form one convex cone for each place where the curve may turn, inside the span of `basis`.
    """

    def __init__(self, constraint: Constraint, allowed: np.ndarray, peaks: tuple[int, int]) -> None:
        self.parts = INGREDIENTS[constraint.code]
        self.levels = np.flatnonzero(allowed)
        self.basis = curve_basis(constraint, allowed)
        self.floor = 0.0 if "N" in self.parts else -np.inf
        self.ordered = "M" in self.parts or "U" in self.parts
        last = len(self.levels) - 1
        low, high = np.searchsorted(self.levels, [peaks[0], peaks[1] + 1]).tolist()
        self.low, self.high = (last, last) if "M" in self.parts else (low, high - 1)
        # The turn after level i lets the peak lie at i or i + 1, so a lone peak is only part of a turn.
        self.last_turn = max(self.high - 1, self.low)
        if self.ordered and self.basis is None and self.low == self.high < last:
            self.basis = np.eye(last + 1)
        self._cones: dict[int, np.ndarray] = {}

    def project(self, targets: np.ndarray) -> np.ndarray:
        """Return the nearest allowed curve to each row of `targets`."""
        curves, values = np.zeros(targets.shape), targets.take(self.levels, axis=1)
        if self.basis is not None:
            values = values @ self.basis @ self.basis.T
        if self.ordered:
            fits, errors = fit_unimodal(values, self.low, self.last_turn, self.floor)
            if self.basis is not None:
                fits = np.array([self._best_turn(*each) for each in zip(values, errors, strict=True)])
            values = fits
        elif "S" in self.parts:
            for k in np.flatnonzero(values.min(axis=1) < self.floor):
                values[k] = self._in_cone(values[k], 0)
        curves[:, self.levels] = np.maximum(values, self.floor)
        return curves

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

    def freedom(self, curve: np.ndarray) -> int:
        """Count the coefficients of a fitted curve, less the constraints that bind it."""
        values = curve[self.levels]
        close = 1e-9 * np.abs(values).max()
        if self.basis is None:
            return np.count_nonzero(np.unique(values))
        flat = np.diff(self.basis, axis=0)[(np.abs(np.diff(values)) <= close) & self.ordered]
        binding = np.vstack([flat, self.basis[values <= self.floor + close]])
        return self.basis.shape[1] - int(np.linalg.matrix_rank(binding, tol=1e-10) if binding.size else 0)
