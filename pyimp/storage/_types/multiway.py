"""Decompositions and their constraints."""

from functools import partial
from typing import Any

from pandas import DataFrame

from pyimp._input.samples import Axis
from pyimp.multiway import NPLS, PCA, Constraint, Parafac, Parafac2
from pyimp.storage._schema import Floats, Labels, Matrix, Record, Schema, Vector

OUTPUT_CONFIG = {"_sklearn_output_config": dict[str, str]}  # What a transformer's set_output leaves.

_SEARCH = {"n_components constraints n_starts tol max_iter solver random_state r_compatible": Any}
_SHARED: dict[str, Any] = {
    "weights_": dict[str, Matrix],
    "shared_modes_": tuple[str, ...],
    "sample_shape_": tuple[int, ...],
    "axes_": list[Axis],
    "sample_labels_": list | None,
    "converged_": bool,
    "n_iter_ n_features_in_": int,
    "sse_ r2_ gcv_ core_consistency_ triple_cosine_": float,
}
_FITTED = _SHARED | {"edf_": dict[str, float], "damping_": float}
_REGRESSION: dict[str, Any] = {
    "mean_ coef_": Floats,
    "y_mean_ y_r2_": Vector,
    "y_loadings_ fill_patterns_": Matrix,
    "vip_": dict[str, Floats],
    "classes_": Labels | None,
}

SCHEMAS = {
    "constraint": Schema(
        Constraint,
        {"code": str, "peak_range": Matrix | None, "df degree": int, "intercept": bool}
        | {"fixed start structure": Matrix | DataFrame | None},
    ),
    "axis": Schema(Axis, {"name": Any, "labels": list | None}),
    "pca": Schema(PCA, {"n_components rotation": Any}, _FITTED | {"mean_": Vector}, OUTPUT_CONFIG),
    "npls": Schema(NPLS, {"n_components family": Any}, _SHARED | _REGRESSION, OUTPUT_CONFIG),
    "parafac": Schema(Parafac, _SEARCH, _FITTED | {"solver_": str, "nonneg_samples_": bool}, OUTPUT_CONFIG),
    "parafac2": Schema(
        Parafac2,
        _SEARCH,
        _FITTED
        | {
            "solver_": str,
            "nonneg_samples_": bool,
            "projections_": list[Matrix],
            "row_constraint_": Constraint,
        },
        OUTPUT_CONFIG,
    ),
}


def axes_labelled(labels: list[Any]) -> list[Record]:
    """Return unnamed axes with these labels."""
    return [Record("axis", {"name": None, "labels": each}) for each in labels]


def _decomposition(name: str, **fields: Any) -> Record:
    """Version 1 kept the labels of the last axis only, and never let TensorLy iterate."""
    if name != "pca":
        fields |= {"solver": "auto"} | ({"solver_": "pyimp"} if "weights_" in fields else {})
    if "weights_" in fields:
        n_axes = len(fields["sample_shape_"]) + (name == "parafac2")
        fields["axes_"] = axes_labelled([None] * (n_axes - 1) + [fields.pop("column_labels_") or None])
        fields["sample_labels_"] = None
    return Record(name, fields)


FROM_VERSION_1 = {
    "workflow.Axis": "axis",
    "multiway.Constraint": "constraint",
    "multiway.PCA": partial(_decomposition, "pca"),
    "multiway.Parafac": partial(_decomposition, "parafac"),
    "multiway.Parafac2": partial(_decomposition, "parafac2"),
}
