"""Noticing one picture under two labels."""

from mottle.features.extraction import Extracted
from mottle.images.sources import Source
from mottle.tasks.reading import noted
from mottle.tasks.results import Intake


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
