"""Turns pixels into other pixels."""
