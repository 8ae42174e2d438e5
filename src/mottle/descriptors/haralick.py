"""Haralick's statistics of symmetric co-occurrence matrices, computed without visiting their empty entries.

An offset is (rows down, columns right). A pair's code is 256 × the difference of its levels + the lower level,
so (i, j) and (j, i) share an entry, and the busy entries near the diagonal lie together in memory. Counting
notes each code when it first appears, and only those entries are read and cleared. All else follows from three
histograms: of levels, of sums and of differences. Counts stay integers, so entropies come from a table of n·log₂n.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mottle._core import limits
from mottle._core.arguments import require_choice, require_whole
from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._numba.jit import kernel
from mottle.descriptors.pooling import Cells
from mottle.errors import DataError, OptionError, PictureError
from mottle.imageops.checks import kernel_mask, kernel_ready

Offset = tuple[int, int]

DIRECTIONS: tuple[Offset, ...] = ((0, 1), (1, 1), (1, 0), (1, -1))
"""East, south-east, south and south-west: mahotas' order."""

MOST_LEVELS = 256
_MOST_OFFSETS = 1024
Properties = Literal["haralick", "skimage", "all"]
_HARALICK = (
    *("asm", "contrast", "correlation", "variance", "homogeneity"),
    *("sum_average", "sum_variance", "sum_entropy", "entropy"),
    *("difference_variance", "difference_entropy", "information_1", "information_2"),
)
_ALL = (*_HARALICK, "dissimilarity", "energy", "mean", "std", "entropy_nats")
_SKIMAGE = (
    *("contrast", "dissimilarity", "homogeneity", "asm", "energy"),
    *("correlation", "mean", "variance", "std", "entropy_nats"),
)
_NAMES: dict[str, tuple[str, ...]] = {"haralick": _HARALICK, "skimage": _SKIMAGE, "all": _ALL}
_COLUMNS = {group: np.array([_ALL.index(name) for name in names]) for group, names in _NAMES.items()}
_MASKED = 0xFFFF
"""The code of a pair that leaves the mask. No real pair has it: its upper level would be 510."""

_N_LOG_N = np.arange(4096) * np.log2(np.maximum(np.arange(4096), 1))


def checked_offsets(offsets: ArrayLike) -> list[Offset]:
    """A user's (row, column) pair or sequence of them, as a list.

    >>> checked_offsets((0, 2))
    [(0, 2)]
    """
    pairs = np.atleast_2d(np.array(offsets, dtype=object))
    if pairs.shape[1:] != (2,) or not 0 < len(pairs) <= _MOST_OFFSETS:
        raise OptionError(
            f"offsets={offsets!r} is not usable: give 1 to {_MOST_OFFSETS} (row, column) pairs, such as [(0, 1)]"
        )
    far = limits.PICTURE_PIXELS
    checked = [
        (require_whole("offset", row, -far, far), require_whole("offset", column, -far, far))
        for row, column in pairs.tolist()
    ]
    if (0, 0) in checked:
        raise OptionError(
            "the offset (0, 0) pairs each pixel with itself: move by at least one row or column"
        )
    return checked


def require_pair_fits(shape: tuple[int, ...], offset: Offset) -> None:
    """Refuse a picture that holds no pair at an offset."""
    if abs(offset[0]) >= shape[0] or abs(offset[1]) >= shape[1]:
        raise PictureError(
            f"too small: it is {shape[1]}×{shape[0]} pixels, and pairs at the offset {offset} need "
            f"{abs(offset[1]) + 1}×{abs(offset[0]) + 1}"
        )


def quantized(stack: Array, levels: int) -> Integers:
    """Which of `levels` equal steps from black to white each pixel lies in, as uint8.

    >>> quantized(np.array([[[0, 63, 64, 255]]], np.uint8), 4).tolist()
    [[[0, 0, 1, 3]]]
    """
    if stack.dtype != np.uint8:
        # The nudge keeps a value on a step's edge from falling short by rounding.
        steps = stack * np.float32(levels)
        steps += np.float32(1e-4)
        return np.asarray(np.clip(steps, 0, levels - 1, out=steps), dtype=np.uint8)
    if levels == MOST_LEVELS:
        return stack
    rows = cv2.LUT(stack.reshape(-1, stack.shape[2]), _byte_levels(levels))
    return np.asarray(rows, dtype=np.uint8).reshape(stack.shape)


@lru_cache
def _byte_levels(levels: int) -> Integers:
    return quantized(np.arange(256, dtype=np.float32) / 255, levels)


def property_names(properties: Properties) -> tuple[str, ...]:
    """The statistics in a group, in their order."""
    require_choice("properties", properties, _NAMES)
    return _NAMES[properties]


def cell_statistics(
    stack: Array,
    cells: Cells,
    mask: Mask | None,
    offsets: Sequence[Offset],
    levels: int,
    properties: Properties,
) -> Floats:
    """float64 of shape (offsets, n, cell rows, cell columns, properties), from the pairs inside each cell.

    A cell without a pair is all zero. No other is, since its `asm` is positive.
    """
    shape = stack.shape[1:]
    if math.prod(shape) > np.iinfo(np.uint32).max:
        raise DataError(f"the {shape[1]}×{shape[0]} picture is too large to count: divide it into tiles")
    pictures = kernel_ready(quantized(stack, levels)).reshape(len(stack), math.prod(shape))
    inside = kernel_mask(mask, shape).reshape(-1)
    wanted = _COLUMNS[properties]
    out = np.zeros((len(offsets), len(stack), *cells.shape, len(wanted)))
    scratch = (
        np.empty(shape, np.uint16),
        np.zeros(_MASKED + 1, np.uint32),
        np.empty(_MASKED + 1, np.uint16),
        np.zeros((3, 2 * MOST_LEVELS), np.int64),
    )
    for index, offset in enumerate(offsets):
        require_pair_fits(shape, offset)
        # The matrix is symmetric, so an offset and its opposite are the same: take the one that looks ahead.
        down, right = max(offset, (-offset[0], -offset[1]))
        _fill_statistics(
            pictures, inside, down, right, cells.rows, cells.columns, wanted, _N_LOG_N, *scratch, out[index]
        )
    return out


@kernel
def _pair_codes(pixels: Array, mask: Mask, shift: int, codes: Array) -> None:
    """Code each pixel with the one `shift` later in the flat picture. Pairs that wrap round are never read."""
    partners = pixels[shift:]
    for at in range(len(partners)):
        lower, upper = min(pixels[at], partners[at]), max(pixels[at], partners[at])
        codes[at] = (upper - lower) << 8 | lower
    partners_inside = mask[shift:]
    for at in range(len(partners_inside)):
        codes[at] |= 0 if mask[at] & partners_inside[at] else _MASKED


@kernel
def _count(codes: Array, top: int, bottom: int, left: int, right: int, counts: Array, seen: Array) -> Any:
    """Count a rectangle's codes, list those that occur, and return how many do."""
    distinct = np.uint64(0)
    for y in range(np.uint64(top), np.uint64(max(top, bottom))):
        for x in range(np.uint64(left), np.uint64(max(left, right))):
            code = codes[y, x]
            count = counts[code]
            counts[code] = count + 1
            # Always writing, and moving on only for a new code, spares a branch that cannot be predicted.
            seen[distinct] = code
            distinct += np.uint64(count == 0)
    return np.int64(distinct)


@kernel
def _n_log_n(count: Any, table: Array) -> float:
    return float(table[np.uint64(count)]) if count < len(table) else count * math.log2(count)


@kernel
def _take_moments(
    histogram: Array, first: Any, last: int, total: int, table: Array
) -> tuple[float, float, float]:
    """The mean, variance and entropy of a histogram, which is left empty."""
    moment = square = 0
    information = 0.0
    for step in range(last - first + 1):
        count = histogram[np.uint64(first + step)]
        histogram[np.uint64(first + step)] = 0
        moment += count * step
        square += count * step * step
        information += _n_log_n(count, table)
    mean = moment / total
    return (
        first + mean,
        max(square / total - mean * mean, 0.0),
        (_n_log_n(total, table) - information) / total,
    )


@kernel
def _summarize(
    seen: Array, counts: Array, histograms: Array, table: Array, wanted: Array, out: Array
) -> None:
    """Write the wanted statistics of one matrix, and leave `counts` and `histograms` empty."""
    levels, sums, differences = histograms[0], histograms[1], histograms[2]
    darkest, brightest, pairs = MOST_LEVELS, 0, 0
    squares = information = 0.0
    counts[_MASKED] = 0
    for code in seen:
        if code == _MASKED:
            continue
        count: Any = np.int64(counts[code])
        counts[code] = 0
        difference: Any = np.int64(code) >> 8
        lower: Any = np.int64(code) & 255
        levels[np.uint64(lower)] += count
        levels[np.uint64(lower + difference)] += count
        sums[np.uint64(2 * lower + difference)] += count
        differences[np.uint64(difference)] += count
        darkest, brightest = min(darkest, lower), max(brightest, lower + difference)
        pairs += count
        # The symmetric matrix holds this count twice off the diagonal, and its double once on it.
        diagonal = np.int64(difference == 0)
        squares += float(count << diagonal) * (2 * count)
        information += (2 - diagonal) * _n_log_n(count << diagonal, table)
    if pairs == 0:
        return

    homogeneity = 0.0
    for step in range(brightest - darkest + 1):
        homogeneity += differences[step] / (1 + step * step)
    mean, variance, level_entropy = _take_moments(levels, darkest, brightest, 2 * pairs, table)
    sum_average, sum_variance, sum_entropy = _take_moments(sums, 2 * darkest, 2 * brightest, pairs, table)
    dissimilarity, difference_variance, difference_entropy = _take_moments(
        differences, np.int64(0), brightest - darkest, pairs, table
    )
    asm = squares / (2.0 * pairs) ** 2
    contrast = difference_variance + dissimilarity * dissimilarity
    entropy = (_n_log_n(2 * pairs, table) - information) / (2 * pairs)
    mutual_information = max(2 * level_entropy - entropy, 0.0)
    flat = darkest == brightest
    values = (
        asm,
        contrast,
        1.0 if flat else 1 - contrast / (2 * variance),
        variance,
        homogeneity / pairs,
        sum_average,
        sum_variance,
        sum_entropy,
        entropy,
        difference_variance,
        difference_entropy,
        0.0 if flat else -mutual_information / level_entropy,
        math.sqrt(1 - math.exp(-2 * mutual_information)),
        dissimilarity,
        math.sqrt(asm),
        mean,
        math.sqrt(variance),
        entropy * math.log(2),
    )
    for column in range(len(wanted)):
        out[column] = values[wanted[column]]


@kernel
def _fill_statistics(
    pictures: Array,
    mask: Mask,
    down: int,
    right: int,
    rows: Array,
    columns: Array,
    wanted: Array,
    table: Array,
    codes: Array,
    counts: Array,
    seen: Array,
    histograms: Array,
    out: Array,
) -> None:
    for picture in range(len(pictures)):
        _pair_codes(pictures[picture], mask, down * codes.shape[1] + right, codes.reshape(-1))
        for row in range(len(rows)):
            for cell in range(len(columns)):
                start, stop = columns[cell, 0] + max(-right, 0), columns[cell, 1] - max(right, 0)
                distinct = _count(codes, rows[row, 0], rows[row, 1] - down, start, stop, counts, seen)
                _summarize(seen[:distinct], counts, histograms, table, wanted, out[picture, row, cell])
