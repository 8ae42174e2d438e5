"""Nearest neighbours by brute force."""

import numpy as np

from mottle._core.arrays import Floats, Integers
from mottle._numba.jit import summing_kernel
from mottle.errors import DataError
from mottle.learning.distances import Distance, hellinger_map, pairwise, slabs, squared_euclidean


def nearest_neighbors(
    rows: Floats, references: Floats, count: int = 1, groups: tuple[Integers, Integers] | None = None
) -> tuple[Integers, Floats]:
    """The indices of each row's nearest references, in no order, and the squared Euclidean distances to them.

    Both have the shape (rows, count). Given the ``groups`` of the rows and of the references, those of a row's
    own group are infinitely far from it.

    >>> nearest_neighbors(np.array([[4.0]]), np.array([[0.0], [6.0]]))
    (array([[1]]), array([[4.]], dtype=float32))
    """
    indices, squares = np.empty((len(rows), count), np.int64), np.empty((len(rows), count), np.float32)
    for slab in slabs(len(rows), len(references) * (1 if count == 1 else 4)):  # Partitioning takes memory.
        distances = squared_euclidean(rows[slab], references)
        if groups is not None:
            distances[groups[0][slab, None] == groups[1]] = np.inf
        indices[slab] = k_smallest(distances, count)
        squares[slab] = np.take_along_axis(distances, indices[slab], axis=1)
    return indices, squares


def k_smallest(distances: Floats, count: int) -> Integers:
    """The columns of each row's ``count`` smallest distances, in no order."""
    if count == 1:
        return np.asarray(distances.argmin(axis=1, keepdims=True))
    return np.argpartition(distances, count - 1)[:, :count]


def nearest_by_class(distances: Floats, counts: Integers) -> tuple[Integers, Floats]:
    """The column and the value of each class's least distance, for columns in runs of ``counts`` by class."""
    starts, columns = np.cumsum(counts) - counts, distances.shape[1]
    least = np.minimum.reduceat(distances, starts, axis=1)
    is_least = distances == np.repeat(least, counts, axis=1)
    candidates = np.where(is_least, np.arange(columns, dtype=np.int32), columns)
    return np.minimum.reduceat(candidates, starts, axis=1), least


def distances_to(query: Floats, rows: Floats, distance: Distance) -> Floats:
    """The distance from one row to each of many, which is exactly 0 where they are equal.

    >>> distances_to(np.array([1e4, 0], np.float32), np.array([[1e4, 0], [1e4, 0.5]], np.float32), "euclidean")
    array([0. , 0.5], dtype=float32)
    """
    if rows.shape[1:] != query.shape:
        raise DataError(f"rows of {len(query)} and {rows.shape[1]} values cannot be compared")
    if distance == "hellinger" and min(query.min(), rows.min()) >= 0:
        query, rows, distance = hellinger_map(query[None])[0], hellinger_map(rows), "euclidean"
    if (
        distance == "euclidean"
    ):  # `pairwise` expands the square into a matrix product, which loses small distances.
        distances = np.empty(len(rows), np.float32)
        _exact_euclidean(query, rows, distances)
    else:
        distances = pairwise(query[None], rows, distance)[0]
        distances[(rows == query).all(axis=1)] = 0
    return distances


@summing_kernel
def _exact_euclidean(query: Floats, rows: Floats, distances: Floats) -> None:
    for i in range(len(rows)):
        row = rows[i]
        total = 0.0
        for k in range(len(query)):
            gap = np.float64(query[k] - row[k])
            total += gap * gap
        distances[i] = np.sqrt(total)
