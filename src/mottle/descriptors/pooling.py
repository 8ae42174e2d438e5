"""Pooling: the cells into which a picture is divided, and histograms of a label map over them.

The cells' left and right edges cut a picture into strips. Each strip keeps a total over the rows of the current
row of cells, and a window of strips slides along it. Moving on adds what enters and takes away what leaves, so
the cost is that of the pixels plus the output, however much the cells overlap.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from mottle._core import limits
from mottle._core.arguments import IntOrPair, checked_sides
from mottle._core.arrays import Array, Integers, Mask
from mottle._core.threads import cached_property
from mottle._numba.jit import kernel
from mottle.errors import DataError, OptionError, PictureError
from mottle.imageops.checks import kernel_mask, kernel_ready

_TALLIES = 8
"""Neighbours often share a label. With several tallies, no increment waits for the one before."""

_KEPT_AXES = 2048
"""Pictures of mixed sizes have thousands of shapes but only hundreds of lengths, so each axis is cached too."""


@dataclass(frozen=True, eq=False)
class Cells:
    """Rectangles in rows and columns, which may overlap.

    Cell (i, j) covers picture rows `rows[i, 0]:rows[i, 1]` and columns `columns[j, 0]:columns[j, 1]`.
    Both arrays are int64, never decrease, lie within the picture and must not be written to.
    """

    rows: Integers
    columns: Integers

    @cached_property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    @cached_property
    def single_cell_shape(self) -> tuple[int, int] | None:
        """The height and width of the cell, if there is just one and it starts at the top left."""
        if self.shape != (1, 1) or self.rows[0, 0] or self.columns[0, 0]:
            return None
        return int(self.rows[0, 1]), int(self.columns[0, 1])


@lru_cache(maxsize=256)
def grid_cells(shape: tuple[int, int], grid: tuple[int, int] = (1, 1), margin: int = 0) -> Cells:
    """Divide a picture, less a margin on each side, into `grid` rows and columns of near-equal cells.

    >>> grid_cells((10, 10), (1, 3)).columns.tolist()
    [[0, 3], [3, 6], [6, 10]]
    """
    (height, width), (rows, columns) = shape, grid
    if height - 2 * margin < rows or width - 2 * margin < columns:
        raise _too_small(shape, (rows + 2 * margin, columns + 2 * margin))
    return Cells(_even_spans(height, rows, margin), _even_spans(width, columns, margin))


@lru_cache(maxsize=_KEPT_AXES)
def _even_spans(length: int, count: int, margin: int) -> Integers:
    edges = margin + np.arange(count + 1, dtype=np.int64) * (length - 2 * margin) // count
    return np.column_stack([edges[:-1], edges[1:]])


@lru_cache(maxsize=256)
def sliding_cells(shape: tuple[int, int], cell: tuple[int, int], stride: tuple[int, int]) -> Cells:
    """Every whole cell of a size, from the top left, `stride` pixels apart.

    >>> sliding_cells((10, 10), (4, 4), (3, 3)).rows.tolist()
    [[0, 4], [3, 7], [6, 10]]
    """
    if shape[0] < cell[0] or shape[1] < cell[1]:
        raise _too_small(shape, cell)
    return Cells(*map(_sliding_spans, shape, cell, stride))


@lru_cache(maxsize=_KEPT_AXES)
def _sliding_spans(length: int, size: int, step: int) -> Integers:
    starts = np.arange(0, length - size + 1, step, dtype=np.int64)
    return np.column_stack([starts, starts + size])


def require_one_layout(grid: object, cell: object, stride: object, cell_option: str = "cell") -> None:
    """Refuse options that mix a grid with sliding cells. `cell_option` is the caller's name for `cell`."""
    if grid is not None and cell is not None:
        raise OptionError(
            f"grid and {cell_option} both divide the picture: give one, and set the other to none"
        )
    if stride is not None and cell is None:
        raise OptionError(f"stride moves a sliding {cell_option}: give {cell_option} too")


def chosen_cells(
    shape: tuple[int, ...],
    grid: IntOrPair | None,
    cell: IntOrPair | None,
    stride: IntOrPair | None,
    *,
    margin: int = 0,
) -> Cells:
    """The cells that a user's options ask for; by default one. Only a grid leaves out the `margin`."""
    require_one_layout(grid, cell, stride)
    if cell is None:
        return grid_cells(shape, (1, 1) if grid is None else checked_sides("grid", grid), margin)
    return sliding_cells(
        shape, checked_sides("cell", cell), checked_sides("stride", cell if stride is None else stride)
    )


def cell_names(layout: tuple[int, ...], names: list[str]) -> list[str]:
    """The names of one cell's values, repeated for each cell if there are several.

    >>> cell_names((1, 2), ["mean"])
    ['r0c0_mean', 'r0c1_mean']
    """
    if layout == (1, 1):
        return names
    return [f"r{row}c{column}_{name}" for row, column in np.ndindex(layout) for name in names]


def require_memory(cells: Cells, bytes_each: int) -> None:
    """Refuse cells whose results would not fit in memory."""
    count = cells.shape[0] * cells.shape[1]
    if count * bytes_each > limits.MATRIX_BYTES:
        raise PictureError(
            f"{count:,} cells would need more than {limits.MATRIX_BYTES >> 30} GiB: "
            "use a longer stride, a smaller grid or fewer bins"
        )


def _too_small(shape: tuple[int, int], least: tuple[int, int]) -> PictureError:
    return PictureError(
        f"too small: it is {shape[1]}×{shape[0]} pixels, and these features need {least[1]}×{least[0]}"
    )


def count_labels(
    labels: Integers,
    bins: int,
    cells: Cells,
    mask: Mask | None = None,
    *,
    margin: int = 0,
    normalize: bool = True,
    out: Array | None = None,
) -> Array:
    """Histograms of unsigned (n, height, width) labels, of shape (n, cell rows, cell columns, bins).

    Pixels count if they are in `mask` and at least `margin` from the border. Every label outside the
    margin must be below `bins`; this is not checked. The result is float32 summing to 1 in each cell that
    counts any pixel, or int64 counts without `normalize`.

    >>> count_labels(np.array([[[0, 2, 2, 2]]], np.uint8), 3, grid_cells((1, 4), (1, 2))).tolist()
    [[[[0.5, 0.0, 0.5], [0.0, 0.0, 1.0]]]]
    """
    rows, edges, windows = _strips(cells, labels.shape[1:], margin)
    if out is None:
        out = np.empty((len(labels), *cells.shape, bins), np.float32 if normalize else np.int64)
    totals = np.empty((len(edges), bins), np.int32)
    tallies = np.zeros((_TALLIES, bins), np.int32)
    inside = kernel_mask(mask, labels.shape[1:])
    _count_cells(kernel_ready(labels), inside, rows, edges, windows, normalize, totals, tallies, out)
    return out


def count_pixels(
    shape: tuple[int, int], cells: Cells, mask: Mask | None = None, *, margin: int = 0
) -> Integers:
    """How many pixels count in each cell, of shape (cell rows, cell columns)."""
    if mask is None:
        rows, edges, windows = _strips(cells, shape, margin)
        return np.outer(np.diff(rows), np.diff(edges[windows]))
    blank = np.zeros((1, *shape), np.uint8)
    return count_labels(blank, 1, cells, mask, margin=margin, normalize=False)[0, :, :, 0]


@lru_cache(maxsize=256)
def _strips(cells: Cells, shape: tuple[int, int], margin: int) -> tuple[Integers, Integers, Integers]:
    """The cells' rows less the margin, the strips' edges, and each cell column's span of strips."""
    rows, tallest, _, _ = _axis_strips(cells.rows.tobytes(), shape[0], margin)
    _, widest, edges, windows = _axis_strips(cells.columns.tobytes(), shape[1], margin)
    if tallest * widest >= 2**31:
        raise DataError(
            f"a cell of the {shape[1]}×{shape[0]} picture is too large to count: use smaller cells"
        )
    return rows, edges, windows


@lru_cache(maxsize=_KEPT_AXES)
def _axis_strips(packed: bytes, length: int, margin: int) -> tuple[Integers, int, Integers, Integers]:
    """Some spans less the margin, the longest one's length, their distinct edges, and each one's place among those."""
    spans = np.frombuffer(packed, np.int64).reshape(-1, 2)
    spans = np.clip(spans, margin, length - margin) if length > 2 * margin else np.zeros_like(spans)
    edges = np.unique(spans)
    return spans, int(np.diff(spans).max()), edges, np.searchsorted(edges, spans)


@kernel
def _count_rows(
    labels: Array, mask: Mask, top: Any, bottom: Any, edges: Array, sign: Any, totals: Array, tallies: Array
) -> None:
    """Add rows to each strip's total, or with a sign of -1 take them away. Tallies start and end at zero."""
    bins = totals.shape[1]
    for strip in range(len(edges) - 1):
        # Unsigned indices skip Numba's check for negative ones.
        left, right = np.uint64(edges[strip]), np.uint64(edges[strip + 1])
        width = edges[strip + 1] - edges[strip]
        if mask.size:
            for y in range(np.uint64(top), np.uint64(bottom)):
                for x in range(left, right):
                    totals[strip, labels[y, x]] += sign * mask[y, x]
        elif width < _TALLIES or width * (bottom - top) < _TALLIES * bins:
            for y in range(np.uint64(top), np.uint64(bottom)):
                for x in range(left, right):
                    totals[strip, labels[y, x]] += sign
        else:
            for y in range(np.uint64(top), np.uint64(bottom)):
                at = left
                for _ in range(width // _TALLIES):
                    for tally in range(_TALLIES):
                        tallies[tally, labels[y, at + np.uint64(tally)]] += 1
                    at += np.uint64(_TALLIES)
                for x in range(at, right):
                    tallies[x - at, labels[y, x]] += 1
            for tally in range(_TALLIES):
                for label in range(bins):
                    totals[strip, label] += sign * tallies[tally, label]
                    tallies[tally, label] = 0


@kernel
def _slide_window(totals: Array, windows: Array, normalize: bool, out: Array) -> None:
    """Write one row of cells from the strips' totals, whose last row is spare and holds the window."""
    bins = totals.shape[1]
    window = totals[-1]
    first = last = 0
    for cell in range(len(windows)):
        if windows[cell, 0] >= last:
            first = last = windows[cell, 0]
            for label in range(bins):
                window[label] = 0
        for strip in range(first, windows[cell, 0]):
            for label in range(bins):
                window[label] -= totals[strip, label]
        for strip in range(last, windows[cell, 1]):
            for label in range(bins):
                window[label] += totals[strip, label]
        first, last = windows[cell, 0], windows[cell, 1]
        pixels = 0
        for label in range(bins):
            pixels += window[label]
        scale = 1 / pixels if normalize and pixels else 1.0
        for label in range(bins):
            out[cell, label] = window[label] * scale


@kernel
def _count_cells(
    labels: Array,
    mask: Mask,
    rows: Array,
    edges: Array,
    windows: Array,
    normalize: bool,
    totals: Array,
    tallies: Array,
    out: Array,
) -> None:
    """Move down the rows of cells, keeping each strip's totals up to date, and write each row."""
    cleared = totals.reshape(totals.size)
    for picture in range(len(labels)):
        top = bottom = np.int64(0)
        # For each row of cells, the rows that leave and then those that enter. Two calls would compile twice.
        for step in range(2 * len(rows)):
            row, entering = step >> 1, step & 1
            if not entering and rows[row, 0] >= bottom:
                top = bottom = rows[row, 0]
                for at in range(len(cleared)):
                    cleared[at] = 0
            start, stop = bottom if entering else top, rows[row, entering]
            if start < stop:
                _count_rows(labels[picture], mask, start, stop, edges, 2 * entering - 1, totals, tallies)
            if entering:
                top, bottom = rows[row, 0], rows[row, 1]
                _slide_window(totals, windows, normalize, out[picture, row])
