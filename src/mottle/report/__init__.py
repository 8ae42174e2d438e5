"""Turns results into HTML and pictures."""
