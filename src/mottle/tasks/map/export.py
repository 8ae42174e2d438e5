"""Turns a picture's finished labels into its files, its areas and what its report shows."""

import io
import json
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from mottle._core.arrays import Array
from mottle.errors import DataError, OutputError
from mottle.io.atomic import explained
from mottle.io.model_file import Model
from mottle.io.outputs import MARK, Kind, check_output, is_own_picture, replacing
from mottle.tasks.map.examples import ExampleFinder, Readable, encoded
from mottle.tasks.map.grids import BLOCK, Edges, Grid, Reduction, blocks_of
from mottle.tasks.map.maps import AREA_COLUMNS, BACKGROUND, DAMAGED, MappedPicture, Preview, legend_of
from mottle.tasks.map.outlines import write_geojson

AREAS_FILE = "areas.csv"
MODEL_FILE = "textures.mottle"

_PREVIEW_SIDE = 1200
_MICRONS_A_CENTIMETER = 10_000
_TIFF_TILE_STEP = 16
_CLASSIC_TIFF_CELLS = 2**32 - 2**26


class MapFiles(NamedTuple):
    labels: Path
    uncertainty: Path
    outlines: Path

    @classmethod
    def of(cls, folder: Path, stem: str) -> "MapFiles":
        return cls(*(folder / f"{stem}.{end}" for end in ("labels.tiff", "uncertainty.tiff", "geojson")))


def check_outputs(folder: Path, stems: Iterable[str], inputs: Iterable[object]) -> None:
    """Refuse, before any work, if a picture's files or the areas would replace an input or another's file."""
    # Comparing each of hundreds of outputs with each of hundreds of inputs would take seconds.
    by_identity = {_identity(each): each for each in inputs if isinstance(each, str | os.PathLike)}

    def check(path: Path, kind: Kind, columns: Sequence[str] | None = None) -> None:
        check_output(path, kind, [by_identity.get(_identity(path))], columns=columns)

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


def _identity(path: str | os.PathLike[str]) -> object:
    with suppress(OSError, ValueError):
        status = Path(path).stat()
        return status.st_dev, status.st_ino
    return os.fspath(path)


def finish_picture(
    name: str,
    stem: str,
    folder: Path | None,
    *,
    slide: Readable,
    display: Callable[[Array], Array],
    labels: Grid,
    uncertainty: Grid | None,
    stride: int,
    overview: Array,
    names: Sequence[str],
    model: str | None = None,
) -> MappedPicture:
    """Measure a picture's labels and, given a folder, write its TIFFs and GeoJSON there.

    Each grid has a cell for every ``stride`` working pixels, or part of that, and is read in blocks.
    ``model`` is the `model_digest` of what made the labels.
    """
    edges, legend = Edges.of(slide.shape, slide.full_shape, stride), legend_of(names)
    for grid in (labels, uncertainty):
        if grid is not None and tuple(grid.shape) != edges.shape:
            raise DataError(f"the map of {name} has {grid.shape} cells where {edges.shape} cover the picture")
    picture = Image.fromarray(overview)
    picture.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE))
    reduced, finder, areas = Reduction(edges, picture.size[::-1]), ExampleFinder(stride), np.zeros(256)
    for block in blocks_of(labels):
        areas += edges.around(block).areas(block.cells)
        reduced.add(block)
        finder.add(block)
    present = np.flatnonzero(areas).tolist()
    if unnamed := sorted(set(present) - legend.keys()):
        raise DataError(f"the map of {name} has the label {unnamed[0]}, but only {len(names)} are named")
    preview = Preview(
        encoded(np.asarray(picture), "jpeg"),
        encoded(reduced.pixels, "png"),
        None if uncertainty is None else encoded(_reduced(uncertainty, edges, reduced.pixels.shape), "png"),
    )
    examples = finder.cut(slide, display)

    files = None if folder is None else MapFiles.of(folder.absolute(), stem)
    scale = _scale_of(slide, stride)
    meaning = {"background": BACKGROUND, "damaged": DAMAGED, "names": dict(enumerate(map(str, names), 1))}
    labels_tiff = _saved(files.labels if files else None, labels, meaning | scale | {"model": model})
    uncertainty_tiff = None
    if uncertainty is not None:
        unit = {"uncertainty": "value / 255"}
        uncertainty_tiff = _saved(files.uncertainty if files else None, uncertainty, unit | scale)
    elif files and is_own_picture(files.uncertainty):
        with explained(files.uncertainty):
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
        preview=preview,
        examples=examples,
        labels_tiff=labels_tiff,
        uncertainty_tiff=uncertainty_tiff,
    )


def _reduced(grid: Grid, edges: Edges, shape: tuple[int, int]) -> Array:
    reduction = Reduction(edges, shape)
    for block in blocks_of(grid):
        reduction.add(block)
    return reduction.pixels


def _scale_of(slide: Readable, stride: int) -> dict[str, Any]:
    height, width = map(int, slide.full_shape)
    cell_height, cell_width = stride * height / slide.shape[0], stride * width / slide.shape[1]
    return {
        "full_width": width,
        "full_height": height,
        "cell_width": cell_width,
        "cell_height": cell_height,
        "full_microns_per_pixel": slide.full_microns_per_pixel,
    }


def _saved(path: Path | None, grid: Grid, description: dict[str, Any]) -> Path | bytes:
    """Where the grid's TIFF was written or, without a path, its bytes."""
    if path is None:
        stream = io.BytesIO()
        _write_tiff(stream, grid, description)
        return stream.getvalue()
    with replacing(path, "picture") as temporary:
        _write_tiff(temporary, grid, description)
    return path


def _write_tiff(target: Path | io.BytesIO, grid: Grid, description: dict[str, Any]) -> None:
    import tifffile

    rows, columns = grid.shape
    resolution = None
    if microns := description["full_microns_per_pixel"]:
        across, down = (microns * description[side] for side in ("cell_width", "cell_height"))
        resolution = (_MICRONS_A_CENTIMETER / across, _MICRONS_A_CENTIMETER / down)
    tifffile.imwrite(
        target,
        (block.cells for block in blocks_of(grid)),
        shape=(rows, columns),
        dtype=np.uint8,
        tile=[min(BLOCK, side + -side % _TIFF_TILE_STEP) for side in (rows, columns)],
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
