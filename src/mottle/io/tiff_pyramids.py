"""Writes a raster of one byte a cell as a tiled TIFF with smaller levels, from chunks that are each seen once."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np

from mottle._core.arrays import Array
from mottle._core.geometry import Box, Shape
from mottle.io.outputs import MARK

TileKey = tuple[int, int, int]
"""Level, top and left."""

_TILE_SIDE = 512
_TILE_STEP = 16
_SHRINK = 4
_SMALL_SIDE = 2048
"""A level that fits in this needs no smaller one."""
_CLASSIC_BYTES = 2**32 - 2**26
_PYRAMID_SOFTWARE = f"{MARK} (Faas pyramid)"
"""By this word Bio-Formats, and so QuPath, takes further pages for levels. GDAL and OpenSlide go by subfile type."""


class TiffPyramid:
    """Takes chunks in reading order. A TIFF holds its levels in turn, so tiles wait in ``spool``, compressed."""

    def __init__(self, shape: Shape, spool: IO[bytes]) -> None:
        self._shapes, self._spool = [shape], spool
        while max(self._shapes[-1]) > _SMALL_SIDE:
            self._shapes.append(_shrunk(self._shapes[-1]))
        rows, columns = (min(_TILE_SIDE, side + -side % _TILE_STEP) for side in shape)
        self._tile_shape = rows, columns
        # The tiles that are being filled, and where each full one is in the spool.
        self._open: dict[TileKey, Array] = {}
        self._spooled: dict[TileKey, tuple[int, int]] = {}

    def add(self, chunk: Box, cells: Array, level: int = 0) -> dict[TileKey, Array]:
        """Take a chunk that starts at a tile's corner, or lies within one tile.

        It returns the tiles that are now full, for any thread to `deflate`, and then for `keep`.
        """
        filled = {}
        for part in chunk.tiles(self._tile_shape):
            top, left = part.top - part.top % _TILE_SIDE, part.left - part.left % _TILE_SIDE
            tile = Box(left, top, _TILE_SIDE, _TILE_SIDE).clipped(self._shapes[level])
            key = level, top, left
            if key not in self._open:
                self._open[key] = np.zeros(self._tile_shape, np.uint8)
            self._open[key][part.slices(tile)] = cells[part.slices(chunk)]
            if (part.bottom, part.right) != (tile.bottom, tile.right):
                continue
            full = filled[key] = self._open.pop(key)
            if level + 1 < len(self._shapes):
                height, width = _shrunk(tile.shape)
                small = cv2.resize(
                    full[tile.slices(tile)], (width, height), interpolation=cv2.INTER_NEAREST_EXACT
                )
                filled |= self.add(Box(left // _SHRINK, top // _SHRINK, width, height), small, level + 1)
        return filled

    def keep(self, deflated: dict[TileKey, bytes]) -> None:
        for key, data in deflated.items():
            self._spooled[key] = self._spool.tell(), self._spool.write(data)

    def write(
        self, target: Path | io.BytesIO, every_level: dict[str, Any], first_level: dict[str, Any]
    ) -> None:
        """Write the file, with further arguments of `tifffile.TiffWriter.write`."""
        import tifffile

        with tifffile.TiffWriter(target, bigtiff=self._spool.tell() > _CLASSIC_BYTES) as tiff:
            for level, shape in enumerate(self._shapes):
                tiff.write(
                    self._tiles(level),
                    shape=shape,
                    dtype=np.uint8,
                    tile=self._tile_shape,
                    compression="zlib",
                    software=_PYRAMID_SOFTWARE if len(self._shapes) > 1 else MARK,
                    metadata=None,
                    **every_level
                    | ({"subfiletype": tifffile.FILETYPE.REDUCEDIMAGE} if level else first_level),
                )

    def _tiles(self, level: int) -> Iterator[bytes]:
        for tile in Box.from_shape(self._shapes[level]).tiles(self._tile_shape):
            offset, length = self._spooled[level, tile.top, tile.left]
            self._spool.seek(offset)
            yield self._spool.read(length)


def deflate(cells: Array) -> bytes:
    """A uint8 array in zlib's format. On labels, zlib-ng is quicker than zlib or libdeflate."""
    from imagecodecs import zlibng_encode

    return bytes(zlibng_encode(cells.tobytes(), level=2))


def _shrunk(shape: Shape) -> Shape:
    return -(-shape[0] // _SHRINK), -(-shape[1] // _SHRINK)
