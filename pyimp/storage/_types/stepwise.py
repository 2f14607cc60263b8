"""Stepwise cluster trees, their ensembles and their reports."""

from functools import partial
from typing import Any

import numpy as np
from pandas import DataFrame

from pyimp import stepwise
from pyimp.storage._schema import Floats, Integers, Labels, Matrix, Record, Schema, Vector
from pyimp.storage._types.classifiers import COLUMN_NAMES, COLUMNS
from pyimp.trees.table import NodeTable

_TREES: dict[str, Any] = COLUMNS | {
    "rules_": stepwise.TreeRules,
    "y_train_": np.ndarray,
    "groups_": Integers | None,
    "response_names_": list[str],
    "trees_": stepwise.ClusterTrees,
}
_BAGGING = {"n_estimators max_features node_features random_state n_jobs progress": Any}
_BAGGED = _TREES | {"draws_": stepwise.Draws, "oob_scores_ weights_": Vector, "block_length_": int}
_OPTIONAL = COLUMN_NAMES | {"X_train_": Matrix}  # A model taken over from R may lack its training rows.
_REGRESSOR = {"min_samples alpha resolution r_compatible time_order": Any}

SCHEMAS = {
    "cluster_regressor": Schema(stepwise.SCA, _REGRESSOR, _TREES | {"named_responses_": bool}, _OPTIONAL),
    "cluster_ensemble": Schema(
        stepwise.SCE, _REGRESSOR | _BAGGING, _BAGGED | {"named_responses_": bool}, _OPTIONAL
    ),
    "cluster_classifier": Schema(
        stepwise.SCEClassifier,
        {"min_samples alpha class_weight time_order": Any} | _BAGGING,
        _BAGGED | {"X_train_": Matrix, "classes_": Labels, "class_order_": Integers},
        COLUMN_NAMES,
    ),
    "cluster_rules": Schema(
        stepwise.TreeRules,
        {
            "min_samples small resolution tried": int,
            "alpha": float,
            "between_ties singular_ok midpoint ignore_column_order credit_once count_zeros": bool,
            "allow_missing rank_weights random_cuts": bool,
        },
    ),
    "cluster_trees": Schema(
        stepwise.ClusterTrees, {"nodes": NodeTable, "size": Integers, "wilks scores": Floats}
    ),
    "tree_draws": Schema(
        stepwise.Draws, {"columns": Integers, "n_rows": int, "seeds rows clusters": Integers | None}
    ),
    "cluster_summary": Schema(stepwise.StepwiseSummary, {"description": str, "trees importance": DataFrame}),
    "goodness_of_fit": Schema(stepwise.GoodnessOfFit, {"measures": DataFrame}),
    "feature_elimination": Schema(
        stepwise.FeatureElimination, {"importances measures": DataFrame, "criterion": str}
    ),
}


def _rules(fair_credit: bool, **kept: Any) -> Record:
    parts = dict.fromkeys(["ignore_column_order", "credit_once", "count_zeros", "allow_missing"], fair_credit)
    return Record("cluster_rules", kept | parts | {"tried": 0, "random_cuts": False, "rank_weights": False})


def _trees(nodes: Record, size: np.ndarray, **kept: Any) -> Record:
    left, right, feature = (nodes.fields[name] for name in ("left", "right", "feature"))
    nodes.fields["missing_left"] = (feature >= 0) & (size[left] >= size[right])
    return Record("cluster_trees", kept | {"nodes": nodes, "size": size})


def _model(name: str, **kept: Any) -> Record:
    options = ["time_order"] + ["node_features"] * ("n_estimators" in kept)
    fitted = ({"groups_": None} if "trees_" in kept else {}) | (
        {"block_length_": 0} if "draws_" in kept else {}
    )
    return Record(name, kept | dict.fromkeys(options) | fitted)


FROM_VERSION_1 = {
    "stepwise.SCA": partial(_model, "cluster_regressor"),
    "stepwise.SCE": partial(_model, "cluster_ensemble"),
    "stepwise.SCEClassifier": partial(_model, "cluster_classifier"),
    "stepwise.Rules": _rules,
    "stepwise.ClusterTrees": _trees,
    "stepwise.Draws": lambda **kept: Record("tree_draws", kept | {"clusters": None}),
    "stepwise.StepwiseSummary": "cluster_summary",
    "stepwise.GoodnessOfFit": "goodness_of_fit",
    "stepwise.FeatureElimination": lambda **kept: Record("feature_elimination", kept | {"criterion": "r2"}),
}
