"""Gabor energy (Manjunath and Ma, 1996)."""

from mottle.descriptors.gabor.descriptor import Gabor, gabor

__all__ = ["Gabor", "gabor"]
