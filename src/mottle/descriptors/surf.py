"""Dense SURF (Bay, Ess, Tuytelaars and Van Gool, 2008): sums of Haar wavelets, taken on integral images.

Wavelets are centred on the corners between pixels: corner (i, j) is the top left of pixel (i, j). `dx` is the
right half less the left, and `dy` the lower half less the upper.

For oriented windows, both sizes of wavelet are computed once at every corner of a patch, and each window looks
its samples up. They are ordered so that a vector holds one from each of the 16 cells.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import IntOrPair
from mottle._core.arrays import Array, Floats, Integers, Range
from mottle._core.geometry import Size
from mottle._numba.intrinsics import LANES, at_least, load, repeat, store
from mottle._numba.jit import kernel, summing_kernel
from mottle.descriptors.gradients import angle_of
from mottle.descriptors.keypoints import (
    CELLS,
    CHANNELS,
    DenseDescriptor,
    Patch,
    Positions,
    Taps,
    blank_maps,
    draw_rays,
    patches,
    sum_cells,
)

_SAMPLES = 20
"""Wavelets along a window's side. The paper's scale s is the distance between them."""

_OFFSETS = np.arange(_SAMPLES) - (_SAMPLES - 1) / 2
_WEIGHTS = np.exp(-0.5 * (_OFFSETS / 3.3) ** 2)

# The dominant gradient is sought every 5°, in a sweep of 60°, over a disc whose radius is 6 s.
_SECTORS = 72
_SWEEP = _SECTORS // 6
_SECTORS_IN_RADIAN = _SECTORS / (2 * np.pi)
_DISC_RADIUS = 6

_SPLIT_NAMES = [
    *("dx_up", "absdx_up", "dx_down", "absdx_down"),
    *("dy_left", "absdy_left", "dy_right", "absdy_right"),
]


@dataclass(frozen=True)
class SURF(DenseDescriptor):
    """Dense SURF: sums of Haar wavelets in 4×4 cells round each point of a grid.

    >>> SURF().length(None), SURF(values=64).names(None)[:2]
    (4608, ['r0c0_cell0_dx', 'r0c0_cell0_absdx'])
    """

    name: ClassVar[str] = "surf"
    default_steps: ClassVar[str] = "size=32"

    grid: Size = Size(6, 6)  # noqa: RUF009
    window: int = 20
    values: Literal[64, 128] = 128
    oriented: bool = False

    @property
    def cell_names(self) -> list[str]:
        return ["dx", "absdx", "dy", "absdy"] if self.values == 64 else _SPLIT_NAMES

    def fill(self, stack: Array, rows: Positions, columns: Positions, values: Floats) -> None:
        sums = values if self.values == 128 else np.empty((*values.shape[:3], 128), np.float32)
        if self.oriented:
            for patch in patches(stack, rows, columns, 3 * self.window // 4, _half_side(self.window, 2)):
                _sum_oriented(patch, self.window, sums)
        else:
            half = _half_side(self.window)
            for patch in patches(stack, rows, columns, self.window // 2, half):
                sum_cells(_upright_maps(patch, half), patch, _profile, self.window, sums)
        if self.values == 64:
            # A sum and its magnitude's sum travel as one complex number, which spares NumPy a loop of two.
            pairs = sums.reshape(-1).view(np.complex64)
            np.add(pairs[::2], pairs[1::2], out=values.reshape(-1).view(np.complex64))
        _to_unit_length(values.reshape(-1, values.shape[-1]))

    def visualize(self, image: Array) -> Array:
        rows, columns = self.positions(image.shape)
        cells = (
            self.describe(image[None]).reshape(len(rows), len(columns), CELLS, CELLS, 2, -1, 2).sum(axis=5)
        )
        signed, magnitude = cells[..., 0], cells[..., 1]
        arms = [(signed + sign * magnitude)[..., None] * np.eye(2, dtype=np.float32) for sign in (1, -1)]
        return draw_rays(image, rows, columns, np.concatenate(arms, axis=-2))


def surf(
    image: ArrayLike,
    grid: IntOrPair = SURF.grid.width,
    step: int | None = None,
    window: int = SURF.window,
    *,
    values: Literal[64, 128] = 128,
    oriented: bool = False,
    mask: ArrayLike | None = None,
    value_range: Range | None = None,
) -> tuple[Integers, Floats]:
    """SURF descriptors at a lattice of points (Bay, Ess, Tuytelaars and Van Gool, 2008).

    A window holds 20×20 Haar wavelets under a Gaussian. Each of its 4×4 cells sums dx, |dx|, dy and |dy|, and
    the whole has unit length. A flat window gives zeros. Wavelets centred outside the image add nothing.

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        grid: How many points lie down and across: one number, or (rows, columns).
        step: Put a point every so many pixels, in place of the grid.
        window: The side of the 4×4 cells together, in pixels: 20 times the paper's scale.
        values: 64, or 128 to split the sums of dx by the sign of dy, and those of dy by the sign of dx.
        oriented: Turn each window to its dominant gradient.
        mask: (height, width). Only points where it is true are kept; their windows may reach beyond it.
        value_range: The values of black and white. By default uint16 spans 0..65535, floats 0..1, and other
            integers 0..255.

    Returns:
        The points, int64 (row, column) pairs of shape (n, 2) in reading order, and their descriptors, float32
        of shape (n, `values`).

    Raises:
        PictureError: If no point is inside the mask.

    Examples:
        >>> points, values = surf(np.tile(np.arange(32), (32, 1)), values=64)
        >>> values.shape, points[7].tolist(), (values[7, 20:24] > 0).tolist()
        ((36, 64), [8, 8], [True, True, False, False])
    """
    descriptor = SURF.of(grid, step, window, values, oriented)
    return descriptor.at_points(image, mask, value_range)


@summing_kernel
def _to_unit_length(values: Floats) -> None:
    for point in range(len(values)):
        squares = np.float32(0)
        for index in range(values.shape[1]):
            squares += values[point, index] * values[point, index]
        gain = np.float32(1) / np.sqrt(squares) if squares > 0 else np.float32(0)
        for index in range(values.shape[1]):
            values[point, index] *= gain


def _half_side(window: int, scales: int = 1) -> int:
    """Whole pixels in half the side of a wavelet that is `2 * scales` times the paper's s."""
    return max((scales * window + _SAMPLES // 2) // _SAMPLES, 1)


def _profile(window: int) -> Taps:
    """The corners nearest an upright window's samples, as offsets from its point, and their weights."""
    outward = np.floor(_OFFSETS[_SAMPLES // 2 :] * window / _SAMPLES).astype(np.int64)
    return np.concatenate([-outward[::-1], outward + 1]).reshape(CELLS, -1), _WEIGHTS.reshape(CELLS, -1)


def _upright_maps(patch: Patch, half: int) -> Floats:
    """The eight terms of SURF's sums at each corner of a patch whose margin is `half`."""
    maps = blank_maps(len(patch.pixels), patch.rows.length + 1, patch.columns.length + 1)
    _upright_responses(
        _integral_images(patch.pixels), half, np.empty((2, patch.columns.length + 1), np.float32), maps
    )
    return maps


def _integral_images(pixels: Floats) -> Integers:
    """Integers, so that flat regions cancel exactly. They may wrap round, since any wavelet's response fits."""
    integrals = np.zeros((len(pixels), pixels.shape[1] + 1, pixels.shape[2] + 1), np.int32)
    _integrate(pixels, integrals)
    return integrals


@kernel
def _integrate(pixels: Floats, integrals: Integers) -> None:
    for picture in range(len(pixels)):
        for row in range(pixels.shape[1]):
            total = 0
            for column in range(pixels.shape[2]):
                total += int(pixels[picture, row, column] + np.float32(0.5))
                integrals[picture, row + 1, column + 1] = integrals[picture, row, column + 1] + total


@kernel
def _haar(integral: Integers, row: int, column: int, half: int) -> tuple[np.float32, np.float32]:
    """The Haar wavelet's responses dx and dy at a corner."""
    # Unsigned indices skip Numba's check for negative ones, which would stop the caller's loop from vectorising.
    top, middle, bottom = np.uint64(row - half), np.uint64(row), np.uint64(row + half)
    left, center, right = np.uint64(column - half), np.uint64(column), np.uint64(column + half)
    falling = integral[bottom, right] - integral[top, left]
    rising = integral[bottom, left] - integral[top, right]
    dx = falling + rising - 2 * (integral[bottom, center] - integral[top, center])
    dy = falling - rising - 2 * (integral[middle, right] - integral[middle, left])
    return np.float32(np.int32(dx)), np.float32(np.int32(dy))


@kernel
def _upright_responses(integrals: Integers, half: int, scratch: Floats, maps: Floats) -> None:
    across, down = scratch[0], scratch[1]
    for picture in range(len(maps)):
        integral = integrals[picture]
        for row in range(maps.shape[1]):
            for column in range(len(across)):
                across[column], down[column] = _haar(integral, row + half, column + half, half)
            terms = maps[picture, row]
            for column in range(len(across)):
                dx, dy = across[column], down[column]
                # Each goes among the eight sums by the other's sign, with its magnitude after it.
                first, second = 2 * (dy >= 0), 4 + 2 * (dx >= 0)
                terms[column, first], terms[column, first + 1] = dx, abs(dx)
                terms[column, second], terms[column, second + 1] = dy, abs(dy)


def _orientation_samples() -> Floats:
    """Steps down and across to the samples that find the dominant gradient, and their weights."""
    steps = np.indices((2 * _DISC_RADIUS + 1,) * 2).reshape(2, -1) - _DISC_RADIUS
    steps = steps[:, (steps**2).sum(axis=0) < _DISC_RADIUS**2]
    return np.ascontiguousarray([*steps, np.exp(-0.5 * (steps / 2) ** 2).prod(axis=0)])


def _window_samples() -> Floats:
    """The same for a window's samples."""
    by_cell = np.indices((_SAMPLES, _SAMPLES)).reshape(2, CELLS, -1, CELLS, _SAMPLES // CELLS)
    places = by_cell.transpose(0, 2, 4, 1, 3).reshape(2, -1)
    return np.ascontiguousarray([*_OFFSETS[places], _WEIGHTS[places].prod(axis=0)])


_DISC, _WINDOW = _orientation_samples(), _window_samples()


def _sum_oriented(patch: Patch, window: int, values: Floats) -> None:
    """Write into `values` the sums in turned windows, for a patch whose margin is `_half_side(window, 2)`."""
    rows, columns = np.array(patch.rows.positions), np.array(patch.columns.positions)
    corners = patch.rows.length + 1, patch.columns.length + 1
    # The response after the last corner's stays zero, for samples outside the picture.
    small, large = np.zeros((2, corners[0] * corners[1] + 1, 2), np.float32)
    scratch = (
        np.empty(_SAMPLES**2, np.uint32),
        np.empty((2, _SAMPLES**2), np.float32),
        np.empty((4, _SECTORS + _SWEEP)),
    )
    picture, row, column = patch.origin
    margin = _half_side(window, 2)
    for index, integral in enumerate(_integral_images(patch.pixels), picture):
        _haar_responses(integral, _half_side(window), margin, small.ravel())
        _haar_responses(integral, margin, margin, large.ravel())
        sums = np.empty((len(rows), len(columns), CHANNELS, LANES), np.float32)
        _sum_windows(small, large, corners, rows, columns, window / _SAMPLES, _DISC, _WINDOW, *scratch, sums)
        target = values[index, row : row + len(rows), column : column + len(columns)]
        target[:] = sums.swapaxes(2, 3).reshape(target.shape)


@kernel
def _haar_responses(integral: Integers, half: int, margin: int, responses: Floats) -> None:
    """Interleaved dx and dy at each corner inside the margin."""
    width = integral.shape[1] - 2 * margin
    for row in range(len(integral) - 2 * margin):
        line = responses[2 * row * width :]
        for column in range(width):
            line[2 * column], line[2 * column + 1] = _haar(integral, row + margin, column + margin, half)


@kernel
def _sample(
    responses: Floats,
    corners: tuple[int, int],
    point: tuple[int, int],
    turn: tuple[float, float, float],
    pattern: Floats,
    places: Array,
    out: Floats,
) -> None:
    """The responses at the corners nearest a pattern's samples, under a scale, cosine and sine."""
    (height, width), (y, x), (scale, cosine, sine) = corners, point, turn
    count = pattern.shape[1]
    for at in range(count):
        down, across = pattern[0, at], pattern[1, at]
        row = np.floor(y + scale * (across * sine + down * cosine)) + 1
        column = np.floor(x + scale * (across * cosine - down * sine)) + 1
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        places[at] = np.int32(row * width + column if inside else height * width)
    for at in range(count):
        place = places[at]
        out[0, at], out[1, at] = responses[place, 0], responses[place, 1]


@kernel
def _dominant_direction(samples: Floats, disc: Floats, chosen: Array, sectors: Floats) -> tuple[float, float]:
    """The cosine and sine of the longest sum of responses within any 60°."""
    # Sectors are centred on the axes and diagonals, where many responses lie exactly.
    for at in range(disc.shape[1]):
        position = angle_of(samples[0, at], samples[1, at], True) * np.float32(_SECTORS_IN_RADIAN)
        nearest = np.rint(position)
        chosen[at] = np.int32(
            nearest if abs(position - nearest) < np.float32(0.499) else np.float32(_SECTORS)
        )
    sectors.fill(0)
    for at in range(disc.shape[1]):
        dx, dy, sector = samples[0, at], samples[1, at], chosen[at]
        if sector == _SECTORS:  # On an edge, or once round.
            sector = np.uint32(round(np.arctan2(dy, dx) * _SECTORS_IN_RADIAN) % _SECTORS)
        sectors[0, sector] += disc[2, at] * dx
        sectors[1, sector] += disc[2, at] * dy
    for axis in range(2):
        for sector in range(_SWEEP):
            sectors[axis, _SECTORS + sector] = sectors[axis, sector]
        for first in range(_SECTORS):
            total = 0.0
            for sector in range(_SWEEP):
                total += sectors[axis, first + sector]
            sectors[2 + axis, first] = total
    best, longest = 0, 0.0
    for first in range(_SECTORS):
        # Responses within 60° only lengthen each other, so the best sweep may start at one.
        starts = (sectors[0, first] != 0) | (sectors[1, first] != 0)
        length = np.sqrt(sectors[2, first] ** 2 + sectors[3, first] ** 2) * starts
        best, longest = (first if length > longest else best), max(length, longest)
    return (sectors[2, best] / longest, sectors[3, best] / longest) if longest else (1.0, 0.0)


@kernel
def _sum_cells(samples: Floats, sums: Floats, start: int) -> None:
    """The eight sums of each cell, from `start` in `sums`: dx's split by dy's sign, and then the reverse."""
    count, zero, one = samples.shape[1], repeat(0), repeat(1)
    for axis in range(2):
        under = under_size = over = over_size = zero
        for at in range(0, count, LANES):
            value = load(samples, axis * count + at)
            size = value * (at_least(value, zero) - at_least(zero, value))
            is_over = at_least(load(samples, (1 - axis) * count + at), zero)
            under, under_size = under + value * (one - is_over), under_size + size * (one - is_over)
            over, over_size = over + value * is_over, over_size + size * is_over
        place = start + 4 * axis * LANES
        store(sums, place, under)
        store(sums, place + LANES, under_size)
        store(sums, place + 2 * LANES, over)
        store(sums, place + 3 * LANES, over_size)


@kernel
def _sum_windows(
    small: Floats,
    large: Floats,
    corners: tuple[int, int],
    rows: Integers,
    columns: Integers,
    scale: float,
    disc: Floats,
    window: Floats,
    places: Array,
    samples: Floats,
    sectors: Floats,
    sums: Floats,
) -> None:
    for row in range(len(rows)):
        for column in range(len(columns)):
            point = rows[row], columns[column]
            _sample(large, corners, point, (scale, 1.0, 0.0), disc, places, samples)
            cosine, sine = _dominant_direction(samples, disc, places, sectors)
            _sample(small, corners, point, (scale, cosine, sine), window, places, samples)
            for at in range(window.shape[1]):
                east, south, weight = samples[0, at], samples[1, at], window[2, at]
                samples[0, at] = weight * (east * cosine + south * sine)
                samples[1, at] = weight * (south * cosine - east * sine)
            _sum_cells(samples, sums, (row * len(columns) + column) * CHANNELS * LANES)
