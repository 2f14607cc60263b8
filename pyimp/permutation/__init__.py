"""The importance of the features of any model."""

from pyimp.evaluation.losses import CustomLoss
from pyimp.permutation._importance import permutation_importance

__all__ = ["CustomLoss", "permutation_importance"]
