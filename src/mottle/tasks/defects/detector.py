"""The saved model of `defects`, and the verdicts that it gives."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats, Mask, Range
from mottle._core.display import counted
from mottle._core.geometry import Box
from mottle._core.tags import stored
from mottle._core.threads import cached_property
from mottle.descriptors.surface import CELL
from mottle.errors import DataError
from mottle.features.good_surface import Map, merged
from mottle.images.bands import BandList
from mottle.images.inputs import Input, collect
from mottle.images.sources import Collection, Source
from mottle.io.model_file import Model
from mottle.io.outputs import ModelKind
from mottle.learning.alarms import Limits
from mottle.parallel import Pool
from mottle.tasks.base.reading import Intake, refuse_skipped, report_intake
from mottle.tasks.base.results import Result, Table, reporting
from mottle.tasks.defects.checks import Checks, read_each

_DECIMALS = 4
_BOX_SHARE, _LEAST_DROP = 2 / 3, 0.1
"""A box holds the adjoining cells whose scores lie below the worst by at most this share of its excess over 1."""


@stored("defect-detector")
@dataclass(frozen=True, eq=False, repr=False)
class Detector(Model):
    """What good pictures look like, and the limit past which one is defective. Any threads may share it.

    Attributes:
        false_alarms: The share of good pictures that was allowed to fail.
        promised_false_alarms: The most that can be expected of pictures like those it learnt from. With few
            pictures it is higher.
        good_pictures: How many good pictures it was made from.
        bad_pictures: How many pictures of known defects.
        picture_shape: The good pictures' usual height and width.
    """

    kind: ClassVar[ModelKind] = "defects"

    checks: Checks
    limits: Limits
    false_alarms: float
    promised_false_alarms: float
    good_pictures: int
    bad_pictures: int
    picture_shape: tuple[int, int]

    def predict(
        self,
        images: Input,
        *,
        value_range: Range | None = None,
        bands: BandList | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
    ) -> "Verdicts":
        """Inspect some pictures, or one frame.

        Args:
            images: Files, folders, manifests or arrays. Unusable pictures are skipped and listed in the result.
            value_range: Black and white in pictures deeper than 8 bits.
            bands: The bands to read, if not those that the model remembers: numbers from 1, ranges or names.
            workers: How many pictures to work on at once. By default, one for each core.
            executor: Runs the work in place of mottle's own threads.

        Returns:
            `Verdicts`, with each usable picture's verdict, its score and the box of its worst place.
        """
        return self.reading(value_range, bands).inspect(collect(images), Pool(workers, executor))

    def heat_map(
        self, image: Input, *, value_range: Range | None = None, bands: BandList | None = None
    ) -> Floats:
        """The score of every place in one picture.

        Args:
            image: A file or an array.
            value_range: Black and white, if it is deeper than 8 bits.
            bands: The bands to read, if not those that the model remembers.

        Returns:
            float32 of the picture's height and width, in squares of 8 pixels. Its highest is the picture's score.
        """
        sources = collect(image).sources
        if len(sources) > 1:
            raise DataError(
                f"a heat map is of one picture, and these are {len(sources):,}: give each in turn"
            )
        found, skipped = read_each(sources, self.reading(value_range, bands).heat, Pool(1), "Inspecting")
        refuse_skipped(skipped)
        pixels, cells = found[sources[0]]
        return cells.repeat(CELL, axis=0).repeat(CELL, axis=1)[: len(pixels), : pixels.shape[1]]

    def reading(self, value_range: Range | None, bands: BandList | None) -> "Detector":
        if value_range is None and bands is None:
            return self
        reader = self.checks.reader
        reader = replace(reader, depth=reader.depth.with_range(value_range).with_bands(bands))
        return replace(self, checks=replace(self.checks, reader=reader))

    def inspect(self, collection: Collection, pool: Pool) -> "Verdicts":
        found, skipped = read_each(collection.sources, self.worst_place, pool, "Inspecting")
        return Verdicts.of(found, [self] * len(found), report_intake(collection, skipped, len(found)))

    def worst_place(self, source: Source) -> tuple[float, Box]:
        pixels, heat = self.heat(source)
        _, score, _, place = cv2.minMaxLoc(heat)
        drop, flags = (
            max(_BOX_SHARE * (score - 1), _LEAST_DROP),
            cv2.FLOODFILL_FIXED_RANGE | cv2.FLOODFILL_MASK_ONLY,
        )
        cells = cv2.floodFill(heat, None, place, 0, drop, 0, flags | 8)[3]
        box, (left, top, *_) = Box(*cells).scaled(CELL).clipped(pixels.shape[:2]), source.box or (0, 0)
        return score, box._replace(left=box.left + left, top=box.top + top)

    def heat(self, source: Source) -> tuple[Array, Floats]:
        """A picture's scaled pixels, and the score of each of its finest cells."""
        pixels, maps = self.checks.look(source)
        scores = [Map(level, self.limits.scores(values, check)) for check, (level, values) in enumerate(maps)]
        return pixels, merged(scores)

    def info(self) -> dict[str, Any]:
        height, width = self.picture_shape
        return {
            "kind": self.kind,
            "pictures": self.good_pictures,
            "known_defects": self.bad_pictures,
            "picture_size": f"{width}×{height}",
            "bands": ", ".join(self.checks.reader.depth.bands.names) or None,
            "false_alarms": self.false_alarms,
            "promised_false_alarms": self.promised_false_alarms,
            "contents": "typical features of patches, and the good pictures' mean at an eighth of their size or less",
        }

    def check(self) -> None:
        reader = self.checks.reader
        if reader.depth.learnt is None or reader.channels != (reader.depth.bands.count or reader.channels):
            raise ValueError("its bands do not match")
        if not reader.depth.bands.count and reader.channels not in (1, 3):
            raise ValueError("its channels are neither grey nor colour")
        blank = np.zeros((CELL, CELL, reader.channels), np.uint8)
        with np.errstate(all="ignore"):
            maps = self.checks.maps(reader.describe(blank if reader.channels > 1 else blank[..., 0]))
        if len(maps) != len(self.limits.limits) or not all(0 <= each.level < reader.levels for each in maps):
            raise ValueError("its limits do not match its checks")


@dataclass(frozen=True, eq=False, repr=False)
class Verdicts(Result):
    """A verdict for each picture that could be read.

    The table has `path`, `verdict` (`good` or `defective`), `score`, and the box of the worst place: `x`, `y`, `width`
    and `height`, in the pixels of the whole picture.

    Attributes:
        sources: The pictures, each with its `name`.
        scores: Shape (pictures,). Higher is worse, and above 1 is defective.
        boxes: The `Box` of each one's worst place.
        intake: The pictures that were skipped, and notes.
    """

    sources: list[Source]
    scores: Floats
    boxes: list[Box]
    intake: Intake
    detectors: list[Detector] = field(repr=False)
    """The one that judged each picture, which for a held-out picture never saw it."""

    @staticmethod
    def of(found: dict[Source, tuple[float, Box]], detectors: list[Detector], intake: Intake) -> "Verdicts":
        scores, boxes = zip(*found.values(), strict=True)
        return Verdicts(list(found), np.round(scores, _DECIMALS), list(boxes), intake, detectors)

    @property
    def defective(self) -> Mask:
        """Bool of shape (pictures,)."""
        return np.asarray(self.scores > 1)

    @cached_property
    def table(self) -> Table:
        x, y, width, height = np.array(self.boxes, np.int64).reshape(-1, 4).T
        return Table(
            path=[source.name for source in self.sources],
            verdict=["defective" if each else "good" for each in self.defective],
            score=self.scores,
            x=x,
            y=y,
            width=width,
            height=height,
        )

    @property
    def _headline(self) -> str:
        return f"{counted(len(self.sources), 'picture')}, {int(self.defective.sum()):,} defective"

    def ranked(self, which: Array, *, highest_first: bool = True) -> "Verdicts":
        order = np.argsort(-self.scores if highest_first else self.scores, kind="stable")
        return self.chosen(order[which[order]])

    def chosen(self, indices: Sequence[int] | Array) -> "Verdicts":
        sources, boxes, detectors = (
            [each[n] for n in indices] for each in (self.sources, self.boxes, self.detectors)
        )
        return Verdicts(sources, self.scores[list(indices)], boxes, Intake(), detectors)  # type: ignore[arg-type]

    def save_heatmaps(self, folder: str | PathLike[str]) -> list[Path]:
        """Save each picture under its heat map, with its worst place boxed. A colour means one score in all.

        Args:
            folder: Where to save them, as `STEM.heat.jpg`, or `FOLDER-STEM.heat.jpg` if stems repeat across folders.
                One replaces only an earlier one of the same picture.

        Returns:
            Their paths, in the pictures' order.
        """
        return list(reporting("heat_maps").save_heatmaps(self, folder))

    def summary(self) -> dict[str, Any]:
        defective = int(self.defective.sum())
        counts = {"good": len(self.sources) - defective, "defective": defective}
        return {"pictures": len(self.sources), "counts": counts, **super().summary()}
