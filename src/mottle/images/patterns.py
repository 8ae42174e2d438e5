"""The ``labels`` and ``groups`` options: regular expressions that search paths, or a value for each picture.

It also suggests a pattern where file names seem to hold labels.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np

from mottle.errors import DataError, OptionError
from mottle.images.manifest_rows import cell_text, is_missing, is_pandas
from mottle.images.names import some_of
from mottle.images.sources import Collection

Pattern: TypeAlias = re.Pattern[str]
LabelsLike: TypeAlias = Iterable[object] | str | Pattern | os.PathLike[str] | None
GroupsLike: TypeAlias = Iterable[object] | str | Pattern | None

LAST_FOLDER = "([^/]+)/[^/]+$"
_WHOLE_STEM = r"([^/]+)\.\w+$"
_SUGGESTED = (
    r"([^/]+?)[._ (-]*\d+\)?\.\w+$",  # ann1.jpg, User.1.2.jpg, Ann (2).jpg
    r"([^/._-]+)[._-][^/]*\.\w+$",  # subject01.happy.gif
)


def compile_pattern(pattern: str | Pattern, what: str) -> Pattern:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise OptionError(
            f"the {what} pattern '{pattern}' is not a valid regular expression ({error}): "
            r"write one such as 'patient(\d+)'"
        ) from error


def pattern_text(pattern: Pattern) -> str:
    """Text that compiles to the same pattern, flags included.

    >>> pattern_text(re.compile("p[0-9]", re.IGNORECASE))
    '(?i)p[0-9]'
    """
    flags = "".join(letter for letter in "aimsx" if pattern.flags & re.RegexFlag[letter.upper()])
    return f"(?{flags}){pattern.pattern}" if flags else pattern.pattern


def relative_path(name: str, root: Path | None) -> str:
    """The path that a pattern searches."""
    return name.removeprefix(f"{root}{os.sep}" if root else "").replace(os.sep, "/")


def search(pattern: Pattern, path: str) -> tuple[str | None, int]:
    """The first capture group that matched, or else the whole match; and how many folders lie above it.

    >>> search(re.compile(r"(cat)|(dog)"), "train/dog.1.jpg")
    ('dog', 1)
    """
    if not (match := pattern.search(path)):
        return None, 0
    group = next((number for number, text in enumerate(match.groups(), 1) if text), 0)
    return match[group] or None, path.count("/", 0, match.start(group) + 1)


def offer_pattern(names: Sequence[str]) -> str:
    """The end of a message that offers --labels, with a pattern for these file names if one fits."""
    for text in _SUGGESTED:
        labels = Counter(search(re.compile(text), name)[0] for name in names)
        if None not in labels and 1 < len(labels) < len(names):
            return f"--labels '{text}', which finds {some_of(map(str, labels))}"
    return "--labels with a regular expression that finds the label in each path"


def refuse_series(names: Sequence[str]) -> None:
    """Refuse to label each file with its own name where the names number several pictures of each thing.

    ``ann_1`` and ``ann_2`` alone may be two things. Beside ``bob_1``, or as ``User.1.1`` and ``User.1.2``, they are not.
    """
    stems = {Path(name).stem: name for name in names}
    for text in _SUGGESTED:
        pattern = re.compile(text)
        pairs = [
            (label, stem.removeprefix(label))
            for stem, name in stems.items()
            if (label := search(pattern, name)[0])
        ]
        labels, tails = Counter(label for label, _ in pairs), Counter(tail for _, tail in pairs)
        counted = [
            label
            for label, tail in pairs
            if labels[label] > 1
            and sum([label[-1].isdigit(), tail.rstrip(")")[-1:].isdigit(), tails[tail] > 1]) > 1
        ]
        if 2 * len(counted) > len(stems):
            one, other = [label + tail for label, tail in pairs if label == counted[0]][:2]
            raise DataError(
                f"{stems[one]} and {stems[other]} seem to show the same thing, but would each be a label of their "
                f"own. Give --labels '{text}', which finds {some_of(labels)}; or, for a label for each file, "
                f"--labels '{_WHOLE_STEM}'"
            )


def apply_groups(collection: Collection, groups: GroupsLike, root: Path | None) -> Collection:
    """Apply ``groups``: None, "none", a pattern for paths relative to ``root``, or a value each."""
    if groups is None:
        return collection
    if not isinstance(groups, str | re.Pattern):
        names = one_each(groups, len(collection.sources), "groups")
        return _with_groups(collection, names, "the values given")
    pattern = group_pattern(groups)
    result = _grouped_by_pattern(collection, pattern, root)
    if pattern and result.grouped_by is None:
        raise OptionError(
            f"the groups pattern '{pattern.pattern}' matches no picture's path, "
            f"such as '{relative_path(collection.sources[0].name, root)}': change it, or use 'none'"
        )
    return replace(result, test=collection.test and _grouped_by_pattern(collection.test, pattern, root))


def group_pattern(groups: GroupsLike) -> Pattern | None:
    """The pattern that ``groups`` gives, if it is one."""
    if not isinstance(groups, str | re.Pattern) or (isinstance(groups, str) and groups.lower() == "none"):
        return None
    return compile_pattern(groups, "groups")


def one_each(values: Iterable[object], count: int, what: str) -> list[str | None]:
    """A text for each of ``count`` pictures. Missing values (None, NaN, blank) become None.

    >>> one_each([1, "b", float("nan")], 3, "labels")
    ['1', 'b', None]
    """
    if isinstance(values, str | bytes | dict | set) or is_pandas(values) or not np.iterable(values):
        raise OptionError(f"{what} must be a sequence with a value for each picture, not {values!r:.60}")
    if is_pandas(values, "Series"):  # Spelled as the same column of a DataFrame is.
        values = [cell_text(value) or value for value in values]
    texts = [_value_text(value, what) for value in values]
    if len(texts) != count:
        raise DataError(f"there are {count:,} pictures but {len(texts):,} {what}: give one for each picture")
    return texts


def _value_text(value: object, what: str) -> str | None:
    if isinstance(value, list | np.ndarray) and np.ndim(value):
        raise DataError(f"{what} must be single values, not {value!r:.60}: give a flat sequence")
    if is_missing(value):
        return None
    return (os.fsdecode(value) if isinstance(value, bytes) else str(value)) or None


def _grouped_by_pattern(collection: Collection, pattern: Pattern | None, root: Path | None) -> Collection:
    if pattern is None:
        return _with_groups(collection, [None] * len(collection.sources), None)
    names = [search(pattern, relative_path(source.name, root))[0] for source in collection.sources]
    result = _with_groups(collection, names, f"the matches of '{pattern.pattern}' in each path")
    missed = [source for source in result.sources if source.group is None]
    if not missed:
        return result
    note = (
        f"Paths that '{pattern.pattern}' does not match are each a group of their own ({len(missed):,}), "
        f"such as {missed[0].name}."
    )
    return replace(result, notes=[*result.notes, note])


def _with_groups(collection: Collection, names: list[str | None], grouped_by: str | None) -> Collection:
    sources = [replace(source, group=name) for source, name in zip(collection.sources, names, strict=True)]
    return replace(collection, sources=sources, grouped_by=grouped_by if any(names) else None)
