"""Reads labels, groups and a split from the way that folders are laid out."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from mottle.errors import DataError
from mottle.images import gtsrb
from mottle.images.folders import Folder, Listing, list_folder
from mottle.images.manifests import Row
from mottle.images.sources import Collection, Skipped, Source

_SPLIT_FOLDER = re.compile(
    r"(?:gtsrb_)?(?:final_)?(?:(?P<train>train(?:ing)?)|(?P<test>test(?:ing)?)|(?P<val>val(?:id(?:ation)?)?))"
    r"(?:_images)?",
    re.IGNORECASE,
)


def from_folder(root: Path, *, slides: bool = False) -> Collection:
    """Every picture below a folder, and with ``slides`` every slide too."""
    tree = _Tree(root, slides)
    return tree.with_intake(tree.gather(tree.listing.folders, None))


def from_class_folders(root: Path, *, flat: bool) -> Collection:
    """The pictures of a folder per class, perhaps split into ``train/`` and ``test/``."""
    tree = _Tree(root)
    depth, roles = _find_split(tree.listing.folders)
    if not roles:
        return tree.with_intake(tree.labelled(tree.listing.folders, 0, flat))
    notes = []
    parts: dict[str | None, list[Folder]] = {"train": [], "val": [], "test": [], None: []}
    for folder in tree.listing.folders:
        parts[roles.get(folder.parts[depth]) if len(folder.parts) > depth else None].append(folder)
    if parts["val"] and _count(parts["test"]):
        notes.append(
            f"{parts['val'][0].path} joins the training data, since mottle makes its own validation folds."
        )
        parts["train"] += parts["val"]
    elif parts["val"]:
        notes.append(f"{parts['val'][0].path} serves as the test set, since there is no other.")
        parts["test"] = parts["val"]
    if outside := [folder for folder in parts[None] if folder.pictures]:
        notes.append(
            f"Pictures outside the train and test folders are left out ({_count(outside):,}), "
            f"such as {outside[0].path / outside[0].pictures[0]}."
        )
    train = tree.labelled(parts["train"], depth + 1, flat)
    test = tree.gather(parts["test"], depth + 1, flat) if _count(parts["test"]) else None
    if test is None and parts["test"]:
        notes.append(f"{parts['test'][0].path} holds no pictures, so there is no test set.")
    return tree.with_intake(replace(train, notes=notes + train.notes, test=test))


def annotated(
    file: Path, row: Row | None, label: str | None = None, group: str | None = None
) -> Source | Skipped:
    """A file with what a CSV beside it says, if anything."""
    if row is None:
        return Source(str(file), file, label, group)
    if row.fault:
        return Skipped(str(file), row.fault)
    label = row.label or label
    return Source(str(file), file, label, gtsrb.track(label, file.name), row.box, row.stated_size, row.origin)


def _count(folders: Iterable[Folder]) -> int:
    return sum(len(folder.pictures) for folder in folders)


def _find_split(folders: list[Folder]) -> tuple[int, dict[str, str | None]]:
    """How deep the folders of a split lie, and the role of each by name. No roles means no split."""
    filled = [folder.parts for folder in folders if folder.pictures]
    # Archives often unpack into a folder or two around the data.
    shared = tuple(os.path.commonprefix(filled))  # noqa: RUF071 - these are tuples of whole names
    for depth in range(len(shared) + 1):
        names = {each.parts[depth] for each in folders if each.parts[:-1] == shared[:depth] and each.parts}
        roles = {name: match.lastgroup for name in names if (match := _SPLIT_FOLDER.fullmatch(name))}
        training = [parts for parts in filled if len(parts) > depth and roles.get(parts[depth]) == "train"]
        # Alone, or among cars and buses, "train" is a class, unless it is all there is and holds classes.
        wraps_classes = len(training) == len(filled) and all(len(parts) > depth + 1 for parts in training)
        if training and (len(set(roles.values())) > 1 or wraps_classes):
            return depth, roles
    return 0, {}


class _Tree:
    """A searched folder together with the GTSRB tables in it."""

    def __init__(self, root: Path, slides: bool = False) -> None:
        self.listing: Listing = list_folder(root, slides=slides)
        folders = self.listing.folders
        self.annotations = gtsrb.Annotations(each.path / name for each in folders for name in each.tables)
        self.is_gtsrb = bool(self.annotations.tables) or any(
            gtsrb.is_class_folder(each.path.name, each.pictures) for each in folders
        )

    def with_intake(self, collection: Collection) -> Collection:
        """Add what the search itself passed over."""
        notes = self.listing.notes + collection.notes
        if self.annotations.repeats:
            notes.append(f"CSV rows that repeat an earlier one count once ({self.annotations.repeats:,}).")
        return replace(
            collection,
            ignored=self.listing.ignored - len(self.annotations.tables),
            skipped=self.listing.skipped + collection.skipped,
            notes=notes,
        )

    def gather(self, folders: list[Folder], depth: int | None, flat: bool = False) -> Collection:
        """The pictures in these folders, whose classes are the folders ``depth`` below the root."""
        found: list[Source | Skipped] = []
        unlisted, absent = [], []
        for folder in folders:
            rows = self.annotations.of(folder.path)
            label, group = self._named_by(folder, depth)
            for name in folder.pictures:
                file = folder.path / name
                row = rows.get(name)
                if row is None and self.is_gtsrb:
                    found.append(annotated(file, None, label, gtsrb.track(label, name) or group))
                else:
                    found.append(annotated(file, row, file.stem if flat and label is None else label, group))
            if rows:
                unlisted += [folder.path / name for name in folder.pictures if name not in rows]
                absent += [folder.path / name for name in sorted(rows.keys() - set(folder.pictures))]
        notes = [
            f"{what} ({len(files):,}), such as {files[0]}."
            for what, files in (
                ("Pictures with no row in the CSV beside them are used whole", unlisted),
                ("CSV rows whose picture is not there are passed over", absent),
            )
            if files
        ]
        sources = [each for each in found if isinstance(each, Source)]
        grouped_by = None
        if any(source.group for source in sources):
            grouped_by = gtsrb.GROUPED_BY if self.is_gtsrb else "the folders below each class"
        return Collection(
            sources, 0, [each for each in found if isinstance(each, Skipped)], notes, grouped_by
        )

    def labelled(self, folders: list[Folder], depth: int, flat: bool) -> Collection:
        """As `gather`, but pictures without a label are skipped and empty classes are noted."""
        gathered = self.gather(folders, depth, flat)
        sources = [source for source in gathered.sources if source.label is not None]
        if gathered.sources and not sources:
            tables = [each.path / name for each in folders for name in each.tables]
            example = f", such as {tables[0]}" if tables and not self.is_gtsrb else ""
            raise DataError(
                f"the pictures in {folders[0].path} have no labels: put them in a folder for each class, "
                f"or give a manifest with path and label columns{example}"
            )
        loose = [
            Skipped(source.name, "it has no label: move it into a class's folder")
            for source in gathered.sources
            if source.label is None
        ]
        filled = {each.parts[: depth + 1] for each in folders if each.pictures}
        empty = [
            str(each.path) for each in folders if len(each.parts) == depth + 1 and each.parts not in filled
        ]
        notes = [f"Folders with no pictures are not classes: {', '.join(empty)}."] if empty else []
        return replace(
            gathered, sources=sources, skipped=gathered.skipped + loose, notes=gathered.notes + notes
        )

    def _named_by(self, folder: Folder, depth: int | None) -> tuple[str | None, str | None]:
        """The label and group that a folder's place gives its pictures."""
        if depth is None:
            return None, None
        below = folder.parts[depth:]
        if self.is_gtsrb and below and below[-1].isdigit():
            return gtsrb.class_name(below[-1]), None
        if self.is_gtsrb and (not below or "Images" in below[-1:]):  # The official archives' wrapping.
            return None, None
        return (below[0] if below else None), (below[1] if len(below) > 1 else None)
