"""Finding faces that look roughly toward the camera."""

from functools import cache

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats
from mottle.descriptors.cascade import Cascade
from mottle.imageops.resize import resized
from mottle.io.skimage_data import skimage_file
from mottle.learning.distances import slabs
from mottle.learning.splits import connected

_SEARCHED_PIXELS = 1_200_000
_LEAST_SIDE = 30
_MARGIN = 0.12
"""Of the shorter side, added all round, so that a face that fills the picture is found."""

_NEAR = 0.2
_LEAST_HITS = 6
_LEAST_SHARE = 0.15
"""Of the hits of the best-supported face. Weaker clusters beside a clear face are mostly false."""


@cache
def face_cascade() -> Cascade:
    """OpenCV's LBP cascade for frontal faces, as scikit-image ships it."""
    return Cascade.parse(skimage_file("lbpcascade_frontalface_opencv.xml").read_text())


def find_faces(grey: Array) -> Floats:
    """The left, top and side of each face's square, from left to right. A square may overhang the picture."""
    factor = min(1.0, (_SEARCHED_PIXELS / grey.size) ** 0.5)
    small = resized(grey, (max(1, round(grey.shape[0] * factor)), max(1, round(grey.shape[1] * factor))))
    margin = min(round(_MARGIN * min(small.shape)), 40)
    hits = face_cascade().hits(
        cv2.copyMakeBorder(small, margin, margin, margin, margin, cv2.BORDER_REPLICATE), _LEAST_SIDE
    )
    faces = (_agreed(hits) - [margin, margin, 0]) / factor
    return np.asarray(faces[np.argsort(faces[:, 0], kind="stable")])


def _agreed(hits: Floats) -> Floats:
    """The mean of each cluster of overlapping hits, unless it is weak or overlaps a stronger one."""
    pairs = [np.empty((0, 2), np.int64)]
    edges = np.column_stack([hits[:, :2], hits[:, :2] + hits[:, 2:]])
    for slab in slabs(len(hits), 8 * len(hits)):
        apart = np.abs(edges[slab, None] - edges).max(axis=2)
        pairs.append(
            np.argwhere(apart <= _NEAR * np.minimum(hits[slab, 2:], hits[:, 2])) + np.array([slab.start, 0])
        )
    cluster = connected(len(hits), np.concatenate(pairs))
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
