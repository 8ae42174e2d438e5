"""Reads labels, groups and a split from the way that folders are laid out, and joins several data sets."""

import os
from collections.abc import Collection as Container
from dataclasses import dataclass, replace
from itertools import compress, zip_longest
from pathlib import Path

from mottle.errors import DataError, OptionError
from mottle.images import gtsrb
from mottle.images.folders import Folder, list_folder
from mottle.images.manifests import from_manifest, from_sidecar
from mottle.images.masks import find_masks
from mottle.images.names import (
    SAMPLE_WORDS,
    all_numbered,
    is_good,
    is_nameless,
    some_of,
    spelled_as,
    split_role,
)
from mottle.images.nesting import (
    FolderLevels,
    FolderSplit,
    count_pictures,
    find_levels,
    find_split,
    without_packaging,
)
from mottle.images.patterns import Pattern, offer_pattern, refuse_series, relative_path, search
from mottle.images.sources import Collection, Source, joined

GROUPED_BY = "the folders below each class"
GROUPED_ABOVE = "the folders above the classes"
MASKS_NOTE = "Masks are left out"


class _NoLabelsError(DataError):
    """A folder holds pictures, and nothing that labels them."""


@dataclass(frozen=True)
class LabelHints:
    """What the caller knows of the labels. `collect_labelled` describes the fields."""

    pattern: Pattern | None = None
    flat: bool = False
    classes: Container[str] = ()
    one_class: bool = False
    group_pattern: Pattern | None = None
    one_of_several: bool = False
    """Patterns then search each path as it was given, since a folder's own name may hold the label."""


def from_folder(root: Path, *, slides: bool = False) -> Collection:
    """Every picture below a folder, and with ``slides`` every slide too."""
    tree = _Tree(root, slides)
    return tree.with_search_notes(tree.gather(tree.folders, None))


def from_data_sets(paths: list[Path], hints: LabelHints) -> Collection:
    """Join folders and manifests that each bring their own classes, or folders that each are one class."""
    parts: dict[Path, Collection] = {}
    for path in paths:
        try:
            parts[path] = _from_data_set(path, hints)
        except _NoLabelsError:
            if len(paths) == 1:
                raise
    if len(paths) == 1:
        return parts[paths[0]]
    classes = {str(source.label) for part in parts.values() for source in part.sources}
    bare = [path for path in paths if path not in parts]
    no_classes = all_numbered(classes, SAMPLE_WORDS) or (hints.flat and all(map(is_nameless, classes)))
    if no_classes and not hints.pattern and all(map(Path.is_dir, paths)):
        names = _distinct_names(paths)
        collection = joined(map(_from_one_class, paths, names))
        return replace(collection, layout=f"Each folder that was given is a class: {some_of(names)}.")
    for path in bare:
        if (label := spelled_as(classes)(path.resolve().name)) not in classes:
            raise DataError(
                f"{path} holds pictures, but the other data holds classes ({some_of(classes)}): give the folder above "
                "them all, or say where the labels are with --labels"
            )
        parts[path] = _from_one_class(path, label)
    tests = [part.test for part in parts.values() if part.test]
    layout = f"The classes in {some_of(map(str, paths))} are joined: {some_of(classes)}."
    return replace(joined(parts.values()), test=joined(tests) if tests else None, layout=layout)


def label_by_path(collection: Collection, hints: LabelHints) -> Collection:
    """Label files by the pattern, or if ``flat`` by their names. Otherwise they must have labels already."""
    if hints.pattern:
        if arrays := [source.name for source in collection.sources if not isinstance(source.content, Path)]:
            raise OptionError(
                f"labels={hints.pattern.pattern!r} is a pattern for paths, but {arrays[0]} is an array: "
                "give a sequence with a label for each picture"
            )
        return _by_pattern(collection, hints.pattern, None)
    if hints.flat:
        collection = _labelled_by_name(collection)
    if loose := [source.name for source in collection.sources if source.label is None]:
        raise DataError(
            f"{loose[0]} has no label: give a folder for each class, a manifest with path and label columns, "
            f"labels with the pictures, or {offer_pattern([Path(name).name for name in loose])}"
        )
    return collection


def _from_data_set(path: Path, hints: LabelHints) -> Collection:
    if path.is_dir():
        return _from_class_folders(path, hints)
    root = None if hints.one_of_several else path.parent
    listed = from_manifest(path, labelled=not hints.pattern)
    return _by_pattern(listed, hints.pattern, root) if hints.pattern else listed


def _distinct_names(paths: list[Path]) -> list[str]:
    """The last name in which the paths differ: ``cats/images`` and ``dogs/images`` give cats and dogs."""
    levels = list(zip(*(reversed(Path(os.path.abspath(path)).parts) for path in paths), strict=False))  # noqa: PTH100
    return list(next((names for names in levels if len(set(names)) > 1), levels[0]))


def _by_pattern(collection: Collection, pattern: Pattern, root: Path | None) -> Collection:
    sources = [
        replace(each, label=search(pattern, relative_path(each.name, root))[0]) for each in collection.sources
    ]
    return replace(collection, sources=sources)


def _from_class_folders(root: Path, hints: LabelHints) -> Collection:
    """The pictures below a folder with their labels and groups, perhaps split into training and test pictures."""
    tree = _Tree(root)
    split = find_split(tree.folders)
    if split is None:
        return tree.with_search_notes(_require_labels(tree.read(tree.folders, hints), tree.folders, hints))
    return tree.with_search_notes(_from_split(tree, split, hints))


def _from_one_class(root: Path, label: str) -> Collection:
    """The pictures of one class, whose groups are the folders below it."""
    tree = _Tree(root)
    folders = [replace(each, parts=(label, *each.parts)) for each in without_packaging(tree.folders)]
    return tree.with_search_notes(tree.gather(folders, FolderLevels(0, 1)))


def _from_split(tree: "_Tree", split: FolderSplit, hints: LabelHints) -> Collection:
    parts, names = split
    train = tree.read(parts["train"], hints)
    if not hints.classes or train.labels:  # Whoever knows the classes may want the test pictures alone.
        train = _require_labels(train, parts["train"], hints)
    others = replace(hints, classes=train.labels or hints.classes)
    val, test = (_held_out(tree, parts[role], others) for role in ("val", "test"))
    notes = []
    if val and not val.labels:
        notes.append(f"{parts['val'][0].path} has no labels, so it is left out.")
    elif val and test:
        notes.append(
            f"{parts['val'][0].path} joins the training data, since mottle makes its own validation folds."
        )
        train = joined([train, _require_labels(val, parts["val"], hints)])
    elif val:
        notes.append(f"{parts['val'][0].path} serves as the test set, since there is no other.")
    if outside := [folder for folder in parts[None] if folder.pictures]:
        notes.append(
            f"Pictures outside the train and test folders are left out ({count_pictures(outside):,}), "
            f"such as {outside[0].path / outside[0].pictures[0]}."
        )
    if parts["test"] and not (test or val):
        notes.append(f"{parts['test'][0].path} holds no pictures, so there is no test set.")
    how = [
        f"the training pictures are in {names['train']}",
        *([f"the test pictures in {names['test']}"] if test else []),
    ]
    layout = "; ".join([" and ".join(how), *filter(None, [train.layout])])
    return replace(train, notes=notes + train.notes, test=test or val, layout=layout)


def _held_out(tree: "_Tree", folders: list[Folder], hints: LabelHints) -> Collection | None:
    """A test or validation part. A lone folder in it that is none of the classes only wraps its pictures."""
    if not count_pictures(folders):
        return None
    found = replace(tree.read(folders, hints), layout=None)
    unknown = len(found.labels) == 1 and spelled_as(hints.classes)(*found.labels) not in hints.classes
    if unknown and len(hints.classes) > 1 and not hints.flat:
        return replace(found, sources=[replace(source, label=None, group=None) for source in found.sources])
    return found


def _require_labels(collection: Collection, folders: list[Folder], hints: LabelHints) -> Collection:
    """Skip the pictures that have no label. If none has one, that is an error."""
    loose = [source for source in collection.sources if source.label is None]
    if not loose or hints.pattern:
        return collection
    if len(loose) == len(collection.sources):
        tables = [each.path / name for each in folders for name in each.tables]
        example = f" (naming {tables[0]} will show what that one lacks)" if tables else ""
        raise _NoLabelsError(
            f"the pictures in {folders[0].path} have no labels: put them in a folder for each class, give a manifest "
            f"with path and label columns{example}, or give {offer_pattern([Path(source.name).name for source in loose])}"
            + ". If they are all good samples, use mottle defects"
            * any(is_good(name) for name in folders[0].path.parts[-2:])
        )
    return collection.only_labelled("move it into a class's folder")


class _Tree:
    """A searched folder, with its masks set aside and any adapter for its layout."""

    def __init__(self, root: Path, slides: bool = False) -> None:
        self.root, self.listing = root, list_folder(root, slides=slides)
        self.folders = folders = self.listing.folders
        self.masks = find_masks(folders)
        if self.masks:
            emptied = {
                above for home in {mask.parent for mask in self.masks} for above in (home, *home.parents)
            }
            kept = (
                replace(each, pictures=[name for name in each.pictures if each.path / name not in self.masks])
                for each in folders
            )
            self.folders = [each for each in kept if each.pictures or each.path not in emptied]
        self._mask_of = {picture: mask for mask, picture in reversed(self.masks.items())}
        self.adapter = gtsrb.Adapter.detect(folders)

    def with_search_notes(self, collection: Collection) -> Collection:
        """Add what the search itself passed over."""
        tables, adapter_notes = (self.adapter.tables, self.adapter.notes) if self.adapter else ([], [])
        notes = self.listing.notes + adapter_notes + collection.notes
        if self.masks:
            notes.append(f"{MASKS_NOTE} ({len(self.masks):,}), such as {next(iter(self.masks))}.")
        return replace(
            collection,
            ignored=self.listing.ignored - len(tables),
            skipped=self.listing.skipped + collection.skipped,
            notes=notes,
            layout=collection.layout and f"In {self.root}, {collection.layout}.",
        )

    def read(self, folders: list[Folder], hints: LabelHints) -> Collection:
        """The pictures of one part of a split, or of all, with whatever labels they have."""
        if hints.pattern:
            return self._by_pattern(without_packaging(folders), hints.pattern, self._root_for(hints))
        if self.adapter:
            return self.gather(folders, FolderLevels(0, 1))
        unpacked = without_packaging(folders, hints.classes)
        loose = [
            Path(name).stem for each in unpacked if each.listed and not each.parts for name in each.pictures
        ]
        # As in ann/1.jpg, ann/2.jpg.
        only_folder_names = hints.flat and loose and all(map(is_nameless, loose))
        if not only_folder_names:
            folders = unpacked
        groups = set()
        if hints.group_pattern:
            files = (str(each.path / each.pictures[0]) for each in folders if each.pictures)
            groups = {
                search(hints.group_pattern, relative_path(file, self._root_for(hints)))[0] for file in files
            }
        levels = find_levels(folders, hints.classes, groups, flat=hints.flat, one_class=hints.one_class)
        found = self.gather(folders, levels)
        if listed := from_sidecar(found, folders, self.listing.folders):
            return self._with_masks(listed)
        if hints.flat:
            found = _labelled_by_name(found)
        filled = {each.parts[: levels.label + 1] for each in folders if each.pictures}
        empty = [
            str(each.path)
            for each in folders
            if len(each.parts) == levels.label + 1 and each.parts not in filled
        ]
        notes = [f"Folders with no pictures are not classes: {', '.join(empty[:10])}."] if empty else []
        return replace(found, notes=found.notes + notes, layout=_describe_layout(folders, levels))

    def gather(self, folders: list[Folder], levels: FolderLevels | None) -> Collection:
        """The pictures in these folders, with the labels and groups that some levels of folders give."""
        if self.adapter:
            return self._with_masks(self.adapter.gather(folders, levels))
        sources = []
        for folder in folders:
            label, group = levels.of(folder) if levels else (None, None)
            files = (folder.path / name for name in folder.pictures)
            sources += [Source(str(file), file, label, group) for file in files]
        grouped_by = None
        if levels and any(source.group for source in sources):
            grouped_by = GROUPED_ABOVE if levels.group < levels.label else GROUPED_BY
        return self._with_masks(Collection(sources, grouped_by=grouped_by))

    def _with_masks(self, collection: Collection) -> Collection:
        if not self.masks:
            return collection
        sources = [
            replace(each, masks=(mask,)) if (mask := self._mask_of.get(Path(each.name))) else each
            for each in collection.sources
        ]
        return replace(collection, sources=sources)

    def _root_for(self, hints: LabelHints) -> Path | None:
        return None if hints.one_of_several else self.root

    def _by_pattern(self, folders: list[Folder], pattern: Pattern, root: Path | None) -> Collection:
        """Label by a pattern. A picture's group is its first folder that has siblings and does not hold the label."""
        found = self.gather(folders, None)
        by_path = {folder.path: folder for folder in folders if folder.pictures}
        varied = [
            len(set(names) - {None}) > 1 for names in zip_longest(*(each.parts for each in by_path.values()))
        ]
        sources = []
        for source in found.sources:
            path = relative_path(source.name, root)
            label, level = search(pattern, path)
            names = compress(by_path[Path(source.name).parent].parts, varied)
            group = source.group or next((name for name in names if name != path.split("/")[level]), None)
            sources.append(replace(source, label=label, group=group))
        grouped_by = found.grouped_by or "the folders that do not give the labels"
        return replace(
            found, sources=sources, grouped_by=grouped_by if any(each.group for each in sources) else None
        )


def _labelled_by_name(collection: Collection) -> Collection:
    """Label each unlabelled file with its own name."""
    loose = {
        each: each.content
        for each in collection.sources
        if each.label is None and isinstance(each.content, Path)
    }
    refuse_series([file.name for file in loose.values()])
    sources = [
        replace(each, label=loose[each].stem) if each in loose else each for each in collection.sources
    ]
    return replace(collection, sources=sources)


def _describe_layout(folders: list[Folder], levels: FolderLevels) -> str | None:
    """How the folders were read, unless the classes are simply the first ones."""
    classed = [each for each in folders if each.pictures and len(each.parts) > levels.label]
    if not classed:
        return None
    classes = some_of(each.parts[levels.label] for each in classed)
    if levels.group < levels.label:
        return f"the classes are {classes}, and {some_of(each.parts[levels.group] for each in classed)} are groups"
    above = classed[0].listed[: classed[0].listed.index(classed[0].parts[levels.label])]
    if not above or (len(above) == 1 and split_role(above[0])[0]):
        return None
    return f"the classes are the folders in {'/'.join(above)} ({classes})"
