"""Colour histograms, with trilinear soft binning.

Each channel has *nodes*, the centres of its bins. A colour lies in a box between two nodes of each channel,
and shares its vote among the box's eight corners. Tables give each level's box and its factor in the eight
shares, so a pixel costs one vector product and one vector sum. Corners go to their bins once for each cell.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any, ClassVar

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import ArrayLike

from mottle._core.arguments import IntOrPair, require_whole
from mottle._core.arrays import Array, Floats, Integers, Mask, Range
from mottle._core.threads import cached_property
from mottle._numba.intrinsics import vector_address
from mottle._numba.jit import kernel
from mottle.descriptors.base import MapDescriptor, describe_image
from mottle.descriptors.pooling import Cells
from mottle.imageops.checks import kernel_mask, kernel_ready
from mottle.imageops.color import CHANNELS, Space, as_bytes, converted

_MOST_JOINT_BINS, _MOST_BINS, _MOST_HUES = 32, 256, 64

_CORNERS = np.array(list(product((0, 1), repeat=3)))
_LAB_KNEE, _LAB_END = 8, 80
"""Most real colours are nearly neutral, so nodes of a and b are even in asinh(a / knee), out to ±end."""

_FLUSH = 2**13
"""Pixels after which float32 tallies move to float64 totals, before their rounding matters."""


@dataclass(frozen=True, eq=False)
class _Binning:
    """One histogram's tables."""

    offsets: Integers
    """(3, 256): each level's part of the place of its box's first corner."""
    shares: Floats
    """(3 × 256 × 8): each level's factor in each corner's share."""
    targets: Integers
    """The bin of each corner of each box."""
    names: tuple[str, ...]
    nearest: Integers
    """(3, 256): each level's part of the place of its nearest corner."""
    shared: bool
    """Whether a vote may go to any corner but the nearest."""


@dataclass(frozen=True)
class ColorHistogram(MapDescriptor):
    """A histogram of colours in RGB, HSV or Lab.

    >>> ColorHistogram(bins=2, hues=3).names()
    ['gray0', 'gray1', 'hue0_saturation1_value1', 'hue1_saturation1_value1', 'hue2_saturation1_value1']
    """

    name: ClassVar[str] = "color-histogram"
    color: ClassVar[bool] = True

    space: Space = "hsv"
    bins: int = 5
    """Bins for each channel but hue. The first and last are centred on the channel's ends."""
    hues: int = 12
    """Bins round the circle of hue, the first centred on red."""
    joint: bool = True
    """One histogram of all three channels, or else one for each."""
    soft: bool = True
    """Share each vote linearly among the nearest bins, or else give it to the nearest."""

    def check(self) -> None:
        require_whole("bins", self.bins, 2, _MOST_JOINT_BINS if self.joint else _MOST_BINS)
        require_whole("hues", self.hues, 2, _MOST_HUES if self.joint else _MOST_BINS)

    @cached_property
    def _binnings(self) -> tuple[_Binning, ...]:
        return _make_binnings(self.space, self.bins, self.hues, self.joint, self.soft)

    @property
    def length(self) -> int:
        return sum(len(binning.names) for binning in self._binnings)

    def names(self) -> list[str]:
        return [name for binning in self._binnings for name in binning.names]

    def describe(self, stack: Array, cells: Cells, mask: Mask | None = None) -> Floats:
        values = converted(as_bytes(stack), self.space)
        parts = [_histograms(values, binning, cells, mask) for binning in self._binnings]
        return parts[0] if self.joint else np.concatenate(parts, axis=-1)

    def visualize(self, image: Array) -> Array:
        """Each pixel in the mean colour of the pixels that have the same nearest bins."""
        pixels = as_bytes(image).reshape(-1, 3)
        levels = converted(as_bytes(image), self.space).reshape(-1, 3)
        labels = np.zeros(len(pixels), np.int64)
        for binning in self._binnings:
            corners = sum(binning.nearest[channel, levels[:, channel]] for channel in range(3))
            nearest = binning.targets[corners]
            labels = labels * len(binning.names) + nearest
        _, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
        palette = np.column_stack([np.bincount(labels, channel) / counts for channel in pixels.T])
        return np.asarray(np.rint(palette).astype(np.uint8)[labels].reshape(image.shape))


def color_histogram(
    image: ArrayLike,
    space: Space = "hsv",
    bins: int = 5,
    *,
    hues: int = 12,
    joint: bool = True,
    soft: bool = True,
    mask: ArrayLike | None = None,
    value_range: Range | None = None,
    grid: IntOrPair | None = None,
    cell: IntOrPair | None = None,
    stride: IntOrPair | None = None,
) -> Floats:
    """The histogram of an image's colours.

    In a joint HSV histogram, bins without saturation or without light merge into one grey bin for each value,
    which leaves `bins + hues × (bins - 1)²`. Deeper images are rounded to 8 bits first.

    Args:
        image: RGB or RGBA with channels last. A grey image counts as equal red, green and blue.
        space: "hsv", "rgb" or "lab".
        bins: Bins for each channel but hue. The first and last are centred on the channel's ends.
        hues: Bins round the circle of hue, the first centred on red.
        joint: Give one histogram of all three channels, or else one for each in turn.
        soft: Share each vote linearly among the nearest bins, or else give it to the nearest.
        mask: (height, width), true where pixels may be used.
        value_range: The values of black and white. By default uint16 spans 0..65535, floats 0..1, and other
            integers 0..255.
        grid: Divide the image into this many near-equal cells: one number, or (rows, columns).
        cell: Or slide a cell of this many pixels from the top left: one number, or (rows, columns).
        stride: Pixels from one sliding cell to the next; by default they touch.

    Returns:
        float32 of shape (length,), or (cell rows, cell columns, length) with `grid` or `cell`. Each histogram
        sums to 1; the defaults give 197 values. A cell in which no pixel counts is all zero.

    Examples:
        >>> color_histogram([[[255, 0, 0], [255, 255, 0]]], "rgb", 2, joint=False).tolist()
        [0.0, 1.0, 0.5, 0.5, 1.0, 0.0]
    """
    return describe_image(
        ColorHistogram.of(space, bins, hues, joint, soft), image, value_range, mask, grid, cell, stride
    )


@lru_cache(maxsize=32)
def _make_binnings(space: Space, bins: int, hues: int, joint: bool, soft: bool) -> tuple[_Binning, ...]:
    """One joint histogram, or one for each channel."""
    nodes = (hues if space == "hsv" else bins, bins, bins)
    if joint:
        return (_make_binning(space, nodes, (0, 1, 2), soft),)
    return tuple(_make_binning(space, nodes, (channel,), soft) for channel in range(3))


def _make_binning(space: Space, nodes: tuple[int, ...], used: tuple[int, ...], soft: bool) -> _Binning:
    # An unused channel keeps two nodes with soft votes, which is what weighs a lone hue by its chroma.
    counts = [count if channel in used else 2 for channel, count in enumerate(nodes)]
    boxes = [count - (CHANNELS[space][channel] != "hue") for channel, count in enumerate(counts)]
    offsets, shares = np.empty((3, 256), np.uint32), np.empty((3, 256, 8), np.float32)
    for channel in range(3):
        places = _level_positions(CHANNELS[space][channel]) * boxes[channel]
        if not soft and channel in used:
            places = np.floor(places + 0.5)
        box = np.minimum(places.astype(int), boxes[channel] - 1)
        upper = (places - box)[:, None]
        offsets[channel] = 8 * box * np.prod(boxes[channel + 1 :], dtype=int)
        shares[channel] = np.where(_CORNERS[:, channel], upper, 1 - upper)
    corners = (np.indices(boxes).reshape(3, -1).T[:, None] + _CORNERS) % counts
    labels = [_bin_name(space, node, used) for node in np.ndindex(*counts)]
    numbers = {name: number for number, name in enumerate(dict.fromkeys(labels))}
    bin_of_node = np.array([numbers[name] for name in labels], np.uint32).reshape(counts)
    targets = bin_of_node[tuple(corners.reshape(-1, 3).T)]
    nearest = (offsets + (shares[..., -1] >= 0.5) * np.array([[4], [2], [1]])).astype(np.uint32)
    return _Binning(offsets, shares.ravel(), targets, tuple(numbers), nearest, soft or len(used) < 3)


def _level_positions(channel: str) -> Floats:
    """Where each of the 256 levels lies, from the first node at 0 to the last (for hue, the first again) at 1."""
    levels = np.arange(256.0)
    if channel in ("a", "b"):
        warped = np.arcsinh((levels - 128) / _LAB_KNEE) / np.arcsinh(_LAB_END / _LAB_KNEE)
        return np.asarray(np.clip((warped + 1) / 2, 0, 1))
    return levels / (256 if channel == "hue" else 255)


def _bin_name(space: Space, node: tuple[int, ...], used: tuple[int, ...]) -> str:
    """Nodes with one name are one bin: without saturation or without light, hue means nothing."""
    if space == "hsv" and 0 in used and 0 in node[1:]:
        return f"gray{node[2]}" if 2 in used else "gray"
    return "_".join(f"{CHANNELS[space][channel]}{node[channel]}" for channel in used)


def _histograms(stack: Array, binning: _Binning, cells: Cells, mask: Mask | None) -> Floats:
    """Histograms of a uint8 stack that is already in the binning's space, as `MapDescriptor.describe` gives."""
    out = np.zeros((len(stack), *cells.shape, len(binning.names)), np.float32)
    _vote(
        kernel_ready(stack).reshape(*stack.shape[:2], -1),
        kernel_mask(mask, stack.shape[1:3]),
        cells.rows,
        cells.columns,
        binning.offsets if binning.shared else binning.nearest,
        binning.shares if binning.shared else None,
        binning.targets,
        np.zeros(2 * len(binning.targets), np.float32 if binning.shared else np.int32),
        np.zeros(len(binning.targets)),
        out,
    )
    return out


def _typed_add_product(context: Any, sums: Any, at: Any, factors: Any, one: Any, two: Any, three: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def address(array: int, index: int) -> Any:
            return vector_address(context, builder, signature.args[array], values[array], values[index], 8)

        first, second, third = (builder.load(address(2, index), align=4) for index in (3, 4, 5))
        target = address(0, 1)
        shares = builder.fmul(builder.fmul(first, second), third)
        builder.store(builder.fadd(builder.load(target, align=4), shares), target, align=4)

    return types.void(sums, types.int64, factors, types.int64, types.int64, types.int64), emit


_add_product: Any = intrinsic(_typed_add_product)
"""Add to eight sums the product of three runs of eight factors. Numba does not vectorise so short a loop."""


@kernel
def _flush(tallies: Array, totals: Array) -> None:
    second = tallies[len(totals) :]
    for corner in range(len(totals)):
        totals[corner] += tallies[corner] + second[corner]
    for corner in range(len(tallies)):
        tallies[corner] = 0


@kernel
def _vote(
    stack: Array,
    mask: Mask,
    rows: Array,
    columns: Array,
    offsets: Array,
    shares: Array | None,
    targets: Array,
    tallies: Array,
    totals: Array,
    out: Array,
) -> None:
    """Without `shares`, each pixel gives one whole vote."""
    for picture in range(len(out)):
        for cell in range(len(rows) * len(columns)):
            row, column = (
                np.uint64(cell) // np.uint64(len(columns)),
                np.uint64(cell) % np.uint64(len(columns)),
            )
            # Neighbours often share a box. With two tallies in turn, no addition waits for the one before.
            count = turn = 0
            for y in range(np.uint64(rows[row, 0]), np.uint64(min(rows[row, 1], stack.shape[1]))):
                line = stack[picture, y]
                for x in range(
                    np.uint64(columns[column, 0]), np.uint64(min(columns[column, 1], len(line) // 3))
                ):
                    if mask.size and not mask[y, x]:
                        continue
                    at = np.uint64(3) * x
                    one, two, three = line[at], line[at + np.uint64(1)], line[at + np.uint64(2)]
                    box = turn + offsets[0, one] + offsets[1, two] + offsets[2, three]
                    if shares is None:
                        tallies[np.uint64(box)] += 1
                    else:
                        _add_product(tallies, box, shares, 8 * one, 8 * (256 + two), 8 * (512 + three))
                    turn ^= len(totals)
                    count += 1
                    if count & _FLUSH - 1 == 0:
                        _flush(tallies, totals)
            _flush(tallies, totals)
            histogram, scale = out[picture, row, column], 1 / (count if count else 1)
            for box in range(len(totals) >> 3):
                first, votes = np.uint64(8 * box), 0.0
                for corner in range(8):
                    votes += totals[first + np.uint64(corner)]
                if votes:
                    for place in range(first, first + np.uint64(8)):
                        histogram[targets[place]] += totals[place] * scale
                        totals[place] = 0
