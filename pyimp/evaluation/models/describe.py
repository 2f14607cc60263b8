"""Whatever the user passed as the model, described by the library that it comes from."""

import functools
from collections.abc import Callable, Collection
from typing import Any

from sklearn.pipeline import Pipeline

from pyimp.evaluation.models._libraries import (
    _catboost,
    _lifelines,
    _lightgbm,
    _sklearn,
    _statsmodels,
    _xgboost,
)
from pyimp.evaluation.models.data import Table
from pyimp.evaluation.models.evaluators import Insider, Output
from pyimp.evaluation.models.model import Model, last_step, tuned
from pyimp.evaluation.models.pipelines import pipeline_evaluator

# These read the model that ends any pipeline, and amend what scikit-learn's conventions say about it.
_BOOSTERS: dict[str, Callable[[Model, Any], Model]] = {
    "xgboost": _xgboost.describe,
    "lightgbm": _lightgbm.describe,
    "catboost": _catboost.describe,
}


def _packages(source: Any) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(source).__mro__}


def as_model(source: Any) -> Model:
    """Describe a fitted model or a function."""
    if isinstance(source, type):
        raise ValueError(f"model is the class {source.__name__}. Pass a fitted instance of it.")
    if hasattr(source, "as_pyimp_model"):
        return source.as_pyimp_model()
    if "statsmodels" in _packages(source):
        return _statsmodels.describe(source)
    if "lifelines" in _packages(source):
        return _lifelines.describe(source)
    model, final = _sklearn.describe(source), last_step(source)
    for library in _packages(final).intersection(_BOOSTERS):
        model = _BOOSTERS[library](model, final)
    return model.but(insider=functools.partial(_insider, model, final))


def _insider(
    model: Model, final: Any, table: Table, wanted: Collection[Output], n_predictions: int
) -> Insider | None:
    if model.insider and (own := model.insider(table, wanted, n_predictions)):
        return own
    if final is tuned(model.source) or type(tuned(model.source)) is not Pipeline:
        return None
    return pipeline_evaluator(model.source, as_model(final), table, wanted, n_predictions)
