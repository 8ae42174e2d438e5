"""Local phase quantisation (Ojansivu and Heikkilä, 2008).

Each pixel's square window has Fourier coefficients F(u) = Σ f(x + y)·exp(-2πi u·y) at the four lowest
frequencies (across, down) = (a, 0), (0, a), (a, a) and (a, -a), where a = 1 / window. Bits 2k and 2k + 1 are
set when the real and the imaginary part of coefficient k are at least zero.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import IntOrPair, require_whole
from mottle._core.arrays import Array, Floats, Integers, Mask, Range
from mottle._numba.intrinsics import LANES, at_least, load, multiply_add, repeat, store
from mottle._numba.jit import kernel
from mottle.descriptors.base import MapDescriptor, describe_image
from mottle.descriptors.pooling import Cells, count_labels
from mottle.descriptors.separable import flat_run, fold, wave_taps
from mottle.errors import OptionError

_BITS = 8
_LARGEST_WINDOW = 31
_CORRELATION = 0.9
"""Between adjacent pixels, in the paper's model of a picture."""

_TIE = 1e-6
"""A coefficient within this share of its window's sum is rounding error, and counts as zero."""

_PIECE = 1024
"""Pixels filtered at a time, so that the column sums stay in the processor's nearest cache."""

_NO_ROTATION = np.empty((0, _BITS), np.float32)


@dataclass(frozen=True)
class LPQ(MapDescriptor):
    """Local phase quantisation: the signs of a window's lowest frequencies, which blur hardly changes.

    >>> LPQ(window=5).reach
    2
    """

    name: ClassVar[str] = "lpq"

    window: int = 7
    decorrelate: bool = True

    def check(self) -> None:
        if require_whole("window", self.window, 3, _LARGEST_WINDOW) % 2 == 0:
            raise OptionError(f"window={self.window} has no centre pixel: use an odd number")

    @property
    def reach(self) -> int:
        return self.window // 2

    @property
    def length(self) -> int:
        return 1 << _BITS

    def names(self) -> list[str]:
        return [str(code) for code in range(self.length)]

    def codes(self, stack: Array) -> Integers:
        """Each pixel's code, as uint8 of the stack's shape. Those within `reach` of the border are undefined."""
        codes = np.zeros(stack.size + LANES, np.uint8)
        rotation = decorrelation(self.window) if self.decorrelate else _NO_ROTATION
        sums = np.zeros((3, _PIECE + _LARGEST_WINDOW + 2 * LANES), np.float32)
        parts = np.empty((_BITS, LANES), np.float32)
        _codes(flat_run(stack, stack.dtype), stack.shape[2], _taps(self.window), rotation, sums, parts, codes)
        return codes[: stack.size].reshape(stack.shape)

    def describe(self, stack: Array, cells: Cells, mask: Mask | None = None) -> Floats:
        inside = None if mask is None else self.inside(mask)
        return count_labels(self.codes(stack), self.length, cells, inside, margin=self.reach)

    def visualize(self, image: Array) -> Array:
        inner = slice(self.reach, -self.reach)
        return self.codes(np.pad(image, self.reach, mode="reflect")[None])[0, inner, inner]


def lpq(
    image: ArrayLike,
    window: int = 7,
    *,
    decorrelate: bool = True,
    mask: ArrayLike | None = None,
    value_range: Range | None = None,
    grid: IntOrPair | None = None,
    cell: IntOrPair | None = None,
    stride: IntOrPair | None = None,
) -> Floats:
    """The histogram of local phase quantisation (Ojansivu and Heikkilä, 2008), which withstands blur.

    A pixel's eight bits are the signs of the real and imaginary parts of its window's four lowest Fourier
    coefficients. A flat window has code 255.

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        window: The side of the square window: odd, from 3 to 31.
        decorrelate: Rotate the eight values to be uncorrelated in a typical picture before taking signs.
        mask: (height, width), true where pixels may be used.
        value_range: The values of black and white. By default uint16 spans 0..65535, floats 0..1, and other
            integers 0..255.
        grid: Divide the image into this many near-equal cells: one number, or (rows, columns).
        cell: Or slide a cell of this many pixels from the top left: one number, or (rows, columns).
        stride: Pixels from one sliding cell to the next; by default they touch.

    Returns:
        float32 of shape (256,), or (cell rows, cell columns, 256) with `grid` or `cell`. Shares sum to 1. A
        cell in which no pixel counts is all zero.

    Raises:
        PictureError: If no pixel's whole window is inside the image and the mask.

    Examples:
        >>> print(lpq(np.full((9, 9), 23, np.uint8))[255])
        1.0
    """
    return describe_image(LPQ.of(window, decorrelate), image, value_range, mask, grid, cell, stride)


@lru_cache
def _taps(window: int) -> Floats:
    return wave_taps(np.ones(window // 2 + 1), -1 / window)


@lru_cache
def decorrelation(window: int) -> Floats:
    """The 8×8 rotation whose rows are the principal axes of a window's eight values, strongest first."""
    places = np.indices((window, window)).reshape(2, -1)[::-1].T - window // 2
    waves = np.exp(-2j * np.pi / window * (np.array([[1, 0], [0, 1], [1, 1], [1, -1]]) @ places.T))
    filters = np.stack([waves.real, waves.imag], axis=1).reshape(_BITS, -1)
    # Symmetry makes variances equal in pairs, which would leave the axes to rounding. Tiny gains settle them.
    filters *= 1 + 1e-6 * np.arange(_BITS)[::-1, None]
    covariance = _CORRELATION ** np.linalg.norm(places[:, None] - places, axis=2)
    axes = np.linalg.eigh(filters @ covariance @ filters.T).eigenvectors.T[::-1]
    # An axis's sign is arbitrary too, so its first sizeable entry is made positive.
    leading = axes[np.arange(_BITS), np.argmax(np.abs(axes) > 0.25, axis=1)]
    return np.ascontiguousarray(axes * np.sign(leading)[:, None], np.float32)


@kernel
def _codes(
    run: Array, width: int, taps: Array, rotation: Array, sums: Array, parts: Array, out: Array
) -> None:
    """Treat the stack as one long picture: windows that wrap round an edge fall in the margin."""
    reach, line = len(taps) - 1, sums.shape[1]
    first = reach * width + reach
    stop = len(run) - LANES - first
    for start in range(first, stop, _PIECE):
        count = min(_PIECE, stop - start)
        for x in range(0, count + 2 * reach, LANES):
            plain, even, odd = fold(run, start - reach + x, width, taps)
            store(sums, x, plain)
            store(sums, line + x, even)
            store(sums, 2 * line + x, odd)
        for x in range(0, count, LANES):
            total, across_real, across_imaginary = fold(sums, reach + x, 1, taps)
            down_real, cos_cos, sin_cos = fold(sums, line + reach + x, 1, taps)
            down_imaginary, cos_sin, sin_sin = fold(sums, 2 * line + reach + x, 1, taps)
            store(parts, 0, across_real)
            store(parts, LANES, across_imaginary)
            store(parts, 2 * LANES, down_real)
            store(parts, 3 * LANES, down_imaginary)
            store(parts, 4 * LANES, cos_cos - sin_sin)
            store(parts, 5 * LANES, sin_cos + cos_sin)
            store(parts, 6 * LANES, cos_cos + sin_sin)
            store(parts, 7 * LANES, sin_cos - cos_sin)
            zero = total * repeat(-_TIE)
            code = repeat(0)
            for bit in range(_BITS):
                if len(rotation):
                    value = repeat(0)
                    for part in range(_BITS):
                        value = multiply_add(load(parts, part * LANES), repeat(rotation[bit, part]), value)
                else:
                    value = load(parts, bit * LANES)
                code = multiply_add(at_least(value, zero), repeat(1 << bit), code)
            store(out, start + x, code)
