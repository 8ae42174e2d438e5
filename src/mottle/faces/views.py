"""The two upright views that the default recipe takes of a face: the face itself, and the whole head.

The head's view reaches past the edge of a picture that is cropped close. There the picture itself is the view, since
its framing is steadier than the cascade's, and all there is where harsh light blinds the cascade.
"""

from enum import IntEnum

import numpy as np

from mottle._core.arrays import Array
from mottle.faces.alignment import Frame, Mipmap, Pose
from mottle.faces.channels import SIDE

FACE = Frame(-0.1, 0.76, 0.78)
"""From the forehead to the mouth. The chin and the cheeks' outline change too much."""
HEAD = Frame(-0.06, 1.05, 1.28)

_TIGHT = 0.75
_CLOSE, _LOOSE = 1.15, 1.45
"""A picture's mean side over the head's. Between these two, the head's view passes from the picture to `HEAD`."""
_DOUBTFUL_ANGLE = 4
"""A close picture is turned upright in full only from twice this angle, since most are upright already."""


class Framing(IntEnum):
    """How much of the head a picture shows."""

    UNALIGNED = 0
    """The cascade does not see the face."""
    TIGHT = 1
    """Not even the whole face."""
    HEAD = 2
    PHOTO = 3


VIEWS = np.dtype([("face", np.uint8, (SIDE, SIDE)), ("head", np.uint8, (SIDE, SIDE)), ("framing", np.uint8)])


def views(mipmap: Mipmap, pose: Pose | None) -> Array:
    """One record of `VIEWS`. Without a pose, the face's view is blank."""
    height, width = mipmap.gray.shape
    out, head = np.zeros((), VIEWS), np.array([width / 2, height / 2, width, height, 0])
    if pose:
        room = np.sqrt(width * height / (HEAD.width * HEAD.height)) / pose.side
        out["face"] = mipmap.cut(pose, FACE, (SIDE, SIDE))
        out["framing"] = Framing.TIGHT if room < _TIGHT else Framing.HEAD if room < _LOOSE else Framing.PHOTO
        head[4] = pose.angle * np.clip(abs(pose.angle) / _DOUBTFUL_ANGLE - 1, 0, 1)
        framed = *pose.moved(0, HEAD.down)[:2], HEAD.width * pose.side, HEAD.height * pose.side, pose.angle
        head += np.clip((room - _CLOSE) / (_LOOSE - _CLOSE), 0, 1) * (framed - head)
    x, y, across, down, angle = head.tolist()
    out["head"] = mipmap.cut(Pose(x, y, 1, angle), Frame(0, across, down), (SIDE, SIDE))
    return out
