"""Permutation importance of pyimp's models and of R's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

import pyimp
from pyimp.evaluation import Model
from pyimp.permutation import CustomLoss
from pyimpr_glue.crossing import packed, text
from r_bridge.adapter import described_model


@dataclass(frozen=True)
class RModel:
    """A model in the R session that called, with its description of itself."""

    callback: Callable[..., Any]
    facts: dict[str, list[Any]]
    labels: list[str] | None

    def as_pyimp_model(self) -> Model:
        """Return the model as `pyimp.permutation_importance` sees it."""
        return described_model(self, self.facts, self.ask, self.labels)

    def ask(self, output: str, X: Any) -> Any:
        """Hand R the columns as numbers: it codes its categories so."""
        if sparse.issparse(X):
            X = X.tocsc()
            return self.callback(
                output, {"i": X.indices, "p": X.indptr, "x": X.data, "dims": np.array(X.shape)}
            )
        return self.callback(
            output, [column.to_numpy(np.float64, na_value=np.nan) for _, column in X.items()]
        )


def importance(
    model: Any, loss: dict[str, Any] | None = None, facts: dict[str, Any] | None = None, **options: Any
) -> dict[str, Any]:
    """Run `pyimp.permutation_importance`. A loss of the user's comes as a function and its form."""
    if facts is not None:
        model = RModel(model, facts, options.pop("classes") if "classes" in facts else None)
    losses = loss and {
        name: each if isinstance(each, str) else CustomLoss(*each) for name, each in loss.items()
    }
    result = pyimp.permutation_importance(model, loss=losses, **options)
    by_class = any(each.per_class is not None for each in result.losses.values())
    return {
        "importance": result.to_frame(),
        "by_class": result.to_frame(by_class=True) if by_class else None,
        "shuffles": {name: each.importances for name, each in result.losses.items()},
        "baseline": {name: each.baseline for name, each in result.losses.items()},
        "notes": text(result.notes),
        "state": packed(result),
    }
