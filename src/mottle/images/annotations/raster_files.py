"""Reads a label picture's stored values or colours into runs. A TIFF of any size is read a tile at a time."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mottle._core.arrays import Array
from mottle._core.geometry import Shape
from mottle.errors import DataError, MottleError
from mottle.images.annotations.runs import Runs
from mottle.images.codecs.direct import read_png
from mottle.images.codecs.formats import (
    CUT_SHORT,
    PNG_DEPTH_OFFSET,
    SIGNATURE_BYTES,
    decoding_error,
    identify,
    quiet_decoders,
)
from mottle.images.codecs.photometric import ORIENTATION_TAG, require_size, upright
from mottle.images.codecs.pillow import open_image, pixels_of

if TYPE_CHECKING:
    from tifffile import TiffPage

OPAQUE, WHITE = 255 << 24, 0xFFFFFFFF
NO_DATA = -(2**53)
"""Stands for NaN, a masked pixel and a TIFF's no-data value."""
PHOTO = (
    "it looks like a photo, not like marks: give a label picture, or paint on a new transparent layer "
    "and export that layer alone"
)

_BAND_PIXELS = 2**22
_MOST_RUNS = 20_000_000
_BUSY_SHARE, _BUSY_VALUES = 0.5, 100
"""A photo changes at this share of its pixels or more, among so many values."""
_KNOWN_BLANKS = 64


@dataclass(frozen=True, eq=False)
class RasterFile:
    runs: Runs
    """Of numbers or, if ``in_color``, of RGBA with red in the lowest byte, which is 0 where it is transparent."""

    in_color: bool = False
    is_bilevel: bool = False
    is_lossy: bool = False
    palette: Array | None = None
    """Packed RGBA by number."""

    description: dict[str, Any] = field(default_factory=dict)
    """What a label TIFF of mottle's own says of itself."""


def read_raster(content: Path | Array) -> RasterFile:
    if not isinstance(content, Path):
        return _from_array(content)
    try:
        with content.open("rb") as stream:
            format_name = identify(head := stream.read(SIGNATURE_BYTES))
        if head.startswith(b"\x93NUMPY"):
            return _from_array(np.load(content, mmap_mode="r"))
        if format_name is None:
            raise DataError("it is neither a picture nor GeoJSON" if head else "the file is empty")
        with quiet_decoders():
            if format_name == "tiff":
                return _read_tiff(content)
            if format_name == "png" and head[PNG_DEPTH_OFFSET] == 16:  # Pillow cuts three channels to 8 bits.
                return _from_array(read_png(content.read_bytes()).pixels)
            return _read_with_pillow(content)
    except MottleError:
        raise
    except Exception as error:  # On damaged input, decoders raise nearly every kind of exception.
        raise decoding_error("picture", error) from error


def packed(colors: Array) -> Array:
    """uint8 RGB or RGBA as one number each."""
    rgba = np.full((*colors.shape[:-1], 4), 255, np.uint8)
    rgba[..., : colors.shape[-1]] = colors
    numbers = rgba.view("<u4")[..., 0]
    return np.where(numbers >> 24, numbers, 0) if colors.shape[-1] == 4 else numbers


def unpacked(numbers: Array) -> Array:
    """(n, 4) int64 RGBA."""
    return np.asarray(numbers[:, None].astype(np.int64) >> np.array([0, 8, 16, 24]) & 255)


def _from_array(pixels: Array) -> RasterFile:
    if pixels.ndim == 3 and len(pixels) == 1 and pixels.shape[2] > 4:
        pixels = pixels[0]
    if pixels.ndim not in (2, 3) or not pixels.size or np.atleast_3d(pixels).shape[2] > 4:
        raise DataError(
            f"it has the shape {pixels.shape}: give one number or colour for each pixel, not slices"
        )
    pixels = np.atleast_3d(pixels)
    if pixels.dtype != np.uint8 and pixels.shape[2] > 1:
        pixels = _narrowed(pixels)
    rows = max(1, _BAND_PIXELS // pixels.shape[1])
    bands = ((top, 0, pixels[top : top + rows]) for top in range(0, len(pixels), rows))
    return RasterFile(_encoded(pixels.shape[:2], bands), pixels.shape[2] > 1, pixels.dtype == bool)


def _narrowed(pixels: Array) -> Array:
    """Deep colours as uint8, or one channel if three hold the same whole numbers."""
    if (
        pixels.shape[2] == 3
        and (pixels == pixels[..., :1]).all()
        and (pixels.dtype.kind != "f" or pixels.max() > 1)
    ):
        return pixels[..., :1]
    peak = pixels.max()
    white = 1 if pixels.dtype.kind in "bf" and peak <= 1 else 255 if peak <= 255 else 65535
    return np.asarray(np.rint(np.nan_to_num(pixels * (255 / white)).clip(0, 255)), np.uint8)


def _encoded(shape: Shape, windows: Iterator[tuple[int, int, Array]]) -> Runs:
    parts, count = [], 0
    for top, left, samples in windows:
        parts.append(Runs.of(_numbers(samples[: shape[0] - top, : shape[1] - left]), shape, top, left))
        count += len(parts[-1])
        if count > _MOST_RUNS:
            raise DataError(f"it changes value more than {_MOST_RUNS:,} times, so {PHOTO}")
    runs = Runs.joined(shape, parts)
    alphas = runs.values >> 24
    busy = runs.values[(alphas == 0) | (alphas == 255)]  # A soft brush changes at every pixel too.
    if (
        len(busy) > _BUSY_SHARE * shape[0] * shape[1]
        and len(np.unique(busy[:: 1 + count // 9999])) > _BUSY_VALUES
    ):
        # JPEG's ripples around close strokes are as busy, but they stay near a few colours.
        coarse = np.bincount(np.unique(runs.values & 0xF0F0F0, return_inverse=True)[1], runs.lengths)
        if coarse.max() < _BUSY_SHARE * shape[0] * shape[1]:
            raise DataError(PHOTO)
    return runs


def _numbers(samples: Array) -> Array:
    if samples.shape[2] > 1:
        samples = np.ma.filled(samples, 0)
        return packed(samples[..., [0, 0, 0, 1]] if samples.shape[2] == 2 else samples)
    values = samples[..., 0]
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(float), np.nan)
    if values.dtype.kind == "f":  # The lowest float is a no-data value too.
        values = np.where(np.abs(values, dtype=np.float64) < -NO_DATA, values, np.float64(NO_DATA))
    if values.dtype.kind not in "buif" or (values.dtype.kind == "f" and (values != np.rint(values)).any()):
        raise DataError(
            "it holds values that are not whole numbers: number the classes from 1, with 0 for unmarked"
        )
    return values


def _read_with_pillow(path: Path) -> RasterFile:
    data = path.read_bytes()
    format_name = identify(data) or ""
    with open_image(data, format_name) as image:
        require_size(*image.size)
        if image.mode != "P":
            is_lossy = format_name in ("jpeg", "heif", "avif") or (
                format_name == "webp" and b"VP8L" not in data[:4096]
            )
            return replace(_from_array(pixels_of(image)), is_lossy=is_lossy)
        image.load()
        ramp = image.crop((0, 0, 256, 1))
        ramp.frombytes(bytes(range(256)))
        indices = upright(np.asarray(image), image.getexif().get(ORIENTATION_TAG))
        return replace(_from_array(indices), palette=packed(np.asarray(ramp.convert("RGBA"))[0]))


def _read_tiff(path: Path) -> RasterFile:
    from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TiffFile

    from mottle.images.codecs.tiff import palette_of, require_flat, require_segments
    from mottle.images.codecs.tiff_bands import no_data_value

    with TiffFile(path) as tiff:
        page = tiff.pages.first
        require_flat(tiff, page)
        require_segments(page)
        if tiff.series[0].size != page.size:
            raise DataError(
                f"it is a stack of the shape {tiff.series[0].shape}: give one number for each pixel"
            )
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))) > tiff.filehandle.size:
            raise DataError(CUT_SHORT)
        samples, orientation = page.samplesperpixel, page.tags.valueof(ORIENTATION_TAG)
        is_plain = samples == 1 or (
            samples <= 4 and page.dtype == np.uint8 and page.planarconfig == PLANARCONFIG.CONTIG
        )
        is_mapped = page.is_memmappable and is_plain
        if is_plain and not is_mapped and orientation not in range(2, 9):
            runs = _encoded((page.imagelength, page.imagewidth), _marked_segments(page))
            file = RasterFile(runs, samples > 1, page.bitspersample == 1)
        else:
            if not is_mapped:
                require_size(page.imagewidth, page.imagelength)
            pixels = page.asarray(out="memmap" if is_mapped else None, maxworkers=1)
            file = _from_array(
                upright(np.moveaxis(pixels, 0, -1) if page.axes == "SYX" else pixels, orientation)
            )
        if (no_data := no_data_value(page)) and not file.in_color:
            values = np.where(file.runs.values == no_data, NO_DATA, file.runs.values)
            file = replace(file, runs=file.runs.with_values(values))
        if page.photometric == PHOTOMETRIC.PALETTE and samples == 1:
            file = replace(file, palette=packed(palette_of(page)))
        with suppress(ValueError, TypeError):
            if {"cell_width", "cell_height", "names"} <= set(description := json.loads(page.description)):
                file = replace(file, description=description)
        return replace(file, is_lossy=page.compression == COMPRESSION.JPEG)


def _marked_segments(page: "TiffPage") -> Iterator[tuple[int, int, Array]]:
    """The top, left and samples of each tile or strip. Blank ones compress alike, so only the first is decoded."""
    require_size(
        *((page.tilewidth, page.tilelength) if page.is_tiled else (page.imagewidth, page.rowsperstrip))
    )
    blanks: set[object] = set()
    for data, index in page.parent.filehandle.read_segments(
        page.dataoffsets, page.databytecounts, buffersize=2**24
    ):
        if data in blanks:
            continue
        samples, (_, _, top, left, _), shape = page.decode(data, index, jpegtables=page.jpegtables)
        if samples is None:  # A sparse file leaves out the tiles that have no data.
            samples = np.full(shape, page.nodata, page.dtype)
        if samples.any():
            yield top, left, samples[0]
        elif len(blanks) < _KNOWN_BLANKS:
            blanks.add(data)
