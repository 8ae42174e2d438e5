"""A first pass over each picture, for the statistics that ``light=`` takes of a whole one."""

from functools import partial

import numpy as np

from mottle._core.progress import Progress
from mottle.errors import PictureError
from mottle.features.recipe import Recipe
from mottle.features.tiles import Lattice, Lighting, measure_light
from mottle.images.slides import Slide
from mottle.learning.stages import SEED
from mottle.parallel import Pool
from mottle.tasks.map.map_slides import MapSlide
from mottle.tasks.map.tile_jobs import read_scaled, touched_by

_SQUARE = 16
_PATCH_SQUARES = 16
_PATCHES = 64


def lightings_of(
    subjects: list[MapSlide], recipe: Recipe, pool: Pool
) -> dict[Slide, Lighting | PictureError]:
    """Each picture's own light steps, whichever others are mapped with it."""
    if not any(block.preprocess.light for block in recipe.blocks):
        return {subject.slide: {} for subject in subjects}
    progress, lightings = Progress("Measuring light", len(subjects)), {}
    for subject, lighting in zip(subjects, pool.map(partial(_lighting, recipe), subjects), strict=True):
        lightings[subject.slide] = lighting
        progress.advance()
    return lightings


def _lighting(recipe: Recipe, subject: MapSlide) -> Lighting | PictureError:
    """From all of a small picture, or seeded patches of a large one, without glass and damage."""
    lattice = Lattice(subject.slide.shape, (_SQUARE, _SQUARE), _SQUARE)
    if np.prod(lattice.shape) <= _PATCHES * _PATCH_SQUARES**2:
        pieces = list(subject.pieces(lattice, lattice.shape))
    else:
        pieces = subject.drawn(lattice, _PATCH_SQUARES, _PATCHES, np.random.default_rng(SEED))
    sample = []
    for piece in pieces:
        try:
            pixels, damaged = read_scaled(recipe, piece.slide, lattice.squares(piece.tile))
        except PictureError as error:
            return PictureError(str(error))
        usable = piece.tissue & ~touched_by(damaged, lattice, piece.tile)
        mask = usable.repeat(_SQUARE, axis=0).repeat(_SQUARE, axis=1)[: pixels.shape[0], : pixels.shape[1]]
        if mask.any():
            sample.append((pixels, mask))
    if not sample:
        return PictureError("no tissue could be read in it, so its light cannot be measured")
    return measure_light(recipe, sample)
