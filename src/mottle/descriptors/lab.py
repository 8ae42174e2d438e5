"""8-bit sRGB to Lab in fixed point, with the tables that give OpenCV's values."""

import numpy as np

from mottle._core.arrays import Array
from mottle._numba.jit import kernel
from mottle.descriptors.pixels import kernel_ready

_LINEAR_WHITE, _MATRIX_BITS, _ROOT_BITS = 255 * 8, 12, 15
_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_D65 = np.array([[0.950456], [1], [1.088754]])
_L_SCALE, _L_SHIFT = round(116 * 2.55), round(16 * 2.55 * 2**_ROOT_BITS)
_RUN = 1024


def _shares() -> Array:
    """(3, 256, 2): what each level of red, green and blue adds to X and Y, packed in one integer, and to Z."""
    levels = np.arange(256) / 255
    linear = np.rint(
        _LINEAR_WHITE * np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    )
    x, y, z = (np.rint(_TO_XYZ / _D65 * 2**_MATRIX_BITS)[:, :, None] * linear).astype(np.int64)
    for part in (x, y, z):
        part[0] += 1 << _MATRIX_BITS - 1
    return np.stack([x << 32 | y, z], axis=-1)


def _roots() -> Array:
    light = np.arange(_LINEAR_WHITE + 1) / _LINEAR_WHITE
    roots = np.where(light < 216 / 24389, light * 841 / 108 + 16 / 116, np.cbrt(light))
    return np.asarray(np.rint(roots.astype(np.float32) * 2**_ROOT_BITS), np.int32)


_SHARES, _ROOTS = _shares(), _roots()


def lab_bytes(pixels: Array) -> Array:
    """uint8 RGB of shape (..., 3) as 2.55 L, a + 128 and b + 128.

    >>> lab_bytes(np.array([[255, 255, 255], [255, 0, 0]], np.uint8)).tolist()
    [[255, 128, 128], [136, 208, 195]]
    """
    out = np.empty(pixels.shape, np.uint8)
    _convert(kernel_ready(pixels).ravel(), _SHARES, _ROOTS, np.empty((3, _RUN), np.int32), out.ravel())
    return out


@kernel
def _convert(rgb: Array, shares: Array, roots: Array, found: Array, out: Array) -> None:
    """Looking up comes first, so that the arithmetic is a loop of its own, which vectorises."""
    table, xs, ys, zs = shares.ravel(), found[0], found[1], found[2]
    half = 1 << _ROOT_BITS - 1
    middle = (128 << _ROOT_BITS) + half
    for start in range(0, len(rgb), 3 * _RUN):
        source, target = rgb[start : start + 3 * _RUN], out[start:]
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
