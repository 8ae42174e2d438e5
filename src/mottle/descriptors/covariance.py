"""Second-order pooling of gradient histograms.

Each block of 2×2 cells gives a square-rooted histogram of signed gradient directions. The picture is described
by the mean of its blocks and the matrix logarithm of their covariance (Tuzel, Porikli and Meer, 2006; Carreira
et al., 2012), which says which directions occur side by side, wherever in the picture that is.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import require_whole
from mottle._core.arrays import Array, Floats, Mask, Range
from mottle._core.forking import cached_property
from mottle._numba.jit import summing_kernel
from mottle.descriptors.base import LayoutDescriptor
from mottle.descriptors.hog import HOG
from mottle.descriptors.lbp.ring import make_ring
from mottle.descriptors.pooling import count_pixels, sliding_cells
from mottle.errors import PictureError
from mottle.imageops.checks import checked_mask, unit_stack

_FLOOR = 1e-4
"""Added to each eigenvalue, so that flat pictures and those with few blocks have a logarithm."""

_RUN = 256


@dataclass(frozen=True)
class Covariance(LayoutDescriptor):
    """How gradient directions vary together in small neighbourhoods, as a log-covariance."""

    name: ClassVar[str] = "covariance"

    cell: int = 8
    bins: int = 8

    def check(self) -> None:
        require_whole("cell", self.cell, 1, 1024)
        require_whole("bins", self.bins, 2, 36)

    @cached_property
    def _blocks(self) -> HOG:
        return HOG(bins=self.bins, cell=self.cell, signed=True, norm="l1-sqrt")

    @cached_property
    def _pairs(self) -> tuple[Array, ...]:
        return np.triu_indices(self._blocks.local_length)

    def length(self, shape: tuple[int, int] | None) -> int:
        self._blocks.length(shape)  # Refuses a shape that is too small.
        return self._blocks.local_length + len(self._pairs[0])

    def names(self, shape: tuple[int, int] | None) -> list[str]:
        means = [f"mean{index}" for index in range(self._blocks.local_length)]
        return means + [f"log{row}_{column}" for row, column in zip(*self._pairs, strict=True)]

    def describe(self, stack: Array, mask: Mask | None = None) -> Floats:
        """See `LayoutDescriptor`. With a (height, width) `mask`, only blocks that read nothing else count."""
        side = self._blocks.local_length
        blocks = self._blocks.describe(stack).reshape(len(stack), -1, side)
        if mask is not None:
            blocks = blocks.compress(self._blocks_inside(mask), axis=1)
        means, logarithm = (_from_few if blocks.shape[1] < side else _from_many)(blocks)
        rows, columns = self._pairs
        return np.concatenate([means, logarithm[:, rows, columns]], axis=1, dtype=np.float32)

    def _blocks_inside(self, mask: Mask) -> Mask:
        """Which of HOG's blocks, in its order, lie in a mask together with the neighbours that gradients read."""
        side = 2 * self.cell
        cells = sliding_cells(mask.shape, (side, side), (self.cell, self.cell))
        inside = count_pixels(mask.shape, cells, make_ring(4, 1).inside(mask)) == side * side
        if not inside.any():
            raise PictureError(
                f"nothing to count: no {side}×{side} block lies wholly inside the mask; "
                "use a smaller cell or a larger region"
            )
        return np.asarray(inside.T.ravel())

    def picture(self, image: Array) -> Array:
        return self._blocks.picture(image)


def covariance(
    image: ArrayLike,
    cell: int = 8,
    bins: int = 8,
    *,
    mask: ArrayLike | None = None,
    value_range: Range | None = None,
) -> Floats:
    """The 4 · `bins` means, then the upper triangle of the log-covariance by rows, for a picture of any size.

    With a `mask`, only the blocks of 2×2 cells that lie wholly inside it count.

    >>> covariance(np.zeros((40, 50), np.uint8)).shape
    (560,)
    """
    stack = unit_stack(image, color=False, value_range=value_range)
    return Covariance.of(cell, bins).describe(stack, checked_mask(mask, stack.shape[1:])).ravel()


def _from_many(blocks: Floats) -> tuple[Floats, Floats]:
    """Each picture's mean block, and the logarithm of its blocks' covariance."""
    count, _, side = blocks.shape
    means, products = np.zeros((count, side)), np.zeros((count, side, side))
    _moments(blocks, np.empty((side, _RUN), np.float32), means, products)
    values, vectors = np.linalg.eigh(products - means[:, :, None] * means[:, None, :])
    return means, (vectors * np.log(np.maximum(values, 0) + _FLOOR)[:, None, :]) @ vectors.mT


def _from_few(blocks: Floats) -> tuple[Floats, Floats]:
    """The same from the smaller matrix of products between blocks, which has the same non-zero eigenvalues."""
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
