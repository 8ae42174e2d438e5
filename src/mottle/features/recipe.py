"""Every fixed step from a file to a row of features."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np

from mottle._core.arguments import require_between
from mottle._core.arrays import Array, Floats, Range
from mottle._core.limits import FEATURE_LENGTH, WORKING_SIDE
from mottle._core.tags import stored
from mottle._core.threads import cached_property
from mottle.descriptors.registry import DESCRIPTORS
from mottle.errors import OptionError
from mottle.features.band_blocks import band_planes, for_one_band, plane_names, takes_all_bands
from mottle.features.depth import Depth, Survey
from mottle.features.spec import Block, parse_spec
from mottle.features.steps import Resize
from mottle.imageops.checks import kernel_ready, with_color
from mottle.imageops.illumination import LightStep
from mottle.images.bands import BandChoice, BandList
from mottle.images.decode import Picture
from mottle.images.sources import Source

WorkingSize = tuple[Resize, bool]
"""How a picture is resized, and whether in colour. Blocks that agree in both share one resized picture."""

Lighting: TypeAlias = dict[tuple[str, str], list[LightStep]]
"""One picture's light steps by channel and light, with a step for each plane of that channel."""

_LEAST_DECODED_SIDE = 256


@stored("recipe")
@dataclass(frozen=True)
class Recipe:
    """A spec with every value spelled out, and how pictures are read for it."""

    spec: str
    decoded_side: int | None = None
    """A large JPEG is decoded at reduced size, down to this shorter side; None decodes every pixel."""

    depth: Depth = field(default_factory=Depth)
    unregistered: tuple[Block, ...] = field(default=(), metadata={"stored": False})
    """All the blocks, if `spec` cannot give them back, because one is a user's function or unregistered descriptor."""

    def __post_init__(self) -> None:
        if self.length > FEATURE_LENGTH:
            raise OptionError(
                f"these features have {self.length:,} values a picture, and the limit is {FEATURE_LENGTH:,}: "
                f"use fewer bins{', bands' if self.bands else ''} or cells"
            )
        if self.decoded_side is not None:
            require_between("the decoded side", self.decoded_side, 1, WORKING_SIDE)

    @classmethod
    def of(
        cls,
        features: str | Sequence[Block],
        value_range: Range | None = None,
        bands: BandList | BandChoice | None = None,
    ) -> "Recipe":
        """The recipe of a spec's text or of some blocks, with black and white at ``value_range`` in deep pictures."""
        blocks = parse_spec(features) if isinstance(features, str) else features
        sides = [block.resize.needed_side for block in blocks]
        side = None if None in sides else max(_LEAST_DECODED_SIDE, *filter(None, sides))
        recipe = cls(decoded_side=side, depth=Depth(patches=True), **_spec_fields(blocks))
        return recipe.with_range(value_range).with_bands(bands)

    def with_depth(self, depth: Depth) -> "Recipe":
        return self if depth is self.depth else replace(self, depth=depth)

    def with_range(self, value_range: Range | None) -> "Recipe":
        """A recipe with the user's black and white, if any are given."""
        return self.with_depth(self.depth.with_range(value_range))

    def with_bands(self, bands: BandList | BandChoice | None) -> "Recipe":
        """A recipe that reads the user's bands, if any are given, in place of those that it remembers."""
        return self.with_depth(self.depth.with_bands(bands))

    def surveyed(self, surveys: Sequence[Survey]) -> "Recipe":
        """A recipe with the bands and ranges of a set."""
        return self.with_depth(self.depth.surveyed(surveys))

    def read(self, source: Source, data: bytes | None = None) -> Picture:
        """A picture with this recipe's bands, decoded no larger than it needs. ``data`` is its file's, if loaded."""
        return self.depth.read(source, self.decoded_side, data)

    def with_default_range(self) -> "Recipe":
        """A recipe that takes deep pictures of an unknown range at their type's range, without a survey."""
        return self if self.depth.learnt is not None else replace(self, depth=self.depth.with_default_range())

    def only(self, blocks: Sequence[Block]) -> "Recipe":
        """A recipe for some of these blocks that reads pictures the same way, and so gives the same values."""
        return replace(self, **_spec_fields(blocks))

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        return self.unregistered or parse_spec(self.spec)

    @property
    def why_not_storable(self) -> str | None:
        """The message for an attempt to save it, if a block cannot be written as text."""
        names = [block.descriptor.name for block in self.unregistered if not _is_registered(block)]
        if not names:
            return None
        return (
            f"cannot save features that come from {names[0]}: a file holds no code, so that opening it is safe. "
            "Make it a mottle.CustomDescriptor and register that by entry point"
        )

    @property
    def bands(self) -> tuple[str, ...] | None:
        """The names of the bands that it describes, or None for grey and RGB pictures."""
        return self.depth.bands.names if self.depth.bands.count else None

    @cached_property
    def applied(self) -> tuple[Block, ...]:
        """The blocks that describe what `preprocess` gives: `blocks`, or their equivalents for one band."""
        return tuple(map(for_one_band, self.blocks)) if self.bands else self.blocks

    def planes_of(self, block: Block) -> list[str]:
        """The names of the planes that a block describes in turn; one, without a name, if it runs once."""
        return plane_names(self.bands, block.color) if self.bands and not takes_all_bands(block) else [""]

    @cached_property
    def lengths(self) -> list[int]:
        """Each block's values, over all its planes."""
        pairs = zip(self.blocks, self.applied, strict=True)
        return [len(self.planes_of(block)) * applied.length for block, applied in pairs]

    @cached_property
    def length(self) -> int:
        return sum(self.lengths)

    def value_names(self, index: int) -> list[str]:
        """A name for each column of a block, before any fitted step."""
        planes = (re.sub(r"[^\w.-]+", "", name) for name in self.planes_of(self.blocks[index]))
        prefixes = [f"{plane}_" if plane else "" for plane in planes]
        if self.bands and (len(set(prefixes)) < len(prefixes)):
            prefixes = [f"band{number + 1}_" for number in range(len(prefixes))]
        names = self.applied[index].names()
        return [prefix + name for prefix in prefixes for name in names]

    @property
    def learns(self) -> bool:
        """Whether any step is fitted to training pictures."""
        return any(block.learns for block in self.blocks)

    @cached_property
    def spans(self) -> list[slice]:
        """Each block's columns in a row."""
        return [slice(*ends) for ends in pairwise(accumulate(self.lengths, initial=0))]

    def span_of(self, block: Block) -> slice:
        return self.spans[self.blocks.index(block)]

    @cached_property
    def blocks_by_size(self) -> dict[WorkingSize, list[int]]:
        """The indices of the blocks that use each working size."""
        by_size: dict[WorkingSize, list[int]] = {}
        for index, block in enumerate(self.blocks):
            by_size.setdefault((block.resize, block.color), []).append(index)
        return by_size

    @cached_property
    def least_resized_bytes(self) -> int:
        """About what even a tiny picture takes in all its working sizes."""
        shapes = (resize.fixed_shape or (resize.min_side or 0,) * 2 for resize, _ in self.blocks_by_size)
        return sum(max(3, self.depth.bands.count) * height * width for height, width in shapes)

    @cached_property
    def gray_shapes(self) -> list[tuple[int, int]]:
        """The shape of each working size, if all are whole grey pictures of a fixed size. Otherwise none."""
        sizes = [None if color or resize.crop else resize.size for resize, color in self.blocks_by_size]
        return [] if self.bands or None in sizes else [size.shape for size in filter(None, sizes)]

    def __str__(self) -> str:
        return "+".join(block.text() for block in self.blocks)

    def resize(self, stack: Array) -> list[Array]:
        """A stack of scaled pictures at each working size. Those with bands become (n, planes, h, w)."""
        if self.bands:
            planes = {
                color: band_planes(stack, color) for color in {color for _, color in self.blocks_by_size}
            }
            return [
                _unfolded(resize.apply(_folded(planes[color])), len(stack))
                for resize, color in self.blocks_by_size
            ]
        gray = None
        stacks = []
        for resize, color in self.blocks_by_size:
            if color:
                stacks.append(with_color(resize.apply(stack), True))
            else:
                if gray is None:
                    gray = with_color(stack, False)
                stacks.append(resize.apply(gray))
        return stacks

    def preprocess(
        self, size: WorkingSize, resized: Array, lighting: Lighting | None = None
    ) -> Iterator[tuple[int, Array]]:
        """The index of each block that uses a working size, with the stack that it reads in `applied`.

        The planes of a picture with bands follow one another there. ``lighting`` has light steps that were measured
        beforehand, for a stack of one picture.
        """
        shared: dict[object, Array] = {}
        frames = kernel_ready(_folded(resized) if self.bands else resized)
        for index in self.blocks_by_size[size]:
            given = self.blocks[index].preprocess
            steps = lighting[given.channel, given.light] if lighting is not None and given.light else None
            if not self.bands:
                yield index, given.apply(frames, shared, steps)
                continue
            stack = replace(given, channel="gray").apply(frames, shared, steps)
            if takes_all_bands(self.blocks[index]):
                stack = np.ascontiguousarray(np.moveaxis(_unfolded(stack, len(resized)), 1, 3))
            yield index, stack

    def fill(self, size: WorkingSize, resized: Array, rows: Floats, which: slice | list[int]) -> None:
        """Describe a stack of pictures of one working size into its columns of some rows."""
        for index, stack in self.preprocess(size, resized):
            rows[which, self.spans[index]] = self.applied[index].describe(stack).reshape(len(resized), -1)

    def describe(self, stack: Array) -> Floats:
        """A row for each of a stack of scaled pictures."""
        rows = np.empty((len(stack), self.length), np.float32)
        for size, resized in zip(self.blocks_by_size, self.resize(stack), strict=True):
            self.fill(size, resized, rows, slice(None))
        return rows


def _folded(planes: Array) -> Array:
    return planes.reshape(-1, *planes.shape[2:])


def _unfolded(stack: Array, pictures: int) -> Array:
    return stack.reshape(pictures, -1, *stack.shape[1:])


def _spec_fields(blocks: Sequence[Block]) -> dict[str, Any]:
    """The fields of a recipe that stand for some blocks."""
    return {
        "spec": "+".join(block.text(full=True) for block in blocks),
        "unregistered": () if all(map(_is_registered, blocks)) else tuple(blocks),
    }


def _is_registered(block: Block) -> bool:
    name = getattr(type(block.descriptor), "name", None)  # A function's is the instance's.
    return name is not None and DESCRIPTORS.get(name) is type(block.descriptor)
