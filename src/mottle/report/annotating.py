"""Copies of photos with each face boxed and named."""

from itertools import groupby
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mottle.descriptors.spaces import as_bytes
from mottle.images.decode import read_picture
from mottle.outputs import check_output, save_picture
from mottle.parallel import Pool
from mottle.tasks.faces.results import UNKNOWN, Found, Identifications

_KNOWN, _STRANGER = "#0d8f84", "#d8412f"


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
        image = Image.fromarray(as_bytes(result.depth.scaled(read_picture(source)))).convert("RGB")
        for face in faces:
            _draw(ImageDraw.Draw(image), face)
        save_picture(path, np.asarray(image))
        return path

    return list(Pool().map(save, jobs.values()))


def _draw(draw: ImageDraw.ImageDraw, face: Found) -> None:
    if face.box is None:
        return
    left, top = np.subtract(face.box[:2], (face.source.box or (0, 0))[:2]).tolist()
    color, size = _KNOWN if face.known else _STRANGER, max(11, face.box.width // 6)
    draw.rectangle(
        (left, top, left + face.box.width - 1, top + face.box.height - 1), None, color, max(2, size // 8)
    )
    text, font = " ".join((face.name or UNKNOWN).split()), ImageFont.load_default(size)
    height = round(1.3 * size)
    top = max(top - height, 0)
    draw.rectangle((left, top, left + font.getlength(text) + size / 2, top + height), color)
    draw.text((left + size / 4, top + height / 2), text, "white", font, "lm")
