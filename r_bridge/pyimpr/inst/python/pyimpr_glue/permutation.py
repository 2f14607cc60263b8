"""The importance of features for pyimp's models and for R's."""

from typing import Any

import pyimp
from pyimp.permutation import CustomLoss
from pyimpr_glue.models import RForest, RLearner, RModel


def importance(
    function: str,
    model: Any,
    loss: dict[str, Any] | None = None,
    facts: dict[str, Any] | None = None,
    way: str = "predict",
    **options: Any,
) -> Any:
    """Run `permutation_importance` or one of its relatives. A user's loss comes as a function and its form.

    An R model comes as its `facts` and an R function that serves one `way`: "predict", "refit" or "trees".
    """
    if facts is not None:
        kind: Any = {"predict": RModel, "refit": RLearner, "trees": RForest}[way]
        model = kind(model, facts, options.pop("classes") if "classes" in facts else None)
    losses = loss and {
        name: each if isinstance(each, str) else CustomLoss(*each) for name, each in loss.items()
    }
    return getattr(pyimp, function)(model, loss=losses, **options)
