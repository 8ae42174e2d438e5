"""Texture energies and local binary patterns on a pyramid, pooled in blocks of 4×4 pixels.

At each octave, a pixel p is compared with its neighbours a, b, c and d along each of four lines:

    a b p c d       slope  c - b        curvature  b - 2p + c        ripple  a - 4b + 6p - 4c + d

and with its eight nearest for the twist, the chequer and the riu2 pattern. A block has 4×4 pixels of the first
octave, 2×2 of the second and one of the third. Each octave is kept with a block's columns apart, as

    level[row, column within the block, block]

so that a vector holds the same pixel of sixteen blocks, and pooling is only addition.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

import cv2
import numpy as np

from mottle._core.arguments import require_between, require_whole
from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._core.threads import cached_property
from mottle._numba.intrinsics import LANES, absolute, at_least, load, log2, multiply_add, repeat, store
from mottle._numba.jit import kernel
from mottle.descriptors.base import MapDescriptor
from mottle.descriptors.pooling import Cells
from mottle.imageops.checks import kernel_ready, to_gray
from mottle.imageops.color import as_bytes, white_level

BLOCK = 4
BLOCK_OCTAVE = BLOCK.bit_length() - 1
OCTAVES = 3
_MARGIN = 3
"""In blocks: the last octave looks two beyond a block, and the halvings one more."""

_LINES = (0, 45, 90, 135)
_ALONG_LINES = ("slope", "curvature", "ripple")
_OTHERS = ("twist", "chequer", *(f"riu2-{ones}" for ones in range(9)))
_TWIST = len(_LINES) * len(_ALONG_LINES)
_CHEQUER, _PATTERNS, _PER_OCTAVE = _TWIST + 1, _TWIST + 2, _TWIST + len(_OTHERS)
_RING = ((0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1))
"""Steps down and across, anticlockwise from the east."""

_OPPONENTS = {"lightness": (0.299, 0.587, 0.114), "red-green": (1, -1, 0), "yellow-blue": (0.5, 0.5, -1)}
# With these, all values vary about equally from cell to cell.
_COLOR_GAIN, _PATTERN_GAIN = 1 / 30, 3


@dataclass(frozen=True)
class TextureEnergy(MapDescriptor):
    """Mean colour, log energies of derivatives, and riu2 patterns at three octaves: what `map` uses by default.

    After Laws (1980). An energy is ln(1 + the mean absolute response in a block), in 8-bit grey levels.

    >>> TextureEnergy().length, TextureEnergy(first_octave=1, directions=0).length
    (72, 31)
    """

    name: ClassVar[str] = "texture-energy"
    takes_color: ClassVar[bool] = True
    default_steps: ClassVar[str] = "channel=color"
    period: ClassVar[int] = BLOCK

    first_octave: int = 0
    """1 leaves out the finest detail, which follows focus and compression."""

    directions: float = 1.0
    """How much of its difference from the mean of the four lines an energy keeps. At 0, only that mean is given."""

    def check(self) -> None:
        require_whole("first-octave", self.first_octave, 0, OCTAVES - 1)
        require_between("directions", self.directions, 0, 1)

    @property
    def margin(self) -> int:
        return (_MARGIN + 1) * BLOCK  # A picture's last block may be mostly mirrored.

    @property
    def length(self) -> int:
        return len(self._mixtures)

    def names(self) -> list[str]:
        return list(self._mixtures)

    @cached_property
    def sharp(self) -> Mask:
        """Which values are local enough to place a boundary by: the colours, and the first two octaves in use."""
        return np.array([not name.startswith(f"o{self.first_octave + 2}") for name in self._mixtures])

    def describe(self, stack: Array, cells: Cells, mask: Mask | None = None) -> Floats:
        shares = np.float32(1) if mask is None else _block_means(_padded(mask.view(np.uint8), 0))
        values = np.array([pool_blocks(self.planes(image) * shares, cells) for image in stack])
        if mask is not None:
            values /= np.maximum(pool_blocks(np.asarray(shares), cells), np.float32(1e-9))
        return np.ascontiguousarray(np.moveaxis(values, 1, 3))

    def planes(self, image: Array, weights: Floats | None = None) -> Floats:
        """Each value for each block of a grey or RGB picture, of shape (`length`, block rows, block columns).

        Given ``weights`` of shape (sums, `length`), it gives only those weighted sums, and never holds the values.
        """
        scale = np.float32(255 / white_level(image))
        packed = None if weights is None else (weights.dtype, weights.tobytes())
        mixed, count = _mixed(self, packed, scale, image.ndim == 2)
        padded = _padded(image, _MARGIN * BLOCK)
        rows, columns = (side // BLOCK - 2 * _MARGIN for side in padded.shape[:2])
        layout = _layout(rows + 2 * _MARGIN, columns + 2 * _MARGIN)
        pyramid = np.empty(layout.size, np.float32)
        gray = padded if padded.ndim == 2 else to_gray(padded)
        _fill_pyramid(gray, scale, layout.starts, layout.halvings, pyramid)
        means = _block_means(padded)
        sums = np.empty((len(mixed), rows, max(columns, LANES)), np.float32)
        scratch = np.empty((mixed.shape[1] + BLOCK**2) * LANES, np.float32)
        _sum_blocks(pyramid, layout.starts, layout.steps, self.first_octave, means, mixed, scratch, sums)
        return sums[:count, :, :columns]

    def visualize(self, image: Array) -> Array:
        slopes = np.array([name.startswith(f"o{self.first_octave}-slope") for name in self._mixtures])
        return as_bytes(self.planes(image, slopes[None] / (slopes.sum() * math.log(256)))[0].copy())

    @cached_property
    def _mixtures(self) -> dict[str, Floats]:
        """Each value by name, as a weighted sum of the kernel's: the channels' means, then each octave's."""
        raw = np.eye(3 + _PER_OCTAVE * (OCTAVES - self.first_octave))
        mixtures = {name: _COLOR_GAIN * np.array(mix) @ raw[:3] for name, mix in _OPPONENTS.items()}
        for octave, own in enumerate(raw[3:].reshape(-1, _PER_OCTAVE, len(raw)), self.first_octave):
            own = np.vstack([own[:_PATTERNS] * math.log(2), own[_PATTERNS:] * _PATTERN_GAIN])
            for index, kind in enumerate(_ALONG_LINES):
                lines = own[index : _TWIST : len(_ALONG_LINES)]
                mean = lines.mean(axis=0)
                if self.directions:
                    lines = mean + self.directions * (lines - mean)
                    mixtures |= {f"o{octave}-{kind}-{_LINES[n]}": line for n, line in enumerate(lines)}
                else:
                    mixtures[f"o{octave}-{kind}"] = mean
            mixtures |= {f"o{octave}-{kind}": own[_TWIST + n] for n, kind in enumerate(_OTHERS)}
        return mixtures


@lru_cache(maxsize=32)
def _mixed(
    energy: TextureEnergy, weights: tuple[Any, bytes] | None, scale: np.float32, is_gray: bool
) -> tuple[Floats, int]:
    """The kernel's weights for some sums, and how many those are. Every part of a slide asks for the same."""
    mixed = np.array(list(energy._mixtures.values()))
    if weights is not None:
        mixed = (np.frombuffer(weights[1], weights[0]).reshape(-1, len(mixed), 1) * mixed).sum(axis=1)
    colors, textures = mixed[:, :3] * scale, mixed[:, 3:]
    if is_gray:
        colors = colors.sum(axis=1, keepdims=True)
    # The kernel makes four sums at a time.
    padded = np.pad(np.hstack([colors, textures]), ((0, -len(mixed) % 4), (0, 0)))
    return padded.astype(np.float32), len(mixed)


def pool_blocks(planes: Floats, cells: Cells) -> Floats:
    """The mean of (n, block rows, block columns) planes in each cell. A block counts by its pixels in the cell.

    >>> pool_blocks(np.array([[[0, 9]]], np.float32), Cells(np.array([[0, 4]]), np.array([[0, 6], [5, 7]]))).tolist()
    [[[3.0, 9.0]]]
    """
    rows, columns = (
        _overlaps(np.asarray(spans, np.int64).tobytes()) for spans in (cells.rows, cells.columns)
    )
    pooled = np.empty((len(planes), *cells.shape), np.float32)
    _pool(kernel_ready(planes), *rows, *columns, np.empty(planes.shape[2], np.float32), pooled)
    return pooled


@lru_cache(maxsize=64)
def _overlaps(packed: bytes) -> tuple[Integers, Floats]:
    """For each int64 span of pixels, the blocks that it may touch and their shares of it. A slide's tiles share these."""
    spans = np.frombuffer(packed, np.int64).reshape(-1, 2)
    first, last = spans[:, :1] // BLOCK, (spans[:, 1:] - 1) // BLOCK
    blocks = first + np.arange((last - first).max() + 1)
    pixels = np.minimum((blocks + 1) * BLOCK, spans[:, 1:]) - np.maximum(blocks * BLOCK, spans[:, :1])
    return np.minimum(blocks, last).astype(np.uint32), (pixels.clip(0) / np.diff(spans)).astype(np.float32)


@kernel
def _pool(
    planes: Floats, rows: Array, row_shares: Floats, columns: Array, shares: Floats, line: Floats, out: Floats
) -> None:
    for plane in range(len(planes)):
        for y in range(len(rows)):
            for x in range(len(line)):
                line[x] = 0
            for tap in range(rows.shape[1]):
                share, values = row_shares[y, tap], planes[plane, rows[y, tap]]
                for x in range(len(line)):
                    line[x] += share * values[x]
            for x in range(len(columns)):
                total = np.float32(0)
                for tap in range(columns.shape[1]):
                    total += shares[x, tap] * line[columns[x, tap]]
                out[plane, y, x] = total


def block_means(image: Array) -> Floats:
    """Each channel's mean in each block, of shape (channels, block rows, block columns)."""
    return _block_means(_padded(image, 0))


def _padded(image: Array, margin: int) -> Array:
    """Mirrored by a margin, and on to whole blocks."""
    bottom, right = (margin + -side % BLOCK for side in image.shape[:2])
    return np.asarray(cv2.copyMakeBorder(image, margin, bottom, margin, right, cv2.BORDER_REFLECT))


def _block_means(padded: Array) -> Floats:
    lines = padded.reshape(len(padded) // BLOCK, BLOCK, -1)
    means = np.empty((math.prod(padded.shape[2:]), len(lines), padded.shape[1] // BLOCK), np.float32)
    _average_blocks(lines, np.empty(lines.shape[2], np.float32), means)
    return means


@kernel
def _average_blocks(lines: Array, line: Floats, means: Floats) -> None:
    channels = np.uint64(len(means))
    for y in range(len(lines)):
        first, second, third, fourth = lines[y, 0], lines[y, 1], lines[y, 2], lines[y, 3]
        for x in range(len(line)):
            line[x] = np.float32(first[x] + second[x] + third[x] + fourth[x]) * np.float32(1 / BLOCK**2)
        for channel in range(channels):
            at = np.uint64(channel)
            for x in range(means.shape[2]):
                pair = at + channels + channels
                means[channel, y, x] = (line[at] + line[at + channels]) + (line[pair] + line[pair + channels])
                at = pair + channels + channels


class _Layout(NamedTuple):
    """Where the pixels lie in the flat array of a pyramid. Offsets are from a block's first pixel in its octave."""

    size: int
    starts: Integers
    """(octaves, block rows): each row's first block."""

    steps: Integers
    """(octaves, pixels of a block, 17): the offset of the pixel, its ring, and the ring twice as far out."""

    halvings: Integers
    """(octaves - 1, pixels of a block of the next octave, 17): the pixel's offset, then those of its 4×4 sources."""


@lru_cache(maxsize=32)
def _layout(rows: int, columns: int) -> _Layout:
    def offsets(octave: int, places: Any) -> Integers:
        side, (y, x) = BLOCK >> octave, np.transpose(places)
        return np.asarray((y * side + x % side) * columns + x // side)

    starts, size = np.empty((OCTAVES, rows), np.int64), 0
    steps, halvings = (
        np.zeros((OCTAVES, BLOCK**2, 17), np.int64),
        np.zeros((OCTAVES - 1, BLOCK, 17), np.int64),
    )
    around = np.array([(0, 0), *_RING, *(2 * np.array(_RING))])
    for octave in range(OCTAVES):
        # A spare row at each end takes the vectors that overhang.
        length = (BLOCK >> octave) ** 2 * columns
        starts[octave] = size + LANES + length * np.arange(1, rows + 1)
        size += (rows + 2) * length + 2 * LANES
        for index, pixel in enumerate(np.ndindex(BLOCK >> octave, BLOCK >> octave)):
            steps[octave, index] = offsets(octave, around + pixel)
            if octave:
                sources = offsets(octave - 1, np.argwhere(np.ones((4, 4))) + 2 * np.array(pixel) - 1)
                halvings[octave - 1, index] = steps[octave, index, 0], *sources
    return _Layout(size, starts, steps, halvings)


@kernel
def _fill_pyramid(gray: Array, scale: Any, starts: Integers, halvings: Integers, pyramid: Floats) -> None:
    """Each octave is the last under the binomial filter 1 3 3 1, which centres a pixel between four."""
    rows, columns = starts.shape[1], gray.shape[1] // BLOCK
    for octave in range(OCTAVES):  # Stray subnormal numbers in the spare rows would be slow.
        spare = starts[octave, 1] - starts[octave, 0] + LANES
        pyramid[starts[octave, 0] - spare : starts[octave, 0]].fill(0)
        pyramid[starts[octave, -1] + spare - LANES : starts[octave, -1] + 2 * spare - LANES].fill(0)
    for y in range(len(gray)):
        source, line = gray[y], pyramid[starts[0, 0] + y * BLOCK * columns :]
        first, second, third, fourth = line, line[columns:], line[2 * columns :], line[3 * columns :]
        for x in range(columns):
            first[x], second[x] = source[4 * x] * scale, source[4 * x + 1] * scale
            third[x], fourth[x] = source[4 * x + 2] * scale, source[4 * x + 3] * scale
    for octave in range(1, OCTAVES):
        for row in range(rows):
            for pixel in range((BLOCK >> octave) ** 2):
                steps = halvings[octave - 1, pixel]
                for x in range(0, columns, LANES):
                    total, at = repeat(0), starts[octave - 1, row] + x
                    for tap in range(16):
                        weight = (1 if tap % 4 in (0, 3) else 3) * (1 if tap // 4 in (0, 3) else 3) / 64
                        total = multiply_add(load(pyramid, at + steps[1 + tap]), repeat(weight), total)
                    store(pyramid, starts[octave, row] + steps[0] + x, total)


@kernel
def _energies(pyramid: Floats, at: int, steps: Integers, pixels: int, values: Floats, first: int) -> None:
    """The log energies of sixteen blocks, as vectors from ``values[first]`` on."""
    one, share = repeat(1), repeat(1 / pixels)
    for line in range(4):
        slope = curvature = ripple = repeat(0)
        for pixel in range(pixels):
            center = load(pyramid, at + steps[pixel, 0])
            after, before = (
                load(pyramid, at + steps[pixel, 1 + line]),
                load(pyramid, at + steps[pixel, 5 + line]),
            )
            far = load(pyramid, at + steps[pixel, 9 + line]) + load(pyramid, at + steps[pixel, 13 + line])
            second = multiply_add(center, repeat(-2), after + before)
            slope, curvature = slope + absolute(after - before), curvature + absolute(second)
            ripple = ripple + absolute(
                multiply_add(second, repeat(-4), multiply_add(center, repeat(-2), far))
            )
        store(values, first + 3 * line * LANES, log2(multiply_add(slope, share, one)))
        store(values, first + (3 * line + 1) * LANES, log2(multiply_add(curvature, share, one)))
        store(values, first + (3 * line + 2) * LANES, log2(multiply_add(ripple, share, one)))


@kernel
def _patterns(pyramid: Floats, at: int, steps: Integers, pixels: int, values: Floats, first: int) -> None:
    """Likewise what the ring gives: the twist, the chequer, and the share of each uniform pattern."""
    one, share, codes = repeat(1), repeat(1 / pixels), len(values) - BLOCK**2 * LANES
    twist = chequer = repeat(0)
    for pixel in range(pixels):
        center = load(pyramid, at + steps[pixel, 0])
        ones = pairs = sides = corners = twisted = repeat(0)
        last = at_least(load(pyramid, at + steps[pixel, 8]), center)
        for quarter in range(4):
            side = load(pyramid, at + steps[pixel, 1 + 2 * quarter])
            corner = load(pyramid, at + steps[pixel, 2 + 2 * quarter])
            sides, corners, twisted = sides + side, corners + corner, corner - twisted
            bit, following = at_least(side, center), at_least(corner, center)
            ones, pairs, last = (
                ones + (bit + following),
                multiply_add(bit, last + following, pairs),
                following,
            )
        twist = twist + absolute(twisted)
        chequer = chequer + absolute(
            multiply_add(sides, repeat(-2), multiply_add(center, repeat(4), corners))
        )
        # The ones less the pairs of neighbouring ones are the runs. With two runs or more, the code passes 8.
        store(values, codes + pixel * LANES, multiply_add(at_least(ones - pairs, repeat(2)), repeat(9), ones))
    store(values, first + _TWIST * LANES, log2(multiply_add(twist, share, one)))
    store(values, first + _CHEQUER * LANES, log2(multiply_add(chequer, share, one)))
    before = repeat(pixels)
    for code in range(9):
        above = repeat(0)
        for pixel in range(pixels):
            above = above + at_least(load(values, codes + pixel * LANES), repeat(code + 1))
        store(values, first + (_PATTERNS + code) * LANES, (before - above) * share)
        before = above


@kernel
def _sum_blocks(
    pyramid: Floats,
    starts: Integers,
    steps: Integers,
    first_octave: int,
    means: Floats,
    weights: Floats,
    values: Floats,
    sums: Floats,
) -> None:
    plane = sums.shape[1] * sums.shape[2]
    for row in range(sums.shape[1]):
        for start in range(0, sums.shape[2], LANES):
            x = min(start, sums.shape[2] - LANES)  # The last vector overlaps the one before it.
            for channel in range(len(means)):
                line = (channel * means.shape[1] + row + _MARGIN) * means.shape[2]
                store(values, channel * LANES, load(means, line + _MARGIN + x))
            for octave in range(first_octave, OCTAVES):
                at, pixels = starts[octave, row + _MARGIN] + _MARGIN + x, (BLOCK >> octave) ** 2
                first = (len(means) + (octave - first_octave) * _PER_OCTAVE) * LANES
                _energies(pyramid, at, steps[octave], pixels, values, first)
                _patterns(pyramid, at, steps[octave], pixels, values, first)
            for n in range(0, len(weights), 4):
                a = b = c = d = repeat(0)
                for index in range(weights.shape[1]):
                    value = load(values, index * LANES)
                    a = multiply_add(value, repeat(weights[n, index]), a)
                    b = multiply_add(value, repeat(weights[n + 1, index]), b)
                    c = multiply_add(value, repeat(weights[n + 2, index]), c)
                    d = multiply_add(value, repeat(weights[n + 3, index]), d)
                at = n * plane + row * sums.shape[2] + x
                store(sums, at, a)
                store(sums, at + plane, b)
                store(sums, at + 2 * plane, c)
                store(sums, at + 3 * plane, d)
