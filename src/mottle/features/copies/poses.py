"""Poses between two thumbnails: which edits explain one, and how a thumbnail is interpolated under one.

A pose is an affine map of shape (2, 3). It takes (row, column) in the first thumbnail to the same point of the
scene in the second, both measured from the centre.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._numba.jit import kernel, summing_kernel
from mottle.features.copies.fingerprints import CENTER, center_offset

SYMMETRIES = np.array(
    [np.diag([down, right])[::order] for order in (1, -1) for down in (1, -1) for right in (1, -1)]
)
"""The eight symmetries of a square. The first is the identity, and the last four swap the axes."""

_MAX_ASPECT = 3.0
_SLACK, _CENTER_SLACK = 0.012, 0.15
"""The error allowed in a fitted pose: in its matrix, and in its shift in pixels."""

_SAME_SIZE_SLACK, _MIN_SINE = 0.2, 0.05
_TILT = np.radians(8)
_TRIM = 0.2
"""The change of scale, as a logarithm, that trimming may cause."""

_HALF = np.float32(0.5)
_Scalar: TypeAlias = Any
"""In a kernel, a number that keeps its narrow NumPy type for speed."""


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
        pairs, poses = np.concatenate([self.pairs, other.pairs]), np.concatenate([self.poses, other.poses])
        return Candidates(pairs, poses)


def within_quota(owners: Integers, quota: int) -> Mask:
    """Which items are among the first ``quota`` of any of their owners. ``owners`` has a row for each item.

    >>> within_quota(np.array([[0, 1], [0, 1], [1, 2]]), 1).tolist()
    [True, False, True]
    """
    chosen = np.zeros(len(owners), bool)
    _mark_within_quota(owners.astype(np.int32, copy=False), np.full(owners.max(initial=0) + 1, quota), chosen)
    return chosen


def chunks(items: Array, size: int) -> list[Array]:
    """Split an array into runs of at most ``size``. An empty array gives one empty run."""
    return np.split(items, range(size, len(items), size))


@kernel
def _mark_within_quota(owners: Integers, left: Integers, chosen: Mask) -> None:
    for item in range(len(owners)):
        for owner in owners[item]:
            chosen[item] |= left[owner] > 0
            left[owner] -= 1


def max_rotation_zoom(sine: Floats, cosine: Floats, first: Floats, second: Floats) -> Floats:
    """The logarithm of the most that a rotation rescales pictures with these `extents`.

    It does so when the canvas is enlarged to hold the corners, or cropped to hide them.
    """
    least, most = np.sort(np.abs([sine, cosine]), axis=0)
    return np.asarray(np.log(most + least / np.minimum(first, second).min(axis=1) + 1e-9))


def extents(shapes: Floats) -> Floats:
    """The share of each thumbnail's height and width that the picture's central square takes.

    >>> extents(np.array([[100.0, 200.0]])).tolist()
    [[1.0, 0.5]]
    """
    return np.asarray(np.maximum(shapes.min(axis=1, keepdims=True) / shapes, 1 / _MAX_ASPECT))


class PoseKinds(NamedTuple):
    """Which editing would explain each pose. Another photo of a scene seldom has exactly such a pose."""

    centered: Mask
    """Mirrored or rotated, or neither, about the centre."""

    rotated: Mask
    """The same, by an angle that is no multiple of 90°."""

    moved: Mask
    """Shifted or trimmed, with or without a mirror or a rotation."""

    slack: Floats
    """From 0 to about 0.5: how much worse than usual a rotated copy may match."""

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
        isotropic = linear * first[:, None, :] / second[:, :, None]
        (a, b), (c, d) = isotropic.transpose(1, 2, 0)
        # A 2×2 matrix is a scaled rotation plus a scaled reflection. A rigid pose has only one of them.
        skew, scale = np.sort([np.hypot(a + d, b - c), np.hypot(a - d, b + c)], axis=0) / 2 + 1e-9
        zoom, rescaled = max_rotation_zoom(c / scale, d / scale, first, second), np.abs(np.log(scale))
        sine = np.minimum(np.abs(c), np.abs(d)) / scale
        error = sine * (np.minimum(rescaled, zoom) - np.log(np.minimum(first, second).min(axis=1)))
        central = off_center <= _CENTER_SLACK + 1.5 * error
        rigid = skew <= scale * (_SLACK * (1 + sine) + error / 5)
        rotated = rigid & ~upright & central & (rescaled <= zoom + _SLACK + error / 5)
        # No hand-held camera mirrors a scene or tilts this much, so here a shift and a slight zoom may pass.
        reoriented = (a * d < b * c) | (np.abs(np.arctan2(b - c, a + d)) > _TILT)
        loose = reoriented & (rigid | upright) & (rescaled <= zoom + _TRIM)
        # Rotation at the same size often skips interpolation, and look-alikes seldom share a size.
        in_place = (first_shapes == second_shapes).all(axis=1) & (sine > _MIN_SINE)
        slack = np.maximum(error, _SAME_SIZE_SLACK * in_place)
        return cls(upright & whole & central | rotated, rotated, upright & (whole | trimmed) | loose, slack)


@summing_kernel
def transform_point(pose: Floats, row: float, column: float) -> tuple[float, float]:
    down = pose[0, 0] * row + pose[0, 1] * column + pose[0, 2]
    right = pose[1, 0] * row + pose[1, 1] * column + pose[1, 2]
    return down, right


@summing_kernel
def bilinear(values: Array, down: _Scalar, right: _Scalar) -> _Scalar:
    """Interpolate a thumbnail at a point that is measured from its centre."""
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
def spline(values: Array, down: _Scalar, right: _Scalar) -> tuple[_Scalar, ...]:
    """A quadratic B-spline's value, two slopes, two second derivatives and mixed derivative at such a point.

    Unlike bilinear interpolation, it blurs about as much between pixels as on them.
    """
    below, beside = np.float32(down) + np.float32(CENTER - 1), np.float32(right) + np.float32(CENTER - 1)
    row, column = np.uint32(below + _HALF), np.uint32(beside + _HALF)
    below, beside = below - np.float32(row), beside - np.float32(column)
    upper = _spline_row(values, row, column, beside)
    middle = _spline_row(values, np.uint32(row + 1), column, beside)
    lower = _spline_row(values, np.uint32(row + 2), column, beside)
    value, slope_down, curve_down = _spline_1d(upper[0], middle[0], lower[0], below)
    slope_right, mixed, _ = _spline_1d(upper[1], middle[1], lower[1], below)
    return (
        value,
        slope_down,
        slope_right,
        curve_down,
        _spline_1d(upper[2], middle[2], lower[2], below)[0],
        mixed,
    )


@summing_kernel
def _spline_row(values: Array, row: _Scalar, column: _Scalar, offset: _Scalar) -> tuple[_Scalar, ...]:
    second, third = column + np.uint32(1), column + np.uint32(2)
    before, at, after = values[row, column], values[row, second], values[row, third]
    return _spline_1d(np.float32(before), np.float32(at), np.float32(after), offset)


@summing_kernel
def _spline_1d(before: _Scalar, at: _Scalar, after: _Scalar, offset: _Scalar) -> tuple[_Scalar, ...]:
    slope, curvature = _HALF * (after - before), before - at - at + after
    value = at + offset * slope + _HALF * (offset * offset + _HALF * _HALF) * curvature
    return value, slope + offset * curvature, curvature
