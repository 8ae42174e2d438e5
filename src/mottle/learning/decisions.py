"""From calibrated probabilities to decisions: the classes' priors, doubt for novel rows, and a threshold for recall."""

from dataclasses import dataclass

import numpy as np

from mottle._core.arrays import Floats, Integers
from mottle._core.tags import stored

_HALF_FADED = 2.5
"""The novelty, in units of its limit, at which a probability has gone half way to chance."""


def prior_weights(labels: Integers, shares: Floats) -> Floats:
    """What each class's probability is multiplied by, for a model fitted to these labels to assume these shares.

    This is logit adjustment. With equal shares, the likeliest class is then the best guess for balanced accuracy.

    >>> prior_weights(np.array([0, 0, 0, 1]), np.array([0.5, 0.5])).round(2).tolist()
    [0.67, 2.0]
    """
    return np.asarray(shares * len(labels) / np.maximum(np.bincount(labels, minlength=len(shares)), 1))


def reweighted(probabilities: Floats, weights: Floats | None) -> Floats:
    """Probabilities under `prior_weights`, if there are any."""
    if weights is None:
        return probabilities
    weighted = (probabilities + 1e-300) * weights
    return np.asarray(weighted / weighted.sum(axis=1, keepdims=True))


def faded(probabilities: Floats, novelty: Floats) -> Floats:
    """Probabilities that fall toward chance as ``novelty``, in units of its limit, grows. Their order stays.

    A classifier's confidence means nothing far from its training rows, so past the limit it is mixed with chance.

    >>> faded(np.array([[0.98, 0.02]] * 3), np.array([1, 2.5, 10]))[:, 0].round(2).tolist()
    [0.98, 0.74, 0.5]
    """
    kept = 1 / (1 + (np.clip(novelty[:, None] - 1, 0, 100) / (_HALF_FADED - 1)) ** 3)
    return np.asarray(kept * probabilities + (1 - kept) / probabilities.shape[1])


@stored("recall-threshold")
@dataclass(frozen=True)
class RecallThreshold:
    """A class that is chosen whenever its probability reaches a threshold, and never otherwise.

    Attributes:
        index: The class's place in the model's `classes`.
        recall: The share of its pictures that was asked for.
        probability: The threshold.
        pictures: How many held-out pictures of the class it was set by.
    """

    index: int
    recall: float
    probability: float
    pictures: int

    @classmethod
    def fit(cls, probabilities: Floats, truth: Integers, index: int, recall: float) -> "RecallThreshold":
        """The highest threshold that a new picture of the class reaches with a chance of ``recall``.

        A new score falls below the k-th least of n held-out ones k times in n + 1, as in conformal prediction. With
        too few for that, it is their least, and with none it is a half.
        """
        held = np.sort(probabilities[truth == index, index])
        rank = max(int((1 - recall) * (len(held) + 1) + 1e-9), 1)
        return cls(index, recall, float(held[rank - 1]) if len(held) else 0.5, len(held))

    def decide(self, probabilities: Floats) -> Integers:
        """Each row's class."""
        others = np.where(np.arange(probabilities.shape[1]) == self.index, -1, probabilities).argmax(axis=1)
        return np.where(probabilities[:, self.index] >= self.probability, self.index, others)
