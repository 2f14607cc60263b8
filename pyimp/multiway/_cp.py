"""Sweeps of the Parafac model over a complete array, or over its compressed core."""

import functools
import math
from collections.abc import Callable, Iterable

import numpy as np

from pyimp._input.cells import KEPT_CELLS, blocks
from pyimp._runtime.kernels import dot, vector_kernel
from pyimp.multiway._constrained.modes import Mode
from pyimp.multiway._search import Problem, Starts

# Below this many cells a sweep costs less than the Python around it.
COMPRESS_FROM = 100_000
# A longer mode is left as it is, since its eigenvectors would cost more than they save.
LONGEST_COMPRESSED = 1000

Blocks = Iterable[tuple[slice, np.ndarray]]
Total = float | np.ndarray  # The data's sum of squares, or that of each start's own filled data.


def khatri_rao(factors: list[np.ndarray]) -> np.ndarray:
    """Return each component's outer product over the modes, flattened along the last axis."""
    return functools.reduce(
        lambda left, right: (left[..., None] * right[..., None, :]).reshape(*left.shape[:-1], -1), factors
    )


def contract(partial: np.ndarray, factors: list[np.ndarray], keep: int) -> np.ndarray:
    """Multiply out all modes of `partial` (starts, R, cells) but one."""
    lead = partial.shape[:2]
    for factor in factors[:keep]:
        partial = factor[:, :, None] @ partial.reshape(*lead, factor.shape[2], -1)
    for factor in factors[:keep:-1]:
        partial = partial.reshape(*lead, -1, factor.shape[2]) @ factor[..., None]
    return partial.reshape(*lead, -1)


def times(weights: np.ndarray, data: np.ndarray) -> np.ndarray:
    """Multiply each start's weights by its own data, or all in one product by shared data."""
    if data.ndim == 3:
        return weights @ data
    return (weights.reshape(-1, weights.shape[2]) @ data).reshape(*weights.shape[:2], -1)


def product_without(matrices: list[np.ndarray], skip: int) -> np.ndarray:
    """Multiply, entry by entry, all matrices but one."""
    return functools.reduce(np.multiply, matrices[:skip] + matrices[skip + 1 :])


@vector_kernel
def _gains(gram: np.ndarray, cross: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return what each start's weights b take off the sum of squares: 2b'c - b'Gb, over all levels."""
    gains = np.zeros(len(weights))
    for s in range(len(weights)):
        for r in range(weights.shape[1]):
            gains[s] += 2 * dot(weights[s, r], cross[s, r])
            for q in range(weights.shape[1]):
                gains[s] -= gram[s, r, q] * dot(weights[s, r], weights[s, q])
    return gains


def current_weights(factors: list[np.ndarray], last: Starts) -> list[np.ndarray]:
    """Return the weights to improve on. A random start has no relation to the data's scale, so 0 is used."""
    return list(factors) if last.sweeps[0] else [np.zeros(each.shape) for each in factors]


def sweep_complete(
    data: list[tuple[slice, np.ndarray]] | np.ndarray,
    total: Total,
    modes: list[Mode],
    factors: list[np.ndarray],
    last: Starts,
    bases: dict[int, np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """Update every mode in order, reading the data twice; return the weights and errors.

    `data` is an array, or its blocks. A mode with an entry in `bases` is compressed in the data only,
    so its constraint still binds the full weights.
    """

    def read() -> Blocks:
        return data if isinstance(data, list) else blocks(data)

    current, factors = current_weights(factors, last), list(factors)
    grams = [each @ each.mT for each in factors]
    small = on_bases(factors[:-1], bases)
    partial = functools.reduce(np.add, (times(factors[-1][..., rows], block) for rows, block in read()))
    for m, mode in enumerate(modes[:-1]):
        if mode.fixed is None:
            cross = contract(partial, small, m)
            cross = times(cross, bases[m].T) if m in bases else cross
            factors[m] = mode.solve(product_without(grams, m), cross, current[m])
            grams[m] = factors[m] @ factors[m].mT
            small[m] = times(factors[m], bases[m]) if m in bases else factors[m]
    patterns, gram = khatri_rao(small), product_without(grams, len(small))
    cross = np.concatenate([times(patterns, block.mT) for _, block in read()], axis=2)
    factors[-1] = modes[-1].solve(gram, cross, current[-1])
    gains = _gains(gram, cross, np.array(factors[-1], order="C"))
    return np.concatenate(factors, axis=2), np.maximum(total - gains, 0)


class Complete(Problem):
    """An array without gaps, or its core on the orthonormal `bases` of some modes."""

    def __init__(self, X: np.ndarray, modes: list[Mode], total: float, bases: dict[int, np.ndarray]) -> None:
        self.X, self.modes, self.total, self.bases = X, modes, total, bases
        self.size, self.lossless = X.size, not bases
        self.cells_per_start = modes[0].rank * (X[0].size + 3 * len(X))
        self._data = list(blocks(X)) if X.flags.c_contiguous or X.size <= KEPT_CELLS else X

    def sweep(self, trial: np.ndarray, last: Starts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        factors = self.split(trial)
        return *sweep_complete(self._data, self.total, self.modes, factors, last, self.bases), last.bases

    def compressed(self, pilot: Callable[[], Starts]) -> Problem:
        splines = {m: mode.span for m, mode in enumerate(self.modes[:-1]) if mode.span is not None}
        core, bases = compress(self.X, self.modes[0].rank, given=splines)
        small = Complete(core, self.modes, self.total, bases) if bases else self
        small.lossless = bases.keys() == splines.keys()
        return small


def compress(
    X: np.ndarray,
    rank: int,
    uses: int = 1,
    read: Callable[[np.ndarray], Blocks] = blocks,
    given: dict[int, np.ndarray] | None = None,
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """Return the core of `X` on the leading singular vectors of the modes that repay it, and these.

    It keeps 2R + 2 of them, as R alone can miss the optimum. A cell costs a sweep `uses` times what it
    costs Parafac's. `read` gives the blocks of `X`. Some modes may be `given` a basis.
    """
    kept, core, bases = 2 * rank + 2, X, dict(given or {})
    for m in reversed(range(X.ndim - 1)):
        shape, after = core.shape[1:], math.prod(core.shape[m + 2 :])
        if m not in bases and uses * X.size >= COMPRESS_FROM and 1.5 * kept <= shape[m] <= LONGEST_COMPRESSED:
            fibres = (block.reshape(-1, shape[m], after).mT.reshape(-1, shape[m]) for _, block in read(core))
            bases[m] = np.linalg.eigh(sum(each.T @ each for each in fibres))[1][:, -kept:].copy()
        if (basis := bases.get(m)) is None:
            continue
        smaller = np.empty((len(core), *shape[:m], basis.shape[1], *shape[m + 1 :]))
        for rows, block in read(core):
            sheets = block.reshape(-1, shape[m], after)
            reduced = basis.T @ sheets if after > 1 else sheets[..., 0] @ basis
            smaller[rows] = reduced.reshape(smaller[rows].shape)
        core, read = smaller, blocks
    return core, bases


def on_bases(factors: list[np.ndarray], bases: dict[int, np.ndarray]) -> list[np.ndarray]:
    """Return the factors in the coordinates of a compressed core."""
    return [times(each, bases[m]) if m in bases else each for m, each in enumerate(factors)]
