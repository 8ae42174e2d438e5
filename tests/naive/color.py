"""Colour histograms and moments, straight from their definitions."""

import numpy as np


def votes(levels, channel, count):
    """Each pixel's share for each node: a tent round the node."""
    levels = levels.astype(float)[:, None]
    if channel == "hue":
        apart = np.abs(levels / 256 * count - np.arange(count))
        return np.maximum(1 - np.minimum(apart, count - apart), 0)
    place = levels / 255
    if channel in ("a", "b"):
        place = (np.arcsinh(np.clip(levels - 128, -80, 80) / 8) / np.arcsinh(10) + 1) / 2
    return np.maximum(1 - np.abs(place * (count - 1) - np.arange(count)), 0)


def joint_histogram(pixels, channels, counts):
    shares = [votes(*each) for each in zip(pixels.T, channels, counts, strict=True)]
    cube = np.einsum("pi,pj,pk->ijk", *shares) / len(pixels)
    if channels[0] != "hue":
        return cube.ravel()
    return np.concatenate([[cube[:, :, 0].sum()], cube[:, 0, 1:].sum(axis=0), cube[:, 1:, 1:].ravel()])


def moments(pixels):
    mean = pixels.mean(axis=0)
    return np.column_stack([mean, pixels.std(axis=0), np.cbrt(((pixels - mean) ** 3).mean(axis=0))]).ravel()
