"""Grey-level co-occurrence matrices: the descriptor and its plain functions. `haralick` computes the statistics."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from mottle._core import limits
from mottle._core.arguments import checked_switch, require_whole
from mottle._core.arrays import Array, Floats, Integers, Mask, Range
from mottle.descriptors.base import MapDescriptor
from mottle.descriptors.haralick import (
    DIRECTIONS,
    MOST_LEVELS,
    Offset,
    Properties,
    cell_statistics,
    checked_offsets,
    property_names,
    quantized,
    require_pair_fits,
)
from mottle.descriptors.pooling import Cells, grid_cells
from mottle.errors import OptionError, PictureError
from mottle.imageops.checks import checked_mask, unit_stack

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
        values = cell_statistics(
            stack, cells, mask, checked_offsets(self.offsets), self.levels, self.properties
        )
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


def glcm(
    image: ArrayLike,
    offsets: ArrayLike = DIRECTIONS,
    levels: int = MOST_LEVELS,
    *,
    properties: Properties = "haralick",
    average: bool = False,
    mask: ArrayLike | None = None,
    value_range: Range | None = None,
) -> Floats:
    """Statistics of the symmetric co-occurrence matrix at each offset (Haralick and others, 1973).

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        offsets: (rows down, columns right) from a pixel to its partner: one pair, or a sequence of them.
        levels: Equal steps from black to white, 2 to 256.
        properties: "haralick" for his 13 features, "skimage" for scikit-image's 10, or "all".
            `GLCM(properties=..., average=True).names()` lists them.
        average: Give the mean over the offsets.
        mask: (height, width). A pair counts only if the mask is true at both its pixels.
        value_range: Black and white, if not those of the image's type.

    Returns:
        float64 of shape (offsets, properties), or (properties,) with `average`.

    >>> asm, contrast, correlation = glcm([[0, 3, 0]], (0, 1))[0, :3]
    >>> print(asm, contrast, correlation)
    0.5 9.0 -1.0
    """
    steps, levels = checked_offsets(offsets), require_whole("levels", levels, 2, MOST_LEVELS)
    property_names(properties)
    stack = unit_stack(image, color=False, value_range=value_range)
    shape = stack.shape[1:]
    values = cell_statistics(stack, grid_cells(shape), checked_mask(mask, shape), steps, levels, properties)[
        :, 0, 0, 0
    ]
    if mask is not None:
        _require_pairs(steps, values)
    return np.asarray(values.mean(axis=0) if checked_switch("average", average) else values)


def cooccurrence(
    image: ArrayLike,
    offsets: ArrayLike = DIRECTIONS,
    levels: int = MOST_LEVELS,
    *,
    symmetric: bool = False,
    mask: ArrayLike | None = None,
    value_range: Range | None = None,
) -> Integers:
    """int64 counts of shape (offsets, levels, levels): how often level i has level j at the offset from it.

    `symmetric` counts each pair both ways, as `glcm` does. The other arguments are those of `glcm`.

    >>> cooccurrence([[0, 0, 255]], (0, 1), levels=2).tolist()
    [[[1, 1], [0, 0]]]
    """
    steps, levels = checked_offsets(offsets), require_whole("levels", levels, 2, MOST_LEVELS)
    pixels = quantized(unit_stack(image, color=False, value_range=value_range), levels)[0]
    region = checked_mask(mask, pixels.shape)
    counts = np.empty((len(steps), levels, levels), np.int64)
    for matrix, (down, right) in zip(counts, steps, strict=True):
        require_pair_fits(pixels.shape, (down, right))
        here, there = _overlap(down, right), _overlap(-down, -right)
        codes = pixels[here] * np.uint16(levels) + pixels[there]
        if region is not None:
            codes = codes[region[here] & region[there]]
        matrix[:] = np.bincount(codes.ravel(), minlength=levels**2).reshape(levels, levels)
    _require_pairs(steps, counts)
    return counts + counts.swapaxes(1, 2) if checked_switch("symmetric", symmetric) else counts


def _overlap(down: int, right: int) -> tuple[slice, ...]:
    """The pixels whose partner at an offset is inside the picture."""
    return tuple(slice(None, -step) if step > 0 else slice(-step, None) for step in (down, right))


def _require_pairs(offsets: list[Offset], results: Floats | Integers) -> None:
    for offset, result in zip(offsets, results, strict=True):
        if not result.any():
            raise PictureError(
                f"nothing to count: no pair at the offset {offset} lies wholly inside the mask; "
                "use a shorter offset or a larger region"
            )
