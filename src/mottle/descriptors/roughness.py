"""How much of a picture's variance lies between neighbouring pixels."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mottle._core.arrays import Array, Floats
from mottle.descriptors.base import LayoutDescriptor
from mottle.imageops.color import as_bytes, as_floats, white_level

_LINES = 16
_FLAT_VARIANCE = 1e-10


@dataclass(frozen=True)
class Roughness(LayoutDescriptor):
    """One minus the correlation of neighbouring pixels: near 0 for a scene, 1 for noise, and -1 for a blank.

    This is half of von Neumann's ratio, the mean squared step over twice the variance, along 16 evenly spaced rows
    or as many columns, whichever gives less.

    >>> Roughness().describe(np.array([[[0, 10, 20, 30]], [[7, 7, 7, 7]]], np.uint8)).ravel()
    array([ 0.4, -1. ], dtype=float32)
    """

    name: ClassVar[str] = "roughness"

    def length(self, shape: tuple[int, int] | None) -> int:
        return 1

    def names(self, shape: tuple[int, int] | None) -> list[str]:
        return ["ratio"]

    def describe(self, stack: Array) -> Floats:
        ratios = np.minimum(_along_rows(stack), _along_rows(stack.transpose(0, 2, 1)))
        return np.asarray(np.nan_to_num(ratios, posinf=-1)[:, None], np.float32)

    def visualize(self, image: Array) -> Array:
        values = as_floats(image)
        return as_bytes(np.abs(np.diff(values, prepend=values[:, :1])))


def _along_rows(stack: Array) -> Floats:
    """The ratio, or infinity where the rows show nothing."""
    lines = np.divide(
        stack[:, :: -(-stack.shape[1] // _LINES)], white_level(stack), dtype=np.float64, order="C"
    )
    if lines.shape[2] < 2:
        return np.full(len(stack), np.inf)
    steps, variance = np.mean(np.diff(lines) ** 2, axis=(1, 2)), lines.var(axis=(1, 2))
    return np.where(variance > _FLAT_VARIANCE, steps / (2 * np.maximum(variance, _FLAT_VARIANCE)), np.inf)
