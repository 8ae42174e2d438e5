"""k-means."""

import warnings

import numpy as np

from mottle.arrays import Floats, Integers
from mottle.learning.distances import slabs, squared_euclidean
from mottle.learning.stages import SEED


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
