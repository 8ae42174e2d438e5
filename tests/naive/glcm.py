"""Co-occurrence, pair by pair, and Haralick's features straight from their formulas."""

import numpy as np


def matrix(image, offset, levels, mask=None):
    mask = np.ones(image.shape, bool) if mask is None else mask
    level = np.minimum(image.astype(int) * levels // 255, levels - 1)
    counts = np.zeros((levels, levels), int)
    for y, x in np.ndindex(image.shape):
        partner = y + offset[0], x + offset[1]
        if (
            0 <= partner[0] < image.shape[0]
            and 0 <= partner[1] < image.shape[1]
            and mask[y, x]
            and mask[partner]
        ):
            counts[level[y, x], level[partner]] += 1
    return counts


def entropy(shares):
    return -np.sum(shares[shares > 0] * np.log2(shares[shares > 0]))


def haralick(counts):
    if not counts.any():
        return np.zeros(13)
    p = (counts + counts.T) / (2 * counts.sum())
    i, j = np.indices(p.shape)

    def variance(values):
        return np.sum(p * (values - np.sum(p * values)) ** 2)

    def entropy_of(values):
        return entropy(np.bincount(values.ravel(), p.ravel()))

    mean, flat = np.sum(p * i), np.count_nonzero(p.sum(0)) == 1
    information = entropy(np.outer(p.sum(0), p.sum(1))) - entropy(p)
    return np.array(
        [
            np.sum(p**2),
            np.sum(p * (i - j) ** 2),
            1 if flat else np.sum(p * (i - mean) * (j - mean)) / variance(i),
            variance(i),
            np.sum(p / (1 + (i - j) ** 2)),
            np.sum(p * (i + j)),
            variance(i + j),
            entropy_of(i + j),
            entropy(p),
            variance(abs(i - j)),
            entropy_of(abs(i - j)),
            0 if flat else -information / entropy_of(i),
            np.sqrt(max(1 - np.exp(-2 * information), 0)),
        ]
    )
