"""The results of the cpfa workflow, their parts, and the preprocessing steps."""

from functools import partial
from typing import Any

import numpy as np
from pandas import DataFrame
from sklearn.base import BaseEstimator

from pyimp import workflow
from pyimp._input.samples import Axis
from pyimp.storage._schema import Flags, Floats, Integers, Labels, Matrix, Numbers, Record, Schema, Vector
from pyimp.storage._types.multiway import OUTPUT_CONFIG, axes_labelled


def _step(cls: type, options: str, learned: dict[str, Any]) -> Schema:
    fitted = {"sizes_": list[int], "axes_": list[Axis], "axis_": int}
    return Schema(cls, {options: Any}, fitted, learned | OUTPUT_CONFIG)


_KEYWORDS = {
    "model nfac nfolds method parameters const nstart ctol maxit prior class_weight compscale": Any,
    "solver pcarot preprocess sample_axis r_compatible random_state n_jobs progress": Any,
}
_CHOICE = {"tuned_": workflow.TunedCPFA, "nfac_": int, "method_": str}

SCHEMAS = {
    "cpfa_result": Schema(
        workflow.CPFAResult,
        {
            "layout": workflow.Layout,
            "y": Numbers,
            "replications": list[workflow.Replication],
            "predicted": list[Numbers],
            "alignment": dict[int, workflow.Alignment],
            "aligned": bool,
            "rules": workflow.CPFARules,
            "options": workflow.CPFAOptions | None,
            "z": Matrix | None,
            "groups": Integers | None,
        },
    ),
    "cpfa_options": Schema(
        workflow.CPFAOptions,
        {"steps": list[BaseEstimator], "models": dict[int, BaseEstimator], "methods": list[workflow.Method]}
        | {
            "compscale in_order": bool,
            "class_weights prior": Vector | None,
            "rules": workflow.CPFARules,
            "ratio": float,
        }
        | {
            "nfolds": int,
            "seeds": list[int],
            "splits": list[tuple[Integers, ...]],
            "foldid": list[Integers | None],
        },
    ),
    "method": Schema(
        workflow.Method,
        {
            "name": str,
            "estimator": BaseEstimator,
            "grid": dict | list,
            "weighted rarest_first weighs_errors narrows": bool,
        },
    ),
    "cpfa_tuning": Schema(
        workflow.TunedCPFA, {"layout": workflow.Layout, "fit": workflow.Replication, "prefer_sound": bool}
    ),
    "cpfa_classifier": Schema(
        workflow.CPFAClassifier, _KEYWORDS | {"threshold": Any}, _CHOICE | {"classes_": Labels}
    ),
    "cpfa_regressor": Schema(workflow.CPFARegressor, _KEYWORDS, _CHOICE),
    "cpfa_rules": Schema(
        workflow.CPFARules,
        {
            "r_stream stratify rarest_first weighted_sigmoid condition_on_training screen_all_modes": bool,
            "prefer_sound weigh_errors narrow_grids centred_start": bool,
        },
    ),
    "classes": Schema(workflow.Classes, {"labels": Labels, "shares": Vector}),
    "numbers": Schema(workflow.Numbers, {}),
    "layout": Schema(
        workflow.Layout,
        {
            "task": workflow.Classes | workflow.Numbers,
            "axes": list[Axis],
            "covariates": list,
            "covariates_named ragged unfolded": bool,
            "sample_axis": Any,
            "model": str,
            "samples": list | None,
        },
    ),
    "replication": Schema(
        workflow.Replication,
        {
            "train test folds": Integers,
            "class_weights": Vector | None,
            "hints": list[str],
            "preprocessor": workflow.Preprocessor,
            "features": dict[int, workflow.Features],
            "classifiers": dict[int, dict[str, workflow.Classifier]],
        },
    ),
    "component_features": Schema(
        workflow.Features,
        {"model": BaseEstimator, "center scale": Vector, "train test": Matrix, "residuals": Vector | None},
    ),
    "tuned_method": Schema(
        workflow.Classifier, {"estimator": BaseEstimator, "order": Integers, "grid": DataFrame, "best": int}
    ),
    "alignment": Schema(
        workflow.Alignment, {"target": int, "order": Integers, "signs congruence": dict[str, Matrix]}
    ),
    "preprocessor": Schema(
        workflow.Preprocessor, {"steps": list[BaseEstimator], "levels": list[Flags | None], "ragged": bool}
    ),
    "centring": _step(workflow.Center, "mode", {"mean_": Floats}),
    "scaling": _step(workflow.Scale, "mode", {"scale_": Floats}),
    "log_ratio": _step(workflow.LogRatio, "mode pseudocount", {}),
    "screening": _step(workflow.Screen, "mode prevalence keep family", {"support_": Flags}),
    "performance": Schema(workflow.Performance, {"cm": DataFrame, "measures": dict[str, float]}),
    "simulation": Schema(
        workflow.Simulation,
        {"X noise": Floats | list[Floats], "y": Integers, "model": str, "weights": dict[str, Any]},
    ),
}


def _old_step(name: str, **fields: Any) -> Record:
    """Version 1 kept no labels."""
    if "sizes_" in fields:
        fields["axes_"] = axes_labelled([None] * len(fields["sizes_"]))
    return Record(name, fields)


def _old_layout(model: str, classes: Any, **fields: Any) -> Record:
    shares = np.array([0.0, 1.0]) if len(classes) == 2 else np.full(len(classes), 1 / len(classes))
    kind = {"model": model, "ragged": model == "parafac2", "unfolded": model == "pca"}
    return Record(
        "layout", fields | kind | {"task": Record("classes", {"labels": classes, "shares": shares})}
    )


def _old_result(class_shares: Any, layout: Record, **fields: Any) -> Record:
    layout.fields["task"].fields["shares"] = class_shares
    return Record("cpfa_result", fields | {"layout": layout} | dict.fromkeys(["options", "z", "groups"]))


FROM_VERSION_1 = {
    "workflow.CPFAResult": _old_result,
    "workflow.TunedCPFA": lambda **old: Record("cpfa_tuning", old | {"prefer_sound": False}),
    "workflow.CPFAClassifier": lambda **old: Record("cpfa_classifier", old | {"solver": None}),
    "workflow.Rules": lambda **old: Record(
        "cpfa_rules",
        old
        | {"prefer_sound": not old["r_stream"]}
        | dict.fromkeys(["weigh_errors", "narrow_grids", "centred_start"], False),
    ),
    "workflow.Layout": _old_layout,
    "workflow.Replication": lambda **old: Record("replication", old | {"hints": []}),
    "workflow.Features": lambda **old: Record("component_features", old | {"residuals": None}),
    "workflow.Classifier": "tuned_method",
    "workflow.Alignment": "alignment",
    "workflow.Preprocessor": "preprocessor",
    "workflow.Center": partial(_old_step, "centring"),
    "workflow.Scale": partial(_old_step, "scaling"),
    "workflow.LogRatio": partial(_old_step, "log_ratio"),
    "workflow.Screen": partial(_old_step, "screening", family=None),
    "workflow.Performance": "performance",
    "workflow.Simulation": "simulation",
}
