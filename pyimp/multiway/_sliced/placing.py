"""The weights of new Parafac2 slices. Each slice has its own iterations and stops by itself."""

from dataclasses import dataclass

import numpy as np

from pyimp.multiway._constrained.modes import divide
from pyimp.multiway._kernels import solve_levels
from pyimp.multiway._sliced.stack import Stack
from pyimp.multiway._sliced.sweeps import disjoint_bases, lift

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
        weights = self._afresh(stack)
        if stack.gaps is not None:
            incomplete = np.bincount(stack.missing[0], minlength=len(stack)) > 0
            weights[incomplete] = self._around_gaps(stack[incomplete])
        return weights

    def _around_gaps(self, stack: Stack) -> np.ndarray:
        """Fill and solve in turn. The mean sample fills first, so what the data leave open stays typical."""
        close = 1e-6 * np.maximum.reduceat(np.abs(stack.values).max(axis=1), stack.edges[:-1])
        stack, moving = stack.shortened(), np.arange(len(stack))
        # A first guess of too low a rank would never gain the components that it lacks, so it is ruffled.
        samples, rows, columns = stack.missing
        stack.values[rows, columns] += close[samples] * np.sin(
            (rows - stack.edges[samples]) ** 2 * columns + 1
        )
        for _ in range(MEAN_STEPS):
            self._refill(stack, np.tile(self.centre, (len(stack), 1)))
        weights = self._afresh(stack)
        for _ in range(FILLING_STEPS):
            going = self._refill(stack, weights[moving]) > close[moving]
            if stack.disjoint:
                weights[moving] = self._afresh(stack)
            else:
                weights[moving] = self._newton(self._scores(stack), weights[moving], 2)[0]
            if not going.any():
                break
            if not going.all():
                moving, stack = moving[going], stack[going]
        return weights

    def _refill(self, stack: Stack, weights: np.ndarray) -> np.ndarray:
        """Fill the gaps of `stack` in place, and return each slice's largest change."""
        if stack.disjoint:
            bases = self._disjoint(stack)[0]
        else:
            bases = stack.nearest_bases(stack.times(self._models(lift(weights, axis=1))))
        filling = stack.at_gaps(bases, self._models(weights + self.pull * (self.centre - weights)))[:, 0]
        samples, rows, columns = stack.missing
        changes, stack.values[rows, columns] = np.abs(filling - stack.values[rows, columns]), filling
        return np.maximum.reduceat(changes, samples.searchsorted(np.arange(len(stack))))

    def _models(self, weights: np.ndarray) -> np.ndarray:
        return (self.G * weights[:, None] @ self.patterns)[:, None]

    def _scores(self, stack: Stack) -> np.ndarray:
        """Return each slice times B, turned onto R rows."""
        scores = stack.values @ self.patterns.T
        return stack.turned(stack.nearest_bases(scores[:, None].copy()), scores)[:, 0]

    def _disjoint(self, stack: Stack) -> tuple[np.ndarray, np.ndarray]:
        return disjoint_bases(stack, (stack.values @ self.patterns.T)[:, None], self.patterns[None])

    def _afresh(self, stack: Stack) -> np.ndarray:
        """Take the better of two starts: the mean sample, and the size of each pattern in the slice."""
        if stack.disjoint:
            return self._disjoint(stack)[1][:, 0]
        scores, inverse = self._scores(stack), np.linalg.pinv(self.patterns)
        sizes = np.linalg.norm(scores @ (inverse.T @ inverse), axis=1)
        starts = [divide(sizes, np.linalg.norm(self.G, axis=0)), np.broadcast_to(self.centre, sizes.shape)]
        weights, losses = self._newton(np.concatenate([scores, scores]), np.vstack(starts), NEWTON_STEPS)
        (first, second), (loss, other) = np.split(weights, 2), np.split(losses, 2)
        return np.where((other < loss - 1e-12 * np.abs(loss))[:, None], second, first)

    def _newton(self, scores: np.ndarray, weights: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """Minimise c'Hc - 2 |Z diag(c) G'|_*, the error with the best P put in, for each Z in `scores`.

        Full caution drops the nuclear norm's curvature, and is the alternating step, which cannot fail.
        """
        weights, gram = weights.copy(), (self.G.T @ self.G) * (self.patterns @ self.patterns.T)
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
