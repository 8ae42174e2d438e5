"""Measures mottle against its peers."""
