"""Median robust extended LBP (Liu et al., 2016), which compares medians of windows in place of pixels.

ci   one bit: the centre's median is at least the mean of those medians over the picture
ni   a sample is at least the mean of its ring's samples
rd   a sample is at least the one at the same angle on an inner ring
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import IntOrPair, require_between, require_whole
from mottle._core.arrays import Array, Floats, Integers, Mask, Range
from mottle._core.threads import cached_property
from mottle._numba.intrinsics import add
from mottle._numba.jit import kernel
from mottle.descriptors.base import describe_image
from mottle.descriptors.lbp import family
from mottle.descriptors.lbp.mappings import MappingName
from mottle.descriptors.lbp.sampling import Ring, center_ring, differences, make_ring, make_sampler
from mottle.errors import OptionError
from mottle.imageops.checks import kernel_ready
from mottle.imageops.color import draw_labels

_BLOCK = 512
_TIE = np.float32(-0.5)
"""A difference that rounds to zero in fixed point is a tie."""

_WIDEST_WINDOW = 15
"""The widest window whose pixels a byte can count."""

_MEDIAN_BLOCK = 2048
_OPENCV_WIDTH = 80
"""The width from which OpenCV is quicker."""


@dataclass(frozen=True)
class MRELBP(family.PatternDescriptor):
    """Median robust extended LBP: patterns of local medians, which withstand noise.

    >>> MRELBP().length, [MRELBP(radius=radius).reach for radius in (2, 4, 6, 8)]
    (200, [3, 6, 9, 12])
    """

    name: ClassVar[str] = "mrelbp"

    radius: float = 2.0
    inner_radius: float | None = None
    window: int | None = None
    inner_window: int | None = None
    center_window: int = 3
    mean_level: float | None = None

    def check(self) -> None:
        super().check()
        inner = self.inner_radius
        if inner is not None and not 0 <= inner < self.radius:
            raise OptionError(
                f"inner_radius={inner!r} is out of range: use 0 or more, below radius={self.radius}"
            )
        for option in ("window", "inner_window", "center_window"):
            side = getattr(self, option)
            if side is not None and require_whole(option, side, 1, _WIDEST_WINDOW) % 2 == 0:
                raise OptionError(f"{option}={side} has no middle pixel: use an odd number")
        if self.mean_level is not None:
            require_between("mean_level", self.mean_level, 0, 255)

    @cached_property
    def _layers(self) -> list[tuple[Ring, int]]:
        """The outer ring, the inner one and the centre, each with the side of its medians' window."""
        inner = max(self.radius - 2, 0) if self.inner_radius is None else self.inner_radius
        center = center_ring(self.points)
        return [
            (self._ring, self.window or _default_window(self.radius)),
            (make_ring(self.points, inner) if inner else center, self.inner_window or _default_window(inner)),
            (center, self.center_window),
        ]

    @property
    def reach(self) -> int:
        return int(max(ring.reach + window // 2 for ring, window in self._layers))

    @property
    def _counts(self) -> list[int]:
        return [2, self._label_count, self._label_count]

    @property
    def length(self) -> int:
        return 2 * self._label_count**2

    def names(self) -> list[str]:
        return family.joint_names([["ci0", "ci1"], self._label_names("ni"), self._label_names("rd")])

    def fix_statistics(self, sample: Array) -> Self:
        centers = family.fixed_stack(inner_medians(_as_integers(kernel_ready(sample)), self.center_window))
        return replace(self, mean_level=float(self._mean_levels(centers, None).mean()))

    def visualize(self, image: Array) -> Array:
        return draw_labels(np.unravel_index(self._mirrored_maps(image)[0], self._counts), self._counts)

    def inside(self, mask: Mask) -> Mask:
        flags = mask.astype(np.uint8)
        layers = [
            ring.inside(cv2.erode(flags, np.ones((side, side), np.uint8)) > 0) for ring, side in self._layers
        ]
        return np.asarray(np.logical_and.reduce(layers))

    def _maps(self, stack: Array, mask: Mask | None, inside: Mask | None) -> list[Integers]:
        pixels, mapper = _as_integers(stack), self._mapper
        medians = {side: inner_medians(pixels, side) for side in {side for _, side in self._layers}}
        outer, inner = (
            (medians[side].ravel(), *make_sampler(ring, stack.shape[2], pixels.dtype)[:2])
            for ring, side in self._layers[:2]
        )
        around, radial = np.empty((2, *stack.shape), mapper.dtype)
        scratch = np.empty((self.points + 2, _BLOCK), np.float32)
        for span in family.runs(stack, self.reach, self.points):
            planes = np.zeros((2, (self.points + 7) // 8, span.stop - span.start), np.uint8)
            _ni_rd_bits(*outer, *inner, family.fixed_factors(pixels.dtype), span.start, scratch, planes)
            mapper.apply(planes[0], around.ravel()[span])
            mapper.apply(planes[1], radial.ravel()[span])
        centers = family.fixed_stack(medians[self.center_window])
        maps = [family.at_least(centers, self._mean_levels(centers, inside)), around, radial]
        return [family.joint_labels(list(zip(maps, self._counts, strict=True)), self.length)]

    def _mean_levels(self, centers: Integers, inside: Mask | None) -> Floats:
        if self.mean_level is not None:
            return np.full(len(centers), float(self.mean_level))
        return family.mean_levels(centers, family.counted_pixels(centers.shape[1:], self.reach, inside))


def mrelbp(
    image: ArrayLike,
    points: int = 8,
    radius: float = 2,
    mapping: MappingName = "riu2",
    *,
    inner_radius: float | None = None,
    window: int | None = None,
    inner_window: int | None = None,
    center_window: int = 3,
    mean_level: float | None = None,
    value_range: Range | None = None,
    mask: ArrayLike | None = None,
    grid: IntOrPair | None = None,
    cell: IntOrPair | None = None,
    stride: IntOrPair | None = None,
) -> Floats:
    """The histogram of median robust extended LBP (Liu et al., 2016), which withstands noise.

    It joins three codes of the median-filtered image. CI is one bit, set where the centre is at least
    `mean_level`. NI has a bit for each sample, set where it is at least its ring's mean. RD's bits are set
    where a sample is at least the one at the same angle on an inner ring.

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        points: How many samples lie on the ring.
        radius: The ring's radius in pixels; may be fractional.
        mapping: How a pattern becomes a label: "raw", "ri", "u2" or "riu2", as in `lbp`.
        inner_radius: The inner ring's radius; by default 2 less than `radius`. 0 is the centre.
        window: The odd side of the outer ring's medians; by default 3, 5, 7 and 9 at radii 2, 4, 6 and 8.
        inner_window: The same for the inner ring.
        center_window: The same for CI.
        mean_level: CI's threshold in 8-bit grey levels; by default the mean of the counted centres' medians.
        value_range: The values of black and white. By default uint16 spans 0..65535, floats 0..1, and other
            integers 0..255.
        mask: (height, width), true where pixels may be used.
        grid: Divide the image into this many near-equal cells: one number, or (rows, columns).
        cell: Or slide a cell of this many pixels from the top left: one number, or (rows, columns).
        stride: Pixels from one sliding cell to the next; by default they touch.

    Returns:
        float32 of shape (bins,), or (cell rows, cell columns, bins) with `grid` or `cell`. Shares sum to 1.
        RD changes fastest and CI slowest: 2 × 10 × 10 bins by default. A cell in which no pixel counts is all
        zero.

    Raises:
        PictureError: If no pixel's rings and windows are all inside the image and the mask.

    Examples:
        >>> speck = np.pad([[255]], 5, constant_values=40)
        >>> np.argwhere(mrelbp(speck).reshape(2, 10, 10)).tolist()
        [[1, 8, 8]]
    """
    descriptor = MRELBP.of(
        points, radius, mapping, inner_radius, window, inner_window, center_window, mean_level
    )
    return describe_image(descriptor, image, value_range, mask, grid, cell, stride)


def _default_window(radius: float) -> int:
    return min(max(2 * int(radius // 2) + 1, 3), _WIDEST_WINDOW)


def _as_integers(stack: Array) -> Integers:
    return stack if stack.dtype == np.uint8 else family.fixed_stack(stack)


@kernel
def _ni_rd_bits(
    outer: Array,
    steps: Array,
    weights: Array,
    inner: Array,
    inner_steps: Array,
    inner_weights: Array,
    units: Array,
    start: int,
    scratch: Array,
    planes: Array,
) -> None:
    """Set NI's and RD's planes. Samples come as differences from their own filtered picture's centre."""
    points, pixel_unit, unit = len(steps), units[0], units[1]
    share = np.float32(1 / points)
    for first in range(0, planes.shape[2], _BLOCK):
        at, count = start + first, min(_BLOCK, planes.shape[2] - first)
        within, sums = scratch[points, :count], scratch[points + 1]
        centers, inner_centers = outer[at:], inner[at:]
        for x in range(count):
            sums[x] = 0
        for sample in range(points):
            values, plane = scratch[sample, :count], planes[1, sample // 8, first:]
            bit = np.uint8(1 << sample % 8)
            differences(outer, at, steps[sample], weights[sample], values)
            differences(inner, at, inner_steps[sample], inner_weights[sample], within)
            for x in range(count):
                sums[x] += values[x]
                gap = (np.float32(centers[x]) - np.float32(inner_centers[x])) * pixel_unit
                plane[x] |= bit if (values[x] - within[x]) * unit + gap >= _TIE else np.uint8(0)
        for sample in range(points):
            values, plane = scratch[sample, :count], planes[0, sample // 8, first:]
            bit = np.uint8(1 << sample % 8)
            for x in range(count):
                plane[x] |= bit if (values[x] - sums[x] * share) * unit >= _TIE else np.uint8(0)


def inner_medians(stack: Integers, window: int) -> Integers:
    """The median of each pixel's square window. Those whose window crosses a border are undefined.

    >>> print(inner_medians(np.arange(49, dtype=np.uint8).reshape(1, 7, 7), 7)[0, 3, 3])
    24
    """
    width = stack.shape[2]
    if window == 1:
        return stack
    # OpenCV's sorting networks stop at 5, and take the ends of each row one pixel at a time.
    if window <= 5 and width >= _OPENCV_WIDTH:
        return np.asarray(cv2.medianBlur(stack.reshape(-1, width), window), stack.dtype).reshape(stack.shape)
    medians = np.zeros_like(stack)
    border = window // 2 * (width + 1)
    trials, counts = np.empty(_MEDIAN_BLOCK, stack.dtype), np.empty(_MEDIAN_BLOCK, np.uint8)
    _radix_medians(stack.ravel(), width, int(window), trials, counts, medians.ravel()[border:-border])
    return medians


@kernel
def _radix_medians(pixels: Array, width: int, window: int, trials: Array, counts: Array, out: Array) -> None:
    """Build medians from the top bit down: a bit stays if over half of the window is at least the result."""
    half = np.uint8(window * window // 2)
    for first in range(0, len(out), _MEDIAN_BLOCK):
        medians = out[first : first + _MEDIAN_BLOCK]
        for place in range(8 * pixels.itemsize - 1, -1, -1):
            bit = 1 << place
            for x in range(len(medians)):
                trials[x], counts[x] = medians[x] | bit, 0
            for row in range(window):
                at = first + row * width
                values = pixels[at:]
                for x in range(len(medians)):
                    counts[x] = add(counts[x], np.uint8(values[x] >= trials[x]))
                for column in range(1, window, 2):
                    values = pixels[at + column :]
                    for x in range(len(medians)):
                        pair = add(np.uint8(values[x] >= trials[x]), np.uint8(values[x + 1] >= trials[x]))
                        counts[x] = add(counts[x], pair)
            for x in range(len(medians)):
                medians[x] = max(medians[x], trials[x] * (counts[x] > half))
