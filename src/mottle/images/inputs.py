"""The one way in: turns whatever the caller has into a `Collection`, without decoding a file."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from mottle.errors import DataError, OptionError
from mottle.images.folders import natural_key
from mottle.images.gathering import (
    Gatherer,
    Input,
    as_path,
    collect,
    collect_slides,
    existing,
    is_manifest,
    not_empty,
    refuse_container,
)
from mottle.images.layouts import (
    Labelling,
    NoLabelsError,
    from_class_folder,
    from_class_folders,
    labelled_by_name,
)
from mottle.images.manifest_sources import from_manifest
from mottle.images.names import SAMPLE_WORDS, all_numbered, is_nameless, spelled_as, with_one_spelling
from mottle.images.nesting import some_of
from mottle.images.patterns import (
    Groups,
    Pattern,
    compiled,
    group_pattern,
    offer_pattern,
    one_each,
    regrouped,
    relative,
    search,
)
from mottle.images.sources import Collection, joined

__all__ = [
    "Data",
    "Groups",
    "Input",
    "Labels",
    "collect",
    "collect_labelled",
    "collect_slides",
    "labels_pattern",
    "natural_key",
]

Data: TypeAlias = "Input | Mapping[Any, Input]"
Labels: TypeAlias = Iterable[object] | str | Pattern | os.PathLike[str] | None


def collect_labelled(
    data: Data,
    labels: Labels = None,
    *,
    groups: Groups = None,
    flat: bool = False,
    classes: Sequence[str] = (),
    one_class: bool = False,
) -> Collection:
    """List labelled pictures.

    Args:
        data: A folder for each class or a manifest, or a list of those; a dict by label; or pictures with ``labels``.
        labels: A label for each picture, or a regular expression that finds it in the path. For a folder, also a
            manifest kept elsewhere, whose paths start at that folder.
        groups: None for the data's own, "none", a regular expression, or a value for each picture.
        flat: Label a file outside any class's folder with its own name.
        classes: Those that are expected, which show at what level of folders the labels are.
        one_class: Whether a single class would do. Otherwise a lone folder is taken to hold the classes.

    >>> import numpy as np
    >>> data = collect_labelled(np.zeros((2, 8, 8), np.uint8), [3, 5], groups=["a", "b"])
    >>> [(source.label, source.group) for source in data.sources]
    [('3', 'a'), ('5', 'b')]
    """
    data = list(data) if isinstance(data, Iterator) else data
    given: Any = data if isinstance(data, list | tuple) else [data]
    are_paths = all(isinstance(each, str | os.PathLike) for each in given)
    paths = [as_path(each) for each in given] if are_paths else []
    sets = dict.fromkeys(existing(path) for path in paths if is_manifest(path) or os.path.isdir(path))  # noqa: PTH112
    for path in paths if sets or len(paths) == 1 else ():
        refuse_container(existing(path))
    root = None if len(paths) != 1 else paths[0] if paths[0].is_dir() else paths[0].parent
    labelling = Labelling(
        labels_pattern(labels), flat, classes, one_class, group_pattern(groups), len(paths) > 1
    )
    if isinstance(data, Mapping):
        if labels is not None:
            raise OptionError("the keys of a dict are its labels: leave out labels")
        collection = _from_mapping(data)
    elif isinstance(labels, str | os.PathLike) and not labelling.pattern:
        if len(paths) != 1 or not paths[0].is_dir():
            raise OptionError(
                f"the manifest {labels} can label only one folder: give that, or the manifest alone"
            )
        collection = from_manifest(existing(labels), labelled=True, folder=paths[0])
    elif labels is not None and not labelling.pattern:
        collection = _with_labels(not_empty(Gatherer(counted=True).gather(data), data), labels)  # type: ignore[arg-type]
    elif sets:
        collection = _from_sets(list(sets), labelling)
        if files := [path for path in paths if path not in sets]:
            collection = replace(
                joined([collection, _own_labels(collect(files), labelling)]), test=collection.test
            )
    else:
        collection = _own_labels(collect(data), labelling)
    if labelling.pattern:
        collection = _matched_only(not_empty(collection, data), labelling.pattern, root)
    return with_one_spelling(regrouped(not_empty(collection, data), groups, root))


def _with_labels(collection: Collection, labels: Iterable[object]) -> Collection:
    names = one_each(labels, len(collection.sources), "labels")
    if None in names:
        name = collection.sources[names.index(None)].name
        raise DataError(f"the label of {name} is missing: give one, or leave the picture out")
    sources = [replace(source, label=name) for source, name in zip(collection.sources, names, strict=True)]
    return replace(collection, sources=sources)


def _from_mapping(data: Mapping[Any, Input]) -> Collection:
    gatherer = Gatherer()
    parts = []
    for label, pictures in data.items():
        part = gatherer.gather(pictures)
        if not part.sources:
            part.notes.append(f"The label {label!r} has no pictures, so it is not a class.")
        parts.append(_with_labels(part, [label] * len(part.sources)))
    return joined(parts)


def labels_pattern(labels: Labels) -> Pattern | None:
    """Text is a regular expression, unless it names a manifest."""
    if isinstance(labels, str) and "(" not in labels and is_manifest(Path(labels)):
        return None
    if isinstance(labels, str) and os.path.isfile(labels):  # noqa: PTH113 - never raises
        return None
    return compiled(labels, "labels") if isinstance(labels, str | re.Pattern) else None


def _from_sets(paths: list[Path], labelling: Labelling) -> Collection:
    """Folders and manifests that each bring their own classes; or else folders that each are one."""
    parts: dict[Path, Collection] = {}
    for path in paths:
        try:
            parts[path] = _from_set(path, labelling)
        except NoLabelsError:
            if len(paths) == 1:
                raise
    if len(paths) == 1:
        return parts[paths[0]]
    classes = {str(source.label) for part in parts.values() for source in part.sources}
    bare = [path for path in paths if path not in parts]
    no_classes = all_numbered(classes, SAMPLE_WORDS) or (labelling.flat and all(map(is_nameless, classes)))
    if no_classes and not labelling.pattern and all(map(Path.is_dir, paths)):
        names = _telling_names(paths)
        collection = joined(map(from_class_folder, paths, names))
        return replace(collection, layout=f"Each folder that was given is a class: {some_of(names)}.")
    for path in bare:
        if (label := spelled_as(classes)(path.resolve().name)) not in classes:
            raise DataError(
                f"{path} holds pictures, but the other data holds classes ({some_of(classes)}): give the folder above "
                "them all, or say where the labels are with --labels"
            )
        parts[path] = from_class_folder(path, label)
    tests = [part.test for part in parts.values() if part.test]
    layout = f"The classes in {some_of(map(str, paths))} are joined: {some_of(classes)}."
    return replace(joined(parts.values()), test=joined(tests) if tests else None, layout=layout)


def _telling_names(paths: list[Path]) -> list[str]:
    """The last name in which the paths differ: ``cats/images`` and ``dogs/images`` give cats and dogs."""
    levels = list(zip(*(reversed(Path(os.path.abspath(path)).parts) for path in paths), strict=False))  # noqa: PTH100
    return list(next((names for names in levels if len(set(names)) > 1), levels[0]))


def _from_set(path: Path, labelling: Labelling) -> Collection:
    if path.is_dir():
        return from_class_folders(path, labelling)
    root = None if labelling.one_of_several else path.parent
    listed = from_manifest(path, labelled=not labelling.pattern)
    return _by_pattern(listed, labelling.pattern, root) if labelling.pattern else listed


def _own_labels(collection: Collection, labelling: Labelling) -> Collection:
    if labelling.pattern:
        if arrays := [source.name for source in collection.sources if not isinstance(source.content, Path)]:
            raise OptionError(
                f"labels={labelling.pattern.pattern!r} is a pattern for paths, but {arrays[0]} is an array: "
                "give a sequence with a label for each picture"
            )
        return _by_pattern(collection, labelling.pattern, None)
    if labelling.flat:
        collection = labelled_by_name(collection)
    if loose := [source.name for source in collection.sources if source.label is None]:
        raise DataError(
            f"{loose[0]} has no label: give a folder for each class, a manifest with path and label columns, "
            f"labels with the pictures, or {offer_pattern([Path(name).name for name in loose])}"
        )
    return collection


def _by_pattern(collection: Collection, pattern: Pattern, root: Path | None) -> Collection:
    sources = [
        replace(each, label=search(pattern, relative(each.name, root))[0]) for each in collection.sources
    ]
    return replace(collection, sources=sources)


def _matched_only(collection: Collection, pattern: Pattern, root: Path | None) -> Collection:
    """With the pictures in whose paths the pattern found no label as skipped."""
    missed = [source for source in collection.sources if source.label is None]
    if len(missed) == len(collection.sources):
        raise OptionError(
            f"the labels pattern '{pattern.pattern}' matches no picture's path, "
            f"such as '{relative(missed[0].name, root)}': change it"
        )
    return collection.only_labelled("the labels pattern does not match its path")
