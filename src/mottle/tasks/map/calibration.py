"""What is measured before a model is fitted: the range of deep pixels, light, and descriptors' statistics."""

from dataclasses import replace
from functools import partial
from math import isqrt
from typing import NamedTuple

import numpy as np

from mottle._core.arrays import Array, Mask
from mottle._core.geometry import Box
from mottle.errors import PictureError
from mottle.features.depth import Depth
from mottle.features.recipe import Recipe
from mottle.features.tiles import fix_statistics, learn_slide_ranges, reach_of
from mottle.parallel import Pool
from mottle.tasks.map.masked_slides import MaskedSlide, measure_lighting
from mottle.tasks.map.tile_jobs import TileJob, returning_errors

_CROPS, _SIDE, _VALUES = 32, 384, 2**24
"""There are so many crops of so many pixels a side, with at most so many values in all."""
_DEEP_SIDE = 2048
"""Where a range is to be learnt, a few crops may be larger, so that they miss no bright corner of a small picture."""


class _Crop(NamedTuple):
    job: TileJob
    pixels: Array
    """As they are stored."""

    unknown: Mask


def learn_depth(depth: Depth, jobs: list[TileJob], pool: Pool) -> Depth:
    """The bands and ranges of the pixels in some of these jobs."""
    return _with_ranges(depth, _read_crops(depth, jobs, 1, pool))


def calibrate(
    recipe: Recipe, slides: list[MaskedSlide], jobs: list[TileJob], pool: Pool
) -> tuple[Recipe, list[TileJob]]:
    """Give the recipe its ranges and its descriptors' statistics, and each job its slide's light."""
    crops = _read_crops(recipe.depth, jobs, 2 * reach_of(recipe.blocks) + 1, pool)
    recipe = recipe.with_depth(_with_ranges(recipe.depth, crops))
    lit = {
        slide: each
        for slide, each in measure_lighting(slides, recipe, pool).items()
        if isinstance(each, dict)
    }
    sample = [
        (job.restained(recipe.depth.scaled_tile(pixels, job.slide.value_range)), lit[job.slide])
        for job, pixels, _ in crops
        if job.slide in lit
    ]
    jobs = [replace(job, lighting=lit[job.slide]) for job in jobs if job.slide in lit]
    return fix_statistics(recipe, sample) if sample else recipe, jobs


def _with_ranges(depth: Depth, crops: list[_Crop]) -> Depth:
    return learn_slide_ranges(depth, [(job.slide, pixels, unknown) for job, pixels, unknown in crops])


def _read_crops(depth: Depth, jobs: list[TileJob], least: int, pool: Pool) -> list[_Crop]:
    """From the pictures that can be read, and that have sides of at ``least`` so many pixels."""
    some = [job for job in jobs[:: -(-len(jobs) // _CROPS)] if min(job.slide.shape) >= least]
    is_deep = depth.bands.count or any(job.slide.dtype != np.uint8 for job in some)
    affordable = isqrt(_VALUES // (max(len(some), 1) * max(depth.bands.count, 3)))
    side = max(min(affordable, _DEEP_SIDE if is_deep else _SIDE), 2 * least)
    return [crop for crop in pool.map(partial(_read_crop, side), some) if not isinstance(crop, PictureError)]


@returning_errors
def _read_crop(side: int, job: TileJob) -> _Crop:
    """From the middle of a job's tile."""
    height, width = (min(side, length) for length in job.slide.shape)
    tile = job.grid.squares(job.tile)
    top = min(max(tile.top + (tile.height - height) // 2, 0), job.slide.shape[0] - height)
    left = min(max(tile.left + (tile.width - width) // 2, 0), job.slide.shape[1] - width)
    pixels, damaged, missing = job.slide.read_masked(top, left, height, width)
    window = Box(left, top, width, height)
    unknown = np.zeros(window.shape, bool) if missing is None else missing
    for edges in damaged:
        unknown[Box.from_edges(*edges).clipped(window).slices(window)] = True
    return _Crop(job, pixels, unknown)
