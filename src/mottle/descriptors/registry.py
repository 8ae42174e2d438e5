"""Every descriptor, under its name in a spec."""

from mottle.descriptors.base import Descriptor
from mottle.descriptors.lbp import LBP

DESCRIPTORS: dict[str, type[Descriptor]] = {descriptor.name: descriptor for descriptor in (LBP,)}
