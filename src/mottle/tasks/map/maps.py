"""What mapping gives: each picture's labels and areas, and enough of its pixels for a report."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from mottle._core.arrays import Array, Floats
from mottle._core.display import color_of, counted
from mottle._core.geometry import Shape
from mottle._core.threads import cached_property
from mottle.io.model_file import Model
from mottle.io.outputs import GROUND_COLUMN
from mottle.learning.stroke_folds import StrokeScore
from mottle.tasks.base.reading import Intake
from mottle.tasks.base.results import Result, Table
from mottle.tasks.map.overviews import MapPreview

BACKGROUND = 0
"""The label of glass, which was not mapped."""

UNFAMILIAR = 254
"""The label of windows that are unlike all of a classifier's classes, unless that is one of the classes."""

UNFAMILIAR_NAME = "unfamiliar"

DAMAGED = 255
"""The label of cells whose pixels could not be read."""

AREA_COLUMNS = ("path", "label", "name", "pixels", "square_mm", "share")
"""Those of the table of areas. With any picture on the earth, `GROUND_COLUMN` follows them."""

Color: TypeAlias = tuple[int, int, int]

_DAMAGED_COLOR = (30, 30, 30)
_UNFAMILIAR_COLOR = (150, 150, 150)


def full_legend(legend: Mapping[int, str]) -> dict[int, str]:
    """What each value of a label picture stands for.

    >>> full_legend({3: "stroma", 1: "fat"})
    {1: 'fat', 3: 'stroma', 0: 'background', 255: 'damaged'}
    """
    named = {int(label): str(legend[label]) for label in sorted(legend)}
    return {**named, BACKGROUND: "background", DAMAGED: "damaged"}


def is_unfamiliar(label: int, legend: Mapping[int, str]) -> bool:
    """Whether a value stands for unfamiliar windows, and not for a model's 254th label."""
    return label == UNFAMILIAR and legend.get(label) == UNFAMILIAR_NAME


def label_colors(legend: Mapping[int, str], given: Mapping[int, Color]) -> dict[int, Color]:
    """Red, green and blue for each label and for damage: the ``given`` ones, or else mottle's own."""
    own = {label: _UNFAMILIAR_COLOR if is_unfamiliar(label, legend) else color_of(label) for label in legend}
    return {label: given.get(label, color) for label, color in own.items()} | {DAMAGED: _DAMAGED_COLOR}


@dataclass(frozen=True)
class ExampleTile:
    """A square tile from inside a region, for the report.

    Attributes:
        label: The region's label.
        x: The column of the tile's middle, in full-resolution pixels.
        y: The row of its middle, likewise.
        width: Its side, likewise.
        jpeg: Its pixels, as a JPEG file.
    """

    label: int
    x: int
    y: int
    width: int
    jpeg: bytes = field(repr=False)


@dataclass(frozen=True)
class Suggestion:
    """A square of a taught map in which a further stroke would help, since the model is unsure there.

    Attributes:
        label: The label that its middle has now.
        x: The column of its middle, in full-resolution pixels.
        y: The row of its middle, likewise.
        width: Its side, likewise.
        uncertainty: The mean of 1 less the label's probability.
        jpeg: Its pixels, as a JPEG file.
    """

    label: int
    x: int
    y: int
    width: int
    uncertainty: float
    jpeg: bytes = field(repr=False)


@dataclass(frozen=True)
class MappedPicture:
    """One picture's map, as listed in `TextureMap.pictures`.

    Label 0 is background, 1 to k are the textures or classes, and 255 is where the pixels could not be read.

    Attributes:
        name: The picture's path, or `#0` for the first array.
        stride: The side of a cell of the map, in pixels at the scale at which the picture was mapped.
        full_shape: The picture's height and width at full resolution.
        full_microns_per_pixel: The side of a full-resolution pixel, or None if the file states none.
        areas: Full-resolution pixels by label, for the labels that occur, 0 and 255 included.
        preview: What the report shows of the whole.
        examples: Typical tiles from inside each label's regions.
        labels_tiff: The path of the label TIFF or, if no folder was given, its bytes.
        uncertainty_tiff: The same for the uncertainty, or None if the model gives none.
        ground_areas: For a GeoTIFF, the square metres of each label in `areas`; otherwise None.
        full_meters_per_pixel: For a GeoTIFF, the width on the ground of the pixel in its middle; otherwise None.
        suggestions: For a taught map, the places where a further stroke would help most.
    """

    name: str
    stride: int
    full_shape: Shape
    full_microns_per_pixel: float | None
    areas: dict[int, int]
    preview: MapPreview = field(repr=False)
    examples: list[ExampleTile] = field(repr=False)
    labels_tiff: Path | bytes = field(repr=False)
    uncertainty_tiff: Path | bytes | None = field(repr=False)
    ground_areas: dict[int, float] | None = field(default=None, repr=False)
    full_meters_per_pixel: float | None = None
    suggestions: list[Suggestion] = field(default_factory=list, repr=False)

    @property
    def labels(self) -> Array:
        """Each cell's label, as uint8 of shape (rows, columns). It is decoded at each use."""
        return _read_tiff(self.labels_tiff)

    @property
    def uncertainty(self) -> Array | None:
        """Each cell's uncertainty as uint8 like `labels`, where 255 stands for 1. None if the model gives none."""
        return None if self.uncertainty_tiff is None else _read_tiff(self.uncertainty_tiff)

    @property
    def probability(self) -> Floats | None:
        """The probability of each of `labels`, as float32 of the same shape. None if the model gives none."""
        return None if (doubt := self.uncertainty) is None else ~doubt / np.float32(255)

    @cached_property
    def mapped_pixels(self) -> int:
        """The full-resolution pixels that are neither background nor damaged."""
        return sum(area for label, area in self.areas.items() if label not in (BACKGROUND, DAMAGED))

    def square_mm(self, label: int) -> float | None:
        """Get a label's area in square millimetres.

        Args:
            label: A value of `labels`.

        Returns:
            The area, or None if the file states no scale.
        """
        if (ground := self.square_m(label)) is not None:
            return ground * 1e6
        if self.full_microns_per_pixel is None:
            return None
        return self.areas.get(label, 0) * self.full_microns_per_pixel**2 / 1e6

    def square_m(self, label: int) -> float | None:
        """Get a label's area on the ground, in square metres.

        Args:
            label: A value of `labels`.

        Returns:
            The area, or None unless the picture is a GeoTIFF that states its unit.
        """
        return None if self.ground_areas is None else self.ground_areas.get(label, 0.0)

    def share(self, label: int) -> float | None:
        """Get a label's share of `mapped_pixels`.

        Args:
            label: A value of `labels`.

        Returns:
            The share, from 0 to 1, or None for background and damage.
        """
        if label in (BACKGROUND, DAMAGED):
            return None
        return self.areas.get(label, 0) / max(self.mapped_pixels, 1)


def _read_tiff(tiff: Path | bytes) -> Array:
    import tifffile

    return tifffile.imread(io.BytesIO(tiff) if isinstance(tiff, bytes) else tiff)


@dataclass(frozen=True, eq=False, repr=False)
class TextureMap(Result):
    """What `mottle.texture_map` returns: a map of each picture, and a table of the labels' areas.

    Attributes:
        pictures: The map of each picture that could be read.
        legend: Each label's name by its value, which means the same on every picture. Merged labels leave gaps.
            It has 254, `unfamiliar`, if the model marks windows that are unlike all its classes.
        reason: Why there are this many labels.
        model: The `Segmentation` or `TaughtModel` that was fitted, or the model that was given.
        intake: What was skipped or damaged, and notes on the run.
        colors: Red, green and blue by value: those of the annotations, or else mottle's own.
        score: For a run with annotations, how well the model did on held-out marks; otherwise None.
    """

    pictures: Sequence[MappedPicture]
    legend: Mapping[int, str]
    reason: str
    model: Model
    intake: Intake
    colors: Mapping[int, Color]
    score: StrokeScore | None = None

    @property
    def _labels(self) -> list[int]:
        return [label for label in sorted(self.legend) if not is_unfamiliar(label, self.legend)]

    @property
    def names(self) -> tuple[str, ...]:
        """The labels' names. Label n is `names[n - 1]`, which is empty if n was merged into another."""
        return tuple(self.legend.get(label, "") for label in range(1, max(self._labels, default=0) + 1))

    @property
    def k(self) -> int:
        """The number of labels, without `unfamiliar`."""
        return len(self._labels)

    @cached_property
    def table(self) -> Table:
        """A row for each label of each picture: `path`, `label`, `name`, `pixels`, `square_mm` and `share`.

        If any picture is a GeoTIFF, `square_m` follows.
        """
        legend, columns = full_legend(self.legend), list(AREA_COLUMNS)
        if any(each.ground_areas is not None for each in self.pictures):
            columns.append(GROUND_COLUMN)
        rows = [
            (each.name, n, name, each.areas.get(n, 0), each.square_mm(n), each.share(n), each.square_m(n))
            for each in self.pictures
            for n, name in legend.items()
        ]
        return Table(**{column: [row[index] for row in rows] for index, column in enumerate(columns)})

    def pixels_of(self, label: int) -> int:
        """Add up a label's area over all the pictures.

        Args:
            label: A value of `legend`, or 0 for background and 255 for damage.

        Returns:
            The number of full-resolution pixels.
        """
        return sum(each.areas.get(label, 0) for each in self.pictures)

    def square_m_of(self, label: int) -> float | None:
        """Add up a label's area on the ground over all the pictures.

        Args:
            label: A value of `legend`, or 0 for background and 255 for damage.

        Returns:
            The square metres, or None unless every picture is a GeoTIFF that states its unit.
        """
        areas = [area for each in self.pictures if (area := each.square_m(label)) is not None]
        return sum(areas) if areas and len(areas) == len(self.pictures) else None

    def save(self, path: str | PathLike[str]) -> None:
        """Save the model, which maps further pictures with the same labels.

        Args:
            path: The model file. It replaces only another model of its kind.
        """
        self.model.save(path)

    def summary(self) -> dict[str, Any]:
        """Return the figures that `--json` prints, with areas over all the pictures in the order of `names`."""
        square_m = [self.square_m_of(label) for label in range(1, len(self.names) + 1)]
        return {
            "k": self.k,
            "reason": self.reason,
            "names": [str(name) for name in self.names],
            "pictures": len(self.pictures),
            "pixels": [self.pixels_of(label) for label in range(1, len(self.names) + 1)],
            "square_m": None if None in square_m else square_m,
            "background_pixels": self.pixels_of(BACKGROUND),
            "unfamiliar_pixels": self.pixels_of(UNFAMILIAR) if is_unfamiliar(UNFAMILIAR, self.legend) else 0,
            "damaged_pixels": self.pixels_of(DAMAGED),
            **self._score_summary(),
            **super().summary(),
        }

    def _score_summary(self) -> dict[str, Any]:
        if self.score is None:
            return {}
        score, names = self.score, [self.legend[value] for value in self.score.classes.tolist()]
        recall, iou = (
            [None if np.isnan(share) else share for share in each.tolist()]
            for each in (score.recall, score.iou)
        )
        return {
            "balanced_accuracy": score.balanced_accuracy,
            "recall": dict(zip(names, recall, strict=True)),
            "iou": dict(zip(names, iou, strict=True)),
            "held_out": score.unit,
            "score": score.sentence(dict(self.legend)),
        }

    @property
    def _headline(self) -> str:
        return f"{counted(self.k, 'label')} on {counted(len(self.pictures), 'picture')}"
