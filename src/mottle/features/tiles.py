"""Features for a grid of cells over a large picture, a tile at a time.

A tile is read with a margin as wide as the recipe's blocks reach, so its cells get exactly the whole picture's values.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from math import isqrt, lcm

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask, Range
from mottle._core.geometry import Box, Shape
from mottle._core.limits import CELL_VALUES
from mottle.descriptors.base import MapDescriptor
from mottle.descriptors.pooling import Cells
from mottle.errors import OptionError, PictureError
from mottle.features.depth import Depth, Survey
from mottle.features.recipe import Lighting as Lighting
from mottle.features.recipe import Recipe
from mottle.features.spec import Block, parse_spec
from mottle.features.steps import Pooling, Preprocess, Resize
from mottle.imageops.checks import kernel_ready, with_color
from mottle.imageops.color import as_floats, planes_of
from mottle.imageops.illumination import LIGHT_FITTERS
from mottle.images.bands import BandChoice
from mottle.images.slides.slide import Slide

_REDUCED_VALUES = 320
_MEASURED_VALUES = 2**22
_WINDOW_BYTES = 2**21
"""Windows are described in stacks of about this size."""


@dataclass(frozen=True)
class CellGrid:
    """A picture cut into squares of ``stride`` pixels, with a cell centred on each.

    A cell is what is described, and its square is what gets the label. Cells overlap if they are larger than the
    stride, and those at the border move inward to fit. A tile is a `Box` of cells.
    """

    picture_shape: Shape
    cell: Shape
    stride: int

    @property
    def shape(self) -> Shape:
        """The rows and columns of cells."""
        return -(-self.picture_shape[0] // self.stride), -(-self.picture_shape[1] // self.stride)

    def squares(self, tile: Box) -> Box:
        """The pixels that a tile's cells stand for."""
        return tile.scaled(self.stride).clipped(self.picture_shape)

    def spans(self, tile: Box, reach: int = 0) -> tuple[Integers, Integers]:
        """The start and stop, in pixels, of each row and each column of a tile's cells.

        A descriptor has no values within its ``reach`` of the border, so at least half of each cell lies beyond that.

        >>> CellGrid((20, 8), (8, 8), 8).spans(Box(0, 0, 1, 3))[0].tolist()
        [[0, 8], [8, 16], [12, 20]]
        """
        height, width = self.picture_shape
        if min(height, width) <= 2 * reach:
            raise PictureError(
                f"too small: it is {width}×{height} pixels, and these features need {2 * reach + 1} each way"
            )
        return (
            _spans(tile.top, tile.bottom, height, self.cell[0], self.stride, reach),
            _spans(tile.left, tile.right, width, self.cell[1], self.stride, reach),
        )

    def region(self, tile: Box, blocks: Sequence[Block] = ()) -> Box:
        """The pixels to read for a tile: its squares, its cells, and as far beyond as the blocks reach."""
        top, left, bottom, right = self.squares(tile).edges
        for reach in sorted({_map_descriptor(block).reach for block in blocks} | {0}, reverse=True):
            rows, columns = self.spans(tile, reach)
            top, bottom = min(top, rows.item(0)), max(bottom, rows.item(-1))
            left, right = min(left, columns.item(0)), max(right, columns.item(-1))
        period = lcm(*(_map_descriptor(block).period for block in blocks))
        needed = Box.from_edges(top, left, bottom, right)
        return needed.aligned(period).padded(margin_of(blocks)).aligned(period).clipped(self.picture_shape)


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
    """How many pixels beyond a cell can affect its features."""
    return max(
        (_map_descriptor(block).margin + _preprocess_reach(block.preprocess) for block in blocks), default=0
    )


def reach_of(blocks: Sequence[Block]) -> int:
    """How near the picture's border some block has no values."""
    return max(_map_descriptor(block).reach for block in blocks)


def _preprocess_reach(preprocess: Preprocess) -> int:
    return preprocess.reach + (LIGHT_FITTERS[preprocess.light].reach if preprocess.light else 0)


def cell_recipe(
    features: str | Sequence[Block], value_range: Range | None = None, bands: BandChoice | None = None
) -> Recipe:
    """A spec's blocks without their own sizes and cells, since the grid and the scale decide those.

    Where many bands would make a cell's features too long, each block keeps its principal components.
    """
    given = parse_spec(features) if isinstance(features, str) else features
    blocks = [replace(block, resize=Resize(), pooling=Pooling()) for block in given]
    require_pooled(blocks)
    recipe = Recipe.of(blocks, value_range, bands)
    if not recipe.bands or recipe.length <= CELL_VALUES:
        return recipe
    most = max(1, _REDUCED_VALUES // len(blocks))
    reduced = [
        block.with_postprocess(pca=most) if length > most and not block.postprocess.pca else block
        for block, length in zip(blocks, recipe.lengths, strict=True)
    ]
    return recipe.only(reduced)


def require_pooled(blocks: Sequence[Block]) -> None:
    """Refuse blocks that cannot be computed a tile at a time."""
    for block in blocks:
        _map_descriptor(block)
        if block.resize != Resize() or block.pooling != Pooling():
            raise OptionError("the blocks of a map have no size or cells of their own")
        if block.preprocess.light not in (None, *LIGHT_FITTERS):
            raise OptionError(
                f"light={block.preprocess.light} cannot work a tile at a time: "
                f"choose {' or '.join(LIGHT_FITTERS)}, or use it in a --model"
            )


def learn_slide_ranges(depth: Depth, crops: Iterable[tuple[Slide, Array, Mask | None]]) -> Depth:
    """Learn the bands and ranges of some slides, from unscaled crops, each with the pixels that must not count.

    The slides are the whole set, so even one may set the range. A slide's crops must have one width.
    """
    by_slide: dict[Slide, list[tuple[Array, Mask]]] = {}
    for slide, crop, missing in crops:
        if missing is None or not missing.all():
            by_slide.setdefault(slide, []).append(
                (crop, np.zeros(crop.shape[:2], bool) if missing is None else missing)
            )
    surveys = []
    for slide, own in by_slide.items():
        pixels, missing = map(np.concatenate, zip(*own, strict=True))
        surveys.append(
            Survey.of(pixels, slide.value_range, slide.selection, missing if missing.any() else None)
        )
    return depth.surveyed(surveys, slides=True)


def measure_light(recipe: Recipe, sample: Sequence[tuple[Array, Mask]]) -> Lighting:
    """Measure the light steps on scaled patches of one picture, each with a mask of the pixels that count."""
    lighting: Lighting = {}
    masks = [mask for _, mask in sample]
    for block in recipe.blocks:
        channel, light = block.preprocess.channel, block.preprocess.light
        if light and (channel, light) not in lighting:
            unlit = recipe.only([replace(block, preprocess=Preprocess(channel))])
            planes = [
                list(stack) if stack.ndim == 3 else planes_of(stack[0])
                for pixels, _ in sample
                for _, stack in preprocessed(unlit, pixels, {})
            ]
            lighting[channel, light] = [
                LIGHT_FITTERS[light].fit(list(zip(each, masks, strict=True)))
                for each in zip(*planes, strict=True)
            ]
    return lighting


def fix_statistics(recipe: Recipe, sample: Sequence[tuple[Array, Lighting]]) -> Recipe:
    """Fix what descriptors would measure on each whole picture, such as CLBP's means, from scaled patches."""
    height, width = np.min([pixels.shape[:2] for pixels, _ in sample], axis=0)
    if recipe.bands:  # Each block holds every band of every patch.
        side = max(
            2 * margin_of(recipe.blocks) + 16, isqrt(_MEASURED_VALUES // (len(sample) * len(recipe.bands)))
        )
        height, width = min(height, side), min(width, side)
    prepared = [
        dict(preprocessed(recipe, pixels[:height, :width].copy(), lighting)) for pixels, lighting in sample
    ]
    blocks = []
    for index, block in enumerate(recipe.blocks):
        stacks = [each[index] for each in prepared]
        mixed = len({stack.dtype for stack in stacks}) > 1
        joined = np.concatenate([as_floats(stack) if mixed else stack for stack in stacks])
        joined = with_color(joined, True) if block.descriptor.color else joined  # Bands come as grey planes.
        blocks.append(replace(block, descriptor=_map_descriptor(block).fix_statistics(joined)))
    return recipe.only(blocks)


def cell_features(
    recipe: Recipe, grid: CellGrid, tile: Box, pixels: Array, region: Box, lighting: Lighting
) -> Floats:
    """Pool per-pixel maps into shape (rows, columns, values). ``pixels`` are scaled, and cover ``region``."""
    features = np.empty((*tile.shape, recipe.length), np.float32)
    for index, stack in preprocessed(recipe, pixels, lighting):
        block, descriptor = recipe.applied[index], _map_descriptor(recipe.applied[index])
        rows, columns = grid.spans(tile, descriptor.reach)
        values = descriptor.describe(stack, Cells(rows - region.top, columns - region.left))
        values = np.moveaxis(values, 0, 2).reshape(*tile.shape, -1)
        features[..., recipe.spans[index]] = block.postprocess.apply_stateless(values, descriptor)
    return features


def window_features(
    recipe: Recipe, grid: CellGrid, tile: Box, pixels: Array, region: Box, wanted: Mask
) -> Floats:
    """Like `cell_features`, but each ``wanted`` cell is cut out and described as a picture of its own."""
    rows, columns = grid.spans(tile)
    rows, columns = rows - region.top, columns - region.left
    features = np.zeros((*tile.shape, recipe.length), np.float32)
    places = np.argwhere(wanted)
    step = max(1, _WINDOW_BYTES // (max(3, recipe.depth.bands.count) * grid.cell[0] * grid.cell[1]))
    for start in range(0, len(places), step):
        some = places[start : start + step]
        stack = np.array([pixels[slice(*rows[row]), slice(*columns[column])] for row, column in some])
        features[some[:, 0], some[:, 1]] = recipe.describe(stack)
    return features


def preprocessed(recipe: Recipe, pixels: Array, lighting: Lighting) -> Iterator[tuple[int, Array]]:
    """Each block's index, and the stack that it reads, of one picture or its planes, with the light measured before."""
    for size, frames in zip(recipe.blocks_by_size, recipe.resize(kernel_ready(pixels[None])), strict=True):
        yield from recipe.preprocess(size, frames, lighting)


def _map_descriptor(block: Block) -> MapDescriptor:
    if not isinstance(block.descriptor, MapDescriptor):
        raise OptionError(
            f"{block.descriptor.name} does not pool by cell: choose another descriptor, or use it in a --model"
        )
    return block.descriptor
