"""How galleries of version 1 find faces and crop them: upright ones only, each as the mean of a cluster of hits."""

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats
from mottle.faces.alignment import Pose
from mottle.faces.cascade import face_cascade
from mottle.faces.detection import LEAST_FACE_SIDE, searched_picture
from mottle.faces.method import Crop
from mottle.imageops.resize import resized
from mottle.learning.batches import row_batches
from mottle.learning.splits import connected_components

# Left, top, width and height, in sides of the detector's square.
_INNER_CROP = (0.1, 0.02, 0.8, 0.96)
"""Leaves out hair and background, which change from photo to photo."""
_USUAL_CROPS = ((-0.035, -0.215, 1.07, 1.305), (0.0, 0.0, 1.0, 1.0))
"""How people crop for themselves: a portrait with the hair, or a detector's square."""

_SCALE_STEP = 1.1
_CLUSTER_TOLERANCE = 0.2
"""Two hits are in one cluster if their edges are within this share of the smaller one's side."""
_LEAST_HITS = 6
_LEAST_SHARE = 0.15
"""Of the hits of the best-supported face. Weaker clusters beside a clear face are mostly false."""
_MOST_OVERLAP = 0.25


def upright_crops(gray: Array, *, cropped: bool, recrop: bool) -> list[Crop]:
    """As `Method.crops`."""
    squares = find_upright_faces(gray) if recrop or not cropped else np.empty((0, 3))
    if cropped:
        largest = squares[np.argsort(-squares[:, 2])[:1]]
        return [Crop(None, gray, tuple(_crop(gray, square, _INNER_CROP) for square in largest))]
    return [
        Crop(
            _pose(square),
            _crop(gray, square, _INNER_CROP),
            tuple(_crop(gray, square, frame) for frame in _USUAL_CROPS),
        )
        for square in squares
    ]


def _pose(square: Floats) -> Pose:
    left, top, side = square.tolist()
    return Pose(left + side / 2, top + side / 2, side, 0.0)


def _crop(gray: Array, square: Floats, frame: tuple[float, ...]) -> Array:
    """Past the picture's edge, its outermost pixels repeat."""
    left, top, width, height = np.multiply(frame, square[2])
    center = square[0] + left + (width - 1) / 2, square[1] + top + (height - 1) / 2
    return cv2.getRectSubPix(gray, (round(width), round(height)), center)


def find_upright_faces(gray: Array) -> Floats:
    """The left, top and side of each face's square, from left to right. A square may overhang the picture."""
    padded, factor, margin = searched_picture(gray)
    faces = (_merge_hits(_hits(padded)) - [margin, margin, 0]) / factor
    return np.asarray(faces[np.argsort(faces[:, 0], kind="stable")])


def _hits(gray: Array) -> Floats:
    """The left, top and side of each hit, at every scale."""
    cascade, found = face_cascade(), [np.empty((0, 3))]
    scale = LEAST_FACE_SIDE / cascade.side
    while min(shape := (round(gray.shape[0] / scale), round(gray.shape[1] / scale))) >= cascade.side:
        # Small levels cost little, and more hits make a steadier box.
        places = cascade.passes(resized(gray, shape), 2 if shape[0] * shape[1] > 2**15 else 1)
        corners = places[:, ::-1] * np.divide(gray.shape, shape)[::-1]
        found.append(np.column_stack([corners, np.full(len(places), cascade.side * scale)]))
        scale *= _SCALE_STEP
    return np.concatenate(found)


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
        if all(_pose(square).overlap(_pose(other)) <= _MOST_OVERLAP for other in faces):
            faces.append(square)
    return np.reshape(faces, (-1, 3))
