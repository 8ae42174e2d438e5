"""One descriptor with the steps before and after it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mottle._core.arrays import Array, Floats
from mottle.descriptors.base import LayoutDescriptor, MapDescriptor
from mottle.errors import OptionError, PictureError
from mottle.features.finishing import Finishing
from mottle.features.framing import Framing
from mottle.features.pooling import Pooling
from mottle.features.toning import Toning
from mottle.learning.stages import Stage


@dataclass(frozen=True)
class Block:
    """One part of a spec, between plus signs."""

    descriptor: MapDescriptor | LayoutDescriptor
    framing: Framing
    toning: Toning
    finishing: Finishing
    pooling: Pooling = Pooling()  # noqa: RUF009 - frozen

    def __post_init__(self) -> None:
        descriptor, channel = self.descriptor, self.toning.channel
        if descriptor.colour and channel != "color":
            raise OptionError(f"{descriptor.name} reads all three channels: leave out channel")
        if channel == "color" and not (descriptor.colour or descriptor.takes_colour):
            raise OptionError(
                f"{descriptor.name} reads one channel: channel=rgb runs it on each of the three"
            )
        self.finishing.check(descriptor)

    @property
    def colour(self) -> bool:
        """Whether it starts from the colour picture."""
        return self.toning.channel != "gray"

    @cached_property
    def length(self) -> int:
        """Values a picture, before any fitted step. It is the same for every picture."""
        descriptor = self.descriptor
        try:
            shape = self.framing.fixed_shape
            if isinstance(descriptor, LayoutDescriptor):
                length = descriptor.length(shape)
            else:
                layout = self.pooling.layout(shape, descriptor.reach)
                length = layout and layout[0] * layout[1] * descriptor.length
        except PictureError as error:
            raise OptionError(f"the size chosen for {descriptor.name} will not do ({error})") from None
        if not length:
            raise OptionError(
                f"with these options {descriptor.name} needs pictures of one size: add size=128, say"
            )
        return length

    def names(self) -> list[str]:
        """A name for each value before any fitted step, such as ``r0c2_nonuniform``."""
        shape = self.framing.fixed_shape
        if isinstance(self.descriptor, LayoutDescriptor):
            return self.descriptor.names(shape)
        names = self.descriptor.names()
        layout = self.pooling.layout(shape, self.descriptor.reach) or ()
        if layout == (1, 1):
            return names
        return [f"r{row}c{column}_{name}" for row, column in np.ndindex(layout) for name in names]

    def describe(self, stack: Array) -> Floats:
        """A row for each picture of a framed and toned stack."""
        if isinstance(self.descriptor, LayoutDescriptor):
            values = self.descriptor.describe(stack)
        else:
            cells = self.pooling.cells((stack.shape[1], stack.shape[2]), self.descriptor.reach)
            values = self.descriptor.describe(stack, cells)
        return self.finishing.fixed(values.reshape(len(stack), -1), self.descriptor)

    @property
    def learns(self) -> bool:
        return self.finishing.learns(self.descriptor)

    def fit(self, rows: Floats) -> tuple[Stage, ...]:
        return self.finishing.fit(rows, self.descriptor)
