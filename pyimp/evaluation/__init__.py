"""What all importance shares: losses, samplers, the shuffling engine, tests and the result."""

from pyimp.evaluation.models.model import Model, Training

__all__ = ["Model", "Training"]
