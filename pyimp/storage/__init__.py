"""Saving and loading results and fitted models, without pickle."""

from pyimp.storage._file import load, save

__all__ = ["load", "save"]
