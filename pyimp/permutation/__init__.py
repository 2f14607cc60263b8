"""The importance of the features of any model."""

from pyimp.evaluation.losses import CustomLoss
from pyimp.permutation._elimination import eliminate
from pyimp.permutation._importance import permutation_importance
from pyimp.permutation._loco import loco_importance
from pyimp.permutation._sage import sage_importance

__all__ = ["CustomLoss", "eliminate", "loco_importance", "permutation_importance", "sage_importance"]
