"""Keeping a user's own test pictures apart from the training ones."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from mottle.features.copies import copy_sets
from mottle.features.extraction import Extracted, extract_all
from mottle.features.spec import parse_spec
from mottle.images.inputs import Input, collect_labelled
from mottle.images.sources import Collection
from mottle.parallel import Pool
from mottle.progress import counted
from mottle.tasks.reading import noted
from mottle.tasks.results import Intake


def given_test_set(
    collection: Collection, test: "Input | None", groups: Any
) -> tuple[Collection | None, Intake]:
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


def without_near_copies(held_out: Collection, trained: Extracted, pool: Pool) -> tuple[Collection, Intake]:
    """The test pictures, less altered copies of training ones. Exact copies are the model's to count."""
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
        return held_out, Intake()
    if np.isin(test_sets, training_sets).all():
        return held_out, noted(
            "Every test picture is a near-copy of a training picture, which flatters the score."
        )
    copies = set(compress(tested.sources, copied))
    apart = replace(held_out, sources=[source for source in held_out.sources if source not in copies])
    return apart, noted(
        f"Left out {counted(len(copies), 'near-copy', 'near-copies')} of training pictures from the test."
    )
