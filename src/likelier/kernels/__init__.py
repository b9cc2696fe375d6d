"""Compiled loops over integers and floats. No other package imports Numba."""
