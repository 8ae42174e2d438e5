"""Turns pixels into numbers."""
