"""`texture_map`: from large pictures to maps of their textures."""

import io
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, get_args

from mottle._core.arguments import require_between, require_choice, require_whole
from mottle._core.arrays import Range
from mottle._core.geometry import Shape
from mottle._core.limits import CELL_SIDE, MAP_LABELS
from mottle.errors import ModelFileError, OptionError, OutputError, PictureError
from mottle.features.functions import (
    FeatureSpec,
    blocks_of,
    features_title,
    why_not_storable,
    with_equal_weights,
)
from mottle.features.presets import is_auto
from mottle.features.recipe import Recipe
from mottle.features.tiles import cell_recipe
from mottle.imageops.stain import Stains
from mottle.images.bands import BandList
from mottle.images.inputs import Input
from mottle.images.provenance import Origin
from mottle.images.slides import collect_slides
from mottle.images.slides.slide import shared_bands
from mottle.images.sources import Collection, Source
from mottle.io.atomic import locked, tidied
from mottle.io.model_file import Model, read_model
from mottle.io.outputs import check_output
from mottle.parallel import Pool, cores, serial_blas
from mottle.tasks.base.models import MODEL_CLASSES, Predictor, load, load_as
from mottle.tasks.base.reading import Intake, report_intake
from mottle.tasks.map.checkpoint import (
    Checkpoint,
    check_store,
    features_path,
    key_of,
    open_checkpoint,
    remove_unfinished_stores,
)
from mottle.tasks.map.earlier_runs import EarlierRuns
from mottle.tasks.map.export import MODEL_FILE, check_outputs
from mottle.tasks.map.maps import UNFAMILIAR, UNFAMILIAR_NAME, TextureMap
from mottle.tasks.map.masked_slides import (
    Background,
    MaskedSlide,
    common_scale,
    open_slides,
    stated_scales,
    stems_of,
)
from mottle.tasks.map.naming import Names, merged_legend, parse_names, renamed
from mottle.tasks.map.notes import glass_note, note_on, scale_notes, split_note
from mottle.tasks.map.staining import Stain, common_stains, measure_stains, restained
from mottle.tasks.map.streaming import MapRun
from mottle.tasks.map.texture_fitting import default_features, fit_segmentation
from mottle.tasks.map.textures import Segmentation
from mottle.tasks.map.tile_labels import Boundaries, Labeller, MapModel, Unfamiliar

_DEFAULT_CELL = 16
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
    features: FeatureSpec | None = None,
    cell: int | None = None,
    stride: int | None = None,
    microns_per_pixel: float | None = None,
    background: Background = "auto",
    boundaries: Boundaries = "fine",
    stain: Stain = "auto",
    names: Names | None = None,
    unfamiliar: Unfamiliar = "mark",
    save_features: bool = False,
    value_range: Range | None = None,
    bands: BandList | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> TextureMap:
    """Label the regions of pictures of any size, with each label meaning the same on all of them.

    Args:
        images: Slides, pictures, folders of them, or arrays.
        output: The folder for the labels, outlines, areas and model. The same call resumes a run that stopped.
            Other pictures' maps there are kept: a file with the same stem is refused, and an array's map is renamed.
        k: How many textures to find, up to 254; by default it is chosen.
        model: In place of finding textures: one from an earlier map, a classifier, references or groups.
        features: A spec of descriptors that pool by cell; by default `texture-energy`. A function, which gets
            each cell, works only without `output`, as does a `model` that cannot be saved.
        cell: The side of a cell in pixels; by default 16, or the size of a model's pictures.
        stride: Pixels from cell to cell; by default a cell, or half of one of a model's pictures.
        microns_per_pixel: The scale to work at; by default the coarsest of the slides' own, unless far from the rest.
        background: `"glass"` skips bare glass, `"none"` maps everything, `"auto"` skips it on slides only.
        boundaries: `"fine"` places them within cells, by default to 4 pixels. `"cells"` gives a label for each cell.
        stain: `"macenko"` normalises each picture's bright-field stains to the model's, and `"none"` leaves them.
            `"auto"` normalises scanners' slides and pictures that look like haematoxylin and eosin.
        names: For the labels, as `"1=tumor,2=stroma,3=stroma"`, a mapping or a list. Labels with one name are merged.
            They are saved in the model of `output`, whose pictures are not described again.
        unfamiliar: For a model of whole pictures. `"mark"` gives windows that are unlike all its classes the label
            254, and `"nearest"` gives them their likeliest class.
        save_features: Keep each cell's features in a Zarr array in `output`.
        value_range: Black and white in pictures deeper than 8 bits.
        bands: The bands to read, as numbers from 1, ranges or names: `"1-3,nir"`. By default, all.
        workers: How many tiles to work on at once; by default one for each core, up to 8.
        executor: Where to work on them, such as a Dask client's `get_executor()`.

    Returns:
        A `TextureMap`. Each of its `pictures` has `labels`, a uint8 array with a value for each square of
        `stride` pixels: 0 for background, 1 to k for the textures, and 255 where the pixels could not be read.

    Raises:
        OptionError: If an option is out of range, or is one that `model` fixes.
        DataError: If no picture can be read, or none has any tissue.
        ModelFileError: If `model` cannot be opened or cannot label regions.
        OutputError: If a file in `output` cannot be written, or would replace one that is not this map's.
    """
    folder = None if output is None else Path(output)
    new_names = None if names is None else parse_names(names)
    if new_names and folder and (folder / MODEL_FILE).is_file() and {k, cell, stride} == {None}:
        # The numbers are those of the map that the user has seen.
        model = folder / MODEL_FILE if model is None and features is None else model
    labeller = None if model is None else _map_model(model, k=k, features=features)
    shape, stride = _cell_and_stride(labeller, cell, stride)
    k = None if k is None else require_whole("k", k, 1, MAP_LABELS)
    if microns_per_pixel is not None:
        require_between("microns_per_pixel", microns_per_pixel, 1e-4, 1e9)
    require_choice("background", background, get_args(Background))
    require_choice("boundaries", boundaries, get_args(Boundaries))
    require_choice("stain", stain, get_args(Stain))
    require_choice("unfamiliar", unfamiliar, get_args(Unfamiliar))
    if stain == "macenko" and labeller and not getattr(labeller, "stains", None):
        raise OptionError("the model has no stains to normalise to: leave out stain, or leave out the model")
    if save_features and folder is None:
        raise OptionError("features need somewhere to be kept: give an output folder")
    features = "auto" if features is None else features
    if isinstance(features, str) and not is_auto(features):
        cell_recipe(features, value_range)  # A mistyped spec fails before any slide is opened.
    if new_names and (labeller or k):
        renamed(labeller.classes if labeller else [f"texture {n + 1}" for n in range(k or 0)], new_names)
    if folder:
        _require_storable(labeller, features)

    collection = collect_slides(images)
    sources = collection.sources
    if labeller:
        recipe = labeller.recipe.with_range(value_range).with_bands(bands)
        choice = recipe.depth.wanted
    else:
        choice = shared_bands(sources, bands)
        recipe = cell_recipe(default_features(choice.count, stained=False), value_range, choice)
    pool = Pool(_default_workers(shape, choice.count) if workers is None else workers, executor)
    if microns_per_pixel is None and labeller:
        microns_per_pixel = labeller.microns_per_pixel
    asked = microns_per_pixel is not None or isinstance(labeller, Segmentation)
    if not asked:
        microns_per_pixel = common_scale(stated_scales(sources))
    saves_model = labeller is None or (bool(new_names) and isinstance(labeller, Segmentation))

    with (
        _output_folder(folder, sources, saves_model, save_features) as earlier,
        open_checkpoint(folder) as checkpoint,
    ):
        zones = labeller is None or bool(getattr(labeller, "square", None))
        slides, skipped = open_slides(
            sources, microns_per_pixel, background, checkpoint, pool, choice, scale_asked=asked, zones=zones
        )
        if not slides:
            report_intake(collection, skipped, 0)  # Raises, with the causes.
        slides, stains, stained, notes = _normalize_stains(slides, labeller, recipe, stain, pool)
        notes = scale_notes(slides, microns_per_pixel) + notes
        reason = "those of the model"
        if labeller is None:
            auto = default_features(choice.count, stained=stained)
            features = auto if is_auto(features) else features
            blocks = blocks_of(features, lambda: _first_cells(slides, shape), auto=auto)
            recipe = cell_recipe(with_equal_weights(blocks), value_range, choice)
            options = {
                "features": features_title(features),
                "k": k,
                "cell": shape[0],
                "stride": stride,
                "microns_per_pixel": microns_per_pixel,
                "stains": stains,
            }
            labeller = _fit_or_resume(slides, recipe, background, options, checkpoint, pool)
            recipe, reason = labeller.recipe, labeller.reason
        classes = renamed(labeller.classes, new_names or {})
        if new_names and isinstance(labeller, Segmentation):
            labeller = replace(labeller, names=classes)
        if earlier and saves_model:
            earlier.save_model(labeller)
        tiles = Labeller(labeller, recipe, shape, stride, boundaries, unfamiliar, save_features)
        legend, values = merged_legend(
            classes, named=isinstance(labeller, Segmentation) or classes != labeller.classes
        )
        if tiles.marks_unfamiliar:
            legend[UNFAMILIAR] = UNFAMILIAR_NAME
        pictures, unread = MapRun(tiles, legend, values, folder, checkpoint).map(slides, pool)
        intake = (
            report_intake(collection, skipped + unread, len(pictures)) + notes + glass_note(pictures, slides)
        )
        if isinstance(labeller, Segmentation):
            intake += split_note(pictures)
        result = TextureMap(pictures, legend, reason, labeller, intake)
        if folder and earlier:
            intake += note_on(
                f"{folder} still holds",
                earlier.finish(result),
                " from an earlier run with another model, whose labels mean other things, in areas.csv too. "
                "For labels that compare, map the pictures in one run, or give each run the same --model.",
            )
            remove_unfinished_stores(folder)
            checkpoint.erase_pictures()
    return replace(result, intake=intake)


def _default_workers(cell: Shape, bands: int) -> int:
    most = _MOST_DEFAULT_WORKERS // 2 if bands else _MOST_DEFAULT_WORKERS
    return max(1, min(cores(), most, _CELL_PIXELS_AT_ONCE // (cell[0] * cell[1] * max(1, bands // 3))))


def _normalize_stains(
    slides: list[MaskedSlide], model: MapModel | None, recipe: Recipe, stain: Stain, pool: Pool
) -> tuple[list[MaskedSlide], Stains | None, bool, Intake]:
    """The slides with their restaining, its target, whether most are stained sections, and a note on any left out."""
    target = getattr(model, "stains", None)
    if model and (target is None or stain == "none"):
        return slides, None, False, Intake()
    measured = measure_stains(slides, recipe, pool)
    target, foreign = target or common_stains(measured, stain), list[str]()
    if target:
        slides, foreign = restained(slides, measured, target)
    note = note_on(
        "The stains of", foreign, " have other hues than the model's, so they were not normalised."
    )
    return slides, target, 2 * sum(each.is_section for each in measured) >= len(measured), note


def _map_model(model: Model | str | PathLike[str], **fixed: object) -> MapModel:
    """The model that a path, a result or a model stands for. The ``fixed`` options must not be given with it."""
    if given := [name for name, value in fixed.items() if value is not None]:
        raise OptionError(
            f"a model has its own {' and '.join(given)}: leave that out, or leave out the model"
        )
    loaded = load(model) if isinstance(model, str | PathLike) else getattr(model, "model", model)
    if not isinstance(loaded, Segmentation | Predictor):
        raise ModelFileError(
            f"{model} cannot label regions: give a model from mottle map, train, match or group"
        )
    if len(loaded.classes) > MAP_LABELS:
        raise ModelFileError(
            f"the model has {len(loaded.classes):,} classes, and a map holds at most {MAP_LABELS}"
        )
    return loaded


def _require_storable(model: MapModel | None, features: FeatureSpec) -> None:
    """Refuse what an output folder could not record, before the folder is touched."""
    advice = "An output folder records its model, to resume and to tell maps apart: leave out output"
    if model is not None:
        try:
            model.to_bytes()
        except OutputError as error:
            raise OutputError(f"{error}. {advice}") from None
    elif reason := why_not_storable(features):
        raise OutputError(f"{reason}. {advice}")


def _first_cells(slides: list[MaskedSlide], shape: Shape) -> Collection:
    """A cell of each slide, on which to try a user's function."""
    sources = []
    for slide in slides:
        with suppress(PictureError):  # The picture is named later, when it is mapped.
            height, width = map(min, shape, slide.reader.shape)
            sources.append(Source(slide.name, slide.reader.read(0, 0, height, width)[0]))
    return Collection(sources)


def _cell_and_stride(labeller: MapModel | None, cell: int | None, stride: int | None) -> tuple[Shape, int]:
    """A cell's shape, and the stride."""
    if isinstance(labeller, Segmentation):
        if cell not in (None, labeller.cell) or stride not in (None, labeller.stride):
            raise OptionError(
                f"the model was made with cell {labeller.cell} and stride {labeller.stride}: leave them out"
            )
        return (labeller.cell, labeller.cell), labeller.stride
    default = labeller.picture_shape if labeller else (_DEFAULT_CELL, _DEFAULT_CELL)
    shape = default if cell is None else (cell, cell)
    shape = require_whole("cell", shape[0], 1, CELL_SIDE), require_whole("cell", shape[1], 1, CELL_SIDE)
    usual = max(1, min(shape) // 2) if labeller else shape[0]
    return shape, usual if stride is None else require_whole("stride", stride, 1, min(shape))


def _fit_or_resume(
    slides: list[MaskedSlide],
    recipe: Recipe,
    background: Background,
    options: dict[str, Any],
    checkpoint: Checkpoint,
    pool: Pool,
) -> Segmentation:
    """The segmentation that an earlier run fitted to the same slides with the same ``options``, or a new one."""
    if recipe.why_not_storable:
        return fit_segmentation(slides, recipe, pool, **options)
    key = key_of([(slide.reader.identity, slide.restaining) for slide in slides], recipe, background, options)
    if (stored := checkpoint.get(key)) is None:
        stored = fit_segmentation(slides, recipe, pool, **options).to_bytes()
        checkpoint.put(key, stored)
    # A fresh run also reads the stored bytes, so that it labels exactly as a resumed one does.
    return load_as(Segmentation, read_model(io.BytesIO(stored), Path(MODEL_FILE), MODEL_CLASSES))


@contextmanager
def _output_folder(
    folder: Path | None, sources: list[Source], saves_model: bool, save_features: bool
) -> Iterator[EarlierRuns | None]:
    """Hold the folder for this run. Whatever would be refused after hours of work is refused before any change."""
    if folder is None:
        yield None
        return
    stems, inputs = stems_of(sources), [each.content for each in sources]
    check_outputs(folder, stems, inputs)
    if saves_model:
        check_output(folder / MODEL_FILE, "segmentation", inputs)
    for stem in stems if save_features else ():
        check_store(features_path(folder, stem))
    origins = [Origin.of(source, folder) for source in sources]
    EarlierRuns(folder, sources, origins)  # A refusal here leaves not even a lock file.
    with locked(folder):
        earlier = EarlierRuns(folder, sources, origins)  # Again, as another run may have gone first.
        with tidied(folder):
            earlier.begin()
            yield earlier
