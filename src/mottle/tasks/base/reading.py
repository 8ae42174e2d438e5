"""Reading a collection's pictures, with an account of every file that could not be used."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mottle._core.display import counted
from mottle._core.progress import log
from mottle.errors import DataError, PictureError
from mottle.features.extraction import Extraction, extract_all
from mottle.features.recipe import Recipe
from mottle.images.sources import Collection, Skipped, Source
from mottle.learning import SEED
from mottle.parallel import Pool

_MOST_NAMED = 10
_CAUSES_SHOWN = 5
_VARYING_DETAILS = re.compile(r"^.*? row \d+|(?<!\w)'[^']*'|\([^)]*\)|\S*[/\\]\S*|[-+]?\d[\d.,e+-]*")
"""What differs between pictures that fail for one cause: the manifest's row, values, a library's words and paths."""


class Cause(NamedTuple):
    """How many pictures were skipped for one cause, and the first of them."""

    pictures: int
    example: Skipped


@dataclass(frozen=True)
class Intake:
    """What became of the files that were not used. Every result has one, as `intake`.

    Attributes:
        skipped: The `name` and `reason` of each picture that could not be used.
        ignored: How many files were no pictures.
        notes: Sentences on anything done that you may not expect.
    """

    skipped: list[Skipped] = field(default_factory=list)
    ignored: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def causes(self) -> list[Cause]:
        """How many `pictures` were skipped for each cause, with an `example`, commonest first."""
        return by_cause(self.skipped)

    def __add__(self, other: "Intake") -> "Intake":
        return Intake(self.skipped + other.skipped, self.ignored + other.ignored, self.notes + other.notes)


def read_rows(
    collection: Collection, recipe: Recipe, pool: Pool, *, fingerprints: bool = False
) -> tuple[Extraction, Intake]:
    """The rows of the usable pictures."""
    extraction = extract_all(collection.sources, recipe, pool, fingerprints=fingerprints)
    return extraction, report_intake(collection, extraction.skipped, len(extraction.sources))


def read_sample(
    collection: Collection, recipe: Recipe, pool: Pool, count: int, *, fingerprints: bool = False
) -> tuple[Extraction, bool]:
    """The rows of a seeded sample to fit a model to, and whether it is the whole, which then need not be read again."""
    whole = len(collection.sources) <= count
    picked = np.sort(np.random.default_rng(SEED).permutation(len(collection.sources))[:count])
    sources = [collection.sources[index] for index in picked]
    sample = extract_all(sources, recipe, pool, fingerprints=fingerprints and whole)
    if not sample.sources:
        report_intake(collection, sample.skipped, 0)
    return sample, whole


def report_intake(collection: Collection, skipped: list[Skipped], used: int) -> Intake:
    """Log what was skipped and return it as an `Intake`. Raises `DataError` if no picture was ``used``."""
    notes = [*filter(None, [collection.layout]), *collection.notes]
    intake = Intake(collection.skipped + skipped, collection.ignored, notes)
    for note in notes:
        log.info("%s", note)
    for line in _skipped_lines(intake.skipped, used):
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


def log_note(note: str) -> Intake:
    """Log a note on something that the user may not expect, and return it for the result's `Intake`."""
    log.info("%s", note)
    return Intake(notes=[note])


def conflicting_labels(extraction: Extraction) -> Intake:
    """A note on identical pictures under different labels, which names the first pair and counts the others."""
    first: dict[int, Source] = {}
    pairs = [
        (twin, source)
        for source, digest in zip(extraction.sources, extraction.digests.tolist(), strict=True)
        if (twin := first.setdefault(digest, source)).label != source.label
    ]
    if not pairs:
        return Intake()
    (one, other), more = pairs[0], f" (one of {len(pairs):,} such pairs)" if len(pairs) > 1 else ""
    return log_note(f"{one.name} and {other.name} are the same picture under different labels{more}.")


def by_cause(skipped: list[Skipped]) -> list[Cause]:
    """Skipped pictures counted by cause, commonest first.

    >>> skipped = [Skipped("a", "it is empty"), Skipped("b", "it is 1×2"), Skipped("c", "it is 3×10")]
    >>> [(cause.pictures, cause.example.name) for cause in by_cause(skipped)]
    [(2, 'b'), (1, 'a')]
    """
    alike: dict[str, list[Skipped]] = {}
    for each in skipped:
        alike.setdefault(_VARYING_DETAILS.sub("", each.reason), []).append(each)
    return sorted((Cause(len(some), some[0]) for some in alike.values()), key=lambda cause: -cause.pictures)


def _skipped_lines(skipped: list[Skipped], used: int) -> list[str]:
    """Each picture if there are few. Otherwise the commonest causes, with the share of each and an example."""
    total = len(skipped) + used
    if len(skipped) <= _MOST_NAMED:
        return [f"Skipped {each.name}: {each.reason}" for each in skipped]
    causes = by_cause(skipped)
    lines = [
        f"Skipped {len(skipped):,} of {total:,} pictures ({percentage(len(skipped), total)}); --json lists them all."
    ]
    for pictures, example in causes[:_CAUSES_SHOWN]:
        lines.append(
            f"  {pictures:,} ({percentage(pictures, total)}), such as {example.name}: {example.reason}"
        )
    if rest := causes[_CAUSES_SHOWN:]:
        pictures = sum(cause.pictures for cause in rest)
        lines.append(
            f"  {pictures:,} ({percentage(pictures, total)}) for {counted(len(rest), 'other cause')}"
        )
    return lines


def percentage(part: int, whole: int) -> str:
    """A share in words, which rounds to neither none nor all unless it is all."""
    if 100 * part < whole:
        return "under 1%"
    return "over 99%" if 99 * whole < 100 * part < 100 * whole else f"{part / whole:.0%}"
