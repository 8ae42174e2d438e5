"""Sums up the pictures that were skipped, by cause."""

import re
from typing import NamedTuple

from mottle._core.progress import counted
from mottle.images.sources import Skipped

_NAMED = 10
_CAUSES_SHOWN = 5
_PARTICULARS = re.compile(r"^.*? row \d+|(?<!\w)'[^']*'|\([^)]*\)|\S*[/\\]\S*|[-+]?\d[\d.,e+-]*")
"""What differs between pictures that fail for one cause: the manifest's row, values, a library's words and paths."""


class Cause(NamedTuple):
    pictures: int
    example: Skipped


def by_cause(skipped: list[Skipped]) -> list[Cause]:
    """Commonest first.

    >>> skipped = [Skipped("a", "it is empty"), Skipped("b", "it is 1×2"), Skipped("c", "it is 3×10")]
    >>> [(cause.pictures, cause.example.name) for cause in by_cause(skipped)]
    [(2, 'b'), (1, 'a')]
    """
    alike: dict[str, list[Skipped]] = {}
    for each in skipped:
        alike.setdefault(_PARTICULARS.sub("", each.reason), []).append(each)
    return sorted((Cause(len(some), some[0]) for some in alike.values()), key=lambda cause: -cause.pictures)


def in_lines(skipped: list[Skipped], used: int) -> list[str]:
    """Each picture if there are few. Otherwise the commonest causes, with the share of each and an example."""
    total = len(skipped) + used
    if len(skipped) <= _NAMED:
        return [f"Skipped {each.name}: {each.reason}" for each in skipped]
    causes = by_cause(skipped)
    lines = [
        f"Skipped {len(skipped):,} of {total:,} pictures ({share(len(skipped), total)}); --json lists them all."
    ]
    for pictures, example in causes[:_CAUSES_SHOWN]:
        lines.append(f"  {pictures:,} ({share(pictures, total)}), such as {example.name}: {example.reason}")
    if rest := causes[_CAUSES_SHOWN:]:
        pictures = sum(cause.pictures for cause in rest)
        lines.append(f"  {pictures:,} ({share(pictures, total)}) for {counted(len(rest), 'other cause')}")
    return lines


def share(part: int, whole: int) -> str:
    return (
        "under 1%"
        if 100 * part < whole
        else "over 99%"
        if 99 * whole < 100 * part < 100 * whole
        else f"{part / whole:.0%}"
    )
