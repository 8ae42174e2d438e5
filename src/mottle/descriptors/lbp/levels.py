"""Grey levels and differences as whole numbers of *steps*, each 1/256 of an 8-bit grey level.

Sums of steps are exact, so a mean does not depend on the order of its terms, and an 8-bit picture ties with
a threshold just where its float copy does.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._numba.integers import add, multiply
from mottle._numba.jit import kernel
from mottle.descriptors.lbp.ring import Ring
from mottle.descriptors.lbp.sampling import STEPS, WEIGHT_BITS, in_steps, make_sampler, signs_and_magnitudes

_SAMPLES = 2**20
"""Magnitudes held at once."""

_BLOCK = 2**14
"""Pixels whose steps, in four rows, sum within 32 bits."""

_UNITS = {
    "B": np.array([STEPS, STEPS / 2**WEIGHT_BITS], np.float32),
    "H": np.array([1, 1], np.float32),
    "f": np.array([255 * STEPS, 255 * STEPS], np.float32),
}


def units_of(dtype: np.dtype[np.generic]) -> Floats:
    """Steps in one unit of a pixel, and of a sampler's difference. uint16 pixels are steps already."""
    return _UNITS[dtype.char]


def as_steps(stack: Array) -> Integers:
    """A stack's pixels as uint16 steps."""
    if stack.dtype == np.uint16:
        return stack
    steps = np.empty(stack.shape, np.uint16)
    _scale(stack.ravel(), steps.ravel())
    return steps


def least_steps(levels: Floats) -> Integers:
    """The fewest steps that are at least these grey levels."""
    return np.asarray(np.ceil(levels * STEPS), dtype=np.uint16)


class Counted(NamedTuple):
    """The pixels of a picture over which a mean is taken."""

    flags: Mask
    """For the picture's flat run."""

    divisor: int
    """Turns a sum of steps, one from each, into a mean grey level."""


def counted_pixels(shape: tuple[int, ...], margin: int, mask: Mask | None) -> Counted:
    """The pixels in a mask that are at least ``margin`` from the border."""
    flags = np.zeros(shape, np.bool_)
    inner = (slice(margin, -margin or None),) * 2
    flags[inner] = True if mask is None else mask[inner]
    count = flags[inner].size if mask is None else int(np.count_nonzero(flags))
    return Counted(flags.ravel(), STEPS * max(count, 1))


def mean_levels(steps: Integers, counted: Counted) -> Floats:
    """Each picture's mean over the counted pixels, in grey levels; 0 if there are none."""
    totals = np.zeros(len(steps), np.int64)
    add_steps(steps.reshape(1, -1), 0, counted.flags, totals)
    return totals / counted.divisor


def at_least(steps: Integers, levels: Floats) -> Integers:
    """1 where a pixel is at least its picture's level, and 0 elsewhere."""
    return (steps >= least_steps(levels)[:, None, None]).view(np.uint8)


def runs(stack: Array, reach: int, points: int) -> list[slice]:
    """The centres in a stack's flat run, in spans whose samples fit the cache."""
    border = reach * (stack.shape[2] + 1)
    end, step = stack.size - border, _SAMPLES // max(points, 8)
    return [slice(start, min(start + step, end)) for start in range(border, end, step)]


class Differences(NamedTuple):
    """Samples minus their centres, for a span of a stack's flat run."""

    span: slice

    signs: Array
    """LBP's planes of bits."""

    magnitudes: Integers
    """(points, centres) sizes in steps."""

    def reaching(self, least: Integers, area: int) -> Array:
        """Planes of bits, set where a magnitude is at least the steps given for its picture of ``area`` pixels."""
        planes = np.zeros(self.signs.shape, np.uint8)
        _set_reaching(self.magnitudes, self.span.start, area, least, planes)
        return planes


def ring_differences(stack: Array, ring: Ring) -> Iterator[Differences]:
    """All the differences in a stack, a span at a time."""
    sampler = make_sampler(ring, stack.shape[2], stack.dtype)
    for span in runs(stack, ring.reach, ring.points):
        count = span.stop - span.start
        signs = np.zeros(((ring.points + 7) // 8, count), np.uint8)
        magnitudes = np.empty((ring.points, count), np.uint16)
        signs_and_magnitudes(sampler.steps, sampler.weights, stack.ravel(), span.start, signs, magnitudes)
        yield Differences(span, signs, magnitudes)


@kernel
def _scale(pixels: Array, out: Array) -> None:
    for x in range(len(out)):
        out[x] = in_steps(pixels[x])


@kernel
def add_steps(rows: Array, start: int, counted: Array, totals: Array) -> None:
    """Add rows of steps, which begin at ``start`` in a flat run, to their pictures' totals where counted."""
    first, area = 0, len(counted)
    while first < rows.shape[1]:
        picture, place = divmod(start + first, area)
        count = min(rows.shape[1] - first, area - place, _BLOCK)
        flags = counted[place:]
        # Four rows at a time share the test of each flag.
        grouped = len(rows) // 4 * 4
        for row in range(0, grouped, 4):
            total = np.uint32(0)
            one, two, three, four = (
                rows[row, first:],
                rows[row + 1, first:],
                rows[row + 2, first:],
                rows[row + 3, first:],
            )
            for x in range(count):
                together = add(add(np.uint32(one[x]), two[x]), add(np.uint32(three[x]), four[x]))
                total = add(total, multiply(together, flags[x]))
            totals[picture] += total
        for row in range(grouped, len(rows)):
            steps, total = rows[row, first:], np.uint32(0)
            for x in range(count):
                total = add(total, multiply(np.uint32(steps[x]), flags[x]))
            totals[picture] += total
        first += count


@kernel
def _set_reaching(magnitudes: Array, start: int, area: int, least: Array, planes: Array) -> None:
    first = 0
    while first < planes.shape[1]:
        picture, place = divmod(start + first, area)
        count, threshold = min(planes.shape[1] - first, area - place), least[picture]
        for sample in range(len(magnitudes)):
            sizes, plane = magnitudes[sample, first:], planes[sample // 8, first:]
            bit = np.uint8(1 << sample % 8)
            for x in range(count):
                plane[x] |= bit if sizes[x] >= threshold else np.uint8(0)
        first += count
