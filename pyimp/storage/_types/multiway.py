"""Decompositions and their constraints."""

from typing import Any

from pyimp.multiway import PCA, Constraint, Parafac, Parafac2
from pyimp.storage._schema import Matrix, Schema, Vector

OUTPUT_CONFIG = {"_sklearn_output_config": dict[str, str]}  # What a transformer's set_output leaves.

_SEARCH = {"n_components constraints n_starts tol max_iter random_state r_compatible": Any}
_FITTED: dict[str, Any] = {
    "weights_": dict[str, Matrix],
    "shared_modes_": tuple[str, ...],
    "sample_shape_": tuple[int, ...],
    "column_labels_": list | None,
    "converged_": bool,
    "n_iter_ n_features_in_": int,
    "edf_": dict[str, float],
    "sse_ r2_ gcv_ core_consistency_ triple_cosine_ damping_": float,
}

SCHEMAS = {
    "constraint": Schema(
        Constraint,
        {"code": str, "fixed start structure peak_range": Matrix | None, "df degree": int, "intercept": bool},
    ),
    "pca": Schema(PCA, {"n_components rotation": Any}, _FITTED | {"mean_": Vector}, OUTPUT_CONFIG),
    "parafac": Schema(Parafac, _SEARCH, _FITTED | {"nonneg_samples_": bool}, OUTPUT_CONFIG),
    "parafac2": Schema(
        Parafac2,
        _SEARCH,
        _FITTED | {"nonneg_samples_": bool, "projections_": list[Matrix], "row_constraint_": Constraint},
        OUTPUT_CONFIG,
    ),
}

FROM_VERSION_1 = {
    "multiway.Constraint": "constraint",
    "multiway.PCA": "pca",
    "multiway.Parafac": "parafac",
    "multiway.Parafac2": "parafac2",
}
