"""Refuses training data from which a model, or its score, would be meaningless."""

import re
from collections import Counter
from collections.abc import Sequence

from mottle.errors import DataError
from mottle.images.layouts import GROUPED_BY
from mottle.images.names import some_of
from mottle.images.patterns import LAST_FOLDER
from mottle.images.sources import Collection, Skipped, Source
from mottle.tasks.base.reading import by_cause, percentage

_NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?)\s?(?:%|°?[a-zµμ]{0,3})", re.IGNORECASE)
_FEWEST_MEASUREMENTS = 5
_MOST_FRACTIONAL_CLASSES = 20
_FEW_SKIPPED = 10


def screen_listing(collection: Collection) -> None:
    """What can be told before any picture is read."""
    _refuse_measurements(Counter(str(source.label) for source in collection.sources))
    if collection.grouped_by == GROUPED_BY:
        _refuse_uneven_folders(collection.sources)


def refuse_remnant(skipped: Sequence[Skipped], used: int) -> None:
    """Stop if most pictures failed: those that are left are no fair sample. Unlabelled ones were never meant."""
    failed = [each for each in skipped if "has no label" not in each.reason]
    if len(failed) > max(used, _FEW_SKIPPED):
        example, total = by_cause(failed)[0].example, len(failed) + used
        raise DataError(
            f"only {used:,} of {total:,} pictures ({percentage(used, total)}) can be used, so no model is made. Mend or "
            f"remove the others. The commonest cause is that of {example.name}: {example.reason}"
        )


def _refuse_measurements(counts: Counter[str]) -> None:
    matches = [_NUMBER.fullmatch(label.strip()) for label in counts]
    numbers = [float(match[1].replace(",", ".")) for match in matches if match]
    if len(numbers) < max(_FEWEST_MEASUREMENTS, 0.9 * len(counts)):
        return
    whole = all(number.is_integer() for number in numbers)
    if whole and max(numbers) - min(numbers) < len(numbers):  # Classes that are counted off.
        return
    seldom_repeated = 2 * sum(count == 1 for count in counts.values()) >= len(counts)
    if seldom_repeated or (not whole and len(numbers) > _MOST_FRACTIONAL_CLASSES):
        raise DataError(
            f"the labels ({some_of(counts)}) are numbers, not classes: {counts.total():,} pictures have "
            f"{len(counts):,} different ones. Sort them into a few named ranges or, to predict a number, fit a "
            "regression to the rows of mottle features"
        )


def _refuse_uneven_folders(sources: list[Source]) -> None:
    """A whole subfolder is held out from one class and single pictures from another, which skews every fold."""
    groups: dict[str, set[str]] = {}
    for source in sources:
        groups.setdefault(str(source.label), set()).update(filter(None, [source.group]))
    bare = [label for label, names in groups.items() if not names]
    nested = next((label for label, names in groups.items() if len(names) > 1), None)
    if bare and nested:
        raise DataError(
            f"the class {nested!r} has subfolders ({some_of(groups[nested])}), but {bare[0]!r} has none. If they are "
            f"kinds, give --groups none, or --labels '{LAST_FOLDER}' to make each a class. If each is one sample "
            f"or patient, sort {bare[0]!r} likewise, or give --groups with a pattern that finds them"
        )
