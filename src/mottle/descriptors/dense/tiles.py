"""Cuts the work into pieces that fit the processor's cache: part of a large picture, or several small ones."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from mottle._core.arrays import Array, Floats
from mottle._numba.jit import kernel
from mottle.descriptors.dense.points import Positions

_TILE_SIDE = 224
_BATCH_PIXELS = 16_384
_WIDEST_GAP = 32
"""Unused pixels between two windows that are cheaper to compute than to skip."""


class Span(NamedTuple):
    """Along one axis: a run of points, and the part of the picture that their windows cover."""

    first_point: int
    positions: Positions
    """Counted from ``start``."""
    start: int
    length: int


class Tile(NamedTuple):
    """Some pictures' pixels as float32 from 0 to 65,535, with a margin, and the points among them."""

    pixels: Floats
    first_picture: int
    rows: Span
    columns: Span

    @property
    def origin(self) -> tuple[int, int, int]:
        """The picture, row and column of its first descriptor."""
        return self.first_picture, self.rows.first_point, self.columns.first_point


def tiles(stack: Array, rows: Positions, columns: Positions, reach: int, margin: int) -> Iterator[Tile]:
    """Tiles that hold what lies within ``reach`` of their points. Beyond the picture, its edge is repeated."""
    gain = np.float32(257 if stack.dtype == np.uint8 else 65535)
    for down, across in product(_spans(rows, stack.shape[1], reach), _spans(columns, stack.shape[2], reach)):
        height, width = down.length + 2 * margin, across.length + 2 * margin
        batch = max(_BATCH_PIXELS // (height * width), 1)
        for first in range(0, len(stack), batch):
            pictures = stack[first : first + batch]
            pixels = np.empty((len(pictures), height, width), np.float32)
            _cut(pictures, down.start - margin, across.start - margin, gain, pixels)
            yield Tile(pixels, first, down, across)


@lru_cache(maxsize=256)
def _spans(positions: Positions, length: int, reach: int) -> list[Span]:
    longest = max(_TILE_SIDE - 2 * reach, 2 * reach)
    runs = [[positions[0]]]
    for position in positions[1:]:
        if position - runs[-1][0] > longest or position - runs[-1][-1] > 2 * reach + _WIDEST_GAP:
            runs.append([])
        runs[-1].append(position)
    spans, first = [], 0
    for run in runs:
        start, stop = max(run[0] - reach, 0), min(run[-1] + reach + 1, length)
        spans.append(Span(first, tuple(position - start for position in run), start, stop - start))
        first += len(run)
    return spans


@kernel
def _cut(stack: Array, top: int, left: int, gain: np.float32, pixels: Floats) -> None:
    count, height, width = pixels.shape
    before, after = max(-left, 0), min(stack.shape[2] - left, width)
    for picture in range(count):
        for row in range(height):
            source = stack[picture, min(max(top + row, 0), stack.shape[1] - 1), left + before :]
            target = pixels[picture, row, before:]
            for column in range(after - before):
                target[column] = np.float32(source[column]) * gain
            for column in range(before):
                pixels[picture, row, column] = target[0]
            for column in range(after, width):
                pixels[picture, row, column] = pixels[picture, row, after - 1]
