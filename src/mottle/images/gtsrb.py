"""The layout of the German Traffic Sign Recognition Benchmark.

A CSV beside the pictures gives each one's size, box and class. Training pictures are named ``track_frame``,
where a track is one physical sign, and track numbers restart in each class.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from mottle.images.folders import head_of
from mottle.images.manifests import Row, read_manifest
from mottle.images.swaps import Table, undo_swaps

GROUPED_BY = "the tracks of each class of signs"

_TRACK = re.compile(r"(?:\d{5}_)?(\d{5})_\d{5}\.\w+")
_CLASS_FOLDER = re.compile(r"[0-9]{5}")


def class_name(label: str | None) -> str | None:
    """A class number without its leading zeros.

    >>> class_name("00007"), class_name("00000"), class_name("stop")
    ('7', '0', 'stop')
    """
    return (label.lstrip("0") or "0") if label and label.isdigit() else label


def track(label: str | None, file_name: str) -> str | None:
    """The group of a training picture.

    >>> track("7", "00012_00003.ppm")
    '7/00012'
    """
    match = _TRACK.fullmatch(file_name)
    return f"{label}/{match[1]}" if match and label is not None else None


def is_class_folder(name: str, pictures: list[str]) -> bool:
    """Whether a folder has this layout's names, even without its CSV."""
    return bool(_CLASS_FOLDER.fullmatch(name) and pictures) and all(map(_TRACK.fullmatch, pictures))


class Annotations:
    """The rows of this layout's CSVs, by the file that they describe. Other CSVs are passed over."""

    def __init__(self, tables: Iterable[Path]) -> None:
        self.tables = [table for table in tables if b"roi.x1" in head_of(table, 1024).lower()]
        self._repeats = 0
        self._folders: dict[Path, dict[str, Row]] = {}
        self.notes = undo_swaps([self._add(table) for table in self.tables])
        if self._repeats:
            self.notes.append(f"CSV rows that repeat an earlier one count once ({self._repeats:,}).")

    @classmethod
    def beside(cls, folder: Path) -> "Annotations":
        """From the CSVs directly in a folder."""
        try:
            names = os.listdir(folder)  # noqa: PTH208 - a Path for each of thousands of names is slow
        except OSError:
            names = []
        tables = (folder / name for name in sorted(names) if name.lower().endswith(".csv") and name[0] != ".")
        return cls(filter(Path.is_file, tables))

    def of(self, folder: Path) -> dict[str, Row]:
        """The rows for the files directly in a folder, by name."""
        return self._folders.get(folder, {})

    def _add(self, table: Path) -> Table:
        folders: dict[str, dict[str, Row]] = {}
        for row in (rows := read_manifest(table).rows):
            below, _, name = row.path.replace("\\", "/").rpartition("/")
            if below not in folders:
                folders[below] = self._folders.setdefault(table.parent / below, {})
            row.label = class_name(row.label)
            first = folders[below].setdefault(name, row)
            if first is not row:
                self._repeats += 1
                first.absorb(row)
        return Table(rows, lambda row: table.parent / row.path.replace("\\", "/"))
