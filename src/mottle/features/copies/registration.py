"""Fitting a band-passed thumbnail to samples of another, under an affine pose and a change of tone.

This is Lucas-Kanade on sparse points. The samples are fitted in least squares by the other's values (contrast),
those times its grey level and its square (a tone curve), its second derivatives (blur), and its gradients times
1, row and column (the rest of the pose).
"""

from dataclasses import dataclass

import numpy as np

from mottle._core.arrays import Array, Floats, Integers
from mottle._numba.jit import summing_kernel
from mottle.features.copies.alignment import eliminate, sum_products
from mottle.features.copies.bandpass import bilinear, spline
from mottle.features.copies.fingerprints import CENTER
from mottle.features.copies.poses import Candidates, moved_by

GRID_POINTS = (3 * np.indices((13, 13)).reshape(2, -1).T - 18).astype(np.float32, order="C")
"""Rows and columns from the centre."""

LEAST_CORRELATION = 0.5
"""A pair that correlates less in its first pose is not worth fitting."""

_FARTHEST = 19.5
"""Beyond this, band-passed values depend on what lies outside the picture."""

_FARTHEST_TURNED, _UNTURNED = 17.0, 0.1
"""The corners of a turned picture may be black or white, which is felt further in."""

_PER_PIXEL = np.float32(1 / _FARTHEST)
_LEAST_POINTS = 48
_VALUE, _TONE, _BLUR, _POSE, _TERMS = 0, 1, 3, 6, 12
_HOPELESS = (0.45, 0.3, 0.25, 0.25, 0.25, 0.25)
"""For each step, the share of the samples' energy that a fit may leave and still be refined."""

_SETTLED = 0.25


@dataclass(frozen=True, eq=False)
class Samples:
    """Band-passed values of some pictures, in grey levels, at ``points`` times each picture's ``sizes``."""

    values: Floats
    points: Floats
    sizes: Floats

    @classmethod
    def of(cls, bandpass: Array, points: Floats, sizes: Floats | None = None) -> "Samples":
        sizes = np.ones((len(bandpass), 2), np.float32) if sizes is None else sizes
        values = np.empty((len(bandpass), len(points)), np.float32)
        _sample(bandpass["values"], points, sizes, values)
        return cls(values * bandpass["step"][:, None], points, sizes)


@dataclass(frozen=True, eq=False)
class Fit:
    """How well the second of each pair explains the samples of the first."""

    poses: Floats
    unexplained: Floats
    """The share of the samples' energy that is left; infinite for a hopeless pair."""

    contrast: Floats
    """The first's over the second's."""

    energy: Floats
    """The samples' mean square, in grey levels."""


def correlations(samples: Samples, bandpass: Array, found: Candidates) -> Floats:
    """For each pair, the correlation of the first's samples with the second, in the pose as it is."""
    made = np.zeros(len(found), np.float32)
    _correlate(
        samples.values, samples.points, samples.sizes, bandpass["values"], found.pairs, found.poses, made
    )
    return made


def register(samples: Samples, bandpass: Array, thumbnails: Array, found: Candidates) -> Fit:
    """Refine each pair's pose, and measure what still differs. ``bandpass`` was made from ``thumbnails``."""
    poses, figures = found.poses.copy(), np.full((3, len(found)), np.inf)
    room = (
        np.empty((_TERMS + 1, len(samples.points)), np.float32),
        np.empty((_TERMS + 1,) * 2),
        np.empty(_TERMS),
    )
    _register(
        samples.values,
        samples.points,
        samples.sizes,
        bandpass["values"],
        thumbnails,
        found.pairs,
        room,
        poses,
        figures,
    )
    return Fit(poses, figures[0], figures[1] / bandpass["step"][found.pairs[:, 1]], figures[2])


@summing_kernel
def _correlate(
    samples: Floats,
    points: Floats,
    sizes: Floats,
    values: Array,
    pairs: Integers,
    poses: Floats,
    made: Floats,
) -> None:
    for pair in range(len(pairs)):
        first, picture, pose = pairs[pair, 0], values[pairs[pair, 1]], poses[pair]
        product = own = other = 0.0
        # Every other point is enough to tell a chance meeting.
        for point in range(0, len(points), 2):
            down, right = moved_by(
                pose, points[point, 0] * sizes[first, 0], points[point, 1] * sizes[first, 1]
            )
            if max(abs(down), abs(right)) <= _FARTHEST:
                value, sample = bilinear(picture, down, right), samples[first, point]
                product, own, other = product + value * sample, own + sample**2, other + value**2
        made[pair] = product / np.sqrt(own * other + 1e-12)


@summing_kernel
def _register(
    samples: Floats,
    points: Floats,
    sizes: Floats,
    values: Array,
    thumbnails: Array,
    pairs: Integers,
    room: tuple[Floats, Floats, Floats],
    poses: Floats,
    figures: Floats,
) -> None:
    terms, products, steps = room
    for pair in range(len(pairs)):
        first, second, pose = pairs[pair, 0], pairs[pair, 1], poses[pair]
        for turn in range(len(_HOPELESS)):
            count = _fill_terms(
                samples[first], points, sizes[first], values[second], thumbnails[second], pose, terms
            )
            if count < _LEAST_POINTS:
                break
            sum_products(terms, count, products)
            energy, own = products[_TERMS, _TERMS], products[_VALUE, _VALUE]
            for term in range(1, len(steps)):
                products[term, term] += 1e-3 * own  # Stripes say nothing of a shift along them.
            left = eliminate(products, steps)
            contrast = np.sqrt(energy / own)
            if not left < _HOPELESS[turn] * energy or steps[_VALUE] <= 0:
                break
            moved = 0.0
            for axis in range(2):
                for term in range(3):
                    step = steps[_POSE + 3 * axis + term] / contrast
                    pose[axis, term] += step * (1 if term == 2 else _PER_PIXEL)
                    moved = max(moved, abs(step))
            if moved < _SETTLED:
                figures[0, pair] = left / energy * count / (count - _TERMS)
                figures[1, pair], figures[2, pair] = contrast, energy / count
                break


@summing_kernel
def _fill_terms(
    samples: Floats, points: Floats, size: Floats, values: Array, grey: Array, pose: Floats, terms: Floats
) -> int:
    """A column for each point that falls within the other picture, with the sample last. Returns how many."""
    count, levels = 0, 0.0
    farthest = _FARTHEST if min(abs(pose[0, 0]), abs(pose[0, 1])) < _UNTURNED else _FARTHEST_TURNED
    for point in range(len(points)):
        row, column = points[point, 0] * size[0], points[point, 1] * size[1]
        down, right = moved_by(pose, row, column)
        if not max(abs(down), abs(right), abs(row), abs(column)) <= farthest:
            continue
        value, slope_down, slope_right, bend_down, bend_right, twist = spline(values, down, right)
        level = grey[np.uint32(down + CENTER + 0.5), np.uint32(right + CENTER + 0.5)]
        terms[_VALUE, count], terms[_TONE, count], terms[_TERMS, count] = value, level, samples[point]
        terms[_BLUR, count], terms[_BLUR + 1, count], terms[_BLUR + 2, count] = bend_down, bend_right, twist
        for start, slope in ((_POSE, slope_down), (_POSE + 3, slope_right)):
            terms[start, count], terms[start + 1, count] = (
                slope * row * _PER_PIXEL,
                slope * column * _PER_PIXEL,
            )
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
