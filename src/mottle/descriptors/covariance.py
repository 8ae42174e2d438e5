"""Second-order pooling of gradient histograms.

Each block of 2×2 cells gives a square-rooted histogram of signed gradient directions. The picture is described
by the mean of its blocks and the matrix logarithm of their covariance (Tuzel, Porikli and Meer, 2006; Carreira
et al., 2012), which says which directions occur side by side, wherever in the picture that is.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import IntOrPair, require_whole
from mottle._core.arrays import Array, Floats, Integers, Mask, Range
from mottle._core.geometry import Size
from mottle._core.limits import WORKING_SIDE
from mottle._core.threads import cached_property, serial_blas
from mottle._numba.jit import summing_kernel
from mottle.descriptors.base import LayoutDescriptor
from mottle.descriptors.hog import HOG
from mottle.descriptors.lbp.sampling import make_ring
from mottle.descriptors.pooling import (
    Cells,
    cell_names,
    chosen_cells,
    count_pixels,
    require_memory,
    require_one_layout,
    sliding_cells,
)
from mottle.errors import OptionError, PictureError
from mottle.imageops.checks import checked_mask, unit_stack

_FLOOR = 1e-4
"""Added to each eigenvalue, so that flat pictures and those with few blocks have a logarithm."""

_RUN = 256
"""Blocks whose products are summed together in float32."""


@dataclass(frozen=True)
class Covariance(LayoutDescriptor):
    """How gradient directions vary together in small neighbourhoods, as a log-covariance."""

    name: ClassVar[str] = "covariance"

    cell: int = 8
    bins: int = 8
    grid: Size | None = None
    """Describe this many near-equal parts of the picture, each by the blocks that lie wholly inside it."""
    window: Size | None = None
    """Or describe sliding windows of this size: what other descriptors call `cell`."""
    stride: Size | None = None

    def check(self) -> None:
        require_whole("cell", self.cell, 1, 1024)
        require_whole("bins", self.bins, 2, 36)
        for option in ("grid", "window", "stride"):
            for side in getattr(self, option) or ():
                require_whole(option, side, 1, WORKING_SIDE)
        require_one_layout(self.grid, self.window, self.stride, "window")

    @cached_property
    def _hog(self) -> HOG:
        return HOG(bins=self.bins, cell=self.cell, signed=True, norm="l1-sqrt")

    @cached_property
    def _pairs(self) -> tuple[Array, ...]:
        return np.triu_indices(self._hog.local_length)

    @property
    def _part_length(self) -> int:
        return self._hog.local_length + len(self._pairs[0])

    def _parts(self, shape: tuple[int, ...]) -> Cells:
        return chosen_cells(shape, self.grid, self.window, self.stride)

    def _layout(self, shape: tuple[int, int] | None) -> tuple[int, int] | None:
        """Rows and columns of parts; None if that depends on a shape that is not given."""
        if shape is None:
            return None if self.window else self.grid.shape if self.grid else (1, 1)
        self._hog.length(shape)  # Refuses a shape that is too small.
        return self._parts(shape).shape

    def length(self, shape: tuple[int, int] | None) -> int | None:
        layout = self._layout(shape)
        return None if layout is None else math.prod(layout) * self._part_length

    def names(self, shape: tuple[int, int] | None) -> list[str]:
        if (layout := self._layout(shape)) is None:
            raise OptionError(
                f"with window={self.window} the values depend on the picture's size: give a size"
            )
        names = [f"mean{index}" for index in range(self._hog.local_length)]
        names += [f"log{row}_{column}" for row, column in zip(*self._pairs, strict=True)]
        return cell_names(layout, names)

    def describe(self, stack: Array, mask: Mask | None = None) -> Floats:
        """See `LayoutDescriptor`. With a (height, width) `mask`, only blocks that read nothing else count."""
        if mask is not None or self.grid or self.window:
            return self._describe_parts(stack, mask).reshape(len(stack), -1)
        return self._pooled(self._hog.describe(stack).reshape(len(stack), -1, self._hog.local_length))

    def _describe_parts(self, stack: Array, mask: Mask | None) -> Floats:
        """Features of shape (n, rows, columns, values). A part that holds no block is all zero."""
        shape, side = stack.shape[1:], 2 * self.cell
        places, parts = sliding_cells(shape, (side, side), (self.cell, self.cell)), self._parts(shape)
        require_memory(parts, 4 * len(stack) * self._part_length)
        # HOG gives its blocks column by column.
        blocks = self._hog.describe(stack).reshape(len(stack), *places.shape[::-1], -1)
        inside = np.ones(places.shape, np.bool_)
        if mask is not None:  # A gradient also reads its pixel's four neighbours.
            inside = count_pixels(mask.shape, places, make_ring(4, 1).inside(mask)) == side * side
        out = np.zeros((len(stack), *parts.shape, self._part_length), np.float32)
        for (row, rows), (column, columns) in product(
            _within(parts.rows, places.rows), _within(parts.columns, places.columns)
        ):
            if (chosen := inside[rows, columns].T).any():
                out[:, row, column] = self._pooled(np.ascontiguousarray(blocks[:, columns, rows][:, chosen]))
        if not out.any():
            where = "one part of the picture and any mask" if self.grid or self.window else "the mask"
            raise PictureError(
                f"nothing to count: no {side}×{side} block lies wholly inside {where}; "
                "use a smaller cell or a larger region"
            )
        return out

    def _pooled(self, blocks: Floats) -> Floats:
        """Each picture's features, from (n, blocks, values) histograms."""
        are_few = blocks.shape[1] < blocks.shape[2]
        with serial_blas():  # On a busy machine, its threads would make each small matrix take milliseconds.
            means, logarithm = _log_covariance_by_gram(blocks) if are_few else _log_covariance(blocks)
        rows, columns = self._pairs
        return np.concatenate([means, logarithm[:, rows, columns]], axis=1, dtype=np.float32)

    def visualize(self, image: Array) -> Array:
        return self._hog.visualize(image)


def covariance(
    image: ArrayLike,
    cell: int = 8,
    bins: int = 8,
    *,
    mask: ArrayLike | None = None,
    value_range: Range | None = None,
    grid: IntOrPair | None = None,
    window: IntOrPair | None = None,
    stride: IntOrPair | None = None,
) -> Floats:
    """The mean and log-covariance of blocks of gradient histograms (Tuzel, Porikli and Meer, 2006).

    Each block of 2×2 cells gives a vector x of n = 4 × `bins` square-rooted shares. The features are the mean
    of x, then the upper triangle, by rows, of the matrix logarithm of cov(x) + 0.0001 I. Since `cell` is a
    gradient histogram's size here, as in `hog`, sliding regions are given by `window`.

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        cell: The side in pixels of the square that one gradient histogram covers.
        bins: How many directions there are, over 360°.
        mask: (height, width), true where pixels may be used.
        value_range: The values of black and white. By default uint16 spans 0..65535, floats 0..1, and other
            integers 0..255.
        grid: Divide the image into this many near-equal parts: one number, or (rows, columns).
        window: Or slide a window of this many pixels from the top left: one number, or (rows, columns).
        stride: Pixels from one window to the next; by default they touch.

    Returns:
        float32 of shape (n + n(n + 1)/2,). With `grid` or `window`, (rows, columns) come first, and a part
        that holds no whole block is all zero.

    Raises:
        PictureError: If no block lies wholly inside the image, the mask and a part.

    Examples:
        >>> covariance(np.zeros((40, 50), np.uint8)).shape
        (560,)
    """
    stack = unit_stack(image, color=False, value_range=value_range)
    descriptor = Covariance.of(cell, bins, grid, window, stride)
    values = descriptor.describe(stack, checked_mask(mask, stack.shape[1:])).ravel()
    if grid is None and window is None:
        return values
    return values.reshape(*chosen_cells(stack.shape[1:], grid, window, stride).shape, -1)


def _within(parts: Integers, blocks: Integers) -> Iterable[tuple[int, slice]]:
    """Along one axis, each part's number and the run of blocks that lie wholly inside it."""
    firsts = np.searchsorted(blocks[:, 0], parts[:, 0])
    stops = np.searchsorted(blocks[:, 1], parts[:, 1], side="right")
    return enumerate(map(slice, firsts, stops))


def _log_covariance(blocks: Floats) -> tuple[Floats, Floats]:
    """Each picture's mean block, and the logarithm of its blocks' covariance."""
    count, _, side = blocks.shape
    means, products = np.zeros((count, side)), np.zeros((count, side, side))
    _moments(blocks, np.empty((side, _RUN), np.float32), means, products)
    values, vectors = np.linalg.eigh(products - means[:, :, None] * means[:, None, :])
    return means, (vectors * np.log(np.maximum(values, 0) + _FLOOR)[:, None, :]) @ vectors.mT


def _log_covariance_by_gram(blocks: Floats) -> tuple[Floats, Floats]:
    """The same for few blocks, from their smaller Gram matrix, which has the same non-zero eigenvalues."""
    count, side = blocks.shape[1:]
    means = np.add.reduce(blocks, axis=1, dtype=np.float64) / count
    centered = blocks - means[:, None]
    values, vectors = np.linalg.eigh(centered @ centered.mT)
    values = np.maximum(values, 1e-12)
    axes = vectors.mT @ centered
    logarithm = (axes.mT * (np.log1p(values / (count * _FLOOR)) / values)[:, None, :]) @ axes
    logarithm.reshape(len(blocks), -1)[:, :: side + 1] += math.log(_FLOOR)
    return means, logarithm


@summing_kernel
def _moments(blocks: Floats, run: Floats, means: Floats, products: Floats) -> None:
    """Means, and the lower triangle of mean products. Runs are transposed so that the sums vectorise."""
    count, side = blocks.shape[1:]
    for picture in range(len(blocks)):
        for start in range(0, count, _RUN):
            length = min(_RUN, count - start)
            for x in range(length):
                for i in range(side):
                    run[i, x] = blocks[picture, start + x, i]
            for i in range(side):
                first = run[i]
                total = np.float32(0)
                for x in range(length):
                    total += first[x]
                means[picture, i] += total / count
                for j in range(i + 1):
                    second = run[j]
                    total = np.float32(0)
                    for x in range(length):
                        total += first[x] * second[x]
                    products[picture, i, j] += total / count
