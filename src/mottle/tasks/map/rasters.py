"""Rasters of one byte a cell, such as labels, which may be too large to hold and so are read in chunks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mottle._core.arrays import Array, Floats
from mottle._core.geometry import Box, Shape
from mottle.imageops.label_runs import LabelRuns

CHUNK_SIDE = 1024
"""Cells on a side of the chunks in which a raster is read."""


class Raster(Protocol):
    """A 2-D uint8 array, or a store that slices like one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, key: tuple[slice, slice], /) -> Array: ...


def chunks_of(shape: Shape) -> Iterator[Box]:
    """A raster's chunks, in reading order."""
    return Box.from_shape(shape).tiles((CHUNK_SIDE, CHUNK_SIDE))


@dataclass(frozen=True)
class CellLayout:
    """Cells of ``stride`` pixels over a picture that is worked on at ``working_shape``. The last may be cut short.

    >>> layout = CellLayout((16, 40), (32, 80), 16)
    >>> layout.shape, layout.edges(1).tolist(), layout.pixel_edges(1).tolist()
    ((1, 3), [0.0, 1.0, 2.0, 2.5], [0.0, 32.0, 64.0, 80.0])
    """

    working_shape: Shape
    full_shape: Shape
    stride: int

    @property
    def shape(self) -> Shape:
        """The raster's rows and columns."""
        return -(-self.working_shape[0] // self.stride), -(-self.working_shape[1] // self.stride)

    def cell_size(self, axis: int) -> float:
        """The full-resolution pixels that a cell spans, down (0) or across (1)."""
        return self.stride * self.full_shape[axis] / self.working_shape[axis]

    def edges(self, axis: int) -> Floats:
        """The edges of the rows (0) or columns (1), in cells."""
        return np.append(np.arange(self.shape[axis]), self.working_shape[axis] / self.stride)

    def pixel_edges(self, axis: int) -> Floats:
        """The same in whole pixels of the full resolution."""
        working = self.working_shape[axis]
        exact: Floats = (
            np.append(np.arange(0, working, self.stride), working) * self.full_shape[axis] / working
        )
        whole = exact.round()
        # In an enlarged picture a cell can be narrower than a pixel, and rounding would make it vanish.
        return whole if np.diff(whole).all() else exact


def edges_of(block: Box, x_edges: Floats, y_edges: Floats) -> tuple[Floats, Floats]:
    """Of a raster's edges, those of a block's columns and rows."""
    return x_edges[block.left : block.right + 1], y_edges[block.top : block.bottom + 1]


@dataclass(frozen=True, eq=False)
class LabelBlock:
    """A part of the labels that is measured and outlined by itself."""

    box: Box
    surrounded: Array
    """Its labels within a border of their neighbours, which are 0 beyond the picture."""

    runs: LabelRuns


class BlockMaker:
    """Turns chunks, in reading order, into blocks. Each ends a cell early, so that its neighbours are known."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._above = np.zeros((2, shape[1]), np.uint8)
        self._beside = np.zeros((0, 2), np.uint8)

    def block(self, chunk: Box, cells: Array) -> LabelBlock:
        """The block that this chunk completes."""
        known = np.zeros((chunk.height + 3, chunk.width + 3), np.uint8)
        known[2:-1, 2:-1], known[:2, 2:-1] = cells, self._above[:, chunk.left : chunk.right]
        if chunk.left:
            known[:, :2] = self._beside
        self._above[:, chunk.left : chunk.right], self._beside = known[-3:-1, 2:-1], known[:, -3:-1]
        bottom, right = (
            chunk.bottom - (chunk.bottom < self._shape[0]),
            chunk.right - (chunk.right < self._shape[1]),
        )
        box = Box.from_edges(max(chunk.top - 1, 0), max(chunk.left - 1, 0), bottom, right)
        surrounded = np.ascontiguousarray(known[box.padded(1).slices(chunk.padded(2))])
        return LabelBlock(box, surrounded, LabelRuns(surrounded[1:-1, 1:-1]))
