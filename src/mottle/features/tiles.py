"""Features for a lattice of cells over a large picture, a tile at a time.

A tile is read with a margin as wide as its blocks reach, so its cells get exactly the whole picture's values.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask, Range
from mottle._core.geometry import Tile
from mottle.descriptors.base import MapDescriptor
from mottle.descriptors.pooling import Cells
from mottle.errors import OptionError, PictureError
from mottle.features.recipe import Recipe
from mottle.features.spec import Block, parse_spec
from mottle.features.steps import Pooling, Preprocess, Resize
from mottle.imageops.checks import kernel_ready
from mottle.imageops.color import as_floats
from mottle.imageops.illumination import FIXED_LIGHTS, Step

Lighting: TypeAlias = dict[tuple[str, str], list[Step]]
"""One picture's light steps by channel and light, with a step for each plane of that channel."""

_WINDOW_BYTES = 2**21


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
        rows, columns = (
            _spans(first, last, length, cell, self.stride, reach)
            for first, last, length, cell in zip(tile[:2], tile[2:], self.picture, self.cell, strict=True)
        )
        return rows, columns

    def needed(self, tile: Tile, blocks: Sequence[Block] = ()) -> Tile:
        """The pixels to read for a tile: its squares, its cells, and as far beyond as the blocks reach."""
        reaches = sorted({_mapped(block).reach for block in blocks} | {0}, reverse=True)
        rows, columns = (
            np.concatenate(axis) for axis in zip(*(self.spans(tile, reach) for reach in reaches), strict=True)
        )
        squares = self.squares(tile)
        top, left = min(int(rows.min()), squares.top), min(int(columns.min()), squares.left)
        cells = Tile(top, left, max(int(rows.max()), squares.bottom), max(int(columns.max()), squares.right))
        return cells.grown(margin_of(blocks), self.picture)


@lru_cache(maxsize=1024)
def _spans(first: int, last: int, length: int, cell: int, stride: int, reach: int) -> Integers:
    size = min(cell, length)
    inset = max(0, reach - size // 2)
    starts = np.arange(first, last, dtype=np.int64) * stride + (stride - cell) // 2
    starts = np.clip(starts, inset, max(inset, length - size - inset))
    spans = np.column_stack([starts, np.minimum(starts + size, length)])
    spans.flags.writeable = False
    return spans


def margin_of(blocks: Sequence[Block]) -> int:
    return max((_mapped(block).reach + _preprocess_reach(block.preprocess) for block in blocks), default=0)


def _preprocess_reach(preprocess: Preprocess) -> int:
    return preprocess.reach + (FIXED_LIGHTS[preprocess.light].reach if preprocess.light else 0)


def cell_recipe(features: str, value_range: Range | None = None) -> Recipe:
    """A spec's blocks without their own sizes and cells, since the lattice and the scale decide those."""
    blocks = [replace(block, resize=Resize(), pooling=Pooling()) for block in parse_spec(features)]
    require_pooled(blocks)
    return Recipe.of(blocks, value_range)


def require_pooled(blocks: Sequence[Block]) -> None:
    """Refuse blocks that cannot be computed a tile at a time."""
    for block in blocks:
        _mapped(block)
        if block.resize != Resize() or block.pooling != Pooling():
            raise OptionError("the blocks of a map have no size or cells of their own")
        if block.preprocess.light not in (None, *FIXED_LIGHTS):
            raise OptionError(
                f"light={block.preprocess.light} cannot work a tile at a time: "
                f"choose {' or '.join(FIXED_LIGHTS)}, or use it in a --model"
            )


def measure_light(recipe: Recipe, sample: Sequence[tuple[Array, Mask]]) -> Lighting:
    """From some scaled pieces of one picture, each with a mask of the pixels that count."""
    lighting: Lighting = {}
    masks = [mask for _, mask in sample]
    for block in recipe.blocks:
        channel, light = block.preprocess.channel, block.preprocess.light
        if light and (channel, light) not in lighting:
            unlit = recipe.only([replace(block, preprocess=Preprocess(channel))])
            planes = [_planes(stack[0]) for pixels, _ in sample for _, stack in _toned(unlit, pixels, {})]
            lighting[channel, light] = [
                FIXED_LIGHTS[light].measure(list(zip(each, masks, strict=True)))
                for each in zip(*planes, strict=True)
            ]
    return lighting


def pinned(recipe: Recipe, sample: Sequence[tuple[Array, Lighting]]) -> Recipe:
    """The recipe with its descriptors' statistics of the whole picture fixed, from some scaled pieces of pictures."""
    height, width = np.min([pixels.shape[:2] for pixels, _ in sample], axis=0)
    toned = [dict(_toned(recipe, pixels[:height, :width].copy(), lighting)) for pixels, lighting in sample]
    blocks = []
    for index, block in enumerate(recipe.blocks):
        stacks = [each[index] for each in toned]
        mixed = len({stack.dtype for stack in stacks}) > 1
        joined = np.concatenate([as_floats(stack) if mixed else stack for stack in stacks])
        blocks.append(replace(block, descriptor=_mapped(block).pinned(joined)))
    return recipe.only(blocks)


def cell_features(
    recipe: Recipe, lattice: Lattice, tile: Tile, pixels: Array, read: Tile, lighting: Lighting
) -> Floats:
    """Shape (rows, columns, values), from the scaled ``pixels`` that cover ``read``: maps first, then cells."""
    features = np.empty((*tile.shape, recipe.length), np.float32)
    for index, stack in _toned(recipe, pixels, lighting):
        block, descriptor = recipe.blocks[index], _mapped(recipe.blocks[index])
        rows, columns = lattice.spans(tile, descriptor.reach)
        values = descriptor.describe(stack, Cells(rows - read.top, columns - read.left))[0]
        features[..., recipe.spans[index]] = block.postprocess.fixed(values, descriptor)
    return features


def _toned(recipe: Recipe, pixels: Array, lighting: Lighting) -> Iterator[tuple[int, Array]]:
    """As `Recipe.toned` for every view of one piece, but with the light measured beforehand."""
    for indices, frames in zip(recipe.views.values(), recipe.framed(kernel_ready(pixels[None])), strict=True):
        shared: dict[object, Array] = {}
        for index in indices:
            preprocess = recipe.blocks[index].preprocess
            if preprocess.light:
                # Toning finds the lit stack under this key, and so does not measure the piece itself.
                key = preprocess.channel, preprocess.light
                if key not in shared:
                    chosen = Preprocess(preprocess.channel).apply(frames, shared)
                    steps = zip(lighting[key], _planes(chosen[0]), strict=True)
                    shared[key] = np.stack([step(plane[None]) for step, plane in steps], -1).reshape(
                        chosen.shape
                    )
            yield index, preprocess.apply(frames, shared)


def _planes(picture: Array) -> list[Array]:
    return [np.ascontiguousarray(plane) for plane in np.moveaxis(np.atleast_3d(picture), 2, 0)]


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
