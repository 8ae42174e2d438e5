"""GLCM as a descriptor that specs can name."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from mottle._core import limits
from mottle._core.arguments import require_whole
from mottle._core.arrays import Array, Floats, Mask
from mottle.descriptors.base import MapDescriptor
from mottle.descriptors.cells import Cells
from mottle.descriptors.glcm.functions import cooccurrence
from mottle.descriptors.glcm.pairs import DIRECTIONS, MOST_LEVELS, Offset, checked_offsets
from mottle.descriptors.glcm.statistics import Properties, property_names, statistics
from mottle.errors import OptionError

Directions = Literal["all", "axes", "diagonals", "horizontal", "vertical"]

_DIRECTIONS = {
    "all": DIRECTIONS,
    "axes": DIRECTIONS[::2],
    "diagonals": DIRECTIONS[1::2],
    "horizontal": DIRECTIONS[:1],
    "vertical": DIRECTIONS[2:3],
}


@dataclass(frozen=True)
class GLCM(MapDescriptor):
    """Haralick's statistics of how often two grey levels lie a given offset apart.

    A cell counts the pairs that lie wholly inside it, so it needs no margin.

    >>> GLCM(distance=2, directions="diagonals").offsets
    [(2, 2), (2, -2)]
    """

    name: ClassVar[str] = "glcm"

    levels: int = 32
    distance: int = 1
    directions: Directions = "all"
    row_offset: int | None = None
    column_offset: int | None = None
    properties: Properties = "haralick"
    average: bool = False

    def check(self) -> None:
        require_whole("levels", self.levels, 2, MOST_LEVELS)
        require_whole("distance", self.distance, 1, limits.WORKING_SIDE)
        if self._explicit and (self.distance, self.directions) != (1, "all"):
            raise OptionError(
                f"distance={self.distance} and directions={self.directions} cannot apply to an explicit offset: "
                "give either them, or row-offset and column-offset"
            )
        checked_offsets(self.offsets)

    @property
    def _explicit(self) -> bool:
        return (self.row_offset, self.column_offset) != (None, None)

    @property
    def offsets(self) -> list[Offset]:
        """The (row, column) offsets that the options stand for."""
        if self._explicit:
            return [(self.row_offset or 0, self.column_offset or 0)]
        return [(row * self.distance, column * self.distance) for row, column in _DIRECTIONS[self.directions]]

    @property
    def length(self) -> int:
        return len(property_names(self.properties)) * (1 if self.average else len(self.offsets))

    def names(self) -> list[str]:
        names = property_names(self.properties)
        if self.average:
            return list(names)
        return [f"{name}_r{row}c{column}" for row, column in self.offsets for name in names]

    def describe(self, stack: Array, cells: Cells, mask: Mask | None = None) -> Floats:
        values = statistics(stack, cells, mask, checked_offsets(self.offsets), self.levels, self.properties)
        if self.average:
            with_pairs = values.any(axis=-1, keepdims=True).sum(axis=0)
            return np.asarray(values.sum(axis=0) / np.maximum(with_pairs, 1), dtype=np.float32)
        by_cell = np.ascontiguousarray(np.moveaxis(values, 0, -2), dtype=np.float32)
        return by_cell.reshape(len(stack), *cells.shape, self.length)

    def picture(self, image: Array) -> Array:
        """Each offset's matrix, side by side, with black at its top left and counts on a logarithmic scale."""
        counts = np.log1p(cooccurrence(image, self.offsets, self.levels, symmetric=True))
        zoom = MOST_LEVELS // self.levels
        panels = np.rint(counts * (255 / counts.max())).astype(np.uint8).repeat(zoom, 1).repeat(zoom, 2)
        return np.hstack(list(np.pad(panels, ((0, 0), (1, 1), (1, 1)), constant_values=255)))
