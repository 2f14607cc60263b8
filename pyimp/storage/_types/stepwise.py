"""Stepwise cluster trees, their ensembles and their reports."""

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
    "response_names_": list[str],
    "trees_": stepwise.ClusterTrees,
}
_BAGGING = {"n_estimators max_features random_state n_jobs progress": Any}
_BAGGED = _TREES | {"draws_": stepwise.Draws, "oob_scores_ weights_": Vector}
_OPTIONAL = COLUMN_NAMES | {"X_train_": Matrix}  # A model taken over from R may lack its training rows.
_REGRESSOR = {"min_samples alpha resolution r_compatible": Any}

SCHEMAS = {
    "cluster_regressor": Schema(stepwise.SCA, _REGRESSOR, _TREES | {"named_responses_": bool}, _OPTIONAL),
    "cluster_ensemble": Schema(
        stepwise.SCE, _REGRESSOR | _BAGGING, _BAGGED | {"named_responses_": bool}, _OPTIONAL
    ),
    "cluster_classifier": Schema(
        stepwise.SCEClassifier,
        {"min_samples alpha class_weight": Any} | _BAGGING,
        _BAGGED | {"X_train_": Matrix, "classes_": Labels, "class_order_": Integers},
        COLUMN_NAMES,
    ),
    "cluster_rules": Schema(
        stepwise.TreeRules,
        {
            "min_samples small resolution": int,
            "alpha": float,
            "between_ties singular_ok midpoint ignore_column_order credit_once count_zeros": bool,
        },
    ),
    "cluster_trees": Schema(
        stepwise.ClusterTrees, {"nodes": NodeTable, "size": Integers, "wilks scores": Floats}
    ),
    "tree_draws": Schema(stepwise.Draws, {"columns": Integers, "n_rows": int, "seeds rows": Integers | None}),
    "cluster_summary": Schema(stepwise.StepwiseSummary, {"description": str, "trees importance": DataFrame}),
    "goodness_of_fit": Schema(stepwise.GoodnessOfFit, {"measures": DataFrame}),
    "feature_elimination": Schema(stepwise.FeatureElimination, {"importances measures": DataFrame}),
}


def _rules(fair_credit: bool, **kept: Any) -> Record:
    parts = dict.fromkeys(["ignore_column_order", "credit_once", "count_zeros"], fair_credit)
    return Record("cluster_rules", kept | parts)


FROM_VERSION_1 = {
    "stepwise.SCA": "cluster_regressor",
    "stepwise.SCE": "cluster_ensemble",
    "stepwise.SCEClassifier": "cluster_classifier",
    "stepwise.Rules": _rules,
    "stepwise.ClusterTrees": "cluster_trees",
    "stepwise.Draws": "tree_draws",
    "stepwise.StepwiseSummary": "cluster_summary",
    "stepwise.GoodnessOfFit": "goodness_of_fit",
    "stepwise.FeatureElimination": "feature_elimination",
}
