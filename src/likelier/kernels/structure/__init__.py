"""Kernels of the structure search: local scores, parent sets and moves between orders."""
