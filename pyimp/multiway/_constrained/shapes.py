"""The curve nearest to one component that is smooth, periodic, monotone, unimodal or a mix of these."""

import functools

import numpy as np

from pyimp.multiway._constrained.codes import INGREDIENTS, Constraint
from pyimp.multiway._constrained.curves import HELD, fit_on_basis, fit_unimodal


def curve_basis(constraint: Constraint, allowed: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the smooth curves that are 0 if not allowed, and periodic if asked."""
    settings = constraint.df, constraint.degree, int(not constraint.intercept)
    return _curve_basis(INGREDIENTS[constraint.code], *settings, allowed.tobytes())


@functools.lru_cache(32)
def _curve_basis(parts: str, df: int, degree: int, skipped: int, mask: bytes) -> np.ndarray:
    from scipy.interpolate import BSpline
    from scipy.linalg import null_space, orth

    levels = np.flatnonzero(allowed := np.frombuffer(mask, dtype=bool))
    if len(levels) > 1:
        df = round(min(df, len(allowed) - 1) * allowed.mean()) + (parts == "OSP")
        breaks = np.quantile(levels, np.linspace(0, 1, max(df - degree + skipped + 1, 2)))
        splines = BSpline.design_matrix(levels, np.pad(breaks, degree, mode="edge"), degree)
        spanned = orth(splines.toarray()[:, skipped:])
    else:
        spanned = np.ones((1, 1))
    basis = np.zeros((len(allowed), spanned.shape[1]))
    basis[levels] = spanned
    if "P" in parts and np.abs(basis[0] - basis[-1]).max() > 1e-12:
        return basis @ null_space(basis[:1] - basis[-1:])
    return basis


class Shape:
    """The curves that one component may take.

    They form one convex cone for each place where the curve may turn. Smooth ones lie in the span of
    `basis`; for the others, isotonic regression solves the problem alone.
    """

    def __init__(self, constraint: Constraint, allowed: np.ndarray, peaks: tuple[int, int]) -> None:
        parts, last = INGREDIENTS[constraint.code], len(allowed) - 1
        self.floor = 0.0 if "N" in parts else -np.inf
        self.ordered, self.periodic = "M" in parts or "U" in parts, "P" in parts and last > 0
        self.low, self.high = (last, last) if "M" in parts else peaks if "U" in parts else (-1, -1)
        # The turn after level i lets the peak lie at i or i + 1, so a lone peak is only part of a turn.
        self.last_turn = max(self.high - 1, self.low)
        self.basis = curve_basis(constraint, allowed) if "S" in parts else None
        self.allowed = allowed.copy()
        if self.periodic:
            self.allowed[[0, -1]] = allowed[0] and allowed[-1]
        self.dimension = (
            int(self.allowed[self.periodic :].sum()) if self.basis is None else self.basis.shape[1]
        )
        self._weights = np.where(self.allowed, 1.0, HELD)
        if self.basis is not None:
            steps = np.diff(self.basis, axis=0)[: last * self.ordered]
            bounded = (self.basis[[0, -1]] if self.ordered else self.basis)[: None if "N" in parts else 0]
            normals = np.vstack([steps, bounded]).T
            self._cones = self.basis.T.copy(), np.where(np.abs(normals) > 1e-14, normals, 0).copy()

    def project(self, targets: np.ndarray) -> np.ndarray:
        """Return the nearest allowed curve to each row of `targets`."""
        targets, turns = np.ascontiguousarray(targets), (self.low, self.last_turn)
        if self.basis is not None:
            return fit_on_basis(targets, *self._cones, *turns, self.high, self.floor)
        targets = targets * self.allowed
        if not self.ordered:
            targets[:, 0] = targets[:, -1] = (targets[:, 0] + targets[:, -1]) / 2
            return np.maximum(targets, self.floor)
        if self.low == self.high and (self.periodic or self.high < len(self.allowed) - 1):
            return np.array([self._with_peak(each) for each in targets])
        return fit_unimodal(targets, self._weights, *turns, self.floor, self.periodic)

    def _with_peak(self, target: np.ndarray) -> np.ndarray:
        """Fit the two slopes alone, and clip them where the peak, and equal ends, pool with them."""
        from scipy.optimize import isotonic_regression

        weights, peak, fit = self._weights, self.high, target.copy()
        first, end = int(self.periodic), len(target) - self.periodic
        for slope, rises in ((slice(first, peak), True), (slice(peak + 1, end), False)):
            if len(target[slope]):
                fit[slope] = isotonic_regression(target[slope], weights=weights[slope], increasing=rises).x
        order = np.setdiff1d(np.arange(first, end), peak)
        order = order[fit[order].argsort()]

        def pooled(*levels: np.ndarray | list[int]) -> np.ndarray:
            taken = np.concatenate(levels)
            return (fit * weights)[taken].cumsum() / weights[taken].cumsum()

        top = pooled([peak], order[::-1]).max()
        bottom = pooled([0, -1], order)[1:].min() if self.periodic else -np.inf
        if bottom > top or not first <= peak < end:
            bottom = top = target.sum() / weights.sum()
        fit[peak] = top
        if self.periodic:
            fit[[0, -1]] = bottom
        fit = fit.clip(bottom, top)
        return np.maximum(fit * (np.abs(fit) > 1e-20 * np.abs(target).max()), self.floor)

    def freedom(self, values: np.ndarray) -> int:
        """Count the coefficients of a fitted curve, less the constraints that bind it."""
        close = 1e-9 * np.abs(values).max()
        if self.basis is None:
            return int(
                np.count_nonzero(
                    np.unique(values) if self.ordered else values[1:] if self.periodic else values
                )
            )
        flat = np.diff(self.basis, axis=0)[(np.abs(np.diff(values)) <= close) & self.ordered]
        binding = np.vstack([flat, self.basis[values <= self.floor + close]])
        return self.basis.shape[1] - int(np.linalg.matrix_rank(binding, tol=1e-10) if binding.size else 0)
