"""Entry points: fitting, loading and evaluating every kind of model."""
