"""Sparse pictures as horizontal runs, whose cost follows the length of their outlines and not their area."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mottle._core.arrays import Array, Integers
from mottle._core.geometry import Box, Shape
from mottle._core.threads import cached_property
from mottle.imageops.label_runs import join_runs

_GAP = 2
"""Unused places after each row, so that no run touches one at the other side of the picture."""


@dataclass(frozen=True, eq=False)
class Runs:
    """The pixels that are not 0, in reading order. ``starts`` and ``stops`` are row × `pitch` + column.

    >>> runs = Runs.of(np.array([[7, 7, 0, 2], [0, 0, 7, 2]]))
    >>> runs.values.tolist(), runs.lengths.tolist(), runs.components().tolist()
    ([7, 2, 7, 2], [2, 1, 1, 1], [0, 1, 0, 1])
    """

    shape: Shape
    starts: Integers
    stops: Integers
    values: Integers

    @classmethod
    def of(cls, pixels: Array, shape: Shape | None = None, top: int = 0, left: int = 0) -> "Runs":
        """Encode whole numbers, which may be a window of a picture of ``shape``."""
        height, width = pixels.shape
        shape, flat = shape or (height, width), pixels.ravel()
        changes = np.empty(flat.size, bool)
        np.not_equal(flat[1:], flat[:-1], out=changes[1:])
        changes[::width] = True
        firsts = np.flatnonzero(changes)
        rows, columns = np.divmod(firsts, width)
        starts = (rows + top) * (shape[1] + _GAP) + columns + left
        values = flat[firsts].astype(np.int64)
        return cls(shape, starts, starts + np.diff(firsts, append=flat.size), values)[values != 0]

    @classmethod
    def joined(cls, shape: Shape, parts: Sequence["Runs"]) -> "Runs":
        """One picture from windows that do not overlap."""
        fields = ([part.starts, part.stops, part.values] for part in parts)
        starts, stops, values = map(np.concatenate, zip([np.zeros(0, np.int64)] * 3, *fields, strict=True))
        return cls(shape, starts, stops, values)[np.argsort(starts, kind="stable")].merged()

    @classmethod
    def painted(cls, shape: Shape, rows: Array, lefts: Array, rights: Array, ranks: Array) -> "Runs":
        """Lay spans over each other, clipped to the picture. Each pixel takes the highest rank that covers it."""
        lefts, rights = lefts.clip(0, shape[1]), rights.clip(0, shape[1])
        kept = (rows >= 0) & (rows < shape[0]) & (lefts < rights)
        offsets = rows[kept].astype(np.int64) * (shape[1] + _GAP)
        ends = np.concatenate([offsets + lefts[kept], offsets + rights[kept]])
        edges, places = np.unique(ends, return_inverse=True)
        span, piece = ranges(*places.reshape(2, -1))
        highest = np.zeros(max(len(edges) - 1, 0), np.int64)
        np.maximum.at(highest, piece, ranks[kept].astype(np.int64)[span])
        return cls(shape, edges[:-1], edges[1:], highest).merged()

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, which: Array | slice) -> "Runs":
        return Runs(self.shape, self.starts[which], self.stops[which], self.values[which])

    @property
    def pitch(self) -> int:
        return self.shape[1] + _GAP

    @property
    def lengths(self) -> Integers:
        return self.stops - self.starts

    @property
    def spans(self) -> tuple[Array, Array, Array]:
        """Each run's row, its first column and the column after its last."""
        rows, lefts = np.divmod(self.starts, self.pitch)
        return rows, lefts, lefts + self.lengths

    def with_values(self, values: Array) -> "Runs":
        """Give each run another value. Those that get 0 are left out."""
        return replace(self, values=values.astype(np.int64, copy=False)).merged()

    def merged(self) -> "Runs":
        """Without runs of 0, and with equal neighbours made one."""
        runs = self[self.values != 0]
        is_break = np.ones(len(runs) + 1, bool)
        is_break[1:-1] = (runs.starts[1:] != runs.stops[:-1]) | (runs.values[1:] != runs.values[:-1])
        return replace(runs[is_break[:-1]], stops=runs.stops[is_break[1:]])

    def filled(self, value: int) -> "Runs":
        """With a value in place of 0."""
        row_starts = np.arange(self.shape[0]) * self.pitch
        starts = np.sort(np.concatenate([row_starts, self.stops]))
        stops = np.sort(np.concatenate([row_starts + self.shape[1], self.starts]))
        gaps = Runs(self.shape, starts, stops, np.full(len(starts), value))[starts < stops]
        return Runs.joined(self.shape, [self, gaps])

    def cropped(self, box: Box) -> "Runs":
        """A window as a picture of its own. It may reach outside."""
        band = self[slice(*np.searchsorted(self.starts, [box.top * self.pitch, box.bottom * self.pitch]))]
        rows, lefts, rights = band.spans
        offsets = (rows - box.top) * (box.width + _GAP)
        starts, stops = (offsets + (each - box.left).clip(0, box.width) for each in (lefts, rights))
        return Runs(box.shape, starts, stops, band.values)[starts < stops]

    def dense(self) -> Array:
        """The picture, as int32."""
        edges = np.concatenate([[0], np.column_stack([self.starts, self.stops]).ravel()])
        values = np.zeros(len(edges), np.int32)
        values[1::2] = self.values
        flat = values.repeat(np.diff(edges, append=self.shape[0] * self.pitch))
        return np.ascontiguousarray(flat.reshape(-1, self.pitch)[:, : self.shape[1]])

    @cached_property
    def areas(self) -> tuple[Array, Array, Array]:
        """The distinct values, the index among them of each run's, and the pixels of each."""
        values, index = np.unique(self.values, return_inverse=True)
        return values, index, np.bincount(index, self.lengths, len(values))

    def components(self) -> Integers:
        """For each run, the number from 0 of its 8-connected region. Values must fit a byte."""
        first = join_runs(self.starts, self.stops + 1, self.values.astype(np.uint8), self.pitch)
        return np.asarray(np.cumsum(first == np.arange(len(first)))[first] - 1)

    def contacts(self) -> tuple[Array, Array, Array]:
        """Every pair of runs that share sides of pixels, in both orders, with the number of those sides."""
        upper, lower = ranges(
            np.searchsorted(self.stops, self.starts + self.pitch, "right"),
            np.searchsorted(self.starts, self.stops + self.pitch),
        )
        shared = np.minimum(self.stops[upper] + self.pitch, self.stops[lower])
        shared -= np.maximum(self.starts[upper] + self.pitch, self.starts[lower])
        left = np.flatnonzero(self.stops[:-1] == self.starts[1:])
        one, other = np.append(upper, left), np.append(lower, left + 1)
        return np.append(one, other), np.append(other, one), np.tile(np.append(shared, np.ones_like(left)), 2)


def ranges(firsts: Array, stops: Array) -> tuple[Array, Array]:
    """Every number of some ranges, after the index of its range.

    >>> [each.tolist() for each in ranges(np.array([3, 9, 0]), np.array([5, 9, 1]))]
    [[0, 0, 2], [3, 4, 0]]
    """
    counts = np.maximum(stops - firsts, 0)
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) + (firsts - (np.cumsum(counts) - counts))[owners]


def extents(groups: Array, lows: Array, highs: Array, count: int) -> tuple[Array, Array]:
    """The least of ``lows`` and the greatest of ``highs`` in each of ``count`` groups."""
    least, greatest = np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(least, groups, lows.astype(float))
    np.maximum.at(greatest, groups, highs.astype(float))
    return least, greatest


def first_center(edges: Array) -> Array:
    """The first pixel whose centre lies at or after each edge."""
    return np.asarray(np.ceil(edges - 0.5), np.int64)
