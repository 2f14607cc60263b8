"""The one shuffling engine: samplers, model evaluators, losses and tests."""

from pyimp.evaluation.inference import replication_test
from pyimp.evaluation.losses import CustomLoss
from pyimp.evaluation.result import LossRise, PermutationImportance
from pyimp.permutation._importance import permutation_importance
from pyimp.permutation._matrix import (
    forest_expectations,
    replaced_probabilities,
    ridge_expectations,
    shuffled_columns,
)

__all__ = [
    "CustomLoss",
    "LossRise",
    "PermutationImportance",
    "forest_expectations",
    "permutation_importance",
    "replaced_probabilities",
    "replication_test",
    "ridge_expectations",
    "shuffled_columns",
]
