"""Histograms of oriented gradients (Dalal and Triggs, 2005): the descriptor, block normalisation, and drawing.

`gradients` finds each pixel's votes. `hog_blocks` sums them as OpenCV does, and `hog_cells` as scikit-image does.
"""

from dataclasses import dataclass
from itertools import product
from typing import ClassVar, Literal

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import require_between
from mottle._core.arrays import Array, Floats, Range
from mottle._core.threads import cached_property
from mottle._numba.jit import summing_kernel
from mottle.descriptors.base import LayoutDescriptor
from mottle.descriptors.hog_blocks import BlockLayout, require_hog_memory, weighted_blocks
from mottle.descriptors.hog_cells import cell_histograms, grouped_blocks, unscaled_stack
from mottle.descriptors.pooling import sliding_cells
from mottle.errors import OptionError
from mottle.imageops.checks import checked_image, kernel_ready, unit_stack

Style = Literal["opencv", "skimage"]
Norm = Literal["l2-hys", "l2", "l1", "l1-sqrt", "none"]

MOST_BINS = 360
_LARGEST_BLOCK = 8192
_MOST_ALONG_BLOCK = 16
"""Cells, and strides, along a block's side. The work for each pixel grows with both."""

_CLIP = 0.2
"""Where L2-Hys clips a normalised block."""
_Epsilons = tuple[float, float]
"""The terms that keep a division away from zero: (added, floor)."""
_BATCH = 32
"""Blocks that are normalised together."""

_DRAWING_SIDE = 512
"""Pixels that a small picture's stars should span."""


@dataclass(frozen=True)
class HOG(LayoutDescriptor):
    """Histograms of oriented gradients: which way the edges run in each part of the picture.

    Sizes are in pixels. Unless given, a block is two cells wide and moves by one cell. Stacks may be grey or
    colour; in colour each pixel takes its strongest channel.

    >>> HOG().length((32, 32)), HOG(cell=4, bins=12).length((32, 32))
    (324, 2352)
    """

    name: ClassVar[str] = "hog"
    takes_color: ClassVar[bool] = True
    default_steps: ClassVar[str] = "size=32"

    bins: int = 9
    cell: int = 8
    block: int | None = None
    stride: int | None = None
    signed: bool = False
    gamma: bool = False
    norm: Norm = "l2-hys"
    style: Style = "opencv"

    def check(self) -> None:
        require_between("bins", self.bins, 1, MOST_BINS)
        require_between("cell", self.cell, 1, _LARGEST_BLOCK // 2)
        cell, block, stride = self._sizes
        require_between("block", block, 1, _LARGEST_BLOCK)
        if block % cell or block > _MOST_ALONG_BLOCK * cell:
            raise OptionError(
                f"block={block} does not suit cell={cell}: both are in pixels, "
                f"so use a multiple of {cell} up to {_MOST_ALONG_BLOCK * cell}"
            )
        require_between("stride", stride, -(-block // _MOST_ALONG_BLOCK), block)
        if self.style == "skimage" and stride % cell:
            raise OptionError(
                f"stride={stride} splits cells, which style=skimage cannot: use a multiple of {cell}"
            )

    @cached_property
    def _sizes(self) -> tuple[int, int, int]:
        """Cell, block and stride."""
        block = 2 * self.cell if self.block is None else self.block
        return self.cell, block, self.cell if self.stride is None else self.stride

    @cached_property
    def _layout(self) -> BlockLayout:
        cell, block, stride = ((side, side) for side in self._sizes)
        return BlockLayout(self.bins, cell, block, stride, block[0] / 4, self.signed, self.gamma)

    def _block_grid(self, shape: tuple[int, int]) -> tuple[int, int]:
        """Rows and columns of blocks."""
        _, block, stride = self._sizes
        return sliding_cells(shape, (block, block), (stride, stride)).shape

    @cached_property
    def local_length(self) -> int:
        cell, block, _ = self._sizes
        return (block // cell) ** 2 * self.bins

    def length(self, shape: tuple[int, int] | None) -> int | None:
        if shape is None:
            return None
        rows, columns = self._block_grid(shape)
        return rows * columns * self.local_length

    def names(self, shape: tuple[int, int] | None) -> list[str]:
        """Blocks and their cells are named by row, then column, whichever order they come in."""
        if shape is None:
            raise OptionError("HOG's values depend on the picture's shape: give a size, as in hog:size=32")
        cell, block, _ = self._sizes

        def ordered(rows: int, columns: int) -> list[str]:
            if self.style == "opencv":
                return [f"{row}_{column}" for column in range(columns) for row in range(rows)]
            return [f"{row}_{column}" for row in range(rows) for column in range(columns)]

        parts = product(
            ordered(*self._block_grid(shape)), ordered(block // cell, block // cell), range(self.bins)
        )
        return [f"block{place}_cell{within}_bin{number}" for place, within, number in parts]

    def describe(self, stack: Array, unit: float = 1.0) -> Floats:
        """See `LayoutDescriptor`. `unit` is the factor by which the caller has scaled the gradients."""
        stack = _with_channels(stack)
        if self.style == "skimage":
            cell, block, stride = self._sizes
            require_hog_memory(len(stack) * (self.length(stack.shape[1:3]) or 0))
            grouped = grouped_blocks(self._cells(stack), (block // cell, block // cell), stride // cell)
            blocks = grouped.reshape(-1, self.local_length)
            normalize_as_skimage(blocks, self.norm, unit)
        else:
            blocks = weighted_blocks(stack, self._layout)
            if stack.dtype.char != "B":
                unit /= 255 ** (0.5 if self.gamma else 1)
            normalize_as_opencv(blocks, self.norm, unit)
        return blocks.reshape(len(stack), -1 if len(stack) else self.length(stack.shape[1:3]) or 0)

    def visualize(self, image: Array) -> Array:
        self._block_grid(image.shape[:2])  # Refuses a picture that is too small.
        return _draw_stars(self._cells(_with_channels(image[None]))[0], self.signed)

    def _cells(self, stack: Array) -> Floats:
        return cell_histograms(
            stack, bins=self.bins, cell=(self.cell, self.cell), signed=self.signed, gamma=self.gamma
        )


def hog(
    image: ArrayLike,
    *,
    bins: int = 9,
    cell: int = 8,
    block: int | None = None,
    stride: int | None = None,
    signed: bool = False,
    gamma: bool = False,
    norm: Norm = "l2-hys",
    style: Style = "opencv",
    value_range: Range | None = None,
) -> Floats:
    """Histograms of oriented gradients over the whole image (Dalal and Triggs, 2005).

    Each pixel's gradient votes with its magnitude for its direction in its cell, and blocks of cells are
    normalised together. In the example, a ramp down the image has all its gradients at 90°, the centre of the
    middle bin.

    Args:
        image: (height, width), or RGB or RGBA with channels last, in which each pixel takes its strongest
            channel.
        bins: Orientations, over 180°, or over 360° if `signed`.
        cell: The side in pixels of the square that one histogram covers.
        block: The side in pixels of a block; by default two cells.
        stride: Pixels from one block to the next; by default one cell.
        signed: Whether dark-to-light differs from light-to-dark.
        gamma: Whether to take the square root of the pixels first.
        norm: How blocks are normalised: "l2-hys", "l2", "l1", "l1-sqrt" or "none".
        style: Whose voting and order to follow: "opencv" or "skimage".
        value_range: The values of black and white. By default the "opencv" style goes by the image's type,
            and the "skimage" style takes the values as they are.

    Returns:
        float32 of shape (blocks × cells in a block × bins,). Blocks and their cells run column by column in
        the "opencv" style, and row by row in the "skimage" style.

    Raises:
        PictureError: If the image is smaller than a block.

    Examples:
        >>> ramp = np.repeat(np.arange(0, 256, 8, dtype=np.uint8)[:, None], 32, axis=1)
        >>> hog(ramp).shape
        (324,)
        >>> [round(value, 2) for value in hog(ramp)[:9].tolist()]
        [0.0, 0.0, 0.0, 0.0, 0.5, 0.0, 0.0, 0.0, 0.0]
    """
    descriptor = HOG.of(bins, cell, block, stride, signed, gamma, norm, style)
    if descriptor.style == "skimage" and value_range is None:
        return descriptor.describe(*unscaled_stack(checked_image(image), descriptor.gamma)).ravel()
    return descriptor.describe(unit_stack(image, color=None, value_range=value_range)).ravel()


def _with_channels(stack: Array) -> Array:
    return kernel_ready(stack if stack.ndim == 4 else stack[..., None])


def normalize_as_opencv(rows: Floats, norm: Norm, unit: float, limit: float = _CLIP) -> None:
    """Normalise each row's block in place, with OpenCV's epsilons. `unit` is the size of an 8-bit vote of 1."""
    if norm == "none":
        rows /= np.float32(unit)
    _normalize(rows, norm, (0.1 * rows.shape[1] * unit, 0.0), (1e-3, 0.0), limit)


def normalize_as_skimage(rows: Floats, norm: Norm, unit: float) -> None:
    """The same with scikit-image's epsilons. `unit` is the size of a vote of 1 from the caller's picture."""
    if norm == "none" and unit != 1:
        rows /= np.float32(unit)
    _normalize(rows, norm, (0.0, max(1e-5 * unit, 1e-18)), (0.0, 1e-5), _CLIP)


def _normalize(rows: Floats, norm: Norm, first: _Epsilons, second: _Epsilons, limit: float) -> None:
    """Normalise in place. Only L2-Hys divides a `second` time, after clipping at `limit`."""
    if norm == "l2-hys":
        _divide_by_length(rows, np.empty(_BATCH, np.float32), 2, *first, limit, *second)
    elif norm == "l2":
        _divide_by_length(rows, np.empty(_BATCH, np.float32), 1, *first, 1.0, *second)
    elif norm != "none":
        _divide_by_sum(rows, sum(first))
        if norm == "l1-sqrt":
            np.sqrt(rows, out=rows)


@summing_kernel
def _divide_by_length(
    blocks: Floats,
    scales: Floats,
    rounds: int,
    added: float,
    floor: float,
    limit: float,
    then_added: float,
    then_floor: float,
) -> None:
    """v / (√(Σv² + floor²) + added), clipped at `limit`. A second round has its own terms, and clips at 1."""
    # In batches, so that no block waits for its own square root and division.
    for start in range(0, len(blocks), _BATCH):
        batch = blocks[start : start + _BATCH]
        terms = np.float32(added), np.float32(floor * floor), np.float32(limit)
        for _ in range(rounds):
            for block in range(len(batch)):
                total = np.float32(0)
                for i in range(batch.shape[1]):
                    total += batch[block, i] * batch[block, i]
                scales[block] = total
            for block in range(len(batch)):
                scales[block] = np.float32(1) / (np.sqrt(scales[block] + terms[1]) + terms[0])
            for block in range(len(batch)):
                scale = scales[block]
                for i in range(batch.shape[1]):
                    batch[block, i] = min(batch[block, i] * scale, terms[2])
            terms = np.float32(then_added), np.float32(then_floor * then_floor), np.float32(1)


@summing_kernel
def _divide_by_sum(blocks: Floats, added: float) -> None:
    for block in range(len(blocks)):
        total = np.float32(0)
        for i in range(blocks.shape[1]):
            total += blocks[block, i]
        scale = np.float32(1 / (total + added))
        for i in range(blocks.shape[1]):
            blocks[block, i] *= scale


def _draw_stars(cells: Floats, signed: bool) -> Array:
    """Draw (rows, columns, bins) histograms in uint8 grey.

    Strokes run along the edges, at right angles to their gradients. Signed bins get half a stroke each, with
    the brighter side on the left when seen from the cell's centre.
    """
    rows, columns, bins = cells.shape
    side = min(max(_DRAWING_SIDE // max(rows, columns), 9), 64) | 1
    levels = 255 * np.sqrt(cells / (cells.max() or 1))
    canvas = np.zeros((rows, side, columns, side), np.uint8)
    for number in range(bins):
        angle = (number + 0.5) / bins * (2 * np.pi if signed else np.pi)
        reach = (side // 2 - 1) * np.array([-np.sin(angle), np.cos(angle)])
        # OpenCV takes fractional ends as sixteenths of a pixel.
        start, end = (np.rint(16 * (side // 2 + way * reach)).astype(int) for way in (0 if signed else -1, 1))
        stroke = np.zeros((side, side), np.uint8)
        cv2.line(stroke, start.tolist(), end.tolist(), (255,), 1, cv2.LINE_AA, 4)
        lit = levels[:, None, :, None, number] * (stroke[:, None] / np.float32(255))
        np.maximum(canvas, lit.astype(np.uint8), out=canvas)
    return canvas.reshape(rows * side, columns * side)
