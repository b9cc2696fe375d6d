"""Analyses of a posterior: attribution, sensitivity, value of information and expected loss."""
