"""Finds faces, and compares them with a gallery."""
