"""A trained classifier."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

import numpy as np

from mottle.arrays import Floats, Integers, Mask, Range
from mottle.errors import DataError
from mottle.features.encoder import Encoder
from mottle.features.recipe import Recipe
from mottle.images.inputs import Data, Groups, collect_labelled
from mottle.images.sources import Collection
from mottle.learning.calibration import softmax
from mottle.learning.classifiers import Scorer
from mottle.learning.familiarity import Familiarity
from mottle.outputs import ModelKind
from mottle.parallel import Pool
from mottle.progress import counted
from mottle.tags import stored
from mottle.tasks.classify.holdout import of_known_classes
from mottle.tasks.classify.results import Evaluation, Predictions
from mottle.tasks.predictor import Predictor, answer_all
from mottle.tasks.reading import noted


@stored("classifier", sharpness="inverse_temperature", familiarity="novelty")
@dataclass(frozen=True, eq=False, repr=False)
class Classifier(Predictor[Predictions]):
    """Names pictures. Made by `mottle.train`, and opened by `mottle.load`."""

    kind: ClassVar[ModelKind] = "classifier"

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

    def evaluate(
        self,
        data: Data,
        labels: Any = None,
        *,
        groups: Groups = None,
        value_range: Range | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
    ) -> Evaluation:
        """Score the model on labelled pictures, leaving out any that it was trained on.

        ``groups`` is as in `mottle.train`. The split counts the pictures from groups that were in training.
        """
        collection = collect_labelled(data, labels, groups=groups)
        evaluation = self.score_on(collection.test or collection, Pool(workers, executor), value_range)
        # The model keeps digests, and no thumbnails to find near-copies by.
        return replace(evaluation, split=f"{evaluation.split}; altered copies of its pictures go unnoticed")

    def score_on(self, collection: Collection, pool: Pool, value_range: Range | None = None) -> Evaluation:
        """`evaluate`, for pictures that are already listed."""
        known = of_known_classes(collection, self.classes)
        predictions, seen = self._predict_and_recognize(known, self.recipe.with_range(value_range), pool)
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
            "holds": self.holdings(
                "features and digests of the training pictures, and the names of classes and groups"
            ),
            "recipe": self.recipe.spec,
        }

    def check(self) -> None:
        if len(set(self.classes)) != len(self.counts) or len(self.classes) != len(self.counts):
            raise ValueError("its classes do not match its arrays")
        if self.sharpness <= 0 or self.scorer.present.tolist() != list(range(len(self.classes))):
            raise ValueError("its scores do not match its classes")
        if not np.isfinite(self.answer(np.zeros((1, self.recipe.length), np.float32))[0]).all():
            raise ValueError("its probabilities are not numbers")

    def _predict(self, collection: Collection, recipe: Recipe, pool: Pool) -> Predictions:
        return self._predict_and_recognize(collection, recipe, pool)[0]

    def _predict_and_recognize(
        self, collection: Collection, recipe: Recipe, pool: Pool
    ) -> tuple[Predictions, Mask]:
        """The predictions, and which of the pictures were in training."""
        sources, (probabilities, unfamiliar), digests, _, intake = answer_all(
            collection, recipe, pool, self.answer
        )
        predictions = Predictions(sources, self.classes, probabilities, unfamiliar, recipe, intake)
        return predictions, np.isin(digests, self.digests)
