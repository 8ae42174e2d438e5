"""Knows which files and folders belong to a slide, and are no pictures of their own."""

import json
import os
from contextlib import suppress
from pathlib import Path

from mottle.io.outputs import FOLDER_MARK, MARK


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


def without_companions(entries: list[os.DirEntry[str]]) -> list[os.DirEntry[str]]:
    """A folder's entries, less the parts of its slides."""
    slides = [Path(each.name) for each in entries if each.name.lower().endswith((".mrxs", ".vms", ".vmu"))]
    return [each for each in entries if not any(is_companion(slide, each.name) for slide in slides)]


def is_own_store(store: Path) -> bool:
    """Whether a Zarr store holds mottle's mark, as a file or among its attributes."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return (store / FOLDER_MARK).exists() or MARK in json.loads((store / "zarr.json").read_bytes())[
            "attributes"
        ]
    return False
