"""Reference pictures, ready to name others."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np

from mottle.arrays import Array, Floats, Mask
from mottle.features.encoder import Encoder
from mottle.features.recipe import Recipe
from mottle.images.sources import Collection
from mottle.learning.matcher import Divergence, Matcher, Verdict
from mottle.outputs import ModelKind
from mottle.parallel import Pool
from mottle.tags import stored
from mottle.tasks.matching.profiles import profiles
from mottle.tasks.matching.results import Matches
from mottle.tasks.predictor import Predictor, answer_all


@stored("references")
@dataclass(frozen=True, eq=False, repr=False)
class References(Predictor[Matches]):
    """Names pictures after the reference that each most resembles. Made by `mottle.match`."""

    kind: ClassVar[ModelKind] = "references"

    recipe: Recipe
    classes: tuple[str, ...]
    encoder: Encoder
    matcher: Matcher
    features: str
    divergence: Divergence
    picture_shape: tuple[int, int]
    """The median height and width of the references at full size."""

    names: tuple[str, ...]
    """Of the references, sorted by label."""

    thumbnails: Annotated[Array, "references side side 3"]
    profiles: Annotated[Floats, "references points"]
    """With the thumbnails, these let a report show the references when their files are gone."""

    def answer(self, rows: Floats) -> tuple[Floats, Mask]:
        verdict = self._judge(rows)
        return verdict.probabilities, verdict.unfamiliar

    def info(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "features": self.features,
            "divergence": self.divergence,
            "classes": dict(zip(self.classes, self.matcher.counts.tolist(), strict=True)),
            "pictures": len(self.names),
            "length": self.recipe.length,
            "holds": self.holdings("the features, file name and a small thumbnail of each reference"),
            "recipe": self.recipe.spec,
        }

    def check(self) -> None:
        counts = self.matcher.counts.tolist()
        if not len(set(self.classes)) == len(self.classes) == len(counts):
            raise ValueError("its classes do not match its arrays")
        if self.thumbnails.dtype != np.uint8 or not self.thumbnails.size or min(self.picture_shape) < 1:
            raise ValueError("its pictures are impossible")
        blank = np.zeros((1, self.recipe.length), np.float32)
        divergences, _ = self.matcher.likeness.compare(self.encoder.apply(blank))
        if not sum(counts) == len(self.names) == len(self.thumbnails) == divergences.shape[1]:
            raise ValueError("its references do not match its arrays")
        if profiles(self.recipe, blank).shape[1] != self.profiles.shape[1]:
            raise ValueError("its profiles do not match its recipe")

    def _predict(self, collection: Collection, recipe: Recipe, pool: Pool) -> Matches:
        def answer(rows: Floats) -> tuple[Array, ...]:
            return *self._judge(rows), profiles(recipe, rows)

        sources, answers, *_, intake = answer_all(collection, recipe, pool, answer)
        probabilities, divergences, nearest, unfamiliar, curves = answers
        return Matches(
            sources,
            self.classes,
            probabilities,
            unfamiliar,
            recipe,
            intake,
            self,
            divergences,
            nearest,
            curves,
        )

    def _judge(self, rows: Floats) -> Verdict:
        return self.matcher.judge(self.encoder.apply(rows))
