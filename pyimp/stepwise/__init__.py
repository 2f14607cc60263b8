"""Stepwise cluster trees, their ensembles, and Wilks' Lambda importance."""

from pyimp.evaluation.elimination import FeatureElimination
from pyimp.stepwise._base import StepwiseSummary
from pyimp.stepwise._classifier import SCEClassifier
from pyimp.stepwise._elimination import rfe_sce
from pyimp.stepwise._ensemble import Draws
from pyimp.stepwise._ensemble import tree_weights as tree_weights
from pyimp.stepwise._goodness import GoodnessOfFit, goodness_of_fit
from pyimp.stepwise._importance import of_replications as of_replications
from pyimp.stepwise._importance import wilks_importance
from pyimp.stepwise._regressors import SCA, SCE
from pyimp.stepwise._rules import TreeRules
from pyimp.stepwise._rules import check_rules as check_rules
from pyimp.stepwise._trees import ClusterTrees

__all__ = [
    "SCA",
    "SCE",
    "ClusterTrees",
    "Draws",
    "FeatureElimination",
    "GoodnessOfFit",
    "SCEClassifier",
    "StepwiseSummary",
    "TreeRules",
    "goodness_of_fit",
    "rfe_sce",
    "wilks_importance",
]
