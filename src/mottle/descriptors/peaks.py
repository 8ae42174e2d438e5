"""Peaks of local derivative energy, which notice a small flaw that a histogram would average away.

The log picture is smoothed into a Gaussian pyramid. At each level, a pixel c and its two neighbours a and b
along a direction give three responses:

    valley  max(a + b - 2c, 0)      a dark line or pit      at 0°, 90°, 45° and 135°, halved on diagonals
    ridge   max(2c - a - b, 0)      a bright line or speck  likewise
    edge    b - a                   a step                  at 0° and 90°

Angles run anticlockwise from east, so 0° responds to upright lines. A cell's energy is its mean squared
response, and the features compare the strongest cells with the median cell.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import require_whole
from mottle._core.arrays import Array, Floats, Integers, Range
from mottle._numba.intrinsics import LANES, at_least, load, multiply_add, repeat, store
from mottle._numba.jit import kernel
from mottle.descriptors.base import LayoutDescriptor
from mottle.imageops.checks import unit_stack
from mottle.imageops.color import white_level

_RESPONSES = (
    *(f"{kind}_{angle}deg" for angle in (0, 90, 45, 135) for kind in ("valley", "ridge")),
    *("edge_0deg", "edge_90deg"),
)
_STATISTICS = {"max": 0, "q997": 0.003, "q98": 0.02, "q90": 0.1, "median": 0.5}
"""The share of the cells that are stronger than each statistic's cell."""

_BLACK_OFFSET = 16 / 255
"""Added before the logarithm, which would otherwise magnify the noise of dark pixels."""

_NOISE_ENERGY = 1e-5
"""Added to every energy, so that a faint mark on a flat picture is not an infinite peak."""

_LONGEST_SORT = 256
"""Up to this many cells, sorting them all is faster than selection."""

_PICTURE_SIDE = 512
"""The longest side that `Peaks.visualize` draws."""


@dataclass(frozen=True)
class Peaks(LayoutDescriptor):
    """Peaks of local energy: how far the strongest lines, spots and edges stand out, wherever they are.

    >>> Peaks().names(None)[:2]
    ['1px_valley_0deg_max', '1px_valley_0deg_q997']
    """

    name: ClassVar[str] = "peaks"

    scales: int = 4
    cell: int = 4

    def check(self) -> None:
        require_whole("scales", self.scales, 1, 8)
        require_whole("cell", self.cell, 1, 64)

    def length(self, shape: tuple[int, int] | None) -> int:
        return self.scales * len(_RESPONSES) * len(_STATISTICS)

    def names(self, shape: tuple[int, int] | None) -> list[str]:
        return [
            f"{1 << scale}px_{response}_{statistic}"
            for scale in range(self.scales)
            for response in _RESPONSES
            for statistic in _STATISTICS
        ]

    def describe(self, stack: Array) -> Floats:
        out = np.zeros((len(stack), self.scales, len(_RESPONSES), len(_STATISTICS)), np.float32)
        for scale, energies in enumerate(self._energies(stack)):
            rows, columns = energies.shape[2:]
            out[:, scale] = _upper_quantiles(energies.reshape(len(stack), len(_RESPONSES), rows * columns))
        np.log1p(out / np.float32(_NOISE_ENERGY), out=out)
        out[..., :-1] -= out[..., -1:]
        return out.reshape(len(stack), self.length(None))

    def visualize(self, image: Array) -> Array:
        """How far each place stands above the median, in the response and scale where it does so most."""
        shrink = max(1, max(image.shape) / _PICTURE_SIDE)
        height, width = (math.ceil(side / shrink) for side in image.shape)
        strongest = np.zeros((height, width), np.float32)
        for (energies,) in self._energies(image[None]):
            logs = np.log(energies + np.float32(_NOISE_ENERGY))
            excess = (logs - np.median(logs, axis=(1, 2), keepdims=True)).max(axis=0)
            strongest = np.maximum(
                strongest, cv2.resize(excess, (width, height), interpolation=cv2.INTER_AREA)
            )
        # Squaring darkens ordinary texture, and the floor keeps a picture without a flaw dim.
        return np.asarray(np.rint(255 * (strongest / max(strongest.max(), 5)) ** 2), np.uint8)

    def _energies(self, stack: Array) -> Iterator[Floats]:
        """Each level's energies, of shape (n, responses, cell rows, cell columns), while it has any."""
        count, height, width = stack.shape
        level = _log_run(stack)
        # Zeros, since stray subnormal numbers in the spare lanes would be slow.
        lines = np.zeros((3, width + 2 * LANES), np.float32)
        for scale in range(self.scales):
            step = 2 if scale else 1
            rows, columns = _mirrored(height), _mirrored(width)
            height, width = math.ceil(height / step), math.ceil(width / step)
            if min(height, width) < 3:
                return
            finer, level = level, np.empty(count * height * width + LANES, np.float32)
            level[-LANES:] = 0
            _smooth(finer, count, rows, columns, step, lines, level)
            # Coarse levels have few pixels, so their cells stop growing in the picture after the third.
            cell = max(1, min(self.cell, 4 * self.cell >> scale))
            (tops, tall), (lefts, wide) = _cell_starts(height, cell), _cell_starts(width, cell)
            energies = np.empty((count, len(_RESPONSES), len(tops), len(lefts)), np.float32)
            _pool_energies(level, height, width, tops, tall, lefts, wide, lines, energies)
            yield energies


def peaks(image: ArrayLike, scales: int = 4, cell: int = 4, *, value_range: Range | None = None) -> Floats:
    """Upper quantiles of local derivative energy, relative to its median: a sign of a crack or a pit anywhere.

    The picture log(grey + 16/255) is smoothed by [1, 4, 6, 4, 1]/16 into a Gaussian pyramid. Each level has
    ten responses: the positive (valley) and negative (ridge) parts of the second difference at 0°, 90°, 45° and
    135°, then the central difference (edge) at 0° and 90°. A cell's strength is log(1 + E/0.00001), where E is
    its mean squared response.

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        scales: Levels of the pyramid, from 1 to 8. Each is half the size of the one before.
        cell: The side of a cell, in a level's pixels, from 1 to 64. It halves at each level after the third.
        value_range: The values of black and white. By default uint16 spans 0..65535, floats 0..1, and other
            integers 0..255.

    Returns:
        float32 of shape (scales, 10, 5). The last axis holds how far the cells' maximum strength and their
        0.997, 0.98 and 0.9 quantiles exceed the median, and then the median. A flat picture is all zero, and
        so is a level under 3 pixels high or wide.

    Examples:
        This speck is log 4 above its ground. Smoothed, its second difference is -3/32 of that.

        >>> speck = np.zeros((15, 15), np.uint8)
        >>> speck[7, 7] = 48
        >>> print(peaks(speck, cell=1)[0, 1, 0].round(2), np.log1p((3 / 32 * np.log(4)) ** 2 / 1e-5).round(2))
        7.43 7.43
    """
    descriptor = Peaks.of(scales, cell)
    values = descriptor.describe(unit_stack(image, color=False, value_range=value_range))
    return values.reshape(descriptor.scales, len(_RESPONSES), len(_STATISTICS))


def _log_run(stack: Array) -> Floats:
    """The log of a stack's pixels in one run, with room for a vector that starts at the last of them."""
    run = np.empty(stack.size + LANES, np.float32)
    run[: stack.size] = stack.reshape(-1)
    run[stack.size :] = 0
    run += np.float32(_BLACK_OFFSET * white_level(stack))
    return np.log(run, out=run)


def _upper_quantiles(values: Floats) -> Floats:
    """The statistics of the last axis, which is reordered in place."""
    count = values.shape[-1]
    places = [count - 1 - int(share * count) for share in _STATISTICS.values()]
    if count <= _LONGEST_SORT:
        values.sort()
    else:
        # NumPy's selection is vectorised only for one rank at a time. Each leaves less for the next.
        tenth, median = places[-2:]
        values.partition(median)
        values[..., median + 1 :].partition(tenth - median - 1)
        values[..., tenth + 1 :].sort()
    return values[..., places]


@lru_cache(maxsize=256)
def _mirrored(length: int) -> Integers:
    """Where each value comes from in a line that is padded by two at each end."""
    return np.pad(np.arange(length, dtype=np.uint32), 2, mode="reflect")


@lru_cache(maxsize=256)
def _cell_starts(length: int, cell: int) -> tuple[Integers, int]:
    """Where cells start among a line's inner pixels, and their length. They overlap as needed to cover all."""
    inner = length - 2
    cell = min(cell, inner)
    return np.linspace(0, inner - cell, math.ceil(inner / cell)).round().astype(np.uint32), cell


@kernel
def _smooth(run: Array, count: int, rows: Array, columns: Array, step: int, line: Array, out: Array) -> None:
    """Filter each picture by [1, 4, 6, 4, 1]/16 both ways, and keep every `step`th row and column."""
    height, width = len(rows) - 4, len(columns) - 4
    four, six, gain = repeat(4), repeat(6), repeat(1 / 256)
    kept, written = (width + step - 1) // step, 0
    for picture in range(count):
        top = picture * height
        for y in range(0, height, step):
            a, b, c = (top + rows[y]) * width, (top + rows[y + 1]) * width, (top + y) * width
            d, e = (top + rows[y + 3]) * width, (top + rows[y + 4]) * width
            for x in range(0, width, LANES):
                far, near = load(run, a + x) + load(run, e + x), load(run, b + x) + load(run, d + x)
                store(line, 2 + x, multiply_add(load(run, c + x), six, multiply_add(near, four, far)))
            for x in range(2):
                line[0, x] = line[0, 2 + columns[x]]
                line[0, width + 2 + x] = line[0, 2 + columns[width + 2 + x]]
            for x in range(0, width, LANES):
                far, near = load(line, x) + load(line, x + 4), load(line, x + 1) + load(line, x + 3)
                store(line, x, gain * multiply_add(load(line, x + 2), six, multiply_add(near, four, far)))
            for x in range(kept):
                # Unsigned indices skip Numba's check for negative ones.
                out[np.uint64(written + x)] = line[0, np.uint64(x * step)]
            written += kept


@kernel
def _pool_energies(
    run: Array,
    height: int,
    width: int,
    tops: Array,
    tall: int,
    lefts: Array,
    wide: int,
    sums: Array,
    out: Array,
) -> None:
    """Sum the squared responses down a row of cells, in registers, and then across each cell."""
    line, zero = sums.shape[1], repeat(0)
    for picture in range(len(out)):
        for row in range(len(tops)):
            first = (picture * height + tops[row] + 1) * width + 1
            for direction in range(4):
                step = (1, width, width - 1, width + 1)[direction]
                for x in range(0, width - 2, LANES):
                    valleys = ridges = edges = zero
                    for y in range(tall):
                        at = first + y * width + x
                        before, center, after = load(run, at - step), load(run, at), load(run, at + step)
                        curvature, slope = (before + after) - (center + center), after - before
                        valley = curvature * at_least(curvature, zero)
                        ridge = valley - curvature
                        valleys = multiply_add(valley, valley, valleys)
                        ridges = multiply_add(ridge, ridge, ridges)
                        edges = multiply_add(slope, slope, edges)
                    store(sums, x, valleys)
                    store(sums, line + x, ridges)
                    store(sums, 2 * line + x, edges)
                # Diagonal neighbours are √2 away, which doubles a second difference. They give no edge.
                gain = repeat((1 if direction < 2 else 0.25) / (tall * wide))
                for kind in range(3 if direction < 2 else 2):
                    for x in range(kind * line, kind * line + width - 1 - wide, LANES):
                        total = zero
                        for shift in range(wide):
                            total = total + load(sums, x + shift)
                        store(sums, x, gain * total)
                    response = 2 * direction + kind if kind < 2 else 8 + direction
                    for column in range(len(lefts)):
                        out[picture, response, row, column] = sums[kind, lefts[column]]
