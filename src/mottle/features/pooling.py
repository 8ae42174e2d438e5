"""Over which regions a block pools its map."""

from dataclasses import dataclass

from mottle._core.arguments import require_between
from mottle._core.geometry import Size
from mottle._core.limits import WORKING_SIDE
from mottle.descriptors.pooling import Cells, grid_cells, sliding_cells
from mottle.errors import OptionError

_MOST_COVERED = 2**32
"""Pixels in all of a picture's cells together. GLCM and colour visit each cell afresh."""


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

    def layout(self, shape: tuple[int, int] | None, reach: int) -> tuple[int, int] | None:
        """Rows and columns of cells; None if that depends on a shape that is not given."""
        if not shape:
            return None if self.cell else self.grid.shape if self.grid else (1, 1)
        rows, columns = self.cells(shape, reach).shape
        if self.cell and rows * columns * self.cell.width * self.cell.height > _MOST_COVERED:
            raise OptionError(
                f"{rows * columns:,} cells of cell={self.cell} cover more than {_MOST_COVERED:,} pixels a picture: "
                "use a longer stride or a smaller size"
            )
        if self.cell:
            grid_cells(shape, (1, 1), reach)  # Refuses a picture in which no pixel would count.
        return rows, columns
