"""Growing a model's trees again on changed data: the null and the sampling error of its importance."""

from dataclasses import dataclass

import numpy as np

from pyimp._runtime.parallel import Workers
from pyimp._runtime.random import NumpySource, RandomSource
from pyimp.stepwise._ensemble import Draws, combined_scores, draw, grow_ensemble, rank_weights, shares
from pyimp.stepwise._growth.grower import Sample, grow_tree
from pyimp.stepwise._growth.state import TIE
from pyimp.stepwise._rules import TreeRules
from pyimp.stepwise._shuffles import Shuffle

_LEVEL = 0.05
_TIER = 4  # Predictors whose scores differ by a larger factor are never settled together.
_PILOT_TREES = 12


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that a refit needs of a model. One tree has no `draws`, and the median takes no `weights`."""

    rules: TreeRules
    draws: Draws | None = None
    weights: np.ndarray | None = None

    def scores(self, sample: Sample, draws: Draws | None = None) -> np.ndarray:
        """Return each predictor's score in trees grown on `sample`, by default with the model's own draws."""
        if (draws := draws or self.draws) is None:
            return grow_tree(sample, self.rules).scores[0]
        trees, skill = grow_ensemble(sample.values.T.copy(), sample, self.rules, draws, Workers())
        # A refit takes over the model's weights, rank for rank. Under R's rule they may rest on few trees,
        # whose importance is erratic: beside refits that average many, noise would pass for real.
        ranks = np.nan_to_num(skill, nan=-np.inf).argsort(kind="stable").argsort()
        weights = None if self.weights is None else np.sort(self.weights)[ranks]
        return combined_scores(trees.scores, draws.columns, weights, self.rules.count_zeros)

    def pilots(self) -> list["Recipe"]:
        """Part a large ensemble into small ones. R's weights and the median would change their mean score."""
        if self.draws is None or self.weights is None or not self.rules.rank_weights:
            return []
        count, weights = len(self.weights) // _PILOT_TREES, rank_weights(np.arange(_PILOT_TREES))
        parts = list(self.draws.batches(_PILOT_TREES))[: count if count >= 4 else 0]
        return [Recipe(self.rules, part, weights) for part in parts]


def null_scores(
    recipe: Recipe,
    sample: Sample,
    observed: np.ndarray,
    shuffle: Shuffle,
    seeds: list[int],
    workers: Workers,
) -> np.ndarray:
    """Return each predictor's scores in refits that part it from the responses, a column for each seed.

    At first all predictors are shuffled. Those that stand out even from the best of all in those refits are
    settled, and stay intact while the rest are shuffled again. So weak predictors and noise are judged in
    trees like the model's own, in which the strong ones have taken their part.

    A round first tries refits of a few trees, whose scores have the same mean and scatter more. A predictor
    that beats all of those has the least p-value there is, so only the closer rounds need whole refits.
    """

    def refit(recipes: list[Recipe]) -> np.ndarray:
        tasks = [
            (recipes[b % len(recipes)], (b + 1) / (len(seeds) + 1), seed) for b, seed in enumerate(seeds)
        ]
        shared = (sample, shuffle, unsettled)
        refits = workers.map(_shuffled, tasks, shared=shared, total=len(tasks), description="Refits")
        return np.column_stack(list(refits))[unsettled]

    null, unsettled = np.full((len(observed), len(seeds)), np.nan), np.flatnonzero(shuffle.movable)
    stages = [([recipe], _LEVEL)]
    if pilots := recipe.pilots():
        stages.insert(0, (pilots, 0))
    while len(unsettled):
        for recipes, level in stages:
            null[unsettled], settled = _settle(observed[unsettled], refit(recipes), level)
            if settled.any():
                break
        else:
            break
        unsettled = unsettled[~settled]
    return null


def _shuffled(
    sample: Sample, shuffle: Shuffle, columns: np.ndarray, recipe: Recipe, fraction: float, seed: int
) -> np.ndarray:
    values = sample.values.copy()
    values[columns] = shuffle(columns, fraction, NumpySource(seed))
    return recipe.scores(sample.with_values(values))


def _settle(observed: np.ndarray, plain: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the null scores that one round of refits gives, and mark the predictors that it settles."""
    null = plain * _growth(observed, plain)[:, None]
    settled = _stand_out(observed, null, level)
    # The leader is the likeliest cause of any growth, so it need not pay for it.
    leader = (observed - plain.mean(axis=1)).argmax()
    if _stand_out(observed, plain, level)[leader]:
        settled[leader], null[leader] = True, plain[leader]
    return null, settled


def _stand_out(observed: np.ndarray, null: np.ndarray, level: float) -> np.ndarray:
    """Mark the strongest of the predictors that pass Westfall and Young's test of the largest excess."""
    excess = np.column_stack([observed, null])
    excess -= excess.mean(axis=1, keepdims=True)
    reached = (excess[:, 1:].max(axis=0) >= excess[:, :1] - TIE).sum(axis=1)
    # With a small alpha, refits without the strong predictors hardly cut at all, and any score would pass.
    return (1 + reached <= max(level * excess.shape[1], 1)) & (_TIER * excess[:, 0] >= excess[:, 0].max())


def _growth(observed: np.ndarray, null: np.ndarray) -> np.ndarray:
    """Return how many times more the other predictors score in the model than in the refits, at least 1.

    Real predictors among the shuffled ones make the model's trees larger, and noise gains from that.
    """
    theirs, usual = (each.sum() - each for each in (observed, null.mean(axis=1)))
    return np.maximum(np.divide(theirs, usual, out=np.ones(len(usual)), where=usual > TIE), 1)


def half_sample_errors(
    recipe: Recipe, sample: Sample, clusters: np.ndarray, seeds: list[int], workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """Return the standard error of each predictor's share, and its degrees of freedom.

    A statistic varies among random halves of the clusters as much as it would among new samples of them all.
    """
    if (count := clusters.max() + 1) < 4:
        raise ValueError(f"n_resamples needs at least 4 groups of rows to halve; this model has {count}.")
    tasks = [(NumpySource(seed),) for seed in seeds]
    refits = workers.map(
        _halved, tasks, shared=(recipe, sample, clusters), total=len(tasks), description="Refits on halves"
    )
    se = np.std([shares(scores) for scores in refits], axis=0, ddof=1)
    return se, np.full(len(se), min(len(seeds), count) - 1)


def _halved(recipe: Recipe, sample: Sample, clusters: np.ndarray, source: RandomSource) -> np.ndarray:
    count = clusters.max() + 1
    rows = np.flatnonzero(np.isin(clusters, source.sample(count, (count + 1) // 2)))
    half, kept = sample.take(rows), np.unique(clusters[rows], return_inverse=True)[1]
    if recipe.draws is None:
        return recipe.scores(half)
    n_trees, n_columns = recipe.draws.columns.shape
    return recipe.scores(half, draw(source, half, n_trees, n_columns, kept))
