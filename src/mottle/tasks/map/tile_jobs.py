"""A worker's unit of work: reading one tile of a slide, and describing its cells or drawing its preview."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import wraps
from typing import NamedTuple, ParamSpec, TypeVar

import numpy as np

from mottle._core.arrays import Array, Floats, Mask
from mottle._core.geometry import Box
from mottle.errors import PictureError
from mottle.features.recipe import Recipe
from mottle.features.tiles import CellGrid, Lighting, cell_features, window_features
from mottle.images.slides import Slide
from mottle.tasks.map.overviews import Overview, TilePreview

_PART_SIDE = 1104
"""Pixels along the side of what is described at once, which bounds a worker's memory."""

_Arguments = ParamSpec("_Arguments")
_Value = TypeVar("_Value")


@dataclass(frozen=True, eq=False)
class TileJob:
    """A tile of a slide's cells, with all that a worker needs to describe them."""

    slide: Slide
    grid: CellGrid
    tile: Box
    with_halo: Box
    """The tile and every cell that can affect its labels."""

    tissue: Mask
    """For the cells of `with_halo`."""

    lighting: Lighting = field(default_factory=dict)
    overview: Overview | None = None
    """What the tile's preview is part of, if one is wanted."""


class DescribedTile(NamedTuple):
    """The features of a job's cells, halo included, and which of them lie on undamaged tissue."""

    features: Floats
    usable: Mask
    preview: TilePreview
    damaged: list[Box]
    """The pixels that could not be read."""


def returning_errors(work: Callable[_Arguments, _Value]) -> Callable[_Arguments, _Value | PictureError]:
    """Make a worker's function return its `PictureError`, so that one bad picture does not stop the pool."""

    @wraps(work)
    def attempt(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Value | PictureError:
        try:
            return work(*arguments, **options)
        except PictureError as error:
            return PictureError(str(error))  # A new one has no traceback to keep pixels alive.

    return attempt


def describe_tile(recipe: Recipe, job: TileJob, *, windows: bool = False) -> DescribedTile:
    """Describe a job's cells a part at a time: pooled from per-pixel maps, or as ``windows`` cut out one by one."""
    grid = job.grid
    features, usable = np.zeros((*job.with_halo.shape, recipe.length), np.float32), job.tissue.copy()
    preview, damaged = _blank_preview(recipe, job), []
    for part in _parts_with_tissue(job):
        cells, region = part.slices(job.with_halo), grid.region(part, () if windows else recipe.blocks)
        pixels, faults = read_scaled(recipe, job.slide, region)
        usable[cells] &= ~damaged_cells(faults, grid, part)
        damaged += faults
        if windows:
            features[cells] = window_features(recipe, grid, part, pixels, region, usable[cells])
        else:
            features[cells] = cell_features(recipe, grid, part, pixels, region, job.lighting)
        preview.paste(grid.squares(part), pixels, region)
    return DescribedTile(features, usable, preview, damaged)


@returning_errors
def preview_tile(recipe: Recipe, job: TileJob) -> bytes:
    """Only the preview, for a tile whose labels are known."""
    preview = _blank_preview(recipe, job)
    for part in _parts_with_tissue(job):
        if not (own := part.clipped(job.tile)).empty:
            region = job.grid.squares(own)
            preview.paste(region, read_scaled(recipe, job.slide, region)[0], region)
    return preview.encode()


def read_scaled(recipe: Recipe, slide: Slide, region: Box) -> tuple[Array, list[Box]]:
    """A region's pixels in the recipe's range, and the parts of them that could not be read."""
    pixels, damaged = slide.read(region.top, region.left, *region.shape)
    return recipe.depth.scaled_tile(pixels, slide.value_range), [Box.from_edges(*edges) for edges in damaged]


def damaged_cells(damaged: list[Box], grid: CellGrid, tile: Box) -> Mask:
    """The cells of a tile that overlap pixels which could not be read."""
    touched = np.zeros(tile.shape, bool)
    for box in damaged:
        rows, columns = grid.spans(tile)
        across = (columns[:, 0] < box.right) & (columns[:, 1] > box.left)
        touched |= np.outer((rows[:, 0] < box.bottom) & (rows[:, 1] > box.top), across)
    return touched


def _blank_preview(recipe: Recipe, job: TileJob) -> TilePreview:
    return TilePreview(job.overview, job.grid.squares(job.tile), recipe.depth.display)


def _parts_with_tissue(job: TileJob) -> Iterator[Box]:
    # Deep pixels become floats, of four times the bytes.
    most = _PART_SIDE if job.slide.dtype == np.uint8 else _PART_SIDE // 2
    most = int(most * min(1, 8 / len(job.slide.bands or " ")) ** 0.5)
    # Cells that overlap widely share most of their pixels, so a part grows with them.
    side = max(1, max(most, min(*job.grid.cell, 3 * most // 2)) // job.grid.stride)
    parts = job.with_halo.tiles((side, side), even=True)
    return (part for part in parts if job.tissue[part.slices(job.with_halo)].any())
