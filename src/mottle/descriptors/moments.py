"""Colour moments: the mean colour, and the mean, deviation and skew of each channel, from sums of powers."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import IntOrPair
from mottle._core.arrays import Array, Floats, Mask, Range
from mottle._numba.jit import kernel
from mottle.descriptors.base import MapDescriptor, describe_image
from mottle.descriptors.pooling import Cells, count_pixels
from mottle.imageops.checks import checked_image, kernel_ready
from mottle.imageops.color import CHANNELS, Space, as_bytes, converted, white_level

_LANES, _RUNS = 192, 256
"""Bytes are summed side by side in runs of whole pixels. The cubes of this many runs fit in 32 bits."""

_HUE_SCALES = np.array([1 / 2, np.sqrt(3) / 2, 1, 1])
_SCALES = np.ones(3)


@dataclass(frozen=True)
class MeanRGB(MapDescriptor):
    """Mean red, green and blue, from 0 to 1."""

    name: ClassVar[str] = "mean-rgb"
    color: ClassVar[bool] = True
    default_steps: ClassVar[str] = "max-side=256"

    @property
    def length(self) -> int:
        return 3

    def names(self) -> list[str]:
        return list(CHANNELS["rgb"])

    def describe(self, stack: Array, cells: Cells, mask: Mask | None = None) -> Floats:
        return np.asarray(_mean_powers(stack, 1, cells, mask)[0] / white_level(stack), np.float32)

    def visualize(self, image: Array) -> Array:
        return np.full(image.shape, as_bytes(mean_rgb(image)))


@dataclass(frozen=True)
class ColorMoments(MapDescriptor):
    """Mean, standard deviation and skew of each colour channel.

    Skew is the cube root of the third central moment, after Stricker and Orengo (1995). Hue is an angle, so
    it counts as two channels: the x and y of a vector that points to the hue and vanishes for greys.
    """

    name: ClassVar[str] = "color-moments"
    color: ClassVar[bool] = True

    space: Space = "lab"

    @property
    def length(self) -> int:
        return len(self.names())

    def names(self) -> list[str]:
        channels = ("hue_x", "hue_y", "saturation", "value") if self.space == "hsv" else CHANNELS[self.space]
        return [f"{channel}_{moment}" for channel in channels for moment in ("mean", "deviation", "skew")]

    def describe(self, stack: Array, cells: Cells, mask: Mask | None = None) -> Floats:
        values = _with_hue_vector(stack) if self.space == "hsv" else converted(stack, self.space)
        means = _mean_powers(values, 3, cells, mask)
        out = np.empty((*means.shape[1:4], 3 * means.shape[4]), np.float32)
        scales = _HUE_SCALES if self.space == "hsv" else _SCALES
        _fill_moments(means.reshape(3, -1), scales, white_level(stack), out.ravel())
        return out

    def visualize(self, image: Array) -> Array:
        """The three channels side by side."""
        return np.hstack(list(np.moveaxis(converted(as_bytes(image), self.space), 2, 0)))


def mean_rgb(
    image: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    value_range: Range | None = None,
    grid: IntOrPair | None = None,
    cell: IntOrPair | None = None,
    stride: IntOrPair | None = None,
) -> Floats:
    """The mean red, green and blue.

    Args:
        image: RGB or RGBA with channels last. A grey image counts as equal red, green and blue.
        mask: (height, width), true where pixels may be used.
        value_range: The values of black and white. By default uint16 spans 0..65535, floats 0..1, and other
            integers 0..255.
        grid: Divide the image into this many near-equal cells: one number, or (rows, columns).
        cell: Or slide a cell of this many pixels from the top left: one number, or (rows, columns).
        stride: Pixels from one sliding cell to the next; by default they touch.

    Returns:
        float32 of shape (3,), or (cell rows, cell columns, 3) with `grid` or `cell`. Black is 0 and white is
        1. A cell in which no pixel counts is all zero.

    Examples:
        >>> mean_rgb([[[255, 0, 0], [255, 255, 0]]]).tolist()
        [1.0, 0.5, 0.0]
    """
    is_plain = mask is value_range is grid is cell is stride is None
    if is_plain and (pixels := checked_image(image)).dtype.char == "B" and pixels.ndim == 3:
        # For one picture nothing beats OpenCV's sum, not even its mean.
        (red, green, blue, _), white = cv2.sumElems(pixels), 255 * pixels.size / 3
        return np.array((red / white, green / white, blue / white), np.float32)
    return describe_image(MeanRGB.of(), image, value_range, mask, grid, cell, stride)


def color_moments(
    image: ArrayLike,
    space: Space = "lab",
    *,
    mask: ArrayLike | None = None,
    value_range: Range | None = None,
    grid: IntOrPair | None = None,
    cell: IntOrPair | None = None,
    stride: IntOrPair | None = None,
) -> Floats:
    """The mean, standard deviation and skew of each colour channel (Stricker and Orengo, 1995).

    Skew is the cube root of the third central moment. Channels run from 0 to 1; in Lab they are L/100, (a +
    128)/255 and (b + 128)/255. Hue is an angle, so it counts as two signed channels: the x and y of a vector
    that points to the hue and vanishes for greys.

    Args:
        image: RGB or RGBA with channels last. A grey image counts as equal red, green and blue.
        space: "lab", "rgb" or "hsv".
        mask: (height, width), true where pixels may be used.
        value_range: The values of black and white. By default uint16 spans 0..65535, floats 0..1, and other
            integers 0..255.
        grid: Divide the image into this many near-equal cells: one number, or (rows, columns).
        cell: Or slide a cell of this many pixels from the top left: one number, or (rows, columns).
        stride: Pixels from one sliding cell to the next; by default they touch.

    Returns:
        float32 of shape (9,), or (cell rows, cell columns, 9) with `grid` or `cell`. Each channel's three
        values lie together. HSV gives 12 values. A cell in which no pixel counts is all zero.

    Examples:
        >>> color_moments([[[255, 0, 0], [255, 255, 0]]], "rgb").tolist()
        [1.0, 0.0, 0.0, 0.5, 0.5, 0.0, 0.0, 0.0, 0.0]
    """
    return describe_image(ColorMoments.of(space), image, value_range, mask, grid, cell, stride)


def _with_hue_vector(stack: Array) -> Array:
    """Four channels: the hue vector's x and y, yet to be scaled, then saturation and value."""
    out = np.empty((*stack.shape[:3], 4), np.int16 if stack.dtype == np.uint8 else np.float32)
    _fill_hue_vector(kernel_ready(stack).ravel(), converted(stack, "hsv").ravel(), out.ravel())
    return out


def _mean_powers(values: Array, powers: int, cells: Cells, mask: Mask | None) -> Floats:
    """The means of the first power or first three, of shape (powers, n, cell rows, cell columns, channels)."""
    count, height, width, channels = values.shape
    if cells.single_cell_shape == (height, width) and mask is None and values.dtype == np.uint8:
        means = np.zeros((powers, count, 1, 1, channels))
        _mean_byte_powers(kernel_ready(values).reshape(count, -1), np.empty(3 * _LANES, np.uint32), means)
        return means
    pixels = count_pixels((height, width), cells, mask)
    if mask is not None:
        # Repeating is much quicker than broadcasting along so short an axis.
        values = values * cv2.merge([mask.view(np.uint8)] * channels)
    fits_integers = values.dtype == np.uint8 and powers == 1 and height < 2**23
    totals = np.empty((powers, width * channels), np.int32 if fits_integers else np.float64)
    sums = np.empty((powers, count, *cells.shape, channels))
    lines = kernel_ready(values).reshape(count, height, -1)
    _sum_powers(lines, kernel_ready(cells.rows), kernel_ready(cells.columns), totals, sums)
    return np.asarray(sums / np.maximum(pixels, 1)[..., None])


@kernel
def _mean_byte_powers(pictures: Array, lanes: Array, means: Array) -> None:
    """`_mean_powers` of whole three-channel pictures, each one flat run of bytes, in exact integers."""
    size, powers = pictures.shape[1], len(means)
    for picture in range(len(pictures)):
        for first in range(0, size, _LANES * _RUNS):
            lanes.fill(0)
            for start in range(first, min(first + _LANES * _RUNS, size), _LANES):
                run = pictures[picture, start : start + _LANES]
                if powers == 1:
                    for at in range(len(run)):
                        lanes[at] += run[at]
                else:
                    for at in range(len(run)):
                        value = np.uint32(run[at])
                        lanes[at] += value
                        lanes[_LANES + at] += value * value
                        lanes[2 * _LANES + at] += value * value * value
            for power in range(powers):
                for channel in range(3):
                    total = 0
                    for pixel in range(_LANES // 3):
                        total += lanes[power * _LANES + 3 * pixel + channel]
                    means[power, picture, 0, 0, channel] += total
        for power in range(powers):
            for channel in range(3):
                means[power, picture, 0, 0, channel] /= max(size // 3, 1)


@kernel
def _sum_powers(lines: Array, rows: Array, columns: Array, totals: Array, sums: Array) -> None:
    """Sum down the interleaved columns of each row of cells, which vectorises, and then across each cell."""
    channels = sums.shape[4]
    for picture in range(len(lines)):
        for row in range(len(rows)):
            totals.fill(0)
            for y in range(rows[row, 0], min(rows[row, 1], lines.shape[1])):
                if len(totals) == 1:
                    for x in range(lines.shape[2]):
                        totals[0, x] += lines[picture, y, x]
                else:
                    for x in range(lines.shape[2]):
                        value = np.float64(lines[picture, y, x])
                        totals[0, x] += value
                        totals[1, x] += value * value
                        totals[2, x] += value * value * value
            for power, cell, channel in np.ndindex(len(totals), len(columns), channels):
                total = 0.0
                for x in range(columns[cell, 0], min(columns[cell, 1], lines.shape[2] // channels)):
                    total += totals[power, np.uint64(x * channels + channel)]
                sums[power, picture, row, cell, channel] = total


@kernel
def _fill_hue_vector(rgb: Array, hsv: Array, out: Array) -> None:
    # Looking down the RGB cube's grey axis gives the hue's direction without trigonometry.
    for at in range(len(out) // 4):
        red, green, blue = np.float32(rgb[3 * at]), np.float32(rgb[3 * at + 1]), np.float32(rgb[3 * at + 2])
        out[4 * at], out[4 * at + 1] = (red - green) + (red - blue), green - blue
        out[4 * at + 2], out[4 * at + 3] = hsv[3 * at + 1], hsv[3 * at + 2]


@kernel
def _fill_moments(means: Array, scales: Array, white: int, out: Array) -> None:
    for at in range(means.shape[1]):
        mean, scale = means[0, at], scales[at % len(scales)]
        variance = max(means[1, at] - mean * mean, 0.0)
        skew = np.cbrt(means[2, at] - mean * (3 * variance + mean * mean))
        out[3 * at] = mean / white * scale
        out[3 * at + 1] = np.sqrt(variance) / white * scale
        out[3 * at + 2] = skew / white * scale
