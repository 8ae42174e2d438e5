"""The base classes of descriptors, and `describe_image`, on which most of the plain functions are built."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import IntOrPair, cache_by_options, checked_option
from mottle._core.arrays import Array, Floats, Mask, Range
from mottle._core.options import option_types
from mottle.descriptors.pooling import Cells, chosen_cells, count_pixels, require_memory
from mottle.errors import PictureError
from mottle.imageops.checks import checked_mask, unit_stack


@dataclass(frozen=True)
class Descriptor(ABC):
    """A way to turn pixels into numbers: a `MapDescriptor` or a `LayoutDescriptor`.

    A subclass is a frozen dataclass. Its fields are its options in a spec and in the model file, so each is
    a bool, int, float, `mottle._core.geometry.Size` or `Literal` of words, or one of those or None, and has a
    default. The first line of its docstring is its line in the help. Options arrive in their declared types,
    and `check` validates their values.

    Methods take a C-contiguous *stack* of pictures of one size, so that tiny pictures share one call:
    (n, height, width), or (n, height, width, 3) in RGB order if `color` is set. A stack is uint8 with white
    at 255, or float32 from 0 to 1. Each picture's answer is the same alone as in a stack.
    """

    name: ClassVar[str]
    """The descriptor's name in a spec."""

    color: ClassVar[bool] = False
    """Whether it reads three channels together, not one."""

    takes_color: ClassVar[bool] = False
    """Whether, though it usually reads one channel, it can read three when a spec says `channel=color`."""

    default_steps: ClassVar[str] = ""
    """Its defaults for the steps around it, in the words of a spec, such as `size=32`."""

    def __post_init__(self) -> None:
        for key, kind in option_types(type(self)).items():
            option = key.replace("-", "_")
            object.__setattr__(self, option, checked_option(option, getattr(self, option), kind))
        self.check()

    def check(self) -> None:  # noqa: B027 - not every descriptor has options
        """Raise `OptionError` for options that are out of range or do not suit each other."""

    @classmethod
    @cache_by_options
    def of(cls, *options: Any) -> Self:
        """The descriptor with these options, shared between calls so that its tables are made once."""
        return cls(*options)

    @abstractmethod
    def visualize(self, image: Array) -> Array:
        """What the descriptor sees in one picture of a stack, as uint8 grey or RGB of any size."""

    @property
    def learnt_bins(self) -> tuple[int, int] | None:
        """Set if the last axis of a histogram has fine bins for training to merge: how many, and into how many."""
        return None

    @property
    def local_length(self) -> int | None:
        """Set if a row is a run of local descriptors of this length, which a codebook may pool."""
        return None


@dataclass(frozen=True)
class MapDescriptor(Descriptor):
    """A per-pixel map plus pooling. A tile with its `margin` gives exactly what the whole picture gives."""

    period: ClassVar[int] = 1
    """A map that is made on a pyramid agrees only in tiles that start at a multiple of this."""

    @property
    def reach(self) -> int:
        """How many pixels the map looks beyond a pixel. Pixels nearer the border than this are not pooled."""
        return 0

    @property
    def margin(self) -> int:
        """The margin that a tile needs: `reach`, or more if the map mirrors the picture at its border."""
        return self.reach

    @property
    @abstractmethod
    def length(self) -> int:
        """Values for each cell. Cheap to ask, since it is checked against the limits first."""

    @abstractmethod
    def names(self) -> list[str]:
        """A short name for each of a cell's values."""

    @abstractmethod
    def describe(self, stack: Array, cells: Cells, mask: Mask | None = None) -> Floats:
        """Pool the map of each picture over some cells.

        Args:
            stack: Pictures of one size, as `Descriptor` describes them.
            cells: The rectangles to pool over.
            mask: (height, width), true where pixels may be used. It serves every picture.

        Returns:
            float32 of shape (n, cell rows, cell columns, `length`). Histograms sum to 1 in each cell, and a
            cell in which no pixel counts is all zero.
        """

    def inside(self, mask: Mask) -> Mask:
        """The pixels whose map reads nothing outside a mask."""
        square = np.ones((2 * self.reach + 1,) * 2, np.uint8)
        return cv2.erode(mask.astype(np.uint8), square).view(np.bool_)

    def fix_statistics(self, sample: Array) -> Self:
        """A copy with any threshold that depends on the whole picture fitted to `sample`, so that tiles agree."""
        return self


@dataclass(frozen=True)
class LayoutDescriptor(Descriptor):
    """A descriptor that lays out its own blocks or points over the picture. Shapes are (height, width)."""

    @abstractmethod
    def length(self, shape: tuple[int, int] | None) -> int | None:
        """Values for a picture of this shape, or of any shape if None: then None if it depends on the shape.

        Raises `PictureError` for a shape that is too small.
        """

    @abstractmethod
    def names(self, shape: tuple[int, int] | None) -> list[str]:
        """A short name for each value."""

    @abstractmethod
    def describe(self, stack: Array) -> Floats:
        """Features as float32 of shape (n, `length`)."""


def describe_image(
    descriptor: MapDescriptor,
    image: ArrayLike,
    value_range: Range | None,
    mask: ArrayLike | None,
    grid: IntOrPair | None = None,
    cell: IntOrPair | None = None,
    stride: IntOrPair | None = None,
) -> Floats:
    """Apply a descriptor to a user's image, giving (length,) or (cell rows, cell columns, length).

    It is an error if no pixel counts.
    """
    stack = unit_stack(image, color=descriptor.color, value_range=value_range)
    shape, reach = stack.shape[1:3], descriptor.reach
    region, cells = checked_mask(mask, shape), chosen_cells(shape, grid, cell, stride)
    if cells.shape != (1, 1):
        require_memory(cells, 4 * descriptor.length)
    values = descriptor.describe(stack, cells, region)
    # Zeros may mean that no pixel counted, or a black picture. Only counting the pixels tells which.
    if (reach or region is not None) and not values.any():
        inside = None if region is None else descriptor.inside(region)
        if not count_pixels(shape, cells, inside, margin=reach).any():
            raise nothing_to_count(shape, reach, masked=region is not None)
    return values.ravel() if grid is None and cell is None else values.reshape(values.shape[1:])


def nothing_to_count(shape: tuple[int, ...], reach: int, *, masked: bool) -> PictureError:
    """The error for a picture in which no pixel's neighbourhood fits."""
    side = 2 * reach + 1
    return PictureError(
        f"nothing to count: no pixel of the {shape[1]}×{shape[0]} image has its whole "
        f"{side}×{side} neighbourhood inside the {'image and the mask' if masked else 'image'}; "
        "use a smaller radius or window, or a larger region"
    )
