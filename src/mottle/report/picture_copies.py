"""Saves a drawn-on copy of each picture in a folder, without replacing that of another picture."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from os import PathLike
from pathlib import Path

from PIL import ExifTags, Image

from mottle._core.arrays import Array
from mottle.images.provenance import Origin
from mottle.images.sources import Source
from mottle.io.atomic import tidied
from mottle.io.outputs import check_output, is_own_picture, save_picture
from mottle.report.thumbnails import reading_pool


def save_copies(
    sources: Sequence[Source],
    folder: str | PathLike[str],
    kind: str,
    draw: Callable[[int], Array],
    *,
    name_folders: bool = False,
) -> list[Path]:
    """Save what ``draw`` gives for each index as ``STEM.KIND.jpg``, or under a number if that name is another's.

    With ``name_folders``, stems begin with their folder's name if any is repeated in another folder.
    """
    files = {source.content.absolute() for source in sources if isinstance(source.content, Path)}
    name_folders &= len({(file.parent.name, file.stem) for file in files}) > len(
        {file.stem for file in files}
    )
    jobs: dict[str, tuple[Path, Origin, int]] = {}
    for index, source in enumerate(sources):
        stem = source.content.stem if isinstance(source.content, Path) else source.name.lstrip("#")
        if name_folders and isinstance(source.content, Path):
            stem = f"{source.content.absolute().parent.name}-{stem}"
        origin = Origin.of(source, Path(folder))
        for number in count(1):
            path = Path(folder, f"{stem}.{kind}.jpg" if number == 1 else f"{stem} ({number}).{kind}.jpg")
            if path.name.casefold() not in jobs and _is_free(path, source, origin):
                jobs[path.name.casefold()] = path, origin, index
                break

    def save(job: tuple[Path, Origin, int]) -> Path:
        path, origin, index = job
        save_picture(path, draw(index), json.dumps(origin._asdict()))
        return path

    with tidied(Path(folder)):
        return list(reading_pool().map(save, jobs.values()))


def _is_free(path: Path, source: Source, origin: Origin) -> bool:
    """Whether a path holds no copy yet, or one whose EXIF description names the same picture."""
    check_output(path, "picture", [source.content])
    if not is_own_picture(path):
        return True
    with suppress(OSError, ValueError, LookupError, TypeError), Image.open(path) as image:
        return Origin(**json.loads(image.getexif()[ExifTags.Base.ImageDescription])).is_same_picture(origin)
    return False
