"""Which of a run's pictures are stained sections, and how each is brought to the model's stains."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import cv2
import numpy as np

from mottle._core.display import counted
from mottle._core.progress import Progress, log
from mottle.features.depth import Depth
from mottle.features.tiles import CellGrid, learn_slide_ranges
from mottle.imageops.color import as_bytes
from mottle.imageops.stain import Stains, looks_like_h_and_e
from mottle.images.slides.tissue import glass_color
from mottle.learning import SEED
from mottle.parallel import Pool, serial_blas
from mottle.tasks.map.masked_slides import MaskedSlide
from mottle.tasks.map.tile_jobs import returning_errors

Stain: TypeAlias = Literal["auto", "macenko", "none"]

_PATCH_SIDE, _PATCHES, _MOST_PIXELS = 64, 128, 2**16
_LEAST_GRAIN = 3
_LEAST_AREA = 400 * 400
"""A smaller picture is a tile of one tissue, whose colour says more of that than of the stain."""


class _Measured(NamedTuple):
    stains: Stains | None
    is_section: bool
    """Whether it is a scanner's slide, or looks like haematoxylin and eosin."""


class Staining(NamedTuple):
    target: Stains | None = None
    are_sections: bool = False
    """Whether most of the pictures are."""

    foreign: Sequence[str] = ()
    """The names of those that were left as they are, because their dyes are others."""


def normalize_stains(
    slides: list[MaskedSlide], depth: Depth, stain: Stain, target: Stains | None, pool: Pool
) -> tuple[list[MaskedSlide], Staining]:
    """Measure the slides, and bring them to a model's ``target`` or else to the typical stains among them."""
    progress, measured = Progress("Measuring stains", len(slides)), []
    for outcome in pool.map(partial(_measure, depth), slides):
        measured.append(outcome if isinstance(outcome, _Measured) else _Measured(None, False))
        progress.advance()
    are_sections = 2 * sum(each.is_section for each in measured) >= len(measured)
    found = [each.stains for each in measured if each.stains and (each.is_section or stain == "macenko")]
    if target is None and found and (stain == "macenko" or (stain == "auto" and are_sections)):
        target = Stains.typical(found)
    normalized, foreign = [], []
    for slide, (stains, is_section) in zip(slides, measured, strict=True):
        if stains and target and stains.has_dyes_of(target):
            slide = replace(slide, restaining=stains.toward(target))
        elif stains and target and (is_section or stain == "macenko"):
            foreign.append(slide.name)
        normalized.append(slide)
    if count := sum(slide.restaining is not None for slide in normalized):
        log.info("Normalising the stains of %s; --stain none leaves them.", counted(count, "picture"))
    return normalized, Staining(target, are_sections, foreign)


@returning_errors
@serial_blas()
def _measure(depth: Depth, slide: MaskedSlide) -> _Measured:
    reader = slide.reader
    if reader.bands or slide.is_gray:
        return _Measured(None, False)
    grid, patches = CellGrid(reader.shape, (_PATCH_SIDE, _PATCH_SIDE), _PATCH_SIDE), []
    for job in slide.sample_jobs(grid, 1, _PATCHES, np.random.default_rng(SEED)):
        box = grid.region(job.tile)
        pixels, damaged, missing = reader.read_masked(box.top, box.left, *box.shape)
        if not damaged and (missing is None or not missing.any()):
            patches.append(pixels)
    if not patches:
        return _Measured(None, reader.is_slide)
    sample = np.concatenate(patches)
    if sample.dtype != np.uint8 and depth.learnt is None:
        depth = learn_slide_ranges(depth, [(reader, sample, None)])
    sample = as_bytes(depth.scaled_tile(sample, reader.value_range))
    glass = glass_color(sample) if slide.glass is None else slide.glass
    # Pen marks of any colour are smooth, and tissue is not.
    grain = cv2.morphologyEx(
        np.ascontiguousarray(sample[..., 1]), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)
    )
    colors = sample[grain > _LEAST_GRAIN]
    colors = colors[:: len(colors) // _MOST_PIXELS | 1]
    is_large = np.prod(reader.full_shape) >= _LEAST_AREA
    stains = Stains.measure(colors, glass) if is_large else None
    return _Measured(stains, reader.is_slide or looks_like_h_and_e(colors, glass))
