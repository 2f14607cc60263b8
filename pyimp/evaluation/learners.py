"""The models that predict a feature from the others."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.linear_model import LogisticRegression

from pyimp._input.options import as_list, check_choice
from pyimp._runtime.estimators import seeded
from pyimp.trees.forest import regression_forest

_N_TREES = 100
_NODE_SIZE = 20


@dataclass(frozen=True, eq=False)
class Learner:
    """Ridge regression, a forest on ridge's residuals, or the user's estimators.

    A forest alone flattens a linear trend and adds noise, and either lets the test reject null features too
    often. So it fits only what ridge leaves, and is scaled by how well it does so out of bag.
    """

    name: str
    seed: int
    regressor: Any = None
    classifier: Any = None

    @property
    def starts_linear(self) -> bool:
        return self.regressor is None and self.classifier is None

    @property
    def fits_numbers(self) -> bool:
        """Whether there is more to fit than the ridge regression."""
        return not self.starts_linear or self.name == "forest"

    def numbers(self, X: np.ndarray, y: np.ndarray, X_new: np.ndarray) -> np.ndarray:
        """Fit to the columns of `y`, and predict them for `X_new`."""
        if self.starts_linear:
            forest, out_of_bag = regression_forest(
                X, y, n_trees=_N_TREES, node_size=_NODE_SIZE, seed=self.seed
            )
            gain, size = np.sum(out_of_bag * y, axis=0), np.sum(out_of_bag**2, axis=0)
            return forest.predict(X_new) * np.clip(gain / np.where(size > 0, size, 1), 0, 2)
        if self.regressor is None:
            raise ValueError(
                "conditional is a classifier, but a feature is numeric. Pass (regressor, classifier)."
            )
        return np.column_stack(
            [seeded(self.regressor, self.seed).fit(X, each).predict(X_new) for each in y.T]
        )

    def probabilities(self, X: np.ndarray, y: np.ndarray, X_new: np.ndarray) -> np.ndarray:
        """Fit to class codes, all of which occur, and give their probabilities for `X_new`."""
        if self.classifier is not None:
            return seeded(self.classifier, self.seed).fit(X, y).predict_proba(X_new)
        left, start = np.eye(y.max() + 1)[y], 0.0
        if self.starts_linear:
            logistic = LogisticRegression(max_iter=1000).fit(X, y)
            left, start = left - logistic.predict_proba(X), logistic.predict_proba(X_new)
        shares = np.maximum(start + self.numbers(X, left, X_new) if self.fits_numbers else start, 1e-12)
        return shares / shares.sum(axis=1, keepdims=True)


def check_learner(conditional: Any, seed: int) -> Learner:
    """Resolve the `conditional` option."""
    estimators = as_list(conditional)
    if not estimators or not all(isinstance(each, BaseEstimator) for each in estimators):
        what = "conditional, unless it is an estimator or a pair (regressor, classifier),"
        return Learner(check_choice(conditional, what, ["ridge", "forest"]), seed)
    regressors = [each for each in estimators if is_regressor(each)]
    classifiers = [each for each in estimators if is_classifier(each) and hasattr(each, "predict_proba")]
    if len(regressors) + len(classifiers) < len(estimators) or max(len(regressors), len(classifiers)) > 1:
        raise ValueError(
            f"conditional must be a regressor, a classifier with predict_proba, or one of each; "
            f"got {conditional!r}."
        )
    name = " and ".join(type(each).__name__ for each in estimators)
    return Learner(name, seed, next(iter(regressors), None), next(iter(classifiers), None))
