"""The stepwise clustered ensemble on class indicators."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from pyimp._input.classes import class_weights
from pyimp._input.options import random_source
from pyimp._input.responses import ScoresByLabel, fit_labels
from pyimp._input.tables import fit_features
from pyimp.stepwise._base import StepwiseEnsemble, read_groups
from pyimp.stepwise._growth.grower import Sample
from pyimp.stepwise._rules import check_rules


class SCEClassifier(ScoresByLabel, ClassifierMixin, StepwiseEnsemble):
    """Stepwise clustered ensemble for classes: :class:`SCE` with one indicator for each class as responses.

    For a cut, ``1 - Lambda`` is then the chi-square of the table of sides by classes, over its number of
    rows. A leaf predicts its class shares, after one row of the overall shares is added.
    R has no such model.

    Parameters
    ----------
    n_estimators : int, default=100
    max_features : float or int, optional
        The columns given to each tree, all by default: an int is a count, and a float up to 1.0 a fraction.
    node_features : float or int, optional
        As for :class:`SCE`; by default the square root of the number of columns, rounded up.
    min_samples : int, default=2
        A node of at most ``min_samples + 1`` rows is neither cut nor merged, however many classes there are.
    alpha : float, default=0.05
        The level of the F test for cutting and merging.
    class_weight : None, "balanced" or mapping
        Multiplies the class shares in the leaves. The tests of Lambda count rows as they are, so the
        cuts and the importance do not depend on it. A class that a mapping leaves out weighs 1.
    time_order, random_state, n_jobs, progress
        As for :class:`SCE`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_order_ : ndarray of shape (n_classes,)
        The positions in `classes_`, in the order in which the classes first occur.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
    trees_, draws_, oob_scores_, weights_, block_length_, feature_importances_, X_train_, groups_, rules_
        As for :class:`SCE`.
    y_train_ : ndarray of shape (n_samples,)
        Positions in `classes_`.

    Examples
    --------
    >>> X = np.random.default_rng(0).random((60, 2))
    >>> model = SCEClassifier(random_state=0).fit(X, np.where(X[:, 1] > 0.5, "wet", "dry"))
    >>> model.predict([[0.5, 0.1], [0.5, 0.9]]).tolist()
    ['dry', 'wet']
    """

    tree_sum = StepwiseEnsemble.tree_sum

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_features: float | None = None,
        node_features: float | None = None,
        min_samples: int = 2,
        alpha: float = 0.05,
        class_weight: Mapping[Any, float] | str | None = None,
        time_order: bool | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.node_features = node_features
        self.min_samples = min_samples
        self.alpha = alpha
        self.class_weight = class_weight
        self.time_order = time_order
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit to predictors (n_samples, n_features), labels of any type, and `groups` as for :class:`SCE`."""
        matrix = fit_features(self, X, allow_nan=True)
        codes, groups = fit_labels(self, X, y), read_groups(X, y, groups)[1]
        weights = class_weights(self.class_weight, self.classes_, codes)
        rules = check_rules(self.min_samples, self.alpha, None, False, 1)
        self._start_fit(matrix, codes, groups, rules)
        self.response_names_ = [str(label) for label in self.classes_]
        self.class_order_ = pd.unique(codes)

        max_features = 1.0 if self.max_features is None else self.max_features
        self._fit_trees(
            max_features, math.ceil(math.sqrt(self.n_features_in_)), random_source(self.random_state)
        )

        # One more row, of the overall shares, keeps small pure leaves from being deaf to the class weights.
        value, order = self.trees_.nodes.value, self.class_order_
        counts = value * self.trees_.size[:, None] + np.bincount(codes)[order] / len(codes)
        weighted = counts * weights[order]
        value[:, order] = weighted / weighted.sum(axis=1, keepdims=True)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return probabilities of shape (n_samples, n_classes), in the order of `classes_`."""
        matrix = self._new_rows(X)
        # The weights' sum can exceed 1 by rounding, which scikit-learn's log loss refuses.
        return np.minimum(self.tree_sum().predict(matrix), 1.0)

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class; on a tie, the one that came first in the training rows."""
        probabilities = self.predict_proba(X)
        return self.classes_[self.class_order_[probabilities[:, self.class_order_].argmax(axis=1)]]

    @property
    def oob_decision_function_(self) -> np.ndarray:
        """Each training row's probabilities from the trees that never drew it; NaN if none has weight."""
        return self._own_predictions(out_of_bag=True)

    def _sample(self) -> Sample:
        # In order of appearance, so that not even the rounding depends on what the classes are called.
        return Sample.prepare(self.X_train_, (self.y_train_[:, None] == self.class_order_).astype(np.float64))
