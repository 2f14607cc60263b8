"""The multiway part of pyimp."""
