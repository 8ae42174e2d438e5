"""Finds the manifest that lies in a folder of pictures and labels them, such as ``metadata.csv``."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mottle.errors import DataError
from mottle.images.folders import Folder
from mottle.images.manifest_sources import from_manifest, is_own_table
from mottle.images.nesting import some_of
from mottle.images.patterns import LAST_FOLDER
from mottle.images.sources import Collection

_AGREEING_SHARE = 0.9


def from_sidecar(found: Collection, homes: list[Folder], searched: list[Folder]) -> Collection | None:
    """The pictures found in ``homes`` as a manifest at or above them labels them, unless their folders do.

    ``searched`` is every folder of the search, from its root.
    """
    filled = [each.listed for each in homes if each.pictures]
    tables = [
        each.path / name
        for each in searched
        for name in each.tables
        if "submission" not in name.lower()
        and all(home[: len(each.listed)] == each.listed for home in filled)
    ]
    by_folder = {source.name: source.label for source in found.sources} if tables else {}
    usable = {table: listed for table in tables if (listed := _covering(table, by_folder))}
    if not usable:
        return None
    if len(found.labels) > 1:
        for table, listed in usable.items():
            _require_agreement(table, listed, by_folder)
        return None
    if len(usable) > 1:
        raise DataError(
            f"several manifests label these pictures ({some_of(map(str, usable))}): give one of them"
        )
    table, listed = usable.popitem()
    skipped = [each for each in listed.skipped if each.name in by_folder or not Path(each.name).exists()]
    named = {source.name for source in listed.sources} | {each.name for each in skipped}
    notes = listed.notes
    if unlisted := [name for name in by_folder if name not in named]:
        notes = [
            *notes,
            f"Pictures with no row in {table} are left out ({len(unlisted):,}), such as {unlisted[0]}.",
        ]
    layout = f"the labels are those in {table.relative_to(searched[0].path)}"
    return replace(listed, skipped=skipped, notes=notes, layout=layout)


def _covering(table: Path, by_folder: dict[str, str | None]) -> Collection | None:
    """The rows of a table for these pictures, if it is a manifest with labels and is mostly about them."""
    with suppress(DataError):
        if not is_own_table(table):
            listed = from_manifest(table, labelled=True)
            own = [source for source in listed.sources if source.name in by_folder]
            is_template = len(listed.labels) < 2 < len(own)  # As a sample of a submission is.
            if not is_template and 2 * len(own) > min(len(by_folder), len(listed.sources)):
                return replace(listed, sources=own)
    return None


def _require_agreement(table: Path, listed: Collection, by_folder: dict[str, str | None]) -> None:
    """Refuse folders that a manifest cuts across, as it does those that merely hold a thousand pictures each."""
    pairs = Counter((by_folder[source.name], source.label) for source in listed.sources)
    commonest = {folder: number for (folder, _), number in reversed(pairs.most_common())}
    if sum(commonest.values()) < _AGREEING_SHARE * pairs.total():
        raise DataError(
            f"{table} gives other labels ({some_of(listed.labels)}) than the folders do "
            f"({some_of(map(str, commonest))}): give that manifest itself, or take the folders with "
            f"--labels '{LAST_FOLDER}'"
        )
