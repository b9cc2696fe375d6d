"""Structure learning and parameter estimation."""
