"""The stepwise cluster tree and its ensemble, for one or several numeric responses."""

import math
from abc import abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from pyimp._input.labels import match_rows
from pyimp._input.options import check_flag, check_number, random_source
from pyimp._input.responses import match_responses, numeric_responses
from pyimp._input.tables import column_labels, fit_features
from pyimp.stepwise._base import StepwiseEnsemble, StepwiseModel, read_groups
from pyimp.stepwise._growth.grower import grow_tree
from pyimp.stepwise._intervals import calibrated_ends, overreach
from pyimp.stepwise._refits import Recipe
from pyimp.stepwise._rules import check_rules


class StepwiseRegressor(MultiOutputMixin, RegressorMixin, StepwiseModel):
    """The handling of numeric responses."""

    def predict(self, X: Any) -> np.ndarray:
        """Return a prediction for each row, in order: a vector if `y` was one, else a matrix."""
        matrix = self._new_rows(X)
        return self._like_y(self.tree_sum().predict(matrix))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², with rows and responses matched by their labels."""
        check_is_fitted(self)
        _, y, sample_weight = match_rows(X=X, y=y, sample_weight=sample_weight)
        observed = match_responses(y, "y", self.response_names_, by_name=self.named_responses_)
        return super().score(X, observed, sample_weight)

    @property
    @abstractmethod
    def training_prediction_(self) -> np.ndarray:
        """The prediction for each training row."""

    def _check_training(self, X: Any, y: Any, groups: Any, min_samples: Any) -> None:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        matrix = fit_features(self, X, allow_nan=not check_flag(self.r_compatible, "r_compatible"))
        y, groups = read_groups(X, y, groups)
        responses, self.response_names_ = numeric_responses(y, "y")
        self.named_responses_ = column_labels(y) is not None
        options = (min_samples, self.alpha, self.resolution, self.r_compatible)
        self._start_fit(matrix, responses, groups, check_rules(*options, len(self.response_names_)))

    def _like_y(self, predictions: np.ndarray) -> np.ndarray:
        return predictions[:, 0] if self.y_train_.ndim == 1 else predictions


class SCA(StepwiseRegressor):
    """Stepwise cluster analysis: one tree, cut and merged by Wilks' Lambda.

    A node is cut where Lambda = det(W) / det(T), the scatter within the two sides over their total
    scatter, is least, if an F test finds that the sides differ. Leaves that do not differ are then merged,
    whether or not they are siblings, and the two steps repeat. At each cut, the rows whose predictor is
    missing go together to the side that gives the lower Lambda.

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
        the credit, and counts a cut again each time that a merge undoes it. It refuses missing predictors.
    time_order : bool, optional
        Whether the rows are a time series, which the p-values of :func:`wilks_importance` then allow for.
        By default they are taken for one if both a response and a predictor are serially correlated.

    Attributes
    ----------
    trees_ : ClusterTrees
        The tree as arrays; :meth:`node_table` is easier to read.
    feature_importances_ : ndarray of shape (n_features,)
    training_prediction_ : ndarray shaped like `y`
    X_train_, y_train_ : ndarray
        Copies of the training data, for :func:`goodness_of_fit` and permutation p-values.
    groups_ : ndarray of shape (n_samples,), or None
        Each row's group, numbered as they first occur.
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

    tree_sum = StepwiseRegressor.tree_sum

    def __init__(
        self,
        *,
        min_samples: int = 5,
        alpha: float = 0.05,
        resolution: int | None = None,
        r_compatible: bool = False,
        time_order: bool | None = None,
    ) -> None:
        self.min_samples = min_samples
        self.alpha = alpha
        self.resolution = resolution
        self.r_compatible = r_compatible
        self.time_order = time_order

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit to `X` (n_samples, n_features) and `y` (n_samples,) or (n_samples, n_responses).

        `groups` labels the rows that belong together. It changes the p-values, and not the tree.
        """
        self._check_training(X, y, groups, self.min_samples)
        self.trees_ = grow_tree(self._sample(), self.rules_)
        return self

    @property
    def training_prediction_(self) -> np.ndarray:
        """The prediction for each training row."""
        check_is_fitted(self)
        return self.predict(self.X_train_)

    def _recipe(self, oob_weight: bool) -> Recipe:
        return Recipe(self.rules_)

    def _importance(self, oob_weight: bool) -> np.ndarray:
        return self.trees_.scores[0]


class SCE(StepwiseRegressor, StepwiseEnsemble):
    """Stepwise clustered ensemble: :class:`SCA` trees on bootstrap samples, weighted by out-of-bag skill.

    Each node tries a random part of the columns, at four random cuts each, and its threshold lies halfway
    between the sides. A tree's weight is proportional to the rank of its R2 on the rows that it never drew.
    Groups, copies of a row and stretches of a time series are drawn as wholes, so that no row is out of bag
    while its like is in.

    Parameters
    ----------
    n_estimators : int, default=100
        R's ``Ntree``.
    max_features : float or int, optional
        The columns given to each tree, R's ``mfeature``: all by default, and half if `r_compatible`. An int
        is a count. A float up to 1.0 is a fraction, rounded half to even, so ``1`` is one column but ``1.0``,
        which R sends for ``1``, is all of them.
    node_features : float or int, optional
        How many of its tree's columns a node tries, as a count or a fraction; more are tried while none has
        a cut that passes the F test. By default two thirds of all columns, rounded up.
    min_samples : int, optional
        As for :class:`SCA`: 3 by default, and 5 if `r_compatible`.
    alpha : float, default=0.05
        As for :class:`SCA`.
    resolution : int, optional
        As for :class:`SCA`, and used only with `r_compatible`.
    time_order : bool, optional
        Whether the rows are a time series, so that bootstraps draw blocks of them and p-values keep their
        autocorrelation. By default they are if both a response and a predictor are serially correlated.
    r_compatible : bool, default=False
        Draw what R draws after ``set.seed(random_state)``, and follow its rules for trees, weights and
        importance. Rows are then drawn one by one, and each node searches all its tree's columns in full.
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
        Each tree's out-of-bag R2, NaN if undefined, and its weight.
    block_length_ : int
        The consecutive rows, or groups, in a block of the bootstrap; 0 unless they are in time order.
    feature_importances_ : ndarray of shape (n_features,)
    training_prediction_, oob_prediction_ : ndarray shaped like `y`
        R's Training and Validation tables, computed at each access.
    X_train_, y_train_, groups_, response_names_, named_responses_, rules_
        As for :class:`SCA`.

    Examples
    --------
    >>> X = np.random.default_rng(0).random((200, 4))
    >>> model = SCE(random_state=1).fit(X, np.sin(4 * X[:, 2]))
    >>> int(model.feature_importances_.argmax()), model.oob_prediction_.shape
    (2, (200,))
    """

    tree_sum = StepwiseEnsemble.tree_sum

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_features: float | None = None,
        node_features: float | None = None,
        min_samples: int | None = None,
        alpha: float = 0.05,
        resolution: int | None = None,
        time_order: bool | None = None,
        r_compatible: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.node_features = node_features
        self.min_samples = min_samples
        self.alpha = alpha
        self.resolution = resolution
        self.time_order = time_order
        self.r_compatible = r_compatible
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit to `X` (n_samples, n_features) and `y` (n_samples,) or (n_samples, n_responses).

        `groups` labels the rows that belong together, such as those of one gauge or one storm.
        """
        as_r = check_flag(self.r_compatible, "r_compatible")
        if as_r and (groups is not None or self.time_order or self.node_features is not None):
            raise ValueError(
                "r_compatible=True draws as R does, which has no groups, time_order or node_features. "
                "Leave out either those or r_compatible."
            )
        min_samples, max_features = (5, 0.5) if as_r else (3, 1.0)
        self._check_training(X, y, groups, min_samples if self.min_samples is None else self.min_samples)
        self._fit_trees(
            max_features if self.max_features is None else self.max_features,
            0 if as_r else math.ceil(2 * self.n_features_in_ / 3),
            random_source(self.random_state, r_compatible=as_r),
        )
        return self

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower and upper ends of an interval for each new row's response, each shaped like `y`.

        Each training row's out-of-bag error is divided by a scale that grows with its trees' disagreement.
        The quantiles of those ratios, times a new row's own scale, give its interval. So a share `level` of
        rows like the training rows is covered, and intervals are wider where the trees are unsure. They widen
        further if errors persist within groups or in time, if a time series' latest errors have shifted, and
        where its predictors leave their training range. A shift that begins after the training period is
        covered less. A response that was never negative gets no negative end.

        Examples
        --------
        >>> rng = np.random.default_rng(0)
        >>> X = rng.random((2000, 3))
        >>> y = X[:, 0] + rng.normal(0, 0.1, 2000)
        >>> lower, upper = SCE(random_state=0).fit(X[:1000], y[:1000]).predict_interval(X[1000:], level=0.9)
        >>> round(float(np.mean((lower <= y[1000:]) & (y[1000:] <= upper))), 1)
        0.9
        """
        matrix, level = self._new_rows(X), check_number(level, "level", 0, 1, ends="()")
        sample = self._sample()
        value = (self.trees_.nodes.value - sample.origin) / sample.unit
        powers = np.hstack([value, value**2])
        own = self._own_predictions(out_of_bag=True, value=powers)
        new = self.trees_.weighted_sum(self.weights_, powers).predict(matrix)
        ends = calibrated_ends(sample.Y.T, own, new, level, self.draws_.clusters, bool(self.block_length_))
        if self.block_length_:
            distance = overreach(self.X_train_, matrix, self.feature_importances_)
            ends += np.multiply.outer([-distance, distance], sample.Y.std(axis=1))
        ends = ends * sample.unit + sample.origin
        lower, upper = np.maximum(ends, np.where(self.y_train_.min(axis=0) < 0, -np.inf, 0))
        return self._like_y(lower), self._like_y(upper)

    @property
    def training_prediction_(self) -> np.ndarray:
        """Each training row's weighted mean over the trees, each as often as it drew it; NaN if none."""
        return self._like_y(self._own_predictions(out_of_bag=False))

    @property
    def oob_prediction_(self) -> np.ndarray:
        """Each training row's weighted mean over the trees that never drew it; NaN if none has weight."""
        return self._like_y(self._own_predictions(out_of_bag=True))
