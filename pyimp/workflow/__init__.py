"""The cpfa workflow: from a labelled multiway array to component importance."""

from pyimp._input.long import LongTable
from pyimp.workflow._alignment import Alignment as Alignment
from pyimp.workflow._cpfa import cpfa
from pyimp.workflow._estimator import CPFAClassifier
from pyimp.workflow._importance import ComponentImportance, pficpfa
from pyimp.workflow._measures import MEASURES, Performance, cpm
from pyimp.workflow._methods import Classifier as Classifier
from pyimp.workflow._plotcpfa import WeightsPlot, plotcpfa
from pyimp.workflow._preprocess import Center, LogRatio, Scale, Screen
from pyimp.workflow._preprocess import Preprocessor as Preprocessor
from pyimp.workflow._replication import Features as Features
from pyimp.workflow._replication import Replication as Replication
from pyimp.workflow._result import CPFAResult
from pyimp.workflow._rules import Rules as Rules
from pyimp.workflow._simulate import Simulation, simcpfa
from pyimp.workflow._study import Layout as Layout
from pyimp.workflow._tune import TunedCPFA, tunecpfa
from pyimp.workflow._wilks import ComponentWilksImportance

# The parts of results, imported above under their own names, are there for `storage` and not for users.
__all__ = [
    "MEASURES",
    "CPFAClassifier",
    "CPFAResult",
    "Center",
    "ComponentImportance",
    "ComponentWilksImportance",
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
