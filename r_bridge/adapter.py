"""An R model's description of itself as a `Model`, for `wrap_model` and for the R package pyimpr alike.

pyimpr/R/models.R writes the description. Nothing here needs rpy2.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pyimp.evaluation import Model


def described_model(
    source: Any, facts: Mapping[str, list[Any]], ask: Callable[[str, Any], Any], labels: list[Any] | None
) -> Model:
    """Return the model that R described.

    Parameters
    ----------
    source : object
    facts : mapping
        From R's ``plain_facts``: each as a list, and absent where the model does not say.
    ask : callable
        ``ask(output, X)`` runs R's ``predict_model``.
    labels : list or None
        The label in `y` of each of a classifier's classes.
    """
    classes = pd.Series(labels).to_numpy() if labels else None
    methods: dict[Any, Callable[[Any], Any]] = {
        name: functools.partial(ask, name) for name in facts["outputs"]
    }
    if "label" in methods:
        methods["label"] = functools.partial(_labels, ask, np.array([None, *(labels or [])]))
    return Model(
        source,
        methods,
        is_regressor=facts.get("role") == ["numbers"],
        classes=classes,
        prior=np.array(facts["prior"]) if "prior" in facts else None,
        columns=facts.get("columns"),
        fixed=tuple(facts.get("fixed", ())),
        response=tuple(facts.get("response", ())),
        transforms_response=facts.get("transforms") == [True],
    )


def _labels(ask: Callable[[str, Any], Any], labels: np.ndarray, X: Any) -> np.ndarray:
    """R answers with positions from 1, and NaN for none."""
    return labels[np.nan_to_num(ask("label", X)[:, 0]).astype(np.int64)]
