"""The weights of new Parafac2 slices. Each slice has its own iterations and stops by itself."""

from dataclasses import dataclass

import numpy as np

from pyimp.multiway._kernels import solve_levels
from pyimp.multiway._modes import divide, keep_best_component, polar
from pyimp.multiway._slices import Stack, lift

NEWTON_STEPS, FILLING_STEPS = 200, 1000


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
        if stack.gaps is None:
            return weights
        moving = np.flatnonzero(stack.gaps.any(axis=(1, 2)))
        stack = stack[moving]
        filled = stack.values
        for _ in range(FILLING_STEPS):
            assert stack.gaps is not None
            before = weights[moving]
            guess = before + self.pull * (self.centre - before)
            models = self._projections(stack, filled, before) @ (self.G * guess[:, None]) @ self.patterns
            change = np.abs((models - filled) * stack.gaps).max(axis=(1, 2))
            filled = np.where(stack.gaps, models, filled)
            if stack.disjoint:
                weights[moving] = self._afresh(stack, filled)
            else:
                weights[moving] = self._newton(self._scores(stack, filled, self.patterns), before, 2)[0]
            going = change > 1e-7 * np.abs(filled).max(axis=(1, 2))
            moving, stack, filled = moving[going], stack[going], filled[going]
            if not len(moving):
                break
        return weights

    def _scores(self, stack: Stack, data: np.ndarray, patterns: np.ndarray) -> np.ndarray:
        scores = data @ patterns.T
        return scores if stack.curves is None else stack.curves.mT @ scores

    def _disjoint(self, data: np.ndarray) -> np.ndarray:
        """Return P diag(c), which has a closed form when P is non-negative."""
        sizes = (self.patterns**2).sum(axis=1, keepdims=True)
        return keep_best_component(self.patterns @ data.mT, sizes).mT

    def _projections(self, stack: Stack, data: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if stack.disjoint:
            return divide(self._disjoint(data), weights[:, None])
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
        scores, weights = np.linalg.qr(scores, mode="r"), weights.copy()
        gram = (self.G.T @ self.G) * (self.patterns @ self.patterns.T)
        losses, slopes, bends = self._expand(scores, weights, gram)
        caution, moving = np.zeros(len(weights)), np.arange(len(weights))
        for _ in range(steps):
            now, kept = weights[moving], (1 - caution[moving, None, None]) * bends[moving]
            cross = (slopes[moving] - np.einsum("krq,kq->kr", kept, now)).T[None].copy()
            allowed = np.ones(cross.shape[1:], dtype=bool)
            trial = solve_levels(np.ascontiguousarray(gram - kept)[None], cross, allowed, self.nonneg)[0].T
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
