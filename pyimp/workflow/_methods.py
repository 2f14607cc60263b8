"""The classifiers of a run: the built-in ones by name, and any scikit-learn classifier with its grid."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from pyimp import classifiers
from pyimp._input.classes import weights_by_class
from pyimp._input.labels import check_unique
from pyimp._input.options import as_list, check_choice
from pyimp._runtime.estimators import parameters_named, seeded
from pyimp.classifiers import GridClassifier, Tuning, cross_validate
from pyimp.stepwise import SCEClassifier

if TYPE_CHECKING:
    from pyimp.workflow._options import CPFARules

DEFAULT_METHODS = ("PLR", "SVM", "RF", "NN", "RDA", "GBM")
# Where R's name for a grid, with dots as underscores, is not the estimator's.
_R_NAMES = {("PLR", "lambda_"): "lambda", ("RDA", "alpha"): "rda_alpha"}
_GRID_KEYS = {
    _R_NAMES.get((method, name), name): (method, name)
    for method in DEFAULT_METHODS
    for name in getattr(classifiers, method).parameters
}


@dataclass(frozen=True, eq=False)
class Classifier:
    """A method tuned and refitted on one set of training features. It works on class codes.

    Attributes
    ----------
    estimator : fitted scikit-learn classifier
    order : int ndarray of shape (n_classes,)
        The code of the class that the estimator knows as 0, 1, and so on.
    grid : DataFrame
        Each point tried, with its ``cv_error``.
    best : int
        The row of `grid` that won.
    """

    estimator: Any
    order: np.ndarray
    grid: pd.DataFrame
    best: int

    @property
    def error_rate(self) -> float:
        """The cross-validated error of the winning point."""
        return float(self.grid["cv_error"].iloc[self.best])

    @property
    def scorer(self) -> Any:
        """The estimator, or a stand-in that gives probabilities of 0 and 1 if it has none."""
        return self.estimator if hasattr(self.estimator, "predict_proba") else _Certain(self.estimator)

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        """Return the probability of each class code."""
        return self.scorer.predict_proba(features)[:, self.order.argsort()]

    def predict(self, features: np.ndarray) -> np.ndarray:
        """Return the most probable class code."""
        return self.order[self.scorer.predict_proba(features).argmax(axis=1)]


@dataclass(frozen=True)
class _Certain:
    estimator: Any

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        return np.eye(len(self.estimator.classes_))[self.estimator.predict(features)]


@dataclass(frozen=True, eq=False)
class Method:
    """An unfitted classifier, its checked grid, and whether the run's class weights are set on it."""

    name: str
    estimator: Any
    grid: Any
    weighted: bool
    rarest_first: bool = False

    def fit(
        self, X: np.ndarray, y: np.ndarray, folds: np.ndarray, class_weights: np.ndarray, seed: int
    ) -> Classifier:
        """Choose the grid point of least cross-validated error, and refit it on all the rows."""
        _, first_rows, counts = np.unique(y, return_index=True, return_counts=True)
        order = np.lexsort((first_rows, counts)) if self.rarest_first else np.arange(len(counts))
        model, y = seeded(self.estimator, seed), order.argsort()[y]
        if self.weighted:
            keys = parameters_named(model, "class_weight")
            model.set_params(**{key: dict(enumerate(class_weights[order].tolist())) for key in keys})
        if isinstance(model, GridClassifier):
            tuning = model.tune(X, y, folds, self.grid)
        else:
            tuning = _tune_point_by_point(model, X, y, folds, self.grid)
        model = _with(model, tuning.points[tuning.best]).fit(X, y)
        table = pd.DataFrame(tuning.points, index=range(len(tuning.points))).assign(cv_error=tuning.errors)
        names = {
            name: r_name for (method, name), r_name in _R_NAMES.items() if method == type(model).__name__
        }
        return Classifier(model, order, table.rename(columns=names), tuning.best)


def _with(model: Any, point: Mapping[str, Any]) -> Any:
    # A grid may hold estimators, such as the steps of a pipeline, and those are the caller's.
    return clone(model).set_params(**clone(dict(point), safe=False))


def _tune_point_by_point(
    model: Any, X: np.ndarray, y: np.ndarray, folds: np.ndarray, points: list[dict[str, Any]]
) -> Tuning:
    def predict(fold: int, held_out: np.ndarray) -> np.ndarray:
        fits = (_with(model, point).fit(X[~held_out], y[~held_out]) for point in points)
        return np.array([fit.predict(X[held_out]) for fit in fits])

    return Tuning(points, cross_validate(predict, y, folds, len(points)))


def check_methods(
    method: Any, parameters: Any, classes: np.ndarray, rules: "CPFARules", *, weights_given: bool
) -> list[Method]:
    """Resolve the `method` and `parameters` arguments; `weights_given` says whether `class_weight` was."""
    grids = _split_parameters({} if parameters is None else parameters)
    if isinstance(method, Mapping):
        entries = [(str(name), entry) for name, entry in method.items()]
    else:
        entries = [("", entry) for entry in ([method] if _is_pair(method) else as_list(method))]
    methods = [
        _built_in(name, entry, grids, rules, weights_given)
        if isinstance(entry, str)
        else _users(name, entry, classes, weights_given)
        for name, entry in entries
    ]
    if not methods:
        raise ValueError(f"method is empty. Name at least one of {', '.join(DEFAULT_METHODS)}.")
    check_unique([each.name for each in methods], "The names in method (give a dict to choose them)")
    return methods


def _is_pair(entry: Any) -> bool:
    return isinstance(entry, tuple) and len(entry) == 2 and isinstance(entry[1], Mapping | list)


def grid_key(key: Any) -> str:
    """Return a key of `parameters` in one spelling: "rda.alpha" as "rda_alpha", "lambda_" as "lambda"."""
    return str(key).replace(".", "_").rstrip("_")


def _split_parameters(parameters: Any) -> dict[str, dict[str, Any]]:
    if not isinstance(parameters, Mapping):
        raise ValueError(f'parameters must be a mapping such as {{"alpha": [0, 1]}}; got {parameters!r}.')
    keys = [grid_key(key) for key in parameters]
    check_unique(keys, "The keys of parameters")
    grids: dict[str, dict[str, Any]] = {method: {} for method in DEFAULT_METHODS}
    for key, values in zip(keys, parameters.values(), strict=True):
        method, name = _GRID_KEYS[check_choice(key, "A key of parameters", _GRID_KEYS)]
        grids[method][name] = values
    return {method: dict(getattr(classifiers, method).check_grid(grid)) for method, grid in grids.items()}


def _built_in(
    name: str, code: str, grids: dict[str, dict[str, Any]], rules: "CPFARules", weights_given: bool
) -> Method:
    code = check_choice(code.upper(), "method", [*DEFAULT_METHODS, "SCE"])
    if code == "SCE":
        return Method(name or code, SCEClassifier(random_state=None, progress=False), [{}], weighted=True)
    estimator = (
        classifiers.SVM(weighted_sigmoid=rules.weighted_sigmoid)
        if code == "SVM"
        else getattr(classifiers, code)()
    )
    weighted = estimator.follows_prior or weights_given
    return Method(name or code, estimator, grids[code], weighted, rules.rarest_first)


def _users(name: str, entry: Any, classes: np.ndarray, weights_given: bool) -> Method:
    estimator, grid = entry if _is_pair(entry) else (entry, {})
    if isinstance(estimator, type) or not all(
        hasattr(estimator, each) for each in ("fit", "predict", "get_params")
    ):
        raise ValueError(
            "method takes names such as 'PLR', scikit-learn classifiers, or (classifier, grid) pairs; "
            f"got {entry!r}."
        )
    name, own = name or type(estimator).__name__, parameters_named(estimator, "class_weight")
    if weights_given and not own:
        raise ValueError(
            f"class_weight was given, but {name} has no such parameter. Run it without, on its own."
        )

    def coded(point: Mapping[str, Any]) -> dict[str, Any]:
        """Key any class weights by code, since the classifier never sees the labels."""
        return {
            key: dict(enumerate(weights_by_class(value, classes).tolist()))
            if key in own and isinstance(value, Mapping | pd.Series)
            else value
            for key, value in point.items()
        }

    estimator = clone(estimator).set_params(**coded(own))
    if isinstance(estimator, GridClassifier):
        fixed = {key: getattr(estimator, key) for key in estimator.parameters}
        return Method(name, estimator, estimator.check_grid(fixed | dict(grid)), weights_given)
    points = [coded(point) for point in ParameterGrid(grid)]
    for point in points:
        _with(estimator, point)  # Refuses an unknown key before anything is fitted.
    return Method(name, estimator, points, weights_given)
