"""What training, evaluating and predicting return."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import compress
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from mottle._core.arrays import Floats, Integers, Mask
from mottle.features.recipe import Recipe
from mottle.images.sources import Source
from mottle.learning.scoring import Score
from mottle.tasks.results import Intake, Result, Table

if TYPE_CHECKING:
    from mottle.images.inputs import Input
    from mottle.tasks.classify.model import Classifier


@dataclass(frozen=True, eq=False, repr=False)
class Predictions(Result):
    """A class for each picture that could be read."""

    sources: list[Source]
    classes: tuple[str, ...]
    probabilities: Floats
    """Shape (pictures, classes)."""

    unfamiliar: Mask
    recipe: Recipe
    intake: Intake

    @cached_property
    def predicted(self) -> Integers:
        """Each picture's index into `classes`."""
        return np.asarray(self.probabilities.argmax(axis=1))

    @cached_property
    def probability(self) -> Floats:
        return np.asarray(self.probabilities.max(axis=1))

    @cached_property
    def labels(self) -> list[str]:
        return [self.classes[index] for index in self.predicted]

    @cached_property
    def table(self) -> Table:
        return Table(
            path=[source.name for source in self.sources],
            label=self.labels,
            probability=self.probability,
            unfamiliar=self.unfamiliar,
        )

    def subset(self, keep: Mask) -> "Predictions":
        sources = list(compress(self.sources, keep))
        return replace(
            self, sources=sources, probabilities=self.probabilities[keep], unfamiliar=self.unfamiliar[keep]
        )

    def summary(self) -> dict[str, Any]:
        counts = np.bincount(self.predicted, minlength=len(self.classes)).tolist()
        return {
            "pictures": len(self.sources),
            "counts": dict(zip(self.classes, counts, strict=True)),
            "unfamiliar": int(self.unfamiliar.sum()),
            **super().summary(),
        }


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """Predictions for pictures that the predicting model had not seen, beside the truth."""

    predictions: Predictions
    truth: Integers
    """Each picture's index into ``predictions.classes``."""

    fold: Integers
    """Which held-out part each picture was in, from 0. All zero for a single split."""

    split: str
    """How the scored pictures were kept apart from the training ones, in plain words."""

    intake: Intake
    seen: int = 0
    """Pictures left out because the model was trained on them or on copies of them."""

    unit: Integers | None = None
    """Equal for pictures of one group and for copies, which count together in the interval."""

    @cached_property
    def score(self) -> Score:
        return Score.of(self.truth, self.predictions.probabilities, self.fold, self.unit)

    @property
    def accuracy(self) -> float:
        return self.score.accuracy

    @cached_property
    def table(self) -> Table:
        sources = self.predictions.sources
        return Table(
            path=[source.name for source in sources],
            label=[source.label for source in sources],
            predicted=self.predictions.labels,
            probability=self.predictions.probability,
            correct=self.predictions.predicted == self.truth,
            unfamiliar=self.predictions.unfamiliar,
            group=[source.group for source in sources],
            fold=self.fold + 1,
        )

    def summary(self) -> dict[str, Any]:
        score = self.score
        return {
            "accuracy": score.accuracy,
            "split": self.split,
            "interval": score.interval,
            "fold_accuracies": score.fold_accuracies.tolist(),
            "balanced_accuracy": score.balanced_accuracy,
            "chance": score.chance,
            "calibration_error": score.calibration_error,
            "scored": len(self.truth),
            "seen_in_training": self.seen,
            **super().summary(),
        }


@dataclass(frozen=True)
class Trial:
    """One pairing of features and classifier that training tried."""

    features: str
    classifier: str
    training_accuracy: float
    """On pictures it was fitted to."""

    seconds: float
    """To fit it to one fold's training rows and score the rest."""

    length: int
    """Feature values a picture."""

    held_out_accuracy: float = 0.0
    """On the folds that chose the model. The winner's figure flatters it, so it is not the score."""

    picture_seconds: float | None = None
    """To read one picture and compute its features. None for the mixes that ``auto`` tries on a sample."""

    size: int | None = None
    """Bytes of fitted arrays. None likewise."""

    chosen: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Training(Result):
    """A model fitted on all the training pictures, and an honest score of the way it was made."""

    model: "Classifier"
    evaluation: Evaluation | None
    """None only if there were too few distinct pictures to hold any out."""

    trials: list[Trial]
    """Best first."""

    sources: list[Source]
    """The pictures that the model was fitted on."""

    intake: Intake
    copies: int = 0
    """How many of the pictures are copies of an earlier one."""

    @property
    def accuracy(self) -> float | None:
        return None if self.evaluation is None else self.evaluation.accuracy

    @property
    def split(self) -> str:
        if self.evaluation is not None:
            return self.evaluation.split
        if not self.copies:
            return "not scored: too few pictures to hold any out"
        return (
            f"not scored: {self.copies:,} of the {len(self.sources):,} pictures are copies of others (re-encoded, "
            "resized, shifted, turned or retoned), which leaves too few distinct ones to hold any out"
        )

    @property
    def table(self) -> Table:
        """The held-out prediction for each scored picture."""
        return Table(path=[], label=[], predicted=[]) if self.evaluation is None else self.evaluation.table

    def predict(self, images: "Input", **options: Any) -> Predictions:
        return self.model.predict(images, **options)

    def save(self, path: str | PathLike[str]) -> None:
        self.model.save(path)

    def summary(self) -> dict[str, Any]:
        scored = (
            {"accuracy": None, "split": self.split} if self.evaluation is None else self.evaluation.summary()
        )
        return {
            **scored,
            "pictures": len(self.sources),
            "classes": list(self.model.classes),
            "features": self.model.features,
            "classifier": self.model.classifier,
            "trials": [asdict(trial) for trial in self.trials],
            **super().summary(),
        }
