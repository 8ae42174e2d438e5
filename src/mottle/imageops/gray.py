"""BT.601 grey for the types that OpenCV lacks, and for floats, which it rounds by a pixel's place in the row."""

import numpy as np

from mottle._core.arrays import Array
from mottle._numba.jit import kernel
from mottle.imageops.checks import kernel_ready

_RED, _BLUE = 0.299, 0.114


def weighted_gray(stack: Array) -> Array:
    """RGB of shape (..., 3) as grey of the same type. Equal channels keep their value exactly."""
    working = np.float32 if stack.dtype == np.float32 else np.float64
    gray = np.empty(stack.shape[:-1], working)
    _fill_gray(kernel_ready(stack.astype(working, copy=False)).ravel(), gray.ravel())
    return np.asarray(gray if stack.dtype.kind == "f" else np.rint(gray), dtype=stack.dtype)


@kernel
def _fill_gray(rgb: Array, gray: Array) -> None:
    for at in range(len(gray)):
        green = np.float64(rgb[3 * at + 1])
        gray[at] = green + _RED * (rgb[3 * at] - green) + _BLUE * (rgb[3 * at + 2] - green)
