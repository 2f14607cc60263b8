"""What the three estimators share: checks of the data, the views of a fitted model, and bagging."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from pyimp._input.options import check_count, check_number, check_workers
from pyimp._input.tables import default_names
from pyimp._runtime.display import Report
from pyimp._runtime.parallel import Workers
from pyimp._runtime.random import RandomSource
from pyimp._runtime.wording import term
from pyimp.stepwise._ensemble import Draws, draw, grow_ensemble, own_predictions, tree_weights
from pyimp.stepwise._grower import Sample
from pyimp.stepwise._rules import TreeRules
from pyimp.stepwise._scores import median_scores, shares, weighted_scores
from pyimp.stepwise._trees import ClusterTrees

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class StepwiseSummary(Report):
    """A fitted tree or ensemble at a glance.

    Attributes
    ----------
    description : str
    trees : DataFrame
        Each tree's `nodes`, `leaves`, `cuts` and `merges`; in an ensemble, its `oob_score` and `weight`.
    importance : DataFrame
        `name` and `importance`, the most important first.
    """

    description: str
    trees: pd.DataFrame
    importance: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """Return the table of trees."""
        return self.trees.copy()

    def _report(self) -> tuple[str, pd.DataFrame]:
        sizes = ", ".join(f"{self.trees[part].mean():g} {part}" for part in ("leaves", "cuts", "merges"))
        if "weight" in self.trees:
            sizes = (
                f"The mean tree has {sizes}.\n{(self.trees['weight'] > 0).sum()} of {len(self.trees)} trees "
                f"have weight; the mean out-of-bag score of a tree is {self.trees['oob_score'].mean():.3f}."
            )
        return f"{self.description}\n{sizes}", self.importance


class StepwiseModel(BaseEstimator, ABC):
    """One or more stepwise cluster trees."""

    trees_: ClusterTrees

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each predictor's share of the Wilks importance, as from :func:`wilks_importance`."""
        check_is_fitted(self)
        return shares(self._importance(oob_weight=True))

    def node_table(self, tree: int = 0) -> pd.DataFrame:
        """Return a tree's nodes in order of creation.

        Returns
        -------
        DataFrame
            `node`; `kind` ("cut", "leaf" or "merge"); `rows`; a cut's `feature`, `threshold` and `wilks`;
            `left` and `right` (-1 at a leaf, both the new node at a merge); and the mean of each response.
            Rows at or below the threshold go left.
        """
        tree = self._check_tree(tree)
        return self.trees_.select(tree, tree + 1).to_frame(self._feature_names(), self.response_names_)

    def plot_tree(self, tree: int = 0, *, max_depth: int | None = 4, ax: "Axes | None" = None) -> "Figure":
        """Draw a tree with its merges, down to `max_depth` cuts from the root (None for all of it)."""
        from pyimp.plots.stepwise import tree_drawing

        depth = np.inf if max_depth is None else check_count(max_depth, "max_depth")
        return tree_drawing(self.node_table(tree), depth, ax=ax)

    def summary(self) -> StepwiseSummary:
        """Return the size of the trees and the importance of the predictors."""
        importance = pd.DataFrame({"importance": self.feature_importances_})
        importance.insert(0, "name", self._feature_names())
        description = (
            f"{type(self).__name__} of {', '.join(self.response_names_)} on {len(self.X_train_)} rows and "
            f"{self.n_features_in_} predictors "
            f"(min_samples={self.rules_.min_samples}, alpha={self.rules_.alpha:g})"
        )
        ranked = importance.sort_values("importance", ascending=False, kind="stable", ignore_index=True)
        return StepwiseSummary(description, self._tree_table(), ranked)

    def _feature_names(self) -> list[str]:
        return [str(label) for label in self.column_labels_ or default_names(self.n_features_in_)]

    def _check_tree(self, tree: Any) -> int:
        check_is_fitted(self)
        number, count = check_count(tree, "tree", least=0), len(self.trees_.scores)
        if number >= count:
            raise ValueError(f"tree counts from 0 and must be below {count}; got {tree!r}.")
        return number

    def _tree_table(self) -> pd.DataFrame:
        return self.trees_.counts().rename_axis("tree").reset_index()

    def _start_fit(self, X: np.ndarray, y: np.ndarray, rules: TreeRules) -> None:
        """Keep the rules and a copy of the data, which refits and the measures of fit need."""
        if len(X) < rules.min_samples:
            raise ValueError(
                f"X has {len(X)} sample(s), fewer than {term('min_samples')}={rules.min_samples}. "
                f"Add rows, or lower {term('min_samples')}."
            )
        self.rules_, self.X_train_, self.y_train_ = rules, X.copy(), y.copy()

    def _sample(self) -> Sample:
        return Sample.prepare(self.X_train_, self.y_train_.reshape(len(self.y_train_), -1))

    @abstractmethod
    def _regrow(self, sample: Sample, source: RandomSource) -> None:
        """Replace the trees by new ones, grown in the same way on the shuffled `sample`."""

    @abstractmethod
    def _importance(self, oob_weight: bool) -> np.ndarray:
        """Return each predictor's score, not yet scaled."""


class StepwiseEnsemble(StepwiseModel):
    """Trees on bootstrap samples, each with one subset of the columns."""

    def bootstrap(self, tree: int) -> np.ndarray:
        """Return the training rows on which a tree was grown, in drawn order, of shape (n_samples,)."""
        tree = self._check_tree(tree)
        return self.draws_.bootstrap(tree).astype(np.int64)

    @property
    def tree_features_(self) -> np.ndarray:
        """The columns that each tree was given, ascending, of shape (n_estimators, n_columns)."""
        check_is_fitted(self)
        return np.sort(self.draws_.columns, axis=1)

    def _fit_trees(self, max_features: Any, source: RandomSource) -> None:
        n_trees = check_count(self.n_estimators, "n_estimators")
        n_columns = _count_columns(max_features, self.n_features_in_)
        sample = self._sample()
        self._grow(
            sample, draw(source, sample, n_trees, n_columns), check_workers(self.n_jobs, self.progress)
        )

    def _grow(self, sample: Sample, draws: Draws, workers: Workers) -> None:
        self.trees_, self.oob_scores_ = grow_ensemble(self.X_train_, sample, self.rules_, draws, workers)
        self.draws_, self.weights_ = draws, tree_weights(self.oob_scores_)

    def _regrow(self, sample: Sample, source: RandomSource) -> None:
        # A refit takes over the model's weights, rank for rank. Importance that rests on few trees is
        # erratic, and beside refits that average many, noise would pass for real.
        weights = np.sort(self.weights_)
        self._grow(sample, draw(source, sample, *self.draws_.columns.shape), Workers())
        self.weights_[np.nan_to_num(self.oob_scores_, nan=-np.inf).argsort(kind="stable")] = weights

    def _own_predictions(self, *, out_of_bag: bool) -> np.ndarray:
        check_is_fitted(self)
        return own_predictions(self.trees_, self.weights_, self.draws_, self.X_train_, out_of_bag=out_of_bag)

    def _importance(self, oob_weight: bool) -> np.ndarray:
        if oob_weight:
            return weighted_scores(self.trees_.scores, self.weights_, self.rules_.count_zeros)
        return median_scores(self.trees_.scores, self.draws_.columns, self.rules_.count_zeros)

    def _tree_table(self) -> pd.DataFrame:
        return super()._tree_table().assign(oob_score=self.oob_scores_, weight=self.weights_)


def _count_columns(max_features: Any, n_features: int) -> int:
    """Return the number of columns for each tree. Whole floats above 1 are counts, since R sends them."""
    number = check_number(max_features, "max_features", 0, n_features, ends="(]")
    if number <= 1 and not isinstance(max_features, Integral):
        return max(1, round(number * n_features))
    return check_count(max_features, "max_features, unless it is a fraction up to 1.0,")
