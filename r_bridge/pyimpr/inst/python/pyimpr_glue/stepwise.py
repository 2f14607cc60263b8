"""Stepwise cluster trees. Trees and nodes leave here counted from 1."""

from typing import Any

import numpy as np
import pandas as pd

import pyimp
from pyimp.stepwise import SCE, SCEClassifier
from pyimpr_glue.crossing import packed
from pyimpr_glue.results import printout


def fit(estimator: str, X: pd.DataFrame, y: Any, groups: Any = None, **options: Any) -> dict[str, Any]:
    """Fit SCA, SCE or SCEClassifier."""
    model = getattr(pyimp, estimator)(**options).fit(X, y, groups)
    if "random_state" in options:
        # A fitted model has no use for R's stream, which cannot be saved.
        model.set_params(random_state=None)
    summary = model.summary()
    return {
        "trees": summary.trees.assign(tree=summary.trees["tree"] + 1),
        "importance": summary.importance,
        "printout": printout(summary.description, summary.importance),
        "state": packed(model),
    }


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


def interval(model: SCE, X: pd.DataFrame, **options: Any) -> pd.DataFrame:
    """Return each response's prediction and interval, under the names that R's ``predict.lm`` gives them."""
    columns = zip(
        ("fit", "lwr", "upr"), (model.predict(X), *model.predict_interval(X, **options)), strict=True
    )
    responses = np.repeat(np.array(model.response_names_, dtype=object), len(X))
    return pd.DataFrame({"response": responses} | {name: each.ravel(order="F") for name, each in columns})


def nodes(model: Any, tree: int) -> pd.DataFrame:
    """Return the table of one tree's nodes. A leaf's children are 0."""
    table = model.node_table(tree - 1)
    return table.assign(**{name: table[name] + 1 for name in ("node", "left", "right")})


def evaluate(model: Any, X: Any = None, y: Any = None) -> pd.DataFrame:
    """Run `pyimp.goodness_of_fit`."""
    return pyimp.goodness_of_fit(model, X, y).to_frame()
