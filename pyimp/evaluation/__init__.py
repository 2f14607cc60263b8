"""What all importance shares: losses, samplers, the shuffling engine, tests and the result."""

from pyimp.evaluation.comparison import Comparison, compare_importance
from pyimp.evaluation.models.model import Model, Training
from pyimp.evaluation.result import Importance, LossRise

__all__ = ["Comparison", "Importance", "LossRise", "Model", "Training", "compare_importance"]
