"""Grey-level co-occurrence matrices: the descriptor and its plain functions. `haralick` computes the statistics."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from mottle._core import limits
from mottle._core.arguments import IntOrPair, checked_switch, require_whole
from mottle._core.arrays import Array, Floats, Integers, Mask, Range
from mottle.descriptors.base import MapDescriptor
from mottle.descriptors.glcm_matrices import add_pairs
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
from mottle.descriptors.pooling import Cells, chosen_cells, require_memory
from mottle.errors import OptionError, PictureError
from mottle.imageops.checks import checked_mask, kernel_ready, unit_stack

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
            return _mean_over_offsets(values).astype(np.float32)
        by_cell = np.ascontiguousarray(np.moveaxis(values, 0, -2), dtype=np.float32)
        return by_cell.reshape(len(stack), *cells.shape, self.length)

    def describe_pairs(self, pairs: Sequence[Array]) -> Floats:
        """The values of one cell, from its pairs of grey levels: an (n, 2) array for each offset."""
        values = np.zeros((len(pairs), len(property_names(self.properties))))
        for row, some in zip(values, pairs, strict=True):
            if len(some):
                side_by_side, cells = checked_offsets([(0, 1)]), chosen_cells(some.shape, None, None, None)
                row[:] = cell_statistics(
                    some[None], cells, None, side_by_side, self.levels, self.properties
                ).ravel()
        return np.ravel(_mean_over_offsets(values) if self.average else values).astype(np.float32)

    def inside(self, mask: Mask) -> Mask:
        """The pixels of a mask that start a pair within it."""
        paired = np.zeros_like(mask)
        for row, column in self.offsets:
            first, second = _overlap(row, column), _overlap(-row, -column)
            paired[first] |= mask[first] & mask[second]
        return paired

    def visualize(self, image: Array) -> Array:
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
    grid: IntOrPair | None = None,
    cell: IntOrPair | None = None,
    stride: IntOrPair | None = None,
) -> Floats:
    """Statistics of the symmetric grey-level co-occurrence matrix (Haralick, Shanmugam and Dinstein, 1973).

    The matrix p(i, j) is that of `cooccurrence`, made symmetric and scaled to sum to 1. From it come, for
    example, the angular second moment Σ p² and the contrast Σ (i - j)² p. A pair counts if both its pixels
    are inside the image, the mask and the cell.

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        offsets: (rows down, columns right) from a pixel to its partner: one pair, or a sequence of them.
        levels: How many equal steps lie from black to white, 2 to 256.
        properties: "haralick" for his first 13 features in his order, "skimage" for the 10 of `graycoprops`,
            or "all" for 18. The manual's page on co-occurrence lists them.
        average: Give the mean over the offsets.
        mask: (height, width), true where pixels may be used.
        value_range: The values of black and white. By default uint16 spans 0..65535, floats 0..1, and other
            integers 0..255.
        grid: Divide the image into this many near-equal cells: one number, or (rows, columns).
        cell: Or slide a cell of this many pixels from the top left: one number, or (rows, columns).
        stride: Pixels from one sliding cell to the next; by default they touch.

    Returns:
        float64 of shape (offsets, properties), or (properties,) with `average`. With `grid` or `cell`, (cell
        rows, cell columns) come first, and a cell without a pair is all zero.

    Raises:
        PictureError: If no pair counts at some offset.

    Examples:
        >>> asm, contrast, correlation = glcm([[0, 3, 0]], (0, 1))[0, :3]
        >>> print(asm, contrast, correlation)
        0.5 9.0 -1.0
    """
    steps, levels = checked_offsets(offsets), require_whole("levels", levels, 2, MOST_LEVELS)
    length = len(property_names(properties))
    stack = unit_stack(image, color=False, value_range=value_range)
    shape = stack.shape[1:]
    region, cells = checked_mask(mask, shape), chosen_cells(shape, grid, cell, stride)
    require_memory(cells, 8 * len(steps) * length)
    values = cell_statistics(stack, cells, region, steps, levels, properties)[:, 0]
    is_pooled = grid is not None or cell is not None
    if is_pooled or region is not None:
        _require_pairs(steps, values, is_pooled)
    average = checked_switch("average", average)
    values = _mean_over_offsets(values) if average else values.transpose(1, 2, 0, 3)
    return np.ascontiguousarray(values if is_pooled else values[0, 0])


def cooccurrence(
    image: ArrayLike,
    offsets: ArrayLike = DIRECTIONS,
    levels: int = MOST_LEVELS,
    *,
    symmetric: bool = False,
    mask: ArrayLike | None = None,
    value_range: Range | None = None,
    grid: IntOrPair | None = None,
    cell: IntOrPair | None = None,
    stride: IntOrPair | None = None,
) -> Integers:
    """Grey-level co-occurrence matrices: how often level i has level j at an offset from it.

    A pair counts if both its pixels are inside the image, the mask and the cell.

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        offsets: (rows down, columns right) from a pixel to its partner: one pair, or a sequence of them.
        levels: How many equal steps lie from black to white, 2 to 256.
        symmetric: Count each pair both ways, as `glcm` does.
        mask: (height, width), true where pixels may be used.
        value_range: The values of black and white. By default uint16 spans 0..65535, floats 0..1, and other
            integers 0..255.
        grid: Divide the image into this many near-equal cells: one number, or (rows, columns).
        cell: Or slide a cell of this many pixels from the top left: one number, or (rows, columns).
        stride: Pixels from one sliding cell to the next; by default they touch.

    Returns:
        int64 counts of shape (offsets, levels, levels). With `grid` or `cell`, (cell rows, cell columns) come
        first.

    Raises:
        PictureError: If no pair counts at some offset.

    Examples:
        >>> cooccurrence([[0, 0, 255]], (0, 1), levels=2).tolist()
        [[[1, 1], [0, 0]]]
    """
    steps, levels = checked_offsets(offsets), require_whole("levels", levels, 2, MOST_LEVELS)
    pixels = quantized(unit_stack(image, color=False, value_range=value_range), levels)[0]
    region, cells = checked_mask(mask, pixels.shape), chosen_cells(pixels.shape, grid, cell, stride)
    require_memory(cells, 8 * len(steps) * levels**2)
    for step in steps:
        require_pair_fits(pixels.shape, step)
    side = levels
    if region is not None:  # Pixels outside get a level of their own, which is then cut off.
        pixels, side = np.where(region, pixels, np.uint16(levels)), levels + 1
    counts, shifts = np.zeros((*cells.shape, len(steps), side, side), np.int64), np.array(steps)[:, None]
    for row, column in np.ndindex(cells.shape):
        part = kernel_ready(pixels[slice(*cells.rows[row]), slice(*cells.columns[column])])
        for shift, matrix in zip(shifts, counts[row, column], strict=True):
            add_pairs(part, shift, side, matrix.ravel())
    counts = np.ascontiguousarray(counts[..., :levels, :levels])
    is_pooled = grid is not None or cell is not None
    _require_pairs(steps, counts.swapaxes(0, 2), is_pooled)
    if checked_switch("symmetric", symmetric):
        counts = counts + counts.swapaxes(-1, -2)
    return counts if is_pooled else counts[0, 0]


def _mean_over_offsets(values: Floats) -> Floats:
    """The mean over the first axis, without the offsets at which a cell has no pair."""
    with_pairs = values.any(axis=-1, keepdims=True).sum(axis=0)
    return np.asarray(values.sum(axis=0) / np.maximum(with_pairs, 1))


def _overlap(down: int, right: int) -> tuple[slice, ...]:
    """The pixels whose partner at an offset is inside the picture."""
    return tuple(slice(None, -step) if step > 0 else slice(-step, None) for step in (down, right))


def _require_pairs(offsets: list[Offset], results: Floats | Integers, is_pooled: bool) -> None:
    where = "a cell and any mask" if is_pooled else "the mask"
    for offset, result in zip(offsets, results, strict=True):
        if not result.any():
            raise PictureError(
                f"nothing to count: no pair at the offset {offset} lies wholly inside {where}; "
                "use a shorter offset or a larger region"
            )
