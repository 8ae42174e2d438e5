"""Naming pictures after a reference or a few of each kind."""
