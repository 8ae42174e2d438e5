"""Turns a picture's finished labels into TIFFs, GeoJSON, its areas and what its report shows, reading them once."""

import io
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from tempfile import SpooledTemporaryFile, gettempdir
from typing import Any, NamedTuple

import numpy as np

from mottle._core.arrays import Array, Floats
from mottle._core.geometry import Box
from mottle.errors import DataError, OutputError
from mottle.images.slides import Slide
from mottle.images.slides.georeference import Georeference, read_georeference
from mottle.io.atomic import explain_write_errors
from mottle.io.model_file import Model
from mottle.io.outputs import Kind, check_output, is_own_picture, replacing
from mottle.io.tiff_pyramids import TiffPyramid, TileKey, deflate
from mottle.parallel import Pool
from mottle.tasks.map.examples import ExampleFinder
from mottle.tasks.map.maps import AREA_COLUMNS, BACKGROUND, DAMAGED, Color, MappedPicture, full_legend
from mottle.tasks.map.outlines import OutlineWriter
from mottle.tasks.map.overviews import SHADES, LayerMaker, MapPreview, Overview, TiledPicture
from mottle.tasks.map.rasters import BlockMaker, CellLayout, LabelBlock, Raster, chunks_of, edges_of
from mottle.tasks.map.region_models import RegionModel

AREAS_FILE = "areas.csv"
MODEL_FILE = "textures.mottle"

_MICRONS_A_CENTIMETER = 10_000
_SPOOL_BYTES = 2**24
_GDAL_NO_DATA = 42113
_MOST_THREADS = 4


class MapFiles(NamedTuple):
    """The paths of one picture's map."""

    labels: Path
    uncertainty: Path
    outlines: Path

    @classmethod
    def of(cls, folder: Path, stem: str) -> "MapFiles":
        return cls(*(folder / f"{stem}.{end}" for end in ("labels.tiff", "uncertainty.tiff", "geojson")))


def check_outputs(folder: Path, stems: Iterable[str], inputs: Iterable[object]) -> None:
    """Refuse, before any work, if a picture's files or the areas would replace an input or another's file."""
    # Comparing each of hundreds of outputs with each of hundreds of inputs would take seconds.
    by_identity = {_file_identity(each): each for each in inputs if isinstance(each, str | os.PathLike)}

    def check(path: Path, kind: Kind, columns: Sequence[str] | None = None) -> None:
        check_output(path, kind, [by_identity.get(_file_identity(path))], columns=columns)

    check(folder / AREAS_FILE, "table", AREA_COLUMNS)
    seen = set()
    for stem in stems:
        files = MapFiles.of(folder, stem)
        if stem in seen:
            raise OutputError(f"two pictures would both be written as {files.labels}: rename one")
        seen.add(stem)
        check(files.labels, "picture")
        check(files.uncertainty, "picture")
        check(files.outlines, "geojson")


def model_digest(model: Model) -> str:
    """The SHA-256 of a model's file, by which a label TIFF names it."""
    return sha256(model.to_bytes()).hexdigest()


def unnamed_digest(model: Model, digest: str) -> str:
    """A model's ``digest`` without the names that a user gave to its labels, which change no tile's work."""
    return model_digest(model.named(())) if isinstance(model, RegionModel) and model.names else digest


def _file_identity(path: str | os.PathLike[str]) -> object:
    with suppress(OSError, ValueError):
        status = Path(path).stat()
        return status.st_dev, status.st_ino
    return os.fspath(path)


def export_map(
    name: str,
    stem: str,
    folder: Path | None,
    *,
    slide: Slide,
    display: Callable[[Array], Array],
    labels: Raster,
    uncertainty: Raster | None,
    stride: int,
    overview: Overview,
    previews: Iterable[bytes],
    legend: Mapping[int, str],
    colors: Mapping[int, Color],
    smooth: bool,
    made_with: Mapping[str, Any],
    pool: Pool | None = None,
) -> MappedPicture:
    """Measure a picture's labels and, given a folder, write its TIFFs and GeoJSON there.

    Each raster has a cell for every ``stride`` working pixels, or part of that, and is read in chunks.
    ``previews`` are the tiles' parts of the ``overview``, and ``display`` makes the slide's pixels uint8 like theirs.
    Outlines follow the cells' edges unless ``smooth``. The label TIFF's description takes in ``made_with``.
    """
    layout, legend = CellLayout(slide.shape, slide.full_shape, stride), full_legend(legend)
    for raster in (labels, uncertainty):
        if raster is not None and tuple(raster.shape) != layout.shape:
            raise DataError(
                f"the map of {name} has {raster.shape} cells where {layout.shape} cover the picture"
            )
    names = {label: text for label, text in legend.items() if label not in (BACKGROUND, DAMAGED)}
    place = read_georeference(slide.source)
    files = None if folder is None else MapFiles.of(folder.absolute(), stem)
    blocks, areas, finder = BlockMaker(layout.shape), _Areas(layout, place), ExampleFinder(layout)
    layer = LayerMaker(layout.shape, overview)
    with ExitStack() as stack:
        outlines = None
        if files:
            stream = stack.enter_context(stack.enter_context(replacing(files.outlines, "geojson")).open("wb"))
            outlines = OutlineWriter(stream, layout, legend, colors, place, smooth)
        tiff = stack.enter_context(_pyramid(layout, folder))

        def measure(chunk: Box, cells: Array) -> LabelBlock | None:
            layer.add(chunk, cells)
            counts = areas.add(block := blocks.block(chunk, cells))
            if unnamed := sorted(set(np.flatnonzero(counts).tolist()) - legend.keys()):
                raise DataError(f"the map of {name} has the label {unnamed[0]}, which its legend lacks")
            if not counts.any():
                return None
            finder.add(block, counts)
            return block

        _convert(labels, tiff, measure, outlines, pool)
        if outlines:
            outlines.finish()
        meaning = {"background": BACKGROUND, "damaged": DAMAGED, "names": names, **made_with}
        tags = _tags(slide, layout, place, meaning)
        labels_tiff = _save_tiff(files.labels if files else None, tiff, _label_tags(colors, place), tags)

    uncertainty_tiff = shades = None
    if uncertainty is not None:
        with _pyramid(layout, folder) as tiff:
            maker = LayerMaker(layout.shape, overview)
            _convert(uncertainty, tiff, maker.add, None, pool)
            tags = _tags(slide, layout, place, {"uncertainty": "value / 255"})
            path = files.uncertainty if files else None
            uncertainty_tiff, shades = (
                _save_tiff(path, tiff, {"photometric": "minisblack"}, tags),
                maker.finish(SHADES),
            )
    elif files and is_own_picture(files.uncertainty):
        with explain_write_errors(files.uncertainty):
            files.uncertainty.unlink()

    cell, pixels = (layout.cell_size(0), layout.cell_size(1)), areas.pixels()
    largest = sorted(names.keys() & pixels.keys(), key=lambda label: (-pixels[label], label))
    return MappedPicture(
        name=name,
        stride=stride,
        full_shape=slide.full_shape,
        full_microns_per_pixel=slide.full_microns_per_pixel,
        areas=pixels,
        preview=MapPreview(TiledPicture.of(overview, previews), layer.finish(), shades, cell, smooth),
        examples=finder.read(largest, slide, labels, display, overview.pictures),
        labels_tiff=labels_tiff,
        uncertainty_tiff=uncertainty_tiff,
        ground_areas=areas.square_meters(),
        full_meters_per_pixel=place.pixel_width(slide.full_shape[1] / 2, slide.full_shape[0] / 2)
        if place
        else None,
    )


def _convert(
    raster: Raster,
    tiff: TiffPyramid,
    measure: Callable[[Box, Array], LabelBlock | None],
    outlines: OutlineWriter | None,
    pool: Pool | None,
) -> None:
    """Show a raster's chunks to ``measure`` in turn, while threads read them, compress them and outline its blocks."""
    chunks = list(chunks_of((raster.shape[0], raster.shape[1])))
    pool = Pool(min(pool.local.size, _MOST_THREADS, len(chunks)) if pool else 1)

    def encode(job: tuple[dict[TileKey, Array], LabelBlock | None]) -> tuple[dict[TileKey, bytes], Any]:
        tiles, block = job
        features = outlines.features(block) if outlines and block else None
        return {key: deflate(tile) for key, tile in tiles.items()}, features

    with closing(pool.map(lambda chunk: (chunk, raster[chunk.slices()]), chunks)) as read:
        for tiles, features in pool.map(encode, ((tiff.add(*each), measure(*each)) for each in read)):
            tiff.keep(tiles)
            if outlines and features:
                outlines.write(features)


class _Areas:
    """Adds up each label's cells, full-resolution pixels and square metres of ground."""

    def __init__(self, layout: CellLayout, place: Georeference | None) -> None:
        self._edges = layout.pixel_edges(1), layout.pixel_edges(0)
        self._place = place if place and place.pixel_areas(0, 0) is not None else None
        self._cells, self._pixels, self._ground = np.zeros((3, 256))

    def add(self, block: LabelBlock) -> Floats:
        """Count a block, and return its cells of each label but the background."""
        x, y = edges_of(block.box, *self._edges)
        counts = _add_areas(self._cells, block, np.arange(len(x), dtype=float), np.ones(len(y) - 1))
        _add_areas(self._pixels, block, x, np.diff(y))
        if self._place:  # The ground under a pixel changes with the latitude, and so from row to row.
            ground = self._place.pixel_areas((x[0] + x[-1]) / 2, (y[:-1] + y[1:]) / 2)
            _add_areas(self._ground, block, x, np.diff(y) * np.asarray(ground))
        return counts

    def pixels(self) -> dict[int, int]:
        return {label: round(self._pixels[label]) for label in np.flatnonzero(self._cells).tolist()}

    def square_meters(self) -> dict[int, float] | None:
        return {label: float(self._ground[label]) for label in self.pixels()} if self._place else None


def _add_areas(totals: Floats, block: LabelBlock, x_edges: Floats, heights: Floats) -> Floats:
    areas = block.runs.areas(x_edges, heights)
    totals += areas
    totals[BACKGROUND] += (x_edges[-1] - x_edges[0]) * heights.sum() - areas.sum()
    return areas


@contextmanager
def _pyramid(layout: CellLayout, folder: Path | None) -> Iterator[TiffPyramid]:
    """Its tiles wait in the output folder, since the temporary one may be in memory."""
    place = os.fspath(folder or gettempdir())
    with explain_write_errors(Path(place)), SpooledTemporaryFile(_SPOOL_BYTES, dir=place) as spool:
        yield TiffPyramid(layout.shape, spool)


def _tags(
    slide: Slide, layout: CellLayout, place: Georeference | None, meaning: dict[str, Any]
) -> dict[str, Any]:
    """tifffile's arguments for what a raster means, its scale and its place."""
    (height, width), microns = map(int, slide.full_shape), slide.full_microns_per_pixel
    cell_width, cell_height = layout.cell_size(1), layout.cell_size(0)
    scale = {
        "full_width": width,
        "full_height": height,
        "cell_width": cell_width,
        "cell_height": cell_height,
        "full_microns_per_pixel": microns,
    }
    tags: dict[str, Any] = {"description": json.dumps(meaning | scale), "resolutionunit": "NONE"}
    if place:
        tags["extratags"] = place.tags(cell_width, cell_height)
        if "background" in meaning:  # An uncertainty of 0 is a value like any other.
            tags["extratags"].append((_GDAL_NO_DATA, "s", 0, str(BACKGROUND), True))
    elif microns:
        cells = [_MICRONS_A_CENTIMETER / (microns * side) for side in (cell_width, cell_height)]
        tags |= {"resolution": tuple(cells), "resolutionunit": "CENTIMETER"}
    return tags


def _label_tags(colors: Mapping[int, Color], place: Georeference | None) -> dict[str, Any]:
    """A palette for QGIS. Other maps stay grey, since OpenCV would read a palette's colours in place of the labels."""
    if place is None:
        return {"photometric": "minisblack"}
    palette = np.zeros((256, 3), np.uint16)
    palette[list(colors)] = list(colors.values())
    return {"photometric": "palette", "colormap": palette.T * 257}


def _save_tiff(
    path: Path | None, tiff: TiffPyramid, colors: dict[str, Any], tags: dict[str, Any]
) -> Path | bytes:
    """Write a raster's TIFF and return its path or, without a path, its bytes."""
    if path is None:
        stream = io.BytesIO()
        tiff.write(stream, colors, tags)
        return stream.getvalue()
    with replacing(path, "picture") as temporary:
        tiff.write(temporary, colors, tags)
    return path
