"""The picture that a report shows of a slide. Workers draw it a tile at a time, so that no slide is read twice."""

import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from mottle._core.arrays import Array
from mottle._core.geometry import Box, Shape
from mottle.imageops.resize import resized

_GLASS = 244
"""The grey of an overview wherever nothing was read."""
_SIDE = 1500
_HEADER = struct.Struct("<4q")


@dataclass(frozen=True)
class Overview:
    """The size at which a picture of ``picture_shape`` working pixels is shown."""

    picture_shape: Shape
    factor: float

    def box(self, area: Box) -> Box:
        """Where some working pixels lie in the overview. They take at least one pixel."""
        top, left, bottom, right = (int(edge / self.factor) for edge in area.edges)
        return Box(left, top, max(right - left, 1), max(bottom - top, 1))

    def assemble(self, previews: Iterable[bytes]) -> Array:
        """The whole overview, from what `TilePreview.encode` gave."""
        whole = self.box(Box.from_shape(self.picture_shape))
        # A last tile that is narrower than a pixel of the overview can overhang it by one.
        pixels = np.full((whole.height + 1, whole.width + 1, 3), _GLASS, np.uint8)
        for preview in previews:
            tile = cv2.imdecode(np.frombuffer(preview, np.uint8, offset=_HEADER.size), cv2.IMREAD_COLOR)
            pixels[self.box(Box(*_HEADER.unpack_from(preview))).slices()] = np.asarray(tile)
        return pixels[whole.slices()].copy()


def plan_overviews(shapes: Sequence[Shape]) -> list[Overview]:
    """An overview for each of a run's pictures, given their shapes in working pixels."""
    return [Overview(shape, max(1.0, max(shape) / _SIDE)) for shape in shapes]


class TilePreview:
    """A tile's part of an overview. Without an overview it does nothing.

    ``area`` is the tile in working pixels, and ``display`` turns pixels into grey or RGB uint8.
    """

    def __init__(self, overview: Overview | None, area: Box, display: Callable[[Array], Array]) -> None:
        self._overview, self._area, self._display = overview, area, display
        self._box = overview.box(area) if overview else Box(0, 0, 0, 0)
        self._pixels = np.full((*self._box.shape, 3), _GLASS, np.uint8)

    def paste(self, part: Box, pixels: Array, region: Box) -> None:
        """Draw what lies in the tile of a ``part``, given the ``pixels`` of a ``region`` that holds it."""
        if self._overview is None or (part := part.clipped(self._area)).empty:
            return
        if not (box := self._overview.box(part).clipped(self._box)).empty:
            small = resized(pixels[part.slices(region)], box.shape)
            self._pixels[box.slices(self._box)] = np.atleast_3d(self._display(small))

    def encode(self) -> bytes:
        """The tile's place and pixels, for `export_map`."""
        return _HEADER.pack(*self._area) + cv2.imencode(".jpg", self._pixels)[1].tobytes()
