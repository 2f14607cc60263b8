"""Simulated multiway data whose sample weights carry class labels."""

from pyimp.simulate._simcpfa import Simulation, simcpfa

__all__ = ["Simulation", "simcpfa"]
