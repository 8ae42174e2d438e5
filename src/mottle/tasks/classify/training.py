"""From labelled pictures to a classifier and an honest score."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from mottle.arrays import Integers, Mask
from mottle.errors import DataError, OptionError
from mottle.features.depth import Range
from mottle.features.extraction import Extracted
from mottle.features.recipe import Recipe
from mottle.images.inputs import Data, Input, collect_labelled, natural_key
from mottle.images.sources import Collection
from mottle.learning.familiarity import Familiarity
from mottle.learning.selection import Bench, Blend, Validation, nested_probabilities
from mottle.learning.splits import Units, numbered
from mottle.parallel import Pool
from mottle.progress import Progress, counted
from mottle.tasks.classify.candidates import Candidate, Plan, make_plan
from mottle.tasks.classify.fitting import Fitter
from mottle.tasks.classify.model import Classifier, encoded
from mottle.tasks.classify.results import Evaluation, Predictions, Training
from mottle.tasks.classify.wording import describe_split
from mottle.tasks.reading import noted, read_rows
from mottle.tasks.results import Intake


def train(
    data: Data,
    labels: Any = None,
    *,
    features: str | Sequence[str] = "auto",
    classifier: str | Sequence[str] = "auto",
    groups: str | Sequence[Any] | None = None,
    test: "Input | None" = None,
    test_size: float | None = None,
    value_range: Range | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> Training:
    """Learn to name pictures, and measure how well that works on ones from groups it has not seen.

    Args:
        data: A folder for each class, a manifest, a dict from label to pictures, or pictures with ``labels``.
        labels: One for each picture, if ``data`` has none of its own.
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
    if test_size is not None and not 0 < test_size < 1:
        raise OptionError(f"test_size={test_size} is no share: give one between 0 and 1, such as 0.3")
    plan, pool = make_plan(features, classifier), Pool(workers, executor)
    recipe = Recipe.of(plan.blocks, value_range)
    collection = collect_labelled(data, labels, groups=groups)
    held_out, intake = _test_set(collection, test, groups)
    if held_out and test_size:
        raise OptionError("there is a test set already: leave out the test size")

    extracted, read = read_rows(collection, recipe, pool)
    intake = read + intake
    classes, units = _units(extracted)
    fitter = Fitter(extracted, units.labels, Progress("Fitting models", None))
    everything = np.ones(len(units.labels), bool)
    validation = Validation(Bench(fitter.fit_and_score), units, everything, units.folds())
    blend = plan.search(validation)
    model, unfamiliar = _refitted(fitter, blend, validation, classes)

    evaluation: Evaluation | None
    if held_out:
        evaluation = model.score_on(held_out, pool)
        intake += evaluation.intake
    else:
        outer = replace(validation, fold=units.single_split(test_size)) if test_size else validation
        evaluation = _cross_validated(outer, plan, model, extracted, unfamiliar, collection.grouped_by)
    if evaluation is not None:
        model = replace(model, accuracy=evaluation.accuracy, split=evaluation.split)
    return Training(model, evaluation, fitter.trials(validation, blend), extracted.sources, intake)


def _test_set(collection: Collection, test: "Input | None", groups: Any) -> tuple[Collection | None, Intake]:
    """The labelled test pictures, less any whose group is in training."""
    held_out = collection.test
    if test is not None:
        given = collect_labelled(test, groups=groups if isinstance(groups, str) else None)
        held_out = given.test or given
    if held_out is None:
        return None, Intake()
    if test is None and all(source.label is None for source in held_out.sources):
        return None, noted("The test pictures have no labels, so the score comes from the training pictures.")
    trained = {source.group for source in collection.sources} - {None}
    apart = [source for source in held_out.sources if source.group not in trained]
    if len(apart) in (0, len(held_out.sources)):
        return held_out, Intake()
    related = counted(len(held_out.sources) - len(apart), "test picture")
    return replace(held_out, sources=apart), noted(f"Left out {related} from groups that are in training.")


def _units(extracted: Extracted) -> tuple[tuple[str, ...], Units]:
    names = [str(source.label) for source in extracted.sources]
    classes = tuple(sorted(set(names), key=lambda name: (natural_key(name), name)))
    if len(classes) < 2:
        raise DataError(
            f"every usable picture is of the class {classes[0]!r}: training needs two classes or more"
        )
    labels: Integers = numbered([*classes, *names])[len(classes) :]
    groups = numbered(source.group for source in extracted.sources)
    return classes, Units.of(labels, groups, numbered(extracted.digests.tolist()))


def _refitted(
    fitter: Fitter, blend: Blend[Candidate], validation: Validation[Candidate], classes: tuple[str, ...]
) -> tuple[Classifier, Mask]:
    """The chosen model fitted to every picture, and which of those the others would find unfamiliar."""
    extracted = fitter.extracted
    members = tuple(replace(fitter.fit(candidate), weight=weight) for candidate, weight in blend.items())
    familiarity, unfamiliar = Familiarity.fit(encoded(members, extracted.rows), validation.units.unit)
    recipe = extracted.recipe.only(list(dict.fromkeys(block for each in blend for block in each.blocks)))
    model = Classifier(
        recipe=recipe,
        classes=classes,
        members=tuple(
            replace(member, encoder=member.encoder.moved_to(recipe, candidate.blocks))
            for member, candidate in zip(members, blend, strict=True)
        ),
        sharpness=validation.sharpness(blend),
        familiarity=familiarity,
        features="+".join(dict.fromkeys(candidate.features for candidate in blend)),
        classifier=" and ".join(dict.fromkeys(str(candidate.learner) for candidate in blend)),
        counts=np.bincount(fitter.labels),
        digests=np.unique(extracted.digests),
        groups=tuple(sorted({source.group for source in extracted.sources if source.group is not None})),
    )
    return model, unfamiliar


def _cross_validated(
    outer: Validation[Candidate],
    plan: Plan,
    model: Classifier,
    extracted: Extracted,
    unfamiliar: Mask,
    grouped_by: str | None,
) -> Evaluation | None:
    if not outer.parts:
        return None
    probabilities = np.concatenate(
        list(nested_probabilities(outer, plan.search, fixed=len(plan.candidates) == 1))
    )
    order = np.argsort(outer.rows)
    rows = outer.rows[order]
    sources = [extracted.sources[row] for row in rows]
    predictions = Predictions(
        sources, model.classes, probabilities[order], unfamiliar[rows], model.recipe, Intake()
    )
    split = describe_split(outer.units, outer.fold, model.classes, grouped_by)
    return Evaluation(predictions, outer.truth[order], outer.fold[rows], split, Intake())
