"""Keeping a user's own test pictures apart from the training ones."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from mottle.errors import DataError, OptionError
from mottle.features.copies import copy_sets
from mottle.features.extraction import Extracted, extract_all
from mottle.features.spec import parse_spec
from mottle.images.inputs import Groups, Input, collect_labelled
from mottle.images.sources import Collection, Skipped
from mottle.parallel import Pool
from mottle.progress import counted
from mottle.tasks.reading import noted
from mottle.tasks.results import Intake


def given_test_set(
    collection: Collection, test: "Input | None", groups: Groups
) -> tuple[Collection | None, Intake]:
    """The labelled test pictures, less any whose group is in training."""
    held_out = collection.test if test is None else _collected(test, groups)
    if held_out is None:
        return None, Intake()
    if test is None and all(source.label is None for source in held_out.sources):
        return None, noted("The test pictures have no labels, so the score comes from the training pictures.")
    held_out = of_known_classes(held_out, list(dict.fromkeys(str(each.label) for each in collection.sources)))
    trained = {source.group for source in collection.sources} - {None}
    apart = [source for source in held_out.sources if source.group not in trained]
    if len(apart) in (0, len(held_out.sources)):
        return held_out, Intake()
    related = counted(len(held_out.sources) - len(apart), "test picture")
    return replace(held_out, sources=apart), noted(f"Left out {related} from groups that are in training.")


def without_near_copies(
    held_out: Collection, trained: Extracted, pool: Pool
) -> tuple[Collection, Intake, str]:
    """The test pictures, less altered copies of training ones; and words to add to the split if those stay.

    Exact copies are the model's to count.
    """
    cheapest = trained.recipe.only(parse_spec("gray:size=1"))
    tested = extract_all(held_out.sources, cheapest, pool, fingerprints=True)
    sets = copy_sets(
        np.concatenate([trained.fingerprints, tested.fingerprints]),
        np.concatenate([trained.digests, tested.digests]),
        pool.local,
    )
    training_sets, test_sets = np.split(sets, [len(trained.sources)])
    copied = np.isin(test_sets, training_sets) & ~np.isin(tested.digests, trained.digests)
    if not copied.any():
        return held_out, Intake(), ""
    if np.isin(test_sets, training_sets).all():
        return held_out, Intake(), "; but each is a near-copy of a training picture, which flatters the score"
    copies = set(compress(tested.sources, copied))
    apart = replace(held_out, sources=[source for source in held_out.sources if source not in copies])
    left_out = counted(len(copies), "near-copy", "near-copies")
    return apart, noted(f"Left out {left_out} of training pictures from the test."), ""


def of_known_classes(collection: Collection, classes: Sequence[str]) -> Collection:
    """The pictures that a model of these classes can be scored on, with the others as skipped."""
    known = set(classes)
    sources = [source for source in collection.sources if source.label in known]
    others = [source for source in collection.sources if source.label not in known]
    if others and not sources:
        if others[0].label is None:
            raise DataError("these pictures have no labels, so they cannot be scored: use predict")
        raise DataError(
            f"the model knows none of the classes to score (such as {others[0].label!r}): name them as its own, "
            + ", ".join(map(repr, classes[:10]))
        )
    skipped = [
        Skipped(
            source.name, f"the model has no class {source.label!r}" if source.label else "it has no label"
        )
        for source in others
    ]
    return replace(collection, sources=sources, skipped=collection.skipped + skipped)


def _collected(test: Input, groups: Groups) -> Collection:
    """Grouped by the training pictures' pattern. Test pictures from elsewhere need not be named to fit it."""
    try:
        given = collect_labelled(test, groups=groups if isinstance(groups, str | re.Pattern) else None)
    except OptionError:
        given = collect_labelled(test, groups="none")
        note = "The groups pattern matches no test picture, so none counts as from a training group."
        return replace(given.test or given, notes=[*given.notes, note])
    return given.test or given
