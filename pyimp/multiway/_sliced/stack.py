"""Parafac2's slices, one below the other, so that each costs as much as it has rows."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dgeqrf, dormqr

from pyimp._input.cells import Values, sum_of_squares
from pyimp._runtime.kernels import kernel
from pyimp._runtime.memory import check_memory
from pyimp.multiway._constrained.codes import INGREDIENTS, Constraint
from pyimp.multiway._constrained.modes import divide
from pyimp.multiway._constrained.shapes import curve_basis
from pyimp.multiway._kernels import orthonormalise

# For each code of the first mode, the code that binds every projection P_k.
PROJECTION_CODES = {
    "uncons": "orthog",
    "orthog": "orthog",
    "ortnon": "ortnon",
    "ortsmo": "ortsmo",
    "orsmpe": "orsmpe",
    "smooth": "ortsmo",
    "smoper": "orsmpe",
}


def _row_bases(first: Constraint, lengths: list[int]) -> dict[int, np.ndarray]:
    """Return, for each length of slice, an orthonormal basis of the smooth curves; none if not smooth."""
    if "S" not in INGREDIENTS[first.code]:
        return {}
    spline = Constraint(
        PROJECTION_CODES[first.code], df=first.df, degree=first.degree, intercept=first.intercept
    )
    return {n: curve_basis(spline, np.ones(n, dtype=bool)) for n in set(lengths)}


def free_rows(samples: Values, first: Constraint) -> np.ndarray:
    """Count the dimensions open to each projection: the slice's rows with data, or its splines."""
    bases = _row_bases(first, [len(each) for each in samples])
    if bases:
        return np.array([bases[len(each)].shape[1] for each in samples])
    rows = (each.reshape(len(each), -1) for each in samples)
    return np.array(
        [(each == each).any(axis=1).sum() if np.isnan(each.min()) else len(each) for each in rows]
    )


@dataclass(frozen=True)
class Stack:
    """The rows of all slices. Arrays that go with it are (rows, starts, R) or (samples, starts, R, n)."""

    values: np.ndarray  # (rows, columns); gaps hold a first guess.
    edges: np.ndarray  # Where each slice begins, and where the last one ends.
    gaps: np.ndarray | None = None  # True where a cell is missing.
    curves: np.ndarray | None = None  # (rows, splines): the span that smooth projections lie in.
    disjoint: bool = False  # Whether projections are non-negative, and so share no row.

    @classmethod
    def of(cls, samples: Values, first: Constraint) -> "Stack":
        """Stack checked samples whose first mode has the constraint `first`."""
        lengths = [len(each) for each in samples]
        edges, bases, gaps, curves = np.cumsum([0, *lengths]), _row_bases(first, lengths), None, None
        size, advice = 8.0 * edges[-1] * samples[0][0].size, "Use fewer samples, rows or columns."
        is_stacked = isinstance(samples, np.ndarray) and samples.flags.c_contiguous
        check_memory(size * (not is_stacked), "Stacking the slices", advice)
        values = np.concatenate(samples) if isinstance(samples, list) else samples
        values = np.ascontiguousarray(values).reshape(edges[-1], -1)
        if np.isnan(values.min()):
            count = values.size - sum_of_squares(values)[1]
            check_memory(3.5 * size + 64.0 * count, "Filling the gaps of the slices", advice)
            gaps = np.isnan(values)
            values = np.where(gaps, 0, values)
            if not bases:
                # Nothing ties a row without data to the others, so it is a row of zeros.
                gaps[np.logical_and.reduce(gaps, axis=1)] = False
            # The first guess for a gap is the mean of the values, other than 0, in its column of the slice.
            for k in np.unique(edges.searchsorted(np.flatnonzero(gaps) // gaps.shape[1], "right")):
                own = values[rows := slice(edges[k - 1], edges[k])]
                np.copyto(own, divide(own.sum(axis=0), np.count_nonzero(own, axis=0)), where=gaps[rows])
        if bases:
            width = max(each.shape[1] for each in bases.values())
            padded = {n: np.pad(each, [(0, 0), (0, width - each.shape[1])]) for n, each in bases.items()}
            curves = np.ascontiguousarray(np.concatenate([padded[n] for n in lengths]))
        return cls(values, edges, gaps if np.any(gaps) else None, curves, first.code == "ortnon")

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __getitem__(self, chosen: np.ndarray) -> "Stack":
        rows, edges = chosen.repeat(self.lengths), np.cumsum([0, *self.lengths[chosen]])
        gaps, curves = (None if each is None else each[rows] for each in (self.gaps, self.curves))
        return Stack(self.values[rows], edges, gaps, curves, self.disjoint)

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        """The number of rows of each slice."""
        return np.diff(self.edges)

    @functools.cached_property
    def missing(self) -> np.ndarray:
        """The sample, row and column of each gap, (3, gaps)."""
        cells = np.empty(0, dtype=int) if self.gaps is None else np.flatnonzero(self.gaps)
        rows, columns = np.divmod(cells, self.values.shape[1])
        return np.array([self.edges.searchsorted(rows, "right") - 1, rows, columns])

    def split(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return each slice's part of `rows`, as views."""
        return [rows[begin:end] for begin, end in itertools.pairwise(self.edges.tolist())]

    def times(self, matrices: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Return X_k M_k' for the slices, or for the parts of `rows`, and `matrices` (samples, ..., n)."""
        flat = np.ascontiguousarray(matrices).reshape(len(self), -1, matrices.shape[-1])
        products = _times(self.values if rows is None else rows, self.edges, flat)
        return products.reshape(-1, *matrices.shape[1:-1])

    def turned(self, bases: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Return P_k'X_k for the slices, or for the parts of `rows`, and `bases` (rows, ...)."""
        flat = np.ascontiguousarray(bases).reshape(len(bases), -1)
        products = _turned(self.values if rows is None else rows, self.edges, flat)
        return products.reshape(len(self), *bases.shape[1:], -1)

    def nearest_bases(self, cross: np.ndarray) -> np.ndarray:
        """Return the orthonormal, and if need be smooth, columns nearest to `cross`, which is used up."""
        if self.curves is None:
            orthonormalise(cross, self.edges, self._order)
            return cross
        coefficients = np.ascontiguousarray(np.moveaxis(self.turned(cross, self.curves), 3, 1))
        edges = np.arange(len(self) + 1) * self.curves.shape[1]
        orthonormalise(coefficients.reshape(-1, *cross.shape[1:]), edges, self._order)
        return self.times(np.moveaxis(coefficients, 1, 3), self.curves)

    def at_gaps(self, bases: np.ndarray, models: np.ndarray) -> np.ndarray:
        """Return the missing cells of P_k M_k, (gaps, starts)."""
        return _at_gaps(self.missing, np.ascontiguousarray(bases), np.ascontiguousarray(models))

    def shortened(self) -> "Stack":
        """Turn the complete rows of each tall slice onto as few as span its columns, or its splines.

        The projections take up the turn, so every fit stays as it is. Rows with gaps follow unchanged.
        """
        if not len(self._tall):
            return self
        size = 16.0 * np.minimum(self.lengths, self.width).sum() * self.values.shape[1]
        check_memory(size, "Shortening the slices", "Use fewer samples or columns.")
        parts = [[] if each is None else self.split(each) for each in (self.values, self.gaps, self.curves)]
        for k, whole, turn in self._turns():
            for each in filter(None, parts):
                top = each[k][whole] if each is parts[1] else _reflect("T", turn, each[k][whole])
                each[k] = np.concatenate([top[: self.width], each[k][~whole]])
        edges = np.cumsum([0, *map(len, parts[0])])
        values, *others = (np.ascontiguousarray(np.concatenate(each)) if each else None for each in parts)
        assert values is not None
        return Stack(values, edges, others[0], others[1])

    def lengthened(self, projections: list[np.ndarray]) -> list[np.ndarray]:
        """Return the projections of these slices, given those of the `shortened` ones."""
        projections = list(projections)
        for k, whole, turn in self._turns():
            short, full = projections[k], np.zeros((len(whole), projections[k].shape[1]))
            full[: self.width] = short[: self.width]
            full[whole] = _reflect("N", turn, full[: len(turn[0])])
            full[~whole], projections[k] = short[self.width :], full
        return projections

    @property
    def width(self) -> int:
        """The number of rows that a complete slice can be `shortened` to."""
        return (self.values if self.curves is None else self.curves).shape[1]

    @functools.cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(-self.lengths, kind="stable")

    @functools.cached_property
    def _whole(self) -> np.ndarray:
        return np.bincount(self.missing[1], minlength=len(self.values)) == 0

    @functools.cached_property
    def _tall(self) -> np.ndarray:
        """The slices that repay shortening, which costs more the wider they are."""
        least = math.inf if self.disjoint else self.width * (1 + self.width // 32)
        return np.flatnonzero(np.add.reduceat(self._whole, self.edges[:-1], dtype=int) > least)

    def _turns(self) -> Iterator[tuple[int, np.ndarray, tuple[np.ndarray, ...]]]:
        """Yield each tall slice's number, its mask of complete rows, and LAPACK's QR of them."""
        for k in self._tall:
            whole = self._whole[rows := slice(*self.edges[k : k + 2])]
            yield k, whole, dgeqrf((self.values if self.curves is None else self.curves)[rows][whole])[:2]


def _reflect(way: str, turn: tuple[np.ndarray, ...], rows: np.ndarray) -> np.ndarray:
    """Multiply by the Q of a QR decomposition ("N"), or by its transpose ("T")."""
    return dormqr("L", way, *turn, rows, 32 * rows.shape[1])[0]


@kernel
def _times(rows: np.ndarray, edges: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    out = np.empty((len(rows), matrices.shape[1]))
    for k in range(len(matrices)):
        np.dot(rows[edges[k] : edges[k + 1]], matrices[k].T, out[edges[k] : edges[k + 1]])
    return out


@kernel
def _turned(rows: np.ndarray, edges: np.ndarray, bases: np.ndarray) -> np.ndarray:
    out = np.empty((len(edges) - 1, bases.shape[1], rows.shape[1]))
    for k in range(len(out)):
        np.dot(bases[edges[k] : edges[k + 1]].T, rows[edges[k] : edges[k + 1]], out[k])
    return out


@kernel
def _at_gaps(missing: np.ndarray, bases: np.ndarray, models: np.ndarray) -> np.ndarray:
    out = np.zeros((missing.shape[1], bases.shape[1]))
    for g in range(len(out)):
        k, i, j = missing[0, g], missing[1, g], missing[2, g]
        for s in range(bases.shape[1]):
            for r in range(bases.shape[2]):
                out[g, s] += bases[i, s, r] * models[k, s, r, j]
    return out


@kernel
def add_changes(
    missing: np.ndarray, changes: np.ndarray, by_row: np.ndarray, by_column: np.ndarray, to_rows: bool
) -> None:
    """Add to a result of `Stack.times` (`to_rows`) or `Stack.turned` what `changes` in the gaps would."""
    for g in range(len(changes)):
        k, i, j = missing[0, g], missing[1, g], missing[2, g]
        for s in range(by_row.shape[1]):
            for r in range(by_row.shape[2]):
                if to_rows:
                    by_row[i, s, r] += changes[g, s] * by_column[k, s, r, j]
                else:
                    by_column[k, s, r, j] += changes[g, s] * by_row[i, s, r]
