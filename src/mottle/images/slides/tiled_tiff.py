"""Opens the TIFF family. tifffile parses the headers; tiles go straight from the file to their codec."""

import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffFile, TiffPage

from mottle._core.arrays import Array, Range
from mottle._core.geometry import Box, Shape
from mottle.errors import PictureError
from mottle.images.bands import BandChoice, take_bands
from mottle.images.codecs.formats import CUT_SHORT, quiet_decoders
from mottle.images.codecs.jpeg import JPEG_END, was_padded
from mottle.images.codecs.photometric import (
    LOW_ALPHA,
    ORIENTATION_TAG,
    full_scale,
    is_lighter,
)
from mottle.images.codecs.pixel_size import tiff_microns
from mottle.images.codecs.tiff import (
    SampleConverter,
    correct_tags,
    gray_samples,
    has_alpha,
    is_band_array,
    needs_libtiff,
    read_tiff,
    require_flat,
    require_segments,
)
from mottle.images.codecs.tiff_bands import channel_series, mask_pages
from mottle.images.slides.pyramid import Level, Pyramid, is_scanned, probed_tiles, with_coverage

_RAW_TILE = (64, 2048)
_RAW_LINE_BYTES = 2**15
_ROUNDED_SIDE = 2
_DRAWING_PIXELS = 2**26
"""A larger picture with transparency is taken for a scan, and is not checked for being a faint drawing."""


def tiff_pyramid(path: Path, tiff: TiffFile, choice: BandChoice) -> Pyramid | None:
    """The first picture and its smaller levels, or None if it can be shown rightly only when read whole.

    The pyramid has its own handle, so ``tiff`` may then be closed.
    """
    first = tiff.pages.first
    if is_band_array(tiff):
        return None
    correct_tags(first)
    require_flat(tiff, first)
    series = channel_series(tiff)
    if first.tags.valueof(ORIENTATION_TAG) in range(2, 9) or (series and series.is_multifile):
        return None
    scale = tiff_microns(tiff)
    if needs_libtiff(first):
        return None if choice.chosen or choice.names else _libtiff_pyramid(path, first, scale)
    file = _SharedFile(path)
    parts = [(first, series), *_smaller_levels(tiff, series)]
    pages = [_Page(file, page, tiff.is_svs, channels) for page, channels in parts]
    # The pages will refer to the converter, and a cycle would keep the file open.
    converter = SampleConverter(tiff, choice, copy(pages[0]).probe)
    bands, masks = converter.bands, mask_pages(tiff)
    has_no_data = converter.may_lack_data or bool(masks)
    is_stated = "MaxSampleValue" in first.tags and first.bitspersample > 8
    peak = max((int(part.max()) for part in pages[0].probe()), default=0) if is_stated else 0
    for page in pages:
        mask = _Page(file, masks[page.shape], False) if page.shape in masks else None
        pixel, value_range = page.prepare(converter, peak, mask, has_no_data)
    if has_alpha(first) and not (tiff.is_svs or bands or has_no_data) and pages[0].is_faint():
        return None
    # A microscope's camera writes strips, and what it shows need not lie on glass.
    is_slide = tiff.is_svs or (is_scanned(scale, pixel) and (first.is_tiled or len(pages) > 1))
    levels = [Level(page.shape, page.tile_shape, page.decode) for page in pages]
    pixel = with_coverage(pixel, None) if has_no_data else pixel
    return Pyramid(levels, pixel, value_range, scale, is_slide, bands=bands, has_no_data=has_no_data)


def level_like(path: Path, shape: Shape, choice: BandChoice) -> Level | None:
    """The one tiled page of 8-bit colour that has this shape, to within rounding, if a scanner's TIFF has one."""
    with TiffFile(path) as tiff:
        pages = [
            page
            for page in (each.aspage() for each in tiff.pages)
            if page.is_tiled and page.dtype == np.uint8 and page.samplesperpixel == 3
            if max(abs(page.imagelength - shape[0]), abs(page.imagewidth - shape[1])) <= _ROUNDED_SIDE
        ]
        # What tifffile calls tiles in NDPI are pieces of one JPEG, which do not decode alone.
        if len(pages) != 1 or tiff.is_ndpi or needs_libtiff(pages[0]):
            return None
        correct_tags(pages[0])
        page = _Page(_SharedFile(path), pages[0], True)
        page.prepare(SampleConverter(tiff, choice, list), 0, None, False)
        return Level(page.shape, page.tile_shape, page.decode)


def _libtiff_pyramid(path: Path, page: TiffPage, scale: float | None) -> Pyramid:
    """A page that only libtiff decodes, as one tile."""
    shape = (page.imagelength, page.imagewidth)
    pixel = np.zeros((1, 1, 3) if page.samplesperpixel >= 3 else (1, 1), np.uint8)
    level = Level(shape, shape, lambda *_: np.ascontiguousarray(read_tiff(path).pixels))
    return Pyramid([level], pixel, None, scale, is_scanned(scale, pixel) and page.is_tiled)


def _smaller_levels(tiff: TiffFile, channels: Any) -> list[tuple[TiffPage, Any]]:
    """Each level's first page, and its series if the full size has ``channels`` as pages."""
    first = tiff.pages.first
    if (first.compression, first.photometric) == (COMPRESSION.JPEG_2000_LOSSY, PHOTOMETRIC.YCBCR):
        return []  # libvips converts to YCbCr once more for each level, which spoils their colours.
    try:
        levels: list[tuple[TiffPage, Any]] = [
            (level.keyframe, level if channels else None) for level in tiff.series[0].levels[1:]
        ]
        if channels:
            levels = [each for each in levels if len(each[1]) == len(channels) and None not in each[1].pages]
    except Exception:  # Their headers lie at the end of a file cut short; the full size may still serve.
        return []
    for page, _ in levels:
        correct_tags(page)
    kind = (first.samplesperpixel, first.bitspersample, first.dtype)
    return [
        each for each in levels if (each[0].samplesperpixel, each[0].bitspersample, each[0].dtype) == kind
    ]


class _Plane(NamedTuple):
    """Where the tiles or strips of one band lie, or those of all if they are interleaved."""

    offsets: Sequence[int]
    counts: Sequence[int]
    tables: bytes | None


def _planes_of(page: TiffPage, channels: Any, segments: int) -> list[_Plane]:
    if channels and channels.is_truncated:  # Past 4 GB, ImageJ writes one header for all the channels.
        shifts = range(0, channels.nbytes, page.nbytes)
        return [
            _Plane([at + shift for at in page.dataoffsets], page.databytecounts, None) for shift in shifts
        ]
    if channels:
        return [_Plane(each.dataoffsets, each.databytecounts, each.jpegtables) for each in channels.pages]
    count = page.samplesperpixel if page.planarconfig == PLANARCONFIG.SEPARATE else 1
    spans = (slice(plane * segments, (plane + 1) * segments) for plane in range(count))
    return [_Plane(page.dataoffsets[span], page.databytecounts[span], page.jpegtables) for span in spans]


class _SharedFile:
    """A file that many threads read at once."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        weakref.finalize(self, os.close, self._descriptor)
        self.size = os.fstat(self._descriptor).st_size
        self._lock = threading.Lock()
        self.key = object()
        """Stands for it in a cache, without keeping it open."""

    def read(self, offset: int, count: int) -> bytes:
        if offset + count > self.size:
            raise EOFError
        if hasattr(os, "pread"):
            return os.pread(self._descriptor, count, offset)
        with self._lock:  # Windows
            os.lseek(self._descriptor, offset, os.SEEK_SET)
            return os.read(self._descriptor, count)


class _Page:
    """One level's tiles or strips. Uncompressed strips, however large, are cut into tiles of our own."""

    def __init__(self, file: _SharedFile, page: TiffPage, on_glass: bool, channels: Any = None) -> None:
        if page.dtype is None or page.compression not in TIFF.DECOMPRESSORS:
            compression = getattr(page.compression, "name", page.compression)
            raise PictureError(
                f"its compression ({compression}) or type is not supported; save it as another TIFF"
            )
        self._file, self._page, self._on_glass = file, page, on_glass
        self._codec = page.decode
        self._stored_type = page.dtype.newbyteorder(page.parent.byteorder)
        self._plane_samples = 1 if page.planarconfig == PLANARCONFIG.SEPARATE else page.samplesperpixel
        self.shape = (page.imagelength, page.imagewidth)
        strip = (min(page.rowsperstrip, page.imagelength), page.imagewidth)
        self._segment = (page.tilelength, page.tilewidth) if page.is_tiled else strip
        self._down, self._across = (
            -(-side // step) for side, step in zip(self.shape, self._segment, strict=True)
        )
        require_segments(page)
        self._planes = _planes_of(page, channels, self._down * self._across)
        if min(filter(None, page.dataoffsets), default=0) >= file.size:
            raise PictureError(CUT_SHORT)
        self._is_raw = (
            not page.is_tiled
            and (page.compression, page.predictor, page.fillorder) == (COMPRESSION.NONE, 1, 1)
            and page.bitspersample == 8 * page.dtype.itemsize
            and not page.is_subsampled
            and all(all(plane.counts) for plane in self._planes)
        )
        pixel_bytes = len(self._planes) * self._plane_samples * page.dtype.itemsize
        raw_tile = (_RAW_TILE[0], min(_RAW_TILE[1], max(1, _RAW_LINE_BYTES // pixel_bytes)))
        self.tile_shape = raw_tile if self._is_raw else self._segment
        self._is_jpeg = page.compression == COMPRESSION.JPEG
        is_rgb = page.photometric == PHOTOMETRIC.RGB or (
            self._is_jpeg and page.photometric == PHOTOMETRIC.YCBCR
        )
        self._is_rgb8 = (
            is_rgb and (page.samplesperpixel, page.bitspersample) == (3, 8) and page.dtype == np.uint8
        )

    def prepare(
        self, converter: SampleConverter, peak: int, mask: "_Page | None", has_no_data: bool
    ) -> tuple[Array, Range | None]:
        """Say how to decode, and return any one pixel with its black and white if the file states them."""
        self._converter, self._peak, self._has_no_data = converter, peak, has_no_data
        self._is_rgb8 = self._is_rgb8 and not (converter.bands or has_no_data)
        self._mask = mask and Pyramid(
            [Level(mask.shape, mask.tile_shape, mask._samples_of)], np.zeros((1, 1, 1), np.uint8)
        )
        # Converting a pixel now loads the tags that tifffile would otherwise seek after closing the file.
        count = len(converter.wanted or ()) or self._page.samplesperpixel
        blank = np.zeros((1, 1, count), self._page.dtype)
        return converter.convert(self._page, blank, None, peak, whole=True)[:2]

    def decode(self, row: int, column: int) -> Array:
        samples, masked = self._samples_of(row, column, self._converter.wanted), None
        if self._is_rgb8:
            return samples
        if self._mask:
            height, width = self.tile_shape
            box = Box(column * width, row * height, width, height).clipped(self.shape)
            samples = samples[: box.height, : box.width]
            masked = self._mask.read((self._file.key, self.shape), 0, box)[0][..., 0] == 0
        pixels, _, missing = self._converter.convert(self._page, samples, masked, self._peak)
        return with_coverage(pixels, missing) if self._has_no_data else pixels

    def probe(self) -> Iterator[Array]:
        """All the samples of a few tiles, which stand for those of the page."""
        return probed_tiles(self.shape, self.tile_shape, self._samples_of)

    def is_faint(self) -> bool:
        """Whether a page that is small enough to be a drawing shows little over white."""
        if self.shape[0] * self.shape[1] > _DRAWING_PIXELS:
            return False
        height, width = self.tile_shape
        for tile in Box.from_shape(self.shape).tiles(self.tile_shape):
            try:
                samples = self._samples_of(tile.top // height, tile.left // width)
                samples = samples[: tile.height, : tile.width]
                pixels, value_range, _ = self._converter.convert(self._page, samples, None, self._peak)
            except Exception:  # Reading the tile will report it.
                return False
            if not is_lighter(pixels, (1 - 2 * LOW_ALPHA) * full_scale(pixels, value_range)):
                return False
        return True

    def _samples_of(self, row: int, column: int, wanted: list[int] | None = None) -> Array:
        read = self._read_raw if self._is_raw else self._read_compressed
        if len(self._planes) == 1:
            return take_bands(read(self._planes[0], row, column), wanted)
        planes = self._planes if wanted is None else [self._planes[index] for index in wanted]
        return np.concatenate([read(plane, row, column) for plane in planes], axis=2)

    def _read_compressed(self, plane: _Plane, row: int, column: int) -> Array:
        index = row * self._across + column
        if not (plane.offsets[index] and plane.counts[index]):  # Writers may leave out empty tiles.
            empty = gray_samples(self._page, 255) if self._on_glass else self._page.nodata
            return np.full((*self._segment, self._plane_samples), empty, self._page.dtype)
        data = self._file.read(plane.offsets[index], plane.counts[index])
        decode = partial(self._decompressed, index, plane.tables)
        if not self._is_jpeg:  # libjpeg's binding logs nothing.
            with quiet_decoders():
                return decode(data)
        # The codec pads what is cut short with grey.
        if data.rfind(JPEG_END) < 0 or was_padded(data, samples := decode(data), decode):
            raise EOFError
        return samples

    def _decompressed(self, index: int, tables: bytes | None, data: bytes) -> Array:
        samples = self._codec(data, index, jpegtables=tables)[0]
        if samples is None:
            raise EOFError
        return cast(Array, samples[0])

    def _read_raw(self, plane: _Plane, row: int, column: int) -> Array:
        top, left = row * self.tile_shape[0], column * self.tile_shape[1]
        width = min(self.tile_shape[1], self.shape[1] - left)
        size = self._plane_samples * self._stored_type.itemsize
        lines = []
        for y in range(top, min(top + self.tile_shape[0], self.shape[0])):
            strip, line = divmod(y, self._segment[0])
            lines.append(
                self._file.read(plane.offsets[strip] + (line * self.shape[1] + left) * size, width * size)
            )
        return np.frombuffer(b"".join(lines), self._stored_type).reshape(
            len(lines), width, self._plane_samples
        )
