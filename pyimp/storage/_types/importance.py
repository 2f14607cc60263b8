"""The result that gives importance."""

from typing import Any

import numpy as np
import pandas as pd

from pyimp.evaluation.comparison import Comparison
from pyimp.evaluation.result import IN_SAMPLE, Importance, LossRise, named
from pyimp.evaluation.significance.inference import replication_errors
from pyimp.storage._schema import Floats, Labels, Matrix, Numbers, Record, Schema, Vector, by_name

SCHEMAS = {
    "comparison": Schema(Comparison, {"table": pd.DataFrame}),
    "importance": Schema(
        Importance,
        {
            "keys": pd.DataFrame,
            "losses": dict[str, LossRise],
            "title": str,
            "draws untestable lead prior_source conditional evaluator": str | None,
            "notes": tuple[str, ...],
            "classes": Labels | None,
            "prior": Vector | None,
            "n_rows n_units": int | None,
            "in_sample": bool,
            "row_labels": pd.Index | None,
        },
    ),
    "loss_rise": Schema(
        LossRise,
        {
            "importances": Floats,
            "quantity": str,
            "is_score": bool,
            "baseline": float,
            "per_class se p_values by_row skew": Floats | None,
            "df": Numbers | None,
            "null": Matrix | None,
        },
    ),
}


def _importance(keys: pd.DataFrame, losses: dict[str, dict[str, Any]], title: str, **fields: Any) -> Record:
    blank = dict.fromkeys(by_name(SCHEMAS["loss_rise"].fields)) | {"is_score": True, "baseline": np.nan}
    rises = {name: Record("loss_rise", blank | own) for name, own in losses.items()}
    fields |= {"keys": keys, "losses": rises, "title": title, "notes": tuple(fields.get("notes", ()))}
    return Record(
        "importance", dict.fromkeys(by_name(SCHEMAS["importance"].fields)) | {"in_sample": False} | fields
    )


def _permutation(features: tuple[Any, ...], losses: dict[str, Record], **fields: Any) -> Record:
    df, how = np.full(len(features), fields["n_units"] - 1), fields["conditional"]
    rises: dict[str, dict[str, Any]] = {
        name: own.fields
        | {
            "quantity": f"{'Fall' if own.fields['is_score'] else 'Rise'} in {name}",
            "df": None if own.fields["se"] is None else df,
        }
        for name, own in losses.items()
    }
    kind = f"Conditional permutation importance ({how})" if how else "Permutation importance"
    rows = f"{fields['n_rows']:,} {'training ' * fields['in_sample']}rows"
    title = f"{kind}: {next(iter(rises.values()))['importances'].shape[1]} shuffle(s) of {rows}"
    untestable = IN_SAMPLE if fields["in_sample"] else None
    if all(own["se"] is None for own in rises.values()):
        untestable = (
            untestable or "This result was saved without standard errors. Compute it again to test it."
        )
    return _importance(named(features), rises, title, draws="shuffles", untestable=untestable, **fields)


def _wilks(features: tuple[str, ...], importances: np.ndarray, null_importances: np.ndarray) -> Record:
    count = null_importances.shape[1]
    rise = {"importances": importances, "quantity": "Share of Wilks importance", "null": null_importances}
    title = "Wilks' Lambda importance" + f", with p-values from {count} refits on shuffled responses" * bool(
        count
    )
    untestable = None if count else "The test needs refits on shuffled responses."
    return _importance(named(features), {"wilks": rise}, title, untestable=untestable)


def _component_keys(names: dict[int, list[Any]], methods: list[Any]) -> pd.DataFrame:
    rows = [
        (nfac, j + 1, method) for nfac, own in names.items() for j in range(len(own)) for method in methods
    ]
    keys = pd.DataFrame(rows, columns=["nfac", "feature", "method"])
    return keys.join(named(names[nfac][feature - 1] for nfac, feature, _ in rows))


def _components(
    values: dict[int, np.ndarray],
    kept: Any,
    names: Any,
    methods: Any,
    kind: str,
    test_ratio: float,
    notes: Any,
) -> Record:
    """Convert the falls in the eleven measures. They are NaN wherever a replication was not `kept`."""
    rises = {}
    for place, metric in enumerate(
        ["err", "acc", "tpr", "fpr", "tnr", "fnr", "ppv", "npv", "fdr", "fom", "fs"]
    ):
        falls = np.hstack([each[:, :, place].reshape(len(each), -1) for each in values.values()]).T
        is_score = metric not in ("err", "fpr", "fnr", "fdr", "fom")
        quantity = f"{'Drop' if is_score else 'Rise'} in {metric} ({kind}), mean and sd"
        rises[metric] = {
            "importances": falls if is_score else -falls,
            "quantity": quantity,
            "is_score": is_score,
        }
        rises[metric] |= replication_errors(falls, test_ratio)
    title = f"Mean drop in test accuracy when a feature is shuffled ({kind}), over n replications"
    fields = {"draws": "replications", "lead": "acc", "conditional": kind.partition(", ")[2] or None}
    return _importance(_component_keys(names, methods), rises, title, notes=notes, **fields)


def _component_wilks(values: dict[int, np.ndarray], names: Any, notes: Any) -> Record:
    rise = {"importances": np.hstack(list(values.values())).T, "quantity": "Share of Wilks importance"}
    keys, title = (
        _component_keys(names, [None]).drop(columns="method"),
        "Wilks' Lambda importance over n replications",
    )
    untestable = "Wilks importance over replications has no test."
    return _importance(keys, {"wilks": rise}, title, notes=notes, draws="replications", untestable=untestable)


FROM_VERSION_1 = {
    "permutation.PermutationImportance": _permutation,
    "permutation.LossRise": "loss_rise",
    "stepwise.WilksImportance": _wilks,
    "workflow.ComponentImportance": _components,
    "workflow.ComponentWilksImportance": _component_wilks,
}
