"""Model selection: fitting candidates to the folds of the training pictures, and choosing among them."""

from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._core.progress import Progress
from mottle._core.threads import cached_property
from mottle.features.encoder import Encoder
from mottle.features.extraction import Extraction
from mottle.features.presets import DEFAULT_FEATURES
from mottle.features.spec import Block, parse_spec
from mottle.features.worker import describe_sources
from mottle.io.packing import array_bytes
from mottle.learning.classifiers import FittedClassifier
from mottle.learning.classifiers.adapter import Adapter
from mottle.learning.clustering import ward_clusters
from mottle.learning.decisions import RecallThreshold, reweighted
from mottle.learning.feature_selection import (
    BlockDistances,
    FeatureSubset,
    drop_if_unreliable,
    select_features,
)
from mottle.learning.scoring import Score, softmax
from mottle.learning.splits import NEVER_HELD_OUT, SplitGroups, balanced_sample
from mottle.learning.validation import CrossValidation, ScoreCache, most_accurate
from mottle.parallel import Pool, serial_blas
from mottle.tasks.base.reading import Intake, log_note
from mottle.tasks.classify.candidates import AUTO_FALLBACK, Candidate, SearchSpace
from mottle.tasks.classify.robustness import Augmentation, CopiedRows, Robustness, robustness_table
from mottle.tasks.classify.weighting import Weighting


@dataclass(frozen=True)
class Trial:
    """One pairing of features and classifier that training tried.

    Attributes:
        features: The features, as a spec.
        classifier: The classifier with its options.
        training_accuracy: On the pictures that it was fitted to in one fold.
        seconds: The time to fit it to one fold's training rows and score the rest.
        length: Feature values a picture.
        held_out_accuracy: On the folds that chose the model, with the classes weighted as in that choice. The
            winner's figure flatters it, so it is not the score.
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
_CLUSTERS_PER_CLASS = 5


class Fit(NamedTuple):
    """A fitted candidate, with the encoded rows that it learnt from: the originals, and then any copies."""

    encoder: Encoder
    scorer: FittedClassifier
    rows: Floats
    originals: Integers
    """For each row, the picture that it is, or is a copy of."""

    copies: CopiedRows | None


class Search:
    """Fits candidates on the folds of one set of pictures."""

    def __init__(
        self,
        space: SearchSpace,
        extraction: Extraction,
        split_groups: SplitGroups,
        label_values: Array,
        weighting: Weighting,
        augmentation: Augmentation,
        pool: Pool,
        threads: Pool,
    ) -> None:
        """``label_values`` has the user's own label for each class.

        ``pool`` fits the folds of all the pictures, and ``threads`` those of a sample, which are always small.
        """
        self._threads = threads
        self.pool, self._label_values, self._weights = pool, label_values, weighting.samples
        self._space, self._extraction, self._labels = space, extraction, split_groups.labels
        self._classes, self._augmentation = int(split_groups.labels.max()) + 1, augmentation
        self._progress = Progress("Fitting models", None)
        self._records: dict[Candidate | FeatureSubset, dict[bytes, _FitRecord]] = {}
        self._probe_scores: dict[tuple[Candidate, bytes], tuple[Integers, Floats]] = {}
        everything = np.ones(len(split_groups.labels), bool)
        cache = ScoreCache(self._fit_and_score, everything, pool)
        self.validation = CrossValidation(
            cache, split_groups, everything, split_groups.folds(), weighting.shares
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

    def fit(self, candidate: Candidate, using: Integers | None = None) -> Fit:
        """Fit to some pictures, by default all, and to their augmented copies. A weight of 0 leaves one out."""
        recipe, weights = self._extraction.recipe, self._weights
        using = np.arange(len(self._labels)) if using is None else using
        using = using if weights is None or not weights[using].any() else using[weights[using] > 0]
        encoder = Encoder.fit(recipe, self._extraction.rows, candidate.blocks, using)
        rows, originals, copies = encoder.apply(self._extraction.rows, using), using, None
        if candidate.kinds:
            copies = self._augmentation.copies(candidate.blocks, candidate.kinds).of(self._among(using))
            rows = np.concatenate([rows, encoder.moved_to(recipe.only(candidate.blocks)).apply(copies.rows)])
            originals = np.concatenate([using, copies.originals])
        scorer = FittedClassifier.fit(
            candidate.estimator,
            rows,
            self._labels[originals],
            self._label_values,
            None if weights is None or not weights[using].any() else weights[originals],
            len(using) if candidate.kinds else None,
        )
        return Fit(encoder, scorer, rows, originals, copies)

    def scores(self, candidate: Candidate, fitted: Integers, scored: Integers) -> Floats:
        """Fit to exactly these rows, in this order, and score those. Nothing is cached or recorded."""
        encoder, scorer = self.fit(candidate, fitted)[:2]
        self._progress.advance()
        return scorer.scores(encoder.apply(self._extraction.rows, scored), self._classes)

    @serial_blas()
    def cautious_score(self, chosen: Candidate, threshold: RecallThreshold | None) -> Score | None:
        """The chosen model's score on a sample when clusters of look-alikes are held out. None if groups are known."""
        if self._by_cluster is None or not self._by_cluster.parts:
            return None
        pool = self.pool if self._space.has_adapter else self._threads
        validation = self._by_cluster.on(ScoreCache(self.scores, self._by_cluster.within, pool))
        rows = validation.rows
        probabilities, clusters = validation.probabilities(chosen), validation.split_groups.ids[rows]
        return Score.of(
            validation.truth,
            probabilities,
            validation.fold[rows],
            clusters,
            None,
            threshold.decide(probabilities) if threshold else None,
        )

    def robustness(self, chosen: Candidate) -> list[Robustness]:
        """How the chosen model's fits to the folds name the probes of the pictures that they held out."""
        validation = self.validation
        keys = [(chosen, np.packbits(~part).tobytes()) for part in validation.parts]
        fitted = [
            (key, part) for key, part in zip(keys, validation.parts, strict=True) if key in self._probe_scores
        ]
        if chosen.kinds is None or not fitted:
            return []
        probes = self._augmentation.probes(chosen.blocks)
        which, scores = map(np.concatenate, zip(*(self._probe_scores[key] for key, _ in fitted), strict=True))
        unchanged = [self._among(probes.originals) & part for _, part in fitted]
        scores = np.concatenate(
            [
                scores,
                *(
                    validation.cache.scores(chosen, ~p, u)
                    for (_, p), u in zip(fitted, unchanged, strict=True)
                ),
            ]
        )
        originals = np.concatenate([probes.originals[which], *map(np.flatnonzero, unchanged)])
        kinds = np.pad(probes.kinds[which], (0, len(originals) - len(which)))
        probabilities = reweighted(
            softmax(scores, validation.inverse_temperature(chosen)), validation.class_weights
        )
        return robustness_table(kinds, probabilities.argmax(axis=1) == self._labels[originals], chosen.kinds)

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

    @serial_blas()
    def _candidates(self, validation: CrossValidation[Candidate]) -> list[Candidate]:
        auto = []
        if self._space.auto_estimators:
            subset = self._best_subset(validation)
            title = "+".join(subset.families)
            auto = [Candidate.of(title, each or subset.estimator) for each in self._space.auto_estimators]
        named = self._space.candidates
        if self._augmentation.covers_named:
            auto, named = auto + named, []
        augmented = [
            replace(each, kinds=self._augmentation.prepare(each.blocks, validation)) for each in auto
        ]
        return list(dict.fromkeys(augmented + named))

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
        cache, groups = self._selection_cache, list(self._space.auto_groups)
        best = select_features(validation.on(cache), groups, AUTO_FALLBACK)
        if "colors" not in best.families or self._by_cluster is None:
            return best
        return drop_if_unreliable(
            best, "colors", self._by_cluster.among(validation.within).on(cache), AUTO_FALLBACK
        )

    @cached_property
    def _sample(self) -> Integers:
        """The pictures on which features are selected."""
        count = min(max(_SELECTION_ROWS, _SELECTION_ROWS_PER_CLASS * self._classes), _MAX_SELECTION_ROWS)
        return balanced_sample(self._labels, count)

    @cached_property
    def _by_cluster(self) -> CrossValidation[Candidate] | None:
        """If no groups are known, a validation of the sample in which clusters of look-alikes stand in for them."""
        known, extraction, sample = self.validation.split_groups, self._extraction, self._sample
        if any(source.group for source in extraction.sources) and not known.ungrouped.all():
            return None
        space = self._space
        blocks = parse_spec(DEFAULT_FEATURES) if space.auto_estimators else space.candidates[0].blocks
        rows = Encoder.fit(extraction.recipe, extraction.rows, blocks, sample).apply(extraction.rows, sample)
        labels = np.unique(self._labels[sample], return_inverse=True)[1]
        clusters = SplitGroups.of(
            labels, ward_clusters(rows, labels, _CLUSTERS_PER_CLASS), known.copies[sample]
        )
        ids, fold = np.zeros_like(known.ids), np.full_like(known.ids, NEVER_HELD_OUT)
        ids[sample], fold[sample] = clusters.ids, clusters.folds()
        return replace(
            self.validation, split_groups=replace(known, ids=ids), within=self._among(sample), fold=fold
        )

    @cached_property
    def _selection_cache(self) -> ScoreCache[FeatureSubset]:
        recipe, rows, sample = self._extraction.recipe, self._extraction.rows, self._sample
        families = {
            name: [rows[:, recipe.span_of(block)] for block in parse_spec(name)]
            for name in sum(self._space.auto_groups, ())
        }
        distances = BlockDistances.among(sample, self._labels, families, self._threads)

        def fit_and_score(subset: FeatureSubset, fitted: Integers, scored: Integers) -> Floats:
            probe = _probe(fitted)
            start = perf_counter()
            scores = distances.fit_and_score(subset, fitted, np.concatenate([scored, probe]))
            self._record(subset, fitted, scores[len(scored) :], perf_counter() - start, None)
            return scores[: len(scored)]

        return ScoreCache(fit_and_score, self._among(sample), self._threads)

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
        if candidate.kinds is not None:
            probes = self._augmentation.probes(candidate.blocks)
            held = np.flatnonzero(self._among(scored)[probes.originals])
            rows = encoder.moved_to(self._extraction.recipe.only(candidate.blocks)).apply(probes.rows, held)
            key = candidate, np.packbits(self._among(fitted)).tobytes()
            self._probe_scores[key] = held, scorer.scores(rows, self._classes) if len(held) else scores[:0]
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
            length=self._extraction.recipe.only(tried.blocks).length,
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
