"""Fitting a band-passed thumbnail to samples of another, under an affine pose and a change of tone.

This is Lucas-Kanade on sparse points. The samples are fitted in least squares by the other's values (contrast),
those times its grey level and its square (a tone curve), its second derivatives (blur), and its gradients times
1, row and column (the rest of the pose).
"""

from dataclasses import dataclass

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._numba.jit import summing_kernel
from mottle.features.copies.alignment import eliminate, sum_products
from mottle.features.copies.fingerprints import CENTER, SIDE
from mottle.features.copies.poses import SYMMETRIES, Candidates, bilinear, moved_by, spline, spots_and_levels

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
    samples: Floats, points: Floats, size: Floats, values: Array, gray: Array, pose: Floats, terms: Floats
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
        level = gray[np.uint32(down + CENTER + 0.5), np.uint32(right + CENTER + 0.5)]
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


# MERGED How closely a picture may be matched by one that is no copy of it.
# MERGED
# MERGED Gratings, symmetric patterns and drawn shapes match others of their kind in all but their noise. Only a far
# MERGED better match than that shows that the noise is the same too.

_PADDED_SIDE = 64
_LAGS = np.fft.fftfreq(_PADDED_SIDE, 1 / _PADDED_SIDE)
_DISTANCES = np.maximum.outer(np.abs(_LAGS), np.abs(_LAGS))
_NEAR = _DISTANCES <= 16
_EDGE_SHARE = 0.3
_LEAST_GROUND, _CORNER_SHARE = 0.2, 0.9
_SHADING = (0.05, 0.22)
"""How much noise alone varies the level of an area: some grey levels, and a share of the noise's range."""

_EDGE_OVER_NOISE = 5.0
_TWO_NOISES = 1.4
"""Two noises differ by twice the variance of one, less what a fit absorbs."""

_LEAST_NOISE = 0.1
_NOISE_PASSED = 0.1
"""About the RMS that the band-pass leaves of noise whose range over 3×3 thumbnail pixels is 1."""


def lookalike_share(thumbnails: Array, bandpass: Array) -> Floats:
    """The share of each picture's band-passed energy that a look-alike would leave unexplained."""
    count = len(thumbnails)
    poses = np.zeros((count, 4, 2, 3), np.float32)
    poses[..., :2] = SYMMETRIES[:4]
    spots = spots_and_levels(thumbnails)[0]
    poses[:, 0, :, 2] = repeat_shifts(spots)
    poses[:, 1:, :, 2] = _half_turn_shifts(spots)[:, None] * (SYMMETRIES[1:4].sum(axis=2) < 0)
    itself = Candidates(
        np.repeat(np.arange(count, dtype=np.int32), 8).reshape(-1, 2), poses.reshape(-1, 2, 3)
    )
    samples = Samples.of(bandpass, GRID_POINTS)
    fit = register(samples, bandpass, thumbnails, itself)
    slid_back = np.abs(fit.poses - np.eye(2, 3)).max(axis=(1, 2)) < 1
    repeated = np.where(slid_back, np.inf, fit.unexplained).reshape(count, 4).min(axis=1)
    noise = np.array([_drawing_noise(each) for each in thumbnails])
    return np.asarray(
        np.minimum(repeated, _TWO_NOISES * noise**2 / (np.mean(samples.values**2, axis=1) + 1e-9))
    )


def repeat_shifts(spots: Floats) -> Floats:
    """The shift of a few pixels at which each band-passed thumbnail is most like itself."""
    return _peaks(spots, _NEAR & (_DISTANCES >= 4) & (_LAGS >= 0), False)


def _half_turn_shifts(spots: Floats) -> Floats:
    """The shift at which each is most like itself after half a turn: twice its centre of symmetry."""
    return _peaks(spots, _NEAR, True) + SIDE - 1 - 2 * CENTER


def _peaks(spots: Floats, allowed: Mask, turned: bool) -> Floats:
    """The allowed lag at which each picture correlates best with itself, or with itself upside down."""
    tried = np.flatnonzero(allowed)
    overlaps = np.outer(SIDE - np.abs(_LAGS), SIDE - np.abs(_LAGS)).ravel()[tried]
    padded = np.zeros((_PADDED_SIDE, _PADDED_SIDE), np.float32)
    best = []
    for each in spots:
        padded[:SIDE, :SIDE] = each
        spectrum = other = cv2.dft(padded)
        if turned:
            padded[:SIDE, :SIDE] = each[::-1, ::-1]
            other = cv2.dft(padded)
        products = cv2.idft(cv2.mulSpectrums(spectrum, other, 0, conjB=True), flags=cv2.DFT_REAL_OUTPUT)
        best.append((products.take(tried) / overlaps).argmax())
    return np.asarray(_LAGS[np.column_stack(np.divmod(tried[best], _PADDED_SIDE))])


def differ_in_noise(thumbnails: Array, pairs: Integers, residuals: Floats) -> Mask:
    """Whether each pair is two noisy drawings that differ, in band-passed mean square, about as their noise would."""
    differ = np.zeros(len(pairs), bool)
    for index, (first, second) in enumerate(pairs):
        if _LEAST_NOISE <= (one := _drawing_noise(thumbnails[first])) < np.inf:
            other = _drawing_noise(thumbnails[second])
            differ[index] = other >= _LEAST_NOISE and residuals[index] > (one**2 + other**2) / 2
    return differ


def _drawing_noise(thumbnail: Array) -> float:
    """The band-passed RMS of a drawing's noise, or infinity for a picture that is no drawing.

    A drawing has strong edges, and between them areas of one grey level each, with nothing on them but noise.
    """
    ranges = cv2.morphologyEx(thumbnail, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    strongest = float(ranges.max())
    ground = cv2.dilate(ranges, np.ones((5, 5), np.uint8)) <= _EDGE_SHARE * strongest
    areas = cv2.connectedComponents(ground.view(np.uint8), connectivity=4)[1]
    corners = list(set(areas[:: SIDE - 1, :: SIDE - 1].ravel().tolist()) - {0})
    # Four separate corners and no other ground are the fill around a turned texture.
    filled = len(corners) == 4 and np.isin(areas[ground], corners).mean() > _CORNER_SHARE
    if filled or ground.mean() < _LEAST_GROUND:
        return np.inf
    areas = areas[ground].astype(np.intp)
    levels = cv2.blur(thumbnail.astype(np.float32), (5, 5))[ground]
    shading = np.abs(levels - (np.bincount(areas, levels) / np.bincount(areas).clip(min=1))[areas]).mean()
    noise = float(ranges[ground].mean())
    drawn = shading <= _SHADING[0] + _SHADING[1] * noise and strongest >= _EDGE_OVER_NOISE * noise
    return _NOISE_PASSED * noise if drawn else np.inf
