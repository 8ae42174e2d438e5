"""Gabor energy (Manjunath and Ma, 1996): the mean and deviation of each filter's magnitude, in cells.

A filter is a round Gaussian of sum 1 times a complex wave, less as much of the Gaussian as makes its sum zero.
The Gaussian's σ is 0.4 wavelengths, and it is cut off one wavelength from its centre. Orientation k is a wave
that travels at the angle πk/orientations, anticlockwise from east, so orientation 0 responds to upright stripes.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import IntOrPair, require_between, require_whole
from mottle._core.arrays import Array, Floats, Mask, Range
from mottle._numba.intrinsics import LANES, load, multiply_add, repeat, square_root, store
from mottle._numba.jit import kernel
from mottle.descriptors.base import MapDescriptor, describe_image
from mottle.descriptors.pooling import Cells, count_pixels, sliding_cells
from mottle.descriptors.separable import flat_run, fold, wave_taps
from mottle.errors import OptionError
from mottle.imageops.checks import kernel_mask
from mottle.imageops.color import white_level

_LONGEST_WAVELENGTH = 128
_SIGMA = 0.4

_PICTURE_SIDE = 256
"""About how many pixels a side each filter gets in `Gabor.visualize`."""


@dataclass(frozen=True)
class Gabor(MapDescriptor):
    """Gabor energy: how strongly the picture ripples at each wavelength and orientation.

    >>> Gabor(scales=1, orientations=2).names()
    ['3px_mean_0deg', '3px_mean_90deg', '3px_spread_0deg', '3px_spread_90deg']
    """

    name: ClassVar[str] = "gabor"

    wavelength: float = 3.0
    scales: int = 3
    ratio: float = 2.0
    orientations: int = 4
    invariant: bool = False

    def check(self) -> None:
        require_between("wavelength", self.wavelength, 2, _LONGEST_WAVELENGTH)
        require_whole("scales", self.scales, 1, 12)
        require_between("ratio", self.ratio, 1.1, 8)
        require_whole("orientations", self.orientations, 1, 16)
        if self.reach > _LONGEST_WAVELENGTH:
            raise OptionError(
                f"wavelength={self.wavelength}, scales={self.scales} and ratio={self.ratio} end at a wavelength "
                f"of {self.wavelengths[-1]:g} pixels, past {_LONGEST_WAVELENGTH}: lower them and shrink the picture"
            )

    @property
    def wavelengths(self) -> list[float]:
        return [self.wavelength * self.ratio**scale for scale in range(self.scales)]

    @property
    def reach(self) -> int:
        return math.ceil(self.wavelengths[-1])

    @property
    def length(self) -> int:
        return 2 * self.scales * self.orientations

    def names(self) -> list[str]:
        turns = [
            f"rank{turn + 1}" if self.invariant else f"{180 * turn / self.orientations:.4g}deg"
            for turn in range(self.orientations)
        ]
        return [
            f"{wavelength:.3g}px_{statistic}_{turn}"
            for wavelength in self.wavelengths
            for statistic in ("mean", "spread")
            for turn in turns
        ]

    def describe(self, stack: Array, cells: Cells, mask: Mask | None = None) -> Floats:
        inside = None if mask is None else self.inside(mask)
        out = _cell_energies(stack, self.wavelengths, self.orientations, cells, inside)
        if self.invariant:
            out = np.sort(out)[..., ::-1]
        return np.ascontiguousarray(out).reshape(len(stack), *cells.shape, self.length)

    def visualize(self, image: Array) -> Array:
        """Each filter's magnitude on one scale of grey: wavelengths down, and orientations across."""
        step = math.ceil(max(image.shape) / _PICTURE_SIDE)
        cell = (min(step, image.shape[0]), min(step, image.shape[1]))
        cells = sliding_cells(image.shape, cell, cell)
        shifted = Cells(cells.rows + self.reach, cells.columns + self.reach)
        values = self.describe(np.pad(image, self.reach, mode="reflect")[None], shifted)
        means = values.reshape(*cells.shape, self.scales, 2, -1)[:, :, :, 0].transpose(2, 0, 3, 1)
        # The floor keeps a flat picture's rounding errors black.
        panels = np.rint(255 * np.minimum(means / max(float(np.quantile(means, 0.995)), 1e-3), 1))
        framed = np.pad(panels.astype(np.uint8), ((0, 0), (1, 1), (0, 0), (1, 1)), constant_values=255)
        return framed.reshape(self.scales * framed.shape[1], -1)


def gabor(
    image: ArrayLike,
    wavelength: float = 3.0,
    scales: int = 3,
    orientations: int = 4,
    *,
    ratio: float = 2.0,
    invariant: bool = False,
    mask: ArrayLike | None = None,
    value_range: Range | None = None,
    grid: IntOrPair | None = None,
    cell: IntOrPair | None = None,
    stride: IntOrPair | None = None,
) -> Floats:
    """The mean and standard deviation of each Gabor filter's magnitude (Manjunath and Ma, 1996).

    A filter is a Gaussian with σ = 0.4 wavelengths times a complex wave, adjusted to sum to zero. Orientation
    k travels at 180°·k/`orientations`, anticlockwise from east. Black is 0 and white is 1.

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        wavelength: The shortest wavelength, in pixels.
        scales: How many wavelengths.
        orientations: How many directions, evenly spread over a half turn.
        ratio: The ratio of each wavelength to the one before.
        invariant: Sort each statistic over the orientations, largest first, so that turning does not matter.
        mask: (height, width), true where pixels may be used.
        value_range: The values of black and white. By default uint16 spans 0..65535, floats 0..1, and other
            integers 0..255.
        grid: Divide the image into this many near-equal cells: one number, or (rows, columns).
        cell: Or slide a cell of this many pixels from the top left: one number, or (rows, columns).
        stride: Pixels from one sliding cell to the next; by default they touch.

    Returns:
        float32 of shape (scales, 2, orientations): means, then standard deviations. With `grid` or `cell`,
        (cell rows, cell columns) come first, and a cell in which no pixel counts is all zero.

    Raises:
        PictureError: If no pixel's largest filter is wholly inside the image and the mask.

    Examples:
        >>> stripes = np.tile([0.0, 0.5, 1.0, 0.5], (16, 4))
        >>> print(gabor(stripes, wavelength=4, scales=1, orientations=2)[0, 0].round(2))
        [0.25 0.  ]
    """
    descriptor = Gabor.of(wavelength, scales, ratio, orientations, invariant)
    values = describe_image(descriptor, image, value_range, mask, grid, cell, stride)
    return values.reshape(*values.shape[:-1], descriptor.scales, 2, -1)


def _cell_energies(
    stack: Array, wavelengths: list[float], orientations: int, cells: Cells, inside: Mask | None
) -> Floats:
    """Means and deviations, of shape (n, cell rows, cell columns, wavelengths, 2, orientations).

    Pixels count if they are `inside`, and no nearer the border than the last wavelength, which is the longest.
    """
    count, height, width = stack.shape
    reach = math.ceil(wavelengths[-1])
    out = np.zeros((count, *cells.shape, len(wavelengths), 2, orientations), np.float32)
    if min(height, width) <= 2 * reach:
        return out
    pixels = count_pixels((height, width), cells, inside, margin=reach)
    rows, columns, open_rows = _inner_spans(cells, height, width, reach)
    run, region = flat_run(stack, np.float32), kernel_mask(inside, (height, width))
    layout = (height, width, reach, rows, columns, region, pixels, float(white_level(stack)))
    sums = np.zeros((3, width + 2 * LANES), np.float32)
    magnitudes = np.empty((orientations, width + LANES), np.float32)
    totals = np.empty((open_rows, orientations, 2, width - 2 * reach))
    for scale, wavelength in enumerate(wavelengths):
        down, across, gains = _bank(wavelength, orientations)
        _fill_energies(run, down, across, gains, *layout, sums, magnitudes, totals, scale, out)
    return out


@lru_cache(maxsize=128)
def _bank(wavelength: float, orientations: int) -> tuple[Floats, Floats, Floats]:
    """Taps down and across, and the sum to take away, for each orientation up to a quarter turn."""
    window = np.exp(-0.5 * (np.arange(math.ceil(wavelength) + 1) / (_SIGMA * wavelength)) ** 2)
    window /= 2 * window.sum() - window[0]
    angles = np.pi * np.arange(orientations // 2 + 1) / orientations
    down = np.stack([wave_taps(window, -math.sin(angle) / wavelength) for angle in angles])
    across = np.stack([wave_taps(window, math.cos(angle) / wavelength) for angle in angles])
    gains = [2 * taps[:, :, 1].sum(axis=1, dtype=np.float64) - taps[:, 0, 1] for taps in (down, across)]
    return down, across, (gains[0] * gains[1]).astype(np.float32)


@lru_cache(maxsize=256)
def _inner_spans(cells: Cells, height: int, width: int, reach: int) -> tuple[Array, Array, int]:
    """The cells' rows and columns counted from the margin, and the most rows of cells that overlap."""
    rows = np.clip(cells.rows - reach, 0, height - 2 * reach)
    columns = np.clip(cells.columns - reach, 0, width - 2 * reach)
    overlaps = np.searchsorted(rows[:, 0], rows[:, 1]) - np.arange(len(rows))
    return rows, columns, max(int(overlaps.max()), 1)


@kernel
def _filter_row(
    run: Array,
    start: int,
    count: int,
    width: int,
    down: Array,
    across: Array,
    gains: Array,
    sums: Array,
    out: Array,
) -> None:
    """Every orientation's magnitude at `count` pixels from `start`."""
    reach, line, out_line = down.shape[1] - 1, sums.shape[1], out.shape[1]
    orientations = len(out)
    for turn in range(len(gains)):
        down_taps, across_taps = down[turn], across[turn]
        for x in range(0, count + 2 * reach, LANES):
            _, even, odd = fold(run, start - reach + x, width, down_taps)
            store(sums, x, even)
            store(sums, line + x, odd)
        for x in range(0, count, LANES):
            plain, cos_cos, sin_cos = fold(sums, reach + x, 1, across_taps)
            _, cos_sin, sin_sin = fold(sums, line + reach + x, 1, across_taps)
            if turn == 0:
                # This wave is constant down the columns, so its plain sum is the Gaussian blur that all need.
                store(sums, 2 * line + x, plain)
            cos_cos = multiply_add(load(sums, 2 * line + x), repeat(-gains[turn]), cos_cos)
            real, imaginary = cos_cos - sin_sin, sin_cos + cos_sin
            store(out, turn * out_line + x, square_root(real * real + imaginary * imaginary))
            if 0 < 2 * turn < orientations:
                real, imaginary = cos_cos + sin_sin, sin_cos - cos_sin
                mirrored = orientations - turn
                store(out, mirrored * out_line + x, square_root(real * real + imaginary * imaginary))


@kernel
def _fill_energies(
    run: Array,
    down: Array,
    across: Array,
    gains: Array,
    height: int,
    width: int,
    reach: int,
    rows: Array,
    columns: Array,
    mask: Mask,
    pixels: Array,
    white: float,
    sums: Array,
    magnitudes: Array,
    totals: Array,
    scale: int,
    out: Array,
) -> None:
    """Filter each row once, and add it to the column totals of every row of cells that holds it.

    Each cell is summed afresh in one fixed order, so its rounding does not depend on its neighbours.
    """
    slots, orientations, _, count = totals.shape
    for picture in range(len(out)):
        first = 0
        for y in range(rows[0, 0], rows[-1, 1]):
            while rows[first, 1] <= y:
                first += 1
            if rows[first, 0] > y:
                continue
            start = (picture * height + reach + y) * width + reach
            _filter_row(run, start, count, width, down, across, gains, sums, magnitudes)
            if mask.size:
                for turn in range(orientations):
                    for x in range(count):
                        magnitudes[turn, x] *= mask[reach + y, np.uint64(reach + x)]
            for row in range(first, len(rows)):
                if rows[row, 0] > y:
                    break
                slot = totals[row % slots]
                if rows[row, 0] == y:
                    slot.fill(0)
                for turn in range(orientations):
                    for x in range(count):
                        magnitude = np.float64(magnitudes[turn, x])
                        slot[turn, 0, x] += magnitude
                        slot[turn, 1, x] += magnitude * magnitude
                if rows[row, 1] == y + 1:
                    _write_cells(slot, columns, pixels[row], white, scale, out[picture, row])


@kernel
def _write_cells(totals: Array, columns: Array, pixels: Array, white: float, scale: int, out: Array) -> None:
    """Turn one row of cells' column totals into means and standard deviations."""
    for cell in range(len(columns)):
        if pixels[cell] == 0:
            continue
        for turn in range(len(totals)):
            total = squares = 0.0
            for x in range(np.uint64(columns[cell, 0]), np.uint64(columns[cell, 1])):
                total += totals[turn, 0, x]
                squares += totals[turn, 1, x]
            mean = total / pixels[cell]
            out[cell, scale, 0, turn] = mean / white
            out[cell, scale, 1, turn] = math.sqrt(max(squares / pixels[cell] - mean * mean, 0.0)) / white
