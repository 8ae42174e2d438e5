"""Histograms of oriented gradients (Dalal and Triggs, 2005), with OpenCV's or scikit-image's values."""

from mottle.descriptors.hog.descriptor import HOG
from mottle.descriptors.hog.functions import hog

__all__ = ["HOG", "hog"]
