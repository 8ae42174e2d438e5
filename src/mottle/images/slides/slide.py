"""A picture of any size, read by the window at a chosen scale.

A scale that no level has is made by area resampling. Its weights depend on a pixel's place in the picture and never
on the window, so a pixel has the same value in every window that holds it.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from math import ceil, floor, inf, sqrt
from pathlib import Path
from typing import Any

import numpy as np

from mottle._core.arrays import Array, Mask, Range
from mottle._core.geometry import Box, Shape
from mottle._numba.jit import kernel
from mottle.errors import OptionError, PictureError
from mottle.images.bands import EVERY_BAND, BandChoice, BandList, Bands
from mottle.images.codecs.pixel_size import SCALE_TOLERANCE
from mottle.images.slides.opening import decoded_pyramid, identity_of, pyramid_of
from mottle.images.slides.pyramid import Pyramid, split_coverage
from mottle.images.sources import Source

_MOST_ENLARGED = 16
_RESAMPLED_SIDE = 1024
"""Stored pixels along the side of what is resampled at once."""
_RESAMPLED_BYTES = 2**24


@dataclass(frozen=True, eq=False)
class Slide:
    """A picture that is read by the window, at one working scale. Made by `open_slide`.

    It holds no handle and no pixels of a file, so it pickles small and any thread may read from it.

    Attributes:
        source: The file or array.
        identity: A digest that changes when the content does, or the choice of bands.
        shape: Height and width in working pixels, which span exactly the whole picture.
        full_shape: Height and width at full resolution.
        full_microns_per_pixel: The side of a full-resolution pixel, or None if the file states none.
        microns_per_pixel: The side of a working pixel, or None likewise.
        dtype: The type of the pixels.
        value_range: The values of black and white, if the file states them.
        is_slide: Whether there is evidence of a stained section on glass.
        streams: False for a picture that has to be decoded whole.
        band_height: For compressed strips, the tallest window, margins included, with which a pass in row order
            decodes each strip once. None where any shape does equally well.
        level: The pyramid level that is read; 0 is the full size.
        has_no_data: Whether any pixel may have no data, so that `read_masked` gives a mask.
        selection: The places, names and colours of the bands that are read. None for grey or RGB as it is.
    """

    source: Source = field(repr=False)
    identity: str
    shape: Shape
    full_shape: Shape
    full_microns_per_pixel: float | None
    microns_per_pixel: float | None
    dtype: np.dtype[Any]
    value_range: Range | None
    is_slide: bool
    streams: bool = True
    band_height: int | None = None
    level: int = 0
    has_no_data: bool = False
    selection: Bands | None = field(default=None, repr=False)
    _choice: BandChoice = field(default=EVERY_BAND, repr=False)

    @property
    def bands(self) -> tuple[str, ...] | None:
        """The names of the bands that are read, or None for a grey or RGB picture."""
        return None if self.selection is None or self.selection.plain else self.selection.names

    def read(
        self, top: int, left: int, height: int, width: int
    ) -> tuple[Array, list[tuple[int, int, int, int]]]:
        """Read a window. All lengths are in working pixels.

        Args:
            top: The window's first row.
            left: Its first column.
            height: The number of its rows.
            width: The number of its columns.

        Returns:
            The pixels, of `dtype` and of shape (height, width), (height, width, 3) or (height, width, bands), and a
            list of the damaged tiles that the window meets. Those are white, and each is given whole, as top, left,
            bottom and right.

        Raises:
            OptionError: If the window is empty or leaves the slide.
            PictureError: If the file has changed or can no longer be opened.
        """
        return self.read_masked(top, left, height, width)[:2]

    def read_masked(
        self, top: int, left: int, height: int, width: int
    ) -> tuple[Array, list[tuple[int, int, int, int]], Mask | None]:
        """Read a window, and tell which of its pixels have no data. That costs nothing more than `read`.

        Args:
            top: The window's first row.
            left: Its first column.
            height: The number of its rows.
            width: The number of its columns.

        Returns:
            What `read` gives, and a bool mask of shape (height, width) that is true where there is no data; or None
            in its place unless `has_no_data`. Those pixels hold each band's usual value, or in grey and RGB pictures
            of 8 bits the file's own.
        """
        window = Box(left, top, width, height)
        if window.empty or not Box.from_shape(self.shape).contains(window):
            raise OptionError(
                f"a window {height} high and {width} wide at row {top}, column {left} is empty or leaves "
                f"the slide: keep it inside the shape {self.shape}"
            )
        pyramid = self._pyramid()
        read = self._read_level if pyramid.levels[self.level].shape == self.shape else self._read_resampled
        pixels, damaged = read(pyramid, window)
        pixels, missing = split_coverage(pixels) if self.has_no_data else (pixels, None)
        return pixels, sorted({tile.edges for tile in damaged}), missing

    def reduced(self, factor: float, tolerance: float = SCALE_TOLERANCE) -> "Slide":
        """Get the same picture at another working scale.

        Args:
            factor: How many times smaller than the full size each side is to be.
            tolerance: A level whose own factor is within this share of `factor` is read as it is.

        Returns:
            A slide that reads that level, or else resamples the next larger one.
        """
        pyramid = self._pyramid()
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
            streams=not (pyramid.in_memory or pyramid.has_huge_tiles(level)),
            band_height=rows and max(1, rows * shape[0] // level.shape[0]),
        )

    def _pyramid(self) -> Pyramid:
        return pyramid_of(self.source, self.identity.partition("-")[0], self._choice)

    def _read_level(self, pyramid: Pyramid, window: Box) -> tuple[Array, list[Box]]:
        # Files unpacked from one archive can agree in size, time and sampled bytes, so the path counts too.
        path = self.source.content if isinstance(self.source.content, Path) else None
        return pyramid.read((str(path), self.identity), self.level, window)

    def _read_resampled(self, pyramid: Pyramid, window: Box) -> tuple[Array, list[Box]]:
        down, across = map(_Axis, pyramid.levels[self.level].shape, self.shape)
        side = min(_RESAMPLED_SIDE, sqrt(_RESAMPLED_BYTES / pyramid.pixel.nbytes))
        height, width = (max(1, int(side / axis.step)) for axis in (down, across))
        height = min(height, self.band_height or height)
        pixels = np.empty((*window.shape, *pyramid.pixel.shape[2:]), self.dtype)
        damaged = []
        for part in window.tiles((height, width)):
            rows, columns = down.taps(part.top, part.bottom), across.taps(part.left, part.right)
            (top, bottom), (left, right) = ((int(at.min()), int(at.max()) + 1) for at, _ in (rows, columns))
            stored, faults = self._read_level(pyramid, Box.from_edges(top, left, bottom, right))
            pixels[part.slices(window)] = _resample(stored, rows, columns)
            for tile in faults:
                top, bottom = down.touched(tile.top, tile.bottom)
                left, right = across.touched(tile.left, tile.right)
                damaged.append(Box.from_edges(top, left, bottom, right))
        return pixels, damaged


def open_slide(
    source: Source, microns_per_pixel: float | None = None, bands: BandList | BandChoice | None = None
) -> Slide:
    """Open any picture for reading by windows.

    Args:
        source: One of the `sources` that `collect_slides` gives.
        microns_per_pixel: The scale to work at; by default the full size. A file that states no scale is read at
            full size whatever this asks.
        bands: The bands to read, as numbers from 1, ranges or names: `"1-3,nir"` or `[4, 3]`. By default, all.

    Returns:
        The slide. Of a format that streams, no more than a few tiles have been decoded.

    Raises:
        OptionError: If `microns_per_pixel` is not a positive number.
        PictureError: If the picture cannot be opened, or would be enlarged more than 16 times.

    >>> slide = open_slide(Source("#0", np.arange(12, dtype=np.uint8).reshape(3, 4)))
    >>> pixels, damaged = slide.read(1, 2, 2, 2)
    >>> slide.shape, pixels.tolist(), damaged
    ((3, 4), [[6, 7], [10, 11]], [])
    """
    if microns_per_pixel is not None and not 0 < microns_per_pixel < inf:
        raise OptionError(
            f"microns_per_pixel={microns_per_pixel} is out of range: use a positive value, as 0.5"
        )
    choice = BandChoice.of(bands)
    if isinstance(source.content, Path):
        source = replace(source, content=source.content.absolute())
        identity = identity_of(source)
        pyramid = pyramid_of(source, identity, choice)
    else:
        pyramid = decoded_pyramid(source, choice)
        source = Source(source.name, pyramid.levels[0].decode(0, 0))
        identity = identity_of(source)
    if found := pyramid.bands:
        identity += "-" + blake2b(repr((found.indices, found.plain)).encode(), digest_size=8).hexdigest()
    shape, scale = pyramid.levels[0].shape, pyramid.microns_per_pixel
    factor = microns_per_pixel / scale if microns_per_pixel and scale else 1.0
    if factor * _MOST_ENLARGED < 1:
        raise PictureError(
            f"its pixels are {scale:g} µm wide, too coarse to be read at {microns_per_pixel:g}: "
            "ask for more microns per pixel"
        )
    dtype, value_range = pyramid.pixel.dtype, pyramid.value_range
    is_slide = pyramid.is_slide and (found is None or found.plain)
    full = Slide(source, identity, shape, shape, scale, scale, dtype, value_range, is_slide)
    return replace(full, has_no_data=pyramid.has_no_data, selection=found, _choice=choice).reduced(factor)


def shared_bands(sources: Sequence[Source], bands: BandList | None = None) -> BandChoice:
    """The choice under which some slides all give the bands that most of them have, in one order, or do not open."""
    choice, found = BandChoice.of(bands), []
    for source in sources:
        with suppress(PictureError):  # It is named when it is opened for use.
            found.append(open_slide(source, bands=choice).selection)
    return choice.settled(found) if found else choice


@dataclass(frozen=True)
class _Axis:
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

        >>> indices, weights = _Axis(5, 2).taps(1, 2)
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


def _resample(pixels: Array, rows: tuple[Array, Array], columns: tuple[Array, Array]) -> Array:
    """Apply `_Axis.taps` to the stored pixels from the first index of each to the last."""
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
