"""Sums up the pictures that were skipped, by cause."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from mottle._core.progress import counted, log
from mottle.errors import DataError, PictureError
from mottle.features.extraction import Extracted, extract_all
from mottle.features.recipe import Recipe
from mottle.images.sources import Collection, Skipped, Source
from mottle.parallel import Pool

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


@dataclass(frozen=True)
class Intake:
    """What became of the files that were not used."""

    skipped: list[Skipped] = field(default_factory=list)
    ignored: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def causes(self) -> list[Cause]:
        """How many were skipped for each cause, commonest first."""
        return by_cause(self.skipped)

    def __add__(self, other: "Intake") -> "Intake":
        return Intake(self.skipped + other.skipped, self.ignored + other.ignored, self.notes + other.notes)


# MERGED From a user's input to rows of features, with an account of every file that gave none.


def read_rows(
    collection: Collection, recipe: Recipe, pool: Pool, *, fingerprints: bool = False
) -> tuple[Extracted, Intake]:
    """The rows of the usable pictures."""
    extracted = extract_all(collection.sources, recipe, pool, fingerprints=fingerprints)
    return extracted, account(collection, extracted.skipped, len(extracted.sources))


def account(collection: Collection, skipped: list[Skipped], used: int) -> Intake:
    """Name what was skipped, and stop if that was everything."""
    notes = [*filter(None, [collection.layout]), *collection.notes]
    intake = Intake(collection.skipped + skipped, collection.ignored, notes)
    for note in notes:
        log.info("%s", note)
    for line in in_lines(intake.skipped, used):
        log.warning("%s", line)
    if intake.ignored:
        log.info(
            "Passed over %s.",
            counted(intake.ignored, "file that is no picture", "files that are no pictures"),
        )
    if not used:
        first = f"; {intake.skipped[0].name}: {intake.skipped[0].reason}" if intake.skipped else ""
        raise DataError(f"found no usable picture{first}")
    return intake


def refuse_skipped(skipped: list[Skipped]) -> None:
    """For results that are bare arrays, in which a missing row would shift all the later ones."""
    if skipped:
        others = f" ({counted(len(skipped) - 1, 'other picture')} failed too)" if len(skipped) > 1 else ""
        raise PictureError(f"{skipped[0].name}: {skipped[0].reason}{others}")


def noted(note: str) -> Intake:
    """Say something that the user may not expect, now and in the result."""
    log.info("%s", note)
    return Intake(notes=[note])


# MERGED Noticing one picture under two labels.


def conflicting_labels(extracted: Extracted) -> Intake:
    """A note that names the first such pair, and counts the others."""
    first: dict[int, Source] = {}
    pairs = [
        (twin, source)
        for source, digest in zip(extracted.sources, extracted.digests.tolist(), strict=True)
        if (twin := first.setdefault(digest, source)).label != source.label
    ]
    if not pairs:
        return Intake()
    (one, other), more = pairs[0], f" (one of {len(pairs):,} such pairs)" if len(pairs) > 1 else ""
    return noted(f"{one.name} and {other.name} are the same picture under different labels{more}.")
