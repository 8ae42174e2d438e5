"""The regions over which a per-pixel map is pooled."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from mottle._core.arguments import Sides, checked_sides
from mottle._core.arrays import Integers
from mottle.errors import OptionError, PictureError


@dataclass(frozen=True, eq=False)
class Cells:
    """Rectangles in rows and columns, which may overlap.

    Cell (i, j) covers picture rows ``rows[i, 0]:rows[i, 1]`` and columns ``columns[j, 0]:columns[j, 1]``.
    Both arrays are int64, never decrease, lie within the picture and must not be written to.
    """

    rows: Integers
    columns: Integers

    @cached_property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    @cached_property
    def only_from_corner(self) -> tuple[int, int] | None:
        """The height and width of the cell, if there is just one and it starts at the top left."""
        if self.shape != (1, 1) or self.rows[0, 0] or self.columns[0, 0]:
            return None
        return int(self.rows[0, 1]), int(self.columns[0, 1])


@lru_cache(maxsize=256)
def grid_cells(shape: tuple[int, int], grid: tuple[int, int] = (1, 1), margin: int = 0) -> Cells:
    """Divide a picture, less a margin on each side, into ``grid`` rows and columns of near-equal cells.

    >>> grid_cells((10, 10), (1, 3)).columns.tolist()
    [[0, 3], [3, 6], [6, 10]]
    """
    spans = []
    for length, count in zip(shape, grid, strict=True):
        inner = length - 2 * margin
        if inner < count:
            raise _too_small(shape, (grid[0] + 2 * margin, grid[1] + 2 * margin))
        edges = margin + np.arange(count + 1, dtype=np.int64) * inner // count
        spans.append(np.column_stack([edges[:-1], edges[1:]]))
    return Cells(*spans)


@lru_cache(maxsize=256)
def sliding_cells(shape: tuple[int, int], cell: tuple[int, int], stride: tuple[int, int]) -> Cells:
    """Every whole cell of a size, from the top left, ``stride`` pixels apart.

    >>> sliding_cells((10, 10), (4, 4), (3, 3)).rows.tolist()
    [[0, 4], [3, 7], [6, 10]]
    """
    spans = []
    for length, size, step in zip(shape, cell, stride, strict=True):
        if length < size:
            raise _too_small(shape, cell)
        starts = np.arange(0, length - size + 1, step, dtype=np.int64)
        spans.append(np.column_stack([starts, starts + size]))
    return Cells(*spans)


def chosen_cells(
    shape: tuple[int, ...], grid: Sides | None, cell: Sides | None, stride: Sides | None
) -> Cells:
    """The cells that a plain function's options ask for."""
    if cell is None:
        if stride is not None:
            raise OptionError(f"stride={stride} has no cell to move: give cell too")
        return grid_cells(shape, (1, 1) if grid is None else checked_sides("grid", grid))
    if grid is not None:
        raise OptionError(f"grid={grid} and cell={cell} both divide the image: give only one")
    return sliding_cells(
        shape, checked_sides("cell", cell), checked_sides("stride", cell if stride is None else stride)
    )


def _too_small(shape: tuple[int, int], least: tuple[int, int]) -> PictureError:
    return PictureError(
        f"too small: it is {shape[1]}×{shape[0]} pixels, and these features need {least[1]}×{least[0]}"
    )
