"""What LBP's relatives share: a ring, maps of labels, and the histograms of those maps."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from mottle._core import limits
from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._core.forking import cached_property
from mottle._numba.integers import add, multiply
from mottle._numba.jit import kernel
from mottle.descriptors.base import MapDescriptor
from mottle.descriptors.lbp.basic import LBP, histogram_labelling
from mottle.descriptors.lbp.mappings import Labelling, Mapping, make_labelling
from mottle.descriptors.lbp.ring import Ring, make_ring
from mottle.descriptors.pooling import Cells, count_labels
from mottle.errors import OptionError
from mottle.imageops.checks import kernel_ready

_PIECE = 2**16
"""Pixels of small pictures that are labelled together."""


@dataclass(frozen=True)
class RingDescriptor(MapDescriptor):
    """Histograms of one or more maps of labels, side by side, each with an equal share of the total."""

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
        """Labels in the stack's shape, given a mask and its `inside`. Those near a border mean nothing."""

    def inside(self, mask: Mask) -> Mask:
        return self._ring.inside(mask)

    def describe(self, stack: Array, cells: Cells, mask: Mask | None = None) -> Floats:
        inside = None if mask is None else self.inside(mask)
        length, reach = self.length, self.reach
        out = np.empty((len(stack), *cells.shape, length), np.float32)
        for piece in pieces(stack):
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

    mapping: Mapping = "riu2"

    @cached_property
    def _labelling(self) -> Labelling:
        return histogram_labelling(make_labelling(self._ring.points, self.mapping, None))

    @property
    def _label_count(self) -> int:
        return self._labelling.label_count

    def _label_names(self, prefix: str) -> list[str]:
        return [prefix + name for name in LBP(self.points, self.radius, self.mapping).names()]


def pieces(stack: Array) -> Iterator[slice]:
    """Slices of a stack that hold one picture, or as many small ones as fit the cache."""
    step = max(1, _PIECE // (stack.shape[1] * stack.shape[2]))
    return (slice(first, first + step) for first in range(0, len(stack), step))


def joint_labels(parts: Sequence[tuple[Array, int]], length: int) -> Integers:
    """One label for each combination of (labels, how many there are); the last part changes fastest.

    The first part may be overwritten.
    """
    joint = parts[0][0].astype(np.min_scalar_type(length - 1), copy=False)
    for labels, count in parts[1:]:
        _append(joint.ravel(), count, labels.ravel())
    return joint


@kernel
def _append(joint: Array, count: int, labels: Array) -> None:
    for x in range(len(joint)):
        joint[x] = add(multiply(joint[x], count), labels[x])


def joint_names(parts: Sequence[Sequence[str]]) -> list[str]:
    """The names of `joint_labels`.

    >>> joint_names([["s0", "s1"], ["c0", "c1"]])
    ['s0_c0', 's0_c1', 's1_c0', 's1_c1']
    """
    return ["_".join(names) for names in product(*parts)]
