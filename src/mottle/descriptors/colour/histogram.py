"""Histograms of colours."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import require_whole
from mottle._core.arrays import Array, Floats, Mask, Range
from mottle.descriptors.base import MapDescriptor
from mottle.descriptors.cells import Cells
from mottle.descriptors.colour.bins import Binning, binnings, vote
from mottle.descriptors.single import describe_image
from mottle.imageops.color import Space, as_bytes, converted

_MOST_JOINT_BINS, _MOST_BINS, _MOST_HUES = 32, 256, 64


@dataclass(frozen=True)
class ColorHistogram(MapDescriptor):
    """A histogram of colours in RGB, HSV or Lab.

    >>> ColorHistogram(bins=2, hues=3).names()
    ['gray0', 'gray1', 'hue0_saturation1_value1', 'hue1_saturation1_value1', 'hue2_saturation1_value1']
    """

    name: ClassVar[str] = "color-histogram"
    colour: ClassVar[bool] = True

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
    def _binnings(self) -> tuple[Binning, ...]:
        return binnings(self.space, self.bins, self.hues, self.joint, self.soft)

    @property
    def length(self) -> int:
        return sum(len(binning.names) for binning in self._binnings)

    def names(self) -> list[str]:
        return [name for binning in self._binnings for name in binning.names]

    def describe(self, stack: Array, cells: Cells, mask: Mask | None = None) -> Floats:
        values = converted(as_bytes(stack), self.space)
        parts = [vote(values, binning, cells, mask) for binning in self._binnings]
        return parts[0] if self.joint else np.concatenate(parts, axis=-1)

    def picture(self, image: Array) -> Array:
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
) -> Floats:
    """Shares of the pixels in each bin of colour, summing to 1 for each histogram. See `ColorHistogram`.

    >>> color_histogram([[[255, 0, 0], [255, 255, 0]]], "rgb", 2, joint=False).tolist()
    [0.0, 1.0, 0.5, 0.5, 1.0, 0.0]
    """
    return describe_image(ColorHistogram.of(space, bins, hues, joint, soft), image, value_range, mask)
