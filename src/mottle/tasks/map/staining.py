"""Which of a run's pictures are stained sections, and how each is brought to the model's stains."""

from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from mottle._core.progress import Progress
from mottle.features.recipe import Recipe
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
_LEAST_AREA = 400 * 400
"""A smaller picture is a tile of one tissue, whose colour says more of that than of the stain."""


class Measured(NamedTuple):
    stains: Stains | None
    is_section: bool
    """Whether it is a scanner's slide, or looks like haematoxylin and eosin."""


def measure_stains(slides: list[MaskedSlide], recipe: Recipe, pool: Pool) -> list[Measured]:
    """A look at seeded patches of each slide's tissue."""
    progress, measured = Progress("Measuring stains", len(slides)), []
    for outcome in pool.map(partial(_measure, recipe), slides):
        measured.append(outcome if isinstance(outcome, Measured) else Measured(None, False))
        progress.advance()
    return measured


def common_stains(measured: list[Measured], stain: Stain) -> Stains | None:
    """The target for a new model: the typical stains of those pictures that are to be normalised."""
    found = [each.stains for each in measured if each.stains and (each.is_section or stain == "macenko")]
    is_usual = 2 * sum(each.is_section for each in measured) >= len(measured)
    return Stains.typical(found) if found and (stain == "macenko" or (stain == "auto" and is_usual)) else None


def restained(
    slides: list[MaskedSlide], measured: list[Measured], target: Stains
) -> tuple[list[MaskedSlide], list[str]]:
    """The slides, each with its way to the ``target``, and the names of those whose dyes are others."""
    normalized, foreign = [], []
    for slide, (stains, _) in zip(slides, measured, strict=True):
        if stains and not stains.has_dyes_of(target):
            foreign.append(slide.name)
        elif stains:
            slide = replace(slide, restaining=stains.toward(target))
        normalized.append(slide)
    return normalized, foreign


@returning_errors
@serial_blas()
def _measure(recipe: Recipe, slide: MaskedSlide) -> Measured:
    reader = slide.reader
    if reader.bands or reader.read(0, 0, 1, 1)[0].ndim == 2:
        return Measured(None, False)
    grid, patches = CellGrid(reader.shape, (_PATCH_SIDE, _PATCH_SIDE), _PATCH_SIDE), []
    for job in slide.sample_jobs(grid, 1, _PATCHES, np.random.default_rng(SEED)):
        box = grid.region(job.tile)
        pixels, damaged, missing = reader.read_masked(box.top, box.left, *box.shape)
        if not damaged and (missing is None or not missing.any()):
            patches.append(pixels)
    if not patches:
        return Measured(None, reader.is_slide)
    sample = np.concatenate(patches)
    if sample.dtype != np.uint8 and recipe.depth.learnt is None:
        recipe = learn_slide_ranges(recipe, [(reader, sample, None)])
    sample = as_bytes(recipe.depth.scaled_tile(sample, reader.value_range))
    glass = glass_color(sample) if slide.glass is None else slide.glass
    colors = sample.reshape(-1, 3)
    colors = colors[:: len(colors) // _MOST_PIXELS | 1]
    is_large = np.prod(reader.full_shape) >= _LEAST_AREA
    stains = Stains.measure(colors, glass) if is_large else None
    return Measured(stains, reader.is_slide or looks_like_h_and_e(colors, glass))
