"""Turns matrices into fitted arrays."""
