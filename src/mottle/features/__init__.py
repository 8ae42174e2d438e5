"""Turns a spec into a recipe, and a recipe over many pictures into a matrix."""
