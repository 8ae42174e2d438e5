"""Opens the TIFF family. tifffile parses the headers; tiles go straight from the file to their codec."""

import os
import re
import threading
import weakref
from functools import partial
from html import unescape
from pathlib import Path

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffFile, TiffPage

from mottle._core.arrays import Array, Range
from mottle._core.geometry import Box
from mottle.errors import PictureError
from mottle.images.codecs.formats import CUT_SHORT, quiet_decoders
from mottle.images.codecs.jpeg import JPEG_END, was_padded
from mottle.images.codecs.photometric import (
    LOW_ALPHA,
    ORIENTATION_TAG,
    full_scale,
    is_lighter,
    to_gray_or_rgb,
)
from mottle.images.codecs.tiff import (
    correct_tags,
    gray_samples,
    has_alpha,
    needs_libtiff,
    read_tiff,
    require_flat,
    require_segments,
    to_display_colors,
)
from mottle.images.slides.pyramid import Level, Pyramid, is_scanned, pixel_microns

_UNIT_MICRONS = {2: 25400.0, 3: 1e4, 4: 1e3, 5: 1.0}
"""The length of each value of the ResolutionUnit tag."""
_FINEST_PRINT = 10.0  # 2,540 dpi. Coarser resolution tags are about paper, or are some program's default.
_RAW_TILE = (64, 2048)
_PROBED_TILES = 16
_DRAWING_PIXELS = 2**26
"""A larger picture with transparency is taken for a scan, and is not checked for being a faint drawing."""


def tiff_pyramid(path: Path, tiff: TiffFile) -> Pyramid | None:
    """The first picture and its smaller levels, or None if it can be shown rightly only when read whole.

    The pyramid has its own handle, so ``tiff`` may then be closed.
    """
    first = tiff.pages.first
    correct_tags(first)
    require_flat(tiff, first)
    if first.tags.valueof(ORIENTATION_TAG) in range(2, 9):
        return None
    scale = _stated_microns(tiff)
    if needs_libtiff(first):
        return _libtiff_pyramid(path, first, scale)
    file = _SharedFile(path)
    pages = [_Page(file, page, tiff.is_svs) for page in [first, *_smaller_levels(tiff)]]
    peak = pages[0].peak() if "MaxSampleValue" in first.tags and first.bitspersample > 8 else 0
    for page in pages:
        page.highest = peak
    pixel, value_range = pages[0].to_pixels(np.zeros((1, 1, first.samplesperpixel), first.dtype))
    if has_alpha(first) and not tiff.is_svs and pages[0].is_faint():
        return None
    # A microscope's camera writes strips, and what it shows need not lie on glass.
    is_slide = tiff.is_svs or (is_scanned(scale, pixel) and (first.is_tiled or len(pages) > 1))
    levels = [Level(page.shape, page.tile_shape, page.decode) for page in pages]
    return Pyramid(levels, pixel, value_range, scale, is_slide)


def _stated_microns(tiff: TiffFile) -> float | None:
    """Microns per pixel from Aperio's, OME's or ImageJ's description, or else from the resolution tags."""
    page = tiff.pages.first
    if tiff.is_svs and (stated := re.search(r"\|\s*MPP\s*=\s*([^|]+)", page.description)):
        side = stated[1].replace(",", ".")  # Scanners write it in their computer's locale.
        return pixel_microns(side, side)
    if tiff.is_ome and (pixels := re.search(r"<(?:\w+:)?Pixels\b[^>]*>", page.description)):
        sizes = dict(re.findall(r"""PhysicalSize(\w+)=["']([^"']*)""", unescape(pixels[0])))
        if "X" in sizes:
            return pixel_microns(sizes["X"], sizes.get("Y", sizes["X"]), sizes.get("XUnit", "µm"))
    if "XResolution" not in page.tags or min(page.resolution) <= 0:
        return None
    width, height = (1 / density for density in page.resolution)
    if unit := (tiff.imagej_metadata or {}).get("unit"):
        return pixel_microns(width, height, str(unit))
    length = _UNIT_MICRONS.get(page.resolutionunit, 0)
    scale = pixel_microns(width * length, height * length)
    return scale if scale and scale < _FINEST_PRINT else None


def _libtiff_pyramid(path: Path, page: TiffPage, scale: float | None) -> Pyramid:
    """A page that only libtiff decodes, as one tile."""
    shape = (page.imagelength, page.imagewidth)
    pixel = np.zeros((1, 1, 3) if page.samplesperpixel >= 3 else (1, 1), np.uint8)
    level = Level(shape, shape, lambda *_: np.ascontiguousarray(to_gray_or_rgb(read_tiff(path).pixels)))
    return Pyramid([level], pixel, None, scale, is_scanned(scale, pixel) and page.is_tiled)


def _smaller_levels(tiff: TiffFile) -> list[TiffPage]:
    first = tiff.pages.first
    if (first.compression, first.photometric) == (COMPRESSION.JPEG_2000_LOSSY, PHOTOMETRIC.YCBCR):
        return []  # libvips converts to YCbCr once more for each level, which spoils their colours.
    try:
        pages = [level.keyframe for level in tiff.series[0].levels[1:]]
    except Exception:  # Their headers lie at the end of a file cut short; the full size may still serve.
        return []
    for page in pages:
        correct_tags(page)
    kind = (first.samplesperpixel, first.bitspersample, first.dtype)
    return [page for page in pages if (page.samplesperpixel, page.bitspersample, page.dtype) == kind]


class _SharedFile:
    """A file that many threads read at once."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        weakref.finalize(self, os.close, self._descriptor)
        self.size = os.fstat(self._descriptor).st_size
        self._lock = threading.Lock()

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

    def __init__(self, file: _SharedFile, page: TiffPage, on_glass: bool) -> None:
        if page.dtype is None or page.compression not in TIFF.DECOMPRESSORS:
            compression = getattr(page.compression, "name", page.compression)
            raise PictureError(
                f"its compression ({compression}) or type is not supported; save it as another TIFF"
            )
        self._file, self._page, self._on_glass = file, page, on_glass
        self._offsets, self._counts = page.dataoffsets, page.databytecounts
        self._codec, self._tables = page.decode, page.jpegtables
        self._stored_type = page.dtype.newbyteorder(page.parent.byteorder)
        self._planes = page.samplesperpixel if page.planarconfig == PLANARCONFIG.SEPARATE else 1
        self._plane_samples = page.samplesperpixel // self._planes
        self.shape = (page.imagelength, page.imagewidth)
        strip = (min(page.rowsperstrip, page.imagelength), page.imagewidth)
        self._segment = (page.tilelength, page.tilewidth) if page.is_tiled else strip
        self._down, self._across = (
            -(-side // step) for side, step in zip(self.shape, self._segment, strict=True)
        )
        require_segments(page)
        if min(filter(None, self._offsets), default=0) >= file.size:
            raise PictureError(CUT_SHORT)
        self._is_raw = (
            not page.is_tiled
            and (page.compression, page.predictor, page.fillorder) == (COMPRESSION.NONE, 1, 1)
            and page.bitspersample == 8 * page.dtype.itemsize
            and not page.is_subsampled
            and all(self._counts)
        )
        self.tile_shape = _RAW_TILE if self._is_raw else self._segment
        self._is_jpeg = page.compression == COMPRESSION.JPEG
        is_rgb = page.photometric == PHOTOMETRIC.RGB or (
            self._is_jpeg and page.photometric == PHOTOMETRIC.YCBCR
        )
        self._is_rgb8 = (
            is_rgb and (page.samplesperpixel, page.bitspersample) == (3, 8) and page.dtype == np.uint8
        )
        self.highest = 0
        # Converting a pixel now loads the tags that tifffile would otherwise seek after closing the file.
        self.to_pixels(np.zeros((1, 1, page.samplesperpixel), page.dtype))

    def decode(self, row: int, column: int) -> Array:
        return self.to_pixels(self._samples_of(row, column))[0]

    def to_pixels(self, samples: Array) -> tuple[Array, Range | None]:
        """Stored samples as grey or RGB pixels, and their black and white if the file states them."""
        if self._is_rgb8:
            return samples, None
        pixels, value_range = to_display_colors(self._page, samples, self.highest)
        return to_gray_or_rgb(pixels, value_range), value_range

    def peak(self) -> int:
        """The highest value in tiles along the diagonal, which stands for that of the page."""
        last = (np.array(self.shape) - 1) // self.tile_shape
        highest = 0
        for row, column in np.unique(np.linspace(0, last, _PROBED_TILES).astype(int), axis=0).tolist():
            try:
                highest = max(highest, int(self._samples_of(row, column).max()))
            except Exception:  # Reading the tile will report it.
                continue
        return highest

    def is_faint(self) -> bool:
        """Whether a page that is small enough to be a drawing shows little over white."""
        if self.shape[0] * self.shape[1] > _DRAWING_PIXELS:
            return False
        height, width = self.tile_shape
        for tile in Box.from_shape(self.shape).tiles(self.tile_shape):
            try:
                samples = self._samples_of(tile.top // height, tile.left // width)
                pixels, value_range = self.to_pixels(samples[: tile.height, : tile.width])
            except Exception:  # Reading the tile will report it.
                return False
            if not is_lighter(pixels, (1 - 2 * LOW_ALPHA) * full_scale(pixels, value_range)):
                return False
        return True

    def _samples_of(self, row: int, column: int) -> Array:
        read = self._read_raw if self._is_raw else self._read_compressed
        planes = [read(plane, row, column) for plane in range(self._planes)]
        return planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2)

    def _read_compressed(self, plane: int, row: int, column: int) -> Array:
        index = (plane * self._down + row) * self._across + column
        if not (self._offsets[index] and self._counts[index]):  # Writers may leave out empty tiles.
            empty = gray_samples(self._page, 255) if self._on_glass else self._page.nodata
            return np.full((*self._segment, self._plane_samples), empty, self._page.dtype)
        data = self._file.read(self._offsets[index], self._counts[index])
        if self._is_jpeg and data.rfind(JPEG_END) < 0:  # The codec would pad it with grey.
            raise EOFError
        decode = partial(self._decompressed, index)
        samples = decode(data)
        if self._is_jpeg and was_padded(data, samples, decode):
            raise EOFError
        return samples

    def _decompressed(self, index: int, data: bytes) -> Array:
        with quiet_decoders():
            samples = self._codec(data, index, jpegtables=self._tables)[0]
        if samples is None:
            raise EOFError
        return np.asarray(samples[0])

    def _read_raw(self, plane: int, row: int, column: int) -> Array:
        top, left = row * _RAW_TILE[0], column * _RAW_TILE[1]
        width = min(_RAW_TILE[1], self.shape[1] - left)
        size = self._plane_samples * self._stored_type.itemsize
        lines = []
        for y in range(top, min(top + _RAW_TILE[0], self.shape[0])):
            strip, line = divmod(y, self._segment[0])
            start = self._offsets[plane * self._down + strip] + (line * self.shape[1] + left) * size
            lines.append(self._file.read(start, width * size))
        return np.frombuffer(b"".join(lines), self._stored_type).reshape(
            len(lines), width, self._plane_samples
        )
