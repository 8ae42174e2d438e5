"""A folder for each group, filled without touching any file that exists."""

import filecmp
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from mottle.arrays import Integers
from mottle.errors import DataError
from mottle.images.sources import Source
from mottle.interrupts import unfinished
from mottle.outputs import explained, make_output_folder
from mottle.progress import Progress, counted, log


def sort_into(folder: Path, sources: Sequence[Source], groups: Integers, *, link: bool) -> list[Path]:
    """Where each picture now is. A name that is taken gets a number, unless it is by the same picture."""
    files = [source.content for source in sources if isinstance(source.content, Path)]
    if len(files) < len(sources):
        raise DataError("arrays have no files to copy or link: group files, or save the arrays yourself")
    make_output_folder(folder)
    progress = Progress("Linking" if link else "Copying", len(files))
    tried: Counter[Path] = Counter()
    placed: dict[Path, None] = {}
    for file, number in zip(files, groups.tolist(), strict=True):
        wanted = folder / f"group-{number:0{len(str(groups.max()))}}" / file.name
        with explained(wanted):
            wanted.parent.mkdir(exist_ok=True)
            while True:
                tried[wanted] += 1
                target = (
                    wanted if tried[wanted] == 1 else wanted.with_stem(f"{wanted.stem} ({tried[wanted]})")
                )
                if target not in placed and _put(file, target, link):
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


def _put(file: Path, target: Path, link: bool) -> bool:
    """False if something else has the name. The file is made exclusively, so nothing is ever replaced."""
    try:
        if link:
            target.symlink_to(file.resolve())
            return True
        target.touch(exist_ok=False)
    except FileExistsError:
        return target.is_file() and target.is_symlink() == link and filecmp.cmp(file, target, shallow=False)
    try:
        with unfinished(target):
            shutil.copy2(file, target)
    except BaseException:
        target.unlink()
        raise
    return True
