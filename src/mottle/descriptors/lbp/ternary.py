"""Local ternary patterns (Tan and Triggs, 2010): samples well above the centre, and samples well below."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import IntOrPair, require_between
from mottle._core.arrays import Array, Floats, Integers, Mask, Range
from mottle.descriptors.base import describe_image
from mottle.descriptors.lbp import family
from mottle.descriptors.lbp.mappings import MappingName
from mottle.errors import OptionError
from mottle.imageops.color import draw_labels


@dataclass(frozen=True)
class LTP(family.PatternDescriptor):
    """Local ternary patterns: which samples are brighter, and which darker, than the centre by a threshold.

    >>> LTP(points=2).names()[3:5]
    ['upper_nonuniform', 'lower_0']
    """

    name: ClassVar[str] = "ltp"

    threshold: float = 5.0

    def check(self) -> None:
        require_between("threshold", self.threshold, 0, 255)
        if self.threshold == 0:
            raise OptionError("threshold=0 leaves no band between upper and lower: raise it, or use lbp")
        super().check()

    @property
    def length(self) -> int:
        return 2 * self._label_count

    def names(self) -> list[str]:
        return self._label_names("upper_") + self._label_names("lower_")

    def visualize(self, image: Array) -> Array:
        return draw_labels(self._mirrored_maps(image), [self._label_count] * 2)

    def _maps(self, stack: Array, mask: Mask | None, inside: Mask | None) -> list[Integers]:
        mapper = self._mapper
        upper, lower = np.empty((2, *stack.shape), mapper.dtype)
        least = family.fixed_ceiling(np.array([self.threshold], np.float64))
        for run in family.ring_differences(stack, self._ring):
            beyond = run.at_least(least, stack.size)
            mapper.apply(beyond & run.signs, upper.ravel()[run.span])
            mapper.apply(beyond & ~run.signs, lower.ravel()[run.span])
        return [upper, lower]


def ltp(
    image: ArrayLike,
    points: int = 8,
    radius: float = 1,
    mapping: MappingName = "riu2",
    *,
    threshold: float = 5,
    value_range: Range | None = None,
    mask: ArrayLike | None = None,
    grid: IntOrPair | None = None,
    cell: IntOrPair | None = None,
    stride: IntOrPair | None = None,
) -> Floats:
    """The histograms of local ternary patterns (Tan and Triggs, 2010).

    The upper pattern has a bit set where sample ≥ centre + `threshold`, and the lower one where sample ≤
    centre - `threshold`. Samples lie as in `lbp`.

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        points: How many samples lie on the ring.
        radius: The ring's radius in pixels; may be fractional.
        mapping: How a pattern becomes a label: "raw", "ri", "u2" or "riu2", as in `lbp`.
        threshold: How far a sample must lie from the centre, in 8-bit grey levels whatever the image's depth.
        value_range: The values of black and white. By default uint16 spans 0..65535, floats 0..1, and other
            integers 0..255.
        mask: (height, width), true where pixels may be used.
        grid: Divide the image into this many near-equal cells: one number, or (rows, columns).
        cell: Or slide a cell of this many pixels from the top left: one number, or (rows, columns).
        stride: Pixels from one sliding cell to the next; by default they touch.

    Returns:
        float32 of shape (bins,), or (cell rows, cell columns, bins) with `grid` or `cell`. The upper
        histogram comes first, and each half sums to 0.5. A cell in which no pixel counts is all zero.

    Raises:
        PictureError: If no pixel's whole ring is inside the image and the mask.

    Examples:
        >>> image = np.array([[0, 15, 0], [14, 10, 15], [0, 5, 0]], np.uint8)
        >>> ltp(image, points=4).reshape(2, 6).argmax(axis=1).tolist()
        [2, 1]
    """
    return describe_image(
        LTP.of(points, radius, mapping, threshold), image, value_range, mask, grid, cell, stride
    )
