"""Finding defects from good samples."""
