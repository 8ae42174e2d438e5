"""Conversions of a stack between colour spaces, and between uint8 and float32.

Every channel is on a stack's scale, 0..255 in uint8 or 0..1 in float32. In HSV a whole turn of hue from red is
256 or 1. In Lab (sRGB, D65) the uint8 channels are 2.55 L, a + 128 and b + 128, and floats are those over 255.
"""

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats
from mottle._numba.jit import kernel
from mottle.imageops.checks import kernel_ready

Space = Literal["rgb", "hsv", "lab"]
CHANNELS = {"rgb": ("red", "green", "blue"), "hsv": ("hue", "saturation", "value"), "lab": ("l", "a", "b")}
_CODES = {"hsv": cv2.COLOR_RGB2HSV_FULL, "lab": cv2.COLOR_RGB2Lab}
_FLOAT_SCALES = {"hsv": (1 / 360, 1, 1), "lab": (1 / 100, 1 / 255, 1 / 255)}
_RUN = 256
"""OpenCV rounds floats differently after a row's last whole vector. Rows of this length have no such tail."""

# 8-bit Lab uses OpenCV's fixed-point constants, so that the bytes agree.
_LINEAR_WHITE, _MATRIX_BITS, _ROOT_BITS = 255 * 8, 12, 15
_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_D65 = np.array([[0.950456], [1], [1.088754]])
_L_SCALE, _L_SHIFT = round(116 * 2.55), round(16 * 2.55 * 2**_ROOT_BITS)
_LAB_RUN = 1024


def converted(stack: Array, space: Space) -> Array:
    """RGB pixels of shape (..., 3) in another space, with the same shape, type and scale.

    >>> converted(np.array([[[[0, 255, 255], [9, 9, 9]]]], np.uint8), "hsv").tolist()
    [[[[128, 255, 255], [0, 0, 9]]]]
    """
    if space == "rgb" or stack.size == 0:
        return stack
    if stack.dtype.char == "B":
        if space == "lab":
            return _lab_bytes(stack)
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


def planes_of(picture: Array) -> list[Array]:
    """Each channel of one grey or colour picture, as a contiguous array."""
    return [np.ascontiguousarray(plane) for plane in np.moveaxis(np.atleast_3d(picture), 2, 0)]


def white_level(stack: Array) -> int:
    """The value of white on a stack's scale."""
    return 255 if stack.dtype.char == "B" else 1


def as_floats(stack: Array) -> Floats:
    """A new float32 array from 0 to 1."""
    return np.asarray(np.divide(stack, white_level(stack), dtype=np.float32))


def as_bytes(stack: Array) -> Array:
    """The stack itself if it is uint8, or else its values from 0 to 1 rounded to 0..255."""
    if stack.dtype.char == "B":
        return stack
    return cv2.convertScaleAbs(stack.reshape(-1, 1), alpha=255).reshape(stack.shape)


def as_dtype_of(stack: Array, values: Floats) -> Array:
    """Float32 values from 0 to 1, in a stack's type and on its scale."""
    return as_bytes(values) if stack.dtype.char == "B" else values


def draw_labels(labels: Sequence[Array], counts: Sequence[int]) -> Array:
    """Maps of labels side by side, each spreading its count of labels from black to white.

    >>> draw_labels([np.array([[0, 1, 2]])], [3]).tolist()
    [[0, 128, 255]]
    """
    scaled = [part * (255 / max(count - 1, 1)) for part, count in zip(labels, counts, strict=True)]
    return np.asarray(np.rint(np.hstack(scaled)), dtype=np.uint8)


def _xyz_table() -> Array:
    """(3, 256, 2): what each level of red, green and blue adds to X and Y, packed in one integer, and to Z."""
    levels = np.arange(256) / 255
    linear = np.rint(
        _LINEAR_WHITE * np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    )
    x, y, z = (np.rint(_TO_XYZ / _D65 * 2**_MATRIX_BITS)[:, :, None] * linear).astype(np.int64)
    for part in (x, y, z):
        part[0] += 1 << _MATRIX_BITS - 1
    return np.stack([x << 32 | y, z], axis=-1)


def _cube_root_table() -> Array:
    light = np.arange(_LINEAR_WHITE + 1) / _LINEAR_WHITE
    roots = np.where(light < 216 / 24389, light * 841 / 108 + 16 / 116, np.cbrt(light))
    return np.asarray(np.rint(roots.astype(np.float32) * 2**_ROOT_BITS), np.int32)


_XYZ_TABLE, _CUBE_ROOTS = _xyz_table(), _cube_root_table()


def _lab_bytes(pixels: Array) -> Array:
    """uint8 RGB of shape (..., 3) as 2.55 L, a + 128 and b + 128, in fixed point.

    `cv2.cvtColor` gives the same bytes, but takes twice as long, and its first call spends 40 ms on tables.

    >>> _lab_bytes(np.array([[255, 255, 255], [255, 0, 0]], np.uint8)).tolist()
    [[255, 128, 128], [136, 208, 195]]
    """
    out = np.empty(pixels.shape, np.uint8)
    _fill_lab(
        kernel_ready(pixels).ravel(), _XYZ_TABLE, _CUBE_ROOTS, np.empty((3, _LAB_RUN), np.int32), out.ravel()
    )
    return out


@kernel
def _fill_lab(rgb: Array, shares: Array, roots: Array, found: Array, out: Array) -> None:
    """Looking up comes first, so that the arithmetic is a loop of its own, which vectorises."""
    table, xs, ys, zs = shares.reshape(-1), found[0], found[1], found[2]
    half = 1 << _ROOT_BITS - 1
    middle = (128 << _ROOT_BITS) + half
    for start in range(0, len(rgb), 3 * _LAB_RUN):
        source, target = rgb[start : start + 3 * _LAB_RUN], out[start:]
        for at in range(len(source) // 3):
            red, green, blue = 2 * source[3 * at], 2 * source[3 * at + 1] + 512, 2 * source[3 * at + 2] + 1024
            both = table[red] + table[green] + table[blue]
            xs[at] = roots[np.uint32(both >> 32 + _MATRIX_BITS)]
            ys[at] = roots[np.uint16(both >> _MATRIX_BITS)]
            zs[at] = roots[np.uint32((table[red + 1] + table[green + 1] + table[blue + 1]) >> _MATRIX_BITS)]
        for at in range(len(source) // 3):
            target[3 * at] = np.int32(_L_SCALE * ys[at] - _L_SHIFT + half) >> _ROOT_BITS
            target[3 * at + 1] = np.int32(500 * (xs[at] - ys[at]) + middle) >> _ROOT_BITS
            target[3 * at + 2] = np.int32(200 * (ys[at] - zs[at]) + middle) >> _ROOT_BITS
