"""Verification of augmented copies, and the tests that keep look-alikes apart.

An augmented copy was mirrored, rotated, blurred, or changed in tone or colour. Under the registered pose, the
thumbnails' difference is fitted by a tone curve, a difference in sharpness and an update of the pose, and the
residual is compared with their gradient.

Gratings, symmetric patterns and drawn shapes match others of their kind in all but their noise. So a copy must also
match far better than such a look-alike would, which shows that the noise is the same too.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._numba.jit import summing_kernel
from mottle.features.copies.fingerprints import (
    BANDPASS,
    CENTER,
    SIDE,
    coding_noise,
    difference_of_gaussians,
    quantize_int8,
)
from mottle.features.copies.poses import SYMMETRIES, Candidates, PoseKinds, extents, spline, transform_point
from mottle.features.copies.registration import GRID_POINTS, PointSamples, register
from mottle.features.copies.retrieval import KEYPOINTS, PROBES, RING_POINTS, keypoint_hashes
from mottle.parallel import Pool, serial_blas

_CHUNK = 64
_MAX_OFFSET = 20.0
_POINTS = 1.5 * (np.indices((27, 27)).reshape(2, -1).T - 13)
_SIGMA = 0.7
_CLIPPED = 252
"""A point that is this bright in only one picture was clipped there, and is left out."""

_MOVED_UNEXPLAINED = 0.07
_CENTERED_SHARE, _ROTATED_SHARE, _MOVED_SHARE = 0.05, 0.02, 0.008
"""What editing may leave, as a share of the squared gradient. Other photos come closest when they may be moved."""

_NOISY_CENTERED_SHARE, _NOISY_MOVED_SHARE = 0.15, 0.03
"""The same for a faint picture, if coding noise explains it."""

_MAX_NOISE = 1.5
_LOOKALIKE_SHARE = 0.35
"""A copy may leave this share of what a look-alike would leave unexplained."""

_PADDED_SIDE = 64
_LAGS = np.fft.fftfreq(_PADDED_SIDE, 1 / _PADDED_SIDE)
_DISTANCES = np.maximum.outer(np.abs(_LAGS), np.abs(_LAGS))
_NEAR = _DISTANCES <= 16
_EDGE_SHARE = 0.3
_MIN_FLAT_SHARE, _CORNER_SHARE = 0.2, 0.9
_SHADING = (0.05, 0.22)
"""How much noise alone varies the level of an area: some grey levels, and a share of the noise's range."""

_EDGE_OVER_NOISE = 5.0
_TWO_NOISES = 1.4
"""Two noises differ by twice the variance of one, less what a fit absorbs."""

_MIN_NOISE = 0.1
_NOISE_PASSED = 0.1
"""About the RMS that the band-pass leaves of noise whose range over 3×3 thumbnail pixels is 1."""


@dataclass(frozen=True, eq=False)
class CopyFeatures:
    """Fingerprints, with the features that every search derives from them."""

    fingerprints: Array
    bandpass: Array
    keys: Integers
    """Their `keypoint_hashes`."""

    rings: Floats
    """Their band-passed values at `RING_POINTS`."""

    @classmethod
    @serial_blas()
    def of(cls, fingerprints: Array, pool: Pool) -> "CopyFeatures":
        count = len(fingerprints)
        bandpass, keys = np.empty(count, BANDPASS), np.empty((count, KEYPOINTS, PROBES), np.int64)
        rings, sizes = np.empty((count, len(RING_POINTS)), np.float32), extents(fingerprints["shape"])

        def prepare(start: int) -> None:
            part = slice(start, start + _CHUNK)
            dog, levels = difference_of_gaussians(fingerprints["grey"][part])
            bandpass["values"][part], bandpass["step"][part] = quantize_int8(dog)
            keys[part] = keypoint_hashes(dog, levels)
            rings[part] = PointSamples.of(bandpass[part], RING_POINTS, sizes[part]).values

        list(pool.local.map(prepare, range(0, count, _CHUNK)))
        return cls(fingerprints, bandpass, keys, rings)

    @property
    def thumbnails(self) -> Array:
        return self.fingerprints["grey"]

    @property
    def shapes(self) -> Floats:
        return self.fingerprints["shape"]

    def __len__(self) -> int:
        return len(self.fingerprints)

    def __getitem__(self, which: Integers) -> "CopyFeatures":
        return CopyFeatures(*(each[which] for each in vars(self).values()))

    def __add__(self, other: "CopyFeatures") -> "CopyFeatures":
        return CopyFeatures(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def have_no_lookalike(self, which: Integers, unexplained: Floats) -> Mask:
        """Whether some of these pictures were matched far more closely than a look-alike would match them."""
        if not len(which):
            return np.zeros(0, bool)
        pictures, position = np.unique(which, return_inverse=True)
        lookalike = _lookalike_share(self.thumbnails[pictures], self.bandpass[pictures])[position]
        return np.asarray(unexplained < _LOOKALIKE_SHARE * lookalike)


def are_augmented_copies(pictures: CopyFeatures, candidates: Candidates, unexplained: Floats) -> Mask:
    """Whether each pair is an augmented copy, given the pose and the unexplained share from `register`."""
    shapes = pictures.shapes[candidates.pairs]
    kinds = PoseKinds.of(candidates.poses, shapes[:, 0], shapes[:, 1])
    same = kinds.centered | kinds.moved & (unexplained <= _MOVED_UNEXPLAINED)
    residual, gradient = np.zeros((2, len(candidates)))
    tried = np.flatnonzero(same)
    for start in range(0, len(tried), _CHUNK):
        part = tried[start : start + _CHUNK]
        residual[part], gradient[part] = _residuals(pictures.thumbnails, candidates[part])
    noise = np.minimum(coding_noise(shapes).max(axis=1), _MAX_NOISE)
    share = np.where(kinds.rotated, _ROTATED_SHARE + kinds.slack / 8, _CENTERED_SHARE)
    allowed = np.where(
        kinds.centered,
        np.minimum(share * gradient + noise**2, _NOISY_CENTERED_SHARE * gradient),
        np.minimum(_MOVED_SHARE * gradient + noise**2 / 4, _NOISY_MOVED_SHARE * gradient),
    )
    same &= residual < allowed
    # The band-pass of an oblong picture does not rotate with it, which the first fit took for a difference.
    remaining = np.where(kinds.rotated, np.minimum(unexplained, residual / (gradient + 1e-9)), unexplained)
    same[same] = pictures.have_no_lookalike(candidates.pairs[same, 1], remaining[same])
    return same


def _residuals(thumbnails: Array, candidates: Candidates) -> tuple[Floats, Floats]:
    """The mean squares of the fit's residual and of the gradient, in the fainter picture's grey levels."""
    stacked = thumbnails[candidates.pairs].reshape(-1, SIDE).astype(np.float32)
    blurred = cv2.GaussianBlur(stacked, (3, 3), _SIGMA).reshape(-1, 2, SIDE, SIDE)
    sampled = np.zeros((8, len(candidates), len(_POINTS)), np.float32)
    _sample_pairs(blurred, candidates.poses, sampled)
    weights = sampled[0] / (sampled[0].sum(axis=1, keepdims=True) + 1e-6)

    def mean(values: Floats) -> Floats:
        return np.asarray((values * weights).sum(axis=-1, keepdims=True))

    centered = sampled[1:3] - mean(sampled[1:3])
    spreads = np.sqrt(mean(centered**2)) + 1e-3
    one, other = centered / spreads
    level, (down, right, *curvatures) = (one + other) / 2, sampled[3:] / spreads[1]
    tone, pose = [sampled[0], level], [down, right]
    for _ in range(3):
        tone.append(tone[-1] * level / 2)
    pose += [slope * along for slope in pose for along in (_POINTS.T / _MAX_OFFSET).astype(np.float32)]
    terms = np.stack([*tone, *curvatures, *pose, one - other], axis=1)
    products = ((terms * weights[:, None]) @ terms.swapaxes(1, 2)).astype(np.float64)
    steps = np.linalg.solve(products[:, :-1, :-1] + 1e-5 * np.eye(terms.shape[1] - 1), products[:, :-1, -1:])
    remaining = products[:, -1, -1] - (products[:, -1:, :-1] @ steps)[:, 0, 0]
    scale = spreads.min(axis=0)[:, 0] ** 2
    return remaining * scale, mean(down**2 + right**2)[:, 0] * scale


@summing_kernel
def _sample_pairs(thumbnails: Array, poses: Floats, sampled: Floats) -> None:
    """At each point that both show: 1, the first's value, and the second's value and five derivatives."""
    for pair in range(len(poses)):
        first, second = thumbnails[pair, 0], thumbnails[pair, 1]
        for point in range(len(_POINTS)):
            row, column = _POINTS[point, 0], _POINTS[point, 1]
            down, right = transform_point(poses[pair], row, column)
            if max(abs(down), abs(right)) <= _MAX_OFFSET:
                one, other = spline(first, row, column)[0], spline(second, down, right)
                sampled[0, pair, point] = (one < _CLIPPED) == (other[0] < _CLIPPED)
                sampled[1, pair, point] = one
                for term in range(6):
                    sampled[2 + term, pair, point] = other[term]


def _lookalike_share(thumbnails: Array, bandpass: Array) -> Floats:
    """The share of each picture's band-passed energy that a look-alike would leave unexplained."""
    count = len(thumbnails)
    poses = np.zeros((count, 4, 2, 3), np.float32)
    poses[..., :2] = SYMMETRIES[:4]
    dog = difference_of_gaussians(thumbnails)[0]
    poses[:, 0, :, 2] = repeat_shifts(dog)
    # The best shift after half a turn is twice the centre of symmetry, where the mirrors' axes cross.
    shifts = _correlation_peaks(dog, _NEAR, True) + SIDE - 1 - 2 * CENTER
    poses[:, 1:, :, 2] = shifts[:, None] * (SYMMETRIES[1:4].sum(axis=2) < 0)
    pairs = np.repeat(np.arange(count, dtype=np.int32), 8).reshape(-1, 2)
    samples = PointSamples.of(bandpass, GRID_POINTS)
    fit = register(samples, bandpass, thumbnails, Candidates(pairs, poses.reshape(-1, 2, 3)))
    # A fit that ends at the identity has found the picture itself.
    identity = np.abs(fit.poses - np.eye(2, 3)).max(axis=(1, 2)) < 1
    repeated = np.where(identity, np.inf, fit.unexplained).reshape(count, 4).min(axis=1)
    noise = np.array([_drawing_noise(each) for each in thumbnails])
    energy = np.mean(samples.values**2, axis=1) + 1e-9
    return np.asarray(np.minimum(repeated, _TWO_NOISES * noise**2 / energy))


def repeat_shifts(dog: Floats) -> Floats:
    """The shift of a few pixels at which each band-passed thumbnail is most like itself."""
    return _correlation_peaks(dog, _NEAR & (_DISTANCES >= 4) & (_LAGS >= 0), False)


def _correlation_peaks(dog: Floats, allowed: Mask, rotated: bool) -> Floats:
    """The allowed lag at which each picture correlates best with itself, or with itself upside down."""
    tried = np.flatnonzero(allowed)
    overlaps = np.outer(SIDE - np.abs(_LAGS), SIDE - np.abs(_LAGS)).ravel()[tried]
    padded = np.zeros((_PADDED_SIDE, _PADDED_SIDE), np.float32)
    best = []
    for each in dog:
        padded[:SIDE, :SIDE] = each
        spectrum = other = cv2.dft(padded)
        if rotated:
            padded[:SIDE, :SIDE] = each[::-1, ::-1]
            other = cv2.dft(padded)
        products = cv2.idft(cv2.mulSpectrums(spectrum, other, 0, conjB=True), flags=cv2.DFT_REAL_OUTPUT)
        best.append((products.take(tried) / overlaps).argmax())
    return np.asarray(_LAGS[np.column_stack(np.divmod(tried[best], _PADDED_SIDE))])


def differ_in_noise(thumbnails: Array, pairs: Integers, residuals: Floats) -> Mask:
    """Whether each pair is two noisy drawings that differ, in band-passed mean square, about as their noise would."""
    differ = np.zeros(len(pairs), bool)
    for index, (first, second) in enumerate(pairs):
        if _MIN_NOISE <= (one := _drawing_noise(thumbnails[first])) < np.inf:
            other = _drawing_noise(thumbnails[second])
            differ[index] = other >= _MIN_NOISE and residuals[index] > (one**2 + other**2) / 2
    return differ


def _drawing_noise(thumbnail: Array) -> float:
    """The band-passed RMS of a drawing's noise, or infinity for a picture that is no drawing.

    A drawing has strong edges, and between them areas of one grey level each, with nothing on them but noise.
    """
    ranges = cv2.morphologyEx(thumbnail, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    strongest = float(ranges.max())
    flat = cv2.dilate(ranges, np.ones((5, 5), np.uint8)) <= _EDGE_SHARE * strongest
    areas = cv2.connectedComponents(flat.view(np.uint8), connectivity=4)[1]
    corners = list(set(areas[:: SIDE - 1, :: SIDE - 1].ravel().tolist()) - {0})
    # Four separate corners and no other flat area are the fill around a rotated texture.
    filled = len(corners) == 4 and np.isin(areas[flat], corners).mean() > _CORNER_SHARE
    if filled or flat.mean() < _MIN_FLAT_SHARE:
        return np.inf
    areas = areas[flat].astype(np.intp)
    levels = cv2.blur(thumbnail.astype(np.float32), (5, 5))[flat]
    shading = np.abs(levels - (np.bincount(areas, levels) / np.bincount(areas).clip(min=1))[areas]).mean()
    noise = float(ranges[flat].mean())
    drawn = shading <= _SHADING[0] + _SHADING[1] * noise and strongest >= _EDGE_OVER_NOISE * noise
    return _NOISE_PASSED * noise if drawn else np.inf
