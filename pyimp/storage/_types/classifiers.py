"""Node tables, and the methods of the cpfa workflow."""

from typing import Any

import numpy as np

from pyimp import classifiers
from pyimp.classifiers import GBM, NN, PLR, RDA, RF, SVM
from pyimp.storage._schema import Flags, Integers, Labels, Matrix, Record, Schema, Vector
from pyimp.trees.table import NodeTable, TreeSum

COLUMNS = {"n_features_in_": int, "column_labels_": list | None}
COLUMN_NAMES = {"feature_names_in_": Labels}


def _classifier(cls: type, options: str, fitted: dict[str, Any]) -> Schema:
    return Schema(
        cls, {f"{options} class_weight": Any}, {**COLUMNS, "classes_": Labels, **fitted}, COLUMN_NAMES
    )


def _regressor(cls: type, options: str, fitted: dict[str, Any]) -> Schema:
    return Schema(cls, {options: Any}, {**COLUMNS, "center_ scale_": float, **fitted}, COLUMN_NAMES)


SCHEMAS = {
    "node_table": Schema(
        NodeTable,
        {"feature left right roots": Integers, "threshold": Vector, "value": Matrix, "missing_left": Flags},
    ),
    "tree_sum": Schema(TreeSum, {"nodes": NodeTable, "column": Integers, "offset": Vector, "link": str}),
    "logistic_regression": _classifier(
        PLR, "alpha lambda_", {"coef_": Matrix, "intercept_": Vector, "penalty_": float}
    ),
    "support_vector_machine": _classifier(
        SVM,
        "gamma cost weighted_sigmoid random_state",
        {"support_vectors_ dual_coef_ sigmoids_": Matrix, "intercept_": Vector, "gamma_": float},
    ),
    "random_forest": _classifier(
        RF, "ntree nodesize min_weight_fraction_leaf random_state", {"trees_": TreeSum}
    ),
    "neural_network": _classifier(
        NN, "size decay centred_start random_state", {"size_": int, "weights_": Vector}
    ),
    "discriminant": _classifier(RDA, "alpha delta", {"mean_ intercept_": Vector, "coef_": Matrix}),
    "boosted_trees": _classifier(GBM, "eta max_depth subsample nrounds random_state", {"trees_": TreeSum}),
    "elastic_net": _regressor(
        classifiers.PLRRegressor, "alpha lambda_", {"coef_": Vector, "intercept_": float}
    ),
    "support_vector_regression": _regressor(
        classifiers.SVMRegressor,
        "gamma cost",
        {"support_vectors_ dual_coef_": Matrix, "intercept_": Vector, "gamma_": float},
    ),
    "regression_forest": _regressor(
        classifiers.RFRegressor, "ntree nodesize random_state", {"trees_": TreeSum}
    ),
    "regression_network": _regressor(
        classifiers.NNRegressor, "size decay random_state", {"size_": int, "span_": float, "weights_": Vector}
    ),
    "boosted_regression": _regressor(
        classifiers.GBMRegressor, "eta max_depth subsample nrounds random_state", {"trees_": TreeSum}
    ),
}


def _node_table(**kept: Any) -> Record:
    return Record("node_table", kept | {"missing_left": np.zeros(len(kept["left"]), dtype=bool)})


FROM_VERSION_1 = {
    "trees.NodeTable": _node_table,
    "trees.TreeSum": "tree_sum",
    "classifiers.PLR": "logistic_regression",
    "classifiers.SVM": "support_vector_machine",
    "classifiers.RF": "random_forest",
    "classifiers.NN": lambda **old: Record("neural_network", old | {"centred_start": False}),
    "classifiers.RDA": "discriminant",
    "classifiers.GBM": "boosted_trees",
}
