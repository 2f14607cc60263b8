"""From a `cpfa` result to a finding: which levels matter, whether it is chance, and a report of it all."""

from pyimp.workflow.findings._effects import CellEffects, cell_effects
from pyimp.workflow.findings._levels import level_importance

__all__ = ["CellEffects", "cell_effects", "level_importance"]
