"""What the methods share: the estimator contract, and tuning over a grid."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from pyimp._input.classes import class_weights
from pyimp._input.options import as_list, check_choice
from pyimp._input.responses import ScoresByLabel, fit_labels
from pyimp._input.tables import fit_features, new_features
from pyimp._runtime.memory import chunks

Grid = Mapping[str, Sequence[Any]]

# Equal errors can differ by the rounding of their means over folds.
TIE = 1e-12
BLOCK_CELLS = 2**16


@dataclass(frozen=True)
class Parameter:
    """A tuning parameter: its check, and the values tried by default."""

    check: Callable[[Any, str], Any]
    default_grid: tuple[Any, ...]
    ascending: bool = True  # Whether a given grid is sorted, which decides who wins a tie.
    settled: Any = None  # A value that serves as well as any, and is taken untried when a grid is narrowed.


@dataclass(frozen=True, eq=False)
class CodedRows:
    """Checked training rows, in which every class occurs.

    Attributes
    ----------
    X : float64 ndarray of shape (n_rows, n_features)
    y : int64 ndarray of shape (n_rows,)
        Class codes from 0.
    class_weights : float64 ndarray of shape (n_classes,)
    by_fold : float64 ndarray of shape (n_folds, n_rows, n_features), or None
        The features as made without each fold's labels, where making them takes labels.
    """

    X: np.ndarray
    y: np.ndarray
    class_weights: np.ndarray
    by_fold: np.ndarray | None = None

    @property
    def n_classes(self) -> int:
        return len(self.class_weights)

    @property
    def weights(self) -> np.ndarray:
        """Each row's weight."""
        return self.class_weights[self.y]

    @property
    def indicators(self) -> np.ndarray:
        """Whether each row is in each class, of shape (n_classes, n_rows)."""
        return self.y == np.arange(self.n_classes)[:, None]

    def centred(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the features' means, and the features less them, in which a constant is exactly 0."""
        shifted = self.X - self.X[0]
        shift = shifted.sum(axis=0) / len(shifted)
        return self.X[0] + shift, shifted - shift

    def in_fold(self, fold: int) -> "CodedRows":
        """Return all the rows, with the features that serve while one fold is held out."""
        return self if self.by_fold is None else CodedRows(self.by_fold[fold], self.y, self.class_weights)

    def without(self, held_out: np.ndarray) -> tuple[np.ndarray, "CodedRows"]:
        """Return the classes that occur outside a mask of rows, and those rows with the classes recoded."""
        rest = self.y[~held_out]
        present = np.flatnonzero(np.bincount(rest))
        return present, CodedRows(self.X[~held_out], present.searchsorted(rest), self.class_weights[present])


@dataclass(frozen=True, eq=False)
class Tuning:
    """The cross-validated error of each point of a grid."""

    points: list[dict[str, Any]]
    errors: np.ndarray

    @property
    def best(self) -> int:
        """The first point with the least error."""
        return int(np.argmax(self.errors <= self.errors.min() * (1 + TIE)))


def grid_points(grid: Grid) -> list[dict[str, Any]]:
    """List all combinations, the first parameter varying fastest."""
    return [
        dict(zip(grid, values[::-1], strict=True)) for values in itertools.product(*list(grid.values())[::-1])
    ]


def cross_validate(
    predict: Callable[[int, np.ndarray], np.ndarray],
    y: np.ndarray,
    folds: np.ndarray,
    n_points: int,
    weights: np.ndarray | None,
) -> np.ndarray:
    """Return each grid point's error rate. Rows count by their `weights` or else, as in R, each fold alike.

    ``predict(fold, held_out)`` gives the codes predicted for the held-out rows, one row for each point.
    """
    errors, weights = (
        np.zeros(n_points),
        1 / np.bincount(folds + 1)[folds + 1] if weights is None else weights,
    )
    for fold in range(folds.max() + 1):
        held_out = folds == fold
        rest = y[~held_out]
        errors += ((predict(fold, held_out) if np.ptp(rest) else rest[0]) != y[held_out]) @ weights[held_out]
    return errors / weights[folds >= 0].sum()


def cross_validate_numbers(
    predict: Callable[[int, np.ndarray], np.ndarray], y: np.ndarray, folds: np.ndarray, n_points: int
) -> np.ndarray:
    """Return each grid point's root mean squared error over all held-out rows, as `cross_validate` would."""
    errors = np.zeros((n_points, len(y)))
    for fold in range(folds.max() + 1):
        held_out = folds == fold
        rest = y[~held_out]
        errors[:, held_out] = (predict(fold, held_out) if np.ptp(rest) else rest[0]) - y[held_out]
    return np.hypot.reduce(errors, axis=1) / np.sqrt(np.sum(folds >= 0))


def deal_folds(y: np.ndarray, n_folds: int) -> np.ndarray:
    """Return stratified fold codes, by dealing the rows of one class after another in turn."""
    return np.argsort(np.argsort(y, kind="stable")) % n_folds


def row_blocks(n_rows: int, width: int) -> list[slice]:
    """Cut rows into blocks whose work arrays, of `width` numbers a row, stay in the processor's cache."""
    return chunks(n_rows, max(BLOCK_CELLS // width, 32))


def with_ones(X: np.ndarray) -> np.ndarray:
    """Return `X` transposed, below a row of ones for the intercept."""
    design = np.ones((X.shape[1] + 1, len(X)))
    design[1:] = X.T
    return design


def softmax(scores: np.ndarray) -> np.ndarray:
    """Turn scores of shape (n_classes, n_rows) into probabilities of shape (n_rows, n_classes)."""
    # NumPy reduces over a short first axis many times faster than over a short last one.
    odds = np.exp(scores - scores.max(axis=0))
    return (odds / odds.sum(axis=0)).T


class GridModel(BaseEstimator, ABC):
    """An estimator with a default grid, which it can score on a fold at once."""

    parameters: ClassVar[dict[str, Parameter]]
    is_costly: ClassVar[bool] = True  # Whether narrowing its grid first saves time.

    @classmethod
    def check_grid(cls, grid: Mapping[str, Any]) -> Grid:
        """Return the default grid with the values in `grid` checked and put in."""
        checked = {name: list(each.default_grid) for name, each in cls.parameters.items()}
        for name, values in grid.items():
            parameter = cls.parameters[check_choice(name, f"A grid key of {cls.__name__}", cls.parameters)]
            distinct = list(dict.fromkeys(parameter.check(value, name) for value in as_list(values)))
            if not distinct:
                raise ValueError(f"The grid for {name} is empty. Give a value, or leave the key out.")
            checked[name] = sorted(distinct) if parameter.ascending else distinct
        return checked

    @abstractmethod
    def tune(
        self,
        X: np.ndarray,
        y: np.ndarray,
        folds: np.ndarray,
        grid: Grid,
        by_fold: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> Tuning:
        """Cross-validate a grid from `check_grid` on a checked matrix, encoded responses and fold codes.

        `by_fold`, of shape (n_folds, n_rows, n_features), gives each fold its own version of `X`. If the
        model `is_costly`, rows whose fold is -1 are never held out. `weights` says how much each row's
        wrong class counts.
        """

    def _settings(self) -> dict[str, Any]:
        return {name: each.check(getattr(self, name), name) for name, each in self.parameters.items()}

    def __sklearn_is_fitted__(self) -> bool:
        # scikit-learn would take the parameter `lambda_` for a fitted attribute.
        return hasattr(self, "n_features_in_")


@dataclass(kw_only=True, eq=False, repr=False)
class GridClassifier(ScoresByLabel, ClassifierMixin, GridModel):
    """A classifier that can score its whole grid on a fold at once."""

    # R's forest and RDA always give each class the same total weight, whatever its `prior` says.
    follows_prior: ClassVar[bool] = True
    class_weight: Any = "balanced"

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to features of shape (n_samples, n_features) and labels of any type."""
        settings = self._settings()
        matrix = fit_features(self, X)
        codes = fit_labels(self, X, y)
        self._fit(CodedRows(matrix, codes, self._class_weights(self.classes_, codes)), settings)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return probabilities of shape (n_samples, n_classes), in the order of `classes_`."""
        return self._probabilities(new_features(self, X))

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class, the first on a tie."""
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]

    def tune(
        self,
        X: np.ndarray,
        y: np.ndarray,
        folds: np.ndarray,
        grid: Grid,
        by_fold: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> Tuning:
        """Return each grid point's error rate."""
        classes, y = np.unique(y, return_inverse=True)
        return self._tune(CodedRows(X, y, self._class_weights(classes, y), by_fold), folds, grid, weights)

    def _tune(self, train: CodedRows, folds: np.ndarray, grid: Grid, weights: np.ndarray | None) -> Tuning:
        """Score the grid fold by fold. A method whose folds share work overrides this."""

        def predict(fold: int, held_out: np.ndarray) -> np.ndarray:
            own = train.in_fold(fold)
            present, rest = own.without(held_out)
            return present[self._predict_grid(rest, own.X[held_out], grid, fold)]

        points = grid_points(grid)
        return Tuning(points, cross_validate(predict, train.y, folds, len(points), weights))

    def _class_weights(self, classes: np.ndarray, codes: np.ndarray) -> np.ndarray:
        return class_weights(self.class_weight, classes, codes)

    @abstractmethod
    def _fit(self, train: CodedRows, settings: dict[str, Any]) -> None:
        """Set the fitted attributes, given the checked value of each of `parameters`."""

    @abstractmethod
    def _probabilities(self, X: np.ndarray) -> np.ndarray:
        """Return the class probabilities of a checked matrix."""

    def _predict_grid(self, train: CodedRows, X: np.ndarray, grid: Grid, fold: int) -> np.ndarray:
        """Return the class codes predicted for `X`, of shape (n_points, n_rows), in `grid_points` order."""
        raise NotImplementedError("A classifier defines either _predict_grid or _tune.")
