"""Opens scanners' own formats through OpenSlide."""

from functools import partial
from pathlib import Path

import numpy as np

from mottle._core.arrays import Array
from mottle.errors import PictureError, require_extra
from mottle.images.bands import BandChoice, BandLayout, select_bands
from mottle.images.codecs.photometric import to_gray_or_rgb
from mottle.images.codecs.pixel_size import pixel_microns
from mottle.images.slides.pyramid import Level, Pyramid

_TILE = 512


def openslide_pyramid(path: Path, choice: BandChoice) -> Pyramid:
    """A slide's levels, with white wherever nothing was scanned."""
    try:
        require_extra("openslide", "slides", "reading this scanner's format")
    except Exception as error:  # The other slides of a run may not need it.
        raise PictureError(str(error)) from error
    bands = select_bands(BandLayout.of_ordinary(3), choice, lambda: False)
    reader = _OpenSlideReader(path, list(bands.indices) if bands else None)
    levels = [
        Level((height, width), (_TILE, _TILE), partial(reader.decode, index))
        for index, (width, height) in enumerate(reader.handle.level_dimensions)
    ]
    stated = reader.handle.properties
    scale = pixel_microns(stated.get("openslide.mpp-x"), stated.get("openslide.mpp-y"))
    is_slide = stated.get("openslide.vendor") != "generic-tiff"
    return Pyramid(levels, reader.chosen(np.zeros((1, 1, 3), np.uint8)), None, scale, is_slide, bands=bands)


class _OpenSlideReader:
    """An OpenSlide handle, replaced whenever a bad tile has spoilt it for good."""

    def __init__(self, path: Path, wanted: list[int] | None) -> None:
        from openslide import OpenSlide

        self._open, self._wanted = partial(OpenSlide, path), wanted
        self.handle = self._open()
        self._downsamples = self.handle.level_downsamples

    def chosen(self, rgb: Array) -> Array:
        if self._wanted:
            rgb = rgb[..., self._wanted if len(self._wanted) > 1 else self._wanted[0]]
        return np.ascontiguousarray(rgb)

    def decode(self, level: int, row: int, column: int) -> Array:
        from openslide import OpenSlideError

        step = _TILE * self._downsamples[level]
        region = ((round(column * step), round(row * step)), level, (_TILE, _TILE))
        try:
            tile = self.handle.read_region(*region)
        except OpenSlideError:
            # Another tile may be to blame. Only a handle that no other thread uses can tell.
            fresh = self._open()
            tile = fresh.read_region(*region)
            self.handle = fresh
        return self.chosen(to_gray_or_rgb(np.asarray(tile)))
