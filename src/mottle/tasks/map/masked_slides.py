"""The pictures of a run: opened at one scale, with their tissue found and their light measured."""

import io
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from mottle._core.arrays import Array
from mottle._core.geometry import Box, Shape
from mottle._core.progress import Progress
from mottle._core.threads import cached_property
from mottle.errors import PictureError
from mottle.features.recipe import Recipe
from mottle.features.tiles import CellGrid, Lighting, measure_light
from mottle.imageops.stain import Restaining
from mottle.images.bands import BandChoice
from mottle.images.slides import Slide, find_tissue, open_slide
from mottle.images.slides.tissue import EDGE, SOLID, find_zones
from mottle.images.sources import Skipped, Source
from mottle.learning import SEED
from mottle.learning.boundaries import enlarged
from mottle.parallel import Pool
from mottle.tasks.map.checkpoint import TISSUE_PREFIX, Checkpoint, key_of
from mottle.tasks.map.tile_jobs import TileJob, TileReader, returning_errors

Background: TypeAlias = Literal["auto", "glass", "none"]

_WIDEST_SPREAD = 4.5
"""The ratio of scales that one run takes: scanners' 40× to 10×, with room for their makers' differences."""
_USUAL_SCALE = 0.5
_LEAST_REDUCED_SIDE = 16
_TISSUE_WORKERS = 2
"""Finding tissue takes about 200 MB a slide."""
_DATA_MASK_SIDE = 256
_LIGHT_CELL, _LIGHT_PATCH_SIDE, _LIGHT_PATCHES = 16, 16, 64
"""Light is measured on up to 64 patches of 16 by 16 cells, each of 16 pixels."""


@dataclass(frozen=True, eq=False)
class MaskedSlide:
    """A slide with its mask of tissue, which decides the tiles that are worth reading."""

    name: str
    stem: str
    """How its output files begin."""

    reader: Slide
    packed_mask: bytes | None
    """At low resolution, and compressed because there may be hundreds; None if nothing is glass."""

    restaining: Restaining | None = None

    @property
    def mask(self) -> Array:
        """Bool from `find_tissue`, or zones from `find_zones`."""
        if self.packed_mask is None:
            return np.ones((1, 1), bool)
        return np.asarray(np.load(io.BytesIO(self.packed_mask))["mask"])

    @cached_property
    def glass(self) -> Array | None:
        """The colour of bare glass in the slide's own values, if its zones need it."""
        return np.load(io.BytesIO(self.packed_mask)).get("glass") if self.packed_mask else None

    @property
    def is_gray(self) -> bool:
        with suppress(PictureError):  # It is named when it is mapped.
            return self.reader.read(0, 0, 1, 1)[0].ndim == 2
        return True

    def jobs(self, grid: CellGrid, tile_shape: Shape, halo: int = 0) -> Iterator[TileJob]:
        """A job for each tile that holds any tissue."""
        mask = self.mask
        for tile in Box.from_shape(grid.shape).tiles(tile_shape):
            job = self._job(mask, grid, tile, tile.padded(halo).clipped(grid.shape))
            if job.zones[tile.slices(job.with_halo)].any():
                yield job

    def sample_jobs(
        self, grid: CellGrid, side: int, count: int, random: np.random.Generator
    ) -> list[TileJob]:
        """Jobs for at most ``count`` distinct square tiles, drawn in proportion to the tissue that they hold."""
        mask = self.mask
        places = np.flatnonzero((mask == mask.max()) & (mask > 0))
        if not len(places):
            return []
        chosen = places[random.integers(len(places), size=4 * count)]
        points = np.column_stack(np.divmod(chosen, mask.shape[1])) + random.random((4 * count, 2))
        corners = (points / mask.shape * grid.shape).astype(int) // side * side
        distinct = list(dict.fromkeys(map(tuple, corners.tolist())))[:count]
        tiles = [Box(left, top, side, side).clipped(grid.shape) for top, left in sorted(distinct)]
        return [self._job(mask, grid, tile, tile) for tile in tiles]

    def job(self, grid: CellGrid, tile: Box) -> TileJob:
        """A job for one tile, with or without tissue."""
        return self._job(self.mask, grid, tile, tile)

    def _job(self, mask: Array, grid: CellGrid, tile: Box, with_halo: Box) -> TileJob:
        zones = _zones_of_cells(mask, grid, with_halo)
        return TileJob(self.reader, grid, tile, with_halo, zones, self.glass, self.restaining)


def _zones_of_cells(mask: Array, grid: CellGrid, tile: Box) -> Array:
    """A bool mask is taken at the middle of each cell. Among zones, a cell that spans several is on the `EDGE`."""
    cells = np.arange(tile.top, tile.bottom + 1), np.arange(tile.left, tile.right + 1)
    rows, columns = (
        np.minimum((along + 0.5 * (mask.dtype == bool)) * grid.stride * side / length, side - 1).astype(int)
        for along, side, length in zip(cells, mask.shape, grid.picture_shape, strict=True)
    )
    if mask.dtype == bool:
        return np.asarray(mask[rows[:-1]][:, columns[:-1]] * np.uint8(SOLID))
    crop = mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    if crop.min() == crop.max():
        return np.full(tile.shape, crop[0, 0])
    low, high = (
        _reduced(extreme, _reduced(extreme, crop, rows - rows[0]).T, columns - columns[0]).T
        for extreme in (np.minimum, np.maximum)
    )
    return np.ascontiguousarray(np.where(low == high, low, np.uint8(EDGE)))


def _reduced(extreme: np.ufunc, rows: Array, edges: Array) -> Array:
    """``extreme.reduceat`` between the edges. That goes value by value, and holds the GIL."""
    starts, lasts = edges[:-1], np.maximum(edges[:-1], edges[1:] - 1)
    found = rows[starts]
    for step in range(1, (lasts - starts).max() + 1):
        extreme(found, rows[np.minimum(starts + step, lasts)], out=found)
    return found


def open_slides(
    sources: list[Source], microns_per_pixel: float | None, bands: BandChoice, *, scale_asked: bool
) -> tuple[list[MaskedSlide], list[Skipped]]:
    """The pictures that open, as yet without masks, and those that do not."""
    slides, skipped = [], []
    for source, stem in zip(sources, stems_of(sources), strict=True):
        try:
            reader = _open_at(source, microns_per_pixel, bands, asked=scale_asked)
            slides.append(MaskedSlide(source.name, stem, reader, None))
        except PictureError as error:
            skipped.append(Skipped(source.name, str(error)))
    return slides, skipped


def with_tissue_masks(
    opened: list[MaskedSlide], background: Background, checkpoint: Checkpoint, pool: Pool, *, zones: bool
) -> tuple[list[MaskedSlide], list[Skipped]]:
    """The slides with their tissue found, in ``zones`` or not, and those that could not be read for it."""
    readers = (slide.reader for slide in opened)
    on_glass = [each for each in readers if background == "glass" or (background == "auto" and each.is_slide)]
    masks, slides, skipped = _tissue_masks(on_glass, zones, checkpoint, pool), [], []
    for slide in opened:
        if isinstance(mask := masks.get(slide.reader), PictureError):
            skipped.append(Skipped(slide.name, str(mask)))
        else:
            slides.append(replace(slide, packed_mask=mask))
    return slides, skipped


def _open_at(source: Source, microns_per_pixel: float | None, bands: BandChoice, *, asked: bool) -> Slide:
    """A picture at the run's scale. One that is far coarser is enlarged only if that scale was ``asked`` for."""
    stated = open_slide(source, None, bands).full_microns_per_pixel
    if stated and microns_per_pixel and not asked and stated > microns_per_pixel * _WIDEST_SPREAD:
        raise PictureError(
            f"it states {stated:g} µm a pixel, far coarser than the others' {microns_per_pixel:g}: "
            "map it on its own, or choose a scale with --mpp"
        )
    slide = open_slide(source, microns_per_pixel, bands)
    if min(slide.shape) < _LEAST_REDUCED_SIDE <= min(slide.full_shape):
        raise PictureError(
            f"it states {stated:g} µm a pixel, so at {microns_per_pixel:g} it is only "
            f"{slide.shape[1]}×{slide.shape[0]} pixels: map it on its own, or choose a scale with --mpp"
        )
    return slide


def _tissue_masks(
    slides: list[Slide], zones: bool, checkpoint: Checkpoint, pool: Pool
) -> dict[Slide, bytes | PictureError]:
    """Each slide's packed mask, from the checkpoint if it has it."""
    keys = {slide: TISSUE_PREFIX + key_of(slide.identity, zones) for slide in slides}
    masks: dict[Slide, bytes | PictureError] = {
        slide: mask for slide, key in keys.items() if (mask := checkpoint.get(key))
    }
    missing = [slide for slide in slides if slide not in masks]
    progress = Progress("Finding tissue", len(missing))
    for slide, found in zip(
        missing, _few_workers(pool).map(partial(_tissue_mask, zones), missing), strict=True
    ):
        masks[slide] = found
        if isinstance(found, bytes):
            checkpoint.put(keys[slide], found)
        progress.advance()
    return masks


@returning_errors
def _tissue_mask(zones: bool, slide: Slide) -> bytes:
    if not zones:
        return _packed(mask=find_tissue(slide))
    mask, glass = find_zones(slide)
    return _packed(mask=mask, glass=glass) if slide.dtype == np.uint8 else _packed(mask=mask)


def with_data_masks(slides: list[MaskedSlide], pool: Pool) -> list[MaskedSlide]:
    """For sampling: where a picture has no data is its `EDGE`, so that patches are drawn from the rest."""
    patchy = [slide for slide in slides if slide.reader.has_no_data and not slide.packed_mask]
    masks = dict(
        zip(patchy, _few_workers(pool).map(_data_mask, [each.reader for each in patchy]), strict=True)
    )
    return [
        replace(each, packed_mask=mask) if isinstance(mask := masks.get(each), bytes) else each
        for each in slides
    ]


@returning_errors
def _data_mask(slide: Slide) -> bytes:
    small = slide.reduced(max(max(slide.full_shape) / _DATA_MASK_SIDE, 1), tolerance=0.5)
    missing = small.read_masked(0, 0, *small.shape)[2]
    return _packed(mask=np.where(missing, EDGE, SOLID).astype(np.uint8))  # type: ignore[arg-type]


def _packed(**arrays: Any) -> bytes:
    np.savez_compressed(stream := io.BytesIO(), **arrays)
    return stream.getvalue()


def _few_workers(pool: Pool) -> Pool:
    return pool if pool.executor else Pool(min(pool.size, _TISSUE_WORKERS))


def stated_scales(sources: list[Source]) -> list[float]:
    """The microns per pixel of the pictures that state them."""
    scales = []
    for source in sources:
        with suppress(PictureError):  # It is named when it is opened for mapping.
            scales.append(open_slide(source).full_microns_per_pixel)
    return list(filter(None, scales))


def common_scale(scales: list[float]) -> float | None:
    """The coarsest of the largest family of like scales, so that one odd file cannot blur all the others.

    >>> common_scale([0.25, 0.5, 0.25]), common_scale([0.5, 353.0]), common_scale([0.5, 1e-5]), common_scale([])
    (0.5, 0.5, 0.5, None)
    """

    def merit(coarsest: float) -> tuple[int, float]:
        family = sum(coarsest / _WIDEST_SPREAD <= scale <= coarsest for scale in scales)
        return family, -abs(math.log(coarsest / _USUAL_SCALE))

    return max(sorted(set(scales)), key=merit, default=None)


def stems_of(sources: list[Source]) -> list[str]:
    """A distinct stem for each. Files of one name are told apart by their folder and ending.

    >>> stems_of([Source(name, Path(name)) for name in ("a/x.svs", "b/x.svs", "b/y.svs")])
    ['a-x-svs', 'b-x-svs', 'y']
    """
    paths = [
        source.content if isinstance(source.content, Path) else Path(source.name.lstrip("#"))
        for source in sources
    ]
    shared = Counter(path.stem.casefold() for path in paths)
    stems: dict[str, str] = {}
    for path in paths:
        stem = path.stem
        if shared[stem.casefold()] > 1:
            stem = "-".join(filter(None, [path.absolute().parent.name, stem, path.suffix[1:]]))
        while stem.casefold() in stems:
            stem += f"-{len(stems) + 1}"
        stems[stem.casefold()] = stem
    return list(stems.values())


def measure_lighting(
    slides: list[MaskedSlide], recipe: Recipe, pool: Pool
) -> dict[Slide, Lighting | PictureError]:
    """A first pass over each picture, for the statistics that ``light=`` takes of a whole one."""
    if not any(block.preprocess.light for block in recipe.blocks):
        return {slide.reader: {} for slide in slides}
    progress, lightings = Progress("Measuring light", len(slides)), {}
    for slide, lighting in zip(slides, pool.map(partial(_lighting, recipe), slides), strict=True):
        lightings[slide.reader] = lighting
        progress.advance()
    return lightings


@returning_errors
def _lighting(recipe: Recipe, slide: MaskedSlide) -> Lighting:
    """From all of a small picture, or seeded patches of a large one, without glass and damage."""
    grid = CellGrid(slide.reader.shape, (_LIGHT_CELL, _LIGHT_CELL), _LIGHT_CELL)
    if np.prod(grid.shape) <= _LIGHT_PATCHES * _LIGHT_PATCH_SIDE**2:
        jobs = list(slide.jobs(grid, grid.shape))
    else:
        jobs = slide.sample_jobs(grid, _LIGHT_PATCH_SIDE, _LIGHT_PATCHES, np.random.default_rng(SEED))
    sample = []
    for job in jobs:
        reader = TileReader(recipe.depth, job)
        parts = list(reader.parts())
        usable = reader.tissue() & reader.sound
        for box, pixels, region in parts:
            own = pixels[grid.squares(box).slices(region)]
            mask = enlarged(usable[box.slices(job.tile)], _LIGHT_CELL)[: own.shape[0], : own.shape[1]]
            if mask.any():
                sample.append((own, mask))
    if not sample:
        raise PictureError("no tissue could be read in it, so its light cannot be measured")
    return measure_light(recipe, sample)
