"""Permutation importance of pyimp's models and of R's."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import pyimp
from pyimp.permutation import CustomLoss
from pyimpr_glue.crossing import packed, text


def _r_model(predict: Callable[..., Any]) -> Callable[[pd.DataFrame], Any]:
    """Hand R the row that each copy came from, and the columns as numbers: R codes its categories so."""
    return lambda X: predict(
        X.index.to_numpy() + 1, [column.to_numpy(np.float64, na_value=np.nan) for _, column in X.items()]
    )


def importance(model: Any, loss: dict[str, Any] | None = None, **options: Any) -> dict[str, Any]:
    """Run `pyimp.permutation_importance`. A loss of the user's comes as a function and its form."""
    losses = loss and {
        name: each if isinstance(each, str) else CustomLoss(*each) for name, each in loss.items()
    }
    result = pyimp.permutation_importance(
        _r_model(model) if callable(model) else model, loss=losses, **options
    )
    by_class = any(each.per_class is not None for each in result.losses.values())
    return {
        "importance": result.to_frame(),
        "by_class": result.to_frame(by_class=True) if by_class else None,
        "shuffles": {name: each.importances for name, each in result.losses.items()},
        "baseline": {name: each.baseline for name, each in result.losses.items()},
        "notes": text(result.notes),
        "state": packed(result),
    }
