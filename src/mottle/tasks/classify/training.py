"""From labelled pictures to a classifier and an honest score."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cache, partial
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mottle._core.arguments import require_whole
from mottle._core.arrays import Integers, Range
from mottle.errors import DataError, OptionError
from mottle.features.copies.sets import cluster_copies
from mottle.features.copies.verification import CopyFeatures
from mottle.features.extraction import Extraction
from mottle.features.functions import FeatureSpec
from mottle.features.recipe import Recipe
from mottle.images.bands import BandList
from mottle.images.inputs import Data, Input, collect_labelled
from mottle.images.names import natural_key
from mottle.images.patterns import GroupsLike, LabelsLike, group_pattern, pattern_text
from mottle.images.sources import Source
from mottle.learning import SEED, seeded
from mottle.learning.scoring import Score
from mottle.learning.splits import SplitGroups, factorize
from mottle.parallel import Pool, serial_blas
from mottle.tasks.base.models import Predictions
from mottle.tasks.base.reading import Intake, conflicting_labels, log_note, read_rows
from mottle.tasks.base.results import Result, Table
from mottle.tasks.classify.candidates import SearchSpace
from mottle.tasks.classify.classifier import Classifier
from mottle.tasks.classify.evaluation import Evaluation
from mottle.tasks.classify.holdout import (
    checked_cv,
    cross_validated,
    original_values,
)
from mottle.tasks.classify.refit import recall_threshold, refitted_model
from mottle.tasks.classify.robustness import Augmentation, AugmentOption, Robustness
from mottle.tasks.classify.screening import (
    TrainingPictures,
    given_test_set,
    refuse_mostly_skipped,
    screen_listing,
)
from mottle.tasks.classify.search import Search, Trial
from mottle.tasks.classify.weighting import (
    Weighting,
    checked_class_weight,
    checked_recall,
    checked_sample_weight,
    class_index,
)


@dataclass(frozen=True, eq=False, repr=False)
class Training(Result):
    """A model fitted on all the training pictures, and an honest score of the way it was made.

    Attributes:
        model: The fitted model.
        evaluation: The held-out predictions and their score. None if too few distinct pictures were given.
        trials: The models that were compared, best first.
        sources: The pictures that the model was fitted on.
        intake: The pictures that could not be used, and notes.
        copies: How many of the pictures are copies of an earlier one.
        cautious: If no groups are known, a second score, with clusters of look-alikes held out. It is a guess at how
            the model does on new sources, and is never above the score.
        robustness: How the model stands each kind of change. Empty for named features without `augment`.
        why_left_out: Why any of those kinds were not learnt, in plain words. None if `augment` named the kinds.
    """

    model: Classifier
    evaluation: Evaluation | None
    trials: list[Trial]
    sources: list[Source]
    intake: Intake
    copies: int = 0
    cautious: Score | None = None
    robustness: list[Robustness] = field(default_factory=list)
    why_left_out: str | None = None

    @property
    def accuracy(self) -> float | None:
        """The share of held-out predictions that are right. None if nothing was scored."""
        return None if self.evaluation is None else self.evaluation.accuracy

    @property
    def split(self) -> str:
        """How pictures were held out, or why none could be, in plain words."""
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

    def predict(self, images: Input, **options: Any) -> Predictions:
        """Name pictures with the model.

        Args:
            images: Pictures, folders, manifests or arrays.
            **options: Those of `Classifier.predict`.

        Returns:
            A label and its probability for each picture that can be read.
        """
        return self.model.predict(images, **options)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model file, which `mottle.load` opens.

        Args:
            path: Where to write. An existing file is replaced only if it is a classifier.

        Raises:
            OutputError: If the path is taken, or the model holds a function or a scikit-learn classifier.
        """
        self.model.save(path)

    @property
    def _headline(self) -> str:
        model, score = self.model, "" if self.evaluation is None else f"{self.evaluation.score.headline} "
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
            **({"cautious_accuracy": self.cautious.accuracy} if self.cautious else {}),
            **({"cautious_balanced_accuracy": self.cautious.balanced_accuracy} if self.cautious else {}),
            "augmentation": list(self.model.augmentation),
            "robustness": [asdict(each) for each in self.robustness],
            "trials": [asdict(trial) for trial in self.trials],
            **super().summary(),
        }


_SMALL_ROWS, _SIDE_BY_SIDE_ROWS = 5000, 20_000
_MEDIUM_FITS = 3
_SIDE_BY_SIDE_BYTES = 2**28
_ALL_COPIES = (
    "Every test picture is a copy of a training picture, so the score comes from the training pictures."
)


def train(
    data: Data,
    labels: LabelsLike = None,
    *,
    features: FeatureSpec | Sequence[FeatureSpec] = "auto",
    classifier: Any = "auto",
    groups: GroupsLike = None,
    test: "Data | tuple[Any, ...] | None" = None,
    test_size: float | None = None,
    cv: Any = None,
    augment: str | Sequence[str] | None = None,
    class_weight: str | Mapping[Any, float] | None = "auto",
    sample_weight: ArrayLike | None = None,
    recall: Mapping[Any, float] | str | None = None,
    seed: int = SEED,
    value_range: Range | None = None,
    bands: BandList | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Training:
    """Learn to name pictures, and measure how well that works on ones from groups it has not seen.

    Args:
        data: A folder for each class, a manifest, or a list of those; a dict from label to pictures; or pictures
            with `labels`.
        labels: One for each picture, or a regular expression that finds it in the picture's path.
        features: A spec or a function of a picture, or a list of those to compare.
        classifier: A name with its options or a scikit-learn classifier, or a list of those to compare. A
            scikit-learn classifier is cloned, and the fitted clone is the model's `estimator`.
        groups: Which pictures must stay together: a regular expression, `"none"`, or a name for each picture.
            By default the folders below each class, or the manifest's column.
        test: Labelled pictures, or a tuple `(pictures, labels)` or `(pictures, labels, groups)`, to score on in
            place of cross-validation.
        test_size: The share to hold out in one split, in place of cross-validation.
        cv: The splits to score on: a number of stratified folds that keep groups whole, a scikit-learn splitter,
            or pairs of training and test indices into the pictures as given. The last two are run exactly, even
            if they part a group. It cannot be combined with a test set or `test_size`.
        augment: The changed copies to learn from: `"none"`; `"auto"`, for the kinds that leave the classes distinct;
            or some of `mirror`, `rotate`, `tilt`, `scale`, `blur`, `brightness`, `color`, `noise` and `compression`.
            By default, `"auto"` for the features `"auto"`, and `"none"` for any others.
        class_weight: `"balanced"`, for every class to count equally however rare; None, for every picture to; or a
            dict from label to weight. `"auto"` is `"balanced"` unless you name the classifier.
        sample_weight: A weight for each picture, in the order given. Those of weight 0 are scored but not fitted.
        recall: One class and the share of its pictures to find, as in `{"crack": 0.95}`. The model then names that
            class wherever its probability reaches a threshold, which is set from held-out predictions.
        seed: The seed of the folds, samples, copies and random fits, and of any `random_state` in `classifier` or `cv`
            that is None.
        value_range: Black and white in pictures deeper than 8 bits.
        bands: The bands to read, as numbers from 1, ranges or names: `"1-3,nir"`. By default, all.
        workers: How many threads read pictures; by default one for each core.
        executor: Where to read pictures instead, such as a Dask client's `get_executor()`.

    Returns:
        The model, fitted to all the training pictures, with its held-out score and the models that were compared.

    Raises:
        OptionError: If an option is not understood, or a split has a picture in both its parts.
        DataError: If the pictures cannot give a meaningful model, as when they are all of one class.
    """
    if test_size is not None and not (isinstance(test_size, Real) and 0 < test_size < 1):
        raise OptionError(f"the test size {test_size} is no share: give one between 0 and 1, such as 0.3")
    if cv is not None and (test is not None or test_size is not None):
        raise OptionError("cv, test and test_size each say what to score on: give only one")
    seed = require_whole("seed", seed, 0, 2**32 - 1)
    # These are read twice: as text, and for their own types.
    labels = list(labels) if isinstance(labels, Iterator) else labels
    groups = list(groups) if isinstance(groups, Iterator) else groups
    given_labels = data if isinstance(data, Mapping) else labels

    pool, listing = Pool(workers, executor), cache(partial(collect_labelled, data, labels, groups=groups))
    space, augment_option = SearchSpace.of(features, classifier, listing, bands), AugmentOption.of(augment)
    class_weight = checked_class_weight(class_weight, space.classifiers_named)
    # Features that are too long are refused before any folder is searched.
    Recipe.of(space.blocks, value_range, bands)
    collection = listing()
    screen_listing(collection)
    space, weights = space.suited_to(collection), checked_sample_weight(sample_weight, collection.sources)
    recipe, wanted = (
        Recipe.of(space.blocks, value_range, bands),
        checked_recall(recall, tuple(sorted(collection.labels))),
    )
    held_out, intake = given_test_set(collection, test, labels, groups)
    if held_out and (test_size or cv is not None):
        raise OptionError(f"there is a test set already: leave out {'the test size' if test_size else 'cv'}")
    with seeded(seed):
        cv = checked_cv(cv, data, collection, given_labels, groups)

    extraction, read = read_rows(collection, recipe, pool, fingerprints=True)
    refuse_mostly_skipped(read.skipped, len(extraction.sources))
    intake = read + intake + conflicting_labels(extraction)
    classes, split_groups, trained = _split_groups(extraction, pool)
    weighting = Weighting.of(class_weight, weights, extraction.sources, classes, split_groups.labels)
    with seeded(seed), _fitting_pool(space, extraction, pool) as fitting:
        augmentation = Augmentation(
            extraction, split_groups.labels, augment_option, space.novelty_blocks, pool
        )
        values = original_values(classes, given_labels)
        search = Search(space, extraction, split_groups, values, weighting, augmentation, fitting, pool.local)
        chosen = search.choose(search.validation)
        model, novelty = refitted_model(search, chosen, space, extraction, classes, trained)
        if wanted:
            model = replace(
                model,
                threshold=recall_threshold(
                    search, chosen, novelty, class_index(wanted[0], classes), wanted[1]
                ),
            )
        trials = search.trials(chosen)
        intake += search.remarks
        evaluation = None
        if held_out:
            evaluation = model.score_on(held_out, pool, trained=trained)
            intake += log_note(_ALL_COPIES) if evaluation is None else evaluation.intake
        if evaluation is None:
            evaluation = cross_validated(
                search, model, extraction, novelty, collection.grouped_by, cv, test_size
            )
        cautious = search.cautious_score(chosen, model.threshold) if cv is None else None
        robustness = search.robustness(chosen)
    leading = "balanced_accuracy" if evaluation and evaluation.score.is_uneven else "accuracy"
    if cautious and evaluation and getattr(cautious, leading) > getattr(evaluation.score, leading):
        # Chance, or a model chosen on those very clusters, must not make it the bolder.
        cautious = evaluation.score
    left_out = any(each.change != "none" and not each.augmented for each in robustness)
    why = augmentation.why_left_out(search.validation) if left_out else None
    if pattern := group_pattern(groups):
        model = replace(model, group_pattern=pattern_text(pattern))
    if evaluation is not None:
        model = replace(model, accuracy=evaluation.accuracy, split=evaluation.split)
    copies = split_groups.copy_count
    return Training(
        model,
        evaluation,
        trials,
        extraction.sources,
        intake,
        copies,
        cautious,
        robustness,
        why,
    )


@contextmanager
def _fitting_pool(space: SearchSpace, extraction: Extraction, pool: Pool) -> Iterator[Pool]:
    """Small folds are fitted side by side, and medium ones a few at a time. Large ones go singly, on BLAS's threads.

    So do a user's classifiers, which may run threads of their own or share a random state, as LIBLINEAR's do.
    """
    if (
        space.has_adapter
        or len(extraction.rows) > _SIDE_BY_SIDE_ROWS
        or extraction.rows.nbytes > _SIDE_BY_SIDE_BYTES
    ):
        yield Pool(1)
        return
    # Threads that each filter warnings undo one another's filters, unless all start from the same.
    with serial_blas(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"sklearn\.")
        yield pool.local if len(extraction.rows) <= _SMALL_ROWS else Pool(min(pool.local.size, _MEDIUM_FITS))


def _split_groups(
    extraction: Extraction, pool: Pool
) -> tuple[tuple[str, ...], SplitGroups, TrainingPictures]:
    names = [str(source.label) for source in extraction.sources]
    classes = tuple(sorted(set(names), key=lambda name: (natural_key(name), name)))
    if len(classes) < 2:
        raise DataError(
            f"every usable picture is of the class {classes[0]!r}: training needs two classes or more. "
            "To find what departs from good samples, use mottle defects"
        )
    labels: Integers = factorize([*classes, *names])[len(classes) :]
    groups = factorize(source.group for source in extraction.sources)
    pictures = CopyFeatures.of(extraction.fingerprints, pool)
    copies = cluster_copies(pictures, extraction.digests, pool)
    augmented = not _copies_span_classes(labels, copies)
    if not augmented:
        copies = cluster_copies(pictures, extraction.digests, pool, augmented=False)
    return (
        classes,
        SplitGroups.of(labels, groups, copies),
        TrainingPictures(pictures, extraction.digests, augmented),
    )


def _copies_span_classes(labels: Integers, copies: Integers) -> bool:
    """Whether one set of copies holds all of two classes: the mirror or the tone is then what is to be learnt."""
    label, copy = np.divmod(np.unique(labels * len(copies) + copies), len(copies))
    lone = copy[np.bincount(label)[label] == 1]
    return len(np.unique(lone)) < len(lone)
