"""Sorts what the user gave into good pictures, known defects, and pictures to inspect."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mottle._core.display import counted
from mottle.errors import DataError, OptionError
from mottle.images.annotations import AnnotationsLike
from mottle.images.defect_masks import marked_by_masks, with_masks
from mottle.images.inputs import Data, Input, collect, collect_labelled
from mottle.images.layouts import GROUPED_BY, MASKS_NOTE
from mottle.images.manifest_rows import is_pandas, read_frame, read_manifest
from mottle.images.names import (
    is_bad,
    is_good,
    is_packaging,
    may_list_defects,
    says_good,
    some_of,
    split_role,
)
from mottle.images.patterns import GroupsLike, LabelsLike, apply_groups, group_pattern
from mottle.images.sources import Collection, Source, joined


@dataclass(frozen=True)
class Lots:
    good: Collection
    bad: Collection
    test: Collection | None
    """The test part of a split."""


def collect_lots(
    data: Data, labels: LabelsLike, groups: GroupsLike, bad: "Input | None", masks: AnnotationsLike | None
) -> Lots:
    data = list(data) if isinstance(data, Iterator) else data
    found = _labelled(data, labels, groups)
    good = replace(found, sources=[each for each in found.sources if is_good(each.label)], test=None)
    known = Collection([each for each in found.sources if not is_good(each.label)])
    if known.sources:
        kinds = some_of(str(each.label) for each in known.sources)
        known.notes.append(f"Taking {some_of(good.labels)} as good, and {kinds} as known defects.")
    if bad is not None:
        known = joined([known, _known_defects(bad, groups)])
    if masks is not None and not known.sources:
        raise OptionError(
            "there are masks, but no pictures of defects: give those with --bad (bad in Python)"
        )
    if masks is not None:
        known = replace(known, sources=with_masks(known.sources, masks))
    test = found.test and _test_by_masks(found.test)
    if any(source.masks for source in known.sources) or (test and "masked" in test.labels):
        good, known = (
            replace(each, notes=[n for n in each.notes if not n.startswith(MASKS_NOTE)])
            for each in (good, known)
        )
    good_files = (
        {each.content.resolve() for each in good.sources if isinstance(each.content, Path)}
        if bad is not None
        else ()
    )
    for source in known.sources:
        if isinstance(source.content, Path) and not source.box and source.content.resolve() in good_files:
            raise DataError(
                f"{source.name} is given both as good and as bad: keep the two in separate folders"
            )
    return Lots(good, known, test)


def _labelled(data: Data, labels: LabelsLike, groups: GroupsLike) -> Collection:
    """Pictures whose labels tell good from bad. Without such labels, masks tell, and folders are groups."""
    if labels is not None or isinstance(data, dict):
        return _with_good_class(collect_labelled(data, labels, groups=groups, one_class=True))
    flat = collect(data)
    given = data if isinstance(data, list | tuple) else [data]
    if any(each.origin for each in flat.sources) and not any(map(is_good, flat.labels)):
        for table in given:
            _refuse_verdict_columns(table)
    has_folders = any(map(_root_of, given))  # Files that are named one by one are good wherever they lie.
    folders = _folders_below(flat.sources) if has_folders else [()] * len(flat.sources)
    names = {name for parts in folders for name in parts}
    is_split = {"train", "test"} <= {split_role(name)[0] for name in names}
    if is_split:
        _refuse_several_sets(folders)
    says_which = any(map(is_good, names)) or any(map(is_bad, names))
    try:
        found = collect_labelled(
            data, groups=groups, classes=[*filter(is_good, names)] or ["good"], one_class=True
        )
    except DataError:
        if is_split or says_which or flat.labels:
            raise
    else:
        from_table = any(each.origin for each in found.sources) or bool(flat.labels)
        if found.test or says_which or from_table:
            return _with_good_class(found, from_folders=not from_table)
    sources = [
        replace(each, label=next(iter(parts), None))
        for each, parts in zip(flat.sources, folders, strict=True)
    ]
    found = _with_test_part(replace(flat, sources=sources))
    return apply_groups(_by_masks(found), groups, _root_of(data))


def _by_masks(found: Collection) -> Collection:
    """Labels are groups, and pictures are good unless their masks mark a defect."""
    names, sources = found.labels, [replace(each, group=each.group or each.label) for each in found.sources]
    sources = _masked_or_good(sources) or [replace(each, label="good") for each in sources]
    found = replace(found, sources=sources, grouped_by=found.grouped_by or (GROUPED_BY if names else None))
    if "masked" not in found.labels and len(names) > 1:
        found.notes.append(
            f"Taking every folder as good ({some_of(names)}). Give any that holds defects with --bad (bad in Python)."
        )
    return found


def _masked_or_good(sources: list[Source]) -> list[Source] | None:
    """Labelled by their masks, if just some mark something. If all do, those are masks of parts and not of defects."""
    marked = marked_by_masks(sources)
    if len(set(marked)) < 2:
        return None
    return [
        replace(each, label="masked" if bad else "good") for each, bad in zip(sources, marked, strict=True)
    ]


def _test_by_masks(test: Collection) -> Collection:
    """Its masks tell its defects, unless its labels or folders do."""
    if any(says_good(name) is not None for names in _names_of(test.sources) for name in names):
        return test
    return replace(test, sources=_masked_or_good(test.sources) or test.sources)


def _with_test_part(found: Collection) -> Collection:
    """Beside others, with no `train/`, a folder called `test` or `val` is neither good nor a kind of defect."""
    names = {label for label in found.labels if split_role(label) in (("test", ()), ("val", ()))}
    others = [each for each in found.sources if each.label not in names]
    if found.test or not names or not others:
        return found
    test = Collection([replace(each, label=None) for each in found.sources if each.label in names])
    note = f"The pictures in {some_of(names)} are for testing, and are not learnt from."
    return replace(found, sources=others, test=test, notes=[*found.notes, note])


def _refuse_several_sets(folders: Iterable[tuple[str, ...]]) -> None:
    """As MVTec's root is. Its test parts would be learnt from."""
    sets = {parts[0] for parts in set(folders) if any(split_role(name) == ("test", ()) for name in parts[1:])}
    if len(sets) > 1 and not any(is_good(name) or is_bad(name) or split_role(name)[0] for name in sets):
        raise DataError(
            f"these are several sets, each with its own test part ({some_of(sets)}): give one of those folders "
            "at a time, for a model of each"
        )


def _refuse_verdict_columns(table: object) -> None:
    """A table without labels is all good, unless it has a column called `defective`, or one of `OK` and `NG`."""
    columns = read_frame(table, {}, lambda _: ("", np.empty(0))).unused if is_pandas(table) else {}
    if isinstance(table, str | os.PathLike) and Path(table).suffix.lower() in (".csv", ".tsv"):
        columns = read_manifest(Path(table).expanduser()).unused
    for heading, values in columns.items():
        if may_list_defects(heading, values):
            shown = some_of(value.strip() or "blank" for value in values)
            raise DataError(
                f"no label says which pictures are good, so all would count as good, but the table has {heading} "
                f"({shown}): write good for the good pictures in a column called label"
            )


def _root_of(data: object) -> Path | None:
    """The folder from which a pattern sees paths, if only one was given."""
    only = data[0] if isinstance(data, list | tuple) and len(data) == 1 else data
    return Path(only) if isinstance(only, str | os.PathLike) and os.path.isdir(only) else None  # noqa: PTH112


def _folders_below(sources: list[Source]) -> list[tuple[str, ...]]:
    """The names of each picture's folders, from the first in which the pictures differ. A manifest's have none."""
    parents = [
        each.content.absolute().parent.parts if isinstance(each.content, Path) and not each.origin else None
        for each in sources
    ]
    shared = len(os.path.commonprefix([each for each in parents if each]))  # noqa: RUF071
    return [tuple(name for name in (each or ())[shared:] if not is_packaging(name)) for each in parents]


def _with_good_class(found: Collection, *, from_folders: bool = False) -> Collection:
    """Labels that say neither good nor bad are all good, if there is one only or if they are folders."""
    found = _with_test_part(found)
    labels = found.labels
    if any(map(is_good, labels)):
        return found
    if any(map(is_bad, labels)) or (len(labels) > 1 and not from_folders):
        raise DataError(
            f"none of the labels ({some_of(labels)}) says which pictures are good: call those good, or give them "
            "alone and the others with --bad (bad in Python)"
        )
    return _by_masks(found)


def collect_grouped(images: Input, groups: GroupsLike) -> Collection:
    """Pictures other than the good ones, with the groups that a pattern finds in their paths, if it finds any."""
    found = collect(images)
    with suppress(OptionError):
        return apply_groups(found, groups, _root_of(images)) if group_pattern(groups) else found
    return found


def _known_defects(bad: Input, groups: GroupsLike) -> Collection:
    found = collect_grouped(bad, groups)
    if group_pattern(groups) and not any(source.group for source in found.sources):
        found.notes.append("The groups pattern matches no picture of a defect.")
    truth = truth_of(found.sources)
    if truth is None:
        return found
    note = f"Among the known defects, {counted(truth.count(False), 'picture')} labelled as good are left out."
    kept = [source for source, bad in zip(found.sources, truth, strict=True) if bad]
    return replace(found, sources=kept, notes=[*found.notes, note])


def truth_of(sources: Iterable[Source]) -> list[bool] | None:
    """Whether each picture is defective, if labels or folders say that some are good and some are not."""
    names = _names_of(list(sources))
    truth = [not any(map(is_good, each)) for each in names]
    return truth if all(names) and len(set(truth)) == 2 else None


def _names_of(sources: list[Source]) -> list[tuple[str, ...]]:
    """Each picture's label, or else its folders."""
    return [
        (source.label,) if source.label else folders
        for source, folders in zip(sources, _folders_below(sources), strict=True)
    ]
