"""Copies of photos with each face boxed and named."""

import json
from contextlib import suppress
from itertools import count, groupby
from os import PathLike
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from mottle._core.arrays import Array
from mottle.imageops.color import as_bytes
from mottle.images.decode import read_picture
from mottle.images.provenance import Origin
from mottle.images.sources import Source
from mottle.io.atomic import remove_leftovers
from mottle.io.outputs import check_output, is_own_picture, save_picture
from mottle.parallel import Pool
from mottle.tasks.faces.identifications import UNKNOWN, FaceMatch, Identifications

_KNOWN_COLOR, _STRANGER_COLOR = (13, 143, 132), (216, 65, 47)
_WHITE = (255, 255, 255)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
"""Pillow's own font lacks even accents. In OpenCV 5 this one has them, and Cyrillic."""


def annotate(result: Identifications, folder: str | PathLike[str]) -> list[Path]:
    """Save a JPEG of each picture in ``folder``. It replaces only an earlier copy of the same picture."""
    jobs: dict[str, tuple[Path, Origin, list[FaceMatch]]] = {}
    for source, group in groupby(result.found, key=lambda each: each.source):
        faces = list(group)
        stem = source.content.stem if isinstance(source.content, Path) else source.name.lstrip("#")
        origin = Origin.of(source, Path(folder))
        for number in count(1):
            path = Path(folder, f"{stem}.faces.jpg" if number == 1 else f"{stem} ({number}).faces.jpg")
            if path.name.casefold() not in jobs and _is_free(path, source, origin):
                jobs[path.name.casefold()] = path, origin, faces
                break

    def save(job: tuple[Path, Origin, list[FaceMatch]]) -> Path:
        path, origin, faces = job
        pixels = np.atleast_3d(as_bytes(result.depth.scaled(read_picture(faces[0].source))))
        image = np.broadcast_to(pixels, (*pixels.shape[:2], 3)).copy()
        for face in faces:
            _draw_box_and_name(image, face)
        save_picture(path, image, json.dumps(origin._asdict()))
        return path

    remove_leftovers(Path(folder))
    return list(Pool().map(save, jobs.values()))


def _is_free(path: Path, source: Source, origin: Origin) -> bool:
    """Whether a path holds no copy yet, or one whose EXIF description names the same picture."""
    check_output(path, "picture", [source.content])
    if not is_own_picture(path):
        return True
    with suppress(OSError, ValueError, LookupError, TypeError), Image.open(path) as image:
        return Origin(**json.loads(image.getexif()[ExifTags.Base.ImageDescription])).is_same_picture(origin)
    return False


def _draw_box_and_name(image: Array, face: FaceMatch) -> None:
    if face.box is None:
        return
    left, top = np.subtract(face.box[:2], (face.source.box or (0, 0))[:2]).tolist()
    color, size = _KNOWN_COLOR if face.known else _STRANGER_COLOR, max(11, face.box.width // 7)
    cv2.rectangle(image, (left, top, face.box.width, face.box.height), color, max(2, size // 8))
    text = "".join(each if each.isprintable() else " " for each in face.name or UNKNOWN)
    scale = cv2.getFontScaleFromHeight(_FONT, size)
    width, height = cv2.getTextSize(text, _FONT, scale, 1)[0][0] + size // 2, round(1.5 * size)
    left, top = max(min(left, image.shape[1] - width), 0), max(top - height, 0)
    cv2.rectangle(image, (left, top, width, height), color, cv2.FILLED)
    cv2.putText(
        image, text, (left + size // 4, top + round(1.1 * size)), _FONT, scale, _WHITE, 1, cv2.LINE_AA
    )
