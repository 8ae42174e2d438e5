"""Opens other scanners' formats through OpenSlide."""

from functools import partial
from pathlib import Path

import numpy as np

from mottle._core.arrays import Array
from mottle.errors import PictureError, require_extra
from mottle.images.codecs.photometric import plain
from mottle.images.slides.pixel_size import microns
from mottle.images.slides.pyramid import Level, Pyramid

_TILE = 512


def open_vendor(path: Path) -> Pyramid:
    """A slide's levels, with white wherever nothing was scanned."""
    try:
        require_extra("openslide", "slides", "reading this scanner's format")
    except Exception as error:  # The other slides of a run may not need it.
        raise PictureError(str(error)) from error
    scan = _Scan(path)
    levels = [
        Level((height, width), (_TILE, _TILE), partial(scan.decode, index))
        for index, (width, height) in enumerate(scan.handle.level_dimensions)
    ]
    stated = scan.handle.properties
    scale = microns(stated.get("openslide.mpp-x"), stated.get("openslide.mpp-y"))
    is_slide = stated.get("openslide.vendor") != "generic-tiff"
    return Pyramid(levels, np.zeros((1, 1, 3), np.uint8), None, scale, is_slide)


class _Scan:
    """An OpenSlide handle, replaced whenever a bad tile has spoilt it for good."""

    def __init__(self, path: Path) -> None:
        from openslide import OpenSlide

        self._open = partial(OpenSlide, path)
        self.handle = self._open()
        self._reductions = self.handle.level_downsamples

    def decode(self, level: int, row: int, column: int) -> Array:
        from openslide import OpenSlideError

        step = _TILE * self._reductions[level]
        region = ((round(column * step), round(row * step)), level, (_TILE, _TILE))
        try:
            tile = self.handle.read_region(*region)
        except OpenSlideError:
            # Another tile may be to blame. Only a handle that no other thread uses can tell.
            fresh = self._open()
            tile = fresh.read_region(*region)
            self.handle = fresh
        return np.ascontiguousarray(plain(np.asarray(tile)))
