"""Weighted sums of eight-channel maps over the 4×4 cells of upright windows.

A cell's weights are a product of one profile down and one across. So the sums down are taken once for a whole
row of points, however much their windows overlap, and only the short sums across are taken for each point.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mottle._core.arrays import Floats, Integers
from mottle._numba.jit import kernel
from mottle.descriptors.dense.points import CELLS, Positions
from mottle.descriptors.dense.tiles import Tile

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
