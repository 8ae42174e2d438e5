"""What the search for copies works out from fingerprints."""

from dataclasses import dataclass

import cv2
import numpy as np

from mottle._core.arrays import Array, Floats, Integers, Mask
from mottle._numba.jit import summing_kernel
from mottle.features.copies.alignment import Overlay, overlay
from mottle.features.copies.fingerprints import COLOR_SIDE, SIDE, coding_noise, reach
from mottle.features.copies.landmarks import LANDMARKS, SPELLINGS, landmark_keys
from mottle.features.copies.poses import (
    BANDPASS,
    Candidates,
    PoseKinds,
    extents,
    moved_by,
    quantized,
    spline,
    spots_and_levels,
)
from mottle.features.copies.registration import Samples, lookalike_share, repeat_shifts
from mottle.features.copies.rings import RING_POINTS
from mottle.parallel import Pool

_CHUNK = 64
_LOOKALIKE_SHARE = 0.35


@dataclass(frozen=True, eq=False)
class Prepared:
    """Some pictures, ready to be searched."""

    fingerprints: Array
    bandpass: Array
    keys: Integers
    """Their `landmark_keys`."""

    rings: Floats
    """Their band-passed values at `RING_POINTS`."""

    @classmethod
    def of(cls, fingerprints: Array, pool: Pool) -> "Prepared":
        count = len(fingerprints)
        keys = np.empty((count, LANDMARKS, SPELLINGS), np.int64)
        made = cls(
            fingerprints, np.empty(count, BANDPASS), keys, np.empty((count, len(RING_POINTS)), np.float32)
        )

        def prepare(start: int) -> None:
            part = slice(start, start + _CHUNK)
            spots, levels = spots_and_levels(made.thumbnails[part])
            made.bandpass["values"][part], made.bandpass["step"][part] = quantized(spots)
            made.keys[part] = landmark_keys(spots, levels)
            made.rings[part] = Samples.of(made.bandpass[part], RING_POINTS, extents(made.shapes[part])).values

        list(pool.local.map(prepare, range(0, count, _CHUNK)))
        return made

    @property
    def thumbnails(self) -> Array:
        return self.fingerprints["grey"]

    @property
    def shapes(self) -> Floats:
        return self.fingerprints["shape"]

    def __len__(self) -> int:
        return len(self.fingerprints)

    def __getitem__(self, which: Integers) -> "Prepared":
        return Prepared(*(each[which] for each in vars(self).values()))

    def __add__(self, other: "Prepared") -> "Prepared":
        return Prepared(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def have_no_lookalike(self, which: Integers, unexplained: Floats) -> Mask:
        """Whether some of these pictures were matched far more closely than a look-alike would match them."""
        if not len(which):
            return np.zeros(0, bool)
        pictures, position = np.unique(which, return_inverse=True)
        rival = lookalike_share(self.thumbnails[pictures], self.bandpass[pictures])[position]
        return np.asarray(unexplained < _LOOKALIKE_SHARE * rival)


# MERGED Whether two pictures differ by no more than re-encoding, resizing, shifting and trimming explain.

_ASPECT_SLACK = 0.12
_LEVEL_SLACK = 2.0

_WHOLE_SHARE = 0.5
"""No pair may differ by this share of its gradient, so that faint pictures do not all pass as noise."""

_SHIFTED_SHARE, _RESIZED_SHARE = 0.1, 0.2
"""What resampling leaves, as a share of the gradient. Pictures on one pixel grid get none of it."""

_SAME_SIZE = 0.1
_UNSHIFTED = 0.05
_BLOCK_NOISE = 1.5
_SELF_SHARE = 0.5
_TINT_SLACK, _TINT_SHARE = 4.0, 0.5
_TRIMMED_SHARE = 0.5
"""Look-alikes fit better with a free scale, so such a fit may leave only this share of the usual residual."""

_LEAST_STRETCH = 0.004
"""Less than this may be fitted to noise, and would earn two drawings of one shape the slack of resampling."""

_STRETCH_SLACK = 0.01
_EDGE_SLACK = 0.3
"""How far, in thumbnail pixels, a trimmed picture may seem to reach beyond its original."""


def are_copies(fingerprints: Array, pairs: Integers, shifts: Floats) -> Mask:
    """For each pair, whether it matches in shape, level, detail and colour near the suggested shift."""
    gray, shapes = fingerprints["grey"], fingerprints["shape"][pairs]
    ratios = np.log(shapes[:, 0] / shapes[:, 1])
    alike = np.zeros(len(pairs), bool)

    tried = np.flatnonzero(np.abs(ratios[:, 0] - ratios[:, 1]) <= _ASPECT_SLACK)
    laid = overlay(gray[pairs[tried, 0]], gray[pairs[tried, 1]], shifts[tried])
    alike[tried] = _match(fingerprints, pairs[tried], laid, 1)

    # Trimming changes the thumbnail's scale. Only a scale and shift that it could have caused are accepted.
    limits = reach(shapes.max(axis=1)) / SIDE
    tried = np.flatnonzero(~alike & _are_trims(ratios, limits, 0))
    laid = overlay(gray[pairs[tried, 0]], gray[pairs[tried, 1]], shifts[tried], ratios[tried])
    as_sizes_say = (np.abs(laid.stretches - ratios[tried]) <= _STRETCH_SLACK).all(axis=1)
    resized_back = ~ratios[tried].any(axis=1) & _are_trims(laid.stretches, limits[tried], _STRETCH_SLACK)
    within = (np.abs(laid.shifts) <= np.abs(laid.stretches) * SIDE / 2 + _EDGE_SLACK).all(axis=1)
    stretched = (np.abs(laid.stretches) >= _LEAST_STRETCH).any(axis=1)
    laid.residual[~((as_sizes_say | resized_back) & within & stretched)] = np.inf
    alike[tried] = _match(fingerprints, pairs[tried], laid, _TRIMMED_SHARE)
    return alike


def _are_trims(stretches: Floats, limits: Floats, slack: float) -> Mask:
    """Whether the same one of each pair shows a little less of the scene along both axes."""
    one_way = (stretches >= -slack).all(axis=1) | (stretches <= slack).all(axis=1)
    return np.asarray(one_way & (np.abs(stretches) <= limits).all(axis=1))


def _match(fingerprints: Array, pairs: Integers, laid: Overlay, share: float) -> Mask:
    """Whether each pair, as it is laid, matches in level, detail and colour, within a share of the usual residual."""
    gray, shapes = fingerprints["grey"], fingerprints["shape"][pairs]
    sides = np.sqrt(shapes.prod(axis=2))
    noise = coding_noise(shapes).max(axis=1)
    residual, detail = laid.residual.mean(axis=1), laid.detail.mean(axis=1)
    resized = np.abs(np.log(sides[:, 0] / sides[:, 1])) > _SAME_SIZE
    farthest = np.abs(laid.shifts) + np.abs(laid.stretches) * SIDE / 2
    moved = ((shapes[:, 0] != shapes[:, 1]) | (farthest > _UNSHIFTED)).any(axis=1)
    aliased = np.select([resized, moved], [_RESIZED_SHARE, _SHIFTED_SHARE])
    allowed = (_BLOCK_NOISE * noise[:, None]) ** 2 + (2 * aliased[:, None]) ** 2 * laid.detail
    alike: Mask = (
        (np.abs(laid.level) <= _LEVEL_SLACK)
        & (residual < share * _WHOLE_SHARE**2 * detail)
        & (residual <= share * (noise**2 + aliased**2 * detail))
        & (laid.residual <= allowed).all(axis=1)
    )
    alike[alike] = _same_tint(fingerprints["colour"][pairs[alike]], laid.shifts[alike], noise[alike])
    if alike.any():
        pictures, position = np.unique(pairs[alike, 0], return_inverse=True)
        alike[alike] = residual[alike] < _SELF_SHARE**2 * _self_residual(gray[pictures])[position]
    return alike


def _same_tint(colors: Array, shifts: Floats, noise: Floats) -> Mask:
    """Whether red and blue, less green, agree where each of some pairs of colour thumbnails overlaps."""
    tints = np.moveaxis(colors[..., ::2].astype(np.float32) - colors[..., 1:2], -1, 2)
    moves = shifts[:, None] * np.array([[-0.5], [0.5]]) * COLOR_SIDE / SIDE
    centers = np.arange(1.5, COLOR_SIDE - 2) + moves[..., None]
    weights = np.exp(-((centers[..., None] - np.arange(COLOR_SIDE)) ** 2).astype(np.float32).clip(max=30))
    weights /= weights.sum(axis=-1, keepdims=True)
    tints = weights[:, :, :1] @ tints @ weights[:, :, 1:].swapaxes(-1, -2)
    gap = np.sqrt(((tints[:, 0] - tints[:, 1]) ** 2).mean(axis=(1, 2, 3)))
    spread = np.sqrt(tints.var(axis=(3, 4)).mean(axis=(1, 2)))
    return np.asarray(gap <= _TINT_SLACK * np.sqrt(noise) + _TINT_SHARE * spread)


def _self_residual(thumbnails: Array) -> Floats:
    """How well each thumbnail matches itself at its likeliest wrong shift.

    A grating or a gradient matches itself elsewhere as well as it matches any other of its kind, so only a
    far better match than this shows that the noise is the same too.
    """
    shifts = repeat_shifts(spots_and_levels(thumbnails)[0])
    return np.asarray(overlay(thumbnails, thumbnails, shifts).residual.mean(axis=1))


# MERGED Whether two pictures are one photo that was mirrored, turned, blurred or changed in tone or colour.
# MERGED
# MERGED The second thumbnail is laid over the first in a pose that is already fitted. Their difference is fitted by a
# MERGED tone curve, a difference in sharpness and the rest of the pose, and what is left is compared with their gradient.

_FARTHEST = 20.0
_POINTS = 1.5 * (np.indices((27, 27)).reshape(2, -1).T - 13)
_BLUR = 0.7
_CLIPPED = 252
_MOVED_UNEXPLAINED = 0.07
_CENTERED_SHARE, _TURNED_SHARE, _MOVED_SHARE = 0.05, 0.02, 0.008
"""What editing may leave, as a share of the squared gradient. Other photos come closest when they may be moved."""

_NOISY_CENTERED_SHARE, _NOISY_MOVED_SHARE = 0.15, 0.03
"""The same for a faint picture, if coding noise explains it."""

_MOST_NOISE = 1.5


def are_augmented(pictures: Prepared, found: Candidates, unexplained: Floats) -> Mask:
    """The verdict on each pair, given the pose and the unexplained share that `register` found."""
    shapes = pictures.shapes[found.pairs]
    kinds = PoseKinds.of(found.poses, shapes[:, 0], shapes[:, 1])
    alike = kinds.centered | kinds.moved & (unexplained <= _MOVED_UNEXPLAINED)
    residual, gradient = np.zeros((2, len(found)))
    tried = np.flatnonzero(alike)
    for start in range(0, len(tried), _CHUNK):
        part = tried[start : start + _CHUNK]
        residual[part], gradient[part] = _differences(pictures.thumbnails, found[part])
    noise = np.minimum(coding_noise(shapes).max(axis=1), _MOST_NOISE)
    share = np.where(kinds.turned, _TURNED_SHARE + kinds.leeway / 8, _CENTERED_SHARE)
    allowed = np.where(
        kinds.centered,
        np.minimum(share * gradient + noise**2, _NOISY_CENTERED_SHARE * gradient),
        np.minimum(_MOVED_SHARE * gradient + noise**2 / 4, _NOISY_MOVED_SHARE * gradient),
    )
    alike &= residual < allowed
    # The band-pass of an oblong picture does not turn with it, which the first fit took for a difference.
    left = np.where(kinds.turned, np.minimum(unexplained, residual / (gradient + 1e-9)), unexplained)
    alike[alike] = pictures.have_no_lookalike(found.pairs[alike, 1], left[alike])
    return alike


def _differences(thumbnails: Array, found: Candidates) -> tuple[Floats, Floats]:
    """The mean squares of what the fit leaves and of the gradient, in the fainter picture's grey levels."""
    stacked = thumbnails[found.pairs].reshape(-1, SIDE).astype(np.float32)
    blurred = cv2.GaussianBlur(stacked, (3, 3), _BLUR).reshape(-1, 2, SIDE, SIDE)
    sampled = np.zeros((8, len(found), len(_POINTS)), np.float32)
    _sample(blurred, found.poses, sampled)
    weights = sampled[0] / (sampled[0].sum(axis=1, keepdims=True) + 1e-6)

    def mean(values: Floats) -> Floats:
        return np.asarray((values * weights).sum(axis=-1, keepdims=True))

    centered = sampled[1:3] - mean(sampled[1:3])
    spreads = np.sqrt(mean(centered**2)) + 1e-3
    one, other = centered / spreads
    level, (down, right, *bends) = (one + other) / 2, sampled[3:] / spreads[1]
    tone, pose = [sampled[0], level], [down, right]
    for _ in range(3):
        tone.append(tone[-1] * level / 2)
    pose += [slope * along for slope in pose for along in (_POINTS.T / _FARTHEST).astype(np.float32)]
    terms = np.stack([*tone, *bends, *pose, one - other], axis=1)
    products = ((terms * weights[:, None]) @ terms.swapaxes(1, 2)).astype(np.float64)
    steps = np.linalg.solve(products[:, :-1, :-1] + 1e-5 * np.eye(terms.shape[1] - 1), products[:, :-1, -1:])
    left = products[:, -1, -1] - (products[:, -1:, :-1] @ steps)[:, 0, 0]
    scale = spreads.min(axis=0)[:, 0] ** 2
    return left * scale, mean(down**2 + right**2)[:, 0] * scale


@summing_kernel
def _sample(thumbnails: Array, poses: Floats, sampled: Floats) -> None:
    """At each point that both show: 1, the first's value, and the second's value and five derivatives."""
    for pair in range(len(poses)):
        first, second = thumbnails[pair, 0], thumbnails[pair, 1]
        for point in range(len(_POINTS)):
            row, column = _POINTS[point, 0], _POINTS[point, 1]
            down, right = moved_by(poses[pair], row, column)
            if max(abs(down), abs(right)) <= _FARTHEST:
                one, other = spline(first, row, column)[0], spline(second, down, right)
                sampled[0, pair, point] = (one < _CLIPPED) == (other[0] < _CLIPPED)
                sampled[1, pair, point] = one
                for term in range(6):
                    sampled[2 + term, pair, point] = other[term]
