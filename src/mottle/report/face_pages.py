"""Shows faces: the pages of `Identifications` and `FaceEvaluation`, and photos with each face boxed and named."""

import math
from dataclasses import replace
from itertools import groupby
from os import PathLike
from pathlib import Path

import cv2
import numpy as np

from mottle._core.arrays import Array
from mottle._core.geometry import Box
from mottle.features.depth import Depth
from mottle.features.recipe import Recipe
from mottle.imageops.color import as_bytes
from mottle.images.sources import Source
from mottle.report.page import SHEET_PICTURES, Page, Sheet
from mottle.report.picture_copies import save_copies
from mottle.report.thumbnails import Card, Thumbnails, share_budget
from mottle.tasks.faces.identifications import STRANGER, UNKNOWN, FaceEvaluation, FaceMatch, Identifications

_PICTURES = 300
_KNOWN_COLOR, _STRANGER_COLOR = (13, 143, 132), (216, 65, 47)
_LEAST_DRAWN_ANGLE = 5
"""A smaller tilt is within the estimate's error."""
_WHITE = (255, 255, 255)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
"""Pillow's own font lacks even accents. In OpenCV 5 this one has them, and Cyrillic."""


def _face_card(
    thumbnails: Thumbnails, source: Source, box: Box | None, depth: Depth, caption: str, detail: str
) -> Card:
    if box:
        source = replace(source, box=(box.left, box.top, box.right, box.bottom))
    return Card(thumbnails.of(source, replace(Recipe.of("gray"), depth=depth)), source.name, caption, detail)


def identifications_page(result: Identifications, thumbnails: Thumbnails) -> Page:
    """A contact sheet for each person, then one of strangers, and one of pictures without a face."""
    kinds: dict[tuple[int, str], list[FaceMatch]] = {}
    for each in sorted(result.found, key=lambda each: each.distance or 0):
        kind = (0, each.name) if each.name else (1, "Unknown") if each.box else (2, "No face found")
        kinds.setdefault(kind, []).append(each)

    def card(each: FaceMatch) -> Card:
        detail = "" if each.distance is None else f"{each.distance:.3g} from {each.nearest}"
        return _face_card(thumbnails, each.source, each.box, result.depth, "", detail)

    ordered = sorted(kinds)
    shares = share_budget([len(kinds[kind]) for kind in ordered], _PICTURES, SHEET_PICTURES)
    sheets = [
        Sheet(kind[1], len(kinds[kind]), [card(each) for each in kinds[kind][:shown]])
        for kind, shown in zip(ordered, shares, strict=True)
    ]
    return Page("identifications.html", {"sheets": sheets, "figures": result.summary()})


def face_evaluation_page(result: FaceEvaluation, thumbnails: Thumbnails) -> Page:
    """The ROC curve, and a contact sheet for each kind of mistake."""

    def card(index: int) -> Card:
        source, nearest = result.sources[index], result.people[result.nearest[index]]
        caption = f"{source.label} → {nearest if result.known[index] else UNKNOWN}"
        detail = f"{result.distance[index]:.3g} from {nearest}"
        return _face_card(thumbnails, source, result.boxes[index], result.depth, caption, detail)

    stranger, right = result.truth == STRANGER, result.nearest == result.truth
    kinds = {
        "Strangers who got a name": stranger & result.known,
        "Given the wrong name": ~stranger & ~right & result.known,
        "Unknown, and nearest to someone else": ~stranger & ~right & ~result.known,
        "Unknown, though nearest to the right person": right & ~result.known,
    }
    order = np.argsort(result.distance, kind="stable")
    sheets = [
        Sheet(title, int(flags.sum()), [card(index) for index in order[flags[order]][:SHEET_PICTURES]])
        for title, flags in kinds.items()
        if flags.any()
    ]
    roc = [(math.log10(false), true, 1) for _, false, true in result.roc if false > 0]
    ticks = list(range(math.floor(roc[0][0]), 1)) if roc else []
    return Page("face_evaluation.html", {"sheets": sheets, "roc": roc, "ticks": ticks})


def annotate(result: Identifications, folder: str | PathLike[str]) -> list[Path]:
    """Save a JPEG of each picture in ``folder``. It replaces only an earlier copy of the same picture."""
    pictures = [list(faces) for _, faces in groupby(result.found, key=lambda each: each.source)]

    def draw(index: int) -> Array:
        faces = pictures[index]
        pixels = np.atleast_3d(as_bytes(result.depth.scaled(result.depth.read(faces[0].source))))
        image = np.broadcast_to(pixels, (*pixels.shape[:2], 3)).copy()
        for face in faces:
            _draw_box_and_name(image, face)
        return image

    return save_copies([faces[0].source for faces in pictures], folder, "faces", draw)


def _draw_box_and_name(image: Array, face: FaceMatch) -> None:
    if face.box is None:
        return
    left, top, width, height = face.box
    right, bottom = left + width - 1, top + height - 1
    upright = (left, top), (right, top), (right, bottom), (left, bottom)
    corners = face.corners if face.corners and abs(face.angle or 0) >= _LEAST_DRAWN_ANGLE else upright
    outline = np.rint(np.subtract(corners, (face.source.box or (0, 0))[:2])).astype(np.int32)
    color, size = _KNOWN_COLOR if face.known else _STRANGER_COLOR, max(11, width // 7)
    cv2.polylines(image, [outline], True, color, max(2, size // 8), cv2.LINE_AA)
    left, top = int(outline[0, 0]), int(outline[:2, 1].min())
    text = "".join(each if each.isprintable() else " " for each in face.name or UNKNOWN)
    scale = cv2.getFontScaleFromHeight(_FONT, size)
    width, height = cv2.getTextSize(text, _FONT, scale, 1)[0][0] + size // 2, round(1.5 * size)
    left, top = max(min(left, image.shape[1] - width), 0), max(top - height, 0)
    cv2.rectangle(image, (left, top, width, height), color, cv2.FILLED)
    cv2.putText(
        image, text, (left + size // 4, top + round(1.1 * size)), _FONT, scale, _WHITE, 1, cv2.LINE_AA
    )
