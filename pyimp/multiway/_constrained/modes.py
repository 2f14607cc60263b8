"""One mode of a model: its random starts, its constrained update and its degrees of freedom.

Weights are (starts, R, levels) throughout, so that one call serves every start.
"""

import functools

import numpy as np

from pyimp._runtime.random import RandomSource
from pyimp.multiway._constrained.codes import INGREDIENTS, Constraint
from pyimp.multiway._constrained.shapes import Shape
from pyimp.multiway._kernels import solve_levels

EXACT_PASSES = 1000


def polar(matrices: np.ndarray) -> np.ndarray:
    """Return UV' for each matrix USV', the nearest one with orthonormal rows or columns."""
    left, _, right = np.linalg.svd(matrices, full_matrices=False)
    return left @ right


def divide(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Divide by sizes, giving 0 where a size is 0."""
    return top / np.where(bottom > 0, bottom, np.inf)


def keep_best_component(cross: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Fit each level (last axis) by the one component (next axis) whose non-negative weight gains most."""
    weights = divide(np.maximum(cross, 0), sizes)
    best = (weights * cross).argmax(axis=-2, keepdims=True)
    return weights * (best == np.arange(cross.shape[-2])[:, None])


def per_level(grams: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Multiply each level's weights by its own matrix of `grams` (starts, levels, R, R)."""
    return np.einsum("sirq,sqi->sri", grams, weights)


class Mode:
    """The weights of one mode under one constraint, checked against the mode's size.

    With `exact`, shapes are solved to convergence from 0 in every sweep, as R does. Otherwise one
    pass improves the last sweep's weights, which reaches the same fixed points for far less.
    """

    def __init__(self, name: str, constraint: Constraint, size: int, rank: int, exact: bool = False) -> None:
        self.name, self.constraint, self.size, self.rank, self.exact = name, constraint, size, rank, exact
        self.fixed, self.start = self._given("fixed"), self._given("start")
        structure = self._given("structure")
        self.allowed = np.ones((rank, size), dtype=bool) if structure is None else structure > 0
        self.parts = INGREDIENTS[constraint.code]
        self.nonneg = "N" in self.parts
        self.sign_free = self.fixed is None and not set(self.parts) & set("NMU")
        # Components that share no level are orthogonal already.
        self.orthonormal = "O" in self.parts and not self.nonneg and structure is None
        self.shaped = bool(set(self.parts) & set("SPMU")) and self.fixed is None
        self.signed_shape = self.shaped and not self.sign_free
        self.labelled = not (self.fixed is None and structure is None and constraint.peak_range is None)
        disjoint = self.parts == "ON" and self.fixed is None
        self.traps_starts = disjoint or (self.signed_shape and (self.labelled or not self.nonneg))
        # Solved first from random signs, such a mode would often lose a component.
        self.leads = (disjoint or self.signed_shape) and not exact
        self.plain = self.parts in ("", "N") and structure is None
        self._grid = np.linspace(0, 1, size)
        self._peaks, self._off_diagonal = self._peak_ranges(), 1 - np.eye(rank)
        if "O" in self.parts and structure is not None and self.allowed.sum(axis=0).max() > 1:
            raise self._error("is orthogonal, so its structure may give each level to one component only")
        if self.shaped and not all(each.dimension for each in self.shapes):
            raise self._error(f"has too few levels for {constraint.code!r}. Choose another code")

    def _error(self, problem: str) -> ValueError:
        return ValueError(f"Mode {self.name!r} {problem}.")

    def _given(self, option: str) -> np.ndarray | None:
        matrix = getattr(self.constraint, option)
        if matrix is None:
            return None
        if matrix.shape != (self.size, self.rank):
            raise self._error(
                f"needs {option} of shape {(self.size, self.rank)}, levels by components; got {matrix.shape}"
            )
        if not matrix.any(axis=0).all():
            raise self._error(f"has a column of {option} that is all 0. Drop that component")
        return matrix.T.copy()

    def _peak_ranges(self) -> list[tuple[int, int]]:
        ranges = self.constraint.peak_range
        if ranges is None:
            return [(0, self.size - 1)] * self.rank
        if ranges.shape != (2, self.rank) or not np.isin(ranges, np.arange(self.size)).all():
            raise self._error(
                f"needs peak_range of shape {(2, self.rank)}, holding levels from 0 to {self.size - 1}; "
                f"got {ranges.tolist()}"
            )
        pairs = [(int(low), int(high)) for low, high in ranges.T]
        if not all(row[low : high + 1].any() for row, (low, high) in zip(self.allowed, pairs, strict=True)):
            raise self._error(f"has a peak_range that holds no free level; got {ranges.tolist()}")
        return pairs

    @functools.cached_property
    def shapes(self) -> list[Shape]:
        """The curves that each component may take."""
        if not self.labelled:
            return [Shape(self.constraint, self.allowed[0], self._peaks[0])] * self.rank
        return [Shape(self.constraint, *each) for each in zip(self.allowed, self._peaks, strict=True)]

    @property
    def dimension(self) -> int:
        """The number of coefficients of one component."""
        return self.shapes[0].dimension if self.shaped and not self.labelled else self.size

    @property
    def span(self) -> np.ndarray | None:
        """An orthonormal basis of all the curves that the weights may take, if it is small."""
        return self.shapes[0].basis if 1.5 * self.dimension <= self.size else None

    def first_weights(self, source: RandomSource) -> np.ndarray:
        """Return the (R, levels) weights that a start begins with, drawing only if none are given."""
        given = self.start if self.fixed is None else self.fixed
        return self.draw(source) if given is None else given

    def draw(self, source: RandomSource) -> np.ndarray:
        """Draw (R, levels) weights of roughly the right shape; the first update makes them feasible."""
        grid = self._grid
        if "U" in self.parts:
            (low, high), (place, width) = np.transpose(self._peaks), source.uniform((self.rank, 2)).T
            centres = (low + place * (high - low)) / max(self.size - 1, 1)
            rows = 1 / (1 + ((grid - centres[:, None]) / (0.1 + 0.2 * width[:, None])) ** 2)
        elif self.parts in ("N", "ON"):
            rows = 0.5 + source.uniform((self.size, self.rank)).T
        elif "S" in self.parts:
            knots = np.linspace(0, 1, max(min(self.constraint.df, self.size - 1), 1))
            rows = np.array([np.interp(grid, knots, row) for row in source.normal((len(knots), self.rank)).T])
        else:
            rows = source.normal((self.size, self.rank)).T
        if "M" in self.parts:
            rows = np.abs(rows).cumsum(axis=1) ** (0.5 + 2 * source.uniform((self.rank, 1)))
        if self.orthonormal:
            return np.linalg.svd(rows.T, full_matrices=False)[0].T
        rows = (np.abs(rows) if self.nonneg else rows) * self.allowed
        # R scales every start but that of Parafac2's G.
        return rows if self.name == "G" else rows / np.sqrt((rows * rows).sum(axis=1)[:, None] / self.size)

    def solve(
        self, gram: np.ndarray, cross: np.ndarray, current: np.ndarray, grams: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the weights that minimise the sum over levels of b'Gb - 2b'c, or improve on `current`.

        G is `gram` (starts, R, R). With missing cells each level has its own G in `grams`, and `gram`
        bounds them all from above.
        """
        if self.fixed is not None:
            return np.broadcast_to(self.fixed, cross.shape)
        if not (self.shaped or self.orthonormal):
            grams = gram[:, None] if grams is None else grams
            if self.parts == "ON":
                return keep_best_component(cross * self.allowed, grams.diagonal(axis1=2, axis2=3).mT)
            return self._by_level(grams, cross, self.nonneg)
        if grams is not None:
            # Levels are tied together here, so the gaps are filled from the current weights.
            cross = cross + gram @ current - per_level(grams, current)
        if self.orthonormal:
            basis = self.shapes[0].basis
            return polar(cross) if basis is None else polar(cross @ basis) @ basis.T
        if not (self.signed_shape or self.labelled):
            free = self._by_level(gram[:, None], cross, False)
            return self.shapes[0].project(free.reshape(-1, self.size)).reshape(free.shape)
        if self.exact and grams is None:
            return self._backfit(gram, cross, np.zeros(cross.shape), EXACT_PASSES)
        return self._backfit(gram, cross, current, 1)

    def _by_level(self, grams: np.ndarray, cross: np.ndarray, nonneg: bool) -> np.ndarray:
        return solve_levels(np.ascontiguousarray(grams), np.ascontiguousarray(cross), self.allowed, nonneg)

    def _backfit(self, gram: np.ndarray, cross: np.ndarray, weights: np.ndarray, passes: int) -> np.ndarray:
        """Fit each component in turn to what the others leave."""
        sizes = gram.diagonal(axis1=1, axis2=2)[..., None]
        others, cross = divide(gram, sizes) * self._off_diagonal, divide(cross, sizes)
        # Where R backfits too, its stopping rule is used; elsewhere it finds the exact optimum.
        tol = 1e-10 if "U" in self.parts or self.labelled else 1e-24
        rows, moving = weights.copy(), np.arange(len(weights))
        for _ in range(passes):
            for r, shape in enumerate(self.shapes):
                rows[:, r] = shape.project(cross[:, r] - (others[:, r, None] @ rows)[:, 0])
            if passes == 1:
                return rows
            before, weights[moving] = weights[moving], rows
            going = ((rows - before) ** 2).sum(axis=(1, 2)) > tol * (before**2).sum(axis=(1, 2))
            moving, rows, others, cross = moving[going], rows[going], others[going], cross[going]
            if not len(moving):
                break
        return weights

    def relaxed(self) -> "Mode":
        """Return this mode without its shape."""
        return Mode(self.name, Constraint("nonneg" if self.nonneg else "uncons"), self.size, self.rank)

    def misfits(self, rows: np.ndarray) -> np.ndarray:
        """Return the share of each row that each component's shape misses, as (signs, components, rows)."""
        units = divide(rows, np.linalg.norm(rows, axis=1, keepdims=True))
        misses = [[each - shape.project(each) for shape in self.shapes] for each in (units, -units)]
        return np.square(misses).sum(axis=3)

    def freedom(self, weights: np.ndarray) -> int:
        """Return the effective degrees of freedom of fitted (R, levels) weights."""
        if self.fixed is not None:
            return 0
        if self.orthonormal:
            return self.dimension * self.rank - self.rank * (self.rank - 1) // 2
        if self.shaped:
            return sum(shape.freedom(row) for shape, row in zip(self.shapes, weights, strict=True))
        return int(np.count_nonzero(weights if self.nonneg else self.allowed))
