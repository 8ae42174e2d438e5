"""The results of enrolling, identifying, verifying and evaluating faces."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mottle._core.arrays import Floats, Integers, Mask
from mottle._core.display import counted
from mottle._core.geometry import Box
from mottle._core.threads import cached_property
from mottle.features.depth import Depth
from mottle.images.sources import Source
from mottle.tasks.base.reading import Intake
from mottle.tasks.base.results import Result, Table, reporting

UNKNOWN = "unknown"
STRANGER = -1
_ROC_POINTS = 200
_ROC_KEYS = ("threshold", "false_accepts", "true_accepts")


@dataclass(frozen=True, eq=False, repr=False)
class Enrollment(Result):
    """Who is in a gallery. Its table has a row for each person, with the columns `name` and `faces`.

    Attributes:
        people: Each person's number of faces, in order of enrolment.
        added: How many faces this call added.
        intake: The files that were skipped or ignored, and any notes.
    """

    people: dict[str, int]
    added: int
    intake: Intake

    @property
    def table(self) -> Table:
        return Table(name=list(self.people), faces=list(self.people.values()))

    def summary(self) -> dict[str, Any]:
        return {
            "people": self.people,
            "faces": sum(self.people.values()),
            "added": self.added,
            **super().summary(),
        }


@dataclass(frozen=True)
class FaceMatch:
    """One face and the enrolled person nearest to it. A picture without any face has only `source`.

    Attributes:
        source: The picture.
        box: The face's left, top, width and height in pixels, in the picture as a viewer shows it. It is the
            face's square as if upright, cut off at the picture's edge.
        nearest: The nearest person, however far.
        distance: The distance to that person's nearest face.
        known: Whether the distance is below the threshold.
        angle: How far the face leans, in degrees clockwise. None if the picture was taken as the face.
        corners: The (x, y) of the tilted square's corners, clockwise from the face's top left; or None likewise.
    """

    source: Source
    box: Box | None = None
    nearest: str | None = None
    distance: float | None = None
    known: bool = False
    angle: float | None = None
    corners: tuple[tuple[float, float], ...] | None = None

    @property
    def name(self) -> str | None:
        """The nearest person if they are near enough, or else None."""
        return self.nearest if self.known else None


@dataclass(frozen=True, eq=False, repr=False)
class Identifications(Result):
    """Who is in some pictures. Its table has a row for each face, and one for each picture without any.

    The columns are `path`, `name` (None for a stranger), `known`, `nearest`, `distance`, the face's box as `x`,
    `y`, `width` and `height`, and `note`, which is "no face found" or None.

    Attributes:
        found: The same rows as `FaceMatch` objects. A picture's faces go from left to right.
        threshold: The distance below which a face got a name.
        depth: How the pictures' values were scaled, so that a report reads them alike.
        intake: The files that were skipped or ignored, and any notes.
    """

    found: list[FaceMatch]
    threshold: float
    depth: Depth
    intake: Intake

    @cached_property
    def table(self) -> Table:
        found = self.found
        boxes = zip(*(each.box or (None,) * 4 for each in found), strict=True)
        return Table(
            path=[each.source.name for each in found],
            name=[each.name for each in found],
            known=np.array([each.known for each in found]),
            nearest=[each.nearest for each in found],
            distance=[each.distance for each in found],
            **dict(zip(("x", "y", "width", "height"), boxes, strict=True)),
            note=[None if each.box else "no face found" for each in found],
        )

    @cached_property
    def printable(self) -> Table:
        names = [each.name if each.known else UNKNOWN for each in self.found]
        return Table(**self.table.columns | {"name": names})

    def annotate(self, folder: str | PathLike[str]) -> list[Path]:
        """Save a copy of each picture, with its faces boxed and named.

        Args:
            folder: Where to save the copies, as `STEM.faces.jpg`. One replaces only an earlier copy of the
                same picture.

        Returns:
            The copies' paths, in the pictures' order.
        """
        return list(reporting("face_pages").annotate(self, folder))

    @property
    def _headline(self) -> str:
        return f"{counted(len(self), 'row')}, {int(self['known'].sum()):,} with a name"

    def summary(self) -> dict[str, Any]:
        return {
            "pictures": len({each.source for each in self.found}),
            "faces": sum(each.box is not None for each in self.found),
            "known": sum(each.known for each in self.found),
            "threshold": self.threshold,
            **super().summary(),
        }


@dataclass(frozen=True, eq=False, repr=False)
class Verification(Result):
    """Whether two pictures show one person. As a condition, it is `same`.

    Its table has one row, with the columns `same`, `distance` and `threshold`.

    Attributes:
        distance: The mean of the distances from each face to the other.
        threshold: The distance below which they count as one person.
        intake: Any notes on reading the pictures.
    """

    distance: float
    threshold: float
    intake: Intake

    @property
    def same(self) -> bool:
        """Whether the distance is below the threshold."""
        return self.distance < self.threshold

    def __bool__(self) -> bool:
        return self.same

    @property
    def table(self) -> Table:
        return Table(same=[self.same], distance=[self.distance], threshold=[self.threshold])

    @property
    def _headline(self) -> str:
        return "the same person" if self.same else "different people"

    def summary(self) -> dict[str, Any]:
        return {**self.table[0]._asdict(), **super().summary()}


@dataclass(frozen=True, eq=False, repr=False)
class FaceEvaluation(Result):
    """A gallery's score on labelled pictures that it has not enrolled. Anyone else counts as a stranger.

    Its table has a row for each picture, with the columns `path`, `label`, `nearest`, `distance`, `known` and
    `correct`.

    Attributes:
        sources: The pictures that were scored.
        boxes: The face's left, top, width and height in each.
        people: The names of the enrolled people.
        truth: Each picture's index into `people`, or -1 for a stranger; int64 of shape (pictures,).
        distances: From each picture to each person's nearest face; float32 of shape (pictures, people).
        threshold: The distance below which a face got a name.
        depth: How the pictures' values were scaled, so that a report reads them alike.
        seen: How many pictures were left out because they are enrolled, or are copies of enrolled ones.
        intake: The files that were skipped or ignored, and any notes.
    """

    sources: list[Source]
    boxes: list[Box]
    people: list[str]
    truth: Integers
    distances: Floats
    threshold: float
    depth: Depth
    seen: int
    intake: Intake

    @cached_property
    def nearest(self) -> Integers:
        """Each picture's nearest person, as an index into `people`; int64 of shape (pictures,)."""
        return np.asarray(self.distances.argmin(axis=1))

    @cached_property
    def distance(self) -> Floats:
        """The distance to that person; float32 of shape (pictures,)."""
        return np.asarray(self.distances.min(axis=1))

    @property
    def known(self) -> Mask:
        """Which pictures got a name; bool of shape (pictures,)."""
        return self.distance < self.threshold

    @property
    def correct(self) -> Mask:
        """Which pictures got the right name or, for a stranger, none; bool of shape (pictures,)."""
        return np.equal(np.where(self.known, self.nearest, STRANGER), self.truth)

    @property
    def accuracy(self) -> float | None:
        """Rank 1: the share of enrolled people's pictures whose nearest person is right; None without any."""
        return _share((self.nearest == self.truth)[self.truth != STRANGER])

    @property
    def named_right(self) -> float | None:
        """The share of enrolled people's pictures that got the right name; None without any."""
        return _share(self.correct[self.truth != STRANGER])

    @property
    def strangers_named(self) -> float | None:
        """The false-accept rate: the share of strangers' pictures that got a name; None without any."""
        return _share(self.known[self.truth == STRANGER])

    @property
    def split(self) -> str:
        """What was scored, in words."""
        strangers = int(np.sum(self.truth == STRANGER))
        enrolled = len(self.truth) - strangers
        return f"{counted(enrolled, 'picture')} of enrolled people and {strangers:,} of strangers, all new to the gallery"

    @cached_property
    def roc(self) -> list[tuple[float, float, float]]:
        """Points of (threshold, false-accept rate, true-accept rate), over every pair of a picture and a person."""
        own = self.truth[:, None] == np.arange(len(self.people))
        genuine, impostor = np.sort(self.distances[own]), np.sort(self.distances[~own])
        if not (len(genuine) and len(impostor)):
            return []
        ranks = np.unique(np.geomspace(1, len(impostor), _ROC_POINTS).round().astype(int)) - 1
        limits = np.unique(impostor[ranks])
        rates = (np.searchsorted(each, limits) / len(each) for each in (impostor, genuine))
        return list(zip(limits.tolist(), *(each.tolist() for each in rates), strict=True))

    @cached_property
    def table(self) -> Table:
        return Table(
            path=[source.name for source in self.sources],
            label=[source.label for source in self.sources],
            nearest=[self.people[index] for index in self.nearest],
            distance=self.distance,
            known=self.known,
            correct=self.correct,
        )

    @property
    def _headline(self) -> str:
        named = "" if self.named_right is None else f"{self.named_right:.1%} named right "
        return f"{named}({self.split})"

    def summary(self) -> dict[str, Any]:
        return {
            "accuracy": self.accuracy,
            "split": self.split,
            "named_right": self.named_right,
            "strangers_named": self.strangers_named,
            "threshold": self.threshold,
            "seen_in_gallery": self.seen,
            "mistakes": [row._asdict() for row in self.table if not row.correct],
            "roc": [dict(zip(_ROC_KEYS, point, strict=True)) for point in self.roc],
            **super().summary(),
        }


def _share(flags: Mask) -> float | None:
    return float(flags.mean()) if len(flags) else None
