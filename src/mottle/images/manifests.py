"""Turns a manifest into sources: finds each row's file, and counts repeated rows once.

It also finds a sidecar: a manifest such as ``metadata.csv`` that lies in a folder of pictures and labels them.
"""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from mottle.errors import DataError
from mottle.images import gtsrb
from mottle.images.folders import Folder, head_of, list_folder
from mottle.images.manifest_rows import Manifest, Row, read_manifest
from mottle.images.masks import find_masks
from mottle.images.names import some_of, split_role
from mottle.images.patterns import LAST_FOLDER
from mottle.images.sources import Collection, Skipped, Source
from mottle.images.swaps import undo_swaps
from mottle.io.outputs import companion_of, is_own_header

_AGREEING_SHARE = 0.9
_PROBED_ROWS = 200
_SEARCHED_DEPTH = 3
_TEST_TABLE_NAME = re.compile("solution|answer|submi|sample", re.IGNORECASE)


def from_manifest(path: Path, *, labelled: bool, folder: Path | None = None) -> Collection:
    """The pictures that a manifest file lists. Relative paths start at ``folder``, or else at the manifest's."""
    is_own = _is_own_table(path)
    manifest = read_manifest(path, exact=is_own)
    if labelled:
        _require_labels(manifest)
    base = folder or (_saved_from(path, manifest.rows) if is_own else path.parent)
    notes = []
    if not folder and base != path.parent:
        notes.append(f"The paths in {path} start at {base.resolve()}, where mottle was run to save it.")
    listed = _from_rows_at(base, manifest, path.stem, labelled=labelled, is_own=is_own)
    return replace(listed, notes=notes + listed.notes)


def from_frame(manifest: Manifest, *, labelled: bool, folder: Path | None = None) -> Collection:
    """The pictures of a parsed DataFrame, whose relative paths start at ``folder``, or else the working folder.

    Nothing is searched for below the working folder, which may be a whole home folder and hold namesakes.
    """
    if labelled:
        _require_labels(manifest)
    is_own = is_own_header(manifest.header)
    if folder:
        return _from_rows_at(folder, manifest, "", labelled=labelled, is_own=is_own)
    return _from_rows(
        manifest,
        lambda row: _locate(Path(), row.path),
        f"the working folder, {Path.cwd()}",
        labelled=labelled,
        is_own=is_own,
    )


def from_sidecar(found: Collection, homes: list[Folder], searched: list[Folder]) -> Collection | None:
    """The pictures found in ``homes``, labelled by a manifest at or above them. None if their folders label them.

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
    usable = {table: listed for table in tables if (listed := _sidecar_rows(table, by_folder))}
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


def _require_labels(manifest: Manifest) -> None:
    if "label" not in manifest.columns and not manifest.class_columns:
        raise DataError(
            f"{manifest.name} has no label column: add one, rename the column that holds the classes, give each row "
            "a 1 in just one class's column, or find the classes in the paths with --labels"
        )


def _from_rows_at(base: Path, manifest: Manifest, stem: str, *, labelled: bool, is_own: bool) -> Collection:
    """For rows whose files are at or below ``base``. ``stem`` is the name of the manifest's file, if it has one."""
    elsewhere = {} if is_own else _found_below(base, stem, manifest.rows)
    notes = []
    if elsewhere:
        homes = some_of(str(file.parent) for file in elsewhere.values())
        notes.append(f"The pictures that {manifest.name} names are those in {homes}.")

    def locate(row: Row) -> tuple[Path, bool]:
        return (elsewhere[row.path], True) if row.path in elsewhere else _locate(base, row.path)

    listed = _from_rows(manifest, locate, f"{base}{os.sep}", labelled=labelled, is_own=is_own)
    return replace(listed, notes=notes + listed.notes)


def _from_rows(
    manifest: Manifest,
    locate: Callable[[Row], tuple[Path, bool]],
    start: str,
    *,
    labelled: bool,
    is_own: bool,
) -> Collection:
    """``locate`` gives a row's file and whether it exists, and ``start`` tells the user where paths start."""
    skipped, notes, repeats = [], [], 0
    if labelled and manifest.class_columns:
        classes = some_of(manifest.header[column].strip() for column in manifest.class_columns)
        notes.append(f"The classes in {manifest.name} are its columns of 0 and 1 ({classes}).")
    notes += undo_swaps([([row for row in manifest.rows if row.pixels is None], lambda row: locate(row)[0])])
    is_gtsrb, adapter_for = gtsrb.is_manifest(manifest), cache(gtsrb.Adapter.beside)
    lists_verdicts = manifest.lists_verdicts
    if lists_verdicts and not is_own:
        notes.append(
            f"The boxes in {manifest.name} are taken for places of defects, so whole pictures are used."
        )
    first_rows: dict[Hashable, tuple[Path, Row]] = {}
    for row in manifest.rows:
        file, found = locate(row) if row.pixels is None else (Path(row.path), True)
        if lists_verdicts:
            row.box = None
        if is_own and found and row.box is None:  # mottle's tables do not repeat the boxes that were used.
            row.box = adapter_for(file.parent).box_of(file)
        if not row.fault and not found:
            row.fault = f"{row.origin} names a file that is not there; relative paths start at {start}"
        if row.fault:
            skipped.append(Skipped(str(file) if row.path else row.origin, row.fault))
            continue
        if is_gtsrb:
            gtsrb.complete_row(row, file)
        first = first_rows.setdefault((os.path.normpath(file), row.box), (file, row))[1]
        if first is not row:
            repeats += 1
            first.absorb(row)
    sources = []
    for file, row in first_rows.values():
        if labelled and (row.fault or row.label is None):
            reason = row.fault or row.label_fault or f"{row.origin} has no label: fill it in"
            skipped.append(Skipped(str(file), reason))
            continue
        if row.fault:
            notes.append(f"{row.fault}.")
        content, label = file if row.pixels is None else row.pixels, None if row.fault else row.label
        masks = tuple(locate(replace(row, path=mask))[0] for mask in row.masks)
        sources.append(
            Source(str(file), content, label, row.group, row.box, row.stated_size, row.origin, masks)
        )
    if repeats:
        notes.append(f"Rows of {manifest.name} that repeat an earlier one count once ({repeats:,}).")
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
            f"Some columns of {manifest.name} are not used ({', '.join([*manifest.unused][:5])}). If one tells which "
            "pictures show the same patient or sample, name it 'group'."
        )
    return Collection(sources, skipped=skipped, notes=notes, grouped_by=grouped_by)


def _is_own_table(path: Path) -> bool:
    """Whether mottle saved a table, as a result or as features."""
    header = head_of(path, 4096).partition(b"\n")[0].decode("utf-8-sig", "replace").rstrip().split(",")
    return is_own_header(header) or os.path.isfile(companion_of(path))  # noqa: PTH113


def _found_below(base: Path, stem: str, rows: list[Row]) -> dict[str, Path]:
    """The files that bare names or identifiers stand for, if the rows are not paths from ``base``.

    Where training and test pictures share a name, the ``stem`` of the table's own name says which are meant.
    """
    if any(_locate(base, row.path)[1] for row in rows[:: 1 + len(rows) // _PROBED_ROWS]):
        return {}
    folders = list_folder(base, depth=_SEARCHED_DEPTH).folders
    masks = find_masks(folders)
    wanted = split_role(stem)[0] or ("test" if _TEST_TABLE_NAME.search(stem) else "train")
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


def _locate(base: Path, text: str) -> tuple[Path, bool]:
    """The file that a cell means, and whether it exists. Windows and macOS each spell paths their own way."""
    if os.path.isfile(file := base / text):  # noqa: PTH113 - Path.is_file raises on overlong names
        return file, True
    forward = text.replace("\\", "/")
    for spelling in (forward, *(unicodedata.normalize(form, forward) for form in ("NFC", "NFD"))):
        if os.path.isfile(file := base / spelling):  # noqa: PTH113
            return file, True
    return base / forward, False


def _sidecar_rows(table: Path, by_folder: dict[str, str | None]) -> Collection | None:
    """The rows of a table for these pictures, if it is a manifest with labels and is mostly about them."""
    with suppress(DataError):
        if not _is_own_table(table):
            listed = from_manifest(table, labelled=True)
            own = [source for source in listed.sources if source.name in by_folder]
            is_template = len(listed.labels) < 2 < len(own)  # As a sample of a submission is.
            if not is_template and 2 * len(own) > min(len(by_folder), len(listed.sources)):
                return replace(listed, sources=own)
    return None


def _require_agreement(table: Path, listed: Collection, by_folder: dict[str, str | None]) -> None:
    """Refuse class folders that a manifest contradicts, such as folders that merely hold a thousand pictures each."""
    pairs = Counter((by_folder[source.name], source.label) for source in listed.sources)
    commonest = {folder: number for (folder, _), number in reversed(pairs.most_common())}
    if sum(commonest.values()) < _AGREEING_SHARE * pairs.total():
        raise DataError(
            f"{table} gives other labels ({some_of(listed.labels)}) than the folders do "
            f"({some_of(map(str, commonest))}): give that manifest itself, or take the folders with "
            f"--labels '{LAST_FOLDER}'"
        )
