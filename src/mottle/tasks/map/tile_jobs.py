"""A worker's unit of work: reading one tile of a slide a part at a time, and noting what there is to label."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import wraps
from math import isqrt
from typing import NamedTuple, ParamSpec, TypeVar

import numpy as np

from mottle._core.arrays import Array, Mask
from mottle._core.geometry import Box
from mottle.descriptors.texture_energy import BLOCK
from mottle.errors import PictureError
from mottle.features.depth import Depth
from mottle.features.spec import Block
from mottle.features.squares import square_means
from mottle.features.tiles import CellGrid, Lighting
from mottle.imageops.color import as_bytes
from mottle.imageops.morphology import majority
from mottle.imageops.stain import Restaining
from mottle.images.slides import Slide
from mottle.images.slides.tissue import EDGE, is_stained
from mottle.learning.boundaries import enlarged
from mottle.tasks.map.overviews import Overview, TilePreview

RIM = 2
"""Squares this near the background see it in their features."""

_PART_SIDE = 1104
"""Pixels along the side of what is described at once, which bounds a worker's memory."""
_PART_VALUES = 2**22
"""Nor may a part's blocks have more values than this."""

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

    def __init__(self, depth: Depth, job: TileJob, side: int | None = None) -> None:
        self._depth, self._job, self._side = depth, job, side or job.grid.stride
        self.factor = job.grid.stride // self._side
        self.preview = TilePreview(job.overview, job.grid.squares(job.tile), depth.display)
        self.damaged: list[Box] = []
        """The pixels that could not be read."""

        self.sound = np.ones(job.with_halo.shape, bool)
        """The cells that overlap none of those."""

        self.has_data = np.ones(job.with_halo.scaled(self.factor).shape, bool)
        """For each square."""

        self._stained = np.ones_like(self.has_data)

    @staticmethod
    def glass_reach(side: int) -> int:
        """How many squares of this side, each way, have a say in whether one is glass."""
        return 1 if side > 1 else 3

    def parts(self, blocks: Sequence[Block] = (), values: int = 0) -> Iterator[Part]:
        """With the margin that ``blocks`` need, and small enough for so many ``values`` in each block."""
        slide = self._job.slide
        # Deep pixels become floats, of four times the bytes.
        most = _PART_SIDE if slide.dtype == np.uint8 else _PART_SIDE // 2
        most = int(most * min(1, 8 / len(slide.bands or " ")) ** 0.5)
        most = min(most, isqrt(_PART_VALUES // max(values, 1)) * BLOCK)
        # Cells that overlap widely share most of their pixels, so a part grows with them.
        most = max(most, min(*self._job.grid.cell, 3 * most // 2))
        return self.read(most, lambda grid, box: grid.region(box, blocks))

    def read(self, most: int, region_of: Callable[[CellGrid, Box], Box]) -> Iterator[Part]:
        """Parts of at ``most`` so many pixels a side, each within the pixels that ``region_of`` it asks for."""
        job, side = self._job, max(1, most // self._job.grid.stride)
        for box in job.with_halo.tiles((side, side), even=True):
            if job.zones[box.slices(job.with_halo)].any():
                yield self.read_part(box, region_of(job.grid, box))

    def read_part(self, box: Box, region: Box) -> Part:
        job, own, squares = self._job, self._job.grid.squares(box), self.squares_of(box)
        raw, faults, missing = job.slide.read_masked(region.top, region.left, *region.shape)
        self.damaged += (damaged := [Box.from_edges(*edges) for edges in faults])
        self.sound[box.slices(job.with_halo)] = ~_damaged_cells(damaged, job.grid, box)
        if missing is not None and missing.any():
            gaps = missing[own.slices(region)].view(np.uint8) * np.uint8(255)
            self.has_data[squares] = square_means(gaps, self._side) < 128
        if job.glass is not None and (job.zones[box.slices(job.with_halo)] == EDGE).any():
            self._stained[squares] = is_stained(square_means(raw[own.slices(region)], self._side), job.glass)
        pixels = self._depth.scaled_tile(raw, job.slide.value_range)
        self.preview.paste(own, pixels, region)
        return Part(box, job.restained(pixels), region)

    def squares_of(self, box: Box) -> tuple[slice, slice]:
        """Where those of some cells' squares that lie in the picture are, among all the squares."""
        top, left = box.top - self._job.with_halo.top, box.left - self._job.with_halo.left
        height, width = (-(-length // self._side) for length in self._job.grid.squares(box).shape)
        return Box(left * self.factor, top * self.factor, width, height).slices()

    def tissue(self) -> Mask:
        """The squares that are neither glass nor without data. Those past the picture's end repeat the last."""
        zones = self._job.zones
        tissue = self.has_data if zones.all() else self.has_data & enlarged(zones > 0, self.factor)
        if self._job.glass is not None and (zones == EDGE).any():
            # A majority keeps pinholes out of the tissue, and dust off the glass.
            settled = enlarged(zones != EDGE, self.factor)
            tissue = tissue & (
                settled | majority(tissue & (settled | self._stained), self.glass_reach(self._side))
            )
        rows, columns = (each.stop for each in self.squares_of(self._job.with_halo))
        tissue[rows:], tissue[:, columns:] = tissue[rows - 1], tissue[:, columns - 1, None]
        return tissue


def count_by_cell(squares: Mask, factor: int) -> Array:
    """How many of each cell's squares are true."""
    rows = squares.view(np.uint8).reshape(-1, factor, squares.shape[1]).sum(axis=1, dtype=np.uint16)
    return np.asarray(sum(rows[:, column::factor] for column in range(factor)))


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
def preview_tile(depth: Depth, job: TileJob) -> bytes:
    """Only the preview, for a tile whose labels are known."""
    zones = job.zones[job.tile.slices(job.with_halo)]
    reader = TileReader(depth, TileJob(job.slide, job.grid, job.tile, job.tile, zones, overview=job.overview))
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
