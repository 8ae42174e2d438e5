"""One descriptor with the steps before and after it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mottle.arrays import Array, Floats
from mottle.descriptors.base import Descriptor
from mottle.descriptors.cells import Cells, grid_cells, sliding_cells
from mottle.errors import OptionError, PictureError, require_between
from mottle.features.finishing import Finishing
from mottle.features.framing import Framing
from mottle.limits import WORKING_SIDE
from mottle.options import Size


@dataclass(frozen=True)
class Pooling:
    """The options of a block that say over which regions its map is pooled. The default is the whole picture."""

    grid: Size | None = None
    """Columns and rows of equal cells."""

    cell: Size | None = None
    """The size in pixels of sliding cells."""

    stride: Size | None = None
    """Pixels from one sliding cell to the next; by default the cell's size."""

    def __post_init__(self) -> None:
        for name in ("grid", "cell", "stride"):
            for side in getattr(self, name) or ():
                require_between(name, side, 1, WORKING_SIDE)
        if self.grid and self.cell:
            raise OptionError("grid and cell both divide the picture: give one, and set the other to none")
        if self.stride and not self.cell:
            raise OptionError("stride moves a sliding cell: give cell too")

    def cells(self, shape: tuple[int, int], reach: int) -> Cells:
        if self.cell:
            return sliding_cells(shape, self.cell.shape, (self.stride or self.cell).shape)
        return grid_cells(shape, self.grid.shape if self.grid else (1, 1), reach)


@dataclass(frozen=True)
class Block:
    """One part of a spec, between plus signs."""

    descriptor: Descriptor
    framing: Framing
    pooling: Pooling
    finishing: Finishing

    @cached_property
    def cell_layout(self) -> tuple[int, int]:
        """Rows and columns of cells, which must be the same for every picture."""
        if self.framing.size:
            try:
                return self.pooling.cells(self.framing.size.shape, self.descriptor.reach).shape
            except PictureError as error:
                raise OptionError(f"size={self.framing.size} is {error}") from None
        if self.pooling.cell:
            raise OptionError("sliding cells need pictures of one size: add a size, such as size=128")
        return self.pooling.grid.shape if self.pooling.grid else (1, 1)

    @cached_property
    def length(self) -> int:
        """Values a picture, before any fitted step."""
        return self.cell_layout[0] * self.cell_layout[1] * self.descriptor.length

    def names(self) -> list[str]:
        """A name for each value, such as ``r0c2_flat``."""
        names = self.descriptor.names()
        if self.cell_layout == (1, 1):
            return names
        return [f"r{row}c{column}_{name}" for row, column in np.ndindex(self.cell_layout) for name in names]

    def describe(self, stack: Array) -> Floats:
        """A row for each picture of a prepared stack."""
        cells = self.pooling.cells((stack.shape[1], stack.shape[2]), self.descriptor.reach)
        return self.finishing.fixed(self.descriptor.describe(stack, cells).reshape(len(stack), -1))
