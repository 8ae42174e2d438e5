"""The pairings of features and classifier that a user asks to compare."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mottle._core.arrays import Floats, Integers, Mask
from mottle._core.forking import cached_property
from mottle._core.limits import ALTERNATIVES
from mottle._core.options import alternatives
from mottle.errors import OptionError
from mottle.features.functions import (
    balanced,
    blocks_of,
    is_function,
    standardized,
    title_of,
)
from mottle.features.presets import DEFAULT_FEATURES, is_auto
from mottle.features.spec import Block, parse_spec
from mottle.images.sources import Collection
from mottle.learning.classifiers import parse_classifier
from mottle.learning.classifiers.estimator import Estimator
from mottle.tasks.base.reading import Intake

if TYPE_CHECKING:
    pass

from time import perf_counter

from mottle._core.progress import Progress
from mottle.features.encoder import Encoder
from mottle.features.extraction import Extraction
from mottle.features.worker import describe_sources
from mottle.io.packing import array_bytes
from mottle.learning.classifiers import FittedClassifier
from mottle.learning.feature_selection import BlockDistances, FeatureSubset, select_features
from mottle.learning.splits import SplitGroups, balanced_sample
from mottle.learning.validation import CrossValidation, ScoreCache, most_accurate
from mottle.parallel import Pool
from mottle.tasks.base.reading import noted

AUTO_GROUPS = [("patterns", "gradients"), ("colors",), ("shape",)]
"""The presets that ``auto`` chooses among. Those in one group are tried together first."""

AUTO_FAMILIES = sum(AUTO_GROUPS, ())
AUTO_FALLBACK = tuple(DEFAULT_FEATURES.split("+"))
_GLANCE = "gray:size=8"
"""Not for classifying: it lets a model of textures notice that a picture is a scene, with light and dark parts."""

_AUTO_CLASSIFIERS = ("ridge", "svm", "logistic", "knn")


@dataclass(frozen=True)
class Candidate:
    features: str = field(compare=False)
    blocks: tuple[Block, ...]
    estimator: Estimator

    @classmethod
    def of(cls, features: str, estimator: Estimator) -> "Candidate":
        return cls(features, parse_spec(features), estimator)


@dataclass(frozen=True)
class Plan:
    candidates: list[Candidate]
    """Those whose features are named."""

    auto_estimators: list[Estimator | None]
    """The classifiers to try on the features that ``auto`` chooses. None is the one it chooses with them."""

    @classmethod
    def of(cls, features: Any, classifier: str | Sequence[str], listing: Callable[[], Collection]) -> "Plan":
        """``listing`` gives the training pictures, on one of which any function is tried."""
        estimators = [
            None if is_auto(name) else parse_classifier(name) for name in _listed(classifier, "classifier")
        ]
        specs = _listed(features, "features")
        if not 0 < len(specs) * len(estimators) <= ALTERNATIVES:
            raise OptionError(
                f"that is {len(specs) * len(estimators):,} models to compare: ask for 1 to {ALTERNATIVES:,}"
            )
        usual = [parse_classifier(name) for name in _AUTO_CLASSIFIERS]
        candidates = []
        for title, blocks in _named_features(specs, listing):
            for estimator in estimators:
                candidates += [
                    Candidate(title, blocks, each) for each in ([estimator] if estimator else usual)
                ]
                if estimator is None and any(map(is_function, blocks)):  # Its values may be of unequal sizes.
                    scaled = tuple(map(standardized, blocks))
                    candidates += [Candidate(f"{title}, standardised", scaled, each) for each in usual]
        return cls(list(dict.fromkeys(candidates)), estimators if any(map(is_auto, specs)) else [])

    @property
    def watching(self) -> tuple[Block, ...]:
        """Blocks that serve only to tell unfamiliar pictures."""
        return parse_spec(_GLANCE) if self.auto_estimators else ()

    @property
    def blocks(self) -> list[Block]:
        """Each block once, however many candidates use it."""
        auto = parse_spec("+".join(AUTO_FAMILIES)) if self.auto_estimators else ()
        return list(
            dict.fromkeys(
                [*auto, *self.watching, *(block for each in self.candidates for block in each.blocks)]
            )
        )


def _listed(option: Any, name: str) -> list[Any]:
    """The alternatives that an option lists, with those that a text lists by slashes spelled out."""
    is_list = isinstance(option, Iterable) and not isinstance(option, str) and not callable(option)
    listed: list[Any] = []
    for each in option if is_list else [option]:
        if name == "classifier" and not isinstance(each, str):
            raise OptionError(f"classifier={each!r:.60} is not text: give a name with its options, or 'auto'")
        listed += alternatives(each) if isinstance(each, str) else [each]
    return listed


def _named_features(
    specs: list[Any], listing: Callable[[], Collection]
) -> list[tuple[str, tuple[Block, ...]]]:
    """The title and blocks of each alternative but ``auto``. A flat list that holds a function is also tried joined."""
    if (
        len(specs) > 1
        and not any(isinstance(spec, list | tuple) for spec in specs)
        and not all(isinstance(spec, str) for spec in specs)
    ):
        specs = [specs, *specs]
    known: dict[int, tuple[Block, ...]] = {}  # A function is computed once, however many alternatives use it.

    def blocks(part: Any) -> tuple[Block, ...]:
        if id(part) not in known:
            known[id(part)] = blocks_of(DEFAULT_FEATURES if is_auto(part) else part, listing)
        return known[id(part)]

    return [
        (title_of(spec), balanced(sum(map(blocks, spec if isinstance(spec, list | tuple) else [spec]), ())))
        for spec in specs
        if not is_auto(spec)
    ]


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


# MERGED Carrying out a plan on extracted rows, and keeping a record of what was tried.

_SELECTION_ROWS = 1400
_SELECTION_ROWS_PER_CLASS = 12
_MAX_SELECTION_ROWS = 3000
_COMPARED_WHOLE = 6000
_COMPARED_SAMPLE = 4000
"""Comparing costs 15 fits of every candidate, so with more rows than the first, it is done on this many."""

_TRAINING_SAMPLE = 400
_TIMED_PICTURES = 4


class Searcher:
    """Fits candidates on the folds of one set of pictures."""

    def __init__(self, plan: Plan, extraction: Extraction, split_groups: SplitGroups, pool: Pool) -> None:
        self.pool = pool
        self._plan, self._extraction, self._labels = plan, extraction, split_groups.labels
        self._classes = int(split_groups.labels.max()) + 1
        self._progress = Progress("Fitting models", None)
        self._trials: dict[Candidate, Trial] = {}
        self._subset_trials: dict[FeatureSubset, Trial] = {}
        everything = np.ones(len(split_groups.labels), bool)
        self.validation = CrossValidation(
            ScoreCache(self._fit_and_score, everything, pool), split_groups, everything, split_groups.folds()
        )

    def choose(self, validation: CrossValidation[Candidate]) -> Candidate:
        return most_accurate(self._candidates(validation), self._comparing(validation))

    @property
    def remarks(self) -> Intake:
        if self._sampled and len(self._candidates(self.validation)) > 1:
            return noted(
                f"The models were compared on {_COMPARED_SAMPLE:,} of the pictures. The winner was fitted to all."
            )
        return Intake()

    def fit(
        self, candidate: Candidate, using: Integers | None = None
    ) -> tuple[Encoder, FittedClassifier, Floats]:
        """The fitted steps, the classifier, and the rows it learnt from."""
        encoder = Encoder.fit(self._extraction.recipe, self._extraction.rows, candidate.blocks, using)
        rows = encoder.apply(self._extraction.rows, using)
        labels = self._labels if using is None else self._labels[using]
        return encoder, FittedClassifier.fit(candidate.estimator, rows, labels), rows

    def trials(self, chosen: Candidate) -> list[Trial]:
        """What took part in the choice, best first."""
        candidates = self._candidates(self.validation)
        if len(candidates) == 1 and self._subset_trials:
            selection = self.validation.on(self._selection_cache)
            best = self._best_subset(self.validation)
            tried = list(filter(selection.has_scored, self._subset_trials))
            trials = [
                replace(
                    self._subset_trials[subset],
                    held_out_accuracy=selection.accuracy(subset),
                    chosen=subset == best,
                )
                for subset in tried
            ]
        else:
            comparing = self._comparing(self.validation) if len(candidates) > 1 else self.validation
            accuracies = {each: comparing.accuracy(each) for each in candidates if comparing.parts}
            times = {blocks: self._picture_seconds(blocks) for blocks in {each.blocks for each in accuracies}}
            trials = [
                replace(
                    self._trials[each],
                    held_out_accuracy=accuracy,
                    picture_seconds=times[each.blocks],
                    chosen=each == chosen,
                )
                for each, accuracy in accuracies.items()
            ]
        return sorted(trials, key=lambda trial: (-trial.held_out_accuracy, not trial.chosen))

    def _candidates(self, validation: CrossValidation[Candidate]) -> list[Candidate]:
        if not self._plan.auto_estimators:
            return self._plan.candidates
        subset = self._best_subset(validation)
        auto = [
            Candidate.of("+".join(subset.families), each or subset.estimator)
            for each in self._plan.auto_estimators
        ]
        return list(dict.fromkeys(auto + self._plan.candidates))

    def _comparing(self, validation: CrossValidation[Candidate]) -> CrossValidation[Candidate]:
        return validation.on(self._sampled) if self._sampled else validation

    @cached_property
    def _sampled(self) -> ScoreCache[Candidate] | None:
        if len(self._labels) <= _COMPARED_WHOLE:
            return None
        return ScoreCache(
            self._fit_and_score, self._among(balanced_sample(self._labels, _COMPARED_SAMPLE)), self.pool
        )

    def _among(self, sample: Integers) -> Mask:
        return np.isin(np.arange(len(self._labels)), sample)

    def _best_subset(self, validation: CrossValidation[Candidate]) -> FeatureSubset:
        return select_features(validation.on(self._selection_cache), AUTO_GROUPS, AUTO_FALLBACK)

    @cached_property
    def _selection_cache(self) -> ScoreCache[FeatureSubset]:
        recipe, rows = self._extraction.recipe, self._extraction.rows
        count = min(max(_SELECTION_ROWS, _SELECTION_ROWS_PER_CLASS * self._classes), _MAX_SELECTION_ROWS)
        sample = balanced_sample(self._labels, count)
        families = {
            name: [rows[:, recipe.span_of(block)] for block in parse_spec(name)] for name in AUTO_FAMILIES
        }
        distances = BlockDistances.among(sample, self._labels, families)

        def fit_and_score(subset: FeatureSubset, fitted: Integers, scored: Integers) -> Floats:
            probe = _probe(fitted)
            start = perf_counter()
            scores = distances.fit_and_score(subset, fitted, np.concatenate([scored, probe]))
            candidate = Candidate.of("+".join(subset.families), subset.estimator)
            self._subset_trials[subset] = self._trial(
                candidate, scores[len(scored) :], probe, perf_counter() - start
            )
            return scores[: len(scored)]

        return ScoreCache(fit_and_score, self._among(sample), self.pool)

    def _fit_and_score(self, candidate: Candidate, fitted: Integers, scored: Integers) -> Floats:
        start = perf_counter()
        encoder, scorer = self.fit(candidate, fitted)[:2]
        probe = _probe(fitted)
        scores = scorer.scores(
            encoder.apply(self._extraction.rows, np.concatenate([scored, probe])), self._classes
        )
        trial = self._trial(candidate, scores[len(scored) :], probe, perf_counter() - start)
        # Keep the largest fit's size, and the quickest time, since the first may include importing a library.
        before = self._trials.get(candidate, trial)
        size = max(array_bytes((encoder, scorer)), before.size or 0)
        self._trials[candidate] = replace(before, seconds=min(trial.seconds, before.seconds), size=size)
        return scores[: len(scored)]

    def _trial(self, candidate: Candidate, scores: Floats, probe: Integers, seconds: float) -> Trial:
        self._progress.advance()
        return Trial(
            features=candidate.features,
            classifier=str(candidate.estimator),
            training_accuracy=float(np.mean(scores.argmax(axis=1) == self._labels[probe])),
            seconds=seconds,
            length=sum(block.length for block in candidate.blocks),
        )

    def _picture_seconds(self, blocks: tuple[Block, ...]) -> float:
        recipe, sources = self._extraction.recipe.only(blocks), self._extraction.sources[:_TIMED_PICTURES]
        describe_sources(recipe, sources[:1])
        start = perf_counter()
        describe_sources(recipe, sources)
        return (perf_counter() - start) / len(sources)


def _probe(fitted: Integers) -> Integers:
    """Enough of the training rows to estimate accuracy on them."""
    return fitted[:: -(-len(fitted) // _TRAINING_SAMPLE)]
