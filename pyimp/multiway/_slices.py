"""Sweeps of the Parafac2 model: rotate every slice, then give the rotated stack one Parafac sweep."""

import math
from dataclasses import dataclass

import numpy as np

from pyimp._input.cells import BLOCK_CELLS, Values
from pyimp._runtime.memory import chunks
from pyimp.multiway._constrained.codes import INGREDIENTS, Constraint
from pyimp.multiway._constrained.modes import Mode, divide, keep_best_component
from pyimp.multiway._constrained.shapes import curve_basis
from pyimp.multiway._cp import compress, khatri_rao, on_bases, sweep_complete
from pyimp.multiway._kernels import orthonormalise
from pyimp.multiway._observed import damping
from pyimp.multiway._search import LARGEST_HANDED_OVER, Problem, Starts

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


def row_bases(first: Constraint, lengths: list[int]) -> dict[int, np.ndarray]:
    """Return, for each length of slice, an orthonormal basis of the smooth curves; none if not smooth."""
    if "S" not in INGREDIENTS[first.code]:
        return {}
    spline = Constraint(
        PROJECTION_CODES[first.code], df=first.df, degree=first.degree, intercept=first.intercept
    )
    return {n: curve_basis(spline, np.ones(n, dtype=bool)) for n in set(lengths)}


def free_rows(samples: Values, first: Constraint) -> np.ndarray:
    """Count the dimensions open to each projection: the slice's rows with data, or its splines."""
    bases = row_bases(first, [len(each) for each in samples])
    if bases:
        return np.array([bases[len(each)].shape[1] for each in samples])
    return np.array([(each == each).reshape(len(each), -1).any(axis=1).sum() for each in samples])


def _pad(matrices: list[np.ndarray]) -> np.ndarray:
    stack = np.zeros((len(matrices), *np.max([each.shape for each in matrices], axis=0)))
    for place, each in zip(stack, matrices, strict=True):
        place[: each.shape[0], : each.shape[1]] = each
    return stack


@dataclass(frozen=True)
class Stack:
    """Slices padded to one length with rows of zeros, which get zeros in the projections too."""

    values: np.ndarray  # (samples, rows, columns); gaps hold a first guess.
    gaps: np.ndarray | None  # True where a cell is missing.
    curves: np.ndarray | None  # (samples, rows, splines): the span that smooth projections lie in.
    disjoint: bool  # Whether projections are non-negative, and so share no row.

    @classmethod
    def of(cls, samples: Values, first: Constraint) -> "Stack":
        """Stack checked samples whose first mode has the constraint `first`."""
        if isinstance(samples, list):
            values = _pad([each.reshape(len(each), -1) for each in samples])
        else:
            values = samples.reshape(*samples.shape[:2], -1)
        bases, gaps = row_bases(first, [len(each) for each in samples]), None
        if np.isnan(values.min()):
            gaps = np.isnan(values)
            values = np.where(gaps, 0, values)
            if not bases:
                # Nothing ties a row without data to the others, so it counts as padding.
                gaps &= ~gaps.all(axis=2, keepdims=True)
            # The first guess for a gap is the mean of the values, other than 0, in its column of the slice.
            counts = (values != 0).sum(axis=1, keepdims=True)
            np.copyto(values, divide(values.sum(axis=1, keepdims=True), counts), where=gaps)
        curves = _pad([bases[len(each)] for each in samples]) if bases else None
        return cls(values, gaps if np.any(gaps) else None, curves, first.code == "ortnon")

    def __getitem__(self, index: slice | np.ndarray) -> "Stack":
        gaps, curves = (None if each is None else each[index] for each in (self.gaps, self.curves))
        return Stack(self.values[index], gaps, curves, self.disjoint)


def lift(weights: np.ndarray, axis: int) -> np.ndarray:
    """Raise zeros a little, so that a projection turns to where the component would fit best."""
    if weights.all():
        return weights
    sizes = np.abs(weights).max(axis=axis, keepdims=True)
    return np.where(weights == 0, 1e-7 * np.where(sizes > 0, sizes, 1), weights)


def _each_start(matrices: np.ndarray, data: np.ndarray) -> np.ndarray:
    """Multiply (samples, starts, R, n) by each sample's data, in one product if the starts share it."""
    if data.ndim == 4:
        return matrices @ data
    return (matrices.reshape(len(data), -1, data.shape[1]) @ data).reshape(*matrices.shape[:3], -1)


def _slice_models(factors: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Return G diag(c_k) B' as (samples, starts, R, columns), with the sample weights `weights`."""
    starts, rank, count = weights.shape
    patterns = khatri_rao(factors[:-1])
    models = np.empty((count, starts, patterns.shape[2]))
    np.matmul(weights.mT, patterns, out=models.swapaxes(0, 1))
    return models.reshape(count, starts, rank, -1)


class Slices(Problem):
    """Parafac2 on a stack. The modes are G, B, (C) and samples; bases are (starts, samples, R, rows)."""

    def __init__(self, stack: Stack, modes: list[Mode], total: float, spans: dict[int, np.ndarray]) -> None:
        """`spans` holds an orthonormal basis for each of B and C that is compressed in `stack`."""
        self.stack, self.modes, self.total, self.spans = stack, modes, total, spans
        self.lossless = not spans
        self.can_hand_over = stack.gaps is None and stack.values.size <= LARGEST_HANDED_OVER
        count, rows, columns = stack.values.shape
        self.cells_per_start = 2 * count * modes[0].rank * (rows + columns)
        # Blocks of slices bound the size of the fitted or filled copies that each start needs.
        step = max(BLOCK_CELLS // (16 * rows * columns), 1)
        self._blocks = chunks(count, step)

    def sweep(self, trial: np.ndarray, last: Starts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        factors = self.split(trial)
        if self.modes[-1].nonneg:
            factors[-1] = np.maximum(factors[-1], 0)
        models = _slice_models(on_bases(factors, self.spans), lift(factors[-1], axis=2))
        guesses = self._guesses(factors, last)
        parts = []
        for rows in [slice(None)] if self.stack.gaps is None else self._blocks:
            data = self._filled(rows, guesses, last.bases)
            bases, sizes = self._rotate(self.stack[rows], data, models[rows], factors)
            parts.append((bases, _each_start(bases, data), sizes))
        bases, rotated, sizes = (
            np.concatenate(each) if each[1:] else each[0] for each in zip(*parts, strict=True)
        )
        if self.stack.disjoint and self.modes[-1].fixed is None:
            factors[-1] = sizes.transpose(1, 2, 0)
        data = rotated.reshape(*rotated.shape[:2], -1).swapaxes(0, 1)
        weights, errors = sweep_complete(
            [(slice(None), data)], self.total, self.modes, factors, last, self.spans
        )
        if self.stack.gaps is not None:
            errors = self._observed_errors(self.split(weights), bases)
        return weights, errors, bases.swapaxes(0, 1)

    def _rotate(
        self, stack: Stack, data: np.ndarray, models: np.ndarray, factors: list[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the best projections, and the sample weights that come with disjoint ones."""
        if stack.disjoint:
            patterns = khatri_rao(factors[1:-1])
            cross = _each_start(np.broadcast_to(patterns, models.shape), data.mT)
            bases = keep_best_component(cross, (patterns * patterns).sum(axis=2, keepdims=True))
            sizes = np.linalg.norm(bases, axis=3)
            return divide(bases, sizes[..., None]), sizes
        bases = _each_start(models, data.mT)
        bases = np.ascontiguousarray(bases if stack.curves is None else _each_start(bases, stack.curves))
        orthonormalise(bases.reshape(-1, *bases.shape[2:]))
        return bases if stack.curves is None else _each_start(bases, stack.curves.mT), np.empty(0)

    def _guesses(self, factors: list[np.ndarray], last: Starts) -> np.ndarray | None:
        """Return the slice models that fill the gaps, drawn a little towards the mean sample's."""
        if self.stack.gaps is None or not last.bases.size:
            return None
        weights = factors[-1]
        pull = damping(weights.shape[1], self.stack.values[0].size, last.errors / self.total)[:, None, None]
        return _slice_models(factors, weights + pull * (weights.mean(axis=2, keepdims=True) - weights))

    def _filled(self, rows: slice, models: np.ndarray | None, bases: np.ndarray) -> np.ndarray:
        stack = self.stack[rows]
        if stack.gaps is None or models is None:
            return stack.values
        filled = bases.swapaxes(0, 1)[rows].mT @ models[rows]
        np.copyto(filled, stack.values[:, None], where=~stack.gaps[:, None])
        return filled

    def _observed_errors(self, factors: list[np.ndarray], bases: np.ndarray) -> np.ndarray:
        models, errors = _slice_models(factors, factors[-1]), np.zeros(bases.shape[1])
        for rows in self._blocks:
            residuals = bases[rows].mT @ models[rows]
            residuals -= self.stack.values[rows, None]
            if self.stack.gaps is not None:
                residuals *= ~self.stack.gaps[rows, None]
            errors += np.einsum("ksij,ksij->s", residuals, residuals)
        return errors

    def error(self, factors: list[np.ndarray], bases: np.ndarray) -> float:
        """Return the squared error over the observed cells, from the factors and bases of a single fit."""
        return float(self._observed_errors([each[None] for each in factors], bases[:, None])[0])

    def rotated(self, factors: list[np.ndarray], bases: np.ndarray) -> np.ndarray:
        """Return the stack of P_k'X_k, gaps filled, from the factors and bases of a single fit."""
        models = _slice_models([each[None] for each in factors], factors[-1][None])
        parts = [_each_start(bases[k, None], self._filled(k, models, bases[None])) for k in self._blocks]
        return np.concatenate(parts).reshape(len(bases), *(mode.size for mode in self.modes[:-1]))

    def compressed(self) -> Problem:
        """Compress the columns, then the rows: to spline coefficients, or to a triangular factor."""
        stack = self.stack
        if stack.gaps is not None or stack.disjoint:
            return self
        count, rows = stack.values.shape[:2]
        array = stack.values.reshape(count, rows, *(mode.size for mode in self.modes[1:-1]))
        core, spans = compress(array, range(1, array.ndim - 1), self.modes[0].rank)
        values = core.reshape(count, rows, -1)
        if stack.curves is not None:
            values = stack.curves.mT @ values
        elif rows >= 1.5 * values.shape[2]:
            values = _triangular(values)
        elif not spans:
            return self
        return Slices(Stack(values, None, None, False), self.modes, self.total, spans)


def _triangular(slices: np.ndarray) -> np.ndarray:
    count, rows, columns = slices.shape
    factors = np.empty((count, columns, columns))
    for part in chunks(count, math.ceil(BLOCK_CELLS / (rows * columns))):
        factors[part] = np.linalg.qr(slices[part], mode="r")
    return factors
