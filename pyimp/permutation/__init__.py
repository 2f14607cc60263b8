"""The permutation part of pyimp."""
