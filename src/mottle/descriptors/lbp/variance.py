"""VAR, the variance of a ring's samples, alone and joined with LBP (Ojala, Pietikäinen and Mäenpää, 2002).

Histograms have fixed fine bins, which training merges: one for exactly zero, and then four to each doubling,
up to the largest variance there can be.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import IntOrPair, require_whole
from mottle._core.arrays import Array, Floats, Integers, Mask, Range
from mottle._numba.jit import kernel
from mottle.descriptors.base import describe_image
from mottle.descriptors.lbp import family
from mottle.descriptors.lbp.basic import inner_labels
from mottle.descriptors.lbp.mappings import MappingName
from mottle.descriptors.lbp.sampling import FIXED_ONE, Ring, differences, make_ring, make_sampler
from mottle.imageops.checks import kernel_ready, unit_stack
from mottle.imageops.color import draw_labels

_FINE_BINS = 128

_BLOCK = 1024
_SHIFT = 21
"""Dropping this many bits of a float32 leaves its exponent and two more: a logarithm in quarters."""

_BIN_OFFSET = (int(np.float32(2**14).view(np.int32)) >> _SHIFT) - _FINE_BINS
_NAMES = [f"var{number}" for number in range(_FINE_BINS)]


@dataclass(frozen=True)
class VAR(family.RingDescriptor):
    """Local contrast: the variance of the samples on a ring, in bins that training learns.

    >>> VAR(bins=8).learnt_bins
    (128, 8)
    """

    name: ClassVar[str] = "var"

    bins: int = 16

    def check(self) -> None:
        require_whole("bins", self.bins, 2, _FINE_BINS)
        super().check()

    @property
    def length(self) -> int:
        return _FINE_BINS

    @property
    def learnt_bins(self) -> tuple[int, int]:
        return _FINE_BINS, self.bins

    def names(self) -> list[str]:
        return list(_NAMES)

    def visualize(self, image: Array) -> Array:
        return _contrast_picture(self._mirrored_maps(image)[0])

    def _maps(self, stack: Array, mask: Mask | None, inside: Mask | None) -> list[Integers]:
        return [_fine_bins(stack, self._ring)]


@dataclass(frozen=True)
class LBPVAR(family.PatternDescriptor):
    """The joint histogram of LBP and local contrast, whose bins training learns.

    >>> LBPVAR().length, LBPVAR().names()[129]
    (1280, 'lbp1_var1')
    """

    name: ClassVar[str] = "lbp-var"

    bins: int = 8

    def check(self) -> None:
        require_whole("bins", self.bins, 2, _FINE_BINS)
        super().check()

    @property
    def length(self) -> int:
        return self._label_count * _FINE_BINS

    @property
    def learnt_bins(self) -> tuple[int, int]:
        return _FINE_BINS, self.bins

    def names(self) -> list[str]:
        return family.joint_names([self._label_names("lbp"), _NAMES])

    def visualize(self, image: Array) -> Array:
        patterns, contrast = np.divmod(self._mirrored_maps(image)[0], _FINE_BINS)
        return np.hstack([draw_labels([patterns], [self._label_count]), _contrast_picture(contrast)])

    def _maps(self, stack: Array, mask: Mask | None, inside: Mask | None) -> list[Integers]:
        patterns, contrast = inner_labels(stack, self._ring, self._mapper), _fine_bins(stack, self._ring)
        return [family.joint_labels([(patterns, self._label_count), (contrast, _FINE_BINS)], self.length)]


def var(image: ArrayLike, points: int = 8, radius: float = 1, *, value_range: Range | None = None) -> Floats:
    """The variance of each pixel's ring of samples: VAR, after Ojala, Pietikäinen and Mäenpää (2002).

    VAR = Σ (sample - mean of the samples)² / `points`, with samples as in `lbp`. It is exactly 0 on a flat
    patch, and never negative. The image is mirrored about its outermost pixels.

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        points: How many samples lie on the ring.
        radius: The ring's radius in pixels; may be fractional.
        value_range: The values of black and white. By default uint16 spans 0..65535, floats 0..1, and other
            integers 0..255.

    Returns:
        float32 of shape (height, width), in squared 8-bit grey levels whatever the image's depth.

    Examples:
        >>> print(var(np.array([[0, 2, 0], [6, 9, 6], [0, 2, 0]], np.uint8), points=4)[1, 1])
        4.0
    """
    ring = make_ring(points, radius)
    pixels = unit_stack(image, color=False, value_range=value_range)[0]
    padded = kernel_ready(np.pad(pixels, ring.reach, mode="reflect"))
    inner = slice(ring.reach, -ring.reach)
    return inner_variance(padded, ring)[inner, inner].copy()


def var_histogram(
    image: ArrayLike,
    points: int = 8,
    radius: float = 1,
    *,
    value_range: Range | None = None,
    mask: ArrayLike | None = None,
    grid: IntOrPair | None = None,
    cell: IntOrPair | None = None,
    stride: IntOrPair | None = None,
) -> Floats:
    """The histogram of `var`, in 128 logarithmic bins.

    Bin 0 holds exactly zero. From there each doubling has four bins, so a variance of 1 falls in bin 72 and
    one of 4 in bin 80. Only pixels whose whole ring is inside the image and the mask count.

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        points: How many samples lie on the ring.
        radius: The ring's radius in pixels; may be fractional.
        value_range: The values of black and white. By default uint16 spans 0..65535, floats 0..1, and other
            integers 0..255.
        mask: (height, width), true where pixels may be used.
        grid: Divide the image into this many near-equal cells: one number, or (rows, columns).
        cell: Or slide a cell of this many pixels from the top left: one number, or (rows, columns).
        stride: Pixels from one sliding cell to the next; by default they touch.

    Returns:
        float32 of shape (128,), or (cell rows, cell columns, 128) with `grid` or `cell`. Shares sum to 1. A
        cell in which no pixel counts is all zero.

    Raises:
        PictureError: If no pixel's whole ring is inside the image and the mask.

    Examples:
        >>> np.flatnonzero(var_histogram(np.array([[0, 2, 0], [6, 9, 6], [0, 2, 0]], np.uint8), points=4)).tolist()
        [80]
    """
    return describe_image(VAR.of(points, radius), image, value_range, mask, grid, cell, stride)


def lbp_var(
    image: ArrayLike,
    points: int = 8,
    radius: float = 1,
    mapping: MappingName = "riu2",
    *,
    value_range: Range | None = None,
    mask: ArrayLike | None = None,
    grid: IntOrPair | None = None,
    cell: IntOrPair | None = None,
    stride: IntOrPair | None = None,
) -> Floats:
    """The joint histogram of `lbp`'s labels and the 128 bins of `var_histogram`.

    After Ojala, Pietikäinen and Mäenpää (2002). Only pixels whose whole ring is inside the image and the mask
    count.

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        points: How many samples lie on the ring.
        radius: The ring's radius in pixels; may be fractional.
        mapping: How a pattern becomes a label: "raw", "ri", "u2" or "riu2", as in `lbp`.
        value_range: The values of black and white. By default uint16 spans 0..65535, floats 0..1, and other
            integers 0..255.
        mask: (height, width), true where pixels may be used.
        grid: Divide the image into this many near-equal cells: one number, or (rows, columns).
        cell: Or slide a cell of this many pixels from the top left: one number, or (rows, columns).
        stride: Pixels from one sliding cell to the next; by default they touch.

    Returns:
        float32 of shape (labels × 128,), or (cell rows, cell columns, labels × 128) with `grid` or `cell`.
        Shares sum to 1, and the variance changes fastest. A cell in which no pixel counts is all zero.

    Raises:
        PictureError: If no pixel's whole ring is inside the image and the mask.

    Examples:
        >>> np.argwhere(lbp_var(np.full((5, 5), 0.3)).reshape(10, 128)).tolist()
        [[8, 0]]
    """
    return describe_image(LBPVAR.of(points, radius, mapping), image, value_range, mask, grid, cell, stride)


def inner_variance(pixels: Array, ring: Ring) -> Floats:
    """Variances for a picture or stack. Those within the ring's reach of a border are undefined.

    uint8 and float32 pixels give float32 in squared 8-bit grey levels; float64 keeps its type and scale.
    """
    variance = np.empty(pixels.shape, np.result_type(pixels.dtype, np.float32))
    border = ring.reach * (pixels.shape[-1] + 1)
    _fill_variance(pixels, ring, border, variance.ravel()[border:-border])
    return variance


def _fill_variance(pixels: Array, ring: Ring, start: int, out: Array) -> None:
    sampler = make_sampler(ring, pixels.shape[-1], pixels.dtype)
    unit = 1 if pixels.dtype == np.float64 else family.fixed_factors(pixels.dtype)[1] / FIXED_ONE
    factors = np.array([1 / ring.points, unit**2, 4 * np.finfo(out.dtype).eps], out.dtype)
    _variances(
        sampler.steps, sampler.weights, factors, pixels.ravel(), start, np.empty((4, _BLOCK), out.dtype), out
    )


def _fine_bins(stack: Array, ring: Ring) -> Integers:
    bins = np.empty(stack.shape, np.uint8)
    for span in family.runs(stack, ring.reach, 1):
        variance = np.empty(span.stop - span.start, np.float32)
        _fill_variance(stack, ring, span.start, variance)
        _log_bins(variance.view(np.int32), bins.ravel()[span])
    return bins


def _contrast_picture(bins: Array) -> Array:
    # The lower half of the bins lies below a quarter of a squared grey level, which no eye would see.
    half = _FINE_BINS // 2
    return draw_labels([np.maximum(bins, half) - half], [half])


@kernel
def _variances(
    steps: Array, weights: Array, factors: Any, pixels: Array, start: int, scratch: Array, out: Array
) -> None:
    """Sums are taken about the first sample, so that little cancels and equal samples give exactly 0."""
    share, scale, rounding = factors[0], factors[1], factors[2]
    for first in range(0, len(out), _BLOCK):
        variance = out[first : first + _BLOCK]
        count = len(variance)
        origin, values, sums, squares = scratch[0, :count], scratch[1, :count], scratch[2], scratch[3]
        differences(pixels, start + first, steps[0], weights[0], origin)
        for x in range(count):
            sums[x] = squares[x] = 0
        for sample in range(1, len(steps)):
            differences(pixels, start + first, steps[sample], weights[sample], values)
            for x in range(count):
                offset = values[x] - origin[x]
                sums[x] += offset
                squares[x] += offset * offset
        for x in range(count):
            mean, noise = sums[x] * share, origin[x] * rounding
            spread = squares[x] * share - mean * mean
            variance[x] = spread * scale if spread > noise * noise else 0


@kernel
def _log_bins(bits: Array, out: Array) -> None:
    for x in range(len(out)):
        quarter = np.int32((bits[x] >> _SHIFT) - _BIN_OFFSET)
        out[x] = min(max(quarter, np.int32(bits[x] != 0)), np.int32(_FINE_BINS - 1))
