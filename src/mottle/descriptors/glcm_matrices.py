"""Whole co-occurrence matrices in scikit-image's layout, (levels, levels, offsets), and their statistics.

`haralick` is quicker from a picture, since it never builds the matrix. These kernels serve callers who hold the
matrix, and may have altered it, so each statistic reads all of it afresh and assumes nothing of its values.

The offsets' matrices are interleaved, so the kernels take ``rows`` of shape (levels, levels × offsets). Whole rows
are added into running sums, which vectorises for any number of offsets, and the offsets are separated at the end.
"""

import math

import numpy as np

from mottle._core.arrays import Array, Floats, Integers
from mottle._numba.jit import kernel

_FLAT = 1e-15
"""Below this standard deviation, scikit-image takes the correlation to be 1."""


def count_pairs(pixels: Array, offsets: Integers, levels: int, symmetric: bool, normed: bool) -> Array:
    """The matrices of a picture whose values are all below ``levels``: uint32, or float64 if ``normed``."""
    counts = np.zeros((levels, levels, len(offsets)), np.uint32)
    # A small picture is counted both ways sooner than its matrices are added to their transposes.
    both_ways = symmetric and pixels.size < levels * levels // 2
    add_pairs(pixels, offsets, levels, counts.reshape(-1))
    if both_ways:
        add_pairs(pixels, -offsets, levels, counts.reshape(-1))
    elif symmetric:
        _add_transpose(counts)
    if not normed:
        return counts
    shares = np.empty(counts.shape)
    _normalize(counts.reshape(levels, -1), shares.reshape(levels, -1))
    return shares


@kernel
def add_pairs(pixels: Array, offsets: Integers, levels: int, counts: Array) -> None:
    """Count a picture's pairs into flat, interleaved matrices."""
    height, width = pixels.shape
    row_step, step = np.uint64(levels * len(offsets)), np.uint64(len(offsets))
    # All offsets take a row in turn, since their entries for a pair of levels share a cache line.
    for y in range(height):
        for index in range(len(offsets)):
            down, right = offsets[index, 0], offsets[index, 1]
            if 0 <= y + down < height:
                here, there, matrix = (
                    pixels[y, max(-right, 0) :],
                    pixels[y + down, max(right, 0) :],
                    counts[index:],
                )
                for x in range(width - abs(right)):
                    matrix[here[x] * row_step + there[x] * step] += 1


@kernel
def _add_transpose(counts: Array) -> None:
    for i in range(len(counts)):
        for j in range(i + 1):
            for index in range(counts.shape[2]):
                counts[i, j, index] = counts[j, i, index] = counts[i, j, index] + counts[j, i, index]


@kernel
def _normalize(rows: Array, shares: Floats) -> None:
    totals = _totals(rows)
    for i in range(len(rows)):
        for k in range(len(totals)):
            shares[i, k] = rows[i, k] / totals[k]


@kernel
def _by_offset(sums: Floats, count: int) -> Floats:
    """Add up interleaved running sums, to give one for each of ``count`` offsets."""
    result = np.zeros(count)
    for start in range(0, len(sums), count):
        for index in range(count):
            result[index] += sums[start + index]
    return result


@kernel
def _divisors(sums: Floats, count: int) -> Floats:
    """The total of each matrix, or 1 for an empty one, which then stays empty."""
    totals = _by_offset(sums, count)
    for index in range(count):
        if totals[index] == 0:
            totals[index] = 1
    return totals


@kernel
def _totals(rows: Array) -> Floats:
    """The `_divisors`, repeated along a row."""
    sums, count = np.zeros(rows.shape[1]), rows.shape[1] // len(rows)
    for i in range(len(rows)):
        for k in range(len(sums)):
            sums[k] += rows[i, k]
    totals = _divisors(sums, count)
    for start in range(0, len(sums), count):
        for index in range(count):
            sums[start + index] = totals[index]
    return sums


@kernel
def difference_statistics(rows: Array) -> Floats:
    """Contrast, dissimilarity and homogeneity, of shape (3, offsets), from the sums along the diagonals."""
    levels, count = len(rows), rows.shape[1] // len(rows)
    diagonals = np.zeros((2 * levels - 1) * count)
    for i in range(levels):
        shifted = diagonals[(levels - 1 - i) * count :]
        for k in range(rows.shape[1]):
            shifted[k] += rows[i, k]
    totals, result = _divisors(diagonals, count), np.zeros((3, count))
    for diagonal in range(2 * levels - 1):
        difference = abs(diagonal - levels + 1)
        for index in range(count):
            share = diagonals[diagonal * count + index] / totals[index]
            result[0, index] += share * difference**2
            result[1, index] += share * difference
            result[2, index] += share / (1 + difference**2)
    return result


@kernel
def moment_statistics(rows: Array) -> Floats:
    """The mean and variance of the first level, and its correlation with the second, of shape (3, offsets)."""
    levels, count = len(rows), rows.shape[1] // len(rows)
    sums, moments = np.zeros(rows.shape[1]), np.zeros(rows.shape[1])
    for i in range(levels):
        for k in range(len(sums)):
            sums[k] += rows[i, k]
            moments[k] += rows[i, k] * float(i)
    totals, means, centers = _divisors(sums, count), _by_offset(moments, count), np.zeros(len(sums))
    for index in range(count):
        means[index] /= totals[index]
        for j in range(levels):
            centers[j * count + index] = _snap(means[index])
    # A second pass about the mean, since raw moments would cancel in a nearly flat picture.
    deviations, squares = np.zeros(len(sums)), np.zeros(len(sums))
    for i in range(levels):
        for k in range(len(sums)):
            deviation = rows[i, k] * (i - centers[k])
            deviations[k] += deviation
            squares[k] += deviation * (i - centers[k])
    result = np.zeros((3, count))
    for index in range(count):
        other_mean = variance = other_variance = covariance = 0.0
        for j in range(levels):
            other_mean += sums[j * count + index] * j
        other_mean = _snap(other_mean / totals[index])
        for j in range(levels):
            variance += squares[j * count + index]
            other_variance += sums[j * count + index] * (j - other_mean) ** 2
            covariance += deviations[j * count + index] * (j - other_mean)
        std, other_std = math.sqrt(variance / totals[index]), math.sqrt(other_variance / totals[index])
        result[0, index], result[1, index] = means[index], variance / totals[index]
        result[2, index] = (
            1 if std < _FLAT or other_std < _FLAT else covariance / totals[index] / (std * other_std)
        )
    return result


@kernel
def _snap(mean: float) -> float:
    """Undo the rounding in the mean of a single level, so that its variance is exactly 0."""
    return float(np.rint(mean)) if abs(mean - np.rint(mean)) < 1e-10 else mean


@kernel
def angular_second_moment(rows: Array) -> Floats:
    """Σ p², for each offset."""
    scales, squares = _totals(rows), np.zeros(rows.shape[1])
    for k in range(len(scales)):
        scales[k] = 1 / scales[k]
    for i in range(len(rows)):
        for k in range(len(scales)):
            squares[k] += (rows[i, k] * scales[k]) ** 2
    return _by_offset(squares, rows.shape[1] // len(rows))


@kernel
def entropy(rows: Array) -> Floats:
    """-Σ p ln p, for each offset."""
    totals, sums = _totals(rows), np.zeros(rows.shape[1])
    for i in range(len(rows)):
        for k in range(len(sums)):
            if rows[i, k] != 0:
                share = rows[i, k] / totals[k]
                sums[k] -= share * math.log(share) if share != 0 else 0.0
    return _by_offset(sums, rows.shape[1] // len(rows))
