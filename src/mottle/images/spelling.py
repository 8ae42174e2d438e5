"""Makes one name of labels and groups that differ only in how they were typed."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace

from mottle.images.sources import Collection

_TOKEN = re.compile(r"[^\s0-9_.-]+|[0-9]+")
_WHOLE = re.compile(r"^(-?\d+)\.0$")
_SLIP_SHARE = 0.25
"""A label that is this much rarer than its twin in another letter case is a slip. Others may be meant, as A and a are."""


def loosely(name: str) -> str:
    """A name without its letter case, the composition of its accents, and any dots or blanks around it.

    >>> loosely(" Cafe\\u0301.") == loosely("café")
    True
    """
    return unicodedata.normalize("NFKC", name).casefold().strip(". ")


def spelled_as(known: Iterable[str]) -> Callable[[str], str]:
    """A function that gives the known name which a name stands for, if just one does, and else that name.

    >>> list(map(spelled_as(["Wool", "A", "a"]), ["wool", "a", "cork"]))
    ['Wool', 'a', 'cork']
    """
    exact = {unicodedata.normalize("NFC", name): name for name in known}
    twins = Counter(map(loosely, exact))
    loose = {loosely(name): name for name in exact.values() if twins[loosely(name)] == 1 and len(name) > 1}
    return lambda name: exact.get(unicodedata.normalize("NFC", name)) or loose.get(loosely(name), name)


def with_one_spelling(collection: Collection) -> Collection:
    """The collection with each label and group in its commonest spelling, and a note of what that changed."""
    labels = Counter(source.label for source in collection.sources if source.label is not None)
    groups = Counter(source.group for source in collection.sources if source.group is not None)
    new_labels = _commonest(labels, lambda label: _WHOLE.sub(r"\1", unicodedata.normalize("NFC", label)))
    notes = []
    for label, usual in _commonest(labels, loosely).items():
        if new_labels.get(label) == usual:
            continue
        if len(label) > 2 and labels[label] <= _SLIP_SHARE * labels[usual]:
            new_labels[label] = usual
            notes.append(
                f"The label {label!r} ({labels[label]:,}) is taken for {usual!r} ({labels[usual]:,})."
            )
        elif label not in new_labels:
            notes.append(
                f"The labels {usual!r} and {label!r} are spelled almost alike, but count as two classes."
            )
    # Joining two groups can only make a score more cautious, so any likeness will do.
    new_groups = _commonest(groups, group_key)
    if new_groups:
        group, usual = next(iter(new_groups.items()))
        more = f", and so are {len(new_groups) - 1:,} more such pairs" if len(new_groups) > 1 else ""
        notes.append(f"The groups {usual!r} and {group!r} are spelled almost alike, so they are one{more}.")
    sources = collection.sources
    if new_labels or new_groups:
        sources = [
            replace(
                each,
                label=each.label and new_labels.get(each.label, each.label),
                group=each.group and new_groups.get(each.group, each.group),
            )
            for each in sources
        ]
    return replace(collection, sources=sources, notes=list(dict.fromkeys(collection.notes + notes)))


def _commonest(counts: Counter[str], key: Callable[[str], Hashable]) -> dict[str, str]:
    """For each name that shares its key with a commoner one, that one."""
    first: dict[Hashable, str] = {}
    return {
        name: usual
        for name, _ in counts.most_common()
        if (usual := first.setdefault(key(name), name)) != name
    }


def group_key(name: str) -> Hashable:
    """Equal for ``p1``, ``P01`` and ``p_1``, and for 1 and 1.0."""
    tokens = _TOKEN.findall(_WHOLE.sub(r"\1", loosely(name)))
    return tuple(token.lstrip("0") for token in tokens) or name
