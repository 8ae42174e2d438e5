"""Elastic matching of one grid of cells against many.

The query is laid over a grid in several ways, called shifts: a little to the left, say, or mirrored. Squared
distances between cells are averaged over soft, overlapping regions, and each region keeps its best shift.
Neighbouring cells thus move together, which separates people far better than letting each cell choose alone.

Cells hold bytes, so their squared distances are whole numbers, found in 16-bit arithmetic. Each enrolled grid
has a vector lane to itself, so its result depends on no other.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mottle._core.arrays import Array, Floats, Integers
from mottle._numba.intrinsics import LANES, load, minimum, multiply_add, repeat, store, vector_address
from mottle._numba.jit import kernel

GRID, REGIONS = 8, 4
"""Cells and regions along a grid's side. They are fixed, so that loops over them unroll."""
CELLS = GRID**2

_BATCH = 7
"""Shifts compared at once, which is how many running sums keep a processor's multipliers busy."""
_VECTORS = 2
_BLOCK = _VECTORS * LANES
"""Grids compared at once. With one vector of them, loading the query would be the slowest step."""


@dataclass(frozen=True, eq=False)
class Shifts:
    """The ways in which a query may be laid over a square grid. Make one with `Shifts.of`."""

    places: Integers
    """(batches, cells, shifts in a batch): which of the query's cells meets each cell of the grid."""
    costs: Floats
    """(batches, shifts in a batch): what is added to a region's distance for taking the shift."""
    regions: Floats
    """(regions along a side, cells along a side): weights, the same down and across."""

    @classmethod
    def of(cls, places: Integers, costs: Floats, regions: Floats) -> "Shifts":
        """From places of shape (shifts, cells) and a cost for each shift."""
        # Repeating a shift fills the last batch and changes no minimum.
        batches = np.resize(np.arange(len(places)), (-(-len(places) // _BATCH), _BATCH))
        return cls(
            np.ascontiguousarray(places[batches].transpose(0, 2, 1), np.int64),
            costs[batches].astype(np.float32),
            np.ascontiguousarray(regions, np.float32),
        )


class CellGrids:
    """Grids of bytes, of shape (grids, cells, values), laid out for matching. Safe in threads.

    Here one shift lays a 5 over every cell, and another, which costs 1, lays a 10:

    >>> regions = np.full((REGIONS, GRID), 1 / GRID)
    >>> shifts = Shifts.of(np.array([[0] * CELLS, [1] * CELLS]), np.array([0, 1]), regions)
    >>> grids = CellGrids(np.array([[[3]] * CELLS, [[10]] * CELLS], np.uint8))
    >>> grids.distances(np.array([[5], [10]], np.uint8), shifts).tolist()
    [4.0, 1.0]
    """

    def __init__(self, grids: Array) -> None:
        self._count = len(grids)
        self._values = grids.shape[2]
        padded = np.pad(grids, ((0, -len(grids) % _BLOCK), (0, 0), (0, self._values % 2)))
        # Each lane holds two neighbouring values, which one instruction multiplies and adds.
        pairs = padded.view(np.uint16).reshape(-1, _BLOCK, grids.shape[1], padded.shape[2] // 2)
        self._blocks = np.ascontiguousarray(pairs.transpose(0, 2, 3, 1)).view(np.uint8)
        squares = np.einsum("gcv,gcv->gc", padded, padded, dtype=np.int32)
        self._squares = np.ascontiguousarray(squares.reshape(pairs.shape[:3]).transpose(0, 2, 1))

    def distances(self, query: Array, shifts: Shifts) -> Floats:
        """Each grid's mean distance over the regions, from a query of shape (its cells, values)."""
        cells, values = self._blocks.shape[1], self._values
        fits = (
            query.shape[1] == values
            and shifts.places.shape[1] == cells == CELLS
            and shifts.regions.shape == (REGIONS, GRID)
        )
        if not fits or shifts.places.min() < 0 or shifts.places.max() >= len(query):
            raise ValueError(f"a query of shape {query.shape} and its shifts do not suit these grids")
        pairs = np.zeros((len(query), self._blocks.shape[2] + 1), np.int32)
        np.multiply(query, np.int16(-2), out=pairs.view(np.int16)[:, :values])
        pairs[:, -1] = np.einsum("cv,cv->c", query, query, dtype=np.int32)
        best = np.full((len(self._blocks), REGIONS**2, _BLOCK), np.finfo(np.float32).max, np.float32)
        _match(
            self._blocks,
            self._squares,
            pairs,
            shifts.places,
            shifts.costs,
            shifts.regions,
            _aligned_buffer(GRID * _BATCH * _VECTORS),
            _aligned_buffer(GRID * REGIONS * _BATCH * _VECTORS),
            best,
        )
        return np.asarray(best.mean(axis=1).ravel()[: self._count])


@kernel
def _match(
    blocks: Array,
    squares: Array,
    query: Array,
    places: Array,
    costs: Array,
    regions: Array,
    cell_distances: Array,
    across: Array,
    best: Array,
) -> None:
    """Lower ``best`` to each region's least distance. A query's cell is its values times -2, then its square."""
    run = _BATCH * _BLOCK
    for block in range(len(blocks)):
        for batch in range(len(places)):
            for row in range(GRID):
                for column in range(GRID):
                    cell = row * GRID + column
                    first, moves = block * CELLS + cell, (batch * CELLS + cell) * _BATCH
                    _compare_cell(blocks, squares, first, query, places, moves, cell_distances, column * run)
                for shift in range(_BATCH):
                    at = row * REGIONS * run + shift * _BLOCK
                    _sum_regions(cell_distances, shift * _BLOCK, run, regions, across, at)
            for column in range(REGIONS):
                for shift in range(_BATCH):
                    at = shift * _BLOCK
                    _sum_regions(across, column * run + at, REGIONS * run, regions, cell_distances, at)
                for row in range(REGIONS):
                    for lane in range(0, _BLOCK, LANES):
                        at = ((block * REGIONS + row) * REGIONS + column) * _BLOCK + lane
                        least = load(best, at)
                        for shift in range(_BATCH):
                            total = load(cell_distances, row * run + shift * _BLOCK + lane)
                            least = minimum(least, total + repeat(costs[batch, shift]))
                        store(best, at, least)


def _typed_compare_cell(
    typing_context: Any,
    blocks: Any,
    squares: Any,
    cell: Any,
    query: Any,
    places: Any,
    moves: Any,
    out: Any,
    at: Any,
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        cell, moves, at = values[2], values[5], values[7]
        index, sums = cell.type, ir.VectorType(ir.IntType(32), _BLOCK)
        halves, products = (ir.VectorType(ir.IntType(bits), 2 * _BLOCK) for bits in (16, 32))
        width = builder.extract_value(context.make_array(query)(context, builder, values[3]).shape, 1)
        pairs = builder.sub(width, index(1))

        def address(argument: int, place: Any, lanes: int = 1) -> Any:
            return vector_address(context, builder, signature.args[argument], values[argument], place, lanes)

        def repeated(place: Any) -> Any:
            one = builder.load(address(3, place), align=4)
            return builder.shuffle_vector(one, one, sums(None))

        rows = [builder.load(address(4, builder.add(moves, index(each))), align=8) for each in range(_BATCH)]
        rows = [builder.mul(builder.extract_element(each, index(0)), width) for each in rows]
        square = builder.load(address(1, builder.mul(cell, index(_BLOCK)), _BLOCK), align=4)
        totals = [cgutils.alloca_once_value(builder, square) for _ in rows]
        with cgutils.for_range(builder, pairs) as loop:
            start = builder.mul(builder.add(builder.mul(cell, pairs), loop.index), index(2 * _BLOCK))
            enrolled = builder.zext(builder.load(address(0, start, 2 * _BLOCK), align=1), products)
            for row, total in zip(rows, totals, strict=True):
                # LLVM turns this pattern into the processor's multiply-add of pairs.
                pair = builder.bitcast(repeated(builder.add(row, loop.index)), halves)
                both = builder.mul(enrolled, builder.sext(pair, products))
                even, odd = (
                    builder.shuffle_vector(both, both, sums([*range(k, 2 * _BLOCK, 2)])) for k in (0, 1)
                )
                builder.store(builder.add(builder.load(total), builder.add(even, odd)), total)
        for shift, (row, total) in enumerate(zip(rows, totals, strict=True)):
            whole = builder.add(builder.load(total), repeated(builder.add(row, pairs)))
            place = address(6, builder.add(at, index(shift * _BLOCK)), _BLOCK)
            builder.store(builder.sitofp(whole, ir.VectorType(ir.FloatType(), _BLOCK)), place, align=4)

    return types.void(blocks, squares, types.intp, query, places, types.intp, out, types.intp), emit


_compare_cell: Any = intrinsic(_typed_compare_cell)
"""Store the squared distances from one cell of a block of grids to the query's cells under a batch of shifts."""


@kernel
def _sum_regions(line: Array, start: Any, step: Any, regions: Array, out: Array, at: Any) -> None:
    """Store the four weighted sums of a row or column of cells, a batch apart, for both vectors of a block."""
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = repeat(0)
    for cell in range(GRID):
        a, b = load(line, start + cell * step), load(line, start + cell * step + LANES)
        w0, w1 = repeat(regions[0, cell]), repeat(regions[1, cell])
        w2, w3 = repeat(regions[2, cell]), repeat(regions[3, cell])
        a0, a1 = multiply_add(a, w0, a0), multiply_add(a, w1, a1)
        a2, a3 = multiply_add(a, w2, a2), multiply_add(a, w3, a3)
        b0, b1 = multiply_add(b, w0, b0), multiply_add(b, w1, b1)
        b2, b3 = multiply_add(b, w2, b2), multiply_add(b, w3, b3)
    for first, second in ((a0, b0), (a1, b1), (a2, b2), (a3, b3)):
        store(out, at, first)
        store(out, at + LANES, second)
        at += _BATCH * _BLOCK


def _aligned_buffer(vectors: int) -> Floats:
    """A buffer of vectors that each fill one cache line. Straddling two would halve the rate of loads."""
    room = np.empty((vectors + 1) * LANES, np.float32)
    start = -(room.ctypes.data // room.itemsize) % LANES
    return room[start : start + vectors * LANES]
