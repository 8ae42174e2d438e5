"""Finds the faces in a picture, and crops them for a recipe.

The detector is a boosted cascade of multi-block LBP tests (Liao et al., 2007), as OpenCV trains them. A test sums
the pixels of 3×3 equal rectangles and compares the outer eight with the middle one, clockwise from the top left,
most significant bit first. The code looks up a vote. A window passes a stage if the stage's votes reach its
threshold, and is a hit if it passes them all. A face is a cluster of hits.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple
from xml.etree import ElementTree

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats, Integers
from mottle._core.geometry import Box
from mottle._numba.jit import kernel
from mottle.errors import PictureError
from mottle.features.copies import fingerprint
from mottle.features.depth import Depth
from mottle.imageops.checks import to_gray
from mottle.imageops.color import as_bytes
from mottle.imageops.resize import resized
from mottle.images.sources import Source
from mottle.io.skimage_data import skimage_file
from mottle.learning.batches import row_batches
from mottle.learning.splits import connected_components

_LEAST_PICTURE_SIDE = 16
_DECODED_SIDE = 1000
_BLANK_DEVIATION = 0.5

# Left, top, width and height, in sides of the detector's square.
_INNER_CROP = (0.1, 0.02, 0.8, 0.96)
"""Leaves out hair and background, which change from photo to photo."""
_USUAL_CROPS = ((-0.035, -0.215, 1.07, 1.305), (0.0, 0.0, 1.0, 1.0))
"""How people crop for themselves: a portrait with the hair, or a detector's square."""

_SEARCHED_PIXELS = 1_200_000
_LEAST_FACE_SIDE = 30
_SCALE_STEP = 1.1
_MARGIN = 0.12
"""Of the shorter side, added all round, so that a face that fills the picture is found."""
_CLUSTER_TOLERANCE = 0.2
"""Two hits are in one cluster if their edges are within this share of the smaller one's side."""
_LEAST_HITS = 6
_LEAST_SHARE = 0.15
"""Of the hits of the best-supported face. Weaker clusters beside a clear face are mostly false."""


class Face(NamedTuple):
    """One face, as a grey uint8 crop."""

    box: Box
    """In the pixels of the whole picture as a viewer shows it."""
    pixels: Array
    cropped: bool
    """Whether the user cropped it, and not the detector."""
    other_crops: tuple[Array, ...] = ()
    """The same face, framed for comparing with one that was cropped the other way."""


class Detections(NamedTuple):
    """The faces in one picture, with the picture's digest and, if asked for, its fingerprint."""

    faces: list[Face]
    digest: int
    fingerprint: Array | None

    def single_face(self, *, allow_blank: bool = False) -> Face:
        """The picture's face. Raises `PictureError` unless it has exactly one."""
        if len(self.faces) != 1:
            raise PictureError(
                f"it shows {len(self.faces)} faces: crop it to one, or give its box in a manifest"
                if self.faces
                else "no face was found in it: if it is a face already, use --cropped (cropped=True in Python)"
            )
        if not allow_blank and self.faces[0].pixels.std() < _BLANK_DEVIATION:
            raise PictureError("it is blank, and would match any other blank picture")
        return self.faces[0]


@dataclass(frozen=True)
class FaceReader:
    """Reads a picture and takes its faces. It pickles, to reach a worker elsewhere."""

    cropped: bool
    """Whether each picture is a face already."""
    depth: Depth
    recrop: bool = False
    """Whether to also detect the face inside a cropped picture, for comparing with detected faces."""
    fingerprints: bool = False

    def read(self, source: Source) -> Detections:
        picture = self.depth.read(source, _DECODED_SIDE)
        scaled = self.depth.scaled(picture)
        # Brightness does not identify a face, so a deep picture that would be read as flat gets its own range.
        if self.depth.underfills_range(picture, scaled):
            scaled = Depth.of_picture(picture).scaled(picture)
        pixels = as_bytes(scaled)
        gray = pixels if pixels.ndim == 2 else to_gray(pixels)
        height, width = gray.shape
        if min(height, width) < _LEAST_PICTURE_SIDE:
            raise PictureError(
                f"too small for a face: it is {width}×{height} pixels, and needs {_LEAST_PICTURE_SIDE} each way"
            )

        def full_size_box(*edges: float) -> Box:
            inside = np.clip(edges, 0, [width, height] * 2)
            left, top, right, bottom = np.rint(inside / picture.scale).astype(int).tolist()
            x, y = (source.box or (0, 0))[:2]
            return Box(x + left, y + top, right - left, bottom - top)

        squares = find_faces(gray) if self.recrop or not self.cropped else np.empty((0, 3))
        if self.cropped:
            largest = squares[np.argsort(-squares[:, 2])[:1]]
            inner = tuple(_crop(gray, square, _INNER_CROP) for square in largest)
            faces = [Face(full_size_box(0, 0, width, height), gray, True, inner)]
        else:
            faces = []
            for square in squares:
                box = full_size_box(*square[:2], *square[:2] + square[2])
                usual = tuple(_crop(gray, square, frame) for frame in _USUAL_CROPS)
                faces.append(Face(box, _crop(gray, square, _INNER_CROP), False, usual))
        return Detections(faces, picture.digest, fingerprint(pixels) if self.fingerprints else None)


def _crop(gray: Array, square: Floats, frame: tuple[float, ...]) -> Array:
    """Past the picture's edge, its outermost pixels repeat."""
    left, top, width, height = np.multiply(frame, square[2])
    center = square[0] + left + (width - 1) / 2, square[1] + top + (height - 1) / 2
    return cv2.getRectSubPix(gray, (round(width), round(height)), center)


def find_faces(gray: Array) -> Floats:
    """The left, top and side of each face's square, from left to right. A square may overhang the picture."""
    factor = min(1.0, (_SEARCHED_PIXELS / gray.size) ** 0.5)
    small = resized(gray, (max(1, round(gray.shape[0] * factor)), max(1, round(gray.shape[1] * factor))))
    margin = min(round(_MARGIN * min(small.shape)), 40)
    padded = cv2.copyMakeBorder(small, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
    hits = face_cascade().hits(padded, _LEAST_FACE_SIDE)
    faces = (_merge_hits(hits) - [margin, margin, 0]) / factor
    return np.asarray(faces[np.argsort(faces[:, 0], kind="stable")])


def _merge_hits(hits: Floats) -> Floats:
    """The mean of each cluster of overlapping hits, unless it is weak or overlaps a stronger one."""
    pairs = [np.empty((0, 2), np.int64)]
    edges = np.column_stack([hits[:, :2], hits[:, :2] + hits[:, 2:]])
    for batch in row_batches(len(hits), 8 * len(hits)):
        apart = np.abs(edges[batch, None] - edges).max(axis=2)
        near = apart <= _CLUSTER_TOLERANCE * np.minimum(hits[batch, 2:], hits[:, 2])
        pairs.append(np.argwhere(near) + np.array([batch.start, 0]))
    cluster = connected_components(len(hits), np.concatenate(pairs))
    support = np.bincount(cluster)
    faces: list[Floats] = []
    for each in np.argsort(-support, kind="stable"):
        if support[each] < max(_LEAST_HITS, min(_LEAST_SHARE * support.max(), 2 * _LEAST_HITS)):
            break
        square = hits[cluster == each].mean(axis=0)
        if not any(_overlapping(square, other) for other in faces):
            faces.append(square)
    return np.reshape(faces, (-1, 3))


def _overlapping(one: Floats, other: Floats) -> bool:
    shared = np.minimum(one[:2] + one[2], other[:2] + other[2]) - np.maximum(one[:2], other[:2])
    return bool(shared.min() > 0 and shared.prod() > 0.25 * min(one[2], other[2]) ** 2)


@cache
def face_cascade() -> "Cascade":
    """OpenCV's LBP cascade for frontal faces, as scikit-image ships it."""
    return Cascade.parse(skimage_file("lbpcascade_frontalface_opencv.xml").read_text())


@dataclass(frozen=True, eq=False)
class Cascade:
    """The tests and stages of a cascade for square windows of ``side`` pixels."""

    side: int
    rectangles: Integers
    """For each test, the left, top, width and height of its first rectangle."""
    votes: Floats
    """Shape (tests, 256)."""
    ends: Integers
    """For each stage, the test after its last."""
    thresholds: Floats

    @classmethod
    def parse(cls, xml: str) -> "Cascade":
        root = ElementTree.fromstring(xml)

        def numbers(tag: str) -> Floats:
            return np.array([(each.text or "").split() for each in root.iter(tag)], np.float64)

        nodes, leaves = numbers("internalNodes").astype(np.int64), numbers("leafValues").astype(np.float32)
        chosen = (nodes[:, 3:, None] >> np.arange(32) & 1).reshape(len(nodes), 256)
        return cls(
            side=int(numbers("width").item()),
            rectangles=numbers("rect").astype(np.int64)[nodes[:, 2]],
            votes=np.where(chosen, leaves[:, :1], leaves[:, 1:]),
            ends=np.cumsum([len(stage) for stage in root.iter("weakClassifiers")]),
            thresholds=(numbers("stageThreshold").ravel() - 1e-5).astype(np.float32),
        )

    def passes(self, gray: Array, step: int) -> Integers:
        """The top and left of each window that passes, of those ``step`` pixels apart in a uint8 picture."""
        sums = cv2.integral(gray)
        left, top, width, height = (each[:, None, None] for each in self.rectangles.T)
        corners = (top + height * np.arange(4)[:, None]) * sums.shape[1] + left + width * np.arange(4)
        passed = np.zeros([(side - self.side) // step + 1 for side in gray.shape], np.bool_)
        offsets = corners.reshape(-1, 16).astype(np.uint32)
        _scan(sums.ravel(), sums.shape[1], step, offsets, self.votes, self.ends, self.thresholds, passed)
        return np.argwhere(passed) * step

    def hits(self, gray: Array, least_side: float) -> Floats:
        """The left, top and side of each hit, at every scale from windows of ``least_side`` pixels up."""
        found = [np.empty((0, 3))]
        scale = max(1.0, least_side / self.side)
        while min(shape := (round(gray.shape[0] / scale), round(gray.shape[1] / scale))) >= self.side:
            # Small levels cost little, and more hits make a steadier box.
            places = self.passes(resized(gray, shape), 2 if shape[0] * shape[1] > 2**15 else 1)
            corners = places[:, ::-1] * np.divide(gray.shape, shape)[::-1]
            found.append(np.column_stack([corners, np.full(len(places), self.side * scale)]))
            scale *= _SCALE_STEP
        return np.concatenate(found)


@kernel
def _scan(
    sums: Array,
    width: int,
    step: int,
    offsets: Array,
    votes: Floats,
    ends: Array,
    thresholds: Floats,
    passed: Array,
) -> None:
    for row in range(passed.shape[0]):
        for column in range(passed.shape[1]):
            window = sums[(row * width + column) * step :]
            first = 0
            for stage in range(len(ends)):
                total = np.float32(0)
                for test in range(first, ends[stage]):
                    total += votes[test, _block_code(window, offsets[test])]
                if total < thresholds[stage]:
                    break
                first = ends[stage]
            passed[row, column] = first == ends[-1]


@kernel
def _block_code(window: Array, at: Array) -> int:
    """The multi-block LBP code, from an integral image. ``at`` locates the 4×4 corners of the rectangles, by rows."""
    middle = window[at[5]] - window[at[6]] - window[at[9]] + window[at[10]]
    code = 0
    for corner in (0, 1, 2, 6, 10, 9, 8, 4):
        outer = window[at[corner]] - window[at[corner + 1]] - window[at[corner + 4]] + window[at[corner + 5]]
        code = 2 * code + (outer >= middle)
    return code
