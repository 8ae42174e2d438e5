"""Small types and helpers that every package uses."""
