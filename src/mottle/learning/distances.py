"""Distances between every row of one matrix and every row of another."""

from collections.abc import Callable, Iterator
from typing import Literal, TypeAlias

import numpy as np

from mottle.arrays import Floats
from mottle.errors import DataError
from mottle.jit import summing_kernel

Distance: TypeAlias = Literal["euclidean", "chi-square"]
_TINY = np.float32(1e-30)
_CACHED_VALUES = 2**16
_SLAB_VALUES = 2**23


def pairwise(queries: Floats, references: Floats, distance: Distance) -> Floats:
    """Distances of shape (queries, references), as float32.

    >>> pairwise(np.array([[1.0, 0.0]]), np.array([[0.0, 1.0], [1.0, 0.0]]), "chi-square").tolist()
    [[2.0, 0.0]]
    """
    queries, references = (np.ascontiguousarray(rows, np.float32) for rows in (queries, references))
    if queries.shape[1] != references.shape[1]:
        raise DataError(f"rows of {queries.shape[1]} and {references.shape[1]} values cannot be compared")
    return _DISTANCES[distance](queries, references)


def slabs(count: int, width: int) -> Iterator[slice]:
    """Runs of rows short enough that ``width`` values for each take little memory."""
    step = max(1, _SLAB_VALUES // max(width, 1))
    return (slice(start, start + step) for start in range(0, max(count, 1), step))


def squared_euclidean(queries: Floats, references: Floats) -> Floats:
    """By one matrix product. Centre the rows first, or float32 loses the small distances."""
    squares = queries @ references.T
    squares *= -2
    squares += np.einsum("ij,ij->i", queries, queries)[:, None]
    squares += np.einsum("ij,ij->i", references, references)
    return np.asarray(np.maximum(squares, 0, out=squares))


def _euclidean(queries: Floats, references: Floats) -> Floats:
    centre = references.mean(axis=0)
    squares = squared_euclidean(queries - centre, references - centre)
    return np.asarray(np.sqrt(squares, out=squares))


def _chi_square(queries: Floats, references: Floats) -> Floats:
    """Σ (a - b)² / (|a| + |b|), which for histograms is the usual form."""
    distances = np.empty((len(queries), len(references)), np.float32)
    _chi_square_kernel(queries, references, max(1, _CACHED_VALUES // queries.shape[1]), distances)
    return distances


@summing_kernel
def _chi_square_kernel(queries: Floats, references: Floats, band: int, distances: Floats) -> None:
    for start in range(0, len(references), band):
        for i in range(len(queries)):
            query = queries[i]
            for j in range(start, min(start + band, len(references))):
                reference = references[j]
                total = np.float32(0)
                for k in range(len(query)):
                    gap = query[k] - reference[k]
                    total += gap * gap / (abs(query[k]) + abs(reference[k]) + _TINY)
                distances[i, j] = total


_DISTANCES: dict[str, Callable[[Floats, Floats], Floats]] = {
    "euclidean": _euclidean,
    "chi-square": _chi_square,
}
