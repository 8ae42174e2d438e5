"""From a file to the map of every check, for any number of pictures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from mottle._core.arguments import require_between
from mottle._core.arrays import Array, Floats
from mottle._core.limits import BANDS
from mottle._core.tags import stored
from mottle.descriptors.surface import Surface, describe_surface
from mottle.errors import PictureError
from mottle.features.depth import Depth
from mottle.features.extraction import read_chunks
from mottle.features.good_surface import MOST_LEVELS, GoodSurface, Map
from mottle.features.known_defects import KnownDefects
from mottle.features.worker import Faults
from mottle.imageops.checks import with_color
from mottle.images.decode import Picture
from mottle.images.sources import Skipped, Source
from mottle.parallel import Pool, serial_blas

T = TypeVar("T")
_CHUNK_PICTURES = 16


@stored("surface-reader")
@dataclass(frozen=True)
class SurfaceReader:
    """How pictures are read and described."""

    depth: Depth
    channels: int
    levels: int

    def __post_init__(self) -> None:
        require_between("the number of channels", self.channels, 1, BANDS)
        require_between("the number of levels", self.levels, 1, MOST_LEVELS)

    def read(self, source: Source) -> tuple[Picture, Array]:
        """A picture, and its scaled pixels. Grey and RGB serve for each other."""
        picture = self.depth.read(source)
        pixels = self.depth.scaled(picture)
        return picture, pixels if picture.has_bands else with_color(pixels[None], self.channels == 3)[0]

    def describe(self, pixels: Array) -> Surface:
        return describe_surface(pixels, self.levels)


@stored("defect-checks")
@dataclass(frozen=True, eq=False)
class Checks:
    """All that is asked of a picture."""

    reader: SurfaceReader
    good: GoodSurface
    known: KnownDefects | None = None

    def maps(self, surface: Surface) -> list[Map]:
        maps = self.good.maps(surface)
        return [*maps, self.known.map(surface, maps)] if self.known else maps

    def look(self, source: Source) -> tuple[Array, list[Map]]:
        """A picture's scaled pixels, and each check's map of it."""
        pixels = self.reader.read(source)[1]
        return pixels, self.maps(self.reader.describe(pixels))


def peaks_of(maps: Sequence[Map]) -> Floats:
    return np.array([each.values.max() for each in maps])


def read_each(
    sources: Sequence[Source], function: Callable[[Source], T], pool: Pool, title: str
) -> tuple[dict[Source, T], list[Skipped]]:
    """What a function gives for each usable picture, in order, and the pictures for which it raised `PictureError`."""
    found: dict[Source, T] = {}
    skipped: list[Skipped] = []
    values: list[T]
    for usable, failed, values in read_chunks(
        sources, partial(_each, function), pool, most=_CHUNK_PICTURES, title=title
    ):
        found.update(zip(usable, values, strict=True))
        skipped += failed
    return found, skipped


@serial_blas()
def _each(function: Callable[[Source], T], sources: list[Source]) -> tuple[list[T], Faults]:
    values, faults = [], {}
    for index, source in enumerate(sources):
        try:
            values.append(function(source))
        except PictureError as error:
            faults[index] = str(error)
    return values, faults
