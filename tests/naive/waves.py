"""Gabor magnitudes and LPQ's values from whole two-dimensional filters, for windows inside the picture."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def correlate(image, weights):
    return np.einsum("yxij,ij->yx", sliding_window_view(image.astype(float), weights.shape), weights)


def gabor_magnitude(image, wavelength, angle, margin):
    reach = int(np.ceil(wavelength))
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    gaussian = np.exp(-(x**2 + y**2) / (2 * (0.4 * wavelength) ** 2))
    gaussian /= gaussian.sum()
    weights = gaussian * np.exp(2j * np.pi * (x * np.cos(angle) - y * np.sin(angle)) / wavelength)
    return np.abs(correlate(image, np.pad(weights - weights.sum() * gaussian, margin - reach)))


def lpq_filters(window):
    y, x = np.indices((window, window)) - window // 2
    waves = [np.exp(-2j * np.pi * phase / window) for phase in (x, y, x + y, x - y)]
    return np.array([part for wave in waves for part in (wave.real, wave.imag)])


def lpq_values(image, window):
    return np.stack([correlate(image, weights) for weights in lpq_filters(window)], axis=-1)
