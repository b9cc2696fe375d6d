"""Stacking: a log-linear pool of predictors, and the default model, which pools networks."""
