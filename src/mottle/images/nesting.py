"""Works out what each level of a tree of folders stands for: packaging, a split, classes or groups.

It looks at names alone. Where two readings are about as likely, it asks and does not guess.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from mottle.errors import DataError
from mottle.images.folders import Folder, natural_key
from mottle.images.names import (
    CLASS_WORDS,
    FOLD_WORDS,
    IMAGE_WORDS,
    SAMPLE_WORDS,
    Role,
    all_numbered,
    is_identifier,
    is_packaging,
    split_role,
)
from mottle.images.spelling import loosely

_STRAY_SHARE = 0.1
"""Of the pictures, how many may lie beside a lone folder, as previews do, without making it a class."""

_SHARED_SHARE = 0.75
"""Of the pictures, how many must be in subfolders whose names recur, for those names to be possible classes."""


class Split(NamedTuple):
    """The folders of each part, with the names that lead to the part taken out of their ``parts``."""

    parts: dict[Role | None, list[Folder]]
    """None has those outside the split."""

    names: dict[Role, str]


class Levels(NamedTuple):
    """Indices into a folder's ``parts``."""

    label: int
    group: int

    def of(self, folder: Folder) -> tuple[str | None, str | None]:
        label, group = (folder.parts[level] if level < len(folder.parts) else None for level in self)
        return label, label and group


def count(folders: Iterable[Folder]) -> int:
    return sum(len(folder.pictures) for folder in folders)


def some_of(names: Iterable[str]) -> str:
    """The first few names, for a message."""
    ordered = sorted(set(names), key=natural_key)
    return ", ".join(ordered[:3]) + ", ..." * (len(ordered) > 3)


def find_split(folders: list[Folder]) -> Split | None:
    """Training and test folders, either above the classes or within each."""
    filled = [folder for folder in folders if folder.pictures]
    lone = _lone_depth(filled, _STRAY_SHARE)
    for depth in range(lone + 1):
        above = next((each.parts[:depth] for each in filled if len(each.parts) > depth), None)
        here = [each for each in folders if len(each.parts) > depth and each.parts[:depth] == above]
        roles = _roles({each.parts[depth] for each in here})
        training = [each for each in here if each.pictures and roles.get(each.parts[depth]) == "train"]
        # Alone, or among cars and buses, "train" is a class, unless it is all there is and holds classes.
        wraps_classes = depth < lone and any(len(each.parts) > depth + 1 for each in training)
        if training and (len(set(roles.values())) > 1 or wraps_classes):
            return _divided(folders, depth, roles, keep_above=False)
    deep = [each for each in filled if len(each.parts) > lone + 1]
    roles = _roles({each.parts[lone + 1] for each in deep})
    split = [each for each in deep if each.parts[lone + 1] in roles]
    if "train" not in roles.values() or len(set(roles.values())) < 2 or 2 * count(split) < count(filled):
        return None
    if inner := [each for each in split if not all(map(is_packaging, each.parts[lone + 2 :]))]:
        first = inner[0].path.parents[len(inner[0].parts) - lone - 2]
        raise DataError(
            f"the folders in {first.parent} ({some_of(each.parts[lone] for each in split)}) each hold a split of "
            f"their own: give one of them, such as {first}, or say where the labels are with --labels"
        )
    return _divided(folders, lone + 1, roles, keep_above=True)


def without_packaging(folders: list[Folder]) -> list[Folder]:
    """The folders, less each level that is an only child and is named ``images`` or the like, or as its parent."""
    children: dict[tuple[str, ...], set[str]] = {}
    for parts in (folder.parts for folder in folders if folder.pictures):
        for depth, name in enumerate(parts):
            children.setdefault(parts[:depth], set()).add(name)

    def kept(folder: Folder) -> tuple[str, ...]:
        return tuple(
            name
            for depth, name in enumerate(folder.parts)
            if children.get(folder.parts[:depth]) != {name}
            or not (is_packaging(name) or (not depth and folder.listed.count(name) > 1))
        )

    return [replace(folder, parts=kept(folder)) for folder in folders]


def find_levels(
    folders: list[Folder], classes: Collection[str], *, flat: bool, one_class: bool, ask: bool
) -> Levels:
    """Where the labels and groups are.

    Args:
        folders: Those of one part of a split, or all.
        classes: Those that are expected, if any are known.
        flat: Whether pictures outside any folder have labels of their own.
        one_class: Whether a single class would do, so that a lone folder may be one.
        ask: Whether to refuse two levels that could each be the classes. Otherwise the upper one is.
    """
    filled = [folder for folder in folders if folder.pictures]
    lone = _lone_depth(filled, 0 if flat else _STRAY_SHARE)
    if (level := _level_of(classes, filled)) is not None:
        return Levels(level, lone if level > lone else level + 1)
    inside = [each for each in filled if len(each.parts) > lone]
    if not inside:
        return Levels(0, 1)
    upper = {each.parts[lone] for each in inside}
    nested = [each for each in inside if len(each.parts) > lone + 1]
    if not nested and (all_numbered(upper, {"fold", "kfold"}) or all_numbered(upper, IMAGE_WORDS)):
        return Levels(lone + 1, lone)  # There are no labels, but a manifest may have them.
    if lone and not nested and all_numbered(upper, SAMPLE_WORDS):
        return Levels(lone - 1, lone)
    if lone and one_class:
        top = inside[0].path.parents[len(inside[0].parts) - lone - 1]
        raise DataError(
            f"{top} may be one label, or hold several ({some_of(upper)}): for several, give that folder itself; "
            f"for one, give --labels '{_level_pattern(inside[0], lone - 1)}'"
        )
    lower = {each.parts[lone + 1] for each in nested}
    if nested and all_numbered(upper, FOLD_WORDS) and not all_numbered(lower, SAMPLE_WORDS):
        return Levels(lone + 1, lone)
    if ask and _share_names(nested, lone, count(inside)) and not _lower_are_groups(upper, lower):
        raise DataError(
            f"the folders {some_of(upper)} hold the same subfolders ({some_of(lower)}), so either may be the "
            f"classes. For the subfolders, give --labels '{_level_pattern(nested[0], lone + 1)}'; for the folders, "
            f"--labels '{_level_pattern(nested[0], lone)}'. The other level then gives the groups. If it is a split, "
            "name its folders train and test"
        )
    return Levels(lone, lone + 1)


def _level_pattern(folder: Folder, level: int) -> str:
    """A labels pattern for one level of folders."""
    return "^" + "[^/]+/" * folder.listed.index(folder.parts[level], level) + "([^/]+)/"


def _lone_depth(filled: list[Folder], stray_share: float) -> int:
    """How many levels from the top have one folder only."""
    depth, total = 0, count(filled)
    while True:
        deeper = [each for each in filled if len(each.parts) > depth]
        if len({each.parts[depth] for each in deeper}) != 1 or count(deeper) < (1 - stray_share) * total:
            return depth
        depth += 1


def _roles(names: set[str]) -> dict[str, Role]:
    """The sibling folders that are parts of a split. A ``bullet_train`` and a ``test_tube`` among others are not."""
    found = {name: (role, rest) for name in names for role, rest in [split_role(name)] if role}
    paired = Counter(rest for _, rest in set(found.values()))
    return {
        name: role
        for name, (role, rest) in found.items()
        if not rest or paired[rest] > 1 or len(found) == len(names) > 1
    }


def _divided(folders: list[Folder], depth: int, roles: dict[str, Role], *, keep_above: bool) -> Split:
    parts: dict[Role | None, list[Folder]] = {"train": [], "val": [], "test": [], None: []}
    for folder in folders:
        role = roles.get(folder.parts[depth]) if len(folder.parts) > depth else None
        parts[role].append(
            replace(folder, parts=folder.parts[: depth * keep_above] + folder.parts[depth + 1 :])
        )
    names = {role: some_of(name for name in roles if roles[name] == role) for role in roles.values()}
    return Split(parts, names)


def _level_of(classes: Collection[str], filled: list[Folder]) -> int | None:
    """The level at which most pictures are in folders that are named after these classes."""
    known, found = set(map(loosely, classes)), Counter[int]()
    for folder in filled:
        for level, name in enumerate(folder.parts):
            found[level] += len(folder.pictures) * (loosely(name) in known)
    return max(sorted(found), key=found.__getitem__) if found.total() else None


def _share_names(nested: list[Folder], level: int, total: int) -> bool:
    """Whether the folders at a level hold mostly the same two or more subfolders."""
    homes = Counter(
        name for _, name in {(each.parts[level], loosely(each.parts[level + 1])) for each in nested}
    )
    shared = {name for name, number in homes.items() if number > 1}
    recurring = count(each for each in nested if loosely(each.parts[level + 1]) in shared)
    return len(shared) > 1 and recurring >= _SHARED_SHARE * total


def _lower_are_groups(upper: set[str], lower: set[str]) -> bool:
    """Whether the names settle it, as in ``wool/sample_a`` and ``tumor/p17``."""
    if all_numbered(lower, SAMPLE_WORDS | FOLD_WORDS) or all_numbered(upper, CLASS_WORDS):
        return True
    hints_otherwise = (
        all_numbered(lower, CLASS_WORDS)
        or all_numbered(upper, SAMPLE_WORDS)
        or (lower == {"0", "1"} and all(map(is_identifier, upper)))
    )
    return not hints_otherwise and 2 * sum(map(is_identifier, lower)) > len(lower)
