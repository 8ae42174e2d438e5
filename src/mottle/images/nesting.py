"""Works out what each level of a tree of folders stands for: packaging, a split, classes or groups.

It looks at names alone. Where two readings are about as likely, it raises an error that offers both.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mottle.errors import DataError
from mottle.images.folders import Folder
from mottle.images.names import (
    CLASS_WORDS,
    FOLD_WORDS,
    SAMPLE_WORDS,
    Role,
    all_numbered,
    fold_case,
    is_identifier,
    is_packaging,
    some_of,
    split_role,
)

_STRAY_SHARE = 0.1
"""Of the pictures, how many may lie beside a lone folder, as previews do, without making it a class."""

_COMMON_WORDS = ("dev", "eval", "learn", "learning")
_SHARED_SHARE = 0.75
"""Of the pictures, how many must be in subfolders whose names recur, for those names to be possible classes."""


class FolderSplit(NamedTuple):
    """The folders of each part, with the names that lead to the part taken out of their ``parts``."""

    parts: dict[Role | None, list[Folder]]
    """None has those outside the split."""

    names: dict[Role, str]


class FolderLevels(NamedTuple):
    """Which of a folder's ``parts`` names its label, and which its group."""

    label: int
    group: int

    def of(self, folder: Folder) -> tuple[str | None, str | None]:
        """The label and group of a folder's pictures."""
        label, group = (folder.parts[level] if level < len(folder.parts) else None for level in self)
        return label, label and group


def count_pictures(folders: Iterable[Folder]) -> int:
    return sum(len(folder.pictures) for folder in folders)


def find_split(folders: list[Folder]) -> FolderSplit | None:
    """Training and test folders, either above the classes or within each."""
    filled = [folder for folder in folders if folder.pictures]
    lone = lone_depth(filled)
    for depth in range(lone + 1):
        above = next((each.parts[:depth] for each in filled if len(each.parts) > depth), None)
        here = [each for each in folders if len(each.parts) > depth and each.parts[:depth] == above]
        nested = any(each.pictures and len(each.parts) > depth + 1 for each in here)
        roles = _split_roles({each.parts[depth] for each in here}, nested=nested)
        has_training = any(each.pictures and roles.get(each.parts[depth]) == "train" for each in here)
        # Alone, or among cars and buses, "train" is a class, unless it is all there is and holds classes.
        if has_training and (_is_split(roles) or (depth < lone and nested)):
            return _split_at(folders, depth, roles, keep_above=False)
    deep = [each for each in filled if len(each.parts) > lone + 1]
    roles = _split_roles({each.parts[lone + 1] for each in deep}, nested=False)
    split = [each for each in deep if each.parts[lone + 1] in roles]
    holds_pictures = all(all(map(is_packaging, each.parts[lone + 2 :])) for each in split)
    if _is_split(roles) and holds_pictures and 2 * count_pictures(split) >= count_pictures(filled):
        return _split_at(folders, lone + 1, roles, keep_above=True)
    return None


def without_packaging(folders: list[Folder], classes: Collection[str] = ()) -> list[Folder]:
    """Drop from ``parts`` each wrapping folder: an only child named ``images`` or the like, or after its parent.

    A few pictures beside such a folder at the top, like the figures of a read-me, lose their folders and so their labels.
    """
    tops = Counter[str]()
    for folder in folders:
        tops.update(dict.fromkeys(folder.parts[:1], len(folder.pictures)))
    for top, pictures in tops.most_common(1):
        holds_classes = len(_children(folders).get((top,), ())) > 1
        if is_packaging(top) and holds_classes and pictures >= (1 - _STRAY_SHARE) * count_pictures(folders):
            folders = [each if each.parts[:1] == (top,) else replace(each, parts=()) for each in folders]
    children = _children(folders)

    def kept(folder: Folder) -> tuple[str, ...]:
        return tuple(
            name
            for depth, name in enumerate(folder.parts)
            if children.get(folder.parts[:depth]) != {name}
            or name in classes
            or not (is_packaging(name) or (not depth and folder.listed.count(name) > 1))
        )

    return [replace(folder, parts=kept(folder)) for folder in folders]


def find_levels(
    folders: list[Folder], classes: Collection[str], groups: set[str | None], *, flat: bool, one_class: bool
) -> FolderLevels:
    """Where the labels and groups are.

    Args:
        folders: Those of one part of a split, or all.
        classes: Those that are expected, if any are known.
        groups: Those that the caller's pattern finds, if there is one.
        flat: Whether pictures outside any folder have labels of their own.
        one_class: Whether a single class would do, so that a lone folder may be one.
    """
    filled = [folder for folder in folders if folder.pictures]
    lone = lone_depth(filled, 0 if flat else _STRAY_SHARE)
    if (level := _class_level(classes, filled, lone)) is not None:
        return FolderLevels(level, lone if level > lone else level + 1)
    inside = [each for each in filled if len(each.parts) > lone]
    if not inside:
        return FolderLevels(0, 1)
    _refuse_several_sets(inside, lone)
    upper = {each.parts[lone] for each in inside}
    nested = [each for each in inside if len(each.parts) > lone + 1]
    if not nested and all_numbered(upper, {"fold", "kfold", "images", "imgs"}):
        return FolderLevels(lone + 1, lone)  # There are no labels, but a manifest may have them.
    if lone and not nested and all_numbered(upper, SAMPLE_WORDS):
        return FolderLevels(lone - 1, lone)
    if lone and (one_class or (flat and not nested and all(map(is_identifier, upper)))):
        raise DataError(
            f"{_parent_at(inside[0], lone)} may be one label, or hold several ({some_of(upper)}): for several, give that "
            f"folder itself; for one, give --labels '{_level_pattern(inside[0], lone - 1)}'"
        )
    lower = {each.parts[lone + 1] for each in nested}
    if not nested or groups == lower or all_numbered(lower, SAMPLE_WORDS | FOLD_WORDS):
        return FolderLevels(lone, lone + 1)
    recur = _subfolders_recur(nested, lone, count_pictures(inside))
    are_folds = all_numbered(upper, FOLD_WORDS) and recur and not _are_identifiers(lower)
    if are_folds or groups == upper or all_numbered(upper, {"fold", "kfold", "cv"}):
        return FolderLevels(lone + 1, lone)
    if (recur and not _lower_are_groups(upper, lower)) or _is_named_like_split(nested, lone):
        raise DataError(
            f"of the folders ({some_of(upper)}) and their subfolders ({some_of(lower)}), either may be the classes. "
            f"For the subfolders, give --labels '{_level_pattern(nested[0], lone + 1)}'; for the folders, "
            f"--labels '{_level_pattern(nested[0], lone)}'. The other level then gives the groups. If it is a split, "
            "name its folders train and test"
        )
    return FolderLevels(lone, lone + 1)


def _children(folders: list[Folder]) -> dict[tuple[str, ...], set[str]]:
    """The names below each folder that lead to pictures."""
    children: dict[tuple[str, ...], set[str]] = {}
    for parts in (folder.parts for folder in folders if folder.pictures):
        for depth, name in enumerate(parts):
            children.setdefault(parts[:depth], set()).add(name)
    return children


def _parent_at(folder: Folder, level: int) -> Path:
    """The folder that holds one of a folder's ``parts``."""
    return folder.path.parents[len(folder.listed) - folder.listed.index(folder.parts[level], level) - 1]


def _refuse_several_sets(filled: list[Folder], lone: int) -> None:
    """Archives often hold a second copy or version of their data, whose top folder would pass for a class."""
    children = _children(filled)
    top = filled[0].parts[:lone]
    depths: dict[frozenset[str], int] = {}
    for parent, names in sorted(children.items(), key=lambda item: len(item[0])):
        if len(names) < 2 or all_numbered(names, SAMPLE_WORDS):
            continue
        is_split = len(parent) > lone and _is_split(_split_roles(names, nested=False))
        repeats_top = (
            len(parent) > lone and parent[lone] not in names and names == children[top] - {parent[lone]}
        )
        repeats = depths.setdefault(frozenset(names), len(parent)) < len(parent) and not _are_identifiers(
            names
        )
        if is_split or repeats_top or repeats:
            inner = next(each for each in filled if each.parts[: len(parent)] == parent != each.parts)
            raise DataError(
                f"{_parent_at(filled[0], lone)} seems to hold several data sets, or one twice: give one of them, such as "
                f"{_parent_at(inner, len(parent))}, or say where the labels are with --labels"
            )


def _is_named_like_split(nested: list[Folder], level: int) -> bool:
    """Whether one of two or three would-be classes is named like a part of a split, and holds several folders."""
    children = _children(nested)
    tops = {each.parts[: level + 1] for each in nested}
    named = (top for top in tops if split_role(top[-1])[0] and not split_role(top[-1])[1])
    return len(tops) <= 3 and any(len(children[top]) > 1 for top in named)


def _are_identifiers(names: Collection[str]) -> bool:
    return 2 * sum(map(is_identifier, names)) > len(names)


def _level_pattern(folder: Folder, level: int) -> str:
    """A labels pattern for one level of folders."""
    return "^" + "[^/]+/" * folder.listed.index(folder.parts[level], level) + "([^/]+)/"


def lone_depth(filled: list[Folder], stray_share: float = _STRAY_SHARE) -> int:
    """How many levels from the top have one folder only, given the folders that hold pictures."""
    depth, total = 0, count_pictures(filled)
    while True:
        deeper = [each for each in filled if len(each.parts) > depth]
        if (
            len({each.parts[depth] for each in deeper}) != 1
            or count_pictures(deeper) < (1 - stray_share) * total
        ):
            return depth
        depth += 1


def _split_roles(names: set[str], *, nested: bool) -> dict[str, Role]:
    """The sibling folders that are parts of a split. Looser names count if they hold folders.

    Among other classes, ``bullet_train``, ``test_tube`` and ``dev`` are classes too.
    """
    found = {name: (role, rest) for name in names for role, rest in [split_role(name)] if role}
    paired = Counter(rest for _, rest in set(found.values()))
    all_parts = nested and len(found) == len(names) > 1
    return {
        name: role
        for name, (role, rest) in found.items()
        if all_parts or ((not rest or paired[rest] > 1) and (nested or name.lower() not in _COMMON_WORDS))
    }


def _is_split(roles: dict[str, Role]) -> bool:
    return "train" in roles.values() and len(set(roles.values())) > 1


def _split_at(folders: list[Folder], depth: int, roles: dict[str, Role], *, keep_above: bool) -> FolderSplit:
    parts: dict[Role | None, list[Folder]] = {"train": [], "val": [], "test": [], None: []}
    for folder in folders:
        role = roles.get(folder.parts[depth]) if len(folder.parts) > depth else None
        parts[role].append(
            replace(folder, parts=folder.parts[: depth * keep_above] + folder.parts[depth + 1 :])
        )
    names = {role: some_of(name for name in roles if roles[name] == role) for role in roles.values()}
    return FolderSplit(parts, names)


def _class_level(classes: Collection[str], filled: list[Folder], lone: int) -> int | None:
    """The level named after these classes. One match will do down to level ``lone``; below it, most must match."""
    known, found = set(map(fold_case, classes)), Counter[int]()
    for folder in filled:
        for level, name in enumerate(folder.parts):
            found[level] += len(folder.pictures) * (fold_case(name) in known)
    levels = [level for level in sorted(found) if found[level] > (level > lone) * count_pictures(filled) / 2]
    return max(levels, key=found.__getitem__, default=None)


def _subfolders_recur(nested: list[Folder], level: int, total: int) -> bool:
    """Whether the folders at a level hold mostly the same two or more subfolders."""
    homes = Counter(
        name for _, name in {(each.parts[level], fold_case(each.parts[level + 1])) for each in nested}
    )
    shared = {name for name, number in homes.items() if number > 1}
    recurring = count_pictures(each for each in nested if fold_case(each.parts[level + 1]) in shared)
    return len(shared) > 1 and recurring >= _SHARED_SHARE * total


def _lower_are_groups(upper: set[str], lower: set[str]) -> bool:
    """Whether the names show that the subfolders are groups and not classes, as in ``tumor/p17``."""
    if all_numbered(upper, CLASS_WORDS):
        return True
    hints_otherwise = (
        all_numbered(lower, CLASS_WORDS)
        or all_numbered(upper, SAMPLE_WORDS | FOLD_WORDS)
        or (lower == {"0", "1"} and all(map(is_identifier, upper)))
    )
    return not hints_otherwise and _are_identifiers(lower)
