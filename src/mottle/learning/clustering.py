"""k-means, and choosing k."""

import warnings
from dataclasses import dataclass

import numpy as np

from mottle.arrays import Floats, Integers
from mottle.learning.distances import pairwise, slabs, squared_euclidean
from mottle.learning.stages import SEED

_TRIED = (*range(1, 13), 14, 16, 18, 20, 25, 30)
_NEARLY_BEST = 0.95
_WEAK_SILHOUETTE = 0.25
_CHOOSING_ROWS = 2000


def kmeans(rows: Floats, k: int, *, starts: int) -> Floats:
    """The centres of the best of some seeded starts."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits

    # With one OpenMP thread the result is the same on any number of cores, and a forked process cannot hang.
    with (
        threadpool_limits(1, "openmp"),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        fitted = KMeans(k, n_init=starts, max_iter=100, random_state=SEED).fit(rows)
    return np.ascontiguousarray(fitted.cluster_centers_, np.float32)


def nearest(rows: Floats, centres: Floats) -> tuple[Integers, Floats]:
    """Each row's nearest centre, and its squared distance from it."""
    index, squares = np.empty(len(rows), np.int64), np.empty(len(rows), np.float32)
    for slab in slabs(len(rows), len(centres)):
        distances = squared_euclidean(rows[slab], centres)
        index[slab], squares[slab] = distances.argmin(axis=1), distances.min(axis=1)
    return index, squares


@dataclass(frozen=True)
class Attempt:
    """How well one number of groups fits."""

    k: int
    unexplained: float
    """The share of the variance that is left within the groups: the elbow's curve."""

    silhouette: float | None


def try_counts(points: Floats, given: int | None = None, least_size: int = 2) -> list[Attempt]:
    """k-means on a sample of some distinct points, for the usual values of k and the given one."""
    sample = points[np.random.default_rng(SEED).permutation(len(points))[:_CHOOSING_ROWS]]
    sample = sample - sample.mean(axis=0)
    distances = pairwise(sample, sample, "euclidean")
    most = min(len(sample), max(2, len(sample) // least_size))
    attempts = []
    for k in sorted({k for k in _TRIED if k <= most} | {min(given or 1, len(sample))}):
        labels, squares = nearest(sample, kmeans(sample, k, starts=3))
        unexplained = float(squares.sum() / (np.vdot(sample, sample) or 1))
        attempts.append(Attempt(k, min(unexplained, 1.0), silhouette(distances, labels) if k > 1 else None))
    return attempts


def choose_k(attempts: list[Attempt]) -> tuple[int, str]:
    """The fewest groups whose silhouette is nearly the best, and the reason in words."""
    scores = {each.k: each.silhouette for each in attempts if each.silhouette is not None}
    if not scores:
        return 1, "there is nothing to tell apart"
    best = max(scores, key=scores.__getitem__)
    k = min(
        each
        for each, score in scores.items()
        if score >= scores[best] - (1 - _NEARLY_BEST) * abs(scores[best])
    )
    tried = f"of those tried, 2 to {max(scores)}"
    if k == best:
        reason = f"that number has the highest silhouette ({scores[k]:.2f}) {tried}"
    else:
        highest = f"{scores[best]:.2f} at {best} groups, {tried}"
        reason = f"the fewest whose silhouette ({scores[k]:.2f}) is near the highest ({highest})"
    return k, reason + (
        "; the groups are weak, and shade into one another" if scores[k] < _WEAK_SILHOUETTE else ""
    )


def silhouette(distances: Floats, labels: Integers) -> float:
    """The mean, over points, of how much nearer their own group is than the next (Rousseeuw, 1987): -1 to 1.

    >>> line = np.array([[0.0], [1], [5], [6]])
    >>> round(silhouette(np.abs(line - line.T), np.array([0, 0, 1, 1])), 3)
    0.798
    """
    labels = np.unique(labels, return_inverse=True)[1]
    sizes, own = np.bincount(labels), (np.arange(len(labels)), labels)
    if len(sizes) < 2:
        return 0.0
    sums = distances @ np.eye(len(sizes), dtype=np.float32)[labels]
    within = sums[own] / np.maximum(sizes[labels] - 1, 1)
    sums[own] = np.inf
    between = (sums / sizes).min(axis=1)
    return float(
        np.mean((between - within) / np.maximum(np.maximum(between, within), 1e-20) * (sizes[labels] > 1))
    )
