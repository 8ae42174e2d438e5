"""Where a face lies, how large it is and how it is tilted, and cutting it out upright.

The cascade accepts a face over a range of places, sizes and angles, and the middle of that range is a steady
estimate of each. So a rough pose is refined by mean shift: the cascade tries about 3,000 windows round it, half of
them mirrored, and the pose moves to the mean of the hits. It needs no landmarks and no picture of a mean face.
"""

import math
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats
from mottle.faces.cascade import face_cascade

_ANGLES = 7 * (np.arange(8) - 3.5)
_LOG_SCALES = math.log(1.15) * (np.arange(4) - 1.5)
_REACH = 3
"""The longest shift, in the pixels of the cascade's window."""
_PATCH = 96
"""The windows are sampled from a square of this many pixels, which is twice the face's side."""
_PATCH_BLUR = 0.7


class Pose(NamedTuple):
    """The square that the cascade sees a face in. A picture's top left corner is at (0, 0)."""

    x: float
    y: float
    """Its centre."""
    side: float
    angle: float
    """In degrees, clockwise."""

    @property
    def corners(self) -> tuple[tuple[float, float], ...]:
        """Clockwise from the face's top left.

        >>> Pose(10, 20, 4, 0).corners
        ((8.0, 18.0), (12.0, 18.0), (12.0, 22.0), (8.0, 22.0))
        """
        return tuple(self.moved(x / 2, y / 2)[:2] for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1)))

    def moved(self, across: float, down: float, log_scale: float = 0, turn: float = 0) -> "Pose":
        """Shifts are along the face's own axes, in sides."""
        x, y = (rotation(self.angle) @ (across, down) * self.side).tolist()
        return Pose(self.x + x, self.y + y, self.side * math.exp(log_scale), self.angle + turn)

    def overlap(self, other: "Pose") -> float:
        """The share of the smaller square that lies in the larger, taking both as upright.

        >>> Pose(0, 0, 8, 0).overlap(Pose(4, 3, 4, 0))
        0.375
        """
        smaller, mean = min(self.side, other.side), (self.side + other.side) / 2
        across, down = (
            min(max(mean - abs(step), 0), smaller) for step in (self.x - other.x, self.y - other.y)
        )
        return across * down / smaller**2


class Frame(NamedTuple):
    """A rectangle that turns with a pose. Lengths are in the pose's sides."""

    down: float
    """From the pose's centre to its own."""
    width: float
    height: float


def rotation(angle: float) -> Floats:
    """The matrix that turns (x, y) clockwise by some degrees, as y runs down."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    return np.array([[cos, -sin], [sin, cos]])


def warped(gray: Array, axes: Floats, center: Floats, size: tuple[int, int], border: int) -> Array:
    """A picture of this width and height, whose centre lies at ``center`` and whose pixels step along ``axes``."""
    origin = center - 0.5 - axes @ ((size[0] - 1) / 2, (size[1] - 1) / 2)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(gray, np.column_stack([axes, origin]), size, flags=flags, borderMode=border)


class Mipmap:
    """A grey uint8 picture and its halvings, from which a face of any size is cut quickly and without aliasing."""

    def __init__(self, gray: Array) -> None:
        self.gray = gray
        self._levels = [gray]

    def cut(self, pose: Pose, frame: Frame, size: tuple[int, int]) -> Array:
        """A frame's contents, upright, at this width and height. Past the picture's edge, its pixels repeat."""
        steps = pose.side * np.array([frame.width / size[0], frame.height / size[1]])
        level = int(max(min(math.log2(steps.min() / 1.5), math.log2(min(self.gray.shape))), 0))
        while len(self._levels) <= level:
            self._levels.append(_halved(self._levels[-1]))
        axes = rotation(pose.angle) * steps / 2 ** (level + 1)
        center = np.array(pose.moved(0, frame.down)[:2]) / 2**level
        return _halved(
            warped(self._levels[level], axes, center, (2 * size[0], 2 * size[1]), cv2.BORDER_REPLICATE)
        )


def _halved(gray: Array) -> Array:
    height, width = (side // 2 for side in gray.shape)
    return cv2.resize(gray[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)


def shifted_to_hits(mipmap: Mipmap, pose: Pose) -> tuple[Pose, int]:
    """One step of mean shift, and the number of hits. Without any, the pose stays."""
    across, down, offsets = _windows()
    patch = cv2.GaussianBlur(mipmap.cut(pose, Frame(0, 2, 2), (_PATCH, _PATCH)), (5, 5), _PATCH_BLUR)
    stack = cv2.remap(patch, across, down, cv2.INTER_LINEAR).reshape(len(across), len(across), -1)
    hits = face_cascade().passes_in_stack(stack)
    return pose.moved(*offsets[hits].mean(axis=0).tolist()) if len(hits) else pose, len(hits)


@cache
def _windows() -> tuple[Floats, Floats, Floats]:
    """Where in the patch the turned, scaled and mirrored copies read, and the arguments of `moved` for each window."""
    angle, log_scale, mirror = (each.ravel() for each in np.meshgrid(_ANGLES, _LOG_SCALES, (1, -1)))
    side, turn = face_cascade().side, np.exp(log_scale + 1j * np.radians(angle))

    def grid(length: int) -> Array:
        """Places as x + iy, in sides, of shape (length, length, copies)."""
        steps = (np.arange(length) - (length - 1) / 2) / side
        return np.asarray((steps[:, None] * mirror + 1j * steps[:, None, None]) * turn)

    pixels, centers = grid(side + 2 * _REACH) * _PATCH / 2, grid(2 * _REACH + 1)
    across, down = (
        (each + (_PATCH - 1) / 2).astype(np.float32).reshape(len(each), -1)
        for each in (pixels.real, pixels.imag)
    )
    offsets = np.stack(np.broadcast_arrays(centers.real, centers.imag, log_scale, angle), axis=-1)
    return across, down, offsets.reshape(-1, 4)
