"""The one scale at which the pictures of a run are read."""

import io
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np

from mottle._core.arrays import Mask
from mottle._core.geometry import Tile
from mottle._core.progress import Progress
from mottle.errors import PictureError
from mottle.features.tiles import Lattice
from mottle.images.slides import Slide, find_tissue, open_slide
from mottle.images.sources import Skipped, Source
from mottle.parallel import Pool
from mottle.tasks.map.checkpoint import TISSUE, Checkpoint, key_of
from mottle.tasks.map.tile_jobs import TileJob

_WIDEST_SPREAD = 4.5
"""Scanners' 40× to 10×, with room for their makers' differences."""
_USUAL_SCALE = 0.5
_LEAST_REDUCED_SIDE = 16


def common_scale(scales: list[float]) -> float | None:
    """The coarsest of the largest family of like scales, so that one odd file cannot blur all the others.

    >>> common_scale([0.25, 0.5, 0.25]), common_scale([0.5, 353.0]), common_scale([0.5, 1e-5]), common_scale([])
    (0.5, 0.5, 0.5, None)
    """

    def merit(coarsest: float) -> tuple[int, float]:
        family = sum(coarsest / _WIDEST_SPREAD <= scale <= coarsest for scale in scales)
        return family, -abs(math.log(coarsest / _USUAL_SCALE))

    return max(sorted(set(scales)), key=merit, default=None)


def stated_scales(sources: list[Source]) -> list[float]:
    scales = []
    for source in sources:
        with suppress(PictureError):  # It is named when it is opened for mapping.
            scales.append(open_slide(source).full_microns_per_pixel)
    return list(filter(None, scales))


def open_at(source: Source, microns_per_pixel: float | None, *, asked: bool) -> Slide:
    """A picture at the run's scale. One that is far coarser is enlarged only if that scale was ``asked`` for."""
    stated = open_slide(source).full_microns_per_pixel
    if stated and microns_per_pixel and not asked and stated > microns_per_pixel * _WIDEST_SPREAD:
        raise PictureError(
            f"it states {stated:g} µm a pixel, far coarser than the others' {microns_per_pixel:g}: "
            "map it on its own, or choose a scale with --mpp"
        )
    slide = open_slide(source, microns_per_pixel)
    if min(slide.shape) < _LEAST_REDUCED_SIDE <= min(slide.full_shape):
        raise PictureError(
            f"it states {stated:g} µm a pixel, so at {microns_per_pixel:g} it is only "
            f"{slide.shape[1]}×{slide.shape[0]} pixels: map it on its own, or choose a scale with --mpp"
        )
    return slide


# MERGED The pictures to map: opened, brought to one scale, and cut into pieces.

Background: TypeAlias = Literal["auto", "glass", "none"]
_FINDERS = 2
"""Finding tissue takes about 200 MB a slide."""


@dataclass(frozen=True, eq=False)
class MapSlide:
    name: str
    stem: str
    """How its output files begin."""

    slide: Slide
    packed_tissue: bytes | None
    """A low-resolution mask, compressed because there may be hundreds; None if nothing is background."""

    def pieces(self, lattice: Lattice, shape: tuple[int, int], halo: int = 0) -> Iterator[TileJob]:
        """The tiles of a lattice that hold any tissue."""
        mask = self._tissue()
        for tile in lattice.tiles(shape):
            around = tile.grown(halo, lattice.shape)
            tissue = _at_cells(mask, lattice, around)
            if tissue[tile.inside(around)].any():
                yield TileJob(self.slide, lattice, tile, around, tissue)

    def drawn(self, lattice: Lattice, side: int, count: int, random: np.random.Generator) -> list[TileJob]:
        """At most ``count`` distinct square tiles, each drawn as often as it holds tissue."""
        mask = self._tissue()
        places = np.argwhere(mask)
        if not len(places):
            return []
        points = (
            places[random.integers(len(places), size=4 * count)] + random.random((4 * count, 2))
        ) / mask.shape
        corners = dict.fromkeys(map(tuple, ((points * lattice.shape).astype(int) // side * side).tolist()))
        tiles = [Tile(top, left, top + side, left + side).grown(0, lattice.shape) for top, left in corners]
        return [
            TileJob(self.slide, lattice, tile, tile, _at_cells(mask, lattice, tile))
            for tile in sorted(tiles[:count])
        ]

    @property
    def tissue_share(self) -> float:
        return float(self._tissue().mean())

    def _tissue(self) -> Mask:
        if self.packed_tissue is None:
            return np.ones((1, 1), bool)
        return np.asarray(np.load(io.BytesIO(self.packed_tissue))["mask"])


def open_subjects(
    sources: list[Source],
    microns_per_pixel: float | None,
    background: Background,
    checkpoint: Checkpoint,
    pool: Pool,
    *,
    scale_asked: bool,
) -> tuple[list[MapSlide], list[Skipped]]:
    """The pictures that open, with their tissue found."""
    opened: list[tuple[Source, str, Slide]] = []
    skipped = []
    for source, stem in zip(sources, stems_of(sources), strict=True):
        try:
            opened.append((source, stem, open_at(source, microns_per_pixel, asked=scale_asked)))
        except PictureError as error:
            skipped.append(Skipped(source.name, str(error)))
    on_glass = [
        slide for _, _, slide in opened if background == "glass" or (background == "auto" and slide.is_slide)
    ]
    keys = {slide: TISSUE + key_of(slide.identity) for slide in on_glass}
    masks: dict[Slide, bytes | PictureError | None] = {
        slide: checkpoint.recall(key) for slide, key in keys.items()
    }
    missing = [slide for slide, mask in masks.items() if mask is None]
    progress = Progress("Finding tissue", len(missing))
    finders = pool if pool.executor else Pool(min(pool.size, _FINDERS))
    for slide, mask in zip(missing, finders.map(_packed_tissue, missing), strict=True):
        masks[slide] = mask
        if isinstance(mask, bytes):
            checkpoint.remember(keys[slide], mask)
        progress.advance()
    subjects = []
    for source, stem, slide in opened:
        if isinstance(found := masks.get(slide), PictureError):
            skipped.append(Skipped(source.name, str(found)))
        else:
            subjects.append(MapSlide(source.name, stem, slide, found))
    return subjects, skipped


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


def _packed_tissue(slide: Slide) -> bytes | PictureError:
    try:
        np.savez_compressed(stream := io.BytesIO(), mask=find_tissue(slide))
    except PictureError as error:
        return PictureError(str(error))
    return stream.getvalue()


def _at_cells(mask: Mask, lattice: Lattice, tile: Tile) -> Mask:
    """The mask at the middle of each cell's square."""
    rows, columns = (
        np.minimum((np.arange(first, last) + 0.5) * lattice.stride * side / length, side - 1).astype(int)
        for first, last, side, length in zip(tile[:2], tile[2:], mask.shape, lattice.picture, strict=True)
    )
    return np.asarray(mask[np.ix_(rows, columns)])
