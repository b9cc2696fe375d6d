"""The inner loops of the base learners of the ensemble."""
