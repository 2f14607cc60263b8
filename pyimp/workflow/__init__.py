"""The cpfa workflow: from a labelled multiway array to component importance."""

from pyimp._input.long import LongTable
from pyimp.simulate import Simulation, simcpfa
from pyimp.workflow import _wilks as _wilks  # It registers itself with wilks_importance.
from pyimp.workflow._components import SAME_COMPONENT as SAME_COMPONENT
from pyimp.workflow._components import Alignment as Alignment
from pyimp.workflow._components import align_components as align_components
from pyimp.workflow._cpfa import cpfa
from pyimp.workflow._importance import pficpfa
from pyimp.workflow._measures import MEASURES, Performance, cpm
from pyimp.workflow._methods import DEFAULT_METHODS as DEFAULT_METHODS
from pyimp.workflow._methods import Classifier as Classifier
from pyimp.workflow._methods import Method as Method
from pyimp.workflow._methods import check_methods as check_methods
from pyimp.workflow._methods import grid_key as grid_key
from pyimp.workflow._options import CPFAKeywords as CPFAKeywords
from pyimp.workflow._options import CPFAOptions as CPFAOptions
from pyimp.workflow._options import CPFARules as CPFARules
from pyimp.workflow._plotcpfa import WeightsPlot, plotcpfa
from pyimp.workflow._plotcpfa import shown_weights as shown_weights
from pyimp.workflow._preprocess import Center, LogRatio, Scale, Screen
from pyimp.workflow._preprocess import Preprocessor as Preprocessor
from pyimp.workflow._replication import Features as Features
from pyimp.workflow._replication import Replication as Replication
from pyimp.workflow._result import CPFAResult
from pyimp.workflow._study import Layout as Layout
from pyimp.workflow._study import Study as Study
from pyimp.workflow._tune import CPFAClassifier, CPFARegressor, TunedCPFA, tunecpfa
from pyimp.workflow.task import Classes as Classes
from pyimp.workflow.task import Numbers as Numbers

# The parts of results, imported above under their own names, are for `storage` and pyimpr, not for users.
__all__ = [
    "MEASURES",
    "CPFAClassifier",
    "CPFARegressor",
    "CPFAResult",
    "Center",
    "LogRatio",
    "LongTable",
    "Performance",
    "Scale",
    "Screen",
    "Simulation",
    "TunedCPFA",
    "WeightsPlot",
    "cpfa",
    "cpm",
    "pficpfa",
    "plotcpfa",
    "simcpfa",
    "tunecpfa",
]
