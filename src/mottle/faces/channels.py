"""A channel of the elastic recipes: one kind of local histogram, pooled on a grid of cells that may shift."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats, Integers
from mottle._core.threads import cached_property
from mottle._numba.jit import kernel
from mottle.descriptors.lpq import LPQ
from mottle.faces.elastic_search import GRID, REGIONS, Shifts
from mottle.imageops.blur import blurred
from mottle.imageops.illumination import tan_triggs

SIDE = 96
"""Channels describe a square of this many pixels."""
_SMOOTHING = 0.8

BYTE_SCALE = 127
"""A cell's values have length 1 and may be negative. This spreads them over a byte."""
_UNIT = 2 * BYTE_SCALE**2
"""The squared distance of two unrelated cells."""
_FLAT = 1e-4
"""Added to every value, so that a flat cell has a direction of its own and resembles only another."""


def light_normalized(face: Array) -> Array:
    """What a channel with `tan_triggs` describes."""
    return np.asarray(tan_triggs(face[None])[0])


def smoothed(face: Array) -> Floats:
    """What any other channel describes."""
    return np.asarray(blurred(face.astype(np.float32)[None], _SMOOTHING)[0])


def soft_minimum(one: Floats, other: Floats, inverse_temperature: float) -> Floats:
    """Exactly 0 where both are. The higher ``inverse_temperature``, the closer it follows the smaller."""
    softening = np.log(2 / (1 + np.exp(-inverse_temperature * np.abs(one - other)))) / inverse_temperature
    return np.asarray(np.minimum(one, other) + softening, np.float32)


def edge_votes(picture: Array, bins: int) -> tuple[Array, Floats]:
    """Each gradient's strength, shared between the two nearest of ``bins`` directions round the circle."""
    across, down = (cv2.Sobel(picture, cv2.CV_32F, *order, ksize=1) for order in ((1, 0), (0, 1)))
    strength, angle = cv2.cartToPolar(across, down)
    angle *= bins / (2 * np.pi)
    below = angle.astype(np.uint8)
    above = strength * (angle - below)
    return np.array([below, below + 1]) % bins, np.array([strength - above, above])


def phase_votes(lpq: LPQ, picture: Array, bins: int) -> tuple[Array, Floats]:
    """The halves of each local phase code, in 32 bins: two histograms of 16 do about as well as one of 256."""
    codes = lpq.visualize(picture)
    return np.array([codes & 15, (codes >> 4) + bins // 2]), np.ones((2, *codes.shape), np.float32)


@dataclass(frozen=True)
class Channel:
    """One kind of local histogram on the grid, and how far its cells may shift. Lengths are in cells."""

    votes: Callable[[Array, int], tuple[Array, Floats]]
    """From a picture and a number of bins to each pixel's two bins and weights, of shape (2, height, width)."""
    bins: int
    tan_triggs: bool
    """Whether the light is normalised first. Such cells are centred, so they are compared by correlation."""
    spread: float
    """The deviation of the Gaussian under which votes are gathered."""
    steps: int
    """The query is described at this many places along each cell."""
    reach: float
    """The longest shift."""
    parts: int = 1
    """Histograms along a cell's side."""
    mirrored: bool = True
    stiffness: float = 0.0
    """The cost of moving by one cell, which grows with the square."""
    region: float = 1.0
    """The deviation of the Gaussian regions that move as one."""

    @property
    def length(self) -> int:
        return self.bins * self.parts**2

    def template(self, picture: Array) -> Array:
        """The grid's cells, as bytes of shape (cells, length)."""
        return self._cells(picture, self._grid_windows)

    def query(self, picture: Array) -> Array:
        """The cells at every place to which `shifts` may move them, in the picture and any mirror image."""
        pictures = (picture, cv2.flip(picture, 1)) if self.mirrored else (picture,)
        return np.concatenate([self._cells(each, self._query_windows) for each in pictures])

    @cached_property
    def shifts(self) -> Shifts:
        """Every shift within reach, over the query's cells and then, if mirrored, over its mirror image's."""
        margin, side = self._margin, self._query_side
        down, across = np.mgrid[-margin : margin + 1, -margin : margin + 1].reshape(2, -1)
        squares = (down**2 + across**2) / self.steps**2
        within = squares <= self.reach**2
        rest = margin + self.steps * np.arange(GRID)
        places: Integers = (down * side + across)[within, None] + (rest[:, None] * side + rest).ravel()
        costs = self.stiffness * squares[within]
        if self.mirrored:
            places, costs = np.vstack([places, places + side**2]), np.tile(costs, 2)
        return self._make_shifts(places, costs)

    @cached_property
    def whole_cell_shifts(self) -> Shifts:
        """For a template as the query: no shift, or one by a whole cell along an axis."""
        moves = np.array([[0, 0], [0, 1], [1, 0], [0, -1], [-1, 0]])
        rows, columns = np.clip(moves.T[..., None] + np.indices((GRID, GRID)).reshape(2, 1, -1), 0, GRID - 1)
        return self._make_shifts(rows * GRID + columns, self.stiffness * np.sum(moves**2, axis=1))

    def _make_shifts(self, places: Integers, costs: Floats) -> Shifts:
        regions = gaussian_rows(np.linspace(0.5, GRID - 1.5, REGIONS), GRID, self.region)
        # The weights apply down and across, so each takes a root of the unit.
        return Shifts.of(places, costs, regions / np.float32(np.sqrt(_UNIT)))

    @property
    def _margin(self) -> int:
        return int(self.reach * self.steps)

    @property
    def _query_side(self) -> int:
        return (GRID - 1) * self.steps + 2 * self._margin + 1

    @cached_property
    def _grid_windows(self) -> Floats:
        return self._windows(np.arange(GRID, dtype=np.float64))

    @cached_property
    def _query_windows(self) -> Floats:
        return self._windows((np.arange(self._query_side) - self._margin) / self.steps)

    def _windows(self, places: Array) -> Floats:
        """Each pixel's weight along one axis, for every part of the cells at these places."""
        centers = (places[:, None] + (np.arange(self.parts) + 0.5) / self.parts).ravel()
        cell = SIDE / GRID
        return gaussian_rows(np.clip(centers, -0.5, GRID + 0.5) * cell - 0.5, SIDE, self.spread * cell)

    def _roots(self, picture: Array, windows: Floats) -> Floats:
        """The square roots of the histograms under these windows, of shape (down, bins, across)."""
        bins, weights = self.votes(picture, self.bins)
        across = np.zeros((SIDE, self.bins, len(windows)), np.float32)
        sums = np.zeros((len(windows), self.bins * len(windows)), np.float32)
        _pool_votes(bins, weights, np.ascontiguousarray(windows.T), across, sums)
        return np.sqrt(sums).reshape(len(windows), self.bins, -1)

    def _cells(self, picture: Array, windows: Floats) -> Array:
        """A row of bytes for each cell."""
        side = len(windows) // self.parts
        roots = self._roots(picture, windows).reshape(side, self.parts, self.bins, side, self.parts)
        cells = np.ascontiguousarray(roots.transpose(0, 3, 1, 4, 2)).reshape(side**2, -1, self.bins)
        out = np.empty(cells.shape, np.uint8)
        _to_bytes(cells, self.tan_triggs, out)
        return out.reshape(side**2, self.length)


def gaussian_rows(centers: Array, length: int, deviation: float) -> Floats:
    """A row of Gaussian weights for each centre, summing to 1 and without their faint tails."""
    rows = np.exp(-0.5 * ((centers[:, None] - np.arange(length)) / deviation) ** 2)
    rows[rows < 1e-3 * rows.max(axis=1, keepdims=True)] = 0
    return np.asarray(rows / rows.sum(axis=1, keepdims=True), np.float32)


@kernel
def _pool_votes(bins: Array, weights: Array, windows: Array, across: Array, out: Array) -> None:
    """Add up the votes under each window, along the rows and then down, as (down, bins × across)."""
    for y in range(len(windows)):
        for vote in range(2):
            for x in range(len(windows)):
                number, weight = bins[vote, y, x], weights[vote, y, x]
                for window in range(windows.shape[1]):
                    across[y, number, window] += weight * windows[x, window]
    rows = across.reshape(len(across), -1)
    for window in range(len(out)):
        for y in range(len(rows)):
            weight = windows[y, window]
            if weight:
                for at in range(rows.shape[1]):
                    out[window, at] += weight * rows[y, at]


@kernel
def _to_bytes(cells: Array, centered: bool, out: Array) -> None:
    """Centre each part if asked, and scale each cell to length 1. ``cells`` is overwritten."""
    parts, bins = cells.shape[1:]
    for cell in range(len(cells)):
        square = 0.0
        for part in range(parts):
            mean = 0.0
            for number in range(bins if centered else 0):
                mean += cells[cell, part, number] / bins
            for number in range(bins):
                cells[cell, part, number] += _FLAT - mean
                square += cells[cell, part, number] ** 2
        scale = BYTE_SCALE / np.sqrt(square)
        for part in range(parts):
            for number in range(bins):
                out[cell, part, number] = np.int32(cells[cell, part, number] * scale + (BYTE_SCALE + 1.5))


FINE_EDGES = Channel(
    edge_votes, 6, tan_triggs=True, spread=0.17, steps=3, reach=1.1, parts=2, mirrored=False, stiffness=0.08
)
"""These survive any light, but little turning of the head."""
BROAD_EDGES = Channel(edge_votes, 16, tan_triggs=False, spread=0.35, steps=2, reach=1.5, region=0.8)
"""These survive turning, but not harsh light."""
