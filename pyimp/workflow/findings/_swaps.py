"""The component weights of test samples that took a block of levels from other test samples."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse import csr_array

from pyimp._input.cells import BLOCK_CELLS, Values, take
from pyimp._runtime.memory import check_memory, chunks
from pyimp.multiway import Projection
from pyimp.workflow.findings._evidence import Fit

# Yields some blocks, and for each the weights after its swap, (n_blocks, nfac, n_test).
Swaps = Iterator[tuple[slice, np.ndarray]]


def passed_on(values: Values, cycle: np.ndarray) -> Values:
    """Give each observed cell the value of the next sample in `cycle` that has it. Gaps stay in place.

    A ragged slice takes the rows of the next one, stretched to its own length.
    """
    following = _following(cycle)
    if not isinstance(values, np.ndarray):
        return [_stretched(values[other], own) for own, other in zip(values, following, strict=True)]
    gaps = np.isnan(values)
    if not gaps.any():
        return values[following]
    taken, waiting = np.empty_like(values), np.full(values.shape[1:], np.nan)
    # The first lap only finds what the last samples of the cycle take from the first.
    for sample in np.tile(cycle[::-1], 2):
        taken[sample] = waiting
        waiting = np.where(gaps[sample], waiting, values[sample])
    taken[gaps] = np.nan
    return taken


def _following(cycle: np.ndarray) -> np.ndarray:
    return np.roll(cycle, -1)[np.argsort(cycle)]


def _stretched(other: np.ndarray, own: np.ndarray) -> np.ndarray:
    rows = other[np.linspace(0, len(other) - 1, len(own)).round().astype(int)]
    return np.where(np.isnan(rows + own), own, rows)


def swaps(fit: Fit, values: Values, axis: int, members: csr_array) -> Callable[[np.ndarray], Swaps]:
    """Return the function from a cycle of the test samples to the `Swaps` of the blocks of mode `axis`.

    Levels are swapped after preprocessing, unless that leaves no trace of which level is which.
    """
    steps, model = fit.replication.preprocessor, fit.features.model
    raw = take(values, fit.replication.test)
    kept = steps.levels[axis] if axis < len(steps.levels) else None
    if kept is None:
        return _plainly(raw, axis, members, lambda stack: model.transform(steps.transform(stack)))
    test, members = steps.transform(raw), members[:, np.flatnonzero(kept)] if len(kept) else members
    projection = model.projection(test.reshape(len(test), -1)) if isinstance(test, np.ndarray) else None
    if projection is not None:
        quickly = _by_sums(np.asarray(test), axis, members, projection)
        if _agrees(quickly, test, axis, members, fit):
            return quickly
    return _plainly(test, axis, members, model.transform)


def _plainly(
    test: Values, axis: int, members: csr_array, transform: Callable[[Values], np.ndarray]
) -> Callable[[np.ndarray], Swaps]:
    """Project whole copies of the test samples."""
    shape = [-1 if each == axis else 1 for each in range(test[0].ndim)]
    at_once = max(BLOCK_CELLS // sum(each.size for each in test), 1)

    def run(cycle: np.ndarray) -> Swaps:
        others = passed_on(test, cycle)
        for part in chunks(members.shape[0], at_once):
            masks = [each.reshape(shape) > 0 for each in members[part].toarray()]
            stack = [np.where(mask, *pair) for mask in masks for pair in zip(others, test, strict=True)]
            weights = transform(np.array(stack) if isinstance(test, np.ndarray) else stack)
            yield part, weights.reshape(len(masks), len(test), -1).mT

    return run


def _by_sums(
    test: np.ndarray, axis: int, members: csr_array, projection: Projection
) -> Callable[[np.ndarray], Swaps]:
    """Swap each level's term of the sums that the weights depend on, all levels in one pass."""
    n_sums, n_levels = len(projection.patterns), test.shape[axis + 1]
    patterns = np.moveaxis(projection.patterns.reshape(-1, *test.shape[1:]), axis + 1, 0)
    patterns = patterns.reshape(n_levels, n_sums, -1)

    def terms(cells: np.ndarray, levels: slice | np.ndarray) -> np.ndarray:
        sums = patterns[levels] @ cells.mT
        return (members[:, levels] @ sums.reshape(-1, n_sums * len(test))).reshape(-1, n_sums, len(test))

    check_memory(
        8.0 * (3 * test.size + 3 * n_levels * n_sums * len(test)), "Swapping levels", "Use fewer levels."
    )
    cells = np.moveaxis(test, axis + 1, 0).reshape(n_levels, len(test), -1)
    # A level without gaps passes its terms on as they are, and only the others are summed afresh.
    gapped = np.flatnonzero(np.isnan(cells).reshape(n_levels, -1).any(axis=1))
    partial = cells[gapped].swapaxes(0, 1)
    whole = np.setdiff1d(np.arange(n_levels), gapped, assume_unique=True) if len(gapped) else slice(None)
    own = terms(cells[whole], whole)

    def run(cycle: np.ndarray) -> Swaps:
        changes = own.take(_following(cycle), axis=2)
        changes -= own
        if len(gapped):
            moved = passed_on(partial, cycle) - partial
            changes += terms(np.where(moved == moved, moved, 0).swapaxes(0, 1), gapped)
        for part in chunks(len(own), max(BLOCK_CELLS // (len(test) * n_sums**2), 1)):
            yield part, projection.weights(changes[part])

    return run


def _agrees(
    quickly: Callable[[np.ndarray], Swaps], test: Values, axis: int, members: csr_array, fit: Fit
) -> bool:
    """Compare the shortcut with the model's own `transform`, on the block that it says moves most."""
    cycle, intact, model = np.arange(len(test)), fit.test_weights, fit.features.model
    part, weights = next(quickly(cycle))
    block = int(np.abs(weights - intact).sum(axis=(1, 2)).argmax())
    plain = next(_plainly(test, axis, members[part][[block]], model.transform)(cycle))[1][0]
    return bool((np.abs(weights[block] - plain) <= 1e-6 * np.ptp(intact, axis=1, keepdims=True)).all())
