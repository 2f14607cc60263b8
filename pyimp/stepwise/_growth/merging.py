"""The merging phase, compiled: join leaves that do not differ.

Leaves that are not small are *candidates*, and two that do not differ are *partners*. R goes through the list
of leaves from the beginning after every merge. That comes down to a simpler rule. The last leaf merges with
its latest partner in the list. If it has none it moves to the front, and the first leaf that has a partner
merges with its latest one.

Two things make the rule cheap. A leaf found to have no partner is *lonely* until a new node suits it. And
partners have close means, so each candidate gets a *box* around its mean that its partners' boxes must meet.
The candidates, sorted by their means, fill the *slots* at the bottom of a binary tree, `Candidates.cells`.
Every cell above holds the maxima of its two children, so a search skips whole branches.
"""

from typing import Any, NamedTuple

import numpy as np

from pyimp._runtime.kernels import lean_kernel, subroutine
from pyimp.stepwise._growth.state import DEPENDENT, PERFECT, GrowingTree, InBag, Space
from pyimp.trees.table import LEAF

# The columns of a cell: the position in the list, that position negated unless the node is lonely, 1 if
# it is, and from `_BOX` on the box's two ends for each axis, the lower one negated.
_POSITION, _UNTRIED, _LONELY, _BOX = range(4)
_MAX_AXES = 3
_FEW = 64  # Candidates that take less time to search than to sort along a second axis.
# For Python's own literals, numba would compile a subroutine once for each value.
_GONE: Any = np.int64(-1)
_NO: Any = np.False_
_YES: Any = np.True_


class Candidates(NamedTuple):
    """The leaves that may merge, each in its slot, and what it takes to compare them."""

    groups: np.ndarray  # [slot, i]: row i of the scatter matrix, response i's mean, and (i = 0) the size.
    cells: np.ndarray  # Cell 1 is the top, and the children of cell c are 2c and 2c + 1.
    critical: np.ndarray
    singular_ok: bool
    spread: float  # From `reach`.
    factor: np.ndarray  # Scratch for a Cholesky factor, with the diagonal inverted.
    stack: np.ndarray  # Scratch for the cells that a search has yet to visit.


def reach(critical: np.ndarray, small: int) -> float:
    """Return c such that partners' means are within ``sqrt(c * variance)`` of one point, for each response.

    Partners have ``gap**2 < odds * n * (var_a / n_b + var_b / n_a)``, with the odds of the critical gain.
    """
    sizes = np.arange(2 * small + 2, critical.shape[1])
    gains = critical[-1, sizes]
    if gains.max(initial=0) >= 1:
        return np.inf
    return 1.001 * float((gains / (1 - gains) * sizes).max(initial=0)) / (small + 1)


def plan(means: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return an order of the candidates that keeps close `means` together, and blank `groups` and `cells`."""
    count, p = means.shape
    axes, levels = min(p, _MAX_AXES), (count - 1).bit_length()
    order = means[:, 0].argsort()
    for axis in range(1, axes if count > _FEW else 0):
        strips = np.arange(count) >> (levels * (axes - axis) // axes)
        order = order[np.lexsort((means[order, axis], strips))]
    return order, np.zeros((count, p, p + 2)), np.full((2 << levels, _BOX + 2 * axes), -np.inf)


@subroutine
def _differ(a: int, b: int, pool: Candidates) -> bool:
    """Test two slots, eliminating one response after another from their total scatter."""
    groups, factor = pool.groups, pool.factor
    p = len(factor)
    size = groups[a, 0, p + 1] + groups[b, 0, p + 1]
    weight = groups[a, 0, p + 1] * groups[b, 0, p + 1] / size
    gain, rank = 0.0, 0
    for i in range(p):
        gap = groups[a, i, p] - groups[b, i, p]
        rest, scatter, left_over = 0.0, 0.0, gap
        for j in range(i + 1):
            scatter = groups[a, i, j] + groups[b, i, j] + weight * gap * (groups[a, j, p] - groups[b, j, p])
            rest = scatter
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            if j < i:
                factor[i, j] = rest * factor[j, j]
                left_over -= factor[i, j] * factor[j, p]
        factor[i, i] = 1 / np.sqrt(rest) if rest > DEPENDENT * scatter else 0.0
        factor[i, p] = left_over * factor[i, i]
        gain += weight * factor[i, p] * factor[i, p]
        rank += factor[i, i] > 0
    return gain >= pool.critical[rank, int(size)] and (pool.singular_ok or (rank == p and gain <= PERFECT))


@subroutine
def _enter(pool: Candidates, slot: int, position: int, lonely: bool) -> None:
    """Record a candidate's box, its position in the list (or that it is gone) and if it is lonely."""
    cells, groups, spread = pool.cells, pool.groups, pool.spread
    cell, p = len(cells) // 2 + slot, groups.shape[1]
    for i in range((cells.shape[1] - _BOX) // 2):
        radius = np.sqrt(spread * groups[slot, i, i] / groups[slot, 0, p + 1]) if spread < np.inf else np.inf
        if position == _GONE:
            radius = -np.inf
        cells[cell, _BOX + 2 * i] = radius - groups[slot, i, p]
        cells[cell, _BOX + 2 * i + 1] = radius + groups[slot, i, p]
    cells[cell, _POSITION], cells[cell, _LONELY] = position, lonely
    cells[cell, _UNTRIED] = -np.inf if lonely or position == _GONE else -position
    changed = True
    while cell > 1 and changed:
        cell, changed = cell // 2, False
        for column in range(cells.shape[1]):
            first, second = cells[2 * cell, column], cells[2 * cell + 1, column]
            larger = first if first > second else second
            changed |= larger != cells[cell, column]
            cells[cell, column] = larger


@subroutine
def _search(pool: Candidates, a: int, wake: bool) -> int:
    """Return the position of the latest partner of `a`; or, to `wake`, end the loneliness of its partners."""
    cells, stack, bottom = pool.cells, pool.stack, len(pool.cells) // 2
    latest, depth, stack[0] = _GONE, 1, 1
    while depth:
        depth -= 1
        cell = stack[depth]
        promising = cells[cell, _LONELY] > 0 if wake else cells[cell, _POSITION] > latest
        for low in range(_BOX, cells.shape[1], 2):
            promising &= cells[cell, low + 1] >= -cells[bottom + a, low]
            promising &= cells[bottom + a, low + 1] >= -cells[cell, low]
        if not promising:
            continue
        if cell < bottom:
            later = 2 * cell + (cells[2 * cell + 1, _POSITION] > cells[2 * cell, _POSITION])
            stack[depth], stack[depth + 1] = later ^ 1, later
            depth += 2
        elif cell - bottom != a and not _differ(a, cell - bottom, pool):
            latest = int(cells[cell, _POSITION])
            if wake:
                _enter(pool, cell - bottom, latest, _NO)
    return latest


@subroutine
def _combine(a: int, b: int, groups: np.ndarray) -> None:
    """Add group `a` to group `b`."""
    p = groups.shape[1]
    size = groups[a, 0, p + 1] + groups[b, 0, p + 1]
    share = groups[a, 0, p + 1] / size
    for i in range(p - 1, -1, -1):
        gap = groups[a, i, p] - groups[b, i, p]
        for j in range(i + 1):
            between = share * groups[b, 0, p + 1] * gap * (groups[a, j, p] - groups[b, j, p])
            groups[b, i, j] += groups[a, i, j] + between
        groups[b, i, p] += share * gap
    groups[b, 0, p + 1] = size


@subroutine
def _link(nodes: np.ndarray, a: int, b: int, merged: int) -> int:
    """Create the node `merged`, with a's rows and then b's. Return its slot, which was b's."""
    first, second, new = nodes[a], nodes[b], nodes[merged]
    first["left"], first["right"], first["shift"] = merged, merged, 0
    second["left"], second["right"], second["shift"] = merged, merged, first["count"]
    new["feature"], new["left"], new["threshold"], new["wilks"] = LEAF, LEAF, 0.0, np.nan
    new["size"], new["count"] = first["size"] + second["size"], first["count"] + second["count"]
    new["slot"], new["missing_left"] = second["slot"], False
    return new["slot"]


@subroutine
def _summarise(bag: InBag, tree: GrowingTree, home: np.ndarray, groups: np.ndarray) -> None:
    """Fill `groups`, which starts as zeros, from the rows of the candidates."""
    Y, counts, nodes, means, p = bag.Y, bag.counts, tree.nodes, tree.means, len(bag.Y)
    for row in range(len(home)):
        node = home[row]
        if node >= 0 and nodes[node]["slot"] >= 0:
            slot = nodes[node]["slot"]
            groups[slot, 0, p + 1] += counts[row]
            for i in range(p):
                groups[slot, i, p] = means[node, i]
                for j in range(i + 1):
                    groups[slot, i, j] += (
                        counts[row] * (Y[i, row] - means[node, i]) * (Y[j, row] - means[node, j])
                    )


@subroutine
def _rehome(nodes: np.ndarray, root: int, first_new: int, home: np.ndarray, place: np.ndarray) -> None:
    """Give each surviving new node a stretch, and each merged row its new node and its place in it."""
    free = 0
    for node in range(len(nodes) - 1, root - 1, -1):
        this = nodes[node]
        if this["feature"] == LEAF and this["left"] >= first_new:
            parent = nodes[this["left"]]
            this["shift"] += parent["shift"]
            this["heir"] = parent["heir"]
        elif node >= first_new:
            this["start"], this["shift"], this["heir"] = free, free, node
            free += this["count"]
    for row in range(len(home)):
        if home[row] >= 0 and nodes[home[row]]["left"] != LEAF:
            this = nodes[home[row]]
            place[row] += this["shift"] - this["start"]
            home[row] = this["heir"]


@lean_kernel
def merge(
    bag: InBag,
    space: Space,
    tree: GrowingTree,
    pool: Candidates,
    candidates: np.ndarray,
    queue: np.ndarray,
    first_new: int,
) -> tuple[int, int]:
    """Merge the leaves into the next work list. Return the lengths of the node table and that list.

    `candidates` are in the order of `plan`. The n leaves fill the end of `queue`, whose first n + 1 cells
    are room for moving to the front.
    """
    nodes, cells, groups = tree.nodes, pool.cells, pool.groups
    head, tail, n_nodes = len(queue) // 2 + 1, len(queue), first_new
    for position in range(head, tail):
        nodes[queue[position]]["slot"] = -1
    for slot in range(len(candidates)):
        nodes[candidates[slot]]["slot"] = slot
    _summarise(bag, tree, space.home, groups)
    for position in range(head, tail):
        if nodes[queue[position]]["slot"] >= 0:
            _enter(pool, nodes[queue[position]]["slot"], position, _NO)

    at_end = True  # Whether it is the turn of the last leaf, or of the first that is not lonely.
    while at_end or cells[1, _UNTRIED] > -np.inf:
        while queue[tail - 1] == _GONE:
            tail -= 1
        position = tail - 1 if at_end else int(-cells[1, _UNTRIED])
        node, a = queue[position], nodes[queue[position]]["slot"]
        found = _search(pool, a, _NO) if a >= 0 else _GONE
        if found == _GONE:
            if at_end:
                head -= 1
                queue[position], queue[head], position, at_end = _GONE, node, head, False
            if a >= 0:
                _enter(pool, a, position, _YES)
            continue
        b = _link(nodes, node, queue[found], n_nodes)
        _combine(a, b, groups)
        for response in range(len(bag.Y)):
            tree.means[n_nodes, response] = groups[b, response, len(bag.Y)]
        queue[position], queue[found], n_nodes, at_end = _GONE, n_nodes, n_nodes + 1, True
        _enter(pool, a, _GONE, _NO)
        _enter(pool, b, found, _NO)
        _search(pool, b, _YES)

    _rehome(nodes[:n_nodes], tree.root, first_new, space.home, space.place)
    n_work = 0
    for position in range(head, tail):
        if queue[position] != _GONE:
            space.work[n_work] = queue[position]
            n_work += 1
    return n_nodes, n_work
