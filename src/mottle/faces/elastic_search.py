"""Elastic matching of one grid of cells against many.

The query is laid over a grid in several ways, called shifts: a little to the left, say, or mirrored. Squared
distances between cells are averaged over soft, overlapping regions, and each region keeps its best shift.
Neighbouring cells thus move together, which separates people far better than letting each cell choose alone.

Cells hold bytes, so their squared distances are whole numbers that float32 holds exactly. Each enrolled grid
has a vector lane to itself, so its result depends on no other.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mottle._core.arrays import Array, Floats, Integers
from mottle._numba.intrinsics import LANES, at_least, load, multiply_add, repeat, store
from mottle._numba.jit import kernel

GRID, REGIONS = 8, 4
"""Cells and regions along a grid's side. They are fixed, so that loops over them unroll."""
CELLS = GRID**2

_BATCH = 8
"""Shifts compared at once, which is how many running sums keep a processor's multipliers busy."""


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
        blocks = np.pad(grids, ((0, -len(grids) % LANES), (0, 0), (0, 0))).reshape(
            -1, LANES, *grids.shape[1:]
        )
        self._blocks = np.ascontiguousarray(blocks.transpose(0, 2, 3, 1))
        self._squares = np.einsum("bcvl,bcvl->bcl", self._blocks, self._blocks, dtype=np.float32, order="C")

    def distances(self, query: Array, shifts: Shifts) -> Floats:
        """Each grid's mean distance over the regions, from a query of shape (its cells, values)."""
        cells, values = self._blocks.shape[1:3]
        fits = (
            query.shape[1] == values
            and shifts.places.shape[1] == cells == CELLS
            and shifts.regions.shape == (REGIONS, GRID)
        )
        if not fits or shifts.places.min() < 0 or shifts.places.max() >= len(query):
            raise ValueError(f"a query of shape {query.shape} and its shifts do not suit these grids")
        floats = query.astype(np.float32, order="C")
        best = np.full((len(self._blocks), REGIONS**2, LANES), np.finfo(np.float32).max, np.float32)
        _match(
            self._blocks,
            self._squares,
            -2 * floats,
            np.einsum("cv,cv->c", floats, floats),
            shifts.places,
            shifts.costs,
            shifts.regions,
            _aligned_buffer(GRID * _BATCH),
            _aligned_buffer(GRID * REGIONS * _BATCH),
            best,
        )
        return np.asarray(best.mean(axis=1).ravel()[: self._count])


@kernel
def _match(
    blocks: Array,
    squares: Array,
    query: Array,
    query_squares: Array,
    places: Array,
    costs: Array,
    regions: Array,
    cell_distances: Array,
    across: Array,
    best: Array,
) -> None:
    """Lower ``best`` to each region's least distance. The query comes multiplied by -2."""
    values, run = query.shape[1], _BATCH * LANES
    for block in range(len(blocks)):
        for batch in range(len(places)):
            for row in range(GRID):
                for column in range(GRID):
                    # The eight sums are spelled out so that they stay in registers.
                    cell = row * GRID + column
                    first = block * CELLS + cell
                    p0, p1, p2, p3, p4, p5, p6, p7 = (
                        np.uint64(places[batch, cell, 0]),
                        np.uint64(places[batch, cell, 1]),
                        np.uint64(places[batch, cell, 2]),
                        np.uint64(places[batch, cell, 3]),
                        np.uint64(places[batch, cell, 4]),
                        np.uint64(places[batch, cell, 5]),
                        np.uint64(places[batch, cell, 6]),
                        np.uint64(places[batch, cell, 7]),
                    )
                    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = load(squares, first * LANES)
                    for value in range(values):
                        enrolled = load(blocks, (first * values + value) * LANES)
                        s0 = multiply_add(enrolled, repeat(query[p0, value]), s0)
                        s1 = multiply_add(enrolled, repeat(query[p1, value]), s1)
                        s2 = multiply_add(enrolled, repeat(query[p2, value]), s2)
                        s3 = multiply_add(enrolled, repeat(query[p3, value]), s3)
                        s4 = multiply_add(enrolled, repeat(query[p4, value]), s4)
                        s5 = multiply_add(enrolled, repeat(query[p5, value]), s5)
                        s6 = multiply_add(enrolled, repeat(query[p6, value]), s6)
                        s7 = multiply_add(enrolled, repeat(query[p7, value]), s7)
                    store(cell_distances, column * run, s0 + repeat(query_squares[p0]))
                    store(cell_distances, column * run + LANES, s1 + repeat(query_squares[p1]))
                    store(cell_distances, column * run + 2 * LANES, s2 + repeat(query_squares[p2]))
                    store(cell_distances, column * run + 3 * LANES, s3 + repeat(query_squares[p3]))
                    store(cell_distances, column * run + 4 * LANES, s4 + repeat(query_squares[p4]))
                    store(cell_distances, column * run + 5 * LANES, s5 + repeat(query_squares[p5]))
                    store(cell_distances, column * run + 6 * LANES, s6 + repeat(query_squares[p6]))
                    store(cell_distances, column * run + 7 * LANES, s7 + repeat(query_squares[p7]))
                for shift in range(_BATCH):
                    sums = _region_sums(cell_distances, shift * LANES, run, regions)
                    for column in range(REGIONS):
                        store(across, (row * REGIONS + column) * run + shift * LANES, sums[column])
            for shift in range(_BATCH):
                for column in range(REGIONS):
                    sums = _region_sums(across, column * run + shift * LANES, REGIONS * run, regions)
                    for row in range(REGIONS):
                        at = ((block * REGIONS + row) * REGIONS + column) * LANES
                        least, total = load(best, at), sums[row] + repeat(costs[batch, shift])
                        worse = at_least(total, least)
                        store(best, at, multiply_add(worse, least, (repeat(1) - worse) * total))


@kernel
def _region_sums(line: Array, start: Any, step: Any, regions: Array) -> tuple[Any, Any, Any, Any]:
    """The four weighted sums of a row or column of cells."""
    first = second = third = fourth = repeat(0)
    for cell in range(GRID):
        distance = load(line, start + cell * step)
        first = multiply_add(distance, repeat(regions[0, cell]), first)
        second = multiply_add(distance, repeat(regions[1, cell]), second)
        third = multiply_add(distance, repeat(regions[2, cell]), third)
        fourth = multiply_add(distance, repeat(regions[3, cell]), fourth)
    return first, second, third, fourth


def _aligned_buffer(vectors: int) -> Floats:
    """A buffer of vectors that each fill one cache line. Straddling two would halve the rate of loads."""
    room = np.empty((vectors + 1) * LANES, np.float32)
    start = -(room.ctypes.data // room.itemsize) % LANES
    return room[start : start + vectors * LANES]
