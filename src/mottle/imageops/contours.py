"""Contours of a label picture's regions, along the pixels' edges (crack following).

A region is pixels of one label that are joined by their sides. Its rings are walked with the region on the
right. Where two of its pixels meet only at a corner, the walk crosses from one to the other:

    # # #       The outline and the hole then touch at a point, which a valid polygon allows.
    # . #       Keeping to one pixel would give a single ring that touches itself, which it forbids.
    # # .

OpenCV's contours run through the pixels' centres and scikit-image's cut corners, so neither covers a picture exactly.
"""

from typing import NamedTuple

import numpy as np

from mottle._core.arrays import Array, Integers
from mottle._numba.jit import kernel
from mottle.imageops.label_runs import LabelRuns

X, Y, IS_NODE = range(3)
"""The columns of `Contours.corners`."""


class Contours(NamedTuple):
    """The rings around every region, in reading order, so that a region's outline comes before its holes."""

    corners: Integers
    """(corners, 3): x, y, and whether it is a node. A ring's first corner is not repeated at its end."""

    starts: Integers
    """Where each ring starts in ``corners``, and where the last one stops."""

    labels: Array
    regions: Integers


def trace_contours(runs: LabelRuns, surrounded: Array | None = None) -> Contours:
    """Follow the edges of every region.

    ``surrounded`` is the picture within a border of its true neighbours. Given that, the nodes are found too: the
    corners where three or four edges meet, counting the picture's border as an edge.

    >>> contours = trace_contours(LabelRuns(np.array([[0, 7, 7]], np.uint8)))
    >>> contours.labels.tolist(), contours.corners[:, :2].tolist()
    ([7], [[1, 0], [3, 0], [3, 1], [1, 1]])
    """
    padded, regions = runs.padded, runs.regions()
    # A run has four corners of its own, and makes two nodes on the row above it and two on the row below.
    corners = np.empty((8 * len(regions) + 2 * padded.shape[1], 3), np.int32)
    starts, first_runs = np.zeros(len(regions) + 1, np.intp), np.empty(len(regions), np.intp)
    neighbors = (padded if surrounded is None else surrounded).ravel()
    nodes = surrounded is not None
    count = _trace(padded, neighbors, nodes, runs.starts, regions, corners, starts, first_runs)
    first_runs = first_runs[:count]
    return Contours(
        corners[: starts[count]], starts[: count + 1], runs.labels[first_runs], regions[first_runs]
    )


@kernel
def _trace(
    padded: Array,
    neighbors: Array,
    nodes: bool,
    run_starts: Array,
    regions: Array,
    corners: Array,
    starts: Array,
    first_runs: Array,
) -> int:
    """Fill in the rings, and count them. ``at`` is the flat index of the pixel to a corner's lower right."""
    cells, (height, width) = padded.reshape(padded.size), padded.shape
    walked = np.zeros(len(cells), np.bool_)  # The pixels whose left edge is in a ring.
    rings = count = 0
    for run in range(len(run_starts)):
        start = run_starts[run]
        if walked[start]:
            continue
        label, at = cells[start], start
        x, y = start % width - 1, start // width - 1
        dx, dy = 0, -1
        while True:
            if dy < 0:
                if walked[at]:
                    break
                walked[at] = True
            # The pixels ahead on the right and on the left, and the one behind on the left.
            right = at + ((dy + dx - 1) >> 1) * width + ((dx - dy - 1) >> 1)
            left = right - dx * width + dy
            outside = neighbors[left - dy * width - dx]
            turns_left = cells[left] == label
            if cells[right] == label:
                is_node = not turns_left and neighbors[left] != outside
                is_corner = turns_left or (nodes and is_node)
                if turns_left:
                    dx, dy = dy, -dx
            else:
                on_border = x == 0 or y == 0 or x == width - 2 or y == height - 2
                is_corner, is_node = True, on_border or cells[left] != outside or cells[right] != outside
                if turns_left and regions[_run_at(run_starts, left)] == regions[run]:
                    dx, dy = dy, -dx
                else:
                    dx, dy = -dy, dx
            if is_corner:
                corners[count, X], corners[count, Y], corners[count, IS_NODE] = x, y, is_node
                count += 1
            x, y, at = x + dx, y + dy, at + dy * width + dx
        first_runs[rings] = run
        rings += 1
        starts[rings] = count
    return rings


@kernel
def _run_at(run_starts: Array, cell: int) -> int:
    low, high = 0, len(run_starts)
    while high - low > 1:
        middle = (low + high) // 2
        if run_starts[middle] <= cell:
            low = middle
        else:
            high = middle
    return low
