"""Screening of the data: training sets that would give a meaningless model, and test pictures that are not new."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mottle._core.arrays import Array, Integers, Mask
from mottle._core.display import counted
from mottle.errors import DataError
from mottle.features import copies
from mottle.images.inputs import collect_labelled, labels_pattern
from mottle.images.layouts import GROUPED_BY
from mottle.images.names import group_key, natural_key, some_of, spelled_as, words
from mottle.images.patterns import LAST_FOLDER, GroupsLike, LabelsLike, group_pattern
from mottle.images.sources import Collection, Skipped, Source
from mottle.parallel import Pool
from mottle.tasks.base.reading import Intake, by_cause, log_note, percentage

_IDENTITIES = ("patient", "subject", "person", "case", "donor", "slide")
"""Folders named for these keep their numbers throughout a data set, so an equal name means the same one."""

_NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?)\s?(?:%|°?[a-zµμ]{0,3})", re.IGNORECASE)
_FEWEST_MEASUREMENTS = 5
_MOST_FRACTIONAL_CLASSES = 20
_FEW_SKIPPED = 10


def screen_listing(collection: Collection) -> None:
    """Refuse labels that are measurements, and uneven folders, before any picture is read."""
    _refuse_measurements(Counter(str(source.label) for source in collection.sources))
    if collection.grouped_by == GROUPED_BY:
        _refuse_uneven_folders(collection.sources)


def refuse_mostly_skipped(skipped: Sequence[Skipped], used: int) -> None:
    """Stop if most pictures failed: those that are left are no fair sample. Unlabelled ones were never meant."""
    failed = [each for each in skipped if "has no label" not in each.reason]
    if len(failed) > max(used, _FEW_SKIPPED):
        example, total = by_cause(failed)[0].example, len(failed) + used
        raise DataError(
            f"only {used:,} of {total:,} pictures ({percentage(used, total)}) can be used, so no model is made. Mend or "
            f"remove the others. The commonest cause is that of {example.name}: {example.reason}"
        )


def _refuse_measurements(counts: Counter[str]) -> None:
    matches = [_NUMBER.fullmatch(label.strip()) for label in counts]
    numbers = [float(match[1].replace(",", ".")) for match in matches if match]
    if len(numbers) < max(_FEWEST_MEASUREMENTS, 0.9 * len(counts)):
        return
    whole = all(number.is_integer() for number in numbers)
    if whole and max(numbers) - min(numbers) < len(numbers):  # Classes that are counted off.
        return
    seldom_repeated = 2 * sum(count == 1 for count in counts.values()) >= len(counts)
    if seldom_repeated or (not whole and len(numbers) > _MOST_FRACTIONAL_CLASSES):
        raise DataError(
            f"the labels ({some_of(counts)}) are numbers, not classes: {counts.total():,} pictures have "
            f"{len(counts):,} different ones. Sort them into a few named ranges or, to predict a number, fit a "
            "regression to the rows of mottle features"
        )


def _refuse_uneven_folders(sources: list[Source]) -> None:
    """A whole subfolder is held out from one class and single pictures from another, which skews every fold."""
    groups: dict[str, set[str]] = {}
    for source in sources:
        groups.setdefault(str(source.label), set()).update(filter(None, [source.group]))
    bare = [label for label, names in groups.items() if not names]
    nested = next((label for label, names in groups.items() if len(names) > 1), None)
    if bare and nested:
        raise DataError(
            f"the class {nested!r} has subfolders ({some_of(groups[nested])}), but {bare[0]!r} has none. If they are "
            f"kinds, give --groups none, or --labels '{LAST_FOLDER}' to make each a class. If each is one sample "
            f"or patient, sort {bare[0]!r} likewise, or give --groups with a pattern that finds them"
        )


def given_test_set(
    collection: Collection, test: Any, labels: LabelsLike, groups: GroupsLike
) -> tuple[Collection | None, Intake]:
    """The labelled test pictures, less any whose group is in training."""
    classes = sorted(collection.labels, key=natural_key)
    held_out = collection.test if test is None else _collected(test, labels, groups, classes)
    if held_out is None:
        return None, Intake()
    if test is None and all(source.label is None for source in held_out.sources):
        return None, log_note(
            "The test pictures have no labels, so the score comes from the training pictures."
        )
    held_out = of_known_classes(held_out, classes)
    apart, left_out = outside_groups(held_out, {each.group for each in collection.sources if each.group})
    if apart is None:
        return None, log_note(
            f"Every test picture is from a group that is in training, such as {held_out.sources[0].group!r}, so the "
            "score comes from the training pictures. If only the names are equal, give --groups none."
        )
    return apart, left_out


def outside_groups(held_out: Collection, trained: Iterable[str]) -> tuple[Collection | None, Intake]:
    """The test pictures, less any from a training group; None if that leaves none.

    Folders such as ``sample_a`` or ``0``, which recur in several classes, may be numbered afresh in a test set.
    So if every test picture lies in such a folder and all their names were in training, all stay.
    """
    groups = set(map(group_key, trained))
    apart = [each for each in held_out.sources if each.group is None or group_key(each.group) not in groups]
    if not apart and held_out.sources:
        return held_out if _numbered_folders(held_out) else None, Intake()
    if len(apart) == len(held_out.sources):
        return held_out, Intake()
    related = counted(len(held_out.sources) - len(apart), "test picture")
    return replace(held_out, sources=apart), log_note(f"Left out {related} from groups that are in training.")


def _numbered_folders(collection: Collection) -> bool:
    folders = {(source.group, source.label) for source in collection.sources}
    names = {str(group) for group, _ in folders}
    are_people = any(word in _IDENTITIES for name in names for word in words(name))
    return collection.grouped_by == GROUPED_BY and len(folders) > len(names) and not are_people


class TrainingPictures(NamedTuple):
    """The training pictures, as the search for copies knows them."""

    pictures: "copies.CopyFeatures"
    digests: Array
    augmented: bool
    """Whether mirrored, turned and retoned pictures count as copies."""

    def copies_among(
        self, pictures: "copies.CopyFeatures", digests: Array, pool: Pool
    ) -> tuple[Integers, Mask]:
        """The sets of copies among some test pictures, and which of them are copies of training pictures."""
        together = np.concatenate([self.digests, digests])
        sets = copies.cluster_copies(
            self.pictures + pictures, together, pool, augmented=self.augmented, since=len(self.digests)
        )
        training, test = np.split(sets, [len(self.digests)])
        return test, np.isin(test, training)


def describe_test(sources: list[Source], trained_groups: Sequence[str], *, checked: bool) -> str:
    """The sentence for a test set. ``checked`` says whether copies of the training pictures were looked for."""
    text = f"{counted(len(sources), 'separate picture')} that the model was not trained on"
    if sources[0].group in trained_groups:
        text += (
            f"; folders such as {sources[0].group!r} recur in several classes and in training, and are taken to hold "
            "other objects here (if they are the same objects, give --groups a pattern that finds them)"
        )
    elif trained_groups and not any(source.group for source in sources):
        text += "; they have no groups, so some may show the same objects as training pictures"
    return (
        text
        if checked
        else f"{text}; this older model cannot tell altered copies of its pictures, so train it again"
    )


def note_left_out(identical: Mask, seen: Mask) -> Intake:
    """Count the test pictures that were in training, and those that are near-copies."""
    intake = Intake()
    if same := int(identical.sum()):
        intake += log_note(f"Left out {counted(same, 'picture')} that the model was trained on.")
    if near := int(seen.sum()) - same:
        intake += log_note(
            f"Left out {counted(near, 'near-copy', 'near-copies')} of training pictures from the test."
        )
    return intake


def of_known_classes(collection: Collection, classes: Sequence[str]) -> Collection:
    """The pictures that a model of these classes can be scored on, with the others as skipped."""
    known, spelled = set(classes), spelled_as(classes)
    renamed = {label: spelled(label) for label in collection.labels - known}
    given = [
        replace(each, label=renamed[each.label]) if each.label in renamed else each
        for each in collection.sources
    ]
    sources = [source for source in given if source.label in known]
    others = [source for source in given if source.label not in known]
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


def _collected(test: Any, labels: LabelsLike, groups: GroupsLike, classes: list[str]) -> Collection:
    """Read with the training pictures' patterns. Test pictures from elsewhere need not be named to fit them."""
    pattern = group_pattern(groups)
    test, test_labels, test_groups = (*test, None)[:3] if _has_labels(test, classes) else (test, None, None)
    given = collect_labelled(
        test,
        test_labels,
        groups="none" if test_groups is None and isinstance(groups, str | re.Pattern) else test_groups,
        classes=classes,
        try_labels=labels_pattern(labels) if test_labels is None else None,
        try_groups=pattern if test_groups is None else None,
    )
    notes = []
    if pattern and given.grouped_by is None:
        notes.append("The groups pattern matches no test picture, so none counts as from a training group.")
    return replace(given.test or given, notes=(given.test or given).notes + notes)


def _has_labels(test: Any, classes: list[str]) -> bool:
    """Whether a tuple is pictures, labels and perhaps groups, and not several folders, pictures or lists of those."""
    if not isinstance(test, tuple) or len(test) not in (2, 3):
        return False
    if not isinstance(test[1], list | tuple | range) and getattr(test[1], "ndim", None) != 1:
        return False
    values = list(test[1])
    if not values or not all(value is None or np.isscalar(value) for value in values):
        return False
    texts = set(map(str, values))
    return not texts.isdisjoint(classes) or not any(map(os.path.exists, texts))
