"""From labelled pictures to a classifier and an honest score."""

from dataclasses import asdict, dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from mottle._core.arrays import Integers, Mask
from mottle.features.functions import (
    FeatureSpec,
)
from mottle.features.recipe import Recipe
from mottle.images.sources import Source
from mottle.tasks.base.reading import Intake
from mottle.tasks.base.results import Result, Table

if TYPE_CHECKING:
    from mottle.images.inputs import Input
    from mottle.tasks.classify.classifier import Classifier
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import cache, partial
from numbers import Real

from mottle._core.arrays import Range
from mottle.errors import DataError, OptionError
from mottle.features.copies.sets import cluster_copies
from mottle.features.copies.signing import make_signatures
from mottle.features.copies.verification import CopyFeatures
from mottle.features.extraction import Extraction
from mottle.images.inputs import Data, Input, collect_labelled
from mottle.images.names import natural_key
from mottle.images.patterns import GroupsLike, LabelsLike, group_pattern, pattern_text
from mottle.learning.novelty import NoveltyDetector
from mottle.learning.splits import SplitGroups, factorize
from mottle.learning.validation import CrossValidation, nested_probabilities
from mottle.parallel import Pool, serial_blas
from mottle.tasks.base.models import Predictions
from mottle.tasks.base.reading import conflicting_labels, noted, read_rows
from mottle.tasks.classify.classifier import Classifier, Evaluation
from mottle.tasks.classify.holdout import Trained, describe_split, given_test_set
from mottle.tasks.classify.screening import refuse_remnant, screen_listing
from mottle.tasks.classify.search import Candidate, Plan, Searcher, Trial
from mottle.tasks.classify.sizes import Sides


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

    @property
    def _headline(self) -> str:
        model, score = self.model, "" if self.accuracy is None else f"{self.accuracy:.1%} right "
        return f"{len(model.classes):,} classes by {model.features} and {model.classifier}; {score}({self.split})"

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


_SIDE_BY_SIDE_ROWS = 5000
_SIDE_BY_SIDE_BYTES = 2**28
_ALL_COPIES = (
    "Every test picture is a copy of a training picture, so the score comes from the training pictures."
)


def train(
    data: Data,
    labels: LabelsLike = None,
    *,
    features: FeatureSpec | Sequence[FeatureSpec] = "auto",
    classifier: str | Sequence[str] = "auto",
    groups: GroupsLike = None,
    test: "Input | None" = None,
    test_size: float | None = None,
    value_range: Range | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Training:
    """Learn to name pictures, and measure how well that works on ones from groups it has not seen.

    Args:
        data: A folder for each class, a manifest, or a list of those; a dict from label to pictures; or pictures
            with ``labels``.
        labels: One for each picture, or a regular expression that finds it in the picture's path.
        features: A spec, or several to compare.
        classifier: A classifier with its options, or several to compare.
        groups: Which pictures must stay together: a regular expression, ``"none"``, or a name for each picture.
            By default the folders below each class, or the manifest's column.
        test: Labelled pictures to score on, in place of cross-validation.
        test_size: The share to hold out in one split, in place of cross-validation.
        value_range: Black and white in pictures deeper than 8 bits.
        workers: How many threads read pictures; by default one for each core.
        executor: Where to read pictures instead, such as a Dask client's ``get_executor()``.
    """
    if test_size is not None and not (isinstance(test_size, Real) and 0 < test_size < 1):
        raise OptionError(f"the test size {test_size} is no share: give one between 0 and 1, such as 0.3")
    pool, listing = Pool(workers, executor), cache(partial(collect_labelled, data, labels, groups=groups))
    plan = Plan.of(features, classifier, listing)
    recipe, collection = Recipe.of(plan.blocks, value_range), listing()
    screen_listing(collection)
    held_out, intake = given_test_set(collection, test, labels, groups)
    if held_out and test_size:
        raise OptionError("there is a test set already: leave out the test size")

    extraction, read = read_rows(collection, recipe, pool, fingerprints=True)
    refuse_remnant(read.skipped, len(extraction.sources))
    intake = read + intake + conflicting_labels(extraction)
    classes, split_groups, trained = _split_groups(extraction, pool)
    with _fitting_pool(extraction, pool) as fitting:
        searcher = Searcher(plan, extraction, split_groups, fitting)
        chosen = searcher.choose(searcher.validation)
        model, unfamiliar = _refitted(searcher, chosen, plan, extraction, classes, trained)
        trials = searcher.trials(chosen)
        intake += searcher.remarks
        evaluation = None
        if held_out:
            evaluation = model.score_on(held_out, pool, trained=trained)
            intake += noted(_ALL_COPIES) if evaluation is None else evaluation.intake
        if evaluation is None:
            outer = searcher.validation
            outer = replace(outer, fold=split_groups.single_split(test_size)) if test_size else outer
            evaluation = _cross_validated(
                outer, searcher, model, extraction, unfamiliar, collection.grouped_by
            )
    if pattern := group_pattern(groups):
        model = replace(model, group_pattern=pattern_text(pattern))
    if evaluation is not None:
        model = replace(model, accuracy=evaluation.accuracy, split=evaluation.split)
    return Training(model, evaluation, trials, extraction.sources, intake, split_groups.copy_count)


@contextmanager
def _fitting_pool(extraction: Extraction, pool: Pool) -> Iterator[Pool]:
    """Small folds are fitted side by side. Large ones go one at a time, to bound memory, on BLAS's threads."""
    if len(extraction.rows) > _SIDE_BY_SIDE_ROWS or extraction.rows.nbytes > _SIDE_BY_SIDE_BYTES:
        yield Pool(1)
        return
    # Threads that each filter warnings undo one another's filters, unless all start from the same.
    with serial_blas(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"sklearn\.")
        yield pool.local


def _split_groups(extraction: Extraction, pool: Pool) -> tuple[tuple[str, ...], SplitGroups, Trained]:
    names = [str(source.label) for source in extraction.sources]
    classes = tuple(sorted(set(names), key=lambda name: (natural_key(name), name)))
    if len(classes) < 2:
        raise DataError(
            f"every usable picture is of the class {classes[0]!r}: training needs two classes or more"
        )
    labels: Integers = factorize([*classes, *names])[len(classes) :]
    groups = factorize(source.group for source in extraction.sources)
    pictures = CopyFeatures.of(extraction.fingerprints, pool)
    copies = cluster_copies(pictures, extraction.digests, pool)
    augmented = not _span_classes(labels, copies)
    if not augmented:
        copies = cluster_copies(pictures, extraction.digests, pool, augmented=False)
    return classes, SplitGroups.of(labels, groups, copies), Trained(pictures, extraction.digests, augmented)


def _span_classes(labels: Integers, copies: Integers) -> bool:
    """Whether one set of copies holds all of two classes: the mirror or the tone is then what is to be learnt."""
    label, copy = np.divmod(np.unique(labels * len(copies) + copies), len(copies))
    lone = copy[np.bincount(label)[label] == 1]
    return len(np.unique(lone)) < len(lone)


def _refitted(
    searcher: Searcher,
    chosen: Candidate,
    plan: Plan,
    extraction: Extraction,
    classes: tuple[str, ...],
    trained: Trained,
) -> tuple[Classifier, Mask]:
    """The chosen model fitted to every picture, and which of those the others would find unfamiliar."""
    split_groups = searcher.validation.split_groups
    inverse_temperature = searcher.validation.inverse_temperature(chosen)
    encoder, scorer, rows = searcher.fit(chosen)
    watched = [extraction.rows[:, extraction.recipe.span_of(block)] for block in plan.watching]
    novelty, unfamiliar = NoveltyDetector.fit(encoder.split(rows) + watched, split_groups.ids, searcher.pool)
    recipe = extraction.recipe.only(chosen.blocks + plan.watching)
    model = Classifier(
        recipe=recipe,
        classes=classes,
        encoder=encoder.moved_to(recipe),
        scorer=scorer,
        inverse_temperature=inverse_temperature,
        novelty=novelty,
        features=chosen.features,
        classifier=str(chosen.estimator),
        picture_shape=extraction.median_shape,
        counts=np.bincount(split_groups.labels),
        digests=np.unique(extraction.digests),
        groups=tuple(sorted({source.group for source in extraction.sources if source.group is not None})),
        signatures=make_signatures(trained.pictures),
        sides=Sides.of(extraction.shapes, chosen.blocks),
    )
    return model, unfamiliar


def _cross_validated(
    outer: CrossValidation[Candidate],
    searcher: Searcher,
    model: Classifier,
    extraction: Extraction,
    unfamiliar: Mask,
    grouped_by: str | None,
) -> Evaluation | None:
    if not outer.parts:
        return None
    probabilities = np.concatenate(list(nested_probabilities(outer, searcher.choose)))
    order = np.argsort(outer.rows)
    rows = outer.rows[order]
    sources = [extraction.sources[row] for row in rows]
    predictions = Predictions(
        sources, model.classes, probabilities[order], unfamiliar[rows], model.recipe, Intake()
    )
    split = describe_split(outer.split_groups, outer.fold, model.classes, grouped_by)
    return Evaluation(
        predictions, outer.truth[order], outer.fold[rows], split, Intake(), unit=outer.split_groups.ids[rows]
    )
