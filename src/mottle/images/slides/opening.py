"""Opening a source as a pyramid: choosing its reader, noticing changes to it, and keeping a few files open.

mottle reads TIFF and Zarr itself, and other scanners' formats through OpenSlide. Anything else is decoded whole.
"""

import os
from collections.abc import Iterator
from functools import partial
from hashlib import blake2b
from pathlib import Path

import numpy as np

from mottle._core.arrays import Array
from mottle.errors import PictureError, require_extra
from mottle.images.codecs.formats import SIGNATURE_BYTES, VENDOR_SUFFIXES, identify
from mottle.images.codecs.photometric import to_gray_or_rgb
from mottle.images.decode import read_picture
from mottle.images.folders import head_of, is_companion, is_store
from mottle.images.slides.pyramid import Cache, Level, Pyramid, picture_errors, pixel_microns
from mottle.images.sources import Source

_OPEN_FILES = 12
_PICTURE_BYTES = 144 * 2**20
_SAMPLES, _SAMPLE_BYTES = 16, 4096
_OPENSLIDE_TILE = 512

_files: Cache[Pyramid | None] = Cache(_OPEN_FILES, lambda _: 1)
_pictures: Cache[Pyramid] = Cache(
    _PICTURE_BYTES, lambda pyramid: pyramid.levels[0].decode(0, 0).nbytes + 1024
)


def pyramid_of(source: Source, identity: str) -> Pyramid:
    """A source's levels, opened again if this process no longer holds them."""
    path = source.content
    if isinstance(path, np.ndarray):
        return Pyramid.from_array(path)
    key = (path, identity)
    streamed = _files.get(key, lambda: _open(_require_unchanged(source, identity), path))
    return streamed or _pictures.get(key, lambda: _decoded(_require_unchanged(source, identity)))


def identity_of(source: Source) -> str:
    """A digest that changes with the content, found without reading all of a file."""
    content = source.content
    digest = blake2b(repr((source.box, source.stated_size)).encode(), digest_size=16)
    if isinstance(content, np.ndarray):
        digest.update(f"{content.dtype.str}{content.shape}".encode())
        digest.update(np.ascontiguousarray(content).data)
        return digest.hexdigest()
    with picture_errors("file"):
        for part in _files_of(content):
            state = part.stat()
            digest.update(f"{state.st_size} {state.st_mtime_ns} ".encode())
            digest.update(b"" if part == content else os.fsencode(part.relative_to(content.parent)))
        if content.is_file():
            with content.open("rb") as stream:
                last = max(0, os.fstat(stream.fileno()).st_size - _SAMPLE_BYTES)
                for sample in range(_SAMPLES + 1):
                    stream.seek(last * sample // _SAMPLES)
                    digest.update(stream.read(_SAMPLE_BYTES))
    return digest.hexdigest()


def _files_of(path: Path) -> Iterator[Path]:
    """Every file that holds some of a slide, in a repeatable order."""
    roots = [path]
    if path.suffix[1:].lower() in VENDOR_SUFFIXES:
        roots += sorted(each for each in path.parent.iterdir() if is_companion(path, each.name))
    for root in roots:
        if not root.is_dir():
            yield root
        for folder, folders, files in os.walk(root):
            folders.sort()
            yield from (Path(folder, name) for name in sorted(files))


def _require_unchanged(source: Source, identity: str) -> Source:
    if identity_of(source) != identity:
        raise PictureError("it changed while it was being read; run the command again")
    return source


def _open(source: Source, path: Path) -> Pyramid | None:
    """A file's pyramid, or None if it has to be decoded whole."""
    if source.box or source.stated_size:
        return None
    if is_store(path):
        from mottle.images.slides.ome_zarr import zarr_pyramid

        with picture_errors("Zarr store"):
            return zarr_pyramid(path)
    if path.suffix[1:].lower() in VENDOR_SUFFIXES:
        with picture_errors("slide"):
            return _openslide_pyramid(path)
    if identify(head_of(path, SIGNATURE_BYTES)) == "tiff":
        from tifffile import TiffFile

        from mottle.images.slides.tiled_tiff import tiff_pyramid

        with picture_errors("TIFF file"), TiffFile(path) as tiff:
            is_vendor = tiff.is_ndpi or tiff.is_scn or tiff.is_bif or tiff.is_philips
            return _openslide_pyramid(path) if is_vendor else tiff_pyramid(path, tiff)
    return None


def _decoded(source: Source) -> Pyramid:
    picture = read_picture(source)
    return Pyramid.from_array(picture.pixels, picture.value_range)


def _openslide_pyramid(path: Path) -> Pyramid:
    """A slide's levels, with white wherever nothing was scanned."""
    try:
        require_extra("openslide", "slides", "reading this scanner's format")
    except Exception as error:  # The other slides of a run may not need it.
        raise PictureError(str(error)) from error
    reader = _OpenSlideReader(path)
    levels = [
        Level((height, width), (_OPENSLIDE_TILE, _OPENSLIDE_TILE), partial(reader.decode, index))
        for index, (width, height) in enumerate(reader.handle.level_dimensions)
    ]
    stated = reader.handle.properties
    scale = pixel_microns(stated.get("openslide.mpp-x"), stated.get("openslide.mpp-y"))
    is_slide = stated.get("openslide.vendor") != "generic-tiff"
    return Pyramid(levels, np.zeros((1, 1, 3), np.uint8), None, scale, is_slide)


class _OpenSlideReader:
    """An OpenSlide handle, replaced whenever a bad tile has spoilt it for good."""

    def __init__(self, path: Path) -> None:
        from openslide import OpenSlide

        self._open = partial(OpenSlide, path)
        self.handle = self._open()
        self._downsamples = self.handle.level_downsamples

    def decode(self, level: int, row: int, column: int) -> Array:
        from openslide import OpenSlideError

        step = _OPENSLIDE_TILE * self._downsamples[level]
        region = ((round(column * step), round(row * step)), level, (_OPENSLIDE_TILE, _OPENSLIDE_TILE))
        try:
            tile = self.handle.read_region(*region)
        except OpenSlideError:
            # Another tile may be to blame. Only a handle that no other thread uses can tell.
            fresh = self._open()
            tile = fresh.read_region(*region)
            self.handle = fresh
        return np.ascontiguousarray(to_gray_or_rgb(np.asarray(tile)))
