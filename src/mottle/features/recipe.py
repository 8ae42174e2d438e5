"""Every fixed step from a file to a row of features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from mottle._core.arguments import checked_range, require_between
from mottle._core.arrays import Array, Floats, Range
from mottle._core.limits import FEATURE_LENGTH, WORKING_SIDE
from mottle._core.tags import stored
from mottle._core.threads import cached_property
from mottle.descriptors.registry import DESCRIPTORS
from mottle.errors import OptionError
from mottle.features.depth import Depth
from mottle.features.spec import Block, parse_spec
from mottle.features.steps import Resize
from mottle.imageops.checks import kernel_ready, with_color

WorkingSize = tuple[Resize, bool]
"""How a picture is resized, and whether in colour. Blocks that agree in both share one resized picture."""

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
                "use fewer bins or cells"
            )
        if self.decoded_side is not None:
            require_between("the decoded side", self.decoded_side, 1, WORKING_SIDE)

    @classmethod
    def of(cls, features: str | Sequence[Block], value_range: Range | None = None) -> "Recipe":
        """The recipe of a spec's text or of some blocks, with black and white at ``value_range`` in deep pictures."""
        blocks = parse_spec(features) if isinstance(features, str) else features
        sides = [block.resize.needed_side for block in blocks]
        side = None if None in sides else max(_LEAST_DECODED_SIDE, *filter(None, sides))
        return cls(decoded_side=side, **_spec_fields(blocks)).with_range(value_range)

    def with_range(self, value_range: Range | None) -> "Recipe":
        """A recipe with the user's black and white, if any are given."""
        if value_range is None:
            return self
        return replace(self, depth=replace(self.depth, given=checked_range(value_range)))

    def with_default_range(self) -> "Recipe":
        """A recipe that takes deep pictures of an unknown range at their type's range, without a survey."""
        return replace(self, depth=self.depth.with_default_range())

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

    @cached_property
    def length(self) -> int:
        return sum(block.length for block in self.blocks)

    @property
    def learns(self) -> bool:
        """Whether any step is fitted to training pictures."""
        return any(block.learns for block in self.blocks)

    @cached_property
    def spans(self) -> list[slice]:
        """Each block's columns in a row."""
        return [slice(*ends) for ends in pairwise(accumulate((b.length for b in self.blocks), initial=0))]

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
        return sum(3 * height * width for height, width in shapes)

    def __str__(self) -> str:
        return "+".join(block.text() for block in self.blocks)

    def resize(self, stack: Array) -> list[Array]:
        """A stack of scaled pictures at each working size."""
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

    def preprocess(self, size: WorkingSize, resized: Array) -> Iterator[tuple[int, Array]]:
        """The index of each block that uses a working size, with the stack that its descriptor reads."""
        shared: dict[object, Array] = {}
        resized = kernel_ready(resized)
        return (
            (index, self.blocks[index].preprocess.apply(resized, shared))
            for index in self.blocks_by_size[size]
        )

    def fill(self, size: WorkingSize, resized: Array, rows: Floats, which: slice | list[int]) -> None:
        """Describe a stack of pictures of one working size into its columns of some rows."""
        for index, stack in self.preprocess(size, resized):
            rows[which, self.spans[index]] = self.blocks[index].describe(stack)

    def describe(self, stack: Array) -> Floats:
        """A row for each of a stack of scaled pictures."""
        rows = np.empty((len(stack), self.length), np.float32)
        for size, resized in zip(self.blocks_by_size, self.resize(stack), strict=True):
            self.fill(size, resized, rows, slice(None))
        return rows


def _spec_fields(blocks: Sequence[Block]) -> dict[str, Any]:
    """The fields of a recipe that stand for some blocks."""
    return {
        "spec": "+".join(block.text(full=True) for block in blocks),
        "unregistered": () if all(map(_is_registered, blocks)) else tuple(blocks),
    }


def _is_registered(block: Block) -> bool:
    name = getattr(type(block.descriptor), "name", None)  # A function's is the instance's.
    return name is not None and DESCRIPTORS.get(name) is type(block.descriptor)
