"""Replaces a collection's own groups with those that the caller asks for."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np

from mottle.errors import DataError, OptionError
from mottle.images.patterns import Pattern, compiled, relative, search
from mottle.images.sources import Collection

Groups: TypeAlias = str | re.Pattern[str] | Iterable[object] | None


def regrouped(collection: Collection, groups: Groups, root: Path | None) -> Collection:
    """Apply ``groups``: None, "none", a pattern for paths relative to ``root``, or a value each."""
    if groups is None:
        return collection
    if not isinstance(groups, str | re.Pattern):
        names = one_each(groups, len(collection.sources), "groups")
        return _with_groups(collection, names, "the values given")
    pattern = group_pattern(groups)
    result = _matched(collection, pattern, root)
    if pattern and result.grouped_by is None:
        raise OptionError(
            f"the groups pattern '{pattern.pattern}' matches no picture's path, "
            f"such as '{relative(collection.sources[0].name, root)}': change it, or use 'none'"
        )
    return replace(result, test=collection.test and _matched(collection.test, pattern, root))


def group_pattern(groups: Groups) -> Pattern | None:
    if not isinstance(groups, str | re.Pattern) or (isinstance(groups, str) and groups.lower() == "none"):
        return None
    return compiled(groups, "groups")


def one_each(values: Iterable[object], count: int, what: str) -> list[str | None]:
    """A text for each of ``count`` pictures. Missing values (None, NaN, blank) become None.

    >>> one_each([1, "b", float("nan")], 3, "labels")
    ['1', 'b', None]
    """
    if isinstance(values, str | bytes | dict | set) or not np.iterable(values):
        raise OptionError(f"{what} must be a sequence with a value for each picture, not {values!r:.60}")
    texts = [_text(value, what) for value in values]
    if len(texts) != count:
        raise DataError(f"there are {count:,} pictures but {len(texts):,} {what}: give one for each picture")
    return texts


def _text(value: object, what: str) -> str | None:
    if isinstance(value, list | np.ndarray) and np.ndim(value):
        raise DataError(f"{what} must be single values, not {value!r:.60}: give a flat sequence")
    if value is None or (isinstance(value, float | np.floating) and np.isnan(value)):
        return None
    return (os.fsdecode(value) if isinstance(value, bytes) else str(value)) or None


def _matched(collection: Collection, pattern: re.Pattern[str] | None, root: Path | None) -> Collection:
    if pattern is None:
        return _with_groups(collection, [None] * len(collection.sources), None)
    names = [search(pattern, relative(source.name, root))[0] for source in collection.sources]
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
