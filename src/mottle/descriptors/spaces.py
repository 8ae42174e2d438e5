"""Colour spaces and depths of a stack.

Every channel is on a stack's scale, 0..255 in uint8 or 0..1 in float32. In HSV a whole turn of hue from red
is 256 or 1. In Lab (sRGB, D65) the uint8 channels are 2.55 L, a + 128 and b + 128, and floats are those
over 255.
"""

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats
from mottle.descriptors.lab import lab_bytes

Space = Literal["rgb", "hsv", "lab"]

CHANNELS = {"rgb": ("red", "green", "blue"), "hsv": ("hue", "saturation", "value"), "lab": ("l", "a", "b")}

_CODES = {"hsv": cv2.COLOR_RGB2HSV_FULL, "lab": cv2.COLOR_RGB2Lab}
_FLOAT_SCALES = {"hsv": (1 / 360, 1, 1), "lab": (1 / 100, 1 / 255, 1 / 255)}
_RUN = 256
"""OpenCV rounds floats differently after a row's last whole vector. Rows of this length have no such tail."""


def converted(stack: Array, space: Space) -> Array:
    """RGB pixels of shape (..., 3) in another space, with the same shape, type and scale.

    >>> converted(np.array([[[[0, 255, 255], [9, 9, 9]]]], np.uint8), "hsv").tolist()
    [[[[128, 255, 255], [0, 0, 9]]]]
    """
    if space == "rgb" or stack.size == 0:
        return stack
    if stack.dtype.char == "B":
        if space == "lab":
            return lab_bytes(stack)
        # A whole picture as one row keeps tiny pictures in OpenCV's vector loop.
        return cv2.cvtColor(stack.reshape(len(stack), -1, 3), _CODES[space]).reshape(stack.shape)
    runs = np.zeros((-(-stack.size // (3 * _RUN)), _RUN, 3), np.float32)
    pixels = runs.reshape(-1)[: stack.size].reshape(stack.shape)
    pixels[...] = stack
    cv2.cvtColor(runs, _CODES[space], dst=runs)
    runs *= np.tile(np.array(_FLOAT_SCALES[space], np.float32), (_RUN, 1))
    if space == "lab":
        runs += np.tile(np.array([0, 128 / 255, 128 / 255], np.float32), (_RUN, 1))
    return np.clip(pixels, 0, 1, out=pixels)


def white_of(stack: Array) -> int:
    """The value of white on a stack's scale."""
    return 255 if stack.dtype.char == "B" else 1


def as_floats(stack: Array) -> Floats:
    """A new float32 array from 0 to 1."""
    return np.asarray(np.divide(stack, white_of(stack), dtype=np.float32))


def as_bytes(stack: Array) -> Array:
    """The stack itself if it is uint8, or else its values from 0 to 1 rounded to 0..255."""
    if stack.dtype.char == "B":
        return stack
    return cv2.convertScaleAbs(stack.reshape(-1, 1), alpha=255).reshape(stack.shape)


def shades(labels: Sequence[Array], counts: Sequence[int]) -> Array:
    """Maps of labels side by side, each spreading its count of labels from black to white.

    >>> shades([np.array([[0, 1, 2]])], [3]).tolist()
    [[0, 128, 255]]
    """
    scaled = [part * (255 / max(count - 1, 1)) for part, count in zip(labels, counts, strict=True)]
    return np.asarray(np.rint(np.hstack(scaled)), dtype=np.uint8)


def in_type_of(stack: Array, values: Floats) -> Array:
    """Float32 values from 0 to 1, in a stack's type and on its scale."""
    return as_bytes(values) if stack.dtype.char == "B" else values
