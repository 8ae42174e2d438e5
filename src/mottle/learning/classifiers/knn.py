"""Nearest neighbours."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from mottle._core.arguments import require_between
from mottle._core.arrays import Floats, Integers
from mottle._core.tags import stored
from mottle.learning.classifiers.base import Learner
from mottle.learning.distances import Distance, pairwise


@stored("nearest-neighbors")
@dataclass(frozen=True, eq=False)
class NeighborsHead:
    references: Annotated[Floats, "references features"]
    """Sorted by class."""

    starts: Annotated[Integers, "classes"]
    """The first reference of each class."""

    neighbors: int
    distance: Distance

    @property
    def width(self) -> int:
        return len(self.references)

    def scores(self, rows: Floats) -> Floats:
        """Votes, plus the nearest distance over each class's nearest, which breaks ties and grades one vote."""
        distances = pairwise(rows, self.references, self.distance)
        nearest = np.minimum.reduceat(distances, self.starts, axis=1) + np.float32(1e-12)
        closeness = nearest.min(axis=1, keepdims=True) / nearest
        if self.neighbors == 1:
            return np.asarray(closeness)
        voters = np.zeros(distances.shape, np.float32)
        np.put_along_axis(
            voters, np.argpartition(distances, self.neighbors - 1)[:, : self.neighbors], 1, axis=1
        )
        return np.asarray(np.add.reduceat(voters, self.starts, axis=1) + 0.99 * closeness)


@dataclass(frozen=True)
class KNN(Learner):
    """A vote among the nearest training pictures."""

    name: ClassVar[str] = "knn"
    neighbors: int = 1
    distance: Distance = "euclidean"

    def __post_init__(self) -> None:
        require_between("neighbors", self.neighbors, 1, 10_000)

    def fit(self, rows: Floats, labels: Integers) -> NeighborsHead:
        order = np.argsort(labels, kind="stable")
        starts = np.unique(labels[order], return_index=True)[1]
        return NeighborsHead(rows[order], starts, min(self.neighbors, len(rows)), self.distance)
