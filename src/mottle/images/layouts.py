"""Reads labels, groups and a split from the way that folders are laid out."""

from collections.abc import Collection as Container
from dataclasses import dataclass, replace
from itertools import compress, zip_longest
from pathlib import Path

from mottle.errors import DataError
from mottle.images import gtsrb
from mottle.images.folders import Folder, list_folder
from mottle.images.manifests import Row
from mottle.images.masks import find_masks
from mottle.images.names import is_nameless, spelled_as, split_role
from mottle.images.nesting import Levels, Split, count, find_levels, find_split, some_of, without_packaging
from mottle.images.patterns import Pattern, offer_pattern, refuse_series, relative, search
from mottle.images.sidecars import from_sidecar
from mottle.images.sources import Collection, Skipped, Source, joined

GROUPED_BY = "the folders below each class"


class NoLabelsError(DataError):
    """A folder holds pictures, and nothing that labels them."""


@dataclass(frozen=True)
class Labelling:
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
    return tree.with_intake(tree.gather(tree.folders, None))


def from_class_folders(root: Path, labelling: Labelling) -> Collection:
    """The pictures below a folder with their labels and groups, perhaps split into training and test pictures."""
    tree = _Tree(root)
    split = find_split(tree.folders)
    if split is None:
        return tree.with_intake(_all_labelled(tree.read(tree.folders, labelling), tree.folders, labelling))
    return tree.with_intake(_from_split(tree, split, labelling))


def from_class_folder(root: Path, label: str) -> Collection:
    """The pictures of one class, whose groups are the folders below it."""
    tree = _Tree(root)
    folders = [replace(each, parts=(label, *each.parts)) for each in without_packaging(tree.folders)]
    return tree.with_intake(tree.gather(folders, Levels(0, 1)))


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


def _from_split(tree: "_Tree", split: Split, labelling: Labelling) -> Collection:
    parts, names = split
    train = tree.read(parts["train"], labelling)
    if not labelling.classes or train.labels:  # Whoever knows the classes may want the test pictures alone.
        train = _all_labelled(train, parts["train"], labelling)
    others = replace(labelling, classes=train.labels or labelling.classes)
    val, test = (_held_out(tree, parts[role], others) for role in ("val", "test"))
    notes = []
    if val and not val.labels:
        notes.append(f"{parts['val'][0].path} has no labels, so it is left out.")
    elif val and test:
        notes.append(
            f"{parts['val'][0].path} joins the training data, since mottle makes its own validation folds."
        )
        train = joined([train, _all_labelled(val, parts["val"], labelling)])
    elif val:
        notes.append(f"{parts['val'][0].path} serves as the test set, since there is no other.")
    if outside := [folder for folder in parts[None] if folder.pictures]:
        notes.append(
            f"Pictures outside the train and test folders are left out ({count(outside):,}), "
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


def _held_out(tree: "_Tree", folders: list[Folder], labelling: Labelling) -> Collection | None:
    """A test or validation part. A lone folder in it that is none of the classes only wraps its pictures."""
    if not count(folders):
        return None
    found = replace(tree.read(folders, labelling), layout=None)
    unknown = len(found.labels) == 1 and spelled_as(labelling.classes)(*found.labels) not in labelling.classes
    if unknown and len(labelling.classes) > 1 and not labelling.flat:
        return replace(found, sources=[replace(source, label=None, group=None) for source in found.sources])
    return found


def _all_labelled(collection: Collection, folders: list[Folder], labelling: Labelling) -> Collection:
    """With the pictures that have no label as skipped. If none has one, that is an error."""
    loose = [source for source in collection.sources if source.label is None]
    if not loose or labelling.pattern:
        return collection
    if len(loose) == len(collection.sources):
        tables = [each.path / name for each in folders for name in each.tables]
        example = f" (naming {tables[0]} will show what that one lacks)" if tables else ""
        raise NoLabelsError(
            f"the pictures in {folders[0].path} have no labels: put them in a folder for each class, give a manifest "
            f"with path and label columns{example}, or give {offer_pattern([Path(source.name).name for source in loose])}"
        )
    return collection.only_labelled("move it into a class's folder")


class _Tree:
    """A searched folder, with its masks set aside and GTSRB's tables read."""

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
        self.annotations = gtsrb.Annotations(each.path / name for each in folders for name in each.tables)
        self.is_gtsrb = bool(self.annotations.tables) or any(
            gtsrb.is_class_folder(each.path.name, each.pictures) for each in folders
        )

    def with_intake(self, collection: Collection) -> Collection:
        """Add what the search itself passed over."""
        notes = self.listing.notes + self.annotations.notes + collection.notes
        if self.masks:
            notes.append(f"Masks are left out ({len(self.masks):,}), such as {next(iter(self.masks))}.")
        return replace(
            collection,
            ignored=self.listing.ignored - len(self.annotations.tables),
            skipped=self.listing.skipped + collection.skipped,
            notes=notes,
            layout=collection.layout and f"In {self.root}, {collection.layout}.",
        )

    def read(self, folders: list[Folder], labelling: Labelling) -> Collection:
        """The pictures of one part of a split, or of all, with whatever labels they have."""
        if labelling.pattern:
            return self._by_pattern(without_packaging(folders), labelling.pattern, self._root_for(labelling))
        if self.is_gtsrb:
            return self.gather(folders, Levels(0, 1))
        unpacked = without_packaging(folders, labelling.classes)
        loose = [
            Path(name).stem for each in unpacked if each.listed and not each.parts for name in each.pictures
        ]
        if not (
            labelling.flat and loose and all(map(is_nameless, loose))
        ):  # Their folder is their only name.
            folders = unpacked
        groups = set()
        if labelling.group_pattern:
            files = (str(each.path / each.pictures[0]) for each in folders if each.pictures)
            groups = {
                search(labelling.group_pattern, relative(file, self._root_for(labelling)))[0]
                for file in files
            }
        levels = find_levels(
            folders, labelling.classes, groups, flat=labelling.flat, one_class=labelling.one_class
        )
        found = self.gather(folders, levels)
        if listed := from_sidecar(found, folders, self.listing.folders):
            return listed
        if labelling.flat:
            found = labelled_by_name(found)
        filled = {each.parts[: levels.label + 1] for each in folders if each.pictures}
        empty = [
            str(each.path)
            for each in folders
            if len(each.parts) == levels.label + 1 and each.parts not in filled
        ]
        notes = [f"Folders with no pictures are not classes: {', '.join(empty[:10])}."] if empty else []
        return replace(found, notes=found.notes + notes, layout=_layout(folders, levels))

    def gather(self, folders: list[Folder], levels: Levels | None) -> Collection:
        """The pictures in these folders, with the labels and groups that some levels of folders give."""
        found: list[Source | Skipped] = []
        unlisted, absent = [], []
        for folder in folders:
            rows = self.annotations.of(folder.path)
            label, group = self._named_by(folder, levels)
            for name in folder.pictures:
                track = gtsrb.track(label, name) if self.is_gtsrb and name not in rows else None
                found.append(annotated(folder.path / name, rows.get(name), label, track or group))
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
        if self.masks:
            sources = [replace(each, mask=self._mask_of.get(Path(each.name))) for each in sources]
        grouped_by = None
        if any(source.group for source in sources):
            above = levels and levels.group < levels.label
            grouped_by = (
                gtsrb.GROUPED_BY
                if self.is_gtsrb
                else "the folders above the classes"
                if above
                else GROUPED_BY
            )
        return Collection(
            sources, 0, [each for each in found if isinstance(each, Skipped)], notes, grouped_by
        )

    def _root_for(self, labelling: Labelling) -> Path | None:
        return None if labelling.one_of_several else self.root

    def _named_by(self, folder: Folder, levels: Levels | None) -> tuple[str | None, str | None]:
        """The label and group that a folder's place gives its pictures."""
        if levels is None:
            return None, None
        if self.is_gtsrb and folder.parts and folder.parts[-1].isdigit():
            return gtsrb.class_name(folder.parts[-1]), None
        if self.is_gtsrb and "Images" in folder.parts[-1:]:  # The official archives' wrapping.
            return None, None
        return levels.of(folder)

    def _by_pattern(self, folders: list[Folder], pattern: Pattern, root: Path | None) -> Collection:
        """A picture's group is its first folder at a level that has several, apart from the one with its label."""
        found = self.gather(folders, None)
        by_path = {folder.path: folder for folder in folders if folder.pictures}
        varied = [
            len(set(names) - {None}) > 1 for names in zip_longest(*(each.parts for each in by_path.values()))
        ]
        sources = []
        for source in found.sources:
            path = relative(source.name, root)
            label, level = search(pattern, path)
            names = compress(by_path[Path(source.name).parent].parts, varied)
            group = source.group or next((name for name in names if name != path.split("/")[level]), None)
            sources.append(replace(source, label=label, group=group))
        grouped_by = found.grouped_by or "the folders that do not give the labels"
        return replace(
            found, sources=sources, grouped_by=grouped_by if any(each.group for each in sources) else None
        )


def labelled_by_name(collection: Collection) -> Collection:
    """With each file that has no label labelled with its own name."""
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


def _layout(folders: list[Folder], levels: Levels) -> str | None:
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
