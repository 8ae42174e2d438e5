"""LBP's relatives the slow and obvious way. Each gives maps of labels for an 8-bit picture, mirrored at its border."""

import numpy as np
from scipy import ndimage

from tests.naive.lbp import differences, labels


def riu2(bits):
    return labels(bits, "riu2").astype(int)


def magnitudes(steps):
    return np.floor(np.abs(steps) * 256 + 0.5) / 256


def clbp(image, points, radius, counted, mask):
    steps = differences(image, points, radius)
    sizes = magnitudes(steps)
    center = image >= image[mask].mean()
    return (riu2(steps >= 0) * (points + 2) + riu2(sizes >= sizes[counted].mean())) * 2 + center


def ltp(image, points, radius, threshold):
    steps = differences(image, points, radius)
    steps = np.sign(steps) * magnitudes(steps)
    return riu2(steps >= threshold), riu2(steps <= -threshold)


def var(image, points, radius):
    return differences(image, points, radius).var(axis=-1)


def mrelbp(image, points, radius, inner_radius, window, inner_window, counted):
    def samples(radius, window):
        medians = ndimage.median_filter(image, window)
        return medians[..., None] + (differences(medians, points, radius) if radius else 0)

    outer, inner = samples(radius, window), samples(inner_radius, inner_window)
    center = ndimage.median_filter(image, 3)
    around = riu2(outer - outer.mean(axis=-1, keepdims=True) >= -1 / 512)
    radial = riu2(outer - inner >= -1 / 512)
    return ((center >= center[counted].mean()) * (points + 2) + around) * (points + 2) + radial


def shares(labels, counted, bins):
    return np.bincount(labels[counted], minlength=bins) / counted.sum()
