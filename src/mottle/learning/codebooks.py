"""Bags of words and Fisher vectors, which pool local descriptors against a vocabulary learnt in training.

A row holds all of one picture's local descriptors, end to end, with ``length`` values each.
"""

import warnings
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from mottle._core.arrays import Floats
from mottle._core.tags import stored
from mottle.learning import current_seed
from mottle.learning.batches import row_batches
from mottle.learning.clustering import kmeans, nearest_centers
from mottle.learning.transforms import Projection, SquareRoot, Transformer, unit_rows

_SAMPLED_DESCRIPTORS = 30_000
_FISHER_COMPONENTS = 64


@stored("bag-of-words")
@dataclass(frozen=True, eq=False)
class BagOfWords(Transformer):
    """The share of a picture's descriptors that is nearest to each word."""

    centers: Annotated[Floats, "words length"]

    @classmethod
    def fit(cls, rows: Floats, length: int, words: int) -> "BagOfWords":
        sample = _sample_descriptors(rows, length)
        return cls(kmeans(sample, min(words, len(sample)), starts=1))

    def apply(self, rows: Floats) -> Floats:
        words, length = self.centers.shape
        found = nearest_centers(rows.reshape(-1, length), self.centers)[0].reshape(len(rows), -1)
        bins = found + words * np.arange(len(rows))[:, None]
        counts = np.bincount(bins.ravel(), minlength=len(rows) * words)
        return np.asarray(counts.reshape(len(rows), words) / found.shape[1], np.float32)

    def names(self, before: list[str]) -> list[str]:
        return [f"word{word}" for word in range(len(self.centers))]


@stored("fisher-vector")
@dataclass(frozen=True, eq=False)
class FisherVector(Transformer):
    """The improved Fisher vector (Perronnin, Sánchez and Mensink, 2010).

    It says how a picture's descriptors would move the means and spreads of a Gaussian mixture, after signed
    square roots and scaling to unit length.
    """

    projection: Projection
    shares: Annotated[Floats, "words"]
    """The weights of the mixture."""

    means: Annotated[Floats, "words components"]
    spreads: Annotated[Floats, "words components"]

    @classmethod
    def fit(cls, rows: Floats, length: int, words: int) -> "FisherVector":
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        sample = _sample_descriptors(rows, length)
        projection = Projection.principal(sample, _FISHER_COMPONENTS)
        points = np.tile(projection.apply(sample), (2 if len(sample) == 1 else 1, 1))
        mixture = GaussianMixture(
            min(words, len(points)),
            covariance_type="diag",
            init_params="k-means++",
            reg_covar=0.01 * float(points.var()) + 1e-8,
            max_iter=20,
            tol=0.02,
            random_state=current_seed(),
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            mixture.fit(points)
        parts = np.maximum(mixture.weights_, 1e-8), mixture.means_, np.sqrt(mixture.covariances_)
        return cls(projection, *(np.ascontiguousarray(part, np.float32) for part in parts))

    def apply(self, rows: Floats) -> Floats:
        width = rows.shape[1] // len(self.projection.mean) * max(*self.means.shape, len(self.projection.mean))
        return np.concatenate([self._encode(rows[batch]) for batch in row_batches(len(rows), 4 * width)])

    def names(self, before: list[str]) -> list[str]:
        places = list(np.ndindex(self.means.shape))
        return [f"{part}{word}_{axis}" for part in ("mean", "spread") for word, axis in places]

    def _encode(self, rows: Floats) -> Floats:
        means, precisions = self.means, self.spreads**-2
        points = self.projection.apply(rows.reshape(-1, len(self.projection.mean)))
        powers = np.concatenate([points, points**2], axis=1)
        posteriors = powers @ np.concatenate([means * precisions, -0.5 * precisions], axis=1).T
        posteriors += np.log(self.shares) - (np.log(self.spreads) + 0.5 * means**2 * precisions).sum(axis=1)
        # The floor keeps denormal numbers, which are very slow, out of the products below.
        posteriors = np.exp(np.maximum(posteriors - posteriors.max(axis=1, keepdims=True), -30))
        posteriors /= posteriors.sum(axis=1, keepdims=True)
        posteriors = posteriors.reshape(len(rows), -1, len(means)).transpose(0, 2, 1)
        mass = posteriors.sum(axis=2, keepdims=True)
        first, second = np.split(posteriors @ powers.reshape(len(rows), -1, powers.shape[1]), 2, axis=2)
        by_means = (first - mass * means) / self.spreads
        by_spreads = ((second - 2 * first * means + mass * means**2) * precisions - mass) / np.float32(2**0.5)
        vectors = np.stack([by_means, by_spreads], axis=1) / np.sqrt(self.shares)[:, None]
        return unit_rows(SquareRoot().apply(vectors.reshape(len(rows), -1)))


def _sample_descriptors(rows: Floats, length: int) -> Floats:
    local = rows.reshape(len(rows), -1, length)
    count = local.shape[0] * local.shape[1]
    picked = np.random.default_rng(current_seed()).choice(
        count, min(count, _SAMPLED_DESCRIPTORS), replace=False
    )
    return np.asarray(local[np.divmod(picked, local.shape[1])])
