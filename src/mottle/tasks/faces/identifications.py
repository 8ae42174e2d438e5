"""What enrolling, identifying, verifying and evaluating faces return."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mottle._core.arrays import Floats, Integers, Mask
from mottle._core.forking import cached_property
from mottle._core.geometry import Box
from mottle._core.progress import counted
from mottle.features.depth import Depth
from mottle.images.sources import Source
from mottle.tasks.base.reading import Intake
from mottle.tasks.base.results import Result, Table, reporting

UNKNOWN = "unknown"
STRANGER = -1
_ROC_POINTS = 200


@dataclass(frozen=True, eq=False, repr=False)
class Roster(Result):
    """Who is enrolled."""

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
class Found:
    """One face, or with only ``source`` set, a picture in which there is none."""

    source: Source
    box: Box | None = None
    nearest: str | None = None
    distance: float | None = None
    known: bool = False

    @property
    def name(self) -> str | None:
        return self.nearest if self.known else None


@dataclass(frozen=True, eq=False, repr=False)
class Identifications(Result):
    """A row for each face, and one for each picture without any. A stranger's ``name`` is None."""

    found: list[Found]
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
        return Table(
            **self.table.columns | {"name": [each.name if each.known else UNKNOWN for each in self.found]}
        )

    def annotate(self, folder: str | PathLike[str]) -> list[Path]:
        """Save a copy of each picture in ``folder``, with its faces boxed and named."""
        return list(reporting().annotate(self, folder))

    def summary(self) -> dict[str, Any]:
        return {
            "pictures": len({each.source for each in self.found}),
            "faces": sum(each.box is not None for each in self.found),
            "known": sum(each.known for each in self.found),
            "threshold": self.threshold,
            **super().summary(),
        }


@dataclass(frozen=True, eq=False, repr=False)
class Verdict(Result):
    """Whether two pictures show one person. As a condition, it is `same`."""

    distance: float
    threshold: float
    intake: Intake

    @property
    def same(self) -> bool:
        return self.distance < self.threshold

    def __bool__(self) -> bool:
        return self.same

    @property
    def table(self) -> Table:
        return Table(same=[self.same], distance=[self.distance], threshold=[self.threshold])

    def summary(self) -> dict[str, Any]:
        return {**self.table[0]._asdict(), **super().summary()}


@dataclass(frozen=True, eq=False, repr=False)
class FaceEvaluation(Result):
    """How a gallery does on labelled pictures that it has not enrolled. Other people's count as strangers."""

    sources: list[Source]
    boxes: list[Box]
    people: list[str]
    truth: Integers
    """Each picture's index into `people`, or `STRANGER`."""

    distances: Floats
    """Shape (pictures, people)."""

    threshold: float
    depth: Depth
    seen: int
    intake: Intake

    @cached_property
    def nearest(self) -> Integers:
        return np.asarray(self.distances.argmin(axis=1))

    @cached_property
    def distance(self) -> Floats:
        return np.asarray(self.distances.min(axis=1))

    @property
    def known(self) -> Mask:
        return self.distance < self.threshold

    @property
    def correct(self) -> Mask:
        """Named right or, for a stranger, not named."""
        return np.equal(np.where(self.known, self.nearest, STRANGER), self.truth)

    @property
    def accuracy(self) -> float | None:
        """Rank 1: the share of enrolled people's pictures whose nearest person is right."""
        return _share((self.nearest == self.truth)[self.truth != STRANGER])

    @property
    def named_right(self) -> float | None:
        return _share(self.correct[self.truth != STRANGER])

    @property
    def strangers_named(self) -> float | None:
        return _share(self.known[self.truth == STRANGER])

    @property
    def split(self) -> str:
        strangers = int(np.sum(self.truth == STRANGER))
        enrolled = len(self.truth) - strangers
        return f"{counted(enrolled, 'picture')} of enrolled people and {strangers:,} of strangers, all new to the gallery"

    @cached_property
    def roc(self) -> list[tuple[float, float, float]]:
        """Threshold, false-accept rate and true-accept rate, over every pair of a picture and a person."""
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

    def summary(self) -> dict[str, Any]:
        return {
            "accuracy": self.accuracy,
            "split": self.split,
            "named_right": self.named_right,
            "strangers_named": self.strangers_named,
            "threshold": self.threshold,
            "seen_in_gallery": self.seen,
            "mistakes": [row._asdict() for row in self.table if not row.correct],
            "roc": [
                dict(zip(("threshold", "false_accepts", "true_accepts"), point, strict=True))
                for point in self.roc
            ],
            **super().summary(),
        }


def _share(flags: Mask) -> float | None:
    return float(flags.mean()) if len(flags) else None
