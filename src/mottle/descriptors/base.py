"""What every descriptor offers to the rest of mottle."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from mottle.arrays import Array, Floats, Mask
from mottle.descriptors.cells import Cells


@dataclass(frozen=True)
class Descriptor(ABC):
    """A per-pixel map plus pooling.

    A subclass is a frozen dataclass. Its fields are its options in a spec and in the model file, so each is
    a bool, int, float or ``Literal`` of words, or one of those or None, and has a default. The first line of
    its docstring is its line in the help. ``__post_init__`` raises `OptionError` for a bad option.

    Methods take a C-contiguous *stack* of pictures of one size, so that tiny pictures share one call:
    (n, height, width), or (n, height, width, 3) in RGB order if `colour` is set. A stack is uint8 with white
    at 255, or finite float32 with white at 1.
    """

    name: ClassVar[str]
    """The descriptor's name in a spec."""

    colour: ClassVar[bool] = False
    """Whether it reads three channels together, not one."""

    @property
    def reach(self) -> int:
        """How many pixels the map looks beyond a pixel. Pixels nearer the border than this are not pooled."""
        return 0

    @property
    @abstractmethod
    def length(self) -> int:
        """Values for each cell. Cheap to ask, since it is checked against the limits first."""

    @abstractmethod
    def names(self) -> list[str]:
        """A short name for each of a cell's values."""

    @abstractmethod
    def describe(self, stack: Array, cells: Cells, mask: Mask | None = None) -> Floats:
        """Features as float32 of shape (n, cell rows, cell columns, `length`).

        Histograms sum to 1 in each cell; a cell in which no pixel counts is all zero. ``mask`` has the shape
        (height, width) and serves every picture. Each picture's answer is the same alone as in a stack.
        """

    @abstractmethod
    def picture(self, image: Array) -> Array:
        """What the descriptor sees in one picture of a stack, as uint8 grey or RGB."""
