"""Turns a manifest's rows into sources: finds each file, and counts repeated rows once."""

import os
import unicodedata
from collections.abc import Hashable
from functools import cache
from pathlib import Path

from mottle.errors import DataError
from mottle.images import gtsrb
from mottle.images.manifests import Row, read_manifest
from mottle.images.sources import Collection, Skipped, Source
from mottle.outputs import companion_of, is_own_header

_PROBED_ROWS = 200


def from_manifest(path: Path, *, labelled: bool, folder: Path | None = None) -> Collection:
    """The pictures that a manifest lists. Relative paths start at ``folder``, or else at the manifest's."""
    manifest = read_manifest(path)
    if labelled and "label" not in manifest.columns:
        raise DataError(f"{path} has no label column: add one, or rename the column that holds the classes")
    is_own = is_own_header(manifest.header) or os.path.isfile(companion_of(path))  # noqa: PTH113
    base = folder or (_saved_from(path, manifest.rows) if is_own else path.parent)
    is_gtsrb = manifest.is_gtsrb
    annotations = cache(gtsrb.Annotations.beside)
    first_rows: dict[Hashable, tuple[Path, Row]] = {}
    skipped, notes, repeats = [], [], 0
    if not folder and base != path.parent:
        notes.append(f"The paths in {path} start at {base.resolve()}, where mottle was run to save it.")
    for row in manifest.rows:
        file, found = _locate(base, row.path)
        if is_own and found and row.box is None:  # mottle's tables do not repeat the boxes that were used.
            beside = annotations(file.parent).of(file.parent).get(file.name)
            row.box = beside.box if beside else None
        if not row.fault and not found:
            row.fault = f"{row.origin} names a file that is not there; relative paths start at {base}{os.sep}"
        if row.fault:
            skipped.append(Skipped(str(file) if row.path else row.origin, row.fault))
            continue
        if is_gtsrb:
            row.label = gtsrb.class_name(row.label)
            row.group = row.group or gtsrb.track(row.label, file.name)
        first = first_rows.setdefault((os.path.normpath(file), row.box), (file, row))[1]
        if first is not row:
            repeats += 1
            first.absorb(row)
    sources = []
    for file, row in first_rows.values():
        if labelled and (row.fault or row.label is None):
            skipped.append(Skipped(str(file), row.fault or f"{row.origin} has no label: fill it in"))
            continue
        if row.fault:
            notes.append(f"{row.fault}.")
        label = None if row.fault else row.label
        sources.append(Source(str(file), file, label, row.group, row.box, row.stated_size, row.origin))
    if repeats:
        notes.append(f"Rows of {path} that repeat an earlier one count once ({repeats:,}).")
    grouped_by = None
    if any(source.group for source in sources):
        grouped_by = gtsrb.GROUPED_BY if is_gtsrb else "the manifest's group column"
    elif labelled and manifest.unused and not is_own:
        notes.append(
            f"Some columns of {path} are not used ({', '.join(manifest.unused[:5])}). If one tells which "
            "pictures show the same patient or sample, name it 'group'."
        )
    return Collection(sources, skipped=skipped, notes=notes, grouped_by=grouped_by)


def _saved_from(table: Path, rows: list[Row]) -> Path:
    """Where the paths in a table of mottle's start: at the working folder of the command that saved it."""
    relative = [row.path for row in rows if not os.path.isabs(row.path)]  # noqa: PTH117
    for base in (table.parent, Path(), *table.resolve().parents):
        if any(_locate(base, text)[1] for text in relative[:: 1 + len(relative) // _PROBED_ROWS]):
            return base
    return table.parent


def _locate(base: Path, text: str) -> tuple[Path, bool]:
    """The file that a cell means, and whether it exists. Windows and macOS each spell paths their own way."""
    if os.path.isfile(file := base / text):  # noqa: PTH113 - Path.is_file raises on overlong names
        return file, True
    forward = text.replace("\\", "/")
    for spelling in (forward, *(unicodedata.normalize(form, forward) for form in ("NFC", "NFD"))):
        if os.path.isfile(file := base / spelling):  # noqa: PTH113
            return file, True
    return base / forward, False
