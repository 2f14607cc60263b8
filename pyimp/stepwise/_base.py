"""What the three estimators share: checks of the data, the views of a fitted model, and bagging."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from pyimp._input.labels import match_rows
from pyimp._input.options import check_count, check_flag, check_number, check_workers
from pyimp._input.responses import encode_labels
from pyimp._input.tables import default_names, new_features
from pyimp._runtime.display import Report
from pyimp._runtime.random import RandomSource
from pyimp._runtime.wording import term
from pyimp.stepwise._dependence import Dependence
from pyimp.stepwise._ensemble import (
    combined_scores,
    draw,
    grow_ensemble,
    own_predictions,
    rank_weights,
    shares,
    tree_weights,
)
from pyimp.stepwise._growth.grower import Sample
from pyimp.stepwise._refits import Recipe
from pyimp.stepwise._rules import TreeRules
from pyimp.stepwise._trees import ClusterTrees
from pyimp.trees.table import TreeSum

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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = not getattr(self, "r_compatible", False)
        return tags

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each predictor's share of the Wilks importance, as from :func:`wilks_importance`."""
        check_is_fitted(self)
        return shares(self._importance(oob_weight=True))

    def tree_sum(self) -> TreeSum:
        """Return the predictions, or class probabilities, as a sum of trees, their weights multiplied in."""
        # Each estimator names this again: importance trusts no inherited one, as a subclass may predict anew.
        check_is_fitted(self)
        return self.trees_.weighted_sum(getattr(self, "weights_", np.ones(1)))

    def node_table(self, tree: int = 0) -> pd.DataFrame:
        """Return a tree's nodes in order of creation.

        Returns
        -------
        DataFrame
            `node`; `kind` ("cut", "leaf" or "merge"); `rows`; a cut's `feature`, `threshold` and `wilks`;
            `left` and `right` (-1 at a leaf, both the new node at a merge); `missing_left`; and the mean of
            each response. Rows at or below the threshold go left, as do missing values if `missing_left`.
        """
        tree = self._check_tree(tree)
        return self.trees_.select(tree, tree + 1).to_frame(self._feature_names(), self.response_names_)

    def plot_tree(self, tree: int = 0, *, max_depth: int | None = 4, ax: "Axes | None" = None) -> "Figure":
        """Draw a tree with its merges, down to `max_depth` cuts from the root (None for all of it)."""
        from pyimp.plots.stepwise import tree_drawing

        depth = np.inf if max_depth is None else check_count(max_depth, "max_depth")
        table = self.node_table(tree)
        table["missing_left"] &= np.isnan(getattr(self, "X_train_", 0)).any()  # Else it is only clutter.
        return tree_drawing(table, depth, ax=ax)

    def summary(self) -> StepwiseSummary:
        """Return the size of the trees and the importance of the predictors."""
        importance = pd.DataFrame({"importance": self.feature_importances_})
        importance.insert(0, "name", self._feature_names())
        description = (
            f"{type(self).__name__} of {', '.join(self.response_names_)} on {len(self.X_train_)} rows and "
            f"{self.n_features_in_} predictors "
            f"(min_samples={self.rules_.min_samples}, alpha={self.rules_.alpha:g}){self._sampling()}"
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

    def _sampling(self) -> str:
        return ""

    def _tree_table(self) -> pd.DataFrame:
        return self.trees_.counts().rename_axis("tree").reset_index()

    def _start_fit(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None, rules: TreeRules) -> None:
        """Keep the rules and a copy of the data, which refits and the measures of fit need."""
        if len(X) < rules.min_samples:
            raise ValueError(
                f"X has {len(X)} sample(s), fewer than {term('min_samples')}={rules.min_samples}. "
                f"Add rows, or lower {term('min_samples')}."
            )
        if self.time_order is not None:
            check_flag(self.time_order, "time_order, unless it is None,")
        self.rules_, self.X_train_, self.y_train_, self.groups_ = rules, X.copy(), y.copy(), groups

    def _new_rows(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return new_features(self, X, allow_nan=self.rules_.allow_missing)

    def _dependence(self, sample: Sample) -> Dependence:
        return Dependence.find(sample.values, sample.Y, self.groups_, self.time_order)

    def _sample(self) -> Sample:
        return Sample.prepare(self.X_train_, self.y_train_.reshape(len(self.y_train_), -1))

    @abstractmethod
    def _recipe(self, oob_weight: bool) -> Recipe:
        """Return what it takes to grow the trees again."""

    @abstractmethod
    def _importance(self, oob_weight: bool) -> np.ndarray:
        """Return each predictor's score, not yet scaled."""


class StepwiseEnsemble(StepwiseModel):
    """Trees on bootstrap samples, weighted by their skill on the rows left out."""

    def bootstrap(self, tree: int) -> np.ndarray:
        """Return the training rows on which a tree was grown, in drawn order, of shape (n_samples,)."""
        tree = self._check_tree(tree)
        return self.draws_.bootstrap(tree).astype(np.int64)

    @property
    def tree_features_(self) -> np.ndarray:
        """The columns that each tree was given, ascending, of shape (n_estimators, n_columns)."""
        check_is_fitted(self)
        return np.sort(self.draws_.columns, axis=1)

    def _fit_trees(self, max_features: Any, tried: int, source: RandomSource) -> None:
        """Grow and weigh the trees. `tried` is the default of `node_features`; with 0, nodes draw nothing."""
        n_trees = check_count(self.n_estimators, "n_estimators")
        n_columns = _count_columns(max_features, "max_features", self.n_features_in_)
        if self.node_features is not None:
            tried = _count_columns(self.node_features, "node_features", n_columns)
        if tried:
            self.rules_ = self.rules_._replace(tried=tried, random_cuts=True, midpoint=True)
        sample = self._sample()
        dependence, workers = self._dependence(sample), check_workers(self.n_jobs, self.progress)
        self.draws_ = draw(source, sample, n_trees, n_columns, dependence.clusters)
        self.block_length_ = 0 if self.draws_.clusters is None else dependence.block_length
        self.trees_, self.oob_scores_ = grow_ensemble(
            self.X_train_, sample, self.rules_, self.draws_, workers
        )
        self.weights_ = (rank_weights if self.rules_.rank_weights else tree_weights)(self.oob_scores_)

    def _recipe(self, oob_weight: bool) -> Recipe:
        return Recipe(self.rules_, self.draws_, self.weights_ if oob_weight else None)

    def _sampling(self) -> str:
        if self.draws_.clusters is None:
            return ""
        count = self.draws_.clusters.max() + 1
        if self.block_length_:
            return f"\nThe rows are in time order, so the bootstraps drew from {count} consecutive blocks."
        return f"\nThe bootstraps kept groups, and copies of a row, together in {count} units."

    def _own_predictions(self, *, out_of_bag: bool, value: np.ndarray | None = None) -> np.ndarray:
        check_is_fitted(self)
        nodes = self.trees_.direct(value)
        return own_predictions(nodes, self.weights_, self.draws_, self.X_train_, out_of_bag=out_of_bag)

    def _importance(self, oob_weight: bool) -> np.ndarray:
        weights = self.weights_ if oob_weight else None
        return combined_scores(self.trees_.scores, self.draws_.columns, weights, self.rules_.count_zeros)

    def _tree_table(self) -> pd.DataFrame:
        return super()._tree_table().assign(oob_score=self.oob_scores_, weight=self.weights_)


def read_groups(X: Any, y: Any, groups: Any) -> tuple[Any, np.ndarray | None]:
    """Return `y` in the order of the rows of `X`, and their groups numbered as they first occur."""
    _, y, groups = match_rows(X=X, y=y, groups=groups)
    if groups is None:
        return y, None
    labels, codes = encode_labels(groups, "groups")
    if len(labels) < 2:
        raise ValueError(f"groups holds only {labels.tolist()[0]!r}. Give at least two groups, or none.")
    return y, pd.factorize(codes)[0].astype(np.int64)


def _count_columns(value: Any, name: str, most: int) -> int:
    """Turn a count or a fraction of `most` into a count. Whole floats above 1 count, since R sends them."""
    number = check_number(value, name, 0, most, ends="(]")
    if number <= 1 and not isinstance(value, Integral):
        return max(1, round(number * most))
    return check_count(value, f"{name}, unless it is a fraction up to 1.0,")
