"""Groups that were found among some pictures, to which new pictures can be assigned."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np

from mottle._core.arrays import Floats, Integers, Mask
from mottle._core.tags import stored
from mottle.features.encoder import Encoder
from mottle.features.recipe import Recipe
from mottle.images.sources import Collection
from mottle.io.outputs import ModelKind
from mottle.learning.clustering import Manifold, nearest
from mottle.learning.distances import squared_euclidean
from mottle.learning.scoring import softmax
from mottle.parallel import Pool
from mottle.tasks.classify.results import Predictions
from mottle.tasks.predictor import Predictor, answer_all
from mottle.tasks.results import Table


class Placed(NamedTuple):
    """Where some pictures fall."""

    points: Floats
    group: Integers
    """From 0."""

    distance: Floats
    """From the group's mean features, in units of its members' median."""


@dataclass(frozen=True, eq=False, repr=False)
class Assignments(Predictions):
    """Predictions whose labels are the numbers of groups."""

    @cached_property
    def table(self) -> Table:
        return Table(**super().table.columns, group=self.predicted + 1)


@stored("groups")
@dataclass(frozen=True, eq=False, repr=False)
class Groups(Predictor[Assignments]):
    """Assigns pictures to groups, which are numbered from 1, largest first."""

    kind: ClassVar[ModelKind] = "groups"

    recipe: Recipe
    features: str
    encoder: Encoder
    manifold: Manifold | None
    centers: Annotated[Floats, "groups coordinates"]
    variance: float
    """Of the points about their centres."""

    means: Annotated[Floats, "groups features"]
    radii: Annotated[Floats, "groups"]
    fence: float
    """The `Placed.distance` past which a picture is an outlier."""

    picture_shape: tuple[int, int]
    """The grouped pictures' median height and width."""

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(str(number + 1) for number in range(len(self.centers)))

    def place(self, rows: Floats) -> Placed:
        encoded = self.encoder.apply(rows)
        points = self.manifold.apply(encoded) if self.manifold else encoded
        index = nearest(points, self.centers)[0]
        return Placed(points, index, np.linalg.norm(encoded - self.means[index], axis=1) / self.radii[index])

    def answer(self, rows: Floats) -> tuple[Floats, Mask]:
        """Each row's share in each group, as if the groups were equal Gaussians; and whether it is an outlier."""
        placed = self.place(rows)
        return softmax(
            -squared_euclidean(placed.points, self.centers), 0.5 / self.variance
        ), placed.distance > self.fence

    def info(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "features": self.features,
            "groups": len(self.centers),
            "holds": self.holdings(
                "the mean features of each group, and reduced features of a sample of the pictures"
            ),
            "recipe": self.recipe.spec,
        }

    def check(self) -> None:
        if min(self.variance, self.radii.min()) <= 0:
            raise ValueError("its groups have no extent")
        if not np.isfinite(self.answer(np.zeros((1, self.recipe.length), np.float32))[0]).all():
            raise ValueError("its probabilities are not numbers")

    def _predict(self, collection: Collection, recipe: Recipe, pool: Pool) -> Assignments:
        sources, (probabilities, unfamiliar), *_, intake = answer_all(collection, recipe, pool, self.answer)
        return Assignments(sources, self.classes, probabilities, unfamiliar, recipe, intake)
