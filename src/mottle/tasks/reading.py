"""From a user's input to rows of features, with an account of every file that gave none."""

from mottle._core.progress import counted, log
from mottle.errors import DataError, PictureError
from mottle.features.extraction import Extracted, extract_all
from mottle.features.recipe import Recipe
from mottle.images.sources import Collection, Skipped
from mottle.parallel import Pool
from mottle.tasks.results import Intake
from mottle.tasks.skips import in_lines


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
