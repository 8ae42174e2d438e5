"""A trained classifier, and its evaluation on labelled pictures."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, BinaryIO, ClassVar, Self

import numpy as np

from mottle._core.arrays import Floats, Integers, Mask, Range
from mottle._core.tags import stored
from mottle.errors import DataError
from mottle.features import copies
from mottle.features.encoder import Encoder
from mottle.features.extraction import Extraction
from mottle.features.recipe import Recipe
from mottle.features.worker import Transform
from mottle.images.bands import BandList
from mottle.images.inputs import Data, collect_labelled
from mottle.images.patterns import GroupsLike, LabelsLike
from mottle.images.sources import Collection
from mottle.io.outputs import ModelKind
from mottle.learning.classifiers import FittedClassifier
from mottle.learning.decisions import RecallThreshold, faded, reweighted
from mottle.learning.novelty import NoveltyDetector
from mottle.learning.scoring import softmax
from mottle.learning.splits import factorize, merge_groups
from mottle.parallel import Pool
from mottle.tasks.base.models import Predictions, Predictor, predict_in_batches
from mottle.tasks.classify.evaluation import Evaluation
from mottle.tasks.classify.picture_index import PictureIndex
from mottle.tasks.classify.scale_check import Answers, SizeRange
from mottle.tasks.classify.screening import (
    TrainingPictures,
    describe_test,
    note_left_out,
    of_known_classes,
    outside_groups,
)

_LARGE_MODEL_PICTURES = 1000
"""From this many, padding a lone picture to a whole batch would take longer than describing it."""


@stored("classifier")
@dataclass(frozen=True, eq=False, repr=False)
class Classifier(Predictor[Predictions]):
    """Names pictures. Made by `mottle.train`, and opened by `mottle.load`.

    Attributes:
        classes: The labels, in the order of the columns of probabilities.
        features: The features that it uses, as a spec.
        recipe: The fixed steps from a file to its features.
        classifier: The classifier with its options, as text.
        accuracy: The held-out accuracy that training measured, if it could.
        split: How pictures were held out for that, in plain words.
        groups: The names of the training pictures' groups.
        augmentation: The kinds of change that it was taught to ignore.
        threshold: The threshold that `recall` set, if that was given.
        microns_per_pixel: The scale that its pictures state, if they agree on one.
    """

    kind: ClassVar[ModelKind] = "classifier"

    recipe: Recipe
    classes: tuple[str, ...]
    encoder: Encoder
    """For the recipe's first blocks. Any others serve only `novelty`."""

    scorer: FittedClassifier
    inverse_temperature: float
    novelty: NoveltyDetector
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
    signatures: Annotated[Integers, "signed bytes"] | None = None
    """Of the training pictures, so that `evaluate` can leave out their copies. Files of format 1 have none."""

    sides: SizeRange | None = None
    """The sizes that it was trained on. None if its features do not depend on size, and in files of format 1."""

    group_pattern: str | None = None
    """What found the `groups` in the training paths, if a regular expression did."""

    augmentation: tuple[str, ...] = ()
    class_weights: Annotated[Floats, "classes"] | None = None
    """What each class's probability is multiplied by, so that rare classes count."""

    fades: bool = False
    """Whether probabilities fall toward chance as novelty grows. They do in all but older files."""

    threshold: RecallThreshold | None = None
    roughness: tuple[float, float] | None = None
    """If given, the recipe's last block is the roughness. Below these bounds lie blanks, and above them noise."""

    picture_index: PictureIndex | None = None
    """For a report to show the nearest training pictures. None if those were arrays, and in older files."""

    microns_per_pixel: float | None = None

    @property
    def estimator(self) -> Any:
        """The fitted clone of the scikit-learn classifier that `mottle.train` was given. None for a named one."""
        return getattr(self.scorer.fitted, "estimator", None)

    def evaluate(
        self,
        data: Data,
        labels: LabelsLike = None,
        *,
        groups: GroupsLike = None,
        value_range: Range | None = None,
        bands: BandList | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
    ) -> Evaluation:
        """Score the model on labelled pictures.

        Those that it was trained on, their copies, and pictures from its training groups are left out and counted.

        Args:
            data: Labelled pictures, in any form that `mottle.train` takes.
            labels: One for each picture, or a regular expression that finds it in the picture's path.
            groups: As in `mottle.train`, whose pattern is the default wherever it matches.
            value_range: Black and white in pictures deeper than 8 bits. By default, as in training.
            bands: The bands to read, if not those that the model remembers: numbers from 1, ranges or names.
            workers: How many threads read pictures; by default one for each core.
            executor: Where to read pictures instead.

        Returns:
            The predictions and their score.

        Raises:
            DataError: If no picture is both new to the model and of a class that it knows.
        """
        pattern = self.group_pattern if groups is None else None
        collection = collect_labelled(data, labels, groups=groups, classes=self.classes, try_groups=pattern)
        known = of_known_classes(collection.test or collection, self.classes)
        held_out, left_out = outside_groups(known, self.groups)
        if held_out is None:
            raise DataError(
                f"all {len(known.sources):,} of these pictures are from groups that the model was trained on, such "
                f"as {known.sources[0].group!r}: give others to score, or --groups none if only the names are equal"
            )
        evaluation = self.score_on(held_out, Pool(workers, executor), value_range, bands)
        if evaluation is None:
            raise DataError(
                f"the model was trained on all {len(held_out.sources):,} of these pictures, or on copies of them: "
                "give new ones to score"
            )
        return replace(evaluation, intake=left_out + evaluation.intake)

    def score_on(
        self,
        collection: Collection,
        pool: Pool,
        value_range: Range | None = None,
        bands: BandList | None = None,
        trained: TrainingPictures | None = None,
    ) -> Evaluation | None:
        """`evaluate`, for listed pictures of known classes. None if it was trained on them all.

        ``trained`` has the training pictures' thumbnails, which tell copies more surely than signatures do.
        """
        recipe = self.recipe.with_range(value_range).with_bands(bands).with_default_range()
        extraction = Extraction(collection.sources, recipe, pool, fingerprints=True)
        predictions = self._predictions(collection, extraction, pool)
        pictures, digests = copies.CopyFeatures.of(extraction.fingerprints, pool), extraction.digests
        identical = np.isin(digests, self.digests)
        if trained is None:
            sets, seen = copies.cluster_copies(pictures, digests, pool), identical
            if self.signatures is not None:
                seen = seen | copies.match_signatures(self.signatures, pictures, pool)
            seen = np.isin(sets, sets[seen])
        else:
            sets, seen = trained.copies_among(pictures, digests, pool)
        if seen.all():
            return None
        intake, predictions = predictions.intake + note_left_out(identical, seen), predictions.subset(~seen)
        sources = predictions.sources
        split = describe_test(sources, self.groups, checked=self.signatures is not None)
        index = {label: number for number, label in enumerate(self.classes)}
        truth = np.array([index[str(source.label)] for source in sources])
        group_ids = merge_groups(factorize(source.group for source in sources), sets[~seen])
        return Evaluation(
            predictions,
            truth,
            np.zeros_like(truth),
            split,
            intake,
            int(seen.sum()),
            group_ids,
            self.threshold,
        )

    def predict_rows(self, rows: Floats) -> tuple[Floats, Mask]:
        probabilities, novelty = self._probabilities_and_novelty(rows)
        return probabilities, novelty > self.novelty.limit

    def _probabilities_and_novelty(self, rows: Floats) -> tuple[Floats, Floats]:
        encoded = self.encoder.apply(rows)
        scores = self.scorer.scores(encoded, len(self.classes))
        blocks = self.encoder.split(encoded)
        blocks += [rows[:, span] for span in self.recipe.spans[len(blocks) : -1 if self.roughness else None]]
        probabilities = reweighted(softmax(scores, self.inverse_temperature), self.class_weights)
        novelty = self.novelty.score(blocks)
        if self.roughness:
            roughness = rows[:, self.recipe.spans[-1]]
            novelty = np.where((roughness.clip(*self.roughness) == roughness).all(axis=1), novelty, np.inf)
        return faded(probabilities, novelty / self.novelty.limit) if self.fades else probabilities, novelty

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model file, which `mottle.load` opens. It can find the training pictures from its own folder.

        Args:
            path: Where to write. An existing file is replaced only if it is a classifier.

        Raises:
            OutputError: If the path is taken, or the model holds a function or a scikit-learn classifier.
        """
        index = self.picture_index and self.picture_index.relative_to(Path(path))
        super(Classifier, replace(self, picture_index=index)).save(path)

    def write(self, stream: BinaryIO) -> None:
        """Write the model file's bytes. It may be passed on, so it never holds an absolute path."""
        index = self.picture_index if self.picture_index and self.picture_index.is_relative else None
        super(Classifier, replace(self, picture_index=index)).write(stream)

    def opened_from(self, file: Path) -> Self:
        return replace(self, picture_index=self.picture_index and self.picture_index.resolved_from(file))

    def info(self) -> dict[str, Any]:
        signed = "" if self.signatures is None else ", signatures"
        signed += "" if self.picture_index is None else ", digests of the paths"
        return {
            "kind": self.kind,
            "features": self.features,
            "classifier": self.classifier,
            "classes": dict(zip(self.classes, self.counts.tolist(), strict=True)),
            "pictures": int(self.counts.sum()),
            "accuracy": self.accuracy,
            "split": self.split,
            "augmentation": ", ".join(self.augmentation) or None,
            "threshold": self.threshold
            and f"{self.classes[self.threshold.index]} from a probability of {self.threshold.probability:.3g}",
            **self.describe_pictures(),
            "length": self.recipe.length,
            "holds": self.describe_contents(
                f"features{signed} and digests of the training pictures, and the names of classes and groups"
            ),
            "recipe": self.recipe.spec,
        }

    def check(self) -> None:
        if len(set(self.classes)) != len(self.counts) or len(self.classes) != len(self.counts):
            raise ValueError("its classes do not match its arrays")
        if self.inverse_temperature <= 0 or self.scorer.present.tolist() != list(range(len(self.classes))):
            raise ValueError("its scores do not match its classes")
        if self.class_weights is not None and not (self.class_weights.min() >= 0 < self.class_weights.max()):
            raise ValueError("its class weights are impossible")
        if self.threshold and self.threshold.index not in range(len(self.classes)):
            raise ValueError("its threshold is for no class")
        if self.sides is not None:
            self.sides.check()
        if self.signatures is not None:
            copies.check_signatures(self.signatures)
            if len(self.signatures) != self.counts.sum():
                raise ValueError("its signatures do not match its pictures")
        blank = np.zeros((1, self.recipe.length), np.float32)
        if self.picture_index is not None:
            self.picture_index.check(self.encoder.apply(blank), self.scorer)
        if not np.isfinite(self.predict_rows(blank)[0]).all():
            raise ValueError("its probabilities are not numbers")

    def decide(self, probabilities: Floats) -> Integers:
        return self.threshold.decide(probabilities) if self.threshold else super().decide(probabilities)

    def _predict(self, collection: Collection, recipe: Recipe, pool: Pool) -> Predictions:
        return self._predictions(collection, Extraction(collection.sources, recipe, pool), pool)

    def _predictions(self, collection: Collection, extraction: Extraction, pool: Pool) -> Predictions:
        (probabilities, novelty), intake = predict_in_batches(
            collection,
            extraction,
            self._probabilities_and_novelty,
            pad=len(self.digests) < _LARGE_MODEL_PICTURES,
            is_thread_safe=self.estimator is None,
        )
        sources, shapes, recipe = extraction.sources, extraction.shapes, extraction.recipe
        limit = self.novelty.limit

        def answer_again(which: Mask, transform: Transform) -> Answers:
            answers, rows = (
                Answers(np.full(len(sources), -1), np.full(len(sources), np.inf)),
                np.flatnonzero(which),
            )
            if len(rows):
                position = {sources[row]: row for row in rows}
                again = Extraction(list(position), recipe, pool, transform=transform)
                (rescored, scores), _ = predict_in_batches(
                    Collection(list(position)),
                    again,
                    self._probabilities_and_novelty,
                    is_thread_safe=self.estimator is None,
                )
                read = [position[source] for source in again.sources]
                answers.predicted[read], answers.novelty[read] = rescored.argmax(axis=1), scores
            return answers

        if self.sides is None:
            unfamiliar = novelty > limit
        else:
            unfamiliar = self.sides.unfamiliar(
                shapes,
                Answers(probabilities.argmax(axis=1), novelty),
                limit,
                answer_again,
                any_scale="scale" in self.augmentation,
            )
        decided = self.decide(probabilities)
        return Predictions(
            sources, self.classes, probabilities, unfamiliar, recipe, intake, _decided=decided, predictor=self
        )
