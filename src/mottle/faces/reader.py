"""From a picture's file to its faces, cropped as a recipe wants them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mottle._core.arrays import Array
from mottle._core.geometry import Box
from mottle.errors import PictureError
from mottle.faces.alignment import Pose
from mottle.faces.method import Crop, Method
from mottle.features.copies import fingerprint
from mottle.features.depth import Depth
from mottle.imageops.checks import to_gray
from mottle.imageops.color import as_bytes
from mottle.images.sources import Source

_LEAST_PICTURE_SIDE = 16
_DECODED_SIDE = 1000
_BLANK_DEVIATION = 0.5
_BACKGROUND_SIDE = 1 / 3
"""A face under this share of the largest one's side is a passer-by or a poster, and not the picture's subject."""
_EDGES = np.array([-0.5, -0.5, 0.5, 0.5])


class Face(NamedTuple):
    """One face. Its box and pose are in the pixels of the whole picture as a viewer shows it."""

    box: Box
    pose: Pose | None
    """None if the user cropped it."""
    pixels: Array
    other_crops: tuple[Array, ...] = ()

    @property
    def cropped(self) -> bool:
        """Whether the user cropped it, and not the detector."""
        return self.pose is None


class Detections(NamedTuple):
    """The faces in one picture, with the picture's digest and, if asked for, its fingerprint."""

    faces: list[Face]
    digest: int
    fingerprint: Array | None
    blank: bool

    def single_face(self, *, allow_blank: bool = False) -> Face:
        """The picture's face, apart from any far smaller ones. Raises `PictureError` unless there is exactly one."""
        widest = max((face.pose.side for face in self.faces if face.pose), default=0)
        faces = [face for face in self.faces if not face.pose or face.pose.side > _BACKGROUND_SIDE * widest]
        if len(faces) != 1:
            raise PictureError(
                f"it shows {len(self.faces)} faces: crop it to one, or give its box in a manifest"
                if faces
                else "no face was found in it: if it is a face already, use --cropped (cropped=True in Python)"
            )
        if not allow_blank and self.blank:
            raise PictureError("it is blank, and would match any other blank picture")
        return faces[0]


@dataclass(frozen=True)
class FaceReader:
    """Reads a picture and takes its faces. It pickles, to reach a worker elsewhere."""

    method: Method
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

        x, y = (source.box or (0, 0))[:2]

        def full_size(crop: Crop) -> Face:
            edges, pose = np.array([0, 0, width, height]), None
            if crop.pose:
                edges = np.clip(np.tile(crop.pose[:2], 2) + crop.pose.side * _EDGES, 0, [width, height] * 2)
                across, down, side = np.divide(crop.pose[:3], picture.scale).tolist()
                pose = Pose(x + across, y + down, side, crop.pose.angle)
            left, top, right, bottom = np.rint(edges / picture.scale).astype(int).tolist()
            return Face(
                Box(x + left, y + top, right - left, bottom - top), pose, crop.pixels, crop.other_crops
            )

        faces = [
            full_size(crop) for crop in self.method.crops(gray, cropped=self.cropped, recrop=self.recrop)
        ]
        blank = self.cropped and bool(gray.std() < _BLANK_DEVIATION)
        return Detections(faces, picture.digest, fingerprint(pixels) if self.fingerprints else None, blank)
