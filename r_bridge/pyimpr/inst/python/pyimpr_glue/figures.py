"""The tables that R draws, chosen and laid out as for pyimp's own figures."""

import inspect
from typing import Any

import numpy as np
import pandas as pd

import pyimp
from pyimp._input.options import as_list, check_count, check_flag
from pyimp.evaluation import Importance
from pyimp.multiway import DEGENERATE
from pyimp.plots.levels import is_ordered, strongest
from pyimp.plots.stepwise import tree_layout
from pyimp.workflow import SAME_COMPONENT, CPFAResult, shown_weights
from pyimp.workflow.views.performance import chosen
from pyimpr_glue.crossing import text
from pyimpr_glue.results import view


def levels(values: np.ndarray, **options: Any) -> dict[str, Any]:
    """Return the rows of a matrix of levels that there is room for, and whether their order matters."""
    table = pd.DataFrame(values)
    return {"rows": strongest(table, **options).index.to_numpy() + 1, "ordered": is_ordered(table)}


def importance(
    result: Importance, metric: str | None = None, by_class: bool = False, max_features: int = 30
) -> dict[str, Any]:
    """Return the table of one loss, with the tests of levels, and what noise reaches if that is known."""
    chosen = result[metric or result.loss]
    own, table = chosen.losses[chosen.loss], chosen.to_frame()
    if "higher_in" in table or (not chosen.untestable and (not chosen.draws or "mc_error" in table)):
        table = chosen.test()
    if own.null is not None and own.null.size:
        table["null_bound"] = np.quantile(own.null, 0.95, axis=1, method="higher")
    return {
        "table": table,
        "parts": chosen.to_frame(by_class=True) if check_flag(by_class, "by_class") else None,
        "quantity": own.quantity,
        "most": check_count(max_features, "max_features"),
    }


def measures(result: CPFAResult, metric: Any = None) -> dict[str, Any]:
    """Return the measures to draw, what a constant answer scores in each, and the flags of each nfac."""
    task = result.task
    constant = result.summary().groupby("metric")[task.reference].first()
    return {
        "table": result.measures,
        "constant": {name: constant[name] for name in map(task.check_measure, as_list(metric))},
        "reference": task.reference_name,
        "flags": [text(result.flags(nfac)) for nfac in result.nfac],
    }


def limits() -> dict[str, float]:
    """Return the customary limits of two diagnostics."""
    return {"split_half": SAME_COMPONENT, "triple_cosine": DEGENERATE}


def predictions(result: CPFAResult, nfac: int | None = None, method: str | None = None) -> pd.DataFrame:
    """Return the test predictions of the model that is named, or that each replication chose."""
    picks = [
        (number + 1, result.nfac[i], result.methods[j])
        for number, (i, j) in enumerate(chosen(result, nfac, method))
    ]
    return view(result, "predictions").merge(pd.DataFrame(picks, columns=["replication", "nfac", "method"]))


def matrices(tables: dict[Any, pd.DataFrame]) -> dict[Any, Any]:
    """Return frames of levels by components as the parts of R's matrices."""
    return {
        mode: {"values": each.to_numpy(), "rows": text(each.index), "names": text(each.columns)}
        for mode, each in tables.items()
    }


def weights(result: CPFAResult, X: Any = None, **options: Any) -> dict[str, Any]:
    """Return what `pyimp.plotcpfa` draws."""
    given = inspect.signature(pyimp.plotcpfa).bind(result, **options)
    given.apply_defaults()
    own = given.arguments
    scale, sign = (
        (own[f"{what}_remode"], own[f"new{what}s"], own[f"{what}_abmode"]) for what in ("scale", "sign")
    )
    *tables, marks = shown_weights(result, X, own["nfac"], own["cmeasure"], own["meanvalue"], scale, sign)
    return dict(zip(("mean", "low", "high"), map(matrices, tables), strict=True)) | {"marks": text(marks)}


def tree(model: Any, tree: int, max_depth: float | None = None) -> pd.DataFrame:
    """Return the nodes to draw, with their places."""
    nodes = model.node_table(tree - 1)
    nodes["missing_left"] &= np.isnan(model.X_train_).any()
    depth = np.inf if max_depth is None else check_count(max_depth, "max_depth")
    return tree_layout(nodes, depth).drop(columns=["children", "parents"])
