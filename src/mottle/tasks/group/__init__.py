"""Sorting pictures into groups without labels."""
