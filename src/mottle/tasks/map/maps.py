"""What mapping gives: each picture's labels and areas, and enough of its pixels for a report."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from mottle._core.arrays import Array
from mottle._core.forking import cached_property
from mottle._core.palette import color_of
from mottle.io.model_file import Model
from mottle.tasks.base.reading import Intake
from mottle.tasks.base.results import Result, Table

BACKGROUND = 0
"""The label of glass, which was not mapped."""

DAMAGED = 255
"""The label of cells whose pixels could not be read."""

AREA_COLUMNS = ("path", "label", "name", "pixels", "square_mm", "share")

_DAMAGED_COLOR = (30, 30, 30)


def legend_of(names: Sequence[str]) -> dict[int, str]:
    """What each value of a label picture stands for.

    >>> legend_of(["fat", "stroma"])
    {1: 'fat', 2: 'stroma', 0: 'background', 255: 'damaged'}
    """
    return {**dict(enumerate(map(str, names), 1)), BACKGROUND: "background", DAMAGED: "damaged"}


def label_color(label: int) -> tuple[int, int, int]:
    """Red, green and blue for any label but the background, which is never painted."""
    return _DAMAGED_COLOR if label == DAMAGED else color_of(label)


@dataclass(frozen=True)
class Example:
    """A tile from inside a region. Lengths are in full-resolution pixels; ``x`` and ``y`` are its middle."""

    label: int
    x: int
    y: int
    width: int
    depth: int
    """The side, in working pixels, of the square around it that has no other label."""
    jpeg: bytes = field(repr=False)


@dataclass(frozen=True)
class Preview:
    """Encoded pictures of one size: the whole as JPEG, and its labels and uncertainty as grey PNG."""

    picture: bytes
    labels: bytes
    uncertainty: bytes | None


@dataclass(frozen=True)
class MappedPicture:
    """One picture's map. A cell is ``stride`` working pixels on a side."""

    name: str
    stride: int
    full_shape: tuple[int, int]
    full_microns_per_pixel: float | None
    areas: dict[int, int]
    """Full-resolution pixels of each label that occurs, `BACKGROUND` and `DAMAGED` included."""
    preview: Preview = field(repr=False)
    examples: list[Example] = field(repr=False)
    labels_tiff: Path | bytes = field(repr=False)
    uncertainty_tiff: Path | bytes | None = field(repr=False)

    @property
    def labels(self) -> Array:
        """Each cell's label, as uint8. It is decoded at each use."""
        return _decoded(self.labels_tiff)

    @property
    def uncertainty(self) -> Array | None:
        """Each cell's uncertainty as uint8, where 255 stands for 1, if the model gives one."""
        return None if self.uncertainty_tiff is None else _decoded(self.uncertainty_tiff)

    @cached_property
    def mapped_pixels(self) -> int:
        """The area that is neither background nor damaged."""
        return sum(area for label, area in self.areas.items() if label not in (BACKGROUND, DAMAGED))

    def square_mm(self, label: int) -> float | None:
        """A label's area, if the file states its scale."""
        if self.full_microns_per_pixel is None:
            return None
        return self.areas.get(label, 0) * self.full_microns_per_pixel**2 / 1e6

    def share(self, label: int) -> float | None:
        """A label's share of the mapped area, of which background and damage are no part."""
        if label in (BACKGROUND, DAMAGED):
            return None
        return self.areas.get(label, 0) / max(self.mapped_pixels, 1)


def _decoded(tiff: Path | bytes) -> Array:
    import tifffile

    return tifffile.imread(io.BytesIO(tiff) if isinstance(tiff, bytes) else tiff)


@dataclass(frozen=True, eq=False, repr=False)
class TextureMap(Result):
    """The maps of some pictures, in which label n is ``names[n - 1]``. Its table holds the areas."""

    pictures: Sequence[MappedPicture]
    names: Sequence[str]
    reason: str
    model: Model
    intake: Intake

    @property
    def k(self) -> int:
        """The number of labels."""
        return len(self.names)

    @cached_property
    def table(self) -> Table:
        legend = legend_of(self.names)
        rows = [
            (each.name, label, name, each.areas.get(label, 0), each.square_mm(label), each.share(label))
            for each in self.pictures
            for label, name in legend.items()
        ]
        return Table(**{column: [row[index] for row in rows] for index, column in enumerate(AREA_COLUMNS)})

    def pixels_of(self, label: int) -> int:
        """A label's full-resolution pixels in all the pictures."""
        return sum(each.areas.get(label, 0) for each in self.pictures)

    def save(self, path: str | PathLike[str]) -> None:
        """Save the model, which maps further pictures with the same labels."""
        self.model.save(path)

    def summary(self) -> dict[str, Any]:
        return {
            "k": self.k,
            "reason": self.reason,
            "names": [str(name) for name in self.names],
            "pictures": len(self.pictures),
            "pixels": [self.pixels_of(label) for label in range(1, self.k + 1)],
            "background_pixels": self.pixels_of(BACKGROUND),
            "damaged_pixels": self.pixels_of(DAMAGED),
            **super().summary(),
        }

    def __repr__(self) -> str:
        return f"TextureMap(pictures={len(self.pictures)}, k={self.k})"
