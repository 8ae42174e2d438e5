"""Machine learning on matrices with a row for each sample. Nothing here knows of pixels or files."""
