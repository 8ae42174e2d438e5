"""Distances between rows, and nearest neighbours by brute force.

All but ``euclidean`` compare histograms, and refuse negative values. With a from the query and b from the reference:

    chi-square       Σ (a - b)² / (a + b), on the values as given
    kl               Σ a ln(a / b), after `SMOOTHING`
    jensen-shannon   the mean of each row's KL divergence from their average, from 0 to ln 2
    intersection     1 - Σ min(a, b), from 0 to 1
    hellinger        √(1 - Σ √(a b)), from 0 to 1

The last four first scale each row to sum to 1. So a row that joins several histograms of equal sum gives the mean
over those histograms (for ``hellinger``, the root mean square), and an empty row counts as uniform.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from mottle._core.arrays import Floats, Integers
from mottle._numba.jit import summing_kernel
from mottle.errors import DataError, unknown_name
from mottle.learning.batches import row_batches

Distance: TypeAlias = Literal["euclidean", "kl", "jensen-shannon", "chi-square", "intersection", "hellinger"]
SMOOTHING = 1e-3
"""For KL divergence, this share of both histograms is spread evenly over the bins, so that none is empty."""

_TINY = np.float32(1e-30)
_CACHED_VALUES = 2**16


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
    # Partitioning takes memory.
    for batch in row_batches(len(rows), len(references) * (1 if count == 1 else 4)):
        distances = squared_euclidean(rows[batch], references)
        if groups is not None:
            distances[groups[0][batch, None] == groups[1]] = np.inf
        indices[batch] = k_smallest(distances, count)
        squares[batch] = np.take_along_axis(distances, indices[batch], axis=1)
    return indices, squares


def least_distances(columns: Floats, references: Floats) -> Floats:
    """Each column's Euclidean distance from its nearest reference row. It is several times faster than finding which.

    >>> least_distances(np.array([[4.0, 1]]), np.array([[0.0], [6.0]])).tolist()
    [2.0, 1.0]
    """
    extended = np.vstack([columns, np.ones(columns.shape[1], columns.dtype)])
    weights = np.column_stack([-2 * references, np.einsum("ij,ij->i", references, references)])
    squares, step = np.einsum("ij,ij->j", columns, columns), max(1, _CACHED_VALUES // len(references))
    for start in range(0, len(squares), step):
        squares[start : start + step] += (weights @ extended[:, start : start + step]).min(axis=0)
    return np.asarray(np.sqrt(np.maximum(squares, 0)))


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
    # `pairwise` expands the square into a matrix product, which loses small distances.
    if distance == "euclidean":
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


def pairwise(queries: Floats, references: Floats, distance: Distance) -> Floats:
    """Distances of shape (queries, references), as float32.

    >>> pairwise(np.array([[1.0, 0.0]]), np.array([[0.0, 1.0], [1.0, 0.0]]), "chi-square").tolist()
    [[2.0, 0.0]]
    """
    queries, references = (np.ascontiguousarray(rows, np.float32) for rows in (queries, references))
    if queries.shape[1] != references.shape[1]:
        raise DataError(f"rows of {queries.shape[1]} and {references.shape[1]} values cannot be compared")
    if distance not in _DISTANCES:
        raise unknown_name("distance", distance, _DISTANCES)
    if distance != "euclidean" and (least := min(queries.min(initial=0), references.min(initial=0))) < 0:
        raise DataError(
            f"{distance} compares histograms, but these features have negative values such as {least:.3g}: "
            "use euclidean, or histogram features without standardize, pca and weight"
        )
    return _DISTANCES[distance](queries, references)


def squared_lengths(rows: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def squared_euclidean(queries: Floats, references: Floats, lengths: Floats | None = None) -> Floats:
    """Squared distances by one matrix product. Centre the rows first, or float32 loses the small ones.

    For one query, the references' `squared_lengths` take longer than the rest, so a model keeps them as ``lengths``.
    """
    squares = queries @ references.T
    squares *= -2
    squares += squared_lengths(queries)[:, None]
    squares += squared_lengths(references) if lengths is None else lengths
    return np.asarray(np.maximum(squares, 0, out=squares))


def hellinger_map(histograms: Floats) -> Floats:
    """Rows whose Euclidean distances are the histograms' Hellinger distances."""
    return np.sqrt(_normalized(histograms) / 2)


def _normalized(rows: Floats) -> Floats:
    """Each histogram scaled to sum to 1. An empty one becomes uniform.

    >>> _normalized(np.array([[3.0, 1.0], [0.0, 0.0]])).tolist()
    [[0.75, 0.25], [0.5, 0.5]]
    """
    totals = rows.sum(axis=1, keepdims=True)
    return np.asarray(np.divide(rows, totals, out=np.full_like(rows, 1 / rows.shape[1]), where=totals > 0))


def _euclidean(queries: Floats, references: Floats) -> Floats:
    center = references.mean(axis=0)
    squares = squared_euclidean(queries - center, references - center)
    return np.asarray(np.sqrt(squares, out=squares))


def _hellinger(queries: Floats, references: Floats) -> Floats:
    return _euclidean(hellinger_map(queries), hellinger_map(references))


def _kl(queries: Floats, references: Floats) -> Floats:
    # The two sums nearly cancel for similar histograms, which float32 would not survive.
    a, b = (
        (1 - SMOOTHING) * _normalized(rows.astype(np.float64)) + SMOOTHING / rows.shape[1]
        for rows in (queries, references)
    )
    divergences = _negative_entropy(a)[:, None] - a @ np.log(b).T
    return np.asarray(np.maximum(divergences, 0), np.float32)


def _jensen_shannon(queries: Floats, references: Floats) -> Floats:
    """In NumPy, whose logarithm is vectorised where Numba's is not, a cache-sized band at a time."""
    a, b = (_normalized(rows) / 2 + _TINY for rows in (queries, references))
    of_averages = np.empty((len(a), len(b)), np.float32)
    band = _cached_rows(b)
    run = max(1, band // max(len(b), 1))
    for start in range(0, len(b), band):
        for first in range(0, len(a), run):
            averages = a[first : first + run, None] + b[start : start + band]
            of_averages[first : first + run, start : start + band] = _negative_entropy(averages)
    separate = (_negative_entropy(2 * a)[:, None] + _negative_entropy(2 * b)) / 2
    return np.asarray(np.maximum(separate - of_averages, 0))


def _negative_entropy(histograms: Floats) -> Floats:
    return np.asarray(np.einsum("...k,...k->...", histograms, np.log(histograms)))


def _intersection(queries: Floats, references: Floats) -> Floats:
    """As half the sum of the gaps, which is exactly zero for equal histograms."""
    return _sum_gaps(_normalized(queries), _normalized(references), squared=False) / 2


def _cached_rows(references: Floats) -> int:
    """How many references fit in the processor's cache."""
    return int(max(1, _CACHED_VALUES // references.shape[1]))


def _sum_gaps(queries: Floats, references: Floats, *, squared: bool) -> Floats:
    distances = np.empty((len(queries), len(references)), np.float32)
    _sum_gaps_kernel(queries, references, _cached_rows(references), squared, distances)
    return distances


@summing_kernel
def _sum_gaps_kernel(
    queries: Floats, references: Floats, band: int, squared: bool, distances: Floats
) -> None:
    """Σ (a - b)² / (a + b) if ``squared``, else Σ |a - b|."""
    for start in range(0, len(references), band):
        for i in range(len(queries)):
            query = queries[i]
            for j in range(start, min(start + band, len(references))):
                reference = references[j]
                total = np.float32(0)
                if squared:
                    for k in range(len(query)):
                        gap = query[k] - reference[k]
                        total += gap * gap / (query[k] + reference[k] + _TINY)
                else:
                    for k in range(len(query)):
                        total += abs(query[k] - reference[k])
                distances[i, j] = total


_DISTANCES: dict[str, Callable[[Floats, Floats], Floats]] = {
    "euclidean": _euclidean,
    "kl": _kl,
    "jensen-shannon": _jensen_shannon,
    "chi-square": partial(_sum_gaps, squared=True),
    "intersection": _intersection,
    "hellinger": _hellinger,
}
