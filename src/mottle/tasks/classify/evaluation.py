"""Held-out predictions beside the truth, and their score."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from mottle._core.arrays import Integers
from mottle._core.display import counted
from mottle._core.threads import cached_property
from mottle.learning.decisions import RecallThreshold
from mottle.learning.scoring import OperatingPoint, Score
from mottle.learning.splits import factorize
from mottle.tasks.base.models import Predictions
from mottle.tasks.base.reading import Intake
from mottle.tasks.base.results import Result, Table


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """Predictions for pictures that the predicting model had not seen, beside the truth.

    The table's columns are `path`, `label`, `predicted`, `probability`, `correct`, `unfamiliar`, `group` and `fold`
    (from 1). A picture that several splits scored has a row for each.

    Attributes:
        predictions: The held-out predictions, with a probability for every class.
        truth: Each row's index into `predictions.classes`.
        fold: Which held-out part each row was in, from 0. All zero for a single split.
        split: How the scored pictures were kept apart from the training ones, in plain words.
        intake: The pictures that could not be used, and notes.
        seen: How many pictures were left out because the model was trained on them or on copies of them.
        group_ids: Equal for pictures of one group and for copies, which count together in the interval.
        threshold: The model's threshold for recall, if it has one.
    """

    predictions: Predictions
    truth: Integers
    fold: Integers
    split: str
    intake: Intake
    seen: int = 0
    group_ids: Integers | None = None
    threshold: RecallThreshold | None = None

    @cached_property
    def score(self) -> Score:
        """The accuracy with its interval, the confusion matrix and the other figures."""
        pictures = factorize(self.predictions.sources)
        return Score.of(
            self.truth,
            self.predictions.probabilities,
            self.fold,
            self.group_ids,
            pictures,
            self.predictions.predicted,
        )

    @property
    def accuracy(self) -> float:
        """The share of predictions that are right."""
        return self.score.accuracy

    @property
    def picture_count(self) -> int:
        """How many pictures were scored, each counted once."""
        return len(set(self.predictions.sources))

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

    @property
    def _headline(self) -> str:
        return f"{self.score.headline} on {counted(self.picture_count, 'picture')} ({self.split})"

    @property
    def operating_point(self) -> OperatingPoint | None:
        """What the threshold for recall found and cost here, if the model has one."""
        if self.threshold is None:
            return None
        index = self.threshold.index
        scored = {self.predictions.sources[row] for row in np.flatnonzero(self.truth == index)}
        pictures = min(len(scored), self.threshold.pictures)
        return OperatingPoint.of(self.predictions.classes[index], self.threshold, self.score, pictures)

    def summary(self) -> dict[str, Any]:
        score = self.score
        return {
            "accuracy": score.accuracy,
            "split": self.split,
            "interval": score.interval,
            "fold_accuracies": score.fold_accuracies.tolist(),
            "balanced_accuracy": score.balanced_accuracy,
            "recall": {
                name: None if np.isnan(share) else share
                for name, share in zip(self.predictions.classes, score.recall.tolist(), strict=True)
            },
            **({"threshold": asdict(self.operating_point)} if self.operating_point else {}),
            "chance": score.chance,
            "calibration_error": score.calibration_error,
            "scored": len(self.truth),
            "seen_in_training": self.seen,
            **super().summary(),
        }
