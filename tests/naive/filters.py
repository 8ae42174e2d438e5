"""Blur and Tan-Triggs in float64, straight from their definitions."""

import math

import numpy as np
from scipy import ndimage


def blurred(image, sigma):
    radius = math.ceil(3 * sigma)
    return ndimage.gaussian_filter(image.astype(float), sigma, mode="mirror", radius=radius, axes=(0, 1))


def tan_triggs(image):
    detail = blurred(image**0.2, 1) - blurred(image**0.2, 2)
    detail /= np.mean(np.abs(detail) ** 0.1) ** 10
    detail /= np.mean(np.minimum(10, np.abs(detail)) ** 0.1) ** 10
    return (np.tanh(detail / 10) + 1) / 2
