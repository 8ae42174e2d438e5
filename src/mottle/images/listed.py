"""Turns a manifest's rows into sources: finds each file, and counts repeated rows once."""

import os
import unicodedata
from collections.abc import Hashable
from pathlib import Path

from mottle.images import gtsrb
from mottle.images.manifests import Row, read_manifest
from mottle.images.sources import Collection, Skipped, Source


def from_manifest(path: Path, *, labelled: bool, folder: Path | None = None) -> Collection:
    """The pictures that a manifest lists. Relative paths start at ``folder``, or else at the manifest's."""
    manifest = read_manifest(path)
    base = folder or path.parent
    first_rows: dict[Hashable, tuple[Path, Row]] = {}
    skipped, notes, repeats = [], [], 0
    for row in manifest.rows:
        file, found = _locate(base, row.path)
        if not row.fault and not found:
            row.fault = f"{row.origin} names a file that is not there; relative paths start at {base}{os.sep}"
        if row.fault:
            skipped.append(Skipped(str(file) if row.path else row.origin, row.fault))
            continue
        if manifest.is_gtsrb:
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
        grouped_by = gtsrb.GROUPED_BY if manifest.is_gtsrb else "the manifest's group column"
    return Collection(sources, skipped=skipped, notes=notes, grouped_by=grouped_by)


def _locate(base: Path, text: str) -> tuple[Path, bool]:
    """The file that a cell means, and whether it exists. Windows and macOS each spell paths their own way."""
    if os.path.isfile(file := base / text):  # noqa: PTH113 - Path.is_file raises on overlong names
        return file, True
    forward = text.replace("\\", "/")
    for spelling in (forward, *(unicodedata.normalize(form, forward) for form in ("NFC", "NFD"))):
        if os.path.isfile(file := base / spelling):  # noqa: PTH113
            return file, True
    return base / forward, False
