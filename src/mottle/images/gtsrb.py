"""The adapter for the German Traffic Sign Recognition Benchmark (GTSRB). No other module knows its layout.

A CSV beside the pictures gives each one's size, box and class. Training pictures are named ``track_frame``,
where a track is one physical sign, and track numbers restart in each class.
"""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from mottle.images.folders import Folder, head_of
from mottle.images.manifest_rows import Manifest, Row, plain_heading, read_manifest
from mottle.images.nesting import FolderLevels
from mottle.images.sources import Collection, Skipped, Source, joined
from mottle.images.swaps import undo_swaps

GROUPED_BY = "the tracks of each class of signs"

_TRACK = re.compile(r"(?:\d{5}_)?(\d{5})_\d{5}\.\w+")
_CLASS_FOLDER = re.compile(r"[0-9]{5}")


def is_manifest(manifest: Manifest) -> bool:
    """Whether a manifest is one of GTSRB's CSVs."""
    return "roix1" in map(plain_heading, manifest.header)


def complete_row(row: Row, file: Path) -> None:
    """Give a row of such a manifest its class's usual name, and its track as its group."""
    row.label = _class_name(row.label)
    row.group = row.group or _track(row.label, file.name)


class Adapter:
    """Makes sources of pictures, with what GTSRB's CSVs say of them. Other CSVs are passed over."""

    def __init__(self, tables: Iterable[Path]) -> None:
        self.tables = [table for table in tables if b"roi.x1" in head_of(table, 1024).lower()]
        self._repeats = 0
        self._rows: dict[Path, dict[str, Row]] = {}  # By folder, then by file name.
        self.notes = undo_swaps([self._add(table) for table in self.tables])
        if self._repeats:
            self.notes.append(f"CSV rows that repeat an earlier one count once ({self._repeats:,}).")

    @classmethod
    def beside(cls, folder: Path) -> "Adapter":
        """For the files directly in a folder."""
        try:
            names = os.listdir(folder)  # noqa: PTH208 - a Path for each of thousands of names is slow
        except OSError:
            names = []
        tables = (folder / name for name in sorted(names) if name.lower().endswith(".csv") and name[0] != ".")
        return cls(filter(Path.is_file, tables))

    @classmethod
    def detect(cls, folders: list[Folder]) -> "Adapter | None":
        """For the folders of a search, or None if they have neither GTSRB's CSVs nor its names."""
        adapter = cls(each.path / name for each in folders for name in each.tables)
        is_gtsrb = adapter.tables or any(_is_class_folder(each.path.name, each.pictures) for each in folders)
        return adapter if is_gtsrb else None

    def box_of(self, file: Path) -> tuple[int, int, int, int] | None:
        row = self._rows.get(file.parent, {}).get(file.name)
        return row.box if row else None

    def source_of(self, file: Path) -> Source | Skipped:
        """A file that was named alone."""
        row = self._rows and self._rows.get(file.parent, {}).get(file.name)
        return _from_row(file, file.name, row, None) if row else Source(str(file), file)

    def gather(self, folders: list[Folder], levels: FolderLevels | None) -> Collection:
        """The pictures in some folders. Without ``levels``, only the CSVs label them."""
        found: list[Source | Skipped] = []
        unlisted, absent = [], []
        for folder in folders:
            rows = self._rows.get(folder.path, {})
            label, group = _label_and_group(folder, levels) if levels else (None, None)
            for name in folder.pictures:
                file = folder.path / name
                if row := rows.get(name):
                    found.append(_from_row(file, name, row, label))
                else:
                    found.append(Source(str(file), file, label, _track(label, name) or group))
            if rows:
                unlisted += [folder.path / name for name in folder.pictures if name not in rows]
                absent += [folder.path / name for name in sorted(rows.keys() - set(folder.pictures))]
        notes = [
            f"{what} ({len(files):,}), such as {files[0]}."
            for what, files in (
                ("Pictures with no row in the CSV beside them are used whole", unlisted),
                ("CSV rows whose picture is not there are passed over", absent),
            )
            if files
        ]
        collection = joined(found)
        return replace(collection, notes=notes, grouped_by=collection.grouped_by and GROUPED_BY)

    def _add(self, table: Path) -> tuple[list[Row], Callable[[Row], Path]]:
        folders: dict[str, dict[str, Row]] = {}
        for row in (rows := read_manifest(table).rows):
            below, _, name = row.path.replace("\\", "/").rpartition("/")
            if below not in folders:
                folders[below] = self._rows.setdefault(table.parent / below, {})
            row.label = _class_name(row.label)
            first = folders[below].setdefault(name, row)
            if first is not row:
                self._repeats += 1
                first.absorb(row)
        return rows, lambda row: table.parent / row.path.replace("\\", "/")


def _from_row(file: Path, name: str, row: Row, folder_label: str | None) -> Source | Skipped:
    if row.fault:
        return Skipped(str(file), row.fault)
    label = row.label or folder_label
    return Source(str(file), file, label, _track(label, name), row.box, row.stated_size, row.origin)


def _label_and_group(folder: Folder, levels: FolderLevels) -> tuple[str | None, str | None]:
    if folder.parts and folder.parts[-1].isdigit():
        return _class_name(folder.parts[-1]), None
    if "Images" in folder.parts[-1:]:  # The official archives' wrapping.
        return None, None
    return levels.of(folder)


def _class_name(label: str | None) -> str | None:
    """A class number without its leading zeros.

    >>> _class_name("00007"), _class_name("00000"), _class_name("stop")
    ('7', '0', 'stop')
    """
    return (label.lstrip("0") or "0") if label and label.isdigit() else label


def _track(label: str | None, file_name: str) -> str | None:
    """The group of a training picture.

    >>> _track("7", "00012_00003.ppm")
    '7/00012'
    """
    match = _TRACK.fullmatch(file_name)
    return f"{label}/{match[1]}" if match and label is not None else None


def _is_class_folder(name: str, pictures: list[str]) -> bool:
    """Whether a folder has this layout's names, even without its CSV."""
    return bool(_CLASS_FOLDER.fullmatch(name) and pictures) and all(map(_TRACK.fullmatch, pictures))
