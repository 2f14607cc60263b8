"""Growing trees: rounds of cutting and merging."""

import zlib
from dataclasses import dataclass, field, replace

import numpy as np

from pyimp.stepwise._growth.cutting import arrange, cut
from pyimp.stepwise._growth.grid import CUTS, lay_out
from pyimp.stepwise._growth.merging import Candidates, merge, plan, reach
from pyimp.stepwise._growth.state import NODE, GrowingTree, InBag, Space
from pyimp.stepwise._rules import TreeRules, critical_gains
from pyimp.stepwise._trees import ClusterTrees
from pyimp.trees.table import NodeTable

CUTTING_ROUNDS = 11
VISITS = 10**8  # Cells that the cutting kernel reads before it returns, so that Ctrl-C is heard.


@dataclass(frozen=True, eq=False)
class Sample:
    """Training data as the kernels read it, one variable to a row.

    Attributes
    ----------
    values : float64 ndarray of shape (n_features, n_rows)
    presorted : uint32 ndarray of shape (n_features, n_rows)
        The rows by ascending value.
    spots : float32 ndarray of shape (n_features, n_rows)
        The values on the scale that a grid of cuts divides evenly.
    Y : float64 ndarray of shape (n_responses, n_rows)
        ``(response - origin) / unit``, which lies within -2 and 2 whatever the user's units.
    origin, unit : float64 ndarray of shape (n_responses,)
    counted : bool ndarray of shape (n_rows,)
        The rows that count in the importance; empty if all do.
    """

    values: np.ndarray
    presorted: np.ndarray
    spots: np.ndarray
    Y: np.ndarray
    origin: np.ndarray
    unit: np.ndarray
    counted: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=bool))

    def __sizeof__(self) -> int:
        # This is how joblib sees that the object is large, and so sends it to a cluster once.
        return sum(array.nbytes for array in vars(self).values())

    @classmethod
    def prepare(cls, X: np.ndarray, Y: np.ndarray) -> "Sample":
        """Sort the columns of `X`, and rescale those of `Y` without rounding them."""
        values = X.T.copy()
        origin = np.clip(0, Y.min(axis=0), Y.max(axis=0))
        unit = np.ldexp(1.0, np.frexp(np.abs(Y - origin).max(axis=0))[1] - 1)
        return cls(values, *_presort(values), ((Y - origin) / unit).T.copy(), origin, unit)

    def take(self, rows: np.ndarray) -> "Sample":
        """Return the sample that lists `rows` one by one."""
        counted = self.counted[rows] if len(self.counted) else self.counted
        return replace(self.with_values(self.values.take(rows, 1)), Y=self.Y.take(rows, 1), counted=counted)

    def with_values(self, values: np.ndarray) -> "Sample":
        """Return the sample with other predictors."""
        presorted, spots = _presort(values)
        return replace(self, values=values, presorted=presorted, spots=spots)

    def content_order(self) -> np.ndarray:
        """List the columns in an order that depends on their ups and downs, not on where they stand."""
        keys = [(zlib.crc32(x[1:] > x[:-1]), zlib.crc32(x)) for x in self.values]
        return np.array(sorted(range(len(keys)), key=keys.__getitem__))


def _presort(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    presorted, spots = np.empty(values.shape, dtype=np.uint32), np.empty(values.shape, dtype=np.float32)
    for rows, x in zip(presorted, values, strict=True):
        rows[:] = x.argsort()
    lay_out(values, presorted, spots)
    return presorted, spots


class Grower:
    """Grows trees of `n_columns` columns into one table, reusing its work space. One thread, one grower."""

    def __init__(self, sample: Sample, rules: TreeRules, n_columns: int) -> None:
        p, n = sample.Y.shape
        # Other processes receive arrays read-only, which kernels take for another type.
        self._sample = Sample(
            *(np.require(array, requirements=["W", "E"]) for array in vars(sample).values())
        )
        self._rules = rules
        self._critical = critical_gains(n, p, rules.alpha)
        # Under R's rules, groups with a singular scatter merge however far apart they are.
        self._reach = reach(self._critical, rules.small) if rules.singular_ok else np.inf
        self._nodes, self._means, self._n_nodes = np.empty(0, NODE), np.empty((0, p)), 0
        self._roots: list[int] = []
        self._scores: list[np.ndarray] = []

        self._scratch = {"factor": np.empty((p, p + 1)), "stack": np.empty(64, dtype=np.int64)}
        self._space = Space(
            order=np.empty((1 if rules.random_cuts else n_columns, n + 1), dtype=np.uint32),
            **{name: np.empty(n, dtype=np.int32) for name in ("home", "place", "work", "closed")},
            Z=np.empty((p, n)),
            gains=np.empty(n),
            offers=np.empty(n_columns),
            at_root=np.empty(n_columns),
            turns=np.empty(n_columns, dtype=np.int64),
            parted=np.empty(n, dtype=np.uint32),
            terms=np.empty((p + 1, n)),
            spots=np.empty(n, dtype=np.float32),
            edges=np.full(CUTS + 1, np.inf, dtype=np.float32),
            sums=np.empty((p + 1, CUTS + 1)),
            spare=np.empty((3, max(n + 1, n_columns)), dtype=np.int32),
            buckets=np.full(n, -1, dtype=np.int32),
        )

    def grow(self, columns: np.ndarray, drawn: np.ndarray, key: int = 0) -> None:
        """Add the tree of these columns and these rows, of which there are as many as in the sample."""
        sample, space, root = self._sample, self._space, self._n_nodes
        if self._rules.between_ties:
            sample, drawn = sample.take(drawn), np.arange(len(drawn))
            space.place[:] = drawn
        counts = np.bincount(drawn, minlength=len(drawn)).astype(np.float64)
        focus = counts[: len(sample.counted)] * sample.counted
        focus /= focus.sum() or 1
        data = (sample.values, sample.presorted, sample.spots, sample.Y)
        bag = InBag(*data, counts, np.array(columns), self._critical, focus, key)
        space.home[:] = np.where(counts, root, -1)
        self._reserve(1)
        node = self._nodes[root]
        node["start"], node["count"], node["size"] = 0, np.count_nonzero(counts), len(drawn)
        self._roots.append(root)
        self._scores.append(np.zeros(len(sample.values)))

        space.work[0], self._n_nodes, n_work, first_open = root, root + 1, 1, root
        for number in range(CUTTING_ROUNDS + 1):
            # A round adds under two nodes for each row by cutting, and one for each candidate by merging.
            self._reserve(3 * len(counts))
            tree, before = GrowingTree(self._nodes, self._means, self._scores[-1], root), self._n_nodes
            closed = self._cut(bag, tree, first_open, n_work, number < CUTTING_ROUNDS)
            first_open = self._n_nodes
            if first_open > before:
                n_work = self._merge(bag, tree, closed)
            if self._n_nodes == first_open:
                break

    def trees(self) -> ClusterTrees:
        """Return the trees grown so far."""
        nodes, sample = self._nodes[: self._n_nodes], self._sample
        table = NodeTable(
            **{
                name: nodes[name].copy() for name in ("feature", "threshold", "left", "right", "missing_left")
            },
            value=self._means[: self._n_nodes] * sample.unit + sample.origin,
            roots=np.array(self._roots, dtype=np.int32),
        )
        return ClusterTrees(table, nodes["size"].copy(), nodes["wilks"].copy(), np.array(self._scores))

    def _reserve(self, more: int) -> None:
        if self._n_nodes + more > len(self._nodes):
            used, room = self._n_nodes, 2 * self._n_nodes + more
            nodes, means = np.empty(room, NODE), np.empty((room, self._means.shape[1]))
            # Records would be copied field by field.
            nodes[:used].view(np.uint8)[:] = self._nodes[:used].view(np.uint8)
            means[:used] = self._means[:used]
            self._nodes, self._means = nodes, means

    def _cut(self, bag: InBag, tree: GrowingTree, first_open: int, n_work: int, may_cut: bool) -> np.ndarray:
        """Run a cutting phase, and return the list of closed nodes."""
        arrange(bag, self._space, tree.nodes[: self._n_nodes], first_open)
        n_closed = 0
        while n_work:
            lengths = (self._n_nodes, n_work, n_closed)
            self._n_nodes, n_work, n_closed = cut(
                bag, self._rules, self._space, tree, first_open, may_cut, lengths, VISITS
            )
        return self._space.closed[:n_closed]

    def _merge(self, bag: InBag, tree: GrowingTree, closed: np.ndarray) -> int:
        """Run a merging phase, and return the length of the next work list."""
        candidates = closed[self._nodes["size"][closed] > self._rules.small]
        if len(candidates) < 2:
            return 0
        order, groups, cells = plan(self._means[candidates])
        pool = Candidates(
            groups, cells, self._critical, self._rules.singular_ok, self._reach, **self._scratch
        )
        queue = np.empty(2 * len(closed) + 1, dtype=np.int32)
        queue[-len(closed) :] = closed
        self._n_nodes, n_work = merge(bag, self._space, tree, pool, candidates[order], queue, self._n_nodes)
        return n_work


def grow_tree(sample: Sample, rules: TreeRules) -> ClusterTrees:
    """Return the one tree of all rows and columns."""
    n_features, n_rows = sample.values.shape
    grower = Grower(sample, rules, n_features)
    grower.grow(
        sample.content_order() if rules.ignore_column_order else np.arange(n_features), np.arange(n_rows)
    )
    return grower.trees()
