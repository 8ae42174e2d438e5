"""Local descriptors at a lattice of points."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mottle._core import limits
from mottle._core.arguments import require_whole
from mottle._core.arrays import Array, Floats, Integers, Range
from mottle._core.geometry import Size
from mottle.descriptors.base import LayoutDescriptor
from mottle.errors import OptionError, PictureError
from mottle.imageops.checks import checked_mask, unit_stack

CELLS = 4
"""Cells along each side of a window."""

Positions = tuple[int, ...]
"""The pixels along one axis at which points lie, never decreasing."""

_MOST_POINTS = 1024
_WIDEST_WINDOW = 512


@dataclass(frozen=True)
class DenseDescriptor(LayoutDescriptor):
    """A window of 4×4 cells round each point. ``step``, if given, takes the place of ``grid``."""

    grid: Size = Size(16, 16)  # noqa: RUF009
    step: int | None = None
    window: int = 16

    def check(self) -> None:
        for side in self.grid:
            require_whole("grid", side, 1, _MOST_POINTS)
        require_whole("window", self.window, CELLS, _WIDEST_WINDOW)
        if self.step is not None:
            require_whole("step", self.step, 1, limits.PICTURE_PIXELS)

    @property
    @abstractmethod
    def cell_names(self) -> list[str]:
        """A name for each of a cell's values."""

    @abstractmethod
    def fill(self, stack: Array, rows: Positions, columns: Positions, values: Floats) -> None:
        """Write the descriptors into ``values``, of shape (n, rows, columns, `local_length`)."""

    @property
    def local_length(self) -> int:
        return CELLS * CELLS * len(self.cell_names)

    def positions(self, shape: tuple[int, ...]) -> tuple[Positions, Positions]:
        """The rows and the columns of the points in a picture of this height and width."""
        rows = _positions(shape[0], self.grid.height, self.step)
        return rows, _positions(shape[1], self.grid.width, self.step)

    def _counts(self, shape: tuple[int, int] | None) -> tuple[int, int] | None:
        if self.step is None:
            return self.grid.shape
        if shape is None:
            return None
        rows, columns = self.positions(shape)
        return len(rows), len(columns)

    def length(self, shape: tuple[int, int] | None) -> int | None:
        counts = self._counts(shape)
        return None if counts is None else counts[0] * counts[1] * self.local_length

    def names(self, shape: tuple[int, int] | None) -> list[str]:
        counts = self._counts(shape)
        if counts is None:
            raise OptionError(f"with step={self.step} the values depend on the picture's size: give a size")
        places = product(range(counts[0]), range(counts[1]), range(CELLS * CELLS), self.cell_names)
        return [f"r{row}c{column}_cell{cell}_{name}" for row, column, cell, name in places]

    def describe(self, stack: Array) -> Floats:
        rows, columns = self.positions(stack.shape[1:])
        count = len(rows) * len(columns)
        if 4 * len(stack) * count * self.local_length > limits.MATRIX_BYTES:
            raise PictureError(
                f"{len(stack) * count:,} descriptors would need more than {limits.MATRIX_BYTES >> 30} GiB: "
                "use a larger step or a smaller grid"
            )
        values = np.empty((len(stack), len(rows), len(columns), self.local_length), np.float32)
        self.fill(stack, rows, columns, values)
        return values.reshape(len(stack), count * self.local_length)

    def at_points(
        self, image: ArrayLike, mask: ArrayLike | None, value_range: Range | None
    ) -> tuple[Integers, Floats]:
        """The (row, column) of each point of a user's image that is inside the mask, and its descriptor."""
        stack = unit_stack(image, color=False, value_range=value_range)
        region = checked_mask(mask, stack.shape[1:])
        values = self.describe(stack).reshape(-1, self.local_length)
        rows, columns = self.positions(stack.shape[1:])
        lattice = np.empty((len(rows), len(columns), 2), np.int64)
        lattice.T[0], lattice[..., 1] = rows, columns
        points = lattice.reshape(-1, 2)
        if region is None:
            return points, values
        inside = region[points[:, 0], points[:, 1]]
        if not inside.any():
            raise PictureError(
                f"none of the {len(points)} points is inside the mask: use a finer grid or a smaller step"
            )
        return points[inside], values[inside]


@lru_cache(maxsize=256)
def _positions(length: int, count: int, step: int | None) -> Positions:
    """The middles of ``count`` equal parts of an axis, or else of as many whole steps as fit, centred.

    >>> _positions(32, 6, None), _positions(32, 6, 10)
    ((2, 8, 13, 18, 24, 29), (6, 16, 26))
    """
    if step is None:
        return tuple((2 * index + 1) * length // (2 * count) for index in range(count))
    span = (max(length // step, 1) - 1) * step
    first = (length - span) // 2
    return tuple(range(first, first + span + 1, step))


# MERGED Draws local descriptors over the picture that they describe.

_SIDE = 768
_MOST_GLYPHS = 16
_FRACTION_BITS = 4
_FRAME, _RAY = (90, 140, 200), (255, 215, 80)


def draw_rays(image: Array, rows: Positions, columns: Positions, rays: Floats) -> Array:
    """A frame at each point, or at some if they are many, with rays from the middles of its 4×4 cells.

    ``rays`` is (rows, columns, 4, 4, rays, 2): rightward and downward lengths, on any scale.
    """
    zoom = _SIDE / max(image.shape)
    size = max(round(image.shape[1] * zoom), 1), max(round(image.shape[0] * zoom), 1)
    gray = cv2.resize(image, size, interpolation=cv2.INTER_NEAREST_EXACT if zoom > 1 else cv2.INTER_AREA)
    dimmed = (gray * (0.5 if image.dtype == np.uint8 else 127.5)).astype(np.uint8)
    canvas = cv2.cvtColor(dimmed, cv2.COLOR_GRAY2RGB)

    skip = -(-max(len(rows), len(columns)) // _MOST_GLYPHS)
    side = 0.85 * skip * min(size[0] / len(columns), size[1] / len(rows))
    down, across = (slice(min(skip, len(axis)) // 2, None, skip) for axis in (rows, columns))
    rays = rays[down, across]
    centers = (np.stack(np.meshgrid(columns[across], rows[down]), axis=-1) + 0.5) * zoom
    middles = (np.arange(CELLS) - (CELLS - 1) / 2) * side / CELLS
    starts = centers[:, :, None, None, None] + np.stack(np.meshgrid(middles, middles), axis=-1)[:, :, None]
    longest = np.abs(rays).max(axis=(2, 3, 4, 5), keepdims=True)
    ends = starts + rays / np.where(longest > 0, longest, 1) * (0.6 * side / CELLS)
    frames = centers.reshape(-1, 1, 2) + np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * side / 2
    lines = np.stack(np.broadcast_arrays(starts, ends), axis=-2).reshape(-1, 2, 2)
    for shapes, color in ((frames, _FRAME), (lines, _RAY)):
        corners = list(np.rint(shapes * 2**_FRACTION_BITS).astype(np.int32))
        cv2.polylines(canvas, corners, True, color, 1, cv2.LINE_AA, _FRACTION_BITS)
    return canvas
