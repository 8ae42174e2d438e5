"""Cuts the work into pieces that fit the processor's cache: part of a large picture, or several small ones."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mottle._core.arrays import Array, Floats, Integers
from mottle._numba.jit import kernel
from mottle.descriptors.keypoints import CELLS, Positions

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


# MERGED Weighted sums of eight-channel maps over the 4×4 cells of upright windows.
# MERGED
# MERGED A cell's weights are a product of one profile down and one across. So the sums down are taken once for a whole
# MERGED row of points, however much their windows overlap, and only the short sums across are taken for each point.

CHANNELS = 8

Taps = tuple[Integers, Floats]
Profile = Callable[[int], Taps]
"""From a window's side to each cell's offsets from the point along one axis, and their weights: (4, taps)."""

_LANES = CELLS * CHANNELS


def blank_maps(count: int, height: int, width: int) -> Floats:
    """Zeros of shape (count, height, width, 8), with the width rounded up since columns are read in fours."""
    return np.zeros((count, height, width + -width % CELLS, CHANNELS), np.float32)


def sum_cells(maps: Floats, tile: Tile, profile: Profile, window: int, values: Floats) -> None:
    """Write a tile's sums into ``values``, of shape (n, rows, columns, 128). Taps beyond the maps add nothing."""
    down = _taps(profile, window, tile.rows.positions, maps.shape[1])
    across = _taps(profile, window, tile.columns.positions, maps.shape[2])
    strip = np.empty((maps.shape[2], CELLS, CHANNELS), np.float32)
    _sum_cells(maps, *down, *across, strip, tile.origin, values)


@lru_cache(maxsize=128)
def _taps(profile: Profile, window: int, positions: Positions, length: int) -> Taps:
    offsets, weights = profile(window)
    places = np.add.outer(positions, offsets)
    inside = np.clip(places, 0, length - 1)
    return inside.astype(np.int64), np.where(places == inside, weights, 0).astype(np.float32)


def _emit_sum(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    source, start, pitch, places, weights, first, count, target, at = (
        context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, arguments, strict=True)
    )
    wide, narrow = (ir.VectorType(ir.FloatType(), lanes) for lanes in (_LANES, CHANNELS))

    def vector_at(data: Any, index: Any, kind: Any) -> Any:
        return builder.bitcast(builder.gep(data, [index]), kind.as_pointer())

    def pick(vector: Any, lanes: list[int]) -> Any:
        return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(lanes))(lanes))

    total = cgutils.alloca_once_value(builder, wide(None))
    with cgutils.for_range(builder, count) as loop:
        tap = builder.add(first, loop.index)
        place, weight = (builder.load(builder.gep(data, [tap])) for data in (places, weights))
        run = builder.load(vector_at(source, builder.add(start, builder.mul(place, pitch)), wide), align=4)
        spread = pick(builder.insert_element(wide(None), weight, ir.IntType(32)(0)), [0] * _LANES)
        term = builder.fmul(run, spread, flags=["contract"])
        builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
    for part in range(CELLS):
        eight = pick(builder.load(total), list(range(part * CHANNELS, (part + 1) * CHANNELS)))
        builder.store(eight, vector_at(target, builder.add(at, at.type(part * _LANES)), narrow), align=4)


def _typed_sum(
    typing_context: Any,
    source: Any,
    start: Any,
    pitch: Any,
    places: Any,
    weights: Any,
    first: Any,
    count: Any,
    target: Any,
    at: Any,
) -> Any:
    index = types.int64
    return types.void(source, index, index, places, weights, index, index, target, index), _emit_sum


_weighted_sum: Any = intrinsic(_typed_sum)
"""Sum the 32 floats at ``source[start + places[tap] * pitch]`` times ``weights[tap]`` over ``count`` taps from
``first``, and store the four eights 32 apart from ``target[at]``. Arrays are contiguous and indexed flat.

It is written in LLVM's vectors because Numba does not keep so short a run in registers."""


@kernel
def _sum_cells(
    maps: Floats,
    rows: Integers,
    row_weights: Floats,
    columns: Integers,
    column_weights: Floats,
    strip: Floats,
    origin: tuple[int, int, int],
    values: Floats,
) -> None:
    count, height, width, _ = maps.shape
    pitch, taps = width * CHANNELS, rows.shape[2]
    for picture in range(count):
        for row in range(len(rows)):
            for cell in range(CELLS):
                first = (row * CELLS + cell) * taps
                for column in range(0, width, CELLS):
                    start = picture * height * pitch + column * CHANNELS
                    at = column * _LANES + cell * CHANNELS
                    _weighted_sum(maps, start, pitch, rows, row_weights, first, taps, strip, at)
            point = ((origin[0] + picture) * values.shape[1] + origin[1] + row) * values.shape[2] + origin[2]
            for column in range(len(columns)):
                for cell in range(CELLS):
                    first = (column * CELLS + cell) * taps
                    at = (point + column) * CELLS * _LANES + cell * CHANNELS
                    _weighted_sum(strip, 0, _LANES, columns, column_weights, first, taps, values, at)
