"""Models fitted in R, in the form that `permutation_importance` takes."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pyimp._input.options import as_list
from pyimp._input.tables import as_pandas, check_unique, column_labels, select_columns
from pyimp.evaluation import Model
from r_bridge._session import call, fetch, r_object, require
from r_bridge.adapter import described_model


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

    def __init__(self, model: Any, arguments: dict[str, Any], classes: list[Any] | None) -> None:
        require(*fetch("packages_of", model))
        self.model, self.arguments, self._given = model, arguments, classes
        self._description = call("describe_model", model, arguments, classes)
        self._facts = {name: each.tolist() for name, each in fetch("facts_of", self._description).items()}
        self.column_labels_ = self._facts.get("columns")

    def as_pyimp_model(self) -> Model:
        """Return what the model says about itself, for `pyimp.permutation_importance`."""
        levels = self._facts.get("classes")
        return described_model(self, self._facts, self._ask, self._given or (levels and _as_labels(levels)))

    def predict(self, X: Any) -> np.ndarray:
        """Return R's prediction for each row, NaN where it gives none.

        It is on the scale of the response or, for a survival model, a risk: larger means an earlier event.
        """
        predicted = np.asarray(self._ask(self._facts["outputs"][0], X))
        return predicted[:, 0] if predicted.shape[1] == 1 else predicted

    def _ask(self, output: str, X: Any) -> Any:
        values, names = fetch("predict_named", self.model, self._description, self._table(X), output)
        # The columns of a model that does not list its classes may be named after them.
        is_named = "role" not in self._facts and names is not None and len(names) > 1
        return pd.DataFrame(values, columns=_as_labels(list(names))) if is_named else values

    def _table(self, X: Any) -> Any:
        columns = self.column_labels_
        if column_labels(X):
            frame = as_pandas(X).rename(columns=str)
            frame = select_columns(frame, columns, "X") if columns else frame
        elif columns and np.shape(X)[1:] != (len(columns),):
            raise ValueError(f"X has the shape {np.shape(X)}, but the model needs the columns {columns}.")
        elif sparse.issparse(X):
            return X
        else:
            frame = pd.DataFrame(X, columns=columns).rename(columns=str)
        for name, dtype in frame.dtypes.items():
            if dtype.kind in "mM" and getattr(dtype, "tz", None) is None:
                frame = frame.assign(**{name: self._in_its_unit(frame[name])})
        return frame

    def _in_its_unit(self, times: pd.Series) -> pd.Series:
        """Leave it to the training column's type whether times count days or seconds, and in which zone."""
        if times.name not in self._facts.get("times", []):
            raise ValueError(
                f"X column {times.name!r} is of type {times.dtype}, and the model does not record whether it "
                "counted days or seconds. Pass .dt.date for R's Date, .dt.tz_localize(zone) for POSIXct, or "
                "numbers in the unit of a difftime."
            )
        return times.dt.strftime("%Y-%m-%d %H:%M:%S.%f") if times.dtype.kind == "M" else times

    def __getstate__(self) -> tuple[Any, ...]:
        # A worker process has an R of its own, which has still to be started.
        return fetch("pack", self.model), self.arguments, self._given

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        RModel.__init__(self, call("unpack", state[0]), *state[1:])


class RClassifier(RModel):
    """An R model that predicts classes."""

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of R's levels."""
        return np.asarray(self.as_pyimp_model().classes)

    def predict(self, X: Any) -> np.ndarray:
        """Return the model's own label for each row, the first class on a tie; None where R gives none."""
        codes = self.as_pyimp_model().predict(self._table(X) if isinstance(X, list) else X, ["label"])[
            "label"
        ]
        return self.classes_[codes] if (codes >= 0).all() else np.array([*self.classes_, None])[codes]


class _WithProbabilities(RClassifier):
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return probabilities of shape (n_samples, n_classes), in the order of `classes_`."""
        return self._ask("probability", X)


def _as_labels(levels: list[str]) -> list[Any]:
    """Read R's levels, which are always text, as the numbers or flags that they spell."""
    if set(levels) <= {"FALSE", "TRUE"}:
        return [level == "TRUE" for level in levels]
    return list(map(int, levels)) if all(re.fullmatch(r"0|-?[1-9]\d*", each) for each in levels) else levels


def wrap_model(model: Any, /, *, classes: Any = None, **arguments: Any) -> RModel:
    """Wrap any R model that has a ``predict`` method, for `pyimp.permutation_importance`.

    The model is asked for its columns, response, link, offsets, classes and own rule for labels, exactly as
    the R package pyimpr asks it. For a class that neither knows, `permutation_importance` reads from what
    ``predict`` returns whether it holds numbers, labels or probabilities. A frame's columns are matched by
    name, and take the model's own factor levels and kinds of date.

    Parameters
    ----------
    model : rpy2 object, or the path of an .rds file
    classes : list, optional
        The label in `y` of each of R's levels, in their order. By default levels such as "1" and "TRUE"
        stand for 1 and True, and others for themselves. A model that does not record its classes needs them.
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
    labels = None if classes is None else as_list(classes)
    check_unique(labels or [], "classes")
    wrapped = RModel(r_object(model), arguments, labels)
    if "classes" in wrapped._facts:
        wrapped.__class__ = _WithProbabilities if "probability" in wrapped._facts["outputs"] else RClassifier
    return wrapped
