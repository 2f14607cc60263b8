"""Parafac2: its slices, its sweeps and the placing of new slices."""
