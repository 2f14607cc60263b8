"""Stepwise cluster trees. Trees and nodes leave here counted from 1."""

from typing import Any

import numpy as np
import pandas as pd

import pyimp
from pyimp.stepwise import SCE, SCEClassifier
from pyimpr_glue.crossing import packed, text
from pyimpr_glue.figures import pixels


def fit(estimator: str, X: pd.DataFrame, y: Any, **options: Any) -> dict[str, Any]:
    """Fit SCA, SCE or SCEClassifier."""
    model = getattr(pyimp, estimator)(**options).fit(X, y)
    if "random_state" in options:
        # A fitted model has no use for R's stream, which cannot be saved.
        model.set_params(random_state=None)
    summary = model.summary()
    trees = summary.trees.assign(tree=summary.trees["tree"] + 1)
    return {"trees": trees, "importance": summary.importance, "state": packed(model)}


def predict(model: Any, X: pd.DataFrame) -> Any:
    """Predict new rows; for SCE, the training rows too, in and out of bag."""
    if isinstance(model, SCEClassifier):
        return {
            "class": model.predict(X),
            "prob": pd.DataFrame(model.predict_proba(X), columns=model.classes_),
        }

    def frame(values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values, columns=model.response_names_)

    if not isinstance(model, SCE):
        return frame(model.predict(X))
    return {
        "Training": frame(model.training_prediction_),
        "Validation": frame(model.oob_prediction_),
        "Testing": frame(model.predict(X)),
    }


def nodes(model: Any, tree: int) -> pd.DataFrame:
    """Return the table of one tree's nodes. A leaf's children are 0."""
    table = model.node_table(tree - 1)
    return table.assign(**{name: table[name] + 1 for name in ("node", "left", "right")})


def draw_tree(model: Any, tree: int, inches: list[float], max_depth: int | None = None) -> np.ndarray:
    """Return the pixels of one tree."""
    return pixels(model.plot_tree(tree - 1, max_depth=max_depth), inches)


def importance(model: Any, **options: Any) -> dict[str, Any]:
    """Run `pyimp.wilks_importance`."""
    result = pyimp.wilks_importance(model, **options)
    return {"importance": result.to_frame(), "state": packed(result)}


def evaluate(model: Any, X: Any = None, y: Any = None) -> pd.DataFrame:
    """Run `pyimp.goodness_of_fit`."""
    return pyimp.goodness_of_fit(model, X, y).to_frame()


def eliminate(**options: Any) -> dict[str, Any]:
    """Run `pyimp.rfe_sce`."""
    result = pyimp.rfe_sce(**options)
    return {
        "summary": result.to_frame(),
        "selected": text(result.selected),
        "importances": result.importances,
        "measures": result.measures,
    }
