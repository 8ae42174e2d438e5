"""Features for a lattice of cells over a large picture, a tile at a time.

A tile is read with a margin as wide as its blocks reach, so its cells get exactly the whole picture's values.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mottle.arrays import Array, Floats, Integers
from mottle.descriptors.base import MapDescriptor
from mottle.descriptors.cells import Cells
from mottle.descriptors.spaces import as_floats
from mottle.errors import OptionError, PictureError
from mottle.features.block import Block
from mottle.features.depth import Range
from mottle.features.framing import Framing
from mottle.features.pooling import Pooling
from mottle.features.recipe import Recipe
from mottle.features.spec import parse_spec

_WINDOW_BYTES = 2**21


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

    def inside(self, outer: "Tile") -> tuple[slice, slice]:
        """Where it lies in an array that covers ``outer``."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )


@dataclass(frozen=True)
class Lattice:
    """A cell centred on each ``stride``-sized square of a picture. Cells at the border move inward to fit."""

    picture: tuple[int, int]
    cell: tuple[int, int]
    stride: int

    @property
    def shape(self) -> tuple[int, int]:
        return -(-self.picture[0] // self.stride), -(-self.picture[1] // self.stride)

    def tiles(self, shape: tuple[int, int]) -> Iterator[Tile]:
        """The lattice cut into tiles, in reading order."""
        rows, columns = self.shape
        for top in range(0, rows, shape[0]):
            for left in range(0, columns, shape[1]):
                yield Tile(top, left, min(top + shape[0], rows), min(left + shape[1], columns))

    def squares(self, tile: Tile) -> Tile:
        """The pixels that a tile's cells stand for."""
        return Tile(*(edge * self.stride for edge in tile)).grown(0, self.picture)

    def spans(self, tile: Tile, reach: int = 0) -> tuple[Integers, Integers]:
        """The first and last pixel of each row and column of cells. Half of each lies beyond ``reach`` of the border.

        >>> Lattice((20, 8), (8, 8), 8).spans(Tile(0, 0, 3, 1))[0].tolist()
        [[0, 8], [8, 16], [12, 20]]
        """
        if min(self.picture) <= 2 * reach:
            height, width = self.picture
            raise PictureError(
                f"too small: it is {width}×{height} pixels, and these features need {2 * reach + 1} each way"
            )
        spans = []
        for first, last, length, cell in zip(tile[:2], tile[2:], self.picture, self.cell, strict=True):
            size = min(cell, length)
            inset = max(0, reach - size // 2)
            starts = np.arange(first, last, dtype=np.int64) * self.stride + (self.stride - cell) // 2
            starts = np.clip(starts, inset, max(inset, length - size - inset))
            spans.append(np.column_stack([starts, np.minimum(starts + size, length)]))
        return spans[0], spans[1]

    def needed(self, tile: Tile, blocks: Sequence[Block] = ()) -> Tile:
        """The pixels to read for a tile: its squares, its cells, and as far beyond as the blocks reach."""
        reaches = {_mapped(block).reach for block in blocks} | {0}
        rows, columns = (
            np.concatenate(axis) for axis in zip(*(self.spans(tile, reach) for reach in reaches), strict=True)
        )
        squares = self.squares(tile)
        top, left = min(int(rows.min()), squares.top), min(int(columns.min()), squares.left)
        cells = Tile(top, left, max(int(rows.max()), squares.bottom), max(int(columns.max()), squares.right))
        return cells.grown(margin_of(blocks), self.picture)


def margin_of(blocks: Sequence[Block]) -> int:
    return max((_mapped(block).reach + block.toning.reach for block in blocks), default=0)


def cell_recipe(features: str, value_range: Range | None = None) -> Recipe:
    """A spec's blocks without their own sizes and cells, since the lattice and the scale decide those."""
    blocks = [replace(block, framing=Framing(), pooling=Pooling()) for block in parse_spec(features)]
    require_pooled(blocks)
    return Recipe.of(blocks, value_range)


def require_pooled(blocks: Sequence[Block]) -> None:
    """Refuse blocks that cannot be computed a tile at a time."""
    for block in blocks:
        _mapped(block)
        if block.framing != Framing() or block.pooling != Pooling():
            raise OptionError("the blocks of a map have no size or cells of their own")
        if block.toning.light:
            raise OptionError(
                f"light={block.toning.light} works on a whole picture: leave it out, or use it in a --model"
            )


def pinned(recipe: Recipe, sample: Sequence[Array]) -> Recipe:
    """The recipe with each statistic of the whole picture fixed, from some scaled pieces of pictures."""
    height, width = np.min([piece.shape[:2] for piece in sample], axis=0)
    framed = [recipe.framed(piece[None, :height, :width].copy()) for piece in sample]
    blocks = list(recipe.blocks)
    for position, view in enumerate(recipe.views):
        frames = [each[position] for each in framed]
        mixed = len({frame.dtype for frame in frames}) > 1
        for index, stack in recipe.toned(
            view, np.concatenate([as_floats(f) if mixed else f for f in frames])
        ):
            blocks[index] = replace(blocks[index], descriptor=_mapped(blocks[index]).pinned(stack))
    return recipe.only(blocks)


def cell_features(recipe: Recipe, lattice: Lattice, tile: Tile, pixels: Array, read: Tile) -> Floats:
    """Shape (rows, columns, values), from the scaled ``pixels`` that cover ``read``: maps first, then cells."""
    features = np.empty((*tile.shape, recipe.length), np.float32)
    for view, frames in zip(recipe.views, recipe.framed(pixels[None]), strict=True):
        for index, stack in recipe.toned(view, frames):
            block, descriptor = recipe.blocks[index], _mapped(recipe.blocks[index])
            rows, columns = lattice.spans(tile, descriptor.reach)
            values = descriptor.describe(stack, Cells(rows - read.top, columns - read.left))[0]
            features[..., recipe.spans[index]] = block.finishing.fixed(values, descriptor)
    return features


def window_features(
    recipe: Recipe, lattice: Lattice, tile: Tile, pixels: Array, read: Tile, wanted: Array
) -> Floats:
    """Like `cell_features`, but each ``wanted`` cell is cut out and described as a picture of its own."""
    rows, columns = lattice.spans(tile)
    rows, columns = rows - read.top, columns - read.left
    features = np.zeros((*tile.shape, recipe.length), np.float32)
    places = np.argwhere(wanted)
    step = max(1, _WINDOW_BYTES // (3 * lattice.cell[0] * lattice.cell[1]))
    for start in range(0, len(places), step):
        some = places[start : start + step]
        stack = np.array([pixels[slice(*rows[row]), slice(*columns[column])] for row, column in some])
        features[some[:, 0], some[:, 1]] = recipe.describe(stack)
    return features


def _mapped(block: Block) -> MapDescriptor:
    if not isinstance(block.descriptor, MapDescriptor):
        raise OptionError(
            f"{block.descriptor.name} does not pool by cell: choose another descriptor, or use it in a --model"
        )
    return block.descriptor
