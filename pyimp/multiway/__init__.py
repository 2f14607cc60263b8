"""Decompositions of multiway data: arrays in, component weights out."""

from pyimp._input.containers import check_samples
from pyimp.multiway._constraints import Constraint, match_constraints
from pyimp.multiway._diagnostics import FitWarning, core_consistency
from pyimp.multiway._parafac import Parafac
from pyimp.multiway._parafac2 import Parafac2
from pyimp.multiway._pca import PCA
from pyimp.multiway._search import DEGENERATE

__all__ = [
    "DEGENERATE",
    "PCA",
    "Constraint",
    "FitWarning",
    "Parafac",
    "Parafac2",
    "check_samples",
    "core_consistency",
    "match_constraints",
]
