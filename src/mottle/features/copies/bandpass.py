"""Thumbnails as a difference of Gaussians, which keeps their detail and drops their brightness."""

from math import prod
from typing import Any, TypeAlias

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats
from mottle._numba.jit import summing_kernel
from mottle.features.copies.fingerprints import CENTER, SIDE

BANDPASS = np.dtype([("values", np.int8, (SIDE, SIDE)), ("step", "f4")])
"""A band-passed thumbnail, in steps of so many grey levels."""

MARGIN = 6
"""Further than this from a thumbnail's edge, the filter sees nothing beyond the edge."""

_SPOT_BLUR, _SURROUND_BLUR = 1.0, 2.2
_HALF = np.float32(0.5)
Number: TypeAlias = Any
"""In a kernel, a scalar that keeps its narrow NumPy type for speed."""


def spots_and_levels(thumbnails: Array) -> tuple[Floats, Floats]:
    """Each thumbnail's band-passed detail, and the grey level of the surroundings."""
    padded = np.pad(thumbnails, ((0, 0), (MARGIN, MARGIN), (0, 0)), "reflect").astype(np.float32)
    fine, levels = (
        cv2.GaussianBlur(padded.reshape(-1, SIDE), (taps, taps), blur).reshape(padded.shape)[
            :, MARGIN:-MARGIN
        ]
        for taps, blur in ((5, _SPOT_BLUR), (2 * MARGIN - 1, _SURROUND_BLUR))
    )
    return fine - levels, np.ascontiguousarray(levels)


def quantized(values: Floats) -> tuple[Array, Floats]:
    """Each item of a stack as int8, and the step that gives its values back."""
    rows = values.reshape(len(values), prod(values.shape[1:]))
    steps = np.abs(rows).max(axis=1) / np.float32(127) + np.float32(1e-4)
    return np.rint(rows / steps[:, None]).astype(np.int8).reshape(values.shape), steps


@summing_kernel
def bilinear(values: Array, down: Number, right: Number) -> Number:
    """A thumbnail's value at a place that is measured from its centre."""
    row, column = np.float32(down) + np.float32(CENTER), np.float32(right) + np.float32(CENTER)
    # Unsigned indices spare the check for negative ones.
    top, left = np.uint32(row), np.uint32(column)
    bottom, last = top + np.uint32(1), left + np.uint32(1)
    below, beside = row - np.float32(top), column - np.float32(left)
    upper, lower = np.float32(values[top, left]), np.float32(values[bottom, left])
    upper += beside * (np.float32(values[top, last]) - upper)
    lower += beside * (np.float32(values[bottom, last]) - lower)
    return upper + below * (lower - upper)


@summing_kernel
def spline(
    values: Array, down: Number, right: Number
) -> tuple[Number, Number, Number, Number, Number, Number]:
    """A quadratic B-spline's value, two slopes, two second derivatives and mixed derivative at such a place.

    Unlike bilinear interpolation, it blurs about as much between pixels as on them.
    """
    below, beside = np.float32(down) + np.float32(CENTER - 1), np.float32(right) + np.float32(CENTER - 1)
    row, column = np.uint32(below + _HALF), np.uint32(beside + _HALF)
    below, beside = below - np.float32(row), beside - np.float32(column)
    upper = _along_row(values, row, column, beside)
    middle = _along_row(values, np.uint32(row + 1), column, beside)
    lower = _along_row(values, np.uint32(row + 2), column, beside)
    value, slope_down, bend_down = _along(upper[0], middle[0], lower[0], below)
    slope_right, twist, _ = _along(upper[1], middle[1], lower[1], below)
    return value, slope_down, slope_right, bend_down, _along(upper[2], middle[2], lower[2], below)[0], twist


@summing_kernel
def _along_row(values: Array, row: Number, column: Number, offset: Number) -> tuple[Number, Number, Number]:
    before, at, after = (
        values[row, column],
        values[row, column + np.uint32(1)],
        values[row, column + np.uint32(2)],
    )
    return _along(np.float32(before), np.float32(at), np.float32(after), offset)


@summing_kernel
def _along(before: Number, at: Number, after: Number, offset: Number) -> tuple[Number, Number, Number]:
    slope, bend = _HALF * (after - before), before - at - at + after
    value = at + offset * slope + _HALF * (offset * offset + _HALF * _HALF) * bend
    return value, slope + offset * bend, bend
