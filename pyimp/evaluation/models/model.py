"""A fitted model as the engine sees it: what it can predict, and what it remembers of its training."""

import dataclasses
import functools
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline

from pyimp.evaluation.models.data import ALL, Table
from pyimp.evaluation.models.evaluators import Insider, Output, Outputs, first_largest

Task = Literal["numbers", "classes", "labels", "survival"]
_TURN = threading.RLock()


@dataclass(frozen=True, eq=False)
class Training:
    """The rows that a model was fitted on. `X` is None if only the responses are known."""

    X: Any
    y: Any
    weights: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted model. An object may describe itself by returning one from ``as_pyimp_model()``.

    Attributes
    ----------
    source : object
        What the user passed.
    methods : dict
        For each output that the model serves, the function that gives it. Until the role of a plain
        function has been read from what it returns, it is listed as giving a "value".
    is_regressor : bool
        Whether the model is known to predict numbers.
    classes, prior : ndarray of shape (n_classes,) or None
    label_sets : list of ndarray or None
        The classes of each response, for a classifier of several.
    columns : list or None
        The labels of the columns that it needs, in its order.
    fixed : tuple
        Those of them that are no features, such as an offset.
    response : tuple of str
        The columns that the response comes from, if the model knows them.
    transforms_response : bool
        Whether it predicts a function of those, as with the formula ``log(y) ~ x``.
    plain : function or None
        For a model that knows its objective but not its labels: its prediction, to be read as a plain
        function's if the user asks for a loss of another kind.
    doubt : str or None
        Why no default loss suits it.
    insider : function or None
        Given a table, the outputs wanted and the number of rows to predict, it returns an evaluator that
        knows the model's insides, or None.
    absent : float
        What it reads in a cell that a sparse matrix does not store.
    ignores : function or None
        It marks the columns without which the learner would have fitted the same model.
    recognises : function or None
        Given a table, it says whether the model shows that it was fitted on some of those rows.
    peers : list
        The same learner as fitted for each fold, if it was.
    thread_safe : bool
        Whether predicting is known to leave the model as it is.
    """

    source: Any
    methods: dict[Output, Callable[[Any], Any]]
    is_regressor: bool = False
    classes: np.ndarray | None = None
    prior: np.ndarray | None = None
    label_sets: list[np.ndarray] | None = None
    columns: list[Any] | None = None
    fixed: tuple[Any, ...] = ()
    response: tuple[str, ...] = ()
    transforms_response: bool = False
    training: Training | None = None
    plain: Callable[[Any], Any] | None = None
    doubt: str | None = None
    insider: Callable[[Table, Collection[Output], int], Insider | None] | None = None
    absent: float = 0.0
    ignores: Callable[[], np.ndarray] | None = None
    recognises: Callable[[Table], bool] | None = None
    peers: Sequence[Any] = ()
    thread_safe: bool = False

    @property
    def task(self) -> Task:
        """What is predicted: "labels" stands for several classes at once, one of each set."""
        if self.classes is not None:
            return "classes"
        return "labels" if self.label_sets else "survival" if "risk" in self.methods else "numbers"

    @property
    def outputs(self) -> set[Output]:
        """What the model serves. Labels can be read from probabilities or scores."""
        return set(self.methods) | ({"label"} if self.task in ("classes", "labels") else set())

    def but(self, **changes: Any) -> Self:
        """Return a copy with other values in some fields."""
        return dataclasses.replace(self, **changes)

    def guarded(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return a function that uses the model, such that threads take turns unless they need not."""
        return function if self.thread_safe else functools.partial(_in_turn, function)

    def predict(self, data: Any, wanted: Collection[Output]) -> Outputs:
        """Return the `wanted` outputs, calling each method once."""
        is_derived = "label" in wanted and "label" not in self.methods
        basis = next(iter(self.methods))
        needed = [name for name in self.methods if name in wanted or (is_derived and name == basis)]
        # A model may overwrite its input, so all but the last method get a copy.
        copies = [_copy(data) for _ in needed[1:]]
        outputs = {
            name: self._checked(name, self.guarded(self.methods[name])(each), data.shape[0])
            for name, each in zip(needed, [*copies, data], strict=False)
        }
        if is_derived and self.label_sets:
            outputs["label"] = 1 * (outputs[basis] > (0.5 if basis == "probability" else 0))
        elif is_derived:
            outputs["label"] = np.where(np.isnan(outputs[basis][:, 0]), -1, first_largest(outputs[basis]))
        return {name: outputs[name] for name in wanted}

    def _checked(self, name: Output, returned: Any, n_rows: int) -> np.ndarray:
        if self.label_sets and name == "probability" and isinstance(returned, list):
            returned = np.column_stack([each[:, -1] for each in returned])
        array = returned.toarray() if hasattr(returned, "toarray") else np.asarray(returned)
        if array.ndim not in (1, 2) or len(array) != n_rows:
            raise ValueError(
                f"The model returned the shape {array.shape} for {n_rows} rows. It must give one prediction, "
                "or one row of them, for each row."
            )
        array = array.reshape(n_rows, -1)
        if name == "label":
            sets = self.label_sets or [np.asarray(self.classes)]
            codes = response_codes(array, sets, "The model predicts")
            return codes if self.label_sets else codes[:, 0]
        array = array.astype(np.float64, copy=False)
        if name == "probability" and (array.min() < -1e-6 or array.max() > 1 + 1e-6):
            raise ValueError(
                f"The model's probabilities range from {array.min():.3g} to {array.max():.3g}. If they are "
                "scores, pass a function that returns them."
            )
        return array if self.classes is None else _by_class(name, array, self.classes)


def tuned(source: Any) -> Any:
    """Return the model that a finished search predicts with, and any other model as it is."""
    return source.best_estimator_ if type(source) in (GridSearchCV, RandomizedSearchCV) else source


def last_step(source: Any) -> Any:
    """Return the estimator at the end of any pipelines and searches."""
    source = tuned(source)
    return last_step(source[-1]) if isinstance(source, Pipeline) else source


def transformed(source: Any, data: Any) -> Any:
    """Return `data` as the `last_step` receives it."""
    source = tuned(source)
    if not isinstance(source, Pipeline):
        return data
    return transformed(source[-1], source[:-1].transform(data) if len(source) > 1 else data)


def final_input(source: Any, table: Table) -> Any:
    """Return the `transformed` table; None if a step refuses it, as it may for its gaps."""
    try:
        return transformed(source, table.stack(ALL, 1, []))
    except Exception:  # Libraries differ in what they raise. Other faults show when the model predicts.
        return None


def refuse_strata(fit: Any, has_strata: bool) -> None:
    """Refuse a survival model with a baseline hazard for each stratum."""
    if has_strata:
        raise ValueError(
            f"This {type(fit).__name__} has strata, whose risks cannot be compared with each other. Pass a "
            "function of X that returns the risks, and the rows of one stratum."
        )


def _in_turn(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    with _TURN:
        return function(*arguments, **keywords)


def _copy(data: Any) -> Any:
    """Copy a table, unless it is one of pyarrow's, which cannot change."""
    return data.clone() if hasattr(data, "clone") else data.copy() if hasattr(data, "copy") else data


def _by_class(name: Output, array: np.ndarray, classes: np.ndarray) -> np.ndarray:
    if array.shape[1] == 1 and len(classes) == 2:
        return np.hstack([1 - array if name == "probability" else -array, array])
    if array.shape[1] != len(classes):
        raise ValueError(
            f"The model returned {array.shape[1]} column(s) for the {len(classes)} classes "
            f"{classes.tolist()!r:.200}. For a function, list its columns' classes in classes=."
        )
    return array


def response_codes(labels: np.ndarray, label_sets: list[np.ndarray], subject: str) -> np.ndarray:
    """Return the class codes of each column of `labels`, among that column's own classes."""
    if labels.shape[1] != len(label_sets):
        raise ValueError(f"{subject} {labels.shape[1]} label(s) for each row; {len(label_sets)} expected.")
    pairs = zip(labels.T, label_sets, strict=True)
    return np.column_stack([class_codes(column, classes, subject) for column, classes in pairs])


def class_codes(labels: np.ndarray, classes: np.ndarray, subject: str) -> np.ndarray:
    """Return each label's position among the classes, -1 for a missing one."""
    codes, distinct = pd.factorize(labels)
    position = {label: code for code, label in enumerate(classes.tolist())}
    if unknown := [label for label in distinct.tolist() if label not in position]:
        raise ValueError(
            f"{subject} the unknown label(s) {unknown[:5]}; the classes are {classes.tolist()!r:.200}. "
            "Use the labels that the model was fitted on or, for a function, a booster or an outlier "
            "detector, list all its classes in classes=."
        )
    return np.array([position[label] for label in distinct.tolist()] + [-1])[codes]
