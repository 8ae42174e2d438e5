"""Turning scores into probabilities that mean what they say."""

import numpy as np

from mottle._core.arrays import Floats, Integers

ABSENT = np.float32(-1e9)
"""The score of a class that a model had no training picture of."""

_MOST_ROWS = 10_000


def softmax(scores: Floats, sharpness: float) -> Floats:
    """Probabilities in the scores' order, so that sharpness never changes which class wins."""
    weights = np.exp((scores - scores.max(axis=1, keepdims=True)).astype(np.float64) * sharpness)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def fit_sharpness(scores: Floats, truth: Integers) -> float:
    """The sharpness at which held-out pictures are, on average, as sure as they are right.

    This is temperature scaling (Guo et al., 2017), fitted to the confidence in the winning class and not to
    the likelihood, which a few mislabelled pictures would dominate. As in Laplace's rule of succession, a
    short run without mistakes does not count as certainty.
    """
    if not len(truth):
        return 1.0
    step = -(-len(truth) // _MOST_ROWS)
    scores, truth = scores[::step], truth[::step]
    right = (np.sum(scores.argmax(axis=1) == truth) + 0.5) / (len(truth) + 1)
    gaps = scores - scores.max(axis=1, keepdims=True)
    low, high = -5.0, 12.0
    for _ in range(16):
        middle = (low + high) / 2
        confidence = np.mean(1 / np.exp(gaps * np.float32(np.exp(middle))).sum(axis=1))
        low, high = (middle, high) if confidence < right else (low, middle)
    return float(np.exp((low + high) / 2))
