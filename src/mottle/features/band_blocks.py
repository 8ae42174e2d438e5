"""How a spec's blocks apply to pictures of several bands.

A block of grey texture runs once for each band; past `TEXTURE_PLANES`, on the means of runs of neighbouring bands. A
colour block becomes its equivalent for one band, and runs on every band. A user's function gets all the bands at once.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, cast

import numpy as np

from mottle._core.arrays import Array, Floats, Mask
from mottle.descriptors.base import LayoutDescriptor, MapDescriptor
from mottle.descriptors.pooling import Cells
from mottle.descriptors.registry import DESCRIPTORS
from mottle.errors import OptionError
from mottle.features.spec import Block
from mottle.imageops.checks import with_color
from mottle.imageops.color import as_bytes

TEXTURE_PLANES = 16
_LEVEL_BINS = 12
_REPEATED_BYTES = 2**23
_IN_RGB: dict[str, dict[str, Any]] = {
    "mean-rgb": {},
    "color-moments": {"space": "rgb"},
    "color-histogram": {"space": "rgb", "joint": False},
}
"""The options with which a colour descriptor gives its values for red, then for green, then for blue."""


def plane_names(names: tuple[str, ...], color: bool) -> list[str]:
    """The names of the planes that `band_planes` gives.

    >>> plane_names(tuple("abcdefghijklmnopqr"), False)[:3]
    ['a-b', 'c-d', 'e']
    """
    return ["-".join(dict.fromkeys([names[run[0]], names[run[-1]]])) for run in _runs(len(names), color)]


def band_planes(stack: Array, color: bool) -> Array:
    """The (n, planes, h, w) grey pictures that a block reads in an (n, h, w, bands) stack."""
    planes = np.ascontiguousarray(np.moveaxis(stack, 3, 1))
    if len(runs := _runs(stack.shape[3], color)) == stack.shape[3]:
        return planes
    means = np.stack([planes[:, run[0] : run[-1] + 1].mean(axis=1, dtype=np.float32) for run in runs], axis=1)
    return np.asarray(np.rint(means), np.uint8) if stack.dtype == np.uint8 else means


def _runs(bands: int, color: bool) -> list[Array]:
    return np.array_split(np.arange(bands), bands if color else min(bands, TEXTURE_PLANES))


def takes_all_bands(block: Block) -> bool:
    """Whether a block's descriptor reads (n, h, w, bands) stacks as they are."""
    return block.preprocess.channel == "color" and getattr(block.descriptor, "takes_bands", False)


def for_one_band(block: Block) -> Block:
    """The block that describes each of the planes of a picture with bands."""
    descriptor, channel = block.descriptor, block.preprocess.channel
    if channel == "gray" or takes_all_bands(block):
        return block
    if channel != "color":
        raise OptionError(
            f"channel={channel} needs RGB pictures, and these have bands: leave it out to describe every band, "
            "or choose with --bands (bands in Python)"
        )
    if descriptor.color:
        descriptor = _gray_equivalent(descriptor)
    return replace(block, descriptor=descriptor, preprocess=replace(block.preprocess, channel="gray"))


def _gray_equivalent(descriptor: MapDescriptor | LayoutDescriptor) -> MapDescriptor | LayoutDescriptor:
    """Hue and saturation mean nothing in one band, so mottle's colour descriptors give their values for red."""
    if not isinstance(descriptor, MapDescriptor):
        return cast(LayoutDescriptor, DESCRIPTORS["gray"]())
    options: dict[str, Any] = dict(_IN_RGB.get(descriptor.name, {}))
    if "joint" in options and getattr(descriptor, "joint", False):
        options["bins"] = _LEVEL_BINS
    return _AsGrayRGB(replace(descriptor, **options) if options else descriptor, descriptor.name in _IN_RGB)


@dataclass(frozen=True)
class _AsGrayRGB(MapDescriptor):
    """A colour descriptor that is shown one plane as equal red, green and blue."""

    name: ClassVar[str] = "band"

    inner: MapDescriptor
    only_red: bool

    def __post_init__(self) -> None:
        """Its fields are no options of a spec."""

    @property
    def reach(self) -> int:
        return self.inner.reach

    @property
    def length(self) -> int:
        return self.inner.length // 3 if self.only_red else self.inner.length

    def names(self) -> list[str]:
        names = self.inner.names()[: self.length]
        return [name.replace("red", "level") for name in names] if self.only_red else names

    def describe(self, stack: Array, cells: Cells, mask: Mask | None = None) -> Floats:
        step = max(1, _REPEATED_BYTES // (3 * stack[0].nbytes))
        parts = (with_color(stack[start : start + step], True) for start in range(0, len(stack), step))
        return np.concatenate([self.inner.describe(part, cells, mask)[..., : self.length] for part in parts])

    def inside(self, mask: Mask) -> Mask:
        return self.inner.inside(mask)

    def visualize(self, image: Array) -> Array:
        return as_bytes(image) if self.only_red else self.inner.visualize(with_color(image[None], True)[0])
