"""The stepwise part of pyimp."""
