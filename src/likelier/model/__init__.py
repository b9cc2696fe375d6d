"""The public model classes and their results, which convert between labels and indices."""
