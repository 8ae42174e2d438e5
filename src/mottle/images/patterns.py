"""Finds labels and groups in paths with regular expressions, and suggests one where file names seem to hold labels."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from mottle.errors import DataError, OptionError
from mottle.images.nesting import some_of

Pattern: TypeAlias = re.Pattern[str]

LAST_FOLDER = "([^/]+)/[^/]+$"
_WHOLE_STEM = r"([^/]+)\.\w+$"
_SUGGESTED = (
    r"([^/]+?)[._ (-]*\d+\)?\.\w+$",  # ann1.jpg, User.1.2.jpg, Ann (2).jpg
    r"([^/._-]+)[._-][^/]*\.\w+$",  # subject01.happy.gif
)


def compiled(pattern: str | Pattern, what: str) -> Pattern:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise OptionError(
            f"the {what} pattern '{pattern}' is not a valid regular expression ({error}): "
            r"write one such as 'patient(\d+)'"
        ) from error


def as_text(pattern: Pattern) -> str:
    """Text that compiles to the same pattern, flags included.

    >>> as_text(re.compile("p[0-9]", re.IGNORECASE))
    '(?i)p[0-9]'
    """
    flags = "".join(letter for letter in "aimsx" if pattern.flags & re.RegexFlag[letter.upper()])
    return f"(?{flags}){pattern.pattern}" if flags else pattern.pattern


def relative(name: str, root: Path | None) -> str:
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
    """Words that offer --labels, with a pattern that sorts these file names into a few labels if there is one."""
    for text in _SUGGESTED:
        labels = Counter(search(re.compile(text), name)[0] for name in names)
        if None not in labels and 1 < len(labels) < len(names):
            return f"--labels '{text}', which finds {some_of(map(str, labels))}"
    return "--labels with a regular expression that finds the label in each path"


def refuse_series(names: Sequence[str]) -> None:
    """Refuse to give each file a label of its own where the names count the pictures of fewer things.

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
