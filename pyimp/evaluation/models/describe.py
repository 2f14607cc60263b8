"""Estimators, boosters and plain functions as a `Model`."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_regressor
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from pyimp._input.responses import encode_labels, label_vector
from pyimp.evaluation.models._statsmodels import statsmodels_model
from pyimp.evaluation.models.data import ALL, Table, is_whole
from pyimp.evaluation.models.evaluators import Output
from pyimp.evaluation.models.model import Model, Training

_METHODS: dict[Output, str] = {
    "label": "predict",
    "probability": "predict_proba",
    "score": "decision_function",
}
_MOST_INFERRED_CLASSES = 20


def as_model(source: Any) -> Model:
    """Describe whatever the user passed as the model."""
    if isinstance(source, type):
        raise ValueError(f"model is the class {source.__name__}. Pass a fitted instance of it.")
    if hasattr(source, "as_pyimp_model"):
        return source.as_pyimp_model()
    if any(kind.__module__.startswith("statsmodels.") for kind in type(source).__mro__):
        return statsmodels_model(source)
    if isinstance(source, BaseEstimator):
        check_is_fitted(source)
    # The predict method of an XGBoost booster takes only that library's own matrices.
    predict = getattr(source, "inplace_predict", getattr(source, "predict", source))
    if not callable(predict):
        raise ValueError(f"model must be a function or have a predict method; got a {type(source).__name__}.")
    model = Model(source, {"value": predict}, columns=_columns(source))
    if getattr(source, "classes_", None) is not None:
        model = _classifier(model, source)
    elif isinstance(source, BaseEstimator):
        model = dataclasses.replace(model, is_regressor=is_regressor(source))
    if type(source).__module__.startswith("pyimp.") and hasattr(source, "X_train_"):
        X = source.X_train_ if model.columns is None else pd.DataFrame(source.X_train_, columns=model.columns)
        y = source.y_train_ if model.classes is None else model.classes[source.y_train_]
        names = source.response_names_ if getattr(source, "named_responses_", False) else []
        model = dataclasses.replace(model, training=Training(X, y), response=tuple(names))
    return model


def tuned(source: Any) -> Any:
    """Return the model that a finished search predicts with, and any other model as it is."""
    return source.best_estimator_ if type(source) in (GridSearchCV, RandomizedSearchCV) else source


def last_step(source: Any) -> Any:
    """Return the estimator at the end of any pipelines and searches."""
    source = tuned(source)
    return last_step(source[-1]) if isinstance(source, Pipeline) else source


def _columns(source: Any) -> list[Any] | None:
    for name in ("column_labels_", "feature_names_in_", "feature_names", "feature_name"):
        labels = getattr(source, name, None)
        if labels is not None:
            labels = list(labels() if callable(labels) else labels)
            # LightGBM makes up names for the columns of an array.
            return None if labels == [f"Column_{j}" for j in range(len(labels))] else labels
    return None


def _classifier(model: Model, source: Any) -> Model:
    if np.ndim(source.classes_[0]):
        raise ValueError("The classifier has several responses. Pass a function that predicts one of them.")
    classes, final = np.asarray(source.classes_), last_step(source)
    methods = {name: getattr(source, method) for name, method in _METHODS.items() if hasattr(source, method)}
    methods.setdefault("label", source)  # A function that carries its classes.
    if getattr(final, "decision_function_shape", None) == "ovo" and len(classes) > 2:
        del methods["score"]  # Its columns are pairs of classes.
    prior = getattr(final, "class_prior_", getattr(final, "priors_", None))
    if hasattr(final, "class_log_prior_"):
        prior = np.exp(final.class_log_prior_)
    return dataclasses.replace(model, methods=methods, classes=classes, prior=prior)


def with_role(
    model: Model, table: Table, y: np.ndarray, classes: np.ndarray | None, must_classify: bool
) -> Model:
    """Read from what a function returns whether it gives numbers, labels, probabilities or scores.

    `y` holds the known responses, one to a row; `classes` are the user's, if any.
    """
    if y.shape[1] > 1:
        return model
    observed = label_vector(pd.unique(y[:, 0]), "y")
    must_classify |= classes is not None or observed.dtype.kind not in "iuf"
    if not must_classify and not is_whole(observed):
        return model
    observed, returned = encode_labels(observed, "y")[0], model.methods["value"](_complete_rows(table))
    predicted = np.asarray(returned)
    must_classify |= predicted.ndim == 2 and predicted.shape[1] > 1
    if predicted.ndim not in (1, 2) or (not must_classify and len(observed) > _MOST_INFERRED_CLASSES):
        return model
    predicted = predicted.reshape(len(predicted), -1)
    kind = _kind(predicted, observed if classes is None else classes, must_classify)
    if kind == "value":
        return model
    if classes is None and kind == "label":
        classes = encode_labels(
            [*observed.tolist(), *pd.Series(predicted[:, 0]).dropna().unique().tolist()], "y"
        )[0]
    elif classes is None:
        is_labelled = set(observed.tolist()) <= set(getattr(returned, "columns", []))
        classes = np.array(list(returned.columns)) if is_labelled else observed
    return dataclasses.replace(model, methods={kind: model.methods["value"]}, classes=classes)


def _complete_rows(table: Table) -> Any:
    data = table.stack(ALL, 1, [])
    complete = np.flatnonzero(table.gaps(data).sum(axis=1) == 0)
    return table.take(data, complete) if 0 < len(complete) < table.n_rows else data


def _kind(predicted: np.ndarray, classes: np.ndarray, must_classify: bool) -> Output:
    if predicted.dtype.kind != "f" and predicted.shape[1] == 1:
        return "label" if must_classify or np.isin(predicted, classes).all() else "value"
    values = predicted[~np.isnan(predicted).any(axis=1)]
    is_share = values.min(initial=0) >= 0 and values.max(initial=0) <= 1
    if values.shape[1] > 1:
        return "probability" if is_share and np.allclose(values.sum(axis=1), 1, atol=1e-4) else "score"
    is_pair = len(classes) == 2 and (must_classify or classes.tolist() == [0, 1])
    if is_pair and is_share and (classes.tolist() == [0, 1] or not np.isin(values, classes).all()):
        return "probability"
    if np.isin(values, classes).all() or (must_classify and is_whole(values)):
        return "label"
    return "score" if must_classify else "value"
