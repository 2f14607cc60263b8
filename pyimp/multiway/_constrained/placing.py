"""The weights of new Parafac2 slices. Each slice has its own iterations and stops by itself."""

from dataclasses import dataclass

import numpy as np

from pyimp.multiway._constrained.modes import divide, keep_best_component, polar
from pyimp.multiway._kernels import solve_levels
from pyimp.multiway._slices import Stack, lift

NEWTON_STEPS, MEAN_STEPS, FILLING_STEPS = 200, 20, 500


@dataclass(frozen=True)
class Placer:
    """A fitted model's shared part, which finds the c and P that bring P G diag(c) B' nearest to a slice."""

    G: np.ndarray  # (R, R), components in columns.
    patterns: np.ndarray  # (R, columns): B', or the Khatri-Rao product of B and C.
    nonneg: bool
    centre: np.ndarray  # Mean of the training weights.
    pull: float  # How strongly missing cells are drawn towards the mean sample's.

    def place(self, stack: Stack) -> np.ndarray:
        """Return the (samples, R) weights."""
        weights = self._afresh(stack, stack.values)
        if stack.gaps is not None:
            incomplete = np.flatnonzero(stack.gaps.any(axis=(1, 2)))
            weights[incomplete] = self._around_gaps(stack[incomplete])
        return weights

    def _around_gaps(self, stack: Stack) -> np.ndarray:
        """Fill and solve in turn. The mean sample fills first, so what the data leave open stays typical."""
        filled, moving = stack.values, np.arange(len(stack.values))
        for _ in range(MEAN_STEPS):
            filled = self._refill(stack, filled, np.tile(self.centre, (len(moving), 1)))
        weights = self._afresh(stack, filled)
        for _ in range(FILLING_STEPS):
            before, filled = filled, self._refill(stack, filled, weights[moving])
            if stack.disjoint:
                weights[moving] = self._afresh(stack, filled)
            else:
                scores = self._scores(stack, filled, self.patterns)
                weights[moving] = self._newton(scores, weights[moving], 2)[0]
            going = np.abs(filled - before).max(axis=(1, 2)) > 1e-6 * np.abs(filled).max(axis=(1, 2))
            moving, stack, filled = moving[going], stack[going], filled[going]
            if not len(moving):
                break
        return weights

    def _refill(self, stack: Stack, filled: np.ndarray, weights: np.ndarray) -> np.ndarray:
        assert stack.gaps is not None
        guess = weights + self.pull * (self.centre - weights)
        models = self._projections(stack, filled, weights) @ (self.G * guess[:, None]) @ self.patterns
        return np.where(stack.gaps, models, filled)

    def _scores(self, stack: Stack, data: np.ndarray, patterns: np.ndarray) -> np.ndarray:
        scores = data @ patterns.T
        return scores if stack.curves is None else stack.curves.mT @ scores

    def _disjoint(self, data: np.ndarray) -> np.ndarray:
        """Return P diag(c), which has a closed form when P is non-negative."""
        sizes = (self.patterns**2).sum(axis=1, keepdims=True)
        return keep_best_component(self.patterns @ data.mT, sizes).mT

    def _projections(self, stack: Stack, data: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if stack.disjoint:
            scaled = self._disjoint(data)
            return divide(scaled, np.linalg.norm(scaled, axis=1, keepdims=True))
        bases = polar(self._scores(stack, data, self.patterns) * lift(weights, axis=1)[:, None] @ self.G.T)
        return bases if stack.curves is None else stack.curves @ bases

    def _afresh(self, stack: Stack, data: np.ndarray) -> np.ndarray:
        """Take the better of two starts: the mean sample, and the size of each pattern in the slice."""
        if stack.disjoint:
            return np.linalg.norm(self._disjoint(data), axis=1)
        sizes = np.linalg.norm(self._scores(stack, data, np.linalg.pinv(self.patterns).T), axis=1)
        starts = [divide(sizes, np.linalg.norm(self.G, axis=0)), np.broadcast_to(self.centre, sizes.shape)]
        scores = self._scores(stack, data, self.patterns)
        weights, losses = self._newton(np.concatenate([scores, scores]), np.vstack(starts), NEWTON_STEPS)
        (first, second), (loss, other) = np.split(weights, 2), np.split(losses, 2)
        return np.where((other < loss - 1e-12 * np.abs(loss))[:, None], second, first)

    def _newton(self, scores: np.ndarray, weights: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """Minimise c'Hc - 2 |Z diag(c) G'|_*, the error with the best P put in, for each Z in `scores`.

        Full caution drops the nuclear norm's curvature, and is the alternating step, which cannot fail.
        """
        scores, weights = np.asarray(np.linalg.qr(scores, mode="r")), weights.copy()
        gram = (self.G.T @ self.G) * (self.patterns @ self.patterns.T)
        losses, slopes, bends = self._expand(scores, weights, gram)
        caution, moving = np.zeros(len(weights)), np.arange(len(weights))
        for _ in range(steps):
            now, kept = weights[moving], (1 - caution[moving, None, None]) * bends[moving]
            cross = (slopes[moving] - np.einsum("krq,kq->kr", kept, now)).T[None].copy()
            allowed = np.ones(cross.shape[1:], dtype=bool)
            trial = solve_levels(np.ascontiguousarray(gram - kept)[None], cross, allowed, self.nonneg)[0].T
            # An indefinite Hessian can throw a step out of the range of floats.
            trial = np.nan_to_num(trial).clip(-1e80, 1e80)
            loss, slope, bend = self._expand(scores[moving], trial, gram)
            good = loss <= losses[moving] + 1e-14 * np.abs(loss)
            for old, new in ((weights, trial), (losses, loss), (slopes, slope), (bends, bend)):
                old[moving[good]] = new[good]
            settled = np.abs(trial - now).max(axis=1) <= 1e-9 * np.abs(now).max(axis=1)
            stuck = ~good & (caution[moving] == 1)
            caution[moving] = np.where(good, caution[moving] / 4, np.clip(4 * caution[moving], 1 / 16, 1))
            moving = moving[~(settled | stuck)]
            if not len(moving):
                break
        return weights, losses

    def _expand(
        self, scores: np.ndarray, weights: np.ndarray, gram: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the loss, and the gradient and Hessian in c of its nuclear norm."""
        left, values, right = np.linalg.svd(scores * lift(weights, axis=1)[:, None] @ self.G.T)
        # The change of the matrix with each weight, in the coordinates of its singular vectors.
        changes = np.einsum("kir,kjr->krij", left.mT @ scores, right @ self.G)
        twists = (changes - changes.mT).reshape(*weights.shape, -1)
        sums = (values[:, :, None] + values[:, None]).reshape(len(values), 1, -1)
        slopes = changes.trace(axis1=2, axis2=3)
        losses = ((np.einsum("kr,rq->kq", weights, gram) - 2 * slopes) * weights).sum(axis=1)
        return losses, slopes, divide(twists, 2 * sums) @ twists.mT
