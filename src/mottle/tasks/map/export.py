"""Turns a picture's finished labels into TIFFs, GeoJSON, its areas and what its report shows."""

import io
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image

from mottle._core.arrays import Array
from mottle._core.geometry import Shape
from mottle.errors import DataError, OutputError
from mottle.imageops.contours import Contours
from mottle.images.slides import Slide
from mottle.io.atomic import explain_write_errors
from mottle.io.model_file import Model
from mottle.io.outputs import GEOJSON_START, MARK, Kind, check_output, is_own_picture, replacing
from mottle.tasks.map.maps import (
    AREA_COLUMNS,
    BACKGROUND,
    DAMAGED,
    MappedPicture,
    MapPreview,
    full_legend,
    label_color,
)
from mottle.tasks.map.overviews import Overview
from mottle.tasks.map.rasters import (
    CHUNK_SIDE,
    CellEdges,
    ExampleFinder,
    Raster,
    RasterResizer,
    chunks_of,
    encode_picture,
)

AREAS_FILE = "areas.csv"
MODEL_FILE = "textures.mottle"

_PREVIEW_SIDE = 1200
_MICRONS_A_CENTIMETER = 10_000
_TIFF_TILE_STEP = 16
_CLASSIC_TIFF_CELLS = 2**32 - 2**26
_AFTER_CORNER = np.array([b",", b"],[", b"]],[[", b""])
_SAME_RING, _NEXT_RING, _NEXT_POLYGON, _END = range(4)
_RINGS_AT_ONCE = 20_000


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
    smooth: bool,
    model: str | None = None,
) -> MappedPicture:
    """Measure a picture's labels and, given a folder, write its TIFFs and GeoJSON there.

    Each raster has a cell for every ``stride`` working pixels, or part of that, and is read in chunks.
    ``previews`` are the tiles' parts of the ``overview``, and ``display`` makes the slide's pixels uint8 like theirs.
    ``model`` is the `model_digest` of what made the labels.
    """
    edges, legend = CellEdges.of(slide.shape, slide.full_shape, stride), full_legend(legend)
    names = {label: name for label, name in legend.items() if label not in (BACKGROUND, DAMAGED)}
    for raster in (labels, uncertainty):
        if raster is not None and tuple(raster.shape) != edges.shape:
            raise DataError(
                f"the map of {name} has {raster.shape} cells where {edges.shape} cover the picture"
            )
    picture = Image.fromarray(overview.assemble(previews))
    picture.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE))
    resizer, finder, areas = RasterResizer(edges, picture.size[::-1]), ExampleFinder(stride), np.zeros(256)
    for chunk, cells in chunks_of(labels):
        areas += edges.crop(chunk).areas(cells)
        resizer.add(chunk, cells)
        finder.add(chunk, cells)
    present = np.flatnonzero(areas).tolist()
    if unnamed := sorted(set(present) - legend.keys()):
        raise DataError(f"the map of {name} has the label {unnamed[0]}, which its legend lacks")
    uncertainty_png = None if uncertainty is None else _small_png(uncertainty, edges, resizer.pixels.shape)
    jpeg, labels_png = encode_picture(np.asarray(picture), "jpeg"), encode_picture(resizer.pixels, "png")
    examples = finder.read_examples(slide, display)

    files = None if folder is None else MapFiles.of(folder.absolute(), stem)
    scale = _scale_of(slide, stride)
    meaning = {"background": BACKGROUND, "damaged": DAMAGED, "names": names}
    labels_tiff = _save_tiff(files.labels if files else None, labels, meaning | scale | {"model": model})
    uncertainty_tiff = None
    if uncertainty is not None:
        unit = {"uncertainty": "value / 255"}
        uncertainty_tiff = _save_tiff(files.uncertainty if files else None, uncertainty, unit | scale)
    elif files and is_own_picture(files.uncertainty):
        with explain_write_errors(files.uncertainty):
            files.uncertainty.unlink()
    if files:
        with replacing(files.outlines, "geojson") as temporary, temporary.open("wb") as stream:
            write_geojson(stream, labels, edges, legend)
    return MappedPicture(
        name=name,
        stride=stride,
        full_shape=slide.full_shape,
        full_microns_per_pixel=slide.full_microns_per_pixel,
        areas={label: round(areas[label]) for label in present},
        preview=MapPreview(jpeg, labels_png, uncertainty_png),
        examples=examples,
        labels_tiff=labels_tiff,
        uncertainty_tiff=uncertainty_tiff,
    )


def _small_png(raster: Raster, edges: CellEdges, shape: Shape) -> bytes:
    resizer = RasterResizer(edges, shape)
    for chunk, cells in chunks_of(raster):
        resizer.add(chunk, cells)
    return encode_picture(resizer.pixels, "png")


def _scale_of(slide: Slide, stride: int) -> dict[str, Any]:
    """What a TIFF's description says of sizes."""
    height, width = map(int, slide.full_shape)
    cell_height, cell_width = stride * height / slide.shape[0], stride * width / slide.shape[1]
    return {
        "full_width": width,
        "full_height": height,
        "cell_width": cell_width,
        "cell_height": cell_height,
        "full_microns_per_pixel": slide.full_microns_per_pixel,
    }


def _save_tiff(path: Path | None, raster: Raster, description: dict[str, Any]) -> Path | bytes:
    """Write a raster's TIFF and return its path or, without a path, its bytes."""
    if path is None:
        stream = io.BytesIO()
        _write_tiff(stream, raster, description)
        return stream.getvalue()
    with replacing(path, "picture") as temporary:
        _write_tiff(temporary, raster, description)
    return path


def _write_tiff(target: Path | io.BytesIO, raster: Raster, description: dict[str, Any]) -> None:
    import tifffile

    rows, columns = raster.shape
    resolution = None
    if microns := description["full_microns_per_pixel"]:
        across, down = (microns * description[side] for side in ("cell_width", "cell_height"))
        resolution = (_MICRONS_A_CENTIMETER / across, _MICRONS_A_CENTIMETER / down)
    tifffile.imwrite(
        target,
        (cells for _, cells in chunks_of(raster)),
        shape=(rows, columns),
        dtype=np.uint8,
        tile=[min(CHUNK_SIDE, side + -side % _TIFF_TILE_STEP) for side in (rows, columns)],
        bigtiff=rows * columns > _CLASSIC_TIFF_CELLS,
        photometric="minisblack",
        compression="zlib",
        maxworkers=1,  # With more, tifffile gathers hundreds of megabytes of tiles.
        software=MARK,
        description=json.dumps(description),
        metadata=None,
        resolution=resolution,
        resolutionunit="CENTIMETER" if resolution else "NONE",
    )


def write_geojson(stream: BinaryIO, labels: Raster, edges: CellEdges, legend: Mapping[int, str]) -> None:
    """Write polygons as QuPath imports them: an annotation for each label of each chunk, without the background.

    Each chunk is outlined alone, which bounds memory here and the size of an annotation in a viewer.
    """
    stream.write(GEOJSON_START + b'"features":[')
    separator = b"\n"
    for chunk, cells in chunks_of(labels):
        if (cells == BACKGROUND).all():
            continue
        contours, own = Contours(cells), edges.crop(chunk)
        x_text = np.array([b"[%.12g," % x for x in own.x.tolist()])
        y_text = np.array([b"%.12g]" % y for y in own.y.tolist()])
        for label in np.unique(contours.labels).tolist():
            stream.write(separator + _feature_start(label, legend))
            stream.writelines(_coordinates(contours, label, x_text, y_text))
            stream.write(b"]]]}}")
            separator = b",\n"
    stream.write(b"\n]}\n")


def _feature_start(label: int, legend: Mapping[int, str]) -> bytes:
    properties = {
        "objectType": "annotation",
        "classification": {"name": legend[label], "color": label_color(label, legend)},
        "isLocked": True,
        "label": label,
    }
    text = json.dumps(properties, separators=(",", ":")).encode()
    return b'{"type":"Feature","properties":%b,"geometry":{"type":"MultiPolygon","coordinates":[[[' % text


def _coordinates(contours: Contours, label: int, x_text: Array, y_text: Array) -> Iterator[bytes]:
    """A label's MultiPolygon coordinates, without the three brackets at each end, from the text of each edge."""
    rings = np.flatnonzero(contours.labels == label)
    # A region's outline comes before its holes, and a stable sort keeps it there.
    rings = rings[np.argsort(contours.regions[rings], kind="stable")]
    endings = np.append(np.where(np.diff(contours.regions[rings]), _NEXT_POLYGON, _NEXT_RING), _END)
    for first in range(0, len(rings), _RINGS_AT_ONCE):
        batch = slice(first, first + _RINGS_AT_ONCE)
        y, x, stops = contours.corners(rings[batch])
        after = np.full(len(x), _SAME_RING, np.uint8)
        after[stops - 1] = endings[batch]
        # NumPy pads short strings with zeros. Dropping those is far quicker than formatting each corner.
        yield np.rec.fromarrays((x_text[x], y_text[y], _AFTER_CORNER[after])).tobytes().translate(None, b"\0")
