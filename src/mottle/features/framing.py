"""Bringing a picture to its working size."""

from dataclasses import dataclass

import cv2

from mottle.arrays import Array
from mottle.errors import OptionError, PictureError, require_between
from mottle.limits import PICTURE_PIXELS, WORKING_SIDE
from mottle.options import Size


@dataclass(frozen=True)
class Framing:
    """The options of a block that change a picture's extent."""

    size: Size | None = None
    """Resize to exactly this."""

    min_side: int | None = None
    """Enlarge a picture whose shorter side is less, keeping its proportions."""

    max_side: int | None = None
    """Shrink a picture whose shorter side is more, keeping its proportions."""

    def __post_init__(self) -> None:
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
        return max(self.size) if self.size else self.max_side

    def shape_for(self, shape: tuple[int, ...]) -> tuple[int, int]:
        if self.size:
            return self.size.shape
        short = min(shape[:2])
        factor = min(max(short, self.min_side or short), self.max_side or short + WORKING_SIDE) / short
        height, width = round(shape[0] * factor), round(shape[1] * factor)
        if height * width > PICTURE_PIXELS:
            raise PictureError(f"too thin to enlarge: it is {shape[1]}×{shape[0]} pixels")
        return height, width

    def apply(self, pixels: Array) -> Array:
        return resized(pixels, self.shape_for(pixels.shape))


def resized(pixels: Array, shape: tuple[int, int]) -> Array:
    """Average areas to shrink, so that fine texture does not alias; interpolate linearly to enlarge."""
    if pixels.shape[:2] == shape:
        return pixels
    shrinking = shape[0] <= pixels.shape[0] and shape[1] <= pixels.shape[1]
    return cv2.resize(pixels, shape[::-1], interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)
