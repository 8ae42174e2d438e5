"""Turns pictures into models and results."""
