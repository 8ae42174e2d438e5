"""Completed LBP (Guo, Zhang and Zhang, 2010): a ring's signs, its magnitudes and its centre.

s   LBP's bits: a sample is at least the centre
m   a sample differs from the centre by at least the picture's mean difference
c   one bit: the centre is at least the picture's mean grey level
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import prod
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import IntOrPair, require_between
from mottle._core.arrays import Array, Floats, Integers, Mask, Range
from mottle._core.threads import cached_property
from mottle.descriptors.base import describe_image
from mottle.descriptors.lbp import family
from mottle.descriptors.lbp.mappings import MappingName
from mottle.imageops.checks import kernel_ready
from mottle.imageops.color import draw_labels

Parts = Literal["smc", "sm", "sc", "mc", "s", "m"]

_KEPT_SAMPLES = 2**22
"""Up to this many magnitudes are kept while their mean is found. More are computed twice."""


@dataclass(frozen=True)
class CLBP(family.PatternDescriptor):
    """Completed LBP: the joint histogram of a ring's signs, its magnitudes and its centre's brightness.

    >>> CLBP().length, CLBP().names()[:3]
    (200, ['s0_m0_c0', 's0_m0_c1', 's0_m1_c0'])
    """

    name: ClassVar[str] = "clbp"

    parts: Parts = "smc"
    mean_magnitude: float | None = None
    mean_level: float | None = None

    def check(self) -> None:
        for option in ("mean_magnitude", "mean_level"):
            if getattr(self, option) is not None:
                require_between(option, getattr(self, option), 0, 255)
        super().check()

    @cached_property
    def _counts(self) -> list[int]:
        return [2 if part == "c" else self._label_count for part in self.parts]

    @property
    def length(self) -> int:
        return prod(self._counts)

    def names(self) -> list[str]:
        return family.joint_names(
            [["c0", "c1"] if part == "c" else self._label_names(part) for part in self.parts]
        )

    def fix_statistics(self, sample: Array) -> Self:
        sample = kernel_ready(sample)
        magnitudes = self._mean_magnitudes(sample, family.ring_differences(sample, self._ring), None)
        grays = self._mean_levels(family.fixed_stack(sample), None)
        return replace(self, mean_magnitude=float(magnitudes.mean()), mean_level=float(grays.mean()))

    def visualize(self, image: Array) -> Array:
        return draw_labels(np.unravel_index(self._mirrored_maps(image)[0], self._counts), self._counts)

    def _maps(self, stack: Array, mask: Mask | None, inside: Mask | None) -> list[Integers]:
        mapper = self._mapper
        maps = {part: np.empty(stack.shape, mapper.dtype) for part in self.parts if part != "c"}
        found: Iterable[family.Differences] = family.ring_differences(stack, self._ring)
        if "m" in maps:
            if stack.size * self.points <= _KEPT_SAMPLES:
                found = list(family.ring_differences(stack, self._ring, kept=True))
                means = self._mean_magnitudes(stack, found, inside)
            else:
                means = self._mean_magnitudes(stack, family.ring_differences(stack, self._ring), inside)
            least = family.fixed_ceiling(means)
        for run in found:
            for part, labels in maps.items():
                planes = run.signs if part == "s" else run.at_least(least, stack[0].size)
                mapper.apply(planes, labels.ravel()[run.span])
        if "c" in self.parts:
            fixed = family.fixed_stack(stack)
            maps["c"] = family.at_least(fixed, self._mean_levels(fixed, mask))
        return [family.joint_labels(list(zip(maps.values(), self._counts, strict=True)), self.length)]

    def _mean_magnitudes(
        self, stack: Array, found: Iterable[family.Differences], inside: Mask | None
    ) -> Floats:
        if self.mean_magnitude is not None:
            return np.full(len(stack), float(self.mean_magnitude))
        counted = family.counted_pixels(stack.shape[1:], self.reach, inside)
        totals = np.zeros(len(stack), np.int64)
        for run in found:
            family.add_counted(run.magnitudes, run.span.start, counted.flags, totals)
        return totals / (counted.divisor * self.points)

    def _mean_levels(self, fixed: Integers, mask: Mask | None) -> Floats:
        if self.mean_level is not None:
            return np.full(len(fixed), float(self.mean_level))
        return family.mean_levels(fixed, family.counted_pixels(fixed.shape[1:], 0, mask))


def clbp(
    image: ArrayLike,
    points: int = 8,
    radius: float = 1,
    mapping: MappingName = "riu2",
    *,
    parts: Parts = "smc",
    mean_magnitude: float | None = None,
    mean_level: float | None = None,
    value_range: Range | None = None,
    mask: ArrayLike | None = None,
    grid: IntOrPair | None = None,
    cell: IntOrPair | None = None,
    stride: IntOrPair | None = None,
) -> Floats:
    """The histogram of completed local binary patterns (Guo, Zhang and Zhang, 2010).

    It joins three codes. S is `lbp`'s pattern. M has a bit for each sample, set where |sample - centre| is at
    least `mean_magnitude`. C is one bit, set where the centre is at least `mean_level`.

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        points: How many samples lie on the ring.
        radius: The ring's radius in pixels; may be fractional.
        mapping: How a pattern becomes a label: "raw", "ri", "u2" or "riu2", as in `lbp`.
        parts: Which codes are joined: "smc", "sm", "sc", "mc", "s" or "m". The last changes fastest along the
            bins.
        mean_magnitude: M's threshold in 8-bit grey levels; by default the mean magnitude.
        mean_level: C's threshold in 8-bit grey levels; by default the image's mean within the mask.
        value_range: The values of black and white. By default uint16 spans 0..65535, floats 0..1, and other
            integers 0..255.
        mask: (height, width), true where pixels may be used.
        grid: Divide the image into this many near-equal cells: one number, or (rows, columns).
        cell: Or slide a cell of this many pixels from the top left: one number, or (rows, columns).
        stride: Pixels from one sliding cell to the next; by default they touch.

    Returns:
        float32 of shape (bins,), or (cell rows, cell columns, bins) with `grid` or `cell`. Shares sum to 1;
        the defaults give 10 × 10 × 2 bins. A cell in which no pixel counts is all zero.

    Raises:
        PictureError: If no pixel's whole ring is inside the image and the mask.

    Examples:
        >>> shares = clbp(np.array([[9, 9, 9], [5, 5, 5], [5, 5, 5]], np.uint8))
        >>> np.argwhere(shares.reshape(10, 10, 2)).tolist()
        [[8, 3, 0]]
    """
    descriptor = CLBP.of(points, radius, mapping, parts, mean_magnitude, mean_level)
    return describe_image(descriptor, image, value_range, mask, grid, cell, stride)
