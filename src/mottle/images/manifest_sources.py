"""Turns a manifest's rows into sources: finds each file, and counts repeated rows once."""

import os
import re
import unicodedata
from collections.abc import Hashable
from functools import cache
from pathlib import Path

from mottle.errors import DataError
from mottle.images import gtsrb
from mottle.images.folders import head_of, list_folder
from mottle.images.manifests import Row, read_manifest
from mottle.images.masks import find_masks
from mottle.images.names import split_role
from mottle.images.nesting import some_of
from mottle.images.sources import Collection, Skipped, Source
from mottle.images.swaps import Table, undo_swaps
from mottle.io.outputs import companion_of, is_own_header

_PROBED_ROWS = 200
_SEARCHED_DEPTH = 3
_ANSWERS = re.compile("solution|answer|submi|sample", re.IGNORECASE)


def from_manifest(path: Path, *, labelled: bool, folder: Path | None = None) -> Collection:
    """The pictures that a manifest lists. Relative paths start at ``folder``, or else at the manifest's."""
    is_own = is_own_table(path)
    manifest = read_manifest(path, exact=is_own)
    if labelled and "label" not in manifest.columns and not manifest.class_columns:
        raise DataError(
            f"{path} has no label column: add one, rename the column that holds the classes, give each row a 1 "
            "in just one class's column, or find the classes in the paths with --labels"
        )
    base = folder or (_saved_from(path, manifest.rows) if is_own else path.parent)
    is_gtsrb = manifest.is_gtsrb
    annotations = cache(gtsrb.Annotations.beside)
    first_rows: dict[Hashable, tuple[Path, Row]] = {}
    skipped, notes, repeats = [], [], 0
    if not folder and base != path.parent:
        notes.append(f"The paths in {path} start at {base.resolve()}, where mottle was run to save it.")
    elsewhere = {} if is_own else _found_below(base, path, manifest.rows)
    if elsewhere:
        homes = some_of(str(file.parent) for file in elsewhere.values())
        notes.append(f"The pictures that {path} names are those in {homes}.")
    if labelled and manifest.class_columns:
        classes = some_of(manifest.header[column].strip() for column in manifest.class_columns)
        notes.append(f"The classes in {path} are its columns of 0 and 1 ({classes}).")
    notes += undo_swaps([Table(manifest.rows, lambda row: _locate(base, row.path, elsewhere)[0])])
    for row in manifest.rows:
        file, found = _locate(base, row.path, elsewhere)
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
            skipped.append(
                Skipped(str(file), row.fault or row.label_fault or f"{row.origin} has no label: fill it in")
            )
            continue
        if row.fault:
            notes.append(f"{row.fault}.")
        label = None if row.fault else row.label
        sources.append(Source(str(file), file, label, row.group, row.box, row.stated_size, row.origin))
    if repeats:
        notes.append(f"Rows of {path} that repeat an earlier one count once ({repeats:,}).")
    grouped_by = None
    if any(source.group for source in sources):
        heading = manifest.header[manifest.columns["group"]].strip() if "group" in manifest.columns else ""
        column = "group" if heading.lower().startswith("group") else heading
        grouped_by = gtsrb.GROUPED_BY if is_gtsrb else f"the manifest's {column} column"
        if labelled and heading and (blank := [source for source in sources if source.group is None]):
            notes.append(
                f"Rows with a blank group are each a group of their own ({len(blank):,}), such as {blank[0].origin}. "
                "Fill in those that show the same thing as another row."
            )
    elif labelled and manifest.unused and not is_own:
        notes.append(
            f"Some columns of {path} are not used ({', '.join(manifest.unused[:5])}). If one tells which "
            "pictures show the same patient or sample, name it 'group'."
        )
    return Collection(sources, skipped=skipped, notes=notes, grouped_by=grouped_by)


def is_own_table(path: Path) -> bool:
    """Whether mottle saved a table, as a result or as features."""
    header = head_of(path, 4096).partition(b"\n")[0].decode("utf-8-sig", "replace").rstrip().split(",")
    return is_own_header(header) or os.path.isfile(companion_of(path))  # noqa: PTH113


def _found_below(base: Path, table: Path, rows: list[Row]) -> dict[str, Path]:
    """The files that bare names or identifiers stand for, if the rows are not paths from ``base``.

    Where training and test pictures share a name, the table's own name says which are meant.
    """
    if any(_locate(base, row.path)[1] for row in rows[:: 1 + len(rows) // _PROBED_ROWS]):
        return {}
    folders = list_folder(base, depth=_SEARCHED_DEPTH).folders
    masks = find_masks(folders)
    wanted = split_role(table.stem)[0] or ("test" if _ANSWERS.search(table.stem) else "train")
    by_name: dict[str, list[tuple[bool, Path]]] = {}
    for folder in folders:
        preferred = any(split_role(part)[0] == wanted for part in folder.parts)
        for file in (folder.path / name for name in folder.pictures):
            for name in {file.name, file.stem} if file not in masks else ():
                by_name.setdefault(name, []).append((preferred, file))
    found = {}
    for row in rows:
        *above, name = row.path.replace("\\", "/").removeprefix("./").split("/")
        fitting = [
            each for each in by_name.get(name, ()) if list(each[1].parts[-len(above) - 1 : -1]) == above
        ]
        files = [file for preferred, file in fitting if preferred] or [file for _, file in fitting]
        if len(files) > 1:
            row.fault = row.fault or f"{row.origin} may mean {files[0]} or {files[1]}: give the whole path"
        elif files:
            found[row.path] = files[0]
    return found


def _saved_from(table: Path, rows: list[Row]) -> Path:
    """Where the paths in a table of mottle's start: at the working folder of the command that saved it."""
    relative = [row.path for row in rows if not os.path.isabs(row.path)]  # noqa: PTH117
    for base in (table.parent, Path(), *table.resolve().parents):
        if any(_locate(base, text)[1] for text in relative[:: 1 + len(relative) // _PROBED_ROWS]):
            return base
    return table.parent


def _locate(base: Path, text: str, elsewhere: dict[str, Path] | None = None) -> tuple[Path, bool]:
    """The file that a cell means, and whether it exists. Windows and macOS each spell paths their own way."""
    if elsewhere and text in elsewhere:
        return elsewhere[text], True
    if os.path.isfile(file := base / text):  # noqa: PTH113 - Path.is_file raises on overlong names
        return file, True
    forward = text.replace("\\", "/")
    for spelling in (forward, *(unicodedata.normalize(form, forward) for form in ("NFC", "NFD"))):
        if os.path.isfile(file := base / spelling):  # noqa: PTH113
            return file, True
    return base / forward, False
