"""The gradient boosting classifier."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from pyimp._input.options import check_count, check_number, random_source
from pyimp.classifiers._base import CodedRows, Grid, GridClassifier, Parameter, grid_points
from pyimp.trees.boosting import Setting, boosted_classes, boosted_trees
from pyimp.trees.table import TreeSum

_check_share = partial(check_number, low=0, high=1, ends="(]")


@dataclass(kw_only=True, eq=False, repr=False)
class GBM(GridClassifier):
    """Gradient-boosted trees, with the objectives and defaults of xgboost.

    The loss is the weighted log loss: logistic for two classes, else softmax with a tree for each class
    in each round. Scores start from the classes' total weights. With G and H the sums of the loss's
    gradients and hessians over a node's sampled rows, a split maximises the sum of ``G^2 / (H + 1)`` over
    its two sides, each of which needs ``H >= 1``, and a leaf adds ``-eta * G / (H + 1)``. A feature with
    more than 256 distinct values is cut at 256 weighted quantiles only.

    Parameters
    ----------
    eta : float in (0, 1], default 0.3
        The learning rate.
    max_depth : int, default 6
        The most splits on the way to a leaf.
    subsample : float in (0, 1], default 1
        Each row's chance of being used for a tree.
    nrounds : int, default 100
        The number of boosting rounds.
    class_weight : "balanced", mapping or None, default "balanced"
        The weight of each class's rows. "balanced" gives each class the same total weight.
    random_state : int, numpy.random.Generator or None

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    trees_ : TreeSum

    Notes
    -----
    A cut lies halfway between two training values, where xgboost puts it at the upper one. Features keep
    double precision, where xgboost rounds them to single. The random draws are not xgboost's, so with
    ``subsample < 1`` the two agree in distribution.

    Examples
    --------
    >>> from pyimp.classifiers import GBM
    >>> X = [[x] for x in range(20)]
    >>> GBM(nrounds=20).fit(X, ["a"] * 10 + ["b"] * 10).predict([[9.4], [9.6]]).tolist()
    ['a', 'b']
    """

    parameters: ClassVar = {
        "eta": Parameter(_check_share, (0.1, 0.3, 0.5, 0.7, 0.9)),
        "max_depth": Parameter(check_count, (1, 2, 3, 4)),
        "subsample": Parameter(_check_share, (0.6, 0.7, 0.8, 0.9), ascending=False, settled=0.8),
        "nrounds": Parameter(check_count, (100, 200, 300, 500), ascending=False),
    }

    eta: float = 0.3
    max_depth: int = 6
    subsample: float = 1.0
    nrounds: int = 100
    random_state: Any = None

    def tree_sum(self) -> TreeSum:
        """Return the fitted trees, whose output is that of `predict_proba`."""
        check_is_fitted(self)
        return self.trees_

    def _fit(self, train: CodedRows, settings: dict[str, Any]) -> None:
        self.trees_ = boosted_trees(
            train.X,
            train.y,
            train.class_weights,
            Setting._make(settings[name] for name in Setting._fields),
            n_rounds=settings["nrounds"],
            seed=random_source(self.random_state).seed(),
        )

    def _probabilities(self, X: np.ndarray) -> np.ndarray:
        return self.trees_.predict(X)

    def _predict_grid(self, train: CodedRows, X: np.ndarray, grid: Grid, fold: int) -> np.ndarray:
        classes = boosted_classes(
            train.X,
            train.y,
            train.class_weights,
            X,
            [Setting(**point) for point in grid_points({name: grid[name] for name in Setting._fields})],
            n_rounds=grid["nrounds"],
            seed=random_source(self.random_state).seed(fold),
        )
        return classes.reshape(-1, len(X))
