"""Models fitted in R, in the form that `permutation_importance` takes."""

import re
from typing import Any

import numpy as np
import pandas as pd

from pyimp._input.labels import check_unique
from pyimp._input.options import as_list
from pyimp._input.tables import as_pandas, column_labels, select_columns
from r_bridge._session import call, fetch, r_object, require


class RModel:
    """A model that stays in R, and predicts for Python's data. `wrap_model` makes one.

    Attributes
    ----------
    model : rpy2 object
    arguments : dict
        Passed on to R's ``predict``.
    column_labels_ : list of str or None
        The columns that the model needs, if it knows their names.
    """

    def __init__(self, model: Any, arguments: dict[str, Any], columns: list[str] | None) -> None:
        self.model, self.arguments, self.column_labels_ = model, arguments, columns

    def predict(self, X: Any) -> np.ndarray:
        """Return R's prediction for each row, on the scale of the response; NaN where it gives none."""
        predicted = self._ask(X, classify=False)
        return predicted[:, 0] if predicted.shape[1] == 1 else predicted

    def _ask(self, X: Any, *, classify: bool, labels: bool = False) -> np.ndarray:
        columns = self.column_labels_
        if column_labels(X):
            frame = as_pandas(X).rename(columns=str)
            frame = select_columns(frame, columns, "X") if columns else frame
        elif columns and np.shape(X)[1:] != (len(columns),):
            raise ValueError(f"X has the shape {np.shape(X)}, but the model needs the columns {columns}.")
        else:
            frame = pd.DataFrame(X, columns=columns).rename(columns=str)
        return fetch("predict_model", self.model, frame, self.arguments, classify, labels)

    def __getstate__(self) -> dict[str, Any]:
        # A worker process has an R of its own, which has still to be started.
        return vars(self) | {"model": fetch("pack", self.model)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, model=_loaded(call("unpack", state["model"])))


class RClassifier(RModel):
    """An R model that predicts classes.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of R's levels.
    """

    classes_: np.ndarray
    _levels: list[str]

    def predict(self, X: Any) -> np.ndarray:
        """Return the label of each row; None where R gives none."""
        return self._labels(
            pd.Index(self._levels).get_indexer(self._ask(X, classify=True, labels=True)[:, 0])
        )

    def _labels(self, codes: np.ndarray) -> np.ndarray:
        return self.classes_[codes] if (codes >= 0).all() else np.array([*self.classes_, None])[codes]


class _WithProbabilities(RClassifier):
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return probabilities of shape (n_samples, n_classes), in the order of `classes_`."""
        values = self._ask(X, classify=True)
        return np.hstack([1 - values, values]) if values.shape[1] == 1 else values

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class, the first on a tie, which R would break at random."""
        probabilities = self.predict_proba(X)
        return self._labels(np.where(np.isnan(probabilities[:, 0]), -1, probabilities.argmax(axis=1)))


def _loaded(model: Any) -> Any:
    require(*fetch("model_packages", model))
    return model


def _as_labels(levels: list[str]) -> list[Any]:
    """Read R's levels, which are always text, as the numbers or flags that they spell."""
    if set(levels) <= {"FALSE", "TRUE"}:
        return [level == "TRUE" for level in levels]
    return list(map(int, levels)) if all(re.fullmatch(r"0|-?[1-9]\d*", each) for each in levels) else levels


def wrap_model(model: Any, /, *, classes: Any = None, **arguments: Any) -> RModel:
    """Wrap any R model that has a ``predict`` method, for `pyimp.permutation_importance`.

    Classifiers from glm, glmnet, e1071's svm, randomForest and nnet get `classes_` and, if R has them,
    probabilities. For any other model, `permutation_importance` reads from what ``predict`` returns whether
    it holds numbers, labels or probabilities. A frame's columns are matched by name, and its text and
    categorical columns become factors with the model's own levels.

    Parameters
    ----------
    model : rpy2 object, or the path of an .rds file
    classes : list, optional
        The label in `y` of each of R's levels, in their order. By default levels such as "1" and "TRUE"
        stand for 1 and True, and others for themselves.
    **arguments
        For R's ``predict``, such as ``s="lambda.min"`` or ``type="prob"``.

    Returns
    -------
    RModel or RClassifier

    Examples
    --------
    >>> fit = evaluate("lm(mpg ~ ., cars)", cars=cars)  # doctest: +SKIP
    >>> pyimp.permutation_importance(wrap_model(fit), cars, cars["mpg"])  # doctest: +SKIP
    """
    model = _loaded(r_object(model))
    facts = fetch("describe_model", model, arguments)
    columns = None if facts["columns"] is None else list(facts["columns"])
    if facts["classes"] is None:
        if classes is not None:
            raise ValueError("R's model lists no classes. Give classes= to permutation_importance instead.")
        return RModel(model, arguments, columns)
    if "type" in arguments:
        raise ValueError("This classifier's type of prediction is chosen for you. Leave type= out.")
    levels = list(facts["classes"])
    labels = _as_labels(levels) if classes is None else as_list(classes)
    check_unique(labels, "classes")
    if len(labels) != len(levels):
        raise ValueError(f"classes has {len(labels)} labels, but R's model has the levels {levels}.")
    wrapped = (_WithProbabilities if facts["has_probabilities"] else RClassifier)(model, arguments, columns)
    wrapped.classes_, wrapped._levels = pd.Series(labels).to_numpy(), levels
    return wrapped
