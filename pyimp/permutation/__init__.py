"""The one shuffling engine: samplers, model evaluators, losses and tests."""

from pyimp.permutation._inference import replication_test
from pyimp.permutation._matrix import (
    forest_expectations,
    replaced_probabilities,
    ridge_expectations,
    shuffled_columns,
)

__all__ = [
    "forest_expectations",
    "replaced_probabilities",
    "replication_test",
    "ridge_expectations",
    "shuffled_columns",
]
