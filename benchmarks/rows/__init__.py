"""One module for each family of speed rows. Each has ``rows()``, which yields `benchmarks.timing.Row`s."""
