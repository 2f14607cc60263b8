"""The one shuffling engine: samplers, model evaluators, losses and tests."""

from pyimp.evaluation.losses import CustomLoss
from pyimp.permutation._importance import permutation_importance
from pyimp.permutation._matrix import (
    forest_expectations,
    replaced_probabilities,
    ridge_expectations,
    shuffled_columns,
)

__all__ = [
    "CustomLoss",
    "forest_expectations",
    "permutation_importance",
    "replaced_probabilities",
    "ridge_expectations",
    "shuffled_columns",
]
