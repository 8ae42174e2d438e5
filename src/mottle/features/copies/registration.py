"""Affine Lucas-Kanade registration of a band-passed thumbnail to sparse samples of another.

The samples are fitted in least squares by the thumbnail's values (contrast), those times its grey level and its
square (a tone curve), its second derivatives (blur), and its gradients times 1, row and column (the pose's update).
"""

from typing import NamedTuple

import numpy as np

from mottle._core.arrays import Array, Floats, Integers
from mottle._numba.jit import summing_kernel
from mottle.features.copies.alignment import fill_normal_equations, solve_normal_equations
from mottle.features.copies.fingerprints import CENTER
from mottle.features.copies.poses import Candidates, bilinear, spline, transform_point

GRID_POINTS = (3 * np.indices((13, 13)).reshape(2, -1).T - 18).astype(np.float32, order="C")
"""Rows and columns from the centre."""

MIN_CORRELATION = 0.5
"""A pair that correlates less in its first pose is not worth fitting."""

_MAX_OFFSET = 19.5
"""Beyond this, band-passed values depend on what lies outside the picture."""

_MAX_OFFSET_ROTATED, _UNROTATED = 17.0, 0.1
"""The corners of a rotated picture may be black or white, which is felt further in."""

_PER_PIXEL = np.float32(1 / _MAX_OFFSET)
_MIN_POINTS = 48
_VALUE, _TONE, _BLUR, _POSE, _TERMS = 0, 1, 3, 6, 12
"""Where each term of the fit is kept. The samples are last."""

_MAX_UNEXPLAINED = (0.45, 0.3, 0.25, 0.25, 0.25, 0.25)
"""For each iteration, the share of the samples' energy that a fit may leave and still be refined."""

_CONVERGED = 0.25


class PointSamples(NamedTuple):
    """Band-passed values of some pictures, in grey levels, at ``points`` times each picture's ``sizes``."""

    values: Floats
    points: Floats
    sizes: Floats

    @classmethod
    def of(cls, bandpass: Array, points: Floats, sizes: Floats | None = None) -> "PointSamples":
        sizes = np.ones((len(bandpass), 2), np.float32) if sizes is None else sizes
        values = np.empty((len(bandpass), len(points)), np.float32)
        _sample(bandpass["values"], points, sizes, values)
        return cls(values * bandpass["step"][:, None], points, sizes)


class Registration(NamedTuple):
    """How well the second of each pair explains the samples of the first."""

    poses: Floats
    unexplained: Floats
    """The share of the samples' energy that is left; infinite if the fit failed."""

    contrast: Floats
    """The first's over the second's."""

    energy: Floats
    """The samples' mean square, in grey levels."""


def correlations(samples: PointSamples, bandpass: Array, candidates: Candidates) -> Floats:
    """For each pair, the correlation of the first's samples with the second, in the pose as it is."""
    result = np.zeros(len(candidates), np.float32)
    _correlate(samples, bandpass["values"], candidates.pairs, candidates.poses, result)
    return result


def register(samples: PointSamples, bandpass: Array, gray: Array, candidates: Candidates) -> Registration:
    """Refine each pair's pose, and measure what still differs. ``bandpass`` was made from ``gray``."""
    pairs, poses = candidates.pairs, candidates.poses.copy()
    unexplained, contrast, energy = figures = np.full((3, len(pairs)), np.inf)
    terms = np.empty((_TERMS + 1, len(samples.points)), np.float32)
    scratch = (terms, np.empty((_TERMS + 1, _TERMS + 1)), np.empty(_TERMS))
    _register(samples, (bandpass["values"], gray), pairs, scratch, poses, figures)
    return Registration(poses, unexplained, contrast / bandpass["step"][pairs[:, 1]], energy)


@summing_kernel
def _correlate(known: PointSamples, values: Array, pairs: Integers, poses: Floats, result: Floats) -> None:
    samples, points, sizes = known
    for pair in range(len(pairs)):
        first, picture, pose = pairs[pair, 0], values[pairs[pair, 1]], poses[pair]
        product = own = other = 0.0
        # Every other point is enough to reject a chance match.
        for point in range(0, len(points), 2):
            row, column = points[point, 0] * sizes[first, 0], points[point, 1] * sizes[first, 1]
            down, right = transform_point(pose, row, column)
            if max(abs(down), abs(right)) <= _MAX_OFFSET:
                value, sample = bilinear(picture, down, right), samples[first, point]
                product, own, other = product + value * sample, own + sample**2, other + value**2
        result[pair] = product / np.sqrt(own * other + 1e-12)


@summing_kernel
def _register(
    known: PointSamples,
    pictures: tuple[Array, Array],
    pairs: Integers,
    scratch: tuple[Floats, ...],
    poses: Floats,
    figures: Floats,
) -> None:
    (samples, points, sizes), (values, thumbnails), (terms, products, steps) = known, pictures, scratch
    for pair in range(len(pairs)):
        first, second, pose = pairs[pair, 0], pairs[pair, 1], poses[pair]
        for iteration in range(len(_MAX_UNEXPLAINED)):
            count = _fill_terms(
                samples[first], points, sizes[first], values[second], thumbnails[second], pose, terms
            )
            if count < _MIN_POINTS:
                break
            fill_normal_equations(terms, count, products)
            energy, own = products[_TERMS, _TERMS], products[_VALUE, _VALUE]
            for term in range(1, len(steps)):
                products[term, term] += 1e-3 * own  # Damped, since stripes fix no shift along them.
            residual = solve_normal_equations(products, steps)
            contrast = np.sqrt(energy / own)
            if not residual < _MAX_UNEXPLAINED[iteration] * energy or steps[_VALUE] <= 0:
                break
            moved = 0.0
            for axis in range(2):
                for term in range(3):
                    step = steps[_POSE + 3 * axis + term] / contrast
                    pose[axis, term] += step * (1 if term == 2 else _PER_PIXEL)
                    moved = max(moved, abs(step))
            if moved < _CONVERGED:
                figures[0, pair] = residual / energy * count / (count - _TERMS)
                figures[1, pair], figures[2, pair] = contrast, energy / count
                break


@summing_kernel
def _fill_terms(
    samples: Floats, points: Floats, size: Floats, values: Array, gray: Array, pose: Floats, terms: Floats
) -> int:
    """A column for each point that falls within the other picture, with the sample last. Returns how many."""
    count, levels = 0, 0.0
    max_offset = _MAX_OFFSET if min(abs(pose[0, 0]), abs(pose[0, 1])) < _UNROTATED else _MAX_OFFSET_ROTATED
    for point in range(len(points)):
        row, column = points[point, 0] * size[0], points[point, 1] * size[1]
        down, right = transform_point(pose, row, column)
        if not max(abs(down), abs(right), abs(row), abs(column)) <= max_offset:
            continue
        value, slope_down, slope_right, curve_down, curve_right, mixed = spline(values, down, right)
        level = gray[np.uint32(down + CENTER + 0.5), np.uint32(right + CENTER + 0.5)]
        terms[_VALUE, count], terms[_TONE, count], terms[_TERMS, count] = value, level, samples[point]
        terms[_BLUR, count], terms[_BLUR + 1, count], terms[_BLUR + 2, count] = (
            curve_down,
            curve_right,
            mixed,
        )
        for start, slope in ((_POSE, slope_down), (_POSE + 3, slope_right)):
            terms[start, count] = slope * row * _PER_PIXEL
            terms[start + 1, count] = slope * column * _PER_PIXEL
            terms[start + 2, count] = slope
        count, levels = count + 1, levels + level
    for at in range(count):
        level = (terms[_TONE, at] - levels / count) / 32
        terms[_TONE, at], terms[_TONE + 1, at] = terms[_VALUE, at] * level, terms[_VALUE, at] * level**2
    return count


@summing_kernel
def _sample(values: Array, points: Floats, sizes: Floats, samples: Floats) -> None:
    for picture in range(len(values)):
        for point in range(len(points)):
            down, right = points[point, 0] * sizes[picture, 0], points[point, 1] * sizes[picture, 1]
            samples[picture, point] = spline(values[picture], down, right)[0]
