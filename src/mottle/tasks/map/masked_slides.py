"""The pictures of a run: opened at one scale, with their tissue found and their light measured."""

import io
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np

from mottle._core.arrays import Mask
from mottle._core.geometry import Box, Shape
from mottle._core.progress import Progress
from mottle.errors import PictureError
from mottle.features.recipe import Recipe
from mottle.features.tiles import CellGrid, Lighting, measure_light
from mottle.images.bands import BandChoice
from mottle.images.slides import Slide, find_tissue, open_slide
from mottle.images.sources import Skipped, Source
from mottle.learning import SEED
from mottle.parallel import Pool
from mottle.tasks.map.checkpoint import TISSUE_PREFIX, Checkpoint, key_of
from mottle.tasks.map.tile_jobs import TileJob, damaged_cells, read_scaled, returning_errors

Background: TypeAlias = Literal["auto", "glass", "none"]

_WIDEST_SPREAD = 4.5
"""The ratio of scales that one run takes: scanners' 40× to 10×, with room for their makers' differences."""
_USUAL_SCALE = 0.5
_LEAST_REDUCED_SIDE = 16
_TISSUE_WORKERS = 2
"""Finding tissue takes about 200 MB a slide."""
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
    """At low resolution, and compressed because there may be hundreds; None if nothing is background."""

    @property
    def mask(self) -> Mask:
        if self.packed_mask is None:
            return np.ones((1, 1), bool)
        return np.asarray(np.load(io.BytesIO(self.packed_mask))["mask"])

    def jobs(self, grid: CellGrid, tile_shape: Shape, halo: int = 0) -> Iterator[TileJob]:
        """A job for each tile that holds any tissue."""
        mask = self.mask
        for tile in Box.from_shape(grid.shape).tiles(tile_shape):
            with_halo = tile.padded(halo).clipped(grid.shape)
            tissue = _mask_at_cells(mask, grid, with_halo)
            if tissue[tile.slices(with_halo)].any():
                yield TileJob(self.reader, grid, tile, with_halo, tissue)

    def sample_jobs(
        self, grid: CellGrid, side: int, count: int, random: np.random.Generator
    ) -> list[TileJob]:
        """Jobs for at most ``count`` distinct square tiles, drawn in proportion to the tissue that they hold."""
        mask = self.mask
        places = np.argwhere(mask)
        if not len(places):
            return []
        points = places[random.integers(len(places), size=4 * count)] + random.random((4 * count, 2))
        corners = (points / mask.shape * grid.shape).astype(int) // side * side
        distinct = list(dict.fromkeys(map(tuple, corners.tolist())))[:count]
        tiles = [Box(left, top, side, side).clipped(grid.shape) for top, left in sorted(distinct)]
        return [TileJob(self.reader, grid, tile, tile, _mask_at_cells(mask, grid, tile)) for tile in tiles]


def _mask_at_cells(mask: Mask, grid: CellGrid, tile: Box) -> Mask:
    """The mask at the middle of each cell's square."""
    cells = np.arange(tile.top, tile.bottom), np.arange(tile.left, tile.right)
    rows, columns = (
        np.minimum((along + 0.5) * grid.stride * side / length, side - 1).astype(int)
        for along, side, length in zip(cells, mask.shape, grid.picture_shape, strict=True)
    )
    return np.asarray(mask[np.ix_(rows, columns)])


def open_slides(
    sources: list[Source],
    microns_per_pixel: float | None,
    background: Background,
    checkpoint: Checkpoint,
    pool: Pool,
    bands: BandChoice,
    *,
    scale_asked: bool,
) -> tuple[list[MaskedSlide], list[Skipped]]:
    """The pictures that open, with their tissue found, and those that do not."""
    opened: list[tuple[str, str, Slide]] = []
    slides, skipped = [], []
    for source, stem in zip(sources, stems_of(sources), strict=True):
        try:
            opened.append((source.name, stem, _open_at(source, microns_per_pixel, bands, asked=scale_asked)))
        except PictureError as error:
            skipped.append(Skipped(source.name, str(error)))
    on_glass = [
        each for *_, each in opened if background == "glass" or (background == "auto" and each.is_slide)
    ]
    masks = _tissue_masks(on_glass, checkpoint, pool)
    for name, stem, reader in opened:
        if isinstance(mask := masks.get(reader), PictureError):
            skipped.append(Skipped(name, str(mask)))
        else:
            slides.append(MaskedSlide(name, stem, reader, mask))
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
    slides: list[Slide], checkpoint: Checkpoint, pool: Pool
) -> dict[Slide, bytes | PictureError]:
    """Each slide's packed mask, from the checkpoint if it has it."""
    keys = {slide: TISSUE_PREFIX + key_of(slide.identity) for slide in slides}
    masks: dict[Slide, bytes | PictureError] = {
        slide: mask for slide, key in keys.items() if (mask := checkpoint.get(key))
    }
    missing = [slide for slide in slides if slide not in masks]
    progress = Progress("Finding tissue", len(missing))
    pool = pool if pool.executor else Pool(min(pool.size, _TISSUE_WORKERS))
    for slide, found in zip(missing, pool.map(_packed_mask, missing), strict=True):
        masks[slide] = found
        if isinstance(found, bytes):
            checkpoint.put(keys[slide], found)
        progress.advance()
    return masks


@returning_errors
def _packed_mask(slide: Slide) -> bytes:
    np.savez_compressed(stream := io.BytesIO(), mask=find_tissue(slide))
    return stream.getvalue()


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
        pixels, damaged = read_scaled(recipe, job.slide, grid.squares(job.tile))
        usable = job.tissue & ~damaged_cells(damaged, grid, job.tile)
        mask = usable.repeat(_LIGHT_CELL, axis=0).repeat(_LIGHT_CELL, axis=1)
        if mask.any():
            sample.append((pixels, mask[: pixels.shape[0], : pixels.shape[1]]))
    if not sample:
        raise PictureError("no tissue could be read in it, so its light cannot be measured")
    return measure_light(recipe, sample)
