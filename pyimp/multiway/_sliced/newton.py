"""Damped Newton steps for the weights c of many slices, one in each vector lane.

A slice's error with the best projection put in is c'Hc - 2 |Z diag(c) G'|_*, where Z'Z holds the moments of
its scores. Lanes are on the last axis of every array.
"""

import numpy as np

from pyimp._runtime.kernels import vector_kernel, vector_subroutine
from pyimp.multiway._kernels import LANES, rotate, solve_levels


@vector_kernel
def moments_of(scores: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return S'S, (R, R, slices, versions), for the slices S of `scores` (rows, R, versions)."""
    _, rank, versions = scores.shape
    out = np.zeros((rank, rank, len(edges) - 1, versions))
    for k in range(len(edges) - 1):
        for i in range(edges[k], edges[k + 1]):
            for r in range(rank):
                for q in range(rank):
                    for v in range(versions):
                        out[r, q, k, v] += scores[i, r, v] * scores[i, q, v]
    return out


@vector_kernel
def moments_after(
    scores: np.ndarray, changes: np.ndarray, intact: np.ndarray, edges: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Return the moments of slices of one length, when each version changes its `rows` between `edges`."""
    rank, _, count, _ = intact.shape
    out, length = np.empty((rank, rank, count, len(edges) - 1)), len(scores) // count
    for k in range(count):
        own, added = scores[k * length :], changes[k * length :]
        for r in range(rank):
            for q in range(r + 1):
                for v in range(len(edges) - 1):
                    total = intact[r, q, k, 0]
                    for at in range(edges[v], edges[v + 1]):
                        i = rows[at]
                        total += (own[i, r] + added[i, r]) * added[i, q] + added[i, r] * own[i, q]
                    out[r, q, k, v] = out[q, r, k, v] = total
    return out


@vector_subroutine
def _take_root(Z: np.ndarray, scale: np.ndarray) -> None:
    """Replace Z'Z by its triangular Z, and a further column b by Z'^-1 b. A lost pivot's row is 0."""
    rank, width, _ = Z.shape
    for r in range(rank):
        for k in range(LANES):
            scale[k] = 1e-16 * Z[r, r, k]
        for q in range(r):
            for k in range(LANES):
                Z[r, q, k] = 0.0
            for p in range(r, width):
                for k in range(LANES):
                    Z[r, p, k] -= Z[q, r, k] * Z[q, p, k]
        for k in range(LANES):
            scale[k] = 1 / np.sqrt(Z[r, r, k]) if Z[r, r, k] > scale[k] else 0.0
        for p in range(r, width):
            for k in range(LANES):
                Z[r, p, k] *= scale[k]


@vector_subroutine
def _decompose(Z: np.ndarray, weights: np.ndarray, work: np.ndarray, room: np.ndarray) -> None:
    """Put the columns of US above those of G'V in `work`, where Z diag(c) G' is USV'.

    The lower half holds G' turned in any way. It is kept from call to call, which saves most rotations.
    """
    rank, least, lifted = len(Z), room[0], room[1]
    least[:] = 0.0
    for r in range(rank):
        for k in range(LANES):
            least[k] = max(least[k], 1e-7 * abs(weights[r, k]))
    work[:, :rank] = 0.0
    for r in range(rank):
        for k in range(LANES):  # As in `lift`.
            lifted[k] = weights[r, k] if weights[r, k] != 0 else least[k] if least[k] > 0 else 1e-7
        for j in range(rank):
            for i in range(r + 1):
                for k in range(LANES):
                    work[j, i, k] += Z[i, r, k] * lifted[k] * work[j, rank + r, k]
    rotate(work, rank, LANES, room[0], room[1], room[2])


@vector_subroutine
def _expand(Z: np.ndarray, work: np.ndarray, turned: np.ndarray, room: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the nuclear norm's Hessian in c, then its gradient, from `_decompose`'s `work`."""
    rank, scale, twists, values = len(Z), room[0], room[3 : 3 + len(Z)], room[3 + len(Z) :]
    out[:], turned[:], values[:] = 0.0, 0.0, 0.0
    for j in range(rank):
        for i in range(rank):
            for k in range(LANES):
                values[j, k] += work[j, i, k] * work[j, i, k]
        for k in range(LANES):
            values[j, k] = np.sqrt(values[j, k])
            scale[k] = 1 / values[j, k] if values[j, k] > 0 else 0.0
        for r in range(rank):
            for i in range(r + 1):
                for k in range(LANES):
                    turned[j, r, k] += work[j, i, k] * scale[k] * Z[i, r, k]  # U'Z
            for k in range(LANES):
                out[rank, r, k] += turned[j, r, k] * work[j, rank + r, k]
        for i in range(j):
            for k in range(LANES):
                total = values[i, k] + values[j, k]
                scale[k] = 1 / total if total > 0 else 0.0
            for r in range(rank):
                for k in range(LANES):
                    twists[r, k] = turned[i, r, k] * work[j, rank + r, k]
                    twists[r, k] -= turned[j, r, k] * work[i, rank + r, k]
            for r in range(rank):
                for q in range(rank):
                    for k in range(LANES):
                        out[r, q, k] += twists[r, k] * twists[q, k] * scale[k]


@vector_subroutine
def _model(H: np.ndarray, now: np.ndarray, known: np.ndarray, caution: np.ndarray, out: np.ndarray) -> None:
    """Put the next weights' equations in `out`. Full caution gives the alternating step, which is safe.

    A weight along which the error bends downwards takes that step too, or it would drop to 0 and stay there.
    """
    rank = len(H)
    for r in range(rank):
        for k in range(LANES):
            out[r, rank, k] = known[rank, r, k]
        for q in range(rank):
            for k in range(LANES):
                share = 1 - caution[k]
                is_convex = (share * known[r, r, k] < H[r, r]) & (share * known[q, q, k] < H[q, q])
                kept = share * known[r, q, k] if is_convex else 0.0
                out[r, q, k] = H[r, q] - kept
                out[r, rank, k] -= kept * now[q, k]


@vector_subroutine
def _solve(equations: np.ndarray, nonneg: bool, out: np.ndarray, scale: np.ndarray) -> bool:
    """Solve all lanes at once, using up the equations. Return False if one is indefinite or infeasible."""
    rank, wrong = len(out), 0
    _take_root(equations, scale)
    for r in range(rank - 1, -1, -1):
        for q in range(r + 1, rank):
            for k in range(LANES):
                equations[r, rank, k] -= equations[r, q, k] * out[q, k]
        for k in range(LANES):
            out[r, k] = equations[r, rank, k] / equations[r, r, k]
            wrong += (equations[r, r, k] == 0) | (nonneg & (out[r, k] < 0))
    return wrong == 0


@vector_subroutine
def _keep(chosen: np.ndarray, new: np.ndarray, old: np.ndarray) -> None:
    for r in range(len(old)):
        for k in range(LANES):
            old[r, k] = new[r, k] if chosen[k] else old[r, k]


@vector_subroutine
def _judge(
    H: np.ndarray,
    trial: np.ndarray,
    found: np.ndarray,
    error: np.ndarray,
    caution: np.ndarray,
    moving: np.ndarray,
    good: np.ndarray,
    tried: np.ndarray,
) -> None:
    """Flag the `good` trials, which lower the error. After another a lane grows more cautious, or stops."""
    tried[:] = 0.0
    for r in range(len(H)):
        for k in range(LANES):
            tried[k] -= 2 * found[len(H), r, k] * trial[r, k]
        for q in range(len(H)):
            for k in range(LANES):
                tried[k] += trial[r, k] * H[r, q] * trial[q, k]
    for k in range(LANES):
        good[k] = moving[k] & (tried[k] <= error[k] + 1e-14 * abs(tried[k]))
        moving[k] &= good[k] | (caution[k] < 1)
        caution[k] = caution[k] / 4 if good[k] else min(max(4 * caution[k], 1 / 16), 1.0)
        error[k] = tried[k] if good[k] else error[k]


@vector_subroutine
def _finish(
    trial: np.ndarray,
    now: np.ndarray,
    caution: np.ndarray,
    moving: np.ndarray,
    done: np.ndarray,
    room: np.ndarray,
) -> None:
    """Take the steps that are too short to need judging, and stop their lanes."""
    change, size = room[0], room[1]
    change[:], size[:] = 0.0, 0.0
    for r in range(len(now)):
        for k in range(LANES):
            # An indefinite Hessian can throw a step out of the range of floats.
            trial[r, k] = trial[r, k] if abs(trial[r, k]) < 1e75 else 1e75
            change[k] = max(change[k], abs(trial[r, k] - now[r, k]))
            size[k] = max(size[k], abs(now[r, k]))
    for k in range(LANES):
        # A full Newton step leaves about the square of its length to go.
        done[k] = moving[k] & (change[k] <= (1e-9 if caution[k] else 1e-5) * size[k])
        moving[k] &= not done[k]
    _keep(done, trial, now)


@vector_kernel
def minimise(
    moments: np.ndarray, G: np.ndarray, H: np.ndarray, weights: np.ndarray, nonneg: bool, steps: int
) -> np.ndarray:
    """Move `weights` (R, n) downhill, in place, for `moments` (R, R, n), and return the errors."""
    rank, count = weights.shape
    Z, turned = np.empty((rank, rank, LANES)), np.empty((rank, rank, LANES))
    known, found = np.empty((rank + 1, rank, LANES)), np.empty((rank + 1, rank, LANES))
    work, room = np.empty((rank, 2 * rank, LANES)), np.empty((3 + 2 * rank, LANES))
    equations = np.empty((rank, rank + 1, LANES))
    now, errors = np.empty((rank, LANES)), np.empty(count)
    error, caution = np.empty(LANES), np.empty(LANES)
    moving, good = np.empty(LANES, np.bool_), np.empty(LANES, np.bool_)
    for j in range(rank):
        for r in range(rank):
            work[j, rank + r] = G[j, r]
    for first in range(0, count, LANES):
        used = min(LANES, count - first)
        for r in range(rank):
            for k in range(LANES):
                now[r, k] = weights[r, first + min(k, used - 1)]
            for q in range(rank):
                for k in range(LANES):
                    Z[r, q, k] = moments[r, q, first + min(k, used - 1)]
        _take_root(Z, room[0])
        trial = now.copy()
        error[:], caution[:], moving[:] = np.inf, 0.0, True
        for _ in range(steps + 1):
            _decompose(Z, trial, work, room)
            _expand(Z, work, turned, room, found)
            _judge(H, trial, found, error, caution, moving, good, room[0])
            _keep(good, trial, now)
            for q in range(rank + 1):
                _keep(good, found[q], known[q])
            _model(H, now, known, caution, equations)
            if not _solve(equations, nonneg, trial, room[0]):
                _model(H, now, known, caution, equations)
                gram = equations[:, :rank].T.copy().reshape(1, LANES, rank, rank)
                cross = equations[:, rank].copy().reshape(1, rank, LANES)
                trial = solve_levels(gram, cross, np.ones((rank, LANES), np.bool_), nonneg)[0]
            _finish(trial, now, caution, moving, good, room)
            if not moving.any():
                break
        for k in range(used):
            errors[first + k] = error[k]
            for r in range(rank):
                weights[r, first + k] = now[r, k]
    return errors
