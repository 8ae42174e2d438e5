"""What dense SIFT and SURF share: a lattice of keypoints, weighted sums over their windows' cells, and drawing.

The work is cut into *patches* that fit the processor's cache: part of a large picture, or several small ones.
A descriptor turns a patch into an eight-channel map, which `sum_cells` sums over the 4×4 cells of each window.
A cell's weights are separable, so the sums down are taken once for a whole row of points, however much their
windows overlap, and only the short sums across are taken for each point.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import cv2
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import ArrayLike

from mottle._core import limits
from mottle._core.arguments import require_whole
from mottle._core.arrays import Array, Floats, Integers, Range
from mottle._core.geometry import Size
from mottle._numba.jit import kernel
from mottle.descriptors.base import LayoutDescriptor
from mottle.errors import OptionError, PictureError
from mottle.imageops.checks import checked_mask, unit_stack

CELLS = 4
"""Cells along each side of a window."""

CHANNELS = 8
"""Sums in each cell: SIFT's directions, or SURF's wavelet terms."""

Positions = tuple[int, ...]
"""The pixels along one axis at which points lie, never decreasing."""

Taps = tuple[Integers, Floats]
Profile = Callable[[int], Taps]
"""From a window's side to each cell's offsets from the point along one axis, and their weights: (4, taps)."""

_MOST_POINTS = 1024
_WIDEST_WINDOW = 512

_LANES = CELLS * CHANNELS

_PATCH_SIDE = 224
_BATCH_PIXELS = 16_384
_WIDEST_GAP = 32
"""Unused pixels between two windows that are cheaper to compute than to skip."""

_DRAWING_SIDE = 768
_MOST_GLYPHS = 16
_FRACTION_BITS = 4
_FRAME, _RAY = (90, 140, 200), (255, 215, 80)


@dataclass(frozen=True)
class DenseDescriptor(LayoutDescriptor):
    """A window of 4×4 cells round each point. `step`, if given, takes the place of `grid`."""

    grid: Size = Size(16, 16)  # noqa: RUF009
    step: int | None = None
    window: int = 16

    def check(self) -> None:
        for side in self.grid:
            require_whole("grid", side, 1, _MOST_POINTS)
        require_whole("window", self.window, CELLS, _WIDEST_WINDOW)
        if self.step is not None:
            require_whole("step", self.step, 1, limits.PICTURE_PIXELS)

    @property
    @abstractmethod
    def cell_names(self) -> list[str]:
        """A name for each of a cell's values."""

    @abstractmethod
    def fill(self, stack: Array, rows: Positions, columns: Positions, values: Floats) -> None:
        """Write the descriptors into `values`, of shape (n, rows, columns, `local_length`)."""

    @property
    def local_length(self) -> int:
        return CELLS * CELLS * len(self.cell_names)

    def positions(self, shape: tuple[int, ...]) -> tuple[Positions, Positions]:
        """The rows and the columns of the points in a picture of this height and width."""
        rows = _positions(shape[0], self.grid.height, self.step)
        return rows, _positions(shape[1], self.grid.width, self.step)

    def _counts(self, shape: tuple[int, int] | None) -> tuple[int, int] | None:
        if self.step is None:
            return self.grid.shape
        if shape is None:
            return None
        rows, columns = self.positions(shape)
        return len(rows), len(columns)

    def length(self, shape: tuple[int, int] | None) -> int | None:
        counts = self._counts(shape)
        return None if counts is None else counts[0] * counts[1] * self.local_length

    def names(self, shape: tuple[int, int] | None) -> list[str]:
        counts = self._counts(shape)
        if counts is None:
            raise OptionError(f"with step={self.step} the values depend on the picture's size: give a size")
        places = product(range(counts[0]), range(counts[1]), range(CELLS * CELLS), self.cell_names)
        return [f"r{row}c{column}_cell{cell}_{name}" for row, column, cell, name in places]

    def describe(self, stack: Array) -> Floats:
        rows, columns = self.positions(stack.shape[1:])
        count = len(rows) * len(columns)
        if 4 * len(stack) * count * self.local_length > limits.MATRIX_BYTES:
            raise PictureError(
                f"{len(stack) * count:,} descriptors would need more than {limits.MATRIX_BYTES >> 30} GiB: "
                "use a larger step or a smaller grid"
            )
        values = np.empty((len(stack), len(rows), len(columns), self.local_length), np.float32)
        self.fill(stack, rows, columns, values)
        return values.reshape(len(stack), count * self.local_length)

    def at_points(
        self, image: ArrayLike, mask: ArrayLike | None, value_range: Range | None
    ) -> tuple[Integers, Floats]:
        """The (row, column) of each point of a user's image that is inside the mask, and its descriptor."""
        stack = unit_stack(image, color=False, value_range=value_range)
        region = checked_mask(mask, stack.shape[1:])
        values = self.describe(stack).reshape(-1, self.local_length)
        rows, columns = self.positions(stack.shape[1:])
        lattice = np.empty((len(rows), len(columns), 2), np.int64)
        lattice.T[0], lattice[..., 1] = rows, columns
        points = lattice.reshape(-1, 2)
        if region is None:
            return points, values
        inside = region[points[:, 0], points[:, 1]]
        if not inside.any():
            raise PictureError(
                f"none of the {len(points)} points is inside the mask: use a finer grid or a smaller step"
            )
        return points[inside], values[inside]


@lru_cache(maxsize=256)
def _positions(length: int, count: int, step: int | None) -> Positions:
    """The middles of `count` equal parts of an axis, or else of as many whole steps as fit, centred.

    >>> _positions(32, 6, None), _positions(32, 6, 10)
    ((2, 8, 13, 18, 24, 29), (6, 16, 26))
    """
    if step is None:
        return tuple((2 * index + 1) * length // (2 * count) for index in range(count))
    span = (max(length // step, 1) - 1) * step
    first = (length - span) // 2
    return tuple(range(first, first + span + 1, step))


class Span(NamedTuple):
    """Along one axis: a run of points, and the part of the picture that their windows cover."""

    first_point: int
    positions: Positions
    """Counted from `start`."""
    start: int
    length: int


class Patch(NamedTuple):
    """Some pictures' pixels as float32 from 0 to 65,535, with a margin, and the points among them."""

    pixels: Floats
    first_picture: int
    rows: Span
    columns: Span

    @property
    def origin(self) -> tuple[int, int, int]:
        """The picture, row and column of its first descriptor."""
        return self.first_picture, self.rows.first_point, self.columns.first_point


def patches(stack: Array, rows: Positions, columns: Positions, reach: int, margin: int) -> Iterator[Patch]:
    """Patches that hold what lies within `reach` of their points. Beyond the picture, its edge is repeated."""
    gain = np.float32(257 if stack.dtype == np.uint8 else 65535)
    for down, across in product(_spans(rows, stack.shape[1], reach), _spans(columns, stack.shape[2], reach)):
        height, width = down.length + 2 * margin, across.length + 2 * margin
        batch = max(_BATCH_PIXELS // (height * width), 1)
        for first in range(0, len(stack), batch):
            pictures = stack[first : first + batch]
            pixels = np.empty((len(pictures), height, width), np.float32)
            _copy_padded(pictures, down.start - margin, across.start - margin, gain, pixels)
            yield Patch(pixels, first, down, across)


@lru_cache(maxsize=256)
def _spans(positions: Positions, length: int, reach: int) -> list[Span]:
    longest = max(_PATCH_SIDE - 2 * reach, 2 * reach)
    runs = [[positions[0]]]
    for position in positions[1:]:
        if position - runs[-1][0] > longest or position - runs[-1][-1] > 2 * reach + _WIDEST_GAP:
            runs.append([])
        runs[-1].append(position)
    spans, first = [], 0
    for run in runs:
        start, stop = max(run[0] - reach, 0), min(run[-1] + reach + 1, length)
        spans.append(Span(first, tuple(position - start for position in run), start, stop - start))
        first += len(run)
    return spans


@kernel
def _copy_padded(stack: Array, top: int, left: int, gain: np.float32, pixels: Floats) -> None:
    count, height, width = pixels.shape
    before, after = max(-left, 0), min(stack.shape[2] - left, width)
    for picture in range(count):
        for row in range(height):
            source = stack[picture, min(max(top + row, 0), stack.shape[1] - 1), left + before :]
            target = pixels[picture, row, before:]
            for column in range(after - before):
                target[column] = np.float32(source[column]) * gain
            for column in range(before):
                pixels[picture, row, column] = target[0]
            for column in range(after, width):
                pixels[picture, row, column] = pixels[picture, row, after - 1]


def blank_maps(count: int, height: int, width: int) -> Floats:
    """Zeros of shape (count, height, width, 8), with the width rounded up since columns are read in fours."""
    return np.zeros((count, height, width + -width % CELLS, CHANNELS), np.float32)


def sum_cells(maps: Floats, patch: Patch, profile: Profile, window: int, values: Floats) -> None:
    """Write a patch's sums into `values`, of shape (n, rows, columns, 128). Taps beyond the maps add nothing."""
    down = _taps(profile, window, patch.rows.positions, maps.shape[1])
    across = _taps(profile, window, patch.columns.positions, maps.shape[2])
    strip = np.empty((maps.shape[2], CELLS, CHANNELS), np.float32)
    _sum_cells(maps, *down, *across, strip, patch.origin, values)


@lru_cache(maxsize=128)
def _taps(profile: Profile, window: int, positions: Positions, length: int) -> Taps:
    offsets, weights = profile(window)
    places = np.add.outer(positions, offsets)
    inside = np.clip(places, 0, length - 1)
    return inside.astype(np.int64), np.where(places == inside, weights, 0).astype(np.float32)


def _emit_sum(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    source, start, pitch, places, weights, first, count, target, at = (
        context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, arguments, strict=True)
    )
    wide, narrow = (ir.VectorType(ir.FloatType(), lanes) for lanes in (_LANES, CHANNELS))

    def vector_at(data: Any, index: Any, kind: Any) -> Any:
        return builder.bitcast(builder.gep(data, [index]), kind.as_pointer())

    def pick(vector: Any, lanes: list[int]) -> Any:
        return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(lanes))(lanes))

    total = cgutils.alloca_once_value(builder, wide(None))
    with cgutils.for_range(builder, count) as loop:
        tap = builder.add(first, loop.index)
        place, weight = (builder.load(builder.gep(data, [tap])) for data in (places, weights))
        run = builder.load(vector_at(source, builder.add(start, builder.mul(place, pitch)), wide), align=4)
        spread = pick(builder.insert_element(wide(None), weight, ir.IntType(32)(0)), [0] * _LANES)
        term = builder.fmul(run, spread, flags=["contract"])
        builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
    for part in range(CELLS):
        eight = pick(builder.load(total), list(range(part * CHANNELS, (part + 1) * CHANNELS)))
        builder.store(eight, vector_at(target, builder.add(at, at.type(part * _LANES)), narrow), align=4)


def _typed_sum(
    typing_context: Any,
    source: Any,
    start: Any,
    pitch: Any,
    places: Any,
    weights: Any,
    first: Any,
    count: Any,
    target: Any,
    at: Any,
) -> Any:
    index = types.int64
    return types.void(source, index, index, places, weights, index, index, target, index), _emit_sum


_weighted_sum: Any = intrinsic(_typed_sum)
"""Sum the 32 floats at `source[start + places[tap] * pitch]` times `weights[tap]` over `count` taps from
`first`, and store the four eights 32 apart from `target[at]`. Arrays are contiguous and indexed flat.

It is written in LLVM's vectors because Numba does not keep so short a run in registers."""


@kernel
def _sum_cells(
    maps: Floats,
    rows: Integers,
    row_weights: Floats,
    columns: Integers,
    column_weights: Floats,
    strip: Floats,
    origin: tuple[int, int, int],
    values: Floats,
) -> None:
    count, height, width, _ = maps.shape
    pitch, taps = width * CHANNELS, rows.shape[2]
    for picture in range(count):
        for row in range(len(rows)):
            for cell in range(CELLS):
                first = (row * CELLS + cell) * taps
                for column in range(0, width, CELLS):
                    start = picture * height * pitch + column * CHANNELS
                    at = column * _LANES + cell * CHANNELS
                    _weighted_sum(maps, start, pitch, rows, row_weights, first, taps, strip, at)
            point = ((origin[0] + picture) * values.shape[1] + origin[1] + row) * values.shape[2] + origin[2]
            for column in range(len(columns)):
                for cell in range(CELLS):
                    first = (column * CELLS + cell) * taps
                    at = (point + column) * CELLS * _LANES + cell * CHANNELS
                    _weighted_sum(strip, 0, _LANES, columns, column_weights, first, taps, values, at)


def draw_rays(image: Array, rows: Positions, columns: Positions, rays: Floats) -> Array:
    """A frame at each point, or at some if they are many, with rays from the middles of its 4×4 cells.

    `rays` is (rows, columns, 4, 4, rays, 2): rightward and downward lengths, on any scale.
    """
    zoom = _DRAWING_SIDE / max(image.shape)
    size = max(round(image.shape[1] * zoom), 1), max(round(image.shape[0] * zoom), 1)
    gray = cv2.resize(image, size, interpolation=cv2.INTER_NEAREST_EXACT if zoom > 1 else cv2.INTER_AREA)
    dimmed = (gray * (0.5 if image.dtype == np.uint8 else 127.5)).astype(np.uint8)
    canvas = cv2.cvtColor(dimmed, cv2.COLOR_GRAY2RGB)

    skip = -(-max(len(rows), len(columns)) // _MOST_GLYPHS)
    side = 0.85 * skip * min(size[0] / len(columns), size[1] / len(rows))
    down, across = (slice(min(skip, len(axis)) // 2, None, skip) for axis in (rows, columns))
    rays = rays[down, across]
    centers = (np.stack(np.meshgrid(columns[across], rows[down]), axis=-1) + 0.5) * zoom
    middles = (np.arange(CELLS) - (CELLS - 1) / 2) * side / CELLS
    starts = centers[:, :, None, None, None] + np.stack(np.meshgrid(middles, middles), axis=-1)[:, :, None]
    longest = np.abs(rays).max(axis=(2, 3, 4, 5), keepdims=True)
    ends = starts + rays / np.where(longest > 0, longest, 1) * (0.6 * side / CELLS)
    frames = centers.reshape(-1, 1, 2) + np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * side / 2
    lines = np.stack(np.broadcast_arrays(starts, ends), axis=-2).reshape(-1, 2, 2)
    for shapes, color in ((frames, _FRAME), (lines, _RAY)):
        corners = list(np.rint(shapes * 2**_FRACTION_BITS).astype(np.int32))
        cv2.polylines(canvas, corners, True, color, 1, cv2.LINE_AA, _FRACTION_BITS)
    return canvas
