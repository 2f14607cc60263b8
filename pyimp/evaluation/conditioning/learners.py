"""A second opinion on a feature, beside the ridge regression's: a forest, or the user's estimators."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor

from pyimp._input.options import as_list, check_choice
from pyimp._runtime.estimators import seeded
from pyimp.trees.forest import out_of_bag, regression_forest


@dataclass(frozen=True, eq=False)
class Learner:
    """What the `conditional` option asks for. The forest fits what the ridge regression leaves."""

    name: str
    seed: int
    regressor: Any = None
    classifier: Any = None
    n_trees: int = 100
    node_size: int = 20

    def predict(
        self,
        X: np.ndarray,
        y: np.ndarray,
        ridge: np.ndarray,
        known: np.ndarray,
        folds: list[slice],
        by_row: bool,
    ) -> np.ndarray:
        """Predict the columns of `y`, each fold from the `known` rows of the others.

        `by_row` says that rows are independent, so that a forest can predict them out of bag.
        """
        predicted = ridge.copy()
        if self.name == "forest" and by_row:
            rows = np.argsort(~known, kind="stable")
            predicted[rows] += out_of_bag(X[rows], (y - ridge)[known], **self._forest)
            return predicted
        # These fits are slow, so two folds are left out at a time.
        for test in (
            slice(each[0].start, each[-1].stop)
            for each in (folds[at : at + 2] for at in range(0, len(folds), 2))
        ):
            train = known.copy()
            train[test] = False
            if train.sum() > 1:
                predicted[test] = self._fold(X[train], y[train], X[test], ridge[train], ridge[test])
        return predicted

    @property
    def _forest(self) -> dict[str, int]:
        return {"n_trees": self.n_trees, "node_size": self.node_size, "seed": self.seed}

    def _fold(
        self, X: np.ndarray, y: np.ndarray, X_new: np.ndarray, ridge: np.ndarray, start: np.ndarray
    ) -> np.ndarray:
        if self.name == "forest":
            return start + regression_forest(X, y - ridge, **self._forest).predict(X_new)
        if self.classifier is not None and np.isin(y, [0, 1]).all() and y.shape[1] > 1:
            # Rows of none of the marked categories make one more.
            present, codes = np.unique(
                np.where(y.any(axis=1), y.argmax(axis=1), y.shape[1]), return_inverse=True
            )
            shares = np.zeros((len(X_new), y.shape[1] + 1))
            shares[:, present] = (
                seeded(self.classifier, self.seed).fit(X, codes).predict_proba(X_new) if codes.any() else 1
            )
            return shares[:, :-1]
        if self.regressor is None:
            raise ValueError(
                "conditional is a classifier, but a feature is numeric. Pass (regressor, classifier)."
            )
        return np.column_stack(
            [seeded(self.regressor, self.seed).fit(X, each).predict(X_new) for each in y.T]
        )


def check_learner(conditional: Any, seed: int) -> Learner | None:
    """Resolve the `conditional` option; None means a marginal shuffle."""
    if conditional is None or isinstance(conditional, bool | np.bool_):
        return Learner("ridge", seed) if conditional else None
    estimators = as_list(conditional)
    if not estimators or not all(isinstance(each, BaseEstimator) for each in estimators):
        what = "conditional, unless it is True, an estimator or a pair (regressor, classifier),"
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
