"""The model of textures that are found without labels, and how it is fitted.

It is fitted to a sample drawn from all the pictures of a run, so that a label means the same on each.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NoReturn

import cv2
import numpy as np

from mottle._core.arguments import require_between
from mottle._core.arrays import Array, Floats, Mask
from mottle._core.geometry import Box
from mottle._core.limits import CELL_SIDE, CELL_VALUES
from mottle._core.progress import Progress
from mottle._core.tags import stored
from mottle._core.threads import cached_property
from mottle.errors import DataError, ModelFileError, OptionError, PictureError
from mottle.features.encoder import Encoder
from mottle.features.recipe import Recipe
from mottle.features.tiles import CellGrid, fix_statistics, learn_slide_ranges, margin_of, require_pooled
from mottle.io.model_file import Model
from mottle.io.outputs import ModelKind
from mottle.learning import SEED
from mottle.learning.segmentation import Segmenter
from mottle.learning.transforms import Scaling
from mottle.parallel import Pool
from mottle.tasks.map.masked_slides import MaskedSlide, measure_lighting
from mottle.tasks.map.tile_jobs import TileJob, describe_tile, returning_errors

# The sample keeps within all three.
_SAMPLE_CELLS, _SAMPLE_VALUES, _SAMPLE_PIXELS = 60_000, 2**23, 2**28
# The side of a patch of the sample.
_LEAST_PATCH_CELLS, _MOST_PATCH_CELLS, _MOST_PATCH_PIXELS = 8, 24, 2048
# Ranges and means are measured beforehand, on so many crops of so many pixels a side.
_CALIBRATION_CROPS, _CALIBRATION_SIDE = 32, 384


@stored("segmentation")
@dataclass(frozen=True, eq=False, repr=False)
class Segmentation(Model):
    """The textures that `mottle.texture_map` found. Give it as `model=` to map further pictures with the same labels.

    Attributes:
        recipe: The fixed steps from pixels to a cell's features.
        features: The spec as it was given.
        cell: The side of a cell, in working pixels.
        stride: Working pixels from one cell to the next.
        microns_per_pixel: The scale at which slides are read, if they state theirs.
        encoder: The fitted steps of the features.
        segmenter: The linear scores of the labels, and their smoothing.
        reason: Why there are this many labels.
    """

    kind: ClassVar[ModelKind] = "segmentation"

    recipe: Recipe
    features: str
    cell: int
    stride: int
    microns_per_pixel: float | None
    encoder: Encoder
    segmenter: Segmenter
    reason: str

    @property
    def classes(self) -> tuple[str, ...]:
        """The labels' names, from `texture 1`."""
        return tuple(f"texture {number + 1}" for number in range(self.segmenter.k))

    def label(self, features: Floats, usable: Mask) -> Array:
        """Label a grid of cells.

        Args:
            features: The recipe's values, as float32 of shape (rows, columns, features).
            usable: Bool, of shape (rows, columns). Cells where it is false do not sway their neighbours.

        Returns:
            Each cell's index into `classes`, as integers of shape (rows, columns).
        """
        if self._folded is None:
            return self.segmenter.label(_encode_cells(self.encoder, features), usable)
        segmenter, origin = self._folded
        return segmenter.label(features, usable, origin)

    @cached_property
    def _folded(self) -> tuple[Segmenter, Floats] | None:
        """If the encoder only shifts and scales: a segmenter with that folded into its weights, and the shift."""
        origin, factor = np.zeros(self.recipe.length, np.float32), np.ones(self.recipe.length, np.float32)
        for span, stages in zip(self.recipe.spans, self.encoder.stages, strict=True):
            for stage in reversed(stages):
                if not isinstance(stage, Scaling):
                    return None
                origin[span] = stage.mean
                factor[span] *= stage.factor
        weights, bias = self.segmenter.weights, self.segmenter.bias
        bias = bias + (weights * self.encoder.apply(origin[None])).sum(axis=1)
        return replace(self.segmenter, weights=weights * factor, bias=bias), origin

    def predict(self, *_: object, **__: object) -> NoReturn:
        """Raise `ModelFileError`, since this model labels regions and not whole pictures."""
        raise ModelFileError("this model labels regions, not whole pictures: give it to mottle map --model")

    def info(self) -> dict[str, Any]:
        """Return what `mottle info` prints, by name."""
        return {
            "kind": self.kind,
            "features": self.features,
            "labels": self.segmenter.k,
            "cell": self.cell,
            "stride": self.stride,
            **({"bands": ", ".join(names)} if (names := self.recipe.depth.bands.names) else {}),
            "microns_per_pixel": self.microns_per_pixel,
            "recipe": self.recipe.spec,
        }

    def check(self) -> None:
        """Raise if the parts of a model that was just read do not fit together."""
        require_pooled(self.recipe.blocks)
        if self.microns_per_pixel is not None and self.microns_per_pixel <= 0:
            raise ValueError("its scale is impossible")
        require_between("cell", self.cell, 1, CELL_SIDE)
        require_between("stride", self.stride, 1, self.cell)
        if [slice(*span) for span in self.encoder.spans.tolist()] != self.recipe.spans:
            raise ValueError("its steps do not match its features")
        self.label(np.zeros((2, 2, self.recipe.length), np.float32), np.ones((2, 2), bool))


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
) -> Segmentation:
    """Find ``k`` textures, or as many as there seem to be. The other options are the model's fields."""
    if not recipe.learns:
        _require_short(recipe.length)
    cells = min(_SAMPLE_CELLS, max(1, _SAMPLE_VALUES // recipe.length), _SAMPLE_PIXELS // stride**2)
    if not (jobs := _sample_jobs(slides, cell, stride, cells)):
        raise DataError("found no tissue: if these pictures have no glass to skip, use --background none")
    recipe, jobs = _calibrate(recipe, slides, jobs, pool)
    progress = Progress("Sampling textures", len(jobs))
    patches, faults = [], []
    for outcome in pool.map(partial(_describe_patch, recipe), jobs):
        if isinstance(outcome, PictureError):  # The picture is named later, when it is mapped.
            faults.append(outcome)
        elif outcome[1].any():
            patches.append(outcome)
        progress.advance()
    if not patches:
        cause = faults[0] if faults else "every tile that was read is damaged"
        raise DataError(f"found no usable picture: {cause}")
    encoder = Encoder.fit(recipe, np.concatenate([grid[usable] for grid, usable in patches]))
    patches = [(_encode_cells(encoder, grid), usable) for grid, usable in patches]
    _require_short(patches[0][0].shape[2])
    segmenter, reason = Segmenter.fit(patches, k)
    return Segmentation(recipe, features, cell, stride, microns_per_pixel, encoder, segmenter, reason)


def _require_short(length: int) -> None:
    if length > CELL_VALUES:
        raise OptionError(
            f"these features have {length:,} values a cell, and a map takes at most {CELL_VALUES:,}: "
            "use fewer bins, or add pca=64, say"
        )


def _encode_cells(encoder: Encoder, features: Floats) -> Floats:
    return encoder.apply(features.reshape(-1, features.shape[2])).reshape(*features.shape[:2], -1)


@returning_errors
def _describe_patch(recipe: Recipe, job: TileJob) -> tuple[Floats, Mask]:
    """The features of a job's cells, and which of them to learn from."""
    features, usable, *_ = describe_tile(recipe, job)
    # Cells on the tissue's edge are half glass, and would take a label for themselves.
    inner = cv2.erode(usable.astype(np.uint8), np.ones((3, 3), np.uint8)).astype(bool)
    return features, inner if 2 * inner.sum() > usable.sum() else usable


def _sample_jobs(slides: list[MaskedSlide], cell: int, stride: int, cells: int) -> list[TileJob]:
    """Jobs for about so many ``cells``: all if there are few, or else seeded patches in proportion to the tissue."""
    grids = {slide: CellGrid(slide.reader.shape, (cell, cell), stride) for slide in slides}
    sizes = np.array([np.prod(grid.shape) for grid in grids.values()])
    side = max(1, _MOST_PATCH_PIXELS // stride)
    if sizes.sum() <= cells:
        return [job for slide, grid in grids.items() for job in slide.jobs(grid, (side, side))]
    side = min(side, _MOST_PATCH_CELLS, max(_LEAST_PATCH_CELLS, int((cells / len(slides)) ** 0.5)))
    wanted = max(1, cells // side**2)
    areas = sizes * [slide.mask.mean() for slide in slides]
    quotas = np.maximum(np.rint(wanted * areas / (areas.sum() or 1)), 1).astype(int)
    random = np.random.default_rng(SEED)
    # Each slide gives at least one patch, so of very many slides only some are drawn.
    drawn = np.sort(random.permutation(len(slides))[: 2 * wanted])
    return [job for n in drawn for job in slides[n].sample_jobs(grids[slides[n]], side, quotas[n], random)]


def _calibrate(
    recipe: Recipe, slides: list[MaskedSlide], jobs: list[TileJob], pool: Pool
) -> tuple[Recipe, list[TileJob]]:
    """Give the recipe the range of deep pixels and its descriptors' statistics, and each job its slide's light."""
    some = jobs[:: -(-len(jobs) // _CALIBRATION_CROPS)]
    read = pool.map(partial(_read_crop, 2 * margin_of(recipe.blocks) + 1), some)
    crops = [(job.slide, *crop) for job, crop in zip(some, read, strict=True) if isinstance(crop, tuple)]
    recipe = learn_slide_ranges(recipe, crops)
    lit = {
        slide: each
        for slide, each in measure_lighting(slides, recipe, pool).items()
        if isinstance(each, dict)
    }
    sample = [
        (recipe.depth.scaled_tile(crop, slide.value_range), lit[slide])
        for slide, crop, _ in crops
        if slide in lit
    ]
    jobs = [replace(job, lighting=lit[job.slide]) for job in jobs if job.slide in lit]
    return fix_statistics(recipe, sample) if sample else recipe, jobs


@returning_errors
def _read_crop(least_side: int, job: TileJob) -> tuple[Array, Mask] | None:
    """Unscaled pixels from the corner of a job's tile and which are unknown, or None if the picture is too small."""
    if min(job.slide.shape) < least_side:
        return None
    height, width = (min(max(_CALIBRATION_SIDE, 2 * least_side), side) for side in job.slide.shape)
    corner = job.grid.squares(job.tile)
    top, left = min(corner.top, job.slide.shape[0] - height), min(corner.left, job.slide.shape[1] - width)
    pixels, damaged, missing = job.slide.read_masked(top, left, height, width)
    window, unknown = (
        Box(left, top, width, height),
        np.zeros((height, width), bool) if missing is None else missing,
    )
    for edges in damaged:
        unknown[Box.from_edges(*edges).clipped(window).slices(window)] = True
    return pixels, unknown
