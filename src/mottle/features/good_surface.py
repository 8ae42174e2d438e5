"""What good surfaces look like, and how far each cell of a new one departs from that.

Each of these checks gives a map in units of its own, which `learning.alarms` later puts on one scale:

    frame     the whole picture's lightness, colour, roughness or sharpness
    patches   at each level, the distance from the nearest of some typical good patches
    lines     at the finest levels, a line that is plainer than any in its direction should be
    layout    lightness, colour or roughness that is unusual at that very place, as where a hole is missing
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import cv2
import numpy as np

from mottle._core.arrays import Floats, Integers
from mottle._core.geometry import Shape
from mottle._core.tags import stored
from mottle.descriptors.surface import CELL_OCTAVE, Surface
from mottle.imageops.blur import blurred
from mottle.imageops.octaves import shape_at
from mottle.learning.clustering import lloyd
from mottle.learning.neighbors import least_distances
from mottle.learning.tolerances import BORDER, ZONES, Tolerance, ZonedValues, zones
from mottle.learning.transforms import Projection

MOST_LEVELS = 5
_LEAST_LEVELS, _LEAST_CELLS = 2, 6
"""The coarsest level has at least this many cells along the shorter side, unless the pictures are tiny."""

_CENTERS, _ROWS_PER_CENTER, _CLUSTERED_ROWS, _ITERATIONS = 128, 20, 10_000, 4
_WHITENING, _RIDGE = 0.5, 0.02
_LEAST_SPREAD = 0.01
_LAYOUT_CELLS = 8192
_NEIGHBORS = np.ones((3, 3), np.uint8)
_LEAST_FRAME = {"lightness": math.log(2), "color": 0.15, "energy": math.log(1.6), "sharpness": math.log(1.4)}
"""However alike the good pictures are, a frame may differ from them by this much, as lamps age."""


class Grid(NamedTuple):
    """How pictures are described, which follows from the size of the good ones."""

    levels: int
    layout_level: int
    layout_shape: Shape

    @classmethod
    def for_shape(cls, shape: Shape) -> "Grid":
        """The grid for good pictures of a height and width.

        >>> Grid.for_shape((640, 256))
        Grid(levels=3, layout_level=0, layout_shape=(80, 32))
        """
        cells = [shape_at(shape, CELL_OCTAVE + level) for level in range(MOST_LEVELS)]
        levels = max(_LEAST_LEVELS, sum(min(each) >= _LEAST_CELLS for each in cells))
        level = min(levels - 1, sum(math.prod(each) > _LAYOUT_CELLS for each in cells))
        rows, columns = cells[level]
        return cls(levels, level, (min(rows, _LAYOUT_CELLS // 16), min(columns, _LAYOUT_CELLS // 16)))


class SurfaceSample(NamedTuple):
    """What is kept of one good picture to learn from."""

    patches: list[ZonedValues]
    lines: list[ZonedValues]
    layout: Floats
    frame: Floats

    @classmethod
    def of(cls, surface: Surface, grid: Grid, cells: int, random: np.random.Generator) -> "SurfaceSample":
        """About so many cells of each level."""
        planes = _layout_planes(surface, grid.layout_level)
        rows, columns = (zones(*sides, 0) for sides in zip(grid.layout_shape, planes.shape[1:], strict=True))
        return cls(
            [_some_cells(each, cells, random) for each in surface.patches],
            [_some_cells(each, cells, random) for each in surface.lines],
            planes.take(rows, axis=1).take(columns, axis=2),
            surface.frame,
        )


def _some_cells(planes: Floats, count: int, random: np.random.Generator) -> ZonedValues:
    """The crossings of random rows and columns with those of the border, so that every zone has some."""
    share = math.sqrt(count / planes[0].size)

    def chosen(cells: int) -> Integers:
        inner = np.arange(BORDER, cells - BORDER)
        return np.union1d(
            np.flatnonzero(zones(cells) != BORDER), random.permutation(inner)[: math.ceil(share * len(inner))]
        )

    rows, columns = map(chosen, planes.shape[1:])
    zone = zones(planes.shape[1])[rows, None] * ZONES + zones(planes.shape[2])[columns]
    order = np.argsort(zone, axis=None, kind="stable")
    return ZonedValues(
        planes[:, rows[order // len(columns)], columns[order % len(columns)]].T.copy(), zone.ravel()[order]
    )


def _layout_planes(surface: Surface, level: int) -> Floats:
    energies = surface.patches[level][: -len(surface.colors[level])]
    return np.concatenate([surface.colors[level], energies.mean(axis=0, keepdims=True)])


@stored("typical-patches")
@dataclass(frozen=True, eq=False)
class TypicalPatches:
    """Centres of k-means. A core set would keep the oddest patches, and with them any defect among the good."""

    whitening: Projection
    centers: Annotated[Floats, "centers components"]
    tolerance: Tolerance

    @classmethod
    def fit(cls, pictures: Sequence[ZonedValues], random: np.random.Generator) -> "TypicalPatches":
        some = np.concatenate([each.values for each in pictures])
        some = some[random.permutation(len(some))[:_CLUSTERED_ROWS]]
        mean, spread = some.mean(axis=0), some.std(axis=0) + _LEAST_SPREAD
        scaled = ((some - mean) / spread).astype(np.float64)
        variances, axes = np.linalg.eigh(scaled.T @ scaled / len(some))
        axes /= (variances + _RIDGE) ** (_WHITENING / 2) * spread[:, None]
        whitening = Projection(mean, axes.astype(np.float32))
        rows = whitening.apply(some)
        centers = lloyd(rows, rows[: min(_CENTERS, 1 + len(rows) // _ROWS_PER_CENTER)], _ITERATIONS)[0]
        distances = [
            ZonedValues(_distances(whitening, centers, each.values.T)[:, None], each.zones)
            for each in pictures
        ]
        return cls(whitening, centers, Tolerance.of_upper_tail(distances, _LEAST_SPREAD))

    def novelty(self, planes: Floats) -> Floats:
        distances = _distances(self.whitening, self.centers, planes.reshape(len(planes), -1))
        return np.asarray(
            self.tolerance.deviations(distances.reshape(1, *planes.shape[1:])).max(axis=0, initial=0)
        )


def _distances(whitening: Projection, centers: Floats, columns: Floats) -> Floats:
    return least_distances(whitening.axes.T @ (columns - whitening.mean[:, None]), centers)


class Map(NamedTuple):
    """One check's values, which are 0 or more, in the cells of a level."""

    level: int
    values: Floats

    def cells(self, shape: tuple[int, ...]) -> Floats:
        """The value at each of the finest cells. A single value stands for all."""
        rows, columns = (np.arange(side) >> self.level for side in shape)
        return self.values.take(columns, axis=1, mode="clip").take(rows, axis=0, mode="clip")


def merged(scores: Sequence[Map]) -> Floats:
    """The highest of the checks' scores, whose limit is 1, at each of the finest cells.

    Coarse cells smear a small defect. So near fine cells that fail, a coarse score is moved onto those.
    """
    by_level: dict[int, Floats] = {}
    for level, values in scores[1:]:
        by_level[level] = np.maximum(by_level.get(level, 0), values, dtype=np.float32)
    fine = by_level.pop(0)
    heat = fine.copy()
    for level, values in by_level.items():
        coarse = Map(level, values).cells(fine.shape)
        if fine.max() > 1:
            nearby = cv2.dilate(fine, np.ones((1 + (4 << level),) * 2, np.uint8))
            coarse = np.where(nearby > 1, coarse * fine / np.maximum(nearby, 1), coarse)
        np.maximum(heat, coarse, out=heat)
    heat *= max(each.max() for each in (fine, *by_level.values())) / max(heat.max(), 1e-6)
    frame = scores[0].values.item()
    return np.full_like(heat, max(frame, heat.max())) if frame > 1 else np.maximum(heat, np.float32(frame))


@stored("good-surface")
@dataclass(frozen=True, eq=False)
class GoodSurface:
    patches: tuple[TypicalPatches, ...]
    lines: tuple[Tolerance, ...]
    layout_level: int
    layout: Tolerance
    frame: Tolerance

    @classmethod
    def fit(cls, samples: Sequence[SurfaceSample], grid: Grid, random: np.random.Generator) -> "GoodSurface":
        patches, lines, layouts, frames = zip(*samples, strict=True)
        return cls(
            tuple(TypicalPatches.fit(level, random) for level in zip(*patches, strict=True)),
            tuple(Tolerance.of_upper_tail(level, _LEAST_SPREAD) for level in zip(*lines, strict=True)),
            grid.layout_level,
            _fit_layout(np.array(layouts)),
            _fit_frame(np.array(frames)),
        )

    def maps(self, surface: Surface) -> list[Map]:
        """Each check's, with the frame's single value first."""
        maps = [Map(0, np.square(self.frame.deviations(surface.frame[:, None, None])).max(axis=0))]
        for level, (typical, planes) in enumerate(zip(self.patches, surface.patches, strict=True)):
            maps.append(Map(level, typical.novelty(planes)))
        for level, (tolerance, planes) in enumerate(zip(self.lines, surface.lines, strict=True)):
            maps.append(Map(level, tolerance.deviations(planes).max(axis=0, initial=0)))
        planes = _layout_planes(surface, self.layout_level)
        template, spread = self.layout.for_cells(planes.shape)
        return [*maps, Map(self.layout_level, (_misfit(planes, template) / spread).max(axis=0))]


def _misfit(planes: Floats, template: Floats) -> Floats:
    """How far each lies outside the range of the other's neighbouring cells, so that a part may shift by a cell."""
    misfit = np.empty_like(planes)
    for own, usual, out in zip(planes, template, misfit, strict=True):
        excess = np.maximum(own - cv2.dilate(usual, _NEIGHBORS), cv2.erode(usual, _NEIGHBORS) - own)
        lack = np.maximum(usual - cv2.dilate(own, _NEIGHBORS), cv2.erode(own, _NEIGHBORS) - usual)
        np.maximum(np.maximum(excess, lack), 0, out=out)
    return misfit


def _fit_layout(stack: Floats) -> Tolerance:
    """Each place may vary as much as its neighbours do, and as much as most places do."""
    template = stack.mean(axis=0)
    variance = sum((_misfit(each, template) ** 2 for each in stack), np.zeros_like(template)) / len(stack)
    usual = np.median(variance, axis=(1, 2), keepdims=True)
    variance = np.maximum(np.maximum(variance, blurred(variance, 1)), usual)
    return Tolerance(template, np.sqrt(variance + np.float32(_LEAST_SPREAD**2)), 0)


def _fit_frame(frames: Floats) -> Tolerance:
    """The range of all but the outermost few, and half as much again on either side."""
    low, high = (
        np.quantile(frames, 0.02, axis=0, method="higher"),
        np.quantile(frames, 0.98, axis=0, method="lower"),
    )
    lightness, color, *others = _LEAST_FRAME.values()
    half = (high - low) / 2
    spread = half + np.maximum(half, [lightness, *[color] * (frames.shape[1] - 3), *others])
    center, spread = np.array([low + half, spread], np.float32)[..., None, None]
    return Tolerance(center, spread, 0)
