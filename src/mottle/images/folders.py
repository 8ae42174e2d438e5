"""Searches a folder for pictures, passing over hidden files, parts of slides and mottle's own output."""

import json
import os
import re
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mottle.errors import DataError
from mottle.images.codecs.formats import (
    MARKABLE_SUFFIXES,
    MULTI_FILE_SLIDES,
    PICTURE_SUFFIXES,
    RAW_SUFFIXES,
    SIGNATURE_BYTES,
    SLIDE_SUFFIXES,
    ZARR_MARKS,
    identify,
    quiet_decoders,
)
from mottle.images.names import natural_key
from mottle.images.provenance import GROUP_FOLDER, Record
from mottle.images.sources import Skipped
from mottle.io.outputs import FOLDER_MARK, MARK, is_own_picture

_SYSTEM_FOLDERS = frozenset(
    ["__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information"]
)
_DICOM_HEAD_BYTES = 2**18
_DICOM_SERIES = re.compile(rb"\x20\0\x0d\0UI..[\d.]*\0?\x20\0\x0e\0UI.\0([\d.]+)", re.DOTALL)
"""The Series Instance UID that follows the study's. One that stands alone belongs to a series that is referred to."""


@dataclass(frozen=True)
class Folder:
    """What lies directly in one folder."""

    path: Path
    parts: tuple[str, ...]
    """The names that lead here from the folder that was searched, less packaging such as ``images``."""

    listed: tuple[str, ...]
    """All the names that lead here, as on disk."""

    pictures: list[str] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)


@dataclass
class Listing:
    """A folder and all below it, in natural order."""

    folders: list[Folder] = field(default_factory=list)
    ignored: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@quiet_decoders()  # Looking for mottle's mark opens TIFF files.
def list_folder(root: Path, *, slides: bool = False, depth: int | None = None) -> Listing:
    """Search a folder, passing over hidden files, system folders and mottle's own pictures.

    A Zarr store counts as a picture, and is never searched. With ``slides``, slide files count too.
    ``depth`` limits the levels of folders.
    """
    listing = Listing()
    seen: set[Path] = set()
    above = root.resolve().parents
    waiting = deque([Folder(root, (), ())])
    while waiting:
        folder = waiting.popleft()
        real = folder.path.resolve()
        if real in seen or real in above:
            listing.notes.append(
                f"{folder.path} links to a folder that is already searched, so it is left out."
            )
            continue
        seen.add(real)
        try:
            with os.scandir(folder.path) as scan:
                entries = sorted(scan, key=lambda entry: natural_key(entry.name))
        except OSError as error:
            if not folder.parts:
                raise DataError(f"cannot list {root}: {error.strerror}") from error
            listing.skipped.append(Skipped(str(folder.path), f"cannot list it: {error.strerror}"))
            continue
        if folder.parts and any(entry.name == FOLDER_MARK for entry in entries):
            listing.notes.append(
                f"{folder.path} holds mottle's own output, so it is left out. Name it to use it."
            )
            continue
        listing.folders.append(folder)
        if is_store(folder.path):
            listing.notes.append(f"{folder.path} is a Zarr store, which is one picture.")
            continue
        for entry in _without_companions(entries) if slides else entries:
            if not _is_folder(entry):
                _list_file(entry, folder, listing, slides)
            elif entry.name.startswith(".") or entry.name.lower() in _SYSTEM_FOLDERS:
                continue
            elif is_store(entry.path):
                if not _is_own_store(Path(entry.path)):
                    folder.pictures.append(entry.name)
                else:
                    listing.ignored += 1
            elif len(folder.parts) != depth:
                # Links wait until last, so that a folder is known by its real name.
                enqueue = waiting.append if entry.is_symlink() else waiting.appendleft
                parts = (*folder.parts, entry.name)
                enqueue(Folder(folder.path / entry.name, parts, parts))
    listing.folders.sort(key=lambda each: [natural_key(part) for part in each.parts])
    _leave_out_copies(listing)
    return listing


def is_store(path: str | Path) -> bool:
    """Whether a path is the folder of a Zarr array or group."""
    return any(os.path.isfile(os.path.join(path, mark)) for mark in ZARR_MARKS)  # noqa: PTH113, PTH118 - Path's can raise


def head_of(path: str | Path, size: int) -> bytes:
    """A file's first bytes, or none if it cannot be read."""
    try:
        with Path(path).open("rb") as stream:
            return stream.read(size)
    except OSError:
        return b""


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself.
        return False


def _list_file(entry: os.DirEntry[str], folder: Folder, listing: Listing, slides: bool) -> None:
    suffix = entry.name.rpartition(".")[2].lower()
    is_slide = slides and suffix in SLIDE_SUFFIXES
    if entry.name.startswith(".") or suffix in RAW_SUFFIXES:
        is_picture = False
    elif entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110 - Path.exists can raise
        is_picture = is_slide or suffix in PICTURE_SUFFIXES  # Reading will name it.
    elif not entry.is_file():
        is_picture = False
    elif is_slide or suffix in PICTURE_SUFFIXES:
        is_picture = not (suffix in MARKABLE_SUFFIXES and is_own_picture(entry.path))
    else:
        is_picture = identify(head_of(entry.path, SIGNATURE_BYTES)) is not None
        if suffix in ("csv", "tsv"):
            folder.tables.append(entry.name)
    if is_picture:
        folder.pictures.append(entry.name)
    else:
        listing.ignored += 1


def is_companion(slide: Path, name: str) -> bool:
    """Whether something beside a slide holds a part of it.

    >>> is_companion(Path("a.mrxs"), "a"), is_companion(Path("a.vms"), "a(1,0).jpg")
    (True, True)
    >>> is_companion(Path("a.vms"), "a2.jpg")
    False
    """
    suffix = slide.suffix.lower()
    if suffix == ".mrxs":
        return name == slide.stem
    if suffix in (".vms", ".vmu") and name.lower().endswith((".jpg", ".ngr", ".opt")):
        return name.startswith(tuple(slide.stem + joint for joint in (".", "(", "_map", "_macro", "_x")))
    return False


def dicom_series(path: Path) -> bytes | None:
    """The identifier that a DICOM file shares with the other levels of its slide."""
    found = _DICOM_SERIES.search(head_of(path, _DICOM_HEAD_BYTES)) if path.suffix.lower() == ".dcm" else None
    return found[1] if found else None


def _without_companions(entries: list[os.DirEntry[str]]) -> list[os.DirEntry[str]]:
    """A folder's entries, less the parts of its slides."""
    slides = [Path(each.name) for each in entries if each.name.lower().endswith(MULTI_FILE_SLIDES)]
    return [each for each in entries if not any(is_companion(slide, each.name) for slide in slides)]


def _is_own_store(store: Path) -> bool:
    """Whether a Zarr store holds mottle's mark, as a file or among its attributes."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        if (store / FOLDER_MARK).exists():
            return True
        return MARK in json.loads((store / "zarr.json").read_bytes())["attributes"]
    return False


def _leave_out_copies(listing: Listing) -> None:
    """Drop from a search the pictures that ``group`` copied or linked, and output folders that hold no others.

    The folder that was searched keeps its own groups, unless their originals lie beside them.
    """
    dropped: set[tuple[str, ...]] = set()
    for top in listing.folders:
        record = Record.read(top.path)
        if record is None or not (top.parts or record.in_place):
            continue
        depth, copies = len(top.parts), 0
        below = _folders_below(top, listing)
        for folder in below:
            parts = folder.parts[depth:]
            own = [name for name in folder.pictures if not record.is_copy(top.path, (*parts, name))]
            copies += len(folder.pictures) - len(own)
            folder.pictures[:] = own
        filled = {each.parts[:end] for each in below if each.pictures for end in range(len(each.parts) + 1)}
        dropped |= {each.parts for each in below if each.parts and each.parts not in filled}
        if copies:
            remedy = "Name that folder" if top.parts else "Rename their folders"
            listing.notes.append(
                f"The copies that mottle sorted into {top.path} are left out ({copies:,}). {remedy} to use them."
            )
    listing.folders[:] = [each for each in listing.folders if each.parts not in dropped]


def _folders_below(top: Folder, listing: Listing) -> list[Folder]:
    if top.parts:
        return [each for each in listing.folders if each.parts[: len(top.parts)] == top.parts]
    return [each for each in listing.folders if each.parts and GROUP_FOLDER.fullmatch(each.parts[0])]
