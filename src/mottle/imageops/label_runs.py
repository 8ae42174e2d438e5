"""Run-length encoding of a label picture, from which its regions, areas and inner places come.

A map has far fewer runs than cells, so after one vectorised pass nothing here visits every cell.
"""

from typing import NamedTuple

import numpy as np

from mottle._core.arrays import Array, Floats, Integers
from mottle._numba.jit import kernel

_GOLDEN_RATIO = 0.6180339887498949


class Samples(NamedTuple):
    """Some cells of a label picture. Each is the middle of a square of its label that reaches ``clearance`` further."""

    labels: Array
    y: Integers
    x: Integers
    clearance: Integers


class LabelRuns:
    """The horizontal runs of a 2-D uint8 label picture, in reading order and without those of the background, 0.

    Attributes:
        padded: The picture within a border of zeros.
        starts: The flat index in ``padded`` of each run's first cell.
        stops: That of the cell after its last.
        labels: Each run's label.

    >>> runs = LabelRuns(np.array([[7, 7, 0, 7], [2, 7, 2, 2]], np.uint8))
    >>> runs.labels.tolist(), runs.regions().tolist()
    ([7, 7, 2, 7, 2], [0, 1, 2, 0, 4])
    """

    def __init__(self, labels: Array) -> None:
        self.padded: Array = np.zeros((labels.shape[0] + 2, labels.shape[1] + 2), np.uint8)
        self.padded[1:-1, 1:-1] = labels
        flat = self.padded.ravel()
        changes = np.flatnonzero(flat[1:] != flat[:-1]) + 1
        values = flat[changes[:-1]]
        labelled = values != 0
        self.starts: Integers = changes[:-1][labelled]
        self.stops: Integers = changes[1:][labelled]
        self.labels: Array = values[labelled]

    def regions(self) -> Integers:
        """For each run, the first run of its region: the cells of one label that are joined by their sides."""
        return join_runs(self.starts, self.stops, self.labels, self.padded.shape[1])

    def areas(self, x_edges: Floats, heights: Floats) -> Floats:
        """The area of each of the 256 values but 0, given the edges of the columns and the height of each row."""
        areas = np.zeros(256)
        _add_areas(self.starts, self.stops, self.labels, x_edges, heights, areas)
        return areas

    def sample(self, spacings: Floats, most_clearance: int) -> Samples:
        """Take one of every ``spacings[label]`` cells of each label, spread evenly over it."""
        height, width = self.padded.shape
        counts = self.areas(np.arange(width - 1.0), np.ones(height - 2))
        found = np.empty((2, int((counts / spacings).sum()) + 2 * 256), np.intp)
        count = _sample(self.padded, self.starts, self.stops, spacings, most_clearance, found)
        y, x = np.divmod(found[0, :count], width)
        return Samples(self.padded[y, x], y - 1, x - 1, found[1, :count])


def join_runs(starts: Integers, stops: Integers, labels: Array, width: int) -> Integers:
    """For each run of flat indices, the first one that it is joined to by overlaps with its label in the next row."""
    first = np.arange(len(starts))
    _join(starts, stops, labels, width, first)
    return first


@kernel
def _join(starts: Array, stops: Array, labels: Array, width: int, first: Array) -> None:
    """Union-find over the runs that touch from row to row. A run's parent always comes before it."""
    above = 0
    for run in range(len(starts)):
        while stops[above] + width <= starts[run]:
            above += 1
        other, own = above, run
        while starts[other] + width < stops[run]:
            if labels[other] == labels[run]:
                root = other
                while first[root] != root:
                    first[root] = first[first[root]]
                    root = first[root]
                first[max(root, own)] = min(root, own)
                own = min(root, own)
            other += 1
    for run in range(len(starts)):
        first[run] = first[first[run]]


@kernel
def _add_areas(
    starts: Array, stops: Array, labels: Array, x_edges: Array, heights: Array, areas: Array
) -> None:
    width = len(x_edges) + 1
    row, row_start = 0, width + 1
    for run in range(len(starts)):
        while starts[run] >= row_start + width:
            row, row_start = row + 1, row_start + width
        areas[labels[run]] += (x_edges[stops[run] - row_start] - x_edges[starts[run] - row_start]) * heights[
            row
        ]


@kernel
def _sample(padded: Array, starts: Array, stops: Array, spacings: Array, most: int, found: Array) -> int:
    """Fill in the flat index and the clearance of each sample, and count them."""
    cells, width = padded.reshape(padded.size), padded.shape[1]
    passed, taken, due = np.zeros(256), np.zeros(256), spacings / 2
    count = 0
    for run in range(len(starts)):
        label, length = cells[starts[run]], stops[run] - starts[run]
        while due[label] < passed[label] + length:
            found[0, count] = starts[run] + int(due[label] - passed[label])
            found[1, count] = _clearance(cells, width, found[0, count], most)
            count += 1
            taken[label] += 1
            # Equal steps could fall in one column.
            due[label] = (taken[label] + taken[label] * _GOLDEN_RATIO % 1) * spacings[label]
        passed[label] += length
    return count


@kernel
def _clearance(cells: Array, width: int, middle: int, most: int) -> int:
    label = cells[middle]
    for reach in range(1, most + 1):
        for step in range(-reach, reach + 1):
            if (
                cells[middle - reach * width + step] != label
                or cells[middle + reach * width + step] != label
                or cells[middle + step * width - reach] != label
                or cells[middle + step * width + reach] != label
            ):
                return reach - 1
    return most
