"""Interchange formats for Bayesian networks, and the model file."""
