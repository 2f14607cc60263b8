"""The cpfa workflow: from a labelled multiway array to component importance."""

from pyimp.workflow._cpfa import cpfa
from pyimp.workflow._estimator import CPFAClassifier
from pyimp.workflow._importance import ComponentImportance, pficpfa
from pyimp.workflow._measures import MEASURES, Performance, cpm
from pyimp.workflow._plotcpfa import WeightsPlot, plotcpfa
from pyimp.workflow._preprocess import Center, LogRatio, Scale, Screen
from pyimp.workflow._result import CPFAResult
from pyimp.workflow._samples import LongTable
from pyimp.workflow._simulate import Simulation, simcpfa
from pyimp.workflow._tune import TunedCPFA, tunecpfa
from pyimp.workflow._wilks import ComponentWilksImportance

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
