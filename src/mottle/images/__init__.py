"""Turns files, folders, manifests and slides into pixels."""
