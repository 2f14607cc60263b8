"""The component weights of test samples that took a block of levels from other test samples."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse import csr_array, vstack

from pyimp._input.cells import BLOCK_CELLS, Values, take
from pyimp._runtime.memory import check_memory, chunks
from pyimp.multiway import Projection, SliceProjection
from pyimp.workflow.findings._evidence import STRAY_SHARE, Fit

# Yields some blocks, and for each the weights after its swap, (n_blocks, nfac, n_test).
Swaps = Iterator[tuple[slice, np.ndarray]]
Swapper = Callable[[np.ndarray], Swaps]  # Takes a cycle of the test samples.
Transform = Callable[[Values], np.ndarray]

_CACHED_CELLS = 2**17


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


def swaps(fit: Fit, values: Values, axis: int, members: csr_array) -> Swapper:
    """Return the `Swapper` of the blocks of mode `axis`.

    Levels are swapped after preprocessing, unless that leaves no trace of which level is which.
    """
    steps, model = fit.replication.preprocessor, fit.features.model
    raw = take(values, fit.replication.test)
    kept = steps.levels[axis] if axis < len(steps.levels) else None
    if kept is None:
        return _plainly(raw, axis, members, lambda stack: model.transform(steps.transform(stack)))
    test, members = steps.transform(raw), members[:, np.flatnonzero(kept)] if len(kept) else members
    quickly = None
    if (sliced := model.slice_projection(test)) is not None:
        quickly = _by_columns(test, axis, members, sliced) if axis else _by_rows(test, members, sliced)
    elif (projection := model.projection(np.reshape(test, (len(test), -1)))) is not None:
        quickly = _by_sums(np.asarray(test), axis, members, projection)
    # Samples that depart from the shortcut are projected plainly, and all are if those are many.
    most = STRAY_SHARE * model.ragged
    if quickly is None or (differ := _differences(quickly, test, axis, members, fit)).mean() > most:
        return _plainly(test, axis, members, model.transform)
    if not differ.any():
        return quickly

    def mended(cycle: np.ndarray) -> Swaps:
        own, others = (take(each, np.flatnonzero(differ)) for each in (test, passed_on(test, cycle)))
        for part, weights in quickly(cycle):
            for within, plain in _copies(own, others, axis, members[part], model.transform):
                weights[within, :, differ] = plain
            yield part, weights

    return mended


def _plainly(test: Values, axis: int, members: csr_array, transform: Transform) -> Swapper:
    return lambda cycle: _copies(test, passed_on(test, cycle), axis, members, transform)


def _copies(test: Values, others: Values, axis: int, members: csr_array, transform: Transform) -> Swaps:
    """Project whole copies of the test samples, each with one block from `others`."""
    shape = [-1 if each == axis else 1 for each in range(test[0].ndim)]
    for part in chunks(members.shape[0], max(BLOCK_CELLS // sum(each.size for each in test), 1)):
        masks = [each.reshape(shape) > 0 for each in members[part].toarray()]
        stack = [np.where(mask, *pair) for mask in masks for pair in zip(others, test, strict=True)]
        weights = transform(np.array(stack) if isinstance(test, np.ndarray) else stack)
        yield part, weights.reshape(len(masks), len(test), -1).mT


def _by_sums(test: np.ndarray, axis: int, members: csr_array, projection: Projection) -> Swapper:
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


def _moved(test: Values, cycle: np.ndarray) -> np.ndarray:
    """Return the change in the rows of all slices, (n_rows, n_columns), were all their cells swapped."""
    changes = np.concatenate(passed_on(test, cycle)) - np.concatenate(test)
    changes[np.isnan(changes)] = 0
    return changes.reshape(len(changes), -1)


def _by_columns(test: Values, axis: int, members: csr_array, projection: SliceProjection) -> Swapper:
    """Swap each level's term of the sums of every row of the slices."""
    patterns, n_rows = projection.patterns, sum(map(len, test))
    columns = members[:, np.indices(test[0].shape[1:])[axis - 1].ravel()]
    parts = chunks(members.shape[0], max(_CACHED_CELLS // (n_rows * len(patterns)), 64))
    sums = [vstack([columns[part] * each for each in patterns], format="csr") for part in parts]

    def run(cycle: np.ndarray) -> Swaps:
        changes = _moved(test, cycle).T.copy()
        for part, each in zip(parts, sums, strict=True):
            yield part, projection.by_columns((each @ changes).T.reshape(n_rows, len(patterns), -1))

    return run


def _by_rows(test: Values, members: csr_array, projection: SliceProjection) -> Swapper | None:
    """Swap the sums of whole rows of the slices, if the model can follow that."""
    patterns, weights = projection.patterns, projection.by_rows
    if weights is None:
        return None

    def run(cycle: np.ndarray) -> Swaps:
        changes = _moved(test, cycle) @ patterns.T
        for part in chunks(members.shape[0], max(_CACHED_CELLS // (len(test) * len(patterns) ** 2), 64)):
            yield part, weights(changes, members[part])

    return run


def _differences(quickly: Swapper, test: Values, axis: int, members: csr_array, fit: Fit) -> np.ndarray:
    """Flag the samples where the shortcut departs from `transform`, on the block that it says moves most."""
    cycle, intact, model = np.arange(len(test)), fit.test_weights, fit.features.model
    part, weights = next(quickly(cycle))
    block = int(np.abs(weights - intact).sum(axis=(1, 2)).argmax())
    plain = next(_plainly(test, axis, members[part][[block]], model.transform)(cycle))[1][0]
    share = 1e-4 if model.ragged else 1e-6  # The filling of a slice's gaps itself stops at 1e-6.
    return ~(np.abs(weights[block] - plain) <= share * np.ptp(intact, axis=1, keepdims=True)).all(axis=0)
