"""From a `cpfa` result to a finding: which levels matter, whether it is chance, and a report of it all."""

from pyimp.workflow.findings._baselines import Baselines, baselines
from pyimp.workflow.findings._chance import ChanceTest, chance_test
from pyimp.workflow.findings._effects import CellEffects, cell_effects
from pyimp.workflow.findings._levels import level_importance
from pyimp.workflow.findings._report import report

__all__ = [
    "Baselines",
    "CellEffects",
    "ChanceTest",
    "baselines",
    "cell_effects",
    "chance_test",
    "level_importance",
    "report",
]
