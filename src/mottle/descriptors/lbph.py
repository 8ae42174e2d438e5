"""The histograms of LBPH face recognition, laid out as OpenCV's, in its arithmetic or in mottle's.

The radius is cropped from each side of a picture. Cells are the floor of what is left over the grid, and the
remainder is dropped, so all cells of a face have one *area*. A face's row holds each cell's counts of raw
codes, in reading order. Whole counts lose nothing and take a quarter of the room of OpenCV's float shares.

OpenCV sums four float32 products for a sample, in reading order, and sets the bit if the sum is above the
centre less float32's epsilon. Rounding thus breaks some ties, and its stored models bear the marks of that.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, TypeAlias

import numpy as np

from mottle._core.arguments import require_whole
from mottle._core.arrays import Array, Floats, Integers
from mottle._core.limits import MATRIX_BYTES, WORKING_SIDE
from mottle._numba.jit import kernel
from mottle.descriptors.lbp.basic import inner_labels
from mottle.descriptors.lbp.mappings import make_labelling
from mottle.descriptors.lbp.ring import LARGEST_RADIUS, make_ring
from mottle.errors import OptionError, PictureError
from mottle.imageops.checks import kernel_ready

Arithmetic: TypeAlias = Literal["exact", "opencv"]

LONGEST_ROW = 2**24
"""Bins in a face's row. OpenCV's users go to 16 neighbours on an 8×8 grid, which is a quarter of this."""

_EPSILON = np.finfo(np.float32).eps


@dataclass(frozen=True)
class Layout:
    """OpenCV's four settings, which fix what each bin of a row counts."""

    radius: int = 1
    neighbors: int = 8
    grid_x: int = 8
    grid_y: int = 8

    def __post_init__(self) -> None:
        highest = {"radius": LARGEST_RADIUS, "neighbors": 24, "grid_x": WORKING_SIDE, "grid_y": WORKING_SIDE}
        for option, high in highest.items():
            object.__setattr__(self, option, require_whole(option, getattr(self, option), 1, high))
        if self.length > LONGEST_ROW:
            raise OptionError(
                f"neighbors={self.neighbors} on a {self.grid_x}×{self.grid_y} grid gives {self.length:,} bins, "
                f"and the limit is {LONGEST_ROW:,}: use fewer neighbors or cells"
            )

    @property
    def cells(self) -> int:
        return self.grid_x * self.grid_y

    @property
    def length(self) -> int:
        return self.cells << self.neighbors

    def cell_shape(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """A cell's height and width in a picture of this shape; zero where it is too small.

        >>> Layout().cell_shape((112, 92))
        (13, 11)
        """
        rim = 2 * self.radius
        return max(shape[0] - rim, 0) // self.grid_y, max(shape[1] - rim, 0) // self.grid_x

    def area(self, shape: tuple[int, ...]) -> int:
        """The pixels in a cell of a picture, which is refused if there are none."""
        if area := math.prod(self.cell_shape(shape)):
            return area
        raise PictureError(
            f"a {shape[1]}×{shape[0]} face is too small for radius {self.radius} and a {self.grid_x}×"
            f"{self.grid_y} grid: give at least {self.grid_x + 2 * self.radius}×{self.grid_y + 2 * self.radius}"
        )

    def areas(self, rows: Array) -> Integers:
        """The cell area of the face behind each row."""
        return np.asarray(rows[:, : 1 << self.neighbors].sum(axis=1, dtype=np.int64))


def cell_counts(faces: Sequence[Array], layout: Layout, arithmetic: Arithmetic) -> Array:
    """A row for each checked grey picture, of any size, in the narrowest unsigned type that holds a cell.

    >>> flat = [np.full((4, 4), 2, np.uint8)]
    >>> [int(cell_counts(flat, Layout(1, 8, 1, 1), each).argmax()) for each in ("exact", "opencv")]
    [255, 223]
    """
    cell_shapes = {shape: layout.cell_shape(shape) for shape in {face.shape for face in faces}}
    dtype = np.min_scalar_type(max(map(layout.area, cell_shapes), default=0))
    if len(faces) * layout.length * dtype.itemsize > MATRIX_BYTES:
        raise OptionError(
            f"{len(faces):,} faces of {layout.length:,} bins take over {MATRIX_BYTES >> 30} GB: "
            "use fewer neighbors or cells"
        )
    rows = np.zeros((len(faces), layout.length), dtype)
    grids = rows.reshape(len(faces), layout.grid_y, layout.grid_x, 1 << layout.neighbors)
    codes = _exact_codes if arithmetic == "exact" else _opencv_codes
    radius, neighbors = layout.radius, layout.neighbors
    for face, grid in zip(faces, grids, strict=True):
        _count(codes(kernel_ready(face), radius, neighbors), radius, *cell_shapes[face.shape], grid)
    return rows


def opencv_shares(rows: Array, layout: Layout) -> Floats:
    """Rows as OpenCV keeps them, to the last bit: each cell sums to 1."""
    return np.asarray(rows.astype(np.float32) * (1 / layout.areas(rows)).astype(np.float32)[:, None])


def _exact_codes(face: Array, radius: int, neighbors: int) -> Integers:
    return inner_labels(face, make_ring(neighbors, radius), make_labelling(neighbors, "raw", None))


def _opencv_codes(face: Array, radius: int, neighbors: int) -> Integers:
    """Codes of the face's shape. Those within the radius of a border mean nothing."""
    if face.dtype.char not in "Bfd":
        face = face.astype(np.float32)  # As C++ does when it multiplies an integer by a float.
    codes = np.zeros(face.shape, np.uint8 if neighbors <= 8 else np.uint32)
    steps, weights = _opencv_samples(radius, neighbors, face.shape[1], face.dtype.char == "B")
    _opencv_bits(face.ravel(), radius * (face.shape[1] + 1), steps, weights, codes.ravel())
    return codes


@lru_cache(maxsize=1024)
def _opencv_samples(radius: int, neighbors: int, width: int, bytewise: bool) -> tuple[Integers, Floats]:
    """Each sample's four steps from its centre in the flattened picture, and their weights."""
    angles = [2 * math.pi * sample / neighbors for sample in range(neighbors)]
    x = np.array([radius * math.cos(angle) for angle in angles], np.float32)
    y = np.array([-radius * math.sin(angle) for angle in angles], np.float32)
    across, down = x - np.floor(x), y - np.floor(y)
    weights = np.column_stack([a * b for b in (1 - down, down) for a in (1 - across, across)])
    rows, columns = ([side(each).astype(np.int64) for side in (np.floor, np.ceil)] for each in (y, x))
    steps = np.column_stack([row * width + column for row in rows for column in columns])
    if bytewise:
        # On an axis one weight is 1, and the others are too slight to change a bit of 8-bit input.
        for sample, tap in np.argwhere((weights == 1) & (np.sort(weights)[:, 2:3] < 1e-11)):
            steps[sample] = steps[sample, tap]
    return steps, weights


@kernel
def _opencv_bits(pixels: Array, border: int, steps: Array, weights: Array, codes: Array) -> None:
    centres, out = pixels[border:], codes[border : len(codes) - border]
    for sample in range(len(steps)):
        first, second = pixels[border + steps[sample, 0] :], pixels[border + steps[sample, 1] :]
        third, fourth = pixels[border + steps[sample, 2] :], pixels[border + steps[sample, 3] :]
        a, b, c, d = weights[sample, 0], weights[sample, 1], weights[sample, 2], weights[sample, 3]
        bit, nothing = codes.dtype.type(1 << sample), codes.dtype.type(0)
        if steps[sample, 0] == steps[sample, 3] and pixels.itemsize == 1:
            for x in range(len(out)):
                out[x] |= bit if first[x] >= centres[x] else nothing
        else:
            for x in range(len(out)):
                value = np.float32(a * first[x] + b * second[x] + c * third[x] + d * fourth[x])
                out[x] |= bit if value - centres[x] > -_EPSILON else nothing


@kernel
def _count(codes: Array, margin: int, height: int, width: int, grid: Array) -> None:
    """Count into zeroed (rows, columns, bins) cells. `count_labels` would also pass over every bin, thrice."""
    for row in range(grid.shape[0]):
        for y in range(margin + row * height, margin + (row + 1) * height):
            line, cells = codes[y, margin:], grid[row]
            for column in range(grid.shape[1]):
                start = np.uint64(column * width)
                for x in range(start, start + np.uint64(width)):
                    cells[column, line[x]] += 1
