"""One picture's marks, in the same form whatever file they came from."""

from dataclasses import dataclass, replace

import numpy as np

from mottle._core.arrays import Array
from mottle._core.geometry import Box, Shape
from mottle.images.annotations.runs import Runs, extents, first_center, ranges


@dataclass(frozen=True, eq=False)
class Marks:
    """The marked pixels of a picture. It holds no file, and takes 24 bytes for each row of each stroke.

    A stroke is an 8-connected region of one class.

    >>> marks = Marks.of(Runs.of(np.array([[5, 0, 0, 0, 5], [0, 0, 0, 0, 2]])))
    >>> [each.tolist() for each in marks.raster(Box(3, 0, 2, 2))]
    [[[0, 5], [0, 2]], [[0, 2], [0, 3]]]
    >>> [str(box) for box in marks.windows(2)], marks.areas
    (['0x0x2x2', '4x0x1x2'], {2: 1, 5: 2})
    """

    runs: Runs
    """Their values number the strokes from 1."""

    classes: Array
    """Each stroke's class by its number, as uint8. The first is 0."""

    @classmethod
    def of(cls, labels: Runs) -> "Marks":
        """Find the strokes of a picture whose values are classes."""
        strokes = labels.components() + 1
        classes = np.zeros(strokes.max(initial=0) + 1, np.uint8)
        classes[strokes] = labels.values
        return cls(replace(labels, values=strokes), classes)

    @property
    def shape(self) -> Shape:
        return self.runs.shape

    @property
    def stroke_areas(self) -> Array:
        """The pixels of each stroke, by its number. A stroke that others hide has none."""
        return np.bincount(self.runs.values, self.runs.lengths, len(self.classes)).astype(np.int64)

    @property
    def areas(self) -> dict[int, int]:
        """The pixels of each class that has any."""
        areas = np.bincount(self.classes, self.stroke_areas)
        return {int(value): int(areas[value]) for value in np.flatnonzero(areas)}

    def windows(self, side: int) -> list[Box]:
        """Of the picture's tiles of this side, those that hold marks, in reading order."""
        rows, lefts, rights = self.runs.spans
        run, columns = ranges(lefts // side, (rights - 1) // side + 1)
        is_marked = np.zeros([-(-each // side) for each in self.shape], bool)
        is_marked[rows[run] // side, columns] = True
        return [
            Box(x * side, y * side, side, side).clipped(self.shape)
            for y, x in np.argwhere(is_marked).tolist()
        ]

    def raster(self, box: Box | None = None) -> tuple[Array, Array]:
        """The uint8 classes and int32 stroke numbers in a window, which may reach outside. Both are 0 if unmarked."""
        strokes = (self.runs if box is None else self.runs.cropped(box)).dense()
        return self.classes[strokes], strokes

    def cropped(self, box: Box) -> "Marks":
        """The marks of one window, which are all that its worker needs. Strokes keep their numbers."""
        return Marks(self.runs.cropped(box), self.classes)

    def resized(self, shape: Shape, scale: tuple[float, float] | None = None) -> "Marks":
        """The same strokes on a picture of another shape, which by default spans the same area.

        A pixel takes the mark under its centre. A stroke too thin for that also takes the unmarked pixels that it
        touches, and a class that would vanish takes any that it touches.
        """
        down, across = scale or (shape[0] / self.shape[0], shape[1] / self.shape[1])
        if (shape, down, across) == (self.shape, 1, 1):
            return self
        (rows, lefts, rights), strokes, count = self.runs.spans, self.runs.values, len(self.classes)
        tops, bottoms, lefts, rights = rows * down, (rows + 1) * down, lefts * across, rights * across
        run, new_rows = ranges(first_center(tops), first_center(bottoms))
        centers = new_rows, first_center(lefts[run]), first_center(rights[run]), strokes[run] + count
        areas = np.bincount(strokes[run], centers[2] - centers[1], count)
        sides = extents(strokes, tops, bottoms, count), extents(strokes, lefts, rights, count)
        is_thin = areas < np.max([high - low for low, high in sides], axis=0) * min(1 / down, 1 / across, 1)
        is_lost = np.bincount(self.classes, areas)[self.classes] == 0
        thin = is_thin[strokes] & (min(down, across) < 1)
        touched = (
            ((tops + bottoms)[thin] / 2).astype(np.int64),
            lefts[thin].astype(np.int64),
            np.ceil(rights[thin]).astype(np.int64),
            strokes[thin] + 2 * count * is_lost[strokes[thin]],
        )
        ranked = Runs.painted(shape, *map(np.concatenate, zip(centers, touched, strict=True)))
        return Marks(ranked.with_values(ranked.values % count), self.classes)
