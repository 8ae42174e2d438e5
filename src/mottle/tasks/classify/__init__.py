"""Training, scoring and using classifiers."""
