"""Bagging: the draws, the trees' out-of-bag scores and weights, and what the trees give together."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import rankdata

from pyimp._runtime.memory import check_memory, chunks
from pyimp._runtime.parallel import Workers
from pyimp._runtime.random import NumpySource, RandomSource, RSource
from pyimp._runtime.wording import term
from pyimp.stepwise._growth.grower import Grower, Sample
from pyimp.stepwise._rules import TreeRules
from pyimp.stepwise._trees import ClusterTrees
from pyimp.trees.table import NodeTable

_BATCH_ROWS, _BATCH_TREES = 2**15, 50  # Small trees share the cost of a task.
_TREE_BYTES = 200  # The least that a tree takes, beside its columns and scores.
_CELLS = 2**21  # Predictions of single trees that are held at once.
_ROUNDING = 1e-12


def _advice() -> str:
    return f"Lower {term('n_estimators')}, or raise {term('min_samples')}."


@dataclass(frozen=True, eq=False)
class Draws:
    """The columns and rows that each tree was given.

    Attributes
    ----------
    columns : int64 ndarray of shape (n_trees, n_columns)
    n_rows : int
    seeds : int64 ndarray of shape (n_trees,), or None
        The seed from which each bootstrap sample is drawn again when needed.
    rows : int32 ndarray of shape (n_trees, n_rows), or None
        The bootstrap samples themselves, kept instead of `seeds` if they come from R's single stream.
    clusters : int64 ndarray of shape (n_rows,), or None
        Numbers from 0 for the rows that are drawn together; None if each is drawn by itself.
    """

    columns: np.ndarray
    n_rows: int
    seeds: np.ndarray | None = None
    rows: np.ndarray | None = None
    clusters: np.ndarray | None = None

    def bootstrap(self, tree: int) -> np.ndarray:
        """Return the rows of one tree, in drawn order."""
        if self.seeds is None:
            return np.asarray(self.rows)[tree]
        source = NumpySource(int(self.seeds[tree]))
        if self.clusters is None:
            return source.resample(self.n_rows, self.n_rows)
        # Whole clusters are drawn until there are enough rows, and the last is cut short.
        sizes = np.bincount(self.clusters)
        drawn = source.resample(len(sizes), self.n_rows)
        ends = sizes[drawn].cumsum()
        turn = np.searchsorted(ends, np.arange(self.n_rows), side="right")
        place = np.arange(self.n_rows) - ends[turn] + sizes.cumsum()[drawn[turn]]
        return self.clusters.argsort(kind="stable")[place]

    def left_out(self, drawn: np.ndarray) -> np.ndarray:
        """Mark the rows that are out of bag: no row of their cluster was `drawn`."""
        if self.clusters is None:
            return np.bincount(drawn, minlength=self.n_rows) == 0
        return np.bincount(self.clusters[drawn], minlength=self.n_rows)[self.clusters] == 0

    def batches(self, size: int) -> Iterator["Draws"]:
        """Yield the draws of `size` trees at a time."""
        for trees in chunks(len(self.columns), size):
            seeds, rows = (None if each is None else each[trees] for each in (self.seeds, self.rows))
            yield replace(self, columns=self.columns[trees], seeds=seeds, rows=rows)


def draw(source: RandomSource, sample: Sample, n_trees: int, n_columns: int, clusters: np.ndarray) -> Draws:
    """Draw all the column subsets, and then all the bootstrap samples. R's stream draws single rows."""
    n_features, n_rows = sample.values.shape
    check_memory(
        n_trees * (8 * (n_features + 2 * n_columns) + _TREE_BYTES), f"Growing {n_trees} trees", _advice()
    )
    columns = np.sort([source.sample(n_features, n_columns) for _ in range(n_trees)], axis=1)
    if not isinstance(source, RSource):
        # With the columns counted by content, a seed gives the same trees in any order of the columns.
        seeds, together = source.resample(2**62, n_trees), clusters if clusters.max() + 1 < n_rows else None
        return Draws(sample.content_order()[columns], n_rows, seeds=seeds, clusters=together)
    check_memory(4 * n_trees * n_rows, "Keeping R's bootstrap samples", _advice())
    rows = np.empty((n_trees, n_rows), dtype=np.int32)
    for drawn in rows:
        drawn[:] = source.resample(n_rows, n_rows)
    return Draws(columns, n_rows, rows=rows)


def grow_ensemble(
    X: np.ndarray, sample: Sample, rules: TreeRules, draws: Draws, workers: Workers
) -> tuple[ClusterTrees, np.ndarray]:
    """Return the trees and their out-of-bag scores."""
    tasks = [(batch,) for batch in draws.batches(min(max(_BATCH_ROWS // len(X), 1), _BATCH_TREES))]
    parts: list[ClusterTrees] = []
    scores = []
    for trees, score in workers.map(
        _grow_batch,
        tasks,
        shared=(X, sample, rules),
        total=len(tasks),
        description="Batches of trees",
    ):
        if not parts:
            # Only a grown tree tells how large they get. Joining the parts takes a second copy.
            check_memory(2 * len(tasks) * trees.nbytes, f"Growing {len(draws.columns)} trees", _advice())
        parts.append(trees)
        scores.append(score)
    return ClusterTrees.concatenate(parts), np.concatenate(scores)


def _grow_batch(
    X: np.ndarray, sample: Sample, rules: TreeRules, draws: Draws
) -> tuple[ClusterTrees, np.ndarray]:
    grower = Grower(sample, rules, draws.columns.shape[1])
    out_of_bag = np.empty((len(draws.columns), len(X)), dtype=bool)
    for tree, columns in enumerate(draws.columns):
        drawn = draws.bootstrap(tree)
        grower.grow(columns, drawn, 0 if draws.seeds is None else int(draws.seeds[tree]))
        out_of_bag[tree] = draws.left_out(drawn)
    trees = grower.trees()
    rows = np.flatnonzero(out_of_bag.any(axis=0))
    nodes = trees.direct((trees.nodes.value - sample.origin) / sample.unit)
    leaves = nodes.leaves(X[rows])
    return trees, _scores(sample.Y[:, rows], nodes.value.T, leaves, out_of_bag[:, rows], rules.singular_ok)


def _scores(
    Y: np.ndarray, values: np.ndarray, leaves: np.ndarray, out_of_bag: np.ndarray, skip_constant: bool
) -> np.ndarray:
    """Return each tree's out-of-bag ``1 - SSE / SST``, averaged over responses; NaN if undefined."""
    total, varying = np.zeros((2, len(leaves)))
    if not out_of_bag.size:
        return total + np.nan
    with np.errstate(invalid="ignore", divide="ignore"):
        for y, value in zip(Y, values, strict=True):
            # Measured from one of its own values, a constant response is exactly zero.
            shifted = (y - y[out_of_bag.argmax(axis=1), None]) * out_of_bag
            centred = (shifted - (shifted.sum(axis=1) / out_of_bag.sum(axis=1))[:, None]) * out_of_bag
            sse, sst = np.square((y - value[leaves]) * out_of_bag).sum(axis=1), np.square(centred).sum(axis=1)
            total += np.where(sst > 0, 1 - sse / sst, 0 if skip_constant else np.nan)
            varying += sst > 0
        return total / varying


def rank_weights(scores: np.ndarray) -> np.ndarray:
    """Return weights that sum to 1 and are proportional to the ranks of the out-of-bag `scores`."""
    ranks = rankdata(np.where(np.isnan(scores), -np.inf, scores.round(10)))
    return ranks / ranks.sum()


def tree_weights(scores: np.ndarray) -> np.ndarray:
    """Return R's weights, which sum to 1 and rise with the log odds of the positive out-of-bag `scores`."""
    useful = scores > _ROUNDING
    capped = np.where(scores > 1 - _ROUNDING, 0.999999, scores)[useful]
    weights = useful.astype(np.float64) if useful.any() else np.ones(len(scores))
    if useful.any() and np.ptp(capped) > _ROUNDING:
        log_odds = np.log10(capped / (1 - capped))
        weights[useful] = log_odds - log_odds.min()
    return weights / weights.sum()


def own_predictions(
    nodes: NodeTable, weights: np.ndarray, draws: Draws, X: np.ndarray, *, out_of_bag: bool
) -> np.ndarray:
    """Average, for each row, the trees that left it out or those that drew it; NaN if none has weight."""
    counts = np.zeros((len(weights), len(X)), dtype=np.int32)
    for tree in np.flatnonzero(weights).tolist():
        drawn = draws.bootstrap(tree)
        counts[tree] = draws.left_out(drawn) if out_of_bag else np.bincount(drawn, minlength=len(X))
    means = np.empty((len(X), nodes.value.shape[1]))
    for rows in chunks(len(X), max(_CELLS // (len(weights) * means.shape[1]), 1)):
        votes = (weights[:, None] * counts[:, rows])[:, :, None]
        with np.errstate(invalid="ignore"):
            means[rows] = (votes * nodes.value[nodes.leaves(X[rows])]).sum(axis=0) / votes.sum(axis=0)
    return means


def combined_scores(
    scores: np.ndarray, columns: np.ndarray, weights: np.ndarray | None, count_zeros: bool
) -> np.ndarray:
    """Return the weighted sum of the trees' `scores`; without weights, each column's median."""
    if weights is None:
        counted = scores > 0  # R counts only the trees that cut on it.
        if count_zeros:
            np.put_along_axis(counted, columns, True, axis=1)
        return np.ma.median(np.ma.masked_array(scores, ~counted), axis=0).filled(0.0)
    if not count_zeros and scores.any():
        # R drops the trees without a cut, and recycles the others to the length of the weights.
        scores = np.resize(scores[scores.any(axis=1)], scores.shape)
    return (weights[:, None] * scores).sum(axis=0)


def shares(scores: np.ndarray) -> np.ndarray:
    """Scale `scores` to sum to 1, unless they are all 0."""
    return scores / (scores.sum() or 1.0)
