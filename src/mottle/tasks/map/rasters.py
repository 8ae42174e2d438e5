"""Rasters of one byte a cell, such as labels, which may be too large to hold and so are read in chunks.

From the chunks come the labels' areas, a small picture for the report, and example tiles.
"""

import io
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import cv2
import numpy as np
from PIL import Image

from mottle._core.arrays import Array, Floats
from mottle._core.geometry import Box, Shape
from mottle.images.slides import Slide
from mottle.tasks.map.maps import BACKGROUND, DAMAGED, ExampleTile

CHUNK_SIDE = 1024
"""Cells on a side of the chunks in which a raster is read."""
_EXAMPLE_SIDE = 128
_LEAST_EXAMPLE_SIDE = 32
_EXAMPLES_A_LABEL = 8
_EXAMPLES_A_PICTURE = 48
_PATCHES = 8
"""Each of so many by so many patches of a chunk offers its deepest cell, which spreads the examples."""
_CANDIDATES = 64


class Raster(Protocol):
    """A 2-D uint8 array, or a store that slices like one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, key: tuple[slice, slice], /) -> Array: ...


def chunks_of(raster: Raster) -> Iterator[tuple[Box, Array]]:
    """Each chunk and its cells, in reading order."""
    for chunk in Box.from_shape(raster.shape).tiles((CHUNK_SIDE, CHUNK_SIDE)):
        yield chunk, np.ascontiguousarray(raster[chunk.slices()])


@dataclass(frozen=True)
class CellEdges:
    """Where the cells' edges lie in full-resolution pixels: one more than there are rows, and columns."""

    y: Floats
    x: Floats

    @classmethod
    def of(cls, shape: Shape, full_shape: Shape, stride: int) -> "CellEdges":
        """For cells of ``stride`` pixels in a picture that is worked on at ``shape``.

        >>> CellEdges.of((16, 40), (32, 80), 16).x.tolist()
        [0.0, 32.0, 64.0, 80.0]
        """
        return cls(_edges(shape[0], full_shape[0], stride), _edges(shape[1], full_shape[1], stride))

    @property
    def shape(self) -> Shape:
        """The raster's rows and columns."""
        return len(self.y) - 1, len(self.x) - 1

    def crop(self, chunk: Box) -> "CellEdges":
        """The edges of one chunk's cells."""
        return CellEdges(self.y[chunk.top : chunk.bottom + 1], self.x[chunk.left : chunk.right + 1])

    def areas(self, cells: Array) -> Floats:
        """The full-resolution pixels that each of the 256 values covers."""
        sizes = np.outer(np.diff(self.y), np.diff(self.x))
        return np.asarray(np.bincount(cells.ravel(), sizes.ravel(), minlength=256), dtype=float)


def _edges(working: int, full: int, stride: int) -> Floats:
    exact: Floats = np.append(np.arange(0, working, stride), working) * full / working
    whole = exact.round()
    # In an enlarged picture a cell can be narrower than a pixel, and rounding would make it vanish.
    return whole if np.diff(whole).all() else exact


class RasterResizer:
    """Resizes a raster chunk by chunk, by nearest neighbour: each pixel takes the cell under its middle."""

    def __init__(self, edges: CellEdges, shape: Shape) -> None:
        self.pixels: Array = np.zeros(shape, np.uint8)
        self._rows, self._columns = (
            np.searchsorted(along, (np.arange(count) + 0.5) * along[-1] / count, side="right") - 1
            for along, count in zip((edges.y, edges.x), shape, strict=True)
        )

    def add(self, chunk: Box, cells: Array) -> None:
        """Fill the pixels that a chunk covers."""
        rows = slice(*np.searchsorted(self._rows, [chunk.top, chunk.bottom]))
        columns = slice(*np.searchsorted(self._columns, [chunk.left, chunk.right]))
        self.pixels[rows, columns] = cells[
            np.ix_(self._rows[rows] - chunk.top, self._columns[columns] - chunk.left)
        ]


class _Place(NamedTuple):
    """The middle of a square of one label whose side is ``depth``, all in working pixels."""

    depth: int
    y: int
    x: int


class ExampleFinder:
    """Finds each label's places that are furthest from any other label, by a distance transform of each chunk."""

    def __init__(self, stride: int) -> None:
        self._stride = stride
        self._places: defaultdict[int, list[_Place]] = defaultdict(list)

    def add(self, chunk: Box, cells: Array) -> None:
        """Look through one chunk of the labels."""
        stride = self._stride
        if (cells == BACKGROUND).all():
            return
        height, width = cells.shape
        down, across = np.arange(height) * _PATCHES // height, np.arange(width) * _PATCHES // width
        slots = (down[:, None] * _PATCHES + across) * 256 + cells
        # One maximum finds both the depth and, in the remainder, the cell that has it.
        scores = _clearance(cells).ravel().astype(np.int64) * cells.size + np.arange(cells.size)
        best = np.full(_PATCHES**2 * 256, -1)
        np.maximum.at(best, slots.ravel(), scores)
        for slot in np.flatnonzero(best >= 0).tolist():
            clearance, index = divmod(int(best[slot]), cells.size)
            y, x = (chunk.top + index // width) * stride, (chunk.left + index % width) * stride
            depth = (2 * clearance + 1) * stride
            self._places[slot % 256].append(_Place(depth, y + stride // 2, x + stride // 2))
        for places in self._places.values():
            places[:] = sorted(places, reverse=True)[:_CANDIDATES]

    def read_examples(self, slide: Slide, display: Callable[[Array], Array]) -> list[ExampleTile]:
        """At least one tile a label, and the deepest of each first. ``display`` makes pixels uint8."""
        labels = sorted(self._places.keys() - {BACKGROUND, DAMAGED})
        most = min(_EXAMPLES_A_LABEL, max(1, _EXAMPLES_A_PICTURE // max(len(labels), 1)))
        side = _EXAMPLE_SIDE if len(labels) <= _EXAMPLES_A_PICTURE else _EXAMPLE_SIDE // 2
        tiles = (
            _read_example(label, place, side, slide, display)
            for label in labels
            for place in _spaced_apart(self._places[label])[:most]
        )
        return [tile for tile in tiles if tile is not None]


def _clearance(cells: Array) -> Array:
    """How many cells of the same label lie between each cell and the nearest other label or border.

    >>> _clearance(np.ones((5, 6), np.uint8))[2].tolist()
    [0.0, 1.0, 2.0, 2.0, 1.0, 0.0]
    """
    inner = cv2.morphologyEx(cells, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) == 0
    inner[[0, -1]] = inner[:, [0, -1]] = False
    return np.asarray(cv2.distanceTransform(inner.view(np.uint8), cv2.DIST_C, 3))


def _spaced_apart(places: list[_Place]) -> list[_Place]:
    """Of places sorted deepest first, those whose tiles do not overlap and are not far shallower than the first."""
    chosen: list[_Place] = []
    for place in places:
        apart = all(max(abs(place.y - other.y), abs(place.x - other.x)) >= _EXAMPLE_SIDE for other in chosen)
        if apart and 2 * place.depth >= min(_EXAMPLE_SIDE, places[0].depth):
            chosen.append(place)
    return chosen


def _read_example(
    label: int, place: _Place, largest: int, slide: Slide, display: Callable[[Array], Array]
) -> ExampleTile | None:
    height, width = slide.shape
    side = min(max(place.depth, _LEAST_EXAMPLE_SIDE), largest, height, width)
    top = min(max(place.y - side // 2, 0), height - side)
    left = min(max(place.x - side // 2, 0), width - side)
    pixels, damaged = slide.read(top, left, side, side)
    if damaged:
        return None
    scale = slide.full_shape[1] / width
    x, y, full_side = (round(length * scale) for length in (left + side / 2, top + side / 2, side))
    return ExampleTile(label, x, y, full_side, place.depth, encode_picture(display(pixels), "jpeg"))


def encode_picture(pixels: Array, kind: str) -> bytes:
    """Grey or RGB uint8 pixels as the bytes of a ``jpeg`` or ``png`` file."""
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, kind, quality=80)
    return stream.getvalue()
