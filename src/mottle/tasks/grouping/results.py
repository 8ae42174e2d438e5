"""What grouping returns."""

from dataclasses import asdict, dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mottle._core.arrays import Floats, Integers, Mask
from mottle.images.inputs import Input
from mottle.images.sources import Source
from mottle.learning.clustering import Attempt
from mottle.tasks.grouping.folders import sort_into
from mottle.tasks.grouping.model import Assignments, Groups
from mottle.tasks.results import Intake, Result, Table


@dataclass(frozen=True, eq=False, repr=False)
class Grouping(Result):
    """A group for each picture that could be read."""

    model: Groups
    sources: list[Source]
    groups: Integers
    """From 1."""

    distance: Floats
    """From the middle of the picture's group; 1 is usual."""

    copies: Integers
    """Equal for duplicates and near-copies."""

    points: Floats
    """The first coordinates in which k-means saw each picture."""

    attempts: list[Attempt]
    reason: str
    """Why there are `k` groups."""

    intake: Intake

    @property
    def k(self) -> int:
        return len(self.model.centers)

    @property
    def outlier(self) -> Mask:
        return self.distance > self.model.fence

    @cached_property
    def original(self) -> Integers:
        """For each picture, the first of those that it is a copy of, or else itself."""
        return np.asarray(np.unique(self.copies, return_index=True)[1][self.copies])

    @cached_property
    def table(self) -> Table:
        names = [source.name for source in self.sources]
        return Table(
            path=names,
            group=self.groups,
            distance=self.distance,
            outlier=self.outlier,
            copy_of=[
                None if first == own else names[first] for own, first in enumerate(self.original.tolist())
            ],
        )

    def predict(self, images: Input, **options: Any) -> Assignments:
        return self.model.predict(images, **options)

    def save(self, path: str | PathLike[str]) -> None:
        self.model.save(path)

    def copy_to(self, folder: str | PathLike[str]) -> list[Path]:
        """Copy each file into its group's folder below ``folder``. Nothing is moved, changed or overwritten."""
        return sort_into(Path(folder), self.sources, self.groups, link=False)

    def link_to(self, folder: str | PathLike[str]) -> list[Path]:
        """Like `copy_to`, with symbolic links."""
        return sort_into(Path(folder), self.sources, self.groups, link=True)

    def summary(self) -> dict[str, Any]:
        return {
            "k": self.k,
            "reason": self.reason,
            "pictures": len(self.sources),
            "sizes": np.bincount(self.groups, minlength=self.k + 1)[1:].tolist(),
            "outliers": int(self.outlier.sum()),
            "copies": len(self.copies) - len(np.unique(self.copies)),
            "features": self.model.features,
            "tried": [asdict(attempt) for attempt in self.attempts],
            **super().summary(),
        }
