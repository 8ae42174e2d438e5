"""The light steps with their statistics of the whole picture measured beforehand, so that tiles agree exactly.

Each function takes pieces of one grey picture, with a mask of the pixels to measure in each, and returns a
step for any stack cut from that picture. Given all of a picture, the step is that of `light`, to rounding.
CLAHE has no such form: its 8×8 regions are shares of the picture.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from mottle._core.arrays import Array, Mask
from mottle.descriptors import light

Step: TypeAlias = Callable[[Array], Array]
Sample: TypeAlias = Sequence[tuple[Array, Mask]]


class FixedLight(NamedTuple):
    measure: Callable[[Sample], Step]
    reach: int = 0


def _equalizing(sample: Sample) -> Step:
    values = _measured(sample)
    levels = light.levels_of(values)
    table = np.zeros(np.iinfo(levels.dtype).max + 1, values.dtype)
    table[levels] = light.equalized(values)
    # A level that the sample lacks ranks with the next darker one.
    return partial(_looked_up, np.maximum.accumulate(table))


def _looked_up(table: Array, stack: Array) -> Array:
    return np.asarray(table[light.levels_of(stack)])


def _stretching(sample: Sample) -> Step:
    values = _measured(sample)
    return partial(_stretched, float(values.mean(dtype=np.float64)), float(values.std(dtype=np.float64)) or 1)


def _stretched(mean: float, deviation: float, stack: Array) -> Array:
    return light.spread_about_grey(stack, stack.astype(np.float32) - np.float32(mean), np.float32(deviation))


def _tan_triggs(sample: Sample) -> Step:
    details = [(np.subtract(*light.two_blurs(pixels[None]))[0], mask) for pixels, mask in sample]
    return partial(_with_gain, light.contrast_gain(_measured(details)))


def _with_gain(gain: float, stack: Array) -> Array:
    return light.compressed(stack, np.subtract(*light.two_blurs(stack)) * np.float32(gain))


def _measured(sample: Sample) -> Array:
    """The chosen pixels, as a stack of one picture of one row."""
    return np.concatenate([pixels[mask] for pixels, mask in sample])[None, None]


FIXED_LIGHTS = {
    "equalize": FixedLight(_equalizing),
    "stretch": FixedLight(_stretching),
    "tan-triggs": FixedLight(_tan_triggs, light.TAN_TRIGGS_REACH),
}
