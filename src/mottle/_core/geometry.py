"""MERGED: write a docstring."""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np


class Size(NamedTuple):
    """Written ``32`` or, width first, ``92x112``."""

    width: int
    height: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    def __str__(self) -> str:
        return str(self.width) if self.width == self.height else f"{self.width}x{self.height}"


class Box(NamedTuple):
    """Written ``10x20x100x80``."""

    left: int
    top: int
    width: int
    height: int

    def __str__(self) -> str:
        return "x".join(map(str, self))


class Tile(NamedTuple):
    """A rectangle, of cells or of pixels. The bottom and right are excluded."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    def grown(self, margin: int, within: tuple[int, int]) -> "Tile":
        top, left = max(self.top - margin, 0), max(self.left - margin, 0)
        return Tile(top, left, min(self.bottom + margin, within[0]), min(self.right + margin, within[1]))

    def overlap(self, other: "Tile") -> "Tile | None":
        shared = Tile(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))
        return shared if min(shared.shape) > 0 else None

    def parts(self, most: tuple[int, int]) -> Iterator["Tile"]:
        """As few parts of like size as keep within a shape, in reading order.

        >>> [part.shape for part in Tile(0, 0, 2, 9).parts((4, 8))]
        [(2, 4), (2, 5)]
        """
        rows, columns = (
            np.linspace(first, last, -((first - last) // side) + 1).astype(int).tolist()
            for first, last, side in zip(self[:2], self[2:], most, strict=True)
        )
        for (top, bottom), (left, right) in product(pairwise(rows), pairwise(columns)):
            yield Tile(top, left, bottom, right)

    def inside(self, outer: "Tile") -> tuple[slice, slice]:
        """Where it lies in an array that covers ``outer``."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )
