"""Opening a source as a pyramid: choosing its reader, noticing changes to it, and keeping a few files open.

mottle reads TIFF and Zarr itself, and other scanners' formats through OpenSlide. Anything else is decoded whole.
"""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from xxhash import xxh3_128

from mottle._core.geometry import Box
from mottle.errors import PictureError
from mottle.images.bands import EVERY_BAND, BandChoice
from mottle.images.codecs.formats import SIGNATURE_BYTES, VENDOR_SUFFIXES, identify
from mottle.images.decode import checked_box, read_picture
from mottle.images.folders import dicom_series, head_of, is_companion, is_store
from mottle.images.slides.pyramid import Cache, Pyramid, picture_errors, with_coverage
from mottle.images.slides.scanner_formats import openslide_pyramid
from mottle.images.sources import Source

_OPEN_FILES = 12
_PICTURE_BYTES = 144 * 2**20
_SAMPLES, _SAMPLE_BYTES = 16, 4096

_files: Cache[Pyramid | None] = Cache(_OPEN_FILES, lambda _: 1)
_pictures: Cache[Pyramid] = Cache(
    _PICTURE_BYTES, lambda pyramid: pyramid.levels[0].decode(0, 0).nbytes + 1024
)


def pyramid_of(source: Source, identity: str, bands: BandChoice = EVERY_BAND) -> Pyramid:
    """A source's levels, opened again if this process no longer holds them."""
    path = source.content
    if isinstance(path, np.ndarray):
        return Pyramid.from_array(path)
    key = (path, identity, bands)
    streamed = _files.get(key, lambda: _open(_require_unchanged(source, identity), path, bands))
    return streamed or _pictures.get(
        key, lambda: decoded_pyramid(_require_unchanged(source, identity), bands)
    )


def identity_of(source: Source) -> str:
    """A digest that changes with the content, found without reading all of a file."""
    content = source.content
    digest = xxh3_128(repr((source.box, source.stated_size)).encode())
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
    if series := dicom_series(path):
        roots += sorted(
            each for each in path.parent.iterdir() if each != path and dicom_series(each) == series
        )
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


def _open(source: Source, path: Path, bands: BandChoice) -> Pyramid | None:
    """The pyramid of a file or its box, or None if it has to be decoded whole."""
    pyramid = open_pyramid(path, bands)
    if pyramid is None:
        return None
    box, whole = checked_box(source, pyramid.levels[0].shape), Box.from_shape(pyramid.levels[0].shape)
    return pyramid if box == whole else pyramid.cropped(box)


def open_pyramid(path: Path, bands: BandChoice) -> Pyramid | None:
    """The levels of a file that has tiles or strips, or else None."""
    if is_store(path):
        from mottle.images.slides.ome_zarr import zarr_pyramid

        with picture_errors("Zarr store"):
            return zarr_pyramid(path, bands)
    if path.suffix[1:].lower() in VENDOR_SUFFIXES:
        with picture_errors("slide"):
            return openslide_pyramid(path, bands)
    if identify(head_of(path, SIGNATURE_BYTES)) == "tiff":
        from tifffile import TiffFile

        from mottle.images.slides.tiled_tiff import tiff_pyramid

        with picture_errors("TIFF file"), TiffFile(path) as tiff:
            is_vendor = tiff.is_ndpi or tiff.is_scn or tiff.is_bif or tiff.is_philips
            return openslide_pyramid(path, bands) if is_vendor else tiff_pyramid(path, tiff, bands)
    return None


def decoded_pyramid(source: Source, bands: BandChoice) -> Pyramid:
    """A picture that is decoded whole, as one level."""
    picture = read_picture(source, bands=bands)
    has_no_data = picture.missing is not None
    pixels = with_coverage(picture.pixels, picture.missing) if has_no_data else picture.pixels
    pyramid = Pyramid.from_array(pixels, picture.value_range)
    return replace(pyramid, bands=picture.bands, has_no_data=has_no_data)
