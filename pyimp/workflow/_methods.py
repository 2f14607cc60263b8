"""The methods of a run: the built-in ones by name, and any scikit-learn estimator with its grid."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.model_selection import ParameterGrid

from pyimp import classifiers
from pyimp._input.classes import weights_by_class
from pyimp._input.labels import check_unique
from pyimp._input.options import as_list, check_choice
from pyimp._runtime.estimators import parameters_named, seeded
from pyimp.classifiers import GridModel, Tuning, cross_validate, cross_validate_numbers, narrowed
from pyimp.stepwise import SCE, SCEClassifier
from pyimp.workflow.task import Classes, Task

if TYPE_CHECKING:
    from pyimp.workflow._options import CPFARules

DEFAULT_METHODS = tuple(Classes.methods)
# Where R's name for a grid, with dots as underscores, is not the estimator's.
_R_NAMES = {("PLR", "lambda_"): "lambda", ("RDA", "alpha"): "rda_alpha"}
_GRID_KEYS = {
    _R_NAMES.get((method, name), name): (method, name)
    for method, estimator in Classes.methods.items()
    for name in estimator.parameters
}


@dataclass(frozen=True, eq=False)
class Classifier:
    """A method tuned and refitted on one set of training features. It works on class codes, or on numbers.

    Attributes
    ----------
    estimator : fitted scikit-learn estimator
    order : int ndarray of shape (n_classes,)
        The code of the class that the estimator knows as 0, 1, and so on. Empty for numbers.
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
        """The cross-validated error of the winning point: for numbers, the RMSE."""
        return float(self.grid["cv_error"].iloc[self.best])

    @property
    def has_probabilities(self) -> bool:
        """Whether the estimator has probabilities of its own."""
        return bool(len(self.order)) and hasattr(self.estimator, "predict_proba")

    @property
    def scorer(self) -> Any:
        """The estimator, or a stand-in that gives probabilities of 0 and 1 if it has none."""
        return self.estimator if self.has_probabilities else _Certain(self.estimator)

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        """Return the probability of each class code."""
        return self.scorer.predict_proba(features)[:, self.order.argsort()]

    def predict(self, features: np.ndarray) -> np.ndarray:
        """Return the most probable class code, or the number."""
        if not len(self.order):
            return np.ravel(self.estimator.predict(features)).astype(np.float64)
        return self.order[self.scorer.predict_proba(features).argmax(axis=1)]


@dataclass(frozen=True)
class _Certain:
    estimator: Any

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        return np.eye(len(self.estimator.classes_))[self.estimator.predict(features)]


@dataclass(frozen=True, eq=False)
class Method:
    """An unfitted estimator, its checked grid, and whether the run's class weights are set on it.

    If it `weighs_errors`, those weights also say how much a wrong class counts in tuning.
    If it `narrows`, then with many rows only the promising part of the grid is cross-validated.
    """

    name: str
    estimator: Any
    grid: Any
    weighted: bool
    rarest_first: bool = False
    weighs_errors: bool = True
    narrows: bool = False

    def fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        folds: np.ndarray,
        class_weights: np.ndarray | None,
        seed: int,
        by_fold: np.ndarray | None = None,
    ) -> Classifier:
        """Choose the grid point of least cross-validated error, and refit it on all the rows.

        `class_weights` is None for numbers. `by_fold` gives each fold its own version of `X`.
        """
        model, order, weights = seeded(self.estimator, seed), np.arange(0), None
        if class_weights is not None:
            weights = class_weights[y] if self.weighs_errors else None
            _, first_rows, counts = np.unique(y, return_index=True, return_counts=True)
            order = np.lexsort((first_rows, counts)) if self.rarest_first else np.arange(len(counts))
            keys, y = parameters_named(model, "class_weight") if self.weighted else {}, order.argsort()[y]
            model.set_params(**{key: dict(enumerate(class_weights[order].tolist())) for key in keys})

        def predict(fold: int, held_out: np.ndarray) -> np.ndarray:
            own = X if by_fold is None else by_fold[fold]
            fits = (_with(model, point).fit(own[~held_out], y[~held_out]) for point in self.grid)
            return np.array([np.ravel(fit.predict(own[held_out])) for fit in fits])

        if isinstance(model, GridModel):
            grid = narrowed(model, X, y, folds, self.grid, by_fold, weights) if self.narrows else self.grid
            tuning = model.tune(X, y, folds, grid, by_fold, weights)
        else:
            validate = (
                cross_validate_numbers if class_weights is None else partial(cross_validate, weights=weights)
            )
            tuning = Tuning(self.grid, validate(predict, y, folds, len(self.grid)))
        model = _with(model, tuning.points[tuning.best]).fit(X, y)
        table = pd.DataFrame(tuning.points, index=range(len(tuning.points)))
        table["cv_error"] = tuning.errors
        code = type(model).__name__.removesuffix("Regressor") if isinstance(model, GridModel) else None
        names = {name: r_name for (method, name), r_name in _R_NAMES.items() if method == code}
        return Classifier(model, order, table.rename(columns=names), tuning.best)


def _with(model: Any, point: Mapping[str, Any]) -> Any:
    # A grid may hold estimators, such as the steps of a pipeline, and those are the caller's.
    return clone(model).set_params(**clone(dict(point), safe=False))


def check_methods(
    method: Any, parameters: Any, task: Task, rules: "CPFARules", *, weights_given: bool
) -> list[Method]:
    """Resolve the `method` and `parameters` arguments; `weights_given` says whether `class_weight` was."""
    grids = _split_parameters({} if parameters is None else parameters, task)
    method = list(task.methods) if method is None else method
    if isinstance(method, Mapping):
        entries = [(str(name), entry) for name, entry in method.items()]
    else:
        entries = [("", entry) for entry in ([method] if _is_pair(method) else as_list(method))]
    methods = [
        _built_in(name, entry, task, grids, rules, weights_given)
        if isinstance(entry, str)
        else _users(name, entry, task, weights_given)
        for name, entry in entries
    ]
    if not methods:
        raise ValueError(f"method is empty. Name at least one of {', '.join(task.methods)}.")
    check_unique([each.name for each in methods], "The names in method (give a dict to choose them)")
    return [replace(each, weighs_errors=rules.weigh_errors) for each in methods]


def _is_pair(entry: Any) -> bool:
    return isinstance(entry, tuple) and len(entry) == 2 and isinstance(entry[1], Mapping | list)


def grid_key(key: Any) -> str:
    """Return a key of `parameters` in one spelling: "rda.alpha" as "rda_alpha", "lambda_" as "lambda"."""
    return str(key).replace(".", "_").rstrip("_")


def _split_parameters(parameters: Any, task: Task) -> dict[str, dict[str, Any]]:
    if not isinstance(parameters, Mapping):
        raise ValueError(f'parameters must be a mapping such as {{"alpha": [0, 1]}}; got {parameters!r}.')
    keys = [grid_key(key) for key in parameters]
    check_unique(keys, "The keys of parameters")
    grids: dict[str, dict[str, Any]] = {method: {} for method in task.methods}
    known = [key for key, (method, _) in _GRID_KEYS.items() if method in grids]
    for key, values in zip(keys, parameters.values(), strict=True):
        method, name = _GRID_KEYS[check_choice(key, "A key of parameters", known)]
        grids[method][name] = values
    for method, grid in grids.items():
        task.methods[method].check_grid(grid)
    return grids


def _built_in(
    name: str,
    code: str,
    task: Task,
    grids: dict[str, dict[str, Any]],
    rules: "CPFARules",
    weights_given: bool,
) -> Method:
    is_classes = isinstance(task, Classes)
    what = "method" if is_classes else "method, for a y of numbers,"
    code = check_choice(code.upper(), what, [*task.methods, "SCE"])
    if code == "SCE":
        ensemble = SCEClassifier(random_state=None, progress=False) if is_classes else SCE(progress=False)
        return Method(name or code, ensemble, [{}], weighted=is_classes)
    model = task.methods[code]()
    if isinstance(model, classifiers.SVM):
        model.weighted_sigmoid = rules.weighted_sigmoid
    if isinstance(model, classifiers.NN):
        model.centred_start = rules.centred_start
    return Method(
        name or code,
        model,
        dict(model.check_grid(grids[code])),
        weighted=is_classes and (model.follows_prior or weights_given),
        rarest_first=is_classes and rules.rarest_first,
        narrows=rules.narrow_grids and model.is_costly and not grids[code],
    )


def _users(name: str, entry: Any, task: Task, weights_given: bool) -> Method:
    estimator, grid = entry if _is_pair(entry) else (entry, {})
    if isinstance(estimator, type) or not all(
        hasattr(estimator, each) for each in ("fit", "predict", "get_params")
    ):
        raise ValueError(
            "method takes names such as 'PLR', scikit-learn estimators, or (estimator, grid) pairs; "
            f"got {entry!r}."
        )
    name, own = name or type(estimator).__name__, parameters_named(estimator, "class_weight")
    kind, is_wrong = ("classes", is_regressor) if isinstance(task, Classes) else ("numbers", is_classifier)
    if hasattr(estimator, "__sklearn_tags__") and is_wrong(estimator):
        raise ValueError(f"{name} cannot predict {kind}, which y was read as. Change method, or set family.")
    if weights_given and not own:
        raise ValueError(
            f"class_weight was given, but {name} has no such parameter. Run it without, on its own."
        )

    def coded(point: Mapping[str, Any]) -> dict[str, Any]:
        """Key any class weights by code, since the classifier never sees the labels."""
        return {
            key: dict(enumerate(weights_by_class(value, task.labels).tolist()))
            if isinstance(task, Classes) and key in own and isinstance(value, Mapping | pd.Series)
            else value
            for key, value in point.items()
        }

    estimator = clone(estimator).set_params(**coded(own))
    if isinstance(estimator, GridModel):
        fixed = {key: getattr(estimator, key) for key in estimator.parameters}
        return Method(name, estimator, estimator.check_grid(fixed | dict(grid)), weights_given)
    points = [coded(point) for point in ParameterGrid(grid)]
    for point in points:
        _with(estimator, point)  # Refuses an unknown key before anything is fitted.
    return Method(name, estimator, points, weights_given)
