"""LBP as a descriptor that specs can name."""

from dataclasses import dataclass
from typing import ClassVar

from mottle._core.arrays import Array, Floats, Mask
from mottle.descriptors.base import MapDescriptor
from mottle.descriptors.cells import Cells
from mottle.descriptors.lbp.mappings import Labelling, Mapping, make_labelling
from mottle.descriptors.lbp.maps import histogram_labelling, histograms, reflected_labels
from mottle.descriptors.lbp.ring import Neighborhood, Ring, make_ring
from mottle.imageops.color import shades


@dataclass(frozen=True)
class LBP(MapDescriptor):
    """Local binary patterns: which samples on a ring are at least as bright as its centre.

    >>> LBP(points=4).names()
    ['0', '1', '2', '3', '4', 'nonuniform']
    """

    name: ClassVar[str] = "lbp"

    points: int = 8
    radius: float = 1.0
    mapping: Mapping = "riu2"
    neighborhood: Neighborhood = "circle"
    bins: int | None = None

    def check(self) -> None:
        _ = self._labelling  # Making it checks every option.

    @property
    def _ring(self) -> Ring:
        return make_ring(self.points, self.radius, self.neighborhood)

    @property
    def _labelling(self) -> Labelling:
        return histogram_labelling(make_labelling(self._ring.points, self.mapping, self.bins))

    @property
    def reach(self) -> int:
        return self._ring.reach

    @property
    def length(self) -> int:
        return self.bins or self._labelling.label_count

    def names(self) -> list[str]:
        if self.length < self._labelling.label_count:
            return [f"bin{number}" for number in range(self.length)]
        names = [str(label) for label in self._labelling.labels().tolist()]
        return [*names[:-1], "nonuniform"] if self.mapping in ("u2", "riu2") else names

    def inside(self, mask: Mask) -> Mask:
        return self._ring.inside(mask)

    def describe(self, stack: Array, cells: Cells, mask: Mask | None = None) -> Floats:
        ring = self._ring
        return histograms(stack, ring, self._labelling, cells, None if mask is None else ring.inside(mask))

    def picture(self, image: Array) -> Array:
        return shades([reflected_labels(image, self._ring, self._labelling)], [self.length])
