"""What CLBP, LTP, VAR and MRELBP share: base classes, joint labels, and fixed-point grey levels.

Grey levels and differences are compared in uint16 *fixed point*, whose unit is 1/256 of an 8-bit grey level.
Its sums are exact, so a mean does not depend on the order of its terms, and an 8-bit picture ties with a
threshold exactly where its float copy does.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from mottle._core import limits
from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._core.threads import cached_property
from mottle._numba.intrinsics import add, multiply
from mottle._numba.jit import kernel
from mottle.descriptors.base import MapDescriptor
from mottle.descriptors.lbp.basic import LBP, histogram_mapper
from mottle.descriptors.lbp.mappings import MappingName, PatternMapper, make_mapper
from mottle.descriptors.lbp.sampling import (
    FIXED_ONE,
    WEIGHT_BITS,
    Ring,
    make_ring,
    make_sampler,
    signs_and_magnitudes,
    to_fixed,
)
from mottle.descriptors.pooling import Cells, count_labels
from mottle.errors import OptionError
from mottle.imageops.checks import kernel_ready

_PIECE = 2**18
"""Pixels of small pictures that are labelled together. Fewer would hold the GIL for more of the time."""

_SAMPLES = 2**21
"""Magnitudes held at once."""

_BLOCK = 2**14
"""Pixels whose fixed-point values, in four rows, sum within 32 bits."""

_UNITS = {
    "B": np.array([FIXED_ONE, FIXED_ONE / 2**WEIGHT_BITS], np.float32),
    "H": np.array([1, 1], np.float32),
    "f": np.array([255 * FIXED_ONE, 255 * FIXED_ONE], np.float32),
}


@dataclass(frozen=True)
class RingDescriptor(MapDescriptor):
    """A descriptor that joins the histograms of one or more label maps, each with an equal share of the total."""

    points: int = 8
    radius: float = 1.0

    def check(self) -> None:
        _ = self._ring  # Making it checks its options.
        if self.length > limits.FEATURE_LENGTH:
            raise OptionError(
                f"points={self.points} gives {self.name} {self.length:,} bins, and the limit is "
                f"{limits.FEATURE_LENGTH:,}: use fewer points, or mapping riu2"
            )

    @property
    def _ring(self) -> Ring:
        return make_ring(self.points, self.radius)

    @property
    def reach(self) -> int:
        return self._ring.reach

    @abstractmethod
    def _maps(self, stack: Array, mask: Mask | None, inside: Mask | None) -> Sequence[Integers]:
        """Labels in the stack's shape, given a mask and its `inside`. Those near a border are undefined."""

    def inside(self, mask: Mask) -> Mask:
        return self._ring.inside(mask)

    def describe(self, stack: Array, cells: Cells, mask: Mask | None = None) -> Floats:
        inside = None if mask is None else self.inside(mask)
        length, reach = self.length, self.reach
        out = np.empty((len(stack), *cells.shape, length), np.float32)
        for piece in _batches(stack):
            maps = self._maps(kernel_ready(stack[piece]), mask, inside)
            if len(maps) == 1:
                count_labels(maps[0], length, cells, inside, margin=reach, out=out[piece])
            else:
                bins = length // len(maps)
                parts = [count_labels(labels, bins, cells, inside, margin=reach) for labels in maps]
                np.divide(np.concatenate(parts, axis=-1), len(maps), out=out[piece])
        return out

    def _mirrored_maps(self, image: Array) -> list[Integers]:
        """Labels for every pixel of a picture, mirrored about its outermost pixels."""
        reach = self.reach
        padded = kernel_ready(np.pad(image, reach, mode="reflect"))
        return [labels[0, reach:-reach, reach:-reach] for labels in self._maps(padded[None], None, None)]


@dataclass(frozen=True)
class PatternDescriptor(RingDescriptor):
    """A `RingDescriptor` whose labels are made from patterns of bits."""

    mapping: MappingName = "riu2"

    @cached_property
    def _mapper(self) -> PatternMapper:
        return histogram_mapper(make_mapper(self._ring.points, self.mapping, None))

    @property
    def _label_count(self) -> int:
        return self._mapper.label_count

    def _label_names(self, prefix: str) -> list[str]:
        return [prefix + name for name in LBP(self.points, self.radius, self.mapping).names()]


def _batches(stack: Array) -> Iterator[slice]:
    """Slices of a stack that hold one picture, or as many small ones as fit the cache."""
    step = max(1, _PIECE // (stack.shape[1] * stack.shape[2]))
    return (slice(first, first + step) for first in range(0, len(stack), step))


def joint_labels(parts: Sequence[tuple[Array, int]], length: int) -> Integers:
    """One label for each combination of (labels, how many there are); the last part changes fastest.

    The first part may be overwritten.
    """
    joint = parts[0][0].astype(np.min_scalar_type(length - 1), copy=False)
    for labels, count in parts[1:]:
        _append_digit(joint.ravel(), count, labels.ravel())
    return joint


def joint_names(parts: Sequence[Sequence[str]]) -> list[str]:
    """The names of `joint_labels`.

    >>> joint_names([["s0", "s1"], ["c0", "c1"]])
    ['s0_c0', 's0_c1', 's1_c0', 's1_c1']
    """
    return ["_".join(names) for names in product(*parts)]


def fixed_factors(dtype: np.dtype[np.generic]) -> Floats:
    """Factors to fixed point from a pixel, and from a sampler's difference. uint16 is fixed point already."""
    return _UNITS[dtype.char]


def fixed_stack(stack: Array) -> Integers:
    """A stack's pixels in fixed point."""
    if stack.dtype == np.uint16:
        return stack
    fixed = np.empty(stack.shape, np.uint16)
    _fill_fixed(stack.ravel(), fixed.ravel())
    return fixed


def fixed_ceiling(levels: Floats) -> Integers:
    """Grey levels in fixed point, rounded up."""
    return np.asarray(np.ceil(levels * FIXED_ONE), dtype=np.uint16)


class CountedPixels(NamedTuple):
    """The pixels of a picture over which a mean is taken."""

    flags: Mask
    """For the picture's flat run."""

    divisor: int
    """Turns the sum of their fixed-point values into a mean grey level."""


def counted_pixels(shape: tuple[int, ...], margin: int, mask: Mask | None) -> CountedPixels:
    """The pixels in a mask that are at least `margin` from the border."""
    if mask is None and shape[0] * shape[1] <= _PIECE:
        return _remembered_counted(shape, margin, None)
    return _counted(shape, margin, mask)


def _counted(shape: tuple[int, ...], margin: int, mask: Mask | None) -> CountedPixels:
    flags = np.zeros(shape, np.bool_)
    inner = (slice(margin, -margin or None),) * 2
    flags[inner] = True if mask is None else mask[inner]
    count = flags[inner].size if mask is None else int(np.count_nonzero(flags))
    return CountedPixels(flags.ravel(), FIXED_ONE * max(count, 1))


_remembered_counted = lru_cache(maxsize=32)(_counted)


def mean_levels(fixed: Integers, counted: CountedPixels) -> Floats:
    """Each picture's mean over the counted pixels, in grey levels; 0 if there are none."""
    totals = np.zeros(len(fixed), np.int64)
    add_counted(fixed.reshape(1, -1), 0, counted.flags, totals)
    return totals / counted.divisor


def at_least(fixed: Integers, levels: Floats) -> Integers:
    """1 where a pixel is at least its picture's level, and 0 elsewhere."""
    return (fixed >= fixed_ceiling(levels)[:, None, None]).view(np.uint8)


def runs(stack: Array, reach: int, points: int) -> list[slice]:
    """The centres in a stack's flat run, in spans whose samples fit the cache."""
    border = reach * (stack.shape[2] + 1)
    end, step = stack.size - border, _SAMPLES // max(points, 8)
    return [slice(start, min(start + step, end)) for start in range(border, end, step)]


class Differences(NamedTuple):
    """Samples minus their centres, as signs and magnitudes, for a span of a stack's flat run."""

    span: slice

    signs: Array
    """LBP's planes of bits."""

    magnitudes: Integers
    """(points, centres) absolute differences in fixed point."""

    def at_least(self, least: Integers, area: int) -> Array:
        """Planes of bits, set where a magnitude is at least `least` for its picture of `area` pixels."""
        planes = np.zeros(self.signs.shape, np.uint8)
        _set_reaching(self.magnitudes, self.span.start, area, least, planes)
        return planes


def ring_differences(stack: Array, ring: Ring, *, kept: bool = False) -> Iterator[Differences]:
    """All the differences in a stack, a span at a time. Each overwrites the one before, unless they are `kept`."""
    sampler = make_sampler(ring, stack.shape[2], stack.dtype)
    spans = runs(stack, ring.reach, ring.points)
    counts = [span.stop - span.start for span in spans]
    # One block: the allocator would hand several back to the system, and fresh pages cost more than filling them.
    room = np.empty(ring.points * sum(counts if kept else counts[:1]), np.uint16)
    for span, count in zip(spans, counts, strict=True):
        signs = np.zeros(((ring.points + 7) // 8, count), np.uint8)
        first = ring.points * (span.start - spans[0].start) if kept else 0
        magnitudes = room[first : first + ring.points * count].reshape(ring.points, count)
        signs_and_magnitudes(sampler.steps, sampler.weights, stack.ravel(), span.start, signs, magnitudes)
        yield Differences(span, signs, magnitudes)


@kernel
def _append_digit(joint: Array, count: int, labels: Array) -> None:
    for x in range(len(joint)):
        joint[x] = add(multiply(joint[x], count), labels[x])


@kernel
def _fill_fixed(pixels: Array, out: Array) -> None:
    for x in range(len(out)):
        out[x] = to_fixed(pixels[x])


@kernel
def add_counted(rows: Array, start: int, counted: Array, totals: Array) -> None:
    """Add fixed-point rows, which begin at `start` in a flat run, to their pictures' totals where counted."""
    first, area = 0, len(counted)
    while first < rows.shape[1]:
        picture, place = divmod(start + first, area)
        count = min(rows.shape[1] - first, area - place, _BLOCK)
        flags = counted[place:]
        # Four rows at a time share the test of each flag.
        grouped = len(rows) // 4 * 4
        for row in range(0, grouped, 4):
            total = np.uint32(0)
            one, two = rows[row, first:], rows[row + 1, first:]
            three, four = rows[row + 2, first:], rows[row + 3, first:]
            for x in range(count):
                together = add(add(np.uint32(one[x]), two[x]), add(np.uint32(three[x]), four[x]))
                total = add(total, multiply(together, flags[x]))
            totals[picture] += total
        for row in range(grouped, len(rows)):
            fixed, total = rows[row, first:], np.uint32(0)
            for x in range(count):
                total = add(total, multiply(np.uint32(fixed[x]), flags[x]))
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
