"""A worker's unit of work: reading one tile of a slide a part at a time, and noting what there is to label."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import wraps
from math import isqrt
from typing import NamedTuple, ParamSpec, TypeVar

import cv2
import numpy as np

from mottle._core.arrays import Array, Mask
from mottle._core.geometry import Box
from mottle.errors import PictureError
from mottle.features.recipe import Recipe
from mottle.features.spec import Block
from mottle.features.squares import square_means
from mottle.features.tiles import CellGrid, Lighting
from mottle.imageops.color import as_bytes
from mottle.imageops.stain import Restaining
from mottle.images.slides import Slide
from mottle.images.slides.tissue import EDGE, is_stained
from mottle.learning.boundaries import enlarged
from mottle.tasks.map.overviews import Overview, TilePreview

_PART_SIDE = 1104
"""Pixels along the side of what is described at once, which bounds a worker's memory."""
_PART_VALUES = 2**22
"""Nor may a part's squares have more values than this."""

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

    zones: Array
    """For the cells of `with_halo`: 0 on glass, `EDGE` or `SOLID`."""

    glass: Array | None = None
    """The colour of bare glass, by which the squares of the cells on an `EDGE` are judged."""

    restaining: Restaining | None = None
    lighting: Lighting = field(default_factory=dict)
    overview: Overview | None = None
    """What the tile's preview is part of, if one is wanted."""

    def restained(self, scaled: Array) -> Array:
        return self.restaining.apply(as_bytes(scaled)) if self.restaining else scaled


class Part(NamedTuple):
    """Some of a job's cells, and the ``pixels`` of a ``region`` that holds them, ready to be described."""

    box: Box
    pixels: Array
    region: Box


class TileReader:
    """Reads the parts of a job that hold tissue. Its attributes are whole once all have been read.

    Each cell is cut into squares of ``side`` pixels, by default into one.
    """

    def __init__(self, recipe: Recipe, job: TileJob, side: int | None = None) -> None:
        self._recipe, self._job, self._side = recipe, job, side or job.grid.stride
        self.factor = job.grid.stride // self._side
        self.preview = TilePreview(job.overview, job.grid.squares(job.tile), recipe.depth.display)
        self.damaged: list[Box] = []
        """The pixels that could not be read."""

        self.sound = np.ones(job.with_halo.shape, bool)
        """The cells that overlap none of those."""

        self._covered = enlarged(job.zones > 0, self.factor)
        self._stained = np.ones_like(self._covered)

    def parts(self, blocks: Sequence[Block] = (), values: int = 1) -> Iterator[Part]:
        """With the margin that ``blocks`` need, and small enough for so many ``values`` in each square."""
        job, grid = self._job, self._job.grid
        for box in _parts_with_tissue(job, isqrt(_PART_VALUES // values) * self._side):
            region = grid.region(box, blocks)
            raw, faults, missing = job.slide.read_masked(region.top, region.left, *region.shape)
            damaged, own = [Box.from_edges(*edges) for edges in faults], grid.squares(box)
            self.damaged += damaged
            self.sound[box.slices(job.with_halo)] = ~_damaged_cells(damaged, grid, box)
            squares = self.squares_of(box)
            if missing is not None and missing.any():
                gaps = missing[own.slices(region)].view(np.uint8) * np.uint8(255)
                self._covered[squares] &= square_means(gaps, self._side) < 128
            if job.glass is not None and (job.zones[box.slices(job.with_halo)] == EDGE).any():
                self._stained[squares] = is_stained(
                    square_means(raw[own.slices(region)], self._side), job.glass
                )
            pixels = self._recipe.depth.scaled_tile(raw, job.slide.value_range)
            self.preview.paste(own, pixels, region)
            yield Part(box, job.restained(pixels), region)

    def squares_of(self, box: Box) -> tuple[slice, slice]:
        """Where those of some cells' squares that lie in the picture are, among all the squares."""
        top, left = box.top - self._job.with_halo.top, box.left - self._job.with_halo.left
        height, width = (-(-length // self._side) for length in self._job.grid.squares(box).shape)
        return Box(left * self.factor, top * self.factor, width, height).slices()

    def tissue(self) -> Mask:
        """The squares that are neither glass nor without data. Those past the picture's end repeat the last."""
        tissue, edges = self._covered, self._job.zones == EDGE
        if self._job.glass is not None and edges.any():
            # A median keeps pinholes out of the tissue, and dust off the glass.
            stained = self._stained | enlarged(~edges, self.factor)
            tissue = tissue & cv2.medianBlur((stained & tissue).view(np.uint8), 3).view(bool)
            tissue |= self._covered & enlarged(~edges, self.factor)
        rows, columns = (each.stop for each in self.squares_of(self._job.with_halo))
        tissue[rows:], tissue[:, columns:] = tissue[rows - 1], tissue[:, columns - 1, None]
        return tissue


def returning_errors(work: Callable[_Arguments, _Value]) -> Callable[_Arguments, _Value | PictureError]:
    """Make a worker's function return its `PictureError`, so that one bad picture does not stop the pool."""

    @wraps(work)
    def attempt(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Value | PictureError:
        try:
            return work(*arguments, **options)
        except PictureError as error:
            return PictureError(str(error))  # A new one has no traceback to keep pixels alive.

    return attempt


@returning_errors
def preview_tile(recipe: Recipe, job: TileJob) -> bytes:
    """Only the preview, for a tile whose labels are known."""
    zones = job.zones[job.tile.slices(job.with_halo)]
    reader = TileReader(
        recipe, TileJob(job.slide, job.grid, job.tile, job.tile, zones, overview=job.overview)
    )
    for _ in reader.parts():
        pass
    return reader.preview.encode()


def _damaged_cells(damaged: list[Box], grid: CellGrid, tile: Box) -> Mask:
    """The cells of a tile that overlap pixels which could not be read."""
    touched = np.zeros(tile.shape, bool)
    for box in damaged:
        rows, columns = grid.spans(tile)
        across = (columns[:, 0] < box.right) & (columns[:, 1] > box.left)
        touched |= np.outer((rows[:, 0] < box.bottom) & (rows[:, 1] > box.top), across)
    return touched


def _parts_with_tissue(job: TileJob, largest: int) -> Iterator[Box]:
    # Deep pixels become floats, of four times the bytes.
    most = _PART_SIDE if job.slide.dtype == np.uint8 else _PART_SIDE // 2
    most = min(int(most * min(1, 8 / len(job.slide.bands or " ")) ** 0.5), largest)
    # Cells that overlap widely share most of their pixels, so a part grows with them.
    side = max(1, max(most, min(*job.grid.cell, 3 * most // 2)) // job.grid.stride)
    parts = job.with_halo.tiles((side, side), even=True)
    return (part for part in parts if job.zones[part.slices(job.with_halo)].any())
