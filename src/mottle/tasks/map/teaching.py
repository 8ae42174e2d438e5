"""Fits a `TaughtModel` to the marks on a run's pictures, reading only the windows that hold some."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from mottle._core.geometry import Box
from mottle._core.progress import Progress
from mottle.errors import DataError, PictureError
from mottle.features.depth import Depth
from mottle.features.marked_crops import MarkedCrop
from mottle.features.pixel_classifier import MARGIN, PERIOD
from mottle.features.pixel_training import fit_pixel_classifier
from mottle.features.tiles import CellGrid
from mottle.imageops.stain import Stains
from mottle.images.annotations import Annotations, Marks
from mottle.images.slides import Slide
from mottle.learning import SEED
from mottle.learning.boundaries import enlarged
from mottle.parallel import Pool
from mottle.tasks.map.calibration import learn_depth
from mottle.tasks.map.labellers import PIXEL_STRIDE
from mottle.tasks.map.masked_slides import MaskedSlide
from mottle.tasks.map.region_models import TaughtClass, TaughtModel
from mottle.tasks.map.tile_jobs import TileJob, TileReader, returning_errors

_WINDOW_SIDE, _WINDOW_VALUES = 1024, 2**23
_MOST_WINDOWS, _LEAST_WINDOWS_A_CLASS = 96, 16
"""More would not add to the pixels that a classifier learns from."""
_ON_GLASS = 0.25
"""A class with this share of its marks on the background is a class of glass."""


class _Window(NamedTuple):
    """Some marks, in the coordinates of the job's tile, which has the margin that they need."""

    picture: int
    name: str
    job: TileJob
    marks: Marks


def marks_glass(slides: list[MaskedSlide], marks: dict[Slide, Marks]) -> bool:
    """Whether some class is marked mainly where its slides' masks have no tissue."""
    on_glass, everywhere = np.zeros((2, 256))
    for slide in slides:
        if slide.packed_mask and slide.reader in marks:
            classes = marks[slide.reader].resized((mask := slide.mask).shape).raster()[0]
            on_glass += np.bincount(classes[mask == 0], minlength=256)
            everywhere += np.bincount(classes.ravel(), minlength=256)
    return bool((on_glass > _ON_GLASS * everywhere)[1:].any())


def teach_model(
    slides: list[MaskedSlide],
    marks: dict[Slide, Marks],
    annotations: Annotations,
    depth: Depth,
    pool: Pool,
    *,
    microns_per_pixel: float | None,
    stains: Stains | None,
    labels_glass: bool,
) -> TaughtModel:
    """``marks`` are the ``annotations`` by slide. The other options are the model's fields."""
    # The first picture decides whether the classifier sees colour.
    in_turn = sorted((each for each in slides if each.reader in marks), key=lambda each: each.is_gray)
    marked = {slide: marks[slide.reader] for slide in in_turn}
    windows = _choose_windows(marked, depth, len(annotations.legend))
    random = np.random.default_rng(SEED)
    others = [job for slide in slides for job in slide.sample_jobs(_grid(slide), 24, 4, random)]
    depth = learn_depth(depth, [each.job for each in windows] + others, pool)
    seen: set[int] = set()

    def crops() -> Iterator[MarkedCrop]:
        progress = Progress("Learning from the marks", len(windows))
        for window, crop in zip(windows, pool.map(partial(_read_window, depth), windows), strict=True):
            if isinstance(crop, PictureError):
                raise DataError(f"cannot read the marked picture {window.name}: {crop}")
            seen.update(np.flatnonzero(cv2.calcHist([crop.classes], [0], None, [256], [0, 256])).tolist())
            progress.advance()
            yield crop
        if lost := sorted(annotations.legend.keys() - seen):
            raise DataError(
                f"every mark of {annotations.legend[lost[0]]} lies where its picture is damaged or has no data: "
                "mark it elsewhere"
            )

    classifier, score = fit_pixel_classifier(crops(), pool)
    classes = (
        TaughtClass(value, name, annotations.colors.get(value)) for value, name in annotations.legend.items()
    )
    return TaughtModel(
        depth, microns_per_pixel, stains, tuple(sorted(classes)), classifier, score, labels_glass
    )


def _grid(slide: MaskedSlide) -> CellGrid:
    return CellGrid(slide.reader.shape, (PIXEL_STRIDE, PIXEL_STRIDE), PIXEL_STRIDE)


def _choose_windows(marked: dict[MaskedSlide, Marks], depth: Depth, classes: int) -> list[_Window]:
    """All that hold marks or, of very many, a seeded share for each class."""
    side = _WINDOW_SIDE
    while side > 128 and (side + 2 * MARGIN) ** 2 * depth.bands.count > _WINDOW_VALUES:
        side //= 2
    places = [
        (picture, slide, box)
        for picture, (slide, marks) in enumerate(marked.items())
        for box in marks.windows(side)
    ]
    quota = (
        max(_MOST_WINDOWS // classes, _LEAST_WINDOWS_A_CLASS) if len(places) > _MOST_WINDOWS else len(places)
    )
    chosen, counts = {}, Counter[int]()
    for index in np.random.default_rng(SEED).permutation(len(places)).tolist():
        picture, slide, box = places[index]
        own = marked[slide].cropped(box)
        if any(counts[value] < quota for value in own.areas):
            counts.update(own.areas.keys())
            chosen[index] = _window(picture, slide, box, own)
        if len(counts) == classes and min(counts.values()) >= quota:
            break
    return [chosen[index] for index in sorted(chosen)]


def _window(picture: int, slide: MaskedSlide, box: Box, marks: Marks) -> _Window:
    rows, lefts, rights = marks.runs.spans
    edges = box.top + rows.min(), box.left + lefts.min(), box.top + rows.max() + 1, box.left + rights.max()
    region = Box.from_edges(*map(int, edges)).padded(MARGIN).aligned(max(PERIOD, PIXEL_STRIDE))
    tile = Box(*(length // PIXEL_STRIDE for length in region)).clipped((grid := _grid(slide)).shape)
    region = grid.squares(tile)
    own = marks.cropped(region._replace(left=region.left - box.left, top=region.top - box.top))
    return _Window(picture, slide.name, slide.job(grid, tile), own)


@returning_errors
def _read_window(depth: Depth, window: _Window) -> MarkedCrop:
    """Marks count on glass too, but not where there are no pixels to learn from."""
    job, reader = window.job, TileReader(depth, window.job, 1)
    pixels, region = reader.read_part(job.tile, job.grid.squares(job.tile))[1:]
    within = Box.from_shape(region.shape).slices()
    classes, strokes = window.marks.raster()
    classes *= (reader.has_data & enlarged(reader.sound, PIXEL_STRIDE))[within]
    return MarkedCrop(
        pixels, classes, strokes, region.top, region.left, window.picture, reader.tissue()[within]
    )
