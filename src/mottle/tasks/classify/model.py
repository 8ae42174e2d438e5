"""A trained classifier."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

import numpy as np

from mottle.arrays import Floats, Integers, Mask
from mottle.errors import DataError
from mottle.features.depth import Range
from mottle.features.encoder import Encoder
from mottle.features.extraction import Extracted
from mottle.features.recipe import Recipe
from mottle.images.inputs import Data, Input, collect, collect_labelled
from mottle.images.sources import Collection, Skipped
from mottle.learning.calibration import softmax
from mottle.learning.classifiers import Scorer
from mottle.learning.familiarity import Familiarity
from mottle.parallel import Pool
from mottle.progress import counted
from mottle.tasks.classify.results import Evaluation, Predictions
from mottle.tasks.reading import answer_in_batches, noted
from mottle.tasks.storage import Model


@dataclass(frozen=True, eq=False, repr=False)
class Classifier(Model):
    """Names pictures. Made by `mottle.train`, and opened by `mottle.load`."""

    kind: ClassVar[str] = "classifier"

    recipe: Recipe
    classes: tuple[str, ...]
    encoder: Encoder
    """For the recipe's first blocks. Any others serve only `familiarity`."""

    scorer: Scorer
    sharpness: float
    familiarity: Familiarity
    features: str
    classifier: str
    counts: Annotated[Integers, "classes"]
    """Training pictures of each class."""

    digests: Annotated[Integers, "pictures"]
    """Of the training pictures' content, sorted, so that `evaluate` can leave them out."""

    groups: tuple[str, ...]
    picture_shape: tuple[int, int]
    """The training pictures' median height and width."""

    accuracy: float | None = None
    split: str | None = None

    def predict(
        self,
        images: Input,
        *,
        value_range: Range | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
    ) -> Predictions:
        """A label, its probability and whether the picture is unfamiliar, for each picture that can be read."""
        return self._predict(collect(images), value_range, Pool(workers, executor))[0]

    def evaluate(
        self,
        data: Data,
        labels: Any = None,
        *,
        value_range: Range | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
    ) -> Evaluation:
        """Score the model on labelled pictures, leaving out any that it was trained on."""
        collection = collect_labelled(data, labels)
        return self.score_on(collection.test or collection, Pool(workers, executor), value_range)

    def score_on(self, collection: Collection, pool: Pool, value_range: Range | None = None) -> Evaluation:
        """`evaluate`, for pictures that are already listed."""
        predictions, seen = self._predict(self._known_classes(collection), value_range, pool)
        if seen.all():
            raise DataError(
                f"the model was trained on all {len(seen):,} of these pictures: give new ones to score"
            )
        intake, predictions = predictions.intake, predictions.subset(~seen)
        split = f"{counted(len(predictions.sources), 'separate picture')} that the model was not trained on"
        if seen.any():
            intake += noted(f"Left out {counted(int(seen.sum()), 'picture')} that the model was trained on.")
        groups = set(self.groups)
        if related := sum(source.group in groups for source in predictions.sources):
            split += f", though {related:,} are from groups that it was trained on, which flatters the score"
        index = {label: number for number, label in enumerate(self.classes)}
        truth = np.array([index[str(source.label)] for source in predictions.sources])
        return Evaluation(predictions, truth, np.zeros_like(truth), split, intake, int(seen.sum()))

    def answer(self, rows: Floats) -> tuple[Floats, Mask]:
        """Class probabilities and unfamiliarity for rows of the recipe."""
        encoded = self.encoder.apply(rows)
        scores = self.scorer.scores(encoded, len(self.classes))
        blocks = self.encoder.split(encoded)
        blocks += [rows[:, span] for span in self.recipe.spans[len(blocks) :]]
        return softmax(scores, self.sharpness), self.familiarity.unfamiliar(blocks)

    def info(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "features": self.features,
            "classifier": self.classifier,
            "classes": dict(zip(self.classes, self.counts.tolist(), strict=True)),
            "pictures": int(self.counts.sum()),
            "accuracy": self.accuracy,
            "split": self.split,
            "length": self.recipe.length,
            "recipe": self.recipe.spec,
        }

    def check(self) -> None:
        if len(set(self.classes)) != len(self.counts) or len(self.classes) != len(self.counts):
            raise ValueError("its classes do not match its arrays")
        if self.sharpness <= 0 or self.scorer.present.tolist() != list(range(len(self.classes))):
            raise ValueError("its scores do not match its classes")
        self.answer(np.zeros((1, self.recipe.length), np.float32))

    def _predict(
        self, collection: Collection, value_range: Range | None, pool: Pool
    ) -> tuple[Predictions, Mask]:
        def answer(batch: Extracted) -> tuple[Floats, Mask, Integers]:
            return *self.answer(batch.rows), batch.digests

        recipe = self.recipe.with_range(value_range)
        sources, answers, intake = answer_in_batches(collection, recipe, pool, answer)
        probabilities, unfamiliar, digests = map(np.concatenate, zip(*answers, strict=True))
        predictions = Predictions(sources, self.classes, probabilities, unfamiliar, recipe, intake)
        return predictions, np.isin(digests, self.digests)

    def _known_classes(self, collection: Collection) -> Collection:
        known = set(self.classes)
        sources = [source for source in collection.sources if source.label in known]
        others = [source for source in collection.sources if source.label not in known]
        if others and not sources:
            if others[0].label is None:
                raise DataError("these pictures have no labels, so they cannot be scored: use predict")
            raise DataError(
                f"the model knows none of these classes (such as {others[0].label!r}); its own are "
                + ", ".join(map(repr, self.classes[:10]))
            )
        skipped = [
            Skipped(
                source.name, f"the model has no class {source.label!r}" if source.label else "it has no label"
            )
            for source in others
        ]
        return replace(collection, sources=sources, skipped=collection.skipped + skipped)
