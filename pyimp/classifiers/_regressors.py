"""The methods for a numeric response. Each keeps plain arrays, whichever library fitted it."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import column_or_1d

from pyimp._input.labels import match_rows
from pyimp._input.options import random_source
from pyimp._input.responses import label_vector, numeric_responses
from pyimp._input.tables import fit_features, new_features
from pyimp.classifiers._backpropagation import Blocks, count_weights, outputs
from pyimp.classifiers._base import (
    Grid,
    GridModel,
    Parameter,
    Tuning,
    cross_validate_numbers,
    grid_points,
    with_ones,
)
from pyimp.classifiers._boosting import GBM
from pyimp.classifiers._elastic_net import minimise_quadratic
from pyimp.classifiers._forest import RF
from pyimp.classifiers._logistic import PLR
from pyimp.classifiers._network import NN
from pyimp.classifiers._smo import Dual, Problem, decisions
from pyimp.classifiers._svm import SVM
from pyimp.evaluation.models.ensembles import joined_trees
from pyimp.trees.forest import regression_forest
from pyimp.trees.table import TreeSum

Point = dict[str, Any]


def _like(classifier: type[GridModel], **grids: tuple[Any, ...]) -> dict[str, Parameter]:
    """Return a classifier's parameters, with their checks, and these default grids."""
    return {
        name: replace(each, default_grid=grids[name], settled=None)
        for name, each in classifier.parameters.items()
    }


def _center_and_scale(y: np.ndarray) -> tuple[float, float]:
    center = float(y.mean())
    return center, float(np.hypot.reduce(y - center) / np.sqrt(len(y))) or 1.0


class GridRegressor(RegressorMixin, GridModel):
    """A regressor that works on the standardised response, so that no parameter depends on its unit."""

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to features of shape (n_samples, n_features) and one number for each sample."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        settings, matrix = self._settings(), fit_features(self, X)
        y = column_or_1d(numeric_responses(match_rows(X=X, y=y)[1], "y")[0], warn=True)
        self.center_, self.scale_ = _center_and_scale(y)
        self._fit(matrix, (y - self.center_) / self.scale_, settings)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return a number for each row."""
        matrix = new_features(self, X)
        return self.center_ + self.scale_ * self._predict(matrix)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², with rows matched by their labels."""
        _, y, sample_weight = match_rows(X=X, y=y, sample_weight=sample_weight)
        return super().score(X, label_vector(y, "y"), sample_weight)

    def tune(
        self,
        X: np.ndarray,
        y: np.ndarray,
        folds: np.ndarray,
        grid: Grid,
        by_fold: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> Tuning:
        """Return each grid point's root mean squared error over the held-out rows."""
        points = self._points(X, y, grid)

        def predict(fold: int, held_out: np.ndarray) -> np.ndarray:
            own, (center, scale) = X if by_fold is None else by_fold[fold], _center_and_scale(y[~held_out])
            rest = (y[~held_out] - center) / scale
            return center + scale * self._predict_points(own[~held_out], rest, own[held_out], points)

        return Tuning(points, cross_validate_numbers(predict, y, folds, len(points)))

    def _points(self, X: np.ndarray, y: np.ndarray, grid: Grid) -> list[Point]:
        return grid_points(grid)

    def _predict_points(
        self, X: np.ndarray, y: np.ndarray, new: np.ndarray, points: list[Point]
    ) -> np.ndarray:
        """Return predictions of shape (n_points, n_new_rows). Points that share work override this."""
        model, predicted = type(self)(**self.get_params()), []
        for point in points:
            model._fit(X, y, point)
            predicted.append(model._predict(new))
        return np.array(predicted)

    @abstractmethod
    def _fit(self, X: np.ndarray, y: np.ndarray, settings: Point) -> None:
        """Set the fitted attributes, given the standardised response."""

    @abstractmethod
    def _predict(self, X: np.ndarray) -> np.ndarray:
        """Return the standardised predictions for a checked matrix."""


@dataclass(kw_only=True, eq=False, repr=False)
class PLRRegressor(GridRegressor):
    """Linear regression with an elastic-net penalty.

    With y standardised, it minimises half the mean squared error plus
    ``lambda_ (alpha sum(|b|) + (1 - alpha) sum(b^2) / 2)``. The features are not standardised.

    Parameters
    ----------
    alpha : float in [0, 1], default 0.5
        0 is ridge regression and 1 is the lasso.
    lambda_ : float or None, default None
        None searches 25 values, from one that leaves no slope to one that leaves least squares. `fit` then
        takes the one of least error in 10 folds.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
        Both for the standardised response, ``(y - center_) / scale_``.

    Examples
    --------
    >>> PLRRegressor(lambda_=0).fit([[0], [1], [2]], [1, 3, 5]).predict([[10]]).round(6)
    array([21.])
    """

    parameters: ClassVar = PLR.parameters
    is_costly = False

    alpha: float = 0.5
    lambda_: float | None = None

    @classmethod
    def check_grid(cls, grid: Any) -> Grid:
        """Return the checked grid, as for `PLR`."""
        return PLR.check_grid(grid)

    def _points(self, X: np.ndarray, y: np.ndarray, grid: Grid) -> list[Point]:
        center, scale = _center_and_scale(y)
        steepest = float(np.abs((y - center) / scale @ (X - X.mean(axis=0))).max()) / len(y) or 1.0
        return [
            {"alpha": alpha, "lambda_": penalty}
            for alpha in grid["alpha"]
            for penalty in (
                (steepest * np.geomspace(1 / max(alpha, 1e-3), 1e-5, 25)).tolist()
                if grid["lambda_"][0] is None
                else grid["lambda_"]
            )
        ]

    def _predict_points(
        self, X: np.ndarray, y: np.ndarray, new: np.ndarray, points: list[Point]
    ) -> np.ndarray:
        return _slopes(X, y, points) @ (new - X.mean(axis=0)).T

    def _fit(self, X: np.ndarray, y: np.ndarray, settings: Point) -> None:
        if settings["lambda_"] is None:
            tuning = (
                self.tune(X, y, np.arange(len(y)) % 10, self.check_grid(settings)) if len(y) > 1 else None
            )
            settings = tuning.points[tuning.best] if tuning else settings | {"lambda_": 0.0}
        [self.coef_] = _slopes(X, y, [settings])
        self.intercept_ = -float(X.mean(axis=0) @ self.coef_)

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coef_ + self.intercept_


def _slopes(X: np.ndarray, y: np.ndarray, points: list[Point]) -> np.ndarray:
    """Return the slopes at each point, for a centred response. Each solve starts from the one before."""
    centred = X - X[0]  # In this way a constant becomes exactly 0.
    centred = centred - centred.mean(axis=0)
    gram, gradient, coef = centred.T @ centred / len(y), -y @ centred / len(y), np.zeros(X.shape[1])
    penalties = np.array([(p["lambda_"] * p["alpha"], p["lambda_"] * (1 - p["alpha"])) for p in points])
    lassos, ridges = penalties.T[..., None].repeat(len(coef), axis=2)
    slopes = np.empty(lassos.shape)
    for place, (lasso, ridge) in enumerate(zip(lassos, ridges, strict=True)):
        minimise_quadratic(gram, gradient, lasso, ridge, coef)
        slopes[place] = coef
    return slopes


@dataclass(kw_only=True, eq=False, repr=False)
class SVMRegressor(GridRegressor):
    """Support vector regression, ignoring errors below a tenth of y's sd.

    Parameters
    ----------
    gamma, cost : float, default 0.1 and 1
        As in `SVM`.
    """

    parameters: ClassVar = _like(SVM, gamma=(0.001, 0.01, 0.1, 1.0), cost=(1.0, 4.0, 16.0, 64.0))

    gamma: float = 0.1
    cost: float = 1.0

    def _solve(
        self, X: np.ndarray, y: np.ndarray, gamma: float, costs: list[float]
    ) -> tuple[np.ndarray, ...]:
        return Dual(X, gamma).solve(Problem(y, -np.ones(len(y)), np.ones(len(y)), 0.1), costs)

    def _fit(self, X: np.ndarray, y: np.ndarray, settings: Point) -> None:
        self.gamma_ = settings["gamma"]
        coef, self.intercept_ = self._solve(X, y, self.gamma_, [settings["cost"]])
        self.support_vectors_, self.dual_coef_ = X[coef[0] != 0], coef.compress(coef[0] != 0, axis=1)

    def _predict_points(
        self, X: np.ndarray, y: np.ndarray, new: np.ndarray, points: list[Point]
    ) -> np.ndarray:
        gammas, costs = (list(dict.fromkeys(point[name] for point in points)) for name in self.parameters)
        by_gamma = [decisions(new, X, gamma, *self._solve(X, y, gamma, costs)) for gamma in gammas]
        return np.stack(by_gamma, axis=1).reshape(len(points), -1)

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return decisions(X, self.support_vectors_, self.gamma_, self.dual_coef_, self.intercept_)[0]


@dataclass(kw_only=True, eq=False, repr=False)
class NNRegressor(GridRegressor):
    """The network of `NN` with one output, on whose nearly straight middle the response is laid.

    It minimises the sum of squared errors of the standardised response, plus `decay` times the sum of the
    squared weights.

    Parameters
    ----------
    size, decay, random_state
        As in `NN`.
    """

    parameters: ClassVar = _like(NN, size=(1, 2, 4, 8), decay=(0.01, 0.1, 1.0, 4.0))

    size: int = 8
    decay: float = 0.1
    random_state: Any = None

    def _fit(self, X: np.ndarray, y: np.ndarray, settings: Point) -> None:
        # The training responses lie between 0.25 and 0.75, which leaves room for larger ones.
        self.size_, self.span_ = settings["size"], 4 * float(np.abs(y).max()) or 1.0
        source = random_source(self.random_state).branch(self.size_)
        start = source.uniform(count_weights(X.shape[1], self.size_, 1)) - 0.5
        blocks = Blocks(X, 0.5 + y[None] / self.span_, self.span_**2)
        self.weights_ = blocks.train(start, self.size_, settings["decay"])

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return (outputs(self.weights_.copy(), with_ones(X), self.size_, 1)[0] - 0.5) * self.span_


class _TreeRegressor(GridRegressor):
    trees_: TreeSum

    def _predict(self, X: np.ndarray) -> np.ndarray:
        return self.trees_.predict(X)[:, 0]


@dataclass(kw_only=True, eq=False, repr=False)
class RFRegressor(_TreeRegressor):
    """Random forest that tries a third of the features at each node, as R's randomForest does.

    Parameters
    ----------
    ntree : int, default 500
    nodesize : int, default 5
        Below the root, a node of at most this many bootstrap draws is not split.
    random_state : int, numpy.random.Generator or None
    """

    parameters: ClassVar = _like(RF, ntree=(200,), nodesize=(2, 5, 15, 40))

    ntree: int = 500
    nodesize: int = 5
    random_state: Any = None

    def _fit(self, X: np.ndarray, y: np.ndarray, settings: Point) -> None:
        seed = random_source(self.random_state).seed()
        self.trees_ = regression_forest(
            X, y[:, None], n_trees=settings["ntree"], node_size=settings["nodesize"], seed=seed
        )


@dataclass(kw_only=True, eq=False, repr=False)
class GBMRegressor(_TreeRegressor):
    """Boosted trees for squared error, by scikit-learn's ``GradientBoostingRegressor``.

    Parameters
    ----------
    eta, max_depth, subsample, nrounds, random_state
        As in `GBM`; by default 0.1, 3, 1 and 100.
    """

    parameters: ClassVar = _like(
        GBM, eta=(0.1,), max_depth=(1, 3), subsample=(0.7,), nrounds=(10, 25, 50, 100)
    )

    eta: float = 0.1
    max_depth: int = 3
    subsample: float = 1.0
    nrounds: int = 100
    random_state: Any = None

    def _boost(self, X: np.ndarray, y: np.ndarray, settings: Point) -> Any:
        from sklearn.ensemble import GradientBoostingRegressor

        return GradientBoostingRegressor(
            learning_rate=settings["eta"],
            n_estimators=settings["nrounds"],
            subsample=settings["subsample"],
            max_depth=settings["max_depth"],
            init="zero",
            random_state=random_source(self.random_state).seed(),
        ).fit(X, y)

    def _fit(self, X: np.ndarray, y: np.ndarray, settings: Point) -> None:
        trees = [each.tree_ for each in self._boost(X, y, settings).estimators_[:, 0]]
        *splits, value = (
            np.concatenate([getattr(tree, name) for tree in trees])
            for name in ("feature", "threshold", "children_left", "children_right", "value")
        )
        sizes = [tree.node_count for tree in trees]
        self.trees_ = joined_trees(
            sizes, [0] * len(trees), 1, *splits, value * settings["eta"], np.zeros(len(value))
        )

    def _predict(self, X: np.ndarray) -> np.ndarray:
        # scikit-learn cuts features in single precision.
        return super()._predict(X.astype(np.float32).astype(np.float64))

    def _predict_points(
        self, X: np.ndarray, y: np.ndarray, new: np.ndarray, points: list[Point]
    ) -> np.ndarray:
        most = max(point["nrounds"] for point in points)
        longest = [tuple((point | {"nrounds": most}).items()) for point in points]
        stages = {each: list(self._boost(X, y, dict(each)).staged_predict(new)) for each in set(longest)}
        return np.array([stages[each][p["nrounds"] - 1] for each, p in zip(longest, points, strict=True)])
