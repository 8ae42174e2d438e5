"""Model selection: the pairings of features and classifier to compare, and the search among them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._core.limits import ALTERNATIVES
from mottle._core.options import alternatives
from mottle._core.progress import Progress
from mottle._core.threads import cached_property
from mottle.errors import OptionError
from mottle.features.encoder import Encoder
from mottle.features.extraction import Extraction
from mottle.features.functions import blocks_of, features_title, is_function, standardized, with_equal_weights
from mottle.features.presets import DEFAULT_FEATURES, is_auto
from mottle.features.spec import Block, parse_spec
from mottle.features.worker import describe_sources
from mottle.images.sources import Collection
from mottle.io.packing import array_bytes
from mottle.learning.classifiers import FittedClassifier, parse_classifier
from mottle.learning.classifiers.adapter import Adapter
from mottle.learning.classifiers.estimator import Estimator
from mottle.learning.feature_selection import BlockDistances, FeatureSubset, select_features
from mottle.learning.splits import SplitGroups, balanced_sample
from mottle.learning.validation import CrossValidation, ScoreCache, most_accurate
from mottle.parallel import Pool
from mottle.tasks.base.reading import Intake, log_note

AUTO_GROUPS = [("patterns", "gradients"), ("colors",), ("shape",)]
"""The presets that ``auto`` chooses among. Those in one group are tried together first."""

AUTO_FAMILIES = sum(AUTO_GROUPS, ())
AUTO_FALLBACK = tuple(DEFAULT_FEATURES.split("+"))
_NOVELTY_THUMBNAIL = "gray:size=8"
"""Not for classifying: it lets a model of textures notice that a picture is a scene, with light and dark parts."""

_AUTO_CLASSIFIERS = ("ridge", "svm", "logistic", "knn")


@dataclass(frozen=True)
class Candidate:
    """A pairing of features and classifier. ``features`` is only its title."""

    features: str = field(compare=False)
    blocks: tuple[Block, ...]
    estimator: Estimator

    @classmethod
    def of(cls, features: str, estimator: Estimator) -> "Candidate":
        return cls(features, parse_spec(features), estimator)


@dataclass(frozen=True)
class SearchSpace:
    """The models that a user asks to compare."""

    candidates: list[Candidate]
    """Those whose features are named."""

    auto_estimators: list[Estimator | None]
    """The classifiers to try on the features that ``auto`` chooses. None is the one it chooses with them."""

    @classmethod
    def of(cls, features: Any, classifier: Any, listing: Callable[[], Collection]) -> "SearchSpace":
        """``listing`` gives the training pictures, on one of which any function is tried."""
        estimators, specs = list(map(_estimator_of, _listed(classifier))), _listed(features)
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
    def has_adapter(self) -> bool:
        """Whether any classifier is the user's own."""
        estimators = [*self.auto_estimators, *(each.estimator for each in self.candidates)]
        return any(isinstance(each, Adapter) for each in estimators)

    @property
    def novelty_blocks(self) -> tuple[Block, ...]:
        """Blocks that serve only to tell unfamiliar pictures."""
        return parse_spec(_NOVELTY_THUMBNAIL) if self.auto_estimators else ()

    @property
    def blocks(self) -> list[Block]:
        """Each block once, however many candidates use it."""
        auto = parse_spec("+".join(AUTO_FAMILIES)) if self.auto_estimators else ()
        return list(
            dict.fromkeys(
                [*auto, *self.novelty_blocks, *(block for each in self.candidates for block in each.blocks)]
            )
        )


def _listed(option: Any) -> list[Any]:
    """The alternatives that an option lists, with those that a text lists by slashes spelled out."""
    # Forests, pipelines and some networks are iterable too.
    is_one = isinstance(option, str) or callable(option) or hasattr(option, "fit")
    given = option if isinstance(option, Iterable) and not is_one else [option]
    return [one for each in given for one in (alternatives(each) if isinstance(each, str) else [each])]


def _estimator_of(classifier: Any) -> Estimator | None:
    if not isinstance(classifier, str):
        return Adapter.of(classifier)
    return None if is_auto(classifier) else parse_classifier(classifier)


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
        (
            features_title(spec),
            with_equal_weights(sum(map(blocks, spec if isinstance(spec, list | tuple) else [spec]), ())),
        )
        for spec in specs
        if not is_auto(spec)
    ]


@dataclass(frozen=True)
class Trial:
    """One pairing of features and classifier that training tried.

    Attributes:
        features: The features, as a spec.
        classifier: The classifier with its options.
        training_accuracy: On the pictures that it was fitted to in one fold.
        seconds: The time to fit it to one fold's training rows and score the rest.
        length: Feature values a picture.
        held_out_accuracy: On the folds that chose the model. The winner's figure flatters it, so it is not the score.
        picture_seconds: The time to read one picture and compute its features. None for the mixes that `auto`
            tries on a sample.
        size: Bytes of fitted arrays. None for those mixes, and for a scikit-learn classifier.
        chosen: Whether it is the model that training returned.
    """

    features: str
    classifier: str
    training_accuracy: float
    seconds: float
    length: int
    held_out_accuracy: float = 0.0
    picture_seconds: float | None = None
    size: int | None = None
    chosen: bool = False


@dataclass(frozen=True)
class _FitRecord:
    """What one fit to one fold measured."""

    training_accuracy: float
    seconds: float
    size: int | None


_SELECTION_ROWS = 1400
_SELECTION_ROWS_PER_CLASS = 12
_MAX_SELECTION_ROWS = 3000
_COMPARED_WHOLE = 6000
_COMPARED_SAMPLE = 4000
"""Comparing costs 15 fits of every candidate, so with more rows than the first, it is done on this many."""

_TRAINING_SAMPLE = 400
_TIMED_PICTURES = 4


class Search:
    """Fits candidates on the folds of one set of pictures."""

    def __init__(
        self,
        space: SearchSpace,
        extraction: Extraction,
        split_groups: SplitGroups,
        label_values: Array,
        pool: Pool,
    ) -> None:
        """``label_values`` has the user's own label for each class."""
        self.pool, self._label_values = pool, label_values
        self._space, self._extraction, self._labels = space, extraction, split_groups.labels
        self._classes = int(split_groups.labels.max()) + 1
        self._progress = Progress("Fitting models", None)
        self._records: dict[Candidate | FeatureSubset, dict[bytes, _FitRecord]] = {}
        everything = np.ones(len(split_groups.labels), bool)
        self.validation = CrossValidation(
            ScoreCache(self._fit_and_score, everything, pool), split_groups, everything, split_groups.folds()
        )

    def choose(self, validation: CrossValidation[Candidate]) -> Candidate:
        return most_accurate(self._candidates(validation), self._comparing(validation))

    @property
    def remarks(self) -> Intake:
        if self._sampled and len(self._candidates(self.validation)) > 1:
            return log_note(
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
        return encoder, FittedClassifier.fit(candidate.estimator, rows, labels, self._label_values), rows

    def scores(self, candidate: Candidate, fitted: Integers, scored: Integers) -> Floats:
        """Fit to exactly these rows, in this order, and score those. Nothing is cached or recorded."""
        encoder, scorer = self.fit(candidate, fitted)[:2]
        self._progress.advance()
        return scorer.scores(encoder.apply(self._extraction.rows, scored), self._classes)

    def trials(self, chosen: Candidate) -> list[Trial]:
        """What took part in the choice, best first."""
        candidates = self._candidates(self.validation)
        subsets = [each for each in self._records if isinstance(each, FeatureSubset)]
        if len(candidates) == 1 and subsets:
            selection, best = self.validation.on(self._selection_cache), self._best_subset(self.validation)
            trials = [
                replace(self._trial(each, selection), chosen=each == best)
                for each in filter(selection.has_scored, subsets)
            ]
        else:
            comparing = self._comparing(self.validation) if len(candidates) > 1 else self.validation
            tried = candidates if comparing.parts else []
            times = {blocks: self._picture_seconds(blocks) for blocks in {each.blocks for each in tried}}
            trials = [
                replace(
                    self._trial(each, comparing), picture_seconds=times[each.blocks], chosen=each == chosen
                )
                for each in tried
            ]
        return sorted(trials, key=lambda trial: (-trial.held_out_accuracy, not trial.chosen))

    def _candidates(self, validation: CrossValidation[Candidate]) -> list[Candidate]:
        if not self._space.auto_estimators:
            return self._space.candidates
        subset = self._best_subset(validation)
        auto = [
            Candidate.of("+".join(subset.families), each or subset.estimator)
            for each in self._space.auto_estimators
        ]
        return list(dict.fromkeys(auto + self._space.candidates))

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
            self._record(subset, fitted, scores[len(scored) :], perf_counter() - start, None)
            return scores[: len(scored)]

        return ScoreCache(fit_and_score, self._among(sample), self.pool)

    def _fit_and_score(self, candidate: Candidate, fitted: Integers, scored: Integers) -> Floats:
        start = perf_counter()
        encoder, scorer = self.fit(candidate, fitted)[:2]
        probe = _probe(fitted)
        scores = scorer.scores(
            encoder.apply(self._extraction.rows, np.concatenate([scored, probe])), self._classes
        )
        seconds = perf_counter() - start
        size = None if isinstance(candidate.estimator, Adapter) else array_bytes((encoder, scorer))
        self._record(candidate, fitted, scores[len(scored) :], seconds, size)
        return scores[: len(scored)]

    def _record(
        self,
        tried: Candidate | FeatureSubset,
        fitted: Integers,
        probed: Floats,
        seconds: float,
        size: int | None,
    ) -> None:
        """Keep a fit's figures under its training rows, so that the order in which threads finish cannot matter."""
        self._progress.advance()
        accuracy = float(np.mean(probed.argmax(axis=1) == self._labels[_probe(fitted)]))
        key = np.packbits(self._among(fitted)).tobytes()
        self._records.setdefault(tried, {})[key] = _FitRecord(accuracy, seconds, size)

    def _trial(self, tried: Candidate | FeatureSubset, validation: CrossValidation[Any]) -> Trial:
        held_out_accuracy, records = validation.accuracy(tried), self._records[tried]
        # One fold gives the training accuracy. Any would do, so long as it is always the same one.
        part = validation.parts[-1 if isinstance(tried, FeatureSubset) else 0]
        training_accuracy = records[np.packbits(validation.within & ~part).tobytes()].training_accuracy
        if isinstance(tried, FeatureSubset):
            tried = Candidate.of("+".join(tried.families), tried.estimator)
        return Trial(
            features=tried.features,
            classifier=str(tried.estimator),
            training_accuracy=training_accuracy,
            seconds=min(
                each.seconds for each in records.values()
            ),  # The first may include importing a library.
            length=sum(block.length for block in tried.blocks),
            held_out_accuracy=held_out_accuracy,
            size=max((each.size for each in records.values() if each.size is not None), default=None),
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
