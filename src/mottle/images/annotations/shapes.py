"""Scan conversion of polygons, lines and points, all at once and straight into runs."""

from dataclasses import dataclass

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._core.geometry import Shape
from mottle.images.annotations.marks import Marks
from mottle.images.annotations.runs import Runs, extents, first_center, ranges


@dataclass(frozen=True, eq=False)
class Shapes:
    """Paths of vertices, each a ring of a polygon, a line or one point of some object."""

    points: Floats
    """(vertices, 2): x and y."""

    counts: Integers
    """The vertices of each path."""

    polygons: Integers
    """For each path, a number that it shares with the other rings of its polygon, or -1 if it is no ring."""

    objects: Integers
    """For each path, the number of its object, from 0."""

    def bounds(self, count: int) -> tuple[Floats, Floats]:
        """The least and the greatest x and y of each of ``count`` objects."""
        owners = self.objects.repeat(self.counts)
        lows, highs = zip(*(extents(owners, axis, axis, count) for axis in self.points.T), strict=True)
        return np.column_stack(lows), np.column_stack(highs)


def draw_shapes(shapes: Shapes, classes: Array, shape: Shape) -> Marks:
    """Draw objects of these classes, the smaller over the larger.

    A polygon takes the pixels whose centres it holds, by the even-odd rule. If it is too thin for that to show its
    whole length, its outline is drawn too. Lines and points are one pixel wide.

    >>> square = Shapes(np.array([[1.0, 0], [3, 0], [3, 2], [1, 2]]), *np.array([[4], [0], [0]]))
    >>> draw_shapes(square, np.array([7]), (2, 4)).raster()[0].tolist()
    [[0, 7, 7, 0], [0, 7, 7, 0]]
    """
    count, lasts = len(classes), np.cumsum(shapes.counts) - 1
    polygons, objects = shapes.polygons.repeat(shapes.counts), shapes.objects.repeat(shapes.counts)
    following = np.arange(len(polygons)) + 1
    following[lasts] = np.where(shapes.polygons >= 0, lasts + 1 - shapes.counts, lasts)
    tails, heads, is_ring = shapes.points, shapes.points[following], polygons >= 0

    rows, lefts, rights, filled = _interiors(tails[is_ring], heads[is_ring], polygons[is_ring], shape)
    owners = np.zeros(polygons.max(initial=0) + 1, np.int64)
    owners[polygons[is_ring]] = objects[is_ring]
    inside = tails[is_ring].clip(0, shape[::-1])
    sides = (extents(polygons[is_ring], axis, axis, len(owners)) for axis in inside.T)
    length = np.max([high - low for low, high in sides], axis=0)
    is_thin = np.bincount(filled, rights - lefts, len(owners)) < np.maximum(np.floor(length), 1)
    drawn: Mask = ~is_ring | is_thin[polygons]
    segments, y, x = _pixels_along(tails[drawn], heads[drawn], shape)

    rows, lefts, rights = np.append(rows, y), np.append(lefts, x), np.append(rights, x + 1)
    owners = np.append(owners[filled], objects[drawn][segments])
    order = np.argsort(-np.bincount(owners, rights - lefts, count), kind="stable")
    ranked = Runs.painted(shape, rows, lefts, rights, np.argsort(order)[owners] + 1)
    return Marks.of(ranked.with_values(classes[order[ranked.values - 1]]))


def _interiors(
    tails: Floats, heads: Floats, polygons: Array, shape: Shape
) -> tuple[Array, Array, Array, Array]:
    """The row, first column, last column + 1 and polygon of each span between two crossings of the edges."""
    height, width = shape
    ends = tails[:, 1].clip(0, height), heads[:, 1].clip(0, height)
    edge, rows = ranges(first_center(np.minimum(*ends)), first_center(np.maximum(*ends)))
    (x, y), (across, down) = tails.T, (heads - tails).T
    columns = first_center((x[edge] + (rows + 0.5 - y[edge]) * across[edge] / down[edge]).clip(0, width))
    lines, columns = np.divmod(np.sort((polygons[edge] * height + rows) * (width + 1) + columns), width + 1)
    return lines[::2] % height, columns[::2], columns[1::2], lines[::2] // height


def _pixels_along(tails: Floats, heads: Floats, shape: Shape) -> tuple[Array, Array, Array]:
    """The segment, row and column of 8-connected pixels along the parts of some segments that are in the picture."""
    size, steps = np.array(shape[::-1]), heads - tails
    moves = np.where(steps == 0, 1e-12, steps)
    entries, exits = np.sort([(-1e-6 - tails) / moves, (size + 1e-6 - tails) / moves], axis=0)
    first, last = entries.max(axis=1).clip(0, None), exits.min(axis=1).clip(None, 1)
    counts = np.where(first <= last, np.ceil(np.abs(steps).max(axis=1) * (last - first)) + 1, 0).astype(
        np.int64
    )
    segment, step = ranges(np.zeros_like(counts), counts)
    shares = first[segment] + step * ((last - first) / np.maximum(counts - 1, 1))[segment]
    x, y = (tails[segment] + shares[:, None] * steps[segment]).astype(np.int64).clip(0, size - 1).T
    return segment, y, x
