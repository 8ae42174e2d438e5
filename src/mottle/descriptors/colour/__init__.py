"""Colour descriptors: the mean, moments and histograms."""

from mottle.descriptors.colour.histogram import ColorHistogram, color_histogram
from mottle.descriptors.colour.moments import ColorMoments, MeanRGB, color_moments, mean_rgb

__all__ = ["ColorHistogram", "ColorMoments", "MeanRGB", "color_histogram", "color_moments", "mean_rgb"]
