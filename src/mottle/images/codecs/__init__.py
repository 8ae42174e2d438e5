"""Decodes each picture format."""
