"""The workflow part of pyimp."""
