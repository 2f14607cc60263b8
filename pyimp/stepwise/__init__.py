"""Stepwise cluster trees, their ensembles, and Wilks' Lambda importance."""

from pyimp.stepwise._base import StepwiseSummary
from pyimp.stepwise._classifier import SCEClassifier
from pyimp.stepwise._ensemble import Draws
from pyimp.stepwise._importance import WilksImportance, wilks_importance
from pyimp.stepwise._regressors import SCA, SCE
from pyimp.stepwise._rules import Rules
from pyimp.stepwise._trees import ClusterTrees

__all__ = [
    "SCA",
    "SCE",
    "ClusterTrees",
    "Draws",
    "Rules",
    "SCEClassifier",
    "StepwiseSummary",
    "WilksImportance",
    "wilks_importance",
]
