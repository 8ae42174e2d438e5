"""From large pictures to maps of their textures."""

import io
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import get_args

from mottle._core.arguments import require_between, require_whole
from mottle._core.arrays import Range
from mottle._core.limits import CELL_SIDE, MAP_LABELS
from mottle.errors import ModelFileError, OptionError, unknown_name
from mottle.features.tiles import cell_recipe
from mottle.images.inputs import Input
from mottle.images.provenance import Origin
from mottle.images.slides import collect_slides
from mottle.images.slides.pixel_size import SAME_SCALE
from mottle.images.sources import Source
from mottle.io.atomic import locked, remove_leftovers
from mottle.io.model_file import Model, load, read_model
from mottle.io.outputs import check_output
from mottle.parallel import Pool, cores, serial_blas
from mottle.tasks.base.reading import Intake, account, noted
from mottle.tasks.map.cell_store import check_store, features_path, remove_unfinished_stores
from mottle.tasks.map.checkpoint import key_of, open_checkpoint
from mottle.tasks.map.earlier_runs import EarlierRuns
from mottle.tasks.map.export import MODEL_FILE, check_outputs
from mottle.tasks.map.fitting import fit_segmentation
from mottle.tasks.map.map_slides import (
    Background,
    MapSlide,
    common_scale,
    open_subjects,
    stated_scales,
    stems_of,
)
from mottle.tasks.map.maps import BACKGROUND, MappedPicture, TextureMap
from mottle.tasks.map.streaming import Run
from mottle.tasks.map.textures import Segmentation
from mottle.tasks.map.tile_jobs import Mapper

_CELL = 16
_MOST_DEFAULT_WORKERS = 8
"""Each holds a tile and its features, and this many stay within 1 GB."""
_CELL_PIXELS_AT_ONCE = 2**24
"""No part of a tile is smaller than a cell, so fewer workers take on huge cells."""


@serial_blas()
def texture_map(
    images: Input,
    output: str | PathLike[str] | None = None,
    *,
    k: int | None = None,
    model: Model | str | PathLike[str] | None = None,
    features: str | None = None,
    cell: int | None = None,
    stride: int | None = None,
    microns_per_pixel: float | None = None,
    background: Background = "auto",
    save_features: bool = False,
    value_range: Range | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> TextureMap:
    """Label the regions of pictures of any size, with each label meaning the same on all of them.

    Args:
        images: Slides, pictures, folders of them, or arrays.
        output: The folder for the labels, outlines, areas and model. The same call resumes a run that stopped.
            Other pictures' maps there are kept: a file with the same stem is refused, and an array's map is renamed.
        k: How many textures to find; by default it is chosen.
        model: In place of finding textures: one from an earlier map, a classifier, references or groups.
        features: A spec of descriptors that pool by cell; by default ``regions``.
        cell: The side of a cell in pixels; by default 16, or the size of a model's pictures.
        stride: Pixels from cell to cell; by default a cell, or half of one of a model's pictures.
        microns_per_pixel: The scale to work at; by default the coarsest of the slides' own, unless far from the rest.
        background: ``"glass"`` skips bare glass, ``"none"`` maps everything, ``"auto"`` skips it on slides only.
        save_features: Keep each cell's features in a Zarr array.
        value_range: Black and white in pictures deeper than 8 bits.
        workers: How many tiles to work on at once.
        executor: Where to work on them, such as a Dask client's ``get_executor()``.
    """
    folder = None if output is None else Path(output)
    mapper = None if model is None else _mapper(model, k=k, features=features)
    shape, stride = _lattice(mapper, cell, stride)
    k = None if k is None else require_whole("k", k, 1, MAP_LABELS)
    if microns_per_pixel is not None:
        require_between("microns_per_pixel", microns_per_pixel, 1e-4, 1e9)
    if background not in get_args(Background):
        raise unknown_name("background", background, get_args(Background))
    if save_features and folder is None:
        raise OptionError("features need somewhere to be kept: give an output folder")
    features = "regions" if features in (None, "auto") else str(features)
    recipe = mapper.recipe.with_range(value_range) if mapper else cell_recipe(features, value_range)
    if workers is None:
        workers = min(cores(), _MOST_DEFAULT_WORKERS, _CELL_PIXELS_AT_ONCE // (shape[0] * shape[1]))
    pool = Pool(workers, executor)

    collection = collect_slides(images)
    sources = collection.sources
    if microns_per_pixel is None and isinstance(mapper, Segmentation):
        microns_per_pixel = mapper.microns_per_pixel
    asked = microns_per_pixel is not None or isinstance(mapper, Segmentation)
    if not asked:
        microns_per_pixel = common_scale(stated_scales(sources))

    with (
        _output_folder(folder, sources, mapper is None, save_features) as earlier,
        open_checkpoint(folder) as checkpoint,
    ):
        subjects, skipped = open_subjects(
            sources, microns_per_pixel, background, checkpoint, pool, scale_asked=asked
        )
        if not subjects:
            account(collection, skipped, 0)
        remarks = _scale_remarks(subjects, microns_per_pixel)
        if mapper is None:
            fit = partial(
                fit_segmentation,
                features=features,
                k=k,
                cell=shape[0],
                stride=stride,
                microns_per_pixel=microns_per_pixel,
            )
            key = key_of([subject.slide.identity for subject in subjects], recipe, background, fit.keywords)
            if (stored := checkpoint.recall(key)) is None:
                stored = fit(subjects, recipe, pool=pool).to_bytes()
                checkpoint.remember(key, stored)
            mapper = _mapper(read_model(io.BytesIO(stored), Path(MODEL_FILE)))
            recipe = mapper.recipe
            if earlier:
                earlier.save_model(mapper)
        pictures, unread = Run(mapper, recipe, shape, stride, folder, save_features, checkpoint).map(
            subjects, pool
        )
        intake = account(collection, skipped + unread, len(pictures)) + remarks + _glass_remark(pictures)
        reason = mapper.reason if model is None and isinstance(mapper, Segmentation) else "those of the model"
        result = TextureMap(pictures, mapper.classes, reason, mapper, intake)
        if folder and earlier:
            intake += _remark(
                f"{folder} still holds",
                earlier.finish(result),
                " from an earlier run with another model, whose labels mean other things, in areas.csv too. "
                "For labels that compare, map the pictures in one run, or give each run the same --model.",
            )
            remove_unfinished_stores(folder)
            checkpoint.erase_pictures()
    return replace(result, intake=intake)


def _mapper(model: Model | str | PathLike[str], **fixed: object) -> Mapper:
    if given := [name for name, value in fixed.items() if value is not None]:
        raise OptionError(
            f"a model has its own {' and '.join(given)}: leave that out, or leave out the model"
        )
    loaded = load(model) if isinstance(model, str | PathLike) else getattr(model, "model", model)
    if not isinstance(loaded, Mapper):
        raise ModelFileError(
            f"{model} cannot label regions: give a model from mottle map, train, match or group"
        )
    if len(loaded.classes) > MAP_LABELS:
        raise ModelFileError(
            f"the model has {len(loaded.classes):,} classes, and a map holds at most {MAP_LABELS}"
        )
    return loaded


def _lattice(mapper: Mapper | None, cell: int | None, stride: int | None) -> tuple[tuple[int, int], int]:
    """A cell's shape, and the stride."""
    if isinstance(mapper, Segmentation):
        if cell not in (None, mapper.cell) or stride not in (None, mapper.stride):
            raise OptionError(
                f"the model was made with cell {mapper.cell} and stride {mapper.stride}: leave them out"
            )
        return (mapper.cell, mapper.cell), mapper.stride
    shape = (cell, cell) if cell is not None else mapper.picture_shape if mapper else (_CELL, _CELL)
    shape = require_whole("cell", shape[0], 1, CELL_SIDE), require_whole("cell", shape[1], 1, CELL_SIDE)
    usual = max(1, min(shape) // 2) if mapper else shape[0]
    return shape, usual if stride is None else require_whole("stride", stride, 1, min(shape))


@contextmanager
def _output_folder(
    folder: Path | None, sources: list[Source], fitting: bool, save_features: bool
) -> Iterator[EarlierRuns | None]:
    """Hold the folder for this run. Whatever would be refused after hours of work is refused before any change."""
    if folder is None:
        yield None
        return
    stems, inputs = stems_of(sources), [each.content for each in sources]
    check_outputs(folder, stems, inputs)
    if fitting:
        check_output(folder / MODEL_FILE, "segmentation", inputs)
    for stem in stems if save_features else ():
        check_store(features_path(folder, stem))
    origins = [Origin.of(source, folder) for source in sources]
    EarlierRuns(folder, sources, origins)  # A refusal here leaves not even a lock file.
    with locked(folder):
        earlier = EarlierRuns(folder, sources, origins)  # Again, as another run may have gone first.
        remove_leftovers(folder)
        earlier.begin()
        yield earlier


def _scale_remarks(subjects: list[MapSlide], microns_per_pixel: float | None) -> Intake:
    if microns_per_pixel is None:
        return Intake()
    scales = {subject.name: subject.slide.full_microns_per_pixel for subject in subjects}
    unscaled = [name for name, scale in scales.items() if scale is None]
    coarser = [name for name, scale in scales.items() if (scale or 0) > microns_per_pixel * (1 + SAME_SCALE)]
    working = f"{microns_per_pixel:g} µm a pixel"
    return _remark(
        "No scale is stated in", unscaled, f", so that is read as it is and not at {working}."
    ) + _remark("Enlarged", coarser, f" to {working}, which makes texture look smoother than it is.")


def _glass_remark(pictures: list[MappedPicture]) -> Intake:
    bare = [picture.name for picture in pictures if picture.areas.keys() == {BACKGROUND}]
    return _remark("Found only glass in", bare, ": if that is wrong, use --background none.")


def _remark(before: str, names: list[str], after: str) -> Intake:
    more = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
    return noted(f"{before} {names[0]}{more}{after}") if names else Intake()
