"""The random forest classifier."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from pyimp._input.options import check_count, check_number, random_source
from pyimp.classifiers._base import CodedRows, Grid, GridClassifier, Parameter
from pyimp.trees.forest import forest_votes, voting_forest
from pyimp.trees.table import TreeSum


@dataclass(kw_only=True, eq=False, repr=False)
class RF(GridClassifier):
    """Random forest in which each tree casts one vote, as in R's randomForest.

    A tree is grown on n unweighted bootstrap draws. At each node it tries ``floor(sqrt(p))`` random
    features, and takes the cut with the least Gini index, a draw counting as its class's weight. A leaf
    votes for its heaviest class, ties at random. A class's probability is its share of the votes.

    Parameters
    ----------
    ntree : int, default 500
        The number of trees.
    nodesize : int, default 1
        Below the root, a node of at most this many distinct rows is not split. Leaves can be smaller.
    class_weight : "balanced", mapping or None, default "balanced"
        "balanced" gives each class the same total weight, as R's cpfa does.
        Pure leaves vote alike under any weights, so weights count for more in larger leaves.
    min_weight_fraction_leaf : float in [0, 0.5], default 0
        A leaf must hold more than this share of its tree's weight. R has no such limit.
    random_state : int, numpy.random.Generator or None

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    trees_ : TreeSum

    Notes
    -----
    Where all the features tried are constant in a node, R makes a leaf; here more are tried, so that
    constant columns do not stunt the trees. A tie in the forest's vote goes to the first class, where R
    draws lots. The random draws are not R's, so the two agree in distribution.

    Examples
    --------
    >>> from pyimp.classifiers import RF
    >>> X = [[0.0], [1.0], [2.0], [7.0], [8.0], [9.0]]
    >>> RF(ntree=100, random_state=0).fit(X, list("aaabbb")).predict([[1.5], [7.5]]).tolist()
    ['a', 'b']
    """

    parameters: ClassVar = {
        "ntree": Parameter(check_count, (100, 200, 400, 600, 800, 1600, 3200), settled=400),
        "nodesize": Parameter(check_count, (1, 2, 4, 8, 16, 32, 64)),
    }
    follows_prior = False

    ntree: int = 500
    nodesize: int = 1
    min_weight_fraction_leaf: float = 0.0
    random_state: Any = None

    def tree_sum(self) -> TreeSum:
        """Return the fitted trees, whose output is that of `predict_proba`."""
        check_is_fitted(self)
        return self.trees_

    def _least_share(self) -> float:
        return check_number(self.min_weight_fraction_leaf, "min_weight_fraction_leaf", 0, 0.5)

    def _fit(self, train: CodedRows, settings: dict[str, Any]) -> None:
        self.trees_ = voting_forest(
            train.X,
            train.y,
            train.class_weights,
            n_trees=settings["ntree"],
            node_size=settings["nodesize"],
            seed=random_source(self.random_state).seed(),
            least_share=self._least_share(),
        )

    def _probabilities(self, X: np.ndarray) -> np.ndarray:
        # Whole votes, so that an even split is exactly 0.5 and a unanimous one exactly 1.
        n_trees = len(self.trees_.column)
        return np.rint(self.trees_.predict(X) * n_trees) / n_trees

    def _predict_grid(self, train: CodedRows, X: np.ndarray, grid: Grid, fold: int) -> np.ndarray:
        votes = forest_votes(
            train.X,
            train.y,
            train.class_weights,
            X,
            n_trees=grid["ntree"],
            node_sizes=grid["nodesize"],
            seed=random_source(self.random_state).seed(fold),
            least_share=self._least_share(),
        )
        return votes.argmax(axis=-1).reshape(-1, len(X))
