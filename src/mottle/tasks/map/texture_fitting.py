"""Fits a `Segmentation` to a sample drawn from all the pictures of a run, so that a label means the same on each."""

from contextlib import suppress
from functools import partial
from math import isqrt

import numpy as np

from mottle._core.geometry import Shape
from mottle._core.limits import CELL_VALUES
from mottle._core.progress import Progress
from mottle.errors import DataError, OptionError, PictureError
from mottle.features.band_blocks import TEXTURE_PLANES
from mottle.features.encoder import Encoder
from mottle.features.recipe import Recipe
from mottle.features.squares import SquareFeatures, square_side
from mottle.features.tiles import CellGrid, cell_features
from mottle.imageops.morphology import dilated
from mottle.imageops.stain import Stains
from mottle.images.sources import Collection, Source
from mottle.learning import SEED
from mottle.learning.boundaries import enlarged
from mottle.learning.self_training import Patch
from mottle.learning.texture_search import fit_segmenter
from mottle.parallel import Pool
from mottle.tasks.map.calibration import calibrate
from mottle.tasks.map.masked_slides import MaskedSlide, with_data_masks
from mottle.tasks.map.region_models import Segmentation, encode_cells
from mottle.tasks.map.tile_jobs import RIM, TileJob, TileReader, count_by_cell, returning_errors

# The sample keeps within all three.
_SAMPLE_CELLS, _SAMPLE_VALUES, _SAMPLE_PIXELS = 30_000, 2**24 + 2**23, 2**28
# The side of a patch of the sample.
_LEAST_PATCH_CELLS, _MOST_PATCH_CELLS, _MOST_PATCH_PIXELS = 8, 24, 2048
_USUAL_PATCHES = 48
_DIRECTED_BANDS = 8
"""With more, the energies along each line would leave room for too few cells in the sample."""


def default_features(bands: int, *, stained: bool) -> str:
    """The spec for pictures with so many ``bands``, or none if they are grey or RGB.

    On slides, the finest octave follows the focus, and direction the way that a tissue's fibres happen to run.
    """
    if bands > TEXTURE_PLANES:
        return "texture-energy:directions=0,channel=gray,weight=1+mean-rgb:weight=1"
    if bands > _DIRECTED_BANDS:
        return "texture-energy:directions=0"
    return "texture-energy:first-octave=1,directions=0.1" if stained and not bands else "texture-energy"


def first_cells(slides: list[MaskedSlide], shape: Shape) -> Collection:
    """A cell of each slide, on which to try a user's function."""
    sources = []
    for slide in slides:
        with suppress(PictureError):  # The picture is named later, when it is mapped.
            height, width = map(min, shape, slide.reader.shape)
            sources.append(Source(slide.name, slide.reader.read(0, 0, height, width)[0]))
    return Collection(sources)


def fit_segmentation(
    slides: list[MaskedSlide],
    recipe: Recipe,
    pool: Pool,
    *,
    features: str,
    k: int | None,
    cell: int,
    stride: int,
    microns_per_pixel: float | None,
    stains: Stains | None,
) -> Segmentation:
    """Find ``k`` textures, or as many as there seem to be. The other options are the model's fields."""
    if not recipe.learns:
        _require_short(recipe.length)
    side, block = square_side(cell, stride), SquareFeatures.block_for(recipe.blocks, recipe.depth.bands.count)
    # A square has its features, and three bytes of evidence for each label.
    each = SquareFeatures(recipe.only([block]), side).sharp.sum() + 3 * (k or 0) // 4
    values = recipe.length + each * (stride // side) ** 2
    cells = min(_SAMPLE_CELLS, max(1, _SAMPLE_VALUES // values), _SAMPLE_PIXELS // stride**2)
    if not (jobs := _sample_jobs(slides, cell, stride, cells, pool)):
        raise DataError("found no tissue: if these pictures have no glass to skip, use --background none")
    both, jobs = calibrate(recipe.only([*recipe.blocks, block]), slides, jobs, pool)
    recipe, squares = both.only(both.blocks[:-1]), SquareFeatures(both.only([block]), side)
    progress = Progress("Sampling textures", len(jobs))
    patches, faults = [], []
    for outcome in pool.map(partial(_describe_patch, recipe, squares), jobs):
        if isinstance(outcome, PictureError):  # The picture is named later, when it is mapped.
            faults.append(outcome)
        elif outcome.usable.any():
            patches.append(outcome)
        progress.advance()
    if not patches:
        cause = faults[0] if faults else "every tile that was read is damaged or has no data"
        raise DataError(f"found no usable picture: {cause}")
    encoder = Encoder.fit(recipe, np.concatenate([patch.features[patch.usable] for patch in patches]))
    patches = [patch._replace(features=encode_cells(encoder, patch.features)) for patch in patches]
    _require_short(patches[0].features.shape[2])
    segmenter, reason = fit_segmenter(patches, k, pool)
    fields = recipe, features, cell, stride, microns_per_pixel, encoder, segmenter, reason
    return Segmentation(*fields, square=side, square_spec=squares.recipe.spec, stains=stains)


def _require_short(length: int) -> None:
    if length > CELL_VALUES:
        raise OptionError(
            f"these features have {length:,} values a cell, and a map takes at most {CELL_VALUES:,}: "
            "use fewer bins, or add pca=64, say"
        )


@returning_errors
def _describe_patch(recipe: Recipe, squares: SquareFeatures, job: TileJob) -> Patch:
    """The features of a job's cells and of their squares, and which cells to learn from."""
    reader, (rows, columns) = TileReader(recipe.depth, job, squares.side), job.tile.shape
    features = np.zeros((rows, columns, recipe.length), np.float32)
    details = np.zeros((squares.sharp.sum(), rows * reader.factor, columns * reader.factor), np.float32)
    for box, pixels, region in reader.parts([*recipe.blocks, *squares.recipe.blocks], squares.recipe.length):
        planes, place = squares.planes(pixels, job.lighting), (job.grid, box, region)
        details[:, *reader.squares_of(box)] = squares.in_squares(planes, *place)[squares.sharp]
        features[box.slices(job.tile)] = (
            np.moveaxis(squares.in_cells(planes, *place), 0, 2)
            if recipe == squares.recipe
            else cell_features(recipe, job.grid, box, pixels, region, job.lighting)
        )
    height, width = (each.stop for each in reader.squares_of(job.tile))
    details[:, height:] = details[:, height - 1, None]
    details[..., width:] = details[..., width - 1, None]
    inside = reader.tissue() & enlarged(reader.sound, reader.factor)
    # Cells on the tissue's edge are half glass, and would take a label for themselves.
    usable = count_by_cell(inside, reader.factor) > reader.factor**2 // 2
    inner = count_by_cell(dilated(~inside, RIM), reader.factor) == 0
    return Patch(features, inner if 4 * inner.sum() > usable.sum() else usable, details)


def _sample_jobs(slides: list[MaskedSlide], cell: int, stride: int, cells: int, pool: Pool) -> list[TileJob]:
    """Jobs for about so many ``cells``: all if there are few, or else seeded patches in proportion to the tissue."""
    grids = [CellGrid(slide.reader.shape, (cell, cell), stride) for slide in slides]
    sizes = np.array([np.prod(grid.shape) for grid in grids])
    side = max(1, _MOST_PATCH_PIXELS // stride)
    if sizes.sum() <= cells:
        return [
            job for slide, grid in zip(slides, grids, strict=True) for job in slide.jobs(grid, (side, side))
        ]
    side = min(
        side, _MOST_PATCH_CELLS, max(_LEAST_PATCH_CELLS, isqrt(cells // max(len(slides), _USUAL_PATCHES)))
    )
    wanted, slides = max(1, cells // side**2), with_data_masks(slides, pool)
    areas = sizes * [np.mean(slide.mask > 0) for slide in slides]
    quotas = np.maximum(np.rint(wanted * areas / (areas.sum() or 1)), 1).astype(int)
    random = np.random.default_rng(SEED)
    # Each slide gives at least one patch, so of very many slides only some are drawn.
    drawn = np.sort(random.permutation(len(slides))[: wanted + wanted // 4])
    return [job for n in drawn for job in slides[n].sample_jobs(grids[n], side, quotas[n], random)]
