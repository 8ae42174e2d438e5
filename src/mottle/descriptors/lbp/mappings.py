"""Turns patterns of bits into labels, numbered as scikit-image numbers them.

Patterns arrive as *planes*: bit `i % 8` of `planes[i // 8, x]` is pixel x's bit i, so a ring may have any
number of points. A pattern is uniform if its ones form a single run round the ring.

    raw   the sum of 2^i over the set bits
    ri    the smallest raw code among the pattern's rotations
    u2    0 for no ones; then by the run's length and place; then all ones; last, every other pattern
    riu2  the number of ones in a uniform pattern; points + 1 for every other
"""

from dataclasses import dataclass
from math import gcd
from typing import Any, Literal, get_args

import numpy as np

from mottle._core.arguments import cache_by_options, require_choice, require_whole
from mottle._core.arrays import Array, Integers
from mottle._core.threads import cached_property
from mottle._numba.intrinsics import add, bit_count, multiply, subtract
from mottle._numba.jit import kernel
from mottle.errors import OptionError

MappingName = Literal["raw", "ri", "u2", "riu2"]

_BLOCK = 2048
_TABLE_SIZE = 2**24
"""Codes that a table from code to bin may hold."""


@dataclass(frozen=True)
class PatternMapper:
    """Applies a mapping to patterns of some number of points, and may then merge the labels into `bins` bins."""

    points: int
    mapping: MappingName
    bins: int | None

    @cached_property
    def code_range(self) -> int:
        """One more than the highest label."""
        points = self.points
        return {"u2": points * (points - 1) + 3, "riu2": points + 2}.get(self.mapping, 1 << points)

    @cached_property
    def label_count(self) -> int:
        """How many labels the mapping has. Those of ri leave gaps, and Burnside's lemma counts them."""
        if self.mapping == "ri":
            return sum(1 << gcd(turn, self.points) for turn in range(self.points)) // self.points
        return self.code_range

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The smallest type that holds the results."""
        return np.min_scalar_type((self.bins or self.code_range) - 1)

    @cached_property
    def binned(self) -> bool:
        """Whether the results differ from the labels."""
        return self.bins not in (None, self.code_range)

    @cached_property
    def is_first_plane(self) -> bool:
        """Whether the results are the bits as they arrive."""
        return self.mapping == "raw" and self.points <= 8 and not self.binned

    def labels(self) -> Integers:
        """Every label, in rising order."""
        codes = np.arange(self.code_range, dtype=np.min_scalar_type(self.code_range - 1))
        if self.mapping != "ri":
            return codes
        smallest = codes.copy()
        _rotate_to_smallest(smallest, self.points)
        return np.flatnonzero(smallest == codes)

    @cached_property
    def _bin_of_code(self) -> Integers:
        table = np.zeros(self.code_range, self.dtype)
        table[self.labels()] = np.arange(self.label_count) * (self.bins or 1) // self.label_count
        return table

    def apply(self, planes: Array, out: Array) -> None:
        """Write each pixel's label, or its bin."""
        if not self.binned:
            self._label(planes, out)
        elif self.mapping == "raw" and self.points <= 8:
            _scale_bytes(planes[0], self.bins or 1, self.points, out)
        else:
            codes = np.empty(len(out), np.min_scalar_type(self.code_range - 1))
            self._label(planes, codes)
            _look_up(codes, self._bin_of_code, out)

    def _label(self, planes: Array, out: Array) -> None:
        if self.mapping in ("riu2", "u2"):
            _count_ones(planes, self.points, np.empty(_BLOCK, np.uint8), out)
            if self.mapping == "u2":
                _number_runs(planes, self.points, np.zeros(len(out), np.uint16), out)
        else:
            _join_planes(planes, out)
            if self.mapping == "ri":
                _rotate_to_smallest(out, self.points)


@cache_by_options
def make_mapper(points: int, mapping: MappingName, bins: int | None) -> PatternMapper:
    """The mapper for some options, which are checked here, except for `points`.

    >>> [make_mapper(8, mapping, None).label_count for mapping in ("raw", "ri", "u2", "riu2")]
    [256, 36, 59, 10]
    """
    require_choice("mapping", mapping, get_args(MappingName))
    plain = PatternMapper(points, mapping, None)
    if plain.code_range > 2**64:
        raise OptionError(f"points={points} overflows {mapping} codes: use at most 64, or mapping riu2 or u2")
    if bins is None:
        return plain
    if plain.code_range > _TABLE_SIZE:
        raise OptionError(
            f"points={points} gives too many {mapping} codes to bin: use fewer, or mapping riu2"
        )
    return PatternMapper(points, mapping, require_whole("bins", bins, 1, plain.label_count))


@kernel
def _rising_edges(bits: Any, following: Any, top: Any) -> Any:
    """The clear bits of a plane whose next bit is set. `top` is its highest bit, which `following` follows."""
    return np.uint8(~bits & (bits >> 1 | (top if following & 1 else 0)))


@kernel
def _top_bit(points: int, plane: int) -> Any:
    return np.uint8(1 << min(points - 8 * plane - 1, 7))


@kernel
def _count_ones(planes: Array, points: int, runs: Array, out: Array) -> None:
    other = out.dtype.type(points + 1)
    for first in range(0, len(out), _BLOCK):
        ones = out[first : first + _BLOCK]
        for x in range(len(ones)):
            ones[x] = runs[x] = 0
        for plane in range(len(planes)):
            bits, following = planes[plane, first:], planes[(plane + 1) % len(planes), first:]
            top = _top_bit(points, plane)
            for x in range(len(ones)):
                ones[x] += bit_count(bits[x])
                runs[x] = min(
                    np.uint8(runs[x] + bit_count(_rising_edges(bits[x], following[x], top))), np.uint8(2)
                )
        for x in range(len(ones)):
            # Loading a byte only under a condition would need AVX-512 to vectorise.
            ones[x] = max(ones[x], multiply(other, runs[x] >> 1))


@kernel
def _number_runs(planes: Array, points: int, places: Array, labels: Array) -> None:
    """Turn riu2 labels into u2 labels. A run's place is the bit just before its first one."""
    for plane in range(len(planes)):
        bits, following = planes[plane], planes[(plane + 1) % len(planes)]
        top = _top_bit(points, plane)
        for x in range(len(labels)):
            rise = _rising_edges(bits[x], following[x], top)
            places[x] |= np.uint16(8 * plane + bit_count(np.uint8(rise - 1)) if rise else 0)
    for x in range(len(labels)):
        ones = np.int32(labels[x])
        run, other = subtract(multiply(ones, points), places[x]), add(ones, points * (points - 2) + 1)
        labels[x] = run if ones < points else other


@kernel
def _join_planes(planes: Array, out: Array) -> None:
    for x in range(len(out)):
        out[x] = planes[len(planes) - 1, x]
    for plane in range(len(planes) - 2, -1, -1):
        bits = planes[plane]
        for x in range(len(out)):
            out[x] = np.uint64(out[x]) << np.uint64(8) | bits[x]


@kernel
def _rotate_to_smallest(codes: Array, points: int) -> None:
    one, top = np.uint64(1), np.uint64(1) << np.uint64(points - 1)
    for first in range(0, len(codes), _BLOCK):
        smallest = codes[first : first + _BLOCK]
        turned = smallest.copy()
        for _ in range(points - 1):
            for x in range(len(smallest)):
                turned[x] = turned[x] >> one | (top if turned[x] & one else np.uint64(0))
                smallest[x] = min(smallest[x], turned[x])


@kernel
def _scale_bytes(codes: Array, bins: int, points: int, out: Array) -> None:
    scale = np.uint16(bins << 8 - points)
    for x in range(len(out)):
        out[x] = np.uint16(codes[x] * scale) >> 8


@kernel
def _look_up(codes: Array, table: Array, out: Array) -> None:
    for x in range(len(out)):
        out[x] = table[codes[x]]
