"""Exact distances from one row to many."""

import numpy as np

from mottle._core.arrays import Floats
from mottle._numba.jit import summing_kernel
from mottle.errors import DataError
from mottle.learning.distances import Distance, pairwise, shares


def distances_to(query: Floats, rows: Floats, distance: Distance) -> Floats:
    """The distance from one row to each of many, which is exactly 0 where they are equal.

    >>> distances_to(np.array([1e4, 0], np.float32), np.array([[1e4, 0], [1e4, 0.5]], np.float32), "euclidean")
    array([0. , 0.5], dtype=float32)
    """
    if rows.shape[1:] != query.shape:
        raise DataError(f"rows of {len(query)} and {rows.shape[1]} values cannot be compared")
    # For these two, `pairwise` expands the square into a matrix product, which loses small distances.
    if distance == "euclidean":
        return _euclidean(query, rows)
    if distance == "hellinger" and min(query.min(), rows.min()) >= 0:
        return _euclidean(np.sqrt(shares(query[None]) / 2)[0], np.sqrt(shares(rows) / 2))
    distances = pairwise(query[None], rows, distance)[0]
    distances[(rows == query).all(axis=1)] = 0
    return np.asarray(distances)


def _euclidean(query: Floats, rows: Floats) -> Floats:
    distances = np.empty(len(rows), np.float32)
    _euclidean_kernel(query, rows, distances)
    return distances


@summing_kernel
def _euclidean_kernel(query: Floats, rows: Floats, distances: Floats) -> None:
    for i in range(len(rows)):
        row = rows[i]
        total = 0.0
        for k in range(len(query)):
            gap = np.float64(query[k] - row[k])
            total += gap * gap
        distances[i] = np.sqrt(total)
