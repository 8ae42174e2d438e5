"""Opens scanners' own formats through OpenSlide, cropped to the bounds that it states, as QuPath shows them.

OpenSlide takes places in full-size pixels and divides them by the level's downsample. Where that is no whole number,
each tile comes shifted by its own fraction of a pixel, and so blurred by its own amount. Such a level is read from
its TIFF page if it has one, and otherwise the shift is undone.
"""

from functools import partial
from pathlib import Path

import numpy as np

from mottle._core.arrays import Array
from mottle._core.geometry import Box
from mottle.errors import PictureError, require_extra
from mottle.images.bands import BandChoice, BandLayout, select_bands
from mottle.images.codecs.formats import SIGNATURE_BYTES, identify
from mottle.images.codecs.photometric import to_gray_or_rgb
from mottle.images.codecs.pixel_size import pixel_microns
from mottle.images.folders import head_of
from mottle.images.slides.pyramid import Level, Pyramid

_TILE = 512
_TAPS = 6


def openslide_pyramid(path: Path, choice: BandChoice) -> Pyramid:
    """A slide's levels, with white wherever nothing was scanned."""
    try:
        require_extra("openslide", "slides", "reading this scanner's format")
    except Exception as error:  # The other slides of a run may not need it.
        raise PictureError(str(error)) from error
    bands = select_bands(BandLayout.of_ordinary(3), choice, lambda: False)
    reader = _OpenSlideReader(path, list(bands.indices) if bands else None)
    levels = [reader.level(index) for index in range(reader.handle.level_count)]
    for index, downsample in enumerate(reader.handle.level_downsamples):
        if not downsample.is_integer() and identify(head_of(path, SIGNATURE_BYTES)) == "tiff":
            from mottle.images.slides.tiled_tiff import level_like  # tifffile is slow to import.

            levels[index] = level_like(path, levels[index].shape, choice) or levels[index]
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
        stated, whole = self.handle.properties, (0, 0, *self.handle.dimensions)
        names = (f"openslide.bounds-{name}" for name in ("x", "y", "width", "height"))
        bounds = Box(*(int(stated.get(name, default)) for name, default in zip(names, whole, strict=True)))
        self._bounds = bounds.clipped(Box(*whole))

    def level(self, index: int) -> Level:
        width, height = self.handle.level_dimensions[index]
        edges = (round(edge / self._downsamples[index]) for edge in self._bounds.edges)
        is_whole = self._bounds.shape == self.handle.dimensions[::-1]
        box = Box(0, 0, width, height) if is_whole else Box.from_edges(*edges).clipped((height, width))
        shape = max(box.height, 1), max(box.width, 1)
        return Level(shape, (_TILE, _TILE), partial(self.decode, index, box))

    def chosen(self, rgb: Array) -> Array:
        if self._wanted:
            rgb = rgb[..., self._wanted if len(self._wanted) > 1 else self._wanted[0]]
        return np.ascontiguousarray(rgb)

    def decode(self, level: int, box: Box, row: int, column: int) -> Array:
        downsample = self._downsamples[level]
        margin = 0 if downsample.is_integer() else _TAPS
        left, top = box.left + column * _TILE, box.top + row * _TILE
        first = np.maximum(np.array([left, top]) - margin, 0)
        place = np.rint(first * downsample)
        pixels = self._region((int(place[0]), int(place[1])), level, _TILE + 2 * margin)
        if margin:
            pixels = _unshifted(pixels, *(place / downsample - first))
        return self.chosen(pixels[top - first[1] :, left - first[0] :][:_TILE, :_TILE])

    def _region(self, place: tuple[int, int], level: int, side: int) -> Array:
        from openslide import OpenSlideError

        try:
            tile = self.handle.read_region(place, level, (side, side))
        except OpenSlideError:
            # Another tile may be to blame. Only a handle that no other thread uses can tell.
            fresh = self._open()
            tile = fresh.read_region(place, level, (side, side))
            self.handle = fresh
        return to_gray_or_rgb(np.asarray(tile))


def _unshifted(pixels: Array, right: float, down: float) -> Array:
    """Undo linear interpolation at an offset of under half a pixel, to within its rounding."""
    import cv2

    def inverse(offset: float) -> Array:
        share = abs(offset)
        taps = (-share / (1 - share)) ** np.arange(_TAPS + 1)
        both_ways = np.concatenate([np.zeros(_TAPS), taps / taps.sum()])
        return both_ways if offset > 0 else both_ways[::-1].copy()

    return cv2.sepFilter2D(np.ascontiguousarray(pixels), -1, inverse(right), inverse(down))
