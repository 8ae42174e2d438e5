"""A folder for each group, filled without touching any file that exists."""

import filecmp
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mottle._core.arrays import Integers
from mottle._core.display import counted
from mottle._core.progress import Progress, log
from mottle.errors import DataError
from mottle.images.provenance import GROUP_FOLDER, Record, copy_digest, store_files, text_digest
from mottle.images.sources import Source
from mottle.io.atomic import copy_new, explain_write_errors, locked, remove_leftovers


def sort_into(folder: Path, sources: Sequence[Source], groups: Integers, *, link: bool) -> list[Path]:
    """Copy or link each file, and return the new paths. A name that another picture has taken gets a number."""
    files = [source.content for source in sources if isinstance(source.content, Path)]
    if len(files) < len(sources):
        raise DataError("arrays have no files to copy or link: group files, or save the arrays yourself")
    with locked(folder):
        with explain_write_errors(folder):
            for each in filter(os.path.isdir, [folder, *folder.iterdir()]):  # Groups may have been renamed.
                remove_leftovers(each)
        _record_copies(folder, files)
        return _fill_folders(folder, files, groups, link)


def _record_copies(folder: Path, files: list[Path]) -> None:
    """Note the copies before any is made, so that no later search takes one for a picture of the user's."""
    record, real = Record.read(folder) or Record(), folder.resolve()
    digests = {file.parent.resolve() / file.name: copy_digest(file) for file in files}
    inside = {file: file.relative_to(real).parts for file in digests if file.is_relative_to(real)}
    grouped = {file for file, parts in inside.items() if GROUP_FOLDER.fullmatch(parts[0])}
    elsewhere = {digest for file, digest in digests.items() if file not in grouped}
    record.originals |= {
        text_digest("/".join(parts))
        for file, parts in inside.items()
        if not record.is_copy(real, parts) and not (file in grouped and digests[file] in elsewhere)
    }
    record.in_place |= (
        len(inside) == len(digests) and not grouped and record.copies.isdisjoint(digests.values())
    )
    record.copies.update(filter(None, digests.values()))
    record.save(folder)


def _fill_folders(folder: Path, files: list[Path], groups: Integers, link: bool) -> list[Path]:
    progress = Progress("Linking" if link else "Copying", len(files))
    tried: Counter[Path] = Counter()
    placed: dict[Path, None] = {}
    for file, number in zip(files, groups.tolist(), strict=True):
        wanted = folder / f"group-{number:0{len(str(groups.max()))}}" / file.name
        with explain_write_errors(wanted):
            wanted.parent.mkdir(exist_ok=True)
            while True:
                tried[wanted] += 1
                target = (
                    wanted if tried[wanted] == 1 else wanted.with_stem(f"{wanted.stem} ({tried[wanted]})")
                )
                if target not in placed and _try_to_place(file, target, link):
                    break
        placed[target] = None
        progress.advance()
    if others := len({file for each in folder.glob("group-*") for file in each.glob("[!.]*")} - set(placed)):
        log.warning(
            "The groups in %s also hold %s from before. A new folder avoids that.",
            folder,
            counted(others, "file"),
        )
    return list(placed)


def _try_to_place(file: Path, target: Path, link: bool) -> bool:
    """False if something else has the name. The file is made exclusively, so nothing is ever replaced."""
    with suppress(FileExistsError):
        if link:
            target.symlink_to(file.resolve())
            return True
        if not os.path.lexists(target):
            copy_new(file, target)
            return True
    if file.is_dir():
        names = store_files(file)
        is_alike = target.is_dir() and target.is_symlink() == link and store_files(target) == names
        return is_alike and all(filecmp.cmp(file / name, target / name, shallow=False) for name in names)
    return target.is_file() and target.is_symlink() == link and filecmp.cmp(file, target, shallow=False)
