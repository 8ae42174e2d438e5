"""The pixels themselves as features."""

from dataclasses import dataclass
from itertools import product
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import IntOrPair, cache_by_options, checked_sides, checked_switch, require_choice
from mottle._core.arrays import Array, Floats, Range
from mottle._core.limits import WORKING_SIDE
from mottle._numba.jit import summing_kernel
from mottle.descriptors.base import LayoutDescriptor
from mottle.errors import OptionError
from mottle.imageops.checks import kernel_ready, unit_stack
from mottle.imageops.color import CHANNELS, as_bytes, as_floats, converted, white_level
from mottle.imageops.resize import resized


@dataclass(frozen=True)
class Pixels(LayoutDescriptor):
    """A descriptor whose values are the picture itself."""

    default_steps: ClassVar[str] = "size=32"

    @property
    def _channels(self) -> tuple[str, ...]:
        return ("gray",)

    def _values(self, stack: Array) -> Array:
        return stack

    def length(self, shape: tuple[int, int] | None) -> int | None:
        return None if shape is None else shape[0] * shape[1] * len(self._channels)

    def names(self, shape: tuple[int, int] | None) -> list[str]:
        if shape is None:
            raise OptionError(f"{self.name} has a value for each pixel: give a size, such as size=32")
        return [f"y{y}_x{x}_{name}" for y, x, name in product(*map(range, shape), self._channels)]

    def describe(self, stack: Array) -> Floats:
        values = kernel_ready(self._values(stack)).reshape(len(stack), -1)
        out = np.empty(values.shape, np.float32)
        _subtract_means(values, 1 / white_level(values), out)
        return out

    def visualize(self, image: Array) -> Array:
        return as_bytes(np.clip(self.describe(image[None]).reshape(image.shape) + 0.5, 0, 1))


@dataclass(frozen=True)
class Gray(Pixels):
    """Grey pixels from 0 to 1, less the picture's mean."""

    name: ClassVar[str] = "gray"


@dataclass(frozen=True)
class RGB(Pixels):
    """Red, green and blue of each pixel from 0 to 1, less the picture's mean."""

    name: ClassVar[str] = "rgb"
    color: ClassVar[bool] = True

    @property
    def _channels(self) -> tuple[str, ...]:
        return CHANNELS["rgb"]


@dataclass(frozen=True)
class HSV(Pixels):
    """Hue, saturation and value of each pixel from 0 to 1, less the picture's mean."""

    name: ClassVar[str] = "hsv"
    color: ClassVar[bool] = True

    circular: bool = False
    """Give the colour's place in the HSV cone, where all reds are neighbours and greys have no hue."""

    @property
    def _channels(self) -> tuple[str, ...]:
        return ("hue_x", "hue_y", "value") if self.circular else CHANNELS["hsv"]

    def _values(self, stack: Array) -> Array:
        if not self.circular:
            return converted(stack, "hsv")
        cone = converted(as_floats(stack), "hsv")
        angle, radius = 2 * np.pi * cone[..., 0], cone[..., 1] * cone[..., 2] / 2
        cone[..., 0], cone[..., 1] = 0.5 + radius * np.cos(angle), 0.5 + radius * np.sin(angle)
        return cone


_BY_SPACE = {"gray": Gray(), "rgb": RGB(), "hsv": HSV()}


def pixel_values(
    image: ArrayLike,
    space: Literal["gray", "rgb", "hsv"] = "gray",
    size: IntOrPair | None = 32,
    *,
    circular: bool = False,
    value_range: Range | None = None,
) -> Floats:
    """The image's pixels as one row, scaled to 0..1, less their mean over all pixels and channels.

    Args:
        image: (height, width), or RGB or RGBA with channels last.
        space: "gray" for one channel, or "rgb" or "hsv" for three.
        size: Resize first to this side, or (rows, columns). None keeps the image's size.
        circular: With "hsv", give each colour's place in the HSV cone, where all reds are neighbours.
        value_range: The values of black and white. By default uint16 spans 0..65535, floats 0..1, and other
            integers 0..255.

    Returns:
        float32 of shape (rows × columns × channels,), in reading order with the channel changing fastest.

    Examples:
        >>> pixel_values([[0, 255]], size=None).tolist()
        [-0.5, 0.5]
    """
    descriptor, shape = _descriptor_and_shape(space, size, circular)
    stack = unit_stack(image, color=descriptor.color, value_range=value_range)
    if shape is not None and shape != stack.shape[1:3]:
        stack = resized(stack[0], shape)[None]
    return descriptor.describe(stack).ravel()


@cache_by_options
def _descriptor_and_shape(
    space: str, size: IntOrPair | None, circular: bool
) -> tuple[Pixels, tuple[int, int] | None]:
    require_choice("space", space, _BY_SPACE)
    if checked_switch("circular", circular) and space != "hsv":
        raise OptionError(f"circular applies to hue, which {space} lacks: leave it out, or use hsv")
    shape = None if size is None else checked_sides("size", size, WORKING_SIDE)
    return HSV(circular) if circular else _BY_SPACE[space], shape


@summing_kernel
def _subtract_means(values: Array, scale: float, out: Array) -> None:
    for row in range(len(values)):
        total = 0.0
        for at in range(values.shape[1]):
            total += values[row, at]
        mean = np.float32(total / values.shape[1])
        for at in range(values.shape[1]):
            out[row, at] = (np.float32(values[row, at]) - mean) * np.float32(scale)
