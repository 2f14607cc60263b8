"""The stepwise cluster tree and its ensemble, for one or several numeric responses."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from pyimp._input.labels import match_rows
from pyimp._input.options import random_source
from pyimp._input.responses import match_responses, numeric_responses
from pyimp._input.tables import column_labels, fit_features, new_features
from pyimp._runtime.random import RandomSource
from pyimp.stepwise._base import StepwiseEnsemble, StepwiseModel
from pyimp.stepwise._grower import Grower, Sample
from pyimp.stepwise._rules import check_rules
from pyimp.trees.table import TreeSum


class StepwiseRegressor(MultiOutputMixin, RegressorMixin, StepwiseModel):
    """The handling of numeric responses."""

    def predict(self, X: Any) -> np.ndarray:
        """Return a prediction for each row, in order: a vector if `y` was one, else a matrix."""
        matrix = new_features(self, X)
        return self._like_y(self.tree_sum().predict(matrix))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², with rows and responses matched by their labels."""
        check_is_fitted(self)
        _, y, sample_weight = match_rows(X=X, y=y, sample_weight=sample_weight)
        observed = match_responses(y, "y", self.response_names_, by_name=self.named_responses_)
        return super().score(X, observed, sample_weight)

    @abstractmethod
    def tree_sum(self) -> TreeSum:
        """Return the model as a sum of trees."""

    @property
    @abstractmethod
    def training_prediction_(self) -> np.ndarray:
        """The prediction for each training row."""

    def _check_training(self, X: Any, y: Any) -> None:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        matrix = fit_features(self, X)
        responses, self.response_names_ = numeric_responses(match_rows(X=X, y=y)[1], "y")
        self.named_responses_ = column_labels(y) is not None
        options = (self.min_samples, self.alpha, self.resolution, self.r_compatible)
        self._start_fit(matrix, responses, check_rules(*options, len(self.response_names_)))

    def _like_y(self, predictions: np.ndarray) -> np.ndarray:
        return predictions[:, 0] if self.y_train_.ndim == 1 else predictions


class SCA(StepwiseRegressor):
    """Stepwise cluster analysis: one tree, cut and merged by Wilks' Lambda.

    A node is cut where Lambda = det(W) / det(T), the scatter within the two sides over their total
    scatter, is least, if an F test finds that the sides differ. Leaves that do not differ are then merged,
    whether or not they are siblings, and the two steps repeat.

    Parameters
    ----------
    min_samples : int, default=5
        R's ``Nmin``. A node of at most ``min_samples + n_responses`` rows is neither cut nor merged.
    alpha : float, default=0.05
        The level of the F test. It makes no allowance for the search, so noise is cut too.
    resolution : int, optional
        Used only with `r_compatible`: nodes of more rows are searched on R's coarse grid, of 1000 points
        if None. Otherwise every position is tried, which takes no longer.
    r_compatible : bool, default=False
        Follow R's SCE package, faults included: it cuts between equal values, passes over perfect cuts,
        stops where a response is constant or collinear, gives the first of equally good predictors all
        the credit, and counts a cut again each time that a merge undoes it.

    Attributes
    ----------
    trees_ : ClusterTrees
        The tree as arrays; :meth:`node_table` is easier to read.
    feature_importances_ : ndarray of shape (n_features,)
    training_prediction_ : ndarray shaped like `y`
    X_train_, y_train_ : ndarray
        Copies of the training data, for :func:`goodness_of_fit` and permutation p-values.
    response_names_ : list of str
    named_responses_ : bool
        Whether `y` was a frame, so that test responses can be matched by name.
    rules_ : TreeRules
        The options as they were at fitting.

    References
    ----------
    Li, Huang and Baetz (2021), doi:10.5194/hess-25-4947-2021.

    Examples
    --------
    >>> x = np.arange(1.0, 22.0)[:, None]
    >>> tree = SCA().fit(x, x[:, 0] > 9)
    >>> tree.node_table()[["kind", "rows", "threshold", "mean y"]].round(2)
       kind  rows  threshold  mean y
    0   cut    21        9.0    0.57
    1  leaf     9        NaN    0.00
    2  leaf    12        NaN    1.00
    """

    def __init__(
        self,
        *,
        min_samples: int = 5,
        alpha: float = 0.05,
        resolution: int | None = None,
        r_compatible: bool = False,
    ) -> None:
        self.min_samples = min_samples
        self.alpha = alpha
        self.resolution = resolution
        self.r_compatible = r_compatible

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to `X` (n_samples, n_features) and `y` (n_samples,) or (n_samples, n_responses)."""
        self._check_training(X, y)
        self._regrow(self._sample())
        return self

    def tree_sum(self) -> TreeSum:
        """Return the model as a sum of one tree."""
        check_is_fitted(self)
        return self.trees_.weighted_sum(np.ones(1))

    @property
    def training_prediction_(self) -> np.ndarray:
        """The prediction for each training row."""
        check_is_fitted(self)
        return self.predict(self.X_train_)

    def _regrow(self, sample: Sample, source: RandomSource | None = None) -> None:
        n_features, n_rows = sample.values.shape
        grower = Grower(sample, self.rules_, n_features)
        grower.grow(
            sample.content_order() if self.rules_.ignore_column_order else np.arange(n_features),
            np.arange(n_rows),
        )
        self.trees_ = grower.trees()

    def _importance(self, oob_weight: bool) -> np.ndarray:
        return self.trees_.scores[0]


class SCE(StepwiseRegressor, StepwiseEnsemble):
    """Stepwise clustered ensemble: :class:`SCA` trees on bootstrap samples, weighted by out-of-bag skill.

    Each tree keeps one subset of the columns at all its nodes. With r its R2 on the rows that it never
    drew, its weight is proportional to ``log(r / (1 - r))`` less the least such value, and 0 if r <= 0.

    Parameters
    ----------
    n_estimators : int, default=100
        R's ``Ntree``.
    max_features : float or int, default=0.5
        The columns given to each tree, R's ``mfeature``. An int is a count. A float up to 1.0 is a fraction,
        rounded half to even, so ``1`` is one column but ``1.0``, which R sends for ``1``, is all of them.
    min_samples, alpha, resolution
        As for :class:`SCA`.
    r_compatible : bool, default=False
        Draw what R draws after ``set.seed(random_state)``, and follow its rules for trees and importance.
    random_state : int, numpy.random.Generator or None
        Unless `r_compatible`, a seed gives the same model in any order of the columns.
    n_jobs : int, optional
        Workers that grow trees. The result does not depend on it.
    progress : bool, default=True
        Show a bar once fitting has taken two seconds.

    Attributes
    ----------
    trees_ : ClusterTrees
        All trees as arrays; see also :meth:`node_table`.
    draws_ : Draws
        The state behind :attr:`tree_features_` and :meth:`bootstrap`.
    oob_scores_, weights_ : ndarray of shape (n_estimators,)
        Each tree's r, NaN if undefined, and its weight.
    feature_importances_ : ndarray of shape (n_features,)
    training_prediction_, oob_prediction_ : ndarray shaped like `y`
        R's Training and Validation tables, computed at each access.
    X_train_, y_train_, response_names_, named_responses_, rules_
        As for :class:`SCA`.

    Examples
    --------
    >>> X = np.random.default_rng(0).random((200, 4))
    >>> model = SCE(random_state=1).fit(X, np.sin(4 * X[:, 2]))
    >>> int(model.feature_importances_.argmax()), model.oob_prediction_.shape
    (2, (200,))
    """

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_features: float = 0.5,
        min_samples: int = 5,
        alpha: float = 0.05,
        resolution: int | None = None,
        r_compatible: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.min_samples = min_samples
        self.alpha = alpha
        self.resolution = resolution
        self.r_compatible = r_compatible
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to `X` (n_samples, n_features) and `y` (n_samples,) or (n_samples, n_responses)."""
        self._check_training(X, y)
        self._fit_trees(self.max_features, random_source(self.random_state, r_compatible=self.r_compatible))
        return self

    def tree_sum(self) -> TreeSum:
        """Return the model as a sum of trees, their weights multiplied in."""
        check_is_fitted(self)
        return self.trees_.weighted_sum(self.weights_)

    @property
    def training_prediction_(self) -> np.ndarray:
        """Each training row's weighted mean over the trees, each as often as it drew it; NaN if none."""
        return self._like_y(self._own_predictions(out_of_bag=False))

    @property
    def oob_prediction_(self) -> np.ndarray:
        """Each training row's weighted mean over the trees that never drew it; NaN if none has weight."""
        return self._like_y(self._own_predictions(out_of_bag=True))
