"""Gabor energy as a descriptor that specs can name, and as a plain function."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import require_between, require_whole
from mottle._core.arrays import Array, Floats, Mask, Range
from mottle.descriptors.base import MapDescriptor
from mottle.descriptors.cells import Cells, sliding_cells
from mottle.descriptors.gabor.energies import energies
from mottle.descriptors.single import describe_image
from mottle.errors import OptionError

_LONGEST_WAVELENGTH = 128
_PICTURE_SIDE = 256
"""About how many pixels a side each filter gets in `Gabor.picture`."""


@dataclass(frozen=True)
class Gabor(MapDescriptor):
    """Gabor energy: how strongly the picture ripples at each wavelength and orientation.

    >>> Gabor(scales=1, orientations=2).names()
    ['3px_mean_0deg', '3px_mean_90deg', '3px_spread_0deg', '3px_spread_90deg']
    """

    name: ClassVar[str] = "gabor"

    wavelength: float = 3.0
    scales: int = 3
    ratio: float = 2.0
    orientations: int = 4
    invariant: bool = False

    def check(self) -> None:
        require_between("wavelength", self.wavelength, 2, _LONGEST_WAVELENGTH)
        require_whole("scales", self.scales, 1, 12)
        require_between("ratio", self.ratio, 1.1, 8)
        require_whole("orientations", self.orientations, 1, 16)
        if self.reach > _LONGEST_WAVELENGTH:
            raise OptionError(
                f"wavelength={self.wavelength}, scales={self.scales} and ratio={self.ratio} end at a wavelength "
                f"of {self.wavelengths[-1]:g} pixels, past {_LONGEST_WAVELENGTH}: lower them and shrink the picture"
            )

    @property
    def wavelengths(self) -> list[float]:
        return [self.wavelength * self.ratio**scale for scale in range(self.scales)]

    @property
    def reach(self) -> int:
        return math.ceil(self.wavelengths[-1])

    @property
    def length(self) -> int:
        return 2 * self.scales * self.orientations

    def names(self) -> list[str]:
        turns = [
            f"rank{turn + 1}" if self.invariant else f"{180 * turn / self.orientations:.4g}deg"
            for turn in range(self.orientations)
        ]
        return [
            f"{wavelength:.3g}px_{statistic}_{turn}"
            for wavelength in self.wavelengths
            for statistic in ("mean", "spread")
            for turn in turns
        ]

    def describe(self, stack: Array, cells: Cells, mask: Mask | None = None) -> Floats:
        inside = None if mask is None else self.inside(mask)
        out = energies(stack, self.wavelengths, self.orientations, cells, inside)
        if self.invariant:
            out = np.sort(out)[..., ::-1]
        return np.ascontiguousarray(out).reshape(len(stack), *cells.shape, self.length)

    def picture(self, image: Array) -> Array:
        """Each filter's magnitude on one scale of grey: wavelengths down, and orientations across."""
        step = math.ceil(max(image.shape) / _PICTURE_SIDE)
        cell = (min(step, image.shape[0]), min(step, image.shape[1]))
        cells = sliding_cells(image.shape, cell, cell)
        shifted = Cells(cells.rows + self.reach, cells.columns + self.reach)
        values = self.describe(np.pad(image, self.reach, mode="reflect")[None], shifted)
        means = values.reshape(*cells.shape, self.scales, 2, -1)[:, :, :, 0].transpose(2, 0, 3, 1)
        # The floor keeps a flat picture's rounding errors black.
        panels = np.rint(255 * np.minimum(means / max(float(np.quantile(means, 0.995)), 1e-3), 1))
        framed = np.pad(panels.astype(np.uint8), ((0, 0), (1, 1), (0, 0), (1, 1)), constant_values=255)
        return framed.reshape(self.scales * framed.shape[1], -1)


def gabor(
    image: ArrayLike,
    wavelength: float = 3.0,
    scales: int = 3,
    orientations: int = 4,
    *,
    ratio: float = 2.0,
    invariant: bool = False,
    mask: ArrayLike | None = None,
    value_range: Range | None = None,
) -> Floats:
    """The mean and standard deviation of each Gabor filter's magnitude, with black at 0 and white at 1.

    Only pixels whose largest filter is wholly inside the image and the mask count.

    Args:
        image: (height, width), or RGB or RGBA with channels last, which is made grey.
        wavelength: The shortest wavelength, in pixels.
        scales: How many wavelengths.
        orientations: How many directions, evenly spread over a half turn.
        ratio: Of each wavelength to the one before.
        invariant: Sort each statistic over the orientations, largest first, so that turning does not matter.
        mask: (height, width), true where pixels may be used.
        value_range: Black and white, if not those of the image's type.

    Returns:
        float32 of shape (scales, 2, orientations): means, then standard deviations.

    >>> stripes = np.tile([0.0, 0.5, 1.0, 0.5], (16, 4))
    >>> print(gabor(stripes, wavelength=4, scales=1, orientations=2)[0, 0].round(2))
    [0.25 0.  ]
    """
    descriptor = Gabor.of(wavelength, scales, ratio, orientations, invariant)
    return describe_image(descriptor, image, value_range, mask).reshape(descriptor.scales, 2, -1)
