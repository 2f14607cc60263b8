"""The weights of new Parafac2 slices. Each slice has its own iterations and stops by itself.

A slice's cells count only through its scores, which are its rows times the patterns. Scores are
(rows, R, versions) and weights (R, samples, versions), so that many versions of a slice are placed at once.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from pyimp.multiway._constrained.modes import divide
from pyimp.multiway._projection import SliceProjection
from pyimp.multiway._sliced.newton import minimise, moments_after, moments_of
from pyimp.multiway._sliced.stack import Stack
from pyimp.multiway._sliced.sweeps import disjoint_bases, lift

NEWTON_STEPS, MEAN_STEPS, FILLING_STEPS = 200, 20, 500
# Weights that move by more than this share may have left the basin of their minimum.
FAR = 0.05


@dataclass(frozen=True)
class _Gaps:
    """The slices that have gaps. A row whose model is u B' gains the scores u N from its missing cells."""

    samples: np.ndarray  # Marks these among the samples that they were taken from.
    rows: np.ndarray  # The same for their rows.
    stack: Stack
    lost: np.ndarray  # N of each row, (rows, R, R).
    close: np.ndarray  # For each slice, a change of filling that is too small to matter.

    def __getitem__(self, chosen: np.ndarray) -> "_Gaps":
        rows = chosen.repeat(self.stack.lengths)
        return _Gaps(chosen, rows, self.stack[chosen], self.lost[rows], self.close[chosen])


@dataclass(frozen=True)
class Placer:
    """A fitted model's shared part, which finds the c and P that bring P G diag(c) B' nearest to a slice."""

    G: np.ndarray  # (R, R), components in columns.
    patterns: np.ndarray  # (R, columns): B', or the Khatri-Rao product of B and C.
    nonneg: bool
    centre: np.ndarray  # Mean of the training weights.
    pull: float  # How strongly missing cells are drawn towards the mean sample's.

    def project(self, stack: Stack) -> SliceProjection:
        """Place the slices, and return their weights with the way in which those follow a change."""
        observed = stack.values if stack.gaps is None else np.where(stack.gaps, 0, stack.values)
        scores = (observed @ self.patterns.T)[..., None]
        intact, gaps, moments = self._afresh(stack, scores), self._gaps(stack), _moments(stack, scores)
        if gaps is not None:
            intact[:, gaps.samples], fitted = self._around_gaps(gaps, stack[gaps.samples], scores[gaps.rows])

        def by_columns(changes: np.ndarray) -> np.ndarray:
            # Filling goes on a little from where it stopped. A version without change tells how far.
            changed = np.concatenate([scores, scores + changes], axis=2)
            weights = intact.repeat(changed.shape[2], axis=2)
            if gaps is not None:
                known = changed[gaps.rows]
                changed[gaps.rows] += gaps.lost @ fitted
            if stack.disjoint:
                weights = self._afresh(stack, changed)
            else:
                weights = self._follow(_moments(stack, changed), weights)
            if gaps is not None:
                weights[:, gaps.samples] = self._alternate(gaps, known, fitted, weights[:, gaps.samples])[0]
            return (weights[..., 1:] + (intact - weights[..., :1])).transpose(2, 0, 1)

        def by_rows(changes: np.ndarray, members: csr_array) -> np.ndarray:
            changed = moments_after(scores[..., 0], changes, moments, members.indptr, members.indices)
            return self._follow(changed, intact.repeat(members.shape[0], axis=2)).transpose(2, 0, 1)

        is_plain = gaps is None and stack.curves is None and not stack.disjoint
        return SliceProjection(intact[..., 0].T, self.patterns, by_columns, by_rows if is_plain else None)

    def _gaps(self, stack: Stack) -> _Gaps | None:
        if stack.gaps is None:
            return None
        lost = np.stack([(stack.gaps * each) @ self.patterns.T for each in self.patterns], axis=1)
        close = 1e-6 * np.maximum.reduceat(np.abs(stack.values).max(axis=1), stack.edges[:-1])
        chosen, bare = np.bincount(stack.missing[0], minlength=len(stack)) > 0, stack.values[:, :0]
        return _Gaps(chosen, chosen, replace(stack, values=bare, gaps=None), lost, close)[chosen]

    def _around_gaps(self, gaps: _Gaps, stack: Stack, observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Let the mean sample fill first, so that what the data leave open stays typical."""
        # A first guess of too low a rank would never gain the components that it lacks, so it is ruffled.
        samples, rows, columns = stack.missing
        ruffle = np.sin((rows - stack.edges[samples]) ** 2 * columns + 1)
        stack.values[rows, columns] += gaps.close[samples] * ruffle
        scores = (stack.values @ self.patterns.T)[..., None]
        for _ in range(MEAN_STEPS):
            fitted = self._fitted(stack, scores, self.centre[:, None, None].repeat(len(stack), axis=1))
            scores = observed + gaps.lost @ fitted
        return self._alternate(gaps, observed, fitted, self._afresh(stack, scores))

    def _alternate(
        self, gaps: _Gaps, observed: np.ndarray, fitted: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fill and solve in turn. Return the weights, and the u of each row."""
        fitted = np.broadcast_to(fitted, observed.shape).copy()
        moving, rows = np.arange(len(gaps.stack)), np.arange(len(fitted))
        scores = observed + gaps.lost @ fitted
        for _ in range(FILLING_STEPS):
            change = self._fitted(gaps.stack, scores, weights[:, moving]) - fitted[rows]
            fitted[rows] += change
            scores += (gained := gaps.lost @ change)
            if gaps.stack.disjoint:
                weights[:, moving] = self._afresh(gaps.stack, scores)
            else:
                weights[:, moving] = self._newton(_moments(gaps.stack, scores), weights[:, moving], 2)[0]
            squares = np.maximum.reduceat((gained * change).sum(axis=1).max(axis=1), gaps.stack.edges[:-1])
            if not (going := squares > gaps.close**2).any():
                break
            if not going.all():
                gaps = gaps[going]
                moving, rows, scores = moving[going], rows[gaps.rows], scores[gaps.rows]
        return weights, fitted

    def _fitted(self, stack: Stack, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the rows of P G diag(c) with the best P, and with c drawn towards the mean."""

        def by_row(values: np.ndarray) -> np.ndarray:
            return values.swapaxes(0, 1).repeat(stack.lengths, axis=0)

        if stack.disjoint:
            bases = disjoint_bases(stack, scores.mT, self.patterns[None])[0]
        else:
            bases = stack.nearest_bases((scores * by_row(lift(weights, axis=0))).mT @ self.G.T)
        return self.G.T @ bases.mT * by_row(weights + self.pull * (self.centre[:, None, None] - weights))

    def _afresh(self, stack: Stack, scores: np.ndarray) -> np.ndarray:
        if stack.disjoint:
            return disjoint_bases(stack, scores.mT, self.patterns[None])[1].transpose(2, 0, 1)
        return self._search(_moments(stack, scores))

    def _follow(self, moments: np.ndarray, start: np.ndarray) -> np.ndarray:
        """Go on from the weights of slices much like these, and search afresh if that leads far."""
        weights = self._newton(moments, start, NEWTON_STEPS)[0]
        far = np.abs(weights - start).max(axis=0) > FAR * np.abs(start).max(axis=0)
        if far.any():
            weights[:, far] = self._search(moments[:, :, far])
        return weights

    def _search(self, moments: np.ndarray) -> np.ndarray:
        """Take the better of two starts: the size of each pattern in the slice, and the mean sample."""
        inverse = np.linalg.pinv(self.patterns)
        unmix = divide(inverse.T @ inverse, np.linalg.norm(self.G, axis=0))
        sizes = np.sqrt(np.abs(np.einsum("ar,ab...,br->r...", unmix, moments, unmix)))
        first, error = self._newton(moments, sizes, NEWTON_STEPS)
        second, other = self._newton(moments, np.broadcast_to(self.centre, sizes.T.shape).T, NEWTON_STEPS)
        is_lower = other < error - 1e-9 * np.abs(error)
        weights, error = np.where(is_lower, second, first), np.where(is_lower, other, error)
        # Two weights at 0 make a kink, where the gradient can hide that one of them alone should rise.
        for component in range(len(weights)):
            if (stuck := (weights[component] == 0) & (np.sum(weights == 0, axis=0) > 1)).any():
                start = weights[:, stuck]
                start[component] = 1e-3 * np.abs(start).max(axis=0)
                found, lower = self._newton(moments[:, :, stuck], start, NEWTON_STEPS)
                is_lower = lower < error[stuck] - 1e-9 * np.abs(lower)
                weights[:, stuck] = np.where(is_lower, found, weights[:, stuck])
                error[stuck] = np.where(is_lower, lower, error[stuck])
        return weights

    def _newton(self, moments: np.ndarray, start: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
        rank, weights = len(start), np.array(start, order="C")
        G, H = np.array(self.G, order="C"), (self.G.T @ self.G) * (self.patterns @ self.patterns.T)
        flat = np.ascontiguousarray(moments).reshape(rank, rank, -1)
        errors = minimise(flat, G, H, weights.reshape(rank, -1), self.nonneg, steps)
        return weights, errors.reshape(start.shape[1:])


def _moments(stack: Stack, scores: np.ndarray) -> np.ndarray:
    """Return S'S for each slice's scores S, (R, R, samples, versions), less what no spline can follow."""
    if stack.curves is None:
        return moments_of(np.ascontiguousarray(scores), stack.edges)
    smooth = np.moveaxis(stack.turned(scores, stack.curves), 3, 1).reshape(-1, *scores.shape[1:])
    return moments_of(np.ascontiguousarray(smooth), np.arange(len(stack) + 1) * stack.width)
