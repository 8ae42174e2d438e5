"""The one scale at which the pictures of a run are read."""

import math
from contextlib import suppress

from mottle.errors import PictureError
from mottle.images.slides import Slide, open_slide
from mottle.images.sources import Source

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
