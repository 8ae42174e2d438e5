"""`texture_map`: from large pictures to maps of their textures."""

import io
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, cast

from mottle._core.arrays import Range
from mottle.errors import DataError
from mottle.features.depth import Depth
from mottle.features.functions import (
    FeatureSpec,
    blocks_of,
    features_title,
    with_equal_weights,
)
from mottle.features.presets import is_auto
from mottle.features.tiles import cell_recipe
from mottle.images.annotations import (
    Annotations,
    AnnotationsLike,
    Marks,
    read_annotations,
    without_annotations,
)
from mottle.images.bands import BandList
from mottle.images.inputs import Input
from mottle.images.slides import Slide, collect_slides
from mottle.images.slides.slide import shared_bands
from mottle.images.sources import Collection, Skipped, Source
from mottle.io.model_file import Model, read_model
from mottle.parallel import Pool, serial_blas
from mottle.tasks.base.models import MODEL_CLASSES, Predictor
from mottle.tasks.base.reading import log_note, report_intake
from mottle.tasks.map.checkpoint import Checkpoint, key_of, open_checkpoint, remove_unfinished_stores
from mottle.tasks.map.earlier_runs import holding_folder
from mottle.tasks.map.export import MODEL_FILE, model_digest, unnamed_digest
from mottle.tasks.map.labellers import PIXEL_STRIDE, CellLabeller, Labeller, PixelLabeller, WindowLabeller
from mottle.tasks.map.map_options import Boundaries, MapModel, MapOptions, Unfamiliar, legend_of
from mottle.tasks.map.maps import UNFAMILIAR, UNFAMILIAR_NAME, TextureMap, label_colors
from mottle.tasks.map.masked_slides import (
    Background,
    MaskedSlide,
    common_scale,
    open_slides,
    stated_scales,
    stems_of,
    with_tissue_masks,
)
from mottle.tasks.map.naming import Names, merged_legend, parse_names, renamed
from mottle.tasks.map.notes import glass_note, other_models_note, scale_notes, split_note, stain_note
from mottle.tasks.map.region_models import RegionModel, Segmentation, TaughtModel
from mottle.tasks.map.staining import Stain, Staining, normalize_stains
from mottle.tasks.map.streaming import MapStream
from mottle.tasks.map.teaching import marks_glass, teach_model
from mottle.tasks.map.texture_fitting import default_features, first_cells, fit_segmentation


@serial_blas()
def texture_map(
    images: Input,
    output: str | PathLike[str] | None = None,
    *,
    k: int | None = None,
    annotations: AnnotationsLike | None = None,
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
        annotations: In place of finding textures, marks to learn classes from: a label picture, painted strokes or
            GeoJSON, as a file or an array; a folder of files with the pictures' stems; or a list or mapping of those.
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
        A `TextureMap`. Each of its `pictures` has `labels`, a uint8 array with a value for each small square or, in a
        taught map, for each pixel. The `legend` names the values. Besides, 0 is background, and 255 is where the
        pixels could not be read.

    Raises:
        OptionError: If an option is out of range, or is one that `model` fixes.
        DataError: If no picture can be read, none has any tissue, or the annotations do not suit them.
        ModelFileError: If `model` cannot be opened or cannot label regions.
        OutputError: If a file in `output` cannot be written, or would replace one that is not this map's.
    """
    options = MapOptions(
        folder=None if output is None else Path(output),
        k=k,
        annotations=annotations,
        features=features,
        cell=cell,
        stride=stride,
        microns_per_pixel=microns_per_pixel,
        background=background,
        boundaries=boundaries,
        stain=stain,
        names={} if names is None else parse_names(names),
        unfamiliar=unfamiliar,
        save_features=save_features,
    ).checked(model)
    collection = collect_slides(images)
    options = options.for_naming(stems_of(collection.sources))
    run, folder = _open_run(collection, options, value_range, bands), options.folder
    pool = Pool(options.default_workers(run.depth.bands.count) if workers is None else workers, executor)
    marked = run.annotations.files if run.annotations else []
    with (
        holding_folder(
            folder, run.sources, marked, saves_model=options.saves_model, save_features=options.save_features
        ) as earlier,
        open_checkpoint(folder) as checkpoint,
    ):
        run = _measured(run, options, checkpoint, pool)
        labelling = options.model or _fitted(run, options, checkpoint, pool)
        # Names that come with annotations refer to the annotations' own.
        keeps_names = options.model is None and not (run.annotations and options.names)
        if earlier and keeps_names and isinstance(labelling, RegionModel):
            labelling = earlier.with_kept_names(labelling)
        if options.names and isinstance(labelling, RegionModel):
            labelling = labelling.named(renamed(labelling.legend, options.names).values())
        if earlier and options.saves_model:
            earlier.save_model(labelling)
        result = _mapped(run, labelling, options, checkpoint, pool)
        if folder and earlier:
            result = replace(result, intake=result.intake + other_models_note(folder, earlier.finish(result)))
            remove_unfinished_stores(folder)
            checkpoint.erase_pictures()
    return result


@dataclass(frozen=True, eq=False)
class _Run:
    """The pictures of a run, and what has been found out about them."""

    collection: Collection
    sources: list[Source]
    slides: list[MaskedSlide]
    skipped: list[Skipped]
    depth: Depth
    microns_per_pixel: float | None
    annotations: Annotations | None = None
    marks: dict[Slide, Marks] = field(default_factory=dict)
    labels_glass: bool = False
    staining: Staining = field(default_factory=Staining)

    def __post_init__(self) -> None:
        if not self.slides:
            report_intake(self.collection, self.skipped, 0)  # Raises, with the causes.


def _open_run(
    collection: Collection, options: MapOptions, value_range: Range | None, bands: BandList | None
) -> _Run:
    """Open the pictures at one scale and with like bands, and read their marks."""
    model, given, scale = options.model, options.annotations, options.microns_per_pixel
    sources = collection.sources if given is None else without_annotations(given, collection.sources)
    if model:
        depth = (model if isinstance(model, RegionModel) else model.recipe).depth.with_bands(bands)
        scale = scale or model.microns_per_pixel
    else:
        depth = Depth(patches=True).with_bands(shared_bands(sources, bands))
    if not (is_asked := scale is not None or isinstance(model, RegionModel)):
        scale = common_scale(stated_scales(sources))
    slides, skipped = open_slides(sources, scale, depth.wanted, scale_asked=is_asked)
    run = _Run(collection, sources, slides, skipped, depth.with_range(value_range), scale)
    if given is None:
        return run
    # Annotations that go by order, or belong to the only picture left, could land on the wrong one.
    by_name = isinstance(given, str | PathLike) and (len(slides) > 1 or Path(given).is_dir())
    if skipped and not by_name:
        raise DataError(
            f"cannot pair the annotations with the pictures, as {skipped[0].name} fails: {skipped[0].reason}"
        )
    found = read_annotations(given, [slide.reader for slide in slides])
    renamed(found.legend, options.names)
    return replace(
        run, annotations=found, marks={slides[n].reader: marks for n, marks in found.marks.items()}
    )


def _measured(run: _Run, options: MapOptions, checkpoint: Checkpoint, pool: Pool) -> _Run:
    """Find each slide's tissue and stains. Glass is mapped after all where it was taught as a class."""
    model, is_auto_background = options.model, options.background == "auto"
    slides, skipped = run.slides, run.skipped
    labels_glass = is_auto_background and isinstance(model, TaughtModel) and model.labels_glass
    if not labels_glass:
        slides, unread = with_tissue_masks(
            slides, options.background, checkpoint, pool, zones=options.finds_holes
        )
        skipped = skipped + unread
    if is_auto_background and marks_glass(slides, run.marks):
        slides, labels_glass = [replace(slide, packed_mask=None) for slide in slides], True
    staining = Staining()
    finds_textures = model is None and not run.annotations  # Their default features depend on the stains.
    if finds_textures or (options.stain != "none" and (model is None or options.target)):
        slides, staining = normalize_stains(slides, run.depth, options.stain, options.target, pool)
    return replace(run, slides=slides, skipped=skipped, labels_glass=labels_glass, staining=staining)


def _fitted(run: _Run, options: MapOptions, checkpoint: Checkpoint, pool: Pool) -> RegionModel:
    """The model that an earlier run fitted to the same slides with the same options, or a new one."""
    fields: dict[str, Any] = {"microns_per_pixel": run.microns_per_pixel, "stains": run.staining.target}
    fit: Callable[[], RegionModel]
    if run.annotations:
        fields["labels_glass"] = run.labels_glass
        fit = partial(teach_model, run.slides, run.marks, run.annotations, run.depth, pool, **fields)
        basis: object = run.annotations.digest, run.depth
    else:
        shape, stride = options.cell_and_stride
        auto = default_features(run.depth.bands.count, stained=run.staining.are_sections)
        features = auto if options.features is None or is_auto(options.features) else options.features
        blocks = blocks_of(features, lambda: first_cells(run.slides, shape), auto=auto)
        basis = recipe = cell_recipe(with_equal_weights(blocks), run.depth.given, run.depth.bands)
        fields |= {"features": features_title(features), "k": options.k, "cell": shape[0], "stride": stride}
        fit = partial(fit_segmentation, run.slides, recipe, pool, **fields)
        if recipe.why_not_storable:
            return fit()
    slides = [(each.reader.identity, each.packed_mask is None, each.restaining) for each in run.slides]
    if (stored := checkpoint.get(key := key_of(slides, basis, fields))) is None:
        checkpoint.put(key, stored := fit().to_bytes())
    # A fresh run also reads the stored bytes, so that it labels exactly as a resumed one does.
    return cast(RegionModel, read_model(io.BytesIO(stored), Path(MODEL_FILE), MODEL_CLASSES))


def _mapped(
    run: _Run, model: MapModel, options: MapOptions, checkpoint: Checkpoint, pool: Pool
) -> TextureMap:
    """Label every tile, and write each picture's files."""
    is_new = options.model is None
    labeller = _labeller(
        model, model.depth if is_new and isinstance(model, RegionModel) else run.depth, options
    )
    # A class that was taught keeps its value, whatever it is called, as does one that a model came with.
    joins = isinstance(model, Segmentation) or (
        not options.is_taught and "background" in options.names.values()
    )
    named = model.legend if isinstance(model, RegionModel) else renamed(legend_of(model), options.names)
    legend, values = merged_legend(named, joins_background=joins)
    if isinstance(labeller, WindowLabeller) and labeller.marks_unfamiliar:
        legend[UNFAMILIAR] = UNFAMILIAR_NAME
    taught = model.taught if isinstance(model, TaughtModel) else ()
    colors = label_colors(legend, {each.value: each.color for each in taught if each.color})
    made_with: dict[str, Any] = {"options": options.recorded}
    if options.folder:  # Without one, it may be a model that cannot be saved.
        digest = model_digest(model)
        made_with |= {"model": digest, "unnamed_model": unnamed_digest(model, digest)}
    outputs = options.folder, checkpoint, made_with
    stream = MapStream(
        labeller,
        legend,
        values,
        colors,
        run.marks,
        *outputs,
        drops_other_work=not (options.names or options.is_renaming),
    )
    pictures, unread = stream.map(run.slides, pool)

    intake = report_intake(run.collection, run.skipped + unread, len(pictures))
    intake += scale_notes(run.slides, run.microns_per_pixel) + stain_note(run.staining.foreign)
    intake += glass_note(pictures, run.slides)
    reason, score = "those of the model", None
    if isinstance(model, Segmentation):
        intake += split_note(pictures)
        reason = model.reason if is_new else reason
    elif isinstance(model, TaughtModel) and (run.annotations or options.is_renaming):
        intake = sum(map(log_note, run.annotations.notes if run.annotations else ()), intake)
        reason, score = "the classes that were marked", model.score.merged(values)
    return TextureMap(pictures, legend, reason, model, intake, colors, score)


def _labeller(model: MapModel, depth: Depth, options: MapOptions) -> Labeller:
    common = depth, *options.cell_and_stride, options.save_features
    if isinstance(model, Segmentation):
        return CellLabeller(*common, model, options.boundaries == "fine")
    if isinstance(model, TaughtModel):
        return PixelLabeller(depth, (PIXEL_STRIDE, PIXEL_STRIDE), PIXEL_STRIDE, False, model)
    assert isinstance(model, Predictor)
    return WindowLabeller(*common, model, options.unfamiliar == "mark" and len(model.classes) < UNFAMILIAR)
