"""Fitting candidates to rows that are already extracted, and keeping a record of each."""

from dataclasses import dataclass, field, replace
from time import perf_counter

import numpy as np

from mottle.arrays import Floats, Integers
from mottle.features.encoder import Encoder
from mottle.features.extraction import Extracted
from mottle.learning.classifiers import Scorer
from mottle.learning.selection import Blend, Validation
from mottle.progress import Progress
from mottle.tasks.classify.candidates import Candidate
from mottle.tasks.classify.model import Member
from mottle.tasks.classify.results import Trial
from mottle.tasks.packing import array_bytes

_TRAINING_SAMPLE = 400


@dataclass(eq=False)
class Fitter:
    extracted: Extracted
    labels: Integers
    progress: Progress
    _trials: dict[Candidate, Trial] = field(default_factory=dict)

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1

    def fit(self, candidate: Candidate, using: Integers | None = None) -> Member:
        rows = self.extracted.rows
        encoder = Encoder.fit(self.extracted.recipe, rows, candidate.blocks, using)
        labels = self.labels if using is None else self.labels[using]
        return Member(encoder, Scorer.fit(candidate.learner, encoder.apply(rows, using), labels), 1.0)

    def fit_and_score(self, candidate: Candidate, fitted: Integers, scored: Integers) -> Floats:
        start = perf_counter()
        member = self.fit(candidate, fitted)
        scores = member.scores(self.extracted.rows, self.classes, scored)
        seconds = perf_counter() - start
        trial = self._trials.get(candidate) or self._first_trial(candidate, member, fitted, seconds)
        # The quickest fit, since the first may include importing a library.
        self._trials[candidate] = replace(trial, seconds=min(trial.seconds, seconds))
        self.progress.advance()
        return scores

    def trials(self, validation: Validation[Candidate], chosen: Blend[Candidate]) -> list[Trial]:
        """The candidates that were fitted, best first."""
        trials = [
            replace(trial, held_out_accuracy=validation.accuracy({each: 1.0}), chosen=each in chosen)
            for each, trial in list(self._trials.items())
        ]
        return sorted(trials, key=lambda trial: (-trial.held_out_accuracy, not trial.chosen))

    def _first_trial(self, candidate: Candidate, member: Member, fitted: Integers, seconds: float) -> Trial:
        sample = fitted[:: -(-len(fitted) // _TRAINING_SAMPLE)]
        predicted = member.scores(self.extracted.rows, self.classes, sample).argmax(axis=1)
        return Trial(
            features=candidate.features,
            classifier=str(candidate.learner),
            training_accuracy=float(np.mean(predicted == self.labels[sample])),
            held_out_accuracy=0.0,
            seconds=seconds,
            length=sum(block.length for block in candidate.blocks),
            size=array_bytes(member),
            chosen=False,
        )
