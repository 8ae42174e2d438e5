"""Sizes and rectangles.

A `Size` or a `Box` has x first, as users write them. A shape has rows first, as in NumPy.
"""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple, TypeAlias

Shape: TypeAlias = tuple[int, int]
"""Height and width."""


class Size(NamedTuple):
    """A width and a height, written `92x112`, or `32` for a square."""

    width: int
    height: int

    @property
    def shape(self) -> Shape:
        """Height and width."""
        return self.height, self.width

    def __str__(self) -> str:
        return str(self.width) if self.width == self.height else f"{self.width}x{self.height}"


class Box(NamedTuple):
    """A rectangle of pixels or of cells, written `10x20x100x80`.

    Attributes:
        left: Its first column.
        top: Its first row.
        width: The number of its columns.
        height: The number of its rows.
    """

    left: int
    top: int
    width: int
    height: int

    @classmethod
    def from_edges(cls, top: int, left: int, bottom: int, right: int) -> "Box":
        """Make the box of `array[top:bottom, left:right]`.

        Args:
            top: Its first row.
            left: Its first column.
            bottom: The row after its last.
            right: The column after its last.

        Returns:
            The box.
        """
        return cls(left, top, right - left, bottom - top)

    @classmethod
    def from_shape(cls, shape: tuple[int, ...]) -> "Box":
        """Make the box of a whole array.

        Args:
            shape: The array's shape, which starts with its height and width.

        Returns:
            A box whose left and top are 0.
        """
        return cls(0, 0, shape[1], shape[0])

    @property
    def right(self) -> int:
        """The column after its last."""
        return self.left + self.width

    @property
    def bottom(self) -> int:
        """The row after its last."""
        return self.top + self.height

    @property
    def shape(self) -> Shape:
        """Height and width."""
        return self.height, self.width

    @property
    def edges(self) -> tuple[int, int, int, int]:
        """Top, left, bottom and right. As a key, these sort boxes in reading order."""
        return self.top, self.left, self.top + self.height, self.left + self.width

    def slices(self, outer: "Box | None" = None) -> tuple[slice, slice]:
        """Index this box in an array, as in `image[box.slices()]`.

        Args:
            outer: The part of the picture that the array holds. By default, all of it.

        Returns:
            The rows and the columns.
        """
        top, left = (self.top - outer.top, self.left - outer.left) if outer else (self.top, self.left)
        return slice(top, top + self.height), slice(left, left + self.width)

    def padded(self, margin: int) -> "Box":
        """Grow this box.

        Args:
            margin: How much to add on every side.

        Returns:
            The larger box, which may reach outside the picture.
        """
        return Box(self.left - margin, self.top - margin, self.width + 2 * margin, self.height + 2 * margin)

    def scaled(self, factor: int) -> "Box":
        """Multiply this box's lengths.

        Args:
            factor: The units of the result in one of this box's.

        Returns:
            The same area in those units.
        """
        return Box(*(length * factor for length in self))

    def aligned(self, period: int) -> "Box":
        """Grow this box onto a grid.

        Args:
            period: The grid's spacing.

        Returns:
            The least box round this one whose edges are multiples of `period`.
        """
        top, left, bottom, right = self.edges
        return Box.from_edges(
            top - top % period, left - left % period, bottom + -bottom % period, right + -right % period
        )

    def clipped(self, bounds: "Box | Shape") -> "Box":
        """Intersect this box with another.

        Args:
            bounds: A box, or an array's (height, width).

        Returns:
            The part within `bounds`, which may be `empty`.
        """
        top, left, bottom, right = bounds.edges if isinstance(bounds, Box) else (0, 0, *bounds)
        x, y, width, height = self
        top, left = max(y, top), max(x, left)
        return Box(left, top, max(min(x + width, right) - left, 0), max(min(y + height, bottom) - top, 0))

    def contains(self, other: "Box") -> bool:
        """Return whether all of another box lies within this one.

        Args:
            other: The other box.
        """
        return (
            0 <= other.left - self.left <= self.width - other.width
            and 0 <= other.top - self.top <= self.height - other.height
        )

    @property
    def empty(self) -> bool:
        """Whether it has no area."""
        return self.width <= 0 or self.height <= 0

    def tiles(self, shape: Shape, *, even: bool = False) -> Iterator["Box"]:
        """Cut this box into tiles, in reading order.

        Args:
            shape: The height and width of a tile. Those of the last row and column may be cut short.
            even: Give the same number of tiles, but of nearly equal size.

        Yields:
            A box for each tile.

        >>> [[tile.width for tile in Box(0, 0, 9, 2).tiles((4, 8), even=even)] for even in (False, True)]
        [[8, 1], [4, 5]]
        """

        def cuts(start: int, length: int, side: int) -> list[int]:
            count = -(-length // side)
            offsets = [n * length // count if even else n * side for n in range(count)]
            return [start + offset for offset in [*offsets, length]]

        rows, columns = cuts(self.top, self.height, shape[0]), cuts(self.left, self.width, shape[1])
        for (top, bottom), (left, right) in product(pairwise(rows), pairwise(columns)):
            yield Box(left, top, right - left, bottom - top)

    def __str__(self) -> str:
        return "x".join(map(str, self))
