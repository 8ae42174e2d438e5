"""Copies of photos with each face boxed and named."""

from itertools import groupby
from os import PathLike
from pathlib import Path

import cv2
import numpy as np

from mottle.arrays import Array
from mottle.descriptors.spaces import as_bytes
from mottle.images.decode import read_picture
from mottle.outputs import check_output, save_picture
from mottle.parallel import Pool
from mottle.tasks.faces.results import UNKNOWN, Found, Identifications

_KNOWN, _STRANGER = (13, 143, 132), (216, 65, 47)
_WHITE = (255, 255, 255)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
"""Pillow's own font lacks even accents. In OpenCV 5 this one has them, and Cyrillic."""


def annotate(result: Identifications, folder: str | PathLike[str]) -> list[Path]:
    """Save a JPEG of each picture in ``folder``. Only earlier annotated copies are ever replaced."""
    jobs: dict[str, tuple[Path, list[Found]]] = {}
    for source, faces in groupby(result.found, key=lambda each: each.source):
        stem = source.content.stem if isinstance(source.content, Path) else source.name.lstrip("#")
        name = f"{stem}.faces.jpg"
        name = f"{stem} ({len(jobs) + 1}).faces.jpg" if name.casefold() in jobs else name
        check_output(Path(folder, name), "picture", [source.content])
        jobs[name.casefold()] = Path(folder, name), list(faces)

    def save(job: tuple[Path, list[Found]]) -> Path:
        path, faces = job
        source = faces[0].source
        pixels = np.atleast_3d(as_bytes(result.depth.scaled(read_picture(source))))
        image = np.broadcast_to(pixels, (*pixels.shape[:2], 3)).copy()
        for face in faces:
            _draw(image, face)
        save_picture(path, image)
        return path

    return list(Pool().map(save, jobs.values()))


def _draw(image: Array, face: Found) -> None:
    if face.box is None:
        return
    left, top = np.subtract(face.box[:2], (face.source.box or (0, 0))[:2]).tolist()
    color, size = _KNOWN if face.known else _STRANGER, max(11, face.box.width // 7)
    cv2.rectangle(image, (left, top, face.box.width, face.box.height), color, max(2, size // 8))
    text = "".join(each if each.isprintable() else " " for each in face.name or UNKNOWN)
    scale = cv2.getFontScaleFromHeight(_FONT, size)
    width, height = cv2.getTextSize(text, _FONT, scale, 1)[0][0] + size // 2, round(1.5 * size)
    left, top = max(min(left, image.shape[1] - width), 0), max(top - height, 0)
    cv2.rectangle(image, (left, top, width, height), color, cv2.FILLED)
    cv2.putText(
        image, text, (left + size // 4, top + round(1.1 * size)), _FONT, scale, _WHITE, 1, cv2.LINE_AA
    )
