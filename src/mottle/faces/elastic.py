"""The default face recipe: elastic matching of grids of local histograms, in three channels.

Fine edges after Tan and Triggs' normalisation survive any light but little turning of the head. Local phase
and the plain picture's broad edges survive turning, but not harsh light. So there is one distance for each
difficulty, and the result is a soft minimum of the two. docs/face-recipe.md has a table of the channels.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import ClassVar

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats, Integers
from mottle._core.tags import stored
from mottle._core.threads import cached_property
from mottle._numba.jit import kernel
from mottle.descriptors.lpq import LPQ
from mottle.faces.elastic_search import CELLS, GRID, REGIONS, CellGrids, Shifts
from mottle.faces.method import FaceSearch, Method
from mottle.imageops.blur import blurred
from mottle.imageops.illumination import tan_triggs
from mottle.imageops.resize import resized

_SIDE = 96
"""Every face is resized to a square of this many pixels."""
_SMOOTHING = 0.8
_LPQ = LPQ(window=9)

_SCALE = 127
"""A cell's values have length 1 and may be negative. This spreads them over a byte."""
_UNIT = 2 * _SCALE**2
"""The squared distance of two unrelated cells."""
_FLAT = 1e-4
"""Added to every value, so that a flat cell has a direction of its own and resembles only another."""

_INVERSE_TEMPERATURE = 14.0
"""How closely the soft minimum follows the smaller distance."""

# Fitted constants. `python -m benchmarks.face_thresholds` refits them, and shows how far its values differ.
EDGE_WEIGHT, PHASE_WEIGHT, SHAPE_WEIGHT = 1.7, 0.85, 4.2
"""These put strangers at about 1 by either distance, with like spreads."""
LOG_SPREAD, TEMPLATE_LOG_SPREAD = 0.119, 0.183
"""The standard deviation of the log of a near stranger's distance, from a face and from a template."""
REPEAT_EXPONENT = 0.54
"""A person's n faces are alike, so they count as only n to this power independent chances for a stranger."""
TYPICAL_ALONE, MOST_RAISE = 0.935, 0.19
"""A stranger's median distance from one face in the strictest conditions, and the most that others add to it."""
TYPICAL_FROM_GAP = np.polynomial.Polynomial([0.136, 0.708])
"""That median, predicted from `gap_between_people`."""

_LEAST_TYPICAL = 0.85
_CROWDED_QUANTILE = 0.1
_MOST_COMPARED = 64


@stored("elastic")
@dataclass(frozen=True)
class Elastic(Method):
    """The default recipe. A face is at 0 from itself and at about 1 from a stranger.

    >>> face = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)
    >>> templates = Elastic().templates([face])
    >>> templates.shape, Elastic().searcher(templates)([face]).tolist()
    ((1, 4608), [[0.0]])
    """

    name: ClassVar[str] = "elastic"

    def templates(self, faces: Sequence[Array]) -> Array:
        out = np.empty((len(faces), CELLS, _ENDS[-1]), np.uint8)
        for face, cells in zip(faces, out, strict=True):
            cells[:] = np.hstack([channel.template(picture) for channel, picture in _channel_pictures(face)])
        return out.reshape(len(faces), _LENGTH)

    def check(self, templates: Array) -> None:
        if templates.dtype != np.uint8 or templates.shape[1:] != (_LENGTH,):
            raise ValueError(f"its templates are not rows of {_LENGTH} bytes")

    def searcher(self, templates: Array) -> FaceSearch:
        self.check(templates)
        by_channel = channel_search(templates)

        def search(faces: Sequence[Array]) -> Floats:
            out = np.empty((len(faces), len(templates)), np.float32)
            for face, row in zip(faces, out, strict=True):
                row[:] = _soft_minimum(by_channel(face))
            return out

        return search

    def threshold(self, templates: Array, person: Integers, false_accepts: float) -> float:
        """A quantile of a stranger's distance to the nearest template, taking each distance as log-normal.

        Strangers come nearer where all faces are posed and lit alike, and so do the enrolled people to each
        other. A gallery too small to show this is taken to be of that kind.
        """
        faces_each = np.unique(person, return_counts=True)[1]
        typical = TYPICAL_ALONE
        if others := len(faces_each) - 1:
            # A few people may differ by luck or by camera, and one person may be enrolled under two names.
            most = TYPICAL_ALONE + MOST_RAISE * others / (others + 2)
            typical = np.clip(TYPICAL_FROM_GAP(gap_between_people(templates, person)), _LEAST_TYPICAL, most)
        chances = np.sum(faces_each**REPEAT_EXPONENT)
        return float(typical * np.exp(LOG_SPREAD * quantile_of_minimum(chances, false_accepts)))


def channel_search(templates: Array) -> Callable[[Array], list[Floats]]:
    """A function from one face to its distances from each template, in each of the three channels."""
    enrolled = [CellGrids(cells) for cells in _split_channels(templates)]
    return lambda face: [
        grids.distances(channel.query(picture), channel.shifts)
        for grids, (channel, picture) in zip(enrolled, _channel_pictures(face), strict=True)
    ]


def quantile_of_minimum(chances: float, share: float) -> float:
    """The quantile ``share`` of the minimum of ``chances`` independent standard normal values.

    >>> round(quantile_of_minimum(1, 0.025), 2), round(quantile_of_minimum(100, 0.025), 2)
    (-1.96, -3.48)
    """
    return NormalDist().inv_cdf(float(np.clip(1 - (1 - share) ** (1 / chances), 1e-300, 1 - 1e-9)))


def _channel_pictures(face: Array) -> list[tuple["_Channel", Array]]:
    """Each channel, with the version of the face that it describes."""
    plain = np.ascontiguousarray(resized(face, (_SIDE, _SIDE)))
    normalized = tan_triggs(plain[None])[0]
    smooth = blurred(plain.astype(np.float32)[None], _SMOOTHING)[0]
    return [(channel, normalized if channel.tan_triggs else smooth) for channel in _CHANNELS]


def _split_channels(templates: Array) -> list[Array]:
    return np.split(templates.reshape(len(templates), CELLS, _ENDS[-1]), _ENDS[:-1], axis=2)


def _soft_minimum(distances: Iterable[Floats]) -> Floats:
    """One distance from those of the three channels. It is exactly 0 when they all are."""
    edges, phase, shape = (each.astype(np.float64) for each in distances)
    light, pose = EDGE_WEIGHT * edges, PHASE_WEIGHT * phase + SHAPE_WEIGHT * shape
    softening = np.log(2 / (1 + np.exp(-_INVERSE_TEMPERATURE * np.abs(light - pose)))) / _INVERSE_TEMPERATURE
    return np.asarray(np.minimum(light, pose) + softening, np.float32)


def gap_between_people(templates: Array, person: Integers) -> float:
    """A low quantile of the distance to the nearest other person, corrected to a gallery of two faces.

    It needs two people or more.
    """
    order = np.argsort(person, kind="stable")
    sample = order[np.linspace(0, len(order) - 1, min(len(order), _MOST_COMPARED)).astype(np.int64)]
    others = person[sample, None] != person[sample]
    nearest = np.where(others, template_distances(templates[sample]), np.inf).min(axis=1)
    people = len(np.unique(person[sample]))
    chances = (people - 1) * (len(sample) / people) ** REPEAT_EXPONENT
    correction = np.exp(-TEMPLATE_LOG_SPREAD * quantile_of_minimum(chances, 0.5))
    return float(np.quantile(nearest, _CROWDED_QUANTILE) * correction)


def template_distances(templates: Array) -> Floats:
    """Between every two templates. These move by whole cells only, so they lie further apart than faces do."""
    parts = [
        (channel.whole_cell_shifts, cells, CellGrids(cells))
        for channel, cells in zip(_CHANNELS, _split_channels(templates), strict=True)
    ]
    return _soft_minimum(
        np.array([grids.distances(each, shifts) for each in cells]) for shifts, cells, grids in parts
    )


def edge_votes(picture: Array, bins: int) -> tuple[Array, Floats]:
    """Each gradient's strength, shared between the two nearest of ``bins`` directions round the circle."""
    across, down = (cv2.Sobel(picture, cv2.CV_32F, *order, ksize=1) for order in ((1, 0), (0, 1)))
    strength, angle = cv2.cartToPolar(across, down)
    angle *= bins / (2 * np.pi)
    below = angle.astype(np.uint8)
    above = strength * (angle - below)
    return np.array([below, below + 1]) % bins, np.array([strength - above, above])


def _phase_votes(picture: Array, bins: int) -> tuple[Array, Floats]:
    """The halves of each local phase code, in 32 bins: two histograms of 16 do about as well as one of 256."""
    codes = _LPQ.visualize(picture)
    return np.array([codes & 15, (codes >> 4) + 16]) % bins, np.ones((2, *codes.shape), np.float32)


@dataclass(frozen=True)
class _Channel:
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
        margin, side = self._margin, len(self._query_windows) // self.parts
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
        regions = _gaussian_rows(np.linspace(0.5, GRID - 1.5, REGIONS), GRID, self.region)
        # The weights apply down and across, so each takes a root of the unit.
        return Shifts.of(places, costs, regions / np.float32(np.sqrt(_UNIT)))

    @property
    def _margin(self) -> int:
        return int(self.reach * self.steps)

    @cached_property
    def _grid_windows(self) -> Floats:
        return self._windows(np.arange(GRID, dtype=np.float64))

    @cached_property
    def _query_windows(self) -> Floats:
        steps = np.arange(-self._margin, (GRID - 1) * self.steps + self._margin + 1)
        return self._windows(steps / self.steps)

    def _windows(self, places: Array) -> Floats:
        """Each pixel's weight along one axis, for every part of the cells at these places."""
        centers = (places[:, None] + (np.arange(self.parts) + 0.5) / self.parts).ravel()
        cell = _SIDE / GRID
        return _gaussian_rows(np.clip(centers, -0.5, GRID + 0.5) * cell - 0.5, _SIDE, self.spread * cell)

    def _cells(self, picture: Array, windows: Floats) -> Array:
        """The square roots of the histograms under these windows, as a row of bytes for each cell."""
        bins, weights = self.votes(picture, self.bins)
        side = len(windows) // self.parts
        across = np.zeros((_SIDE, self.bins, len(windows)), np.float32)
        sums = np.zeros((len(windows), self.bins * len(windows)), np.float32)
        _pool_votes(bins, weights, np.ascontiguousarray(windows.T), across, sums)
        roots = np.sqrt(sums).reshape(side, self.parts, self.bins, side, self.parts)
        cells = np.ascontiguousarray(roots.transpose(0, 3, 1, 4, 2)).reshape(side**2, -1, self.bins)
        out = np.empty(cells.shape, np.uint8)
        _to_bytes(cells, self.tan_triggs, out)
        return out.reshape(side**2, self.length)


def _gaussian_rows(centers: Array, length: int, deviation: float) -> Floats:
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
        scale = _SCALE / np.sqrt(square)
        for part in range(parts):
            for number in range(bins):
                out[cell, part, number] = np.int32(cells[cell, part, number] * scale + (_SCALE + 1.5))


_CHANNELS = (
    _Channel(
        edge_votes,
        6,
        tan_triggs=True,
        spread=0.17,
        steps=3,
        reach=1.1,
        parts=2,
        mirrored=False,
        stiffness=0.08,
    ),
    _Channel(_phase_votes, 32, tan_triggs=True, spread=0.33, steps=2, reach=1.2),
    _Channel(edge_votes, 16, tan_triggs=False, spread=0.35, steps=2, reach=1.5, region=0.8),
)
_ENDS = np.cumsum([channel.length for channel in _CHANNELS])
_LENGTH = CELLS * int(_ENDS[-1])
