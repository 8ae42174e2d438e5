"""Grids of one byte a cell, which may be too large to hold, and where their cells lie in the picture."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mottle._core.arrays import Array, Floats

BLOCK = 1024
"""Cells on a side of the blocks in which a grid is read."""


class Grid(Protocol):
    """A 2-D uint8 array, or a store that slices like one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, key: tuple[slice, slice], /) -> Array: ...


@dataclass(frozen=True)
class Block:
    """Part of a grid, and the row and column of its first cell."""

    top: int
    left: int
    cells: Array


def blocks_of(grid: Grid) -> Iterator[Block]:
    """The whole grid, in reading order."""
    rows, columns = grid.shape
    for top in range(0, rows, BLOCK):
        for left in range(0, columns, BLOCK):
            cells = grid[top : min(top + BLOCK, rows), left : min(left + BLOCK, columns)]
            yield Block(top, left, np.ascontiguousarray(cells))


@dataclass(frozen=True)
class Edges:
    """Where the cells' edges lie in full-resolution pixels: one more than there are rows, and columns."""

    y: Floats
    x: Floats

    @classmethod
    def of(cls, shape: tuple[int, int], full_shape: tuple[int, int], stride: int) -> "Edges":
        """For cells of ``stride`` pixels in a picture that is worked on at ``shape``.

        >>> Edges.of((16, 40), (32, 80), 16).x.tolist()
        [0.0, 32.0, 64.0, 80.0]
        """
        return cls(_edges(shape[0], full_shape[0], stride), _edges(shape[1], full_shape[1], stride))

    @property
    def shape(self) -> tuple[int, int]:
        """The grid's rows and columns."""
        return len(self.y) - 1, len(self.x) - 1

    def around(self, block: Block) -> "Edges":
        """The edges of one block's cells."""
        rows, columns = block.cells.shape
        return Edges(self.y[block.top : block.top + rows + 1], self.x[block.left : block.left + columns + 1])

    def areas(self, cells: Array) -> Floats:
        """The full-resolution pixels that each of the 256 values covers."""
        sizes = np.outer(np.diff(self.y), np.diff(self.x))
        return np.asarray(np.bincount(cells.ravel(), sizes.ravel(), minlength=256), dtype=float)


def _edges(working: int, full: int, stride: int) -> Floats:
    exact: Floats = np.append(np.arange(0, working, stride), working) * full / working
    whole = exact.round()
    # In an enlarged picture a cell can be narrower than a pixel, and rounding would make it vanish.
    return whole if np.diff(whole).all() else exact


class Reduction:
    """A picture of a grid, filled block by block: each pixel takes the cell under its middle."""

    def __init__(self, edges: Edges, shape: tuple[int, int]) -> None:
        self.pixels: Array = np.zeros(shape, np.uint8)
        self._rows, self._columns = (
            np.searchsorted(along, (np.arange(count) + 0.5) * along[-1] / count, side="right") - 1
            for along, count in zip((edges.y, edges.x), shape, strict=True)
        )

    def add(self, block: Block) -> None:
        """Fill the pixels that the block covers."""
        height, width = block.cells.shape
        rows = slice(*np.searchsorted(self._rows, [block.top, block.top + height]))
        columns = slice(*np.searchsorted(self._columns, [block.left, block.left + width]))
        chosen = np.ix_(self._rows[rows] - block.top, self._columns[columns] - block.left)
        self.pixels[rows, columns] = block.cells[chosen]
