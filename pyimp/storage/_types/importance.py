"""The results that give importance."""

from pyimp.permutation import LossRise, PermutationImportance
from pyimp.stepwise import WilksImportance
from pyimp.storage._schema import Flags, Floats, Labels, Matrix, Schema, Vector
from pyimp.workflow import ComponentImportance, ComponentWilksImportance

_COMPONENTS = {"values": dict[int, Floats], "names": dict[int, list], "notes": list[str]}

SCHEMAS = {
    "permutation_importance": Schema(
        PermutationImportance,
        {
            "features": tuple,
            "losses": dict[str, LossRise],
            "classes": Labels | None,
            "prior": Vector | None,
            "prior_source conditional": str | None,
            "n_rows n_units": int,
            "in_sample": bool,
            "evaluator": str,
            "notes": tuple[str, ...],
        },
    ),
    "loss_rise": Schema(
        LossRise, {"is_score": bool, "baseline": float, "importances": Matrix, "per_class se": Floats | None}
    ),
    "wilks_importance": Schema(
        WilksImportance, {"features": tuple[str, ...], "importances": Vector, "null_importances": Matrix}
    ),
    "component_importance": Schema(
        ComponentImportance,
        {**_COMPONENTS, "kept": dict[int, Flags], "methods": list[str], "kind": str, "test_ratio": float},
    ),
    "component_wilks_importance": Schema(ComponentWilksImportance, _COMPONENTS),
}

FROM_VERSION_1 = {
    "permutation.PermutationImportance": "permutation_importance",
    "permutation.LossRise": "loss_rise",
    "stepwise.WilksImportance": "wilks_importance",
    "workflow.ComponentImportance": "component_importance",
    "workflow.ComponentWilksImportance": "component_wilks_importance",
}
