"""Decompositions of multiway data: arrays in, component weights out."""

from pyimp._input.containers import check_samples
from pyimp.multiway._base import Decomposition as Decomposition
from pyimp.multiway._constrained.codes import Constraint
from pyimp.multiway._constrained.codes import match_constraints as match_constraints
from pyimp.multiway._diagnostics import FitWarning, core_consistency
from pyimp.multiway._filling import fill as fill
from pyimp.multiway._filling import learn_filling as learn_filling
from pyimp.multiway._npls import NPLS
from pyimp.multiway._parafac import Parafac
from pyimp.multiway._parafac2 import Parafac2
from pyimp.multiway._pca import PCA
from pyimp.multiway._projection import Projection as Projection
from pyimp.multiway._projection import SliceProjection as SliceProjection
from pyimp.multiway._search import DEGENERATE
from pyimp.multiway._tensorly import solver_kind as solver_kind

__all__ = [
    "DEGENERATE",
    "NPLS",
    "PCA",
    "Constraint",
    "FitWarning",
    "Parafac",
    "Parafac2",
    "check_samples",
    "core_consistency",
]
