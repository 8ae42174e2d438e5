"""Reads a box of a file: by its window if the file has tiles or strips, and otherwise from a picture that is kept."""

from collections.abc import Callable
from pathlib import Path
from stat import S_ISDIR

from mottle._core.geometry import Box, Shape
from mottle.errors import PictureError
from mottle.images.bands import EVERY_BAND, BandChoice
from mottle.images.codecs.photometric import Decoded, require_size
from mottle.images.decode import checked_box, cropped, read_file
from mottle.images.slides.opening import identity_of, open_pyramid
from mottle.images.slides.pyramid import Cache, Pyramid, split_coverage
from mottle.images.sources import Source

_OPEN_FILES = 12
_PICTURE_BYTES = 144 * 2**20
_SMALL_PIXELS = 2**24

_files: Cache[Pyramid | None] = Cache(_OPEN_FILES, lambda _: 1)
_pictures: Cache[Decoded] = Cache(_PICTURE_BYTES, lambda decoded: decoded.pixels.nbytes + 2**16)


def read_box(source: Source, path: Path, bands: BandChoice) -> Decoded:
    """The part of a file that a source's box gives."""
    key, pyramid, whole = _opened(path, bands)
    if pyramid is None:
        return cropped(whole(), source)
    height, width = pyramid.levels[0].shape
    box = checked_box(source, (height, width))
    try:
        require_size(box.width, box.height, pyramid.pixel.size)
    except PictureError as error:
        raise PictureError(f"{source.origin or 'its source'} gives too large a box: {error}") from error
    pixels, damaged = pyramid.read(key, 0, box)
    if damaged:
        x, y = damaged[0][:2]
        raise PictureError(
            f"the part of it at x={x}, y={y} is cut short or damaged; copy or download it again"
        )
    pixels, missing = split_coverage(pixels) if pyramid.has_no_data else (pixels, None)
    if missing is not None and not missing.any():
        missing = None
    # Gaps hold each band's usual value, which a few tiles only estimate.
    if missing is not None and height * width <= _SMALL_PIXELS:
        return cropped(whole(), source)
    return Decoded(pixels, pyramid.value_range, 1.0, pyramid.bands, missing, pyramid.microns_per_pixel)


def shape_of(path: Path) -> Shape:
    """A picture's height and width. One that has tiles or strips is not decoded."""
    _, pyramid, whole = _opened(path, EVERY_BAND)
    return pyramid.levels[0].shape if pyramid else Box.from_shape(whole().pixels.shape).shape


def _opened(path: Path, bands: BandChoice) -> tuple[object, Pyramid | None, Callable[[], Decoded]]:
    """A key that changes with the file, its tiles if it has any, and a way to get all of it."""
    try:
        state = path.stat()
    except (OSError, ValueError):  # Reading names the cause.
        return None, None, lambda: read_file(path, None, bands)
    content = identity_of(Source(path.name, path)) if S_ISDIR(state.st_mode) else state.st_size
    key = (path, state.st_dev, state.st_ino, state.st_mtime_ns, state.st_ctime_ns, content, bands)
    pyramid = _files.get(key, lambda: open_pyramid(path, bands))
    return key, pyramid, lambda: _pictures.get(key, lambda: read_file(path, None, bands))
