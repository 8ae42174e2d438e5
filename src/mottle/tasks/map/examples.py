"""Finds places deep inside each label's regions, and cuts example tiles there."""

import io
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import cv2
import numpy as np
from PIL import Image

from mottle._core.arrays import Array
from mottle.tasks.map.grids import Block
from mottle.tasks.map.maps import BACKGROUND, DAMAGED, Example

_TILE_SIDE = 128
_LEAST_SIDE = 32
_TILES_A_LABEL = 8
_TILES_A_PICTURE = 48
_PATCHES = 8
"""Each of so many by so many patches of a block offers its deepest cell, which spreads the examples."""
_CANDIDATES = 64


class Readable(Protocol):
    """What writing a map needs of a slide. ``shape`` and ``read`` are in working pixels."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def full_shape(self) -> tuple[int, int]: ...

    @property
    def full_microns_per_pixel(self) -> float | None: ...

    def read(self, top: int, left: int, height: int, width: int, /) -> tuple[Array, Sequence[object]]: ...


class _Place(NamedTuple):
    """The middle of a square of one label whose side is ``depth``, all in working pixels."""

    depth: int
    y: int
    x: int


class ExampleFinder:
    """Is shown the labels block by block, and keeps each label's deepest places."""

    def __init__(self, stride: int) -> None:
        self._stride = stride
        self._places: defaultdict[int, list[_Place]] = defaultdict(list)

    def add(self, block: Block) -> None:
        """Look through one block."""
        cells, stride = block.cells, self._stride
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
            y, x = (block.top + index // width) * stride, (block.left + index % width) * stride
            self._places[slot % 256].append(
                _Place((2 * clearance + 1) * stride, y + stride // 2, x + stride // 2)
            )
        for places in self._places.values():
            places[:] = sorted(places, reverse=True)[:_CANDIDATES]

    def cut(self, slide: Readable, display: Callable[[Array], Array]) -> list[Example]:
        """Read the tiles: at least one a label, and the deepest of each first."""
        labels = sorted(self._places.keys() - {BACKGROUND, DAMAGED})
        most = min(_TILES_A_LABEL, max(1, _TILES_A_PICTURE // max(len(labels), 1)))
        side = _TILE_SIDE if len(labels) <= _TILES_A_PICTURE else _TILE_SIDE // 2
        tiles = (
            _example(label, place, side, slide, display)
            for label in labels
            for place in _spread(self._places[label])[:most]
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


def _spread(places: list[_Place]) -> list[_Place]:
    """Of places sorted deepest first, those whose tiles do not overlap and are not far shallower than the first."""
    chosen: list[_Place] = []
    for place in places:
        apart = all(max(abs(place.y - other.y), abs(place.x - other.x)) >= _TILE_SIDE for other in chosen)
        if apart and 2 * place.depth >= min(_TILE_SIDE, places[0].depth):
            chosen.append(place)
    return chosen


def _example(
    label: int, place: _Place, largest: int, slide: Readable, display: Callable[[Array], Array]
) -> Example | None:
    height, width = slide.shape
    side = min(max(place.depth, _LEAST_SIDE), largest, height, width)
    top = min(max(place.y - side // 2, 0), height - side)
    left = min(max(place.x - side // 2, 0), width - side)
    pixels, damaged = slide.read(top, left, side, side)
    if damaged:
        return None
    scale = slide.full_shape[1] / width
    x, y, full_side = (round(length * scale) for length in (left + side / 2, top + side / 2, side))
    return Example(label, x, y, full_side, place.depth, encoded(display(pixels), "jpeg"))


def encoded(pixels: Array, kind: str) -> bytes:
    """Grey or RGB uint8 pixels as the bytes of a ``jpeg`` or ``png`` file."""
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, kind, quality=80)
    return stream.getvalue()
