"""Exact inference by variable elimination. No other package imports its kernels."""
