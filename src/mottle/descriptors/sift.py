"""Dense RootSIFT, after Lowe (2004) and Arandjelović and Zisserman (2012).

Cells run in reading order. In each, bin k holds gradients that point 45k degrees anticlockwise from east.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import IntOrPair
from mottle._core.arrays import Array, Floats, Integers, Range
from mottle._numba.jit import kernel, summing_kernel
from mottle.descriptors.gradients import ARCTANGENT
from mottle.descriptors.keypoints import (
    CELLS,
    CHANNELS,
    DenseDescriptor,
    Positions,
    Taps,
    blank_maps,
    draw_rays,
    patches,
    sum_cells,
)

_CLIP = 0.2
_DEGREES = range(0, 360, 360 // CHANNELS)
_EIGHTHS = tuple(np.float32(term * 4 / np.pi) for term in reversed(ARCTANGENT))
"""The arctangent's terms in eighths of a turn, highest first."""


@dataclass(frozen=True)
class SIFT(DenseDescriptor):
    """Dense RootSIFT: histograms of gradient directions in 4×4 cells round each point of a grid.

    >>> SIFT().length(None), SIFT(step=8).length((32, 24))
    (32768, 1536)
    """

    name: ClassVar[str] = "sift"

    @property
    def cell_names(self) -> list[str]:
        return [f"{degrees}deg" for degrees in _DEGREES]

    def fill(self, stack: Array, rows: Positions, columns: Positions, values: Floats) -> None:
        reach = int(np.ceil(self.window * (CELLS + 1) / (2 * CELLS)))
        for patch in patches(stack, rows, columns, reach, margin=1):
            maps = blank_maps(len(patch.pixels), patch.rows.length, patch.columns.length)
            _vote(patch.pixels, np.empty((2, patch.columns.length), np.float32), maps)
            sum_cells(maps, patch, _profile, self.window, values)
        _root_normalize(values.reshape(-1, values.shape[-1]))

    def visualize(self, image: Array) -> Array:
        rows, columns = self.positions(image.shape)
        shares = self.describe(image[None]).reshape(len(rows), len(columns), CELLS, CELLS, CHANNELS, 1) ** 2
        angles = np.radians(_DEGREES, dtype=np.float32)
        return draw_rays(image, rows, columns, shares * np.column_stack([np.cos(angles), -np.sin(angles)]))


def sift(
    image: ArrayLike,
    grid: IntOrPair = SIFT.grid.width,
    step: int | None = None,
    window: int = SIFT.window,
    *,
    mask: ArrayLike | None = None,
    value_range: Range | None = None,
) -> tuple[Integers, Floats]:
    """Upright RootSIFT descriptors at a lattice of points (Lowe, 2004; Arandjelović and Zisserman, 2012).

    Each pixel's gradient votes bilinearly for two of 8 directions and 2×2 of the 4×4 cells, under a Gaussian
    whose σ is half the window. Values are clipped at 0.2 of their Euclidean length, divided by their sum and
    square-rooted. A flat window gives zeros. Unlike in Lowe's paper, the image is not smoothed first.

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        grid: How many points lie down and across: one number, or (rows, columns).
        step: Put a point every so many pixels, in place of the grid.
        window: The side of the 4×4 cells together, in pixels.
        mask: (height, width). Only points where it is true are kept; their windows may reach beyond it.
        value_range: The values of black and white. By default uint16 spans 0..65535, floats 0..1, and other
            integers 0..255.

    Returns:
        The points, int64 (row, column) pairs of shape (n, 2) in reading order, and their descriptors, float32
        of shape (n, 128).

    Raises:
        PictureError: If no point is inside the mask.

    Examples:
        >>> points, values = sift(np.tile(np.arange(32), (32, 1)), grid=1)
        >>> points.tolist(), (values.reshape(16, 8).sum(axis=0) > 0).astype(int).tolist()
        ([[16, 16]], [1, 0, 0, 0, 0, 0, 0, 0])
    """
    return SIFT.of(grid, step, window).at_points(image, mask, value_range)


def _profile(window: int) -> Taps:
    """Each cell's taps along one axis: bilinear shares under a Gaussian whose σ is half the window."""
    side = window / CELLS
    middles = (np.arange(CELLS)[:, None] - (CELLS - 1) / 2) * side
    offsets = np.floor(middles - side).astype(np.int64) + 1 + np.arange(int(np.ceil(2 * side)))
    shares = np.maximum(1 - np.abs(offsets - middles) / side, 0)
    return offsets, shares * np.exp(-2 * (offsets / window) ** 2)


@kernel
def _vote(pixels: Floats, scratch: Floats, maps: Floats) -> None:
    """Share each gradient's magnitude between the two nearest directions."""
    magnitudes, directions = scratch[0], scratch[1]
    for picture in range(len(maps)):
        for row in range(maps.shape[1]):
            above, below = pixels[picture, row, 1:], pixels[picture, row + 2, 1:]
            left, right = pixels[picture, row + 1], pixels[picture, row + 1, 2:]
            for column in range(len(magnitudes)):
                east, north = right[column] - left[column], above[column] - below[column]
                magnitudes[column] = np.sqrt(east * east + north * north)
                ratio = min(abs(east), abs(north)) / max(abs(east), abs(north), np.float32(1e-30))
                angle = np.float32(0)
                for term in _EIGHTHS:
                    angle = angle * (ratio * ratio) + term
                angle *= ratio
                angle = np.float32(2) - angle if abs(north) > abs(east) else angle
                angle = np.float32(4) - angle if east < 0 else angle
                directions[column] = np.float32(8) - angle if north < 0 else angle
            for column in range(len(magnitudes)):
                lower = np.int32(directions[column])
                upper_vote = magnitudes[column] * (directions[column] - np.float32(lower))
                maps[picture, row, column, lower & (CHANNELS - 1)] = magnitudes[column] - upper_vote
                maps[picture, row, column, (lower + 1) & (CHANNELS - 1)] = upper_vote


@summing_kernel
def _root_normalize(values: Floats) -> None:
    """RootSIFT in place: clip each row, divide it by its sum, and take square roots."""
    for point in range(len(values)):
        squares = total = np.float32(0)
        for index in range(values.shape[1]):
            squares += values[point, index] * values[point, index]
        ceiling = np.float32(_CLIP) * np.sqrt(squares)
        for index in range(values.shape[1]):
            total += min(values[point, index], ceiling)
        gain = np.float32(1) / total if total > 0 else np.float32(0)
        for index in range(values.shape[1]):
            values[point, index] = np.sqrt(min(values[point, index], ceiling) * gain)
