"""What a report shows of a whole picture. Workers draw it a tile at a time, so that no slide is read twice.

The tiles' JPEGs go into the page as they are, unless they are too many or too large for it.
"""

import math
import struct
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from mottle._core.arrays import Array
from mottle._core.geometry import Box, Shape
from mottle._core.threads import cached_property
from mottle.imageops.resize import resized
from mottle.io.tiff_pyramids import deflate

GLASS = 244
"""The grey of an overview wherever nothing was read."""
SHADES = 16
"""The steps in which uncertainty is shown."""
_RUN_PIXELS = 40_000_000
"""Shared among a run's overviews, which bounds its memory and its report."""
_MOST_PIXELS, _MOST_SIDE = 2**24, 16_000
"""What every browser allows in a canvas."""
_HALVED = range(2**26, 2**29)
"""Slides of so many pixels get half of that, since it would be a large part of the time that they take."""
_LEAST_PIXELS = 160 * 160
_MOST_CELLS = 2**22
_SMALL_TILE = 200 * 200
"""Tiles of fewer pixels are mostly a JPEG's header, so they are joined and encoded again."""
_QUALITY, _HIGH_QUALITY = 75, 92
"""The higher is for a tile that will be encoded again, and for a picture that leaves most of its allowance."""
_SAMPLED_EVERY = 4
_HEADER = struct.Struct("<4q")


@dataclass(frozen=True)
class Overview:
    """How a picture of ``picture_shape`` working pixels is shown: in ``allowance`` pixels, among ``pictures``."""

    picture_shape: Shape
    allowance: int
    pictures: int

    @cached_property
    def factor(self) -> int:
        """How many times smaller it is."""
        factor = _step_within(self.picture_shape, self.allowance)
        # An even one averages, where an odd one picks.
        return factor + factor % 2 * (factor > _SAMPLED_EVERY)

    @cached_property
    def shape(self) -> Shape:
        height, width = (max(1, side // self.factor) for side in self.picture_shape)
        return height, width

    def box(self, area: Box) -> Box:
        """Where some working pixels lie in the overview."""
        shape = self.shape
        return Box.from_edges(
            *(round(edge * shape[n % 2] / self.picture_shape[n % 2]) for n, edge in enumerate(area.edges))
        )


def plan_overviews(shapes: Sequence[Shape]) -> list[Overview]:
    """An overview for each of a run's pictures, given their shapes in working pixels."""
    limits = [_MOST_PIXELS // (2 if math.prod(shape) in _HALVED else 1) for shape in shapes]
    needs = [min(math.prod(shape), limit) for shape, limit in zip(shapes, limits, strict=True)]
    share = max(fair_limit(needs, _RUN_PIXELS), _LEAST_PIXELS)
    return [
        Overview(shape, min(share, limit), len(shapes)) for shape, limit in zip(shapes, limits, strict=True)
    ]


def fair_limit(needs: Sequence[int], budget: int) -> int:
    """The most that any may take, such that all fit in a budget and what the small ones leave goes to the large.

    >>> fair_limit([1, 50, 50], 21), fair_limit([1, 2], 21)
    (10, 20)
    """
    limit = budget
    for served, need in enumerate(sorted(needs)):
        limit = budget // (len(needs) - served)
        if need > limit:
            break
        budget -= need
    return limit


class TilePreview:
    """A tile's part of an overview. Without an overview it does nothing.

    ``area`` is the tile in working pixels, and ``display`` turns pixels into grey or RGB uint8.
    """

    def __init__(self, overview: Overview | None, area: Box, display: Callable[[Array], Array]) -> None:
        self._overview, self._area, self._display = overview, area, display
        self._box = overview.box(area) if overview else Box(0, 0, 0, 0)
        self._pixels = np.full((*self._box.shape, 3), GLASS, np.uint8)

    def paste(self, part: Box, pixels: Array, region: Box) -> None:
        """Draw what lies in the tile of a ``part``, given the ``pixels`` of a ``region`` that holds it."""
        part = part.clipped(self._area)
        if self._overview is None or (box := self._overview.box(part)).empty:
            return
        # Averaging every pixel would cost a tenth of the whole map. Two of every four rows and columns look the same.
        samples = max(1, self._overview.factor // _SAMPLED_EVERY)
        sampled = _sampled(pixels[part.slices(region)], (samples * box.height, samples * box.width))
        self._pixels[box.slices(self._box)] = resized(as_rgb(self._display(sampled)), box.shape)

    def encode(self) -> bytes:
        """The tile's place and pixels, for `export_map`."""
        has_room = self._overview and 8 * math.prod(self._overview.shape) < self._overview.allowance
        quality = _HIGH_QUALITY if has_room or math.prod(self._box.shape) < _SMALL_TILE else _QUALITY
        return _HEADER.pack(*self._area) + (b"" if self._box.empty else encode_jpeg(self._pixels, quality))


def _sampled(pixels: Array, shape: Shape) -> Array:
    if pixels.shape[:2] == shape:
        return pixels
    if pixels.dtype in (np.uint8, np.float32) and pixels.shape[2:] in ((), (3,), (4,)):
        return np.asarray(cv2.resize(pixels, shape[::-1], interpolation=cv2.INTER_LINEAR))
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(pixels.shape, shape, strict=False)
    )
    return np.asarray(pixels[np.ix_(rows, columns)])


def as_rgb(pixels: Array) -> Array:
    """Grey or RGB uint8 pixels as RGB."""
    return pixels if pixels.shape[2:] == (3,) else np.asarray(cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB))


def encode_jpeg(pixels: Array, quality: int = _QUALITY) -> bytes:
    """RGB uint8 pixels as a JPEG file."""
    from imagecodecs import jpeg8_encode

    return bytes(jpeg8_encode(np.ascontiguousarray(pixels), level=quality))


@dataclass(frozen=True)
class TiledPicture:
    """A picture of ``shape`` as JPEG files, each with its place. What none covers is `GLASS`."""

    shape: Shape
    tiles: list[tuple[Box, bytes]] = field(repr=False)

    @classmethod
    def of(cls, overview: Overview, previews: Iterable[bytes]) -> "TiledPicture":
        """From what `TilePreview.encode` gave."""
        placed = ((overview.box(Box(*_HEADER.unpack_from(each))), each[_HEADER.size :]) for each in previews)
        picture = cls(overview.shape, [(box, jpeg) for box, jpeg in placed if jpeg and not box.empty])
        if len(picture.tiles) > 1 and all(math.prod(box.shape) < _SMALL_TILE for box, _ in picture.tiles):
            return cls._whole(picture.pixels())
        return picture

    @classmethod
    def _whole(cls, pixels: Array) -> "TiledPicture":
        box = Box.from_shape(pixels.shape)
        return cls(box.shape, [(box, encode_jpeg(pixels))])

    @property
    def size(self) -> int:
        """Its bytes."""
        return sum(len(jpeg) for _, jpeg in self.tiles)

    def pixels(self) -> Array:
        """Decode it, as RGB."""
        from imagecodecs import jpeg8_decode

        pixels = np.full((*self.shape, 3), GLASS, np.uint8)
        for box, jpeg in self.tiles:
            # An earlier run over other pictures may have drawn the tile at another size.
            pixels[box.slices()] = resized(jpeg8_decode(jpeg), box.shape)
        return pixels

    def within(self, most_bytes: int) -> "TiledPicture":
        """Itself, or a smaller picture that takes no more than this."""
        picture, pixels = self, self.pixels() if self.size > most_bytes else None
        while pixels is not None and picture.size > most_bytes and max(picture.shape) > 1:
            shrink = 0.95 * math.sqrt(most_bytes / picture.size)
            height, width = (max(1, int(side * shrink)) for side in picture.shape)
            picture = self._whole(resized(pixels, (height, width)))
        return picture


@dataclass(frozen=True)
class Layer:
    """One of every ``step`` rows and columns of a raster, as uint8 of ``shape``, compressed with zlib."""

    shape: Shape
    step: int
    packed: bytes = field(repr=False)

    @classmethod
    def of(cls, cells: Array, step: int) -> "Layer":
        return cls(Box.from_shape(cells.shape).shape, step, deflate(cells))

    def cells(self) -> Array:
        """Decompress it."""
        return np.frombuffer(zlib.decompress(self.packed), np.uint8).reshape(self.shape)

    def within(self, most_bytes: int) -> "Layer":
        """Itself, or a coarser layer that takes no more than this."""
        layer = self
        while len(layer.packed) > most_bytes and max(layer.shape) > 1:
            layer = Layer.of(layer.cells()[::2, ::2], 2 * layer.step)
        return layer


class LayerMaker:
    """Takes from each chunk of a raster the cells that a report shows."""

    def __init__(self, shape: Shape, overview: Overview) -> None:
        self._step = _step_within(shape, min(overview.allowance // 2, _MOST_CELLS))
        self._first = [min((self._step - 1) // 2, side - 1) for side in shape]
        sides = [len(range(first, side, self._step)) for first, side in zip(self._first, shape, strict=True)]
        self._cells = np.zeros(sides, np.uint8)

    def add(self, chunk: Box, cells: Array) -> None:
        step, (top, left) = self._step, self._first
        taken = cells[(top - chunk.top) % step :: step, (left - chunk.left) % step :: step]
        place = Box(-((left - chunk.left) // step), -((top - chunk.top) // step), *taken.shape[::-1])
        self._cells[place.slices()] = taken

    def finish(self, levels: int = 256) -> Layer:
        """The layer, with its values reduced to so many ``levels``."""
        return Layer.of(self._cells if levels == 256 else self._cells // (256 // levels), self._step)


@dataclass(frozen=True)
class MapPreview:
    """What the report shows of a map.

    Attributes:
        picture: The whole picture, reduced.
        labels: Its labels.
        uncertainty: Its uncertainty in 16 steps, if the model gives one.
        cell: The height and width of a cell of the map, in full-resolution pixels.
        smooth: Whether boundaries are drawn smooth, and not along the cells' edges.
        marks: What the user marked, if the map was taught on this picture.
    """

    picture: TiledPicture
    labels: Layer
    uncertainty: Layer | None
    cell: tuple[float, float]
    smooth: bool
    marks: Layer | None = None

    @property
    def size(self) -> int:
        """Its bytes."""
        return self.picture.size + sum(
            len(each.packed) for each in (self.labels, self.uncertainty, self.marks) if each
        )

    def within(self, most_bytes: int) -> "MapPreview":
        """Itself, or a coarser preview that takes no more than this."""
        if self.size <= most_bytes:
            return self
        uncertainty = self.uncertainty.within(most_bytes // 5) if self.uncertainty else None
        marks = self.marks.within(most_bytes // 8) if self.marks else None
        smaller = replace(
            self, labels=self.labels.within(most_bytes // 3), uncertainty=uncertainty, marks=marks
        )
        return replace(smaller, picture=self.picture.within(most_bytes - smaller.size + self.picture.size))


def _step_within(shape: Shape, most: int) -> int:
    """The least whole factor that shrinks a shape to so many pixels, and to sides that a browser takes."""
    return math.ceil(max(math.sqrt(math.prod(shape) / most), max(shape) / min(_MOST_SIDE, most)))
