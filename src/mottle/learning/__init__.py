"""Machine learning on matrices with a row for each sample. Nothing here knows of pixels or files."""

SEED = 0
"""Of every random choice, so that runs repeat."""
