"""Keeping a user's own test pictures apart from the training ones."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mottle._core.arrays import Array, Integers, Mask
from mottle._core.progress import counted
from mottle.errors import DataError
from mottle.features import copies
from mottle.images.inputs import Input, collect_labelled, labels_pattern
from mottle.images.layouts import GROUPED_BY
from mottle.images.names import group_key, natural_key, spelled_as, words
from mottle.images.patterns import GroupsLike, LabelsLike, group_pattern
from mottle.images.sources import Collection, Skipped, Source
from mottle.learning.splits import NEVER_HELD_OUT, SplitGroups
from mottle.parallel import Pool
from mottle.tasks.base.reading import Intake, noted

_IDENTITIES = ("patient", "subject", "person", "case", "donor", "slide")
"""Whoever numbers these keeps the numbers."""


def given_test_set(
    collection: Collection, test: "Input | None", labels: LabelsLike, groups: GroupsLike
) -> tuple[Collection | None, Intake]:
    """The labelled test pictures, less any whose group is in training."""
    classes = sorted(collection.labels, key=natural_key)
    held_out = collection.test if test is None else _collected(test, labels, groups, classes)
    if held_out is None:
        return None, Intake()
    if test is None and all(source.label is None for source in held_out.sources):
        return None, noted("The test pictures have no labels, so the score comes from the training pictures.")
    held_out = of_known_classes(held_out, classes)
    apart, left_out = outside_groups(held_out, {each.group for each in collection.sources if each.group})
    if apart is None:
        return None, noted(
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
    return replace(held_out, sources=apart), noted(f"Left out {related} from groups that are in training.")


def _numbered_folders(collection: Collection) -> bool:
    folders = {(source.group, source.label) for source in collection.sources}
    names = {str(group) for group, _ in folders}
    are_people = any(word in _IDENTITIES for name in names for word in words(name))
    return collection.grouped_by == GROUPED_BY and len(folders) > len(names) and not are_people


class Trained(NamedTuple):
    """The training pictures, as the search for copies knows them."""

    pictures: "copies.CopyFeatures"
    digests: Array
    augmented: bool
    """Whether mirrored, turned and retoned pictures count as copies."""

    def copies_among(
        self, pictures: "copies.CopyFeatures", digests: Array, pool: Pool
    ) -> tuple[Integers, Mask]:
        """The `copy_sets` of some test pictures, and which of them are copies of training pictures."""
        together = np.concatenate([self.digests, digests])
        sets = copies.cluster_copies(
            self.pictures + pictures, together, pool, augmented=self.augmented, since=len(self.digests)
        )
        training, test = np.split(sets, [len(self.digests)])
        return test, np.isin(test, training)


def note_left_out(identical: Mask, seen: Mask) -> Intake:
    """Count the test pictures that were in training, and those that are near-copies."""
    intake = Intake()
    if same := int(identical.sum()):
        intake += noted(f"Left out {counted(same, 'picture')} that the model was trained on.")
    if near := int(seen.sum()) - same:
        intake += noted(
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


def _collected(test: Input, labels: LabelsLike, groups: GroupsLike, classes: list[str]) -> Collection:
    """Read with the training pictures' patterns. Test pictures from elsewhere need not be named to fit them."""
    pattern = group_pattern(groups)
    given = collect_labelled(
        test,
        groups="none" if isinstance(groups, str | re.Pattern) else None,
        classes=classes,
        try_labels=labels_pattern(labels),
        try_groups=pattern,
    )
    notes = []
    if pattern and given.grouped_by is None:
        notes.append("The groups pattern matches no test picture, so none counts as from a training group.")
    return replace(given.test or given, notes=(given.test or given).notes + notes)


# MERGED Saying in plain words how pictures were held out.

_NAMED = 5


def describe_split(
    split_groups: SplitGroups, fold: Integers, classes: tuple[str, ...], grouped_by: str | None
) -> str:
    """One or two sentences, to stand beside a score."""
    folds, held = int(fold.max()) + 1, int(np.sum(fold != NEVER_HELD_OUT))
    how = (
        f"{folds}-fold cross-validation" if folds > 1 else f"one split that holds out {held / len(fold):.0%}"
    )
    ungrouped = split_groups.ungrouped & ~split_groups.unscorable
    if grouped_by is None or split_groups.ungrouped.all():
        why = "" if grouped_by is None else ", since no class has two groups"
        text = f"{how}, by picture{why}; different views of one object may lie on both sides"
    else:
        groups = counted(
            len(np.unique(split_groups.ids[~split_groups.ungrouped[split_groups.labels]])), "group"
        )
        text = f"{how}, keeping each of {groups} on one side (groups are {grouped_by})"
        if ungrouped.any():
            text += f"; {_names(classes, ungrouped)} had only one group and so was split by picture, which flatters it"
    if split_groups.bridged and grouped_by is not None:
        text += "; groups that hold copies of one picture count as one, so remove those copies"
    if copies := split_groups.copy_count:
        text += f"; {counted(copies, 'copy', 'copies')} stayed beside the original"
    if split_groups.unscorable.any():
        text += f"; {_names(classes, split_groups.unscorable)} had only one distinct picture and so was not scored"
    return text


def describe_test(sources: list[Source], trained_groups: Sequence[str], *, checked: bool) -> str:
    """The same for a test set. ``checked`` says whether copies of the training pictures were looked for."""
    text = f"{counted(len(sources), 'separate picture')} that the model was not trained on"
    if sources[0].group in trained_groups:
        text += (
            f"; folders such as {sources[0].group!r} recur in several classes and in training, and are taken to hold "
            "other objects here (if they are the same objects, give --groups a pattern that finds them)"
        )
    return (
        text
        if checked
        else f"{text}; this older model cannot tell altered copies of its pictures, so train it again"
    )


def _names(classes: tuple[str, ...], which: Mask) -> str:
    names = [repr(classes[index]) for index in np.flatnonzero(which)]
    if len(names) == 1:
        return f"class {names[0]}"
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return f"each of the classes {', '.join(names[:_NAMED])}{more}"
