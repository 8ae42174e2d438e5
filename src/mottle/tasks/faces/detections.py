"""From pictures to the faces in them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats
from mottle._core.geometry import Box
from mottle._core.progress import Progress
from mottle.errors import PictureError
from mottle.faces.detection import find_faces
from mottle.features.copies import fingerprint
from mottle.features.depth import Depth, extremes, learn_ranges
from mottle.features.extraction import chunked
from mottle.imageops.checks import to_gray
from mottle.imageops.color import as_bytes
from mottle.images.decode import read_picture
from mottle.images.sources import Collection, Skipped, Source
from mottle.parallel import Pool
from mottle.tasks.base.reading import Intake, account

T = TypeVar("T")
LEAST_SIDE = 16
_BLANK_SPREAD = 0.5
_DECODED_SIDE = 1000
_PICTURES_PER_TASK = 32

# Left, top, width and height, in sides of the detector's square.
_FACE = (0.1, 0.02, 0.8, 0.96)
"""Leaves out hair and background, which change from photo to photo."""

_USUAL_CROPS = ((-0.035, -0.215, 1.07, 1.305), (0.0, 0.0, 1.0, 1.0))
"""How people crop for themselves: a portrait with the hair, or a detector's square."""


class Face(NamedTuple):
    box: Box
    """In the pixels of the whole picture as a viewer shows it."""

    pixels: Array
    cropped: bool
    """Whether the user cropped it."""

    other_crops: tuple[Array, ...] = ()
    """The same face framed for comparing with one that was cropped the other way."""


class Detection(NamedTuple):
    digest: int
    faces: list[Face]
    fingerprint: Array | None = None

    def only_face(self) -> Face:
        if len(self.faces) == 1:
            return self.faces[0]
        raise PictureError(
            f"it shows {len(self.faces)} faces: crop it to one, or give its box in a manifest"
            if self.faces
            else "no face was found in it: if it is a face already, use --cropped (cropped=True in Python)"
        )

    def only_visible_face(self) -> Face:
        """A face that others will be compared with."""
        face = self.only_face()
        if face.pixels.std() < _BLANK_SPREAD:
            raise PictureError("it is blank, and would match any other blank picture")
        return face


@dataclass(frozen=True)
class Looking:
    """How faces are taken from pictures."""

    cropped: bool
    depth: Depth
    recrop: bool = False
    """Whether to also look for the face inside a cropped picture."""

    fingerprints: bool = False

    def at(self, source: Source) -> Detection:
        picture = read_picture(source, least_side=_DECODED_SIDE)
        scaled = self.depth.scaled(picture)
        # Brightness does not identify a face, so a deep picture that would be read as flat gets its own range.
        if self.depth.is_doubtful(picture, scaled):
            scaled = Depth(learnt=learn_ranges([extremes(picture.pixels)], slides=True)).scaled(picture)
        pixels = as_bytes(scaled)
        gray = pixels if pixels.ndim == 2 else to_gray(pixels)
        height, width = gray.shape
        if min(height, width) < LEAST_SIDE:
            raise PictureError(
                f"too small for a face: it is {width}×{height} pixels, and needs {LEAST_SIDE} each way"
            )

        def box(left: float, top: float, right: float, bottom: float) -> Box:
            edges = np.rint(
                np.clip([left, top, right, bottom], 0, [width, height] * 2) / picture.scale
            ).astype(int)
            return Box(*(edges[:2] + (source.box or (0, 0))[:2]).tolist(), *(edges[2:] - edges[:2]).tolist())

        thumbnails = fingerprint(pixels) if self.fingerprints else None
        squares = find_faces(gray) if self.recrop or not self.cropped else np.empty((0, 3))
        if self.cropped:
            inner = tuple(_cut(gray, square, _FACE) for square in squares[np.argsort(-squares[:, 2])[:1]])
            return Detection(picture.digest, [Face(box(0, 0, width, height), gray, True, inner)], thumbnails)
        faces = [
            Face(
                box(*square[:2], *square[:2] + square[2]),
                _cut(gray, square, _FACE),
                False,
                tuple(_cut(gray, square, frame) for frame in _USUAL_CROPS),
            )
            for square in squares
        ]
        return Detection(picture.digest, faces, thumbnails)


def look_through(
    collection: Collection, looking: Looking, pool: Pool, use: Callable[[Detection], T]
) -> tuple[list[Source], list[T], Intake]:
    """The usable pictures, with what ``use`` makes of each. It may refuse one with `PictureError`."""

    def outcomes(detections: list[Detection | PictureError]) -> list[T | PictureError]:
        return [each if isinstance(each, PictureError) else _attempt(use, each) for each in detections]

    def each_outcome() -> Iterator[T | PictureError]:
        progress = Progress("Reading faces", len(collection.sources))
        here = pool if len(collection.sources) > 1 else Pool(1)
        chunks = chunked(
            collection.sources,
            max(1, min(len(collection.sources) // (4 * here.size), _PICTURES_PER_TASK)),
            here,
        )
        for some in here.local.map(outcomes, here.map(partial(_look, looking), chunks)):
            progress.advance(len(some))
            yield from some

    sources, made, skipped = [], [], []
    for source, outcome in zip(collection.sources, each_outcome(), strict=True):
        if isinstance(outcome, PictureError):
            skipped.append(Skipped(source.name, str(outcome)))
        else:
            sources.append(source)
            made.append(outcome)
    return sources, made, account(collection, skipped, len(sources))


def _look(looking: Looking, sources: list[Source]) -> list[Detection | PictureError]:
    return [_attempt(looking.at, source) for source in sources]


def _attempt(function: Callable[..., T], argument: object) -> T | PictureError:
    try:
        return function(argument)
    except PictureError as error:
        return PictureError(str(error))  # Without the traceback, which holds the pixels.


def _cut(gray: Array, square: Floats, frame: tuple[float, ...]) -> Array:
    """Past the picture's edge, its outermost pixels repeat."""
    left, top, width, height = np.multiply(frame, square[2])
    center = square[0] + left + (width - 1) / 2, square[1] + top + (height - 1) / 2
    return cv2.getRectSubPix(gray, (round(width), round(height)), center)
