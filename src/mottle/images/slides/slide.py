"""Area resampling in which a pixel's value depends on its place in the picture, never on the window."""

from dataclasses import dataclass, field, replace
from itertools import product
from math import ceil, floor, inf, sqrt
from pathlib import Path
from typing import Any

import numpy as np

from mottle._core.arrays import Array
from mottle._numba.jit import kernel
from mottle.errors import OptionError, PictureError
from mottle.images.decode import read_picture
from mottle.images.slides.opening import identity_of, pyramid_of
from mottle.images.slides.pixel_size import SAME_SCALE
from mottle.images.slides.pyramid import Box, Pyramid, Shape
from mottle.images.sources import Source


@dataclass(frozen=True)
class Axis:
    """``working`` pixels laid over the same length as ``stored`` ones."""

    stored: int
    working: int

    @property
    def step(self) -> float:
        """Stored pixels to a working one."""
        return self.stored / self.working

    def taps(self, start: int, stop: int) -> tuple[Array, Array]:
        """For each working pixel, the stored ones under it and their shares.

        When enlarging, the area is kept one stored pixel wide, which interpolates linearly.

        >>> indices, weights = Axis(5, 2).taps(1, 2)
        >>> indices[0, :3].tolist(), (weights[0, :3] * 5).round(3).tolist()
        ([2, 3, 4], [1.0, 2.0, 2.0])
        """
        width = max(self.step, 1.0)
        low = (np.arange(start, stop)[:, None] + 0.5) * self.step - width / 2
        indices = np.floor(low) + np.arange(ceil(width) + 1)
        weights = np.maximum(np.minimum(indices + 1, low + width) - np.maximum(indices, low), 0) / width
        last = np.minimum(np.ceil(low + width), self.stored) - 1
        return np.clip(indices, 0, last).astype(np.intp), weights

    def touched(self, start: int, stop: int) -> tuple[int, int]:
        """The working pixels that draw on some stored ones."""
        reach = max(1 - self.step, 0) / 2
        return max(floor((start - reach) / self.step), 0), min(ceil((stop + reach) / self.step), self.working)


def resample(pixels: Array, rows: tuple[Array, Array], columns: tuple[Array, Array]) -> Array:
    """Apply `Axis.taps` to the stored pixels from the first index of each to the last."""
    (row_indices, row_weights), (column_indices, column_weights) = rows, columns
    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    exact = np.result_type(pixels, np.float32)
    flat = pixels.reshape(len(pixels), -1)
    result = np.empty((len(row_indices), len(column_indices), *pixels.shape[2:]), pixels.dtype)
    starts = (column_indices - column_indices[0, 0]) * channels
    # With a tap for every channel of every pixel, one flat loop serves grey and colour.
    places = (starts.T[:, :, None] + np.arange(channels)).reshape(starts.shape[1], -1)
    _weighted_sums(
        flat,
        row_indices - row_indices[0, 0],
        row_weights.astype(exact),
        np.ascontiguousarray(places, np.uint32),
        np.ascontiguousarray(column_weights.T.repeat(channels, axis=1), exact),
        pixels.dtype.kind != "f",
        np.empty(flat.shape[1], exact),
        np.empty(places.shape[1], exact),
        result.reshape(len(result), -1),
    )
    return result


@kernel
def _weighted_sums(
    pixels: Array,
    rows: Array,
    row_weights: Array,
    places: Array,
    place_weights: Array,
    rounded: bool,
    line: Array,
    sums: Array,
    result: Array,
) -> None:
    for y in range(len(result)):
        for x in range(len(line)):
            line[x] = 0
        for tap in range(rows.shape[1]):
            weight, stored = row_weights[y, tap], pixels[rows[y, tap]]
            if weight > 0:
                for x in range(len(line)):
                    line[x] += weight * stored[x]
        for x in range(len(sums)):
            sums[x] = 0
        for tap in range(len(places)):
            for x in range(len(sums)):
                sums[x] += place_weights[tap, x] * line[places[tap, x]]
        for x in range(len(sums)):
            result[y, x] = np.rint(sums[x]) if rounded else sums[x]


# MERGED A picture of any size, read by the window at a chosen scale.

_MOST_ENLARGED = 16
_PIECE = 1024
"""Stored pixels along the side of what is resampled at once."""


@dataclass(frozen=True, eq=False)
class Slide:
    """Holds no handle and no pixels of a file, so it pickles small and any thread may read from it."""

    source: Source = field(repr=False)
    identity: str
    """Changes when the content does."""

    shape: Shape
    """Working height and width. The working pixels span exactly the whole picture."""

    full_shape: Shape
    full_microns_per_pixel: float | None
    microns_per_pixel: float | None
    dtype: np.dtype[Any]
    value_range: tuple[float, float] | None
    is_slide: bool
    """Whether there is evidence of a stained section on glass."""

    streams: bool = True
    """False for what has to be decoded whole."""

    band_height: int | None = None
    """For compressed strips: windows no taller than this, margins included, decode each strip once."""

    level: int = 0

    def read(self, top: int, left: int, height: int, width: int) -> tuple[Array, list[Box]]:
        """A window's pixels, and the damaged tiles that it meets, which are white.

        Each of those is given whole, as top, left, bottom and right in the slide's working pixels.
        """
        bottom, right = top + height, left + width
        if not (0 <= top < bottom <= self.shape[0] and 0 <= left < right <= self.shape[1]):
            raise OptionError(
                f"a window {height} high and {width} wide at row {top}, column {left} is empty or leaves "
                f"the slide: keep it inside the shape {self.shape}"
            )
        pyramid = pyramid_of(self.source, self.identity)
        if pyramid.levels[self.level].shape == self.shape:
            return self._stored(pyramid, (top, left, bottom, right))
        return self._resampled(pyramid, (top, left, bottom, right))

    def reduced(self, factor: float, tolerance: float = SAME_SCALE) -> "Slide":
        """The same picture ``factor`` times smaller than its full size, or at a level that close to it."""
        pyramid = pyramid_of(self.source, self.identity)
        height, width = self.full_shape
        factors = [sqrt(height * width / (each.shape[0] * each.shape[1])) for each in pyramid.levels]
        index = min(range(len(factors)), key=lambda each: abs(factors[each] - factor))
        if abs(factors[index] - factor) <= tolerance * factor:
            factor, shape = factors[index], pyramid.levels[index].shape
        else:
            index = factors.index(max((each for each in factors if each <= factor), default=factors[0]))
            shape = (max(1, round(height / factor)), max(1, round(width / factor)))
        level = pyramid.levels[index]
        rows = pyramid.band_rows(level)
        return replace(
            self,
            shape=shape,
            level=index,
            microns_per_pixel=self.full_microns_per_pixel and self.full_microns_per_pixel * factor,
            streams=not (pyramid.in_memory or pyramid.is_giant(level)),
            band_height=rows and max(1, rows * shape[0] // level.shape[0]),
        )

    def _stored(self, pyramid: Pyramid, box: Box) -> tuple[Array, list[Box]]:
        # Files unpacked from one archive can agree in size, time and sampled bytes, so the path counts too.
        path = self.source.content if isinstance(self.source.content, Path) else None
        return pyramid.read((str(path), self.identity), self.level, box)

    def _resampled(self, pyramid: Pyramid, box: Box) -> tuple[Array, list[Box]]:
        top, left, bottom, right = box
        down, across = map(Axis, pyramid.levels[self.level].shape, self.shape)
        height, width = (max(1, int(_PIECE / axis.step)) for axis in (down, across))
        height = min(height, self.band_height or height)
        pixels = np.empty((bottom - top, right - left, *pyramid.pixel.shape[2:]), self.dtype)
        damaged: set[Box] = set()
        for y, x in product(range(top, bottom, height), range(left, right, width)):
            rows, columns = down.taps(y, min(y + height, bottom)), across.taps(x, min(x + width, right))
            under = (
                int(rows[0].min()),
                int(columns[0].min()),
                int(rows[0].max()) + 1,
                int(columns[0].max()) + 1,
            )
            stored, faults = self._stored(pyramid, under)
            pixels[y - top : y - top + height, x - left : x - left + width] = resample(stored, rows, columns)
            for fault in faults:
                (upper, lower), (first, last) = down.touched(*fault[::2]), across.touched(*fault[1::2])
                damaged.add((upper, first, lower, last))
        return pixels, sorted(damaged)


def open_slide(source: Source, microns_per_pixel: float | None = None) -> Slide:
    """Open any picture for reading by windows, or raise `PictureError` with the cause.

    A file that states no scale is read at full size, whatever ``microns_per_pixel`` asks.

    >>> slide = open_slide(Source("#0", np.arange(12, dtype=np.uint8).reshape(3, 4)))
    >>> pixels, damaged = slide.read(1, 2, 2, 2)
    >>> slide.shape, pixels.tolist(), damaged
    ((3, 4), [[6, 7], [10, 11]], [])
    """
    if microns_per_pixel is not None and not 0 < microns_per_pixel < inf:
        raise OptionError(
            f"microns_per_pixel={microns_per_pixel} is out of range: use a positive value, as 0.5"
        )
    if isinstance(source.content, Path):
        source = replace(source, content=source.content.absolute())
    else:
        source = Source(source.name, read_picture(source).pixels)
    identity = identity_of(source)
    pyramid = pyramid_of(source, identity)
    shape, scale = pyramid.levels[0].shape, pyramid.microns_per_pixel
    factor = microns_per_pixel / scale if microns_per_pixel and scale else 1.0
    if factor * _MOST_ENLARGED < 1:
        raise PictureError(
            f"its pixels are {scale:g} µm wide, too coarse to be read at {microns_per_pixel:g}: "
            "ask for more microns per pixel"
        )
    full = Slide(
        source,
        identity,
        shape,
        shape,
        scale,
        scale,
        pyramid.pixel.dtype,
        pyramid.value_range,
        pyramid.is_slide,
    )
    return full.reduced(factor)
