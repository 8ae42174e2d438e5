"""Bringing pictures to their working size."""

from dataclasses import dataclass

import numpy as np

from mottle._core.arguments import require_between
from mottle._core.arrays import Array
from mottle._core.geometry import Box, Size
from mottle._core.limits import PICTURE_PIXELS, WORKING_SIDE
from mottle.errors import OptionError, PictureError
from mottle.imageops.resize import resized_stack

_LONGEST_CROP = 65_535
"""The longest side that a JPEG can have."""

# A sliver would take gigabytes once enlarged. It is a picture that passes all three of these limits.
_SLIVER_ASPECT, _SLIVER_FACTOR, _SLIVER_PIXELS = 256, 6, 2**22


@dataclass(frozen=True)
class Framing:
    """The options of a block that change a picture's extent, in this order."""

    crop: Box | None = None
    """Keep only this box of every picture."""

    size: Size | None = None
    """Resize to exactly this."""

    min_side: int | None = None
    """Enlarge a picture whose shorter side is less, keeping its proportions."""

    max_side: int | None = None
    """Shrink a picture whose shorter side is more, keeping its proportions."""

    def __post_init__(self) -> None:
        if self.crop and (min(self.crop) < 0 or min(self.crop[2:]) < 1):
            raise OptionError(f"crop={self.crop} is no box: give left, top, width and height in pixels")
        if self.crop and (
            max(self.crop[2:]) > _LONGEST_CROP or self.crop.width * self.crop.height > PICTURE_PIXELS
        ):
            raise OptionError(
                f"crop={self.crop} is too large: keep to {_LONGEST_CROP:,} pixels a side and {PICTURE_PIXELS:,} in all"
            )
        for side in self.size or ():
            require_between("size", side, 1, WORKING_SIDE)
        if self.max_side is not None:
            require_between("max-side", self.max_side, 1, WORKING_SIDE)
        if self.min_side is not None:
            require_between("min-side", self.min_side, 1, self.max_side or WORKING_SIDE)
        if self.size and (self.min_side or self.max_side):
            raise OptionError("size fixes both sides: leave out min-side and max-side, or set them to none")

    @property
    def needed_side(self) -> int | None:
        """The shorter side beyond which more pixels are of no use; None if every pixel is used."""
        return None if self.crop else max(self.size) if self.size else self.max_side

    @property
    def fixed_shape(self) -> tuple[int, int] | None:
        """The height and width that every picture gets, if there is one."""
        if self.crop:
            return self._shape_for((self.crop.height, self.crop.width))
        return self.size.shape if self.size else None

    def apply(self, stack: Array) -> Array:
        if self.crop:
            left, top, width, height = self.crop
            if top + height > stack.shape[1] or left + width > stack.shape[2]:
                raise PictureError(
                    f"crop={self.crop} leaves this picture of {stack.shape[2]}×{stack.shape[1]}"
                )
            stack = np.ascontiguousarray(stack[:, top : top + height, left : left + width])
        return resized_stack(stack, self._shape_for((stack.shape[1], stack.shape[2])))

    def _shape_for(self, shape: tuple[int, int]) -> tuple[int, int]:
        if self.size:
            return self.size.shape
        short = min(shape)
        factor = min(max(short, self.min_side or short), self.max_side or short + WORKING_SIDE) / short
        height, width = round(shape[0] * factor), round(shape[1] * factor)
        is_sliver = max(shape) > _SLIVER_ASPECT * short and factor > _SLIVER_FACTOR
        if height * width > (_SLIVER_PIXELS if is_sliver else PICTURE_PIXELS):
            raise PictureError(
                f"too thin to enlarge: it is {shape[1]}×{shape[0]} pixels; cut it into shorter pieces"
            )
        return height, width
