"""Thumbnails as a difference of Gaussians, which keeps their detail and drops their brightness."""

from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._numba.jit import kernel, summing_kernel
from mottle.features.copies.fingerprints import CENTER, SIDE, center_offset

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


# MERGED How one picture lies in another.
# MERGED
# MERGED A pose is an affine map of shape (2, 3). It takes (row, column) in the first thumbnail to the same place of the
# MERGED scene in the second, both measured from the centre.

SYMMETRIES = np.array(
    [np.diag([down, right])[::order] for order in (1, -1) for down in (1, -1) for right in (1, -1)]
)
"""The eight mirrors and quarter turns. The first changes nothing, and the last four swap the axes."""

_LONGEST_ASPECT = 3.0
_SLACK = 0.012
_CENTER_SLACK = 0.15
_SAME_SIZE_LEEWAY, _PLAIN_TURN = 0.2, 0.05
_TILT = np.radians(8)
_TRIM = 0.2
"""The change of scale, as a logarithm, that trimming may cause."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """Pairs of pictures that may be copies, and a pose for each."""

    pairs: Integers
    poses: Floats

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, which: Array) -> "Candidates":
        return Candidates(self.pairs[which], self.poses[which])

    def __add__(self, other: "Candidates") -> "Candidates":
        return Candidates(
            np.concatenate([self.pairs, other.pairs]), np.concatenate([self.poses, other.poses])
        )


def foremost(owners: Integers, quota: int) -> Mask:
    """Which items are among the first ``quota`` of any of their owners. ``owners`` has a row for each item.

    >>> foremost(np.array([[0, 1], [0, 1], [1, 2]]), 1).tolist()
    [True, False, True]
    """
    chosen = np.zeros(len(owners), bool)
    _choose(owners.astype(np.int32, copy=False), np.full(owners.max(initial=0) + 1, quota), chosen)
    return chosen


@kernel
def _choose(owners: Integers, left: Integers, chosen: Mask) -> None:
    for item in range(len(owners)):
        for owner in owners[item]:
            chosen[item] |= left[owner] > 0
            left[owner] -= 1


def turning_zoom(sine: Floats, cosine: Floats, first: Floats, second: Floats) -> Floats:
    """The logarithm of the most that a turn rescales pictures of these `extents`.

    It does so when the canvas is enlarged to hold the corners, or cropped to hide them.
    """
    least, most = np.sort(np.abs([sine, cosine]), axis=0)
    return np.asarray(np.log(most + least / np.minimum(first, second).min(axis=1) + 1e-9))


def extents(shapes: Floats) -> Floats:
    """The share of each thumbnail's height and width that the picture's central square takes.

    >>> extents(np.array([[100.0, 200.0]])).tolist()
    [[1.0, 0.5]]
    """
    return np.asarray(np.maximum(shapes.min(axis=1, keepdims=True) / shapes, 1 / _LONGEST_ASPECT))


@summing_kernel
def moved_by(pose: Floats, row: float, column: float) -> tuple[float, float]:
    down = pose[0, 0] * row + pose[0, 1] * column + pose[0, 2]
    right = pose[1, 0] * row + pose[1, 1] * column + pose[1, 2]
    return down, right


class PoseKinds(NamedTuple):
    """Which editing would explain each pose. Another photo of a scene seldom has exactly such a pose."""

    centered: Mask
    """Mirrored or turned, or neither, about the centre."""

    turned: Mask
    """The same, by an angle that is no multiple of 90°."""

    moved: Mask
    """Shifted or trimmed, with or without a mirror or a turn."""

    leeway: Floats
    """From 0 to about 0.5: how much worse than usual a turned copy may match."""

    @classmethod
    def of(cls, poses: Floats, first_shapes: Floats, second_shapes: Floats) -> "PoseKinds":
        linear = poses[:, :, :2]
        expected = (
            center_offset(second_shapes)[:, None] - linear.sum(axis=2) * center_offset(first_shapes)[:, None]
        )
        off_center = np.hypot(*(poses[:, :, 2] - expected).T)
        stretches = np.log(np.abs(linear).max(axis=2) + 1e-9)
        upright = np.abs(linear).min(axis=2).max(axis=1) <= _SLACK
        whole = np.abs(stretches).max(axis=1) <= _SLACK
        swapped = np.abs(linear[:, 0, 1:]) > np.abs(linear[:, 0, :1])
        trims = np.log(np.where(swapped, first_shapes[:, ::-1], first_shapes) / second_shapes)
        trimmed = ((np.abs(stretches - trims) <= _SLACK) & (np.abs(trims) <= _TRIM)).all(axis=1)

        first, second = extents(first_shapes), extents(second_shapes)
        true = linear * first[:, None, :] / second[:, :, None]
        (a, b), (c, d) = true.transpose(1, 2, 0)
        skew, scale = np.sort([np.hypot(a + d, b - c), np.hypot(a - d, b + c)], axis=0) / 2 + 1e-9
        zoom, rescaled = turning_zoom(c / scale, d / scale, first, second), np.abs(np.log(scale))
        sine = np.minimum(np.abs(c), np.abs(d)) / scale
        error = sine * (np.minimum(rescaled, zoom) - np.log(np.minimum(first, second).min(axis=1)))
        central = off_center <= _CENTER_SLACK + 1.5 * error
        rigid = skew <= scale * (_SLACK * (1 + sine) + error / 5)
        turned = rigid & ~upright & central & (rescaled <= zoom + _SLACK + error / 5)
        # No hand-held camera mirrors a scene or tilts this much, so here a shift and a slight zoom may pass.
        reoriented = (a * d < b * c) | (np.abs(np.arctan2(b - c, a + d)) > _TILT)
        loose = reoriented & (rigid | upright) & (rescaled <= zoom + _TRIM)
        # A turn that keeps the size is often made without interpolation, and look-alikes seldom share a size.
        in_place = (first_shapes == second_shapes).all(axis=1) & (sine > _PLAIN_TURN)
        leeway = np.maximum(error, _SAME_SIZE_LEEWAY * in_place)
        return cls(upright & whole & central | turned, turned, upright & (whole | trimmed) | loose, leeway)
